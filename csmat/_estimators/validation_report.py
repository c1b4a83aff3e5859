"""What the held-out samples say of a fitted MatrixClassifierCV."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._data.folds import Folds
from .._runtime.warnings import listed, warn
from .._search.procedure import HeldOut
from .._search.unseen import Unseen
from .cv_classes import Classes

# A class is validated where most of its tested weight meets models that knew this much of it.
LEAST_KNOWN = 0.2


def of(
    classes: Classes, held_out: HeldOut, columns: np.ndarray, unseen: Unseen | None
) -> dict[str, Any]:
    """`columns` are the places of the folds' classes among all."""
    pricing, n_classes = classes.pricing, len(classes.shift)
    logits = classes.spread(held_out.logits, columns)
    codes, weights = columns[held_out.codes], held_out.weights
    if unseen is not None:
        rows, codes, weights = _with_strangers(classes, held_out, codes)
        logits = unseen.mixed(logits, held_out.signs, np.ones(len(logits)))[rows]
    proba = softmax(logits, axis=1)
    predicted = pricing.classes[proba.argmax(axis=1)]
    if pricing.known is not None:
        predicted = pricing.predictions(proba, pricing.known)
    hits = np.bincount(codes, weights * (predicted == pricing.classes[codes]), n_classes)
    sizes = np.bincount(codes, weights, n_classes)
    recalls = np.divide(hits, sizes, out=np.full(n_classes, np.nan), where=sizes > 0)
    return as_dict(
        np.append(pricing.held_out_costs(proba, codes, weights), recalls), pricing.classes
    )


def _with_strangers(
    classes: Classes, held_out: HeldOut, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, classes and shares in use. The strangers stand in for each label of `unseen`."""
    seen, strangers = np.flatnonzero(held_out.codes >= 0), np.flatnonzero(held_out.codes < 0)
    codes, weights = codes[seen], held_out.weights[seen]
    shares = np.maximum(classes.pricing.shares - classes.unseen, 0)
    weights = weights * shares[codes] / np.bincount(codes, weights)[codes]
    labels = np.flatnonzero(classes.unseen)
    called = labels.repeat(len(strangers))
    return (
        np.append(seen, np.tile(strangers, len(labels))),
        np.append(codes, called),
        np.append(weights, classes.unseen[called] / max(len(strangers), 1)),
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
        warn(
            f"The class(es) {listed(weak)} could hardly be validated: most of their samples lie in "
            "one group or fold, or they have only one. Their probabilities and their figures in "
            "validation_ are rough. Add samples of them from other groups."
        )
