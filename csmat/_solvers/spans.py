"""Vectors in an orthonormal basis of their own span, for problems with few, long samples."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgemqrt, dgeqrt

from .._kernels.linalg import orthonormalise_sets
from .._runtime.threads import Workers
from .cholesky import factor_with_ridge

GRAM_FLOPS = 1e6  # below this, one call of QR is quicker than the Gram route's several
PART_FLOPS = 1e8  # of a Gram matrix, for one thread at a time
SHORTEST_PART = 1024  # values; adding up shorter parts costs much beside forming them
LARGE_FLOPS = 2e9  # a longer QR would hold up Ctrl-C
PANEL = 192  # reflections
LARGEST_GRAM = 3000  # vectors; the Cholesky factor of more would hold up Ctrl-C
# A Gram matrix keeps half the digits of its vectors. It serves where nearly all vectors have this
# share of their squared length outside the span of those before them.
NEW_SHARE, NEARLY_ALL = 1e-5, 0.9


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


class GramSpan(Span):
    """One set V, from V V' = L L' in a quarter of QR's work. The basis, L^-1 V, is never formed."""

    def __init__(self, vectors: np.ndarray, poll: Callable[[], None], each: Callable = map) -> None:
        self.vectors = vectors[0]
        count, length = self.vectors.shape
        step = max(int(PART_FLOPS / count**2), SHORTEST_PART)

        def gram_of_part(first: int) -> np.ndarray:
            poll()
            part = self.vectors[:, first : first + step]
            return part @ part.T

        gram = reduce(iadd, each(gram_of_part, range(0, length, step)))
        squares = np.where(gram.diagonal() > 0, gram.diagonal(), gram.max() or 1)
        # Centred or repeated vectors are dependent: a ridge of the size of rounding parts them.
        factor, _ = factor_with_ridge(gram, count * np.finfo(float).eps * squares)
        self.coordinates = np.ascontiguousarray(np.triu(factor).T[None])
        self.accurate = np.mean(factor.diagonal() ** 2 > NEW_SHARE * squares) >= NEARLY_ALL

    def reduce(self, vectors: np.ndarray) -> np.ndarray:
        return self._solve(self.vectors @ vectors[0].T, "N").T[None]

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        return (self._solve(coordinates[0].T, "T").T @ self.vectors)[None]

    def _solve(self, columns: np.ndarray, trans: str) -> np.ndarray:
        return solve_triangular(self.coordinates[0], columns, trans, lower=True, check_finite=False)


def span_of(vectors: np.ndarray, workers: Workers | None, poll: Callable[[], None]) -> Span:
    """The quickest accurate span of float64 (sets, count, length), where count <= length.

    One large set uses the threads of `workers`, if given.
    """
    sets, count, length = vectors.shape
    gram_flops = count**2 * length
    if sets > 1 or gram_flops < GRAM_FLOPS:
        return Span(vectors)
    if count <= LARGEST_GRAM:
        span = GramSpan(vectors, poll, map if workers is None else workers.map)
        if span.accurate:
            return span
    if 4 * gram_flops < LARGE_FLOPS:
        return Span(vectors)
    with nullcontext() if workers is None else workers.lent_to_blas():
        return LargeSpan(vectors, poll)
