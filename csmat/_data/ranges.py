"""The ordinary range of each column or channel, and which values lie outside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from .._kernels.bounds import out_of_bounds
from .state import Section, State

POOLED = 5  # whatever is stored is a mean over at least this many samples
LARGEST = float(np.finfo(np.float64).max)
TOO_LARGE = 1e150  # for squares to stay finite
TAIL = 0.01  # the share of samples at each end that does not set the range for clipping
FAR = 3  # spans beyond the range: 16 standard deviations for normal data
ABSURD = 1e3  # spans beyond the widest range; the heavy tails of real tables stay within it
LIGHT = 7  # interquartile ranges in the widest range; a normal one has 3 to 6
ENOUGH = 12  # samples, for the pools at the two ends not to overlap
MANY = 100  # samples, for a heavy tail to have shown itself
SORTED_CELLS = 2**9  # per channel, which place its bulk well enough
VOID = 20  # spans between a repeated value and all others, which make it a sentinel

# What loggers and spreadsheets write for "no reading". They are gaps only when far out.
_NINES = [999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 99999999, 999999999]
_INTEGER_ENDS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_SIZES = np.concatenate([_NINES, np.array(_NINES, np.float32), _INTEGER_ENDS])
FILL_CODES = np.unique([*_SIZES, *-_SIZES, -99, -99.9, -99.99])


class Infinite(ValueError):
    """Raised by a part, which sees only a block. `naming_samples` adds the sample's number."""


@dataclass(eq=False)
class Ranges:
    """Three nested intervals per channel, each stored as (2, channels): lows, then highs."""

    usual: np.ndarray  # values are clipped to it
    seen: np.ndarray  # beyond it, a fill code or a lone spike is a gap
    possible: np.ndarray  # beyond it, any value is a gap

    def __post_init__(self) -> None:
        # The interval in which nothing happens to a value.
        lows, highs = zip(self.usual, self.seen)
        self._calm = np.array([np.maximum(*lows), np.minimum(*highs)])
        self._holds_bytes = self._calm[0].max() <= 0 and self._calm[1].min() >= 255

    @staticmethod
    def learn(cells: np.ndarray, lenient: bool) -> "Ranges":
        """From (samples, channels, cells) with NaN for gaps. `lenient` clips nothing."""
        lows, highs = _extremes(cells)
        counts = (~np.isnan(lows)).sum(axis=0)
        lows, highs = np.sort(lows, axis=0), -np.sort(-highs, axis=0)

        def pooled_range(skipped: np.ndarray) -> np.ndarray:
            low, high = (mean_of_ranks(ends, skipped, POOLED) for ends in (lows, highs))
            return np.array([low, np.where(counts * cells.shape[2] > POOLED, high, low)])

        # The most extreme sample never counts, so that no single one can move a range.
        spare = (counts > POOLED + 2).astype(int)  # fewer would leave both ends the same pool
        widest = pooled_range(spare)
        if not abs(widest).max() < TOO_LARGE:
            raise ValueError(
                f"Input X has many values too large (beyond {TOO_LARGE:g}): rescale it."
            )
        central = pooled_range(np.maximum(spare, (TAIL * counts).astype(int)))
        quartiles = pooled_range(counts // 4)
        blank = (quartiles[0] == quartiles[1]) & (counts > 0)
        if cells.shape[2] > 1 and blank.any():
            # A row that is mostly blank, like an image's margin, may hold what the others do.
            overall = np.array([[widest[0].min()], [widest[1].max()]])
            widest, central = (np.where(blank, overall, ends) for ends in (widest, central))
        central = np.where(central[1] > central[0], central, widest)
        # Pooling narrows the range of few samples, and dilutes the few values of a blank channel.
        far = FAR * np.where(blank, POOLED, 1 + ENOUGH / np.maximum(counts, 1))
        possible = _widened(widest, ABSURD * (10 if lenient else 1))
        seen = np.where(counts < ENOUGH, possible, _widened(widest, far))
        usual = np.where(lenient | (counts < ENOUGH), possible, _widened(central, far))
        if cells.shape[2] == 1 and not lenient:
            # Clipping would keep a slip of the pen as an extreme, where a column has no such tail.
            light = np.ptp(widest, axis=0) < LIGHT * np.ptp(quartiles, axis=0)
            nearer = _widened(widest, np.where(counts < MANY, 10 * far, far))
            tailless = np.array([light | (widest[0] >= 0), light]) & (counts >= ENOUGH)
            possible = np.where(tailless, nearer, possible)
        # Whatever was stored about so few values would give them away.
        scarce = counts < min(POOLED, len(cells) / 2)
        return Ranges(usual.clip(*possible), seen, possible).fixed(scarce, 0)

    @staticmethod
    def unbounded(n_channels: int) -> "Ranges":
        return Ranges(*np.tile([[-LARGEST], [LARGEST]], (3, 1, n_channels)))

    def fixed(self, chosen: np.ndarray, high: float | np.ndarray) -> "Ranges":
        """The same, but whatever is not between 0 and `high` is a gap in the `chosen` channels."""
        if not chosen.any():
            return self
        ends = np.array([np.zeros(len(chosen)), np.broadcast_to(high, len(chosen))])
        return Ranges(*np.where(chosen, ends, [self.usual, self.seen, self.possible]))

    def suspects(self, cells: np.ndarray) -> np.ndarray:
        """Which of (samples, channels, ...) may hold a gap or a value to tame."""
        if not len(cells) or (cells.dtype == np.uint8 and self._holds_bytes):
            return np.empty(0, np.intp)
        return out_of_bounds(cells.reshape(*cells.shape[:2], -1), self._calm).nonzero()[0]

    def gaps(self, cells: np.ndarray, spikes: bool = False) -> np.ndarray:
        """Which cells are missing or wild. `spikes` adds lone far cells along the last axis."""
        far = _outside(cells, self.seen)
        gaps = np.isnan(cells)
        if far.any():
            gaps |= _outside(cells, self.possible)
            gaps[far] |= _is_code(cells[far])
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


@contextmanager
def naming_samples(raws: list[np.ndarray]) -> Iterator[None]:
    """Wraps the reading of these samples in blocks, so that a refusal says which one it is."""
    try:
        yield
    except Infinite as error:
        for raw in raws:
            for at, sample in enumerate(raw):
                if np.isinf(sample).any():
                    raise ValueError(f"{error} The first is in sample {at}.") from None
        raise


def mean_of_ranks(ordered: np.ndarray, start: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Per column, the mean of `count` values from rank `start`, without NaN. Zero if none."""
    first, last = start.min(), min((start + count).max(), len(ordered))
    ranks, window = np.arange(first, last)[:, None], ordered[first:last]
    chosen = (ranks >= start) & (ranks < start + count) & ~np.isnan(window)
    # Deviations from one of the values give back a constant exactly.
    origin = np.nan_to_num(ordered[start.clip(max=len(ordered) - 1), np.arange(len(start))])
    shares = np.where(chosen, window - origin, 0) / np.maximum(chosen.sum(axis=0), 1)
    return origin + shares.sum(axis=0)


def learnable(missing: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Per channel of (samples, channels): whether enough samples have a gap, and enough a value."""
    return (missing.sum(axis=0) >= POOLED) & (present.sum(axis=0) >= POOLED)


def _along_channels(ends: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return ends.reshape(2, -1, *[1] * (cells.ndim - 2))


def _outside(cells: np.ndarray, ends: np.ndarray) -> np.ndarray:
    low, high = _along_channels(ends, cells)
    return (cells < low) | (cells > high)


def _widened(ends: np.ndarray, spans: float | np.ndarray) -> np.ndarray:
    """A constant has no span to go by, so its size stands in."""
    low, high = ends
    with np.errstate(over="ignore"):
        margin = spans * np.where(high > low, high - low, np.maximum(abs(high), 1))
        return np.array([low - margin, high + margin]).clip(-LARGEST, LARGEST)


def _extremes(cells: np.ndarray) -> np.ndarray:
    """Each sample's lowest and highest reading per channel, as (2, samples, channels)."""

    def ends(values: np.ndarray) -> np.ndarray:
        return np.array([np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)], float)

    extremes = ends(np.ascontiguousarray(cells))  # interleaved colours would not vectorise
    overall = np.array([np.fmin.reduce(extremes[0]), np.fmax.reduce(extremes[1])])
    # Sentinels may be in many samples, so that skipping the most extreme would not be rid of them.
    doubtful = _outside(overall, _widened(_bulk(cells, overall), VOID)) | _is_code(overall)
    for channel in np.flatnonzero(doubtful.any(axis=0)):
        values = cells[:, channel]
        low, high = _readings(values)
        extremes[:, :, channel] = ends(np.where((values < low) | (values > high), np.nan, values))
    return extremes


def _bulk(cells: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Rough quartiles of what lies strictly between each channel's `ends`."""
    n, n_channels, width = cells.shape
    places = np.linspace(0, n * width - 1, min(n * width, SORTED_CELLS)).astype(int)
    values = cells[places // width, :, places % width].astype(np.float64)
    ordered = np.sort(np.where((values > ends[0]) & (values < ends[1]), values, np.nan), axis=0)
    counts = (~np.isnan(ordered)).sum(axis=0)
    return ordered[[counts // 4, 3 * counts // 4], np.arange(n_channels)]


def _readings(values: np.ndarray) -> tuple[float, float]:
    """The range of a channel without its fill codes, garbage and repeated sentinels."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kept = ~_is_code(distinct)
    if kept.sum() < 2:  # the "code" is all that the channel has to say
        return distinct[0], distinct[-1]
    distinct, counts = distinct[kept].astype(np.float64), counts[kept]
    bulk = np.quantile(distinct, [0.25, 0.75], method="lower")
    if bulk[1] > bulk[0]:
        low, high = _widened(bulk, ABSURD**2)
        kept = (distinct >= low) & (distinct <= high)
        distinct, counts = distinct[kept], counts[kept]
    if len(distinct) < ENOUGH:
        return distinct[0], distinct[-1]
    low, high = _widened(distinct[[1, -2]], VOID)
    return (
        distinct[1] if counts[0] > 1 and distinct[0] < low else distinct[0],
        distinct[-2] if counts[-1] > 1 and distinct[-1] > high else distinct[-1],
    )


def _is_code(values: np.ndarray) -> np.ndarray:
    return FILL_CODES.take(FILL_CODES.searchsorted(values), mode="clip") == values
