"""The squared hinge in every fold. A fit only ever starts from its own earlier models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.folds import Folds
from .._data.mapped import Mapped
from .._data.samples import Scaling
from .._data.sources import ArraySource
from .._solvers import hinge
from .._solvers.in_memory import Dual
from .._solvers.lbfgs import Progress
from .._solvers.ridge import DualRidge, validate_on
from .._solvers.shards import LocalShards, Shard, Shards
from .._solvers.smoothing import Smoothing
from .._solvers.streaming import Problem
from .heads import HELD_ROWS, Head

# Calibrated scores do not improve with a closer optimum.
DUAL_TOL, DUAL_ITERATIONS = 2e-2, 40
PRIMAL_TOL, PRIMAL_ITERATIONS = 5e-3, 60


@dataclass(frozen=True)
class Reading:
    """Features as the solver reads them: `samples`, scaled in its passes, then whitened.

    It whitens its weights instead of the samples, which costs nothing per sample.
    """

    samples: Mapped
    scaling: Scaling
    smoothing: Smoothing

    @staticmethod
    def as_they_are(features: Mapped, smoothing: Smoothing) -> "Reading":
        width = features.width
        return Reading(features, Scaling(np.zeros(width), np.ones(width)), smoothing)


class HingeHeads:
    """On features that `reading` also gives. Given their Gram matrix, full rank uses that."""

    def __init__(
        self, mapped: Mapped, folds: Folds, reading: Reading, dual: DualRidge | None
    ) -> None:
        self.mapped, self.folds, self.reading, self.dual = mapped, folds, reading, dual
        self._duals: dict[int, Dual] = {}
        self._convex: dict[int, np.ndarray] = {}

    def scores(self, head: Head) -> np.ndarray:
        each = self.mapped.workers.map if len(self.folds) <= HELD_ROWS else map
        models = np.array(list(each(partial(self._train, head), range(len(self.folds.train)))))
        return validate_on(self.mapped, self.folds, models[None])[0]

    def model(self, head: Head) -> np.ndarray:
        last = len(self.folds.train)
        if last not in self._convex and 0 in self._convex:
            self._convex[last] = self._convex[0]  # the final model is tested on nothing
        return self._train(head, last)

    def _train(self, head: Head, fit: int) -> np.ndarray:
        if head.rank is None or fit not in self._convex:
            self._convex[fit] = self._full_rank(head.alpha, fit)
        if head.rank is None:
            return self._convex[fit]
        problem = self._problem(head.alpha, fit)
        return hinge.solve_low_rank(problem, self._convex[fit], head.rank, self._progress())

    def _full_rank(self, alpha: float, fit: int) -> np.ndarray:
        folds = self.folds
        if self.dual is None:
            start = self._convex.get(fit, np.zeros((folds.n_classes, self.mapped.width + 1)))
            return hinge.solve_convex(self._problem(alpha, fit), start, self._progress())
        dual = self._duals.setdefault(fit, Dual.zero(self.dual.gram, folds.n_classes))
        pair_weights = self._regrets(fit)[folds.codes] * folds.fit_weights(fit)[:, None]
        progress = replace(self._progress(), tol=DUAL_TOL)
        dual.improve(self.dual.gram, folds.codes, pair_weights, alpha, progress, DUAL_ITERATIONS)
        return self.dual.on_features(np.column_stack((dual.duals.T, dual.intercepts)))

    def _progress(self) -> Progress:
        return Progress(PRIMAL_TOL, PRIMAL_ITERATIONS, self.mapped.workers.silent())

    def _regrets(self, fit: int) -> np.ndarray:
        """Every error counts 1, except towards a class that this fit never sees."""
        return (1 - np.eye(self.folds.n_classes)) * (self.folds.class_masses[fit] > 0)

    def _problem(self, alpha: float, fit: int) -> Problem:
        mapped, folds, workers = self.reading.samples, self.folds, self.mapped.workers
        scaling, smoothing = self.reading.scaling, self.reading.smoothing
        empty = np.empty((0, *smoothing.shape))
        whole = Shard(empty, folds.codes, folds.fit_weights(fit), self._regrets(fit), False)
        shards: Shards = _MappedShards(mapped, whole)
        if mapped.features is np.asarray and isinstance(mapped.source, ArraySource):
            matrices = mapped.source.samples.reshape(-1, *smoothing.shape)
            shards = LocalShards(replace(whole, samples=matrices), workers)
        return Problem(shards, scaling, smoothing, folds.n_classes, 1.0, alpha, np.float32, workers)


@dataclass
class _MappedShards:
    """Shards whose samples are computed in each pass, where the data lies."""

    mapped: Mapped
    targets: Shard

    def __post_init__(self) -> None:
        self.positions = np.flatnonzero(self.targets.weights)
        self.n_samples = len(self.positions)

    def total(self, call: Any, *arguments: Any) -> Any:
        targets, positions = self.targets, self.positions
        on_block = partial(_on_block, call, arguments, targets[:0])
        columns = targets.codes[positions], targets.weights[positions], np.arange(len(positions))
        return self.mapped.total(on_block, positions, *columns)


def _on_block(
    call: Any, arguments: tuple, empty: Shard, features: np.ndarray, *columns: np.ndarray
) -> Any:
    codes, weights, numbers = columns
    samples = features.reshape(-1, *empty.samples.shape[1:])
    shard = replace(empty, samples=samples, codes=codes, weights=weights, offset=int(numbers[0]))
    return call(shard, *arguments)
