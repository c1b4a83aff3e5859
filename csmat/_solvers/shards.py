"""The door through which large problems see their data: stateless calls on parts of it.

Every call returns something that adds up over the parts and is bounded by the model's size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from .._data.samples import GOLDEN_RATIO, Moments, Scaling, readable, reading_cost, slices
from .._data.sources import Total
from .._runtime.threads import Workers

if TYPE_CHECKING:
    from .._data.cluster import Cluster

HALVED_COST = 2**20  # from here on, a second thread pays even for what would be one slice
CONVERTED_VALUES = 2**24  # up to here, a type that the kernels do not read is converted once


@dataclass(frozen=True)
class Query:
    """A model to try on the scaled samples. `weights` is (K - 1, D): the last class has none."""

    scaling: Scaling
    weights: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True)
class Sums:
    """The loss, half its gradients, and the weight of the active pairs by (class, other class)."""

    loss: float
    gradient: np.ndarray
    intercept_gradient: np.ndarray
    mass: np.ndarray

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.loss + other.loss,
            np.add(self.gradient, other.gradient, dtype=np.float64),
            self.intercept_gradient + other.intercept_gradient,
            self.mass + other.mass,
        )


@dataclass(frozen=True)
class Rows:
    """Scaled rows in memory, with their classes and the weight of each pair (row, other class)."""

    values: np.ndarray
    codes: np.ndarray
    pair_weights: np.ndarray


@dataclass(frozen=True)
class Draw:
    """The chances of rows to stand for the curvature of all."""

    rates: np.ndarray  # per class
    floor: float  # so that a few heavy rows do not crowd out all the others
    by_length: bool  # whether chances also follow squared lengths, which heavy tails need

    def chances(self, pair_weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """A pair of weight w between classes y and j adds w (rates[y] + rates[j]) to its row's."""
        totals = pair_weights @ np.ones(len(self.rates))
        return pair_weights @ self.rates + totals * self.rates[codes]


@dataclass(frozen=True)
class Shard:
    """Consecutive samples, from number `offset` on. `regrets` has a row per class or per sample."""

    samples: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    regrets: np.ndarray
    per_sample: bool
    offset: int = 0

    def __getitem__(self, part: slice) -> "Shard":
        regrets = self.regrets[part] if self.per_sample else self.regrets
        arrays = self.samples[part], self.codes[part], self.weights[part], regrets
        return Shard(*arrays, self.per_sample, self.offset + (part.start or 0))

    def without_samples(self) -> "Shard":
        """On a cluster the samples are held apart, so that Dask counts and spills them once."""
        return replace(self, samples=self.samples[:0].copy())  # it keeps the shape of a matrix

    def split(self) -> list["Shard"]:
        """Parts of a size for one thread."""
        n_classes = self.regrets.shape[1]
        cost = reading_cost(self.samples[0].size, n_classes)
        parts = slices(len(self.samples), cost)
        if len(parts) == 1 and len(self.samples) * cost > HALVED_COST:
            parts = slices(len(self.samples), cost, len(self.samples) * cost - 1)
        return [self[part] for part in parts]

    def thinned(self, step: int) -> "Shard":
        """A view of the samples whose numbers are multiples of `step`."""
        first = -self.offset % step
        # With no such sample, one of weight zero keeps the sums' shapes.
        part, kept = (slice(first, None, step), 1) if first < len(self.samples) else (slice(1), 0)
        return Shard(
            self.samples[part],
            self.codes[part].copy(),
            self.weights[part] * kept,
            self.regrets[part].copy() if self.per_sample else self.regrets,
            self.per_sample,
            (self.offset + first) // step,
        )

    def pair_weights(self, rows: np.ndarray) -> np.ndarray:
        regrets = self.regrets.take(rows if self.per_sample else self.codes[rows], axis=0)
        return regrets * self.weights[rows, None]

    def moments(self) -> Moments:
        return Moments.of(self.samples, self.weights)

    def masses(self) -> np.ndarray:
        """The sum of the samples' masses, each the weight of its pairs, and of their squares."""
        regrets = self.regrets.sum(axis=1)
        masses = self.weights * (regrets if self.per_sample else regrets[self.codes])
        return np.array([masses.sum(), np.square(masses).sum()])

    def sums(self, query: Query, *outputs: np.ndarray | None) -> Sums:
        arrays = query.weights, query.intercepts, self.codes, self.weights, self.regrets
        return Sums(*query.scaling.reader(self.samples).hinge(*arrays, self.per_sample, *outputs))

    def active_rows(self, query: Query, draw: Draw | None) -> list[Rows]:
        """Rows with active pairs, and those pairs' weights over the row's chance in `draw`."""
        active = np.zeros((len(self.samples), len(query.intercepts)), np.float32)
        lengths = np.empty(len(active)) if draw and draw.by_length else None
        self.sums(query, active, lengths)
        rows = (active @ np.ones(active.shape[1], np.float32)).nonzero()[0]
        pairs = self.pair_weights(rows) * active.take(rows, axis=0)
        if draw is not None:
            chances = draw.chances(pairs, self.codes[rows])
            if lengths is not None:
                chances *= (1 + lengths[rows]) / 2  # 1 on average
            chances = chances.clip(draw.floor, 1)
            # The draw depends on a row's number alone, so it is the same however data is split.
            turns = (rows + self.offset + 1) * GOLDEN_RATIO
            drawn = (turns - np.floor(turns) < chances).nonzero()[0]
            rows, pairs = rows[drawn], pairs[drawn] / chances[drawn, None]
        values = query.scaling.apply(self.samples, rows, query.weights.dtype.type)
        return [Rows(values, self.codes[rows], pairs)]


class Shards(Protocol):
    """All the training data: an array, a memory map, or chunks on a cluster."""

    n_samples: int

    def total(self, call: Callable[..., Total], *arguments: Any) -> Total:
        """The sum of call(shard, *arguments) over the shards."""


class LocalShards:
    """Data in this process, passed over by its threads."""

    def __init__(self, whole: Shard, workers: Workers) -> None:
        if whole.samples.size <= CONVERTED_VALUES:
            whole = replace(whole, samples=readable(whole.samples))
        self.whole, self.workers, self.n_samples = whole, workers, len(whole.samples)
        self.shards = whole.split()

    def total(self, call: Callable[..., Total], *arguments: Any) -> Total:
        return reduce(add, self.workers.map(lambda shard: call(shard, *arguments), self.shards))


class ClusterShards:
    """Data on a cluster, whose pieces are a chunk of samples and its shard `without_samples`."""

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster, self.n_samples = cluster, cluster.n_samples

    def total(self, call: Callable[..., Total], *arguments: Any) -> Total:
        return self.cluster.total(partial(_on_piece, call, arguments))


def _on_piece(call: Callable[..., Total], arguments: tuple, chunk: Any, rest: Shard) -> Total:
    whole = replace(rest, samples=np.asarray(chunk).reshape(-1, *rest.samples.shape[1:]))
    return reduce(add, (call(shard, *arguments) for shard in whole.split()))


def thinned(shards: Shards, step: int) -> Shards:
    """Every `step`-th sample. Local ones are split anew, into fewer parts."""
    if isinstance(shards, LocalShards):
        return LocalShards(shards.whole.thinned(step), shards.workers)
    return _Thinned(shards, step)


class _Thinned:
    def __init__(self, shards: Shards, step: int) -> None:
        self.shards, self.step, self.n_samples = shards, step, shards.n_samples // step

    def total(self, call: Callable[..., Total], *arguments: Any) -> Total:
        return self.shards.total(_on_thinned, self.step, call, *arguments)


def _on_thinned(shard: Shard, step: int, call: Callable[..., Total], *arguments: Any) -> Total:
    return call(shard.thinned(step), *arguments)
