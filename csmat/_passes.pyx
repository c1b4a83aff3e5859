"""Passes over samples in the caller's own memory, one cache-sized block at a time."""

import numpy as np

from cython cimport floating
from libc.math cimport isfinite
from libc.string cimport memset

from ._blas cimport gemm
from ._simd cimport prefetch, vectorised

ctypedef fused item:
    unsigned char
    float
    double

ctypedef fused arithmetic:
    float
    double

cdef enum:
    BLOCK_BYTES = 65536
    LINE = 64              # bytes in a cache line
    TILE_ROWS = 4
    TILE_SCORES = 3
    TILE_MIN_WIDTH = 48    # below it, summing a tile's vector lanes costs more than its products
    TILE_MAX_SCORES = 30   # above it, GEMM pays back its packing


cdef struct Layout:
    const char* data
    Py_ssize_t item_size, n, d1, d2
    Py_ssize_t sample_step, row_step, column_step  # in bytes
    const double* wide     # (3, width): centre, scale and zero
    const float* narrow    # (3, width): the rounded centre, scale, and what rounding left out


cdef vectorised convert(
    const item* first, const Layout* layout, const arithmetic* terms, Py_ssize_t count,
    floating* out, Py_ssize_t stride,
) noexcept nogil:
    """out = (sample - centre) * scale for `count` samples."""
    cdef Py_ssize_t d1 = layout.d1, d2 = layout.d2, width = d1 * d2, i, a, b, j
    cdef Py_ssize_t size = sizeof(item)
    cdef Py_ssize_t sample_step = layout.sample_step // size, step = layout.column_step // size
    cdef const arithmetic* scale = terms + width
    cdef const arithmetic* rest = terms + 2 * width
    cdef const item* x
    cdef floating* row
    if sample_step == 1 and count > 1:
        for a in range(d1):
            for b in range(d2):
                x, j = first + a * (layout.row_step // size) + b * step, a * d2 + b
                for i in range(count):
                    out[i * stride + j] = <floating>((x[i] - terms[j]) * scale[j] - rest[j])
        return
    for i in range(count):
        for a in range(d1):
            x, j = first + i * sample_step + a * (layout.row_step // size), a * d2
            row = out + i * stride + j
            if step == 1:
                for b in range(d2):
                    row[b] = <floating>((x[b] - terms[j + b]) * scale[j + b] - rest[j + b])
            else:
                for b in range(d2):
                    row[b] = <floating>((x[b * step] - terms[j + b]) * scale[j + b] - rest[j + b])


cdef void load(
    const Layout* layout, Py_ssize_t start, Py_ssize_t count, floating* out, Py_ssize_t stride,
) noexcept nogil:
    cdef const char* first = layout.data + start * layout.sample_step
    if layout.item_size == 8:
        convert(<const double*>first, layout, layout.wide, count, out, stride)
    elif floating is double:
        if layout.item_size == 4:
            convert(<const float*>first, layout, layout.wide, count, out, stride)
        else:
            convert(<const unsigned char*>first, layout, layout.wide, count, out, stride)
    elif layout.item_size == 4:
        convert(<const float*>first, layout, layout.narrow, count, out, stride)
    else:
        convert(<const unsigned char*>first, layout, layout.narrow, count, out, stride)


cdef void describe(const item[:, :, :] samples, Layout* layout):
    layout.data, layout.item_size = <const char*>&samples[0, 0, 0], sizeof(item)
    layout.n, layout.d1, layout.d2 = samples.shape[0], samples.shape[1], samples.shape[2]
    layout.sample_step, layout.row_step = samples.strides[0], samples.strides[1]
    layout.column_step = samples.strides[2] if layout.d2 > 1 else layout.row_step
    if layout.d1 == 1 or layout.row_step == layout.d2 * layout.column_step:
        layout.d1, layout.d2 = 1, layout.d1 * layout.d2


cdef vectorised tile_products(
    const floating* x, const floating* w, Py_ssize_t stride, floating* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Four rows of x times three of w: twelve sums, which fit the registers of AVX2."""
    cdef Py_ssize_t j
    cdef floating a0 = 0, a1 = 0, a2 = 0, b0 = 0, b1 = 0, b2 = 0
    cdef floating c0 = 0, c1 = 0, c2 = 0, d0 = 0, d1 = 0, d2 = 0
    cdef floating w0, w1, w2, a, b, c, d
    for j in range(stride):
        w0, w1, w2 = w[j], w[stride + j], w[2 * stride + j]
        a, b, c, d = x[j], x[stride + j], x[2 * stride + j], x[3 * stride + j]
        a0, a1, a2 = a0 + a * w0, a1 + a * w1, a2 + a * w2
        b0, b1, b2 = b0 + b * w0, b1 + b * w1, b2 + b * w2
        c0, c1, c2 = c0 + c * w0, c1 + c * w1, c2 + c * w2
        d0, d1, d2 = d0 + d * w0, d1 + d * w1, d2 + d * w2
    out[0], out[1], out[2] = a0, a1, a2
    out += out_stride
    out[0], out[1], out[2] = b0, b1, b2
    out += out_stride
    out[0], out[1], out[2] = c0, c1, c2
    out += out_stride
    out[0], out[1], out[2] = d0, d1, d2


cdef vectorised add_moments(
    const double* x, const double* weights, Py_ssize_t count, Py_ssize_t width,
    double* sums, double* squares,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double weight
    for i in range(count):
        weight = weights[i]
        for j in range(width):
            sums[j] += weight * x[j]
            squares[j] += weight * x[j] * x[j]
        x += width


cdef vectorised hinge(
    floating* scores, Py_ssize_t n_classes, Py_ssize_t label, const double* pair_weights,
    double weight, const double* intercepts, double* mass, double* loss, Py_ssize_t* n_active,
) noexcept nogil:
    """Replace one sample's scores with half the derivatives of its loss."""
    cdef Py_ssize_t j, count = 0
    cdef double bar = scores[label] + intercepts[label] - 1, slack, active, pull = 0, total = 0
    for j in range(n_classes):
        slack = scores[j] + intercepts[j] - bar
        active = weight * pair_weights[j] if slack > 0 else 0
        slack = slack if active > 0 else 0
        count += active > 0
        mass[j] += active
        total += active * slack * slack
        pull += active * slack
        scores[j] = <floating>(active * slack)
    scores[label] = <floating>-pull
    loss[0] += total
    n_active[0] += count + (count > 0)


cdef vectorised add_active_rows(
    const floating* x, const floating* pulls, Py_ssize_t pull_stride, Py_ssize_t count,
    Py_ssize_t n_scores, Py_ssize_t stride, floating* gradient,
) noexcept nogil:
    """gradient += pulls' x, where most pulls are zero."""
    cdef Py_ssize_t i, k, j
    cdef floating pull
    for k in range(n_scores):
        for i in range(count):
            pull = pulls[i * pull_stride + k]
            if pull != 0:
                for j in range(stride):
                    gradient[j] += pull * x[i * stride + j]
        gradient += stride


cdef object aligned_zeros(Py_ssize_t rows, Py_ssize_t columns, dtype):
    """A vector load that straddles two cache lines costs two."""
    raw = np.zeros(rows * columns + LINE, dtype)
    cdef const unsigned char[::1] start = raw.view(np.uint8)
    cdef Py_ssize_t skip = (LINE - <size_t>&start[0] % LINE) % LINE // raw.itemsize
    return raw[skip:skip + rows * columns].reshape(rows, columns)


cdef class Product:
    """The buffers and block sizes for multiplying samples by one matrix of weights."""

    cdef Py_ssize_t n_scores, stride, block, score_stride
    cdef bint tiled
    cdef object rows, weights, scores

    def __init__(self, Py_ssize_t n, weights):
        cdef Py_ssize_t width = weights.shape[1], lanes = LINE // weights.itemsize
        self.n_scores = weights.shape[0]
        self.tiled = width >= TILE_MIN_WIDTH and self.n_scores <= TILE_MAX_SCORES
        self.stride = round_up(width, lanes) if self.tiled else width
        # One spare column is for the class whose score is zero.
        self.score_stride = round_up(self.n_scores + 1, TILE_SCORES)
        self.block = BLOCK_BYTES // ((self.stride + self.score_stride) * weights.itemsize)
        self.block = round_up(min(n, max(self.block, 8 if self.tiled else 192)), TILE_ROWS)
        self.rows = aligned_zeros(self.block, self.stride, weights.dtype)
        self.scores = np.zeros((self.block, self.score_stride), weights.dtype)
        self.weights = weights
        if self.tiled:
            self.weights = aligned_zeros(self.score_stride, self.stride, weights.dtype)
            self.weights[:self.n_scores, :width] = weights


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t unit) noexcept nogil:
    return (value + unit - 1) // unit * unit


cdef void score_block(
    Product plan, const Layout* layout, Py_ssize_t start, Py_ssize_t count,
    floating* rows, const floating* weights, floating* scores,
) noexcept nogil:
    """Load a block into `rows` and multiply it by the weights."""
    cdef Py_ssize_t i, k, j, stride = plan.stride, groups = round_up(plan.n_scores, TILE_SCORES)
    cdef Py_ssize_t lines = 0
    cdef const char* ahead = layout.data + (start + count) * layout.sample_step
    load(layout, start, count, rows, stride)
    if not plan.tiled:
        gemm(False, True, count, plan.n_scores, stride, rows, stride, weights, stride,
             <floating>0, scores, plan.score_stride)
        return
    groups //= TILE_SCORES
    if layout.sample_step == layout.d1 * layout.d2 * layout.item_size:
        lines = TILE_ROWS * layout.sample_step // (LINE * groups) + 1
    for i in range(round_up(count, TILE_ROWS) // TILE_ROWS):
        for k in range(groups):
            # Fetch the next block while the arithmetic units work on this one.
            for j in range(lines):
                prefetch(ahead + j * LINE)
            ahead += lines * LINE
            tile_products(
                rows + i * TILE_ROWS * stride, weights + k * TILE_SCORES * stride, stride,
                scores + i * TILE_ROWS * plan.score_stride + k * TILE_SCORES, plan.score_stride,
            )


cdef class Reader:
    """Samples (n, d1, d2) of uint8, float32 or float64, seen as rows (sample - centre) * scale."""

    cdef Layout layout
    cdef Py_ssize_t width
    cdef object samples
    cdef double[:, ::1] wide
    cdef float[:, ::1] narrow

    def __init__(self, samples, const double[::1] centre=None, const double[::1] scale=None):
        cdef Py_ssize_t j
        self.samples = samples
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
        self.wide = np.zeros((3, self.width))
        self.narrow = np.empty((3, self.width), np.float32)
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
                    load(&self.layout, start, min(64, self.layout.n - start), &out[start, 0],
                         out.shape[1])
                    start += 64
            else:
                for i in range(indices.shape[0]):
                    load(&self.layout, indices[i], 1, &out[i, 0], out.shape[1])

    def moments(self, const double[::1] weights):
        """The weighted sums of the rows and of their squares, as (2, width)."""
        cdef Py_ssize_t block = max(BLOCK_BYTES // (32 * self.width), 1), start = 0, count
        if self.layout.sample_step == self.layout.item_size:
            block = max(block, 32)
        totals = aligned_zeros(2, self.width, np.float64)
        cdef double[:, ::1] sums = totals, rows = aligned_zeros(block, self.width, np.float64)
        with nogil:
            while start < self.layout.n:
                count = min(block, self.layout.n - start)
                load(&self.layout, start, count, &rows[0, 0], self.width)
                add_moments(&rows[0, 0], &weights[start], count, self.width,
                            &sums[0, 0], &sums[1, 0])
                start += count
        return totals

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
        with nogil:
            while start < self.layout.n:
                count = min(plan.block, self.layout.n - start)
                score_block(plan, &self.layout, start, count, &rows[0, 0], &padded[0, 0],
                            &scores[0, 0])
                for i in range(count):
                    for k in range(plan.n_scores):
                        out[start + i, k] = scores[i, k] + intercepts[k]
                        probe += scores[i, k]
                start += count
        return isfinite(probe)

    def hinge(
        self, const floating[:, ::1] weights, const double[::1] intercepts,
        const Py_ssize_t[::1] labels, const double[::1] sample_weights,
        const double[:, ::1] pair_weights, bint per_sample, float[:, ::1] active=None,
    ):
        """The squared hinge in one pass: (loss, half its two gradients, the active pairs' mass).

        `weights` is (K - 1, width): the last class has none, since only differences count.
        `pair_weights` has a row per class, or per sample, with zero for the true class.
        mass[y, j] sums the weights of the active pairs (sample of class y, j). `active`, if
        given, is (n, K) and receives 1 for each such pair.
        """
        cdef Py_ssize_t n_classes = intercepts.shape[0], start = 0, count, n_active, i, k, at
        dtype = np.float32 if floating is float else np.float64
        cdef Product plan = Product(self.layout.n, np.asarray(weights))
        cdef floating[:, ::1] rows = plan.rows, scores = plan.scores
        cdef const floating[:, ::1] padded = plan.weights
        result = aligned_zeros(plan.n_scores, plan.stride, dtype)
        cdef floating[:, ::1] gradient = result
        cdef double[::1] intercept_gradient = np.zeros(n_classes)
        cdef double[:, ::1] mass = np.zeros((n_classes, n_classes))
        cdef double loss = 0
        with nogil:
            while start < self.layout.n:
                count, n_active = min(plan.block, self.layout.n - start), 0
                score_block(plan, &self.layout, start, count, &rows[0, 0], &padded[0, 0],
                            &scores[0, 0])
                for i in range(count):
                    at = start + i
                    if sample_weights[at] == 0:
                        memset(&scores[i, 0], 0, n_classes * sizeof(floating))
                        memset(&rows[i, 0], 0, plan.stride * sizeof(floating))
                        continue
                    scores[i, n_classes - 1] = 0
                    hinge(&scores[i, 0], n_classes, labels[at],
                          &pair_weights[at if per_sample else labels[at], 0], sample_weights[at],
                          &intercepts[0], &mass[labels[at], 0], &loss, &n_active)
                    for k in range(n_classes):
                        intercept_gradient[k] += scores[i, k]
                    if active is not None:
                        for k in range(n_classes):
                            active[at, k] = scores[i, k] > 0
                if self.width >= TILE_MIN_WIDTH and n_active <= count * (3 + n_classes // 5):
                    add_active_rows(&rows[0, 0], &scores[0, 0], plan.score_stride, count,
                                    plan.n_scores, plan.stride, &gradient[0, 0])
                else:
                    gemm(True, False, plan.n_scores, plan.stride, count, &scores[0, 0],
                         plan.score_stride, &rows[0, 0], plan.stride, <floating>1,
                         &gradient[0, 0], plan.stride)
                start += count
        return loss, result[:, :self.width], np.asarray(intercept_gradient), np.asarray(mass)
