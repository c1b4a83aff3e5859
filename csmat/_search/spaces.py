"""Training linear heads on a map's features, in every fold, with the work shared between them.

A model is (K, P + 1), the intercepts last. Its P coordinates are features in a `FeatureSpace`,
and training samples in a `SampleSpace`. Fits are numbered as the folds; the last is on all data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.samples import Scaling, slices
from .._kernels.linalg import factorise, solve, solve_subsets
from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .._solvers import hinge
from .._solvers.curvature import with_ones
from .._solvers.in_memory import FLOPS_PER_CALL, Dual
from .._solvers.lbfgs import Progress
from .._solvers.shards import LocalSource, Shard
from .._solvers.smoothing import Smoothing
from .._solvers.streaming import Problem
from .folds import Data
from .maps import Map, Smoothed

HINGE_TOL = 2e-2  # calibrated scores do not improve with a closer optimum
BLOCK_VALUES = 2**20
CACHE_VALUES = 2**24


@dataclass(frozen=True)
class Head:
    """How to train on the features."""

    loss: str  # "ridge", "discriminant" or "hinge"
    alpha: float
    rank: int | None = None


@dataclass(frozen=True)
class Embedding:
    """A map's output, less `centre`, times `gain`: a number per feature, or a matrix."""

    mapping: Map
    centre: np.ndarray
    gain: np.ndarray

    def of(self, raw: np.ndarray) -> np.ndarray:
        centred = raw - self.centre
        return (
            centred @ self.gain if self.gain.ndim == 2 else np.multiply(centred, self.gain, centred)
        )

    def on_raw(self, model: np.ndarray) -> np.ndarray:
        """The same model, for the map's own output."""
        weights = model[:, :-1] @ self.gain.T if self.gain.ndim == 2 else model[:, :-1] * self.gain
        return np.column_stack((weights, model[:, -1] - weights @ self.centre))


class Space(ABC):
    features: np.ndarray | None

    def __init__(self, data: Data, embedding: Embedding, workers: Workers) -> None:
        self.data, self.embedding, self.workers = data, embedding, workers
        self._last_ridge: tuple = (None, None)
        self._warm: dict = {}

    def train(self, head: Head, fits: range) -> np.ndarray:
        """One model per fit."""
        if head.loss == "hinge":
            return np.array([self._hinge(head, fit) for fit in fits])
        if self._last_ridge[0] != (head.alpha, fits):
            self._last_ridge = (head.alpha, fits), self._ridge(head.alpha, fits)
        models, class_scores = self._last_ridge[1]
        if head.loss == "ridge":
            return models
        return discriminants(models, class_scores, self.data.class_masses[fits])

    @abstractmethod
    def _ridge(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        """Least squares on class indicators, and the mean of score k over class l as [k, l]."""

    @abstractmethod
    def _hinge(self, head: Head, fit: int) -> np.ndarray: ...

    @abstractmethod
    def validate(self, models: np.ndarray) -> np.ndarray:
        """(candidates, K, scored samples), for models (candidates, folds, K, P + 1)."""

    def on_features(self, model: np.ndarray) -> np.ndarray:
        """A model as weights on the embedded features."""
        return model

    def _regrets(self, fit: int) -> np.ndarray:
        """Every error counts 1, except towards a class that this fit never sees."""
        return (1 - np.eye(self.data.n_classes)) * (self.data.class_masses[fit] > 0)


def discriminants(models: np.ndarray, class_scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Gaussian log-likelihoods under the shrunken within-class covariance, from ridge models.

    Ridge inverts the total scatter. That differs from the within-class scatter by rank K, so
    Woodbury's identity turns one model into the other with a K x K solve.
    """
    totals = masses.sum(axis=1)[:, None, None]
    priors = masses[:, :, None] / totals
    inverse = np.divide(1, masses, out=np.zeros_like(masses), where=masses > 0)[:, :, None]
    between = (class_scores - priors) * inverse
    identity = np.eye(masses.shape[1])
    mixing = np.linalg.inv((1 + 1e-9) * identity - between * masses[:, None, :]) * totals
    result = (mixing * inverse.swapaxes(1, 2)) @ models
    result[:, :, -1] -= (mixing @ (priors * inverse))[:, :, 0]
    result[:, :, -1] -= np.einsum("fkl,flk->fk", mixing, between) / 2
    return result


class SampleSpace(Space):
    """For few samples: everything comes from their Gram matrix, which the folds share.

    Without `features`, the Gram matrix is itself the map's output: a kernel.
    """

    def __init__(
        self,
        data: Data,
        embedding: Embedding,
        workers: Workers,
        gram: np.ndarray,
        features: np.ndarray | None,
    ) -> None:
        super().__init__(data, embedding, workers)
        self.gram, self.features, self.wide_gram = gram, features, gram.astype(np.float64)

    def _ridge(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        weights = np.array([data.fit_weights(fit) for fit in fits])
        # Rounding leaves the float32 Gram matrix slightly indefinite.
        alpha = max(alpha, 1e-6 * weights.max() * len(data) ** 0.5)

        def solve_some(some: np.ndarray) -> np.ndarray:
            self.workers.poll()
            return solve_subsets(self.wide_gram, some, alpha, data.codes, data.n_classes)

        size = int(FLOPS_PER_CALL / len(data) ** 3) + 1
        batches = np.split(weights, range(size, len(weights), size))
        duals = np.concatenate(list(self.workers.map(solve_some, batches)))
        # Indicators sum to 1, so the solutions sum to that for a constant, which is the one to
        # take away for free intercepts.
        constant, sums = duals.sum(axis=1, keepdims=True), duals.sum(axis=2, keepdims=True)
        intercepts = sums / sums.sum(axis=1, keepdims=True)
        duals -= intercepts * constant
        # A training sample's residual is alpha times its dual over its weight.
        identity, masses = np.eye(data.n_classes), data.class_masses[fits][:, None]
        class_scores = identity - alpha * (duals @ identity[data.codes]) / (masses + (masses == 0))
        return np.concatenate((duals, intercepts), axis=2), class_scores

    def _hinge(self, head: Head, fit: int) -> np.ndarray:
        data = self.data
        dual = self._warm.setdefault(fit, Dual.zero(self.gram, data.n_classes))
        pair_weights = self._regrets(fit)[data.codes] * data.fit_weights(fit)[:, None]
        progress = Progress(HINGE_TOL, 40, self.workers.silent())
        dual.improve(self.gram, data.codes, pair_weights, head.alpha, progress, progress.max_iter)
        return np.column_stack((dual.duals.T, dual.intercepts))

    def validate(self, models: np.ndarray) -> np.ndarray:
        parts = [
            models[:, fold, :, :-1] @ self.wide_gram[scored].T + models[:, fold, :, -1:]
            for fold, scored in enumerate(self.data.scored)
        ]
        return np.concatenate(parts, axis=2)

    def on_features(self, model: np.ndarray) -> np.ndarray:
        if self.features is None:
            return model
        return np.column_stack((model[:, :-1].astype(np.float32) @ self.features, model[:, -1]))


class FeatureSpace(Space):
    """For many samples: features come block by block, so time and memory grow linearly.

    `starts` are full-rank models, one per fold, from which low-rank fits begin.
    """

    def __init__(
        self,
        data: Data,
        embedding: Embedding,
        workers: Workers,
        features: np.ndarray | None = None,
        starts: np.ndarray | None = None,
    ) -> None:
        super().__init__(data, embedding, workers)
        self.width, self.features, self.starts = embedding.gain.shape[-1], None, starts
        if features is None and len(data) * self.width <= CACHE_VALUES:
            features = np.concatenate(list(self._each_block(np.arange(len(data)), lambda x, _: x)))
        self.features = features

    def _each_block(self, which: np.ndarray, use: Callable, embed: bool = True) -> Iterator:
        """use(features, positions) for blocks of the samples at positions `which`."""

        def run(part: slice) -> object:
            block = which[part]
            if self.features is not None:
                return use(self.features[block], block)
            raw = self.embedding.mapping(self.data.scaled(block))
            return use(self.embedding.of(raw) if embed else raw, block)

        size = max(self.width, len(self.data.scaling.centre), 32)
        # Adding up a block's Gram matrix must cost little beside computing it.
        values = min(max(BLOCK_VALUES, 2048 * size), 8 * BLOCK_VALUES)
        return self.workers.map(run, slices(len(which), size, values) if len(which) else [])

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Per fit, the weighted Gram matrix of (features, 1) and their sums over each class."""
        data, size = self.data, self.width + 1
        n_fits, dtype = len(data.memberships), np.float64 if size < 256 else np.float32
        require_memory(
            4 * (n_fits + 8) * size**2,
            f"Validating {size - 1} features in {n_fits - 1} folds",
            "Use fewer folds or smaller samples, or MatrixClassifier.",
        )

        def moments(features: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            roots = np.sqrt(data.weights[block])
            design = with_ones(features.astype(dtype, copy=False), roots)
            indicators = np.zeros((data.n_classes, len(block)), design.dtype)
            indicators[data.codes[block], np.arange(len(block))] = roots
            return design.T @ design, indicators @ design

        grams, sums = (
            np.zeros((n_fits, size, size), dtype),
            np.zeros((n_fits, data.n_classes, size)),
        )
        # Samples that train the same fits are summed once, and the sum goes to all those fits.
        order = np.lexsort(data.memberships)
        changes = np.flatnonzero(np.diff(data.memberships[:, order], axis=1).any(axis=0))
        for alike in np.split(order, changes + 1):
            gram, class_sums = np.zeros((size, size)), np.zeros((data.n_classes, size))
            for block_gram, block_sums in self._each_block(alike, moments):
                gram += block_gram
                class_sums += block_sums
            for fit in np.flatnonzero(data.memberships[:, alike[0]]):
                grams[fit] += gram
                sums[fit] += class_sums
        np.multiply(grams, data.gains[:, None, None], out=grams)
        return grams, sums * data.gains[:, None, None]

    def _ridge(self, alpha: float, fits: range) -> tuple[np.ndarray, np.ndarray]:
        grams, sums = self._moments

        def fit_one(fit: int) -> np.ndarray:
            penalty, model = alpha, sums[fit].astype(grams.dtype)
            while True:
                factor = grams[fit].copy()
                factor.flat[: -1 : len(factor) + 1] += penalty
                if factorise(factor):
                    solve(factor, model)
                    return model
                penalty *= 10  # it was below the rounding of the float32 sums

        models = np.array(list(self.workers.map(fit_one, fits)), np.float64)
        masses = self.data.class_masses[fits][:, None]
        return models, models @ sums[fits].swapaxes(1, 2) / (masses + (masses == 0))

    def _hinge(self, head: Head, fit: int) -> np.ndarray:
        data, problem = self.data, self._problem(head.alpha, fit)
        progress = Progress(HINGE_TOL / 4, 60, self.workers.silent())
        if head.rank is not None and self.starts is not None:
            start = self.starts[min(fit, len(self.starts) - 1)]
            return hinge.solve_low_rank(problem, start, head.rank, progress)
        # The same fit at the last alpha is the best start, and the fit before it the next best.
        model = self._warm.get(
            fit, self._warm.get(None, np.zeros((data.n_classes, self.width + 1)))
        )
        model = self._warm[fit] = self._warm[None] = hinge.solve_convex(problem, model, progress)
        if head.rank is None:
            return model
        return hinge.solve_low_rank(problem, model, head.rank, replace(progress, objectives=[]))

    def _problem(self, alpha: float, fit: int) -> Problem:
        data, mapping = self.data, self.embedding.mapping
        shape = mapping.shape if isinstance(mapping, Smoothed) else (self.width, 1)
        codes, weights = data.codes, data.fit_weights(fit)
        if self.features is not None:
            samples, smoothing = self.features.reshape(-1, *shape), Smoothing(shape)
            scaling = Scaling(np.zeros(self.width), np.ones(self.width))
        else:
            # Only linear views are trained this way unheld: the solver reads the caller's samples.
            assert isinstance(mapping, Smoothed)
            samples, smoothing = data.samples, Smoothing(shape, mapping.strengths)
            scaling = data.scaling
            codes, weights = np.zeros(len(samples), np.intp), np.zeros(len(samples))
            codes[data.rows], weights[data.rows] = data.codes, data.fit_weights(fit)
        source = LocalSource(
            Shard(samples, codes, weights, self._regrets(fit), False), self.workers
        )
        return Problem(
            source, scaling, smoothing, data.n_classes, 1.0, alpha, np.float32, self.workers
        )

    def validate(self, models: np.ndarray) -> np.ndarray:
        parts = []
        for fold, scored in enumerate(self.data.scored):
            stacked = models[:, fold].reshape(-1, self.width + 1)
            stacked = self.embedding.on_raw(stacked) if self.features is None else stacked
            weights = stacked[:, :-1].astype(np.float32)
            blocks = self._each_block(scored.nonzero()[0], lambda x, _, w=weights: w @ x.T, False)
            parts += [block + stacked[:, -1:] for block in blocks]
        return np.concatenate(parts, axis=1).reshape(len(models), self.data.n_classes, -1)
