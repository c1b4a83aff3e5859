"""The Ho-Kashyap iteration: weighted least-squares solves and the margin update.

There are M scores g_k = u_k' A v_k + c_k. With three or more classes M = K. With two, M = 1:
class 0 scores zero, so g_y - g_k is the two-class methods' phi * g.

Every sample, margin and residual is stored times the root of its weight, so that no loop below
sees a weight. A factor is stored with a trailing 1, and a sample acts as diag(A, 1): the last
unknown of each solve is then the intercept.
"""

import numpy as np

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport PyObject
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from ._kernels._blas cimport add_syrk, cholesky_norm, cholesky_rows, cholesky_solve, gemm
from ._kernels._simd cimport vectorised
from ._tiles cimport (
    LANES, Operands, tiled_cholesky, tiled_dots, tiled_product, tiles_pay, whole_vectors,
)

TILES_PAY = tiles_pay()

cdef enum:
    TINY_ORDER = 16
    BLOCK_VALUES = 65536  # a block of samples stays in the L2 cache between its two products
    SKINNY = 48           # products with more rows and columns than this repay BLAS's packing
    SMALL_ORDER = 1024    # and so do larger Cholesky factors

cdef double FLOPS_PER_POLL = 2e9


cdef struct Side:
    # One half-step: solve for the `free` factors while the `fixed` ones stay.
    Py_ssize_t n_free, n_fixed
    Py_ssize_t free_step, fixed_step  # where entry (free, fixed) is in a flattened sample
    Py_ssize_t order                  # of the normal matrix: M (n_free + 1), and any padding
    double* free                      # (M, n_free + 1)
    double* fixed                     # (M, n_fixed + 1)
    double penalty


cdef inline Py_ssize_t triangle(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """An odd number of cache lines, so that a matrix's rows do not compete for cache sets."""
    return whole_vectors(n) | LANES


cdef inline void transpose(
    Py_ssize_t m, Py_ssize_t n, const double* a, Py_ssize_t a_row, double* out, Py_ssize_t out_row,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(n):
        for i in range(m):
            out[j * out_row + i] = a[i * a_row + j]


cdef vectorised pair_products(Py_ssize_t n, const double* x, double* out) noexcept nogil:
    """The upper triangle of x x', row after row, with the lower one added to it."""
    cdef Py_ssize_t a, b
    for a in range(n):
        for b in range(n - a):
            out[b] = 2 * x[a] * x[a + b]
        out[0] = x[a] * x[a]
        out += n - a


cdef inline void unpack(
    Py_ssize_t n, const double* packed, double* out, Py_ssize_t out_row,
) noexcept nogil:
    """Spread an upper triangle, stored row after row, over a matrix."""
    cdef Py_ssize_t a
    for a in range(n):
        memcpy(out + a * (out_row + 1), packed, (n - a) * sizeof(double))
        packed += n - a


cdef vectorised update_margins(
    Py_ssize_t n, const double* own, const double* other, double rho,
    double* targets, double* own_pull, double* other_pull, double* loss,
) noexcept nogil:
    """b <- b + rho (e + |e|) for n samples of one class against one other; targets are 1 + b."""
    cdef Py_ssize_t i
    cdef double error, rise, target, total = 0
    for i in range(n):
        error = own[i] - other[i] - targets[i]
        rise = rho * (error + fabs(error))
        target = targets[i] + rise
        targets[i] = target
        total += (error - rise) * (error - rise)
        own_pull[i] += target
        other_pull[i] = -target
    loss[0] += total


cdef vectorised add_class(
    Py_ssize_t k, Py_ssize_t m, Py_ssize_t p, const double* strip, double* normal, Py_ssize_t order,
) noexcept nogil:
    """Add class k's part, given strip[j] = the sum of z_j z_k' over its samples."""
    cdef Py_ssize_t width = whole_vectors(p), a, b
    cdef double factor
    for a in range(k * p + p):
        # A sample meets its own score M - 1 times, of which the diagonal already holds one.
        factor = m - 2 if a >= k * p else -1
        for b in range(p):
            normal[a * order + k * p + b] += factor * strip[a * width + b]
    for b in range(p):
        for a in range(k * p + p, m * p):
            normal[(k * p + b) * order + a] = -strip[a * width + b]


@cython.final
cdef vectorised substitute(
    Py_ssize_t n, Py_ssize_t stride, const double* r, double* x,
) noexcept nogil:
    """The shim's `cholesky_solve`, for orders at which calling BLAS costs more than solving."""
    cdef Py_ssize_t i, j, _
    cdef double[TINY_ORDER] inverse
    cdef double value
    for i in range(n):
        inverse[i] = 1 / r[i * stride + i]
    for i in range(n):
        value = x[i] * inverse[i]
        x[i] = value
        for j in range(i + 1, n):
            x[j] -= value * r[i * stride + j]
    i = n
    for _ in range(n):
        i -= 1
        value = x[i] * inverse[i]
        x[i] = value
        for j in range(i):
            x[j] -= value * r[j * stride + i]


cdef vectorised factor_norm(
    Py_ssize_t n, Py_ssize_t order, const double* r, const double* x, double* norm,
) noexcept nogil:
    """The shim's `cholesky_norm` for small orders, where x is zero from n on."""
    cdef Py_ssize_t i, j
    cdef double total = 0, product, term
    for i in range(n):
        product = 0
        for j in range(i & -LANES, order):  # whole vectors, less what lies below the diagonal
            term = r[i * order + j] * x[j]
            product += term if j >= i else 0
        total += product * product
    norm[0] = total


cdef class HoKashyap:
    """One problem of the published family, advanced by `run`.

    `rows` picks the problem's samples, class by class; class k has rows[starts[k]:starts[k + 1]].
    `u` is (M, d1) and starts the iteration. A `row_penalty` of zero keeps it fixed, as in MHKS.
    `poll` is called several times a second, and may raise to abandon the problem.
    """

    cdef readonly Py_ssize_t steps  # of the latest run
    cdef readonly bint converged
    cdef readonly double signal  # the scores' covariance with the targets: zero after a collapse
    cdef Py_ssize_t n, d1, d2, size, n_classes, n_scores, block
    cdef Py_ssize_t stride, size_stride  # of rows that hold n values, and d1 d2 + 1
    cdef const double[:, :, ::1] samples
    cdef const double[::1] sample_weights
    cdef const Py_ssize_t[::1] rows, starts
    cdef double* columns       # (d1 d2 + 1, n): the samples, then the constant feature
    cdef double* targets       # (K - 1, n): 1 + b against each other class
    cdef double* scores        # (K, block)
    cdef double* sample_pulls  # (K, block): each score's signed sum of targets
    cdef double* weights       # (M, d1 d2 + 1)
    cdef double* pulls         # (M, d1 d2 + 1): the right-hand side before projection
    cdef double* projected     # (M, free + 1, n): z, each sample times each fixed factor
    cdef double* grams         # (K, d1 d2 + 1, d1 d2 + 1): second moments by class
    cdef double* folded        # (row <= row, column <= column) or its transpose: of all samples
    cdef double* intercepts
    cdef double* normal
    cdef double* solution
    cdef double* change
    cdef double* strip
    cdef double* scratch
    cdef void* memory
    cdef Side row_side, column_side
    cdef double rho, b0, total_weight, objective, unpolled_flops
    cdef bint started, use_moments, use_tiles
    cdef bint sweep_projections  # whether scores and right-hand sides come from z, not the samples
    cdef object poll

    def __init__(
        self, const double[:, :, ::1] samples, const Py_ssize_t[::1] rows,
        const Py_ssize_t[::1] starts, const double[::1] sample_weights, const double[:, :] u,
        double row_penalty, double column_penalty, double rho, double b0,
        bint use_moments, bint use_tiles, poll,
    ):
        cdef Py_ssize_t n = rows.shape[0], d1 = samples.shape[1], d2 = samples.shape[2]
        cdef Py_ssize_t m = u.shape[0], k, a
        self.n, self.d1, self.d2, self.size = n, d1, d2, d1 * d2 + 1
        self.stride, self.size_stride = row_stride(n), row_stride(self.size)
        self.samples, self.sample_weights = samples, sample_weights
        self.rows, self.starts = rows, starts
        self.n_classes, self.n_scores, self.rho, self.b0 = starts.shape[0] - 1, m, rho, b0
        self.use_moments, self.use_tiles, self.poll = use_moments, use_tiles and TILES_PAY, poll
        self.sweep_projections = row_penalty > 0 and not use_moments
        self.block = self.stride
        if not self.sweep_projections:
            self.block = min(self.block, row_stride(max(BLOCK_VALUES // (self.size + 2 * m), 128)))
        self.row_side = Side(d1, d2, d2, 1, self.order(d1), NULL, NULL, row_penalty)
        self.column_side = Side(d2, d1, 1, d2, self.order(d2), NULL, NULL, column_penalty)
        self.allocate()
        self.row_side.fixed, self.column_side.fixed = self.column_side.free, self.row_side.free
        for k in range(m):
            for a in range(d1):
                self.row_side.free[k * (d1 + 1) + a] = u[k, a]
            self.row_side.free[k * (d1 + 1) + d1] = self.column_side.free[k * (d2 + 1) + d2] = 1

    def __dealloc__(self):
        PyMem_Free(self.memory)

    def write_solution(self, double[:, ::1] out):
        """Fill each row of `out` with one score's row factor, column factor and intercept."""
        cdef Py_ssize_t d1 = self.d1, d2 = self.d2, k
        for k in range(self.n_scores):
            memcpy(&out[k, 0], self.row_side.free + k * (d1 + 1), d1 * sizeof(double))
            memcpy(&out[k, d1], self.column_side.free + k * (d2 + 1), d2 * sizeof(double))
            out[k, d1 + d2] = self.intercepts[k]

    cdef int iterate(self, double* objectives, Py_ssize_t most, double tol) except -1 nogil:
        cdef bint bilinear = self.row_side.penalty > 0
        cdef double objective
        if not self.started:
            self.start()
        self.steps = 0
        while self.steps < most and not self.converged:
            if bilinear or not self.started:
                self.factorise(&self.column_side)
            self.solve(&self.column_side)
            objective = self.margin_step()
            objective += self.penalty(&self.row_side) + self.penalty(&self.column_side)
            if bilinear:
                self.factorise(&self.row_side)
                objective -= self.solve(&self.row_side)
            self.converged = self.started and self.objective - objective <= tol * self.objective
            self.objective, self.started = objective, True
            objectives[self.steps] = objective
            self.steps += 1
        return 0

    # Set-up

    cdef int start(self) except -1 nogil:
        self.gather(&self.samples[0, 0, 0], &self.rows[0], &self.sample_weights[0], self.b0)
        if self.use_moments:
            self.take_moments()
        if self.sweep_projections:
            self.raise_margins(0, self.n, 0)
        else:
            self.sweep(0)
        return 0

    cdef Py_ssize_t order(self, Py_ssize_t n_free) noexcept:
        cdef Py_ssize_t unknowns = self.n_scores * (n_free + 1)
        return whole_vectors(unknowns) if self.tiles_factor(unknowns) else unknowns

    cdef inline bint tiles_factor(self, Py_ssize_t order) noexcept nogil:
        return self.use_tiles and 4 < order <= SMALL_ORDER

    cdef int allocate(self) except -1:
        """Carve every array, zeroed and aligned, from one allocation."""
        cdef Py_ssize_t values = self.carve(NULL)
        self.memory = PyMem_Calloc(values + LANES, sizeof(double))
        if self.memory == NULL:
            raise MemoryError
        self.carve(<double*>((<size_t>self.memory | 63) + 1))
        return 0

    cdef Py_ssize_t carve(self, double* base) noexcept:
        """Point the arrays into `base`, if there is one. Returns their total length."""
        cdef Py_ssize_t m = self.n_scores, p = max(self.d1, self.d2) + 1, width = whole_vectors(p)
        cdef Py_ssize_t order = max(self.row_side.order, self.column_side.order), used = 0
        cdef Py_ssize_t row_pairs = whole_vectors(triangle(self.d1 + 1)) * self.use_moments
        cdef Py_ssize_t column_pairs = whole_vectors(triangle(self.d2 + 1)) * self.use_moments
        cdef Py_ssize_t n_grams = (m + (m > 1)) * self.use_moments
        cdef Py_ssize_t scratch = self.n * width * (m > 1)
        if self.use_moments:
            scratch = max(m * (row_pairs + column_pairs), 2 * width * self.size_stride * (m > 1))
        self.columns = take(base, &used, self.size * self.stride)
        self.targets = take(base, &used, (self.n_classes - 1) * self.stride)
        self.scores = take(base, &used, self.n_classes * self.block)
        self.sample_pulls = take(base, &used, self.n_classes * self.block)
        self.weights = take(base, &used, m * self.size)
        self.pulls = take(base, &used, m * self.size)
        self.projected = take(base, &used, m * p * self.stride * self.sweep_projections)
        self.grams = take(base, &used, n_grams * self.size * self.size_stride)
        self.folded = take(base, &used, row_pairs * column_pairs)
        self.row_side.free = take(base, &used, m * (self.d1 + 1))
        self.column_side.free = take(base, &used, m * (self.d2 + 1))
        self.intercepts = take(base, &used, m)
        self.normal = take(base, &used, order * order)
        self.solution = take(base, &used, order)
        self.change = take(base, &used, order)
        self.strip = take(base, &used, m * p * width * (m > 1))
        self.scratch = take(base, &used, scratch)
        return used

    cdef int gather(
        self, const double* samples, const Py_ssize_t* rows, const double* weights, double b0,
    ) except -1 nogil:
        cdef Py_ssize_t i, j, tile, values = self.size - 1, stride = self.stride
        cdef double* roots = self.columns + values * stride
        for i in range(self.n):
            roots[i] = sqrt(weights[rows[i]])
            self.total_weight += weights[rows[i]]
        for j in range(self.n_classes - 1):
            for i in range(self.n):
                self.targets[j * stride + i] = roots[i] * (1 + b0)
        for tile in range((self.n + 7) // 8):
            for j in range(values):
                for i in range(8 * tile, min(8 * tile + 8, self.n)):
                    self.columns[j * stride + i] = roots[i] * samples[rows[i] * values + j]
            self.spend(800. * values)
        return 0

    cdef int take_moments(self) except -1 nogil:
        """Second moments of all samples and, with K > 2, of each class."""
        cdef Py_ssize_t m = self.n_scores, size = self.size, stride = self.size_stride, k, i, j
        cdef double* total = self.grams + (m if m > 1 else 0) * size * stride
        cdef double* gram
        if m == 1:
            self.add_gram(size, self.n, self.columns, total, stride)
        for k in range(m if m > 1 else 0):
            gram = self.grams + k * size * stride
            self.add_gram(size, self.starts[k + 1] - self.starts[k], self.columns + self.starts[k],
                          gram, stride)
            for i in range(size):
                for j in range(i, size):
                    total[i * stride + j] += gram[i * stride + j]
                for j in range(i):
                    gram[i * stride + j] = gram[j * stride + i]
        self.fold_moments(self.long_side(), total)
        return 0

    cdef inline Side* long_side(self) noexcept nogil:
        return &self.row_side if self.d1 > self.d2 else &self.column_side

    cdef void fold_moments(self, Side* side, const double* gram) noexcept nogil:
        """Keep the part of the moments that is symmetric in both pairs of indices."""
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, a, b, c, e, at
        cdef double* out = self.folded
        for a in range(q):
            for c in range(a, q):
                at = 0
                for b in range(p):
                    for e in range(b, p):
                        out[at] = (self.moment(side, gram, b, a, e, c)
                                   + self.moment(side, gram, b, c, e, a)) / 2
                        at += 1
                out += whole_vectors(at)

    cdef inline double moment(
        self, Side* side, const double* gram,
        Py_ssize_t b, Py_ssize_t a, Py_ssize_t e, Py_ssize_t c,
    ) noexcept nogil:
        cdef Py_ssize_t left = self.position(side, b, a), right = self.position(side, e, c)
        if left < 0 or right < 0:
            return 0
        return gram[min(left, right) * self.size_stride + max(left, right)]

    cdef inline Py_ssize_t position(
        self, Side* side, Py_ssize_t free, Py_ssize_t fixed,
    ) noexcept nogil:
        """Where an entry of diag(A, 1) is among `columns`, or -1 for its zeros."""
        if free < side.n_free and fixed < side.n_fixed:
            return free * side.free_step + fixed * side.fixed_step
        return self.size - 1 if free == side.n_free and fixed == side.n_fixed else -1

    # The least-squares steps

    cdef int factorise(self, Side* side) except -1 nogil:
        """Assemble and factor the normal matrix of one half-step."""
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, order = side.order, k, j, b
        cdef Py_ssize_t row = 0, count
        cdef double* normal = self.normal
        cdef bint definite = True
        memset(normal, 0, order * order * sizeof(double))
        if self.use_moments:
            self.assemble_from_moments(side)
        elif self.sweep_projections:
            self.assemble_from_samples(side)
        else:
            self.add_gram(p, self.n, self.columns, normal, order)
        for k in range(m):
            for b in range(p - 1):
                normal[(k * p + b) * (order + 1)] += side.penalty
            if m > 1:
                # Only differences of intercepts matter; this term makes them sum to zero.
                for j in range(k, m):
                    normal[(k * p + p - 1) * order + j * p + p - 1] += self.total_weight / m
        for b in range(m * p, order):
            normal[b * (order + 1)] = 1
        if self.tiles_factor(order):
            definite, row = tiled_cholesky(order, normal), order
            self.spend(<double>order * order * order / 3)
        while definite and row < order:
            count = order - row if order - row <= 2 * SMALL_ORDER else 128
            definite = cholesky_rows(order, normal, row, count)
            self.spend(<double>count * (order - row) * (order - row))
            row += count
        if not definite:
            with gil:
                raise np.linalg.LinAlgError("the normal matrix is not positive definite")
        return 0

    cdef int project(
        self, Side* side, const double* factors, Py_ssize_t m,
        const double* columns, Py_ssize_t n, Py_ssize_t stride, double* z,
    ) except -1 nogil:
        """z (m, free + 1, n) = n columns, each a flattened diag(A, 1), times m fixed factors."""
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, k, b
        cdef Py_ssize_t together = side.n_free if side.free_step == 1 else 1  # adjacent rows
        for b in range(side.n_free // together):
            self.product(m, (together - 1) * stride + n, q - 1, factors, q,
                         columns + b * side.free_step * stride,
                         max(side.fixed_step, together) * stride, z + b * stride, p * stride)
        for k in range(m):
            memcpy(z + (k * p + p - 1) * stride, columns + (self.size - 1) * stride,
                   n * sizeof(double))
        return 0

    cdef int assemble_from_samples(self, Side* side) except -1 nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, width = whole_vectors(p)
        cdef Py_ssize_t stride = self.stride, k, first, count
        cdef double* z = self.projected
        self.project(side, side.fixed, m, self.columns, self.n, stride, z)
        for k in range(m):
            self.add_gram(p, self.n, z + k * p * stride,
                          self.normal + k * p * (side.order + 1), side.order)
        for k in range(m if m > 1 else 0):
            first, count = self.starts[k], self.starts[k + 1] - self.starts[k]
            transpose(p, count, z + k * p * stride + first, stride, self.scratch, width)
            self.product(m * p, p, count, z + first, stride, self.scratch, width, self.strip, width)
            add_class(k, m, p, self.strip, self.normal, side.order)
        return 0

    cdef int assemble_from_moments(self, Side* side) except -1 nogil:
        self.diagonal_from_moments(side)
        return self.classes_from_moments(side) if self.n_scores > 1 else 0

    cdef int diagonal_from_moments(self, Side* side) except -1 nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k
        cdef Py_ssize_t width = whole_vectors(triangle(p)), depth = whole_vectors(triangle(q))
        cdef double* blocks = self.scratch  # (M, free <= free)
        cdef double* pairs = blocks + m * width  # (M, fixed <= fixed)
        for k in range(m):
            pair_products(q, side.fixed + k * q, pairs + k * depth)
        if side == self.long_side():
            self.product(m, triangle(p), triangle(q), pairs, depth, self.folded, width,
                         blocks, width)
        else:
            self.dots(m, triangle(p), triangle(q), pairs, depth, self.folded, depth,
                      False, blocks, width)
        for k in range(m):
            unpack(p, blocks + k * width, self.normal + k * p * (side.order + 1), side.order)
        return 0

    cdef int classes_from_moments(self, Side* side) except -1 nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k
        cdef Py_ssize_t width = whole_vectors(p), stride = self.size_stride
        cdef double* gram
        cdef double* half = self.scratch  # (free + 1, d1 d2 + 1): a gram times one fixed factor
        cdef double* half_columns = half + p * stride
        for k in range(m):
            gram = self.grams + k * self.size * stride
            self.project(side, side.fixed + k * q, 1, gram, self.size, stride, half)
            transpose(p, self.size, half, stride, half_columns, width)
            self.project(side, side.fixed, m, half_columns, p, width, self.strip)
            add_class(k, m, p, self.strip, self.normal, side.order)
        return 0

    cdef double solve(self, Side* side) except? -1 nogil:
        """Replace the free factors and the intercepts.

        For the row side, returns the objective's fall: the step's norm under the normal matrix.
        That saves a pass over the samples and does not cancel.
        """
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, k, b
        cdef double* x = self.solution
        cdef double* change = self.change
        cdef double covariance = 0, fall
        self.right_hand_side(side, x)
        memset(x + m * p, 0, (side.order - m * p) * sizeof(double))
        memcpy(change, x, side.order * sizeof(double))
        if side.order <= TINY_ORDER:
            substitute(m * p, side.order, self.normal, x)
        else:
            cholesky_solve(side.order, self.normal, 1, x)
        for k in range(m):
            for b in range(k * p, k * p + p - 1):
                covariance += x[b] * change[b]
                change[b] = x[b] - side.free[b]
                side.free[b] = x[b]
            change[k * p + p - 1] = x[k * p + p - 1] - self.intercepts[k]
            self.intercepts[k] = x[k * p + p - 1]
        if side == &self.row_side:
            if side.order <= 4 * TINY_ORDER:
                factor_norm(m * p, side.order, self.normal, change, &fall)
                return fall
            return cholesky_norm(side.order, self.normal, change)
        self.signal = fabs(covariance) / (self.total_weight * (self.n_classes - 1))
        return 0

    cdef int right_hand_side(self, Side* side, double* out) except -1 nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k, a, b
        cdef Py_ssize_t first_score = self.n_classes - m
        cdef double* pull
        cdef double total
        for k in range(m):
            if self.sweep_projections:
                self.dots(1, p, self.n, self.sample_pulls + (first_score + k) * self.block,
                          self.block, self.projected + k * p * self.stride, self.stride,
                          False, out + k * p, p)
                continue
            for b in range(p - 1):
                pull = self.pulls + k * self.size + b * side.free_step
                total = 0
                for a in range(q - 1):
                    total += side.fixed[k * q + a] * pull[a * side.fixed_step]
                out[k * p + b] = total
            out[k * p + p - 1] = self.pulls[k * self.size + self.size - 1]
        return 0

    cdef double penalty(self, Side* side) noexcept nogil:
        cdef Py_ssize_t p = side.n_free + 1, k, b
        cdef double total = 0
        for k in range(self.n_scores):
            for b in range(k * p, k * p + p - 1):
                total += side.free[b] * side.free[b]
        return side.penalty * total

    # The margin step

    cdef double margin_step(self) except? -1 nogil:
        """Score the samples after the column step and raise their margins. Returns the loss."""
        cdef Py_ssize_t m = self.n_scores, d1 = self.d1, d2 = self.d2, p = d2 + 1, k, a, b
        cdef double* u = self.row_side.free
        cdef double* x = self.solution  # (M, d2 + 1): each v with its intercept
        if self.sweep_projections:
            for k in range(m):
                self.product(1, self.n, p, x + k * p, p, self.projected + k * p * self.stride,
                             self.stride, self.scores + (self.n_classes - m + k) * self.block,
                             self.block)
            return self.raise_margins(0, self.n, self.rho)
        for k in range(m):
            for a in range(d1):
                for b in range(d2):
                    self.weights[k * self.size + a * d2 + b] = u[k * (d1 + 1) + a] * x[k * p + b]
            self.weights[k * self.size + d1 * d2] = self.intercepts[k]
        return self.sweep(self.rho)

    cdef double sweep(self, double rho) except? -1 nogil:
        """Score each block of samples, raise its margins and add it to `pulls`."""
        cdef Py_ssize_t m = self.n_scores, first = (self.n_classes - m) * self.block
        cdef Py_ssize_t start = 0, count
        cdef double loss = 0
        while start < self.n:
            count = min(self.block, self.n - start)
            self.product(m, count, self.size, self.weights, self.size, self.columns + start,
                         self.stride, self.scores + first, self.block)
            loss += self.raise_margins(start, count, rho)
            self.dots(m, self.size, count, self.sample_pulls + first, self.block,
                      self.columns + start, self.stride, start > 0, self.pulls, self.size)
            start += count
        return loss

    cdef double raise_margins(self, Py_ssize_t start, Py_ssize_t count, double rho) noexcept nogil:
        """From one block's `scores` to its targets and `sample_pulls`. Returns its loss."""
        cdef Py_ssize_t block = self.block, low, high, k, j
        cdef double loss = 0
        for k in range(self.n_classes):
            low = max(self.starts[k] - start, 0)
            high = min(self.starts[k + 1] - start, count)
            if low >= high:
                continue
            memset(self.sample_pulls + k * block + low, 0, (high - low) * sizeof(double))
            for j in range(self.n_classes):
                if j != k:
                    update_margins(
                        high - low, self.scores + k * block + low, self.scores + j * block + low,
                        rho, self.targets + (j - (j > k)) * self.stride + start + low,
                        self.sample_pulls + k * block + low, self.sample_pulls + j * block + low,
                        &loss,
                    )
        return loss

    # Products: by BLAS, or by tiles where they are skinny

    cdef inline int product(
        self, Py_ssize_t m, Py_ssize_t n, Py_ssize_t depth, const double* a, Py_ssize_t a_row,
        const double* b, Py_ssize_t b_row, double* c, Py_ssize_t c_row,
    ) except -1 nogil:
        """C (m x n) = A B. The rows of B and C have room for whole vectors."""
        if self.use_tiles and min(m, n) <= SKINNY:
            tiled_product(m, n, Operands(depth, a, a_row, 1, b, b_row, c, c_row, 1, False, False))
        else:
            gemm(False, False, m, n, depth, a, a_row, b, b_row, 0., c, c_row)
        return self.spend(2. * m * n * depth)

    cdef inline int dots(
        self, Py_ssize_t m, Py_ssize_t n, Py_ssize_t depth, const double* a, Py_ssize_t a_row,
        const double* b, Py_ssize_t b_row, bint keep, double* c, Py_ssize_t c_row,
    ) except -1 nogil:
        """C (m x n) = A B', plus C if kept."""
        if self.use_tiles and m <= SKINNY:
            tiled_dots(m, n, Operands(depth, a, a_row, 1, b, b_row, c, c_row, 1, keep, False))
        else:
            gemm(False, True, m, n, depth, a, a_row, b, b_row, <double>keep, c, c_row)
        return self.spend(2. * m * n * depth)

    cdef int add_gram(
        self, Py_ssize_t n, Py_ssize_t depth, const double* features, double* c, Py_ssize_t c_row,
    ) except -1 nogil:
        """The upper triangle of C += the products of n rows of features over `depth` samples."""
        cdef bint tiled = self.use_tiles and n <= SKINNY
        cdef Py_ssize_t part = 1024 if tiled else max(<Py_ssize_t>(FLOPS_PER_POLL / n / n), 128)
        cdef Py_ssize_t count
        while depth > 0:
            count = min(depth, part)
            if tiled:
                tiled_dots(n, n, Operands(count, features, self.stride, 1, features, self.stride,
                                          c, c_row, 1, True, True))
            else:
                add_syrk(n, count, features, self.stride, c, c_row)
            self.spend(<double>n * n * count)
            features += count
            depth -= count
        return 0

    cdef inline int spend(self, double flops) except -1 nogil:
        self.unpolled_flops += flops
        if self.unpolled_flops > FLOPS_PER_POLL:
            self.unpolled_flops = 0
            with gil:
                self.poll()
        return 0


cdef inline double* take(double* base, Py_ssize_t* used, Py_ssize_t values) noexcept:
    cdef Py_ssize_t start = used[0]
    used[0] += whole_vectors(values)
    return base + start if base != NULL else NULL


def run(list problems not None, double[:, ::1] objectives, double tol):
    """Advance each problem until its row of `objectives` is full or the fall is within `tol`.

    Small problems come in batches, because threads that pass the GIL for each one only wait.
    """
    cdef Py_ssize_t count = len(problems), i
    cdef size_t[::1] addresses = np.empty(count, np.uintp)
    for i in range(count):
        addresses[i] = <size_t><PyObject*><HoKashyap?>problems[i]
    with nogil:
        for i in range(count):
            (<HoKashyap><PyObject*>addresses[i]).iterate(
                &objectives[i, 0], objectives.shape[1], tol)


cdef vectorised add_duels(
    Py_ssize_t n, const double* scores, const unsigned char* present, double* wins, double* sums,
) noexcept nogil:
    """Class 0 of n against each later class j, which wins if scores[j - 1] is positive."""
    cdef Py_ssize_t j
    cdef double score, counts, won, own_wins = 0, own_sum = 0
    for j in range(1, n):
        counts = present[j]
        score = counts * scores[j - 1]
        won = 1. if score > 0 else 0.
        wins[j] += won
        sums[j] += score
        own_wins += counts - won
        own_sum -= score
    wins[0] += own_wins
    sums[0] += own_sum


def count_votes(
    const double[:, ::1] pair_scores, const unsigned char[::1] present, double[:, ::1] totals,
):
    """Score each class by its one-vs-one wins, with summed scores to break ties."""
    cdef Py_ssize_t n_classes = present.shape[0], sample, i, pair
    cdef double[::1] sums = np.empty(n_classes)
    if pair_scores.shape[1] != n_classes * (n_classes - 1) // 2:
        raise ValueError("the scores do not match the pairs of classes")
    with nogil:
        for sample in range(pair_scores.shape[0]):
            pair = 0
            for i in range(n_classes):
                totals[sample, i], sums[i] = 0 if present[i] else -1, 0
            for i in range(n_classes):
                if present[i] and i + 1 < n_classes:
                    add_duels(n_classes - i, &pair_scores[sample, pair], &present[i],
                              &totals[sample, i], &sums[i])
                pair += n_classes - i - 1
                totals[sample, i] += sums[i] / (3 * (fabs(sums[i]) + 1))
