"""Covariances between channels, in the tangent space at their mean (Barachant et al. 2012)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import dct

from .._data.parts import Part, Values
from .._data.state import Section, State
from .base import Candidate, Kind, Options, Task
from .mapped import View, candidate, restorer
from .units import Channels, time_axes

MOST_CHANNELS = 64  # more are replaced by their leading principal components
OCTAVES = 5
BAND_ROWS = 200  # channels times bands, which bounds the time that a sample takes
DELAYED_ROWS = 32  # channels times delays, likewise
MOST_DELAYS = 8
SHRINKAGE = 0.01  # of the mean variance: it keeps the logarithm finite
MEAN_SHRINKAGE = 1e-4  # likewise, for channels that sum to a constant
LESSON_ROWS = 100  # enough for the mean covariance


def matrix_function(matrices: np.ndarray, function: np.ufunc) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    values = np.maximum(values, np.finfo(values.dtype).tiny)
    return vectors * function(values)[..., None, :] @ vectors.swapaxes(-1, -2)


def _shrunken(covariances: np.ndarray, share: float) -> np.ndarray:
    size = covariances.shape[-1]
    variance = np.einsum("...ii", covariances)[..., None, None] / size
    return covariances + (share * variance + 1e-9) * np.eye(size)


@dataclass(frozen=True)
class Covariances:
    """One covariance for each row of `bands`: a range of cosine frequencies of the series.

    The channels, after `basis`, are first stacked with their copies at `delays` - 1 later steps.
    Their covariance then also holds each one's spectrum and the phases between them.
    """

    channels: Channels
    basis: np.ndarray
    delays: int
    bands: np.ndarray
    whitening: np.ndarray  # (bands, rows, rows)
    shrinkage: float = SHRINKAGE

    @property
    def widths(self) -> Sequence[int]:
        rows = len(self.basis) * self.delays
        return [len(self.bands) * rows * (rows + 1) // 2]

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        white = self.whitening @ self.covariances(values) @ self.whitening
        logs = matrix_function(_shrunken(white, self.shrinkage), np.log)
        rows, columns = np.triu_indices(logs.shape[-1])
        features = logs[:, :, rows, columns] * np.where(rows == columns, 1, 2**0.5)
        return [features.reshape(len(logs), -1)]

    def covariances(self, values: Values) -> np.ndarray:
        series = self.basis @ self.channels.resampled(values)
        length = series.shape[2] - self.delays + 1
        series = np.hstack([series[:, :, at : at + length] for at in range(self.delays)])
        spectra = dct(series, norm="ortho").astype(np.float64)
        parts = [spectra[:, :, low:high] for low, high in self.bands]
        return np.stack([part @ part.swapaxes(1, 2) / length for part in parts], axis=1)

    def state(self) -> State:
        return vars(self) | {"channels": self.channels.state()}


def restore(section: Section, part: Part) -> Covariances:
    channels = Channels.restore(section.section("channels"), part)
    basis, delays = section.array("basis", np.float32, None, len(channels)), section.count("delays")
    section.require(delays <= part.shape[channels.axis], "delays", "fit the series")
    bands, rows = section.array("bands", np.int32, None, 2, least=0), len(basis) * delays
    whitening = section.array("whitening", np.float64, len(bands), rows, rows)
    return Covariances(
        channels, basis, delays, bands, whitening, section.number("shrinkage", most=1)
    )


def learn(
    axis: int, delays: int, octaves: int, task: Task, rng: np.random.Generator
) -> Covariances:
    values, weights = task.lesson(LESSON_ROWS)
    channels = Channels.learn(axis, values, weights)
    basis = np.eye(len(channels), dtype=np.float32)
    if len(channels) > MOST_CHANNELS:
        series = channels.resampled(values).swapaxes(0, 1).reshape(len(channels), -1)
        basis = np.linalg.eigh(series @ series.T)[1].T[-MOST_CHANNELS:].copy()
    length = task.part.shape[axis] - delays + 1
    # The lowest band takes all that is left, but for the series' level.
    edges = [1, *(length >> octave for octave in reversed(range(octaves)))]
    bands = np.column_stack((edges[:-1], edges[1:])).astype(np.int32)
    mapping = Covariances(channels, basis, delays, bands, np.empty(0))
    mean = np.average(mapping.covariances(values), axis=0, weights=weights)
    root = matrix_function(_shrunken(mean, MEAN_SHRINKAGE), np.sqrt)
    return replace(mapping, whitening=np.linalg.inv(root))


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    found: list[Candidate] = []
    for axis in time_axes(part, options, shortest=24, per_channel=2):
        length, count = part.shape[axis], min(part.shape[1 - axis], MOST_CHANNELS)
        if count == 1 and not options.named:
            continue
        delays = max(min(DELAYED_ROWS // count, MOST_DELAYS, length // (2 * count)), 1)
        octaves = max(min(BAND_ROWS // count, OCTAVES, int(np.log2(length / 4))), 1)
        for setting in dict.fromkeys([(delays, 1), (1, octaves)]):
            params = {"axis": axis, "delays": setting[0], "bands": setting[1]}
            # The tangent space has its own metric, so its features keep their sizes.
            view = View(params, alpha=0.3, softness=10)
            found.append(candidate(partial(learn, axis, *setting), [view], rng))
    return found


KIND = Kind("covariance", "covariance", candidates, restorer(restore))
