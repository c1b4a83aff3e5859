"""Dask arrays as training data and as samples to predict. Only summaries reach the client."""

import operator
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import isnan, prod
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._data.chunks import Aligned, check_dask_array, cut, measured, on_cluster, whole_samples
from .._data.cluster import read_chunk
from .._data.costs import read_sample_cost
from .._data.labels import as_labels, encode, has_own_order
from .._data.validation import (
    check_class_sizes,
    check_length,
    check_sample_axes,
    check_some_weight,
    check_weights,
    drop_unit_axis,
    matrix_shape,
)
from .._data.wild import warn_of_wild, wild_in_passes
from .._runtime.threads import Workers
from .._solvers.shards import ClusterShards, Shard
from .base import Training

MakeShard = Callable[[Training, Any, int], Shard]
"""From a chunk's training data, its sample_cost and the number of its first sample."""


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
    own_order: bool


def read_training(
    client: Client, arrays: tuple, shape: Any, maker: Callable[[Outline], MakeShard]
) -> tuple[Outline, ClusterShards]:
    """`arrays` are the arguments of `fit`. Samples that are wild throughout lose their weight."""
    X = drop_unit_axis(check_dask_array(arrays[0], "X"))
    check_sample_axes(X.shape)
    data = Aligned.read(client, X, *arrays[1:])
    shape = matrix_shape(data.X.shape[1:], shape)

    def distribute(data: Aligned) -> tuple[Outline, ClusterShards, int]:
        outline, n_weighted = _survey(client, data, arrays[1])
        columns = data.samples, data.labels, data.weights, data.costs, data.starts
        targets = client.compute(_each(partial(_targets, outline, shape, maker(outline)), *columns))
        return outline, ClusterShards(on_cluster(client, data.X, targets)), n_weighted

    outline, shards, n_weighted = distribute(data)
    sizes = outline.class_sizes[outline.present]
    rows = wild_in_passes(partial(shards.total, _on_shard), shape, sizes, n_weighted)
    if len(rows):
        warn_of_wild(rows)
        weights = _each(partial(_without, rows), data.labels, data.weights, data.starts)
        outline, shards, _ = distribute(replace(data, weights=weights))
    return outline, shards


def _survey(client: Client, data: Aligned, y: Any) -> tuple[Outline, int]:
    """The outline, and how many samples have weight."""
    tasks = client.compute(_each(_class_sums, data.labels, data.weights))
    found, sums, counts = zip(*client.gather(tasks))
    classes, codes = encode(np.concatenate(found))
    sizes = np.bincount(codes, np.concatenate(sums))
    check_some_weight(sizes)
    present, own_order = check_class_sizes(sizes), has_own_order(classes.tolist(), y)
    return Outline(data.X.shape[1:], classes, sizes, present, own_order), sum(counts)


def _on_shard(shard: Shard, call: Callable[..., list]) -> list:
    numbers = shard.offset + np.arange(len(shard.samples))
    return call(shard.samples, numbers, shard.codes, shard.weights)


def _without(rows: np.ndarray, y: Any, sample_weight: Any, start: int) -> np.ndarray:
    weights = _read_labels(y, sample_weight)[1]
    return np.where(np.isin(start + np.arange(len(weights)), rows), 0, weights)


def _read_labels(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = as_labels(y)
    return labels, check_weights(sample_weight, len(labels), part=True)


def _class_sums(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, int]:
    labels, weights = _read_labels(y, sample_weight)
    classes, codes = encode(labels)
    return classes, np.bincount(codes, weights), int(np.count_nonzero(weights))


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
    samples, (labels, weights) = read_chunk(X, outline.sample_shape), _read_labels(y, sample_weight)
    check_length(len(labels), len(samples), "y, in one of its declared chunks,")
    found, codes = encode(labels)
    training = Training(
        samples=samples.reshape(-1, *shape),
        codes=outline.classes.searchsorted(found)[codes],
        weights=weights,
        **vars(outline),
    )
    return make_shard(training, sample_cost, offset).without_samples()


def lazily(model: Any, method: str, X: Any, options: dict[str, Any]) -> da.Array:
    """A prediction method on each chunk of X, with the model as it is now."""
    check_is_fitted(model)
    check_dask_array(X, "X")
    sample_cost = options.pop("sample_cost", None)
    if sample_cost is not None or isnan(prod(X.shape[1:])):
        X, sample_cost = measured(None, X, sample_cost)
    model = copy(model)
    model.n_jobs = 1
    first = None
    if sample_cost is not None:
        sample_cost = cut(sample_cost, X.chunks[0], "sample_cost", read_sample_cost)
        first = sample_cost[:1].compute()
    # One sample checks the shapes and the options at once, and shows the form of the result.
    tried = options | {"budget": None} if "budget" in options else options
    empty = _call(model, method, tried, np.ones((1, *X.shape[1:]), X.dtype), first)[:0]
    out_axes = "nklm"[: empty.ndim]
    return da.blockwise(
        operator.call,
        out_axes,
        *(dask.delayed(partial(_on_chunk, model, method, options, empty)), None),
        *(whole_samples(X), "nabcdef"[: X.ndim]),
        *(sample_cost, None if sample_cost is None else "nxy"),
        token="csmat-predict",
        new_axes=dict(zip(out_axes[1:], empty.shape[1:])),
        align_arrays=False,
        concatenate=True,
        meta=empty,
    )


def as_one_chunk(array: Any) -> Any:
    """Also where the sizes of the chunks are unknown, which `rechunk` refuses."""
    joined = dask.delayed(np.concatenate)(list(whole_samples(array).to_delayed().ravel()))
    return da.from_delayed(joined, array.shape, array.dtype)


def _on_chunk(
    model: Any, method: str, options: dict, empty: np.ndarray, X: Any, sample_cost: Any
) -> np.ndarray:
    with Workers(1):
        return _call(model, method, options, X, sample_cost) if len(X) else empty


def _call(model: Any, method: str, options: dict, X: Any, sample_cost: Any) -> np.ndarray:
    priced = {} if sample_cost is None else {"sample_cost": sample_cost}
    return getattr(model, method)(X, **options, **priced)


def accuracy(predictions: Any, y: Any, sample_weight: Any) -> float:
    data = Aligned.read(None, predictions, y, sample_weight)
    hits, weights = np.array(dask.compute(*_each(_hits, data.samples, data.labels, data.weights))).T
    check_some_weight(weights)
    return float(hits.sum() / weights.sum())


def _hits(predictions: np.ndarray, y: Any, sample_weight: Any) -> tuple[float, float]:
    """The weight of the right predictions, and of all."""
    labels, weights = _read_labels(y, sample_weight)
    if not weights.any():
        return 0, 0
    hits = accuracy_score(labels, predictions, normalize=False, sample_weight=weights)
    return hits, weights.sum()
