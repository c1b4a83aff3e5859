"""The Ho-Kashyap iteration: weighted least-squares solves and the margin update.

There are M scores g_k = u_k' A v_k + c_k. With three or more classes M = K. With two, M = 1:
class 0 scores zero, so g_y - g_k is the two-class methods' phi * g.

Every sample, margin and residual is stored times the root of its weight, so that no loop below
sees a weight. A factor is stored with a trailing 1, and a sample acts as diag(A, 1): the last
unknown of each solve is then the intercept.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from ._blas cimport cholesky, cholesky_norm, cholesky_solve, gemm, syrk
from ._simd cimport vectorised

cdef enum:
    BLOCK_VALUES = 32768  # a block of samples stays in the L2 cache between its two products


cdef struct Side:
    # One half-step: solve for the `free` factors while the `fixed` ones stay.
    Py_ssize_t n_free, n_fixed
    Py_ssize_t free_step, fixed_step  # where entry (free, fixed) is in a flattened sample
    double* free                      # (M, n_free + 1)
    double* fixed                     # (M, n_fixed + 1)
    double* moments                   # (groups, fixed, fixed, free, free), or NULL
    double penalty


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


cdef class HoKashyap:
    """One problem of the published family, advanced by `run`.

    `rows` picks the problem's samples, class by class; class k has rows[starts[k]:starts[k + 1]].
    `u` is (M, d1) and starts the iteration. A `row_penalty` of zero keeps it fixed, as in MHKS.
    """

    cdef readonly double signal
    cdef Py_ssize_t n, d1, d2, size, n_classes, n_scores, block
    cdef const Py_ssize_t[::1] starts
    cdef double[:, ::1] columns   # (d1 d2 + 1, n): the samples, then the constant feature
    cdef double[:, ::1] targets   # (K - 1, n): 1 + b against each other class
    cdef double[:, ::1] pulls     # (M, d1 d2 + 1): the right-hand side before projection
    cdef double[:, ::1] u, v, weights, scores, block_pulls
    cdef double[::1] intercepts, normal, solution, change, projected, strip, moments
    cdef Side row_side, column_side
    cdef double rho, total_weight, objective
    cdef bint started

    def __init__(
        self, const double[:, :, ::1] samples, const Py_ssize_t[::1] rows,
        const Py_ssize_t[::1] starts, const double[::1] sample_weights, u,
        double row_penalty, double column_penalty, double rho, double b0, bint use_moments,
    ):
        cdef Py_ssize_t n = rows.shape[0], d1 = samples.shape[1], d2 = samples.shape[2]
        cdef Py_ssize_t m = len(u), longest = max(d1, d2) + 1, padded = (d1 + 1) * (d2 + 1)
        cdef Py_ssize_t groups = 1 if m == 1 else m + 1
        self.n, self.d1, self.d2, self.size = n, d1, d2, d1 * d2 + 1
        self.n_classes, self.n_scores, self.starts, self.rho = starts.shape[0] - 1, m, starts, rho
        self.block = min(n, max(BLOCK_VALUES // (self.size + 2 * m), 128))
        self.columns = np.empty((self.size, n))
        self.targets = np.empty((self.n_classes - 1, n))
        self.pulls = np.zeros((m, self.size))
        self.weights = np.zeros((m, self.size))
        self.scores = np.zeros((self.n_classes, self.block))
        self.block_pulls = np.empty((self.n_classes, self.block))
        factors = np.ones((m, d1 + 1))
        factors[:, :d1] = u
        self.u, self.v = factors, np.ones((m, d2 + 1))
        self.intercepts = np.empty(m)
        self.normal = np.empty((m * longest) ** 2)
        self.solution, self.change = np.empty(m * longest), np.empty(m * longest)
        self.strip = np.empty(m * longest * longest if m > 1 else 1)
        self.projected = np.empty(m * longest * padded + self.size ** 2 if use_moments
                                  else m * longest * n)
        self.row_side = Side(d1, d2, d2, 1, &self.u[0, 0], &self.v[0, 0], NULL, row_penalty)
        self.column_side = Side(d2, d1, 1, d2, &self.v[0, 0], &self.u[0, 0], NULL, column_penalty)
        if use_moments:
            self.moments = np.zeros(2 * groups * padded * padded)
            self.row_side.moments = &self.moments[0]
            self.column_side.moments = &self.moments[groups * padded * padded]
        with nogil:
            self.gather(&samples[0, 0, 0], &rows[0], &sample_weights[0], b0)
            if use_moments:
                self.take_moments()
            self.sweep(0)

    def result(self):
        """The row factors, column factors and intercepts."""
        return (np.asarray(self.u)[:, :self.d1], np.asarray(self.v)[:, :self.d2],
                np.asarray(self.intercepts))

    def run(self, double[::1] objectives, double tol):
        """Iterate until `objectives` is full or the fall is within `tol`: (steps, converged)."""
        cdef Py_ssize_t steps = 0
        cdef bint converged = False, definite = True, bilinear = self.row_side.penalty > 0
        cdef double objective
        with nogil:
            while steps < objectives.shape[0] and not converged:
                if bilinear or not self.started:
                    definite = self.factorise(&self.column_side)
                    if not definite:
                        break
                self.solve(&self.column_side)
                self.multiply_factors()
                objective = self.sweep(self.rho)
                objective += self.penalty(&self.row_side) + self.penalty(&self.column_side)
                if bilinear:
                    definite = self.factorise(&self.row_side)
                    if not definite:
                        break
                    objective -= self.solve(&self.row_side)
                converged = self.started and self.objective - objective <= tol * self.objective
                self.objective, self.started = objective, True
                objectives[steps] = objective
                steps += 1
            self.measure_signal()
        if not definite:
            raise np.linalg.LinAlgError("the normal matrix is not positive definite")
        return steps, converged

    cdef void gather(
        self, const double* samples, const Py_ssize_t* rows, const double* weights, double b0,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, tile, values = self.size - 1
        cdef double* roots = &self.columns[values, 0]
        for i in range(self.n):
            roots[i] = sqrt(weights[rows[i]])
            self.total_weight += weights[rows[i]]
        for j in range(self.n_classes - 1):
            for i in range(self.n):
                self.targets[j, i] = roots[i] * (1 + b0)
        for tile in range((self.n + 15) // 16):
            for j in range(values):
                for i in range(16 * tile, min(16 * tile + 16, self.n)):
                    self.columns[j, i] = roots[i] * samples[rows[i] * values + j]

    cdef void take_moments(self) noexcept nogil:
        """Second moments of all samples (group 0) and, with K > 2, of each class (group k + 1)."""
        cdef Py_ssize_t k
        cdef double* gram = &self.projected[0]
        for k in range(self.n_classes):
            syrk(self.size, self.starts[k + 1] - self.starts[k],
                 &self.columns[0, self.starts[k]], self.n, gram, self.size)
            self.add_moments(&self.row_side, gram, k + 1)
            self.add_moments(&self.column_side, gram, k + 1)

    cdef void add_moments(self, Side* side, double* gram, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, a, b, c, e, left, right, at
        cdef double* own = side.moments + group * p * p * q * q
        cdef double moment
        for a in range(q):
            for c in range(q):
                for e in range(p):
                    right = self.position(side, e, c)
                    if right < 0:
                        continue
                    at = ((a * q + c) * p + e) * p
                    for b in range(p):
                        left = self.position(side, b, a)
                        if left >= 0:
                            moment = gram[min(left, right) * self.size + max(left, right)]
                            side.moments[at + b] += moment
                            if self.n_scores > 1:
                                own[at + b] = moment

    cdef inline Py_ssize_t position(
        self, Side* side, Py_ssize_t free, Py_ssize_t fixed,
    ) noexcept nogil:
        """Where an entry of diag(A, 1) is among `columns`, or -1 for its zeros."""
        if free < side.n_free and fixed < side.n_fixed:
            return free * side.free_step + fixed * side.fixed_step
        return self.size - 1 if free == side.n_free and fixed == side.n_fixed else -1

    cdef bint factorise(self, Side* side) noexcept nogil:
        """Assemble and factor the normal matrix of one half-step."""
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, order = m * p, k, j, b
        cdef double* normal = &self.normal[0]
        if m > 1:
            memset(normal, 0, order * order * sizeof(double))
        if side.moments != NULL:
            self.assemble_from_moments(side)
        else:
            self.assemble_from_samples(side)
        for k in range(m):
            for b in range(p - 1):
                normal[(k * p + b) * (order + 1)] += side.penalty
            if m > 1:
                # Only differences of intercepts matter; this term makes them sum to zero.
                for j in range(k, m):
                    normal[(k * p + p - 1) * order + j * p + p - 1] += self.total_weight / m
        return cholesky(order, normal)

    cdef void assemble_from_samples(self, Side* side) noexcept nogil:
        cdef Py_ssize_t m = self.n_scores, n = self.n, p = side.n_free + 1, q = side.n_fixed + 1
        cdef Py_ssize_t k, b, first
        cdef double* z = &self.projected[0]  # (M, p, n): each sample times each fixed factor
        cdef double* columns = &self.columns[0, 0]
        if side.free_step == 1 and side.fixed_step == p - 1:
            gemm(False, False, m, (p - 1) * n, q - 1, side.fixed, q, columns, (p - 1) * n,
                 0., z, p * n)
        else:
            for b in range(p - 1):
                gemm(False, False, m, n, q - 1, side.fixed, q, columns + b * (q - 1) * n, n,
                     0., z + b * n, p * n)
        for k in range(m):
            memcpy(z + (k * p + p - 1) * n, &self.columns[self.size - 1, 0], n * sizeof(double))
            syrk(p, n, z + k * p * n, n, &self.normal[k * p * (m * p + 1)], m * p)
        for k in range(m if m > 1 else 0):
            first = self.starts[k]
            gemm(False, True, m * p, p, self.starts[k + 1] - first, z + first, n,
                 z + k * p * n + first, n, 0., &self.strip[0], p)
            self.add_class(k, p)

    cdef void assemble_from_moments(self, Side* side) noexcept nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k, b
        cdef Py_ssize_t width = q * p * p
        cdef double* half = &self.projected[0]  # moments times one fixed factor
        cdef double* block = &self.strip[0] if m > 1 else &self.normal[0]
        gemm(False, False, m, width, q, side.fixed, q, side.moments, width, 0., half, width)
        for k in range(m):
            gemm(False, False, 1, p * p, q, side.fixed + k * q, q, half + k * width, p * p,
                 0., block, p * p)
            for b in range(p if m > 1 else 0):
                memcpy(&self.normal[(k * p + b) * m * p + k * p], block + b * p,
                       p * sizeof(double))
        for k in range(m if m > 1 else 0):
            gemm(False, False, 1, width, q, side.fixed + k * q, q,
                 side.moments + (k + 1) * q * width, width, 0., half, width)
            gemm(False, False, m, p * p, q, side.fixed, q, half, p * p, 0., block, p * p)
            self.add_class(k, p)

    cdef void add_class(self, Py_ssize_t k, Py_ssize_t p) noexcept nogil:
        """Add class k's part, given strip[j] = the sum of z_j z_k' over its samples."""
        cdef Py_ssize_t order = self.n_scores * p, j, a, b
        cdef double* normal = &self.normal[0]
        cdef double* strip = &self.strip[0]
        cdef double factor
        for j in range(k + 1):
            # A sample meets its own score K - 1 times, of which the diagonal already holds one.
            factor = self.n_classes - 2 if j == k else -1
            for a in range(j * p, j * p + p):
                for b in range(p):
                    normal[a * order + k * p + b] += factor * strip[a * p + b]
        for b in range(p):
            for a in range(k * p + p, order):
                normal[(k * p + b) * order + a] -= strip[a * p + b]

    cdef double solve(self, Side* side) noexcept nogil:
        """Replace the free factors and the intercepts.

        For the row side, returns the objective's fall: the step's norm under the normal matrix.
        That saves a pass over the samples and does not cancel.
        """
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k, a, b
        cdef double* x = &self.solution[0]
        cdef double* pull
        cdef double total
        for k in range(m):
            for b in range(p - 1):
                pull = &self.pulls[k, b * side.free_step]
                total = 0
                for a in range(q - 1):
                    total += side.fixed[k * q + a] * pull[a * side.fixed_step]
                x[k * p + b] = total
            x[k * p + p - 1] = self.pulls[k, self.size - 1]
        cholesky_solve(m * p, &self.normal[0], 1, x)
        for k in range(m):
            for b in range(k * p, k * p + p - 1):
                self.change[b] = x[b] - side.free[b]
                side.free[b] = x[b]
            self.change[k * p + p - 1] = x[k * p + p - 1] - self.intercepts[k]
            self.intercepts[k] = x[k * p + p - 1]
        if side != &self.row_side:
            return 0
        return cholesky_norm(m * p, &self.normal[0], &self.change[0])

    cdef void multiply_factors(self) noexcept nogil:
        cdef Py_ssize_t k, a, b
        for k in range(self.n_scores):
            for a in range(self.d1):
                for b in range(self.d2):
                    self.weights[k, a * self.d2 + b] = self.u[k, a] * self.v[k, b]
            self.weights[k, self.size - 1] = self.intercepts[k]

    cdef double sweep(self, double rho) noexcept nogil:
        """Score every sample, raise its margins and rebuild `pulls`. Returns the loss."""
        cdef Py_ssize_t m = self.n_scores, first_score = self.n_classes - m
        cdef Py_ssize_t start = 0, count, low, high, k, j
        cdef double loss = 0
        while start < self.n:
            count = min(self.block, self.n - start)
            gemm(False, False, m, count, self.size, &self.weights[0, 0], self.size,
                 &self.columns[0, start], self.n, 0., &self.scores[first_score, 0], self.block)
            for k in range(self.n_classes):
                low = max(self.starts[k] - start, 0)
                high = min(self.starts[k + 1] - start, count)
                if low >= high:
                    continue
                memset(&self.block_pulls[k, low], 0, (high - low) * sizeof(double))
                for j in range(self.n_classes):
                    if j != k:
                        update_margins(
                            high - low, &self.scores[k, low], &self.scores[j, low], rho,
                            &self.targets[j - (j > k), start + low],
                            &self.block_pulls[k, low], &self.block_pulls[j, low], &loss,
                        )
            gemm(False, True, m, self.size, count, &self.block_pulls[first_score, 0], self.block,
                 &self.columns[0, start], self.n, <double>(start > 0), &self.pulls[0, 0], self.size)
            start += count
        return loss

    cdef double penalty(self, Side* side) noexcept nogil:
        cdef Py_ssize_t p = side.n_free + 1, k, b
        cdef double total = 0
        for k in range(self.n_scores):
            for b in range(k * p, k * p + p - 1):
                total += side.free[b] * side.free[b]
        return side.penalty * total

    cdef void measure_signal(self) noexcept nogil:
        """The covariance of the scores with the targets: zero once the factors have collapsed."""
        cdef Py_ssize_t k, j
        cdef double total = 0
        for k in range(self.n_scores):
            for j in range(self.size - 1):
                total += self.weights[k, j] * self.pulls[k, j]
        self.signal = fabs(total) / (self.total_weight * (self.n_classes - 1))


def count_votes(
    const double[:, ::1] pair_scores, const unsigned char[::1] present, double[:, ::1] totals,
):
    """Score each class by its one-vs-one wins, with summed scores to break ties."""
    cdef Py_ssize_t n_classes = present.shape[0], sample, i, j, pair
    cdef double[::1] sums = np.empty(n_classes)
    cdef double score
    if pair_scores.shape[1] != n_classes * (n_classes - 1) // 2:
        raise ValueError("the scores do not match the pairs of classes")
    with nogil:
        for sample in range(pair_scores.shape[0]):
            pair = 0
            for i in range(n_classes):
                totals[sample, i], sums[i] = 0 if present[i] else -1, 0
            for i in range(n_classes):
                for j in range(i + 1, n_classes):
                    if present[i] and present[j]:
                        score = pair_scores[sample, pair]
                        totals[sample, j if score > 0 else i] += 1
                        sums[i] -= score
                        sums[j] += score
                    pair += 1
                totals[sample, i] += sums[i] / (3 * (fabs(sums[i]) + 1))
