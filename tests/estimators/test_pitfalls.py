"""Labels, costs, weights and probabilities, as users really write and use them."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import (
    COST,
    DIRECT,
    ONE_EACH,
    PRICES,
    ROUTES,
    SEARCHES,
    WITH_COST,
    blobs,
    by_label,
    over,
    plain,
    priced,
    scores,
)
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from csmat import MHKS, MatMHKS, MatrixClassifier, MatrixClassifierCV
from csmat.metrics import cost_scorer, decide, gmean, mean_cost, total_cost

ONE_EACH_WITH_COST = [route for route in ONE_EACH if route.takes_cost]
FRAME = pd.DataFrame(COST)
WRITTEN_COSTS = {
    "reordered": FRAME.loc[[2, 0, 1], [1, 2, 0]],
    "csv": pd.read_csv(io.StringIO(FRAME.to_csv()), index_col=0),
    "json": json.loads(json.dumps(by_label(COST, [0, 1, 2]))),
}
written_costs = pytest.mark.parametrize("cost", WRITTEN_COSTS.values(), ids=WRITTEN_COSTS)
pandas_labels = pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("Int64", [3, 5, 9]),
        ("boolean", [True, False, False]),
        ("category", [3, 5, 9]),
        (pd.CategoricalDtype(["z", "unused", "y", "x"], ordered=True), ["z", "x", "y"]),
        ("string", ["z", "x", "y"]),
    ],
    ids=["Int64", "boolean", "category", "ordered-category", "string"],
)


def penalty_grid(route):
    if route.searches:
        return {"alphas": [[0.1], [1.0]]}
    return {"alpha" if route.estimator is MatrixClassifier else "r": [0.1, 1.0]}


@over(ONE_EACH)
def test_digit_strings_give_the_model_of_integers_and_predict_strings(route):
    (X, y), unseen = route.data(), route.unseen()[0]
    params = {"cost": by_label(COST, "012")} if route.takes_cost else {}
    expected = (priced if route.takes_cost else plain)(route).predict(unseen)
    predicted = route.fit(X, y.astype(str), **params).predict(unseen)
    assert predicted.tolist() == [str(label) for label in expected]


def test_metrics_take_digit_strings():
    true, predicted, cost = list("0122"), list("0211"), by_label(COST, "012")
    assert total_cost(true, predicted, cost) == 13
    assert mean_cost(true, predicted, cost) == 13 / 4
    assert gmean(list("1122"), list("1221")) == pytest.approx(0.5)
    assert decide(np.eye(3), cost).tolist() == list("012")


@over(ONE_EACH_WITH_COST)
@written_costs
def test_a_labelled_cost_is_aligned_by_label_however_it_was_stored(route, cost):
    assert_allclose(
        scores(route, route.fit(*route.data(), cost=cost)), scores(route, priced(route))
    )


@written_costs
def test_metrics_and_new_costs_are_aligned_by_label_too(cost):
    model, (X, y) = plain(SEARCHES[0]), SEARCHES[0].unseen()
    predicted, proba = model.predict(X), model.predict_proba(X)
    charges, cheapest = COST[y, predicted], (proba @ COST).argmin(axis=1)
    assert total_cost(y, predicted, cost) == charges.sum() > 0
    assert mean_cost(y, predicted, cost) == pytest.approx(charges.mean())
    assert cost_scorer(cost)(model, X, y) == pytest.approx(-charges.mean())
    assert decide(proba, cost, labels=model.classes_).tolist() == cheapest.tolist()
    assert_array_equal(model.predict(X, cost), cheapest)


@over(WITH_COST)
def test_a_labelled_cost_fits_a_fold_that_lacks_a_class(route):
    X, y = route.data()
    X, y = X[y != 1], y[y != 1]
    with pytest.warns(UserWarning, match=r"\[1\].*never"):
        model = route.fit(X, y, cost=by_label(COST, [0, 1, 2]))
    assert_allclose(scores(route, model), scores(route, route.fit(X, y, cost=COST[::2, ::2])))


@over(ONE_EACH)
@pytest.mark.parametrize("cost", [PRICES, list(PRICES.values())], ids=["labelled", "sorted"])
def test_the_scorer_charges_a_class_that_only_the_test_fold_has(route, cost):
    X, y = route.data()
    split = [((y != 1).nonzero()[0], np.arange(len(y)))]
    result = cross_validate(
        route.model(), X, y, cv=split, scoring=cost_scorer(cost), return_estimator=True
    )
    wrong = result["estimator"][0].predict(X) != y
    assert wrong[y == 1].all()
    assert_allclose(result["test_score"], -np.mean(wrong * np.array([1, 2, 5])[y]))


@over(ROUTES)
@pytest.mark.parametrize("absent", [0, 2])
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(route, absent):
    (X, y), unseen = route.data(), route.unseen()[0]
    params = {"cost": "balanced"} if route.takes_cost else {}
    model = route.fit(X, y, y != absent, **params)
    decisions, predicted = model.decision_function(unseen), model.predict(unseen)
    assert model.classes_.tolist() == [0, 1, 2]
    assert decisions.shape == (len(unseen), 3)
    assert np.isfinite(decisions).all()
    assert_array_equal(decisions.argmax(axis=1), predicted)
    assert absent not in predicted
    without = route.fit(X[y != absent], y[y != absent], **params)
    assert np.mean(predicted == without.predict(unseen)) >= 1 - route.tol
    if route.searches:
        assert_array_equal(model.predict_proba(unseen).any(axis=0), model.classes_ != absent)


@over(ONE_EACH_WITH_COST)
def test_a_class_without_weight_is_never_predicted_in_any_units_of_cost(route):
    X, y = route.data()
    assert set(route.fit(X, y, y != 0, cost=COST * 1e40).predict(X)) == {1, 2}


@over(ONE_EACH)
def test_routed_weights_reach_fit_and_the_scorer_in_a_grid_search(route):
    (X, y), grid = route.data(), penalty_grid(route)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    y = np.where(np.arange(len(y)) % 7, y, 0)
    with config_context(enable_metadata_routing=True):
        model = route.model().set_fit_request(sample_weight=True)
        search = GridSearchCV(model, grid, scoring=cost_scorer(COST), cv=KFold(2))
        search.fit(X, y, sample_weight=weights)
    train, test = next(KFold(2).split(X))
    fold = route.fit(X[train], y[train], weights[train], **search.best_params_)
    expected = np.average(COST[y[test], fold.predict(X[test])], weights=weights[test])
    assert_allclose(search.cv_results_["split0_test_score"][search.best_index_], -expected)
    refit = route.fit(X, y, weights, **search.best_params_)
    assert_allclose(scores(route, search), scores(route, refit))


@over(ONE_EACH)
@pandas_labels
def test_predictions_compare_equal_to_pandas_labels(route, dtype, values):
    X, y = route.data()
    labels = pd.Series(np.array(values)[y], index=np.arange(len(y))[::-1]).astype(dtype)
    params = {"cost": dict.fromkeys(values, 2)} if route.takes_cost else {}
    model = route.fit(X, labels, **params)
    predicted = model.predict(X)
    assert model.classes_.tolist() == sorted(set(values))
    assert {type(label) for label in predicted.tolist()} == {type(values[0])}
    assert model.score(X, labels) == (labels == predicted).mean() > 0.85


@pandas_labels
def test_metrics_take_pandas_labels(dtype, values):
    first, second = values[:2]
    true = pd.Series([first, first, second, second]).astype(dtype)
    predicted = np.array([first, second, first, second])
    assert total_cost(true, predicted, {first: 2, second: 5}) == 7
    assert mean_cost(predicted, true, {first: 2, second: 5}) == 7 / 4
    assert gmean(true, predicted) == pytest.approx(0.5)


@over(ONE_EACH)
def test_matrices_pass_through_pipelines_searches_and_cross_validation(route):
    pipeline = make_pipeline(FunctionTransformer(np.negative), route.model())
    grid = {f"{pipeline.steps[-1][0]}__{key}": v for key, v in penalty_grid(route).items()}
    search = GridSearchCV(pipeline, grid, scoring=cost_scorer(PRICES), cv=2, error_score="raise")
    assert cross_val_score(search, *route.data(), cv=2, scoring="accuracy").mean() > 0.75


@over(DIRECT)
def test_reaching_max_iter_warns_once_at_the_caller_and_says_what_to_change(route):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 .*Raise max_iter") as caught:
        model = route.model(max_iter=1).fit(*route.data())
    assert [warning.filename for warning in caught] == [__file__]
    assert np.all(model.n_iter_ == 1)


@over(ROUTES)
@pytest.mark.filterwarnings("error")
def test_clean_data_is_learnt_without_a_warning(route):
    assert route.fit(*route.data()).score(*route.unseen()) > 0.75


@over(DIRECT)
def test_a_model_without_calibration_offers_no_probabilities(route):
    assert not hasattr(plain(route), "predict_proba")


@over([*DIRECT, SEARCHES[0], replace(SEARCHES[-1], params={"kernel": "linear"})])
def test_weights_are_in_the_units_and_layout_of_the_input(route):
    X, y = route.data()
    X = (X + 7) * np.geomspace(1e-3, 1e3, X.shape[1])[:, None]
    votes = route.estimator in (MHKS, MatMHKS)
    for labels in [y == 0] if votes else [y == 0, y]:
        model = route.fit(X, labels)
        assert model.coef_.shape == (len(model.classes_), *route.shape)
        linear = np.einsum("nab,kab->nk", X, model.coef_) + model.intercept_
        if route.searches:
            assert_allclose(model.predict_proba(X), softmax(linear, axis=1), atol=1e-9)
        else:
            expected = linear if labels is y else linear[:, 1] - linear[:, 0]
            assert_allclose(model.decision_function(X), expected, atol=1e-9)


def two_gaussians(n, share, seed):
    """Samples, labels and the true probability of class 1, when it has the given share."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    X = rng.normal(size=(n, 2, 2)) + (y - 0.5)[:, None, None]
    return X, y, expit(X.sum(axis=(1, 2)) + np.log(share / (1 - share)))


search_sizes = pytest.mark.parametrize(
    ("kernel", "n"), [("linear", 500), ("auto", 500), ("linear", 4000)]
)


@search_sizes
def test_probabilities_are_near_the_true_ones(kernel, n):
    model = MatrixClassifierCV([1, 9], kernel=kernel)
    model.fit(*two_gaussians(n, 0.3, 0)[:2])
    X, _, truth = two_gaussians(2000, 0.3, 1)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert 0 < proba.min() <= proba.max() < 1
    assert np.abs(proba[:, 1] - truth).mean() < 0.05


@search_sizes
def test_class_prior_restores_the_real_frequencies_after_undersampling(kernel, n):
    model = MatrixClassifierCV(kernel=kernel, class_prior={0: 0.95, 1: 0.05})
    model.fit(*two_gaussians(n, 0.5, 0)[:2])
    X, _, truth = two_gaussians(4000, 0.05, 1)
    proba = model.predict_proba(X)[:, 1]
    assert proba.mean() == pytest.approx(0.05, abs=0.015)
    assert np.abs(proba - truth).mean() < 0.02
    assert_array_equal(model.predict(X), proba > 0.5)


@search_sizes
def test_a_time_series_split_calibrates_on_the_rows_that_it_scores(kernel, n):
    model = MatrixClassifierCV(kernel=kernel, cv=TimeSeriesSplit(3))
    model.fit(*two_gaussians(n, 0.3, 0)[:2])
    X, _, truth = two_gaussians(2000, 0.3, 1)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.05


@over(SEARCHES)
def test_a_time_series_split_copes_with_a_class_that_appears_late(route):
    X, y = route.data()
    order = np.argsort(np.arange(len(y)) + len(y) * (y == 2) * 0.6, kind="stable")
    model = route.fit(X[order], y[order], cv=TimeSeriesSplit(4))
    assert model.score(*route.unseen()) > 0.75


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("inner", [None, GroupKFold(3)], ids=["default", "splitter"])
def test_groups_reach_the_search_inside_an_outer_cross_validation(routing, inner):
    # The label depends on the subject alone, so only a leak between folds can predict it.
    subjects = np.arange(24).repeat(5)
    X = 3 * np.random.default_rng(0).normal(size=(24, 4, 5))[subjects] + blobs(120, (4, 5))[0] / 9
    y = subjects // 2 % 2
    passed = {"params": {"groups": subjects}} | ({} if routing else {"groups": subjects})
    with config_context(enable_metadata_routing=routing):
        model = MatrixClassifierCV(kernel="rbf", cv=inner)
        result = cross_validate(model, X, y, cv=GroupKFold(2), return_estimator=True, **passed)
    assert MatrixClassifierCV(kernel="rbf").fit(X, y).best_score_ > -0.05
    assert max(fitted.best_score_ for fitted in result["estimator"]) < -0.3
