"""The Cholesky factor of a Gram matrix plus a ridge, where rounding may outweigh the ridge."""

from typing import TypeVar

import numpy as np

from .._kernels.linalg import factorise

Diagonal = TypeVar("Diagonal", float, np.ndarray)


def factor_with_ridge(gram: np.ndarray, ridge: Diagonal) -> tuple[np.ndarray, Diagonal]:
    """Factor gram + diag(ridge), raising the ridge tenfold until that is definite.

    `gram` is float32 or float64 and is left unchanged; only its upper triangle counts. `ridge` is a
    number, or one per diagonal entry, where an entry of zero stays zero while others can rise.
    Returns the factor for `linalg.solve`, with R of R'R in its upper triangle, and the ridge used.
    """
    limits = np.finfo(gram.dtype)
    while True:
        factor = gram.copy(order="C")
        factor.flat[:: len(gram) + 1] += ridge
        if not len(gram) or factorise(factor):
            return factor, ridge
        largest = max(float(np.abs(gram.diagonal()).max()), float(limits.tiny))
        rounding, highest = float(limits.eps) * largest, float(np.max(ridge))
        if not highest < 10 * len(gram) * largest:
            raise np.linalg.LinAlgError("no ridge makes the Gram matrix positive definite")
        # A ridge far below the rounding of the diagonal would take many steps to have any effect.
        ridge = ridge * max(10, rounding / highest) if highest > 0 else ridge + rounding
