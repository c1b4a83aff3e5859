"""The ordinary range of each column or channel, and which values lie outside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .state import Section, State

POOLED = 5  # whatever is stored is a mean over at least this many samples
LARGEST = float(np.finfo(np.float64).max)
TAIL = 0.01  # the share of samples at each end that does not set the range for clipping
FAR = 3  # spans beyond the range: 16 standard deviations for normal data
ABSURD = 1e3  # spans beyond the widest range; the heavy tails of real tables stay within it
ENOUGH = 12  # samples, for the pools at the two ends not to overlap
SORTED_CELLS = 2**11  # per channel, which place its bulk well enough

# What loggers and spreadsheets write for "no reading". They are gaps only when far out.
_NINES = [999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 99999999, 999999999]
_SIZES = np.array([*_NINES, *np.float32(_NINES), 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1])
FILL_CODES = np.unique([*_SIZES, *-_SIZES, -99, -99.9, -99.99])


@dataclass(frozen=True)
class Ranges:
    """Three nested intervals per channel, each stored as (2, channels): lows, then highs."""

    usual: np.ndarray  # values are clipped to it
    seen: np.ndarray  # beyond it, a fill code or a lone spike is a gap
    possible: np.ndarray  # beyond it, any value is a gap

    @staticmethod
    def learn(cells: np.ndarray, lenient: bool) -> "Ranges":
        """From (samples, channels, cells) with NaN for gaps. `lenient` clips nothing."""
        lows, highs = _extremes(cells)
        counts = (~np.isnan(lows)).sum(axis=0)
        lows, highs = np.sort(lows, axis=0), -np.sort(-highs, axis=0)

        def pooled_range(skipped: np.ndarray) -> np.ndarray:
            return np.array([mean_of_ranks(ends, skipped, POOLED) for ends in (lows, highs)])

        # The most extreme sample never counts, so that no single one can move a range.
        spare = np.clip(counts - POOLED, 0, 1)
        widest = pooled_range(spare)
        central = pooled_range(np.maximum(spare, (TAIL * counts).astype(int)))
        if cells.shape[2] > 1:
            # A row that is nearly always blank, like an image's margin, may hold what others do.
            blank = np.equal(*pooled_range(counts // 4)) & (counts > 0)
            overall = np.array([[widest[0].min()], [widest[1].max()]])
            widest, central = (np.where(blank, overall, ends) for ends in (widest, central))
        central = np.where(central[1] > central[0], central, widest)
        possible = _widened(widest, ABSURD * (10 if lenient else 1))
        seen = np.where(counts < ENOUGH, possible, _widened(widest, FAR))
        usual = np.where(lenient | (counts < ENOUGH), possible, _widened(central, FAR))
        ranges = Ranges(usual.clip(*possible), seen, possible)
        # Whatever is stored about so few values would give them away.
        scarce = counts < min(POOLED, len(cells) / 2)
        return ranges.fixed(scarce, 0.0, 0.0)

    @staticmethod
    def unbounded(n_channels: int) -> "Ranges":
        return Ranges(*np.tile([[-LARGEST], [LARGEST]], (3, 1, n_channels)))

    def fixed(self, chosen: np.ndarray, low: float, high: float | np.ndarray) -> "Ranges":
        """The same, but the `chosen` channels are clipped as given and have no wild values."""
        if not chosen.any():
            return self
        everything = np.array([[-LARGEST], [LARGEST]])
        usual = np.array([np.where(chosen, *ends) for ends in zip((low, high), self.usual)])
        return Ranges(usual, *np.where(chosen, everything, [self.seen, self.possible]))

    @cached_property
    def _calm(self) -> np.ndarray:
        """The interval in which nothing happens to a value."""
        lows, highs = zip(self.usual, self.seen)
        return np.array([np.maximum(*lows), np.minimum(*highs)])

    def suspects(self, cells: np.ndarray) -> np.ndarray:
        """Which of (samples, channels, ...) may hold a gap or a value to tame."""
        low, high = self._calm
        if cells.ndim == 2:
            return np.flatnonzero(~((cells >= low) & (cells <= high)).all(axis=1))
        axes = tuple(range(2, cells.ndim))
        return np.flatnonzero(~((cells.min(axes) >= low) & (cells.max(axes) <= high)).all(axis=1))

    def gaps(self, cells: np.ndarray, spikes: bool = False) -> np.ndarray:
        """Which cells are missing or wild. `spikes` adds lone far cells along the last axis."""
        far = _outside(cells, self.seen)
        gaps = np.isnan(cells)
        if far.any():
            gaps |= _outside(cells, self.possible)
            gaps[far] |= np.isin(cells[far], FILL_CODES)
            if spikes:
                lone = far.copy()
                lone[..., 1:] &= ~far[..., :-1]
                lone[..., :-1] &= ~far[..., 1:]
                gaps |= lone
        return gaps

    def clipped(self, cells: np.ndarray) -> np.ndarray:
        return np.clip(cells, *_along_channels(self.usual, cells)).astype(cells.dtype, copy=False)

    def state(self) -> State:
        return {"ranges": np.array([self.usual, self.seen, self.possible])}

    @staticmethod
    def restore(section: Section, n_channels: int) -> "Ranges":
        ends = section.array("ranges", np.float64, 3, 2, n_channels)
        section.require((ends[:, 0] <= ends[:, 1]).all(), "ranges", "run from low to high")
        return Ranges(*ends)


def mean_of_ranks(ordered: np.ndarray, start: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Per column, the mean of `count` values from rank `start`, without NaN. Zero if none."""
    first, last = start.min(), min((start + count).max(), len(ordered))
    ranks, window = np.arange(first, last)[:, None], ordered[first:last]
    chosen = (ranks >= start) & (ranks < start + count) & ~np.isnan(window)
    # Deviations from one of the values give back a constant exactly.
    origin = np.nan_to_num(ordered[start.clip(max=len(ordered) - 1), np.arange(len(start))])
    shares = np.where(chosen, window - origin, 0) / np.maximum(chosen.sum(axis=0), 1)
    return origin + shares.sum(axis=0)


def learnable(gaps: np.ndarray) -> np.ndarray:
    """Per channel of (samples, channels): whether enough samples have a gap, and enough none."""
    counts = gaps.sum(axis=0)
    return (counts >= POOLED) & (len(gaps) - counts >= POOLED)


def _along_channels(ends: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return ends.reshape(2, -1, *[1] * (cells.ndim - 2))


def _outside(cells: np.ndarray, ends: np.ndarray) -> np.ndarray:
    low, high = _along_channels(ends, cells)
    return (cells < low) | (cells > high)


def _widened(ends: np.ndarray, spans: float) -> np.ndarray:
    """A constant has no span to go by, so its size stands in."""
    low, high = ends
    with np.errstate(over="ignore"):
        margin = spans * np.where(high > low, high - low, np.maximum(abs(high), 1))
        return np.array([low - margin, high + margin]).clip(-LARGEST, LARGEST)


def _extremes(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's lowest and highest value per channel, leaving out those that are no reading."""

    def ends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = np.fmin.reduce(values, axis=2), np.fmax.reduce(values, axis=2)
        return lows.astype(np.float64), highs.astype(np.float64)

    lows, highs = ends(cells)
    if max(np.fmax.reduce(highs, axis=None), -np.fmin.reduce(lows, axis=None)) < 99:
        return lows, highs
    # Sentinels may be in many samples, so that skipping the most extreme would not be rid of them.
    coded = np.isin(cells, FILL_CODES) if np.isin([lows, highs], FILL_CODES).any() else False
    readings = np.where(coded, np.nan, cells)
    step = max(1, cells.shape[0] * cells.shape[2] // SORTED_CELLS) | 1
    ordered = np.sort(readings.swapaxes(0, 1).reshape(cells.shape[1], -1)[:, ::step], axis=1)
    counts, channels = (~np.isnan(ordered)).sum(axis=1), np.arange(len(ordered))
    bulk = np.array([ordered[channels, counts // 4], ordered[channels, 3 * counts // 4]], float)
    wild = _outside(cells, _widened(bulk, ABSURD**2)) & (bulk[1] > bulk[0])[:, None]
    rest = ends(np.where(wild, np.nan, readings))
    # Where all else is one value, the "code" is what the channel has to say.
    varied = np.fmax.reduce(rest[1]) > np.fmin.reduce(rest[0])
    return np.where(varied, rest[0], lows), np.where(varied, rest[1], highs)
