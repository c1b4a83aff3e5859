"""Quantiles over halves, quarters and so on of a series, all from one merge sort.

Sixteen series are interleaved, so that each comparison of a sorting network is one vector step.
"""

import numpy as np

from libc.string cimport memcpy, memset

from ._simd cimport vectorised

cdef enum:
    LANES = 16


cdef inline void order(float* low, float* high) noexcept nogil:
    cdef Py_ssize_t lane
    cdef float a[LANES]
    cdef float b[LANES]
    for lane in range(LANES):
        a[lane], b[lane] = min(low[lane], high[lane]), max(low[lane], high[lane])
    memcpy(low, a, sizeof(a))
    memcpy(high, b, sizeof(b))


cdef vectorised merge(float* x, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """Sort `count` runs of `size` whose halves are sorted, by Batcher's bitonic merge."""
    cdef Py_ssize_t run, i, gap = size // 4
    for run in range(count):
        for i in range(size // 2):
            order(x + (run * size + i) * LANES, x + ((run + 1) * size - 1 - i) * LANES)
    while gap:
        for run in range(count * size // (2 * gap)):
            for i in range(2 * run * gap, (2 * run + 1) * gap):
                order(x + i * LANES, x + (i + gap) * LANES)
        gap //= 2


cdef vectorised pick(
    const float* x, Py_ssize_t size, Py_ssize_t count, Py_ssize_t quantiles, float* out,
) noexcept nogil:
    """Evenly spaced values of each sorted run. Every second is taken less the run's mean."""
    cdef Py_ssize_t _run, i, q, lane
    cdef float mean[LANES]
    cdef float share = <float>1 / size
    for _run in range(count):
        memset(mean, 0, sizeof(mean))
        for i in range(size):
            for lane in range(LANES):
                mean[lane] += share * x[i * LANES + lane]
        for q in range(quantiles):
            i = q * (size - 1) // (quantiles - 1) if quantiles > 1 else size // 2
            for lane in range(LANES):
                out[lane] = x[i * LANES + lane] - <float>(q % 2) * mean[lane]
            out += LANES
        x += size * LANES


def interval_quantiles(const float[:, ::1] rows, const int[::1] counts):
    """counts[d] quantiles of each interval of 1 / 2^d of a row, in steps of half an interval.

    The length of the rows is a power of two. The shortest intervals come first, and of each size
    those that tile the row come before those that straddle them.
    """
    cdef Py_ssize_t n = rows.shape[0], length = rows.shape[1], depth = counts.shape[0]
    cdef Py_ssize_t width = 0, first = 0, used, lane, t, level, size, runs, at
    if length & (length - 1) or not 0 < depth < 31 or length >> depth < 1 or np.min(counts) < 1:
        raise ValueError("the intervals do not match the samples")
    for level in range(depth):
        width += counts[level] * ((2 << level) - 1)
    result = np.empty((n, width), np.float32)
    cdef float[:, ::1] out = result
    cdef float[::1] buffer = np.zeros((2 * length + width + 1) * LANES, np.float32)
    cdef float* x = &buffer[0] + (-<size_t>&buffer[0] % (4 * LANES)) // 4
    cdef float* shifted = x + length * LANES
    cdef float* picked = shifted + length * LANES
    with nogil:
        while first < n:
            used = min(<Py_ssize_t>LANES, n - first)
            for t in range(length):
                for lane in range(used):
                    x[t * LANES + lane] = rows[first + lane, t]
            size, at = 2, 0
            while size <= length >> depth:
                merge(x, size, length // size)
                size *= 2
            for level in reversed(range(depth)):
                size, runs = length >> level, 1 << level
                memcpy(shifted, x + size // 2 * LANES, (length - size) * LANES * sizeof(float))
                merge(x, size, runs)
                merge(shifted, size, runs - 1)
                pick(x, size, runs, counts[level], picked + at * LANES)
                at += runs * counts[level]
                pick(shifted, size, runs - 1, counts[level], picked + at * LANES)
                at += (runs - 1) * counts[level]
            for lane in range(used):
                for at in range(width):
                    out[first + lane, at] = picked[at * LANES + lane]
            first += used
    return result


def interval_forms(
    const float[:, :, ::1] series, const int[::1] lengths, const float[:, :, ::1] spectra,
    Py_ssize_t points,
):
    """(n, 4, channels, points): each series, its slope, its curvature and its spectrum.

    They are read at the middles of `points` equal stretches. A slope spans two steps to either
    side, which smooths it, and a series continues with its first and last values.
    """
    cdef Py_ssize_t n = series.shape[0], i, channel, at, t, last
    cdef const float* x
    if (
        lengths.shape[0] != n or (spectra.shape[0], spectra.shape[1]) != (n, series.shape[1])
        or points < 1 or not spectra.shape[2]
    ):
        raise ValueError("the intervals do not match the samples")
    for i in range(n):
        if not 0 < lengths[i] <= series.shape[2]:
            raise ValueError("a length reaches beyond the samples")
    result = np.empty((n, 4, series.shape[1], points), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef Py_ssize_t[:, ::1] places = np.empty((2, points), np.intp)
    with nogil:
        for i in range(n):
            last = lengths[i] - 1
            if i == 0 or lengths[i] != lengths[i - 1]:
                for at in range(points):
                    places[0, at] = (2 * at + 1) * (last + 1) // (2 * points)
                    places[1, at] = (2 * at + 1) * spectra.shape[2] // (2 * points)
            for channel in range(series.shape[1]):
                x = &series[i, channel, 0]
                for at in range(points):
                    t = places[0, at]
                    out[i, 0, channel, at] = x[t]
                    out[i, 1, channel, at] = x[min(t + 2, last)] - x[max(t - 2, 0)]
                    out[i, 2, channel, at] = x[min(t + 1, last)] + x[max(t - 1, 0)] - 2 * x[t]
                    out[i, 3, channel, at] = spectra[i, channel, places[1, at]]
    return result


cdef vectorised rank_row(
    const float* x, const float* middles, const float* slopes, Py_ssize_t steps, Py_ssize_t width,
    float* out,
) noexcept nogil:
    cdef Py_ssize_t step, j
    cdef float u
    memset(out, 0, width * sizeof(float))
    for step in range(steps):
        for j in range(width):
            u = (x[j] - middles[step * width + j]) * slopes[step * width + j]
            out[j] += min(max(u, <float>-1), <float>1)
    for j in range(width):
        u = out[j] / steps
        out[j] = u
        out[width + j] = <float>0.8 * u * u
        out[2 * width + j] = u * (u * u - <float>0.7)


def rank_features(const float[:, ::1] features, const float[:, :, ::1] knots):
    """(n, 3, features): each feature's rank u, from -1 to 1, then 0.8 u^2 and u (u^2 - 0.7).

    The rank is the mean of ramps from -1 to 1. `knots` is (2, ramps, features): their middles and
    their slopes. The polynomials' sizes make products of such rows fall with the L1 distance.
    """
    cdef Py_ssize_t i, width = features.shape[1]
    if knots.shape[0] != 2 or knots.shape[2] != width or not knots.shape[1] * width:
        raise ValueError("the knots do not match the features")
    result = np.empty((features.shape[0], 3, width), np.float32)
    cdef float[:, :, ::1] out = result
    with nogil:
        for i in range(features.shape[0]):
            rank_row(&features[i, 0], &knots[0, 0, 0], &knots[1, 0, 0], knots.shape[1], width,
                     &out[i, 0, 0])
    return result
