"""Samples that must share a fold: copies, and overlapping windows of one recording.

Apart, one would be validated by a model that has already seen it, and the model would be too sure.
"""

from collections.abc import Sequence
from functools import partial
from math import isqrt, prod

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._data.parts import Part, Values
from .._data.sources import Source, in_sequence
from .._kernels.links import fingerprints
from .._runtime.threads import Workers
from .overlaps import BLOCK_VALUES, NO_LINKS, Axis, Links

PROBED = 1000  # with more samples, a draw first shows whether there are windows at all
PROBE_FACTOR = 16  # a draw of 16 sqrt(n) holds some 250 pairs of neighbouring windows
DISCRETE_WIDTH = 256  # wider samples do not repeat by chance
COMPARED = 200  # distinct samples, from which the chance of a repeat is estimated
NATURAL_REPEATS = 0.2  # of a sample, expected by chance: from here on, repeats are not copies
COMMON = 10  # so many equal samples with several labels are a common case, not copies of one
MOST_OF_A_CLASS = 0.6  # a recording that holds more would leave its fold too little to train on
BLOCKS = 5  # into which such a recording is cut: one for each fold


def related(
    parts: Sequence[Part],
    sources: Sequence[Source],
    rows: np.ndarray,
    codes: np.ndarray,
    workers: Workers,
) -> np.ndarray | None:
    """A group number for each of `rows`, or None if all stand alone. `codes` follow `rows`.

    Every row of every part is read, so whatever `Part.read` refuses is refused here.
    """
    prints, overlaps = np.zeros(len(rows), np.uint64), [NO_LINKS]
    for part, source in zip(parts, sources):
        own, found = _scan(part, _likely_axes(part, source, rows, workers), source, rows, workers)
        prints = prints * np.uint64(3) + own
        overlaps += found
    links = np.hstack([*overlaps, _copies(prints, parts, sources, rows, codes)])
    if not links.size:
        return None
    groups, starts = _recordings(links, len(rows))
    groups = _cut(groups, starts, codes)
    # Where the groups leave nothing to validate, the samples have to stand for themselves.
    classes = np.unique(codes * len(rows) + groups) // len(rows)
    return groups if (np.bincount(classes) > 1).sum() > 1 else None


def _likely_axes(part: Part, source: Source, rows: np.ndarray, workers: Workers) -> list[Axis]:
    axes, size = Axis.all_of(part), PROBE_FACTOR * isqrt(len(rows))
    if not axes or len(rows) <= PROBED:
        return axes
    drawn = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    _, links = _scan(part, axes, source, drawn, workers)
    return [axis for axis, found in zip(axes, links) if found.size]


def _scan(
    part: Part, axes: list[Axis], source: Source, rows: np.ndarray, workers: Workers
) -> tuple[np.ndarray, list[Links]]:
    """The samples' fingerprints, and their overlaps along each axis."""
    block = max(BLOCK_VALUES // prod(part.shape), 1)
    call = partial(_hash_block, part, axes)
    blocks = source.total(call, rows, np.arange(len(rows)), block=block, workers=workers)
    _, prints, *anchors = zip(*in_sequence(blocks))
    links = []
    for axis, found in zip(axes, anchors):
        hashes, places = map(np.concatenate, zip(*found))
        links.append(axis.links((hashes, places), source, rows, workers))
    return np.concatenate(prints), links


def _hash_block(
    part: Part, axes: list[Axis], raw: np.ndarray, positions: np.ndarray
) -> list[tuple]:
    values = part.read(raw)
    prints = fingerprints(_flat(values))
    return [(positions[0], prints, *(axis.anchors(values) for axis in axes))]


def _flat(values: Values) -> np.ndarray:
    numbers = values.numbers if values.untamed is None else values.untamed
    return np.ascontiguousarray(numbers).reshape(len(values), -1)


def _copies(
    prints: np.ndarray,
    parts: Sequence[Part],
    sources: Sequence[Source],
    rows: np.ndarray,
    codes: np.ndarray,
) -> Links:
    """Links from the first of equal samples to the others, unless such repeats are natural.

    Natural repeats will also come at prediction, so validating on them is honest.
    """
    ordered = np.sort(prints)
    if (ordered[1:] != ordered[:-1]).all():
        return NO_LINKS
    _, firsts, numbers, counts = np.unique(prints, True, True, True)
    drawn = rows[np.sort(firsts[:COMPARED])]  # the order of hashes is as good as random
    chances = [_chance_of_a_repeat(*pair, drawn, len(firsts)) for pair in zip(parts, sources)]
    if len(rows) * prod(chances) >= NATURAL_REPEATS:
        return NO_LINKS
    originals = firsts[numbers]
    mixed = np.bincount(numbers, codes != codes[originals]) > 0
    common = mixed & (counts >= COMMON)
    copies = np.flatnonzero((originals != np.arange(len(rows))) & ~common[numbers])
    return np.array([originals[copies], copies, np.zeros_like(copies)])


def _chance_of_a_repeat(part: Part, source: Source, drawn: np.ndarray, distinct: int) -> float:
    """That two samples are equal in this part, were its values independent of each other."""
    if prod(part.shape) > DISCRETE_WIDTH:
        return 0.0
    table = np.sort(_flat(part.read(source.take(drawn))), axis=0)
    places = np.arange(len(table))[:, None]
    new = np.vstack((np.ones_like(table[:1], bool), table[1:] != table[:-1]))
    equal_pairs = (places - np.maximum.accumulate(places * new)).sum(axis=0)
    # A column without ties may still be a short list of levels, most likely if they are whole.
    least = np.where((table == np.round(table)).all(axis=0), 1 / distinct, 1 / distinct**2)
    return float(np.maximum(equal_pairs / max(places.sum(), 1), least).prod())


def _recordings(links: Links, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The group of each sample, and where it starts relative to the first of its group."""
    first, second, shifts = links[:, np.unique(links[0] * n + links[1], return_index=True)[1]]
    count, groups = connected_components(
        csr_array((np.ones(len(first), bool), (first, second)), shape=(n, n)), directed=False
    )
    if not shifts.any():
        return groups.astype(np.intp), np.zeros(n, np.intp)
    # One search from an added root, tied to a sample of each group, spans them all.
    heads = np.unique(groups, return_index=True)[1]
    ends = np.r_[first, np.full(count, n)], np.r_[second, heads]
    graph = csr_array((np.r_[shifts, np.zeros(count)] + 1, ends), shape=(n + 1, n + 1))
    parents = breadth_first_order(graph, n, directed=False)[1]
    parents[n], samples = n, np.arange(n + 1)
    later, earlier = graph[parents, samples], graph[samples, parents]
    starts = np.where(later > 0, later - 1, 1 - earlier) * (samples < n)
    while (parents != n).any():  # each step doubles how far up the tree the sums reach
        starts, parents = starts + starts[parents], parents[parents]
    return groups.astype(np.intp), starts[:n]


def _cut(groups: np.ndarray, starts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Cut each recording that holds most of a class into blocks, each with a part of that class."""
    totals = np.bincount(codes)
    pairs, counts = np.unique(groups * len(totals) + codes, return_counts=True)
    holders, classes = np.divmod(pairs, len(totals))
    held = counts > MOST_OF_A_CLASS * totals[classes]
    blocks = np.zeros(len(groups), np.intp)
    for group in np.unique(holders[held]):
        inside = np.flatnonzero(groups == group)
        own = [
            np.sort(starts[inside[codes[inside] == k]]) for k in classes[held & (holders == group)]
        ]
        blocks[inside] = np.searchsorted(_block_ends(own), starts[inside])
    return np.unique(groups * (blocks.max() + 1) + blocks, return_inverse=True)[1]


def _block_ends(classes: list[np.ndarray]) -> list[float]:
    """A block ends once it has its share of any class. Each class is its ascending starts."""
    ends = [-np.inf]
    while True:
        lasts = [
            (starts, np.searchsorted(starts, ends[-1], "right") + max(len(starts) // BLOCKS, 1) - 1)
            for starts in classes
        ]
        # What is left of a class after its last full share joins that block.
        full = [
            starts[last] for starts, last in lasts if last + len(starts) // BLOCKS < len(starts)
        ]
        if not full:
            return ends[1:]
        ends.append(min(full))
