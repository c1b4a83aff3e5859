import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from csmat import MatrixClassifier, reference
from csmat._solvers import curvature, hinge, in_memory

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

# (samples, shape, classes), and a function that only this route calls.
ROUTES = {
    "newton": ((200, (3, 4), 3), in_memory, "newton"),
    "span": ((40, (8, 9), 3), in_memory, "newton_in_span"),
    "dual": ((240, (10, 12), 5), in_memory, "dual_ascent"),
    "stream-exact": ((2500, (8, 10), 5), curvature, "exact"),
    "stream-blocks": ((2500, (12, 15), 6), curvature, "per_class"),
}
every_route = pytest.mark.parametrize("route", ROUTES)


def blobs(n, shape, n_classes, seed=0):
    """Overlapping classes, with correlated entries and rows of unlike offset and spread."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    means = rng.normal(size=(n_classes, *shape)) * 3 / np.sqrt(np.prod(shape))
    X = (means[y] + rng.normal(size=(n, *shape))).cumsum(axis=2)
    return X * rng.uniform(0.5, 3, (shape[0], 1)) + 5, y


def random_costs(*shape):
    return np.random.default_rng(1).uniform(1, 9, (*shape, shape[-1])) * (1 - np.eye(shape[-1]))


class Criterion:
    """The documented objective and its derivatives at a fitted model, in plain NumPy."""

    def __init__(self, model, X, y, s=None, cost=None):
        X, n_classes = X.astype(float), len(model.classes_)
        s = np.ones(len(y)) if s is None else s
        A = reference.unit_norm(X, s) if model.scale else reference.standardise(X, s, False)
        self.W = model.coef_ * (np.ptp(X, axis=0) / np.ptp(A, axis=0))
        self.alpha, own = model.alpha, (np.arange(len(y)), y)
        self.S1, self.S2 = map(reference.smoother, X.shape[1:], np.broadcast_to(model.smoothing, 2))
        scores = np.einsum("iab,kab->ik", X, model.coef_) + model.intercept_
        slack = np.maximum(1 - scores[own][:, None] + scores, 0)
        pulls = slack * reference.pair_weights(
            1 - np.eye(n_classes) if cost is None else cost, y, s
        )
        self.loss, self.total_pull = (pulls * slack).sum(), pulls.sum()
        pulls[own] = -pulls.sum(axis=1)
        # Half the loss's derivatives.
        self.by_W, self.by_c = np.einsum("ik,iab->kab", pulls, A), pulls.sum(axis=0)

    @property
    def value(self):
        return self.loss + self.alpha * (self.W * (self.S1 @ self.W @ self.S2)).sum()

    def assert_optimal(self, share):
        """The duality gap bounds the excess over the optimum, once the intercepts are optimal."""
        gradient = self.by_W + self.alpha * self.S1 @ self.W @ self.S2
        gap = (gradient * (np.linalg.inv(self.S1) @ gradient @ np.linalg.inv(self.S2))).sum()
        assert gap / self.alpha <= share * self.value
        assert abs(self.by_c).max() <= np.sqrt(share) * self.total_pull


@every_route
def test_the_size_of_the_problem_selects_the_route(route, monkeypatch):
    size, module, name = ROUTES[route]
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(1) or function(*given))
    MatrixClassifier(alpha=0.01).fit(*blobs(*size))
    assert calls


@every_route
@pytest.mark.parametrize(
    "options",
    [{}, {"smoothing": (0.5, 4)}, {"scale": False, "alpha": 30}, {"alpha": 3e-3}, {"alpha": 1e5}],
    ids=str,
)
def test_reaches_the_optimum_and_by_default_ends_within_a_thousandth(route, options):
    X, y = blobs(*ROUTES[route][0])
    s, cost = np.random.default_rng(2).uniform(0, 2, len(y)), random_costs(y.max() + 1)
    tight = MatrixClassifier(cost, tol=1e-11, max_iter=5000, **options).fit(X, y, s)
    best = Criterion(tight, X, y, s, cost)
    best.assert_optimal(1e-6)
    model = MatrixClassifier(cost, **options).fit(X, y, s)
    reached = Criterion(model, X, y, s, cost).value
    assert reached <= 1.001 * best.value
    assert model.objective_[-1] == pytest.approx(reached, rel=1e-4)


@every_route
def test_sample_costs_with_negative_regrets_reach_their_optimum(route):
    X, y = blobs(*ROUTES[route][0])
    costs = random_costs(len(y), y.max() + 1) + 3 * np.eye(y.max() + 1)
    model = MatrixClassifier(tol=1e-11).fit(X, y, sample_cost=costs)
    Criterion(model, X, y, cost=costs).assert_optimal(1e-6)


@every_route
def test_a_class_whose_errors_are_free_leaves_a_solvable_problem(route):
    X, y = blobs(*ROUTES[route][0])
    cost = random_costs(y.max() + 1)
    cost[0] = 0
    model = MatrixClassifier(cost, tol=1e-11).fit(X, y)
    Criterion(model, X, y, cost=cost).assert_optimal(1e-6)
    assert 0 not in model.predict(X)


def test_a_tiny_alpha_on_separable_classes_ends_near_the_optimum(monkeypatch):
    X, y = blobs(2100, (10, 17), 6)
    X[:, 0, :6] += 40 * np.eye(6)[y]
    model = MatrixClassifier(alpha=1e-7).fit(X, y)
    monkeypatch.setattr(hinge, "DUAL_ROWS", len(X))
    # This close to a hard margin, the objective is proportional to alpha.
    best = MatrixClassifier(alpha=1e-3, tol=2e-5).fit(X, y).objective_[-1] * 1e-4
    assert Criterion(model, X, y).value == pytest.approx(best, rel=1e-3)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("n", [150, 2500])
@pytest.mark.parametrize(("rank", "smoothing"), [(1, 0), (2, (0.5, 4))])
def test_low_rank_ends_at_a_stationary_point_of_that_rank(n, rank, smoothing):
    X, y = blobs(n, (6, 7), 4)
    model = MatrixClassifier(rank=rank, smoothing=smoothing, tol=1e-11, max_iter=5000).fit(X, y)
    at = Criterion(model, X, y)
    # With S = LL', the penalty of the best factors is twice the nuclear norm of L1' W L2.
    L1, L2 = np.linalg.cholesky(at.S1), np.linalg.cholesky(at.S2)
    left, values, right = np.linalg.svd(L1.T @ at.W @ L2)
    assert values[:, rank:].max() < 1e-9 * values.max()
    assert model.objective_[-1] == pytest.approx(at.loss + 2 * model.alpha * values.sum())
    U, V = left[:, :, :rank], right[:, :rank].swapaxes(1, 2)
    G = np.linalg.inv(L1) @ at.by_W @ np.linalg.inv(L2).T / model.alpha
    assert_allclose(G @ V, -U, atol=1e-2)
    assert_allclose(G.swapaxes(1, 2) @ U, -V, atol=1e-2)


def test_a_rank_above_the_shorter_side_is_clipped():
    X, y = blobs(100, (2, 5), 3)
    assert_array_equal(*(MatrixClassifier(rank=rank).fit(X, y).coef_ for rank in (2, 9)))


@pytest.mark.parametrize("size", [(90, (3, 4), 3), (15, (4, 6), 3), (60, (5, 1), 2)])
@pytest.mark.parametrize("smoothing", [(0, 0), (1, 5)])
def test_agrees_with_the_reference(size, smoothing):
    X, y = blobs(*size)
    s, cost = np.random.default_rng(2).uniform(0, 2, len(y)), random_costs(size[2])
    model = MatrixClassifier(cost, smoothing=smoothing).fit(X, y, s)
    weights = reference.pair_weights(cost, y, s)
    expected = reference.squared_hinge(reference.unit_norm(X, s), y, weights, 0.1, smoothing)
    assert_allclose(Criterion(model, X, y, s, cost).W, expected.W, atol=1e-6)
    assert model.objective_[-1] == pytest.approx(expected.objective[-1], rel=1e-9)


def test_two_classes_agree_with_linear_svc():
    X, y = blobs(300, (3, 4), 2)
    X = (X - X.mean(axis=0)).reshape(len(X), -1)
    model = MatrixClassifier(alpha=4, scale=False).fit(X, y)
    # W_1 = -W_0 = w / 2, so the penalty is alpha |w|^2 / 2. A large scaling frees the intercept.
    peer = LinearSVC(C=1 / 4, dual=False, tol=1e-12, intercept_scaling=300).fit(X, y)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-4)


@every_route
def test_integer_weights_equal_repeated_rows(route):
    X, y = blobs(*ROUTES[route][0])
    counts = np.random.default_rng(3).integers(0, 4, len(y))
    tol = 1e-12 if route.startswith("stream") else MatrixClassifier().tol
    weighted = MatrixClassifier("balanced", tol=tol).fit(X, y, counts)
    repeated = MatrixClassifier("balanced", tol=tol).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-4)


@every_route
def test_rows_of_zero_weight_are_ignored_however_wild(route):
    X, y = blobs(*ROUTES[route][0])
    s = 1.0 * (np.arange(len(y)) % 10 > 0)
    expected = MatrixClassifier().fit(X, y, s).coef_
    X[s == 0] = 1e60
    assert_allclose(MatrixClassifier().fit(X, y, s).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("rank", [None, 2])
def test_results_do_not_depend_on_the_threads(rank):
    X, y = blobs(6000, (12, 15), 6)
    one, three = (MatrixClassifier(rank=rank, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.coef_, three.coef_)
    assert_array_equal(one.decision_function(X), three.decision_function(X))


LAYOUTS = {
    "uint8": lambda X: X.astype(np.uint8),
    "int16": lambda X: X.astype(np.int16),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=2)[:, :, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "offset": lambda X: X + 1e9,
    "unaligned": lambda X: np.frombuffer(b"!" + X.tobytes(), offset=1).reshape(X.shape),
    "field": lambda X: np.rec.fromarrays([X > 0, X], "?,f4")["f1"],
}


@pytest.mark.parametrize("route", ["newton", "dual", "stream-blocks"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_type_and_layout_do_not_change_the_model(route, layout):
    X, y = blobs(*ROUTES[route][0])
    X = np.round(255 * (X - X.min()) / np.ptp(X))
    other = LAYOUTS[layout](X)
    expected = MatrixClassifier(tol=1e-10).fit(X, y).decision_function(X)
    scores = MatrixClassifier(tol=1e-10).fit(other, y).decision_function(other)
    assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("rank", [None, 2])
@every_route
def test_a_warm_start_resumes_at_the_solution(route, rank):
    X, y = blobs(*ROUTES[route][0])
    model = MatrixClassifier(rank=rank, smoothing=1, tol=1e-8, max_iter=5000, warm_start=True)
    cold = model.fit(X, y).objective_
    warm = model.set_params(tol=1e-3).fit(X, y).objective_
    assert warm[0] == pytest.approx(cold[-1], rel=1e-4)
    assert len(warm) < len(cold)


@every_route
def test_a_warm_start_from_another_alpha_reaches_the_new_optimum(route):
    X, y = blobs(*ROUTES[route][0])
    warm = MatrixClassifier(alpha=1, warm_start=True).fit(X, y).set_params(alpha=0.03).fit(X, y)
    best = MatrixClassifier(alpha=0.03, tol=1e-9).fit(X, y)
    assert warm.objective_[-1] == pytest.approx(best.objective_[-1], rel=1e-3)


def test_a_warm_start_is_dropped_when_the_classes_change():
    model = MatrixClassifier(warm_start=True).fit(*blobs(60, (3, 4), 3))
    X, y = blobs(60, (3, 4), 4)
    assert_array_equal(model.fit(X, y).coef_, MatrixClassifier().fit(X, y).coef_)


@pytest.mark.parametrize("before", [{"alpha": 1e5}, {"rank": 1}], ids=["collapsed", "lower rank"])
def test_a_warm_start_recovers_factors_that_had_vanished(before):
    X, y = blobs(300, (6, 7), 4)
    cold = MatrixClassifier(rank=2, alpha=1).fit(X, y)
    warm = MatrixClassifier(**{"rank": 2, "alpha": 1} | before, warm_start=True).fit(X, y)
    warm.set_params(rank=2, alpha=1).fit(X, y)
    assert warm.objective_[-1] == pytest.approx(cold.objective_[-1], rel=5e-3)


def test_single_iterations_from_warm_starts_add_up():
    X, y = blobs(300, (6, 7), 4)
    model = MatrixClassifier(rank=2, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        objectives = [model.fit(X, y).objective_[-1] for _ in range(6)]
    assert (np.diff(objectives) < 0).all()


@every_route
def test_warns_once_at_max_iter(route):
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        model = MatrixClassifier(max_iter=1).fit(*blobs(*ROUTES[route][0]))
    assert (len(caught), model.n_iter_) == (1, 1)


def test_a_class_of_one_in_a_thousand_reaches_the_optimum():
    X, y = blobs(12000, (10, 12), 4)
    keep = (y > 0) | (np.cumsum(y == 0) <= 9)
    X, y = X[keep], y[keep]
    best = Criterion(MatrixClassifier(tol=1e-11).fit(X, y), X, y)
    best.assert_optimal(1e-6)
    assert Criterion(MatrixClassifier().fit(X, y), X, y).value <= 1.001 * best.value


def test_many_narrow_rows_stream_to_newtons_optimum(monkeypatch):
    X, y = blobs(5000, (2, 3), 4)
    expected = MatrixClassifier().fit(X, y).coef_
    monkeypatch.setattr(hinge, "NEWTON_PAIRS", 0)
    assert_allclose(MatrixClassifier(tol=1e-12).fit(X, y).coef_, expected, atol=1e-5)


UNEVEN = {
    "even": lambda n: np.ones(n),
    "recency": lambda n: 0.5 ** (np.arange(n) / 200),
    "few heavy": lambda n: np.where(np.arange(n) % 700 == 3, 1e4, 1.0),
    "nearly zero": lambda n: (np.arange(n) < 400) + 1e-6,
}


@pytest.mark.parametrize("weights", UNEVEN)
def test_uneven_weights_and_heavy_tails_stream_to_newtons_optimum(weights, monkeypatch):
    X, y = blobs(20_000, (2, 3), 4)
    X[::397, 0] *= np.random.default_rng(1).normal(scale=100, size=X[::397, 0].shape)
    s = UNEVEN[weights](len(y))
    best = MatrixClassifier().fit(X, y, s).objective_[-1]
    monkeypatch.setattr(hinge, "NEWTON_PAIRS", 0)
    assert MatrixClassifier(max_iter=40).fit(X, y, s).objective_[-1] <= 1.001 * best


@pytest.mark.parametrize("weights", UNEVEN)
def test_only_data_that_is_large_by_weight_starts_from_a_part(weights, monkeypatch):
    X, y = blobs(6000, (8, 8), 7)
    parts, thin = [], hinge.thinned
    monkeypatch.setattr(hinge, "MEMORY_VALUES", 0)
    monkeypatch.setattr(hinge, "thinned", lambda *given: parts.append(1) or thin(*given))
    MatrixClassifier(alpha=100).fit(X, y, UNEVEN[weights](len(y)))
    assert bool(parts) == (weights == "even")


def test_newton_survives_a_hessian_that_rounding_makes_singular(monkeypatch):
    X, y = blobs(200, (2, 3), 3)
    rescues, factor = [], in_memory.factor_with_ridge
    monkeypatch.setattr(in_memory, "factor_with_ridge", lambda *a: rescues.append(1) or factor(*a))
    doubled = np.concatenate((X, X), axis=1)
    model, plain = (MatrixClassifier(alpha=1e-20).fit(data, y) for data in (doubled, X))
    assert rescues
    assert model.objective_[-1] == pytest.approx(plain.objective_[-1], rel=1e-6)


def test_thinned_blocks_still_lead_to_the_optimum(monkeypatch):
    monkeypatch.setattr(curvature, "BLOCK_VALUES", 2**16)
    X, y = blobs(2100, (12, 15), 40)
    Criterion(MatrixClassifier(tol=1e-11).fit(X, y), X, y).assert_optimal(1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_read_only_memory_map_is_fitted_without_a_copy(dtype, tmp_path):
    X, y = blobs(2000, (16, 16), 5)
    X, y = np.tile(np.clip(X + 100, 0, 255).astype(dtype), (40, 1, 1)), np.tile(y, 40)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = MatrixClassifier(alpha=40, n_jobs=1)
    tracemalloc.start()
    predictions = model.fit(mapped, y).predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size  # less than one byte per value
    assert_array_equal(predictions, model.fit(X, y).predict(X))


def test_refuses_a_model_too_large_for_memory():
    X = np.broadcast_to(np.uint8(1), (200, 1000, 1000))
    with pytest.raises(ValueError, match=r"GiB.*Downsample"):
        MatrixClassifier().fit(X, np.arange(200) // 2)


@parametrize_with_checks([MatrixClassifier()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [3, 7])
def test_a_coarse_start_that_misses_classes_reaches_the_same_optimum(n_classes, monkeypatch):
    y = np.arange(6000) % n_classes  # with seven, every seventh sample is of one class
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 8, 8)) + 0.2 * rng.normal(size=(n_classes, 8, 8))[y]
    monkeypatch.setattr("csmat._solvers.hinge.NEWTON_PAIRS", 0)
    cold = MatrixClassifier(tol=1e-7).fit(X, y)
    monkeypatch.setattr("csmat._solvers.hinge.MEMORY_VALUES", 0)
    coarse = MatrixClassifier().fit(X, y)
    assert coarse.objective_[0] != cold.objective_[0]
    assert coarse.objective_[-1] == pytest.approx(cold.objective_[-1], rel=1e-3)
