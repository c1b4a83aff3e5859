"""Preconditioners for the squared hinge, built from a bounded sample of the active rows.

Each maps a flat gradient to a step. Their parts for each class end in the intercept's entry.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from .._kernels.linalg import solve
from .._kernels.newton import Newton
from .._runtime.threads import Workers
from .cholesky import factor_with_ridge
from .lbfgs import Preconditioner
from .shards import Rows

DAMPING = 0.2  # see `GramInverse`
CLASS_DAMPING = 0.05  # likewise among the classes, whose Laplacian is singular
BLOCK_VALUES = 2**25  # what the blocks of all classes may hold together
HALVED_VALUES, THREADED_VALUES = 2**20, 2**18  # for fewer, threads cost more than they save


class GramInverse:
    """The inverse of rows' rows + ridge I, through whichever Gram matrix is smaller."""

    def __init__(self, rows: np.ndarray, ridge: float, each: Callable = map) -> None:
        wide = len(rows) < rows.shape[1]
        self.rows = rows if wide else None
        halves = np.array_split(rows.T if wide else rows, 1 + (rows.size > HALVED_VALUES))
        gram = reduce(add, each(lambda half: half.T @ half, halves))
        # The rows miss directions that other samples, or pairs about to become active, will
        # resist. So assume a little of one row's curvature in all of them.
        ridge += DAMPING * float(gram.trace()) / max(len(rows), 1)
        self.factor, self.ridge = factor_with_ridge(gram, ridge)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.array(vectors, self.factor.dtype, order="C")
        if self.rows is None:
            solve(self.factor, vectors)
            return vectors
        if len(self.rows):
            duals = vectors @ self.rows.T
            solve(self.factor, duals)
            vectors -= duals @ self.rows
        return vectors / self.ridge


def with_ones(values: np.ndarray, roots: np.ndarray | None = None) -> np.ndarray:
    """The rows with a last entry of 1, times `roots`."""
    out = np.empty((len(values), values.shape[1] + 1), values.dtype)
    if roots is None:
        out[:, :-1], out[:, -1] = values, 1
    else:
        out[:, -1] = roots
        np.multiply(values, out[:, -1:].copy(), out=out[:, :-1])
    return out


def exact(rows: Rows, unknowns: np.ndarray, alpha: float) -> Preconditioner:
    """The whole Hessian of the rows, for few unknowns."""
    design = with_ones(rows.values.astype(np.float64))
    pairs = np.ascontiguousarray(rows.pair_weights.T)
    # At zero every given pair is active.
    zero = np.zeros_like(unknowns[:-1])
    factor = Newton(design, rows.codes, pairs, alpha, zero, factor_with_ridge).curvature()

    def precondition(gradient: np.ndarray) -> np.ndarray:
        steps = gradient.reshape(unknowns.shape).copy()
        solve(factor, steps[:-1].reshape(1, -1))
        steps[-1] = 0
        return steps.ravel()

    return precondition


def per_class(
    rows: Rows,
    features: Callable[[int, np.ndarray], np.ndarray],
    alpha: float,
    workers: Workers,
) -> Preconditioner:
    """One block per class k, from features(k, values) of the rows whose active pairs involve k."""
    weights = rows.pair_weights.copy()
    weights[np.arange(len(weights)), rows.codes] = weights.sum(axis=1)

    width = features(0, rows.values[:1]).shape[1] + 1
    most = BLOCK_VALUES // (weights.shape[1] * width) + 1

    def block(k: int) -> GramInverse:
        involved = weights[:, k].nonzero()[0]
        step = len(involved) // most + 1 if width > most else 1
        involved = involved[::step]
        roots = np.sqrt(step * weights[involved, k])
        design = with_ones(features(k, rows.values[involved]), roots)
        return GramInverse(design, alpha)

    classes = range(weights.shape[1])
    large = rows.values.size > THREADED_VALUES
    blocks = list((workers.map if large else map)(block, classes))

    def precondition(gradient: np.ndarray) -> np.ndarray:
        parts = gradient.reshape(len(blocks), 1, -1)
        return np.concatenate([blocks[k](parts[k]) for k in classes], dtype=np.float64).ravel()

    return precondition


def shared(rows: Rows, mass: np.ndarray, alpha: float, workers: Workers) -> Preconditioner:
    """The Kronecker product of the classes' Laplacian and one Gram matrix for all of them."""
    links = mass + mass.T
    laplacian = np.diag(links.sum(axis=1)) - links
    typical = laplacian.trace() / (len(mass) - 1) or 1.0
    weights = rows.pair_weights.sum(axis=1)
    roots = np.sqrt(weights * (typical / (weights.sum() or 1)))
    inverse = GramInverse(with_ones(rows.values, roots), alpha, workers.map)
    mixing = np.linalg.inv(laplacian / typical + CLASS_DAMPING * np.eye(len(mass)))
    return lambda gradient: (mixing @ inverse(gradient.reshape(len(mass), -1))).ravel()
