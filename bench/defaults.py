"""Default fits on half of every set: python bench/defaults.py [set ...]

The rival is the faster of LogisticRegression() and LinearSVC(), on input that was standardised
outside the timed call. Each model gets the faster of one thread and all. The gap is the share by
which our objective exceeds that of a tight fit.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import sets
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits
from timing import Process, best_time, duration, print_table

from csmat import MatrixClassifier

REPEATS, BUDGET = 10, 0.1  # the most fits and seconds for one timing


def measure(model: Any, name: str) -> tuple[float, float, Any]:
    """The time of a fit, its test error and the fitted model."""
    X, y = sets.load(name)
    train, test = sets.halves(y, 0)
    if not isinstance(model, MatrixClassifier):
        X = X.reshape(len(X), -1).astype(float)
        X = StandardScaler().fit(X[train]).transform(X)
    X_train, y_train = X[train], y[train]
    seconds = best_time(lambda: model.fit(X_train, y_train), REPEATS, BUDGET)
    if not isinstance(model, LinearSVC):  # which has only one thread
        # One is often faster, where the two BLAS pools cannot fight. csmat follows this limit too.
        with threadpool_limits(1):
            seconds = min(seconds, best_time(lambda: model.fit(X_train, y_train), REPEATS, BUDGET))
    return seconds, 1 - model.score(X[test], y[test]), model


def optimum(name: str) -> float:
    X, y = sets.load(name)
    train, _ = sets.halves(y, 0)
    return MatrixClassifier(tol=1e-8).fit(X[train], y[train]).objective_[-1]


def rows(names: list[str]) -> Iterator[list[object]]:
    # One contender after another, so that no idle BLAS threads spin beside a timed fit.
    with Process() as process:
        ours = [process.run(measure, MatrixClassifier(), name) for name in names]
        tight = [process.run(optimum, name) for name in names]
    with Process() as process:
        logistic = [process.run(measure, LogisticRegression(), name) for name in names]
    speeds, errors, gaps = [], [], []
    with Process() as process:
        for name, (seconds, error, model), best, rival in zip(names, ours, tight, logistic):
            # LinearSVC takes minutes on some sets, and is then not the faster one.
            svc = process.run(measure, LinearSVC(), name, limit=0.7 + 2 * rival[0])
            rival = svc if svc is not None and svc[0] < rival[0] else rival
            speeds.append(rival[0] / seconds)
            errors.append(error / rival[1])
            gaps.append(max(model.objective_[-1] / best - 1, 0))
            yield [
                name,
                duration(seconds),
                type(rival[2]).__name__,
                duration(rival[0]),
                f"{speeds[-1]:.1f}×",
                f"{error:.1%}",
                f"{rival[1]:.1%}",
                f"{gaps[-1]:.3%}",
            ]
    speed, error = sets.geometric_mean(speeds), sets.geometric_mean(errors)
    yield ["Geometric mean", "", "", "", f"{speed:.1f}×", f"{error:.2f}× theirs", "", ""]
    worst = f"{min(speeds):.1f}×", f"{max(errors):.2f}× theirs", "", f"{np.max(gaps):.3%}"
    yield ["Worst", "", "", "", *worst]


if __name__ == "__main__":
    header = ["Set", "Time", "Rival", "Its time", "Speed-up", "Error", "Its error", "Gap"]
    names = sys.argv[1:] or sets.MATRICES + sets.TABLES + sets.OTHER_TABLES
    print_table("Default fits", header, rows(names))
