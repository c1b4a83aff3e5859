"""MatrixClassifier's memory and growth: python bench/scale.py [memory growth classes memmap]

For Linux. The memory map needs 3.5 GiB in the temporary folder, which TMPDIR can move.
"""

import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sets
from timing import best_time, duration, extra_memory, in_process, print_table

from csmat import MatrixClassifier
from csmat._data.samples import Scaling
from csmat._runtime.threads import Workers
from csmat._solvers.shards import LocalSource, Query, Shard

COPIES = 20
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
        source = LocalSource(Shard(X, y, np.ones(n), 1 - np.eye(n_classes), False), workers)
        return best_time(lambda: source.total(Shard.sums, query), repeats=30, budget=0.5)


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


def memmap_rows() -> Iterator[list[object]]:
    X = sets.fashion("train")[0].astype(np.float32)
    with TemporaryDirectory() as folder:
        path = Path(folder, "fashion.f32")
        with path.open("wb") as file:
            for _ in range(COPIES):
                X.tofile(file)
        limit = path.stat().st_size // 3
        runs = {copies: in_process(fit_mapped, path, copies, limit) for copies in (1, COPIES)}
    for copies, (seconds, n_iter, accuracy) in runs.items():
        sizes = (f"{size / 2**30:.2f} GiB" for size in (copies * X.nbytes, limit))
        ratio = seconds / copies / runs[1][0]
        yield [copies, *sizes, duration(seconds), n_iter, f"{ratio:.2f}×", f"{accuracy:.2%}"]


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


if __name__ == "__main__":
    main(sys.argv[1:] or ["memory", "classes", "growth", "memmap"])
