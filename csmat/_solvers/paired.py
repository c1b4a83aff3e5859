"""A confidence interval for the mean of paired differences, in which groups are the units.

It is the Bayesian bootstrap (Rubin 1981) in closed form. Resampling gives each group an
exponential weight, so the mean is nearly a sum of gamma variables, and its first three cumulants
give its quantiles. Two corrections keep the coverage where a plain bootstrap loses it:

- Few groups: the spread is the jackknife's, and the quantile is widened as Student's t is.
- Rare, dear errors, which the test set may lack altogether: each end of the interval allows for
  part of one more sample with the most extreme difference that the prices permit. Where a
  group's samples go wrong together, it is a clump of as many as move together.
"""

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

LEVEL = 0.975  # of each end of a 95% interval
UNSEEN = 0.5  # that part of a sample; for a proportion it gives Jeffreys' interval
LEAST_SKEWNESS = 1e-3  # a gamma variable with so little is as good as normal


def interval(
    differences: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    groups: np.ndarray,
) -> tuple[float, float]:
    """`bounds` are the least and the most that each difference could have been."""
    weights = weights / weights.sum()
    mean = weights @ differences
    shares = np.bincount(groups, weights)
    counted = shares > 0
    residuals = weights * (differences - mean)
    totals = np.bincount(groups, residuals)[counted]
    # How far the mean moves when a group is left out.
    pulls = totals / (1 - shares[counted]) * np.sqrt(1 - 1 / len(totals))
    freedom = max(1 / float(shares @ shares) - 1, 1)
    varies = np.ptp(differences[weights > 0]) > 0
    # The design effect: how many samples move as one.
    clump = max(totals @ totals / (residuals @ residuals), 1) if varies else 1
    least, most = (clump * weights * (bound - mean) for bound in bounds)
    below, above = _reach(-pulls, -least.min(), freedom), _reach(pulls, most.max(), freedom)
    return float(mean - below), float(mean + above)


def _reach(pulls: np.ndarray, extreme: float, freedom: float) -> float:
    """How far the upper end lies above the mean."""
    spread = np.sqrt(pulls @ pulls + UNSEEN * extreme**2)
    if spread == 0:
        return 0.0
    skewness = 2 * (((pulls / spread) ** 3).sum() + UNSEEN * (extreme / spread) ** 3)
    widening = stdtrit(freedom, LEVEL) / ndtri(LEVEL)
    return UNSEEN * extreme + spread * widening * _gamma_quantile(skewness)


def _gamma_quantile(skewness: float) -> float:
    """Of a standardised gamma variable. A short tail is not trusted, and counts as a normal one."""
    shape = 4 / max(skewness, LEAST_SKEWNESS) ** 2
    return (gammaincinv(shape, LEVEL) - shape) / np.sqrt(shape)
