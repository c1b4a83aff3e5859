"""Small weighted problems for the published family."""

import numpy as np
import pytest

# (n, d1, d2). The last four have fewer samples than rows or columns, two of them so few that the
# solver moves to the span of the samples.
SIZES = [
    (30, 1, 1),
    (60, 5, 1),
    (60, 1, 6),
    (200, 2, 3),
    (40, 7, 5),
    (12, 15, 3),
    (12, 3, 15),
    (12, 30, 2),
    (12, 2, 30),
]
each_size = pytest.mark.parametrize("size", SIZES, ids=str)


def problem(size, n_classes, seed=0):
    """Overlapping classes of unequal size, with offsets, rows in different units, and weights."""
    rng = np.random.default_rng([seed, n_classes, *size])
    n, *shape = size
    y = rng.permutation(np.r_[:n_classes, rng.integers(n_classes, size=n - n_classes)])
    X = rng.normal(size=size) + rng.normal(size=(n_classes, *shape))[y]
    return X * rng.uniform(0.5, 2, (shape[0], 1)) + 3, y, rng.uniform(0.2, 3, n)


def scores(X, coef, intercept):
    return np.tensordot(X, coef.T, axes=(range(1, X.ndim), range(X.ndim - 2, -1, -1))) + intercept
