import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from csmat import CsMcMatMHKS, MatrixClassifier, MatrixClassifierCV
from csmat._data.labels import as_labels, encode
from csmat._data.pricing import Pricing
from csmat._data.state import Inconsistent, Section, split
from csmat._estimators.decisions import Decider
from csmat.metrics import compare, cost_scorer, decide, mean_cost, sample_costs, total_cost

PARTS = {
    "sound": {"ship": 0, "scrap": 4, "inspect": 1},
    "cracked": {"ship": 90, "scrap": 0, "inspect": 1},
}
REFER = {"sound": {"refer": 1, "cracked": 4}, "cracked": {"refer": 1, "sound": 90}}
CRACKED = np.array([0.001, 0.02, 0.3, 0.6, 0.9])
PROBA = np.c_[CRACKED, 1 - CRACKED]
TRUTH = np.array(["sound", "sound", "cracked", "sound", "cracked"])


class Oracle(Decider, ClassifierMixin, BaseEstimator):
    """Its samples are their own class probabilities."""

    def __init__(self, cost=None, class_prior=None):
        self.cost = cost
        self.class_prior = class_prior

    def fit(self, X, y, sample_weight=None):
        classes, codes = encode(as_labels(y))
        self._pricing = Pricing.read(
            self.cost, self.class_prior, classes, np.bincount(codes, sample_weight), y
        )
        self.classes_ = classes
        return self

    def _batch_logits(self, X):
        return np.log(X) + self._pricing.shift


def oracle(cost, y=TRUTH, **params):
    return Oracle(cost, **params).fit(None, y)


def blobs(labels, n=60):
    codes = np.arange(n) % len(labels)
    return np.random.default_rng(0).normal(size=(n, 3)) + codes[:, None], codes


def test_decision_function_is_the_log_odds_whatever_the_cost():
    assert_allclose(oracle(REFER).decision_function(PROBA), logit(1 - CRACKED))


def test_decision_function_of_several_classes_is_the_log_probabilities():
    scores = oracle([1, 1, 30], [0, 1, 2]).decision_function([[1, 2, 7], [10, 30, 60]])
    assert_allclose(np.exp(scores), [[0.1, 0.2, 0.7], [0.1, 0.3, 0.6]])


def test_actions_without_classes_are_decided_and_the_likeliest_class_is_predicted():
    model = oracle(PARTS)
    assert model.actions_.tolist() == ["ship", "scrap", "inspect"]
    assert_allclose(model.expected_cost(PROBA), PROBA @ [[90, 0, 1], [0, 4, 1]])
    assert model.decide(PROBA).tolist() == ["ship", "inspect", "inspect", "inspect", "scrap"]
    assert model.predict(PROBA).tolist() == ["sound"] * 3 + ["cracked"] * 2


def test_predict_takes_the_cheapest_class_beside_other_actions():
    model = oracle(REFER)
    assert model.cost_.tolist() == [[0, 90, 1], [4, 0, 1]]
    assert model.decide(PROBA).tolist() == ["sound", "refer", "refer", "refer", "cracked"]
    assert model.predict(PROBA).tolist() == ["sound"] * 2 + ["cracked"] * 3


def test_class_without_a_column_is_not_predicted_and_fit_says_so():
    cost = {0: {1: 1, "ask": 2}, 1: {0: 1, "ask": 2}, 2: {0: 5, 1: 9, "ask": 0}}
    with pytest.warns(UserWarning, match=r"no column for the classes \[2\]"):
        model = oracle(cost, [0, 1, 2])
    proba = [[0.1, 0.1, 0.8], [0.98, 0.01, 0.01]]
    assert model.predict(proba).tolist() == [0, 0]
    assert model.decide(proba).tolist() == ["ask", 0]


@pytest.mark.parametrize("names", [(0.25, 0.5), (7, "7b"), (("x", 1), ("x", 2)), (True, False)])
def test_actions_keep_their_names_in_decisions_and_metrics(names):
    cost = {"cracked": dict(zip(names, [9, 0])), "sound": dict(zip(names, [0, 1]))}
    actions = oracle(cost).decide(PROBA)
    assert actions.tolist() == [names[0]] * 2 + [names[1]] * 3
    assert total_cost(TRUTH, actions, cost) == 1


@pytest.mark.parametrize("cost", [PARTS, REFER, [[0, 90, 1], [4, 0, 1]], [9, 1], None])
@pytest.mark.parametrize("budget", [None, 0.2])
def test_every_way_to_decide_agrees(cost, budget):
    model, plain = oracle(cost), oracle(None)
    budget = budget and {model.actions_[-1]: budget}
    expected = decide(PROBA, cost, labels=model.classes_, budget=budget)
    assert_array_equal(model.decide(PROBA, budget=budget), expected)
    assert_array_equal(plain.decide(PROBA, cost, budget=budget), expected)
    each = np.tile(model.cost_, (5, 1, 1))
    if isinstance(cost, dict):
        rows = {k: {a: [price] * 5 for a, price in row.items()} for k, row in cost.items()}
        each = sample_costs(rows, labels=["sound", "cracked"])
    assert_array_equal(plain.decide(PROBA, sample_cost=each, budget=budget), expected)


def test_budget_goes_to_the_samples_that_gain_most():
    actions = oracle(PARTS).decide(PROBA, budget={"inspect": 0.2})
    assert actions.tolist() == ["ship", "ship", "inspect", "scrap", "scrap"]


def test_budget_never_falls_back_on_a_class_without_weight():
    model = Oracle().fit(None, [0, 1, 2], [1, 1, 0])
    proba = [[0.9, 0.1, 1e-9], [0.8, 0.2, 1e-9]]
    assert model.decide(proba, budget={0: 0.5}).tolist() == [0, 1]
    with pytest.raises(ValueError, match="cannot be met"):
        model.decide(proba, budget={0: 0.5, 1: 0})


def test_balanced_follows_the_class_prior():
    told = oracle("balanced", class_prior={"sound": 0.99, "cracked": 0.01})
    assert_allclose(told.cost_, [[0, 50], [0.5 / 0.99, 0]])
    assert_array_equal(told.predict(PROBA), oracle("balanced").predict(PROBA))
    assert_array_equal(told.predict(PROBA, "balanced"), told.predict(PROBA))


def test_held_out_costs_count_each_class_by_its_share_in_use():
    codes, weights = (TRUTH == "sound").astype(int), np.ones(5)
    costs = oracle(PARTS)._pricing.held_out_costs(PROBA, codes, weights)
    assert costs == pytest.approx((3 / 5, 1))
    pricing = oracle(PARTS, class_prior=[0.01, 0.99])._pricing
    costs = pricing.held_out_costs(PROBA, codes, weights)
    assert costs == pytest.approx((0.01 / 2 + 0.99 * 2 / 3, 0.9))


def stored(pricing):
    fields, arrays = split(pricing.state())
    return Section(json.loads(json.dumps(fields)), arrays)


@pytest.mark.parametrize("cost", [PARTS, REFER, [[0, 90, 1], [4, 0, 1]], "balanced"])
def test_state_keeps_actions_and_shares(cost):
    model, twin = oracle(cost, class_prior=[1, 3]), oracle(None)
    twin._pricing = Pricing.restore(stored(model._pricing), model.classes_)
    for method in "decide", "predict", "expected_cost":
        assert_array_equal(getattr(twin, method)(PROBA), getattr(model, method)(PROBA))
    assert_array_equal(
        twin.expected_cost(PROBA, "balanced"), model.expected_cost(PROBA, "balanced")
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("class_columns", np.array([0, 7])),
        ("shares", np.zeros(2)),
        ("actions", {"tuple": ["a", "a", "b"]}),
        ("actions", {"tuple": ["a", ["b"], "c"]}),
    ],
)
def test_inconsistent_state_is_refused(name, value):
    pricing = oracle(REFER)._pricing
    section = stored(pricing)
    (section.fields if name in section.fields else section.arrays)[name] = value
    with pytest.raises(Inconsistent, match=name):
        Pricing.restore(section, pricing.classes)


GRADES = ["low", "mid", "high"]
OWN_ORDERS = {
    "pandas": pd.Series(GRADES * 9, dtype=pd.CategoricalDtype(GRADES, ordered=True)),
    "categorical": pd.Categorical([3, 1, 2] * 9, [3, 1, 2], ordered=True),
    "polars": pl.Series(GRADES * 9, dtype=pl.Enum(GRADES)),
    "arrow": pa.DictionaryArray.from_arrays([0, 1, 2] * 9, GRADES, ordered=True),
    "chunked": pa.chunked_array(
        [pa.DictionaryArray.from_arrays([0, 1, 2] * 9, GRADES, ordered=True)]
    ),
    "digits": ["1", "2", "10"] * 9,
    "negative": ["-2", "-1", "0"] * 9,
    "numbered": ["grade 1", "grade 2", "grade 10"] * 9,
}


@pytest.mark.parametrize("y", OWN_ORDERS.values(), ids=OWN_ORDERS)
def test_unlabelled_prices_are_refused_where_labels_have_their_own_order(y):
    X, prices, each = blobs(GRADES, 27)[0], [1, 2, 50], np.ones((27, 3, 3))
    labels, proba = np.asarray(y)[:3].tolist(), np.full((27, 3), 1 / 3)
    for call in (
        lambda: CsMcMatMHKS(prices).fit(X, y),
        lambda: MatrixClassifier(prices).fit(X, y),
        lambda: MatrixClassifier().fit(X, y, sample_cost=each),
        lambda: MatrixClassifierCV(prices).fit(X, y),
        lambda: MatrixClassifierCV(class_prior=prices).fit(X, y),
        lambda: oracle(None, y).predict(proba, prices),
        lambda: oracle(None, y).decide(proba, sample_cost=each),
        lambda: mean_cost(y, y, prices),
        lambda: compare(y, {"only": y}, prices),
        lambda: cost_scorer(prices)(oracle(None, y), proba, y),
    ):
        with pytest.raises(ValueError, match=r"has no labels.*by label"):
            call()
    assert oracle(dict(zip(labels, prices)), y).predict(proba)[0] == labels[2]
    assert total_cost(y, labels[:1] * 27, prices, labels=labels) == 9 * 52


@pytest.mark.parametrize("y", [pd.Categorical(list("abc"), ordered=True), ["01", "02", "10"]])
def test_unlabelled_prices_serve_where_both_orders_agree(y):
    assert oracle([1, 2, 50], y).cost_.max(axis=1).tolist() == [1, 2, 50]


@pytest.mark.parametrize("labels", [["a", "b", "c"], [1, 2, 3], [-1, 1]])
def test_recoded_labels_give_probabilities_but_no_mispriced_decision(labels):
    X, codes = blobs(labels)
    y, cost = np.array(labels)[codes], dict(zip(labels, [1, 5, 2]))
    priced, free = (
        cross_val_predict(
            MatrixClassifierCV(c, kernel="linear"), X, y, cv=2, method="predict_proba"
        )
        for c in (cost, None)
    )
    assert_array_equal(priced, free)
    for model in MatrixClassifierCV(cost, kernel="linear"), MatrixClassifier(cost):
        with pytest.raises(ValueError, match="recoded as 0 to K - 1"):
            VotingClassifier([("only", model)]).fit(X, y).predict(X)


def test_bagging_works_through_probabilities():
    y = np.array(["cracked", "sound"] * 20)
    X = np.where(y[:, None] == "sound", [0.1, 0.9], [0.9, 0.1])
    assert BaggingClassifier(Oracle(PARTS), 2, random_state=0).fit(X, y).score(X, y) == 1


def test_lost_labels_stay_lost_in_the_state_and_a_new_cost_replaces_them():
    model = oracle(PARTS, [0, 1])
    model._pricing = Pricing.restore(stored(model._pricing), model.classes_)
    assert not hasattr(model, "cost_")
    with pytest.raises(ValueError, match=r"names \['sound', 'cracked'\].*recoded"):
        model.decide(PROBA)
    assert model.decide(PROBA, {0: 9, 1: 1}).tolist() == [1, 1, 0, 0, 0]


def test_keys_with_two_readings_warn_at_the_callers_line():
    with pytest.warns(UserWarning, match="label 2 is matched to the key '2'.*'10'") as caught:
        model = oracle({str(k): k + 1 for k in range(11)}, range(11))
    assert caught[0].filename == __file__
    assert model.cost_.max(axis=1).tolist() == list(range(1, 12))
    with warnings.catch_warnings(action="error"):
        oracle({str(k): k + 1 for k in range(10)}, range(10))
        oracle({k: k + 1 for k in range(11)}, range(11))


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
@pytest.mark.parametrize("estimator", [CsMcMatMHKS, MatrixClassifier, MatrixClassifierCV])
def test_string_dtype_labels_act_as_plain_text(estimator):
    X, codes = blobs("ab")
    plain, cost = np.array(["a", "b"])[codes], {"a": 1, "b": 3}
    text = plain.astype(np.dtypes.StringDType())
    predicted, model = estimator(cost).fit(X, plain).predict(X), estimator(cost).fit(X, text)
    assert model.score(X, text) == np.mean(predicted == plain)
    assert cost_scorer(cost)(model, X, text) == -mean_cost(plain, predicted, cost)


WRAPPERS = {
    "bare": lambda model: model,
    "pipeline": lambda model: make_pipeline(FunctionTransformer(), "passthrough", model),
    "search": lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_scorer_scores_the_decisions_where_the_cost_has_actions(wrap):
    def score(own, cost):
        return cost_scorer(cost)(wrap(Oracle(own)).fit(PROBA, TRUTH), PROBA, TRUTH)

    assert score(PARTS, PARTS) == score(None, PARTS) == score(REFER, PARTS) == -3 / 5
    assert score(None, [[0, 90, 1], [4, 0, 1]]) == -3 / 5
    never_inspects = {label: row | {"inspect": 99} for label, row in PARTS.items()}
    assert score(never_inspects, PARTS) == -4 / 5
    assert score(PARTS, None) == -2 / 5


def test_scorer_serves_actions_for_other_models():
    X, y = blobs("ab")
    cost = {0: {1: 4, "refer": 1}, 1: {0: 9, "refer": 1}}
    logistic, hinge = LogisticRegression().fit(X, y), MatrixClassifier().fit(X, y)
    actions = decide(logistic.predict_proba(X), cost)
    assert "refer" in actions.tolist()
    assert cost_scorer(cost)(logistic, X, y) == -mean_cost(y, actions, cost)
    assert cost_scorer(cost)(hinge, X, y) == -mean_cost(y, hinge.predict(X), cost)
    with pytest.raises(ValueError, match="MatrixClassifier has no probabilities"):
        cost_scorer({0: PARTS["sound"], 1: PARTS["cracked"]})(hinge, X, y)


@pytest.fixture
def calibrated():
    rng = np.random.default_rng(0)
    cracked = rng.uniform(0.001, 0.999, 3000)
    return np.c_[cracked, 1 - cracked], np.where(rng.random(3000) < cracked, "cracked", "sound")


@pytest.mark.parametrize("routed", [False, True])
def test_threshold_tuning_finds_the_bayes_threshold(calibrated, routed):
    costs = sample_costs({"cracked": {"sound": np.full(3000, 4)}, "sound": {"cracked": 1}})
    scorer = cost_scorer(None if routed else {"cracked": 4, "sound": 1})
    with config_context(enable_metadata_routing=routed):
        tuned = TunedThresholdClassifierCV(Oracle(), scoring=scorer, cv=2, thresholds=21)
        tuned.fit(*calibrated, **({"sample_cost": costs} if routed else {}))
    assert tuned.best_threshold_ == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("extra", [{}, {"refer": 0.8}])
def test_sample_cost_reaches_the_model_through_a_nested_search(calibrated, extra):
    (X, y), stakes = calibrated, np.linspace(2, 40, 3000)
    prices = {"cracked": {"sound": stakes} | extra, "sound": {"cracked": 1} | extra}
    costs = sample_costs(prices, labels=["sound", "cracked"])
    search = GridSearchCV(make_pipeline(Oracle()), {}, scoring=cost_scorer(), cv=2)
    with config_context(enable_metadata_routing=True):
        params = {"sample_cost": costs}
        scores = cross_val_score(search, X, y, scoring=cost_scorer(), cv=2, params=params)
    expected = mean_cost(y, decide(X, sample_cost=costs), sample_cost=costs)
    assert -scores.mean() == pytest.approx(expected)
