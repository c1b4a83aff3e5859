"""Drives the Ho-Kashyap kernel, for one direct problem or for every pair of classes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from math import comb, sqrt

import numpy as np

from .._core import TILES_PAY, HoKashyap, count_votes, run
from .._kernels.linalg import leading_eigenvectors
from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .spans import span_of

FLOPS_PER_CALL = 2e9  # the kernel returns this often, for the progress bar
FLOPS_FOR_BLAS_THREADS = 2e9
HOPELESS_FLOPS = 1e12  # in one iteration of hundreds
MOMENT_BYTES = 2**28
BATCH_VALUES = 2**17  # in the samples of the pairs that one thread takes at a time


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
    """Scores u_k' A v_k + c_k: one per class, or one for each two-class problem."""

    u: np.ndarray
    v: np.ndarray
    intercepts: np.ndarray
    objectives: list[np.ndarray]  # per problem
    converged: bool  # all problems
    collapsed: int  # how many


def check_size(counts: np.ndarray, shape: tuple[int, int], settings: Settings, pairs: bool) -> None:
    """Refuse a fit, to classes of these sizes, that would not fit in memory or never end."""
    (d1, d2), n_classes, n = shape, len(counts), int(counts.sum())
    if pairs:
        n_scores, largest, n_models = 1, int(np.sort(counts)[-2:].sum()), comb(n_classes, 2)
    else:
        n_scores, largest, n_models = n_classes if n_classes > 2 else 1, n, n_classes
    p, q = min(d1, largest * d2) + 1, min(d2, largest * d1) + 1
    side = max(p, q)
    values = (n + largest + 2 * n_models) * d1 * d2 + (n_scores * side) ** 2
    what = f"The Ho-Kashyap solve for {n} samples of {d1} x {d2} in {n_classes} classes"
    way_out = "Use MatrixClassifier, which reads the data in place and forms no such system."
    require_memory(8 * (values + n_scores * largest * (side + 3)), what, way_out)
    if settings.row_penalty > 0 and n_scores**3 * (p**3 + q**3) / 3 > HOPELESS_FLOPS:
        raise ValueError(
            f"{what} would factor a matrix of order {n_scores * side:,} in every iteration, "
            f"which takes hours in all. {way_out}"
        )


def solve_direct(data: Data, means: np.ndarray, settings: Settings, workers: Workers) -> Solution:
    """All classes at once. `means` are the class means of the centred samples."""
    if len(means) > 2:
        return _solve_alone(data, _leading_vectors(means), settings, workers)
    # With two classes every iterate has u_0 v_0' = -u_1 v_1'. The single score g_1 - g_0, with
    # factors sqrt(2) u_1 and sqrt(2) v_1, has the same objective and half the unknowns.
    half = _solve_alone(data, sqrt(2) * _leading_vectors(means[1:]), settings, workers)
    return Solution(
        half.u * np.array([[sqrt(0.5)], [sqrt(0.5)]]),
        half.v * np.array([[-sqrt(0.5)], [sqrt(0.5)]]),
        half.intercepts * np.array([-0.5, 0.5]),
        half.objectives,
        half.converged,
        half.collapsed,
    )


def solve_pairs(data: Data, means: np.ndarray, settings: Settings, workers: Workers) -> Solution:
    """One score for each pair of classes i < j, positive for j."""
    if len(means) == 2:
        return _solve_alone(data, _leading_vectors(means[1:] - means[:1]), settings, workers)
    n, d1, width = data.samples.shape
    span = None
    if d1 == 1 and width > n:
        # Every pair lies in the span of all samples, where its own span is cheaper to find.
        span = span_of(data.samples[None, :, 0], None, workers.poll)
        data = Data(span.coordinates[0, :, None], data.starts, data.weights)
    members = [np.arange(low, high) for low, high in pairwise(data.starts.tolist())]
    pairs = np.array(list(combinations(range(len(members)), 2)))
    sizes = np.diff(data.starts)[pairs]

    def solve(batch: list[int]) -> Solution:
        first, second = pairs[batch].T
        rows = np.concatenate([members[k] for k in pairs[batch].flat]).reshape(len(batch), -1)
        starts = np.zeros((len(batch), 3), np.intp)
        starts[:, 1:] = sizes[batch].cumsum(axis=1)
        u = _leading_vectors(means[second] - means[first]) if d1 > 1 else np.ones((len(batch), 1))
        solved = _solve(data, rows, starts, u[:, None], settings, None, workers.poll)
        return solved if span is None else replace(solved, v=span.expand(solved.v[None])[0])

    workers.stage("pairs", len(pairs))
    batches = _batches(sizes.sum(axis=1).tolist(), data.samples[0].size)
    worth_threads = sizes.sum() * data.samples[0].size > BATCH_VALUES // 8
    parts = []
    for part in workers.map(solve, batches) if worth_threads else map(solve, batches):
        parts.append(part)
        workers.advance(len(part.u))
    order = np.concatenate(batches).argsort()
    objectives = [history for part in parts for history in part.objectives]
    return Solution(
        np.concatenate([part.u for part in parts])[order],
        np.concatenate([part.v for part in parts])[order],
        np.concatenate([part.intercepts for part in parts])[order],
        [objectives[at] for at in order],
        all(part.converged for part in parts),
        sum(part.collapsed for part in parts),
    )


def _batches(sizes: list[int], width: int) -> list[list[int]]:
    """The problems' indices, in batches with equal numbers of samples."""
    by_size = defaultdict(list)
    for at, size in enumerate(sizes):
        by_size[size].append(at)
    batches = []
    for size, group in by_size.items():
        most = max(BATCH_VALUES // (size * width), 1)
        batches += [group[first : first + most] for first in range(0, len(group), most)]
    return batches


def _leading_vectors(matrices: np.ndarray) -> np.ndarray:
    """Each matrix's leading left singular vector."""
    (count, d1, d2), transposed = matrices.shape, matrices.swapaxes(1, 2)
    if d1 == 1:
        return np.ones((count, 1))
    if d1 <= d2:
        return leading_eigenvectors(matrices @ transposed)
    if d2 > 1:
        matrices = matrices @ leading_eigenvectors(transposed @ matrices)[:, :, None]
    norms = np.hypot.reduce(matrices[:, :, 0], axis=1, keepdims=True)
    if norms.all():
        return matrices[:, :, 0] / norms
    # Any vector will do for a matrix of zeros.
    return np.where(norms > 0, matrices[:, :, 0], np.arange(d1) == 0) / np.where(
        norms > 0, norms, 1
    )


def _solve_alone(data: Data, u: np.ndarray, settings: Settings, workers: Workers) -> Solution:
    workers.stage("iterations", settings.max_iter)
    rows = np.arange(len(data.samples))
    return _solve(data, rows[None], data.starts[None], u[None], settings, workers, workers.poll)


def _solve(
    data: Data,
    rows: np.ndarray,
    starts: np.ndarray,
    u: np.ndarray,
    settings: Settings,
    workers: Workers | None,
    poll: Callable[[], None],
) -> Solution:
    """A batch of problems, one along the first axis of `rows`, `starts` and `u`."""
    samples, weights = data.samples, data.weights
    (count, n), (d1, d2) = rows.shape, samples.shape[1:]
    row_span = column_span = None
    # A factor lies in the span of the samples' columns (or rows), which may be the smaller space.
    if d1 > n * d2:
        row_span = span_of(samples[rows].swapaxes(2, 3).reshape(count, -1, d1), workers, poll)
        samples = row_span.coordinates.reshape(count * n, d2, -1).swapaxes(1, 2)
        u = row_span.reduce(u)
    elif d2 > n * d1:
        column_span = span_of(samples[rows].reshape(count, -1, d2), workers, poll)
        samples = column_span.coordinates.reshape(count * n, d1, -1)
    if samples is not data.samples:
        samples, weights = np.ascontiguousarray(samples), weights[rows.ravel()]
        rows, (d1, d2) = np.arange(count * n).reshape(count, n), samples.shape[1:]

    use_moments, flops = _plan(n, (d1, d2), u.shape[1], settings)
    if workers is not None and flops > FLOPS_FOR_BLAS_THREADS:
        workers.lend_to_blas()
    shared = settings.row_penalty, settings.column_penalty, settings.rho, settings.b0
    kernels = [
        HoKashyap(samples, rows[i], starts[i], weights, u[i], *shared, use_moments, TILES_PAY, poll)
        for i in range(count)
    ]
    objectives = _iterate(kernels, int(FLOPS_PER_CALL / flops / count) + 1, settings, workers)
    solved = np.empty((*u.shape[:2], d1 + d2 + 1))
    for i, kernel in enumerate(kernels):
        kernel.write_solution(solved[i])
    u, v = solved[..., :d1], solved[..., d1:-1]
    u = u if row_span is None else row_span.expand(u)
    v = v if column_span is None else column_span.expand(v)
    return Solution(
        u.reshape(-1, u.shape[2]),
        v.reshape(-1, v.shape[2]),
        solved[..., -1].ravel(),
        objectives,
        all(kernel.converged for kernel in kernels),
        sum(kernel.signal < 1e-3 for kernel in kernels) if settings.row_penalty > 0 else 0,
    )


def _iterate(
    kernels: list[HoKashyap], steps_per_call: int, settings: Settings, workers: Workers | None
) -> list[np.ndarray]:
    """Run the kernels to their end. Returns the objectives of each."""
    histories: list[list[np.ndarray]] = [[] for _ in kernels]
    for done in range(0, settings.max_iter, steps_per_call):
        objectives = np.empty((len(kernels), min(steps_per_call, settings.max_iter - done)))
        try:
            run(kernels, objectives, settings.tol)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The least-squares step is singular to rounding, because r is negligible beside "
                "the size of the data. Raise r, or use scale=True."
            ) from None
        for i, kernel in enumerate(kernels):
            histories[i].append(objectives[i, : kernel.steps])
        if workers is not None:
            workers.advance(kernels[0].steps, histories[0][-1][-1])
        if all(kernel.converged for kernel in kernels):
            break
    return [np.concatenate(history) for history in histories]


def _plan(n: int, shape: tuple[int, ...], n_scores: int, settings: Settings) -> tuple[bool, float]:
    """Whether second moments assemble the normal matrices faster, and an iteration's flops."""
    p, q = shape[0] + 1, shape[1] + 1
    sweep = 4.0 * n * n_scores * (p * q + 16) + 2e4
    if settings.row_penalty == 0:
        return False, sweep + 4 * q * q
    groups = 1 if n_scores == 1 else n_scores + 1
    from_samples = n * n_scores * (4 * p * q + 3 * (p * p + q * q) + 20 * (p + q))
    # Reading the moments is bound by memory, and taking them is spread over some 30 iterations.
    from_moments = (p * q) ** 2 * (32 * groups + n / 30)
    use_moments = from_moments < from_samples and 16 * groups * (p * q) ** 2 < MOMENT_BYTES
    solves = n_scores**3 * (p**3 + q**3) / 3
    return use_moments, sweep + solves + (from_moments if use_moments else from_samples)


def vote(pair_scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each class's wins among the pairs, plus its summed scores squashed below a third of a win."""
    totals = np.empty((len(pair_scores), len(present)))
    count_votes(pair_scores, present.view(np.uint8), totals)
    return totals
