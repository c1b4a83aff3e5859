"""What the held-out samples say of a fitted MatrixClassifierCV."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._data.folds import Folds
from .._data.pricing import Pricing
from .._runtime.warnings import warn

# A class is validated where most of its tested weight meets models that knew this much of it.
LEAST_KNOWN = 0.2


def figures(
    pricing: Pricing, logits: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The mean cost, the best constant decision's, and then each class's recall."""
    proba, n_classes = softmax(logits, axis=1), len(pricing.classes)
    predicted = pricing.classes[proba.argmax(axis=1)]
    if pricing.known is not None:
        predicted = pricing.predictions(proba, pricing.known)
    hits = np.bincount(codes, weights * (predicted == pricing.classes[codes]), n_classes)
    sizes = np.bincount(codes, weights, n_classes)
    recalls = np.divide(hits, sizes, out=np.full(n_classes, np.nan), where=sizes > 0)
    return np.concatenate((pricing.held_out_costs(proba, codes, weights), recalls))


def as_dict(found: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    mean_cost, constant_cost, *recalls = found.tolist()
    return {
        "mean_cost": mean_cost,
        "constant_cost": constant_cost,
        "recall": dict(zip(classes.tolist(), recalls)),
    }


def warn_of_unvalidated(folds: Folds, labels: np.ndarray) -> None:
    """`labels` has one for each of the folds' classes."""

    def masses(mask: np.ndarray) -> np.ndarray:
        return np.bincount(folds.codes[mask], folds.weights[mask], folds.n_classes)

    whole = np.bincount(folds.codes, folds.weights)
    tested, fairly = np.zeros((2, folds.n_classes))
    for train, test in zip(folds.train, folds.test):
        tested += masses(test)
        fairly += masses(test & ~train) * (masses(train) >= LEAST_KNOWN * whole)
    if len(weak := labels[2 * fairly <= tested].tolist()):
        listed = ", ".join(map(repr, weak[:5])) + ", ..." * (len(weak) > 5)
        warn(
            f"The class(es) {listed} could hardly be validated: most of their samples lie in one "
            "group or fold, or they have only one. Their probabilities and their figures in "
            "validation_ are rough. Add samples of them from other groups."
        )
