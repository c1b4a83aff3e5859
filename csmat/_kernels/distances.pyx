"""City-block distances."""

import numpy as np

from libc.math cimport fabsf

from ._simd cimport vectorised

cdef enum:
    STRETCH = 32  # so many features of every point stay in the cache


cdef vectorised add_differences(
    const float* row, const float* columns, Py_ssize_t width, Py_ssize_t stride, Py_ssize_t count,
    float* out,
) noexcept nogil:
    cdef Py_ssize_t a, j
    for a in range(width):
        for j in range(count):
            out[j] += fabsf(row[a] - columns[a * stride + j])


def city_block(const float[:, ::1] rows, const float[:, ::1] columns):
    """The L1 distances between `rows` (n, d) and the columns of `columns` (d, m)."""
    cdef Py_ssize_t m = columns.shape[1], width = columns.shape[0], i, a = 0
    if rows.shape[1] != width or m == 0:
        raise ValueError("the points do not match the samples")
    result = np.zeros((rows.shape[0], m), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        while a < width:
            for i in range(rows.shape[0]):
                add_differences(&rows[i, a], &columns[a, 0], min(<Py_ssize_t>STRETCH, width - a),
                                m, m, &out[i, 0])
            a += STRETCH
    return result
