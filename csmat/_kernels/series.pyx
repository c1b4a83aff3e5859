"""Dilated filters along time, fused with their pooling.

A bank is 16 filters that read one signal at one dilation, so that a vector holds their responses
at one time. No response outlives the stretch of time being pooled.
"""

import numpy as np

from libc.math cimport sqrtf
from libc.string cimport memcpy, memset

from ._simd cimport vectorised

cdef enum:
    LANES = 16    # filters in a bank
    TAPS = 9
    RIVALS = 8    # consecutive banks whose filters compete, lane by lane
    LEVELS = 2    # thresholds of a filter
    POOLINGS = 4
    STRETCH = 48  # times; the responses of all rivals to so many stay in the first cache


cdef struct Tally:
    # For each lane, of its responses above one threshold.
    int count[LANES]
    int run[LANES]
    int longest[LANES]
    float excess[LANES]
    float times[LANES]


cdef vectorised mix(
    const float* series, const float* weights, Py_ssize_t n_channels, Py_ssize_t stride,
    Py_ssize_t length, bint difference, float* out,
) noexcept nogil:
    """A weighted sum of the channels, or of their steps. The first step is zero."""
    cdef Py_ssize_t channel, t
    cdef const float* x
    cdef float weight
    memset(out, 0, length * sizeof(float))
    for channel in range(n_channels):
        x, weight = series + channel * stride, weights[channel]
        if weight != 0 and difference:
            for t in range(1, length):
                out[t] += weight * (x[t] - x[t - 1])
        elif weight != 0:
            for t in range(length):
                out[t] += weight * x[t]


cdef vectorised respond(
    const float* x, const float* taps, Py_ssize_t gap, Py_ssize_t size, float* out,
) noexcept nogil:
    """A bank's responses, (size, LANES). x[0] meets the first tap."""
    cdef Py_ssize_t t, lane
    cdef float w[TAPS * LANES]
    cdef float x0, x1, x2, x3, x4, x5, x6, x7, x8
    memcpy(w, taps, sizeof(w))
    for t in range(size):
        x0, x1, x2, x3, x4 = x[t], x[t + gap], x[t + 2 * gap], x[t + 3 * gap], x[t + 4 * gap]
        x5, x6, x7, x8 = x[t + 5 * gap], x[t + 6 * gap], x[t + 7 * gap], x[t + 8 * gap]
        for lane in range(LANES):
            out[t * LANES + lane] = (
                w[lane] * x0 + w[LANES + lane] * x1 + w[2 * LANES + lane] * x2
                + w[3 * LANES + lane] * x3 + w[4 * LANES + lane] * x4 + w[5 * LANES + lane] * x5
                + w[6 * LANES + lane] * x6 + w[7 * LANES + lane] * x7 + w[8 * LANES + lane] * x8
            )


cdef vectorised add_to_tally(
    const float* responses, const float* thresholds, Py_ssize_t first, Py_ssize_t last,
    float origin, Tally* total,
) noexcept nogil:
    """Responses `first` to `last`, of which number 0 is at the time `origin`."""
    cdef Py_ssize_t t, lane
    cdef int[LANES] count, ages, run, longest  # of one threshold, they fit the registers of AVX2
    cdef float[LANES] excess
    cdef float gap
    for lane in range(LANES):
        count[lane], ages[lane], excess[lane] = 0, 0, 0
        run[lane], longest[lane] = total.run[lane], total.longest[lane]
    for t in range(first, last):
        for lane in range(LANES):
            gap = responses[t * LANES + lane] - thresholds[lane]
            count[lane] += gap > 0
            ages[lane] += count[lane]  # each response so far is one step older
            run[lane] = (run[lane] + 1) & -(gap > 0)
            longest[lane] = max(longest[lane], run[lane])
            excess[lane] += max(gap, <float>0)
    for lane in range(LANES):
        total.run[lane], total.longest[lane] = run[lane], longest[lane]
        total.count[lane] += count[lane]
        total.excess[lane] += excess[lane]
        total.times[lane] += count[lane] * (origin + last) - ages[lane]


cdef vectorised finish_tally(const Tally* tally, float size, float* out) noexcept nogil:
    """Into one level of (POOLINGS, LEVELS, LANES)."""
    cdef Py_ssize_t lane
    cdef float count
    for lane in range(LANES):
        count = max(tally.count[lane], 1)
        out[lane] = tally.count[lane] / size
        out[LEVELS * LANES + lane] = tally.excess[lane] / count
        out[2 * LEVELS * LANES + lane] = tally.times[lane] / (count * size)
        out[3 * LEVELS * LANES + lane] = tally.longest[lane] / size


cdef vectorised compete(const float* responses, Py_ssize_t size, float* total) noexcept nogil:
    """For each rival, add up its responses where they are highest, and count where lowest."""
    cdef Py_ssize_t t, lane, rival, at
    cdef float high[STRETCH * LANES]
    cdef float low[STRETCH * LANES]
    cdef float sums[LANES]
    cdef float counts[LANES]
    cdef float value, highest, lowest
    for at in range(size * LANES):
        highest = lowest = responses[at]
        for rival in range(1, RIVALS):
            value = responses[rival * STRETCH * LANES + at]
            highest, lowest = max(value, highest), min(value, lowest)
        high[at], low[at] = highest, lowest
    for rival in range(RIVALS):
        memcpy(sums, total + rival * LANES, sizeof(sums))
        memcpy(counts, total + (RIVALS + rival) * LANES, sizeof(counts))
        for t in range(size):
            for lane in range(LANES):
                at = t * LANES + lane
                value = responses[rival * STRETCH * LANES + at]
                sums[lane] += <float>(value == high[at]) * value
                counts[lane] += <float>(value == low[at])
        memcpy(total + rival * LANES, sums, sizeof(sums))
        memcpy(total + (RIVALS + rival) * LANES, counts, sizeof(counts))


cdef vectorised finish_contest(float* sums, float size) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(2 * RIVALS * LANES):
        sums[at] = sqrtf(max(sums[at], <float>0) / size)


def pool_series(
    const float[:, :, ::1] series, const int[::1] lengths, const float[:, ::1] mixes,
    const int[:, ::1] spans, const float[:, :, ::1] taps, const float[:, :, ::1] thresholds,
):
    """Pooled responses (n, banks, 4, 2, 16) and contests (n, banks / 8, 2, 8, 16).

    `series` is (n, channels, time), and counts as zero beyond each sample's length. Bank b sums
    the channels with weights mixes[b]. spans[b] is its dilation, the times that pooling leaves out
    at either end, and whether it reads steps. Of the responses above each threshold, the poolings
    are their share, their mean excess, their mean time and their longest run.
    """
    cdef Py_ssize_t n = series.shape[0], n_channels = series.shape[1], longest = series.shape[2]
    cdef Py_ssize_t n_banks = taps.shape[0], i, group, rival, bank, length, start, size, gap
    cdef Py_ssize_t level
    cdef Py_ssize_t trims[RIVALS]
    cdef Tally tallies[RIVALS][LEVELS]
    if (
        n_banks % RIVALS or not n_banks or lengths.shape[0] != n
        or np.shape(mixes) != (n_banks, n_channels) or np.shape(spans) != (n_banks, 3)
        or np.shape(taps) != (n_banks, TAPS, LANES)
        or np.shape(thresholds) != (n_banks, LEVELS, LANES)
    ):
        raise ValueError("the time filters do not match the samples")
    for i in range(n):
        if not 0 < lengths[i] <= longest:
            raise ValueError("a length reaches beyond the samples")
    for bank in range(n_banks):
        if spans[bank, 0] < 1 or spans[bank, 1] < 0:
            raise ValueError("a time filter has no valid span")
    pooled = np.empty((n, n_banks, POOLINGS, LEVELS, LANES), np.float32)
    contests = np.zeros((n, n_banks // RIVALS, 2, RIVALS, LANES), np.float32)
    cdef float[:, :, :, :, ::1] pooled_out = pooled, contests_out = contests
    # A dilation beyond the length acts like the length itself: only the middle tap meets data.
    cdef Py_ssize_t margin = TAPS // 2 * min(np.max(spans[:, 0]).item(), longest)
    cdef float[:, ::1] signals = np.zeros((RIVALS, longest + 2 * margin), np.float32)
    cdef float[::1] buffer = np.empty((RIVALS * STRETCH + 1) * LANES, np.float32)
    cdef float* responses = &buffer[0] + (-<size_t>&buffer[0] % (4 * LANES)) // 4
    with nogil:
        for i in range(n):
            length = lengths[i]
            for rival in range(RIVALS):
                memset(&signals[rival, margin + length], 0, (longest - length) * sizeof(float))
            for group in range(n_banks // RIVALS):
                memset(tallies, 0, sizeof(tallies))
                for rival in range(RIVALS):
                    bank = group * RIVALS + rival
                    trims[rival] = min(<Py_ssize_t>spans[bank, 1], (length - 1) // 4)
                    mix(&series[i, 0, 0], &mixes[bank, 0], n_channels, longest, length,
                        spans[bank, 2], &signals[rival, margin])
                start = 0
                while start < length:
                    size = min(<Py_ssize_t>STRETCH, length - start)
                    for rival in range(RIVALS):
                        bank = group * RIVALS + rival
                        gap = min(<Py_ssize_t>spans[bank, 0], longest)
                        respond(&signals[rival, margin + start - TAPS // 2 * gap],
                                &taps[bank, 0, 0], gap, size, responses + rival * STRETCH * LANES)
                        for level in range(LEVELS):
                            add_to_tally(responses + rival * STRETCH * LANES,
                                         &thresholds[bank, level, 0], max(trims[rival] - start, 0),
                                         min(length - trims[rival] - start, size),
                                         start - (length - 1) / <float>2, &tallies[rival][level])
                    compete(responses, size, &contests_out[i, group, 0, 0, 0])
                    start += size
                for rival in range(RIVALS):
                    for level in range(LEVELS):
                        finish_tally(&tallies[rival][level], length - 2 * trims[rival],
                                     &pooled_out[i, group * RIVALS + rival, 0, level, 0])
                finish_contest(&contests_out[i, group, 0, 0, 0], length)
    return pooled, contests
