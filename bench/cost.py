"""The cost benchmark: test cost, log loss and fit time, relative to tuned logistic regression.

Name the models to run, or none for all. Results are kept in bench/results, and the tables show
every model found there.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import protocol
import sets
from protocol import Split, prepared
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import ThreadpoolController
from timing import Process, print_table

from csmat import CsMcMatMHKS, MatrixClassifierCV
from csmat.metrics import mean_cost

BLAS = ThreadpoolController()
RARE = ["rare shuttle", "rare thyroid"]
# Kinds of sample that no set has: (set, what to keep of each sample, most training samples).
DERIVED: dict[str, tuple[str, Any, int]] = {
    "epilepsy, 1 x 206": ("epilepsy", np.s_[:, :1], 600),
    "natops, 1 x 51": ("natops", np.s_[:, 3:4], 600),
    "libras, 8 x 2": ("libras", np.s_[:, :, 1::6], 600),
    "racketsports, 8 x 2": ("racketsports", np.s_[:, :2, ::4], 600),
    "ering, 30 samples": ("ering", np.s_[:], 30),
    "usps, 30 samples": ("usps", np.s_[:], 30),
    "vehicle, 30 samples": ("vehicle", np.s_[:], 30),
}
GROUPS = {
    "matrices": sets.MATRICES,
    "tables": sets.TABLES,
    "rare classes": RARE,
    "derived": list(DERIVED),
}


def cases(name: str) -> list[Split]:
    if name in RARE:
        return [protocol.rare_split(name.split()[1])]
    if name == "german, published cost":
        cost = sets.archive("german")["cost"]
        return [replace(split, costs=[cost]) for split in cases("german")]
    source, keep, most = DERIVED.get(name, (name, np.s_[:], 600))
    X, y = sets.load(source)
    return list(protocol.splits(X[keep].swapaxes(1, 2) if "8 x 2" in name else X[keep], y, most))


def folds(y: np.ndarray) -> StratifiedKFold:
    return StratifiedKFold(int(np.clip(np.bincount(y).min(), 2, 5)), shuffle=True, random_state=0)


def calibrated(model: Any, y: np.ndarray) -> Any:
    return CalibratedClassifierCV(model, method="temperature", cv=folds(y), ensemble=False)


def svc(X: np.ndarray, y: np.ndarray, platt: bool = False) -> Any:
    grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1, 3]) / X[0].size}
    search = prepared(GridSearchCV(SVC(), grid, cv=folds(y), refit=False), X).fit(X, y)
    best = SVC(**search[-1].best_params_)
    best = best.set_params(probability=True, random_state=0) if platt else calibrated(best, y)
    return prepared(best, X).fit(X, y)


def boosting(X: np.ndarray, y: np.ndarray) -> Any:
    return calibrated(HistGradientBoostingClassifier(early_stopping=False), y).fit(X, y)


def minirocket(X: np.ndarray, y: np.ndarray) -> Any:
    from aeon.transformations.collection.convolution_based import MiniRocket

    ridge = calibrated(RidgeClassifierCV(np.logspace(-3, 3, 10)), y)
    steps = MiniRocket(n_jobs=2, random_state=0), StandardScaler(with_mean=False), ridge
    return make_pipeline(*steps).fit(X, y)


def probabilistic(fit: Callable[[np.ndarray, np.ndarray], Any], split: Split) -> list[float]:
    """The score of the cheapest decisions, the log loss and the fit time."""
    start = perf_counter()
    model = fit(split.X, split.y)
    seconds = perf_counter() - start
    proba = model.predict_proba(split.X_test)
    return [split.score(split.cheapest(proba)), split.log_loss(proba), seconds]


def published(split: Split) -> list[float]:
    """r is chosen on a third of the training data, under the first cost; each cost is a refit."""
    model = partial(CsMcMatMHKS, tol=1e-2, max_iter=100)
    X, y, first = split.X, split.y, split.costs[0]
    train, test = next(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    by_label = {k: dict(enumerate(row)) for k, row in enumerate(first)}

    def validation_cost(r: float) -> float:
        predicted = model(by_label, r=r).fit(X[train], y[train]).predict(X[test])
        return mean_cost(y[test], predicted, by_label)

    r = min([10, 1, 0.1, 0.01], key=validation_cost)
    predictions = [model(cost, r=r).fit(X, y).predict(split.X_test) for cost in split.costs]
    return [split.score(predictions), np.nan, np.nan]


def baseline(X: np.ndarray, y: np.ndarray) -> Any:
    # Its fastest setting: with more threads, NumPy's and SciPy's BLAS pools fight each other.
    with BLAS.limit(limits=1):
        return protocol.baseline(X).fit(X, y)


def threshold(split: Split) -> list[float]:
    scorer = make_scorer(mean_cost, greater_is_better=False, cost=split.costs[0])
    start = perf_counter()
    model = TunedThresholdClassifierCV(protocol.baseline(split.X), scoring=scorer)
    model.fit(split.X, split.y)
    seconds = perf_counter() - start
    return [split.score([model.predict(split.X_test)]), np.nan, seconds]


GERMAN = ["german, published cost"]
EVERY_SET = [name for group in GROUPS.values() for name in group] + GERMAN
MODELS: dict[str, tuple[Callable[[Split], list[float]], list[str]]] = {
    "baseline": (partial(probabilistic, baseline), EVERY_SET),
    "auto": (partial(probabilistic, MatrixClassifierCV().fit), EVERY_SET),
    "linear": (partial(probabilistic, MatrixClassifierCV(kernel="linear").fit), EVERY_SET),
    "CsMcMatMHKS": (published, sets.MATRICES + sets.TABLES + RARE + GERMAN),
    "SVC": (partial(probabilistic, svc), sets.MATRICES + sets.TABLES),
    "SVC-Platt": (partial(probabilistic, partial(svc, platt=True)), sets.MATRICES + sets.TABLES),
    "boosting": (partial(probabilistic, boosting), sets.TABLES + RARE),
    "MiniRocket": (partial(probabilistic, minirocket), sets.SIGNALS),
    "threshold": (threshold, GERMAN),
}


def measure(model: str) -> dict[str, list[float]]:
    run, names = MODELS[model]
    run(cases(names[-1])[0])  # imports and compilation are not part of a fit
    return {name: np.mean([run(split) for split in cases(name)], axis=0).tolist() for name in names}


def report(results: dict[str, dict[str, list[float]]]) -> None:
    baseline = results.pop("baseline")

    def ratio(model: str, names: list[str], column: int) -> str:
        if not set(names) <= set(results[model]):
            return ""
        value = sets.geometric_mean(
            [results[model][n][column] / baseline[n][column] for n in names]
        )
        return "" if np.isnan(value) else f"{value:.3f}" if column == 0 else f"{value:.2f}"

    groups = {**GROUPS, "images": sets.IMAGES, "signals": sets.SIGNALS}
    for group in ("matrices", "tables"):
        groups[f"{group}, held out"] = [n for n in GROUPS[group] if n in protocol.HELD_OUT]
    for column, title in enumerate(["Test cost", "Log loss", "Fit time"]):
        rows = [
            [group, *(ratio(m, names, column) for m in results)] for group, names in groups.items()
        ]
        print_table(f"{title} over the baseline's", ["Sets", *results], rows)
    rows = [
        [name, f"{baseline[name][0]:.3f}", *(ratio(m, [name], 0) for m in results)]
        for name in EVERY_SET
    ]
    print_table("Test cost by set", ["Set", "Baseline's score", *results], rows)


if __name__ == "__main__":
    sets.RESULTS.mkdir(exist_ok=True)
    files = {model: sets.RESULTS / f"cost-{model}.json" for model in MODELS}
    for model in sys.argv[1:] or MODELS:
        with Process() as process:
            files[model].write_text(json.dumps(process.run(measure, model)))
    if files["baseline"].exists():
        report({m: json.loads(file.read_text()) for m, file in files.items() if file.exists()})
