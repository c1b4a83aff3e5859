"""The Ho-Kashyap kernels against `csmat.reference`, on every route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import each_size, problem, scores
from sklearn.linear_model import Ridge

from csmat import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS, reference
from csmat._kernels.design import Projected
from csmat._kernels.second_moments import SecondMoments
from csmat._solvers import ho_kashyap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

each_design = pytest.mark.parametrize("design", [SecondMoments, Projected])


def draw_settings(rng):
    return {
        "r": 10 ** rng.uniform(-2, -0.5),
        "rho": rng.uniform(0.3, 0.99),
        "b0": 10 ** rng.uniform(-6, -1),
        "tol": 10 ** rng.uniform(-5, -2),
        "max_iter": 12,
    }


def assert_matches(model, X, expected, A):
    """`model` on the samples X equals the reference's `expected` on their standardised form A."""
    assert_allclose(model.objective_, expected.objective, rtol=1e-8)
    assert model.n_iter_ == len(expected.objective)
    actual = scores(X, model.coef_, model.intercept_)
    if len(expected.W) == 1:
        actual = np.diff(actual)
    assert_allclose(actual, scores(A, expected.W, expected.c), rtol=0, atol=1e-8)


@each_size
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("kind", "oracle"), [(MHKS, reference.mhks), (MatMHKS, reference.mat_mhks)]
)
def test_two_class_kernels_match_the_reference(kind, oracle, scale, size):
    X, y, s = problem(size, 2)
    settings = draw_settings(np.random.default_rng([scale, *size]))
    A = reference.standardise(X, s, scale)
    model = kind(scale=scale, **settings).fit(X, y, s)
    assert_matches(model, X, oracle(A, y, s, **settings), A)


@each_size
@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("weighting", ["cost", "inverse"])
@each_design
def test_direct_kernel_matches_the_reference(design, weighting, n_classes, size, monkeypatch):
    # Few flops to spare per call also make the kernel stop and resume.
    plan = design, ho_kashyap.FLOPS_PER_CALL / 4
    monkeypatch.setattr(ho_kashyap, "_plan", lambda *_: plan)
    inverse = weighting == "inverse"
    X, y, s = problem(size, n_classes, seed=inverse)
    rng = np.random.default_rng([inverse, n_classes, *size])
    settings, scale = draw_settings(rng), bool(rng.integers(2))
    cost = rng.uniform(1, 10, (n_classes, n_classes))
    np.fill_diagonal(cost, rng.uniform(-1, 1, n_classes))
    A, omega = reference.standardise(X, s, scale), reference.class_weights(cost, y, s, inverse)
    model = CsMcMatMHKS(cost, weighting=weighting, scale=scale, **settings).fit(X, y, s)
    assert_allclose(model.class_weight_, omega)
    assert_matches(model, X, reference.cs_mc_mat_mhks(A, y, s, omega, **settings), A)


@pytest.mark.parametrize(
    ("size", "design"), [((700, 3, 2), SecondMoments), ((300, 12, 9), Projected)]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_assembly_chosen_by_size_matches_the_reference(n_classes, size, design, monkeypatch):
    plans, plan = [], ho_kashyap._plan
    monkeypatch.setattr(ho_kashyap, "_plan", lambda *args: plans.append(plan(*args)) or plans[-1])
    X, y, _ = problem(size, n_classes)
    s = np.ones(len(y))
    A = reference.standardise(X, s)
    expected = reference.cs_mc_mat_mhks(A, y, s, np.ones(n_classes), max_iter=6)
    assert_matches(McMatMHKS(max_iter=6).fit(X, y), X, expected, A)
    assert plans[0][0] == design


@each_design
@pytest.mark.parametrize(
    ("size", "n_classes"),
    [((150, 33, 3), 5), ((90, 2, 52), 3), ((2100, 7, 8), 3), ((60, 2, 2), 19), ((110, 1, 2), 50)],
    ids=str,
)
def test_sizes_beyond_one_block_match_the_reference(size, n_classes, design, monkeypatch):
    monkeypatch.setattr(ho_kashyap, "_plan", lambda *_: (design, 1e6))
    X, y, s = problem(size, n_classes)
    A = reference.standardise(X, s)
    expected = reference.cs_mc_mat_mhks(A, y, s, np.ones(n_classes), max_iter=3)
    assert_matches(McMatMHKS(max_iter=3).fit(X, y, s), X, expected, A)


def test_system_factored_in_steps_gives_the_ridge_solution():
    X, y, s = problem((2200, 2150, 1), 2)
    model = MHKS(r=50, b0=0, max_iter=1).fit(X, y, s)
    A = reference.standardise(X, s)[..., 0]
    ridge = Ridge(alpha=50).fit(A, 2 * y - 1, s)
    assert_allclose(model.decision_function(X), ridge.predict(A), atol=1e-8)


@pytest.mark.parametrize("size", [(12, 30, 2), (12, 2, 30), (14, 1, 40)], ids=str)
@pytest.mark.parametrize("kind", [MHKS, MatMHKS, McMatMHKS])
@pytest.mark.parametrize("largest_gram", [0, 100], ids=["panels", "gram"])
def test_every_way_to_find_the_span_gives_the_same_model(largest_gram, kind, size, monkeypatch):
    data = problem(size, 3)
    expected = kind(r=0.05, max_iter=8).fit(*data)
    monkeypatch.setattr("csmat._solvers.spans.GRAM_FLOPS", 1)
    monkeypatch.setattr("csmat._solvers.spans.LARGEST_GRAM", largest_gram)
    monkeypatch.setattr("csmat._solvers.spans.LARGE_FLOPS", 1)
    monkeypatch.setattr("csmat._solvers.spans.PANEL", 5)
    assert_allclose(kind(r=0.05, max_iter=8).fit(*data).coef_, expected.coef_, atol=1e-8)
