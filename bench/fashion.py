"""MatrixClassifier against other linear classifiers on Fashion-MNIST: python bench/fashion.py

Prints Markdown tables and draws docs/images/fashion.png. Each contender has its own process. Pixels
are float32 in [0, 1]. Outside the timed call, a rival gets them centred or standardised, whichever
takes it to the goal sooner, and the faster of one thread and all.

The goal counts from when it holds. For csmat that is at every later `max_iter` up to convergence.
A rival's first `max_iter` is found by bisection, and need hold only at twice as many.

cyanure's wheel has an old OpenBLAS, which may take a new CPU for a much older one. Run this also
with OPENBLAS_CORETYPE=Haswell, and give it the better time.
"""

import argparse
import contextlib
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import sets
from threadpoolctl import threadpool_limits
from timing import Process, best_time, duration, print_table

GOAL = 0.838
OURS, OUR_GUESS = "MatrixClassifier", 8
CORES = len(os.sched_getaffinity(0))
# Each rival's input, and the `max_iter` at which the search for the goal starts.
RIVALS = {
    "LogisticRegression": ("standardised", 24),
    "cyanure": ("centred", 2),
    "SGDClassifier": ("standardised", 2),
    "Snap ML": ("centred", 7),
    "LinearSVC": ("standardised", 4),
}


@dataclass(frozen=True)
class Run:
    max_iter: int | None
    threads: int
    seconds: float
    accuracy: float
    converged: bool


Curve = dict[int, Run]  # by max_iter


def contender(name: str, max_iter: int | None, threads: int) -> Any:
    """A model that stops after `max_iter` iterations, or with its defaults for None."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.svm import LinearSVC

    if name == OURS:
        from csmat import MatrixClassifier

        options = {"alpha": 1, "max_iter": max_iter} if max_iter else {}
        return MatrixClassifier(**options, n_jobs=threads)
    if name == "LogisticRegression":
        return LogisticRegression(C=0.1, max_iter=max_iter) if max_iter else LogisticRegression()
    if name == "SGDClassifier":
        return SGDClassifier(
            average=True, max_iter=max_iter, tol=None, n_jobs=threads, random_state=0
        )
    if name == "LinearSVC":
        return LinearSVC(C=0.01, dual=True, max_iter=max_iter, random_state=0)
    if name == "Snap ML":
        import snapml

        return snapml.LogisticRegression(
            regularizer=10, fit_intercept=True, max_iter=max_iter, n_jobs=threads, random_state=0
        )
    from cyanure.estimators import Classifier

    return Classifier(
        loss="multiclass-logistic",
        lambda_1=1e-4,
        fit_intercept=True,
        max_iter=max_iter,
        n_threads=threads,
        verbose=False,
    )


@cache
def data(form: str) -> tuple[np.ndarray, ...]:
    (X, y), (X_test, y_test) = sets.fashion("train"), sets.fashion("t10k")
    X, X_test = X / np.float32(255), X_test / np.float32(255)
    if form != "raw":
        mean, spreads = X.mean(axis=0), X.std(axis=0)
        # Standardised pixels keep their total variance, so that the penalties mean the same.
        gain = np.sqrt(np.mean(spreads**2)) / spreads if form == "standardised" else np.float32(1)
        X, X_test = (((part - mean) * gain).reshape(len(part), -1) for part in (X, X_test))
    return X, y.astype(np.int64), X_test, y_test


def measure(name: str, max_iter: int | None, threads: int, repeats: int) -> Run:
    X, y, X_test, y_test = data(RIVALS[name][0] if name in RIVALS else "raw")
    model = contender(name, max_iter, threads)
    with contextlib.redirect_stdout(io.StringIO()), threadpool_limits(threads):
        seconds = best_time(lambda: model.fit(X, y), repeats, budget=1.5)
        accuracy = float(np.mean(np.ravel(model.predict(X_test)) == y_test))
    converged = name == OURS and model.n_iter_ < model.max_iter
    return Run(max_iter, threads, seconds, accuracy, converged)


def our_goal(run: Callable[[int], Run]) -> int | None:
    """The `max_iter` from which every fit reaches the goal."""
    max_iter = since = 1
    while not run(max_iter).converged:
        since = since if run(max_iter).accuracy >= GOAL else max_iter + 1
        max_iter += 1
    return since if run(max_iter).accuracy >= GOAL else None


def rival_goal(run: Callable[[int], Run], high: int, exhausted: Callable[[], bool]) -> int | None:
    """The first `max_iter` that reaches the goal, as does twice that if the budget can check it."""
    low = 0  # the last that is known to fail
    while True:
        while run(high).accuracy < GOAL:
            if exhausted():
                return None
            low, high = high, high + high // 2 + 1
        while high - low > 1:
            middle = max((low + high) // 2, high * 3 // 4)  # the first guess is near
            low, high = (low, middle) if run(middle).accuracy >= GOAL else (middle, high)
        if exhausted() or run(2 * high).accuracy >= GOAL:
            return high
        high *= 2


def race(name: str, budget: float) -> tuple[Curve, Run | None]:
    """The runs on the faster count of threads, and the one at the goal if it was reached."""
    guess = RIVALS[name][1] if name in RIVALS else OUR_GUESS
    with Process() as process:
        first = faster(process, name, guess)
        curve = {guess: first}

        def run(max_iter: int) -> Run:
            if max_iter not in curve:
                curve[max_iter] = process.run(measure, name, max_iter, first.threads, 1)
            return curve[max_iter]

        def exhausted() -> bool:
            return sum(done.seconds for done in curve.values()) > budget

        goal = our_goal(run) if name == OURS else rival_goal(run, guess, exhausted)
        if goal is None:
            return curve, None
        again = process.run(measure, name, goal, first.threads, 5)
    return curve, replace(curve[goal], seconds=min(curve[goal].seconds, again.seconds))


def faster(process: Process, name: str, max_iter: int | None) -> Run:
    runs = [process.run(measure, name, max_iter, threads, 2) for threads in sorted({1, CORES})]
    return min(runs, key=lambda run: run.seconds)


def goal_rows(races: dict[str, tuple[Curve, Run | None]]) -> Iterator[list[object]]:
    ours = races[OURS][1]
    for name, (curve, run) in races.items():
        last = curve[max(curve)]
        seconds, sign = (run.seconds, "") if run else (last.seconds, "> ")
        yield [
            name,
            run.max_iter if run else "not reached",
            (run or last).threads,
            sign + duration(seconds),
            f"{sign}{seconds / ours.seconds:.1f}×" if ours else "",
            f"{last.accuracy:.2%} after {duration(last.seconds)}",
        ]


def default_rows() -> Iterator[list[object]]:
    runs = {}
    for name in (OURS, "LogisticRegression"):
        with Process() as process:
            run = runs[name] = faster(process, name, None)
        ratio = run.seconds / runs[OURS].seconds
        yield [f"{name}()", duration(run.seconds), f"{ratio:.1f}×", f"{run.accuracy:.2%}"]


def draw(curves: dict[str, Curve]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(100 * GOAL, color="0.6", linestyle=":", label=f"{GOAL:.1%}")
    for (name, curve), marker in zip(curves.items(), "os^vDP"):
        runs = [curve[max_iter] for max_iter in sorted(curve)]
        points = [run.seconds for run in runs], [100 * run.accuracy for run in runs]
        axes.plot(*points, marker=marker, markersize=4, linewidth=1 + (name == OURS), label=name)
    axes.set(xscale="log", xlabel="Time of fit (s)", ylabel="Test accuracy (%)", ylim=(82, 85))
    axes.set_title("Fashion-MNIST, 60,000 images")
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2, 5, 10])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="upper left", ncols=2, fontsize="small")
    figure.savefig(sets.DOCS / "images" / "fashion.png", dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=8, help="seconds of search for a rival")
    budget = parser.parse_args().budget
    races = {name: race(name, budget) for name in (OURS, *RIVALS)}
    header = ["Model", "max_iter", "Threads", "Time", "Against ours", "Longest run"]
    print_table(f"Time to a lasting {GOAL:.1%} test accuracy", header, goal_rows(races))
    draw({name: curve for name, (curve, _) in races.items()})
    print_table("Default settings", ["Model", "Time", "Against ours", "Accuracy"], default_rows())


if __name__ == "__main__":
    main()
