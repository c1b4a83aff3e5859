"""The threads and the progress bar of one call."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from threading import get_ident
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

from . import blas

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
        self.pool: ThreadPoolExecutor | None = None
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
                self.pool.shutdown(cancel_futures=True)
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
        items = list(items)
        pool = self._pool_for(items)
        if pool is None:
            return map(function, items)
        return _map_ahead(pool, function, items, self.ahead, get_ident() != self.caller)

    def gather(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """All of `map`'s results. One slow task does not hold up those behind it."""
        items = list(items)
        pool = self._pool_for(items)
        if pool is None or get_ident() != self.caller:
            return list(self.map(function, items))
        return list(pool.map(function, items))

    def _pool_for(self, items: list) -> ThreadPoolExecutor | None:
        if len(items) < 2:
            return None
        if self.pool is None and self.count > 1:
            self.caller, self.ahead = get_ident(), TASKS_PER_THREAD * self.count
            self.pool = ThreadPoolExecutor(
                self.count, thread_name_prefix="csmat", initializer=blas.limit.limit_pool_thread
            )
        return self.pool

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


def _map_ahead(
    pool: ThreadPoolExecutor,
    function: Callable[[Item], Result],
    items: list[Item],
    ahead: int,
    in_pool: bool,
) -> Iterator[Result]:
    """A reader `in_pool` runs waiting tasks itself, or all threads might wait for each other."""
    tasks: dict[int, Future[Result]] = {}
    done: dict[int, Result] = {}
    offered = 0
    try:
        for wanted in range(len(items)):
            while offered < min(wanted + ahead, len(items)):
                tasks[offered] = pool.submit(function, items[offered])
                offered += 1
            for at in list(tasks) if in_pool else ():
                if wanted in done or tasks[wanted].done():
                    break
                if tasks[at].cancel():
                    del tasks[at]
                    done[at] = function(items[at])
            yield done.pop(wanted) if wanted in done else tasks.pop(wanted).result()
    finally:
        for task in tasks.values():
            task.cancel()
