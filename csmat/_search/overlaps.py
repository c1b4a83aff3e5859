"""Which samples are overlapping windows of one recording, and how far apart they start.

Samples that share an anchor are suspects. They overlap if, shifted to match it, they agree for as
long as both last, and on enough to rule out chance.
"""

from dataclasses import dataclass

import numpy as np

from .._data.parts import Part, Values
from .._data.samples import slices
from .._data.sources import Source
from .._kernels.links import anchors, bends
from .._runtime.threads import Workers

SHORTEST = 16  # steps; a shorter window cannot share enough to be told from chance
READ_LINES = 3  # channels, or lines of an image, that stand for the rest
WORD = 6, 32  # the fewest and most symbols in a word
MOST_ANCHORS = 24  # of a sample, which has about 14
AGREEMENT = 0.9  # rounding, and filled gaps, may alter a few symbols
LEAST_BITS = 40  # of agreement
FIRST_SUSPECTS = 64  # if none of these overlaps, the rest are not read
BLOCK_VALUES = 2**20

Links = np.ndarray
"""(3, links): two positions among the rows, and how much later the second sample starts."""

NO_LINKS = np.empty((3, 0), np.intp)


@dataclass(frozen=True)
class Axis:
    """A direction in which a part may have been cut from something longer."""

    part: Part
    transposed: bool

    @classmethod
    def all_of(cls, part: Part) -> list["Axis"]:
        if part.form == "table":
            turns = [] if part.categories.any() else [False]
        else:
            turns = [False] if part.ragged else [False, True]
        return [axis for axis in (cls(part, turn) for turn in turns) if axis.steps >= SHORTEST]

    @property
    def steps(self) -> int:
        return self.part.shape[-2 if self.transposed else -1]

    def symbols(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The symbols of each sample along this axis, and how many are its own."""
        series = next(a for a in (values.padded, values.untamed, values.numbers) if a is not None)
        if self.part.form != "matrix":
            series = series[:, None] if self.part.form == "table" else series[:, 0]
        series = series.swapaxes(1, 2) if self.transposed else series
        stride = max(series.shape[1] // READ_LINES, 1)
        series = series[:, stride // 2 :: stride][:, :READ_LINES]
        if series.shape[2] < SHORTEST:
            return np.zeros((len(series), 1), np.uint32), np.zeros(len(series), np.int32)
        lengths = (
            np.full(len(series), series.shape[2]) if values.lengths is None else values.lengths
        )
        return bends(series), np.maximum(lengths - 2, 0).astype(np.int32)

    def anchors(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Hashes and places, so many that windows which share a quarter share one."""
        symbols, lengths = self.symbols(values)
        word = min(max(self.steps // 12, WORD[0]), WORD[1])
        spans = np.maximum(lengths // 4 - word - 1, lengths // 8 + 1)
        return anchors(symbols, lengths, spans, -(-64 // word), min(self.steps // 3, MOST_ANCHORS))

    def links(
        self,
        found: tuple[np.ndarray, np.ndarray],
        source: Source,
        rows: np.ndarray,
        workers: Workers,
    ) -> Links:
        """The overlaps among `rows`, whose anchors are `found`."""
        suspects = _suspects(*found)

        def confirmed(some: Links) -> Links:
            workers.poll()
            positions, pairs = np.unique(some[:2], return_inverse=True)
            symbols, lengths = self.symbols(self.part.read(source.take(rows[positions])))
            earlier, later = pairs.reshape(2, -1)
            return some.compress(_agree(symbols, lengths, earlier, later, some[2]), axis=1)

        count, size = suspects.shape[1], 2 * int(np.prod(self.part.shape))
        spread = suspects[:, :: count // FIRST_SUSPECTS + 1]
        if not any(confirmed(spread[:, at]).size for at in _blocks(spread, size)):
            return NO_LINKS
        return np.hstack(
            list(workers.map(confirmed, (suspects[:, at] for at in _blocks(suspects, size))))
        )


def _blocks(links: Links, size: int) -> list[slice]:
    return slices(links.shape[1], size, BLOCK_VALUES)


def _suspects(hashes: np.ndarray, places: np.ndarray) -> Links:
    """Pairs with an anchor in common at different places, the earlier window first."""
    used = places >= 0
    owners, hashes, places = used.nonzero()[0], hashes[used], places[used]
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return NO_LINKS
    # Each is paired with the nearest window only, which is enough to chain a recording.
    order = np.lexsort((-places, hashes))
    owners, shifts = owners[order], -np.diff(places[order])
    # At one place, a shared stretch is a border or a template: nothing was cut there.
    shared = (ordered[1:] == ordered[:-1]) & (shifts > 0) & (owners[1:] != owners[:-1])
    links = np.array([owners[:-1][shared], owners[1:][shared], shifts[shared]])
    links = links[:, np.lexsort(links[::-1])]
    return links[:, np.diff(links, prepend=-1).any(axis=0)]


def _agree(
    symbols: np.ndarray,
    lengths: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    shifts: np.ndarray,
) -> np.ndarray:
    """Whether each later sample starts with what the earlier one holds from its shift on."""
    steps = np.arange(symbols.shape[1])
    inside = steps < np.minimum(lengths[earlier] - shifts, lengths[later])[:, None]
    tails = symbols[earlier[:, None], np.minimum(steps + shifts[:, None], steps[-1])] * inside
    heads = symbols[later] * inside
    equal = (tails == heads) & (heads != 0)
    alike = equal.sum(axis=1) >= AGREEMENT * ((tails | heads) != 0).sum(axis=1)
    # Only a change of symbol tells anything, and the less so the fewer symbols there are.
    changes = (equal[:, 1:] & (heads[:, 1:] != heads[:, :-1])).sum(axis=1)
    variety = (np.diff(np.sort(heads * equal, axis=1)) != 0).sum(axis=1)
    return alike & (changes * np.log2(np.maximum(variety, 1)) >= LEAST_BITS)
