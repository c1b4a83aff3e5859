"""Holds BLAS to one thread while csmat's own threads share the cores."""

import os
from dataclasses import dataclass, field
from threading import RLock, Thread, local
from typing import Any

from threadpoolctl import ThreadpoolController


def _loaded_libraries() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # From 3.8, threadpoolctl ignores every other thread until the one that set a limit lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _limits_each_thread(library: Any) -> bool:
    """Whether a limit binds only the thread that sets it, as with MKL and OpenMP.

    That depends on the versions of the library and of threadpoolctl, so it is tried out.
    """
    before, seen = library.get_num_threads(), []
    _set_threads(library, 1)
    other = Thread(target=lambda: seen.append(library.get_num_threads()))
    other.start()
    other.join()
    differs = seen != [library.get_num_threads()]
    _set_threads(library, before)
    return differs


@dataclass
class _Scope:
    """Libraries that have one limit for all its holders. The first in saves it for the last out."""

    libraries: list
    holders: int = 0
    saved: list[int] = field(default_factory=list)

    def enter(self) -> None:
        self.holders += 1
        if self.holders == 1 and self.libraries:
            self.saved = [library.get_num_threads() for library in self.libraries]
            self.set(1)

    def leave(self, holders: int = 1) -> None:
        self.holders -= holders
        if holders and self.holders == 0:
            for library, threads in zip(self.libraries, self.saved):
                _set_threads(library, threads)

    def set(self, threads: int) -> None:
        for library in self.libraries:
            _set_threads(library, threads)


class BlasLimit:
    """The limits of the process and of each thread. A thread releases what it acquired."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.process: _Scope | None = None
        self.per_thread_libraries: list = []
        self.thread = local()

    def acquire(self) -> list[int]:
        """Limit BLAS to one thread. Returns how many each library has outside csmat."""
        with self.lock:
            process, thread = self._scopes()
            process.enter()
            thread.enter()
            return process.saved + thread.saved

    def release(self) -> None:
        with self.lock:
            for scope in self._scopes():
                scope.leave()

    def set(self, threads: int) -> None:
        """Change the limit while holding it."""
        with self.lock:
            for scope in self._scopes():
                scope.set(threads)

    def limit_pool_thread(self) -> None:
        """For a thread that ends with its pool, and so has nothing to restore."""
        for library in self.per_thread_libraries:
            _set_threads(library, 1)

    def forget_other_threads(self) -> None:
        """A forked child has only the thread that forked, so no other will release its hold."""
        self.lock = RLock()
        if self.process is not None:
            process, thread = self._scopes()
            process.leave(process.holders - thread.holders)

    def _scopes(self) -> tuple[_Scope, _Scope]:
        if self.process is None:
            libraries = _loaded_libraries()
            self.per_thread_libraries = list(filter(_limits_each_thread, libraries))
            self.process = _Scope([x for x in libraries if x not in self.per_thread_libraries])
        if not hasattr(self.thread, "scope"):
            self.thread.scope = _Scope(self.per_thread_libraries)
        return self.process, self.thread.scope


limit = BlasLimit()

if hasattr(os, "register_at_fork"):
    # With the lock held across a fork, no other thread is halfway through changing a limit.
    os.register_at_fork(
        before=lambda: limit.lock.acquire(),
        after_in_parent=lambda: limit.lock.release(),
        after_in_child=lambda: limit.forget_other_threads(),
    )
