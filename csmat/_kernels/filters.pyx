"""Convolutions fused with their pooling, and city-block distances.

No filter's responses outlive the few samples, or the row of an image, being pooled.
"""

import numpy as np

from libc.math cimport fabsf, sqrtf
from libc.string cimport memset

from ._blas cimport gemm
from ._simd cimport vectorised

cdef enum:
    LANES = 16  # series are interleaved, so that one vector holds one time step of 16 samples
    TAPS = 9
    LEVELS = 4


cdef vectorised mix_channels(
    const float* series, const float* mix, Py_ssize_t n_channels, Py_ssize_t size,
    Py_ssize_t low, Py_ssize_t high, float* mixed,
) noexcept nogil:
    cdef Py_ssize_t channel, j
    cdef float weight
    memset(mixed + low, 0, (high - low) * sizeof(float))
    for channel in range(n_channels):
        weight = mix[channel]
        if weight != 0:
            for j in range(low, high):
                mixed[j] += weight * series[channel * size + j]


cdef vectorised count_above(
    const float* x, const float* taps, Py_ssize_t gap, Py_ssize_t size, const float* thresholds,
    float* counts,
) noexcept nogil:
    """For each lane and threshold, how many responses exceed it. x[0] meets the first tap."""
    cdef Py_ssize_t _t, lane, level
    cdef float response
    cdef int totals[LEVELS * LANES]
    memset(totals, 0, sizeof(totals))
    for _t in range(size):
        for lane in range(LANES):
            response = (
                taps[0] * x[lane] + taps[1] * x[gap + lane] + taps[2] * x[2 * gap + lane]
                + taps[3] * x[3 * gap + lane] + taps[4] * x[4 * gap + lane]
                + taps[5] * x[5 * gap + lane] + taps[6] * x[6 * gap + lane]
                + taps[7] * x[7 * gap + lane] + taps[8] * x[8 * gap + lane]
            )
            totals[lane] += response > thresholds[0]
            totals[LANES + lane] += response > thresholds[1]
            totals[2 * LANES + lane] += response > thresholds[2]
            totals[3 * LANES + lane] += response > thresholds[3]
        x += LANES
    for level in range(LEVELS * LANES):
        counts[level] = totals[level] / <float>size


def pool_series(
    const float[:, :, :] series, const float[:, ::1] mixes, const float[:, ::1] taps,
    const int[:, ::1] spans, const float[:, ::1] thresholds,
):
    """The share of each filter's responses above each of its four thresholds: (n, 4 filters).

    `series` is (n, channels, time), and zero beyond its ends. Filter f sums the channels with
    weights mixes[f], and spans[f] = (dilation, start, stop) spaces its nine taps and bounds the
    times of the middle one.
    """
    cdef Py_ssize_t n = series.shape[0], n_channels = series.shape[1], length = series.shape[2]
    cdef Py_ssize_t n_filters = taps.shape[0], first = 0, count, f, c, t, lane, level, reach
    cdef Py_ssize_t start, stop, margin = 0
    if (
        (mixes.shape[0], spans.shape[0], thresholds.shape[0]) != (n_filters, n_filters, n_filters)
        or (mixes.shape[1], taps.shape[1]) != (n_channels, <Py_ssize_t>TAPS)
        or (spans.shape[1], thresholds.shape[1]) != (3, <Py_ssize_t>LEVELS)
    ):
        raise ValueError("the time filters do not match the samples")
    for f in range(n_filters):
        if not (0 < spans[f, 0] <= length and 0 <= spans[f, 1] < spans[f, 2] <= length):
            raise ValueError("a time filter reaches beyond the samples")
        margin = max(margin, <Py_ssize_t>spans[f, 0] * (TAPS // 2))
    result = np.empty((n, n_filters * LEVELS), np.float32)
    cdef float[:, ::1] out = result
    cdef Py_ssize_t size = (length + 2 * margin) * LANES
    cdef float[::1] buffer = np.zeros((n_channels + 1) * size + LANES, np.float32)
    cdef float* woven = &buffer[0] + (-<size_t>&buffer[0] % (4 * LANES)) // 4
    cdef float* mixed = woven + n_channels * size
    cdef float shares[LEVELS * LANES]
    with nogil:
        while first < n:
            count = min(<Py_ssize_t>LANES, n - first)
            for lane in range(count):
                for c in range(n_channels):
                    for t in range(length):
                        woven[c * size + (margin + t) * LANES + lane] = series[first + lane, c, t]
            for f in range(n_filters):
                reach = <Py_ssize_t>spans[f, 0] * (TAPS // 2)
                start, stop = margin + spans[f, 1] - reach, margin + spans[f, 2] + reach
                mix_channels(woven, &mixes[f, 0], n_channels, size, start * LANES, stop * LANES,
                             mixed)
                count_above(mixed + start * LANES, &taps[f, 0], <Py_ssize_t>spans[f, 0] * LANES,
                            spans[f, 2] - spans[f, 1], &thresholds[f, 0], shares)
                for lane in range(count):
                    for level in range(LEVELS):
                        out[first + lane, f * LEVELS + level] = shares[level * LANES + lane]
            first += count
    return result


cdef vectorised normalised_patches(
    const float* image, Py_ssize_t width, Py_ssize_t side, Py_ssize_t count, float floor,
    float* patches, float* means, float* gains,
) noexcept nogil:
    """A row of patches as (side^2, count), less their means and over their softened spreads."""
    cdef Py_ssize_t a, b, j
    cdef float share = <float>1 / (side * side), value
    for j in range(count):
        means[j] = gains[j] = 0
    for a in range(side):
        for b in range(side):
            for j in range(count):
                means[j] += share * image[a * width + b + j]
    for a in range(side):
        for b in range(side):
            for j in range(count):
                value = image[a * width + b + j] - means[j]
                patches[(a * side + b) * count + j] = value
                gains[j] += share * value * value
    for j in range(count):
        gains[j] = 1 / sqrtf(gains[j] + floor)


cdef vectorised add_rectified(
    const float* responses, const float* gains, Py_ssize_t count, Py_ssize_t n_filters,
    float* cell,
) noexcept nogil:
    cdef Py_ssize_t j, f
    cdef float response
    for j in range(count):
        for f in range(n_filters):
            response = gains[j] * responses[j * n_filters + f]
            cell[f] += response if response > 0 else 0
            cell[n_filters + f] -= response if response < 0 else 0


cdef vectorised root_of_mean(float* cell, Py_ssize_t size, float share) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        cell[j] = sqrtf(cell[j] * share)


def pool_images(
    const float[:, :, ::1] images, const float[:, :, ::1] filters, Py_ssize_t cells, float floor,
):
    """Roots of the mean positive and negative responses in each cell of a grid.

    `filters` is (side, side, F) and meets each patch less its mean, over sqrt(variance + floor).
    Returns (n, cells * cells * 2 F).
    """
    cdef Py_ssize_t side = filters.shape[0], n_filters = filters.shape[2], width = images.shape[2]
    cdef Py_ssize_t rows = images.shape[1] - side + 1, columns = width - side + 1
    cdef Py_ssize_t i, a, b, row, top, bottom, left, right
    if filters.shape[1] != side or min(side, n_filters) < 1 or not 0 < cells <= min(rows, columns):
        raise ValueError("the image filters do not match the samples")
    result = np.zeros((images.shape[0], cells, cells, 2 * n_filters), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[:, ::1] patches = np.empty((side * side, columns), np.float32)
    cdef float[:, ::1] responses = np.empty((columns, n_filters), np.float32)
    cdef float[:, ::1] work = np.empty((2, columns), np.float32)
    with nogil:
        for i in range(images.shape[0]):
            for a in range(cells):
                top, bottom = a * rows // cells, (a + 1) * rows // cells
                for row in range(top, bottom):
                    normalised_patches(&images[i, row, 0], width, side, columns, floor,
                                       &patches[0, 0], &work[0, 0], &work[1, 0])
                    gemm(True, False, columns, n_filters, side * side, &patches[0, 0], columns,
                         &filters[0, 0, 0], n_filters, <float>0, &responses[0, 0], n_filters)
                    for b in range(cells):
                        left, right = b * columns // cells, (b + 1) * columns // cells
                        add_rectified(&responses[left, 0], &work[1, left], right - left,
                                      n_filters, &out[i, a, b, 0])
                for b in range(cells):
                    left, right = b * columns // cells, (b + 1) * columns // cells
                    root_of_mean(&out[i, a, b, 0], 2 * n_filters,
                                 <float>1 / ((bottom - top) * (right - left)))
    return result.reshape(images.shape[0], -1)


cdef vectorised add_gaps(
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
        raise ValueError("the landmarks do not match the samples")
    result = np.zeros((rows.shape[0], m), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        while a < width:  # 32 features of every landmark stay in the cache
            for i in range(rows.shape[0]):
                add_gaps(&rows[i, a], &columns[a, 0], min(32, width - a), m, m, &out[i, 0])
            a += 32
    return result
