"""The algorithms in plain NumPy, written to be read beside docs/method.md.

They share no code with the kernels, check nothing and are slow. Samples ``A`` are (n, d1, d2),
labels ``y`` are 0 to K - 1, and ``s`` are the sample weights.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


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
    Y = phi[:, None] * _with_ones(A.reshape(len(A), -1))
    objective: list[float] = []
    while not _finished(objective, tol, max_iter):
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
    i, _, signs = _pairs(y)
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


def pool_series(
    series: np.ndarray,
    lengths: np.ndarray,
    mixes: np.ndarray,
    spans: np.ndarray,
    taps: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Time filters: four poolings of each bank's responses, and contests among eight banks.

    Bank b mixes the channels. ``spans[b]`` is its dilation, the times left out at either end, and
    whether it reads steps.
    """
    pooled, contests = [], []
    for A, T in zip(series, lengths):
        R = np.array([_responses(mix @ A[:, :T], *bank) for mix, *bank in zip(mixes, spans, taps)])
        trims = np.minimum(spans[:, 1], (T - 1) // 4)
        pooled.append([_poolings(r[k : T - k], level) for r, k, level in zip(R, trims, thresholds)])
        rivals = R.reshape(-1, 8, *R.shape[1:])
        highest = rivals * (rivals == rivals.max(axis=1, keepdims=True))
        lowest = rivals == rivals.min(axis=1, keepdims=True)
        contests.append(np.sqrt(np.stack((highest, lowest), axis=1).mean(axis=3).clip(0)))
    return np.array(pooled), np.array(contests)


def _responses(x: np.ndarray, span: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """(time, filters): ``sum_a taps[a] x[t + (a - 4) dilation]``, where x is 0 beyond its ends."""
    dilation, _, steps = span.tolist()
    x = np.diff(x, prepend=x[0]) if steps else x
    t = np.arange(len(x))[:, None] + dilation * np.arange(-4, 5)
    return np.where((t >= 0) & (t < len(x)), x.take(t, mode="clip"), 0) @ taps


def _poolings(responses: np.ndarray, thresholds: np.ndarray) -> list[np.ndarray]:
    """The share, mean excess, mean time and longest run of the responses above a threshold."""
    T, excess = len(responses), responses[:, None] - thresholds
    t, above = np.arange(T)[:, None, None], excess > 0
    count = np.maximum(above.sum(axis=0), 1)
    last_below = np.maximum.accumulate(np.where(above, -1, t))
    return [
        above.mean(axis=0),
        (above * excess).sum(axis=0) / count,
        (above * (t - t.mean()) / T).sum(axis=0) / count,
        (t - last_below).max(axis=0) / T,
    ]


def pool_images(
    images: np.ndarray,
    filters: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    floor: float,
    threshold: float,
) -> np.ndarray:
    """Image filters: in each cell, the mean excess of the responses and of their negatives."""
    patches = sliding_window_view(images, filters.shape[:3], axis=(1, 2, 3))[:, 0]
    patches = patches - patches.mean(axis=(3, 4, 5), keepdims=True)
    patches = patches / np.sqrt(patches.var(axis=(3, 4, 5), keepdims=True) + floor)
    responses = np.tensordot(patches, filters, 3)
    excess = np.maximum(np.concatenate([responses, -responses], axis=3) - threshold, 0)
    means = [
        [cell.mean(axis=(1, 2)) for cell in np.split(strip, column_edges[1:-1], axis=2)]
        for strip in np.split(excess, row_edges[1:-1], axis=1)
    ]
    return np.moveaxis(np.array(means), 2, 0)


def describe_cells(means: np.ndarray, cells: int, mirrored: bool, softness: float) -> np.ndarray:
    """Roots of `pool_images` on a coarser grid, over their root mean square in each cell."""
    n, fine = means.shape[:2]
    # The last three axes are the sign, a filter or its mirror image, and the pair.
    blocks = means.reshape(n, cells, fine // cells, cells, fine // cells, 2, 2, -1)
    roots = np.sqrt(blocks.mean(axis=(2, 4)))
    if mirrored:
        roots = (roots[..., 0, :] + np.flip(roots[..., 1, :], axis=2)) / 2
    roots = roots.reshape(n, cells, cells, -1)
    return (roots / np.sqrt((roots**2).mean(axis=3, keepdims=True) + softness)).reshape(n, -1)


def interval_forms(
    series: np.ndarray, lengths: np.ndarray, spectra: np.ndarray, points: int
) -> np.ndarray:
    """Each series, its slope, its curvature and its spectrum, amid `points` equal stretches."""

    def read(x: np.ndarray, shift: int = 0) -> np.ndarray:
        t = np.arange(1, 2 * points, 2) * x.shape[1] // (2 * points)
        return x.take(t + shift, axis=1, mode="clip")

    own = [A[:, :T] for A, T in zip(series, lengths)]
    return np.array(
        [
            [read(x), read(x, 2) - read(x, -2), read(x, 1) + read(x, -1) - 2 * read(x), read(S)]
            for x, S in zip(own, spectra)
        ]
    )


def interval_quantiles(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """``counts[d]`` quantiles of each interval of 1 / 2^d of a row, every second less its mean."""
    found, T = [], rows.shape[1]
    for depth, count in reversed(list(enumerate(counts))):
        size, q = T // 2**depth, np.arange(count)
        ranks = q * (size - 1) // (count - 1) if count > 1 else [size // 2]
        for start in *range(0, T, size), *range(size // 2, T - size, size):
            x = np.sort(rows[:, start : start + size])
            found.append(x[:, ranks] - q % 2 * x.mean(axis=1, keepdims=True))
    return np.hstack(found)


def rank_features(features: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Three polynomials of each feature's rank, which is the mean of its ramps."""
    middles, slopes = knots
    u = ((features[:, None] - middles) * slopes).clip(-1, 1).mean(axis=1)
    return np.stack((u, 0.8 * u**2, u * (u**2 - 0.7)), axis=1)


def city_block(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The L1 distances between `rows` (n, d) and the columns of `columns` (d, m)."""
    return abs(rows[:, :, None] - columns).sum(axis=1)


def add_products(features: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`scores` (n, K) plus those of `weights` (K, features)."""
    return scores + features.astype(float) @ weights.T


def neighbour_sums(lines: np.ndarray) -> np.ndarray:
    """(n, 2): the sums of squares and of neighbours' products, of lines less their means."""
    x = lines - lines.mean(axis=2, keepdims=True, dtype=float)
    return np.column_stack(((x**2).sum(axis=(1, 2)), (x[..., 1:] * x[..., :-1]).sum(axis=(1, 2))))


def log_normalisers(
    terms: np.ndarray, factors: np.ndarray, offsets: np.ndarray, s: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """``sum_i s_i log sum_k exp(z_ki)`` for the logits ``z = factors . terms + offsets``.

    Then its gradient and Hessian in `factors`, and the softmax.
    """
    z = np.tensordot(factors, terms, 1) + offsets
    normalisers = np.logaddexp.reduce(z)
    p = np.exp(z - normalisers)
    means = (p * terms).sum(axis=1)
    deviations = terms - means[:, None]
    return s @ normalisers, means @ s, np.einsum("cki,dki->cd", s * p * deviations, deviations), p


def out_of_bounds(A: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which samples have a NaN, or a value outside its row's interval."""
    low, high = bounds[:, :, None]
    return ~((low <= A) & (high >= A)).all(axis=(1, 2))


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
    while not _finished(objective, tol, max_iter):
        if K == 2:
            # Exact arithmetic keeps u_0 = u_1 up to sign, but rounding would drive them apart.
            u = u[[1, 1]]
        # 1. All v_k and c_k.
        Y = (signs[:, :, None] * _with_ones(np.einsum("ka,iab->ikb", u, A))).reshape(len(A), -1)
        x = _least_squares(Y, 1 + b, s, penalties[1], K)
        v = x[:, :-1]
        # 2. The margins.
        e = Y @ x.ravel() - 1 - b
        b = b + rho * (e + abs(e))
        # 3. All u_k and c_k.
        Y = (signs[:, :, None] * _with_ones(np.einsum("iab,kb->ika", A, v))).reshape(len(A), -1)
        x = _least_squares(Y, 1 + b, s, penalties[0], K)
        u, c = x[:, :-1], x[:, -1]
        # 4. The objective.
        e = Y @ x.ravel() - 1 - b
        objective.append(s @ e**2 + penalties[0] * np.sum(u**2) + penalties[1] * np.sum(v**2))
    return Model(np.einsum("ka,kb->kab", u, v), c, np.array(objective))


def _pairs(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample i with each other class k, and the signs that make g_y - g_k."""
    identity = np.eye(y.max() + 1)
    i, k = np.nonzero(1 - identity[y])
    return i, k, identity[y[i]] - identity[k]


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


def _with_ones(Z: np.ndarray) -> np.ndarray:
    return np.concatenate([Z, np.ones((*Z.shape[:-1], 1))], axis=-1)


def _finished(objective: list[float], tol: float, max_iter: int) -> bool:
    stalled = len(objective) > 1 and objective[-2] - objective[-1] <= tol * objective[-2]
    return stalled or len(objective) == max_iter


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
    i, j, signs = _pairs(y)
    w = weights[i, j]
    Y = (signs[:, :, None] * _with_ones(A.reshape(n, -1))[i, None]).reshape(len(i), -1)
    S = np.kron(smoother(d1, smoothing[0]), smoother(d2, smoothing[1]))
    P = alpha * np.kron(np.eye(K), np.pad(S, (0, 1)))

    def J(x: np.ndarray) -> float:
        return w @ np.maximum(1 - Y @ x, 0) ** 2 + x @ P @ x

    x = np.zeros(Y.shape[1])
    objective: list[float] = []
    while not _finished(objective, tol=1e-15, max_iter=1000):
        active = w * (Y @ x < 1)
        target = np.linalg.lstsq((Y.T * active) @ Y + P, Y.T @ active, rcond=1e-13)[0]
        x = min([x, *(x + 0.7**power * (target - x) for power in range(60))], key=J)
        objective.append(J(x))
    x = x.reshape(K, -1)
    return Model(x[:, :-1].reshape(K, d1, d2), x[:, -1], np.array(objective))


def bin_columns(table: np.ndarray, columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(features, n): how many of a feature's edges lie below the value in its column."""
    return (edges[:, None, :] < table.T[columns, :, None]).sum(axis=2)


def add_trees(
    bins: np.ndarray,
    sizes: np.ndarray,
    classes: np.ndarray,
    features: np.ndarray,
    rules: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """`scores` (K, n) plus the leaves that samples reach. Split s of a tree opens leaf s + 1."""
    scores, splits, outputs = scores.copy(), zip(features, rules.astype(int)), iter(leaves)
    for size, k in zip(sizes.astype(int), classes):
        reached = np.zeros(bins.shape[1], int)
        for s in range(size):
            feature, (parent, shift, limit) = next(splits)
            reached[(reached == parent) & ((bins[feature] + shift) % 256 > limit)] = s + 1
        scores[k] += np.array([next(outputs) for _ in range(size + 1)])[reached]
    return scores


def _mix(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """The sum over each row of a hash of each value and its place."""
    places = np.arange(rows.shape[1], dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return _mix(_mix((rows.astype(float) + 0.0).view(np.uint64) + places)).sum(axis=1)


def bends(series: np.ndarray) -> np.ndarray:
    """For series (n, lanes, steps): a hash of the rounded ratios of successive changes."""
    changes = np.diff(series.astype(float)).astype(np.float32)
    before, after = changes[..., :-1], changes[..., 1:]
    rounded = ((after / np.where(before == 0, 1, before)).view(np.uint32) + 0x2B67) >> 16
    symbols = np.where(after == 0, 2 * (before != 0), np.where(before == 0, 1, rounded))
    total = np.zeros_like(rounded[:, 0])
    for lane in symbols.astype(np.uint32).swapaxes(0, 1):
        total = total * np.uint32(0x01000193) + lane
    return total


def anchors(symbols: np.ndarray, span: int, shift: int) -> dict[int, int]:
    """{place: hash} for one row: of every `span` words in a row, the last with the least hash."""
    mixed, length = _mix(symbols.astype(np.uint64)).tolist(), -(-64 // shift)
    words = {}
    for t in range(length - 1, len(symbols)):
        if symbols[t] != symbols[t - 1]:
            rolling = sum(mixed[t - back] << (shift * back) for back in range(length)) % 2**64
            words[t] = int(_mix(np.array([rolling], np.uint64))[0])
    found = {}
    for start in range(length - 1, len(symbols) - span + 1):
        if inside := [t for t in reversed(range(start, start + span)) if t in words]:
            best = min(inside, key=words.__getitem__)
            found[best] = words[best]
    return found
