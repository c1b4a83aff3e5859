"""What a fit does to the machine: memory, threads and the terminal."""

import gc
import re
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from routes import ONE_EACH, ROUTES, blobs, over, plain, scores
from threadpoolctl import threadpool_info, threadpool_limits

from csmat import MatrixClassifier
from csmat._runtime import blas
from csmat._runtime import threads as resources
from csmat._runtime.pool import Pool


@contextmanager
def peak_bytes():
    """A function that gives the most memory held so far by allocations within the block."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@over(ONE_EACH)
def test_read_only_samples_take_no_more_memory_than_writeable_ones(route):
    X, y = blobs(3000, (4, 5))
    peaks = []
    for samples in X.copy(), X.copy(), X:  # the first fit also pays for imports and caches
        gc.collect()  # so that cycles are freed at the same points of each fit
        with peak_bytes() as peak:
            route.fit(samples, y, n_jobs=1)
            peaks.append(peak())
    assert not X.flags.writeable
    assert peaks[2] < peaks[1] + X.nbytes / 4


@pytest.mark.parametrize("order", "CF")
def test_a_large_read_only_memory_map_is_fitted_in_place(order, tmp_path):
    X, y = blobs(3000, (12, 14))
    np.save(tmp_path / "X.npy", np.tile(X.astype(np.float32), (20, 1, 1)).copy(order))
    mapped, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.tile(y, 20)
    with peak_bytes() as peak:
        assert MatrixClassifier().fit(mapped, y).score(mapped, y) > 0.9
        assert peak() < mapped.nbytes / 2


@over(ROUTES)
def test_samples_spread_over_more_than_2_to_the_31_values_give_the_same_model(route):
    X, y = route.data()
    X = (X * 20 + 128).clip(0, 255).astype(np.uint8)
    # Pages that are never written take no memory. Long strides keep the written ones few.
    spread = np.zeros((X.shape[1], 2**31 // (X.shape[1] - 1) + 1), np.uint8)
    spread = spread[:, : X[:, 0].size].reshape(X.shape[1], len(X), -1).swapaxes(0, 1)
    spread[:] = X
    assert spread.strides[1] * (X.shape[1] - 1) > 2**31
    route.assert_close(
        route.fit(spread, y).decision_function(spread), route.fit(X, y).decision_function(X)
    )


def windows(n, side):
    """Overlapping views of one series: n images that take the memory of n + side^2 bytes."""
    series = np.random.default_rng(0).integers(128, size=n + side**2 - 1, dtype=np.uint8)
    series[1::2] += 127
    return sliding_window_view(series, side**2).reshape(n, side, side), np.arange(n) % 2


def test_more_than_2_to_the_31_values_are_fitted_and_predicted_in_place():
    X, y = windows(2**21 + 64, 32)
    assert X.size > 2**31
    with peak_bytes() as peak:
        model = MatrixClassifier(alpha=1e6, tol=0.1).fit(X, y)
        assert_array_equal(model.predict(X), y)
        assert peak() < X.nbytes / 8


@over(ONE_EACH)
def test_a_solve_too_large_for_memory_is_refused_before_allocating(route):
    X, y = np.broadcast_to(np.uint8(1), (3000, 1000, 1000)), np.arange(3000) % 100
    with peak_bytes() as peak:
        with pytest.raises(ValueError, match=r"needs [\d,.]+ GiB.*(Use|Downsample) "):
            route.fit(X, y)
        assert peak() < 2**24


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.fixture
def three_blas_threads():
    if not any(pool.get("threading_layer") == "pthreads" for pool in threadpool_info()):
        pytest.skip("this BLAS has no process-wide thread limit")
    # threadpoolctl reserves the limit for the thread that set it, for as long as that one lives.
    limits = on_another_thread(threadpool_limits, 3, "blas")
    assert blas_threads() == {3}
    yield
    on_another_thread(limits.restore_original_limits)


@pytest.mark.usefixtures("three_blas_threads")
def test_a_fit_leaves_other_threads_free_to_limit_blas():
    def limited():
        with resources.Workers():
            return blas_threads()

    ROUTES[0].fit(*ROUTES[0].data())
    assert on_another_thread(limited) == {1}
    assert blas_threads() == {3}


@pytest.mark.usefixtures("three_blas_threads")
def test_the_last_fit_to_end_restores_blas_even_if_another_thread_limited_it():
    first, last = resources.Workers(), resources.Workers()
    with ThreadPoolExecutor(1) as pool:
        with first:
            pool.submit(last.__enter__).result()
        assert blas_threads() == {1}
        pool.submit(last.__exit__).result()
    assert blas_threads() == {3}


@over(ROUTES)
@pytest.mark.usefixtures("three_blas_threads")
def test_blas_limits_are_restored_after_fits_predictions_and_errors(route):
    X, y = route.data()
    model = route.fit(X, y)
    assert blas_threads() == {3}
    many = np.resize(X, (5000, *route.shape))
    model.predict(many)
    assert blas_threads() == {3}
    many[-1] = np.inf
    for fail in (lambda: route.fit(many[-len(y) :], y), lambda: model.predict(many)):
        with pytest.raises(ValueError, match="infinity"):
            fail()
        assert blas_threads() == {3}


@pytest.mark.usefixtures("three_blas_threads")
def test_concurrent_fits_give_the_usual_models_and_restore_blas_limits():
    routes = [route for route in ROUTES if not route.search_rows]
    together = threading.Barrier(len(routes), timeout=120)

    def fit(route):
        together.wait()
        return route.fit(*route.data())

    with ThreadPoolExecutor(len(routes)) as pool:
        models = list(pool.map(fit, routes))
    assert blas_threads() == {3}
    for route, model in zip(routes, models):
        route.assert_close(scores(route, model), scores(route, plain(route)))


@pytest.fixture
def threads_used(monkeypatch, three_blas_threads):
    """The sizes of the pools and BLAS limits that fits ask for, on a machine of eight cores."""
    sizes, set_limit = [1], blas.BlasLimit.set

    def pool(count):
        sizes.append(count)
        return Pool(count)

    def limit(self, count):
        sizes.append(count)
        set_limit(self, count)

    monkeypatch.setattr(resources, "Pool", pool)
    monkeypatch.setattr(blas.BlasLimit, "set", limit)
    monkeypatch.setattr(resources, "_cores", lambda: 8)
    return sizes


def fit_and_predict_many(route):
    X, y = route.data()
    route.fit(X, y).predict(np.broadcast_to(X[0], (200_000, *route.shape)))


@over(ONE_EACH)
def test_threads_stay_within_the_cores_that_the_process_may_use(route, threads_used, monkeypatch):
    monkeypatch.setattr(resources, "_cores", lambda: 2)
    fit_and_predict_many(route)
    assert max(threads_used) == 2


@over(ONE_EACH)
def test_a_fit_inside_a_parallel_search_uses_one_thread(route, threads_used):
    Parallel(2, backend="threading")(delayed(fit_and_predict_many)(route) for _ in range(2))
    assert max(threads_used) == 1


def test_the_count_of_cores_follows_a_quota(monkeypatch):
    # joblib takes the least of this variable, the affinity mask and the container's quota.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert resources._cores.__wrapped__() == 1


@over(ROUTES)
def test_verbose_shows_a_progress_bar_and_the_default_is_silent(route, capsys):
    route.fit(*route.data())
    assert capsys.readouterr() == ("", "")
    route.fit(*route.data(), verbose=True)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert re.search(r"\b[1-9]\d*(it|/\d+) \[\d\d:\d\d", shown.err)
    assert shown.err.endswith("\n")
