"""The vote of a one-vs-one model. Pairs i < j are in lexical order, each score positive for j."""

from ._simd cimport vectorised


cdef vectorised add_duels(
    Py_ssize_t n, const double* scores, const unsigned char* present, double* wins, double* sums,
) noexcept nogil:
    """Class 0 of n against each later class j, which wins if scores[j - 1] is positive."""
    cdef Py_ssize_t j
    cdef double score, counts, won, own_wins = 0, own_sum = 0
    for j in range(1, n):
        counts = present[j]
        score = counts * scores[j - 1]
        won = 1. if score > 0 else 0.
        wins[j] += won
        sums[j] += score
        own_wins += counts - won
        own_sum -= score
    wins[0] += own_wins
    sums[0] += own_sum


def add_votes(
    const double[:, ::1] scores, Py_ssize_t first, Py_ssize_t end,
    const unsigned char[::1] present, double[:, ::1] wins, double[:, ::1] sums,
):
    """Add to each class's wins and summed scores, from the pairs with first <= i < end."""
    cdef Py_ssize_t n_classes = present.shape[0], sample, i, pair
    if scores.shape[1] != (end - first) * (2 * n_classes - first - end - 1) // 2:
        raise ValueError("the scores do not match the pairs of classes")
    with nogil:
        for sample in range(scores.shape[0]):
            pair = 0
            for i in range(first, end):
                if present[i]:
                    add_duels(n_classes - i, &scores[sample, pair], &present[i],
                              &wins[sample, i], &sums[sample, i])
                pair += n_classes - i - 1
