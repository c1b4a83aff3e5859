"""What the held-out samples say of a fitted MatrixClassifierCV."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._data.folds import Folds
from .._runtime.warnings import warn
from .._search.race import Outcome
from .cv_classes import Classes

# A class is validated where most of its tested weight meets models that knew this much of it.
LEAST_KNOWN = 0.2


def of(classes: Classes, outcome: Outcome, folds: Folds, columns: np.ndarray) -> dict[str, Any]:
    """`columns` are the places of the folds' classes among all."""
    pricing, n_classes = classes.pricing, len(classes.shift)
    proba = softmax(classes.spread(outcome.evidence + outcome.biases, columns), axis=1)
    codes, weights = columns[folds.codes[outcome.positions]], folds.weights[outcome.positions]
    predicted = pricing.classes[proba.argmax(axis=1)]
    if pricing.known is not None:
        predicted = pricing.predictions(proba, pricing.known)
    hits = np.bincount(codes, weights * (predicted == pricing.classes[codes]), n_classes)
    sizes = np.bincount(codes, weights, n_classes)
    recalls = np.divide(hits, sizes, out=np.full(n_classes, np.nan), where=sizes > 0)
    return as_dict(
        np.append(pricing.held_out_costs(proba, codes, weights), recalls), pricing.classes
    )


def as_dict(found: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """From the two costs followed by each class's recall."""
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
