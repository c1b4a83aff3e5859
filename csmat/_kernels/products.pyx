"""Sums of products for predictions. Unlike BLAS's, a sample's sums are the same in every batch."""

import numpy as np

from ._items cimport item
from ._simd cimport vectorised

cdef enum:
    STRETCH = 2048  # features that are summed in float32, and whose weights stay in the cache


cdef vectorised add_four(
    const float* x, const float* w0, const float* w1, const float* w2, const float* w3,
    Py_ssize_t size, float* sums,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef float a = 0, b = 0, c = 0, d = 0
    for j in range(size):
        a, b, c, d = a + x[j] * w0[j], b + x[j] * w1[j], c + x[j] * w2[j], d + x[j] * w3[j]
    sums[0], sums[1], sums[2], sums[3] = a, b, c, d


def add_products(const float[:, ::1] features, const float[:, ::1] weights, double[:, ::1] out):
    """out += features @ weights.T"""
    cdef Py_ssize_t n = features.shape[0], width = features.shape[1], last = weights.shape[0] - 1
    cdef Py_ssize_t first = 0, i, k, at
    cdef float sums[4]
    if weights.shape[1] != width or out.shape[0] != n or out.shape[1] != last + 1:
        raise ValueError("the weights do not match the features")
    with nogil:
        while first < width:
            for i in range(n):
                for k in range(0, last + 1, 4):
                    add_four(&features[i, first], &weights[k, first],
                             &weights[min(k + 1, last), first], &weights[min(k + 2, last), first],
                             &weights[min(k + 3, last), first],
                             min(<Py_ssize_t>STRETCH, width - first), sums)
                    for at in range(min(4, last + 1 - k)):
                        out[i, k + at] += sums[at]
            first += STRETCH


cdef vectorised add_along_rows(
    const item* x, Py_ssize_t rows, Py_ssize_t columns, double* line, double* sums,
) noexcept nogil:
    cdef Py_ssize_t row, j
    cdef double mean, squares = 0, products = 0
    for row in range(rows):
        # Less its first value, a constant line is exactly zero.
        mean = 0
        for j in range(columns):
            line[j] = <double>x[row * columns + j] - x[row * columns]
            mean += line[j]
        mean /= columns
        for j in range(columns):
            squares += (line[j] - mean) * (line[j] - mean)
        for j in range(1, columns):
            products += (line[j] - mean) * (line[j - 1] - mean)
    sums[0], sums[1] = squares, products


def neighbour_sums(const item[:, :, ::1] lines):
    """(n, 2): the sums of squares and of neighbours' products, of lines less their means."""
    cdef Py_ssize_t i
    if not lines.shape[1] * lines.shape[2]:
        raise ValueError("the samples have no values")
    result = np.empty((lines.shape[0], 2))
    cdef double[:, ::1] sums = result
    cdef double[::1] line = np.empty(lines.shape[2])
    with nogil:
        for i in range(lines.shape[0]):
            add_along_rows(&lines[i, 0, 0], lines.shape[1], lines.shape[2], &line[0], &sums[i, 0])
    return result
