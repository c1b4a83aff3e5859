"""The part of a sample that is a signal, a series of its own length or an image."""

from dataclasses import dataclass
from math import prod

import numpy as np

from .parts import Form, Values
from .ranges import POOLED, Infinite, Ranges, learnable, mean_of_ranks
from .samples import readable, refuse_non_finite
from .state import Section, State

MAX_LENGTH = 10**6  # of a series among others of unequal length
TEXTURE_SAMPLES = 64  # half of them are enough for none to show through


@dataclass(eq=False)
class Matrix:
    name: str
    typical: np.ndarray  # the mean sample
    texture: np.ndarray  # a typical deviation from it, which the mean has smoothed away
    ranges: Ranges
    gappy: np.ndarray
    ragged: bool = False
    colour_last: bool = False  # in the raw samples
    mends_spikes: bool = False
    takes_gaps: bool = True

    @staticmethod
    def learn(
        name: str,
        shape: tuple[int, ...],
        drawn: np.ndarray,
        *,
        ragged: bool,
        colour_last: bool,
        lenient: bool,
    ) -> "Matrix":
        """`shape` is the part's, except for the length of a ragged one."""
        part = Matrix.unbounded(shape)
        part.name, part.ragged, part.colour_last = name, ragged, colour_last
        part.mends_spikes, part.takes_gaps = not lenient, True
        cells = part.arranged(drawn)
        if ragged:
            lengths = _lengths(cells)
            part.typical = np.zeros((shape[0], _typical_length(lengths[lengths > 0])))
            cells = cells[:, :, : max(lengths.max(), 1)]
        part._refuse_infinity(cells)
        part.ranges = Ranges.learn(cells.reshape(len(cells), shape[0], -1), lenient)
        # Until the mean is known, the middle of its range stands in for a missing channel.
        part.typical.T[:] = (part.ranges.usual / 2).sum(axis=0)
        values = part.read(drawn)
        whole: np.ndarray = np.ones((len(cells), shape[0]), bool)
        if values.gaps is not None:
            gaps = values.gaps.reshape(*whole.shape, -1)
            counts = gaps.sum(axis=2)
            whole = counts < gaps.shape[2]
            part.gappy = learnable(counts > 0, whole)
            whole |= whole.sum(axis=0) < POOLED
        part.typical = np.einsum("ic,ic...->c...", whole / whole.sum(axis=0), values.numbers)
        part.texture = _texture(values.numbers, part.typical, whole)
        return part

    @staticmethod
    def unbounded(shape: tuple[int, ...]) -> "Matrix":
        ranges, gappy = Ranges.unbounded(shape[0]), np.zeros(shape[0], bool)
        return Matrix("", np.zeros(shape), np.zeros(shape), ranges, gappy, takes_gaps=False)

    @property
    def form(self) -> Form:
        return "matrix" if self.typical.ndim == 2 else "colour"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.typical.shape

    @property
    def categories(self) -> np.ndarray:
        return np.zeros(self.shape[0], np.intc)

    def read(self, raw: np.ndarray) -> Values:
        cells = self.arranged(raw)
        if not self.ragged:
            return Values(*self._tamed(cells))
        lengths = _lengths(cells)
        # A series with no value at all is a gap of the typical length.
        lengths = np.where(lengths, lengths, self.shape[1]).astype(np.intc)
        longest = lengths.max(initial=1)
        steps = np.minimum(np.arange(longest), lengths[:, None, None] - 1)
        cells = np.take_along_axis(cells, steps.clip(max=cells.shape[2] - 1), axis=2)
        padded, gaps = self._tamed(cells, lengths)
        if gaps is not None:
            gaps = resampled(gaps.astype(np.float32), lengths, self.shape[1]) >= 0.5
        numbers = resampled(padded, lengths, self.shape[1])
        return Values(numbers, gaps, padded=padded, lengths=lengths)

    def own_cells(self, raw: np.ndarray) -> np.ndarray:
        """The one sample of `raw` with its channels first, its gaps, and no padding."""
        cells = self.arranged(raw)
        if not self.ragged:
            return cells[0]
        (length,) = _lengths(cells)
        return cells[0, :, :length] if length else np.full(self.shape, np.nan)

    def as_raw(self, cells: np.ndarray) -> np.ndarray:
        return cells.transpose(0, 2, 3, 1) if self.colour_last else cells

    def arranged(self, raw: np.ndarray) -> np.ndarray:
        """Raw samples as one array with the channels first, in which NaN pads a series."""
        if raw.dtype == object:
            return _padded(raw)
        cells = readable(raw)
        if self.colour_last:
            return cells.transpose(0, 3, 1, 2)
        if self.ragged:
            return cells.reshape(len(cells), self.shape[0], prod(cells.shape[1:]) // self.shape[0])
        return cells.reshape(len(cells), *self.shape)

    def _tamed(
        self, numbers: np.ndarray, lengths: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Finite and ordinary numbers, and which of them fill gaps."""
        suspects = self.ranges.suspects(numbers)
        if not len(suspects):
            return numbers, None
        numbers = numbers.astype(np.result_type(numbers.dtype, np.float32))
        cells = numbers[suspects]
        self._refuse_infinity(cells)
        if not self.takes_gaps:
            refuse_non_finite(cells)
        inside: np.ndarray | bool = True
        if lengths is not None:
            inside = np.arange(cells.shape[2]) < lengths[suspects, None, None]
            cells = np.where(inside, cells, np.nan)
        missing = self.ranges.gaps(cells, self.mends_spikes)
        cells = self.ranges.clipped(cells)
        broken = missing.any(axis=-1)
        cells[broken] = _interpolated(cells[broken], missing[broken])
        for sample, *row in np.argwhere(missing.all(axis=-1)):
            typical = self.typical[tuple(row)]
            if lengths is not None:
                times = np.linspace(0, lengths[suspects[sample]] - 1, len(typical))
                typical = np.interp(np.arange(cells.shape[2]), times, typical)
            cells[sample, *row] = typical
        numbers[suspects] = cells
        missing &= inside
        if not missing.any():
            return numbers, None
        gaps = np.zeros(numbers.shape, bool)
        gaps[suspects] = missing
        return numbers, gaps

    def _refuse_infinity(self, cells: np.ndarray) -> None:
        infinite = np.isinf(cells)
        if infinite.any():
            place = np.unravel_index(infinite.argmax(), cells.shape)[1:]
            raise Infinite(
                f"Input X contains infinity at {[*map(int, place)]} of a sample"
                f"{f' in column {self.name!r}' if self.name else ''}. Replace it with a number, or "
                "with NaN if the value is unknown."
            )

    def state(self) -> State:
        flags = {name: getattr(self, name) for name in _FLAGS}
        arrays = {"typical": self.typical, "texture": self.texture, "gappy": self.gappy}
        return {**arrays, **self.ranges.state(), **flags}

    @staticmethod
    def restore(section: Section, name: str) -> "Matrix":
        shape = section.any_array("typical").shape
        section.require(len(shape) in (2, 3) and all(shape), "typical", "be a matrix or an image")
        flags = {flag: section.field(flag, bool) for flag in _FLAGS}
        section.require(len(shape) == 2 or not flags["ragged"], "ragged", "be false for colour")
        section.require(len(shape) == 3 or not flags["colour_last"], "colour_last", "be false")
        typical, texture = (
            section.array(name, np.float64, *shape) for name in ("typical", "texture")
        )
        gappy = section.array("gappy", np.bool_, shape[0])
        return Matrix(name, typical, texture, Ranges.restore(section, shape[0]), gappy, **flags)


_FLAGS = "ragged", "colour_last", "mends_spikes", "takes_gaps"


def looks_padded(cells: np.ndarray) -> bool:
    """Whether series (n, channels, length) end in NaN more often than their gaps explain."""
    if cells.dtype.kind != "f" or not np.isnan(cells[:, :, -1]).all(axis=1).any():
        return False
    lengths = _lengths(cells)
    lengths, blank = lengths[lengths > 0], np.isnan(cells[lengths > 0]).all(axis=1)
    padding = (cells.shape[2] - lengths).sum()
    by_chance = len(lengths) * (blank.sum() - padding) / max(lengths.sum(), 1)
    # Twice what chance gives, plus three standard deviations of that count.
    return bool((lengths < cells.shape[2]).sum() > 2 * by_chance + 3 * np.sqrt(by_chance))


def resampled(padded: np.ndarray, lengths: np.ndarray, length: int) -> np.ndarray:
    """Each series stretched to `length` steps, by linear interpolation."""
    times = np.linspace(0, 1, length) * (lengths[:, None, None] - 1)
    before = times.astype(np.intp)
    after = np.minimum(before + 1, lengths[:, None, None] - 1)
    left, right = (np.take_along_axis(padded, steps, axis=2) for steps in (before, after))
    dtype = np.result_type(padded.dtype, np.float32)
    return left + (times - before).astype(dtype) * np.subtract(right, left, dtype=dtype)


def _padded(series: np.ndarray) -> np.ndarray:
    """An object array of (channels, length) as one array, with NaN after each."""
    dtype = np.result_type(np.float32, *{item.dtype for item in series})
    longest = max(1, *(item.shape[1] for item in series))
    cells = np.full((len(series), len(series[0]), longest), np.nan, dtype)
    for row, item in zip(cells, series):
        row[:, : item.shape[1]] = item
    return readable(cells)


def _lengths(cells: np.ndarray) -> np.ndarray:
    present = ~np.isnan(cells).all(axis=1)
    return np.where(present.any(axis=1), cells.shape[2] - present[:, ::-1].argmax(axis=1), 0)


def _texture(numbers: np.ndarray, mean: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A sum of deviations with random signs, which has their covariance and is none of them.

    `whole` says which channels each sample has.
    """
    rows = np.random.default_rng(0).permutation(len(numbers))[:TEXTURE_SAMPLES]
    deviations = (numbers[rows] - mean).reshape(len(rows), len(mean), -1)
    sizes = np.linalg.norm(deviations, axis=2) * whole[rows]
    usual = np.median(sizes, axis=0)
    # The quieter half leaves out bursts and defects, which would be smeared over all of it.
    loudness = np.square(sizes / np.where(usual, usual, np.inf)).sum(axis=1)
    quiet = np.sort(loudness.argsort(kind="stable")[: max(len(rows) // 2, 2 * POOLED)])
    deviations, sizes = deviations[quiet], sizes[quiet]
    # No sample weighs more than a usual one, and each sign has a pool of its own.
    counts = np.count_nonzero(sizes, axis=0)
    factors = np.minimum(sizes, usual) / np.where(sizes, sizes, 1)
    factors *= (counts >= 2 * POOLED) / np.sqrt(np.maximum(counts, 1))
    factors[::2] *= -1
    return np.einsum("ic,icj->cj", factors, deviations).reshape(mean.shape)


def _typical_length(lengths: np.ndarray) -> int:
    """The mean of the middle half."""
    if not len(lengths):
        return 1
    pooled = max(POOLED, len(lengths) // 2)
    start = np.array([max(len(lengths) - pooled, 0) // 2])
    return round(mean_of_ranks(np.sort(lengths)[:, None].astype(float), start, pooled)[0])


def _interpolated(rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Straight lines across the gaps of each row, and level ones out to its ends."""
    length = rows.shape[1]
    steps = np.arange(length)
    before = np.maximum.accumulate(np.where(gaps, -1, steps), axis=1)
    after = np.minimum.accumulate(np.where(gaps, length, steps)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == length, before, after)
    left, right = (np.take_along_axis(rows, at.clip(0, length - 1), 1) for at in (before, after))
    return left + (right - left) * ((steps - before) / np.maximum(after - before, 1))
