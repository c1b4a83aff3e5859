"""Threads whose tasks may start tasks of their own."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from threading import Condition, get_ident
from typing import Any

from . import blas


class Pool:
    """A task that waits for its subtasks runs any subtask meanwhile, so no thread stands idle."""

    def __init__(self, count: int) -> None:
        self.threads = ThreadPoolExecutor(count, "csmat", blas.limit.limit_pool_thread)
        self.count, self.owner, self.changed = count, get_ident(), Condition()
        self.subtasks: dict[Future, Callable[[], Any]] = {}  # those that have not begun

    def close(self) -> None:
        self.threads.shutdown(cancel_futures=True)

    def map(self, function: Callable, items: Iterable, ahead: int) -> Iterator:
        """Results in order. At most `ahead` tasks are begun before the first of them is read."""
        nested, calls = get_ident() != self.owner, (partial(function, item) for item in items)
        submit: Callable = self._submit_subtask if nested else self.threads.submit
        pending = list(map(submit, islice(calls, ahead)))
        try:
            while pending:
                if nested:
                    self._help_until(pending[0])
                pending[0].exception()
                pending += map(submit, islice(calls, 1))
                yield pending.pop(0).result()
        finally:
            with self.changed:
                for task in pending:
                    task.cancel()
                    self.subtasks.pop(task, None)

    def _submit_subtask(self, call: Callable[[], Any]) -> Future:
        task: Future = Future()
        with self.changed:
            self.subtasks[task] = call
            self.changed.notify_all()
        self.threads.submit(self._run_subtask)
        return task

    def _run_subtask(self, preferred: Future | None = None) -> None:
        with self.changed:
            task = preferred if preferred in self.subtasks else next(iter(self.subtasks), None)
            if task is None:
                return
            call = self.subtasks.pop(task)
            task.set_running_or_notify_cancel()
        try:
            task.set_result(call())
        except BaseException as error:
            task.set_exception(error)
        with self.changed:
            self.changed.notify_all()

    def _help_until(self, task: Future) -> None:
        while not task.done():
            with self.changed:
                self.changed.wait_for(lambda: self.subtasks or task.done())
            if not task.done():
                self._run_subtask(task)
