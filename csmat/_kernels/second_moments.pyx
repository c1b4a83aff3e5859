"""Ho-Kashyap's normal matrices from second moments, in a time that does not depend on n.

Block (k, l) of a normal matrix is a sum of z_k z_l', where z_k is diag(A, 1) times fixed factor k.
It is therefore the samples' second moments, contracted with those two factors.
"""

cimport cython
from libc.string cimport memcpy

from ._blas cimport gemm
from ._simd cimport vectorised
from .design cimport Flat, Side, row_stride


cdef inline Py_ssize_t triangle(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) // 2


cdef vectorised pair_products(Py_ssize_t n, const double* x, double* out) noexcept nogil:
    """The upper triangle of x x', row after row, with the lower one added to it."""
    cdef Py_ssize_t a, b
    for a in range(n):
        for b in range(n - a):
            out[b] = 2 * x[a] * x[a + b]
        out[0] = x[a] * x[a]
        out += n - a


cdef inline void unpack(
    Py_ssize_t n, const double* packed, double* out, Py_ssize_t stride,
) noexcept nogil:
    """Spread an upper triangle, stored row after row, over a matrix."""
    cdef Py_ssize_t a
    for a in range(n):
        memcpy(out + a * (stride + 1), packed, (n - a) * sizeof(double))
        packed += n - a


cdef vectorised add_class(
    Py_ssize_t k, Py_ssize_t m, Py_ssize_t p, const double* strip, double* normal,
) noexcept nogil:
    """Add class k's part, given strip[j] = the sum of z_j z_k' over its samples."""
    cdef Py_ssize_t order = m * p, a, b
    cdef double factor
    for a in range(k * p + p):
        # A sample meets its own score M - 1 times, of which the diagonal already holds one.
        factor = m - 2 if a >= k * p else -1
        for b in range(p):
            normal[a * order + k * p + b] += factor * strip[a * p + b]
    for b in range(p):
        for a in range(k * p + p, order):
            normal[(k * p + b) * order + a] = -strip[a * p + b]


@cython.final
cdef class SecondMoments(Flat):
    cdef Py_ssize_t stride
    cdef double* total       # (size, size): the upper triangle of all samples' moments
    cdef double* by_class    # (K, size, size), for K > 2
    cdef double* folded      # (pairs of rows, pairs of columns): all that diagonal blocks need
    cdef double* pairs       # (M, pairs of fixed entries)
    cdef double* diagonal    # (M, pairs of free entries)
    cdef double* half        # (n_free + 1, size): a class's moments times its own fixed factor
    cdef double* transposed  # the same as (size, n_free + 1)
    cdef double* strip       # (M, n_free + 1, n_free + 1)

    cdef int allocate(self) except -1:
        cdef Py_ssize_t m = self.n_scores, p = max(self.d1, self.d2) + 1
        Flat.allocate(self)
        self.stride = row_stride(self.size)
        self.total = self.zeros(self.size * self.stride)
        self.folded = self.zeros(triangle(self.d1 + 1) * triangle(self.d2 + 1))
        self.pairs, self.diagonal = self.zeros(m * triangle(p)), self.zeros(m * triangle(p))
        if m > 1:
            self.by_class = self.zeros(m * self.size * self.stride)
            self.half, self.transposed = self.zeros(p * self.stride), self.zeros(self.size * p)
            self.strip = self.zeros(m * p * p)
        return 0

    cdef int load(self) except -1 nogil:
        cdef Py_ssize_t size = self.size, stride = self.stride, k, i, j
        cdef double* moments
        Flat.load(self)
        if self.n_scores == 1:
            self.add_moments(0, self.n, self.total, stride)
        for k in range(self.n_scores if self.n_scores > 1 else 0):
            moments = self.by_class + k * size * stride
            self.add_moments(self.starts[k], self.starts[k + 1], moments, stride)
            for i in range(size):
                for j in range(i, size):
                    self.total[i * stride + j] += moments[i * stride + j]
                for j in range(i):
                    moments[i * stride + j] = moments[j * stride + i]
        self.fold()
        return 0

    cdef void fold(self) noexcept nogil:
        """Keep the part of the moments that is symmetric in the rows a, c and the columns b, e."""
        cdef Py_ssize_t a, b, c, e
        cdef double* out = self.folded
        for a in range(self.d1 + 1):
            for c in range(a, self.d1 + 1):
                for b in range(self.d2 + 1):
                    for e in range(b, self.d2 + 1):
                        out[0] = (self.moment(a, b, c, e) + self.moment(c, b, a, e)) / 2
                        out += 1

    cdef inline double moment(
        self, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c, Py_ssize_t e,
    ) noexcept nogil:
        """Of the entries (a, b) and (c, e) of diag(A, 1)."""
        cdef Py_ssize_t left = self.position(a, b), right = self.position(c, e)
        if left < 0 or right < 0:
            return 0
        return self.total[min(left, right) * self.stride + max(left, right)]

    cdef inline Py_ssize_t position(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        """Where an entry of diag(A, 1) is in a flattened sample, or -1 for its zeros."""
        if row < self.d1 and column < self.d2:
            return row * self.d2 + column
        return self.size - 1 if row == self.d1 and column == self.d2 else -1

    cdef int add_normal_matrix(self, const Side* side, double* normal) except -1 nogil:
        cdef Py_ssize_t k
        self.write_diagonal(side, normal)
        for k in range(self.n_scores if self.n_scores > 1 else 0):
            self.contract_class(k, side)
            add_class(k, self.n_scores, side.n_free + 1, self.strip, normal)
        return 0

    cdef int write_diagonal(self, const Side* side, double* normal) except -1 nogil:
        """Each diagonal block's sum of z_k z_k' over all samples."""
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, q = side.n_fixed + 1, k
        cdef Py_ssize_t width = triangle(p), depth = triangle(q)
        for k in range(m):
            pair_products(q, side.fixed + k * q, self.pairs + k * depth)
        gemm(False, side.rows_free, m, width, depth, self.pairs, depth,
             self.folded, triangle(self.d2 + 1), 0., self.diagonal, width)
        for k in range(m):
            unpack(p, self.diagonal + k * width, normal + k * p * (m * p + 1), m * p)
        return self.spend(2. * m * width * depth)

    cdef int contract_class(self, Py_ssize_t k, const Side* side) except -1 nogil:
        """Fill `strip` from class k's moments: first with its own factor, then with every one."""
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, i, b
        self.project(side, side.fixed + k * q, 1, self.by_class + k * self.size * self.stride,
                     self.size, self.stride, self.half)
        for i in range(self.size):
            for b in range(p):
                self.transposed[i * p + b] = self.half[b * self.stride + i]
        return self.project(side, side.fixed, self.n_scores, self.transposed, p, p, self.strip)
