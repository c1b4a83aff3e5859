"""The log power of each channel by frequency, from Welch's mean over half-overlapping segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from .._data.parts import Part, Values
from .._data.state import Section, State
from .base import Candidate, Kind, Options, Task
from .mapped import View, candidate, restorer
from .units import Channels, time_axes

SEGMENT = 256  # steps: fine enough to part neighbouring tones
SEGMENTS = 16  # a long series gets longer segments, of which it still holds this many
LONGEST_SEGMENT = 2048
FLOOR = 1e-3  # of a frequency's typical power, so that a gap in the spectrum stays finite
LESSON_ROWS = 100  # enough for the scale of the floors


@dataclass(frozen=True)
class Spectrum:
    """Each channel's log spectrum less its mean, which ignores loudness, and then that mean."""

    channels: Channels
    segment: int
    floors: np.ndarray  # (channels, frequencies)

    @property
    def widths(self) -> Sequence[int]:
        return [self.floors.size + len(self.channels)]

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        logs = np.log(self.power(values) + self.floors)
        loudness = logs.mean(axis=2, keepdims=True)
        return [np.concatenate((logs - loudness, loudness), axis=2).reshape(len(logs), -1)]

    def power(self, values: Values) -> np.ndarray:
        series, lengths = self.channels.own_lengths(values)
        segment, hop = self.segment, max(self.segment // 2, 1)
        if series.shape[2] < segment:
            series = np.pad(series, ((0, 0), (0, 0), (0, segment - series.shape[2])), "edge")
        segments = sliding_window_view(series, segment, axis=2)[:, :, ::hop]
        window = np.hanning(segment + 2)[1:-1].astype(np.float32)
        spectra = rfft((segments - segments.mean(axis=3, keepdims=True)) * window)
        counts = np.maximum(lengths - segment, 0)[:, None] // hop + 1
        shares = (np.arange(segments.shape[2]) < counts) / counts
        return np.einsum("ncsf,ns->ncf", np.square(abs(spectra), dtype=np.float64), shares)

    def state(self) -> State:
        return vars(self) | {"channels": self.channels.state()}


def restore(section: Section, part: Part) -> Spectrum:
    channels = Channels.restore(section.section("channels"), part)
    segment = section.count("segment")
    section.require(segment <= part.shape[channels.axis], "segment", "fit the series")
    floors = section.array("floors", np.float64, len(channels), segment // 2 + 1, least=1e-30)
    return Spectrum(channels, segment, floors)


def learn(axis: int, task: Task, rng: np.random.Generator) -> Spectrum:
    values, weights = task.lesson(LESSON_ROWS)
    length = task.part.shape[axis]
    segment = min(max(SEGMENT, 2 * length // SEGMENTS), LONGEST_SEGMENT, length)
    mapping = Spectrum(Channels.learn(axis, values, weights), segment, np.empty(0))
    typical = np.exp(np.log(mapping.power(values) + 1e-9).mean(axis=0))
    return replace(mapping, floors=FLOOR * typical)


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    axes = time_axes(part, options, shortest=32, per_channel=1.5)
    return [
        candidate(partial(learn, axis), [View({"axis": axis}, alpha=0.3)], rng) for axis in axes
    ]


KIND = Kind("spectrum", "spectrum", candidates, restorer(restore))
