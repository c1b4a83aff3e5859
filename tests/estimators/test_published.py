from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import each_size, problem, scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from csmat import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS, reference
from csmat.metrics import total_cost

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MATRIX_MODELS = [MatMHKS, McMatMHKS, CsMcMatMHKS]
MODELS = [MHKS, *MATRIX_MODELS]


@pytest.mark.parametrize(
    ("kind", "n_classes", "message"), [(McMatMHKS, 200, "every iteration"), (MHKS, 400, "GiB")]
)
def test_hopeless_size_is_refused_with_a_way_out(kind, n_classes, message):
    X = np.broadcast_to(np.uint8(0), (800, 128, 128))
    with pytest.raises(ValueError, match=f"{message}.*MatrixClassifier"):
        kind().fit(X, np.arange(800) % n_classes)


@each_size
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", MODELS)
def test_objective_never_rises(kind, n_classes, size):
    model = kind(r=0.05, tol=0, max_iter=150).fit(*problem(size, n_classes))
    histories = model.objective_ if np.ndim(model.n_iter_) else [model.objective_]
    for history in histories:
        assert len(history) > 1
        assert (np.diff(history) <= 1e-12 * history[0]).all()


def test_fit_stops_at_the_first_fall_within_tol():
    history = McMatMHKS(tol=1e-3).fit(*problem((80, 4, 3), 3)).objective_
    falls = -np.diff(history) / history[:-1]
    assert falls[-1] <= 1e-3 < falls[:-1].min()


@pytest.mark.parametrize("kind", MODELS)
def test_reaching_max_iter_warns_once(kind):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model = kind(max_iter=2).fit(*problem((60, 4, 3), 3))
    assert len(caught) == 1
    assert np.all(model.n_iter_ == 2)


@pytest.mark.parametrize("weighting", ["cost", "inverse"])
@pytest.mark.parametrize("cost", [None, [7, 7, 7], [[1, 4, 4], [3, 0, 3], [5, 5, 2]]])
def test_equal_costs_give_the_cost_blind_model(cost, weighting):
    data = problem((60, 4, 3), 3)
    model, blind = CsMcMatMHKS(cost, weighting=weighting).fit(*data), McMatMHKS().fit(*data)
    assert_array_equal(model.class_weight_, 1)
    assert_array_equal(model.coef_, blind.coef_)
    assert_array_equal(model.intercept_, blind.intercept_)


@pytest.mark.parametrize(
    ("weighting", "expected"), [("cost", [0.5, 2.5]), ("inverse", [1.25, 0.25])]
)
def test_class_weights_follow_the_prices_and_average_one(weighting, expected):
    model = CsMcMatMHKS([1, 5], r=0.01, weighting=weighting).fit(
        [[0], [1], [5]], [0, 0, 1], [1, 2, 1]
    )
    assert_allclose(model.class_weight_, expected)


def test_cost_weighting_lowers_the_cost_and_inverse_weighting_raises_it():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X, cost = rng.normal(size=(400, 3, 2)) + 0.5 * y[:, None, None], [1, 10]
    models = CsMcMatMHKS(cost), McMatMHKS(), CsMcMatMHKS(cost, weighting="inverse")
    proportional, blind, inverse = (total_cost(y, m.fit(X, y).predict(X), cost) for m in models)
    assert proportional < blind < inverse


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"r": 0}, "r must be"),
        ({"rho": 1}, "rho must be"),
        ({"b0": -1}, "b0 must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"scale": "yes"}, "scale must be"),
        ({"weighting": "reverse"}, "weighting must be"),
        ({"weighting": "inverse", "cost": [0, 1]}, r"errors on \[0\] cost nothing"),
    ],
)
def test_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        CsMcMatMHKS(**parameters).fit(*problem((20, 2, 2), 2))


@pytest.mark.parametrize("size", [(80, 3, 2), (16, 6, 5), (16, 40, 1), (16, 1, 40)], ids=str)
@pytest.mark.parametrize("kind", [MHKS, MatMHKS])
def test_one_vs_one_is_the_vote_of_pairwise_fits(kind, size):
    X, y, s = problem(size, 5)
    fresh = np.random.default_rng(0).normal(3, 2, (300, *size[1:]))
    # Scaling is taken once, from all samples.
    unseen = np.zeros(len(fresh))
    A, B = np.split(reference.standardise(np.r_[X, fresh], np.r_[s, unseen]), [len(X)])
    model = kind(r=0.05).fit(X, y, s)
    pair_scores = scores(fresh, model.coef_, model.intercept_)
    votes, sums = np.zeros((2, len(fresh), 5))
    for at, (i, j) in enumerate(combinations(range(5), 2)):
        rows = np.isin(y, (i, j))
        pair = kind(r=0.05, scale=False).fit(A[rows], y[rows], s[rows])
        g = pair.decision_function(B)
        assert_allclose(pair_scores[:, at], g, atol=1e-8)
        assert_allclose(model.objective_[at], pair.objective_, rtol=1e-8)
        assert model.n_iter_[at] == pair.n_iter_
        votes[:, [i, j]] += np.c_[g <= 0, g > 0]
        sums[:, [i, j]] += np.c_[-g, g]
    leaders = votes == votes.max(axis=1, keepdims=True)
    assert (leaders.sum(axis=1) > 1).any()
    assert_array_equal(model.predict(fresh), np.where(leaders, sums, -np.inf).argmax(axis=1))
    assert_allclose(model.decision_function(fresh), votes + sums / (3 * abs(sums) + 3), atol=1e-8)


@pytest.mark.parametrize("n_classes", [3, 34, 70])
def test_the_vote_matches_the_reference_and_ignores_a_class_without_weight(n_classes):
    X, y, _ = problem((600, 2, 3), n_classes + 1)
    model = MHKS(max_iter=2).fit(X, y, y != 1)
    trained = (np.array(np.triu_indices(n_classes + 1, 1)) != 1).all(axis=0)
    expected = reference.vote(scores(X, model.coef_, model.intercept_)[:, trained], n_classes)
    assert_allclose(model.decision_function(X), np.insert(expected, 1, -1, axis=1), atol=1e-10)
    X[-1, 0, 0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X)


@pytest.mark.parametrize("size", [(60, 4, 3), (12, 30, 2), (14, 1, 40)], ids=str)
@pytest.mark.parametrize("kind", MODELS)
def test_a_default_integer_of_32_bits_gives_the_same_model(kind, size, monkeypatch):
    def arange(*bounds, dtype=None, wide=np.arange):
        values = wide(*bounds, dtype=dtype)
        return values.astype(np.int32) if dtype is None and values.dtype.kind == "i" else values

    X, y, _ = problem(size, 3)
    expected = kind(r=0.05).fit(X, y)
    monkeypatch.setattr(np, "arange", arange)  # as NumPy 1 on Windows
    assert_array_equal(kind(r=0.05).fit(X, y.astype(np.int32)).coef_, expected.coef_)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", MATRIX_MODELS)
def test_weights_are_outer_products_of_the_factors(kind, n_classes):
    model = kind().fit(*problem((80, 4, 3), n_classes))
    count = 6 if kind is MatMHKS and n_classes == 4 else n_classes
    assert (model.u_.shape, model.v_.shape) == ((count, 4), (count, 3))
    assert_allclose(model.coef_, np.einsum("ka,kb->kab", model.u_, model.v_))


@pytest.mark.parametrize(("kind", "n_classes"), [*((kind, 2) for kind in MODELS), (McMatMHKS, 4)])
def test_weights_give_the_scores_in_the_units_of_the_input(kind, n_classes):
    X, y, s = problem((80, 4, 3), n_classes)
    model = kind().fit(X, y, s)
    g = scores(X, model.coef_, model.intercept_)
    assert model.coef_.shape == (n_classes, 4, 3)
    assert_allclose(model.decision_function(X), g if n_classes > 2 else g[:, 1] - g[:, 0])
    assert np.average(g, axis=0, weights=s).sum() == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("kind", MATRIX_MODELS)
@pytest.mark.parametrize(("shape", "meaning"), [((4, 3), (4, 3)), (None, (12, 1))])
def test_rows_of_a_table_are_reshaped_in_c_order(kind, shape, meaning):
    X, y, _ = problem((60, *meaning), 3)
    flat = kind(shape=shape).fit(X.reshape(60, 12), y)
    assert flat.n_features_in_ == 12
    assert_allclose(flat.coef_, kind().fit(X, y).coef_.reshape(3, 12))


@pytest.mark.parametrize("kind", MATRIX_MODELS)
def test_collapse_of_the_factors_warns_and_names_r(kind):
    with pytest.warns(UserWarning, match="collapsed.*r=1000"):
        model = kind(r=1000).fit(*problem((60, 4, 3), 3))
    assert abs(model.coef_).max() < 1e-3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", MODELS)
def test_ordinary_fit_is_silent(kind, capsys):
    kind().fit(*problem((100, 3, 2), 3))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("kind", MODELS)
def test_results_do_not_depend_on_n_jobs(kind):
    X, y, s = problem((150, 6, 5), 7)
    one, three = (kind(n_jobs=n_jobs, max_iter=30).fit(X, y, s) for n_jobs in (1, 3))
    assert_array_equal(one.coef_, three.coef_)
    assert_array_equal(one.decision_function(X), three.decision_function(X))


@pytest.mark.parametrize(
    ("model", "published"),
    [(MatMHKS(r=10, scale=False), 0.909), (MHKS(r=100, scale=False), 0.9505)],
    ids=["MatMHKS", "MHKS"],
)
def test_orl_accuracy_reaches_the_published_figure(model, published, real_data):
    orl = real_data("orl")
    X, y = orl["X"], orl["y"]
    accuracies = [
        model.fit(X[train], y[train]).score(np.delete(X, train, axis=0), np.delete(y, train))
        for train in orl["train_index"]
    ]
    assert np.mean(accuracies) >= published


@pytest.mark.filterwarnings("ignore:The factors collapsed")
@parametrize_with_checks([kind() for kind in MODELS])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)
