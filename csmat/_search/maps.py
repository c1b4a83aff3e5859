"""Feature maps: what a candidate is linear in. They learn from samples, never from labels.

A map takes flat rows that are centred and scaled to a mean squared norm of 1. They are float32 in
training, for speed, and float64 in prediction, so that a result does not depend on its batch. A
map's fields are plain numbers and arrays, which is how a model file stores it.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._kernels.filters import city_block, pool_images, pool_series
from .._solvers.smoothing import Smoothing

TAPS = 9
LEVELS = 4
CONTRAST_FLOOR = 0.1


class Map(Protocol):
    def __call__(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Smoothed:
    """The samples, in the coordinates where the smoothing penalty is a sum of squares."""

    shape: tuple[int, int]
    strengths: tuple[float, float]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return Smoothing(self.shape, self.strengths).whiten(rows)


@dataclass(frozen=True)
class Squashed:
    """Each feature with its tails pulled in, so that outliers do not set the distances."""

    median: np.ndarray
    width: np.ndarray
    gain: np.ndarray

    @classmethod
    def learn(cls, rows: np.ndarray) -> Self:
        ordered = np.sort(rows, axis=0)
        low, median, high = ordered[[len(rows) // 8, len(rows) // 2, -1 - len(rows) // 8]]
        spread = rows.std(axis=0)
        width = np.where(high > low, (high - low) / 2, spread + (spread == 0))
        spread = np.arcsinh((rows - median) / width).std(axis=0)
        return cls(median, width, 1 / (spread + (spread == 0)))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.arcsinh((rows - self.median) / self.width) * self.gain


@dataclass(frozen=True)
class Distances:
    """Distances to landmarks (d, m), in the coordinates of another map: L1, or squared L2."""

    coordinates: Smoothed | Squashed
    landmarks: np.ndarray
    city_block: bool

    @classmethod
    def to(cls, rows: np.ndarray, coordinates: Smoothed | Squashed, city_block: bool) -> Self:
        return cls(coordinates, np.ascontiguousarray(coordinates(rows).T), city_block)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        points = self.coordinates(rows)
        if self.city_block:
            return city_block(np.ascontiguousarray(points, np.float32), self.landmarks)
        landmarks = self.landmarks.astype(points.dtype, copy=False)
        distances = (-2 * points) @ landmarks
        distances += np.einsum("ij,ij->i", points, points)[:, None]
        distances += np.einsum("ij,ij->j", landmarks, landmarks)
        return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True)
class Similarities:
    """exp(-gamma * distance): a Laplacian or a Gaussian kernel."""

    distances: Distances
    gamma: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.of(self.distances(rows))

    def of(self, distances: np.ndarray) -> np.ndarray:
        # The floor keeps denormal numbers, which are slow, out of every later product.
        exponents = np.maximum(distances * np.float32(-self.gamma), np.float32(-30))
        return np.exp(exponents, out=exponents)


def _matrices(rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Samples with entries of size 1 and the mean's pattern put back, so that shifts are shifts."""
    matrices = np.add(rows.reshape(-1, *background.shape), background, dtype=np.float32)
    return np.multiply(matrices, np.float32(background.size**0.5), out=matrices)


@dataclass(frozen=True)
class TimeFilters:
    """Short dilated filters, pooled by the share of responses above thresholds.

    The idea is MiniRocket's (Dempster, Schmidt and Webb 2021). Here filters are drawn at random
    and mix up to four channels with either sign.
    """

    background: np.ndarray
    transposed: bool
    mixes: np.ndarray
    taps: np.ndarray
    spans: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def learn(
        cls,
        rows: np.ndarray,
        background: np.ndarray,
        transposed: bool,
        count: int,
        rng: np.random.Generator,
    ) -> Self:
        series = cls._series(rows, background, transposed)
        n, n_channels, length = series.shape
        taps = np.where(rng.random((count, TAPS)).argsort(axis=1) < 3, 2, -1).astype(np.float32)
        n_mixed = (2 ** (rng.random(count) * np.log2(min(n_channels, 4) + 1))).astype(int)
        channels = rng.random((count, n_channels)).argsort(axis=1)[:, :4]
        signs = rng.choice([-1, 1], channels.shape) * (
            np.arange(channels.shape[1]) < n_mixed[:, None]
        )
        mixes = np.zeros((count, n_channels), np.float32)
        np.put_along_axis(mixes, channels, signs, axis=1)

        dilations = ((max(length - 1, TAPS) / (TAPS - 1) + 1) ** rng.random(count)).astype(int)
        dilations = np.minimum(dilations, length)
        # Half of the filters leave out the ends, where most of their taps meet the padding.
        starts = np.minimum(dilations * 2, (length - 1) // 4) * (rng.random(count) < 0.5)
        stops = length - starts

        # Thresholds are spread among the responses at a few random samples and times.
        times = rng.integers(starts, stops, (4 * LEVELS, count))[:, :, None]
        times = times + dilations[:, None] * (np.arange(TAPS) - TAPS // 2)
        chosen = rng.integers(n, size=(4 * LEVELS, count, 1))
        weights = taps * ((times >= 0) & (times < length))
        times = times.clip(0, length - 1)
        responses = sum(
            sign * np.einsum("lft,lft->lf", series[chosen, channel[:, None], times], weights)
            for channel, sign in zip(channels.T, signs.T)
        )
        ordered = np.sort(responses, axis=0)
        # The offset keeps a threshold off the responses that flat or discrete series repeat.
        thresholds = np.ascontiguousarray((ordered[1::4] + ordered[2::4]).T / 2 + 1e-3, np.float32)
        spans = np.column_stack((dilations, starts, stops)).astype(np.intc)
        return cls(background, transposed, mixes, taps, spans, thresholds)

    @staticmethod
    def _series(rows: np.ndarray, background: np.ndarray, transposed: bool) -> np.ndarray:
        matrices = _matrices(rows, background)
        return matrices.swapaxes(1, 2) if transposed else matrices

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        series = self._series(rows, self.background, self.transposed)
        return pool_series(series, self.mixes, self.taps, self.spans, self.thresholds)


@dataclass(frozen=True)
class ImageFilters:
    """Whitened patches of the training images as filters (after Coates, Lee and Ng 2011).

    Images are first shrunk by averaging blocks of `shrink` x `shrink` pixels.
    """

    background: np.ndarray
    shrink: int
    filters: np.ndarray
    cells: int

    @classmethod
    def learn(
        cls,
        rows: np.ndarray,
        background: np.ndarray,
        shrink: int,
        count: int,
        cells: int,
        rng: np.random.Generator,
    ) -> Self:
        images = cls._images(rows[rng.permutation(len(rows))[:256]], background, shrink)
        side = 5 if min(images.shape[1:]) >= 12 else 3
        windows = sliding_window_view(images, (1, side, side))[:, :, :, 0]
        chosen = tuple(rng.integers(size, size=40 * count) for size in windows.shape[:3])
        patches = windows[chosen].reshape(-1, side * side).astype(np.float64)
        patches -= patches.mean(axis=1, keepdims=True)
        patches /= np.sqrt(patches.var(axis=1, keepdims=True) + CONTRAST_FLOOR)
        values, vectors = np.linalg.eigh(patches.T @ patches / len(patches))
        whitening = vectors / np.sqrt(values + 0.1) @ vectors.T
        white = patches @ whitening
        norms = np.linalg.norm(white, axis=1) + 1e-12
        # A flat patch has no direction, so patches are drawn in proportion to their contrast.
        drawn = rng.choice(len(white), count, replace=False, p=norms / norms.sum())
        filters = whitening @ (white[drawn] / norms[drawn, None]).T
        cells = min(cells, *(max(size // 2, 1) for size in windows.shape[1:3]))
        return cls(background, shrink, filters.reshape(side, side, -1).astype(np.float32), cells)

    @staticmethod
    def _images(rows: np.ndarray, background: np.ndarray, shrink: int) -> np.ndarray:
        images = _matrices(rows, background)
        if shrink == 1:
            return images
        d1, d2 = (size // shrink * shrink for size in background.shape)
        strips = images[:, :d1, :d2].reshape(len(images), -1, shrink, d2).mean(axis=2)
        return np.mean([strips[:, :, at::shrink] for at in range(shrink)], axis=0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        images = self._images(rows, self.background, self.shrink)
        return pool_images(images, self.filters, self.cells, CONTRAST_FLOOR)
