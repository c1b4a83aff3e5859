import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from csmat import CsMcMatMHKS
from csmat.metrics import cost_scorer, decide, gmean, mean_cost, sample_costs, total_cost

CLASSES = ["a", "b", "c"]
MATRIX = np.array([[-1, 1.5, 2], [3, 4, 1], [50, 20, 0]])
FRAME = pd.DataFrame(MATRIX, CLASSES, CLASSES).loc[["c", "a", "b"], ["b", "c", "a"]]
PRICES = np.array([[0, 1, 1], [2, 0, 2], [5, 5, 0]])
DOOR = {"out": {"refer": 1, "in": 20}, "in": {"out": 2, "refer": 1}}
DOOR_ARRAY = [[0, 2, 1], [20, 0, 1]]
DOOR_PROBA = [[0.99, 0.01], [0.8, 0.2], [0.1, 0.9]]
each_form = pytest.mark.parametrize(
    ("cost", "matrix"),
    [
        (None, 1 - np.eye(3)),
        ([1, 2, 5], PRICES),
        ({"c": 5, "a": 1, "b": 2}, PRICES),
        (pd.Series({"c": 5, "a": 1, "b": 2}), PRICES),
        (MATRIX, MATRIX),
        (FRAME, MATRIX),
        (FRAME.to_dict("index"), MATRIX),
    ],
    ids=["none", "list", "dict", "series", "array", "frame", "nested dict"],
)


@pytest.fixture
def outcomes():
    rng = np.random.default_rng(0)
    return *rng.choice(CLASSES, (2, 60), p=[0.5, 0.3, 0.2]), rng.uniform(0, 2, 60)


@pytest.fixture
def data():
    """Samples, two classes, weights and one cost matrix per sample."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    X = rng.normal(size=(60, 2)) + y[:, None]
    return X, y, rng.uniform(0.1, 5, 60), rng.uniform(0, 9, (60, 2, 2))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


class EvenOdds(ClassifierMixin, BaseEstimator):
    """Predicts the cheaper of two equally likely classes."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X, sample_cost=None):
        return np.zeros(len(X), int) if sample_cost is None else sample_cost.sum(1).argmin(1)


@each_form
def test_costs_price_the_confusion_matrix(cost, matrix, outcomes):
    true, predicted, s = outcomes
    expected = (confusion_matrix(true, predicted, sample_weight=s) * matrix).sum()
    assert total_cost(true, predicted, cost, sample_weight=s) == pytest.approx(expected)
    assert mean_cost(true, predicted, cost, sample_weight=s) == pytest.approx(expected / s.sum())


def test_balanced_mean_cost_is_the_balanced_error(outcomes):
    true, predicted, s = outcomes
    accuracy = balanced_accuracy_score(true, predicted, sample_weight=s)
    assert mean_cost(true, predicted, "balanced", sample_weight=s) == pytest.approx(1 - accuracy)


@pytest.mark.parametrize(("cost", "expected"), [(None, 1), ("balanced", 1), ([1, 2, 5], 5)])
def test_a_class_that_is_only_predicted_counts(cost, expected):
    assert total_cost(["a", "c"], ["a", "b"], cost) == expected


def test_labelled_cost_may_name_more_classes():
    assert total_cost(["c"], ["a"], FRAME) == 50


def test_labels_give_the_order_of_an_unlabelled_cost():
    assert total_cost(["a", "a"], ["b", "b"], [5, 2, 1], labels=["c", "b", "a"]) == 2


def test_text_keys_price_integer_labels():
    assert total_cost([2, 10], [10, 2], {"10": 5, "2": 1}) == 6


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", "float32", object])
def test_pandas_labels_compare_equal_to_plain_ones(dtype):
    true = pd.Series([0, 1, 1, 0]).astype(dtype)
    assert total_cost(true, [1, 0, 1, 0], {0: 1, 1: 5}) == 6
    assert gmean(true, [1, 0, 1, 0]) == pytest.approx(0.5)


def test_sample_cost_replaces_cost(data):
    _, y, s, costs = data
    expected = s @ costs[np.arange(60), y, y[::-1]]
    actual = total_cost(y, y[::-1], [9, 9], sample_weight=s, sample_cost=costs)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_pred": [0]}, "same number"),
        ({"y_true": [], "y_pred": []}, "at least one"),
        ({"y_true": [0, np.nan]}, "y_true contains NaN"),
        ({"y_pred": ["a", None]}, "y_pred contains NaN or a missing label"),
        ({"y_pred": [[0.2, 0.8], [0.6, 0.4]]}, "1d array"),
        ({"y_pred": [0.2, 0.8]}, "continuous"),
        ({"cost": [1, 2, 5]}, "3 x 3, but there are 2 classes.*labels="),
        ({"cost": {0: 1}}, r"no entry for \[1\]"),
        ({"cost": [1, np.inf]}, "finite"),
        ({"cost": [1, 2], "labels": [0, 2]}, r"labels has no entry for \[1\]"),
        ({"cost": [1, 2], "labels": [0, 1, 1]}, "labels names .* more than once"),
        ({"sample_weight": [1, -1]}, "negative"),
        ({"sample_cost": np.ones((2, 2))}, "one matrix per sample"),
    ],
)
def test_bad_input_to_a_metric_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        total_cost(**{"y_true": [0, 1], "y_pred": [1, 0]} | arguments)


def test_gmean_is_the_geometric_mean_of_the_recalls(outcomes):
    true, predicted, s = outcomes
    recalls = recall_score(true, predicted, average=None, sample_weight=s)
    assert gmean(true, predicted, sample_weight=s) == pytest.approx(recalls.prod() ** (1 / 3))


def test_gmean_is_zero_when_a_class_is_never_found():
    assert gmean([0, 1], [0, 0]) == 0


def test_gmean_ignores_classes_without_true_weight():
    assert gmean([0, 0, 1, 1, 2], [0, 7, 1, 7, 0], sample_weight=[1, 1, 1, 1, 0]) == 0.5


@each_form
def test_decide_takes_the_lowest_expected_cost(cost, matrix):
    proba = np.random.default_rng(0).dirichlet([1, 1, 0.1], 200)
    expected = np.array(CLASSES)[(proba @ matrix).argmin(axis=1)]
    assert_array_equal(decide(proba, cost, labels=CLASSES), expected)


def test_decide_names_the_actions_of_a_labelled_cost_and_metrics_price_them():
    actions = decide(DOOR_PROBA, DOOR)
    assert actions.tolist() == ["in", "refer", "out"]
    assert total_cost(["out", "in", "in"], actions, DOOR) == 23


def test_decide_numbers_the_actions_of_an_array_and_metrics_price_them():
    actions = decide(DOOR_PROBA, DOOR_ARRAY, labels=["in", "out"])
    assert actions.tolist() == [0, 2, 1]
    assert total_cost(["out", "in", "in"], actions, DOOR_ARRAY) == 23


def test_integer_classes_stay_integers_beside_a_named_action():
    cost = {"0": {"1": 2, "refer": 1}, "1": {"0": 20, "refer": 1}}
    actions = decide(DOOR_PROBA, cost, labels=[0, 1])
    assert actions.tolist() == [0, "refer", 1]
    assert total_cost([1, 0, 0], actions, cost) == 23


def test_decide_reads_the_classes_from_a_frame_of_probabilities():
    proba = pd.DataFrame(DOOR_PROBA, columns=["in", "out"])[["out", "in"]]
    for frame in proba, pl.from_pandas(proba), pa.table(proba):
        assert decide(frame, DOOR).tolist() == ["in", "refer", "out"]
        assert decide(frame, DOOR, labels=["in", "out"]).tolist() == ["in", "refer", "out"]
        assert decide(frame).tolist() == ["in", "in", "out"]


@pytest.mark.parametrize(
    ("proba", "cost", "message"),
    [
        ([0.5, 0.5], None, r"must be \(n, K\)"),
        ([[-1, 2]], None, "no negative entry"),
        ([[np.nan, 1]], None, "NaN"),
        ([[0.5, 0.5]], "balanced", "explicit prices"),
        (pd.DataFrame({"b": [1], "a": [0]}), [1, 5], "has no labels"),
        ([[0.5, 0.5]], FRAME, "2 columns.*labels="),
        ([[0.5, 0.5]], {"2": 1, "10": 5}, "sort differently.*labels="),
    ],
)
def test_bad_input_to_decide_is_named(proba, cost, message):
    with pytest.raises(ValueError, match=message):
        decide(proba, cost)


@pytest.mark.parametrize("amounts", [[80, 3], np.array([80, 3]), pd.Series([80, 3], [7, 2])])
def test_sample_costs_builds_one_matrix_per_sample_by_label(amounts):
    cost = {"legit": {"fraud": 5}, "fraud": {"legit": amounts, "fraud": 4}}
    assert sample_costs(cost).tolist() == [[[4, 80], [5, 0]], [[4, 3], [5, 0]]]
    assert sample_costs(cost, labels=["legit", "fraud"])[0].tolist() == [[0, 5], [80, 4]]


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ([[1, 2], [3, 4]], "a row for each class"),
        ({0: [1, 2], 1: [3, 4]}, "a row for each class"),
        ({0: {1: 1}, 1: {0: 2}}, "at least one must be an array"),
        ({0: {1: [1, 2]}, 1: {0: [1, 2, 3]}}, "one length"),
        ({0: {1: [1, np.nan]}, 1: {0: 2}}, "NaN"),
        ({0: {1: [1, 2]}, 1: {}}, "no price for true 1 predicted as 0"),
    ],
)
def test_bad_input_to_sample_costs_is_named(cost, message):
    with pytest.raises(ValueError, match=message):
        sample_costs(cost)


@each_form
def test_scorer_is_minus_the_mean_cost(cost, matrix):
    model = DummyClassifier().fit(np.zeros((4, 1)), ["a", "b", "b", "c"])
    scorer = pickle.loads(pickle.dumps(cost_scorer(cost)))
    # The test fold lacks "a", which only the model's classes supply.
    score = scorer(model, np.zeros((2, 1)), ["b", "c"], sample_weight=[1, 3])
    assert score == pytest.approx(-(matrix[1, 1] + 3 * matrix[2, 1]) / 4)


@each_form
def test_scorer_charges_a_class_that_the_model_never_saw(cost, matrix):
    model = DummyClassifier().fit(np.zeros((3, 1)), ["a", "b", "b"])
    assert cost_scorer(cost)(model, [[0]], ["c"]) == -matrix[2, 1]


def test_scorer_works_among_several_metrics_without_routing(data):
    X, y, s, _ = data
    scoring = {"cost": cost_scorer(), "accuracy": "accuracy"}
    search = GridSearchCV(CsMcMatMHKS(), {"r": [0.1]}, scoring=scoring, refit="cost", cv=3)
    results = search.fit(X, y, sample_weight=s).cv_results_
    assert_allclose(results["mean_test_cost"], results["mean_test_accuracy"] - 1)


@pytest.mark.usefixtures("routing")
def test_routed_weights_reach_fit_and_the_scorer(data):
    X, y, s, _ = data
    model = CsMcMatMHKS([1, 5]).set_fit_request(sample_weight=True)
    search = GridSearchCV(model, {"r": [1]}, scoring=cost_scorer([1, 5]), cv=KFold(3))
    results = search.fit(X, y, sample_weight=s).cv_results_
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        predicted = model.fit(X[train], y[train], s[train]).predict(X[test])
        expected = mean_cost(y[test], predicted, [1, 5], sample_weight=s[test])
        assert results[f"split{fold}_test_score"] == pytest.approx(-expected)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("kind", ["ignores", "takes", "pipeline"])
def test_routed_sample_cost_reaches_the_scorer_and_a_predict_that_takes_it(kind, data):
    X, y, _, costs = data
    model, predicted = EvenOdds(), costs.sum(axis=1).argmin(axis=1)
    if kind == "ignores":
        model, predicted = DummyClassifier(strategy="constant", constant=1), 1
    elif kind == "pipeline":
        model = make_pipeline(StandardScaler(), model.set_predict_request(sample_cost=True))
    params = {"sample_cost": costs}
    actual = cross_val_score(model, X, y, scoring=cost_scorer(), cv=KFold(3), params=params)
    assert_allclose(actual, -costs[np.arange(60), y, predicted].reshape(3, 20).mean(axis=1))


@pytest.mark.usefixtures("routing")
def test_scorer_can_decline_routed_weights(data):
    X, y, s, _ = data
    model = DummyClassifier(strategy="constant", constant=1).set_fit_request(sample_weight=True)
    scorer = cost_scorer().set_score_request(sample_weight=False)
    actual = cross_val_score(model, X, y, scoring=scorer, cv=KFold(3), params={"sample_weight": s})
    assert_allclose(actual, y.reshape(3, 20).mean(axis=1) - 1)
