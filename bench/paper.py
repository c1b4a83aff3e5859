"""The experiments of Meng and Wang (2016): python bench/paper.py

Prints Markdown tables and draws docs/images/paper-*.png. Without CSMAT_DATA, four of the paper's
five sets come from OpenML.
"""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import sets
from matplotlib.figure import Figure
from sklearn.datasets import fetch_openml
from sklearn.exceptions import ConvergenceWarning

from csmat import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS, matrix_shapes
from csmat.metrics import gmean, total_cost

NAMES = {
    "banana": "Banana",
    "water": "Water",
    "bcw": "BCW",
    "ionosphere": "Ionosphere",
    "ecoli": "Ecoli",
}
OPENML_IDS = {"banana": 1460, "bcw": 15, "ionosphere": 59, "ecoli": 39}
PENALTIES = [0.001, 0.01, 0.1, 1, 10, 100]
RATIOS = [2, 5]
SPLITS = 10
FOLDS = 3
ORL_ITERATIONS = 100  # as in the two-class code of Wang's group
WEIGHTINGS = {"CsMcMatMHKS": "cost", "Cs, inverse": "inverse"}
BLIND = {"McMatMHKS": McMatMHKS, "MatMHKS": MatMHKS, "MHKS": MHKS}
MODELS = [*WEIGHTINGS, *BLIND]


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray

    @cached_property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [sets.halves(self.y, seed) for seed in range(SPLITS)]

    def cost(self, ratio: int) -> dict:
        """An error costs `ratio` on a class smaller than the average one, and 1 on the others."""
        classes, sizes = np.unique(self.y, return_counts=True)
        return dict(zip(classes.tolist(), np.where(sizes < sizes.mean(), ratio, 1).tolist()))

    def predict(self, model: Any, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return model.fit(self.X[train], self.y[train]).predict(self.X[test])

    def cross_predict(self, model: Any, train: np.ndarray) -> np.ndarray:
        """Out-of-fold predictions. Dealing the folds by class allows classes of one sample."""
        folds = self.y[train].argsort(kind="stable").argsort() % FOLDS
        predicted = np.empty_like(self.y[train])
        for fold in range(FOLDS):
            held = folds == fold
            predicted[held] = self.predict(model, train[~held], train[held])
        return predicted

    def costs(self, predictions: Iterable[np.ndarray], half: int, ratio: int) -> list[float]:
        """The total cost on each split's training half (0) or test half (1)."""
        cost = self.cost(ratio)
        return [total_cost(self.y[s[half]], p, cost) for s, p in zip(self.splits, predictions)]


@dataclass
class Trial:
    """One r and shape, with its predictions on both halves of every split."""

    model: Any
    out_of_fold: list[np.ndarray]
    tested: list[np.ndarray]


@dataclass
class Result:
    """A search under one cost. `best` is the trial of lowest mean cost on the test halves."""

    best: Trial
    cost: float
    cost_chosen_on_training: float
    gmean: float
    accuracy: float
    recalls: np.ndarray


Results = dict[tuple[str, int, str], Result]  # by set, cost ratio and model


def load_problems() -> dict[str, Problem]:
    if "CSMAT_DATA" in os.environ:
        return {name: Problem(*sets.load(name)) for name in NAMES}
    print("CSMAT_DATA is unset, so the sets come from OpenML. Water and ORL are left out:")
    print("their labels and their published splits cannot be had that way.")
    problems = {}
    for name, data_id in OPENML_IDS.items():
        frame, labels = fetch_openml(data_id=data_id, return_X_y=True, as_frame=True)
        X = frame.astype(float).to_numpy()
        complete = ~np.isnan(X).any(axis=1)
        problems[name] = Problem(X[complete], np.asarray(labels, dtype=str)[complete])
    return problems


def search(problem: Problem, kind: type, **fixed: Any) -> list[Trial]:
    shapes = [{"shape": shape} for shape in matrix_shapes(problem.X.shape[1])]
    trials = []
    for r, shape in product(PENALTIES, [{}] if kind is MHKS else shapes):
        model = kind(r=r, n_jobs=1, **shape, **fixed)
        out_of_fold = [problem.cross_predict(model, train) for train, _ in problem.splits]
        tested = [problem.predict(model, *split) for split in problem.splits]
        trials.append(Trial(model, out_of_fold, tested))
    return trials


def summarise(problem: Problem, trials: list[Trial], ratio: int) -> Result:
    validation = np.array([problem.costs(trial.out_of_fold, 0, ratio) for trial in trials])
    test = np.array([problem.costs(trial.tested, 1, ratio) for trial in trials])
    best = trials[test.mean(axis=1).argmin()]
    truths = [problem.y[rows] for _, rows in problem.splits]
    truth = np.concatenate(truths)
    right = truth == np.concatenate(best.tested)
    return Result(
        best,
        cost=test.mean(axis=1).min(),
        cost_chosen_on_training=test[validation.argmin(axis=0), np.arange(SPLITS)].mean(),
        gmean=np.mean(list(map(gmean, truths, best.tested))),
        accuracy=right.mean(),
        recalls=np.array([right[truth == label].mean() for label in np.unique(problem.y)]),
    )


def run_protocol(problems: dict[str, Problem]) -> Results:
    results = {}
    for name, problem in problems.items():
        blind = {model: search(problem, kind) for model, kind in BLIND.items()}
        for ratio in RATIOS:
            sensitive = {
                model: search(problem, CsMcMatMHKS, cost=problem.cost(ratio), weighting=weighting)
                for model, weighting in WEIGHTINGS.items()
            }
            for model, trials in (sensitive | blind).items():
                results[name, ratio, model] = summarise(problem, trials, ratio)
    return results


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|", flush=True)


def print_results(results: Results) -> None:
    settings = list(dict.fromkeys(key[:2] for key in results))

    def by_setting(title: str, cell: Any) -> None:
        rows = (
            [NAMES[name], f"1:{ratio}", *(cell(results[name, ratio, model]) for model in MODELS)]
            for name, ratio in settings
        )
        print_table(title, ["Set", "Costs", *MODELS], rows)

    def choice(result: Result) -> str:
        model = result.best.model
        return f"{model.r:g}" + ("" if isinstance(model, MHKS) else ", {}×{}".format(*model.shape))

    def against_blind(model: str, field: str) -> str:
        own, blind = (
            np.array([getattr(results[*setting, key], field) for setting in settings])
            for key in (model, "McMatMHKS")
        )
        return f"{(own < blind).sum()} of {len(own)}; {sets.geometric_mean(own / blind):.3f}"

    print_table(
        "Against McMatMHKS: settings with a lower total cost; geometric mean of the ratio",
        ["Model", "Chosen on the test half", "Chosen on training data"],
        (
            [model, against_blind(model, "cost"), against_blind(model, "cost_chosen_on_training")]
            for model in MODELS
            if model != "McMatMHKS"
        ),
    )
    by_setting("Total cost, chosen on the test half", lambda r: f"{r.cost:.1f}")
    by_setting("Total cost, chosen on training data", lambda r: f"{r.cost_chosen_on_training:.1f}")
    by_setting(
        "G-mean / accuracy in %, chosen on the test half",
        lambda r: f"{100 * r.gmean:.1f} / {100 * r.accuracy:.1f}",
    )
    by_setting("The r and shape chosen on the test half", choice)


def fit_time(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    start = perf_counter()
    model.fit(X, y)
    return perf_counter() - start


def print_fit_times(problems: dict[str, Problem]) -> None:
    rows = []
    for name, problem in problems.items():
        models = [CsMcMatMHKS(problem.cost(5)), *(kind() for kind in BLIND.values())]
        halves = [(problem.X[train], problem.y[train]) for train, _ in problem.splits[:5]]
        seconds = [
            np.median([fit_time(model.set_params(n_jobs=1), *half) for half in halves])
            for model in models
        ]
        classes = len(np.unique(problem.y))
        rows.append(
            [NAMES.get(name, name.title()), str(classes), *(f"{1e3 * s:.1f}" for s in seconds)]
        )
    print_table(
        "Median fit time in ms: default parameters, one thread",
        ["Set", "Classes", "CsMcMatMHKS", "McMatMHKS", "MatMHKS, 1-vs-1", "MHKS, 1-vs-1"],
        rows,
    )


def print_orl() -> None:
    orl = sets.archive("orl")
    problem = Problem(orl["X"], orl["y"])
    splits = [
        (train, np.setdiff1d(np.arange(len(orl["y"])), train)) for train in orl["train_index"]
    ]

    def accuracy(model: Any) -> float:
        return np.mean([problem.predict(model, *split) == problem.y[split[1]] for split in splits])

    rows = []
    for kind, scale in product([MatMHKS, MHKS], [True, False]):
        accuracies = [accuracy(kind(r=r, scale=scale, max_iter=ORL_ITERATIONS)) for r in PENALTIES]
        cells = [
            ("**{:.2f}**" if a == max(accuracies) else "{:.2f}").format(100 * a) for a in accuracies
        ]
        rows.append([kind.__name__, str(scale), *cells])
    header = ["Model", "`scale`", *(f"r = {r:g}" for r in PENALTIES)]
    print_table("Accuracy in % on the ten published splits of ORL", header, rows)


def draw_recalls(ecoli: Problem, results: Results) -> None:
    classes, sizes = np.unique(ecoli.y, return_counts=True)
    order, places = np.argsort(-sizes, kind="stable"), np.arange(len(classes))
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(RATIOS), sharey=True)
    for axes, ratio in zip(panels, RATIOS):
        for model, shift in ("CsMcMatMHKS", -0.2), ("McMatMHKS", 0.2):
            recalls = 100 * results["ecoli", ratio, model].recalls[order]
            bars = axes.bar(places + shift, recalls, 0.4, label=model)
            axes.bar_label(bars, fmt="%.0f", fontsize=8)
        prices = list(ecoli.cost(ratio).values())
        axes.set_xticks(places, [f"{classes[k]}\n{sizes[k]}\n{prices[k]}" for k in order])
        axes.set(title=f"Ecoli, costs 1:{ratio}", xlabel="Class, samples, price", ylim=(0, 108))
    panels[0].set_ylabel("Test accuracy (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(sets.DOCS / "images" / "paper-ecoli.png", dpi=100)


def draw_convergence(problems: dict[str, Problem], results: Results) -> None:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ["banana", "ecoli"]):
        for ratio in RATIOS:
            model, problem = results[name, ratio, "CsMcMatMHKS"].best.model, problems[name]
            problem.predict(model, *problem.splits[0])
            label = f"costs 1:{ratio}, r = {model.r:g}, {model.n_iter_} iterations"
            iterations = np.arange(1, model.n_iter_ + 1)
            axes.plot(iterations, np.log(model.objective_), ".-", markersize=4, label=label)
        axes.set(title=NAMES[name], xlabel="Iteration", ylabel="ln objective")
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    figure.savefig(sets.DOCS / "images" / "paper-convergence.png", dpi=100)


def main() -> None:
    # The grid reaches values of r at which fits collapse or crawl, and folds lack rare classes.
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "The factors collapsed|cost names")
    problems = load_problems()
    results = run_protocol(problems)
    print_results(results)
    draw_recalls(problems["ecoli"], results)
    draw_convergence(problems, results)
    if "CSMAT_DATA" in os.environ:
        print_orl()
        # Ecoli is the paper's only set on which one-vs-one means more than one problem.
        problems |= {name: Problem(*sets.load(name)) for name in ["yeast", "semeion", "yale"]}
    print_fit_times(problems)


if __name__ == "__main__":
    main()
