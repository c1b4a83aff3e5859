"""Contributions are Shapley values, in the container and the layout of the samples."""

import numpy as np
import pandas as pd
import pytest
from forms import CUBE, FORMS, PADDED, PHOTOS, SERIES, SIGNALS, TABLE, flat
from numpy.testing import assert_allclose, assert_array_equal
from schemas import learn

from csmat._data.echo import echo
from csmat._estimators.explanation import explain


def explained(schema, X, odds):
    """The contributions for class 1, if `odds` gives its log odds from the parts' values."""

    def logits(values):
        return np.outer(odds(*values), [0, 1])

    raws = schema.split(X)
    samples = ([raw[at : at + 1] for raw in raws] for at in range(len(raws[0])))
    return echo(X, schema, [explain(schema, one, logits, 1).contributions for one in samples])


def curved(*values):
    """Log odds in which cells, parts and lengths all interact."""
    sums = [np.sin(v.numbers.reshape(len(v), -1).astype(float)).mean(axis=1) for v in values]
    lengths = [v.lengths for v in values if v.lengths is not None]
    return np.exp(sum(sums)) * (1 + sum(lengths))


def outline(held):
    """A container's type, shape and labels, and those of whatever it holds."""
    if isinstance(held, list):
        return [*map(outline, held)] if np.ndim(held[0]) else (len(held),)
    if isinstance(held, pd.DataFrame):
        cells = [outline(cell) for cell in held.to_numpy().ravel() if np.ndim(cell)]
        return held.index.tolist(), held.columns.tolist(), cells
    if isinstance(held, np.ndarray):
        return held.shape
    if hasattr(held, "coords"):
        return held.shape, held.dims, str(held.coords)
    if isinstance(held, pd.Series):
        return held.index.tolist()
    return type(held), outline(held.to_pandas())


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_contributions_mirror_the_input_and_add_up_in_any_batch(X):
    schema = learn(X)
    result = explained(schema, X[:3], curved)
    assert outline(result) == outline(X[:3])
    odds = curved(*(part.read(raw) for part, raw in zip(schema.parts, schema.split(X[:3]))))
    totals = [flat(result[at : at + 1]).sum() for at in range(3)]
    assert_allclose(odds - totals, odds[0] - totals[0])
    assert_array_equal(flat(explained(schema, X[2:3], curved)), flat(result[2:3]))


def test_columns_get_their_shapley_values():
    X = np.random.default_rng(0).normal(size=(30, 4))
    schema = learn(X)
    (a, b, c, _), (a0, b0, c0, _) = X[0], schema.parts[0].typical
    result = explained(schema, X[:1], lambda v: v.numbers[:, :2].prod(axis=1) + v.numbers[:, 2])
    assert_allclose(result[0], [(a - a0) * (b + b0) / 2, (b - b0) * (a + a0) / 2, c - c0, 0])


def test_noise_earns_less_credit_than_a_burst():
    X = np.random.default_rng(0).normal(size=(60, 3, 240))
    X[::2, 1, 100:110] += 8 * (-1) ** np.arange(10)
    result = explained(learn(X), X[:1], lambda v: np.square(np.diff(v.numbers)).sum(axis=(1, 2)))
    assert result[0, 1, 100:110].sum() == pytest.approx(result.sum(), rel=0.2)


def test_a_gap_is_credited_to_its_column():
    def odds(values):
        return np.zeros(len(values)) if values.gaps is None else 2.0 * values.gaps[:, 2]

    rows = TABLE[TABLE["age"].isna()][:1]
    assert explained(learn(TABLE), rows, odds).to_numpy().tolist() == [[0, 0, 2, 0]]


def test_contributions_follow_named_channels_wherever_they_are():
    def odds(values):
        return values.numbers[:, 0].sum(axis=1)

    frames = FORMS["equal frames"]
    mixed = [frames[0][list("yzx")], frames[1][list("zxy")]]
    for frame in explained(learn(frames), mixed, odds):
        assert (frame.abs() > 1e-12).any().to_dict() == {"x": True, "y": False, "z": False}
    for cube in CUBE[:2, ::-1], CUBE[:2].transpose("trial", "time", "axis"):
        result = abs(explained(learn(CUBE), cube, odds)) > 1e-12
        assert result.sel(axis="x").all()
        assert not result.sel(axis=["y", "z"]).any()
    result = abs(explained(learn(CUBE), CUBE[:2].to_dataset("axis"), odds)) > 1e-12
    assert [bool(result[name].any()) for name in "xyz"] == [True, False, False]


def test_padding_gets_nothing():
    schema = learn(SERIES)
    listed, padded = (explained(schema, X[:4], curved) for X in (SERIES, PADDED))
    assert_array_equal(padded[~np.isnan(PADDED[:4])], flat(listed))
    assert not padded[np.isnan(PADDED[:4])].any()


def test_flat_rows_get_flat_contributions():
    expected = explained(learn(SIGNALS), SIGNALS[:2], curved).reshape(2, -1)
    for rows in SIGNALS.reshape(-1, 48), pd.DataFrame(SIGNALS.reshape(-1, 48)):
        assert_array_equal(explained(learn(rows, shape=(3, 16)), rows[:2], curved), expected)


def test_a_block_of_an_image_is_constant_and_spans_the_colours():
    X = np.kron(PHOTOS[:, :8, :8], np.ones((3, 2, 1), np.uint8))
    result = explained(learn(X), X[:1], lambda values: values.numbers[:, 1, 4, 15])
    expected = np.zeros((24, 16, 3))
    expected[3:6, 14:] = (X[0, 4, 15, 1] - X[:, 4, 15, 1].mean()) / 18
    assert_allclose(result[0], expected)


def test_a_missing_array_gets_one_number():
    X = FORMS["record"].assign(beat=[None, *SERIES[1:]])
    alone, among = (explained(learn(X), X[:n], curved)["beat"].iloc[0] for n in (1, 2))
    assert isinstance(alone, float)
    assert alone == pytest.approx(among)
