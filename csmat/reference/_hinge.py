"""MatrixClassifier's squared hinge."""

import numpy as np

from ._common import Model, class_pairs, finished, standardise, with_ones


def unit_norm(A: np.ndarray, s: np.ndarray) -> np.ndarray:
    """MatrixClassifier's ``scale=True``: standardised samples with a mean squared norm of 1."""
    A = standardise(A, s)
    return A / np.sqrt(np.average((A**2).sum(axis=(1, 2)), weights=s))


def pair_weights(C: np.ndarray, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    """``s_i Omega_ij`` as (n, K), for one cost ``C[true, predicted]`` or one per sample."""
    i = np.arange(len(y))
    costs = np.broadcast_to(C, (len(y), *C.shape[-2:]))[i, y]
    R = np.maximum(costs - costs[i, y][:, None], 0)
    return s[:, None] * R / (np.average(R.sum(axis=1), weights=s) / (R.shape[1] - 1))


def smoother(d: int, strength: float) -> np.ndarray:
    """``S = I + strength D'D``, where D takes differences of neighbours."""
    D = np.diff(np.eye(d), axis=0)
    return np.eye(d) + strength * D.T @ D


def squared_hinge(
    A: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float = 0.1,
    smoothing: tuple[float, float] = (0.0, 0.0),
) -> Model:
    """MatrixClassifier with ``rank=None``, for `weights` from `pair_weights`.

    With the active pairs fixed the problem is least squares, so Newton's method solves that, moves
    toward the solution while the objective falls, and ends when no step lowers it.
    """
    (n, d1, d2), K = A.shape, weights.shape[1]
    i, j, signs = class_pairs(y)
    w = weights[i, j]
    Y = (signs[:, :, None] * with_ones(A.reshape(n, -1))[i, None]).reshape(len(i), -1)
    S = np.kron(smoother(d1, smoothing[0]), smoother(d2, smoothing[1]))
    P = alpha * np.kron(np.eye(K), np.pad(S, (0, 1)))

    def J(x: np.ndarray) -> float:
        return w @ np.maximum(1 - Y @ x, 0) ** 2 + x @ P @ x

    x = np.zeros(Y.shape[1])
    objective: list[float] = []
    while not finished(objective, tol=1e-15, max_iter=1000):
        active = w * (Y @ x < 1)
        target = np.linalg.lstsq((Y.T * active) @ Y + P, Y.T @ active, rcond=1e-13)[0]
        x = min([x, *(x + 0.7**power * (target - x) for power in range(60))], key=J)
        objective.append(J(x))
    x = x.reshape(K, -1)
    return Model(x[:, :-1].reshape(K, d1, d2), x[:, -1], np.array(objective))
