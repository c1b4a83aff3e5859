"""Vectors in an orthonormal basis of their own span, for problems with few, long samples."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dgemqrt, dgeqrt

from .._kernels.linalg import orthonormalise_sets
from .._runtime.threads import Workers

LARGE_FLOPS = 2e9
PANEL = 192  # reflections


class Span:
    """Sets of vectors (sets, count, length), each in an orthonormal basis of its own span."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.basis = vectors.copy()
        self.coordinates = orthonormalise_sets(self.basis)

    def reduce(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.basis.transpose(0, 2, 1)

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.basis


class LargeSpan(Span):
    """One large set. Its basis stays as panels of reflections, between which Ctrl-C can act."""

    def __init__(self, vectors: np.ndarray, poll: Callable[[], None]) -> None:
        _, count, self.length = vectors.shape
        self.coordinates, self.poll = np.zeros((1, count, count)), poll
        self.panels: list[tuple[int, np.ndarray, np.ndarray]] = []
        for first in range(0, count, PANEL):
            last = min(first + PANEL, count)
            columns = self._reflect(vectors[0, first:last])
            reflections, mixing, _ = dgeqrt(last - first, columns[first:])
            self.panels.append((first, reflections, mixing))
            columns[first:last] = np.triu(reflections[: last - first])
            self.coordinates[0, first:last, :last] = columns[:last].T

    def _reflect(self, vectors: np.ndarray) -> np.ndarray:
        columns = vectors.T.copy("F")
        for first, *panel in self.panels:
            self.poll()
            columns[first:] = dgemqrt(*panel, columns[first:], trans="T")[0]
        return columns

    def reduce(self, vectors: np.ndarray) -> np.ndarray:
        return self._reflect(vectors[0])[: self.coordinates.shape[1]].T[None]

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        columns = np.zeros((self.length, coordinates.shape[1]), order="F")
        columns[: coordinates.shape[2]] = coordinates[0].T
        for first, *panel in reversed(self.panels):
            self.poll()
            columns[first:] = dgemqrt(*panel, columns[first:])[0]
        return columns.T[None]


def span_of(vectors: np.ndarray, workers: Workers | None, poll: Callable[[], None]) -> Span:
    sets, count, length = vectors.shape
    if sets > 1 or 4 * count**2 * length < LARGE_FLOPS:
        return Span(vectors)
    if workers is not None:
        workers.lend_to_blas()
    return LargeSpan(vectors, poll)
