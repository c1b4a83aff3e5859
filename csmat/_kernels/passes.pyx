"""Passes over samples in the caller's own memory, one cache-sized block at a time."""

import numpy as np

from cython cimport floating
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from ._blas cimport gemm
from ._hinge cimport Totals, add_pulls
from ._items cimport item, value_at
from ._simd cimport prefetch, vectorised

ctypedef fused arithmetic:
    float
    double

cdef enum:
    BLOCK_BYTES = 65536    # of rows and their scores, which stay in the second cache
    LINE = 64              # bytes in a cache line
    VECTOR = 32            # bytes in a register of AVX2; wider tiles wait for the cache
    SHORT_ROW = 16         # below it, loops run over the samples instead
    TILE_ROWS = 4
    TILE_SCORES = 3
    TILE_MIN_WIDTH = 48    # below it, summing a tile's vector lanes costs more than its products
    TILE_MAX_SCORES = 30   # above it, GEMM pays back its packing
    GEMM_ROWS = 208        # the shortest block for GEMM, likewise
    TAKEN_ROWS = 64        # converted at a time, so that their copies stay in the cache


cdef struct Layout:
    const char* data
    Py_ssize_t item_size, n, d1, d2
    Py_ssize_t sample_step, row_step, column_step  # in bytes
    Py_ssize_t extent      # the bytes of a sample, or zero if its values lie apart
    const double* wide     # (3, width): centre, scale and zero
    const float* narrow    # (3, width): the rounded centre, scale, and what rounding left out


cdef vectorised convert(
    const char* first, item kind, const Layout* layout, const arithmetic* terms, Py_ssize_t count,
    floating* out, Py_ssize_t stride,
) noexcept nogil:
    """out = (sample - centre) * scale for `count` samples, whose values have the type of `kind`."""
    cdef Py_ssize_t d1 = layout.d1, d2 = layout.d2, width = d1 * d2, i, a, b, j, group, part
    cdef Py_ssize_t size = sizeof(item), sample_step = layout.sample_step, step = layout.column_step
    cdef const arithmetic* scale = terms + width
    cdef const arithmetic* rest = terms + 2 * width
    cdef const char* x
    cdef floating* row
    cdef arithmetic centre, factor, left, value
    if (sample_step == size or d2 < SHORT_ROW) and count > 1:
        # Writing to more distant rows at once would evict them from the cache.
        group = count if stride < TILE_MIN_WIDTH else 8
        for part in range((count + group - 1) // group):
            for a in range(d1):
                for b in range(d2):
                    x, j = first + a * layout.row_step + b * step, a * d2 + b
                    centre, factor, left = terms[j], scale[j], rest[j]
                    prefetch(x + (part * group + count) * sample_step)
                    for i in range(part * group, min(part * group + group, count)):
                        value = value_at(x + i * sample_step, kind)
                        out[i * stride + j] = <floating>((value - centre) * factor - left)
        return
    for i in range(count):
        for a in range(d1):
            x, j = first + i * sample_step + a * layout.row_step, a * d2
            row = out + i * stride + j
            if step == size:
                for b in range(d2):
                    value = value_at(x + b * size, kind)
                    row[b] = <floating>((value - terms[j + b]) * scale[j + b] - rest[j + b])
            else:
                for b in range(d2):
                    value = value_at(x + b * step, kind)
                    row[b] = <floating>((value - terms[j + b]) * scale[j + b] - rest[j + b])


cdef void load(
    const Layout* layout, Py_ssize_t start, Py_ssize_t count, floating* out, Py_ssize_t stride,
) noexcept nogil:
    cdef const char* first = layout.data + start * layout.sample_step
    if layout.item_size == 8:
        convert(first, <double>0, layout, layout.wide, count, out, stride)
    elif floating is double:
        if layout.item_size == 4:
            convert(first, <float>0, layout, layout.wide, count, out, stride)
        else:
            convert(first, <unsigned char>0, layout, layout.wide, count, out, stride)
    elif layout.item_size == 4:
        convert(first, <float>0, layout, layout.narrow, count, out, stride)
    else:
        convert(first, <unsigned char>0, layout, layout.narrow, count, out, stride)


cdef void describe(const item[:, :, :] samples, Layout* layout):
    layout.data, layout.item_size = <const char*>&samples[0, 0, 0], sizeof(item)
    layout.n, layout.d1, layout.d2 = samples.shape[0], samples.shape[1], samples.shape[2]
    layout.sample_step, layout.row_step = samples.strides[0], samples.strides[1]
    layout.column_step = samples.strides[2] if layout.d2 > 1 else layout.row_step
    if layout.d1 == 1 or layout.row_step == layout.d2 * layout.column_step:
        layout.d1, layout.d2 = 1, layout.d1 * layout.d2
    layout.extent = 0
    if layout.d1 == 1 and layout.column_step == layout.item_size:
        layout.extent = layout.d2 * layout.item_size


cdef struct Ahead:
    # Samples to prefetch inside a loop of arithmetic. In bursts, prefetches stall like loads.
    const char* address
    Py_ssize_t sample_step, step  # the bytes to the next sample, and per turn of the loop


cdef inline Ahead ahead_of(
    const Layout* layout, Py_ssize_t start, Py_ssize_t turns,
) noexcept nogil:
    """The second tile after sample `start`, spread over `turns` calls of `fetch`."""
    if not layout.extent:
        return Ahead(layout.data, 0, 0)
    return Ahead(layout.data + (start + 2 * TILE_ROWS) * layout.sample_step, layout.sample_step,
                 (layout.extent + turns - 1) // turns)


cdef inline void fetch(Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(TILE_ROWS):
        prefetch(ahead.address + i * ahead.sample_step)
    ahead.address += ahead.step


cdef vectorised tile_products(
    const floating* x, const floating* w, Py_ssize_t stride, floating* out, Py_ssize_t out_stride,
    Ahead* coming,
) noexcept nogil:
    """Four rows of x times three of w: twelve vectors of sums, which fit the registers of AVX2."""
    cdef Py_ssize_t lanes = VECTOR // sizeof(floating), _turn, i, k, j
    cdef floating[TILE_ROWS][TILE_SCORES][8] sums
    cdef floating total
    cdef Ahead ahead = coming[0]
    for j in range(lanes):  # memset would keep them out of the registers
        for i in range(TILE_ROWS):
            for k in range(TILE_SCORES):
                sums[i][k][j] = 0
    for _turn in range(stride // lanes):
        fetch(&ahead)
        for j in range(lanes):
            for i in range(TILE_ROWS):
                for k in range(TILE_SCORES):
                    sums[i][k][j] += x[i * stride + j] * w[k * stride + j]
        x += lanes
        w += lanes
    coming[0] = ahead
    for k in range(TILE_SCORES):
        for i in range(TILE_ROWS):
            total = 0
            for j in range(lanes):
                total += sums[i][k][j]
            out[k * out_stride + i] = total


cdef vectorised add_moments(
    const double* x, const double* weights, Py_ssize_t stride, double* sums, double* squares,
    Ahead ahead,
) noexcept nogil:
    """Add one tile of rows."""
    cdef Py_ssize_t _turn, i, j
    cdef double[8] first, second
    cdef double[TILE_ROWS] w
    for i in range(TILE_ROWS):
        w[i] = weights[i]
    for _turn in range(stride // 8):
        fetch(&ahead)
        for j in range(8):
            first[j], second[j] = sums[j], squares[j]
            for i in range(TILE_ROWS):
                first[j] += w[i] * x[i * stride + j]
                second[j] += w[i] * x[i * stride + j] * x[i * stride + j]
        memcpy(sums, first, sizeof(first))
        memcpy(squares, second, sizeof(second))
        x, sums, squares = x + 8, sums + 8, squares + 8


cdef struct Pairs:
    Py_ssize_t n_classes, block
    bint per_sample
    const Py_ssize_t* labels
    const double* sample_weights
    const double* pair_weights
    const double* intercepts
    double* active         # (K, block): each pair's weight, zero if it has no slack
    double* bars           # (block): the true class's score, less the margin
    double* pulls          # (block): the sum over a sample's pairs
    double* slack          # (block): of the pairs with one class
    double* mass
    double* intercept_gradient
    double loss
    Py_ssize_t n_pulls     # how many derivatives of the last block are not zero


cdef vectorised hinge_class(
    floating* scores, Pairs* pairs, Py_ssize_t k, Py_ssize_t start, Py_ssize_t count,
) noexcept nogil:
    """Replace the scores of class k with the pulls of its pairs."""
    cdef Py_ssize_t i
    cdef const double* sample_weights = pairs.sample_weights + start
    cdef const double* bars = pairs.bars
    cdef double* active = pairs.active + k * pairs.block
    cdef double* slack = pairs.slack
    cdef double intercept = pairs.intercepts[k], number = 0, weight
    for i in range(count):
        slack[i] = scores[i] + intercept - bars[i]
        weight = active[i] * sample_weights[i]
        active[i] = weight if slack[i] > 0 else 0
        number += 1. if active[i] > 0 else 0.
    cdef Totals totals = add_pulls(slack, active, count, scores, pairs.pulls)
    pairs.loss += totals.loss
    pairs.intercept_gradient[k] += totals.pull
    pairs.n_pulls += <Py_ssize_t>number


cdef vectorised hinge(
    floating* scores, Pairs* pairs, Py_ssize_t start, Py_ssize_t count,
) noexcept nogil:
    """Replace a block's scores, (K, block), with half the derivatives of its loss."""
    cdef Py_ssize_t n_classes = pairs.n_classes, block = pairs.block, i, k
    cdef const Py_ssize_t* labels = pairs.labels + start
    cdef const double* regrets
    cdef double* active = pairs.active
    cdef double* bars = pairs.bars
    cdef double* pulls = pairs.pulls
    cdef double* mass
    memset(scores + (n_classes - 1) * block, 0, count * sizeof(floating))
    for i in range(count):
        bars[i] = scores[labels[i] * block + i] + pairs.intercepts[labels[i]] - 1
        pulls[i] = 0
        regrets = pairs.pair_weights + (start + i if pairs.per_sample else labels[i]) * n_classes
        for k in range(n_classes):
            active[k * block + i] = regrets[k]
    pairs.n_pulls = 0
    for k in range(n_classes):
        hinge_class(scores + k * block, pairs, k, start, count)
    for i in range(count):
        if pulls[i] > 0:
            scores[labels[i] * block + i] = <floating>-pulls[i]
            pairs.intercept_gradient[labels[i]] -= pulls[i]
            pairs.n_pulls += 1
            mass = pairs.mass + labels[i] * n_classes
            for k in range(n_classes):
                mass[k] += active[k * block + i]


cdef vectorised add_active_rows(
    const floating* x, const floating* pulls, Py_ssize_t block, Py_ssize_t count,
    Py_ssize_t n_scores, Py_ssize_t stride, Py_ssize_t* chosen, floating* gradient,
) noexcept nogil:
    """gradient += pulls x, where most pulls are zero. Four rows share one load and store."""
    cdef Py_ssize_t i, _k, j, found
    cdef floating p0, p1, p2, p3
    cdef const floating* x0
    cdef const floating* x1
    cdef const floating* x2
    cdef const floating* x3
    for _k in range(n_scores):
        found = 0
        for i in range(count):
            chosen[found] = i
            found += pulls[i] != 0
        while found >= 4:
            found -= 4
            x0, p0 = x + chosen[found] * stride, pulls[chosen[found]]
            x1, p1 = x + chosen[found + 1] * stride, pulls[chosen[found + 1]]
            x2, p2 = x + chosen[found + 2] * stride, pulls[chosen[found + 2]]
            x3, p3 = x + chosen[found + 3] * stride, pulls[chosen[found + 3]]
            for j in range(stride):
                gradient[j] += p0 * x0[j] + p1 * x1[j] + p2 * x2[j] + p3 * x3[j]
        for i in range(found):
            x0, p0 = x + chosen[i] * stride, pulls[chosen[i]]
            for j in range(stride):
                gradient[j] += p0 * x0[j]
        gradient += stride
        pulls += block


cdef vectorised square_lengths(
    const floating* x, Py_ssize_t count, Py_ssize_t stride, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef floating total
    for i in range(count):
        total = 0
        for j in range(stride):
            total += x[i * stride + j] * x[i * stride + j]
        out[i] = total


cdef object aligned_zeros(Py_ssize_t rows, Py_ssize_t columns, dtype):
    """A vector load that straddles two cache lines costs two."""
    raw = np.zeros(rows * columns + LINE, dtype)
    cdef const unsigned char[::1] start = raw.view(np.uint8)
    cdef Py_ssize_t skip = (LINE - <size_t>&start[0] % LINE) % LINE // raw.itemsize
    return raw[skip:skip + rows * columns].reshape(rows, columns)


cdef class Product:
    """The buffers and block sizes for multiplying samples by one matrix of weights."""

    cdef Py_ssize_t n_scores, stride, block
    cdef bint tiled
    cdef object rows, weights, scores

    def __init__(self, Py_ssize_t n, weights):
        cdef Py_ssize_t width = weights.shape[1], lanes = LINE // weights.itemsize
        self.n_scores = weights.shape[0]
        self.tiled = width >= TILE_MIN_WIDTH and self.n_scores <= TILE_MAX_SCORES
        self.stride = round_up(width, lanes) if self.tiled else width
        # One spare row is for the class whose score is zero.
        cdef Py_ssize_t height = round_up(self.n_scores + 1, TILE_SCORES)
        self.block = BLOCK_BYTES // ((self.stride + 3 * height) * weights.itemsize)
        cdef Py_ssize_t shortest = 8 if self.tiled else GEMM_ROWS
        self.block = round_up(min(n, max(self.block, shortest)), 8)
        if n > 8 and self.block > 8:
            # An odd number of cache lines, so that the rows of scores do not evict one another.
            self.block = round_up(self.block, 16) | 16
        self.rows = aligned_zeros(self.block, self.stride, weights.dtype)
        self.scores = np.zeros((height, self.block), weights.dtype)
        self.weights = weights
        if self.tiled:
            self.weights = aligned_zeros(height, self.stride, weights.dtype)
            self.weights[:self.n_scores, :width] = weights


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t unit) noexcept nogil:
    return (value + unit - 1) // unit * unit


cdef void score_block(
    Product plan, const Layout* layout, Py_ssize_t start, Py_ssize_t count,
    floating* rows, const floating* weights, floating* scores,
) noexcept nogil:
    """Load a block into `rows` and multiply it by the weights, into (scores, block)."""
    cdef Py_ssize_t i, k, stride = plan.stride, groups = round_up(plan.n_scores, TILE_SCORES)
    if not (plan.tiled and layout.extent):
        load(layout, start, count, rows, stride)
    if not plan.tiled:
        gemm(False, True, plan.n_scores, count, stride, weights, stride, rows, stride,
             <floating>0, scores, plan.block)
        return
    groups //= TILE_SCORES
    cdef Py_ssize_t turns = groups * stride * sizeof(floating) // VECTOR
    cdef Ahead ahead
    for i in range(round_up(count, TILE_ROWS) // TILE_ROWS):
        if layout.extent:
            load(layout, start + i * TILE_ROWS, min(<Py_ssize_t>TILE_ROWS, count - i * TILE_ROWS),
                 rows + i * TILE_ROWS * stride, stride)
        ahead = ahead_of(layout, start + i * TILE_ROWS, turns)
        for k in range(groups):
            tile_products(
                rows + i * TILE_ROWS * stride, weights + k * TILE_SCORES * stride, stride,
                scores + k * TILE_SCORES * plan.block + i * TILE_ROWS, plan.block, &ahead,
            )


cdef vectorised widen(const char* first, item kind, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value_at(first + i * sizeof(item), kind)


cdef void copy_run(
    const Layout* layout, Py_ssize_t offset, Py_ssize_t count, double* out,
) noexcept nogil:
    """`count` adjacent values, from `offset` bytes into the samples."""
    if layout.item_size == 8:
        widen(layout.data + offset, <double>0, count, out)
    elif layout.item_size == 4:
        widen(layout.data + offset, <float>0, count, out)
    else:
        widen(layout.data + offset, <unsigned char>0, count, out)


cdef void score_runs(
    Product plan, const Layout* layout, Py_ssize_t start, Py_ssize_t count, bint by_rows,
    double* rows, const double* weights, double* scores,
) noexcept nogil:
    """`score_block` for a narrow table in C or Fortran order, unscaled: it is copied as it lies."""
    cdef Py_ssize_t width = plan.stride, offset = start * layout.sample_step, j
    if by_rows:
        copy_run(layout, offset, count * width, rows)
    else:
        for j in range(width):
            copy_run(layout, offset + j * layout.column_step, count, rows + j * count)
    gemm(False, by_rows, plan.n_scores, count, width, weights, width, rows,
         width if by_rows else count, 0., scores, plan.block)


def first_highest(const double[:, ::1] scores):
    """argmax along the rows, which NumPy takes several times as long to find in short ones."""
    result = np.empty(scores.shape[0], np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t i, k, best
    cdef double highest
    with nogil:
        for i in range(scores.shape[0]):
            best, highest = 0, scores[i, 0]
            for k in range(1, scores.shape[1]):
                best += (k - best) * (scores[i, k] > highest)  # a branch would be mispredicted
                highest = max(highest, scores[i, k])
            out[i] = best
    return result


cdef class Reader:
    """Samples (n, d1, d2) of uint8, float32 or float64, seen as rows (sample - centre) * scale."""

    cdef Layout layout
    cdef Py_ssize_t width
    cdef object samples
    cdef bint unscaled
    cdef double[:, ::1] wide
    cdef float[:, ::1] narrow

    def __init__(self, samples, const double[::1] centre=None, const double[::1] scale=None):
        cdef Py_ssize_t j
        self.samples, self.unscaled = samples, centre is None and scale is None
        if samples.itemsize == 8:
            describe[double](samples, &self.layout)
        elif samples.itemsize == 4:
            describe[float](samples, &self.layout)
        else:
            describe["unsigned char"](samples, &self.layout)
        self.width = self.layout.d1 * self.layout.d2
        if (centre is not None and centre.shape[0] != self.width) or (
            scale is not None and scale.shape[0] != self.width
        ):
            raise ValueError("the scaling does not match the samples")
        self.wide = aligned_zeros(3, self.width, np.float64)
        self.narrow = aligned_zeros(3, self.width, np.float32)
        for j in range(self.width):
            self.wide[0, j] = 0 if centre is None else centre[j]
            self.wide[1, j] = 1 if scale is None else scale[j]
            self.narrow[0, j], self.narrow[1, j] = <float>self.wide[0, j], <float>self.wide[1, j]
        for j in range(self.width):
            self.narrow[2, j] = <float>((self.wide[0, j] - self.narrow[0, j]) * self.wide[1, j])
        self.layout.wide, self.layout.narrow = &self.wide[0, 0], &self.narrow[0, 0]

    def take(self, const Py_ssize_t[::1] indices, floating[:, ::1] out):
        """Fill the first columns of `out` with the rows at `indices`, or with all for None."""
        cdef Py_ssize_t i, start = 0
        with nogil:
            if indices is None:
                while start < self.layout.n:
                    load(&self.layout, start, min(<Py_ssize_t>TAKEN_ROWS, self.layout.n - start),
                         &out[start, 0], out.shape[1])
                    start += TAKEN_ROWS
            else:
                for i in range(indices.shape[0]):
                    load(&self.layout, indices[i], 1, &out[i, 0], out.shape[1])

    def moments(self, const double[::1] weights):
        """The weighted sums of the rows and of their squares, as (2, width)."""
        cdef Py_ssize_t stride = round_up(self.width, 8), start = 0, count, i
        cdef Py_ssize_t block = round_up(BLOCK_BYTES // (32 * stride) + 1, TILE_ROWS)
        if self.layout.sample_step == self.layout.item_size:
            block = max(block, 32)
        totals = aligned_zeros(2, stride, np.float64)
        cdef double[:, ::1] sums = totals, rows = aligned_zeros(block, stride, np.float64)
        cdef double[::1] padded = np.concatenate((weights, np.zeros(TILE_ROWS)))
        with nogil:
            while start < self.layout.n:
                count = min(block, self.layout.n - start)
                load(&self.layout, start, count, &rows[0, 0], stride)
                for i in range(0, count, 4):
                    add_moments(&rows[i, 0], &padded[start + i], stride, &sums[0, 0], &sums[1, 0],
                                ahead_of(&self.layout, start + i, stride // 8))
                start += count
        return totals[:, :self.width]

    def scores(self, weights, const double[::1] intercepts, double[:, ::1] out):
        """out = rows weights' + intercepts, in float64. Returns whether all of it is finite."""
        if weights.shape != (intercepts.shape[0], self.width) or (
            out.shape[0] != self.layout.n or out.shape[1] != intercepts.shape[0]
        ):
            raise ValueError("the weights do not match the samples")
        cdef Product plan = Product(self.layout.n, weights)
        cdef double[:, ::1] rows = plan.rows, scores = plan.scores
        cdef const double[:, ::1] padded = plan.weights
        cdef Py_ssize_t start = 0, count, i, k
        cdef double probe = 0
        cdef bint by_rows = self.samples.flags.c_contiguous
        cdef bint by_columns = self.samples.flags.f_contiguous and self.layout.d1 == 1
        cdef bint narrow = self.unscaled and self.width < TILE_MIN_WIDTH
        with nogil:
            while start < self.layout.n:
                count = min(plan.block, self.layout.n - start)
                if narrow and (by_rows or by_columns):
                    score_runs(plan, &self.layout, start, count, by_rows, &rows[0, 0],
                               &padded[0, 0], &scores[0, 0])
                else:
                    score_block(plan, &self.layout, start, count, &rows[0, 0], &padded[0, 0],
                                &scores[0, 0])
                for k in range(plan.n_scores):
                    for i in range(count):
                        out[start + i, k] = scores[k, i] + intercepts[k]
                    for i in range(count):
                        probe += scores[k, i]
                start += count
        return isfinite(probe)

    def hinge(
        self, const floating[:, ::1] weights, const double[::1] intercepts,
        const Py_ssize_t[::1] labels, const double[::1] sample_weights,
        const double[:, ::1] pair_weights, bint per_sample, float[:, ::1] active=None,
        double[::1] lengths=None,
    ):
        """The squared hinge in one pass: (loss, half its two gradients, the active pairs' mass).

        `weights` is (K - 1, width): the last class has none, since only differences count.
        `pair_weights` has a row per class, or per sample, with zero for the true class.
        mass[y, j] sums the weights of the active pairs (sample of class y, j). `active`, if
        given, is (n, K) and receives 1 for each such pair, and `lengths` each row's squared length.
        """
        cdef Py_ssize_t n_classes = intercepts.shape[0], start = 0, count, i, k
        dtype = np.float32 if floating is float else np.float64
        cdef Product plan = Product(self.layout.n, np.asarray(weights))
        cdef floating[:, ::1] rows = plan.rows, scores = plan.scores
        cdef const floating[:, ::1] padded = plan.weights
        result = aligned_zeros(plan.n_scores, plan.stride, dtype)
        cdef floating[:, ::1] gradient = result
        cdef double[::1] intercept_gradient = np.zeros(n_classes)
        cdef double[:, ::1] mass = np.zeros((n_classes, n_classes))
        cdef double[:, ::1] work = np.empty((n_classes + 3, plan.block))
        cdef Py_ssize_t[::1] chosen = np.empty(plan.block, np.intp)
        cdef Pairs pairs = Pairs(
            n_classes, plan.block, per_sample, &labels[0], &sample_weights[0], &pair_weights[0, 0],
            &intercepts[0], &work[3, 0], &work[0, 0], &work[1, 0], &work[2, 0], &mass[0, 0],
            &intercept_gradient[0], 0, 0,
        )
        with nogil:
            while start < self.layout.n:
                count = min(plan.block, self.layout.n - start)
                score_block(plan, &self.layout, start, count, &rows[0, 0], &padded[0, 0],
                            &scores[0, 0])
                hinge(&scores[0, 0], &pairs, start, count)
                for i in range(count):
                    if sample_weights[start + i] == 0:  # its scaled values may have overflowed
                        memset(&rows[i, 0], 0, plan.stride * sizeof(floating))
                if active is not None:
                    for i in range(count):
                        for k in range(n_classes):
                            active[start + i, k] = pairs.active[k * plan.block + i] > 0
                if lengths is not None:
                    square_lengths(&rows[0, 0], count, plan.stride, &lengths[start])
                # Adding only the active rows beats GEMM where rows are long and pulls are few.
                if self.width >= TILE_MIN_WIDTH and (
                    plan.tiled or pairs.n_pulls <= count * (3 + n_classes // 5)
                ):
                    add_active_rows(&rows[0, 0], &scores[0, 0], plan.block, count, plan.n_scores,
                                    plan.stride, &chosen[0], &gradient[0, 0])
                else:
                    gemm(False, False, plan.n_scores, plan.stride, count, &scores[0, 0],
                         plan.block, &rows[0, 0], plan.stride, <floating>1, &gradient[0, 0],
                         plan.stride)
                start += count
        return pairs.loss, result[:, :self.width], np.asarray(intercept_gradient), np.asarray(mass)
