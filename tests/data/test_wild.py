import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import DIRECT, over, scores

from csmat._data.wild import without_wild

SHAPES = [(1, 1), (3, 1), (10, 1), (8, 64)]


def left_out(X, codes=None, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    return np.flatnonzero(without_wild(X, weights, codes) != weights).tolist()


@over(DIRECT)
@pytest.mark.parametrize("fill", [-9999, 1e36])
def test_a_fit_leaves_out_wild_samples_and_says_which(route, fill):
    X, y = route.data()
    dirty = X.astype(np.float32)
    dirty[[3, 20]] = fill
    with pytest.warns(UserWarning, match="2 wild sample.*index 3, 20 of X") as caught:
        model = route.fit(dirty, y)
    assert len(caught) == 1
    expected = route.fit(np.delete(dirty, [3, 20], axis=0), np.delete(y, [3, 20]))
    route.assert_close(scores(route, model), scores(route, expected))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("n", [30, 9000])
def test_fills_of_several_sizes_are_found_in_any_units(shape, n):
    rng = np.random.default_rng([n, *shape])
    X = rng.standard_normal((n, *shape), np.float32)
    X[0], X[7], X[-1] = -9999, 1e9, 1e6 * rng.normal(size=shape)
    assert left_out(X * rng.lognormal(0, 5, (shape[0], 1)).astype(np.float32)) == [0, 7, n - 1]


def test_fills_are_found_among_sparse_and_constant_cells():
    X = np.pad(np.random.default_rng(0).random((200, 6, 6)) < 0.1, ((0, 0), (3, 3), (3, 3))) * 1.0
    assert left_out(X) == []
    X[10:16] = -9999
    assert left_out(X) == list(range(10, 16))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_heavy_tails_and_wild_channels_are_kept(shape):
    rng = np.random.default_rng(shape)
    size = (2000, *shape)
    sizes = rng.lognormal(0, 2, (2000, 1, 1))
    for X in rng.standard_cauchy(size), rng.lognormal(0, 3, size), rng.random(size) * sizes:
        X[5, : shape[0] // 3] = 1e9
        assert left_out(X) == []


@pytest.mark.parametrize("name", ["shuttle", "page_blocks", "thyroid", "german", "epilepsy"])
def test_real_heavy_tails_are_kept(name, real_data):
    X = np.atleast_3d(real_data(name)["X"])
    assert left_out(X) == left_out(X[::9]) == []
    X[4] = -9999
    assert left_out(X) == [4]


def test_a_rare_class_or_a_large_population_far_away_is_kept():
    X, codes = np.random.default_rng(0).normal(size=(200, 4, 4)), np.arange(200) % 2
    X[:5] += 1e4
    assert left_out(X, codes) == [0, 1, 2, 3, 4]
    assert left_out(X, np.where(np.arange(200) < 4, 2, codes)) == [4]
    X[5:70] += 1e4
    assert left_out(X, codes) == []


def test_other_weights_and_the_callers_array_stay_as_they_are():
    X, weights = np.random.default_rng(0).normal(size=(50, 4, 4)), np.linspace(0, 2, 50)
    X[0] = 1e9
    assert without_wild(X, weights) is weights
    X[9] = 1e9
    assert_allclose(without_wild(X, weights), np.where(np.arange(50) == 9, 0, weights))
    assert_array_equal(weights, np.linspace(0, 2, 50))
