"""Least squares on class indicators in every fold, with the work shared between the folds.

A model is (K, P + 1), the intercepts last. Its P coordinates are training samples in `DualRidge`
and features in `PrimalRidge`. Fits are numbered as in `Folds`.
"""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from .._data.folds import Folds
from .._data.mapped import Mapped
from .._data.samples import slices
from .._kernels.linalg import solve, solve_subsets
from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .cholesky import factor_with_ridge
from .curvature import with_ones

FLOPS_PER_CALL = 2e8  # a kernel returns this often, so that folds can go to other threads
GRAM_FLOPS = 1e9  # likewise, for a Gram matrix
GRAM_SLICES = 4  # more would cost more in additions than they gain in balance
MOST_GRAM_FLOPS = 2e10  # in one slice, for a prompt Ctrl-C
# Relative to the Gram matrix's largest eigenvalue, a ridge below these is lost in rounding.
SINGLE_RIDGE, LEAST_RIDGE = 1e-5, 1e-7
TILE_ROWS = 1200  # of a band of a Gram matrix: smaller bands save little more of its lower half
NARROW = 256  # sums of fewer features are cheap enough in float64


class Ridge(Protocol):
    @property
    def folds(self) -> Folds: ...

    def solve(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        """A model per fit, and the mean of its score k over its samples of class l, as [k, l]."""

    def validate(self, models: np.ndarray) -> np.ndarray:
        """(candidates, K, scored samples), for models (candidates, folds, K, P + 1)."""

    def on_features(self, model: np.ndarray) -> np.ndarray:
        """A model as weights on the features."""


def discriminant(class_scores: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per fit, the matrix and offsets that turn ridge scores into Gaussian log-likelihoods.

    Ridge inverts the total scatter. That differs from the shrunken within-class scatter by rank K,
    so Woodbury's identity turns one model into the other with a K x K solve.
    """
    totals = masses.sum(axis=1)[:, None, None]
    priors = masses[:, :, None] / totals
    inverse = np.divide(1, masses, out=np.zeros_like(masses), where=masses > 0)[:, :, None]
    between = (class_scores - priors) * inverse
    identity = np.eye(masses.shape[1])
    mixing = np.linalg.inv((1 + 1e-9) * identity - between * masses[:, None, :]) * totals
    offsets = (mixing @ (priors * inverse))[:, :, 0] + np.einsum("fkl,flk->fk", mixing, between) / 2
    return mixing * inverse.swapaxes(1, 2), -offsets


def gram_of(features: np.ndarray, workers: Workers) -> np.ndarray:
    n, width = features.shape
    flops = n * n * width
    count = int(max(min(flops / GRAM_FLOPS, GRAM_SLICES), flops / MOST_GRAM_FLOPS, 1))

    def product(part: slice) -> np.ndarray:
        workers.poll()
        return features[:, part] @ features[:, part].T

    grams = workers.map(product, slices(width, 1, -(-width // count)))
    gram = next(grams)
    for more in grams:
        gram += more
    return gram


@dataclass(frozen=True)
class DualRidge:
    """For few samples: everything comes from their float32 Gram matrix, or from any kernel."""

    folds: Folds
    gram: np.ndarray
    features: np.ndarray  # (n, 0) for a kernel, whose models only validate
    workers: Workers

    def solve(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        folds = self.folds
        weights = np.array([folds.fit_weights(fit) for fit in fits])
        largest = float((weights @ self.gram.diagonal()).max())
        alpha = max(alpha, LEAST_RIDGE * largest)
        gram = self.gram if alpha > SINGLE_RIDGE * largest else self.gram.astype(np.float64)

        def solve_some(some: np.ndarray) -> np.ndarray:
            self.workers.poll()
            return solve_subsets(gram, some, alpha, folds.codes, folds.n_classes)

        size = int(3 * FLOPS_PER_CALL / len(folds) ** 3) + 1
        batches = np.split(weights, range(size, len(weights), size))
        duals = np.concatenate(list(self.workers.map(solve_some, batches)), dtype=np.float64)
        # Indicators sum to 1, so the solutions sum to that for a constant, which is the one to
        # take away for free intercepts.
        constant, sums = duals.sum(axis=1, keepdims=True), duals.sum(axis=2, keepdims=True)
        intercepts = sums / sums.sum(axis=1, keepdims=True)
        duals -= intercepts * constant
        # A training sample's residual is alpha times its dual over its weight.
        identity, masses = np.eye(folds.n_classes), folds.class_masses[fits][:, None]
        class_scores = identity - alpha * (duals @ identity[folds.codes]) / (masses + (masses == 0))
        return np.concatenate((duals, intercepts), axis=2), class_scores

    def validate(self, models: np.ndarray) -> np.ndarray:
        parts = [
            models[:, fold, :, :-1] @ self.gram[scored].T + models[:, fold, :, -1:]
            for fold, scored in enumerate(self.folds.scored)
        ]
        return np.concatenate(parts, axis=2)

    def on_features(self, model: np.ndarray) -> np.ndarray:
        return np.column_stack((model[:, :-1].astype(np.float32) @ self.features, model[:, -1]))


@dataclass
class _Sums:
    """The weighted Gram matrix of (features, 1), and their sums over each class.

    Only the tiles of the upper triangle are kept, which halves what is stored, added and sent.
    """

    tiles: list[np.ndarray]
    classes: np.ndarray

    @staticmethod
    def of(n_classes: int, features: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> "_Sums":
        dtype = np.float64 if features.shape[1] < NARROW else np.float32
        roots = np.sqrt(weights)
        design = with_ones(features.astype(dtype, copy=False), roots)
        indicators = np.zeros((n_classes, len(codes)), dtype)
        indicators[codes, np.arange(len(codes))] = roots
        tiles = [
            design[:, rows].T @ design[:, columns] for rows, columns in _tiles(design.shape[1])
        ]
        return _Sums(tiles, (indicators @ design).astype(np.float64))

    def __iadd__(self, other: "_Sums") -> "_Sums":
        for own, more in zip(self.tiles, other.tiles):
            own += more
        self.classes += other.classes
        return self

    def upper_gram(self) -> np.ndarray:
        size = self.classes.shape[1]
        gram = np.zeros((size, size), self.tiles[0].dtype)
        for place, tile in zip(_tiles(size), self.tiles):
            gram[place] = tile
        return gram


def _tiles(size: int) -> list[tuple[slice, slice]]:
    """For each band of rows, its square on the diagonal and what lies to the right of that."""
    bands = slices(size, 1, TILE_ROWS)
    return [(band, columns) for band in bands for columns in (band, slice(band.stop, None))]


class PrimalRidge:
    """For many samples: only sums leave the source, so memory does not grow with them."""

    def __init__(self, folds: Folds, mapped: Mapped) -> None:
        self.folds, self.mapped = folds, mapped
        members, size = folds.memberships, mapped.width + 1
        require_memory(
            4 * (len(members) + 8) * size**2,
            f"Validating {mapped.width} features in {len(members) - 1} folds",
            "Use fewer folds, or MatrixClassifier.",
        )
        self.sums: dict[int, _Sums] = {}
        # Samples that train the same fits are summed once, and the sum goes to all those fits.
        order = np.lexsort(members)
        changes = np.flatnonzero(np.diff(members[:, order], axis=1).any(axis=0))
        for alike in np.split(order, changes + 1):
            columns = folds.codes[alike], folds.weights[alike]
            sums = mapped.total(partial(_Sums.of, folds.n_classes), alike, *columns)
            for fit in np.flatnonzero(members[:, alike[0]]).tolist():
                if fit in self.sums:
                    self.sums[fit] += sums
                else:
                    self.sums[fit] = deepcopy(sums)

    def solve(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        def fit_one(fit: int) -> np.ndarray:
            self.mapped.workers.poll()
            sums = self.sums[fit]
            ridge = np.append(np.full(self.mapped.width, alpha / self.folds.gains[fit]), 0)
            model = sums.classes.astype(sums.tiles[0].dtype)
            solve(factor_with_ridge(sums.upper_gram(), ridge)[0], model)
            return model

        each = self.mapped.workers.map if self.mapped.width >= NARROW else map
        models = np.array(list(each(fit_one, fits)), np.float64)
        sums = np.array([self.sums[fit].classes * self.folds.gains[fit] for fit in fits])
        masses = self.folds.class_masses[fits][:, None]
        return models, models @ sums.swapaxes(1, 2) / (masses + (masses == 0))

    def validate(self, models: np.ndarray) -> np.ndarray:
        return validate_on(self.mapped, self.folds, models)

    def on_features(self, model: np.ndarray) -> np.ndarray:
        return model


def validate_on(mapped: Mapped, folds: Folds, models: np.ndarray) -> np.ndarray:
    """`Ridge.validate`, for any models that are linear in the features."""
    parts = []
    for fold, scored in enumerate(folds.scored):
        if scored.any():
            stacked = models[:, fold].reshape(-1, mapped.width + 1)
            product = partial(_times, stacked[:, :-1].T.astype(np.float32))
            parts.append(mapped.collect(product, scored.nonzero()[0]) + stacked[:, -1])
    return np.concatenate(parts).T.reshape(len(models), folds.n_classes, -1)


def _times(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return features @ weights
