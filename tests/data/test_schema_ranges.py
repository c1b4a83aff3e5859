"""Wild values are tamed, and what is merely rare is kept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from schemas import assert_same, learn, read

from csmat import reference
from csmat._data.schema import Schema
from csmat._kernels.bounds import out_of_bounds

SHAPES = [(5,), (1, 40), (4, 12), (3, 6, 6)]


def noise(n, shape, seed=0):
    return np.random.default_rng(seed).normal(size=(n, *shape))


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("sentinel", [-9999, 1e9, 1e30, -1.7e308])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [20, 300])
def test_a_sentinel_is_a_gap_whether_or_not_training_had_it(n, shape, sentinel, lenient):
    clean = noise(n, shape)
    cell, sample = clean.copy(), clean.copy()
    cell.flat[7] = sample[3] = sentinel
    for dirty in cell, sample:
        for schema in learn(clean, lenient=lenient), learn(dirty, lenient=lenient):
            assert_same(read(schema, dirty), read(schema, np.where(dirty == clean, clean, np.nan)))


@pytest.mark.parametrize("sentinel", [-999, -5000, 1e30])
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_a_sentinel_in_many_samples_does_not_widen_the_range(sentinel, share):
    for shape in SHAPES:
        X = noise(300, shape)
        X[np.random.default_rng(1).random(X.shape) < share] = sentinel
        assert abs(read(learn(X), X).numbers).max() < 30


@pytest.mark.parametrize("shape", SHAPES)
def test_one_wild_sample_barely_moves_the_ranges(shape):
    for seed in range(5):
        clean = noise(20, shape, seed)
        dirty = clean.copy()
        dirty[seed] *= 10.0 ** (2 + seed)
        before, after = (np.ptp(learn(X).parts[0].ranges.usual, axis=0) for X in (clean, dirty))
        assert_allclose(after, before, rtol=0.6)


def test_a_tail_is_clipped_but_stays_visible():
    X = noise(1000, (3,))
    X[:6, 0] = 200 + np.arange(6)
    values = read(learn(X), X)
    assert 10 < values.numbers[:6, 0].min() <= values.numbers.max() < 30
    assert_array_equal(values.numbers[6:], X[6:])
    assert_array_equal(values.untamed, X)
    assert values.gaps is None


def test_a_far_value_is_a_gap_only_where_its_column_has_no_such_tail():
    X = noise(500, (2,))
    X[:, 1] = np.exp(1.5 * X[:, 1])
    values = read(learn(X), np.array([[500.0, 5000], [-500, -500]]))
    assert values.gaps.tolist() == [[True, False], [True, True]]
    assert values.untamed[0, 1] == 5000


def test_a_lone_spike_is_bridged_and_a_burst_is_clipped():
    schema, X = learn(noise(100, (2, 30))), noise(1, (2, 30), 1)
    X[0, 0, 4] = X[0, 1, 10:14] = 300
    values = read(schema, X)
    assert values.numbers[0, 0, 4] == pytest.approx(X[0, 0, [3, 5]].mean())
    assert ((values.numbers[0, 1, 10:14] > 10) & (values.numbers[0, 1, 10:14] < 30)).all()


def ordinary():
    rng = np.random.default_rng(0)
    flags = np.zeros((500, 4))
    flags[:1, 0], flags[:2, 1], flags[:3, 2], flags[:40, 3] = 1, 1, 700, 999
    yield "rare flags", flags
    yield "sparse images", 255.0 * (rng.random((60, 12, 12)) < np.linspace(0, 0.1, 12)[:, None])
    spikes = 0.01 * noise(200, (2, 50))
    spikes[np.arange(0, 200, 20), 0, rng.integers(50, size=10)] += 5
    yield "spikes in a rare class", spikes
    yield "volts and microvolts", noise(50, (2, 30)) * [[1], [1e-6]] + [[1e9], [0]]
    yield "tiny", noise(3, (4,))


@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in ordinary()])
def test_ordinary_data_is_untouched(X):
    assert np.shares_memory(read(learn(X), X).numbers, X)


def test_lenient_ranges_pass_heavy_tails():
    X = np.random.default_rng(0).standard_t(1.5, size=(5000, 6))
    assert_array_equal(read(learn(X[:200], lenient=True), X).numbers, X)
    assert read(learn(X[:200]), X).untamed is not None


@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_does_not_depend_on_its_batch(shape):
    rng, X = np.random.default_rng(0), noise(60, shape).astype(np.float32)
    schema = learn(X)
    X.flat[rng.integers(X.size, size=20)] = rng.choice([np.nan, -9999, 40, 1e20], 20)
    before, whole = X.copy(), read(schema, X)
    for rows in [*np.arange(60)[:, None], np.arange(0, 60, 3)]:
        assert_same(read(schema, X[rows]), whole[rows])
    assert_array_equal(X, before)


@pytest.mark.parametrize("shape", SHAPES)
def test_weightless_rows_change_nothing(shape):
    X = noise(80, shape)
    X[40:] *= 1000
    expected = learn(X[:40]).parts[0]
    for light in 0, 1e-12:
        (part,) = learn(X, weights=np.repeat([1, light], 40)).parts
        assert_array_equal(part.ranges.usual, expected.ranges.usual)
        assert_array_equal(part.typical, expected.typical)


@pytest.mark.parametrize("shape", [(4,), (2, 9)])
def test_an_unbounded_schema_changes_nothing_and_refuses_gaps(shape):
    schema, X = Schema.unbounded(shape, None, None), noise(3, shape)
    X.flat[:2] = -9999, 1e300
    assert np.shares_memory(read(schema, X).numbers, X)
    for value, word in (np.nan, "NaN"), (np.inf, "infinity"):
        X.flat[2] = value
        with pytest.raises(ValueError, match=word):
            read(schema, X)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(19, 1), (3, 37)])
@pytest.mark.parametrize("order", "CF")
def test_the_kernel_agrees_with_the_reference(dtype, shape, order):
    rng = np.random.default_rng(0)
    cells = rng.integers(50, 200, (200, *shape)).astype(dtype, order=order)
    odd = [0, 45, 205, 255] if dtype == np.uint8 else [45, 205, np.nan, np.inf, -np.inf]
    cells.flat[rng.integers(cells.size, size=120)] = rng.choice(odd, 120)
    bounds = np.array([rng.choice([-1e308, 50], shape[0]), rng.choice([199, 1e308], shape[0])])
    assert_array_equal(out_of_bounds(cells, bounds), reference.out_of_bounds(cells, bounds))
