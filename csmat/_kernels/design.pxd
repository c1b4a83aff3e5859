cdef enum:
    MOST_ARRAYS = 16


cdef class Arrays:
    cdef void* owned[MOST_ARRAYS]
    cdef int count
    cdef double* zeros(self, Py_ssize_t values) except NULL


cdef struct Side:
    # One least-squares step: solve for the free factors while the fixed ones stay.
    Py_ssize_t n_free, n_fixed
    Py_ssize_t free_step, fixed_step  # where entry (free, fixed) is in a flattened sample
    double* free                      # (M, n_free + 1): each factor, then a 1
    double* fixed                     # (M, n_fixed + 1): likewise
    double penalty
    bint rows_free


cdef class Design(Arrays):
    cdef Py_ssize_t n, d1, d2, n_classes, n_scores
    cdef Py_ssize_t size    # of a sample with its constant feature: d1 d2 + 1
    cdef Py_ssize_t block   # samples in a block, and the stride of its rows
    cdef double total_weight, unpolled_flops
    cdef const double[:, :, ::1] samples
    cdef const double[::1] weights
    cdef const Py_ssize_t[::1] rows, starts
    cdef double* columns    # (blocks, size, block)
    cdef object poll

    cdef Py_ssize_t block_length(self) noexcept
    cdef int allocate(self) except -1
    cdef int load(self) except -1 nogil
    cdef const double* roots(self, Py_ssize_t start) noexcept nogil
    cdef int add_normal_matrix(self, const Side* side, double* normal) except -1 nogil
    cdef void right_hand_side(self, const Side* side, double* out) noexcept nogil
    cdef void set_model(self, const Side* side, const double* unknowns) noexcept nogil
    cdef int score(self, Py_ssize_t start, Py_ssize_t count, double* scores) except -1 nogil
    cdef int set_targets(self, Py_ssize_t start, Py_ssize_t count, double* pulls) except -1 nogil
    cdef int project(
        self, const Side* side, const double* factors, Py_ssize_t m,
        const double* columns, Py_ssize_t n, Py_ssize_t stride, double* z,
    ) except -1 nogil
    cdef int spend(self, double flops) except -1 nogil


cdef class Flat(Design):
    cdef double* model  # (M, size): each score's weights and intercept
    cdef double* sums   # (M, size): the right-hand side before projection

    cdef int add_moments(
        self, Py_ssize_t first, Py_ssize_t end, double* out, Py_ssize_t stride,
    ) except -1 nogil


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """Long rows take an odd number of cache lines, so that they do not compete for cache sets."""
    return n if n < 32 else (n + 7) // 8 * 8 | 8
