"""A `Source` whose shards stay on the workers of a Dask cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future, get_client, get_worker, wait

from .._runtime.threads import Workers
from .shards import Shard, Total

# Dask holds all of a task's chunks in memory at once, also those that it had spilled to disk.
TASK_BYTES = 2**29

Read = Callable[[Any], np.ndarray]
"""Turns a chunk, as Dask holds it, into a numeric array."""


def current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "Fitting a Dask array needs a cluster: create a distributed.Client first. On one "
            "machine, a NumPy array or a memory map is faster."
        ) from None


@contextmanager
def explain_loss() -> Iterator[None]:
    """Dask cancels every task that depends on data it cannot get back."""
    try:
        yield
    except CancelledError as error:
        raise RuntimeError(
            "Chunks of the data were lost with a worker, or cancelled, and Dask cannot recompute "
            "them. Build the arrays from tasks that read storage, not from Client.scatter."
        ) from error


@dataclass(frozen=True)
class Chunk:
    """A shard on the cluster, in two pieces so that Dask counts and spills its samples once."""

    samples: Future
    targets: Future  # gives `without_samples(shard)`
    n_samples: int
    n_bytes: int


def without_samples(shard: Shard) -> Shard:
    """The shard with no rows in `samples`, which keeps the shape of a matrix."""
    return replace(shard, samples=shard.samples[:0].copy())


class ClusterSource:
    """A pass is one task per worker thread, over chunks which that worker holds.

    Dask runs a task where its inputs are. After a worker is lost, it recomputes them and runs the
    task elsewhere, which is the sign to group the chunks anew.
    """

    def __init__(self, client: Client, chunks: list[Chunk], read: Read) -> None:
        self.client, self.chunks, self.read = client, chunks, read
        self.n_samples = sum(chunk.n_samples for chunk in chunks)
        self.groups: list[tuple[str, list[Chunk]]] = []
        self.tasks: list[Future] = []

    @explain_loss()
    def total(self, call: Callable[..., Total], *arguments: Any) -> Total:
        self.groups = self.groups or self._group()
        name = f"csmat-pass-{uuid4().hex}"
        # Dask spaces its messages by milliseconds. So all tasks go in one message, and those of
        # the last pass are kept until then, lest their release go first.
        self.tasks = self.client.map(
            partial(_pass, self.read, call, arguments),
            [[chunk.samples for chunk in group] for _, group in self.groups],
            [[chunk.targets for chunk in group] for _, group in self.groups],
            key=[(name, number) for number in range(len(self.groups))],
        )
        workers, totals = zip(*self.client.gather(self.tasks))
        if list(workers) != [worker for worker, _ in self.groups]:
            self.groups = []
        return reduce(add, totals)

    def _group(self) -> list[tuple[str, list[Chunk]]]:
        """The chunks of each task, and the worker that is expected to run it."""
        wait([chunk.targets for chunk in self.chunks])
        who_has = self.client.who_has([chunk.samples for chunk in self.chunks])
        threads = self.client.nthreads()
        # A chunk without a holder has failed or was just lost: its task will tell which.
        holders = [sorted(who_has.get(chunk.samples.key) or [""]) for chunk in self.chunks]
        held: dict[str, list[Chunk]] = defaultdict(list)
        # Chunks with several copies come last, and even out the load.
        for chunk, workers in sorted(zip(self.chunks, holders), key=lambda pair: len(pair[1])):
            held[min(workers, key=lambda worker: len(held.get(worker, ())))].append(chunk)
        return [
            (worker, group)
            for worker, chunks in held.items()
            for group in _share(chunks, threads.get(worker, 1))
        ]


def _share(chunks: list[Chunk], threads: int) -> list[list[Chunk]]:
    """Groups of similar size: one per thread, or several if they would exceed TASK_BYTES."""
    rounds = -(-sum(chunk.n_bytes for chunk in chunks) // (threads * TASK_BYTES))
    groups: list[list[Chunk]] = [[] for _ in range(min(threads * rounds, len(chunks)))]
    loads = [0] * len(groups)
    for chunk in sorted(chunks, key=lambda chunk: -chunk.n_bytes):
        lightest = loads.index(min(loads))
        groups[lightest].append(chunk)
        loads[lightest] += chunk.n_bytes
    return groups


def _pass(
    read: Read,
    call: Callable[..., Total],
    arguments: tuple,
    blocks: list[Any],
    targets: list[Shard],
) -> tuple[str, Total]:
    """The worker's address, and the total over its group."""
    shards = (
        replace(shard, samples=read(block).reshape(-1, *shard.samples.shape[1:]))
        for block, shard in zip(blocks, targets)
    )
    with Workers(1):
        total = reduce(add, (call(part, *arguments) for shard in shards for part in shard.split()))
    return get_worker().address, total
