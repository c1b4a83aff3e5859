"""Passes over samples that stay on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil
from operator import getitem, iadd
from threading import Lock
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from distributed import Client, Future, get_client, get_worker, wait, worker_client

from .._runtime.threads import Workers
from .sources import ArraySource, Total, in_sequence
from .validation import refuse_masked

# Dask holds all of a task's chunks in memory at once, also those that it had spilled to disk.
TASK_BYTES = 2**29
SHARE_BYTES = 2**20  # a pass over less is shorter than the scheduler's work for one more task
OVERLOAD = 1.2  # moving samples costs several passes, so a worker may keep this much of its share
# A pass may carry columns for millions of samples. Dask's advice on that is not for the user.
LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


@contextmanager
def connect() -> Iterator[Client]:
    """The current client. A Dask task gives up its worker's thread, which the passes need."""
    with ExitStack() as stack:
        try:
            client = stack.enter_context(worker_client()) if _in_task() else get_client()
        except ValueError:
            raise ValueError(
                "Fitting a Dask array needs a cluster: create a distributed.Client first. On one "
                "machine, a NumPy array or a memory map is faster."
            ) from None
        try:
            yield client
        except CancelledError as error:  # as is every task whose data Dask cannot get back
            raise RuntimeError(
                "Chunks of the data were lost with a worker, or cancelled, and Dask cannot "
                "recompute them. Build the arrays from tasks that read storage, not from "
                "Client.scatter."
            ) from error


def _in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Piece:
    """Consecutive samples on one worker: entries `start` onwards of each of `arrays`."""

    arrays: list[Future]  # the samples, then anything else that is sliced by sample
    numbers: range  # of these samples among all
    start: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.numbers))

    def cut(self, size: int) -> tuple["Piece", "Piece"]:
        return (
            replace(self, numbers=self.numbers[:size]),
            replace(self, numbers=self.numbers[size:], start=self.start + size),
        )


class Cluster:
    """A pass is one task per worker thread, over pieces which that worker holds.

    Dask runs a task where its inputs are. After a worker is lost, it recomputes them and runs the
    task elsewhere, which is the sign to share the pieces out anew.
    """

    def __init__(self, client: Client, pieces: list[Piece], sample_bytes: int) -> None:
        self.client, self.pieces, self.sample_bytes = client, pieces, sample_bytes
        self.n_samples = _size(pieces)
        self.plan: list[tuple[str, list[Piece]]] = []  # each task's expected worker, and pieces
        self.tasks: list[Future] = []
        self.lock = Lock()

    def total(
        self,
        call: Callable[..., Total],
        arguments: Callable[[range], tuple | None] = lambda numbers: (),
    ) -> Total:
        """The sum of call(*a piece's arrays, *arguments(its numbers)). None skips a piece."""
        with self.lock:
            plan = self.plan = self.plan or self._plan()
        expected, work = [], []
        for worker, pieces in plan:
            given = [(piece, arguments(piece.numbers)) for piece in pieces]
            if steps := [[p.arrays, p.rows, extra] for p, extra in given if extra is not None]:
                expected.append(worker)
                work.append(steps)
        name = f"csmat-pass-{uuid4().hex}"
        # Dask spaces its messages by milliseconds. So all tasks go in one message, and those of
        # the last pass are kept until then, lest their release go first.
        with self.lock, dask.config.set(LARGE_GRAPHS):
            tasks = self.tasks = self.client.map(
                partial(_run, call), work, key=[(name, number) for number in range(len(work))]
            )
        workers, totals = zip(*self.client.gather(tasks))
        if list(workers) != expected:
            self.plan = []
        return reduce(iadd, totals)

    def _plan(self) -> list[tuple[str, list[Piece]]]:
        wait([array for piece in self.pieces for array in piece.arrays])
        threads = self.client.nthreads()
        share = ceil(
            max(self.n_samples / (sum(threads.values()) or 1), SHARE_BYTES / self.sample_bytes)
        )
        held = self._holdings(list(threads))
        self._even_out(held, {worker: share * count for worker, count in threads.items()})
        self.pieces = [piece for pieces in held.values() for piece in pieces]
        return [
            (worker, group)
            for worker, pieces in held.items()
            for group in _tasks(pieces, threads.get(worker, 1), self.sample_bytes)
        ]

    def _holdings(self, workers: list[str]) -> dict[str, list[Piece]]:
        who_has = self.client.who_has([piece.arrays[0] for piece in self.pieces])
        # A piece without a holder has failed or was just lost: its task will tell which.
        holders = [sorted(who_has.get(piece.arrays[0].key) or [""]) for piece in self.pieces]
        held: dict[str, list[Piece]] = {worker: [] for worker in workers}
        loads: dict[str, int] = {}
        # Pieces with several copies come last, and even out the load.
        for piece, candidates in sorted(zip(self.pieces, holders), key=lambda pair: len(pair[1])):
            worker = min(candidates, key=lambda candidate: loads.get(candidate, 0))
            held.setdefault(worker, []).append(piece)
            loads[worker] = loads.get(worker, 0) + len(piece.numbers)
        return held

    def _even_out(self, held: dict[str, list[Piece]], quotas: dict[str, int]) -> None:
        """Copy what overloaded workers hold beyond their quota to those with room."""
        surplus: list[Piece] = []
        for worker, quota in quotas.items():
            if _size(held[worker]) > OVERLOAD * quota:
                held[worker], rest = _split(held[worker], quota)
                surplus += rest
        for worker, quota in quotas.items():
            taken, surplus = _split(surplus, quota - _size(held[worker]))
            held[worker] += [self._copy(piece, worker) for piece in taken]

    def _copy(self, piece: Piece, worker: str) -> Piece:
        """The holder slices, so that only the piece travels. Tasks can be redone after a loss."""
        submit = partial(self.client.submit, getitem, pure=False)
        sliced = [submit(array, piece.rows) for array in piece.arrays]
        there = [submit(one, np.s_[:], workers=worker, allow_other_workers=True) for one in sliced]
        return Piece(there, piece.numbers)


def _size(pieces: list[Piece]) -> int:
    return sum(len(piece.numbers) for piece in pieces)


def _split(pieces: list[Piece], size: int) -> tuple[list[Piece], list[Piece]]:
    """The first `size` samples, and the rest."""
    first, rest = [], []
    for piece in pieces:
        head, tail = piece.cut(max(size, 0))
        size -= len(head.numbers)
        first += [head] if head.numbers else []
        rest += [tail] if tail.numbers else []
    return first, rest


def _tasks(pieces: list[Piece], threads: int, sample_bytes: int) -> list[list[Piece]]:
    """One worker's pieces in equal groups: one per thread, or more to stay within TASK_BYTES."""
    n_bytes = _size(pieces) * sample_bytes
    count = min(threads * ceil(n_bytes / (threads * TASK_BYTES)), ceil(n_bytes / SHARE_BYTES))
    groups: list[list[Piece]] = []
    while pieces:
        group, pieces = _split(pieces, ceil(_size(pieces) / (count - len(groups))))
        groups.append(group)
    return groups


def _run(call: Callable[..., Total], steps: list[list]) -> tuple[str, Total]:
    """One task: its worker's address, and the total over its pieces."""
    results = (call(*(array[rows] for array in arrays), *extra) for arrays, rows, extra in steps)
    with Workers(1):
        return get_worker().address, reduce(iadd, results)


class ClusterSource:
    """The `Source` of a Dask array."""

    def __init__(self, cluster: Cluster, sample_shape: tuple[int, ...]) -> None:
        self.cluster, self.sample_shape = cluster, sample_shape

    def take(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return self.take(np.zeros(1, np.intp))[:0]
        parts = self.total(_numbered, rows, rows, block=len(rows), workers=Workers(1))
        return np.concatenate([samples for _, samples in in_sequence(parts)])

    def total(
        self,
        call: Callable[..., Total],
        rows: np.ndarray,
        *columns: np.ndarray,
        block: int,
        workers: Workers,
    ) -> Total:
        def arguments(numbers: range) -> tuple | None:
            first, last = rows.searchsorted([numbers.start, numbers.stop])
            entries = [column[first:last] for column in columns]
            return (rows[first:last] - numbers.start, *entries) if last > first else None

        workers.poll()
        return self.cluster.total(partial(_in_blocks, self.sample_shape, call, block), arguments)


def read_chunk(chunk: Any, sample_shape: tuple[int, ...]) -> np.ndarray:
    """Dask never checks the shapes that an array declares, and the kernels trust theirs."""
    refuse_masked(chunk, "X")
    samples = np.asarray(chunk)
    if samples.shape[1:] != sample_shape:
        raise ValueError(
            f"A chunk of X has shape {samples.shape}, but should hold samples of shape "
            f"{sample_shape}. Correct the array's declared chunks."
        )
    return samples


def _numbered(samples: np.ndarray, rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
    return [(int(rows[0]), samples)]


def _in_blocks(
    sample_shape: tuple[int, ...],
    call: Callable[..., Total],
    block: int,
    chunk: Any,
    rows: np.ndarray,
    *columns: np.ndarray,
) -> Total:
    samples = read_chunk(chunk, sample_shape)
    return ArraySource(samples).total(call, rows, *columns, block=block, workers=Workers(1))
