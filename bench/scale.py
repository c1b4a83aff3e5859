"""Memory and growth: python bench/scale.py [memory growth classes memmap default]

`default` fits MatrixClassifierCV to a memory map of ten copies of Fashion-MNIST, which should take
at most 2 GiB beyond the file and ten times as long as one copy. The rest fit MatrixClassifier.
For Linux. The memory maps need up to 3.5 GiB in the temporary folder, which TMPDIR can move.
"""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import numpy as np
import sets
from timing import best_time, duration, extra_memory, in_process, print_table

from csmat import MatrixClassifier, MatrixClassifierCV
from csmat._data.samples import Scaling
from csmat._runtime.threads import Workers
from csmat._solvers.shards import LocalShards, Query, Shard

COPIES, DEFAULT_COPIES = 20, 10
SIZES = {
    "Base": (10_000, 400, 10),
    "Ten times the samples": (100_000, 400, 10),
    "Ten times the features": (10_000, 4000, 10),
    "Ten times the classes": (10_000, 400, 100),
}


def blobs(n: int, shape: tuple[int, int], n_classes: int) -> tuple[np.ndarray, ...]:
    """Overlapping Gaussian classes in float32: the samples, their labels and the class means."""
    rng = np.random.default_rng(0)
    means = rng.standard_normal((n_classes, *shape), np.float32) * (9 / shape[0] / shape[1]) ** 0.5
    X, y = rng.standard_normal((n, *shape), np.float32), np.arange(n) % n_classes
    for k, mean in enumerate(means):
        X[k::n_classes] += mean
    return X, y, means


def fit_cost(X: np.ndarray, y: np.ndarray) -> list[object]:
    # By then every kind of preconditioner has been built, so the memory has peaked.
    model, seconds = MatrixClassifier(max_iter=25), []
    extra = extra_memory(lambda: seconds.append(best_time(lambda: model.fit(X, y), repeats=1)))
    return [f"{X.nbytes / 2**20:,.0f} MiB", f"{extra:.0f} MiB", duration(*seconds), model.n_iter_]


def fit_images(dtype: str) -> list[object]:
    X, y = sets.fashion("train")
    return [
        f"240,000 images, {dtype}",
        *fit_cost(np.tile(X.astype(dtype), (4, 1, 1)), np.tile(y, 4)),
    ]


def fit_classes() -> list[object]:
    return ["10,000 of 64 × 64, 100 classes", *fit_cost(*blobs(10_000, (64, 64), 100)[:2])]


def time_pass(n: int, width: int, n_classes: int) -> float:
    """One value and gradient, at the model that scores by the class means."""
    X, y, means = blobs(n, (1, width), n_classes)
    scaling = Scaling(np.zeros(width), np.ones(width))
    query = Query(scaling, 0.3 * (means[:-1, 0] - means[-1, 0]), np.zeros(n_classes))
    with Workers() as workers:
        shards = LocalShards(Shard(X, y, np.ones(n), 1 - np.eye(n_classes), False), workers)
        return best_time(lambda: shards.total(Shard.sums, query), repeats=30, budget=0.5)


def growth_rows() -> Iterator[list[object]]:
    # The smaller base fits in a large CPU cache, which ten times its data does not.
    for factor in (1, 4):
        problems = {name: (n * factor, *rest) for name, (n, *rest) in SIZES.items()}
        times = {name: time_pass(*size) for name, size in problems.items()}
        for name, seconds in times.items():
            sizes = (f"{size:,}" for size in problems[name])
            yield [name, *sizes, duration(seconds), f"{seconds / times['Base']:.1f}×"]


def fit_mapped(path: Path, copies: int, limit: int) -> tuple[float, int, float]:
    """The time, iterations and test accuracy for the first copies in the file."""
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    y, (X_test, y_test) = np.tile(sets.fashion("train")[1], copies), sets.fashion("t10k")
    X = np.memmap(path, np.float32, "r", shape=(len(y), 28, 28))
    model = MatrixClassifier(alpha=copies)
    seconds = best_time(lambda: model.fit(X, y), repeats=3, budget=2)
    return seconds, model.n_iter_, model.score(X_test, y_test)


@contextmanager
def file_of(copies: int) -> Iterator[Path]:
    X = sets.fashion("train")[0].astype(np.float32)
    with TemporaryDirectory() as folder:
        path = Path(folder, "fashion.f32")
        with path.open("wb") as file:
            for _ in range(copies):
                X.tofile(file)
        yield path


def memmap_rows() -> Iterator[list[object]]:
    with file_of(COPIES) as path:
        size = path.stat().st_size
        runs = {copies: in_process(fit_mapped, path, copies, size // 3) for copies in (1, COPIES)}
    for copies, (seconds, n_iter, accuracy) in runs.items():
        sizes = gibibytes(size * copies / COPIES), gibibytes(size // 3)
        ratio = seconds / copies / runs[1][0]
        yield [copies, *sizes, duration(seconds), n_iter, f"{ratio:.2f}×", f"{accuracy:.2%}"]


def gibibytes(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:.2f} GiB"


@contextmanager
def own_memory() -> Iterator[list[int]]:
    """Readings of the process's resident bytes, less a file's pages, which Linux has no peak of."""
    readings, done = [], Event()

    def watch() -> None:
        while not done.wait(0.01):
            status = Path("/proc/self/status").read_text()
            readings.append(1024 * int(status.split("RssAnon:")[1].split()[0]))

    Thread(target=watch).start()
    try:
        yield readings
    finally:
        done.set()


def fit_default(path: Path, copies: int) -> tuple[int, float, float]:
    """The peak memory, time and test accuracy for the first copies in the file."""
    y = np.tile(sets.fashion("train")[1], copies)
    X, model = np.memmap(path, np.float32, "r", shape=(len(y), 28, 28)), MatrixClassifierCV()
    with own_memory() as readings:
        seconds = best_time(lambda: model.fit(X, y), repeats=1)
    return max(readings), seconds, model.score(*sets.fashion("t10k"))


def default_rows() -> Iterator[list[object]]:
    times = []
    with file_of(DEFAULT_COPIES) as path:
        for copies in (1, DEFAULT_COPIES):
            peak, seconds, accuracy = in_process(fit_default, path, copies)
            times.append(seconds)
            sizes = gibibytes(path.stat().st_size * copies / DEFAULT_COPIES), gibibytes(peak)
            yield [
                copies,
                *sizes,
                duration(seconds),
                f"{seconds / times[0]:.1f}×",
                f"{accuracy:.2%}",
            ]


def main(parts: list[str]) -> None:
    header = ["Data", "Size", "Extra memory", "Time", "Iterations"]
    if "memory" in parts:
        rows = (in_process(fit_images, dtype) for dtype in ("uint8", "float32", "float64"))
        print_table("Memory of a fit", header, rows)
    if "classes" in parts:
        print_table("Many classes", header, [in_process(fit_classes)])
    if "growth" in parts:
        header = ["Problem", "Samples", "Features", "Classes", "Time", "Growth"]
        print_table("One pass", header, growth_rows())
    if "memmap" in parts:
        header = ["Copies", "Size", "RLIMIT_DATA", "Time", "Iterations", "Per sample", "Accuracy"]
        print_table("Fashion-MNIST from a memory map", header, memmap_rows())
    if "default" in parts:
        header = ["Copies", "Size", "Memory beyond the file", "Time", "Against one", "Accuracy"]
        print_table("MatrixClassifierCV from a memory map", header, default_rows())


if __name__ == "__main__":
    main(sys.argv[1:] or ["memory", "classes", "growth", "memmap", "default"])
