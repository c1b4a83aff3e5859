import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_digits, make_circles
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from csmat import MatrixClassifierCV

COST = np.array([[0, 1, 9], [4, 0, 1], [20, 2, 0]])


def blobs(n, shape=(4, 5), n_classes=3, gap=0.4, seed=0):
    means = gap * np.random.default_rng(99).normal(size=(n_classes, *shape))
    y = np.arange(n) % n_classes
    return means[y] + np.random.default_rng(seed).normal(size=(n, *shape)), y, means


def waves(n, shape, seed):
    """Classes that differ in frequency, at random phases: no linear model separates them."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    phases = rng.uniform(0, 2 * np.pi, (n, shape[0], 1))
    X = np.sin(phases + np.arange(shape[1]) * (0.5 + 1.5 * y)[:, None, None])
    return X + 0.2 * rng.normal(size=X.shape), y


@parametrize_with_checks(
    [MatrixClassifierCV(), MatrixClassifierCV(kernel="linear")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows cross folds"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = blobs(150)
    return MatrixClassifierCV(COST).fit(X, y), blobs(200, seed=1)[0]


def test_decisions_follow_the_expected_cost(fitted):
    model, X = fitted
    expected = model.predict_proba(X) @ COST
    assert_allclose(model.expected_cost(X), expected)
    assert_allclose(softmax(model.decision_function(X), axis=1), model.predict_proba(X))
    assert_array_equal(model.predict(X), expected.argmin(axis=1))


def test_new_costs_need_no_refit(fitted):
    model, X = fitted
    proba = model.predict_proba(X)
    assert_array_equal(model.predict(X, COST.T), (proba @ COST.T).argmin(axis=1))
    each = np.where(np.arange(len(X))[:, None, None] % 2, COST, COST.T)
    expected = np.where(np.arange(len(X)) % 2, model.predict(X), model.predict(X, COST.T))
    assert_array_equal(model.predict(X, sample_cost=each), expected)
    assert (model.predict(X) != model.predict(X, COST.T)).any()


def test_results_list_every_kind_and_the_blend(fitted):
    model, _ = fitted
    results = model.cv_results_
    assert {params["kernel"] for params in results["params"]} == {"linear", "rbf", "convolution"}
    assert results["params"][results["mean_test_score"].argmax()] == model.best_params_
    assert results["share"].sum() == pytest.approx(1)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("n", [150, 3000])
def test_linear_probabilities_are_the_softmax_of_coef(n):
    X, y, _ = blobs(n)
    X = 100 * X + 7
    model = MatrixClassifierCV(kernel="linear", class_prior=[1, 2, 3]).fit(X, y)
    logits = np.einsum("nab,kab->nk", X, model.coef_) + model.intercept_
    assert_allclose(model.predict_proba(X), softmax(logits, axis=1), atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "auto"])
@pytest.mark.parametrize("n", [600, 4000])
def test_probabilities_approach_the_true_ones(kernel, n):
    X, y, means = blobs(n, shape=(6,), gap=0.7)
    X_test, y_test, _ = blobs(3000, shape=(6,), gap=0.7, seed=1)
    truth = softmax(-((X_test[:, None] - means) ** 2).sum(axis=2) / 2, axis=1)
    proba = MatrixClassifierCV(kernel=kernel).fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, proba) < log_loss(y_test, truth) + 0.04


def test_random_labels_give_the_class_frequencies():
    gaps = []
    for seed in range(4):  # in any one draw, the best of many candidates may look good by luck
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(700, 9, 12)), rng.random(700) < 0.25
        proba = MatrixClassifierCV().fit(X[:300], y[:300]).predict_proba(X[300:])[:, 1]
        gaps.append(abs(proba - y[:300].mean()).mean())
    assert np.mean(gaps) < 0.045
    assert max(gaps) < 0.1


def test_a_rare_class_stays_below_one_in_five_hundred():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.arange(600) < 5
    X[y] += 8
    proba = MatrixClassifierCV().fit(X[:300], y[:300]).predict_proba(X[300:])[:, 1]
    assert np.mean(proba < 1 / 500) > 0.97


def test_class_prior_applies_bayes_rule():
    X, y, _ = blobs(90)
    plain = MatrixClassifierCV(kernel="rbf").fit(X, y).predict_proba(X) * [0.9, 0.1, 0]
    shifted = MatrixClassifierCV(kernel="rbf", class_prior={"2": 0, "1": 1, "0": 9}).fit(X, y)
    assert_allclose(shifted.predict_proba(X), plain / plain.sum(axis=1, keepdims=True), atol=1e-12)


@pytest.mark.parametrize("n", [200, 3000])
def test_distance_kernels_separate_circles(n):
    X, y = make_circles(n + 300, noise=0.08, factor=0.4, random_state=0)
    assert MatrixClassifierCV().fit(X[:n], y[:n]).score(X[n:], y[n:]) > 0.98


@pytest.mark.parametrize(
    ("n", "shape", "transpose"),
    [(30, (1, 60), False), (30, (2, 8), True), (60, (3, 40), True), (1500, (2, 30), False)],
)
def test_filters_find_time_along_either_axis(n, shape, transpose):
    (X, y), (X_test, y_test) = waves(n, shape, 0), waves(200, shape, 1)
    if transpose:
        X, X_test = X.swapaxes(1, 2), X_test.swapaxes(1, 2)
    assert MatrixClassifierCV(kernel="convolution").fit(X, y).score(X_test, y_test) > 0.95


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 2), (2, 1), (2, 2), (3, 9), (9, 3), (8, 8), (8, 200)]
)
@pytest.mark.parametrize("kernel", ["auto", "convolution"])
def test_every_shape_of_matrix_fits(shape, kernel):
    X, y, _ = blobs(40, shape, n_classes=2, gap=20)  # which parts the classes even in one cell
    assert MatrixClassifierCV(kernel=kernel).fit(X, y).score(X, y) == 1


def test_default_beats_linear_on_images():
    X, y = load_digits(return_X_y=True)
    models = [MatrixClassifierCV(kernel=k, shape=(8, 8)) for k in ("auto", "linear")]
    auto, linear = (1 - m.fit(X[::4], y[::4]).score(X[1::4], y[1::4]) for m in models)
    assert auto < 0.7 * linear


@pytest.mark.parametrize("n", [120, 1500])
def test_results_repeat_whatever_the_threads(n):
    X, y = waves(n, (8, 9), 0)
    one, two = (MatrixClassifierCV(n_jobs=jobs).fit(X, y).predict_proba(X) for jobs in (1, 2))
    assert_array_equal(one, two)
    assert (MatrixClassifierCV(random_state=1).fit(X, y).predict_proba(X) != one).any()


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(4)])
def test_groups_stop_near_copies_from_validating_each_other(cv):
    rng = np.random.default_rng(0)
    groups = np.arange(240) // 4
    X, y = rng.normal(size=(60, 30))[groups], (np.arange(60) % 2)[groups]
    X += 0.1 * rng.normal(size=X.shape)
    assert MatrixClassifierCV().fit(X, y).best_score_ > -0.1
    assert MatrixClassifierCV(cv=cv).fit(X, y, groups=groups).best_score_ < -0.55


@pytest.mark.parametrize("n", [45, 1500])
def test_index_pairs_equal_their_splitter(n):
    X, y, _ = blobs(n, shape=(5,))
    for splitter in (StratifiedKFold(3), ShuffleSplit(4, test_size=0.3, random_state=0)):
        a, b = (
            MatrixClassifierCV(cv=cv).fit(X, y) for cv in (splitter, list(splitter.split(X, y)))
        )
        assert_array_equal(a.predict_proba(X), b.predict_proba(X))
        assert a.best_score_ != MatrixClassifierCV().fit(X, y).best_score_


def test_leave_one_out_is_honoured():
    X, y, _ = blobs(24, gap=2)
    assert MatrixClassifierCV(cv=LeaveOneOut()).fit(X, y).score(*blobs(60, gap=2, seed=1)[:2]) == 1


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (1, 5), (1, 2, 10), (1, 1, 1), (2, 10, 10)])
def test_tiny_classes_are_learnt(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(0)
    X = 10 * rng.normal(size=(len(sizes), 3, 8))[y] + 0.1 * rng.normal(size=(len(y), 3, 8))
    assert_array_equal(MatrixClassifierCV().fit(X, y).predict(X), y)


def test_grids_are_followed_and_tables_have_no_order():
    X, y, _ = blobs(90)
    grids = {"kernel": "linear", "ranks": [1], "alphas": [0.5, 2], "smoothings": [(0, 4)]}
    model = MatrixClassifierCV(**grids).fit(X, y)
    tried = {(p["rank"], p["alpha"], p["smoothing"]) for p in model.cv_results_["params"]}
    assert tried == {(1, 0.5, (0, 4)), (1, 2, (0, 4))}
    table = MatrixClassifierCV(**grids).fit(X.reshape(90, -1), y)
    assert {(p["rank"], p["smoothing"]) for p in table.cv_results_["params"]} == {(None, (0, 0))}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "poly"}, "kernel must"),
        ({"kernel": "convolution"}, "shape="),
        ({"alphas": [0]}, "alphas"),
        ({"ranks": 2}, "ranks"),
        ({"cv": 1}, "cv must"),
        ({"cv": [([0, 1], [500])]}, "do not fit"),
        ({"cv": [([0, 3], [1, 4])]}, "fewer than two classes"),
        ({"class_prior": {0: 1, 1: 1}}, "class_prior has no entry"),
        ({"class_prior": [1, -1, 1]}, "class_prior needs"),
    ],
)
def test_bad_parameters_are_named(params, message):
    X, y, _ = blobs(30, shape=(4,))
    with pytest.raises(ValueError, match=message):
        MatrixClassifierCV(**params).fit(X, y)
