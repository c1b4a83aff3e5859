"""Signals, series of unequal length, images and mixed records, in every layout."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from schemas import assert_same, learn, read
from scipy import sparse

from csmat._data.schema import Schema

RNG = np.random.default_rng(0)
SIGNALS = RNG.normal(size=(30, 3, 20))
SERIES = [signal[:, :n] for signal, n in zip(SIGNALS, RNG.integers(6, 20, 30))]
PHOTOS = RNG.integers(256, size=(30, 6, 5, 3), dtype=np.uint8)


def padded(series, length=20):
    gaps = [[(0, 0), (0, length - item.shape[1])] for item in series]
    return np.array([np.pad(item, gap, constant_values=np.nan) for item, gap in zip(series, gaps)])


def frames(series):
    return [pd.DataFrame(item.T, columns=list("xyz")) for item in series]


def labelled(array):
    return xr.DataArray(array, dims=["trial", "axis", "time"], coords={"axis": list("xyz")})


@pytest.mark.parametrize(
    ("X", "shape", "expected"),
    [
        (SIGNALS, None, SIGNALS),
        (SIGNALS.reshape(30, -1), (3, 20), SIGNALS),
        (np.asfortranarray(SIGNALS.reshape(30, -1)), (3, 20), SIGNALS),
        (SIGNALS[..., None], None, SIGNALS),
        (SIGNALS[:, None], (3, 20), SIGNALS),
        (SIGNALS[:, ::-1, ::2], None, SIGNALS[:, ::-1, ::2]),
        (SIGNALS[:, 0], None, SIGNALS[:, 0]),
        (PHOTOS, None, PHOTOS.transpose(0, 3, 1, 2)),
        (PHOTOS.transpose(0, 3, 1, 2), None, PHOTOS.transpose(0, 3, 1, 2)),
    ],
)
def test_clean_arrays_are_read_in_place(X, shape, expected):
    schema, (raw,) = Schema.learn(X, shape, None, np.random.default_rng(0), False)
    for values in schema.parts[0].read(raw), schema.parts[0].read(X), read(schema, X):
        assert np.shares_memory(values.numbers, X)
        assert_array_equal(values.numbers, expected)
    assert schema.is_plain
    assert schema.sample_shape == X.shape[1:]
    assert_array_equal(schema.as_given(expected), X)


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", ">f4"])
def test_any_type_of_number_is_read(dtype):
    X = PHOTOS.astype(dtype)
    assert_array_equal(read(learn(X), X).numbers, X.transpose(0, 3, 1, 2))


RAGGED = {
    "list": list,
    "padded": padded,
    "padded wider": lambda series: padded(series, 31),
    "masked": lambda series: np.ma.masked_invalid(padded(series)),
    "nested lists": lambda series: [item.tolist() for item in series],
    "pandas Series": lambda series: pd.Series(series),
    "frames": frames,
    "polars frames": lambda series: [pl.from_pandas(frame) for frame in frames(series)],
    "xarray": lambda series: labelled(padded(series)),
}


@pytest.mark.parametrize("fitted", RAGGED.values(), ids=RAGGED)
def test_unequal_lengths_are_the_same_in_every_container(fitted):
    expected, schema = read(learn(SERIES), SERIES), learn(fitted(SERIES))
    for hold in RAGGED.values():
        for rows in np.s_[:], np.s_[4:5]:
            assert_same(read(schema, hold(SERIES[rows])), expected[rows])


def test_a_series_keeps_its_values_and_is_stretched_to_the_typical_length():
    ramps = [np.linspace(0, 1, n) for n in (3, 4, 5, 6, 7)]
    schema = learn(ramps)
    values = read(schema, [np.linspace(0, 1, 2), np.linspace(0, 1, 9)])
    assert values.lengths.tolist() == [2, 9]
    assert values.padded[0, 0].tolist() == [0] + [1] * 8
    assert_allclose(values.numbers, np.tile(np.linspace(0, 1, 5), (2, 1, 1)))
    flat = padded([ramp[None] for ramp in ramps])[:, 0]
    assert_same(read(learn(flat, shape=(1, 20)), ramps), read(schema, flat))


def test_gaps_in_a_signal_are_bridged_and_a_missing_channel_is_typical():
    X = SIGNALS[:1].copy()
    X[0, 0, [0, 5, 6, 19]] = X[0, 1] = np.nan
    values = read(learn(SIGNALS), X)
    known = np.flatnonzero(~np.isnan(X[0, 0]))
    assert_allclose(values.numbers[0, 0], np.interp(range(20), known, X[0, 0, known]))
    assert_allclose(values.numbers[0, 1], SIGNALS[:, 1].mean(axis=0))
    assert_array_equal(values.gaps, np.isnan(X))
    assert np.isnan(X).sum() == 24


def test_scattered_gaps_are_not_taken_for_padding():
    X = np.where(np.random.default_rng(1).random((30, 1, 20)) < 0.2, np.nan, SIGNALS[:, :1])
    (part,) = learn(X).parts
    assert np.isnan(X[:, 0, -1]).any()
    assert not part.ragged
    assert part.gappy.all()


@pytest.mark.parametrize("series", [list(SIGNALS), SERIES], ids=["equal", "unequal"])
def test_channels_are_aligned_by_name(series):
    schema, expected = learn(frames(series)), read(learn(series), series)
    mixed = [frame[list("zxy" if at % 2 else "yzx")] for at, frame in enumerate(frames(series))]
    assert_same(read(schema, mixed), expected)
    cube = labelled(padded(series))
    for held in cube[:, ::-1], cube.transpose("trial", "time", "axis"), cube.to_dataset("axis"):
        assert_same(read(schema, held), expected)
        assert_same(read(learn(cube), held), expected)
    with pytest.raises(ValueError, match=r"channels \['w', 'y', 'z'\], but \['x', 'y', 'z'\]"):
        schema.split([frame.rename(columns={"x": "w"}) for frame in frames(series)])


def test_names_along_both_axes_may_not_be_reordered_unnoticed():
    matrices = [frame.corr() for frame in frames(SIGNALS)]
    moved = matrices[0].loc[list("zxy"), list("zxy")]
    with pytest.raises(ValueError, match="expected in the order"):
        learn(matrices).split([moved])
    with pytest.raises(ValueError, match="Sample 30 of X has the names"):
        learn([*matrices, moved])


def test_equal_frames_still_match_the_array_that_they_stack_to():
    schema = learn(frames(SIGNALS))
    assert schema.sample_shape == (20, 3)
    assert_array_equal(read(schema, np.array(frames(SIGNALS))).numbers, SIGNALS)


def records():
    table = pd.DataFrame({"age": np.arange(30.0), "beat": SERIES, "photo": list(PHOTOS)})
    table["left"], table["right"] = ([*map(pd.Series, SIGNALS[:, c])] for c in (0, 1))
    return table.assign(embedding=list(SIGNALS[:, 2, :7]), sex=["f", "m"] * 15)


def test_columns_of_arrays_are_parts():
    schema = learn(records())
    assert [(part.name, part.form, part.ragged) for part in schema.parts] == [
        ("table", "table", False),
        ("beat", "matrix", True),
        ("photo", "colour", False),
        ("left, right", "matrix", False),
        ("embedding", "matrix", False),
    ]
    assert (schema.sample_shape, schema.is_plain) == ((7,), False)
    assert_array_equal(read(schema, records(), 3).numbers, SIGNALS[:, :2])
    assert_array_equal(read(schema, records(), 4).numbers, SIGNALS[:, 2:, :7])
    for part in range(5):
        assert_same(read(schema, records()[3:4], part), read(schema, records(), part)[3:4])


@pytest.mark.parametrize("column", ["beat", "photo", "left", "embedding"])
def test_a_missing_array_is_a_gap_in_any_batch(column):
    table = records()
    table[column] = [None, *table[column][1:]]
    schema = learn(table)
    part = next(at for at, part in enumerate(schema.parts) if column in part.name)
    values = read(schema, table, part)
    assert values.gaps[0, 0].all()
    assert not values.gaps[1:].any()
    assert_same(read(schema, table[:1], part), values[:1], rtol=1e-7)


@pytest.mark.parametrize("hold", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("series", [SERIES, SIGNALS], ids=["unequal", "equal"])
def test_list_columns_are_parts_too(hold, series):
    columns = {"age": list(range(30)), "beat": [item.tolist() for item in series]}
    expected = read(learn(series), series)
    assert_same(read(learn(hold(columns)), pd.DataFrame(columns), 1), expected)
    assert_same(read(learn(hold(columns)), hold(columns)[:1], 1), expected[:1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([*SERIES, np.zeros((2, 9))], r"Sample 30 of X has shape \(2, 9\)"),
        ([*SERIES, np.zeros((3, 0))], "Sample 30 of X has 0 steps"),
        ([*SERIES, "lost"], "Sample 30 of X is 'lost'"),
        ([np.zeros(3), np.zeros(10**6 + 1)], "Sample 1 of X has 1,000,001 steps"),
        ([frame.assign(note="a") for frame in frames(SERIES)], "Sample 0 of X is not an array of"),
        ([*SIGNALS, np.full((3, 20), np.inf)], r"infinity at \[0, 0\].* sample 30"),
        (SIGNALS * 1e200, "too large"),
        (iter(SIGNALS), "Pass an array"),
        (np.zeros((4, 2, 2, 2, 2)), "must be series, matrices or colour"),
        (np.zeros((4, 0, 3)), "empty"),
        (np.zeros(4), "Reshape your data"),
        ([], "Reshape your data"),
        (np.zeros((4, 3), complex), "Complex data"),
        (sparse.eye(4), "[Ss]parse"),
        (sparse.dok_array(np.eye(4)), "[Ss]parse"),
        (pd.DataFrame({n: [np.ones(n)] * 2 for n in range(1, 34)}), "32 parts"),
    ],
)
def test_bad_samples_are_refused_by_name(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn(X)


def test_other_shapes_are_refused_at_prediction():
    with pytest.raises(ValueError, match=r"ragged: sample 0 has shape"):
        learn(SIGNALS).split(SERIES)
    with pytest.raises(ValueError, match=r"fitted on samples of shape \(3, 20\)"):
        learn(SIGNALS).split(SIGNALS[0])
    for X in [item[:2] for item in SERIES], SIGNALS[:, :2], SIGNALS[0]:
        with pytest.raises(ValueError, match="series of 3 channel"):
            learn(SERIES).split(X)
