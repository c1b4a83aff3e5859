"""Dual coordinate ascent for the multi-class squared hinge, given the rows' Gram matrix.

The weights are W_k = sum_i duals[i, k] x_i. A pair (i, j) has a multiplier -duals[i, j] >= 0,
and duals[i, y_i] is the sum of sample i's multipliers. Free intercepts demand that each class's
duals sum to zero, which the method of multipliers enforces with the intercepts themselves.
"""

import numpy as np

from cython cimport floating

from ._hinge cimport excess
from ._simd cimport vectorised

cdef double OVERSHOOT = 0.7  # the most by which a step goes past its optimum; 1 would not converge


cdef vectorised add_row(
    floating* scores, const floating* row, const double* changes, Py_ssize_t n_classes,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef floating change
    for k in range(n_classes):
        change = <floating>changes[k]
        if change != 0:
            for i in range(n):
                scores[k * n + i] += change * row[i]


cdef inline bint best_duals(
    const double* slack, const double* weights, const double* duals, Py_ssize_t label,
    Py_ssize_t n_classes, double norm, double alpha, Py_ssize_t* live, double* reach,
    double* gains, double* changes,
) noexcept nogil:
    """The changes that optimise one sample's duals, stretched a little. False if there are none."""
    cdef Py_ssize_t count = 0, kept, j, at
    cdef double top, bottom = 1, level = 0, free, total = 0, stretch
    for j in range(n_classes):
        # The slack that the pair would have without this sample's own duals.
        free = slack[j] + norm * (duals[label] - duals[j])
        live[count], reach[count] = j, free
        count += (free > 0) & (weights[j] > 0)
    if count == 0 and duals[label] == 0:
        return False
    for at in range(count):
        gains[at] = weights[live[at]] / (norm * weights[live[at]] + alpha)
    # multiplier_j = gain_j max(0, reach_j - level), where level is norm times their sum.
    while count:
        top, bottom, kept = 0, 1, 0
        for at in range(count):
            top += gains[at] * reach[at]
            bottom += norm * gains[at]
        level = norm * top / bottom
        for at in range(count):
            live[kept], reach[kept], gains[kept] = live[at], reach[at], gains[at]
            kept += reach[at] > level
        if kept == count:
            break
        count = kept
    for j in range(n_classes):
        changes[j] = -duals[j]
    for at in range(count):
        free = gains[at] * (reach[at] - level)
        changes[live[at]] -= free
        total += free
    changes[label] += total
    # Going past the optimum speeds up correlated rows, the more so the less alpha damps them.
    stretch = 1 + OVERSHOOT * (bottom - 1) / bottom
    for j in range(n_classes):
        if j != label and duals[j] + stretch * changes[j] > 0:  # a multiplier would turn negative
            stretch = 1
    for j in range(n_classes):
        changes[j] *= stretch
    return True


def ascend(
    const floating[:, ::1] gram, const Py_ssize_t[::1] labels, const double[:, ::1] pair_weights,
    double alpha, double[:, ::1] duals, double[::1] intercepts, floating[:, ::1] scores,
    double[::1] objectives, double tol, unsigned long long seed,
):
    """Update `duals` (n, K), `intercepts` and `scores` (K, n) = duals' gram in place.

    Each entry of `objectives` is two sweeps over the samples. Stops when the duality gap is
    within `tol` of the objective, and returns (entries, converged).
    """
    cdef Py_ssize_t n = gram.shape[0], n_classes = duals.shape[1], used = 0, steps = 0
    cdef Py_ssize_t _sweep, i, at, k, label
    cdef double[:, ::1] work = np.zeros((6, n_classes))
    cdef double* slack = &work[0, 0]
    cdef double* changes = &work[1, 0]
    cdef double* sums = &work[2, 0]
    cdef double* mass = &work[3, 0]
    cdef Py_ssize_t[::1] order = np.empty(n, np.intp), live = np.empty(n_classes, np.intp)
    cdef double stiffness = 0, total = 0, bar, objective, gap, weight, multiplier, hinge
    cdef bint converged = False
    with nogil:
        for i in range(n):
            weight = 0
            for k in range(n_classes):
                weight += pair_weights[i, k]
                sums[k] += duals[i, k]
            order[used] = i
            used += weight > 0
            total += weight
            # The multipliers' step: a tenth of the mean squared length, lest it drown the rows.
            stiffness += gram[i, i] * 0.1 / n
        # Under a large alpha the duals are small, and must still move the intercepts.
        stiffness = max(stiffness, 0.25 * alpha * n_classes / total) if total > 0 else 1
        while steps < objectives.shape[0] and not converged:
            for _sweep in range(2):
                for at in range(used):
                    # A Fisher-Yates shuffle, on Knuth's linear congruential generator.
                    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL
                    k = at + <Py_ssize_t>((seed >> 32) * <unsigned long long>(used - at) >> 32)
                    order[at], order[k] = order[k], order[at]
                    i = order[at]
                    label = labels[i]
                    bar = scores[label, i] + intercepts[label] - 1
                    for k in range(n_classes):
                        slack[k] = scores[k, i] + intercepts[k] - bar
                    if best_duals(slack, &pair_weights[i, 0], &duals[i, 0], label, n_classes,
                                  gram[i, i] + stiffness, alpha, &live[0], &work[4, 0],
                                  &work[5, 0], changes):
                        for k in range(n_classes):
                            duals[i, k] += changes[k]
                            sums[k] += changes[k]
                            intercepts[k] += stiffness * changes[k]
                        add_row(&scores[0, 0], &gram[i, 0], changes, n_classes, n)
                for k in range(n_classes):
                    intercepts[k] += stiffness * sums[k]
            objective = gap = 0
            for k in range(n_classes):
                mass[k] = 1e-300
            for at in range(used):
                i = order[at]
                label = labels[i]
                bar = scores[label, i] + intercepts[label] - 1
                for k in range(n_classes):
                    objective += alpha * duals[i, k] * scores[k, i]
                    weight, hinge = pair_weights[i, k], scores[k, i] + intercepts[k] - bar
                    if weight > 0 and (hinge > 0 or duals[i, k] != 0):
                        multiplier = -alpha * duals[i, k]
                        gap -= 2 * multiplier * min(hinge, 0)
                        hinge = excess(hinge, weight)
                        objective += weight * hinge * hinge
                        gap += (weight * hinge - multiplier) ** 2 / weight
                        mass[k] += weight
                        mass[label] += weight
            for k in range(n_classes):
                # What moving the intercept would still gain, with the weights following it.
                if mass[k] > 1e-300:
                    gap += alpha * sums[k] ** 2 * (alpha / mass[k] + stiffness)
            objectives[steps] = objective
            steps += 1
            converged = gap <= tol * objective
    return steps, converged
