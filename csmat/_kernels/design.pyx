"""The samples of one Ho-Kashyap problem, as the design matrix of its least-squares steps.

There are M scores g_k = u_k' A v_k + c_k. With three or more classes M = K. With two, M = 1:
class 0 scores zero, so g_y - g_k is the two-class methods' phi * g.

Every sample is stored times the root of its weight, so that no later loop sees a weight. It acts
as diag(A, 1) on factors that end in a 1: the last unknown of each score is then the intercept.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport sqrt
from libc.string cimport memcpy

from ._blas cimport add_gram, gemm, subtract_dots

cdef enum:
    CACHE_LINE = 64       # bytes
    GATHERED = 8          # samples at a time, which fill a cache line of each row
    BLOCK_VALUES = 32768  # a block of samples stays in the L2 cache between its two products
    SHORTEST_BLOCK = 128  # samples; shorter products do not repay BLAS's packing

cdef double FLOPS_PER_POLL = 2e9
cdef double FLOPS_PER_COPY = 100  # the time that moving one value takes


cdef class Arrays:
    """Owns a kernel's arrays. NumPy's would cost more to make than a small problem to solve."""

    def __dealloc__(self):
        for i in range(self.count):
            PyMem_Free(self.owned[i])

    cdef double* zeros(self, Py_ssize_t values) except NULL:
        cdef void* memory = NULL
        if self.count < MOST_ARRAYS:
            memory = PyMem_Calloc(values * sizeof(double) + CACHE_LINE, 1)
        if memory == NULL:
            raise MemoryError
        self.owned[self.count] = memory
        self.count += 1
        return <double*>((<size_t>memory | (CACHE_LINE - 1)) + 1)


cdef class Design(Arrays):
    """What the iteration asks of the samples. Subclasses differ in how they compute it.

    `rows` picks the problem's samples, class by class; class k has rows[starts[k]:starts[k + 1]].
    `poll` is called several times a second, and may raise to abandon the problem.
    """

    def __init__(
        self, const double[:, :, ::1] samples, const double[::1] weights,
        const Py_ssize_t[::1] rows, const Py_ssize_t[::1] starts, poll,
    ):
        self.samples, self.weights, self.rows, self.starts = samples, weights, rows, starts
        self.n, self.d1, self.d2 = rows.shape[0], samples.shape[1], samples.shape[2]
        self.n_classes = starts.shape[0] - 1
        self.n_scores = self.n_classes if self.n_classes > 2 else 1
        self.size, self.poll = self.d1 * self.d2 + 1, poll
        self.block = row_stride(self.block_length())
        self.columns = self.zeros((self.n + self.block - 1) // self.block * self.block * self.size)
        self.allocate()

    cdef Py_ssize_t block_length(self) noexcept:
        return self.n

    cdef int allocate(self) except -1:
        raise NotImplementedError

    cdef int load(self) except -1 nogil:
        """Copy the samples into `columns`, where the constant feature is each block's last row."""
        cdef Py_ssize_t values = self.size - 1, block = self.block, first = 0, count, i, j
        cdef const double* samples = &self.samples[0, 0, 0]
        cdef const Py_ssize_t* rows
        cdef double* out
        cdef double* roots
        while first < self.n:
            count = min(GATHERED, self.n - first)
            out = self.columns + first // block * block * self.size + first % block
            roots, rows = out + values * block, &self.rows[first]
            for i in range(count):
                roots[i] = sqrt(self.weights[rows[i]])
                self.total_weight += self.weights[rows[i]]
            for j in range(values):
                for i in range(count):
                    out[j * block + i] = roots[i] * samples[rows[i] * values + j]
            self.spend(FLOPS_PER_COPY * count * values)
            first += count
        return 0

    cdef const double* roots(self, Py_ssize_t start) noexcept nogil:
        """The roots of the weights, in the block that begins at sample `start`."""
        return self.columns + start * self.size + (self.size - 1) * self.block

    cdef int add_normal_matrix(self, const Side* side, double* normal) except -1 nogil:
        """Add the upper triangle of the unpenalised normal matrix, of order M (n_free + 1)."""
        raise NotImplementedError

    cdef void right_hand_side(self, const Side* side, double* out) noexcept nogil:
        """Of the latest normal matrix, for the latest targets."""

    cdef void set_model(self, const Side* side, const double* unknowns) noexcept nogil:
        """Let `score` use the solution of the latest normal matrix, (M, n_free + 1)."""

    cdef int score(self, Py_ssize_t start, Py_ssize_t count, double* scores) except -1 nogil:
        """The scores (M, block) of one block of samples."""
        raise NotImplementedError

    cdef int set_targets(self, Py_ssize_t start, Py_ssize_t count, double* pulls) except -1 nogil:
        """Take each score's signed sum of targets (M, block). Blocks come in order."""
        raise NotImplementedError

    cdef int project(
        self, const Side* side, const double* factors, Py_ssize_t m,
        const double* columns, Py_ssize_t n, Py_ssize_t stride, double* z,
    ) except -1 nogil:
        """z (m, n_free + 1, n) = n columns, each a flattened diag(A, 1), times m fixed factors."""
        cdef Py_ssize_t p = side.n_free + 1, k, b
        if side.free_step == 1:
            # The free rows are adjacent, so one product takes them all as a single long row.
            gemm(False, False, m, (p - 2) * stride + n, side.n_fixed, factors, side.n_fixed + 1,
                 columns, side.n_free * stride, 0., z, p * stride)
        else:
            for b in range(side.n_free):
                gemm(False, False, m, n, side.n_fixed, factors, side.n_fixed + 1,
                     columns + b * side.free_step * stride, stride, 0., z + b * stride, p * stride)
        for k in range(m):
            memcpy(z + (k * p + p - 1) * stride, columns + (self.size - 1) * stride,
                   n * sizeof(double))
        return self.spend(2. * m * n * self.size)

    cdef int spend(self, double flops) except -1 nogil:
        """Count work, and poll when enough has been done."""
        self.unpolled_flops += flops
        if self.unpolled_flops > FLOPS_PER_POLL:
            self.unpolled_flops = 0
            with gil:
                self.poll()
        return 0


cdef class Flat(Design):
    """Sweeps over the flattened samples. Its normal matrix is that of MHKS, where d1 = u = 1."""

    cdef Py_ssize_t block_length(self) noexcept:
        cdef Py_ssize_t fitting = BLOCK_VALUES // (self.size + 2 * self.n_scores)
        cdef Py_ssize_t blocks = max(self.n // max(fitting, SHORTEST_BLOCK), 1)
        return (self.n + blocks - 1) // blocks

    cdef int allocate(self) except -1:
        self.model = self.zeros(self.n_scores * self.size)
        self.sums = self.zeros(self.n_scores * self.size)
        return 0

    cdef int add_normal_matrix(self, const Side* side, double* normal) except -1 nogil:
        return self.add_moments(0, self.n, normal, self.size)

    cdef int add_moments(
        self, Py_ssize_t first, Py_ssize_t end, double* out, Py_ssize_t stride,
    ) except -1 nogil:
        """Add the upper triangle of the second moments of the samples first:end."""
        cdef Py_ssize_t within, count
        while first < end:
            within = first % self.block
            count = min(self.block - within, end - first)
            add_gram(self.size, count, 1, self.columns + (first - within) * self.size + within,
                     self.block, out, stride)
            self.spend(<double>self.size * self.size * count)
            first += count
        return 0

    cdef void right_hand_side(self, const Side* side, double* out) noexcept nogil:
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, k, a, b
        cdef const double* sums
        cdef double total
        for k in range(self.n_scores):
            sums = self.sums + k * self.size
            for b in range(p - 1):
                total = 0
                for a in range(q - 1):
                    total += side.fixed[k * q + a] * sums[b * side.free_step + a * side.fixed_step]
                out[k * p + b] = total
            out[k * p + p - 1] = sums[self.size - 1]

    cdef void set_model(self, const Side* side, const double* unknowns) noexcept nogil:
        cdef Py_ssize_t p = side.n_free + 1, q = side.n_fixed + 1, k, a, b
        cdef double* model
        for k in range(self.n_scores):
            model = self.model + k * self.size
            for a in range(q - 1):
                for b in range(p - 1):
                    model[b * side.free_step + a * side.fixed_step] = (
                        side.fixed[k * q + a] * unknowns[k * p + b])
            model[self.size - 1] = unknowns[k * p + p - 1]

    cdef int score(self, Py_ssize_t start, Py_ssize_t count, double* scores) except -1 nogil:
        gemm(False, False, self.n_scores, count, self.size, self.model, self.size,
             self.columns + start * self.size, self.block, 0., scores, self.block)
        return self.spend(2. * self.n_scores * count * self.size)

    cdef int set_targets(self, Py_ssize_t start, Py_ssize_t count, double* pulls) except -1 nogil:
        gemm(False, True, self.n_scores, self.size, count, pulls, self.block,
             self.columns + start * self.size, self.block, <double>(start > 0),
             self.sums, self.size)
        return self.spend(2. * self.n_scores * count * self.size)


@cython.final
cdef class Projected(Design):
    """Each step works on z_k = A v_k or A' u_k, the samples times its fixed factors."""

    cdef double* z          # (M, p, n)
    cdef Py_ssize_t p       # the unknowns of each score in this step
    cdef const double* unknowns
    cdef const double* pulls

    cdef int allocate(self) except -1:
        self.z = self.zeros(self.n_scores * (max(self.d1, self.d2) + 1) * self.block)
        return 0

    cdef int add_normal_matrix(self, const Side* side, double* normal) except -1 nogil:
        cdef Py_ssize_t m = self.n_scores, p = side.n_free + 1, order = m * p, k
        self.p = p
        self.project(side, side.fixed, m, self.columns, self.n, self.block, self.z)
        for k in range(m):
            self.add_products(k, 0, self.n, 1, normal + k * p * (order + 1))
        for k in range(m if m > 1 else 0):
            self.add_class(k, normal)
        return 0

    cdef int add_class(self, Py_ssize_t k, double* normal) except -1 nogil:
        """The samples of class k set score k against each other score."""
        cdef Py_ssize_t m = self.n_scores, p = self.p, order = m * p, stride = self.block
        cdef Py_ssize_t first = self.starts[k], count = self.starts[k + 1] - first
        cdef const double* earlier = self.z + first
        cdef const double* own = earlier + k * p * stride
        cdef double* corner = normal + k * p * (order + 1)
        # A sample meets its own score M - 1 times, of which the diagonal already holds one.
        self.add_products(k, first, first + count, m - 2, corner)
        subtract_dots(k * p, p, count, earlier, own, stride, normal + k * p, order)
        if k + 1 < m:
            subtract_dots(p, (m - k - 1) * p, count, own, own + p * stride, stride,
                          corner + p, order)
        return self.spend(2. * order * p * count)

    cdef int add_products(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t end, double factor, double* corner,
    ) except -1 nogil:
        """Add factor times the sum of z_k z_k' over the samples first:end to a diagonal block."""
        cdef Py_ssize_t p = self.p, count
        while first < end:
            count = min(max(<Py_ssize_t>(FLOPS_PER_POLL / p / p), SHORTEST_BLOCK), end - first)
            add_gram(p, count, factor, self.z + k * p * self.block + first, self.block,
                     corner, self.n_scores * p)
            self.spend(<double>p * p * count)
            first += count
        return 0

    cdef void right_hand_side(self, const Side* side, double* out) noexcept nogil:
        cdef Py_ssize_t p = self.p, k
        for k in range(self.n_scores):
            gemm(False, True, 1, p, self.n, self.pulls + k * self.block, self.block,
                 self.z + k * p * self.block, self.block, 0., out + k * p, p)

    cdef void set_model(self, const Side* side, const double* unknowns) noexcept nogil:
        self.unknowns = unknowns

    cdef int score(self, Py_ssize_t start, Py_ssize_t count, double* scores) except -1 nogil:
        cdef Py_ssize_t p = self.p, k
        for k in range(self.n_scores):
            gemm(False, False, 1, count, p, self.unknowns + k * p, p, self.z + k * p * self.block,
                 self.block, 0., scores + k * self.block, self.block)
        return 0

    cdef int set_targets(self, Py_ssize_t start, Py_ssize_t count, double* pulls) except -1 nogil:
        self.pulls = pulls  # of the only block
        return 0
