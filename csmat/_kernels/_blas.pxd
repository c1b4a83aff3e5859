# The only file that knows BLAS conventions. Every matrix here is row-major with a row stride,
# which Fortran sees as its transpose. A symmetric matrix lives in its upper triangle.

from cython cimport floating
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int m, int n, int k,
    const floating* a, int lda, const floating* b, int ldb, floating keep, floating* c, int ldc,
) noexcept nogil:
    """C (m x n) = op(A) (m x k) op(B) (k x n) + keep * C."""
    cdef floating one = 1
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    # GEMM packs its operands first, which a single row or column never pays back.
    if m == 1:
        gemv(not transpose_b, n, k, b, ldb, a, lda if transpose_a else 1, keep, c, 1)
    elif n == 1:
        gemv(transpose_a, m, k, a, lda, b, 1 if transpose_b else ldb, keep, c, ldc)
    elif floating is float:
        blas.sgemm(&op_b, &op_a, &n, &m, &k, &one, <float*>b, &ldb, <float*>a, &lda,
                   &keep, c, &ldc)
    else:
        blas.dgemm(&op_b, &op_a, &n, &m, &k, &one, <double*>b, &ldb, <double*>a, &lda,
                   &keep, c, &ldc)


cdef inline void gemv(
    bint transpose, int m, int k, const floating* a, int lda, const floating* x, int step_x,
    floating keep, floating* y, int step_y,
) noexcept nogil:
    """y (m) = op(A) (m x k) x + keep * y."""
    cdef floating one = 1
    cdef char op = b"N" if transpose else b"T"
    cdef int rows = m if transpose else k, columns = k if transpose else m
    if floating is float:
        blas.sgemv(&op, &rows, &columns, &one, <float*>a, &lda, <float*>x, &step_x,
                   &keep, y, &step_y)
    else:
        blas.dgemv(&op, &rows, &columns, &one, <double*>a, &lda, <double*>x, &step_x,
                   &keep, y, &step_y)


cdef inline bint cholesky(int n, floating* a) noexcept nogil:
    """Overwrite the upper triangle of A with R, where A = R'R. False if A is not definite."""
    cdef int info = 0
    if floating is float:
        lapack.spotrf(b"L", &n, a, &n, &info)
    else:
        lapack.dpotrf(b"L", &n, a, &n, &info)
    return info == 0


cdef inline void cholesky_solve(int n, const floating* r, int count, floating* x) noexcept nogil:
    """Overwrite each of the `count` rows of X with its solution under R'R."""
    cdef int step = 1
    cdef floating one = 1
    if count == 1 and floating is float:
        blas.strsv(b"L", b"N", b"N", &n, <float*>r, &n, <float*>x, &step)
        blas.strsv(b"L", b"T", b"N", &n, <float*>r, &n, <float*>x, &step)
    elif count == 1:
        blas.dtrsv(b"L", b"N", b"N", &n, <double*>r, &n, <double*>x, &step)
        blas.dtrsv(b"L", b"T", b"N", &n, <double*>r, &n, <double*>x, &step)
    elif floating is float:
        blas.strsm(b"L", b"L", b"N", b"N", &n, &count, &one, <float*>r, &n, x, &n)
        blas.strsm(b"L", b"L", b"T", b"N", &n, &count, &one, <float*>r, &n, x, &n)
    else:
        blas.dtrsm(b"L", b"L", b"N", b"N", &n, &count, &one, <double*>r, &n, x, &n)
        blas.dtrsm(b"L", b"L", b"T", b"N", &n, &count, &one, <double*>r, &n, x, &n)


cdef inline double cholesky_norm(int n, const double* r, double* x) noexcept nogil:
    """x'R'Rx. Overwrites x."""
    cdef int step = 1
    blas.dtrmv(b"L", b"T", b"N", &n, <double*>r, &n, x, &step)
    return blas.ddot(&n, x, &step, x, &step)


cdef inline bint cholesky_rows(int n, double* a, int first, int count) noexcept nogil:
    """Turn `count` more rows of A into rows of R, and update those below: `cholesky` in steps."""
    cdef int info = 0, rest = n - first - count
    cdef double one = 1, minus = -1
    cdef double* corner = a + first * (<Py_ssize_t>n + 1)
    lapack.dpotrf(b"L", &count, corner, &n, &info)
    if info == 0 and rest > 0:
        blas.dtrsm(b"R", b"L", b"T", b"N", &rest, &count, &one, corner, &n, corner + count, &n)
        blas.dsyrk(b"L", b"N", &rest, &count, &minus, corner + count, &n, &one,
                   corner + count * (<Py_ssize_t>n + 1), &n)
    return info == 0


cdef inline void add_gram(
    int n, int k, double factor, const double* a, int lda, double* c, int ldc,
) noexcept nogil:
    """The upper triangle of C (n x n) += factor A A', for A (n x k)."""
    cdef double one = 1
    blas.dsyrk(b"L", b"T", &n, &k, &factor, <double*>a, &lda, &one, c, &ldc)


cdef inline void subtract_dots(
    int m, int n, int k, const double* a, const double* b, int stride, double* c, int ldc,
) noexcept nogil:
    """C (m x n) -= A B', for A (m x k) and B (n x k) of one stride."""
    cdef double one = 1, minus = -1
    blas.dgemm(b"T", b"N", &n, &m, &k, &minus, <double*>b, &stride, <double*>a, &stride,
               &one, c, &ldc)


cdef inline bint leading_eigenvector(
    int n, double* a, double* vector, double* work, int* integers,
) noexcept nogil:
    """Overwrites A. `work` holds 27 n values and `integers` 10 n + 2."""
    cdef int found = 0, info = 0, size = 26 * n, integer_size = 10 * n
    cdef double zero = 0
    lapack.dsyevr(b"V", b"I", b"L", &n, a, &n, &zero, &zero, &n, &n, &zero, &found, work + size,
                  vector, &n, integers + integer_size, work, &size, integers, &integer_size, &info)
    return info == 0


cdef inline bint orthonormalise(
    int m, int n, double* a, double* coordinates, double* work,
) noexcept nogil:
    """Replace the m <= n rows of A with a basis Q, where A = coordinates Q. `work` holds 65 m."""
    cdef int info = 0, size = 64 * m
    cdef Py_ssize_t i, j
    lapack.dgeqrf(&n, &m, a, &n, work + size, work, &size, &info)
    for i in range(m):
        for j in range(m):
            coordinates[i * m + j] = a[i * n + j] if j <= i else 0
    if info == 0:
        lapack.dorgqr(&n, &m, &m, a, &n, work + size, work, &size, &info)
    return info == 0
