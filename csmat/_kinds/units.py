"""From a part's values to numbers of about unit size: as flat rows, or as channels along time."""

from dataclasses import dataclass, field

import numpy as np

from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.samples import Moments, Scaling, row_spreads
from .._data.state import Section, State
from .base import Options

MOST_DUMMIES = 48  # of one column; the trees see its rarer categories
DUMMY_SPREAD = 0.4  # an indicator is scaled as if it had this spread, however rare it is
# A row's level may vary between samples by so many times the variation within the row. More would
# drown the row's shape, so it is damped to that.
LEVEL_RATIO = 2.0
SHORTEST_SERIES = 8
# A longer series may be the same event at a slower pace, or have stopped later or begun sooner.
ALIGNMENTS = "", "start", "end"
FARTHEST = 1e9  # beyond this a value is no nearer to anything, and its square would overflow


def _spreads(matrices: np.ndarray, weights: np.ndarray) -> tuple[Moments, np.ndarray, np.ndarray]:
    """The moments, each row's spread once its level is damped, and the share that damping takes."""
    moments, (_, d1, d2) = Moments.of(matrices, weights), matrices.shape
    spreads = row_spreads(moments, d1, matrices.dtype)
    if d2 < SHORTEST_SERIES:
        return moments, spreads, np.zeros(d1)
    levels = Moments.of(matrices.mean(axis=2, dtype=np.float64, keepdims=True), weights)
    between = levels.scatter / levels.weight
    within = spreads**2 - between
    damped = (between > LEVEL_RATIO**2 * within) & (within > 1e-12 * between)
    kept = np.ones(d1)
    kept[damped] = LEVEL_RATIO * np.sqrt(within[damped] / between[damped])
    spreads[damped] = np.sqrt((1 + LEVEL_RATIO**2) * within[damped])
    return moments, spreads, 1 - kept


def _inverse(spreads: np.ndarray) -> np.ndarray:
    """Constant rows drop out."""
    return np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)


@dataclass(frozen=True)
class Coding:
    """A part as one matrix. A table is a column: its numbers, then indicators.

    `dummies` has a (column, code) for each category that gets one, and `gappy` the columns whose
    gaps do. Colour channels are stacked. Series of unequal length are stretched to one, or else
    `aligned` at their "start" or "end": cut, or continued with their own means.
    """

    numeric: np.ndarray | None = None  # None where the values are the matrix already
    dummies: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.intp))
    gappy: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    aligned: str = ""

    @staticmethod
    def of(part: Part, aligned: str = "") -> "Coding":
        if part.form != "table" or not (part.categories.any() or part.gappy.any()):
            return Coding(aligned=aligned)
        counts = np.minimum(part.categories, MOST_DUMMIES)
        dummies = np.argwhere(np.arange(MOST_DUMMIES) < counts[:, None])
        return Coding(np.flatnonzero(part.categories == 0), dummies, np.flatnonzero(part.gappy))

    def shape(self, part: Part) -> tuple[int, int]:
        if self.numeric is not None:
            return len(self.numeric) + len(self.dummies) + len(self.gappy), 1
        if part.form == "table":
            return part.shape[0], 1
        return int(np.prod(part.shape[:-1])), part.shape[-1]

    def __call__(self, values: Values) -> np.ndarray:
        numbers = values.numbers
        if self.aligned and values.padded is not None and values.lengths is not None:
            lengths, length = values.lengths[:, None, None], numbers.shape[2]
            steps = np.arange(length) + (lengths - length) * (self.aligned == "end")
            own = steps.clip(0, lengths - 1)
            cut = np.take_along_axis(values.padded, own, axis=2)
            return np.where(steps == own, cut, numbers.mean(axis=2, keepdims=True))
        if self.numeric is None:
            return numbers.reshape(len(numbers), -1, numbers.shape[-1] if numbers.ndim > 2 else 1)
        gaps = np.zeros(numbers.shape, bool) if values.gaps is None else values.gaps
        dummies = numbers[:, self.dummies[:, 0]] == self.dummies[:, 1]
        columns = numbers[:, self.numeric], dummies, gaps[:, self.gappy]
        return np.concatenate(columns, axis=1, dtype=np.float64)[:, :, None]

    def state(self) -> State:
        names = () if self.numeric is None else ("numeric", "dummies", "gappy")
        arrays = {name: np.asarray(getattr(self, name), np.int32) for name in names}
        return arrays | {"aligned": self.aligned}

    @staticmethod
    def restore(section: Section, part: Part) -> "Coding":
        if section.prefix + "numeric" not in section.arrays:
            return Coding(aligned=section.choice("aligned", ALIGNMENTS))
        numeric, gappy = (section.array(n, np.int32, None, least=0) for n in ("numeric", "gappy"))
        dummies = section.array("dummies", np.int32, None, 2, least=0)
        named = np.concatenate((numeric, gappy, dummies[:, 0]))
        inside = part.form == "table" and len(named) and named.max() < part.shape[0]
        section.require(inside, "numeric", "name columns of a table")
        return Coding(numeric, dummies, gappy)


@dataclass(frozen=True)
class Flat:
    """Samples less their mean, with rows of equal spread and a mean squared norm of one."""

    coding: Coding
    scaling: Scaling
    damping: np.ndarray  # per row
    down: bool = False  # time runs down the rows, so columns take the place of rows here

    @staticmethod
    def learn(part: Part, values: Values, weights: np.ndarray, aligned: str = "") -> "Flat":
        coding = Coding.of(part, aligned)
        matrices = coding(values)
        moments, spreads, damping = _spreads(matrices, weights)
        d1, d2 = matrices.shape[1:]
        if part.form == "matrix" and d1 > d2:
            _, by_column, damping_down = _spreads(matrices.swapaxes(1, 2), weights)
            if damping_down.mean() > 2 * damping.mean():
                factors = np.tile(_inverse(by_column), d1) / (d1 * (by_column > 0).sum()) ** 0.5
                return Flat(coding, Scaling(moments.mean, factors), damping_down, down=True)
        factors = _inverse(spreads)
        if coding.numeric is not None:
            factors[len(coding.numeric) :] = 1 / DUMMY_SPREAD
        norm = np.linalg.norm(spreads * factors) * d2**0.5 or 1
        scaling = Scaling(moments.mean, factors.repeat(d2) / norm)
        return Flat(coding, scaling, damping)

    @property
    def shape(self) -> tuple[int, int]:
        shape = len(self.damping), len(self.scaling.centre) // len(self.damping)
        return shape[::-1] if self.down else shape

    def __call__(self, values: Values, dtype: type = np.float32) -> np.ndarray:
        return self.damped(self.scaling.apply(self.coding(values), None, dtype))

    def damped(self, rows: np.ndarray) -> np.ndarray:
        """In place. This step is its own transpose, so it serves weights too."""
        if self.damping.any():
            matrices = rows.reshape(-1, *self.shape)
            matrices = matrices.swapaxes(1, 2) if self.down else matrices
            matrices -= matrices.mean(axis=2, keepdims=True) * self.damping[:, None]
        return rows

    def state(self) -> State:
        return (
            self.coding.state() | vars(self.scaling) | {"damping": self.damping, "down": self.down}
        )

    @staticmethod
    def restore(section: Section, part: Part) -> "Flat":
        coding = Coding.restore(section, part)
        d1, d2 = coding.shape(part)
        arrays = (section.array(name, np.float64, d1 * d2) for name in ("centre", "factors"))
        down = section.field("down", bool)
        damping = section.array("damping", np.float64, d2 if down else d1)
        return Flat(coding, Scaling(*arrays), damping, down)


def time_axes(part: Part, options: Options, shortest: int, per_channel: float) -> list[int]:
    """The axes of a matrix along which a kind should look for time.

    Left to choose, it wants `per_channel` steps for each channel, and so passes over pictures.
    """
    if part.form != "matrix":
        return []
    d1, d2 = part.shape
    axes = [1] if part.ragged or d2 >= min(d1, SHORTEST_SERIES) else []
    axes += [0] if d1 > d2 and not part.ragged else []
    if options.named:
        return [axis for axis in axes if part.shape[axis] >= min(shortest, 2)]
    return [a for a in axes if part.shape[a] >= max(shortest, per_channel * part.shape[1 - a])]


@dataclass(frozen=True)
class Channels:
    """A matrix as channels of unit spread along its `axis`. A shift in time stays a shift."""

    axis: int
    centres: np.ndarray
    factors: np.ndarray
    damping: np.ndarray

    @staticmethod
    def learn(axis: int, values: Values, weights: np.ndarray) -> "Channels":
        series = values.numbers if axis else values.numbers.swapaxes(1, 2)
        moments, spreads, damping = _spreads(series, weights)
        pattern = moments.mean.reshape(series.shape[1:])
        spreads = np.hypot(spreads, pattern.std(axis=1) * (spreads > 0))
        return Channels(axis, pattern.mean(axis=1), _inverse(spreads), damping)

    def __len__(self) -> int:
        return len(self.centres)

    def own_lengths(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Float32 series (n, channels, time), and how much of each is its own."""
        if values.padded is None or values.lengths is None:
            series = self.resampled(values)
            return series, np.full(len(series), series.shape[2], np.intc)
        return self._scaled(values.padded, values), values.lengths

    def resampled(self, values: Values) -> np.ndarray:
        """Float32 series of the part's one length."""
        return self._scaled(values.numbers if self.axis else values.numbers.swapaxes(1, 2), values)

    def _scaled(self, series: np.ndarray, values: Values) -> np.ndarray:
        centres = self.centres
        if self.damping.any():
            levels = values.numbers.mean(axis=1 + self.axis, dtype=np.float64)
            centres = centres + self.damping * (levels - centres)
        scaled = np.subtract(series, centres[..., None], order="C")
        scaled *= self.factors[:, None]
        return scaled.clip(-FARTHEST, FARTHEST, out=scaled).astype(np.float32)

    def state(self) -> State:
        return dict(vars(self))

    @staticmethod
    def restore(section: Section, part: Part) -> "Channels":
        axis = section.count("axis", least=0)
        valid = part.form == "matrix" and part.ragged <= axis <= 1
        section.require(valid, "axis", "be an axis of a matrix")
        names, count = ("centres", "factors", "damping"), part.shape[1 - axis]
        return Channels(axis, *(section.array(name, np.float64, count) for name in names))


@dataclass(frozen=True)
class Robust:
    """Each feature less the mean of its middle values, over the mean deviation of most."""

    middle: np.ndarray
    gain: np.ndarray

    @staticmethod
    def learn(features: np.ndarray) -> "Robust":
        n = len(features)
        trim = max(min(n // 4, (n - POOLED) // 2), 0)
        middle = np.sort(features.T, axis=1)[:, trim : n - trim].mean(axis=1)
        deviations = np.sort(abs(features - middle).T, axis=1)
        # The share of all deviations keeps a feature that is mostly one value from a zero width.
        width = 2 * deviations[:, : n - trim].mean(axis=1) + 0.2 * deviations.mean(axis=1)
        width[width < 1e-5 * width.mean()] = 0
        return Robust(middle, _inverse(width))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.middle) * self.gain

    def state(self) -> State:
        return dict(vars(self))

    @staticmethod
    def restore(section: Section, width: int) -> "Robust":
        return Robust(*(section.array(name, np.float32, width) for name in ("middle", "gain")))
