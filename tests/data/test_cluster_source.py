"""A Dask array as a `Source`, with worker processes on this machine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat._runtime.threads import Workers

pytest.importorskip("distributed")

import dask.array as da

from csmat._data import cluster
from csmat._data.chunks import as_remote

X = np.random.default_rng(0).normal(size=(600, 4, 3))
ROWS = np.flatnonzero(X[:, 0, 0] > 0)[40:]


@pytest.fixture(autouse=True)
def small_data_is_shared_out(monkeypatch):
    monkeypatch.setattr(cluster, "SHARE_BYTES", 1)


@pytest.mark.parametrize("chunks", [-1, ((50, 0, 1, 349, 200), 3, 2)], ids=["whole", "uneven"])
def test_draws_and_sums_equal_those_of_the_array(client, chunks):
    remote, *columns = as_remote(client, da.from_array(X, chunks), da.arange(600), None)
    source = remote.source
    assert (remote.shape, columns[0].tolist(), columns[1]) == (X.shape, list(range(600)), None)
    for rows in ROWS, ROWS[:1], ROWS[:0], np.arange(600):
        assert_array_equal(source.take(rows), X[rows])

    weights = np.arange(len(ROWS))
    total = source.total(lambda x, w: x.T @ w, ROWS, weights, block=32, workers=Workers(1))
    assert_allclose(total, X[ROWS].T @ weights)
    sizes = source.total(lambda x: [len(x)], ROWS, block=32, workers=Workers(1))
    assert (sum(sizes), max(sizes) <= 32) == (len(ROWS), True)


@pytest.mark.filterwarnings("error")
def test_long_columns_travel_without_a_warning(client):
    n = 1_000_000
    source = as_remote(client, da.ones((n, 1), dtype=np.uint8, chunks=n // 2))[0].source
    rows = np.arange(n)
    assert source.total(lambda x, r: r.sum(), rows, rows, block=n, workers=Workers(1)) == rows.sum()


def test_one_chunk_is_shared_between_the_workers(client):
    source = as_remote(client, da.from_array(X, -1))[0].source
    source.take(ROWS)
    assert [cluster._size(pieces) for _, pieces in source.cluster.plan] == [300, 300]


@pytest.mark.parametrize(
    ("mebibytes", "threads", "expected"),
    [([1, 1, 1, 3], 2, [3, 3]), ([7], 4, [2, 2, 2, 1]), ([256] * 8, 2, [512] * 4), ([], 2, [])],
)
def test_a_workers_samples_go_evenly_into_tasks_of_bounded_size(mebibytes, threads, expected):
    pieces = [cluster.Piece([], range(size)) for size in mebibytes]
    assert list(map(cluster._size, cluster._tasks(pieces, threads, 2**20))) == expected
