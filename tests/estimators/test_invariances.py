"""Seeded properties: names, units and the way that weights are written change no model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import DIRECT, ROUTES, WITH_COST, by_label, over, scores

from csmat import MatrixClassifier
from csmat.metrics import cost_scorer, decide, gmean, mean_cost, total_cost

pytestmark = pytest.mark.parametrize("seed", [1, 2])


def random_cost(rng):
    return 20 ** rng.random((3, 3)) * (1 - np.eye(3))


def cost_if_taken(route, cost):
    return {"cost": cost} if route.takes_cost else {}


def shuffled_names(seed):
    """Names for the classes 0, 1 and 2 that sort in another order."""
    return np.array([["pear", "fig", "lime"], [70, 10**9, -3]][seed % 2])


@over(ROUTES)
def test_label_names_change_no_model(route, seed):
    (X, y), names = route.data(seed), shuffled_names(seed)
    cost = random_cost(np.random.default_rng(seed))
    numbered = route.fit(X, y, **cost_if_taken(route, cost))
    named = route.fit(X, names[y], **cost_if_taken(route, by_label(cost, names.tolist())))
    assert_array_equal(named.classes_, np.sort(names))
    route.assert_close(scores(route, named), scores(route, numbered)[:, names.argsort()])


@over(WITH_COST)
def test_cost_units_change_no_prediction(route, seed):
    (X, y), unseen = route.data(seed), route.unseen()[0]
    cost = random_cost(np.random.default_rng(seed))
    expected = route.fit(X, y, cost=cost).predict(unseen)
    factor = [3e40, 7e-12][seed % 2]
    assert_array_equal(route.fit(X, y, cost=cost * factor).predict(unseen), expected)


@over(WITH_COST)
def test_a_fee_on_every_outcome_of_a_class_changes_no_prediction(route, seed):
    (X, y), unseen, rng = route.data(seed), route.unseen()[0], np.random.default_rng(seed)
    cost, fees = random_cost(rng).round(), rng.integers(-50, 50, (3, 1))
    expected = route.fit(X, y, cost=cost).predict(unseen)
    assert_array_equal(route.fit(X, y, cost=cost + fees).predict(unseen), expected)


@over(ROUTES)
def test_row_units_and_origins_change_no_model(route, seed):
    (X, y), rng = route.data(seed), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-8, 8, (route.shape[0], 1))
    origins = rng.uniform(-300, 300, units.shape)
    converted = route.fit((X + origins) * units, y)
    route.assert_close(
        converted.decision_function((route.unseen()[0] + origins) * units),
        scores(route, route.fit(X, y)),
    )


@over(DIRECT)
def test_integer_weights_equal_repeated_rows(route, seed):
    (X, y), rng = route.data(seed), np.random.default_rng(seed)
    counts = rng.integers(0, 3 + y)
    params = cost_if_taken(route, ["balanced", random_cost(rng)][seed % 2])
    weighted = route.fit(X, y, counts, **params)
    repeated = route.fit(X.repeat(counts, axis=0), y.repeat(counts), **params)
    route.assert_close(scores(route, weighted), scores(route, repeated))


@over(ROUTES)
def test_rows_of_weight_zero_change_no_model(route, seed):
    (X, y), rng = route.data(seed), np.random.default_rng(seed)
    kept = rng.random(len(y)) < 0.85
    spoilt = np.where(kept[:, None, None], X, X * 1e6)
    weighted = route.fit(spoilt, np.where(kept, y, 0), kept)
    route.assert_close(scores(route, weighted), scores(route, route.fit(X[kept], y[kept])))


@over([route for route in ROUTES if route.estimator is MatrixClassifier])
def test_one_matrix_for_every_sample_equals_that_cost_in_any_units(route, seed):
    (X, y), cost = route.data(seed), random_cost(np.random.default_rng(seed))
    each = np.broadcast_to(cost * [3e40, 7e-42][seed % 2], (len(y), 3, 3))
    per_sample = route.model().fit(X, y, sample_cost=each)
    route.assert_close(scores(route, per_sample), scores(route, route.fit(X, y, cost=cost)))


def outcomes(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(3, size=200), rng.integers(3, size=200), random_cost(rng)


@pytest.mark.parametrize("metric", [total_cost, mean_cost])
def test_cost_metrics_ignore_names_and_follow_units(metric, seed):
    (true, predicted, cost), names = outcomes(seed), shuffled_names(seed)
    renamed = metric(names[true], names[predicted], by_label(cost * 1e-9, names.tolist()))
    assert_allclose(renamed, 1e-9 * metric(true, predicted, cost))


def test_gmean_ignores_names(seed):
    (true, predicted, _), names = outcomes(seed), shuffled_names(seed)
    assert_allclose(gmean(names[true], names[predicted]), gmean(true, predicted))


def test_decide_ignores_names_and_units(seed):
    rng, names = np.random.default_rng(seed), shuffled_names(seed)
    proba, cost = rng.dirichlet(np.ones(3), 200), random_cost(rng)
    renamed = decide(proba[:, names.argsort()], by_label(cost * 1e-9, names.tolist()))
    assert_array_equal(renamed, names[decide(proba, cost)])


class Echo:
    """Predicts its input."""

    classes_ = np.arange(3)

    def predict(self, X):
        return X


def test_metrics_count_weights_as_repeats(seed):
    true, predicted, matrix = outcomes(seed)
    counts = np.random.default_rng(seed).integers(0, 3 + true)
    repeats = true.repeat(counts), predicted.repeat(counts)
    assert_allclose(gmean(true, predicted, sample_weight=counts), gmean(*repeats))
    for cost in (None, "balanced", matrix):
        for metric in (total_cost, mean_cost):
            weighted = metric(true, predicted, cost, sample_weight=counts)
            assert_allclose(weighted, metric(*repeats, cost))
        scored = cost_scorer(cost)(Echo(), predicted, true, counts)
        assert_allclose(scored, -mean_cost(*repeats, cost))
