"""Preconditioners for the squared hinge, built from a bounded sample of the active rows.

Each takes and returns a stack of gradients, whose rows per class end in the intercept's entry.
"""

from collections.abc import Callable

import numpy as np

from .._linalg import factorise, solve
from .._newton import Newton
from .lbfgs import Preconditioner
from .resources import Workers
from .shards import Rows

DAMPING = 0.2


class GramInverse:
    """The inverse of rows' rows + ridge I, through whichever Gram matrix is smaller."""

    def __init__(self, rows: np.ndarray, ridge: float, sampled: bool) -> None:
        wide = len(rows) < rows.shape[1]
        self.rows = rows if wide else None
        gram = rows @ rows.T if wide else rows.T @ rows
        trace = float(gram.trace())
        # A sample misses some directions: assume a little of one row's curvature in all of them.
        self.ridge = ridge + (DAMPING * trace / max(len(rows), 1) if sampled else 0)
        self.ridge = max(self.ridge, 2 * np.finfo(rows.dtype).eps * trace * wide)
        while True:
            self.factor = gram.copy()
            self.factor.flat[:: len(gram) + 1] += self.ridge
            if not len(gram) or factorise(self.factor):
                return
            self.ridge = 10 * self.ridge + 1e-9 * trace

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
    factor = Newton(design, rows.codes, pairs, alpha, np.zeros_like(unknowns[:-1])).curvature()

    def precondition(gradients: np.ndarray) -> np.ndarray:
        steps = np.zeros((len(gradients), *unknowns.shape))
        differences = gradients[:, : len(factor)].copy()
        for row in differences:
            solve(factor, row[None])
        steps[:, :-1] = differences.reshape(len(gradients), len(unknowns) - 1, -1)
        return (steps - steps.mean(axis=1, keepdims=True)).reshape(gradients.shape)

    return precondition


def per_class(
    rows: Rows,
    features: Callable[[int, np.ndarray], np.ndarray],
    alpha: float,
    sampled: bool,
    workers: Workers,
) -> Preconditioner:
    """One block per class k, from features(k, values) of the rows whose active pairs involve k."""
    weights = rows.pair_weights.copy()
    weights[np.arange(len(weights)), rows.codes] = weights.sum(axis=1)

    def block(k: int) -> GramInverse:
        involved = weights[:, k].nonzero()[0]
        design = with_ones(features(k, rows.values[involved]), np.sqrt(weights[involved, k]))
        return GramInverse(design, alpha, sampled)

    classes = range(weights.shape[1])
    large = rows.values.size > 2**18
    blocks = list((workers.map if large else map)(block, classes))

    def precondition(gradients: np.ndarray) -> np.ndarray:
        parts = gradients.reshape(len(gradients), len(blocks), -1)
        steps = [blocks[k](parts[:, k]) for k in classes]
        return np.stack(steps, axis=1, dtype=np.float64).reshape(gradients.shape)

    return precondition


def shared(rows: Rows, mass: np.ndarray, alpha: float, sampled: bool) -> Preconditioner:
    """The Kronecker product of the classes' Laplacian and one Gram matrix for all of them."""
    links = mass + mass.T
    laplacian = np.diag(links.sum(axis=1)) - links
    typical = laplacian.trace() / (len(mass) - 1) or 1.0
    weights = rows.pair_weights.sum(axis=1)
    roots = np.sqrt(weights * (typical / (weights.sum() or 1)))
    inverse = GramInverse(with_ones(rows.values, roots), alpha, sampled)
    mixing = np.linalg.inv(laplacian / typical + 0.05 * np.eye(len(mass)))

    def precondition(gradients: np.ndarray) -> np.ndarray:
        steps = inverse(gradients.reshape(len(gradients) * len(mass), -1))
        return (mixing @ steps.reshape(len(gradients), len(mass), -1)).reshape(gradients.shape)

    return precondition
