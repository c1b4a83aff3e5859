"""MatrixClassifier on two one-thread Dask workers, against the same fit in one process.

The data is Fashion-MNIST several times over. The targets: 99% of the test predictions equal, in at
most twice the time.
"""

import argparse
import pickle
from collections import defaultdict
from statistics import mean, median
from time import perf_counter
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sets import fashion

from csmat import MatrixClassifier
from csmat._solvers.shards import ClusterShards, LocalSource

CHUNK = 30_000
PASSES = {"sums": "Value and gradient", "active_rows": "Sample of rows"}


def images(copies):
    X, _ = fashion("train")
    return np.tile(X, (copies, 1, 1))


def read_chunk(block_id=None):
    X, _ = fashion("train")
    start = block_id[0] * CHUNK % len(X)
    return X[start : start + CHUNK].copy()


def best_fit(X, y, alpha, repeats):
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        model = MatrixClassifier(alpha=alpha, n_jobs=2).fit(X, y)
        seconds.append(perf_counter() - start)
    return model, min(seconds)


def trace(source_type, X, y, alpha):
    """For each kind of pass in one fit, a list of (seconds, tasks, bytes out, bytes back)."""
    passes, total = defaultdict(list), source_type.total

    def traced(source, call, *arguments):
        start = perf_counter()
        result = total(source, call, *arguments)
        seconds = perf_counter() - start
        tasks = getattr(source, "tasks", [])
        back = sum(len(pickle.dumps(task.result())) for task in tasks)
        out = len(tasks) * len(pickle.dumps((call, arguments)))
        passes[call.__name__].append((seconds, len(tasks), out, back))
        return result

    with patch.object(source_type, "total", traced):
        MatrixClassifier(alpha=alpha, n_jobs=2).fit(X, y)
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    alpha = float(options.copies)  # the same optimum for any number of copies
    X, y = images(options.copies), np.tile(fashion("train")[1], options.copies)
    X_test, y_test = fashion("t10k")

    local, local_seconds = best_fit(X, y, alpha, options.repeats)
    local_passes = trace(LocalSource, X, y, alpha)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        chunks = ((CHUNK,) * (len(X) // CHUNK), *X.shape[1:])
        lazy = da.map_blocks(read_chunk, chunks=chunks, meta=X[:0].copy()).persist()
        wait(lazy)
        passes = trace(ClusterShards, lazy, y, alpha)  # first, as the workers import csmat here
        remote, remote_seconds = best_fit(lazy, y, alpha, options.repeats)

    equal = np.mean(local.predict(X_test) == remote.predict(X_test))
    print(f"{len(X):,} images in {len(chunks[0])} chunks: {equal:.2%} of test predictions equal.\n")
    print("| Fit | Seconds | Against local | Iterations | Objective | Test accuracy |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, model, seconds in (
        ("One process, two threads", local, local_seconds),
        ("Two one-thread workers", remote, remote_seconds),
    ):
        print(
            f"| {name} | {seconds:.2f} | {seconds / local_seconds:.2f}× | {model.n_iter_} "
            f"| {model.objective_[-1]:,.0f} | {model.score(X_test, y_test):.2%} |"
        )
    print("\n| Pass (one round trip) | Per fit | Tasks | kB out | kB back | ms | ms, local |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, records in passes.items():
        seconds, tasks, out, back = zip(*records)
        local_ms = 1e3 * median(record[0] for record in local_passes[name])
        print(
            f"| {PASSES.get(name, name.replace('_', ' ').capitalize())} | {len(records)} "
            f"| {mean(tasks):.3g} | {mean(out) / 1e3:,.1f} | {mean(back) / 1e3:,.1f} "
            f"| {1e3 * median(seconds):.0f} | {local_ms:.0f} |"
        )


if __name__ == "__main__":
    main()
