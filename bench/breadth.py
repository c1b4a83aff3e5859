"""Every public call of every estimator, on synthetic shapes that no default was tuned for.

The peer is LogisticRegression() on the flattened samples; for MatrixClassifierCV's fit it is
LogisticRegressionCV. The published family gets 100 iterations, as those two do. Name cases to run
only those.
"""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import confusion_matrix, recall_score
from timing import Process, best_time, duration, print_table

import csmat
from csmat import metrics

LIMIT = 15.0  # seconds for all the calls of one model on one case
# name: (samples, shape of one, classes)
CASES: dict[str, tuple[int, tuple[int, ...], int]] = {
    "30 samples": (30, (6, 20), 3),
    "million rows": (1_000_000, (10,), 3),
    "1 x 20,000": (200, (1, 20_000), 3),
    "128 x 128": (600, (128, 128), 4),
    "200 classes": (4_000, (8, 8), 200),
    "1:1000": (50_000, (20,), 2),
    "float32": (5_000, (12, 12), 5),
    "uint8": (5_000, (12, 12), 5),
    "strided": (5_000, (12, 12), 5),
    "DataFrame": (20_000, (40,), 4),
}
MODELS = {
    "LogisticRegression": LogisticRegression,
    "MHKS": partial(csmat.MHKS, max_iter=100),
    "MatMHKS": partial(csmat.MatMHKS, max_iter=100),
    "McMatMHKS": partial(csmat.McMatMHKS, max_iter=100),
    "CsMcMatMHKS": partial(csmat.CsMcMatMHKS, "balanced", max_iter=100),
    "MatrixClassifier": csmat.MatrixClassifier,
    "LogisticRegressionCV": partial(LogisticRegressionCV, scoring="neg_log_loss"),
    "MatrixClassifierCV": csmat.MatrixClassifierCV,
}
METHODS = ["predict", "decision_function", "predict_proba", "expected_cost"]


def make(case: str, n: int, seed: int) -> tuple[Any, np.ndarray]:
    """Overlapping Gaussian classes, with noise that neighbouring entries share."""
    _, shape, n_classes = CASES[case]
    rng, size = np.random.default_rng(seed), int(np.prod(shape))
    y = (np.arange(n) % 1000 == 0).astype(int) if case == "1:1000" else np.arange(n) % n_classes
    means = np.random.default_rng(9).normal(size=(n_classes, size)) * (3 / size**0.4)
    X = rng.normal(size=(n, size))
    X = ((X + np.roll(X, 1, axis=1) + means[y] + np.roll(means, 1, axis=1)[y]) / 2).reshape(
        n, *shape
    )
    if case == "strided":
        return X.repeat(2, axis=2)[:, :, ::2], y
    if case == "DataFrame":
        return pd.DataFrame(X).add_prefix("x"), np.array(list("abcd"), object)[y]
    if case == "uint8":
        return (X * 30 + 128).clip(0, 255).astype(np.uint8), y
    return X.astype(np.float32) if case == "float32" else X, y


def measure(case: str, name: str) -> dict[str, float]:
    n, _, n_classes = CASES[case]
    model, is_peer = MODELS[name](), name.startswith("Logistic")

    def data(size: int, seed: int) -> tuple[Any, np.ndarray]:
        X, y = make(case, size, seed)
        return X.reshape(size, -1) if is_peer and X.ndim == 3 else X, y

    timed, result = partial(best_time, repeats=5, budget=0.15), {}
    if n // 10 >= 5 * n_classes and name != "LogisticRegressionCV":
        result["tenth"] = timed(partial(model.fit, *data(n // 10, 0)))
    try:
        result["fit"] = timed(partial(model.fit, *data(n, 0)))
    except ValueError as error:
        if "MatrixClassifier" not in str(error):
            raise
        return {}
    X, y = data(max(min(n, 100_000), 300), 1)
    result["accuracy"] = float(np.mean(model.predict(X) == y))
    for method in METHODS:
        if hasattr(model, method):
            result[method] = timed(partial(getattr(model, method), X))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        if is_peer:
            result["save"] = timed(lambda: path.write_bytes(pickle.dumps(model)))
            result["load"] = timed(lambda: pickle.loads(path.read_bytes()))
        else:
            result["save"] = timed(lambda: csmat.save(model, path))
            result["load"] = timed(lambda: csmat.load(path))
    return result


def cell(result: dict[str, float] | None, key: str) -> str:
    if not result:
        return f"> {LIMIT:g} s" if result is None else "refused"
    if key == "growth":
        return f"{result['fit'] / result['tenth']:.1f}" if "tenth" in result else ""
    if key not in result:
        return ""
    return duration(result[key]) + (f", {result['accuracy']:.1%}" if key == "fit" else "")


def metric_rows() -> list[list[str]]:
    rng, rows = np.random.default_rng(0), []
    for n, kind in [(100, int), (1_000_000, int), (1_000_000, str)]:
        y, predicted = rng.integers(10, size=(2, n)).astype(kind)
        cost, proba = rng.random((10, 10)), rng.dirichlet(np.ones(10), n)
        pairs = [
            (
                partial(metrics.total_cost, y, predicted, cost),
                partial(confusion_matrix, y, predicted),
            ),
            (
                partial(metrics.gmean, y, predicted),
                partial(recall_score, y, predicted, average=None),
            ),
            (partial(metrics.decide, proba, cost), lambda p=proba, c=cost: (p @ c).argmin(axis=1)),
        ]
        times = [" / ".join(duration(best_time(f, budget=0.3)) for f in pair) for pair in pairs]
        rows.append([f"{n:,} {kind.__name__}", *times])
    return rows


def import_time(module: str) -> str:
    command = [sys.executable, "-c", f"import {module}"]
    return duration(best_time(partial(subprocess.run, command, check=True), 3, 5))


if __name__ == "__main__":
    cases, results = sys.argv[1:] or list(CASES), {}
    for name in MODELS:
        with Process() as process:
            for case in cases:
                results[case, name] = process.run(measure, case, name, limit=LIMIT)
    for key in ["fit", "growth", *METHODS, "save", "load"]:
        names = [n for n in MODELS if any(key in (results[c, n] or ()) for c in cases)] or list(
            MODELS
        )
        title = "Fit time over that for a tenth of the samples" if key == "growth" else key
        rows = [[case, *(cell(results[case, name], key) for name in names)] for case in cases]
        print_table(title, ["Case", *names], rows)
    header = ["Labels", "total_cost / confusion_matrix", "gmean / recall_score", "decide / NumPy"]
    print_table("Metrics", header, metric_rows())
    modules = ["csmat", "sklearn.linear_model"]
    print_table("Import", modules, [[import_time(module) for module in modules]])
