"""Two one-thread Dask workers against one process: python bench/cluster.py [linear default]

`linear` fits MatrixClassifier to four copies of Fashion-MNIST in float32. However the chunks
arrived, that should take at most twice the local time. `default` fits MatrixClassifierCV to one
copy, which should come within 0.4 points of the local accuracy in at most 1.5 times its time.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import sets
from distributed import Client, Future, LocalCluster, wait
from timing import best_time, duration, print_table

from csmat import MatrixClassifier, MatrixClassifierCV

COPIES = 4
Arrival = Callable[[Client, np.ndarray], list[Future]]


def read_part(start: int, stop: int) -> np.ndarray:
    return sets.fashion("train")[0].take(range(start, stop), 0, mode="wrap").astype(np.float32)


def read_by_tasks(client: Client, X: np.ndarray) -> list[Future]:
    ends = np.cumsum([len(part) for part in np.array_split(X, 8)]).tolist()
    return client.map(read_part, [0, *ends[:-1]], ends)


def together(client: Client, X: np.ndarray) -> list[Future]:
    return client.scatter(np.array_split(X, 8), hash=False)


def one_at_a_time(client: Client, X: np.ndarray) -> list[Future]:
    return [client.scatter(part, hash=False) for part in np.array_split(X, 7)]


def to_one_worker(client: Client, X: np.ndarray) -> list[Future]:
    return client.scatter(np.array_split(X, 8), workers=[min(client.nthreads())], hash=False)


ARRIVALS: dict[str, Arrival] = {
    "8 chunks, read by tasks": read_by_tasks,
    "8 chunks, scattered together": together,
    "7 chunks, scattered one at a time": one_at_a_time,
    "8 chunks, all on one worker": to_one_worker,
}


@contextmanager
def two_workers() -> Iterator[Client]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(MatrixClassifier)  # so that no timed fit waits for imports
        yield client


def arrived(client: Client, X: np.ndarray, arrival: Arrival) -> da.Array:
    futures = arrival(client, X)
    shapes = [part.shape for part in np.array_split(X, len(futures))]
    lazy = da.concatenate(list(map(partial(da.from_delayed, dtype=X.dtype), futures, shapes)))
    lazy = lazy.persist()
    wait(lazy)
    return lazy


def rows(model: Any, copies: int, arrivals: list[str], repeats: int) -> Iterator[list[object]]:
    (X, y), (X_test, y_test) = sets.fashion("train"), sets.fashion("t10k")
    X, y = np.tile(X.astype(np.float32), (copies, 1, 1)), np.tile(y, copies)

    def measure(samples: Any) -> tuple[float, np.ndarray]:
        return best_time(lambda: model.fit(samples, y), repeats, np.inf), model.predict(X_test)

    def row(name: str, seconds: float, predictions: np.ndarray) -> list[object]:
        shares = np.mean(predictions == y_test), np.mean(predictions == local)
        return [
            name,
            duration(seconds),
            f"{seconds / local_time:.2f}×",
            *map("{:.2%}".format, shares),
        ]

    local_time, local = measure(X)
    yield row("One process, two threads", local_time, local)
    with two_workers() as client:
        for name in arrivals:
            yield row(name, *measure(arrived(client, X, ARRIVALS[name])))


def main(parts: list[str]) -> None:
    header = ["Data", "Fit", "Against local", "Test accuracy", "Predictions equal"]
    if "linear" in parts:
        model = MatrixClassifier(alpha=COPIES, n_jobs=2)  # the same optimum for any copies
        print_table("MatrixClassifier", header, rows(model, COPIES, list(ARRIVALS), repeats=2))
    if "default" in parts:
        model = MatrixClassifierCV(n_jobs=2)
        print_table("MatrixClassifierCV", header, rows(model, 1, list(ARRIVALS)[:1], repeats=1))


if __name__ == "__main__":
    main(sys.argv[1:] or ["linear", "default"])
