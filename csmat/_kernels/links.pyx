"""Hashes by which copies of a sample, and windows that share a stretch, find each other."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ._items cimport item
from ._simd cimport vectorised

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # odd, with well-spread bits
cdef uint64_t NOTHING = 0xFFFFFFFFFFFFFFFFULL


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    bits = (bits ^ (bits >> 32)) * GOLDEN
    return bits ^ (bits >> 29)


cdef vectorised fingerprint(const item* row, Py_ssize_t size, uint64_t* total) noexcept nogil:
    cdef uint64_t bits, place = 0, found = 0
    cdef double value
    cdef Py_ssize_t j
    for j in range(size):
        value = row[j]
        memcpy(&bits, &value, 8)
        found += mix(mix((bits if bits << 1 else 0) + place))  # zero has two signs
        place += GOLDEN
    total[0] = found


def fingerprints(const item[:, ::1] rows):
    """A hash of each row's values, whatever their type."""
    result = np.empty(rows.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            fingerprint(&rows[i, 0], rows.shape[1], &out[i])
    return result


cdef vectorised add_lane(const float* changes, Py_ssize_t count, uint32_t* out) noexcept nogil:
    cdef float ratio
    cdef uint32_t bits
    cdef Py_ssize_t t
    for t in range(count):
        ratio = changes[t + 1] / changes[t]
        memcpy(&bits, &ratio, 4)
        bits = (bits + 0x2B67U) >> 16  # the offset keeps simple fractions off the edges
        bits = bits if changes[t] != 0 else 1
        bits = bits if changes[t + 1] != 0 else 2 * (changes[t] != 0)
        out[t] = out[t] * 0x01000193U + bits


def bends(const item[:, :, :] series):
    """(n, steps - 2): a symbol for every three steps of series (n, lanes, steps).

    It hashes the ratio of successive changes in each lane, to about one per cent. A window keeps
    its symbols when it is shifted and scaled. A flat stretch has the symbol 0.
    """
    cdef Py_ssize_t steps = series.shape[2], i, lane, t
    result = np.zeros((series.shape[0], steps - 2), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef float[::1] changes = np.empty(steps - 1, np.float32)
    with nogil:
        for i in range(series.shape[0]):
            for lane in range(series.shape[1]):
                for t in range(steps - 1):
                    changes[t] = <float>(<double>series[i, lane, t + 1] - series[i, lane, t])
                add_lane(&changes[0], steps - 2, &out[i, 0])
    return result


def anchors(
    const uint32_t[:, ::1] symbols, const int32_t[::1] lengths, const int32_t[::1] spans,
    int shift, Py_ssize_t most,
):
    """Hashes and places (n, most) of each row's anchors. Unused slots have the place -1.

    A word is 64 / shift symbols that end in a change. An anchor is the word with the least hash
    among spans[i] in a row, so rows that share so many words share an anchor (winnowing:
    Schleimer, Wilkerson and Aiken 2003).
    """
    cdef Py_ssize_t n = symbols.shape[0], first = (63 + shift) // shift - 1, i, t, s, best, count
    cdef uint64_t rolling
    cdef uint64_t[::1] words = np.empty(symbols.shape[1], np.uint64)
    result = np.zeros((n, most), np.uint64), np.full((n, most), -1, np.int32)
    cdef uint64_t[:, ::1] hashes = result[0]
    cdef int32_t[:, ::1] places = result[1]
    with nogil:
        for i in range(n):
            rolling, best, count = 0, -1, 0
            for t in range(lengths[i]):
                rolling = (rolling << shift) + mix(symbols[i, t])
                words[t] = mix(rolling) if t and symbols[i, t] != symbols[i, t - 1] else NOTHING
            for t in range(first + spans[i] - 1, lengths[i]):
                if best <= t - spans[i]:
                    best = t - spans[i] + 1
                    for s in range(best + 1, t + 1):
                        best = s if words[s] <= words[best] else best
                elif words[t] <= words[best]:
                    best = t
                else:
                    continue
                if words[best] != NOTHING and count < most:
                    hashes[i, count], places[i, count] = words[best], <int32_t>best
                    count += 1
    return result
