"""What drove a decision: Shapley values of a sample's blocks, from sampled orderings.

Starting from the typical sample, the blocks take the real sample's values one after another, and
each is credited with the change in log odds that it brings. The credits of any ordering add up to
the whole difference, and so does their mean (Štrumbelj and Kononenko 2014).

The mean of many signals or images is smoother than any of them, and every block of a real one would
get credit for merely being rough. So half the orderings start from the mean plus a typical texture,
and half from the mean minus it. For a linear model the two cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt, prod

import numpy as np
from scipy.ndimage import label

from .._data.matrices import Matrix, resampled
from .._data.parts import Values
from .._data.samples import slices
from .._data.schema import Schema
from .._data.tables import Table

Logits = Callable[[list[Values]], np.ndarray]

TABLE_BLOCKS = 256  # in a wider table, neighbouring columns share a block
SIGNAL_BLOCKS, STRETCHES = 128, 24  # the most in all, and along one channel: they place a burst
IMAGE_SIDES = 4, 8  # the fewest and most blocks along each axis
# Each block costs two predictions. So many values in one ordering keep it within half a second.
SIGNAL_VALUES, IMAGE_VALUES = 2**20, 2**22
MOST_CHANNELS = 64  # beyond it, neighbouring channels share their blocks
FAINT = 0.25  # of the largest credit: such blocks join their faint neighbours
# Each ordering is also run backwards, which makes the result exact where blocks act in pairs.
ORDERINGS = 1, 16
HYBRIDS, HYBRID_VALUES = 512, 2**20  # further orderings are run while both of these allow
BLOCK_VALUES = 2**18  # are scored at a time, which bounds the memory of their features


@dataclass(frozen=True)
class Piece:
    """One part of one sample. Its arrays have the channels first."""

    part: Table | Matrix
    cells: np.ndarray  # with NaN for gaps
    starts: np.ndarray  # the two typical samples, in the shape of the cells
    blocks: np.ndarray  # the block of each cell, from zero

    @staticmethod
    def of(part: Table | Matrix, raw: np.ndarray) -> "Piece":
        if isinstance(part, Table):
            return Piece(part, raw[0], _typicals(part), _stretches(raw.shape[1], TABLE_BLOCKS))
        cells, starts = part.own_cells(raw), _typicals(part)
        if part.ragged:
            starts = resampled(starts, np.full(2, part.shape[1]), cells.shape[1])
        return Piece(part, cells, starts, _grid(part, cells.shape))

    def read(self, cells: np.ndarray) -> Values:
        return self.part.read(cells if isinstance(self.part, Table) else self.part.as_raw(cells))

    def hybrids(self, starts: np.ndarray, taken: np.ndarray) -> Values:
        """Each of the `starts`, with the blocks in its row of `taken` from the real sample."""
        return self.read(np.where(taken[:, self.blocks], self.cells, self.starts[starts]))


@dataclass(frozen=True)
class Explanation:
    """Why one sample is of class `chosen` rather than `rival`, its likeliest other class."""

    chosen: int
    rival: int
    typical_odds: float  # the log odds for the typical sample
    pieces: list[Piece]
    contributions: list[np.ndarray]  # in the shape of each piece's cells

    @property
    def odds(self) -> float:
        return self.typical_odds + sum(float(values.sum()) for values in self.contributions)


def explain(schema: Schema, raws: list[np.ndarray], logits: Logits, chosen: int) -> Explanation:
    """`raws` hold one sample."""
    pieces = [Piece.of(field.part, raw) for field, raw in zip(schema.fields, raws)]
    own = logits([field.part.read(raw) for field, raw in zip(schema.fields, raws)])[0]
    rival = int(np.where(np.arange(len(own)) == chosen, -np.inf, own).argmax())

    def odds(values: list[Values]) -> np.ndarray:
        scores = logits(values)
        return scores[:, chosen] - scores[:, rival]

    start = odds([piece.read(_typicals(piece.part)) for piece in pieces]).mean()
    credits = _credits(pieces, odds, own[chosen] - own[rival])
    contributions = [_spread(piece, credit) for piece, credit in zip(pieces, credits)]
    # The orderings start at the sample's own length. What that length says is spread evenly.
    stretched = [values for piece, values in zip(pieces, contributions) if piece.part.ragged]
    rest = own[chosen] - own[rival] - start - sum(credit.sum() for credit in credits)
    for values in stretched:
        values += rest / (len(stretched) * values.size)
    return Explanation(chosen, rival, float(start), pieces, contributions)


def is_signal(part: Matrix) -> bool:
    """Whether its rows are better told apart, as channels, than grouped, as an image's are."""
    rows, columns = part.shape[-2:]
    return part.form == "matrix" and (part.ragged or rows == 1 or columns >= 2 * rows)


def _typicals(part: Table | Matrix) -> np.ndarray:
    texture = 0 if isinstance(part, Table) else part.texture
    return np.array([part.typical + texture, part.typical - texture])


def _credits(
    pieces: list[Piece], odds: Callable[[list[Values]], np.ndarray], end: float
) -> list[np.ndarray]:
    """Each block's mean credit, per piece. `end` is the log odds of the real sample."""
    counts = [piece.blocks.max() + 1 for piece in pieces]
    n_blocks, size = sum(counts), sum(piece.cells.size for piece in pieces)
    borders = np.cumsum(counts)[:-1]
    affordable = min(HYBRIDS, HYBRID_VALUES // size) // (2 * n_blocks)
    # The same orderings for every sample keep its result independent of its batch.
    rng = np.random.default_rng(0)
    turns = np.array([rng.permutation(n_blocks) for _ in range(np.clip(affordable, *ORDERINGS))])
    turns = np.vstack([turns, n_blocks - 1 - turns])  # when each block changes, per ordering
    taken = (turns[:, None] < np.arange(n_blocks)[:, None]).reshape(-1, n_blocks)
    starts, before = np.repeat([0, 1], len(taken) // 2), np.empty(len(taken))
    for rows in slices(len(taken), size, BLOCK_VALUES):
        shares = np.split(taken[rows], borders, axis=1)
        before[rows] = odds(
            [piece.hybrids(starts[rows], share) for piece, share in zip(pieces, shares)]
        )
    changes = np.diff(before.reshape(turns.shape), append=end)
    return np.split(np.take_along_axis(changes, turns, axis=1).mean(axis=0), borders)


def _spread(piece: Piece, credits: np.ndarray) -> np.ndarray:
    """Each cell's equal share of its block's credit.

    Noise leaves small credits of both signs everywhere. They cancel within a larger block.
    """
    blocks = piece.blocks
    if isinstance(piece.part, Matrix):
        across = blocks[..., 0, -1].max() + 1
        faint = (abs(credits) < FAINT * abs(credits).max()).reshape(-1, across)
        along_time = [[0, 0, 0], [1, 1, 1], [0, 0, 0]]
        regions = label(faint, along_time if is_signal(piece.part) else None)[0].ravel()
        joined = np.where(regions, len(credits) + regions, np.arange(len(credits)))
        blocks, credits = joined[blocks], np.bincount(joined, credits)
    return credits[blocks] / np.bincount(blocks.ravel())[blocks]


def _grid(part: Matrix, shape: tuple[int, ...]) -> np.ndarray:
    """The block of each cell. A block spans an image's colours."""
    rows, columns = shape[-2:]
    if is_signal(part):
        down = min(rows, MOST_CHANNELS)
        affordable = min(SIGNAL_BLOCKS, max(SIGNAL_VALUES // prod(shape), STRETCHES))
        across = int(np.clip(affordable // down, 1, STRETCHES))
    else:
        down = across = int(np.clip(isqrt(IMAGE_VALUES // prod(shape)), *IMAGE_SIDES))
    blocks = _stretches(rows, down)[:, None] * min(across, columns) + _stretches(columns, across)
    return np.broadcast_to(blocks, shape)


def _stretches(length: int, most: int) -> np.ndarray:
    """Each position's number among at most so many equal stretches."""
    return np.arange(length) * min(most, length) // length
