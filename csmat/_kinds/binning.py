"""A table as trees see it: a byte for each feature of each sample, in arrays of (features, n).

Numbers are cut at edges. Categories are looked up, in tables that order them by their labels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.state import Section, State
from .._kernels.trees import bin_columns

GAP = 255
MOST_BINS = 254  # with the gap, LightGBM's limit for features of one byte
SIDE = (POOLED + 1) // 2  # an edge is the mean of this many values on each side of it
FINENESS = 1, 1.15, 1.3, 1.5, 1.75, 2, 2.5, 3, 4, 6
FEW_LEVELS = 20  # ordering so few categories by their own labels hardly overfits
INNER_FOLDS = 5
PRIOR_ROWS = 10  # imagined rows of average label, which steady a rare category's mean
LABEL_BINS = 32
MOST_TARGETS = 6  # orderings of one column; each costs as much as a column of numbers


def _tails_whole(values: Values) -> np.ndarray:
    table = values.numbers if values.untamed is None else values.untamed
    return table.astype(np.float32) if table.dtype == np.uint8 else table


def _thinned(counts: np.ndarray, bins: int) -> np.ndarray:
    """After which of the distinct values, with these counts, a bin should end."""
    # A common value fills one bin, and leaves the others to the rest.
    filled = np.minimum(counts, counts.sum() / bins).cumsum()
    # Bins narrow towards the tails, where rare classes tend to begin.
    scale = np.arcsin(np.sqrt(filled / filled[-1])) * (2 / np.pi)
    ends = np.empty(0, np.intp)
    # No value is split, so a finer grid may still fit. Rules often turn on one exact value.
    for fineness in FINENESS:
        finer = np.flatnonzero(np.diff(np.floor(scale * (bins - 1) * fineness), prepend=0))
        if len(finer) >= bins:
            break
        ends = finer
    return ends


def pooled_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Ascending edges that part the values into at most `bins`."""
    ordered = np.sort(values).astype(float)
    steps = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    steps = steps[(steps >= POOLED) & (steps <= len(ordered) - POOLED)]
    if len(steps) >= bins:
        steps = steps[_thinned(np.diff(steps, prepend=0), bins)]
    around = ordered[steps[:, None] + np.arange(-SIDE, SIDE)]
    return np.unique((around / (2 * SIDE)).sum(axis=1))


@dataclass(frozen=True)
class Cuts:
    """Features from columns of numbers. Short rows of `edges` end in the largest float."""

    columns: np.ndarray
    edges: np.ndarray
    gappy: np.ndarray  # elsewhere a gap counts as the typical value that fills it

    @classmethod
    def learn(cls, part: Part, values: Values, bins: int) -> "Cuts":
        table, columns = _tails_whole(values), np.flatnonzero(part.categories == 0)
        gaps = np.zeros(table.shape, bool) if values.gaps is None else values.gaps
        found = [pooled_edges(table[~gaps[:, column], column], bins) for column in columns]
        edges = np.full((len(found), max([1, *map(len, found)])), np.finfo(float).max)
        for row, own in zip(edges, found):
            row[: len(own)] = own
        gappy = part.gappy & (gaps.sum(axis=0) >= POOLED)
        return cls(columns.astype(np.int32), edges, gappy[columns])

    def __len__(self) -> int:
        return len(self.columns)

    def __call__(self, values: Values) -> np.ndarray:
        bins = np.empty((len(self), len(values)), np.uint8)
        bin_columns(_tails_whole(values), self.columns, self.edges, bins)
        if values.gaps is not None:
            bins[values.gaps.T[self.columns] & self.gappy[:, None]] = GAP
        return bins

    def select(self, kept: np.ndarray) -> "Cuts":
        return Cuts(self.columns[kept], self.edges[kept], self.gappy[kept])

    def state(self) -> State:
        return {"columns": self.columns, "edges": self.edges, "gappy": self.gappy}

    @classmethod
    def restore(cls, section: Section, part: Part) -> "Cuts":
        columns = _columns(section, part.categories == 0)
        edges = section.array("edges", np.float64, len(columns), None)
        section.require(0 < edges.shape[1] < MOST_BINS, "edges", "make bins that fit in a byte")
        section.require((edges[:, 1:] >= edges[:, :-1]).all(), "edges", "ascend")
        gappy = section.array("gappy", np.bool_, len(columns))
        return cls(columns, np.ascontiguousarray(edges), gappy)


def _columns(section: Section, suitable: np.ndarray) -> np.ndarray:
    columns = section.array("columns", np.int32, None)
    valid = np.isin(columns, np.flatnonzero(suitable)).all()
    section.require(valid, "columns", "be columns of the table, and of the right type")
    return columns


def levels(values: Values, columns: np.ndarray) -> np.ndarray:
    """(columns, n): 0 for a gap, and otherwise the category's code plus one."""
    found = values.numbers.T[columns].astype(np.int32) + 1
    if values.gaps is not None:
        found[values.gaps.T[columns]] = 0
    return found


@dataclass(frozen=True)
class Lookups:
    """Features from columns of categories: `bins` joins their tables, of `sizes` levels each."""

    columns: np.ndarray
    sizes: np.ndarray
    bins: np.ndarray

    @classmethod
    def of(cls, tables: list[tuple[int, np.ndarray]]) -> "Lookups":
        return cls(
            np.array([column for column, _ in tables], np.int32),
            np.array([len(table) for _, table in tables], np.intp),
            np.concatenate([np.empty(0, np.uint8), *(table for _, table in tables)]),
        )

    @cached_property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    def __call__(self, values: Values) -> np.ndarray:
        return self.bins[levels(values, self.columns) + self.starts[:, None]]

    def state(self) -> State:
        return {"columns": self.columns, "bins": self.bins}

    @classmethod
    def restore(cls, section: Section, part: Part) -> "Lookups":
        columns = _columns(section, part.categories > 0)
        sizes = part.categories[columns].astype(np.intp) + 1
        return cls(columns, sizes, section.array("bins", np.uint8, int(sizes.sum())))


def label_targets(n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """(orderings, K): the value of each class, by whose mean the categories are ordered."""
    if n_classes > MOST_TARGETS:
        return rng.normal(size=(MOST_TARGETS, n_classes))
    return np.eye(n_classes)[1:] if n_classes == 2 else np.eye(n_classes)


def category_features(
    level: np.ndarray, size: int, targets: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The features of one column: each a table of `size` bins, and the training samples' bins.

    `targets` is (orderings, n). Among many categories, a training sample gets the mean of other
    samples' targets (Micci-Barreca 2001), so that an identifier looks as useless as it is.
    """
    by_frequency = np.minimum(np.arange(size), MOST_BINS - 1).astype(np.uint8)
    if size <= 4:  # a gap, "other" and two categories leave little to order
        return [(by_frequency, by_frequency[level])]
    features = []
    cells = level + size * rng.integers(INNER_FOLDS, size=len(level))
    common = np.bincount(level, minlength=size) >= POOLED

    def totals(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(cells, amounts, INNER_FOLDS * size).reshape(INNER_FOLDS, size)

    masses = totals(weights)
    for target in targets:
        sums = totals(weights * (target - np.average(target, weights=weights))) * common
        means = sums.sum(axis=0) / (masses.sum(axis=0) + PRIOR_ROWS)
        if size <= FEW_LEVELS:
            table = np.unique(means, return_inverse=True)[1].astype(np.uint8)
            features.append((table, table[level]))
        else:
            others = (sums.sum(axis=0) - sums) / (masses.sum(axis=0) - masses + PRIOR_ROWS)
            edges = pooled_edges(others.ravel()[cells], LABEL_BINS)
            table, held_out = (np.searchsorted(edges, m).astype(np.uint8) for m in (means, others))
            features.append((table, held_out.ravel()[cells]))
    if size > FEW_LEVELS:
        features.append((by_frequency, by_frequency[level]))
    return features
