"""The probability that a sample is of a class that training never saw."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from .._data.state import Section, State
from .familiarity import SIGNS, strangeness

TURNS = 4  # each holds out about a quarter of the classes
# Where no class can be held out: slopes for the strangeness and for each of its signs, and an
# intercept that makes a sample as likely unseen as not at a familiarity of about 0.07.
USUAL_RATIO = np.array([2.0, *[0.0] * SIGNS, -3.0])
PULL = 0.3  # towards that, against the evidence of held-out classes
WORTH = 10.0  # samples that each held-out class counts for


def turns(n_classes: int, pooled: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The classes to hold out in each turn. Two must stay, as do the `pooled` strangers."""
    if n_classes > 2:
        others = rng.permutation(np.setdiff1d(np.arange(n_classes), pooled))
        yield from (held for held in np.array_split(others, TURNS) if len(held))


def _terms(signs: np.ndarray) -> np.ndarray:
    return np.column_stack((strangeness(signs), signs, np.ones(len(signs))))


def likelihood_ratio(seen: list[np.ndarray], unseen: list[np.ndarray], n_held: int) -> np.ndarray:
    """Logistic regression of unseen against seen signs, at equal odds and with no falling slope."""
    if not seen:
        return USUAL_RATIO
    sides = -_terms(np.vstack(seen)), _terms(np.vstack(unseen))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = PULL * np.square(x - USUAL_RATIO).sum() / 2, PULL * (x - USUAL_RATIO)
        for terms in sides:
            value -= WORTH * n_held * log_expit(terms @ x).mean()
            gradient -= WORTH * n_held * expit(-terms @ x) @ terms / len(terms)
        return value, gradient

    bounds = [(0, None)] * (1 + SIGNS) + [(None, None)]
    return minimize(objective, USUAL_RATIO, jac=True, bounds=bounds).x


@dataclass(frozen=True)
class Unseen:
    """Such samples make up shares[k] of those in use, and are called by class k."""

    shares: np.ndarray
    ratio: np.ndarray

    def mixed(self, logits: np.ndarray, signs: np.ndarray, alive: np.ndarray) -> np.ndarray:
        """Log probabilities that allow for them. A dead sample says nothing either way."""
        total, named = self.shares.sum(), self.shares > 0
        odds = (alive * (_terms(signs) @ self.ratio) + np.log(total / (1 - total)))[:, None]
        mixed = log_softmax(logits, axis=1) + log_expit(-odds)
        own = np.log(self.shares[named] / total) + log_expit(odds)
        mixed[:, named] = np.logaddexp(mixed[:, named], own)
        return mixed

    def state(self) -> State:
        return dict(vars(self))

    @staticmethod
    def restore(section: Section, n_classes: int) -> "Unseen":
        shares = section.array("shares", np.float64, n_classes, least=0)
        section.require(0 < shares.sum() < 1, "shares", "sum to between 0 and 1")
        return Unseen(shares, section.array("ratio", np.float64, len(USUAL_RATIO)))
