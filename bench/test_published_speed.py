"""The published family against NumPy: pytest bench/test_published_speed.py"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pytest
import sets

from csmat import MHKS, CsMcMatMHKS, MatMHKS

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:The factors collapsed"
)

ITERATIONS = dict.fromkeys(["banana", "water", "bcw", "ionosphere", "ecoli"], 100)
ITERATIONS |= dict.fromkeys(["usps", "semeion", "coil20"], 20)
RHO, B0 = 0.99, 1e-6


class Brackets:
    """The least-squares problem of a half step, for samples sorted by class.

    The features Z are (scores, width, n) and end in a row of ones. Margins are (scores, n).
    """

    def __init__(self, codes: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self.own = codes, np.arange(len(codes))
        self.classes = [slice(*ends) for ends in pairwise([0, *np.bincount(codes).cumsum()])]
        self.n_scores = len(self.classes)
        self.pair_weights = np.tile(weights, (self.n_scores, 1))
        self.pair_weights[self.own] = 0
        self.roots = np.sqrt(self.pair_weights)
        self.roots[self.own] = np.sqrt((self.n_scores - 1) * weights)

    def solve(self, Z: np.ndarray, margins: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        K, width, _ = Z.shape
        # Block (k, l) involves only the samples of classes k and l.
        flat, cross = Z.reshape(K * width, -1), np.empty((K, width, K * width))
        for k, rows in enumerate(self.classes):
            np.matmul(Z[k, :, rows] * -self.weights[rows], flat[:, rows].T, out=cross[k])
        cross = cross.reshape(K * width, -1)
        normal = cross + cross.T
        scaled, diagonal = Z * self.roots[:, None], np.arange(K)
        blocks = normal.reshape(K, width, K, width)
        blocks[diagonal, :, diagonal] = scaled @ scaled.transpose(0, 2, 1) + ridge
        blocks[:, -1, :, -1] += 1  # picks the intercepts that sum to zero
        targets = self.pair_weights * (-1 - margins)
        targets[self.own] = -targets.sum(axis=0)
        return np.linalg.solve(normal, (Z @ targets[:, :, None]).ravel()).reshape(K, width)

    def gaps(self, Z: np.ndarray, x: np.ndarray) -> np.ndarray:
        scores = (x[:, None] @ Z)[:, 0]
        return scores[self.own] - scores


class TwoClassBrackets:
    """The same for two classes, whose mirrored factors make a single score, as in csmat."""

    n_scores = 1

    def __init__(self, codes: np.ndarray, weights: np.ndarray) -> None:
        self.pair_weights, self.signs = weights[None], 2.0 * codes - 1

    def solve(self, Z: np.ndarray, margins: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        weighted = Z[0] * self.pair_weights
        targets = self.signs * (1 + margins[0])
        return np.linalg.solve(weighted @ Z[0].T + ridge, weighted @ targets)[None]

    def gaps(self, Z: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.signs * (x @ Z[0])


class Side:
    """Features for one factor given the other, from one product with samples (other, own, n)."""

    def __init__(self, samples: np.ndarray, n_scores: int, r: float) -> None:
        other, own, n = samples.shape
        self.samples = samples.reshape(other, -1)
        self.Z = np.ones((n_scores, own + 1, n))
        self.projections = self.Z.reshape(n_scores, -1)[:, :-n]
        self.penalty = r * (own + 1)
        self.ridge = np.diag([self.penalty] * own + [0.0])

    def features(self, factors: np.ndarray) -> np.ndarray:
        # With one column to sum over, matmul leaves BLAS and broadcasting is faster.
        product = np.multiply if factors.shape[1] == 1 else np.matmul
        product(factors, self.samples, out=self.projections)
        return self.Z


def numpy_fit(X: np.ndarray, y: np.ndarray, prices: np.ndarray, r: float, n_iter: int) -> float:
    """CsMcMatMHKS's iteration in vectorised NumPy. Returns the last objective."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    order = codes.argsort(kind="stable")
    A, codes = X[order].reshape(*X.shape[:2], -1).astype(float, copy=False), codes[order]
    A -= A.mean(axis=0)
    spreads = np.sqrt(np.einsum("iab,iab->a", A, A) / A[:, 0].size)
    A /= np.where(spreads > 0, spreads, 1)[:, None]
    means = np.array([members.mean(axis=0) for members in np.split(A, sizes.cumsum()[:-1])])
    u = np.linalg.svd(means, full_matrices=False)[0][:, :, 0]
    weights = (prices * len(A) / (prices @ sizes))[codes]
    if len(sizes) == 2:
        problem, u = TwoClassBrackets(codes, weights), np.sqrt(2) * u[1:]
    else:
        problem = Brackets(codes, weights)
    columns = Side(A.transpose(1, 2, 0), problem.n_scores, r)
    rows = Side(A.transpose(2, 1, 0), problem.n_scores, r)
    margins = np.full(problem.pair_weights.shape, B0)
    for _ in range(n_iter):
        Z = columns.features(u)
        x = problem.solve(Z, margins, columns.ridge)
        v = x[:, :-1]
        margins += 2 * RHO * np.maximum(problem.gaps(Z, x) - 1 - margins, 0)
        Z = rows.features(v)
        x = problem.solve(Z, margins, rows.ridge)
        u = x[:, :-1]
        errors = problem.gaps(Z, x) - 1 - margins
        objective = np.vdot(problem.pair_weights * errors, errors)
        objective += rows.penalty * np.vdot(u, u) + columns.penalty * np.vdot(v, v)
    return float(objective)


@cache
def fitted(name: str) -> tuple[CsMcMatMHKS, np.ndarray, np.ndarray]:
    """Half of a set, and a model with the largest r, from 1 down, that runs every iteration."""
    X, y = sets.load(name)
    train, _ = sets.halves(y, seed=0)
    X, y = X[train], y[train]
    sizes = np.unique(y, return_counts=True)[1]
    prices = np.where(sizes < sizes.mean(), 5.0, 1.0)
    for r in 10.0 ** -np.arange(7):
        model = CsMcMatMHKS(prices, r=r, tol=0, max_iter=ITERATIONS[name]).fit(X, y)
        if model.n_iter_ == model.max_iter:
            return model, X, y
    pytest.fail(f"Every r stops before {ITERATIONS[name]} iterations on {name}.")


@pytest.mark.parametrize("code", ["csmat", "numpy"])
@pytest.mark.parametrize("name", ITERATIONS)
def test_direct_fit(benchmark: Any, name: str, code: str) -> None:
    model, X, y = fitted(name)
    expected = model.objective_[-1]
    fits: dict[str, Callable[[], float]] = {
        "csmat": lambda: model.fit(X, y).objective_[-1],
        "numpy": lambda: numpy_fit(X, y, model.cost, model.r, model.max_iter),
    }
    benchmark.group = f"{name}, {model.max_iter} iterations"
    objective = benchmark(fits[code])
    benchmark.extra_info.update(objective=objective, r=model.r)
    assert objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", [MHKS, MatMHKS])
def test_one_vs_one_fit(benchmark: Any, kind: type, n_jobs: int) -> None:
    orl = sets.archive("orl")
    train = orl["train_index"][0]
    benchmark.group = f"orl, {kind.__name__}"
    model = benchmark(kind(n_jobs=n_jobs).fit, orl["X"][train], orl["y"][train])
    benchmark.extra_info["objective"] = sum(history[-1] for history in model.objective_)
    assert len(model.coef_) == 780
