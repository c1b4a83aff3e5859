# The squared hinge of a pair (sample, other class j), as every solver sees it. With the pair's
# slack z = 1 - g_y + g_j and its weight w, the loss is w e^2 for the excess e = max(0, z).
# Half its first derivative, the pull, is w e, and half its second is w where e > 0.

from cython cimport floating


cdef inline double excess(double slack, double weight) noexcept nogil:
    """Zero for a pair that is not active. One without weight may have any slack, even NaN."""
    return slack if (slack > 0) & (weight > 0) else 0


cdef struct Totals:
    double loss, pull


cdef inline Totals add_pulls(
    const double* slack, const double* weights, Py_ssize_t count, floating* pulls, double* sums,
) noexcept nogil:
    """Set the pulls of `count` pairs, add each to its entry of `sums`, and total them."""
    cdef Py_ssize_t i
    cdef double loss = 0, total = 0, over, pull
    for i in range(count):
        over = excess(slack[i], weights[i])
        pull = weights[i] * over
        pulls[i] = <floating>pull
        sums[i] += pull
        total += pull
        loss += pull * over
    return Totals(loss, total)
