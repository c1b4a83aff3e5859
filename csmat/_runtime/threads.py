"""The threads and the progress bar of one call."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

from . import blas
from .pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_THREAD = 2  # one running and one waiting keep a thread busy

_cores = cache(cpu_count)


class Workers:
    """The threads and the progress bar of one call. Inside `with`, BLAS has one thread."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero whole number, got {n_jobs!r}.")
        self.n_jobs, self.verbose = n_jobs, verbose
        self.pool: Pool | None = None
        self.bar: Any = None
        self.closed = False
        self.parent: Workers | None = None

    def __enter__(self) -> Self:
        self.blas_threads = blas.limit.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        self.closed = True
        try:
            if self.bar is not None:
                self.bar.close()
            if self.pool is not None:
                self.pool.close()
        finally:
            blas.limit.release()

    @property
    def count(self) -> int:
        if self.n_jobs is not None:
            return self.n_jobs if self.n_jobs > 0 else max(_cores() + 1 + self.n_jobs, 1)
        in_parallel_search = (get_active_backend()[0].nesting_level or 0) > 0
        return 1 if in_parallel_search else min([_cores(), *self.blas_threads])

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of `items`, so that sums do not depend on the threads.

        Tasks run only a little ahead of the reader, so that few results are in memory at a time.
        A task may map in its turn: threads that have run out of work then join in.
        """
        return self._map(function, list(items), TASKS_PER_THREAD)

    def gather(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """All of `map`'s results. One slow task does not hold up those behind it."""
        items = list(items)
        return list(self._map(function, items, len(items)))

    def _map(self, function: Callable[[Item], Result], items: list, ahead: int) -> Iterator[Result]:
        if len(items) > 1 and self.pool is None and self.count > 1:
            self.pool = Pool(self.count)
        if len(items) < 2 or self.pool is None:
            return map(function, items)
        return self.pool.map(function, items, ahead * self.pool.count)

    def silent(self) -> "Workers":
        """For use inside a task: one thread and no bar, but stopped along with these."""
        inner = Workers(1)
        inner.parent = self
        return inner

    @contextmanager
    def lent_to_blas(self) -> Iterator[None]:
        """Let BLAS have the threads, for one large problem that `map` cannot split."""
        blas.limit.set(self.count)
        try:
            yield
        finally:
            blas.limit.set(1)

    def stage(self, name: str, total: int | None = None) -> None:
        """Start a progress bar."""
        if self.verbose:
            from tqdm.auto import tqdm

            if self.bar is not None:
                self.bar.close()
            self.bar = tqdm(desc=name, total=total)

    def poll(self) -> None:
        """Where a task stops after Ctrl-C: the main thread raises in any call, and others here."""
        if self.closed:
            raise InterruptedError
        if self.parent is not None:
            self.parent.poll()

    def advance(self, steps: int = 1, objective: float | None = None) -> None:
        self.poll()
        if self.bar is not None:
            if objective is not None:
                self.bar.set_postfix(objective=objective, refresh=False)
            self.bar.update(steps)
