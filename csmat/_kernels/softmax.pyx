"""The convex part of the log loss, for logits that are a weighted sum of scores."""

import numpy as np

from libc.math cimport log
from libc.string cimport memcpy, memset

from ._simd cimport vectorised

cdef enum:
    BLOCK = 256  # samples


cdef inline double decay(double x) noexcept nogil:
    """exp(x) for x <= 0, as a polynomial to the power 256: unlike libm's, it vectorises."""
    x = max(x, -60.0) / 256
    x = 1 + x * (1 + x * (1 / 2.0 + x * (1 / 6.0 + x * (1 / 24.0 + x / 120))))
    x = (x * x) * (x * x)
    x = (x * x) * (x * x)
    x = (x * x) * (x * x)
    return (x * x) * (x * x)


cdef vectorised probabilities(
    const float* terms, const double* factors, const double* offsets, Py_ssize_t count,
    Py_ssize_t n_classes, Py_ssize_t stride, Py_ssize_t size, double* proba, double* tops,
    double* totals,
) noexcept nogil:
    """The softmax of a block. Its log normalisers are tops + log(totals)."""
    cdef Py_ssize_t c, k, i
    cdef double* row
    cdef double factor
    for k in range(n_classes):
        row = proba + k * stride
        memcpy(row, offsets + k * stride, size * sizeof(double))
        for c in range(count):
            factor = factors[c]
            for i in range(size):
                row[i] += factor * terms[(c * n_classes + k) * stride + i]
        if k == 0:
            memcpy(tops, row, size * sizeof(double))
        for i in range(size):
            tops[i] = max(tops[i], row[i])
    memset(totals, 0, size * sizeof(double))
    for k in range(n_classes):
        row = proba + k * stride
        for i in range(size):
            row[i] = decay(row[i] - tops[i])
            totals[i] += row[i]
    for k in range(n_classes):
        for i in range(size):
            proba[k * stride + i] /= totals[i]


cdef vectorised add_derivatives(
    const float* terms, const double* proba, const double* weights, Py_ssize_t count,
    Py_ssize_t n_classes, Py_ssize_t stride, Py_ssize_t size, double* means, double* pulls,
    double* gradient, double* hessian,
) noexcept nogil:
    """The weighted sums of the terms' means and covariances under `proba`."""
    cdef Py_ssize_t c, d, k, i
    cdef const float* term
    cdef double total
    memset(means, 0, count * BLOCK * sizeof(double))
    for c in range(count):
        for k in range(n_classes):
            term = terms + (c * n_classes + k) * stride
            for i in range(size):
                means[c * BLOCK + i] += proba[k * stride + i] * term[i]
        total = 0
        for i in range(size):
            total += weights[i] * means[c * BLOCK + i]
        gradient[c] += total
    for k in range(n_classes):
        for c in range(count):
            term = terms + (c * n_classes + k) * stride
            for i in range(size):
                pulls[i] = weights[i] * proba[k * stride + i] * (term[i] - means[c * BLOCK + i])
            for d in range(c + 1):
                term, total = terms + (d * n_classes + k) * stride, 0
                for i in range(size):
                    total += pulls[i] * term[i]
                hessian[c * count + d] += total
                hessian[d * count + c] = hessian[c * count + d]


def log_normalisers(
    const float[:, :, ::1] terms, const double[::1] factors, const double[:, ::1] offsets,
    const double[::1] weights, double[:, ::1] proba,
):
    """sum_i weights_i log sum_k exp(factors . terms[:, k, i] + offsets[k, i]).

    Returns it with its gradient and Hessian in `factors`, and fills `proba` with the softmax.
    """
    cdef Py_ssize_t count = terms.shape[0], n_classes = terms.shape[1], m = terms.shape[2]
    cdef Py_ssize_t first = 0, size, i
    cdef double value = 0
    if (
        (factors.shape[0], weights.shape[0]) != (count, m)
        or (offsets.shape[0], offsets.shape[1]) != (n_classes, m)
        or (proba.shape[0], proba.shape[1]) != (n_classes, m)
    ):
        raise ValueError("the scores do not match their samples")
    gradient, hessian = np.zeros(count), np.zeros((count, count))
    cdef double[::1] slopes = gradient
    cdef double[:, ::1] curvatures = hessian, work = np.empty((count + 2, BLOCK))
    with nogil:
        while first < m:
            size = min(<Py_ssize_t>BLOCK, m - first)
            probabilities(&terms[0, 0, first], &factors[0], &offsets[0, first], count, n_classes,
                          m, size, &proba[0, first], &work[0, 0], &work[1, 0])
            for i in range(size):
                value += weights[first + i] * (work[0, i] + log(work[1, i]))
            add_derivatives(&terms[0, 0, first], &proba[0, first], &weights[first], count,
                            n_classes, m, size, &work[2, 0], &work[0, 0], &slopes[0],
                            &curvatures[0, 0])
            first += size
    return value, gradient, hessian
