"""The pool of a call, and BLAS limits across threads and forks."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from csmat._runtime import blas
from csmat._runtime.threads import TASKS_PER_THREAD, Workers


class SharedBlas:
    """One limit for the process, as in OpenBLAS on pthreads."""

    threads = 4

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


class PerThreadBlas(SharedBlas, threading.local):
    """A limit for each thread, as in MKL."""


@pytest.fixture
def limits(monkeypatch):
    """A function that gives the calling thread's limits in a shared and a per-thread BLAS."""
    libraries = [SharedBlas(), PerThreadBlas()]
    monkeypatch.setattr(blas, "_loaded_libraries", lambda: libraries)
    monkeypatch.setattr(blas, "limit", blas.BlasLimit())
    return lambda *_: [library.get_num_threads() for library in libraries]


def test_blas_is_limited_in_every_pool_thread_and_restored(limits):
    with Workers(3) as workers:
        assert [limits(), *workers.map(limits, range(9))] == [[1, 1]] * 10
        with workers.lent_to_blas():
            assert limits() == [3, 3]
        assert limits() == [1, 1]
    assert limits() == [4, 4]


def test_overlapping_calls_each_restore_their_own_threads_limit(limits):
    first, last = Workers(), Workers()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(last.__enter__).result()
        assert limits() == [1, 4]
        assert other.submit(limits).result() == [1, 1]
        other.submit(last.__exit__).result()
        assert limits() == other.submit(limits).result() == [4, 4]


def test_a_nested_call_leaves_the_outer_one_limited(limits):
    with Workers():
        with Workers():
            pass
        assert limits() == [1, 1]
    assert limits() == [4, 4]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_forked_amid_another_threads_calls_works_and_has_its_blas_threads(limits):
    started, stop = threading.Event(), threading.Event()

    def serve():
        with Workers():
            started.set()
            while not stop.is_set():
                with Workers(), blas.limit.lock:
                    stop.wait(1e-4)
                stop.wait(1e-5)

    def in_child():
        signal.alarm(20)  # ends a child that hangs
        with Workers():
            inside = limits()
        return (inside, limits()) == ([1, 1], [4, 4])

    with ThreadPoolExecutor(1) as other:
        other.submit(serve)
        try:
            started.wait()
            for _ in range(5):
                if not (child := os.fork()):
                    works = False
                    try:
                        works = in_child()
                    finally:
                        os._exit(not works)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()


def test_map_keeps_the_order_and_runs_few_tasks_ahead_of_its_reader():
    started = []
    with Workers(2) as workers:
        results = workers.map(lambda item: started.append(item) or item, range(100))
        assert [next(results) for _ in range(10)] == list(range(10))
        workers.pool.close()
        assert len(started) <= 10 + 2 * TASKS_PER_THREAD


def test_gather_runs_every_task_while_the_first_one_waits():
    last_ran = threading.Event()

    def task(item):
        if item == 49:
            last_ran.set()
        return item if item or last_ran.wait(60) else None

    with Workers(2) as workers:
        assert workers.gather(task, range(50)) == list(range(50))


def test_a_task_stops_at_its_next_poll_once_the_call_has_ended():
    with Workers(2) as workers:
        inner = workers.silent().silent()
        inner.poll()
    with pytest.raises(InterruptedError):
        inner.poll()
