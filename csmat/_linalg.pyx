"""Cholesky solves that release the GIL, which SciPy's wrappers do not all do."""

import numpy as np

from cython cimport floating

from ._blas cimport cholesky, cholesky_solve


def factorise(floating[:, ::1] matrix):
    """Overwrite the upper triangle with its Cholesky factor. False if it is not definite."""
    cdef bint definite
    with nogil:
        definite = cholesky(matrix.shape[0], &matrix[0, 0])
    return definite


def solve(const floating[:, ::1] factor, floating[:, ::1] rows):
    """Overwrite each row with its solution under a matrix from `factorise`."""
    with nogil:
        cholesky_solve(factor.shape[0], &factor[0, 0], rows.shape[0], &rows[0, 0])


def solve_subsets(
    const floating[:, ::1] gram, const double[:, ::1] weights, double alpha,
    const Py_ssize_t[::1] labels, Py_ssize_t n_classes,
):
    """For each row w of `weights`, solve (gram + alpha / w) x = [labels == k] where w > 0.

    Returns (len(weights), n_classes, n), zero outside each subset.
    """
    cdef Py_ssize_t n = gram.shape[0], subset, size, i, j, k
    cdef bint definite = True
    dtype = np.float32 if floating is float else np.float64
    result = np.zeros((weights.shape[0], n_classes, n), dtype)
    cdef floating[:, :, ::1] out = result
    cdef floating[::1] matrix = np.empty(n * n, dtype), x = np.empty(n_classes * n, dtype)
    cdef Py_ssize_t[::1] rows = np.empty(n, np.intp)
    with nogil:
        for subset in range(weights.shape[0]):
            size = 0
            for i in range(n):
                rows[size] = i
                size += weights[subset, i] > 0
            for i in range(size):
                for j in range(i, size):
                    matrix[i * size + j] = gram[rows[i], rows[j]]
                matrix[i * size + i] += <floating>(alpha / weights[subset, rows[i]])
                for k in range(n_classes):
                    x[k * size + i] = labels[rows[i]] == k
            definite = cholesky(size, &matrix[0])
            if not definite:
                break
            cholesky_solve(size, &matrix[0], n_classes, &x[0])
            for k in range(n_classes):
                for i in range(size):
                    out[subset, k, rows[i]] = x[k * size + i]
    if not definite:
        raise np.linalg.LinAlgError("the penalised Gram matrix is not positive definite")
    return result
