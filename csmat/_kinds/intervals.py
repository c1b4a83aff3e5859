"""Quantiles over intervals of a series, its two differences and its spectrum.

The idea is QUANT's (Dempster, Schmidt and Webb 2024). Here a linear head reads their ranks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import rfft

from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.state import Section, State
from .._kernels.quantiles import interval_forms, interval_quantiles, rank_features
from .base import Candidate, Kind, Options, Task
from .mapped import View, affordable_width, candidate, restorer
from .units import Channels, time_axes

FORMS = 4  # the series, its slope, its curvature and its log spectrum
POWERS = 3  # features of each rank
MOST_KNOTS = 12  # of the ramps that stand for a rank
LEAST_RAMP = 1e-4  # of the knots' range, so that rounding cannot move a tied value far
SPECTRUM_FLOOR = 1e-3  # keeps the logarithm of a silent frequency finite
MOST_POINTS = 2048  # a longer series is thinned, which hardly moves its quantiles
MOST_DEPTH = 6  # halvings of the series, as in QUANT
MOST_QUANTILES, POINTS_PER_QUANTILE = 8, 6  # of an interval; closer ones nearly repeat each other
MOST_CHANNELS = 32  # with more, so few intervals fit that they seldom add anything
LESSON_ROWS = 96  # eight for each knot


@dataclass(frozen=True)
class Intervals:
    """Each form is read at `points` even steps, and gets counts[d] quantiles at depth d."""

    channels: Channels
    points: int
    counts: np.ndarray
    knots: np.ndarray  # for `rank_features`

    @property
    def widths(self) -> Sequence[int]:
        intervals = 2 ** np.arange(1, len(self.counts) + 1) - 1
        return [POWERS * FORMS * len(self.channels) * int(self.counts @ intervals)]

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        return [rank_features(self.quantiles(values), self.knots).reshape(len(values), -1)]

    def quantiles(self, values: Values) -> np.ndarray:
        series, lengths = self.channels.own_lengths(values)
        even = series if values.lengths is None else self.channels.resampled(values)
        spectra = np.log(abs(rfft(even)) + np.float32(SPECTRUM_FLOOR))
        rows = interval_forms(series, lengths, spectra, self.points).reshape(-1, self.points)
        return interval_quantiles(rows, self.counts).reshape(len(series), -1)

    def state(self) -> State:
        return vars(self) | {"channels": self.channels.state()}


def restore(section: Section, part: Part) -> Intervals:
    channels, points = Channels.restore(section.section("channels"), part), section.count("points")
    valid = points.bit_count() == 1 and points <= MOST_POINTS
    section.require(valid, "points", f"be a power of two up to {MOST_POINTS}")
    counts = section.array("counts", np.int32, None, least=1)
    valid = 0 < len(counts) < points.bit_length() and counts.max() <= points
    section.require(valid, "counts", "fit the points")
    mapping = Intervals(channels, points, counts, section.array("knots", np.float32, 2, None, None))
    fits = mapping.knots.size and POWERS * mapping.knots.shape[2] == mapping.widths[0]
    section.require(fits, "knots", "have a ramp for each quantile")
    return mapping


def learn(axis: int, task: Task, rng: np.random.Generator) -> Intervals:
    values, weights = task.lesson(LESSON_ROWS)
    channels = Channels.learn(axis, values, weights)
    points = min(2 ** max(round(np.log2(task.part.shape[axis]) + 0.3), 1), MOST_POINTS)
    sizes = points >> np.arange(min(MOST_DEPTH, points.bit_length() - 1))
    counts = (sizes // POINTS_PER_QUANTILE).clip(1, MOST_QUANTILES).astype(np.intc)
    mapping = Intervals(channels, points, counts, np.empty(0))
    while mapping.widths[0] > affordable_width(len(task.folds)) and len(mapping.counts) > 1:
        mapping = replace(mapping, counts=mapping.counts[:-1])
    return replace(mapping, knots=_knots(mapping.quantiles(values)))


def _knots(features: np.ndarray) -> np.ndarray:
    """Ramps between the means of successive runs of each feature's sorted values."""
    runs = np.array_split(
        np.sort(features.T, axis=1).T, np.clip(len(features) // POOLED, 2, MOST_KNOTS)
    )
    means = np.array([run.mean(axis=0) for run in runs])
    ranges = means[-1] - means[0]
    rises = np.diff(means, axis=0) + LEAST_RAMP * (ranges + LEAST_RAMP * ranges.mean())
    slopes = np.divide(2, rises, out=np.zeros_like(rises), where=rises > 1e-20)
    return np.ascontiguousarray([(means[1:] + means[:-1]) / 2, slopes], np.float32)


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    axes = time_axes(part, options, shortest=16, per_channel=1.5)
    axes = [axis for axis in axes if options.named or part.shape[1 - axis] <= MOST_CHANNELS]
    return [
        candidate(partial(learn, axis), [View({"axis": axis}, softness=10)], rng) for axis in axes
    ]


KIND = Kind("intervals", "intervals", candidates, restorer(restore))
