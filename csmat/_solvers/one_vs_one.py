"""A two-class Ho-Kashyap problem for every pair of classes."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from .._runtime.threads import Workers
from .ho_kashyap import (
    Iteration,
    Solution,
    SortedSamples,
    leading_vectors,
    solve_alone,
    solve_batch,
)
from .spans import span_of

BATCH_VALUES = 2**17  # in the samples of the pairs that one thread takes at a time
THREADED_VALUES = 2**14  # in all pairs; fewer are solved before a thread has started


def solve_pairs(
    data: SortedSamples, means: np.ndarray, iteration: Iteration, workers: Workers
) -> Solution:
    """One score for each pair of classes i < j, positive for j."""
    if len(means) == 2:
        return solve_alone(data, leading_vectors(means[1:] - means[:1]), iteration, workers)
    n, d1, width = data.samples.shape
    span = None
    if d1 == 1 and width > n:
        # Every pair lies in the span of all samples, where its own span is cheaper to find.
        span = span_of(data.samples[None, :, 0], workers, workers.poll)
        data = SortedSamples(span.coordinates[0, :, None], data.starts, data.weights)
    members = [np.arange(low, high, dtype=np.intp) for low, high in pairwise(data.starts.tolist())]
    pairs = np.array(list(combinations(range(len(members)), 2)))
    sizes = np.diff(data.starts)[pairs]

    def solve(batch: list[int]) -> Solution:
        first, second = pairs[batch].T
        rows = np.concatenate([members[k] for k in pairs[batch].flat]).reshape(len(batch), -1)
        starts = np.zeros((len(batch), 3), np.intp)
        starts[:, 1:] = sizes[batch].cumsum(axis=1)
        u = leading_vectors(means[second] - means[first]) if d1 > 1 else np.ones((len(batch), 1))
        solved = solve_batch(data, rows, starts, u[:, None], iteration, None, workers.poll)
        return solved if span is None else replace(solved, v=span.expand(solved.v[None])[0])

    workers.stage("pairs", len(pairs))
    batches = _batches(sizes.sum(axis=1).tolist(), data.samples[0].size)
    worth_threads = sizes.sum() * data.samples[0].size > THREADED_VALUES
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
