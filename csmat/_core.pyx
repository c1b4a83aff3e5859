"""The Ho-Kashyap iteration of docs/method.md: the weighted solves and the margin update.

`_kernels/design.pyx` supplies the products with the samples, and states the conventions. Like the
samples, every score, margin and residual here is stored times the root of its weight.
"""

import numpy as np

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from ._kernels._blas cimport cholesky_norm, cholesky_rows, cholesky_solve
from ._kernels._simd cimport vectorised
from ._kernels.design cimport Arrays, Design, Side

cdef enum:
    TINY_ORDER = 16     # up to here, calling BLAS costs more than substituting
    LARGE_ORDER = 2048  # above it, a matrix is factored in panels, between which Ctrl-C can act
    PANEL = 128         # rows


# Steps 1 and 3: the weighted least-squares solves

cdef vectorised substitute(Py_ssize_t n, const double* r, double* x) noexcept nogil:
    """Overwrite x with its solution under R'R, for a tiny order."""
    cdef Py_ssize_t i, j
    cdef double[TINY_ORDER] inverse
    cdef double value
    for i in range(n):
        inverse[i] = 1 / r[i * n + i]
    for i in range(n):
        value = x[i] = x[i] * inverse[i]
        for j in range(i + 1, n):
            x[j] -= value * r[i * n + j]
    for i in range(n - 1, -1, -1):
        value = x[i] = x[i] * inverse[i]
        for j in range(i):
            x[j] -= value * r[j * n + i]


@cython.final
cdef class LeastSquares(Arrays):
    """With the margins and one side's factors fixed, the other side's and the intercepts."""

    cdef Design design
    cdef double* factor      # of the latest normal matrix
    cdef double* unknowns    # (M, n_free + 1): each free factor, then its intercept
    cdef double* change
    cdef double* intercepts
    cdef double covariance   # of the latest solution's scores with the targets

    def __cinit__(self, Design design):
        cdef Py_ssize_t order = design.n_scores * (max(design.d1, design.d2) + 1)
        self.design, self.factor = design, self.zeros(order * order)
        self.unknowns, self.change = self.zeros(order), self.zeros(order)
        self.intercepts = self.zeros(design.n_scores)

    cdef int factorise(self, const Side* side) except -1 nogil:
        """Assemble the normal matrix, add the penalty and take its Cholesky factor."""
        cdef Py_ssize_t m = self.design.n_scores, p = side.n_free + 1, order = m * p, k, j, b
        cdef Py_ssize_t row = 0, count
        cdef double* normal = self.factor
        memset(normal, 0, order * order * sizeof(double))
        self.design.add_normal_matrix(side, normal)
        for k in range(m):
            for b in range(p - 1):
                normal[(k * p + b) * (order + 1)] += side.penalty
            # Only differences of several intercepts matter; this term makes them sum to zero.
            for j in range(k, m if m > 1 else 0):
                normal[(k * p + p - 1) * order + j * p + p - 1] += self.design.total_weight / m
        while row < order:
            count = order - row if order - row <= LARGE_ORDER else PANEL
            if not cholesky_rows(order, normal, row, count):
                with gil:
                    raise np.linalg.LinAlgError("the normal matrix is not positive definite")
            self.design.spend(<double>count * (order - row) * (order - row))
            row += count
        return 0

    cdef void solve(self, Side* side) noexcept nogil:
        """Replace the free factors and the intercepts, and keep their `change`."""
        cdef Py_ssize_t m = self.design.n_scores, p = side.n_free + 1, order = m * p, k, b
        cdef double* x = self.unknowns
        cdef double* change = self.change
        cdef double covariance = 0
        self.design.right_hand_side(side, x)
        memcpy(change, x, order * sizeof(double))
        if order <= TINY_ORDER:
            substitute(order, self.factor, x)
        else:
            cholesky_solve(order, self.factor, 1, x)
        for k in range(m):
            for b in range(k * p, k * p + p - 1):
                covariance += x[b] * change[b]
                change[b] = x[b] - side.free[b]
                side.free[b] = x[b]
            b = k * p + p - 1
            change[b] = x[b] - self.intercepts[k]
            self.intercepts[k] = x[b]
        self.covariance = covariance / (self.design.total_weight * (self.design.n_classes - 1))

    cdef double fall(self, const Side* side) noexcept nogil:
        """By how much `solve` lowered the objective: its change's norm under the normal matrix.

        That saves a pass over the samples and does not cancel.
        """
        return cholesky_norm(self.design.n_scores * (side.n_free + 1), self.factor, self.change)


# Step 2: the margin update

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


@cython.final
cdef class Margins(Arrays):
    """Each sample's margin against each other class, updated a block of samples at a time."""

    cdef Design design
    cdef double* targets  # (K - 1, n): 1 + b
    cdef double* scores   # (K, block); with two classes, row 0 stays zero
    cdef double* pulls    # (K, block): each score's signed sum of targets

    def __cinit__(self, Design design):
        self.design, self.targets = design, self.zeros((design.n_classes - 1) * design.n)
        self.scores = self.zeros(design.n_classes * design.block)
        self.pulls = self.zeros(design.n_classes * design.block)

    cdef int start(self, double b0) except -1 nogil:
        """Set every margin to b0, and hand the design those targets."""
        cdef Py_ssize_t n = self.design.n, start = 0, count, i, j
        cdef const double* roots
        while start < n:
            count, roots = min(self.design.block, n - start), self.design.roots(start)
            for j in range(self.design.n_classes - 1):
                for i in range(count):
                    self.targets[j * n + start + i] = roots[i] * (1 + b0)
            self.update_block(start, count, 0)
            start += count
        return 0

    cdef double update(self, double rho) except? -1 nogil:
        """Raise the margins under the design's model. Returns the loss that remains."""
        cdef Py_ssize_t start = 0, count
        cdef double loss = 0
        while start < self.design.n:
            count = min(self.design.block, self.design.n - start)
            self.design.score(start, count, self.scores + self.first_score())
            loss += self.update_block(start, count, rho)
            start += count
        return loss

    cdef double update_block(self, Py_ssize_t start, Py_ssize_t count, double rho) except? -1 nogil:
        cdef Py_ssize_t block = self.design.block, low, high, own, other, k, j
        cdef double loss = 0
        for k in range(self.design.n_classes):
            low = max(self.design.starts[k] - start, 0)
            high = min(self.design.starts[k + 1] - start, count)
            if low >= high:
                continue
            own = k * block + low
            memset(self.pulls + own, 0, (high - low) * sizeof(double))
            for j in range(self.design.n_classes):
                if j != k:
                    other = j * block + low
                    update_margins(
                        high - low, self.scores + own, self.scores + other, rho,
                        self.targets + (j - (j > k)) * self.design.n + start + low,
                        self.pulls + own, self.pulls + other, &loss,
                    )
        self.design.set_targets(start, count, self.pulls + self.first_score())
        return loss

    cdef inline Py_ssize_t first_score(self) noexcept nogil:
        """Where the M scores begin among the K rows of a block."""
        return (self.design.n_classes - self.design.n_scores) * self.design.block


# Step 4: the objective, and the loop

cdef double penalty(const Side* side, Py_ssize_t n_scores) noexcept nogil:
    cdef Py_ssize_t p = side.n_free + 1, k, b
    cdef double total = 0
    for k in range(n_scores):
        for b in range(k * p, k * p + p - 1):
            total += side.free[b] * side.free[b]
    return side.penalty * total


@cython.final
cdef class HoKashyap(Arrays):
    """One problem of the published family, advanced by `run`.

    `u` is (M, d1) and starts the iteration. A `row_penalty` of zero keeps it fixed, as in MHKS.
    """

    cdef readonly Py_ssize_t steps  # of the latest run
    cdef readonly bint converged
    cdef readonly double signal  # the scores' covariance with the targets: zero after a collapse
    cdef Design design
    cdef LeastSquares least_squares
    cdef Margins margins
    cdef Side rows, columns
    cdef double rho, b0, objective
    cdef bint started

    def __cinit__(
        self, Design design not None, const double[:, :] u,
        double row_penalty, double column_penalty, double rho, double b0,
    ):
        cdef Py_ssize_t m = design.n_scores, d1 = design.d1, d2 = design.d2, k, a
        cdef double* row_factors = self.zeros(m * (d1 + 1))
        cdef double* column_factors = self.zeros(m * (d2 + 1))
        for k in range(m):
            for a in range(d1):
                row_factors[k * (d1 + 1) + a] = u[k, a]
            row_factors[k * (d1 + 1) + d1] = column_factors[k * (d2 + 1) + d2] = 1
        self.rows = Side(d1, d2, d2, 1, row_factors, column_factors, row_penalty, True)
        self.columns = Side(d2, d1, 1, d2, column_factors, row_factors, column_penalty, False)
        self.design, self.rho, self.b0 = design, rho, b0
        self.least_squares, self.margins = LeastSquares(design), Margins(design)

    def write_solution(self, double[:, ::1] out):
        """Fill each row of `out` with one score's row factor, column factor and intercept."""
        cdef Py_ssize_t d1 = self.design.d1, d2 = self.design.d2, k
        for k in range(self.design.n_scores):
            memcpy(&out[k, 0], self.rows.free + k * (d1 + 1), d1 * sizeof(double))
            memcpy(&out[k, d1], self.columns.free + k * (d2 + 1), d2 * sizeof(double))
            out[k, d1 + d2] = self.least_squares.intercepts[k]

    cdef double step(self) except? -1 nogil:
        """Steps 1 to 3. Returns the objective."""
        cdef bint bilinear = self.rows.penalty > 0
        cdef Py_ssize_t m = self.design.n_scores
        cdef double objective
        if bilinear or not self.started:
            self.least_squares.factorise(&self.columns)
        self.least_squares.solve(&self.columns)
        self.signal = fabs(self.least_squares.covariance)

        self.design.set_model(&self.columns, self.least_squares.unknowns)
        objective = self.margins.update(self.rho)
        objective += penalty(&self.rows, m) + penalty(&self.columns, m)

        if bilinear:
            self.least_squares.factorise(&self.rows)
            self.least_squares.solve(&self.rows)
            objective -= self.least_squares.fall(&self.rows)
        return objective

    cdef int iterate(self, double* objectives, Py_ssize_t most, double tol) except -1 nogil:
        cdef double objective
        if not self.started:
            self.design.load()
            self.margins.start(self.b0)
        self.steps = 0
        while self.steps < most and not self.converged:
            objective = objectives[self.steps] = self.step()
            self.converged = self.started and self.objective - objective <= tol * self.objective
            self.objective, self.started = objective, True
            self.steps += 1
        return 0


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
