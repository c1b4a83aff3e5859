"""MatrixClassifier against other linear classifiers on Fashion-MNIST: python bench/fashion.py

Prints Markdown tables and draws docs/images/fashion.png. Each contender has its own process and
all cores. Pixels are float32 in [0, 1], centred for the rivals outside the timed call.
"""

import argparse
import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import sets
from timing import Process, best_time, duration, print_table

GOAL = 0.838
OURS = "MatrixClassifier"
# Values of max_iter: close together where the goal is reached, then one for the final accuracy.
ITERATIONS = {
    OURS: [*range(1, 15), 20, 50],
    "LogisticRegression": [10, 20, 30, 35, 40, 45, 50, 60, 200],
    "cyanure": [1, 2, 3, 4, 6, 8, 12],
    "SGDClassifier": [1, 2, 3, 4, 6, 8, 12],
    "Snap ML": [2, 5, 8, 12, 20, 30],
    "LinearSVC": [1, 2, 3, 4, 6, 10],
}


@dataclass(frozen=True)
class Run:
    max_iter: int | None
    seconds: float
    accuracy: float


def contender(name: str, max_iter: int | None) -> Any:
    """A model that stops after `max_iter` iterations, or with its defaults for None."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.svm import LinearSVC

    cores = len(os.sched_getaffinity(0))
    if name == OURS:
        from csmat import MatrixClassifier

        return MatrixClassifier(alpha=1, max_iter=max_iter) if max_iter else MatrixClassifier()
    if name == "LogisticRegression":
        return LogisticRegression(C=0.1, max_iter=max_iter) if max_iter else LogisticRegression()
    if name == "SGDClassifier":
        return SGDClassifier(average=True, max_iter=max_iter, tol=None, n_jobs=-1, random_state=0)
    if name == "LinearSVC":
        return LinearSVC(C=0.01, dual=True, max_iter=max_iter, random_state=0)
    if name == "Snap ML":
        import snapml

        return snapml.LogisticRegression(
            regularizer=10, fit_intercept=True, max_iter=max_iter, n_jobs=cores, random_state=0
        )
    from cyanure.estimators import Classifier

    return Classifier(
        loss="multiclass-logistic",
        lambda_1=1e-4,
        fit_intercept=True,
        max_iter=max_iter,
        n_threads=cores,
        verbose=False,
    )


@cache
def data(centred: bool) -> tuple[np.ndarray, ...]:
    (X, y), (X_test, y_test) = sets.fashion("train"), sets.fashion("t10k")
    X, X_test = X / np.float32(255), X_test / np.float32(255)
    if centred:
        mean = X.mean(axis=0)
        X, X_test = (X - mean).reshape(len(X), -1), (X_test - mean).reshape(len(X_test), -1)
    return X, y.astype(np.int64), X_test, y_test


def measure(name: str, max_iter: int | None) -> Run:
    X, y, X_test, y_test = data(name != OURS)
    model = contender(name, max_iter)
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = best_time(lambda: model.fit(X, y), repeats=3, budget=0.5)
    return Run(max_iter, seconds, float(np.mean(np.ravel(model.predict(X_test)) == y_test)))


def curve(name: str, budget: float) -> Iterator[Run]:
    """Longer and longer runs, for about `budget` seconds. Past the goal, only long ones count."""
    reached = 0
    with Process() as process:
        for max_iter in ITERATIONS[name]:
            if max_iter < 1.5 * reached:
                continue
            run = process.run(measure, name, max_iter, limit=max(budget, 12))
            if run is None:
                return
            yield run
            reached = max_iter if reached or run.accuracy >= GOAL else 0
            budget -= run.seconds
            if budget <= 0:
                return


def goal_rows(curves: dict[str, list[Run]]) -> Iterator[list[object]]:
    first = {
        name: next((r for r in runs if r.accuracy >= GOAL), None) for name, runs in curves.items()
    }
    ours = first.get(OURS)
    for name, runs in curves.items():
        run, last = first[name], runs[-1]
        seconds, sign = (run.seconds, "") if run else (last.seconds, "> ")
        yield [
            name,
            run.max_iter if run else "not reached",
            sign + duration(seconds),
            f"{sign}{seconds / ours.seconds:.1f}×" if ours else "",
            f"{last.accuracy:.2%} after {duration(last.seconds)}",
        ]


def default_rows() -> Iterator[list[object]]:
    runs = {}
    for name in (OURS, "LogisticRegression"):
        with Process() as process:
            run = runs[name] = process.run(measure, name, None)
        ratio = run.seconds / runs[OURS].seconds
        yield [f"{name}()", duration(run.seconds), f"{ratio:.1f}×", f"{run.accuracy:.2%}"]


def draw(curves: dict[str, list[Run]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(100 * GOAL, color="0.6", linestyle=":", label=f"{GOAL:.1%}")
    for (name, runs), marker in zip(curves.items(), "os^vDP"):
        points = [run.seconds for run in runs], [100 * run.accuracy for run in runs]
        axes.plot(*points, marker=marker, markersize=4, linewidth=1 + (name == OURS), label=name)
    axes.set(xscale="log", xlabel="Time of fit (s)", ylabel="Test accuracy (%)", ylim=(80, 85.2))
    axes.set_title("Fashion-MNIST, 60,000 images")
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2, 5, 10])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="lower left", bbox_to_anchor=(0.13, 0), fontsize="small")
    figure.savefig(sets.DOCS / "images" / "fashion.png", dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=20, help="seconds for each contender")
    budget = parser.parse_args().budget
    curves = {name: runs for name in ITERATIONS if (runs := list(curve(name, budget)))}
    header = ["Model", "max_iter", "Time", "Against ours", "Longest run"]
    print_table(f"Time to {GOAL:.1%} test accuracy", header, goal_rows(curves))
    print_table("Default settings", ["Model", "Time", "Against ours", "Accuracy"], default_rows())
    draw(curves)


if __name__ == "__main__":
    main()
