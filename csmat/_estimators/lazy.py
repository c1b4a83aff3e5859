"""Dask arrays as training data and as samples to predict. Only summaries reach the client."""

import operator
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import isnan, prod
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import futures_of
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._data.costs import as_finite
from .._data.labels import as_labels, encode
from .._data.validation import (
    check_class_sizes,
    check_length,
    check_sample_axes,
    check_samples,
    check_some_weight,
    check_weights,
    is_lazy,
    matrix_shape,
)
from .._runtime.threads import Workers
from .._solvers.cluster import Chunk, ClusterSource, current_client, explain_loss, without_samples
from .._solvers.shards import Shard
from .base import Classifier, Training

MakeShard = Callable[[Training, Any, int], Shard]
"""From a chunk's training data, its sample_cost and the number of its first sample."""


@dataclass(frozen=True)
class Aligned:
    """Persisted arrays, cut at the same samples. Lists have a delayed block per non-empty chunk."""

    X: da.Array
    sizes: list[int]
    samples: list[Any]
    labels: list[Any]
    weights: list[Any]  # of None, if not given
    costs: list[Any]  # likewise

    @staticmethod
    @explain_loss()
    def read(X: da.Array, y: Any, sample_weight: Any, sample_cost: Any = None) -> "Aligned":
        X, y, sample_weight, sample_cost = _with_known_sizes(X, y, sample_weight, sample_cost)
        if X.size == 0:
            raise ValueError(f"X is empty: its chunks add up to shape {X.shape}.")
        sizes = [size for size in X.chunks[0] if size]
        y = _cut(y, sizes, "y", as_labels)
        if sample_weight is not None:
            read = partial(check_weights, n=len(X))
            sample_weight = _cut(sample_weight, sizes, "sample_weight", read)
        if sample_cost is not None:
            read = partial(as_finite, name="sample_cost")
            sample_cost = _cut(sample_cost, sizes, "sample_cost", read)
        # In one call, so that a file which holds both samples and labels is read once.
        X, *others = dask.persist(_whole_samples(X), y, sample_weight, sample_cost)
        labels, weights, costs = (
            [None] * len(sizes) if array is None else _blocks(array) for array in others
        )
        return Aligned(X, sizes, _blocks(X), labels, weights, costs)


def _check_array(array: Any, name: str) -> da.Array:
    if not isinstance(array, da.Array):
        raise TypeError(
            f"{name} is a lazy {type(array).__name__}, not a Dask array. Pass "
            f"{name}.to_dask_array() for a Dask DataFrame or Series, or {name}.data for xarray."
        )
    return array


def _with_known_sizes(*arrays: Any) -> list[Any]:
    """Measuring chunks computes them, so those arrays are persisted first."""
    unknown = {
        at: array
        for at, array in enumerate(arrays)
        if isinstance(array, da.Array) and isnan(array.size)
    }
    persisted = dict(zip(unknown, dask.persist(*unknown.values())))
    return [
        persisted[at].compute_chunk_sizes() if at in persisted else array
        for at, array in enumerate(arrays)
    ]


def _whole_samples(array: da.Array, sizes: list[int] | None = None) -> da.Array:
    """Chunked along the first axis alone: into `sizes`, or as it is."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    return array.rechunk(chunks | ({0: tuple(sizes)} if sizes else {}), method="tasks")


def _cut(array: Any, sizes: list[int], name: str, read: Callable[[Any], np.ndarray]) -> da.Array:
    """An array with an entry per sample, in chunks of `sizes`. `read` checks one in memory."""
    array = _check_array(array, name) if is_lazy(array) else read(array)
    check_length(len(array) if array.ndim else 0, sum(sizes), name)
    if is_lazy(array):
        return _whole_samples(array, sizes)
    # Unlike scattered data, chunks that are part of the graph outlive their worker.
    return da.from_array(array, (tuple(sizes), *array.shape[1:]), name=False)


def _blocks(array: da.Array) -> list[Any]:
    blocks = array.to_delayed(optimize_graph=False).ravel()
    return [block for block, size in zip(blocks, array.chunks[0]) if size]


def _each(function: Callable, *columns: Any) -> list[Any]:
    """A delayed call per chunk."""
    return list(map(dask.delayed(function), *columns))


@dataclass(frozen=True)
class Outline:
    """What `Training` knows of the data as a whole."""

    sample_shape: tuple[int, ...]
    classes: np.ndarray
    class_sizes: np.ndarray
    present: np.ndarray

    @staticmethod
    @explain_loss()
    def of(data: Aligned) -> "Outline":
        found, sums = zip(*dask.compute(*_each(_class_sums, data.labels, data.weights)))
        classes, codes = encode(np.concatenate(found))
        sizes = np.bincount(codes, np.concatenate(sums))
        check_some_weight(sizes)
        return Outline(data.X.shape[1:], classes, sizes, check_class_sizes(sizes))


def read_training(X: Any, y: Any, sample_weight: Any, sample_cost: Any) -> tuple[Aligned, Outline]:
    current_client()  # without one, persisting would load X into this process
    check_sample_axes(_check_array(X, "X").shape)
    data = Aligned.read(X, y, sample_weight, sample_cost)
    return data, Outline.of(data)


@explain_loss()
def cluster_source(
    data: Aligned, outline: Outline, shape: tuple[int, int], make_shard: MakeShard
) -> ClusterSource:
    client = current_client()
    columns = data.samples, data.labels, data.weights, data.costs, accumulate([0, *data.sizes])
    targets = client.compute(_each(partial(_targets, outline, shape, make_shard), *columns))
    futures = {future.key: future for future in futures_of(data.X)}
    chunks = [
        Chunk(futures[block.key], future, size, size * prod(shape) * data.X.itemsize)
        for block, future, size in zip(data.samples, targets, data.sizes)
    ]
    return ClusterSource(client, chunks, check_samples)


def _read_chunk(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = as_labels(y)
    return labels, check_weights(sample_weight, len(labels), part=True)


def _class_sums(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    labels, weights = _read_chunk(y, sample_weight)
    classes, codes = encode(labels)
    return classes, np.bincount(codes, weights)


def _targets(
    outline: Outline,
    shape: tuple[int, int],
    make_shard: MakeShard,
    X: Any,
    y: Any,
    sample_weight: Any,
    sample_cost: Any,
    offset: int,
) -> Shard:
    """Runs on a worker: the shard of one chunk, less its samples."""
    samples, (labels, weights) = check_samples(X), _read_chunk(y, sample_weight)
    # Dask never checks the shapes that an array declares, and the kernels trust theirs.
    if samples.shape != (len(labels), *outline.sample_shape):
        raise ValueError(
            f"A chunk of X has shape {samples.shape}, but has {len(labels)} labels and should "
            f"hold samples of shape {outline.sample_shape}. Correct the arrays' declared chunks."
        )
    found, codes = encode(labels)
    training = Training(
        samples=samples.reshape(-1, *shape),
        codes=outline.classes.searchsorted(found)[codes],
        weights=weights,
        **vars(outline),
    )
    return without_samples(make_shard(training, sample_cost, offset))


def lazily(model: Classifier, method: Callable[..., np.ndarray], X: Any) -> da.Array:
    """method(model, samples) for each chunk of X, with the model as it is now."""
    check_is_fitted(model)
    if isnan(prod(_check_array(X, "X").shape[1:])):
        (X,) = _with_known_sizes(X)
    check_sample_axes(X.shape)
    model._check_shape(X.shape)
    model = copy(model)
    model.n_jobs = 1
    empty = method(model, np.zeros((1, *matrix_shape(X.shape[1:], None))))[:0]
    axes, out_axes = "nij"[: X.ndim], "nk"[: empty.ndim]
    return da.blockwise(
        operator.call,
        out_axes,
        *(dask.delayed(partial(_on_chunk, model, method, empty)), None),
        *(_whole_samples(X), axes),
        token="csmat-predict",
        new_axes=dict(zip(out_axes[1:], empty.shape[1:])),
        concatenate=True,
        meta=empty,
    )


def _on_chunk(
    model: Classifier, method: Callable[..., np.ndarray], empty: np.ndarray, X: Any
) -> np.ndarray:
    with Workers(1):
        return method(model, model._read(X)) if len(X) else empty


@explain_loss()
def accuracy(predictions: da.Array, y: Any, sample_weight: Any) -> float:
    data = Aligned.read(predictions, y, sample_weight)
    hits, weights = np.array(dask.compute(*_each(_hits, data.samples, data.labels, data.weights))).T
    check_some_weight(weights)
    return float(hits.sum() / weights.sum())


def _hits(predictions: np.ndarray, y: Any, sample_weight: Any) -> tuple[float, float]:
    """The weight of the right predictions, and of all."""
    labels, weights = _read_chunk(y, sample_weight)
    if not weights.any():
        return 0, 0
    hits = accuracy_score(labels, predictions, normalize=False, sample_weight=weights)
    return hits, weights.sum()
