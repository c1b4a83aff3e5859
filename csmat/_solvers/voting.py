"""Predictions of a one-vs-one model, by a vote among its pairs of classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data.samples import linear_scores, refuse_non_finite, slices
from .._kernels.votes import add_votes
from .._runtime.threads import Workers

BLOCK_VALUES = 2**18  # in a block's samples and its scores for one group of pairs: a cache's worth
SMALL_PRODUCT = 2**18  # multiplications, which BLAS leaves to one thread anyway
GROUP_PAIRS = 512  # enough for GEMM to run at full speed


@dataclass(frozen=True)
class Pairs:
    """The flat weights and intercepts of each pair i < j, and which classes were trained."""

    weights: np.ndarray
    intercepts: np.ndarray
    present: np.ndarray

    def vote(self, samples: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Each class's wins, plus its summed scores squashed below a third; -1 if absent."""
        if len(samples) * self.weights.size < SMALL_PRODUCT:
            return self._vote_block(samples)
        # Long samples still come in blocks of some length, since each block reads all the weights.
        width = min(sum(self.weights.shape), 2 * GROUP_PAIRS)
        blocks = [samples[part] for part in slices(len(samples), width, BLOCK_VALUES)]
        with Workers(n_jobs) as workers:
            return np.concatenate(workers.gather(self._vote_block, blocks))

    def _vote_block(self, samples: np.ndarray) -> np.ndarray:
        shape = len(samples), len(self.present)
        wins, sums = np.zeros(shape), np.zeros(shape)
        for first, end, scores in self._scores(samples):
            add_votes(scores, first, end, self.present.view(np.uint8), wins, sums)
        if not np.isfinite(sums).all():
            refuse_non_finite(samples)
        return wins + sums / (3 * (np.abs(sums) + 1)) - ~self.present

    def _scores(self, samples: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """Groups of pairs, each those with first <= i < end, and their scores."""
        last = len(self.present) - 1
        if len(self.weights) <= GROUP_PAIRS:
            yield 0, last, linear_scores(samples, self.weights, self.intercepts, 1)
            return
        rows = np.ascontiguousarray(samples, np.float64).reshape(len(samples), -1)
        first = low = high = 0
        for i in range(last):
            high += last - i
            if high - low >= GROUP_PAIRS or i + 1 == last:
                with np.errstate(all="ignore"):  # the sums show any NaN or infinity
                    scores = rows @ self.weights[low:high].T
                scores += self.intercepts[low:high]
                yield first, i + 1, scores
                first, low = i + 1, high
