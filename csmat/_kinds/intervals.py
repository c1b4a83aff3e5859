"""Quantiles over intervals of a series, its two differences and its spectrum.

The idea is QUANT's (Dempster, Schmidt and Webb 2024). Here a linear head reads them, squashed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import rfft

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kernels.quantiles import interval_forms, interval_quantiles
from .base import Candidate, Kind, Options, Task
from .mapped import View, affordable_width, candidate, restorer
from .units import Channels, Robust, time_axes

FORMS = 4  # the series, its slope, its curvature and its log spectrum
SPECTRUM_FLOOR = 1e-3
MOST_POINTS = 2048  # a longer series is thinned, which hardly moves its quantiles
MOST_DEPTH = 6
MOST_QUANTILES = 16
POINTS_PER_QUANTILE = 4
MOST_CHANNELS = 32  # with more, so few intervals fit that they seldom add anything
LESSON_ROWS = 64


@dataclass(frozen=True)
class Intervals:
    """Each form is read at `points` even steps, and gets counts[d] quantiles at depth d."""

    channels: Channels
    points: int
    counts: np.ndarray
    robust: Robust | None = None

    @property
    def widths(self) -> Sequence[int]:
        intervals = 2 ** np.arange(1, len(self.counts) + 1) - 1
        return [FORMS * len(self.channels) * int(self.counts @ intervals)]

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        assert self.robust is not None
        return [np.tanh(self.robust(self.quantiles(values)))]

    def quantiles(self, values: Values) -> np.ndarray:
        series, lengths = self.channels.own_lengths(values)
        even = series if values.lengths is None else self.channels.resampled(values)
        spectra = np.log(abs(rfft(even)) + np.float32(SPECTRUM_FLOOR))
        rows = interval_forms(series, lengths, spectra, self.points).reshape(-1, self.points)
        return interval_quantiles(rows, self.counts).reshape(len(series), -1)

    def state(self) -> State:
        assert self.robust is not None
        return vars(self) | {"channels": self.channels.state(), "robust": self.robust.state()}


def restore(section: Section, part: Part) -> Intervals:
    channels, points = Channels.restore(section.section("channels"), part), section.count("points")
    valid = points.bit_count() == 1 and points <= MOST_POINTS
    section.require(valid, "points", f"be a power of two up to {MOST_POINTS}")
    counts = section.array("counts", np.int32, None, least=1)
    valid = 0 < len(counts) < points.bit_length() and counts.max() <= points
    section.require(valid, "counts", "fit the points")
    mapping = Intervals(channels, points, counts)
    return replace(mapping, robust=Robust.restore(section.section("robust"), *mapping.widths))


def learn(axis: int, task: Task, rng: np.random.Generator) -> Intervals:
    values, weights = task.lesson(LESSON_ROWS)
    channels = Channels.learn(axis, values, weights)
    points = min(2 ** max(round(np.log2(task.part.shape[axis]) + 0.3), 1), MOST_POINTS)
    sizes = points >> np.arange(min(MOST_DEPTH, points.bit_length() - 1))
    counts = (sizes // POINTS_PER_QUANTILE).clip(1, MOST_QUANTILES).astype(np.intc)
    mapping = Intervals(channels, points, counts)
    while mapping.widths[0] > affordable_width(len(task.folds)) / 2 and len(mapping.counts) > 1:
        mapping = replace(mapping, counts=mapping.counts[:-1])
    return replace(mapping, robust=Robust.learn(mapping.quantiles(values)))


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    axes = time_axes(part, options, shortest=16, per_channel=1.5)
    axes = [axis for axis in axes if options.named or part.shape[1 - axis] <= MOST_CHANNELS]
    return [candidate(partial(learn, axis), [View({"axis": axis})], rng) for axis in axes]


KIND = Kind("intervals", "intervals", candidates, restorer(restore))
