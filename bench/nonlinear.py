"""MatrixClassifierCV against SVC on Fashion-MNIST, and time filters against MiniRocket."""

import resource
from time import perf_counter

import numpy as np
import sets
from timing import best_time, duration, in_process, print_table


def fashion(name: str) -> tuple[float, float, float, float]:
    """Fit time, peak GiB of the whole process, accuracy and prediction time."""
    from sklearn.svm import SVC

    from csmat import MatrixClassifierCV

    (X, y), (X_test, y_test) = sets.fashion("train"), sets.fashion("t10k")
    X, X_test = X / np.float32(255), X_test / np.float32(255)
    model = MatrixClassifierCV()
    if name != "MatrixClassifierCV()":
        model, X, X_test = SVC(C=10), X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    start = perf_counter()
    model.fit(X, y)
    fitted, peak = perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    accuracy = model.score(X_test, y_test)
    return fitted - start, peak, accuracy, perf_counter() - fitted


def transform_times(name: str, threads: int) -> tuple[float, float]:
    """MiniRocket's and csmat's, for 9,996 features of every sample of a set."""
    from aeon.transformations.collection.convolution_based import MiniRocket
    from csmat._search.maps import LEVELS, TimeFilters

    from csmat._data.samples import slices
    from csmat._runtime.threads import Workers

    X = sets.load(name)[0]
    peer = MiniRocket(n_jobs=threads, random_state=0).fit(X)
    n_features = peer.transform(X).shape[1]
    rows, background = X.reshape(len(X), -1), np.zeros(X.shape[1:], np.float32)
    rng = np.random.default_rng(0)
    filters = TimeFilters.learn(rows, background, False, n_features // LEVELS, rng)

    def ours() -> np.ndarray:
        with Workers(threads) as workers:
            parts = slices(len(rows), n_features, 2**20)
            return np.concatenate(list(workers.map(lambda part: filters(rows[part]), parts)))

    assert ours().shape == (len(X), n_features)
    return best_time(ours), best_time(lambda: peer.transform(X))


def filter_rows() -> list[list[str]]:
    rows = []
    for name in sets.SIGNALS:
        times = [transform_times(name, threads) for threads in (1, 2)]
        rows.append([name, *(f"{duration(a)} / {duration(b)} = {b / a:.1f}×" for a, b in times)])
    return rows


if __name__ == "__main__":
    header = ["Set", "One thread", "Two threads"]
    print_table("Time filters / MiniRocket, 9,996 features", header, in_process(filter_rows))
    results = ((n, *in_process(fashion, n)) for n in ("MatrixClassifierCV()", "SVC(C=10)"))
    print_table(
        "Fashion-MNIST",
        ["Model", "Fit", "Peak memory", "Accuracy", "Predict 10,000"],
        ([n, duration(t), f"{m:.2f} GiB", f"{a:.2%}", duration(p)] for n, t, m, a, p in results),
    )
