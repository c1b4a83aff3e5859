"""The threads and the progress bar of one call."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from threading import Event, RLock
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas_libraries() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # From 3.8, threadpoolctl ignores every other thread until the one that set a limit lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


_cores = cache(cpu_count)


class _BlasLimit:
    """BLAS threads are process-wide: the first fit in saves them, and the last out restores."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.holders = 0
        self.saved: list[int] = []

    def acquire(self) -> int:
        """Limit BLAS to one thread. Returns how many it had outside any fit."""
        with self.lock:
            if self.holders == 0:
                self.saved = [library.get_num_threads() for library in _blas_libraries()]
            self.holders += 1
            self.set(1)
            return min(self.saved, default=_cores())

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                for library, threads in zip(_blas_libraries(), self.saved):
                    _set_threads(library, threads)

    def set(self, threads: int) -> None:
        with self.lock:
            for library in _blas_libraries():
                _set_threads(library, threads)


_blas_limit = _BlasLimit()


class Workers:
    """The threads and the progress bar of one call. Inside `with`, BLAS has one thread."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero whole number, got {n_jobs!r}.")
        self.n_jobs, self.verbose = n_jobs, verbose
        self.pool: ThreadPoolExecutor | None = None
        self.bar: Any = None
        self.closed = Event()

    def __enter__(self) -> Self:
        self.blas_threads = _blas_limit.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        self.closed.set()
        try:
            if self.bar is not None:
                self.bar.close()
            if self.pool is not None:
                self.pool.shutdown(cancel_futures=True)
        finally:
            _blas_limit.release()

    @property
    def count(self) -> int:
        if self.n_jobs is not None:
            return self.n_jobs if self.n_jobs > 0 else max(_cores() + 1 + self.n_jobs, 1)
        in_parallel_search = (get_active_backend()[0].nesting_level or 0) > 0
        return 1 if in_parallel_search else min(_cores(), self.blas_threads)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of `items`, so that sums do not depend on the threads."""
        items = list(items)
        if len(items) < 2 or (self.pool is None and self.count == 1):
            return map(function, items)
        if self.pool is None:
            self.pool = ThreadPoolExecutor(self.count, thread_name_prefix="csmat")
        return self.pool.map(function, items)

    def silent(self) -> "Workers":
        """For use inside a task: one thread and no bar, but stopped along with these."""
        inner = Workers(1)
        inner.closed = self.closed
        return inner

    def lend_to_blas(self) -> None:
        """Let BLAS have the threads, for one large problem that `map` cannot split."""
        _blas_limit.set(self.count)

    def stage(self, name: str, total: int | None = None) -> None:
        """Start a progress bar."""
        if self.verbose:
            from tqdm.auto import tqdm

            if self.bar is not None:
                self.bar.close()
            self.bar = tqdm(desc=name, total=total)

    def poll(self) -> None:
        """Where a task stops after Ctrl-C: the main thread raises in any call, and others here."""
        if self.closed.is_set():
            raise InterruptedError

    def advance(self, steps: int = 1, objective: float | None = None) -> None:
        self.poll()
        if self.bar is not None:
            if objective is not None:
                self.bar.set_postfix(objective=objective, refresh=False)
            self.bar.update(steps)
