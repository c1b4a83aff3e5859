"""Biases for the classes that have far fewer samples than others, and at most three.

Their own samples cannot set a bias: a single one is only ever scored by models that trained on it.
New ones score far lower, so the class would hardly ever be predicted. The other classes' held-out
samples can: under calibrated probabilities, what a class loses on its own it gains on others.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_softmax

from .._data.folds import Folds
from .race import Outcome

SCARCE = 3  # samples; from four on, a lift no longer lowers the cost
# Such a class loses this power of the share that the others lose.
LOSS_POWER = 0.5
MOST_LIFT = 100.0  # nats


def lifted(outcome: Outcome, folds: Folds) -> Outcome:
    counts, codes = np.bincount(folds.codes), folds.codes[outcome.positions]
    scarce = counts <= min(SCARCE, counts.max() // 2)
    held_out = ~scarce[codes]
    # Where most classes are scarce, their rivals are each other, and lifts would only add noise.
    if not 0 < scarce.mean() <= 0.5 or not held_out.any():
        return outcome
    logs = log_softmax(outcome.evidence[held_out] + outcome.biases, axis=1)
    weights = folds.weights[outcome.positions][held_out]
    weights = weights / weights.sum()
    lost = -np.expm1(logs[np.arange(len(logs)), codes[held_out]]) @ weights
    wanted = lost**LOSS_POWER * folds.class_masses[-1] / len(folds)
    biases = outcome.biases.copy()
    for k in np.flatnonzero(scarce):
        biases[k] += _lift(logs[:, k], weights, wanted[k])
    return replace(outcome, biases=biases)


def _lift(logs: np.ndarray, weights: np.ndarray, wanted: float) -> float:
    """What raises small log probabilities until the probabilities have the wanted mean."""

    def excess(lift: float) -> float:
        return expit(logs + lift) @ weights - wanted

    if excess(0) >= 0:
        return 0.0
    return MOST_LIFT if excess(MOST_LIFT) <= 0 else brentq(excess, 0, MOST_LIFT)
