"""The four published classifiers."""

import numpy as np

from ._common import Model, class_pairs, finished, with_ones


def class_weights(C: np.ndarray, y: np.ndarray, s: np.ndarray, inverse: bool = False) -> np.ndarray:
    """Ting's weights, ``p_k sum(n) / sum(p n)``, for the cost ``C[true, predicted]``."""
    p = (C - np.diag(C)[:, None]).sum(axis=1)
    p = 1 / p if inverse else p
    n = np.bincount(y, s)
    return p * n.sum() / (p @ n)


def mhks(
    A: np.ndarray,
    y: np.ndarray,
    s: np.ndarray,
    r: float = 1.0,
    *,
    rho: float = 0.99,
    b0: float = 1e-6,
    tol: float = 1e-4,
    max_iter: int = 1000,
) -> Model:
    """MHKS for two classes: one score, positive for class 1."""
    phi, b = 2.0 * y - 1, np.full(len(y), b0)
    Y = phi[:, None] * with_ones(A.reshape(len(A), -1))
    objective: list[float] = []
    while not finished(objective, tol, max_iter):
        w = _least_squares(Y, 1 + b, s, r, 1)[0]
        e = Y @ w - 1 - b
        b = b + rho * (e + abs(e))
        objective.append(s @ (Y @ w - 1 - b) ** 2 + r * w[:-1] @ w[:-1])
    return Model(w[:-1].reshape(1, *A.shape[1:]), w[-1:], np.array(objective))


def mat_mhks(
    A: np.ndarray,
    y: np.ndarray,
    s: np.ndarray,
    r: float = 1.0,
    *,
    rho: float = 0.99,
    b0: float = 1e-6,
    tol: float = 1e-4,
    max_iter: int = 1000,
) -> Model:
    """MatMHKS for two classes: one score, positive for class 1."""
    means = _class_means(A, y, s)
    signs = (2.0 * y - 1)[:, None]
    penalties = r * A.shape[1], r * A.shape[2]
    return _alternate(A, signs, s, means[1:] - means[:1], penalties, rho, b0, tol, max_iter)


def cs_mc_mat_mhks(
    A: np.ndarray,
    y: np.ndarray,
    s: np.ndarray,
    omega: np.ndarray,
    r: float = 1.0,
    *,
    rho: float = 0.99,
    b0: float = 1e-6,
    tol: float = 1e-4,
    max_iter: int = 1000,
) -> Model:
    """CsMcMatMHKS with class weights `omega`; McMatMHKS when they are all 1."""
    i, _, signs = class_pairs(y)
    directions = _class_means(A, y, s) - np.average(A, axis=0, weights=s)
    penalties = r * (A.shape[1] + 1), r * (A.shape[2] + 1)
    weights = (s * omega[y])[i]
    return _alternate(A[i], signs, weights, directions, penalties, rho, b0, tol, max_iter)


def vote(g: np.ndarray, K: int) -> np.ndarray:
    """One-vs-one: wins, with summed scores to break ties, from the scores of the pairs i < j."""
    wins, sums = np.zeros((2, len(g), K))
    for score, i, j in zip(g.T, *np.triu_indices(K, 1)):
        wins[:, [i, j]] += np.column_stack((score <= 0, score > 0))
        sums[:, [i, j]] += np.column_stack((-score, score))
    return wins + sums / (3 * (abs(sums) + 1))


def _alternate(
    A: np.ndarray,
    signs: np.ndarray,
    s: np.ndarray,
    directions: np.ndarray,
    penalties: tuple[float, float],
    rho: float,
    b0: float,
    tol: float,
    max_iter: int,
) -> Model:
    """The iteration, for brackets ``e_i = sum_k signs[i, k] g_k(A_i) - 1 - b_i``."""
    K = signs.shape[1]
    u = np.linalg.svd(directions)[0][:, :, 0]
    b = np.full(len(A), b0)
    objective: list[float] = []
    while not finished(objective, tol, max_iter):
        if K == 2:
            # Exact arithmetic keeps u_0 = u_1 up to sign, but rounding would drive them apart.
            u = u[[1, 1]]
        # 1. All v_k and c_k.
        Y = (signs[:, :, None] * with_ones(np.einsum("ka,iab->ikb", u, A))).reshape(len(A), -1)
        x = _least_squares(Y, 1 + b, s, penalties[1], K)
        v = x[:, :-1]
        # 2. The margins.
        e = Y @ x.ravel() - 1 - b
        b = b + rho * (e + abs(e))
        # 3. All u_k and c_k.
        Y = (signs[:, :, None] * with_ones(np.einsum("iab,kb->ika", A, v))).reshape(len(A), -1)
        x = _least_squares(Y, 1 + b, s, penalties[0], K)
        u, c = x[:, :-1], x[:, -1]
        # 4. The objective.
        e = Y @ x.ravel() - 1 - b
        objective.append(s @ e**2 + penalties[0] * np.sum(u**2) + penalties[1] * np.sum(v**2))
    return Model(np.einsum("ka,kb->kab", u, v), c, np.array(objective))


def _least_squares(Y: np.ndarray, t: np.ndarray, s: np.ndarray, r: float, K: int) -> np.ndarray:
    """argmin sum s (Y x - t)^2 + r |x|^2, as K rows whose last entries are not penalised.

    The solution of least norm is the one whose intercepts sum to zero.
    """
    penalised = np.ones((K, Y.shape[1] // K))
    penalised[:, -1] = 0
    design = np.vstack([np.sqrt(s)[:, None] * Y, np.diag(np.sqrt(r * penalised.ravel()))])
    targets = np.concatenate([np.sqrt(s) * t, np.zeros(Y.shape[1])])
    return np.linalg.lstsq(design, targets, rcond=1e-12)[0].reshape(K, -1)


def _class_means(A: np.ndarray, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    return np.array([np.average(A, axis=0, weights=s * (y == k)) for k in range(y.max() + 1)])
