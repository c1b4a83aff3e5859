"""Short dilated filters along time, on a few channels each.

The filters follow MiniRocket (Dempster, Schmidt and Webb 2021), their four poolings MultiRocket
(Tan et al. 2022) and their contests Hydra (Dempster, Schmidt and Webb 2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.state import Section, State
from .._kernels.series import pool_series
from .base import Candidate, Kind, Options, Task
from .mapped import View, affordable_width, candidate, restorer
from .units import Channels, time_axes

LANES, TAPS, RIVALS, LEVELS, POOLINGS = 16, 9, 8, 2, 4  # the kernel's layout
POOLED_WIDTH, CONTEST_WIDTH = POOLINGS * LEVELS * LANES, 2 * LANES  # features per bank
MOST_MIXED = 4  # channels that one bank reads
PROBES = 40  # responses from which a filter's thresholds are taken
LESSON_ROWS = 200  # each bank draws its probes from these
# A threshold is moved off the responses that flat or discrete series repeat.
THRESHOLD_OFFSET = 1e-3
BANK_STEPS = 80_000  # banks times length, which bounds the time that a sample takes
FEWEST_BANKS = 2 * RIVALS


@dataclass(frozen=True)
class TimeFilters:
    """View 0 is the pooled responses, and view 1 the contests. `pool_series` has the arrays."""

    channels: Channels
    mixes: np.ndarray
    spans: np.ndarray
    taps: np.ndarray
    thresholds: np.ndarray

    @property
    def widths(self) -> Sequence[int]:
        return len(self.taps) * POOLED_WIDTH, len(self.taps) * CONTEST_WIDTH

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        series, lengths = self.channels.own_lengths(values)
        found = pool_series(series, lengths, self.mixes, self.spans, self.taps, self.thresholds)
        return [found[view].reshape(len(series), -1) for view in views]

    def state(self) -> State:
        return vars(self) | {"channels": self.channels.state()}


def restore(section: Section, part: Part) -> TimeFilters:
    channels = Channels.restore(section.section("channels"), part)
    mixes = section.array("mixes", np.float32, None, len(channels))
    banks = len(mixes)
    section.require(banks % RIVALS == 0, "mixes", f"come in groups of {RIVALS}")
    spans = section.array("spans", np.int32, banks, 3, least=0)
    section.require(spans[:, 0].all(), "spans", "have positive dilations")
    taps = section.array("taps", np.float32, banks, TAPS, LANES)
    thresholds = section.array("thresholds", np.float32, banks, LEVELS, LANES)
    return TimeFilters(channels, mixes, spans, taps, thresholds)


def learn(axis: int, task: Task, rng: np.random.Generator) -> TimeFilters:
    values, weights = task.lesson(LESSON_ROWS)
    channels, length = Channels.learn(axis, values, weights), task.part.shape[axis]
    banks = min(
        affordable_width(len(task.folds)) // POOLED_WIDTH,
        BANK_STEPS // length,
        length * len(channels),  # on a tiny matrix, more would only repeat
    )
    banks = max(banks, FEWEST_BANKS) // RIVALS * RIVALS
    mixes, spans = _mixes(banks, len(channels), rng), _spans(banks, length, rng)
    # Three taps of 2 and six of -1, which sum to zero.
    taps = np.where(rng.random((banks, TAPS, LANES)).argsort(axis=1) < 3, 2, -1) / 18**0.5
    taps = taps.astype(np.float32)
    probes = _probes(*channels.own_lengths(values), mixes, spans, rng)
    return TimeFilters(channels, mixes, spans, taps, _thresholds(probes @ taps, rng))


def _mixes(banks: int, n_channels: int, rng: np.random.Generator) -> np.ndarray:
    """Signed sums of one to four channels, the fewer the likelier."""
    counts = (2 ** (rng.random((banks, 1)) * np.log2(min(n_channels, MOST_MIXED) + 1))).astype(int)
    chosen = rng.random((banks, n_channels)).argsort(axis=1) < counts
    return (chosen * rng.choice([-1, 1], chosen.shape) / np.sqrt(counts)).astype(np.float32)


def _spans(banks: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Rivals share a dilation and whether they read steps. Dilations are evenly spaced in log."""
    groups = np.arange(banks) // RIVALS
    widest = max(length - 1, TAPS) / (TAPS - 1) + 1
    dilations = (widest ** ((groups + 0.5) / (groups[-1] + 1))).astype(int)
    # Half of the banks leave out the ends, where most of their taps meet the padding.
    trims = 2 * dilations * (np.arange(banks) % 2)
    return np.column_stack((dilations, trims, groups % 2)).astype(np.intc)


def _probes(
    series: np.ndarray,
    lengths: np.ndarray,
    mixes: np.ndarray,
    spans: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(banks, probes, taps): what each bank's taps meet at a random time of distinct samples."""
    banks, count = len(mixes), min(PROBES, len(series))
    chosen = rng.random((banks, len(series))).argsort(axis=1)[:, :count, None]
    dilations, trims, steps = spans.T[:, :, None, None]
    ends = lengths[chosen]
    trims = np.minimum(trims, (ends - 1) // 4)
    times = rng.integers(trims, ends - trims) + dilations * (np.arange(TAPS) - TAPS // 2)
    inside, times = (times >= 0) & (times < ends), times.clip(0, ends - 1)
    probes = np.zeros(times.shape, np.float32)
    for channel in abs(mixes).argsort(axis=1)[:, -MOST_MIXED:].T:
        rows = chosen, channel[:, None, None]
        met = series[*rows, times] - steps * series[*rows, np.maximum(times - 1, 0)]
        probes += mixes[np.arange(banks), channel][:, None, None] * met
    return probes * inside


def _thresholds(responses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Means of neighbouring responses, at random ranks that are evenly spread over the levels."""
    banks, count, _ = responses.shape
    ordered, pooled = np.sort(responses, axis=1), min(POOLED, count)
    shares = (rng.random((banks, 1, LANES)) + np.arange(LEVELS)[:, None] / LEVELS) % 1
    first = (shares * (count - pooled + 1)).astype(int)
    total = sum(np.take_along_axis(ordered, first + at, axis=1) for at in range(pooled))
    return np.ascontiguousarray(total / pooled + THRESHOLD_OFFSET, np.float32)


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    found: list[Candidate] = []
    for axis in time_axes(part, options, shortest=1, per_channel=0):
        params = {"filters": "time", "axis": axis}
        views = [View(params | {"pooling": pooling}) for pooling in ("thresholds", "contests")]
        found.append(candidate(partial(learn, axis), views, rng))
    return found


KIND = Kind("time filters", "convolution", candidates, restorer(restore))
