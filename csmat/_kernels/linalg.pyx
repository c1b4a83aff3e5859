"""Factorisations that release the GIL, which those of NumPy and SciPy do not always do."""

import numpy as np

from cython cimport floating

from ._blas cimport cholesky, cholesky_solve, leading_eigenvector, orthonormalise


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


def leading_eigenvectors(double[:, :, ::1] matrices):
    """For each symmetric matrix, which is overwritten, the vector of its largest eigenvalue."""
    cdef Py_ssize_t n = matrices.shape[1], i
    cdef bint converged = True
    result = np.empty((matrices.shape[0], n))
    cdef double[:, ::1] vectors = result
    cdef double[::1] work = np.empty(27 * n)
    cdef int[::1] integers = np.empty(10 * n + 2, np.intc)
    with nogil:
        for i in range(matrices.shape[0]):
            converged &= leading_eigenvector(n, &matrices[i, 0, 0], &vectors[i, 0], &work[0],
                                             &integers[0])
    if not converged:
        raise np.linalg.LinAlgError("an eigenvector did not converge")
    return result


def orthonormalise_sets(double[:, :, ::1] sets):
    """Overwrite each set of rows with an orthonormal basis. Returns the rows' coordinates."""
    cdef Py_ssize_t count = sets.shape[1], i
    cdef bint valid = True
    result = np.empty((sets.shape[0], count, count))
    cdef double[:, :, ::1] coordinates = result
    cdef double[::1] work = np.empty(65 * count)
    with nogil:
        for i in range(sets.shape[0]):
            valid &= orthonormalise(count, sets.shape[2], &sets[i, 0, 0], &coordinates[i, 0, 0],
                                    &work[0])
    if not valid:
        raise np.linalg.LinAlgError("LAPACK refused a QR factorisation")
    return result
