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

from .._data import wild
from .._data.chunks import Aligned, check_dask_array, measured, on_cluster, whole_samples
from .._data.labels import as_labels, encode, has_own_order
from .._data.validation import (
    check_class_sizes,
    check_sample_axes,
    check_samples,
    check_some_weight,
    check_weights,
    drop_unit_axis,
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
    rows = _wild_rows(shards, shape, outline.class_sizes[outline.present], n_weighted)
    if len(rows):
        wild.warn_of_wild(rows)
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


def _wild_rows(
    shards: ClusterShards, shape: tuple[int, int], class_sizes: np.ndarray, n_weighted: int
) -> np.ndarray:
    """The steps of `wild.without_wild`, with its two readings of the samples as passes."""
    if n_weighted < wild.FEWEST_SAMPLES:
        return np.empty(0, np.intp)
    with np.errstate(all="ignore"):  # the moments refuse NaN and infinity
        cells = wild.Cells.of(np.hstack(shards.total(_drawn_cells, n_weighted)), shape)
    rows, distances, codes, weights = map(np.concatenate, zip(*shards.total(_far_samples, cells)))
    if not len(rows):
        return rows
    beyond = cells.beyond_a_gap(distances)
    return np.sort(rows[beyond][wild.strays(codes[beyond], weights[beyond], class_sizes)])


def _drawn_cells(shard: Shard, n_weighted: int) -> list[np.ndarray]:
    return [wild.drawn_cells(shard.samples, shard.weights, n_weighted)]


def _far_samples(shard: Shard, cells: wild.Cells) -> list[tuple[np.ndarray, ...]]:
    with np.errstate(all="ignore"):
        rows, distances = cells.far(shard.samples, shard.weights)
    return [(rows + shard.offset, distances, shard.codes[rows], shard.weights[rows])]


def _without(rows: np.ndarray, y: Any, sample_weight: Any, start: int) -> np.ndarray:
    weights = _read_chunk(y, sample_weight)[1]
    return np.where(np.isin(start + np.arange(len(weights)), rows), 0, weights)


def _read_chunk(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = as_labels(y)
    return labels, check_weights(sample_weight, len(labels), part=True)


def _class_sums(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, int]:
    labels, weights = _read_chunk(y, sample_weight)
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
    X = drop_unit_axis(X)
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
