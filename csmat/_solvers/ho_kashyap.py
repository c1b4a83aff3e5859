"""Drives the Ho-Kashyap kernel, for one direct problem or for every pair of classes."""

from dataclasses import dataclass
from itertools import combinations, pairwise
from math import sqrt
from threading import Event

import numpy as np

from .._core import HoKashyap, count_votes
from .resources import Workers, require_memory

FLOPS_PER_CALL = 2e9  # the kernel returns to Python this often, for Ctrl-C and the progress bar
FLOPS_FOR_BLAS_THREADS = 2e9
MOMENT_BYTES = 2**28


@dataclass(frozen=True)
class Settings:
    """The penalty is row_penalty |u|^2 + column_penalty |v|^2. With no row penalty, u is 1."""

    row_penalty: float
    column_penalty: float
    rho: float
    b0: float
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Data:
    """Scaled samples (n, d1, d2) sorted by class: class k is starts[k]:starts[k + 1]."""

    samples: np.ndarray
    starts: np.ndarray
    weights: np.ndarray

    def class_means(self, weights: np.ndarray) -> np.ndarray:
        flat = self.samples.reshape(len(weights), -1)
        sums = [weights[low:high] @ flat[low:high] for low, high in pairwise(self.starts.tolist())]
        means = np.array(sums) / np.add.reduceat(weights, self.starts[:-1])[:, None]
        return means.reshape(-1, *self.samples.shape[1:])


@dataclass(frozen=True)
class Solution:
    """Scores u_k' A v_k + c_k: one per class, or a single one for two classes."""

    u: np.ndarray
    v: np.ndarray
    intercepts: np.ndarray
    objectives: np.ndarray
    converged: bool
    collapsed: bool


def check_size(n: int, shape: tuple[int, int], n_scores: int, largest_problem: int) -> None:
    """Refuse a fit whose copies and normal matrix would not fit."""
    d1, d2 = shape
    side = max(min(d1, largest_problem * d2), min(d2, largest_problem * d1)) + 1
    values = (n + largest_problem) * d1 * d2 + (n_scores * side) ** 2
    require_memory(
        8 * (values + n_scores * largest_problem * (side + 1)),
        f"The Ho-Kashyap solve for {n} samples of {d1} x {d2}",
        "Use MatrixClassifier, which reads the data in place.",
    )


def solve_direct(data: Data, means: np.ndarray, settings: Settings, workers: Workers) -> Solution:
    """All classes at once. `means` are the class means of the centred samples."""
    rows = np.arange(len(data.samples))
    workers.stage("iterations", settings.max_iter)
    if len(means) > 2:
        return _solve(data, rows, data.starts, _leading_vectors(means), settings, workers)
    # With two classes every iterate has u_0 v_0' = -u_1 v_1'. The single score g_1 - g_0, with
    # factors sqrt(2) u_1 and sqrt(2) v_1, has the same objective and half the unknowns.
    start = sqrt(2) * _leading_vectors(means[1:])
    half = _solve(data, rows, data.starts, start, settings, workers)
    signs = np.array([[-1.0], [1.0]])
    return Solution(
        half.u.repeat(2, axis=0) / sqrt(2),
        half.v * signs / sqrt(2),
        half.intercepts * signs[:, 0] / 2,
        half.objectives,
        half.converged,
        half.collapsed,
    )


def solve_pairs(
    data: Data, means: np.ndarray, settings: Settings, workers: Workers
) -> list[Solution]:
    """One score for each pair of classes i < j, positive for j."""
    members = [np.arange(low, high) for low, high in pairwise(data.starts.tolist())]
    pairs = list(combinations(range(len(members)), 2))
    n, d1, width = data.samples.shape
    basis = None
    if d1 == 1 and width > n and len(pairs) > 1:
        # Every pair lies in the span of all samples, where its own span is cheaper to find.
        basis, coordinates = np.linalg.qr(data.samples[:, 0].T)
        data = Data(np.ascontiguousarray(coordinates.T)[:, None], data.starts, data.weights)
    abandoned = Event()

    def solve(pair: tuple[int, int]) -> Solution:
        i, j = pair
        rows = np.concatenate((members[i], members[j]))
        starts = np.array([0, len(members[i]), len(rows)], np.intp)
        start = _leading_vectors((means[j] - means[i])[None])
        if len(pairs) == 1:
            return _solve(data, rows, starts, start, settings, workers)
        return _solve(data, rows, starts, start, settings, None, abandoned)

    workers.stage(*(("pairs", len(pairs)) if len(pairs) > 1 else ("iterations", settings.max_iter)))
    batch = max(len(pairs) // 32, 1)
    batches = [pairs[first : first + batch] for first in range(0, len(pairs), batch)]
    solutions: list[Solution] = []
    try:
        for solved in workers.map(lambda some: [solve(pair) for pair in some], batches):
            solutions += solved
            workers.advance(len(solved) * (len(pairs) > 1))
    finally:
        abandoned.set()
    if basis is None:
        return solutions
    vs = np.concatenate([solution.v for solution in solutions]) @ basis.T
    return [
        Solution(s.u, v[None], s.intercepts, s.objectives, s.converged, s.collapsed)
        for s, v in zip(solutions, vs)
    ]


def _leading_vectors(matrices: np.ndarray) -> np.ndarray:
    if matrices.shape[1] == 1:
        return np.ones((len(matrices), 1))
    return np.linalg.svd(matrices, full_matrices=False)[0][:, :, 0]


def _solve(
    data: Data,
    rows: np.ndarray,
    starts: np.ndarray,
    u: np.ndarray,
    settings: Settings,
    workers: Workers | None,
    abandoned: Event | None = None,
) -> Solution:
    samples, weights = data.samples, data.weights
    n, (d1, d2) = len(rows), samples.shape[1:]
    row_basis = column_basis = None
    # A factor lies in the span of the samples' columns (or rows), which may be the smaller space.
    if d1 > n * d2:
        row_basis, inner = np.linalg.qr(samples[rows].transpose(1, 0, 2).reshape(d1, -1))
        samples, u = inner.reshape(-1, n, d2).transpose(1, 0, 2), u @ row_basis
    elif d2 > n * d1:
        column_basis, inner = np.linalg.qr(samples[rows].reshape(-1, d2).T)
        samples = inner.T.reshape(n, d1, -1)
    if samples is not data.samples:
        samples, weights, rows = np.ascontiguousarray(samples), weights[rows], np.arange(n)

    use_moments, flops = _plan(n, samples.shape[1:], len(u), settings)
    if workers is not None and flops > FLOPS_FOR_BLAS_THREADS:
        workers.lend_to_blas()
    penalties = settings.row_penalty, settings.column_penalty
    kernel = HoKashyap(
        samples, rows, starts, weights, u, *penalties, settings.rho, settings.b0, use_moments
    )
    history, done, converged = [], 0, False
    while done < settings.max_iter and not converged:
        if abandoned is not None and abandoned.is_set():
            raise InterruptedError
        objectives = np.empty(min(int(FLOPS_PER_CALL / flops) + 1, settings.max_iter - done))
        try:
            steps, converged = kernel.run(objectives, settings.tol)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The least-squares step is singular to rounding, because r is negligible beside "
                "the size of the data. Raise r, or use scale=True."
            ) from None
        history.append(objectives[:steps])
        done += steps
        if workers is not None:
            workers.advance(steps, objectives[steps - 1])
    u, v, intercepts = kernel.result()
    return Solution(
        u if row_basis is None else u @ row_basis.T,
        v if column_basis is None else v @ column_basis.T,
        intercepts,
        np.concatenate(history),
        converged,
        collapsed=settings.row_penalty > 0 and kernel.signal < 1e-3,
    )


def _plan(n: int, shape: tuple[int, ...], n_scores: int, settings: Settings) -> tuple[bool, float]:
    """Whether second moments assemble the normal matrices faster, and an iteration's flops."""
    p, q = shape[0] + 1, shape[1] + 1
    sweep = 4.0 * n * n_scores * (p * q + 16) + 2e4
    if settings.row_penalty == 0:
        return False, sweep + 4 * q * q
    groups = 1 if n_scores == 1 else n_scores + 1
    from_samples = n * n_scores * (4 * p * q + 3 * (p * p + q * q) + 20 * (p + q))
    # Reading the moments is bound by memory, and taking them is spread over some 30 iterations.
    from_moments = (p * q) ** 2 * (24 * groups + n / 30)
    use_moments = from_moments < from_samples and 16 * groups * (p * q) ** 2 < MOMENT_BYTES
    solves = n_scores**3 * (p**3 + q**3) / 3
    return use_moments, sweep + solves + (from_moments if use_moments else from_samples)


def vote(pair_scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each class's wins among the pairs, plus its summed scores squashed below a third of a win."""
    totals = np.empty((len(pair_scores), len(present)))
    count_votes(pair_scores, present.view(np.uint8), totals)
    return totals
