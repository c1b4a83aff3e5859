"""The pass that finds which samples hold a gap or a wild value, so that the rest need no copy."""

import numpy as np

from libc.float cimport FLT_MAX

from ._items cimport item, value_at
from ._simd cimport vectorised


cdef inline bint run_within(
    const char* x, item kind, Py_ssize_t count, Py_ssize_t step, double low, double high
) noexcept nogil:
    """Whether `count` values lie between two bounds. NaN does not."""
    cdef Py_ssize_t j
    cdef int inside = 1
    # Single precision fills twice the lanes, and rounding moves a bound by half a step at most.
    cdef float narrow_low = <float>max(low, -FLT_MAX), narrow_high = <float>min(high, FLT_MAX)
    for j in range(count):
        kind = value_at(x + j * step, kind)
        if item is double:
            inside &= (kind >= low) & (kind <= high)
        else:
            inside &= (kind >= narrow_low) & (kind <= narrow_high)
    return inside


cdef inline bint row_within(
    const char* x, item kind, Py_ssize_t count, Py_ssize_t step, const double* lows,
    const double* highs,
) noexcept nogil:
    """The same, where each value has its own bounds."""
    cdef Py_ssize_t j
    cdef int inside = 1
    for j in range(count):
        kind = value_at(x + j * step, kind)
        inside &= (kind >= lows[j]) & (kind <= highs[j])
    return inside


cdef vectorised mark(
    const item[:, :, :] cells, const double* lows, const double* highs, unsigned char* marks
) noexcept nogil:
    cdef Py_ssize_t channels = cells.shape[1], length = cells.shape[2], size = sizeof(item), i, c
    cdef Py_ssize_t channel_step = cells.strides[1], step = cells.strides[2]
    cdef const char* x
    cdef item kind = 0
    cdef bint inside
    # A step that is known when compiling lets the loop vectorise.
    for i in range(cells.shape[0]):
        x, inside = <const char*>&cells[i, 0, 0], True
        if length == 1 and channel_step == size:
            inside = row_within(x, kind, channels, sizeof(item), lows, highs)
        elif length == 1:
            inside = row_within(x, kind, channels, channel_step, lows, highs)
        elif step == size:
            for c in range(channels):
                inside &= run_within(x + c * channel_step, kind, length, sizeof(item), lows[c],
                                     highs[c])
        else:
            for c in range(channels):
                inside &= run_within(x + c * channel_step, kind, length, step, lows[c], highs[c])
        marks[i] = not inside


def out_of_bounds(const item[:, :, :] cells, const double[:, ::1] bounds):
    """Which of (samples, channels, length) have a NaN, or a value beyond (2, channels) `bounds`."""
    if bounds.shape[0] != 2 or bounds.shape[1] != cells.shape[1]:
        raise ValueError("Each channel needs a low and a high bound.")
    result = np.zeros(cells.shape[0], np.bool_)
    cdef unsigned char[::1] marks = result
    if cells.shape[0] and cells.shape[1] and cells.shape[2]:
        with nogil:
            mark(cells, &bounds[0, 0], &bounds[1, 0], &marks[0])
    return result
