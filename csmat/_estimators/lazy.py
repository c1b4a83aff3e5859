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
from distributed import Client
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._data.chunks import Aligned, check_dask_array, measured, on_cluster, whole_samples
from .._data.labels import as_labels, encode, has_own_order
from .._data.validation import (
    check_class_sizes,
    check_sample_axes,
    check_samples,
    check_some_weight,
    check_weights,
    matrix_shape,
)
from .._runtime.threads import Workers
from .._solvers.shards import ClusterShards, Shard
from .base import Classifier, Training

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

    @staticmethod
    def of(client: Client, data: Aligned, y: Any) -> "Outline":
        tasks = client.compute(_each(_class_sums, data.labels, data.weights))
        found, sums = zip(*client.gather(tasks))
        classes, codes = encode(np.concatenate(found))
        sizes = np.bincount(codes, np.concatenate(sums))
        check_some_weight(sizes)
        own_order = has_own_order(classes.tolist(), y)
        return Outline(data.X.shape[1:], classes, sizes, check_class_sizes(sizes), own_order)


def read_training(
    client: Client, X: Any, y: Any, sample_weight: Any, sample_cost: Any
) -> tuple[Aligned, Outline]:
    check_sample_axes(check_dask_array(X, "X").shape)
    data = Aligned.read(client, X, y, sample_weight, sample_cost)
    return data, Outline.of(client, data, y)


def cluster_shards(
    client: Client, data: Aligned, outline: Outline, shape: tuple[int, int], make_shard: MakeShard
) -> ClusterShards:
    columns = data.samples, data.labels, data.weights, data.costs, accumulate([0, *data.sizes])
    targets = client.compute(_each(partial(_targets, outline, shape, make_shard), *columns))
    return ClusterShards(on_cluster(client, data.X, targets))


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
    return make_shard(training, sample_cost, offset).without_samples()


def lazily(model: Classifier, method: Callable[..., np.ndarray], X: Any) -> da.Array:
    """method(model, samples) for each chunk of X, with the model as it is now."""
    check_is_fitted(model)
    if isnan(prod(check_dask_array(X, "X").shape[1:])):
        (X,) = measured(None, X)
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
        *(whole_samples(X), axes),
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


def accuracy(predictions: da.Array, y: Any, sample_weight: Any) -> float:
    data = Aligned.read(None, predictions, y, sample_weight)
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
