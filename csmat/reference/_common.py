"""What the reference classifiers share."""

from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    """Scores ``<W[k], A> + c[k]``, and the objective after each iteration."""

    W: np.ndarray
    c: np.ndarray
    objective: np.ndarray


def standardise(A: np.ndarray, s: np.ndarray, scale: bool = True) -> np.ndarray:
    """Centre the samples and, with `scale`, give each row a mean square of 1."""
    A = A - np.average(A, axis=0, weights=s)
    spread = np.sqrt(np.average(A**2, axis=0, weights=s).mean(axis=1, keepdims=True))
    return np.divide(A, spread, out=np.zeros_like(A), where=spread > 0) if scale else A


def class_pairs(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample i with each other class k, and the signs that make g_y - g_k."""
    identity = np.eye(y.max() + 1)
    i, k = np.nonzero(1 - identity[y])
    return i, k, identity[y[i]] - identity[k]


def with_ones(Z: np.ndarray) -> np.ndarray:
    return np.concatenate([Z, np.ones((*Z.shape[:-1], 1))], axis=-1)


def finished(objective: list[float], tol: float, max_iter: int) -> bool:
    stalled = len(objective) > 1 and objective[-2] - objective[-1] <= tol * objective[-2]
    return stalled or len(objective) == max_iter
