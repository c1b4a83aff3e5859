"""The time filters and the interval quantiles, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat import reference
from csmat._kernels.quantiles import interval_forms, interval_quantiles, rank_features
from csmat._kernels.series import pool_series


def filter_problem(seed, longest):
    """Small whole numbers, so that float32 is exact and ties fall the same way in both twins."""
    rng = np.random.default_rng(seed)
    n, channels, banks = rng.integers(2, 6), rng.integers(1, 6), 8 * rng.integers(1, 4)

    def whole(reach, *shape):
        return rng.integers(-reach, reach + 1, shape).astype(np.float32)

    lengths = np.append(longest, rng.integers(1, longest + 1, n - 1))
    dilations = rng.choice([1, 2, 3, 7, longest, longest + 1, 2**31 - 1], banks)
    spans = dilations, rng.choice([0, 1, 5, 60, 2**31 - 1], banks), rng.integers(2, size=banks)
    return {
        "series": whole(5, n, channels, longest),
        "lengths": lengths.astype(np.intc),
        "mixes": whole(2, banks, channels),
        "spans": np.column_stack(spans).astype(np.intc),
        "taps": whole(2, banks, 9, 16),
        "thresholds": whole(20, banks, 2, 16) / 2,
    }


@pytest.mark.parametrize("longest", [1, 2, 5, 9, 47, 48, 49, 96, 131, 300])
@pytest.mark.parametrize("seed", range(2))
def test_time_filters_match_the_reference(seed, longest):
    problem = filter_problem([seed, longest], longest)
    for found, expected in zip(pool_series(**problem), reference.pool_series(**problem)):
        assert_allclose(found, expected, 1e-5, 1e-6)


def test_a_series_is_pooled_alike_whatever_pads_it_or_comes_before_it():
    problem = filter_problem(0, 120)
    problem["series"] *= np.float32(0.37)
    for series, length in zip(problem["series"], problem["lengths"]):
        series[:, length:] = np.nan
    together = pool_series(**problem)
    for at, length in enumerate(problem["lengths"]):
        own = {"series": problem["series"][[at], :, :length].copy(), "lengths": np.intc([length])}
        for alone, among in zip(pool_series(**problem | own), together):
            assert_array_equal(alone[0], among[at])


@pytest.mark.parametrize("name", ["series", "lengths", "mixes", "spans", "taps", "thresholds"])
def test_time_filters_refuse_an_array_that_is_short_on_any_axis(name):
    problem = filter_problem(0, 20)
    for axis in range(problem[name].ndim):
        with pytest.raises(ValueError, match=r"do not match|beyond"):
            pool_series(**problem | {name: np.delete(problem[name], 0, axis).copy()})


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [("lengths", 1, 0), ("lengths", 1, 21), ("spans", (3, 0), 0), ("spans", (3, 1), -1)],
)
def test_time_filters_refuse_to_reach_outside_a_series(name, place, value):
    problem = filter_problem(0, 20)
    problem[name][place] = value
    with pytest.raises(ValueError, match=r"beyond|no valid span"):
        pool_series(**problem)


@pytest.mark.parametrize("banks", [0, 7])
def test_time_filters_refuse_an_incomplete_group_of_rivals(banks):
    problem = filter_problem(0, 20)
    fewer = {name: problem[name][:banks] for name in ("mixes", "spans", "taps", "thresholds")}
    with pytest.raises(ValueError, match="do not match"):
        pool_series(**problem | fewer)


@pytest.mark.parametrize("n", [1, 15, 16, 37])
@pytest.mark.parametrize(("length", "depth"), [(2, 1), (4, 2), (8, 1), (32, 5), (64, 3), (512, 6)])
def test_interval_quantiles_match_the_reference(n, length, depth):
    rng = np.random.default_rng([n, length])
    rows = rng.normal(size=(n, length)).round(rng.integers(4)).astype(np.float32)  # some with ties
    counts = rng.choice([1, 2, 3, 8, 17], depth).astype(np.intc)
    expected = reference.interval_quantiles(rows, counts)
    assert_allclose(interval_quantiles(rows, counts), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("length", "counts"), [(12, [1]), (0, [1]), (8, []), (8, [1] * 4), (8, [2, 0]), (8, [1] * 70)]
)
def test_interval_quantiles_refuse_intervals_that_do_not_fit(length, counts):
    with pytest.raises(ValueError, match="do not match"):
        interval_quantiles(np.zeros((3, length), np.float32), np.array(counts, np.intc))


def form_problem(longest):
    problem = filter_problem(longest, longest)
    spectra = np.random.default_rng(0).normal(size=(*problem["series"].shape[:2], longest // 2 + 1))
    return {
        "series": problem["series"],
        "lengths": problem["lengths"],
        "spectra": np.float32(spectra),
    }


@pytest.mark.parametrize("longest", [1, 2, 7, 64, 301])
@pytest.mark.parametrize("points", [1, 5, 64])
def test_interval_forms_match_the_reference(longest, points):
    problem = form_problem(longest) | {"points": points}
    assert_array_equal(interval_forms(**problem), reference.interval_forms(**problem))


def test_interval_forms_refuse_arrays_that_do_not_fit():
    problem = form_problem(20) | {"points": 8}
    lengths, spectra = problem["lengths"], problem["spectra"]
    for change in (
        {"points": 0},
        *({"lengths": other} for other in (lengths[1:], lengths + 1, 0 * lengths)),
        *({"spectra": other.copy()} for other in (spectra[1:], spectra[:, 1:], spectra[..., :0])),
    ):
        with pytest.raises(ValueError, match=r"do not match|beyond"):
            interval_forms(**problem | change)


@pytest.mark.parametrize(("ramps", "width"), [(1, 1), (3, 17), (11, 100)])
def test_rank_features_match_the_reference(ramps, width):
    rng = np.random.default_rng(width)
    features = rng.normal(size=(9, width)).astype(np.float32)
    knots = np.float32([rng.normal(size=(ramps, width)), rng.uniform(0, 9, (ramps, width))])
    expected = reference.rank_features(features.astype(float), knots)
    assert_allclose(rank_features(features, knots), expected, atol=1e-5)
    with pytest.raises(ValueError, match="do not match"):
        rank_features(np.hstack((features, features)), knots)
