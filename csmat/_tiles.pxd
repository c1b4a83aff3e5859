# Skinny products and small Cholesky factors, summed in registers. BLAS packs its operands first,
# which a few rows never pay back. A tile needs the 32 registers of AVX-512: see `tiles_pay`.
#
# Matrices are row-major with a row stride. The inline functions take their tile's size as
# constants, so that the compiler unrolls them and keeps the sums out of memory.

from libc.math cimport sqrt

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(__clang__)
    #define CSMAT_TILED __attribute__((flatten, target("avx512f,avx512dq,avx512vl,fma"), \
        optimize("no-loop-unroll-and-jam", "no-tree-loop-distribute-patterns"))) void
    #define CSMAT_TILES_PAY() __builtin_cpu_supports("x86-64-v4")
    #else
    #define CSMAT_TILED void
    #define CSMAT_TILES_PAY() 0
    #endif
    """
    ctypedef void tiled "CSMAT_TILED"
    bint tiles_pay "CSMAT_TILES_PAY"() noexcept nogil

cdef enum:
    LANES = 8  # doubles in a vector, and in a cache line


cdef struct Operands:
    Py_ssize_t depth       # the length of each sum
    const double* a
    Py_ssize_t a_row, a_step
    const double* b
    Py_ssize_t b_row
    double* c
    Py_ssize_t c_row
    double sign
    bint keep              # C = sign * product, plus C if kept
    bint upper             # whether entries below the diagonal may be skipped


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n) noexcept nogil:
    return (n + LANES - 1) & -LANES


cdef inline void product_tile(
    const Operands* o, Py_ssize_t row, Py_ssize_t column, int height, int vectors,
) noexcept nogil:
    cdef double[5][40] sums
    cdef const double* a = o.a + row * o.a_row
    cdef const double* b = o.b + column
    cdef double* c = o.c + row * o.c_row + column
    cdef double sign = o.sign
    cdef Py_ssize_t i, j, _
    for j in range(vectors * LANES):
        for i in range(height):
            sums[i][j] = 0
    for _ in range(o.depth):
        for j in range(vectors * LANES):
            for i in range(height):
                sums[i][j] += a[i * o.a_row] * b[j]
        a += o.a_step
        b += o.b_row
    for i in range(height):
        if o.keep:
            for j in range(vectors * LANES):
                c[j] += sign * sums[i][j]
        else:
            for j in range(vectors * LANES):
                c[j] = sign * sums[i][j]
        c += o.c_row


cdef inline void product_columns(
    const Operands* o, Py_ssize_t m, Py_ssize_t column, int vectors,
) noexcept nogil:
    cdef Py_ssize_t row = 0
    if o.upper:
        m = min(m, column + vectors * LANES)
    while m - row >= 5 and (m - row) % 4:
        product_tile(o, row, column, 5, vectors)
        row += 5
    while m - row >= 4:
        product_tile(o, row, column, 4, vectors)
        row += 4
    if m - row >= 2:
        product_tile(o, row, column, 2, vectors)
        row += 2
    if m > row:
        product_tile(o, row, column, 1, vectors)


cdef inline tiled tiled_product(Py_ssize_t m, Py_ssize_t n, Operands o) noexcept nogil:
    """A (m x depth) times B (depth x n). Rows of B and C are used up to a whole vector."""
    cdef Py_ssize_t column = 0
    while n - column > 5 * LANES or 3 * LANES < n - column <= 4 * LANES:
        product_columns(&o, m, column, 4)
        column += 4 * LANES
    if n - column > 4 * LANES:
        product_columns(&o, m, column, 5)
    elif n - column > 2 * LANES:
        product_columns(&o, m, column, 3)
    elif n - column > LANES:
        product_columns(&o, m, column, 2)
    elif n > column:
        product_columns(&o, m, column, 1)


cdef inline void dots_tile(
    const Operands* o, Py_ssize_t row, Py_ssize_t column, int height, int width,
) noexcept nogil:
    cdef double[5][4] sums
    cdef const double* a = o.a + row * o.a_row
    cdef const double* b = o.b + column * o.b_row
    cdef double* c = o.c + row * o.c_row + column
    cdef Py_ssize_t i, j, at
    for i in range(height):
        for j in range(width):
            sums[i][j] = 0
    for at in range(o.depth):
        for i in range(height):
            for j in range(width):
                sums[i][j] += a[i * o.a_row + at] * b[j * o.b_row + at]
    for i in range(height):
        for j in range(width):
            c[j] = o.sign * sums[i][j] + (c[j] if o.keep else 0)
        c += o.c_row


cdef inline void dots_columns(
    const Operands* o, Py_ssize_t m, Py_ssize_t column, int width,
) noexcept nogil:
    cdef Py_ssize_t row = 0
    if o.upper:
        m = min(m, column + width)
    while m - row >= 5 and (m - row) % 4:
        dots_tile(o, row, column, 5, width)
        row += 5
    while m - row >= 4:
        dots_tile(o, row, column, 4, width)
        row += 4
    while m > row:
        dots_tile(o, row, column, 1, width)
        row += 1


cdef inline tiled tiled_dots(Py_ssize_t m, Py_ssize_t n, Operands o) noexcept nogil:
    """A (m x depth) times the transpose of B (n x depth), with `a_step` equal to 1."""
    cdef Py_ssize_t column = 0
    while n - column >= 4:
        dots_columns(&o, m, column, 4)
        column += 4
    while n > column:
        dots_columns(&o, m, column, 1)
        column += 1


cdef inline tiled factor_four_rows(
    double* rows, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t n, bint* definite,
) noexcept nogil:
    """Finish four rows of length n whose diagonal starts at `first`, given all earlier updates."""
    cdef double[4][4] r
    cdef double[4] inverse, x
    cdef Py_ssize_t i, j, k, at
    for i in range(4):
        for j in range(4):
            r[i][j] = rows[i * stride + first + j]
    for i in range(4):
        definite[0] &= r[i][i] > 0
        inverse[i] = 1 / r[i][i]
        for j in range(i + 1, 4):
            x[j] = r[i][j] * inverse[i]
            for k in range(j, 4):
                r[j][k] -= x[j] * r[i][k]
        for j in range(i + 1, 4):
            r[i][j] = x[j]
    for i in range(4):
        inverse[i] = sqrt(inverse[i])
    for at in range(whole_vectors(n)):
        for i in range(4):
            x[i] = rows[i * stride + at]
        x[1] -= r[0][1] * x[0]
        x[2] -= r[0][2] * x[0] + r[1][2] * x[1]
        x[3] -= r[0][3] * x[0] + r[1][3] * x[1] + r[2][3] * x[2]
        for i in range(4):
            rows[i * stride + at] = x[i] * inverse[i]


cdef inline void subtract_rows(
    double* a, Py_ssize_t n, Py_ssize_t low, Py_ssize_t row, Py_ssize_t count,
) noexcept nogil:
    """Update `count` rows from `row` on with the finished rows low:row of the factor."""
    cdef Py_ssize_t left = row & -LANES
    if row > low:
        tiled_product(count, n - left, Operands(
            row - low, a + low * n + row, 1, n, a + low * n + left, n, a + row * n + left, n,
            -1, True, False,
        ))


cdef inline bint tiled_cholesky(Py_ssize_t n, double* a) noexcept nogil:
    """The shim's `cholesky`, for n a multiple of LANES. Scribbles below the diagonal."""
    cdef Py_ssize_t row, panel, left, step
    cdef bint definite = True
    for step in range(n // 4):
        row = 4 * step
        panel, left = row & -32, row & -LANES
        if row == panel:
            subtract_rows(a, n, 0, row, min(32, n - row))
        subtract_rows(a, n, panel, row, 4)
        factor_four_rows(a + row * n + left, n, row - left, n - left, &definite)
    return definite
