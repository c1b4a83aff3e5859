"""Samples that are wild throughout, such as a frame of fill values, which ruin a linear fit.

A sample's *distance* is how many spreads from the median three quarters of its cells lie. Heavy
tails thin out gradually, so only samples beyond a wide gap in those distances count as wild.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from .._runtime.threads import Workers
from .._runtime.warnings import listed, warn
from .samples import GOLDEN_RATIO, SLICE_VALUES
from .sources import Remote

FEWEST_SAMPLES = 10  # fewer do not show what is ordinary
DRAWN_SAMPLES, DRAWN_CELLS = 128, 32  # enough for medians, and cheap beside the smallest fit
JUDGED_CELLS = 12  # of each sample
ORDINARY_DISTANCE = 5.0  # 3.4 standard deviations of normal data
GAP = 10.0  # the least ratio between the nearest wild sample and the farthest other one
LONE_CELL_GAP = 1000.0  # one cell's tail has wider gaps than the tail of several at once
LARGEST_SHARE = 0.25  # more are a population of their own
BLOCK = 2**13  # samples, whose cells stay in the cache

_PLACES = np.arange(1, DRAWN_CELLS + 1) * GOLDEN_RATIO % 1


@dataclass(frozen=True)
class _Cells:
    """Some cells of a sample, each with its median and its median nonzero deviation from that."""

    rows: np.ndarray
    columns: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray

    @staticmethod
    def of(values: np.ndarray, shape: tuple[int, ...]) -> "_Cells":
        """From what `_drawn_cells` read in samples of this shape."""
        (rows, columns), count = _places(shape), values.shape[1]
        values.sort()
        medians = values[:, count // 2]
        deviations = np.abs(values - medians[:, None])
        deviations.sort()
        varying = (deviations > 0).sum(axis=1)
        # In a cell that is mostly constant, the wild samples themselves would set the spread.
        kept = (2 * varying > varying.max()).nonzero()[0][:JUDGED_CELLS]
        spreads = deviations[kept, count - 1 - varying[kept] // 2]
        return _Cells(rows[kept], columns[kept], medians[kept], spreads)

    def suspects(self, block: np.ndarray) -> np.ndarray:
        """The samples that may be beyond the ordinary distance, told from a few of their cells."""
        few = slice(len(self.rows) // 4 + 1)  # if all of these are near, so is the sample
        deviations = np.abs(block[:, self.rows[few], self.columns[few]] - self.medians[few])
        return (deviations > ORDINARY_DISTANCE * self.spreads[few]).any(axis=1).nonzero()[0]

    def distances(self, samples: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        values = samples[chosen[:, None], self.rows, self.columns]
        return np.sort(np.abs(values - self.medians) / self.spreads)[:, len(self.rows) // 4]

    def far(self, samples: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples with weight that lie beyond the ordinary distance, and their distances."""
        found = [(np.empty(0, np.intp), np.empty(0))]
        for first in range(0, len(samples) if len(self.rows) else 0, BLOCK):
            suspects = first + self.suspects(samples[first : first + BLOCK])
            if len(suspects):
                distances = self.distances(samples, suspects)
                far = (distances > ORDINARY_DISTANCE) & (distances < np.inf)
                far &= weights[suspects] > 0
                found.append((suspects[far], distances[far]))
        far, distances = map(np.concatenate, zip(*found))
        return far, distances

    def beyond_a_gap(self, distances: np.ndarray) -> np.ndarray:
        """Which of the far samples lie beyond the first wide gap in their distances."""
        ladder = np.sort(np.append(distances, ORDINARY_DISTANCE))
        # The farther a tail has already reached, the wider its own gaps are.
        gaps = np.maximum(ladder[:-1], max(GAP, LONE_CELL_GAP ** (1 / len(self.rows))))
        beyond = ladder[1:][ladder[1:] > gaps * ladder[:-1]]
        return distances >= beyond.min(initial=np.inf)


def _places(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    size = shape[0] * shape[1]
    cells = np.arange(size) if size <= DRAWN_CELLS else (_PLACES * size).astype(np.intp)
    return np.divmod(cells, shape[1])


def _drawn_cells(samples: np.ndarray, weights: np.ndarray, n_weighted: int) -> np.ndarray:
    """(cells, samples): these samples' part of an even draw from all `n_weighted` with weight."""
    drawn = weights.nonzero()[0][:: n_weighted // DRAWN_SAMPLES + 1]
    rows, columns = _places(samples.shape[1:])
    return samples[drawn, rows[:, None], columns[:, None]].astype(np.float64)


def _strays(codes: np.ndarray, weights: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Which of the samples beyond the gap, given by class and weight, are few enough to be wild."""
    few = (2 * np.bincount(codes, weights, len(class_sizes)) <= class_sizes)[codes]
    return few & (weights[few].sum() <= LARGEST_SHARE * class_sizes.sum())


def without_wild(
    samples: np.ndarray, weights: np.ndarray, codes: np.ndarray | None = None
) -> np.ndarray:
    """The weights of samples (n, d1, d2), with zero for the wild ones; `weights` itself if none is.

    With the class `codes`, a class that lies mostly out there keeps its samples. Only a few cells
    of each sample are read. The caller warns, through `warn_of_wild`.
    """
    n_weighted = int(np.count_nonzero(weights))
    if n_weighted < FEWEST_SAMPLES:
        return weights
    with np.errstate(all="ignore"):  # NaN and infinity are for the caller to refuse
        cells = _Cells.of(_drawn_cells(samples, weights, n_weighted), samples.shape[1:])
        wild, distances = cells.far(samples, weights)
        wild = wild[cells.beyond_a_gap(distances)] if len(wild) else wild
    if len(wild):
        codes = np.zeros(len(weights), np.intp) if codes is None else codes
        wild = wild[_strays(codes[wild], weights[wild], np.bincount(codes, weights))]
    if not len(wild):
        return weights
    weights = weights.copy()
    weights[wild] = 0
    return weights


def without_wild_in(X: Remote, weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`without_wild` for samples that lie elsewhere. It warns of those that it finds."""
    rows = weights.nonzero()[0]

    def total(call: Callable) -> list:
        columns = rows, codes[rows], weights[rows]
        block = max(SLICE_VALUES // prod(X.shape[1:]), 1)
        return X.source.total(call, rows, *columns, block=block, workers=Workers(1))

    shape = X.shape[1], prod(X.shape[2:])
    wild = wild_in_passes(total, shape, np.bincount(codes, weights), len(rows))
    warn_of_wild(wild)
    weights = weights.copy()
    weights[wild] = 0
    return weights


def wild_in_passes(
    total: Callable[[Callable], list],
    shape: tuple[int, ...],
    class_sizes: np.ndarray,
    n_weighted: int,
) -> np.ndarray:
    """The numbers of the wild samples, in data that lies elsewhere.

    total(call) joins the lists call(samples, their numbers, codes, weights) of all blocks.
    """
    if n_weighted < FEWEST_SAMPLES:
        return np.empty(0, np.intp)
    with np.errstate(all="ignore"):
        cells = _Cells.of(np.hstack(total(partial(_draw_block, shape, n_weighted))), shape)
    found = total(partial(_far_in_block, shape, cells))
    rows, codes, weights, distances = map(np.concatenate, zip(*found))
    if not len(rows):
        return rows
    beyond = cells.beyond_a_gap(distances)
    return np.sort(rows[beyond][_strays(codes[beyond], weights[beyond], class_sizes)])


def _draw_block(shape: tuple, n_weighted: int, samples: np.ndarray, *columns: np.ndarray) -> list:
    return [_drawn_cells(samples.reshape(-1, *shape), columns[-1], n_weighted)]


def _far_in_block(shape: tuple, cells: _Cells, samples: np.ndarray, *columns: np.ndarray) -> list:
    with np.errstate(all="ignore"):
        far, distances = cells.far(samples.reshape(-1, *shape), columns[-1])
    return [(*(column[far] for column in columns), distances)]


def warn_of_wild(rows: np.ndarray) -> None:
    """Tell the user which samples were left out, if any."""
    if len(rows):
        warn(
            f"The fit leaves out {len(rows)} wild sample(s), at index {listed(rows.tolist())} of "
            "X: most of their values lie far outside those of all others, as fill values or wrong "
            "units do. Correct them, or give them a sample_weight of zero."
        )
