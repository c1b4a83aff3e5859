"""The training samples as a kind sees them: who trains and who is scored in each fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SCORED_ROWS = 30_000  # more validation scores would cost time and tell nothing new
FEWEST_SCORED = 100  # of one class, before it is thinned
LIGHT = 0.01  # of a typical weight: lighter rows are thinned even among few


@dataclass(frozen=True)
class Folds:
    """The samples numbered `rows`, ascending. Codes and weights follow `rows`; weights average 1.

    `train` and `test` are (folds, n) masks. Fits are numbered as the folds, and one more, the
    last, trains on everything. A fold's training part may lack a class.
    """

    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    n_classes: int
    train: np.ndarray
    test: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def memberships(self) -> np.ndarray:
        """(fits, n): the training masks."""
        return np.vstack((self.train, np.ones(len(self), bool)))

    @cached_property
    def gains(self) -> np.ndarray:
        """What gives every fit the same total weight, so that a penalty means the same in each."""
        return len(self) / np.array([self.weights[mask].sum() for mask in self.memberships])

    def fit_weights(self, fit: int) -> np.ndarray:
        return self.weights * self.memberships[fit] * self.gains[fit]

    @cached_property
    def class_masses(self) -> np.ndarray:
        """(fits, K): the weight of each class in each fit."""
        fits = range(len(self.memberships))
        return np.array(
            [np.bincount(self.codes, self.fit_weights(fit), self.n_classes) for fit in fits]
        )

    @cached_property
    def scored(self) -> np.ndarray:
        """(folds, n): the samples that count, being tested by a model that knew their class.

        Validation scores come in the order of `scored.nonzero()`. Large classes are thinned.
        """
        scored = self.test & (self.class_masses[:-1] > 0)[:, self.codes]
        tested = scored.any(axis=0)
        most = max(SCORED_ROWS // self.n_classes, FEWEST_SCORED)
        strides = np.bincount(self.codes[tested], minlength=self.n_classes) // most + 1
        if strides.max() == 1:
            return scored
        return scored & (places(self.codes, ~tested) % strides[self.codes] == 0)

    def select(
        self, chosen: np.ndarray | slice, weights: np.ndarray, folds: np.ndarray | slice = np.s_[:]
    ) -> "Folds":
        """The samples at the ascending positions `chosen`, with new weights."""
        return Folds(
            self.rows[chosen],
            self.codes[chosen],
            weights / weights.mean(),
            self.n_classes,
            self.train[folds][:, chosen],
            self.test[folds][:, chosen],
        )


def places(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each sample's place within its class, in the order of `keys`."""
    order, counts = np.lexsort((keys, codes)), np.bincount(codes)
    found = np.empty(len(codes), np.intp)
    found[order] = np.arange(len(codes)) - (counts.cumsum() - counts)[codes[order]]
    return found


def draw(weights: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `size` distinct positions, ascending, with chances that follow the weights.

    Their new weights stand for the rows that were left out too.
    """
    if size >= len(weights):
        return np.arange(len(weights)), weights
    chances = weights * (size / weights.sum())
    # A heavy row is drawn only once, which leaves room for more of the others.
    while (certain := chances >= 1).any() and chances.max() > 1 and chances[~certain].any():
        chances = np.where(certain, 1, chances * ((size - certain.sum()) / chances[~certain].sum()))
    # One comb over a random order draws the expected number to within one.
    order = rng.permutation(len(weights))
    steps = np.floor(np.minimum(chances[order], 1).cumsum() + rng.random())
    drawn = np.sort(order[np.diff(steps, prepend=0) > 0])
    return drawn, weights[drawn] / np.minimum(chances[drawn], 1)


def draw_to_count(
    weights: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A `draw` for what counts rows, such as a quantile or a leaf: it thins the light ones."""
    weights = weights / weights.max()  # whose squares neither overflow nor vanish
    typical = weights @ weights / weights.sum()
    counting = round(np.minimum(weights / (LIGHT * typical), 1).sum())
    drawn, weights = draw(weights, min(most, counting), rng)
    return drawn, weights / weights.mean()
