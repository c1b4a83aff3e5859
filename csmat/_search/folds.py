"""The training data as the search sees it: who trains and who is scored in each fold."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.samples import Scaling

SCORED_ROWS = 100_000


@dataclass(frozen=True)
class Data:
    """Rows `rows` of the caller's samples. Codes and weights follow `rows`; weights average 1.

    `train` and `test` are (folds, n) masks.
    """

    samples: np.ndarray
    scaling: Scaling
    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    n_classes: int
    train: np.ndarray
    test: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def scaled(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.scaling.apply(self.samples, np.ascontiguousarray(self.rows[which]), np.float32)

    @cached_property
    def memberships(self) -> np.ndarray:
        """The training masks of the folds, then that of the final model."""
        return np.vstack((self.train, np.ones(len(self), bool)))

    @cached_property
    def gains(self) -> np.ndarray:
        """What gives every fit the same total weight, so that a penalty means the same in each."""
        return len(self) / np.array([self.weights[mask].sum() for mask in self.memberships])

    def fit_weights(self, fit: int) -> np.ndarray:
        return self.weights * self.memberships[fit] * self.gains[fit]

    @cached_property
    def class_masses(self) -> np.ndarray:
        """(folds + 1, K): the weight of each class in each fit."""
        fits = range(len(self.memberships))
        return np.array(
            [np.bincount(self.codes, self.fit_weights(f), self.n_classes) for f in fits]
        )

    @cached_property
    def scored(self) -> np.ndarray:
        """(folds, n): the samples that count, being tested by a model that knew their class.

        Large classes are thinned, since more scores would cost time and tell nothing new.
        """
        scored = self.test & (self.class_masses[:-1] > 0)[:, self.codes]
        strides = np.bincount(self.codes) // max(SCORED_ROWS // self.n_classes, 100) + 1
        return scored & (_places(self.codes, np.arange(len(self))) % strides[self.codes] == 0)

    def usable(self) -> "Data":
        """Without the folds that cannot train a classifier or that score nothing."""
        known = np.array([np.bincount(self.codes[m], None, self.n_classes) for m in self.train]) > 0
        known = known.reshape(-1, self.n_classes)
        keep = (known.sum(axis=1) > 1) & (self.test & known[:, self.codes]).any(axis=1)
        return self._with(slice(None), self.weights, keep)

    def tilted(self) -> tuple["Data", np.ndarray]:
        """The data with its classes halfway to balance, and each class's factor.

        Errors on rare classes are usually the dear ones, so decisions fall where such a class is
        unlikely. A model that cannot be right everywhere should be right there. A class of a few
        samples is lifted less, as it would add only noise. Bayes' rule undoes the tilt afterwards.
        """
        tilts = (self.class_masses[-1] + 30) ** -0.5
        return self._with(slice(None), self.weights * tilts[self.codes], slice(None)), tilts

    def require_two_scored_classes(self) -> None:
        if len(np.unique(self.codes[self.scored.any(axis=0)])) < 2:
            raise ValueError(
                "The folds test fewer than two classes that their training part also has, so "
                "nothing can be validated. Spread each class over several groups or folds."
            )

    def subsample(self, size: int, rng: np.random.Generator) -> "Data":
        """About `size` samples: rare classes stay whole, and weights restore the frequencies."""
        counts = np.bincount(self.codes)
        # Every class gets an equal part of half the size, and the rest goes by frequency.
        quotas = np.minimum(counts, max(size // (2 * len(counts)), 3))
        spare = max(size - quotas.sum(), 0) / max((counts - quotas).sum(), 1)
        quotas = quotas + np.ceil((counts - quotas) * spare)
        chosen = (_places(self.codes, rng.random(len(self))) < quotas[self.codes]).nonzero()[0]
        codes, weights = self.codes[chosen], self.weights[chosen]
        weights = weights * (self.class_masses[-1] / np.bincount(codes, weights))[codes]
        return self._with(chosen, weights, slice(None)).usable()

    def _with(
        self, chosen: np.ndarray | slice, weights: np.ndarray, folds: np.ndarray | slice
    ) -> "Data":
        return Data(
            self.samples,
            self.scaling,
            self.rows[chosen],
            self.codes[chosen],
            weights / weights.mean(),
            self.n_classes,
            self.train[folds][:, chosen],
            self.test[folds][:, chosen],
        )


def _places(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each sample's place within its class, in the order of `keys`."""
    order, counts = np.lexsort((keys, codes)), np.bincount(codes)
    places = np.empty(len(codes), np.intp)
    places[order] = np.arange(len(codes)) - (counts.cumsum() - counts)[codes[order]]
    return places


def stratified(codes: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Test masks that deal each class evenly among the folds, whatever its size."""
    folds = np.empty(len(codes), np.intp)
    folds[np.lexsort((rng.random(len(codes)), codes))] = np.arange(len(codes)) % n_folds
    return folds == np.arange(n_folds)[:, None]


def default_masks(
    codes: np.ndarray, groups: np.ndarray | None, n_folds: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and test masks. `groups` are codes, and each stays within one fold."""
    n_folds = n_folds or (5 if len(codes) <= 10_000 else 3)
    if groups is not None:
        n_classes = codes.max() + 1
        pairs, counts = np.unique(groups * n_classes + codes, return_counts=True)
        order = np.lexsort((-counts, pairs // n_classes))
        _, first = np.unique(pairs[order] // n_classes, return_index=True)
        commonest_classes = pairs[order[first]] % n_classes
        test = stratified(commonest_classes, n_folds, rng)[:, groups]
        return ~test, test
    testable = np.bincount(codes) > 1
    if testable.sum() < 2:
        # Nothing can be held out, so the training scores are all there is to calibrate on.
        return np.ones((1, len(codes)), bool), np.ones((1, len(codes)), bool)
    test = stratified(codes, n_folds, rng) & testable[codes]
    return ~test, test


def masks(splits: Iterable[tuple[np.ndarray, np.ndarray]], n: int) -> tuple[np.ndarray, np.ndarray]:
    """A splitter's index pairs as training and test masks."""
    pairs = list(splits)
    result = np.zeros((2, len(pairs), n), bool)
    for fold, (train, test) in enumerate(pairs):
        try:
            result[0, fold, train] = result[1, fold, test] = True
        except IndexError as error:
            raise ValueError(f"cv gives indices that do not fit {n} samples: {error}") from None
    return result[0], result[1]
