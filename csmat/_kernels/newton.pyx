"""Newton's method for the multi-class squared hinge, on rows held in memory.

    J = sum_ij w_ij max(0, 1 - g_y + g_j)^2 + alpha sum_k |W_k|^2

Only differences of scores count and the optimum has sum_k W_k = 0, so the unknowns are
V_k = W_k - W_last for K - 1 classes. A row ends in a 1, whose weight is the free intercept.
"""

import numpy as np

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from ._blas cimport cholesky, cholesky_solve, gemm
from ._hinge cimport add_pulls, excess
from ._simd cimport vectorised

cdef enum:
    GATHER = 128  # rows multiplied at once into the Hessian
    LINE_STEPS = 40  # of a line search at most

cdef double FLAT_SLOPE = 1e-3  # of the slope at the start: a closer minimum saves no Newton step


cdef vectorised to_differences(
    double* scores, const Py_ssize_t* labels, Py_ssize_t n_classes, Py_ssize_t n, double margin,
    double* own,
) noexcept nogil:
    """scores[j, i] <- margin - g_y + g_j, where the last class scores zero."""
    cdef Py_ssize_t i, j
    memset(scores + (n_classes - 1) * n, 0, n * sizeof(double))
    for i in range(n):
        own[i] = margin - scores[labels[i] * n + i]
    for j in range(n_classes):
        for i in range(n):
            scores[j * n + i] += own[i]


cdef vectorised pull_pairs(
    const double* slack, const double* weights, const Py_ssize_t* labels, Py_ssize_t n_classes,
    Py_ssize_t n, double* pulls, double* own, double* loss,
) noexcept nogil:
    """Set `pulls`, (K, n), to half the derivatives of the loss by the scores."""
    cdef Py_ssize_t i, k
    memset(own, 0, n * sizeof(double))
    for k in range(n_classes):
        loss[0] += add_pulls(slack + k * n, weights + k * n, n, pulls + k * n, own).loss
    for i in range(n):
        pulls[labels[i] * n + i] = -own[i]


cdef vectorised along_line(
    const double* slack, const double* rate, const double* weights, Py_ssize_t size, double step,
    double* slope, double* curvature,
) noexcept nogil:
    """Half the loss's first two derivatives at `step`."""
    cdef Py_ssize_t i
    cdef double first = 0, second = 0, over, weight
    for i in range(size):
        weight = weights[i]
        over = excess(slack[i] + step * rate[i], weight)
        weight = weight * rate[i] if over > 0 else 0
        first += weight * over
        second += weight * rate[i]
    slope[0], curvature[0] = first, second


cdef vectorised add_scaled(
    double* x, const double* y, double factor, Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        x[i] += factor * y[i]


def pulls_at(
    double[:, ::1] scores, const Py_ssize_t[::1] labels, const double[:, ::1] pair_weights,
):
    """The loss, and half its derivatives by the (K, n) scores, of which the last class's are zero.

    Overwrites `scores`.
    """
    cdef Py_ssize_t n_classes = scores.shape[0], n = scores.shape[1]
    cdef double[:, ::1] pulls = np.empty((n_classes, n))
    cdef double[::1] own = np.empty(n)
    cdef double loss = 0
    to_differences(&scores[0, 0], &labels[0], n_classes, n, 1, &own[0])
    pull_pairs(&scores[0, 0], &pair_weights[0, 0], &labels[0], n_classes, n, &pulls[0, 0], &own[0],
               &loss)
    return loss, np.asarray(pulls)


cdef class Newton:
    """`rows` is (n, p), `pair_weights` (K, n), and `unknowns` (K - 1, p) is updated in place.

    `factor_with_ridge` is that of the solvers, for a Hessian that rounding has left indefinite.
    """

    cdef const double[:, ::1] rows, pair_weights
    cdef const Py_ssize_t[::1] labels
    cdef double[:, ::1] unknowns, slack, rate, hessian, factor, gradient, step, gathered, block
    cdef double[::1] own
    cdef unsigned char[:, ::1] active
    cdef Py_ssize_t[::1] changed, bucketed, ends
    cdef Py_ssize_t n, p, n_classes, order
    cdef double alpha, mass, last_step
    cdef bint factorised, damped
    cdef object factor_with_ridge

    def __init__(self, rows, labels, pair_weights, double alpha, unknowns, factor_with_ridge):
        self.rows, self.labels, self.pair_weights = rows, labels, pair_weights
        self.alpha, self.unknowns, self.factor_with_ridge = alpha, unknowns, factor_with_ridge
        self.n, self.p, self.n_classes = len(rows), rows.shape[1], len(pair_weights)
        self.order = (self.n_classes - 1) * self.p
        self.slack, self.rate = np.empty((2, self.n_classes, self.n))
        self.hessian, self.factor = np.zeros((2, self.order, self.order))
        self.gradient, self.step = np.empty((2, self.n_classes - 1, self.p))
        self.gathered, self.block = np.empty((2 * GATHER, self.p)), np.empty((self.p, self.p))
        self.own = np.empty(self.n)
        self.active = np.zeros((self.n_classes, self.n), np.uint8)
        self.changed, self.bucketed = np.empty((2, self.n), np.intp)
        self.ends = np.empty(self.n_classes + 1, np.intp)
        with nogil:
            self.score(self.unknowns, self.slack, 1)

    def curvature(self):
        """The Cholesky factor of half the Hessian at the starting point."""
        with nogil:
            self.update_hessian()
            self.factorise()
        return np.asarray(self.factor)

    def run(self, double[::1] objectives, double tol):
        """Step until `objectives` is full or the optimum is reached: (steps, converged).

        The optimum is reached when a full step leaves the active pairs as they were, or when
        the next one promises at most `tol` of the objective.
        """
        cdef Py_ssize_t steps = 0, changes
        cdef bint converged = False
        cdef double objective
        with nogil:
            while True:
                objective = self.differentiate()
                if steps:
                    objectives[steps - 1] = objective
                changes = self.update_hessian()
                converged = changes == 0 and fabs(self.last_step - 1) < 1e-7
                if converged or steps == objectives.shape[0]:
                    break
                if changes or not self.factorised:
                    self.factorise()
                if self.take_step() <= tol * objective:
                    objectives[steps] = self.differentiate()
                    steps, converged = steps + 1, True
                    break
                steps += 1
        return steps, converged

    cdef void score(self, double[:, ::1] v, double[:, ::1] out, double margin) noexcept nogil:
        gemm(False, True, self.n_classes - 1, self.n, self.p, &v[0, 0], self.p,
             &self.rows[0, 0], self.p, 0., &out[0, 0], self.n)
        to_differences(&out[0, 0], &self.labels[0], self.n_classes, self.n, margin, &self.own[0])

    cdef double penalty(self, double[:, ::1] a, double[:, ::1] b) noexcept nogil:
        """alpha times the inner product of the W that `a` and `b` stand for."""
        cdef Py_ssize_t j, k
        cdef double total = 0, sum_a, sum_b
        for j in range(self.p - 1):
            sum_a = sum_b = 0
            for k in range(self.n_classes - 1):
                total += a[k, j] * b[k, j]
                sum_a += a[k, j]
                sum_b += b[k, j]
            total -= sum_a * sum_b / self.n_classes
        return self.alpha * total

    cdef double differentiate(self) noexcept nogil:
        """Set half the gradient, and return the objective."""
        cdef Py_ssize_t n = self.n, j, k
        cdef double loss = 0, mean
        cdef double* pulls = &self.rate[0, 0]
        pull_pairs(&self.slack[0, 0], &self.pair_weights[0, 0], &self.labels[0], self.n_classes, n,
                   pulls, &self.own[0], &loss)
        gemm(False, False, self.n_classes - 1, self.p, n, pulls, n, &self.rows[0, 0], self.p,
             0., &self.gradient[0, 0], self.p)
        for j in range(self.p - 1):
            mean = 0
            for k in range(self.n_classes - 1):
                mean += self.unknowns[k, j] / self.n_classes
            for k in range(self.n_classes - 1):
                self.gradient[k, j] += self.alpha * (self.unknowns[k, j] - mean)
        return loss + self.penalty(self.unknowns, self.unknowns)

    cdef Py_ssize_t update_hessian(self) noexcept nogil:
        """Add the pairs that became active and remove those that ceased. Returns how many."""
        cdef Py_ssize_t total = 0, count, i, j, k, first
        cdef bint now
        for j in range(self.n_classes):
            count = 0
            for i in range(self.n):
                now = excess(self.slack[j, i], self.pair_weights[j, i]) > 0
                self.changed[count] = i
                count += now != self.active[j, i]
                self.active[j, i] = now
            total += count
            # A counting sort by class: the pairs (class k, j) share their blocks of the Hessian.
            memset(&self.ends[0], 0, (self.n_classes + 1) * sizeof(Py_ssize_t))
            for i in range(count):
                self.ends[self.labels[self.changed[i]] + 1] += 1
            for k in range(self.n_classes):
                self.ends[k + 1] += self.ends[k]
            for i in range(count):
                k = self.labels[self.changed[i]]
                self.bucketed[self.ends[k]] = self.changed[i]
                self.ends[k] += 1
            first = 0
            for k in range(self.n_classes):
                if self.ends[k] > first:
                    self.add_pairs(k, j, first, self.ends[k])
                first = self.ends[k]
        return total

    cdef void add_pairs(
        self, Py_ssize_t k, Py_ssize_t j, Py_ssize_t first, Py_ssize_t end,
    ) noexcept nogil:
        cdef Py_ssize_t p = self.p, start = first, count, i, row, a
        cdef double weight
        while start < end:
            count = min(<Py_ssize_t>GATHER, end - start)
            for i in range(count):
                row = self.bucketed[start + i]
                weight = self.pair_weights[j, row] * (1 if self.active[j, row] else -1)
                self.mass += fabs(weight)
                for a in range(p):
                    self.gathered[i, a] = self.rows[row, a]
                    self.gathered[GATHER + i, a] = weight * self.rows[row, a]
            gemm(True, False, p, p, count, &self.gathered[0, 0], p, &self.gathered[GATHER, 0], p,
                 <double>(start > first), &self.block[0, 0], p)
            start += count
        self.add_block(k, k, 1)
        self.add_block(j, j, 1)
        self.add_block(min(j, k), max(j, k), -1)

    cdef void add_block(self, Py_ssize_t k, Py_ssize_t j, double sign) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.p if j < self.n_classes - 1 else 0):
            add_scaled(&self.hessian[k * self.p + a, j * self.p], &self.block[a, 0], sign, self.p)

    cdef void set_curvature(self) noexcept nogil:
        """Put half the Hessian of the loss and the penalty into `factor`."""
        cdef Py_ssize_t p = self.p, j, k, a
        memcpy(&self.factor[0, 0], &self.hessian[0, 0], self.order**2 * sizeof(double))
        for k in range(self.n_classes - 1):
            for a in range(p - 1):
                self.factor[k * p + a, k * p + a] += self.alpha
                for j in range(k, self.n_classes - 1):
                    self.factor[k * p + a, j * p + a] -= self.alpha / self.n_classes
            # An intercept without active pairs has no curvature at all.
            self.factor[k * p + p - 1, k * p + p - 1] += 1e-14 * (self.mass + self.alpha)

    cdef int factorise(self) except -1 nogil:
        """Factor the Hessian. A ridge slows the steps down, but does not move the optimum."""
        self.set_curvature()
        self.factorised, self.damped = True, not cholesky(self.order, &self.factor[0, 0])
        if self.damped:
            self.set_curvature()
            with gil:
                self.factor = self.factor_with_ridge(np.asarray(self.factor), 1e-15 * self.mass)[0]
        return 0

    cdef double take_step(self) noexcept nogil:
        """Move to the minimum along the Newton direction. Returns the fall that it promised."""
        cdef Py_ssize_t size = self.n_classes * self.n, i, _attempt
        cdef double* step = &self.step[0, 0]
        cdef double* gradient = &self.gradient[0, 0]
        cdef double promise = 0, t = 1, low = 0, high = 1e300, slope, curvature, linear, quadratic
        for i in range(self.order):
            step[i] = -gradient[i]
        cholesky_solve(self.order, &self.factor[0, 0], 1, step)
        for i in range(self.order):
            promise -= step[i] * gradient[i]
        self.score(self.step, self.rate, 0)
        linear = self.penalty(self.unknowns, self.step)
        quadratic = self.penalty(self.step, self.step)
        # The slope is piecewise linear and rising: bracketed Newton steps find its root.
        for _attempt in range(LINE_STEPS):
            along_line(&self.slack[0, 0], &self.rate[0, 0], &self.pair_weights[0, 0], size, t,
                       &slope, &curvature)
            slope, curvature = slope + linear + t * quadratic, curvature + quadratic
            if fabs(slope) <= FLAT_SLOPE * promise or curvature <= 0:
                break
            low, high = (t, high) if slope < 0 else (low, t)
            t -= slope / curvature
            if not low < t < high:
                t = (low + high) / 2 if high < 1e300 else low
        add_scaled(&self.unknowns[0, 0], step, t, self.order)
        add_scaled(&self.slack[0, 0], &self.rate[0, 0], t, size)
        self.last_step = 0 if self.damped else t
        return promise
