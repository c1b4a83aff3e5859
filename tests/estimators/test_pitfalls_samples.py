"""Samples in awkward layouts, with degenerate features, or not fit to learn from at all."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import COST, DIRECT, ONE_EACH, ROUTES, SEARCHES, blobs, by_label, over, plain, scores
from scipy import sparse

from csmat import MatrixClassifier
from csmat.metrics import cost_scorer, decide, gmean, mean_cost, total_cost

LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=2)[::-1, ::-1].copy()[::-1, ::-1, ::2],
}


def as_pixels(X):
    """Whole numbers that span uint8, so that every type holds them and their sums overflow it."""
    return (X * 40 + 128).round().clip(0, 255)


@over(ROUTES)
def test_types_and_memory_layouts_give_the_same_model(route):
    (X, y), unseen = route.data(), as_pixels(route.unseen()[0])
    expected = route.fit(as_pixels(X), y).decision_function(unseen)
    for name, convert in LAYOUTS.items():
        decisions = route.fit(convert(as_pixels(X)), y).decision_function(convert(unseen))
        assert_allclose(decisions, expected, atol=route.tol * expected.std(), err_msg=name)


@over(ROUTES)
@pytest.mark.parametrize("writeable", [True, False], ids=["writeable", "read-only"])
def test_fitting_and_predicting_leave_their_inputs_unchanged(route, writeable):
    X, y = (array.copy() for array in route.data())
    arrays = X, y, np.linspace(0, 2, len(y)), COST + 1
    for array in arrays:
        array.flags.writeable = writeable
    before = deepcopy(arrays)
    model = route.fit(*arrays[:3], **{"cost": arrays[3]} if route.takes_cost else {})
    assert model.score(X, y) > 0.75
    for array, original in zip(arrays, before):
        assert_array_equal(array, original)


def test_metrics_and_per_sample_costs_leave_their_inputs_unchanged():
    X, y = (array.copy() for array in blobs(90, (4, 5)))
    rng, labelled = np.random.default_rng(0), by_label(COST, [0, 1, 2])
    del labelled[0][0]
    weights, each, proba = rng.random(90), rng.normal(size=(90, 3, 3)), rng.random((90, 3))
    inputs = y, weights, each, proba, labelled
    before = deepcopy(inputs)
    model = MatrixClassifier().fit(X, y, weights, each)
    plain(ONE_EACH[-1]).predict(X, sample_cost=each)
    cost_scorer(labelled)(model, X, y, weights)
    total_cost(y, y[::-1], sample_weight=weights, sample_cost=each)
    gmean(y, y[::-1], sample_weight=weights)
    decide(proba, labelled)
    np.testing.assert_equal(inputs, before)


def centred(axis):
    return lambda X: X - X.mean(axis=axis, keepdims=True)


DISTORTIONS = {
    "columns-sum-to-zero": centred(1),
    "rows-sum-to-zero": centred(2),
    "features-sum-to-one": lambda X: centred((1, 2))(X) + 1 / X[0].size,
    "constant-features": lambda X: np.pad(X, ((0, 0), (1, 1), (0, 1)), constant_values=0.1),
    "duplicated-features": lambda X: np.concatenate((X, X[:, :2]), axis=1),
}


@over(ROUTES)
@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_dependent_and_constant_features_keep_the_accuracy_of_clean_data(route, distort):
    (X, y), (unseen, truth) = route.data(), route.unseen()
    model = route.fit(distort(X), y)
    assert np.isfinite(model.decision_function(distort(unseen))).all()
    assert model.score(distort(unseen), truth) > plain(route).score(unseen, truth) - 0.06


@over(ROUTES)
@pytest.mark.parametrize("kind", ["offset", "volts-and-microvolts"])
def test_huge_offsets_and_mixed_units_give_the_model_of_clean_data(route, kind):
    (X, y), unseen = route.data(), route.unseen()[0]
    offset, units = (1e9, 1) if kind == "offset" else (0, np.resize([1, 1e-6], (X.shape[1], 1)))
    predicted = route.fit(X * units + offset, y).predict(unseen * units + offset)
    assert np.mean(predicted == plain(route).predict(unseen)) >= 0.99


@over(ROUTES)
def test_a_class_of_one_sample_fits(route):
    (X, y), (unseen, truth) = route.data(), route.unseen()
    model = route.fit(X, np.append(y[:-1], 3))
    assert scores(route, model).shape == (len(unseen), 4)
    assert np.isfinite(scores(route, model)).all()
    assert model.score(unseen, truth) > plain(route).score(unseen, truth) - 0.06


@over([*ONE_EACH, ROUTES[-2]])
@pytest.mark.parametrize("shape", [(400,), (20, 20), (1, 400)], ids=str)
@pytest.mark.parametrize("n", [2, 3, 8])
def test_far_fewer_samples_than_features_fit(route, shape, n):
    y = np.arange(n) % 2
    X = np.random.default_rng(n).normal(size=(n, *shape)) + 2 * y.reshape(-1, *[1] * len(shape))
    model = route.fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert np.mean(model.predict(X) == y) == 1


@over(ROUTES)
@pytest.mark.filterwarnings("ignore:The factors collapsed")
def test_samples_that_are_all_alike_predict_the_commonest_class(route):
    X, y = route.data()
    model = route.fit(np.full(X.shape, 0.1), np.where(np.arange(len(y)) % 2, y, 1))
    assert np.isfinite(scores(route, model)).all()
    assert set(model.predict(route.unseen()[0])) == {1}


def with_last(array, value):
    spoilt = array.astype(float)
    spoilt.flat[-1] = value
    return spoilt


@pytest.mark.parametrize(
    ("route", "value", "cause"),
    [(route, -np.inf, "infinity") for route in ROUTES] + [(r, np.nan, "NaN") for r in DIRECT],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_value_that_is_not_finite_is_refused_by_name(route, value, cause):
    X, y = route.data()
    with pytest.raises(ValueError, match=cause):
        route.fit(with_last(X, value), y)
    with pytest.raises(ValueError, match=cause):
        plain(route).predict(with_last(X, value))


@over(SEARCHES)
def test_a_search_takes_a_gap_in_any_spelling(route):
    (X, y), (unseen, truth) = route.data(), route.unseen()
    gappy, masked = with_last(X, np.nan), np.ma.masked_equal(with_last(X, 1e5), 1e5)
    model = route.fit(gappy, y)
    assert model.score(unseen, truth) > plain(route).score(unseen, truth) - 0.04
    assert_array_equal(scores(route, route.fit(masked, y)), scores(route, model))
    assert_array_equal(plain(route).predict_proba(masked), plain(route).predict_proba(gappy))


def table(X):
    return X.reshape(len(X), -1)


BAD_SAMPLES = {
    "no-rows": (lambda X: X[:0], "0 sample"),
    "sparse": (lambda X: sparse.csr_array(table(X)), "[Ss]parse"),
    "ragged-both-ways": (lambda X: [*X[:-1], X[-1, 1:, 1:]], "ragged"),
    "five-axes": (lambda X: X[..., None, None].repeat(2, 4), "must be|Reshape"),
    "complex": (lambda X: X * 1j, "[Cc]omplex"),
    "text": (lambda X: np.full(X.shape, "n/a"), "string"),
}
ONLY_FOR_A_SEARCH = {
    "ragged": (lambda X: [*X[:-1], X[-1, 1:]], "ragged"),
    "ragged-series": (lambda X: pd.Series([*X[:-1], X[-1, 1:]]), "ragged"),
    "masked": (lambda X: np.ma.masked_greater(X, 2), "masked"),
    "NA-among-objects": (lambda X: pd.DataFrame([*table(X)[1:], [pd.NA] * 20]), "NaN"),
    "missing-cell": (lambda X: pd.DataFrame(table(X), dtype="Float64").shift(), "NaN"),
}
BAD_FITS = {
    "one-class": (lambda X, y: (X, 0 * y), "one class"),
    "one-class-with-weight": (lambda X, y: (X, y, y == 0), "one class"),
    "missing-label": (lambda X, y: (X, with_last(y, np.nan)), "NaN"),
    "masked-label": (lambda X, y: (X, np.ma.masked_equal(y, 0)), "y has masked"),
    "sparse-labels": (lambda X, y: (X, sparse.csr_array(np.eye(3)[y])), "y is sparse"),
    "continuous-labels": (lambda X, y: (X, y + 0.5), "continuous"),
    "too-few-labels": (lambda X, y: (X, y[1:]), "inconsistent"),
}
BAD_WEIGHTS = {
    "negative": (lambda n: with_last(np.ones(n), -1), "negative"),
    "nan": (lambda n: with_last(np.ones(n), np.nan), "NaN"),
    "masked": (lambda n: np.ma.masked_equal(np.arange(n), 1), "masked"),
    "by-class": (lambda n: {0: 1, 1: 2}, "use cost="),
    "balanced": (lambda n: "balanced", "use cost="),
    "all-zero": (np.zeros, "zero for every"),
    "too-few": (lambda n: np.ones(n - 1), "shape"),
}


@over(ONE_EACH)
@pytest.mark.parametrize(("spoil", "cause"), BAD_SAMPLES.values(), ids=BAD_SAMPLES)
def test_bad_samples_are_refused_by_name(route, spoil, cause):
    X, y = route.data()
    with pytest.raises((ValueError, TypeError), match=cause):
        route.fit(spoil(X), y)
    with pytest.raises((ValueError, TypeError), match=cause):
        plain(route).predict(spoil(X))


@over(ONE_EACH)
@pytest.mark.parametrize(("spoil", "cause"), ONLY_FOR_A_SEARCH.values(), ids=ONLY_FOR_A_SEARCH)
def test_only_a_search_takes_gaps_and_unequal_lengths(route, spoil, cause):
    X, y = route.data()
    if route.searches:
        assert np.isfinite(route.fit(spoil(X), y).predict_proba(spoil(X))).all()
        return
    with pytest.raises(ValueError, match=cause):
        route.fit(spoil(X), y)
    with pytest.raises(ValueError, match="shape" if hasattr(spoil(X), "columns") else cause):
        plain(route).predict(spoil(X))


@over(ONE_EACH)
@pytest.mark.parametrize(("spoil", "cause"), BAD_FITS.values(), ids=BAD_FITS)
def test_bad_training_data_is_refused_by_name(route, spoil, cause):
    with pytest.raises(ValueError, match=cause):
        route.fit(*spoil(*route.data()))


@over(ONE_EACH)
@pytest.mark.parametrize(("weights", "cause"), BAD_WEIGHTS.values(), ids=BAD_WEIGHTS)
def test_bad_weights_are_refused_by_name(route, weights, cause):
    with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
        route.fit(*route.data(), weights(route.n))


@pytest.mark.parametrize("metric", [total_cost, mean_cost, gmean])
def test_metrics_refuse_bad_weights_and_labels_by_name(metric):
    for weights, cause in BAD_WEIGHTS.values():
        with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
            metric([0, 1, 1], [0, 1, 0], sample_weight=weights(3))
    with pytest.raises(ValueError, match="y_true contains NaN"):
        metric([0, np.nan], [0, 1])
    with pytest.raises(ValueError, match="at least one"):
        metric([], [])


def test_masked_costs_and_probabilities_are_refused_by_name():
    masked = np.ma.masked_equal(COST, 6)
    with pytest.raises(ValueError, match="cost has masked"):
        MatrixClassifier(masked).fit(*blobs(90, (4, 5)))
    with pytest.raises(ValueError, match="sample_cost has masked"):
        total_cost([0, 1, 2], [0, 1, 1], sample_cost=np.ma.stack([masked] * 3))
    with pytest.raises(ValueError, match="proba has masked"):
        decide(masked / 9, COST)


@over([route for route in ONE_EACH if "shape" in route.model().get_params()])
def test_a_shape_that_does_not_fit_is_refused(route):
    X, y = route.data()
    for samples, shape in [(table(X), (3, 7)), (X, route.shape[::-1])]:
        with pytest.raises(ValueError, match=r"shape=.* does not fit"):
            route.fit(samples, y, shape=shape)


@over(ONE_EACH)
def test_transposed_samples_are_refused(route):
    with pytest.raises(ValueError, match="transpose"):
        plain(route).predict(route.data()[0].swapaxes(1, 2))
