"""Drives the Ho-Kashyap kernel, for one problem or a batch of small ones."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from math import comb, sqrt

import numpy as np

from .._core import HoKashyap, run
from .._kernels.design import Design, Flat, Projected
from .._kernels.linalg import leading_eigenvectors
from .._kernels.second_moments import SecondMoments
from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .spans import span_of

FLOPS_PER_CALL = 2e9  # the kernel returns this often, for the progress bar
FLOPS_FOR_BLAS_THREADS = 2e9  # in one iteration; smaller products lose by being split
HOPELESS_FLOPS = 1e12  # in one iteration of hundreds
MOMENT_BYTES = 2**28  # second moments are a shortcut, and not worth more memory than this
COLLAPSED_SIGNAL = 1e-3  # the scores' covariance with targets of about 1


@dataclass(frozen=True)
class Iteration:
    """The penalty is row_penalty |u|^2 + column_penalty |v|^2. With no row penalty, u is 1."""

    row_penalty: float
    column_penalty: float
    rho: float
    b0: float
    tol: float
    max_iter: int

    @property
    def bilinear(self) -> bool:
        return self.row_penalty > 0


@dataclass(frozen=True)
class SortedSamples:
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


def refuse_hopeless(
    counts: np.ndarray, shape: tuple[int, int], iteration: Iteration, pairs: bool
) -> None:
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
    if iteration.bilinear and n_scores**3 * (p**3 + q**3) / 3 > HOPELESS_FLOPS:
        raise ValueError(
            f"{what} would factor a matrix of order {n_scores * side:,} in every iteration, "
            f"which takes hours in all. {way_out}"
        )


def solve_direct(
    data: SortedSamples, means: np.ndarray, iteration: Iteration, workers: Workers
) -> Solution:
    """All classes at once. `means` are the class means of the centred samples."""
    if len(means) > 2:
        return solve_alone(data, leading_vectors(means), iteration, workers)
    # With two classes every iterate has u_0 v_0' = -u_1 v_1'. The single score g_1 - g_0, with
    # factors sqrt(2) u_1 and sqrt(2) v_1, has the same objective and half the unknowns.
    half = solve_alone(data, sqrt(2) * leading_vectors(means[1:]), iteration, workers)
    return Solution(
        half.u * np.array([[sqrt(0.5)], [sqrt(0.5)]]),
        half.v * np.array([[-sqrt(0.5)], [sqrt(0.5)]]),
        half.intercepts * np.array([-0.5, 0.5]),
        half.objectives,
        half.converged,
        half.collapsed,
    )


def leading_vectors(matrices: np.ndarray) -> np.ndarray:
    """Each matrix's leading left singular vector."""
    (count, d1, d2), transposed = matrices.shape, matrices.swapaxes(1, 2)
    if d1 == 1:
        return np.ones((count, 1))
    if d1 <= d2:
        return leading_eigenvectors(matrices @ transposed)
    if d2 > 1:
        matrices = matrices @ leading_eigenvectors(transposed @ matrices)[:, :, None]
    norms = np.hypot.reduce(matrices[:, :, 0], axis=1, keepdims=True)
    vectors = np.zeros((count, d1))
    vectors[:, 0] = 1  # any vector will do for a matrix of zeros
    return np.divide(matrices[:, :, 0], norms, out=vectors, where=norms > 0)


def solve_alone(
    data: SortedSamples, u: np.ndarray, iteration: Iteration, workers: Workers
) -> Solution:
    """One problem on all the samples, from the row factors `u`."""
    workers.stage("iterations", iteration.max_iter)
    rows = np.arange(len(data.samples), dtype=np.intp)
    return solve_batch(
        data, rows[None], data.starts[None], u[None], iteration, workers, workers.poll
    )


def solve_batch(
    data: SortedSamples,
    rows: np.ndarray,
    starts: np.ndarray,
    u: np.ndarray,
    iteration: Iteration,
    workers: Workers | None,
    poll: Callable[[], None],
) -> Solution:
    """A batch of problems, one along the first axis of `rows`, `starts` and `u`."""
    (count, n), (d1, d2) = rows.shape, data.samples.shape[1:]
    samples, weights = data.samples, data.weights
    row_span = column_span = None
    # A factor lies in the span of the samples' columns (or rows), which may be the smaller space.
    if d1 > n * d2:
        columns = _take(samples, rows).swapaxes(1, 2)
        row_span = span_of(columns.reshape(count, -1, d1), workers, poll)
        samples = row_span.coordinates.reshape(count * n, d2, -1).swapaxes(1, 2)
        u = row_span.reduce(u)
    elif d2 > n * d1:
        column_span = span_of(_take(samples, rows).reshape(count, -1, d2), workers, poll)
        samples = column_span.coordinates.reshape(count * n, d1, -1)
    if row_span or column_span:
        samples, weights = np.ascontiguousarray(samples), weights[rows.ravel()]
        rows, (d1, d2) = np.arange(count * n, dtype=np.intp).reshape(count, n), samples.shape[1:]

    design, flops = _plan(n, (d1, d2), u.shape[1], iteration)
    shared = iteration.row_penalty, iteration.column_penalty, iteration.rho, iteration.b0
    kernels = [
        HoKashyap(design(samples, weights, rows[i], starts[i], poll), u[i], *shared)
        for i in range(count)
    ]
    with workers.lent_to_blas() if workers and flops > FLOPS_FOR_BLAS_THREADS else nullcontext():
        objectives = _iterate(kernels, int(FLOPS_PER_CALL / flops / count) + 1, iteration, workers)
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
        sum(iteration.bilinear and kernel.signal < COLLAPSED_SIGNAL for kernel in kernels),
    )


def _take(samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The samples of each problem in turn. One problem on all of them needs no copy."""
    return samples if rows.shape == (1, len(samples)) else samples[rows.ravel()]


def _iterate(
    kernels: list[HoKashyap], steps_per_call: int, iteration: Iteration, workers: Workers | None
) -> list[np.ndarray]:
    """Run the kernels to their end. Returns the objectives of each."""
    histories: list[list[np.ndarray]] = [[] for _ in kernels]
    for done in range(0, iteration.max_iter, steps_per_call):
        objectives = np.empty((len(kernels), min(steps_per_call, iteration.max_iter - done)))
        try:
            run(kernels, objectives, iteration.tol)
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


def _plan(
    n: int, shape: tuple[int, ...], n_scores: int, iteration: Iteration
) -> tuple[type[Design], float]:
    """The design that assembles the normal matrices fastest, and an iteration's flops.

    Beside the products' own flops, the constants price calls and passes over memory, as measured.
    """
    p, q = shape[0] + 1, shape[1] + 1
    sweep = 4.0 * n * n_scores * (p * q + 16) + 2e4
    if not iteration.bilinear:
        return Flat, sweep + 4 * q * q
    groups = 1 if n_scores == 1 else n_scores + 1
    from_samples = n * n_scores * (4 * p * q + 3 * (p * p + q * q) + 20 * (p + q))
    # Reading the moments is bound by memory, and taking them is spread over some 30 iterations.
    from_moments = (p * q) ** 2 * (32 * groups + n / 30)
    solves = n_scores**3 * (p**3 + q**3) / 3
    if from_moments < from_samples and 16 * groups * (p * q) ** 2 < MOMENT_BYTES:
        return SecondMoments, sweep + solves + from_moments
    return Projected, sweep + solves + from_samples
