"""Dask arrays as users chunk them, cut into blocks of whole samples that line up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import isnan, prod
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, futures_of

from .cluster import Cluster, ClusterSource, Piece
from .costs import read_sample_cost
from .labels import as_labels
from .sources import Remote
from .validation import check_length, check_weights, is_lazy


@dataclass(frozen=True)
class Aligned:
    """Arrays that are cut at the same samples. Lists have a delayed block per non-empty chunk."""

    X: da.Array
    sizes: list[int]
    samples: list[Any]
    labels: list[Any]
    weights: list[Any]  # of None, if not given
    costs: list[Any]  # likewise

    @property
    def starts(self) -> list[int]:
        """The number of each block's first sample."""
        return [0, *accumulate(self.sizes[:-1])]

    @staticmethod
    def read(
        client: Client | None, X: Any, y: Any, sample_weight: Any, sample_cost: Any = None
    ) -> "Aligned":
        """With a client, the arrays are persisted on its cluster."""
        X, y, sample_weight, sample_cost = measured(client, X, y, sample_weight, sample_cost)
        sizes = _sizes(X)
        y = cut(y, sizes, "y", as_labels)
        if sample_weight is not None:
            read = partial(check_weights, n=len(X))
            sample_weight = cut(sample_weight, sizes, "sample_weight", read)
        if sample_cost is not None:
            sample_cost = cut(sample_cost, sizes, "sample_cost", read_sample_cost)
        # In one call, so that a file which holds both samples and labels is read once.
        X, *others = _persist(client, [whole_samples(X), y, sample_weight, sample_cost])
        labels, weights, costs = (
            [None] * len(sizes) if array is None else _blocks(array) for array in others
        )
        return Aligned(X, sizes, _blocks(X), labels, weights, costs)


def on_cluster(client: Client, X: da.Array, *beside: list[Any]) -> Cluster:
    """A persisted array of whole samples. Each of `beside` has a future per non-empty chunk."""
    futures = {future.key: future for future in futures_of(X)}
    ends = list(accumulate(_sizes(X)))
    pieces = [
        Piece([futures[block.key], *others], range(start, end))
        for block, start, end, *others in zip(_blocks(X), [0, *ends], ends, *beside)
    ]
    return Cluster(client, pieces, prod(X.shape[1:]) * X.itemsize)


def as_remote(client: Client, X: Any, *columns: Any) -> list[Any]:
    """The samples, persisted on the cluster, and then `columns` brought to this process."""
    X, *others = measured(client, check_dask_array(X, "X"), *columns)
    if X.ndim < 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"A Dask array must hold samples of numbers, but X has shape {X.shape} and type "
            f"{X.dtype}. Compute any other table, or a sample of it, and pass that."
        )
    _sizes(X)
    X, *others = _persist(client, [whole_samples(X), *others])
    source = ClusterSource(on_cluster(client, X), X.shape[1:])
    local = [client.compute(one).result() if is_lazy(one) else one for one in others]
    return [Remote(source, X.shape), *local]


def check_dask_array(array: Any, name: str) -> da.Array:
    if not isinstance(array, da.Array):
        raise TypeError(
            f"{name} is a lazy {type(array).__name__}, not a Dask array. Pass "
            f"{name}.to_dask_array() for a Dask DataFrame or Series, or {name}.data for xarray."
        )
    return array


def measured(client: Client | None, *arrays: Any) -> list[Any]:
    """The arrays with known chunk sizes. Measuring computes them, so a client keeps the results."""
    unknown = [a if isinstance(a, da.Array) and isnan(a.size) else None for a in arrays]
    return [
        array if kept is None else _with_sizes(client, kept)
        for array, kept in zip(arrays, _persist(client, unknown))
    ]


def _with_sizes(client: Client | None, array: da.Array) -> da.Array:
    # `compute_chunk_sizes` would use the configured scheduler, which may not reach the cluster.
    chunks = []
    for axis in range(array.ndim):
        edge = tuple(slice(None) if other == axis else 0 for other in range(array.ndim))
        shapes = map(dask.delayed(np.shape), array.to_delayed()[edge])
        chunks.append(tuple(shape[axis] for shape in dask.compute(*shapes, scheduler=client)))
    return da.Array(array.dask, array.name, chunks, meta=array)


def _persist(client: Client | None, arrays: list[Any]) -> list[Any]:
    lazy = {at: array for at, array in enumerate(arrays) if isinstance(array, da.Array)}
    kept = dict(zip(lazy, client.persist(list(lazy.values())))) if client and lazy else {}
    return [kept.get(at, array) for at, array in enumerate(arrays)]


def _sizes(X: da.Array) -> list[int]:
    if X.size == 0:
        raise ValueError(f"X is empty: its chunks add up to shape {X.shape}.")
    return [size for size in X.chunks[0] if size]


def whole_samples(array: da.Array, sizes: Sequence[int] | None = None) -> da.Array:
    """Chunked along the first axis alone: into `sizes`, or as it is."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    return array.rechunk(chunks | ({0: tuple(sizes)} if sizes else {}), method="tasks")


def cut(array: Any, sizes: Sequence[int], name: str, read: Callable[[Any], np.ndarray]) -> da.Array:
    """An array with an entry per sample, in chunks of `sizes`. `read` checks one in memory."""
    array = check_dask_array(array, name) if is_lazy(array) else read(array)
    check_length(len(array) if array.ndim else 0, sum(sizes), name)
    if is_lazy(array):
        return whole_samples(array, sizes)
    # Unlike scattered data, chunks that are part of the graph outlive their worker.
    return da.from_array(array, (tuple(sizes), *array.shape[1:]), name=False)


def _blocks(array: da.Array) -> list[Any]:
    blocks = array.to_delayed(optimize_graph=False).ravel()
    return [block for block, size in zip(blocks, array.chunks[0]) if size]
