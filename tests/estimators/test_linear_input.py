"""What the five linear estimators read, and what they leave to MatrixClassifierCV."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from routes import ONE_EACH, over, plain

from csmat import load, save

LINEAR = [route for route in ONE_EACH if not route.searches]
CHANNELS, MOVED = list("vwxyz"), list("zxvyw")


@over(LINEAR)
@pytest.mark.parametrize("axis", [1, 2, 3])
def test_an_axis_of_length_one_is_dropped(route, axis):
    X, y = route.data()
    grey = np.expand_dims(X, axis)
    model = route.fit(grey, y)
    assert_array_equal(model.coef_, plain(route).coef_)
    assert_array_equal(model.decision_function(list(grey)), model.decision_function(X))


@over(LINEAR)
def test_columns_of_numbers_may_have_any_mix_of_types(route):
    X, y = route.data()
    counts = (9 * X[:, 0]).astype(int)
    table = pd.DataFrame(counts, columns=CHANNELS)
    table = table.astype({"w": "category", "x": "Int64", "y": object, "z": "int64[pyarrow]"})
    assert_array_equal(route.fit(table, y).coef_, route.fit(counts, y).coef_)


@over(ONE_EACH)
def test_a_model_of_matrices_answers_the_probe_of_wrappers(route):
    # MAPIE demands both of these of a fitted model.
    model, X = plain(route), route.data()[0]
    assert model.n_features_in_ == X.shape[1]
    assert_array_equal(model.predict(np.zeros((1, X.shape[1]))), model.predict(0 * X[:1]))
    with pytest.raises(ValueError, match="shape"):
        model.predict(np.ones((1, X.shape[1])))


def table_with(column):
    return lambda X: pd.DataFrame({"size": X[:, 0, 0], "odd": column(X)})


def words(X):
    return np.where(X[:, 0, 0] > 0, "high", "low")


BEYOND_LINEAR = {
    "text": table_with(words),
    "categories": table_with(lambda X: pd.Categorical(words(X))),
    "polars-text": lambda X: pl.DataFrame({"size": X[:, 0, 0], "odd": words(X)}),
    "array-of-text": lambda X: words(X)[:, None],
    "column-of-arrays": table_with(list),
    "gaps": lambda X: np.where(X > 2, np.nan, X),
    "none": lambda X: np.where(X > 2, None, X).tolist(),
    "colour": lambda X: X[..., None].repeat(3, axis=3),
    "unequal-lengths": lambda X: [*X[:-1], X[-1, :, 1:]],
}


@over(LINEAR)
@pytest.mark.parametrize("convert", BEYOND_LINEAR.values(), ids=BEYOND_LINEAR)
def test_what_they_cannot_take_is_refused_by_naming_the_default_model(route, convert):
    X, y = route.data()
    with pytest.raises(ValueError, match="Use MatrixClassifierCV"):
        route.fit(convert(X), y)


def test_a_column_of_dates_is_refused_by_name():
    X, y = LINEAR[0].data()
    with pytest.raises(ValueError, match="'odd' of X holds times"):
        LINEAR[0].fit(table_with(lambda X: pd.date_range("2020", periods=len(X)))(X), y)


def frames(X, order):
    return [pd.DataFrame(sample, columns=CHANNELS)[order] for sample in X]


NAMED = {
    "pandas": frames,
    "series-of-frames": lambda X, order: pd.Series(frames(X, order), dtype=object),
    "channels-as-rows": lambda X, order: [frame.T for frame in frames(X, order)],
    "series": lambda X, order: [frame.iloc[0] for frame in frames(X, order)],
    "polars": lambda X, order: [pl.DataFrame(x, CHANNELS, orient="row")[order] for x in X],
    "xarray": lambda X, order: xr.DataArray(X, {"c": CHANNELS}, ["n", "t", "c"]).sel(c=order),
}


@pytest.mark.parametrize("named", NAMED.values(), ids=NAMED)
def test_named_channels_are_aligned_or_refused(named, tmp_path):
    route = LINEAR[-1]
    X, y = route.data()
    model = route.fit(named(X, CHANNELS), y)
    expected = model.decision_function(named(X[:9], CHANNELS))
    save(model, tmp_path / "model.csmat")
    for same in model, load(tmp_path / "model.csmat"):
        assert_allclose(same.decision_function(named(X[:9], MOVED)), expected)
    model.fit(named(X, CHANNELS[:4]), y)
    with pytest.raises(ValueError, match=r"channels \['w', 'x', 'y', 'z'\]"):
        model.predict(named(X[:9], CHANNELS[1:]))


@over(LINEAR)
def test_training_frames_may_differ_in_their_order_of_channels_and_their_time_stamps(route):
    X, y = route.data()
    mixed = frames(X[:40], CHANNELS) + frames(X[40:], MOVED)
    for at, frame in enumerate(mixed):
        frame.index = [f"{at}:{step}" for step in range(len(frame))]
    assert_array_equal(route.fit(mixed, y).coef_, plain(route).coef_)
    assert list(mixed[-1].columns) == MOVED
