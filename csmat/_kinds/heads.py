"""Linear heads on a set of features: least squares, and the discriminant that comes with it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from .._data.folds import Folds
from .._data.mapped import Mapped
from .._runtime.threads import Workers
from .._solvers.ridge import DualRidge, PrimalRidge, Ridge, discriminant, gram_of

LOSSES = ("ridge", "discriminant")
WIDEST = 4700  # features in one Gram matrix; wider maps are dealt into several
HELD_ROWS = 3000  # up to here a task's features stay in memory, ready for further trials
HELD_VALUES = 2**26  # and up to so many of them in all
PRIMAL_WIDTH = 0.6  # features per sample; near one, the dual's smaller folds make it the cheaper
GRAM_ROWS = 3000  # in a block, so that adding up its Gram matrix costs little beside computing it


class Head(NamedTuple):
    loss: str
    alpha: float
    rank: int | None = None


class Heads(Protocol):
    def scores(self, alphas: Sequence[float]) -> dict[Head, np.ndarray]:
        """The validation scores of each loss at each alpha."""

    def model(self, head: Head) -> np.ndarray:
        """(K, features + 1), trained on all samples. The intercepts come last."""


class RidgeHeads:
    def __init__(self, ridge: Ridge) -> None:
        self.ridge, self.folds = ridge, ridge.folds
        # The ridge that was validated, if this one only approximates it. A discriminant's scale
        # follows the training residuals, so it must come from there for the calibration to hold.
        self.validated: Ridge | None = None
        self.added_alpha = 0.0  # against the error of that approximation
        self._final: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    @staticmethod
    def of(features: np.ndarray, folds: Folds, workers: Workers) -> "RidgeHeads":
        """Through the Gram matrix of the features or of the samples, whichever costs less."""
        if features.shape[1] < PRIMAL_WIDTH * len(features):
            return RidgeHeads(PrimalRidge(folds, Mapped.held(features, GRAM_ROWS, workers)))
        return RidgeHeads(DualRidge(folds, gram_of(features, workers), features, workers))

    def scores(self, alphas: Sequence[float]) -> dict[Head, np.ndarray]:
        fits, found = range(len(self.folds.train)), {}
        solved = [self.ridge.solve(alpha, fits) for alpha in alphas]
        validated = self.ridge.validate(np.array([models for models, _ in solved]))
        ends = self.folds.scored.sum(axis=1).cumsum()[:-1]
        for alpha, (_, class_scores), scores in zip(alphas, solved, validated):
            mixing, offsets = discriminant(class_scores, self.folds.class_masses[:-1])
            mixed = zip(mixing, np.split(scores, ends, axis=1), offsets[:, :, None])
            found[Head("ridge", alpha)] = scores
            found[Head("discriminant", alpha)] = np.hstack([a @ s + b for a, s, b in mixed])
        return found

    def model(self, head: Head) -> np.ndarray:
        if head.alpha not in self._final:
            last = len(self.folds.train)
            final = range(last, last + 1)
            (model,), class_scores = self.ridge.solve(head.alpha + self.added_alpha, final)
            if self.validated is not None:
                _, class_scores = self.validated.solve(head.alpha, final)
            self._final[head.alpha] = self.ridge.on_features(model), class_scores
        model, class_scores = self._final[head.alpha]
        if head.loss == "ridge":
            return model
        (mixing,), (offsets,) = discriminant(class_scores, self.folds.class_masses[-1:])
        model = mixing @ model
        model[:, -1] += offsets
        return model


class StreamedHeads:
    """Every head at given alphas, trained in passes over the source. No Gram matrix is kept.

    Features beyond `WIDEST` are dealt into hands, and the hands' models are averaged.
    """

    def __init__(self, mapped: Mapped, folds: Folds, alphas: Sequence[float]) -> None:
        heads = [Head(loss, alpha) for alpha in alphas for loss in LOSSES]
        self._models = {head: np.zeros((folds.n_classes, mapped.width + 1)) for head in heads}
        self._scores = dict.fromkeys(heads, np.zeros(()))
        count = -(-mapped.width // WIDEST)
        for first in range(count):
            hand = np.arange(first, mapped.width, count)
            dealt = partial(_dealt, mapped.features, first, count)
            trained = RidgeHeads(
                PrimalRidge(folds, replace(mapped, features=dealt, width=len(hand)))
            )
            for head, scores in trained.scores(alphas).items():
                self._scores[head] = self._scores[head] + scores / count
            # Both losses of an alpha share one solve, so the alphas can go to separate threads.
            list(mapped.workers.map(trained.model, heads[:: len(LOSSES)]))
            for head in heads:
                self._models[head][:, np.append(hand, -1)] += trained.model(head) / count
            del trained  # before the next hand's Gram matrices are allocated

    def scores(self, alphas: Sequence[float]) -> dict[Head, np.ndarray]:
        return {head: scores for head, scores in self._scores.items() if head.alpha in alphas}

    def model(self, head: Head) -> np.ndarray:
        return self._models[head]


def _dealt(features: Callable, first: int, count: int, raw: np.ndarray) -> np.ndarray:
    return features(raw)[:, first::count]


def is_held(n: int, width: int) -> bool:
    """Whether to keep all the features. Twice the rows are worth it, if the dual is the cheaper."""
    most = 2 * HELD_ROWS if width > PRIMAL_WIDTH * n else HELD_ROWS
    return n < WIDEST / 2 or (n <= most and n * width <= HELD_VALUES)
