"""Binning a table, and adding up trees on its bins. The callers have checked every index."""

from cython cimport floating
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ._simd cimport vectorised

cdef enum:
    BLOCK = 256  # rows whose leaves stay in the fastest cache while a tree is applied
    FEW = 6  # below this many rows, setting up the vector loops costs more than they save


def bin_columns(
    const floating[:, :] table, const int32_t[::1] columns, const double[:, ::1] edges,
    uint8_t[:, ::1] bins,
):
    """bins[f, i] is how many of the ascending edges[f] lie below table[i, columns[f]]."""
    cdef Py_ssize_t n = table.shape[0], block, f, i, low, left, half
    cdef double value
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            for f in range(columns.shape[0]):
                for i in range(block * BLOCK, min((block + 1) * BLOCK, n)):
                    value, low, left = table[i, columns[f]], 0, edges.shape[1]
                    while left > 1:
                        half = left // 2
                        low += half * (edges[f, low + half - 1] < value)
                        left -= half
                    bins[f, i] = <uint8_t>(low + (edges[f, low] < value))


cdef inline uint8_t after_split(
    uint8_t leaf, uint8_t value, uint8_t parent, uint8_t shift, uint8_t limit, uint8_t new_leaf,
) noexcept nogil:
    # A gap is 255, which a shift of one wraps round to the far left.
    cdef uint8_t moves = -((leaf == parent) & (<uint8_t>(value + shift) > limit))
    return (new_leaf & moves) | (leaf & ~moves)  # masks, as compilers vectorise those


cdef vectorised split_block(
    uint8_t* reached, const uint8_t* values, Py_ssize_t count, const uint8_t* rule,
    uint8_t new_leaf,
) noexcept nogil:
    cdef uint8_t parent = rule[0], shift = rule[1], limit = rule[2]
    cdef Py_ssize_t i
    for i in range(count):
        reached[i] = after_split(reached[i], values[i], parent, shift, limit, new_leaf)


def add_trees(
    const uint8_t[:, ::1] bins, const uint8_t[::1] sizes, const int32_t[::1] classes,
    const int32_t[::1] features, const uint8_t[:, ::1] rules, const float[::1] leaves,
    double[:, ::1] scores,
):
    """Add each tree's leaf to scores[its class], for the samples in the columns of `bins`.

    All samples start in leaf 0, and split s moves some from one leaf to leaf s + 1. Every split
    is put to every sample: that needs no branch, and no tree can send the walk round in circles.
    """
    cdef Py_ssize_t n = bins.shape[1], start = 0, count, tree, first, s, i
    cdef uint8_t[BLOCK] reached
    cdef uint8_t leaf
    cdef const float* outputs
    cdef double* totals
    with nogil:
        while start < n:
            count, first = 1 if n - start < FEW else min(<Py_ssize_t>BLOCK, n - start), 0
            for tree in range(sizes.shape[0]):
                outputs, totals = &leaves[first + tree], &scores[classes[tree], start]
                if count == 1:
                    leaf = 0
                    for s in range(first, first + sizes[tree]):
                        leaf = after_split(
                            leaf, bins[features[s], start], rules[s, 0], rules[s, 1], rules[s, 2],
                            <uint8_t>(s - first + 1),
                        )
                    totals[0] += outputs[leaf]
                else:
                    memset(reached, 0, count)
                    for s in range(first, first + sizes[tree]):
                        split_block(
                            reached, &bins[features[s], start], count, &rules[s, 0],
                            <uint8_t>(s - first + 1),
                        )
                    for i in range(count):
                        totals[i] += outputs[reached[i]]
                first += sizes[tree]
            start += count
