"""The default MatrixClassifierCV beside each field's specialists: test cost, accuracy and speed.

Name any suites, sets and models to run; where none is named, all are. Results are kept in
bench/results, and the tables show everything found there.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd
import protocol
import sets
from timing import Process, duration, print_table

Data = dict[str, Any]
Results = dict[str, dict[str, float]]  # by set, then by figure

# MultiRocket-Hydra holds about 60,000 features of every training sample.
MOST_ROCKET_SAMPLES = 3000
BEST = "best specialist"


def suits_rocket(suite: str, data: Data) -> bool:
    affordable = data["train"][0].sum() <= MOST_ROCKET_SAMPLES
    return suite in ("series", "signals") and not is_frame(suite, data) and affordable


def has_channels(suite: str, data: Data) -> bool:
    return suite == "signals" and not is_frame(suite, data) and len(data["X"][0]) > 1


def is_frame(suite: str, data: Data) -> bool:
    return isinstance(data["X"], pd.DataFrame)


def is_colour(suite: str, data: Data) -> bool:
    return suite == "images" and data["X"].ndim == 4


def photo_and_embedding(photos: np.ndarray, embeddings: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"photo": list(photos), "embedding": list(embeddings)})


@dataclass(frozen=True)
class Model:
    suits: Callable[[str, Data], bool]
    peer: str | None = None  # its function in peers.py; None for csmat
    # What it is given in place of the images, from them and their ResNet-18 embeddings.
    embedded: Callable[[np.ndarray, np.ndarray], Any] | None = None


MODELS = {
    "csmat": Model(lambda suite, data: True),
    "csmat + embedding": Model(is_colour, embedded=photo_and_embedding),
    "MultiRocket-Hydra": Model(suits_rocket, "multirocket_hydra"),
    "tangent space": Model(has_channels, "tangent_space"),
    "small CNN": Model(lambda suite, data: suite == "images", "small_cnn"),
    "ResNet-18": Model(lambda suite, data: suite == "images", "linear_probe", lambda _, e: e),
    "LightGBM": Model(is_frame, "light_gbm"),
    "CatBoost": Model(lambda suite, data: suite == "tables", "cat_boost"),
}


def clocks() -> np.ndarray:
    """Wall seconds, and the CPU seconds of all threads."""
    return np.array([perf_counter(), process_time()])


def fit_csmat(X: Any, y: np.ndarray, groups: np.ndarray | None) -> Callable[[Any], np.ndarray]:
    from csmat import MatrixClassifierCV

    return MatrixClassifierCV().fit(X, y, groups=groups).predict_proba


@cache
def fitter(peer: str | None) -> Callable[..., Callable[[Any], np.ndarray]]:
    """A model's fit, after its imports and compilation, which are not timed."""
    if peer is None:
        table = np.random.default_rng(0).normal(size=(200, 4))
        fit_csmat(table, table[:, 0] > 0, None)
        return fit_csmat
    import peers

    peers.prepare()
    return getattr(peers, peer)


def embed(name: str, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The images' ResNet-18 embeddings, and the wall and CPU seconds that each took to compute."""
    file = sets.RESULTS / f"embeddings-{Path(name).name}.npz"
    if not file.exists():
        import networks
        import torch

        torch.set_num_threads(1)
        network, start = networks.ResNet18(), clocks()
        np.savez(file, embeddings=network(images), seconds=(clocks() - start) / len(images))
    with np.load(file) as kept:
        return kept["embeddings"], kept["seconds"]


def measure(model: Model, name: str) -> dict[str, float] | None:
    """The figures of all splits together, or None if the model does not suit the set."""
    data, embedding_seconds = sets.as_held(name), np.zeros(2)
    if not model.suits(suite_of(name), data):
        return None
    fit = fitter(model.peer)
    if model.embedded:
        embeddings, embedding_seconds = embed(name, data["X"])
        data["X"] = model.embedded(data["X"], embeddings)
    splits, probabilities = protocol.given_splits(data), []
    fitting, predicting = np.zeros(2), np.zeros(2)
    for split in splits:
        start = clocks()
        predict = fit(split.X, split.y, split.groups)
        fitted = clocks()
        probabilities.append(predict(split.X_test))
        predicting += clocks() - fitted + len(split.y_test) * embedding_seconds
        fitting += fitted - start + len(split.y) * embedding_seconds
    proba = np.vstack(probabilities)
    pooled = replace(splits[0], y_test=np.concatenate([split.y_test for split in splits]))
    return {
        "accuracy": np.mean(proba.argmax(axis=1) == pooled.y_test),
        "cost": pooled.score(pooled.cheapest(proba)),
        **dict(zip(["fit wall", "fit CPU"], fitting)),
        **dict(zip(["predict wall", "predict CPU"], predicting)),
    }


def suite_of(name: str) -> str:
    return name.partition("/")[0]


def results_file(model: str) -> Path:
    return sets.RESULTS / f"specialists-{model.replace(' + ', '-').replace(' ', '-')}.json"


def kept_results(model: str) -> Results:
    return json.loads(results_file(model).read_text()) if results_file(model).exists() else {}


def run(model: str, names: list[str]) -> None:
    """Each result is kept as it comes, so that an interrupted run loses one set at most."""
    for name in names:
        if figures := measure(MODELS[model], name):
            results = kept_results(model) | {name: figures}
            results_file(model).write_text(json.dumps(results, indent=1))
            print(f"{model} on {name}: cost {figures['cost']:.3f}", file=sys.stderr)


def comparisons() -> pd.DataFrame:
    """A row for each kept result, set against the set's best specialist and against csmat.

    The best is picked with hindsight, and also gets a row as a model of its own.
    """
    table = pd.DataFrame(
        {"set": name, "model": model, **figures}
        for model in MODELS
        for name, figures in kept_results(model).items()
    )
    specialists = table[[MODELS[model].peer is not None for model in table["model"]]]
    best = specialists.loc[specialists.groupby("set")["cost"].idxmin()]
    table = pd.concat([table, best.assign(model=BEST)], ignore_index=True)
    table["total CPU"] = table["fit CPU"] + table["predict CPU"]

    def over(model: str, figure: str) -> pd.Series:
        divisors = table[table["model"] == model].set_index("set")[figure]
        return table[figure] / table["set"].map(divisors)

    return table.assign(
        over_best=over(BEST, "cost"),
        fit_ratio=over("csmat", "fit CPU"),
        total_ratio=over("csmat", "total CPU"),
    )


def summary(rows: pd.DataFrame) -> list[str]:
    """One model on one suite. A ratio covers the sets on which both of its sides ran."""

    def cell(ratios: pd.Series, average: Callable[[Any], float], digits: int) -> str:
        return f"{average(ratios.dropna()):.{digits}f}" if ratios.notna().any() else ""

    return [
        str(len(rows)),
        f"{rows['accuracy'].mean():.1%}",
        cell(rows["over_best"], sets.geometric_mean, 2),
        cell(rows["over_best"], max, 2),
        cell(rows["fit_ratio"], sets.geometric_mean, 1),
        cell(rows["total_ratio"], sets.geometric_mean, 1),
    ]


def report_suites(title: str, table: pd.DataFrame) -> None:
    header = ["Suite", "Model", "Sets", "Accuracy", "Cost over the best", "On the worst set"]
    header += ["Fit CPU over csmat's", "With prediction"]
    rows = [
        [suite, model, *summary(results)]
        for suite in sets.SUITES
        for model, results in table[table["set"].map(suite_of) == suite].groupby(
            "model", sort=False
        )
    ]
    print_table(title, header, rows)


def report_sets(title: str, table: pd.DataFrame) -> None:
    seconds = ["fit wall", "fit CPU", "predict wall", "predict CPU"]
    rows = [
        [
            row["set"],
            row["model"],
            f"{row['accuracy']:.1%}",
            f"{row['cost']:.3f}",
            "" if np.isnan(row["over_best"]) else f"{row['over_best']:.2f}",
            *map(duration, row[seconds]),
        ]
        for _, row in table[table["model"] != BEST].sort_values("set", kind="stable").iterrows()
    ]
    header = ["Set", "Model", "Accuracy", "Cost", "Over the best"]
    print_table(title, header + [name[0].upper() + name[1:] for name in seconds], rows)


def report() -> None:
    table = comparisons()
    held_out = table["set"].isin(protocol.HELD_OUT_OF_SUITES)
    report_suites("Held-out sets", table[held_out])
    report_suites("Sets that the defaults were tuned on", table[~held_out])
    report_suites("All sets", table)
    report_sets("Each held-out set", table[held_out])
    report_sets("Each set that the defaults were tuned on", table[~held_out])


def chosen(words: list[str]) -> tuple[list[str], list[str]]:
    """The models and the sets that the words name."""
    models = [word for word in words if word in MODELS]
    places = [word for word in words if word not in MODELS] or sets.SUITES
    if unknown := [place for place in places if suite_of(place) not in sets.SUITES]:
        raise SystemExit(
            f"{unknown[0]!r} is not a suite ({', '.join(sets.SUITES)}), a set (as in series/Car) "
            f"or a model ({', '.join(MODELS)})."
        )
    names = []
    for place in places:
        members = sets.members(suite_of(place))
        if place not in [*sets.SUITES, *members]:
            raise SystemExit(f"There is no set {place!r}. Choose from {', '.join(members)}.")
        names += members if place in sets.SUITES else [place]
    return models or list(MODELS), names


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="NAME", help="such as images, series/Car, csmat"
    )
    parser.add_argument("--report", action="store_true", help="run nothing, and print the tables")
    arguments = parser.parse_args()
    if not arguments.report:
        models, names = chosen(arguments.words)
        sets.RESULTS.mkdir(exist_ok=True)
        for model in models:
            with Process() as process:
                process.run(run, model, names)
    if not any(map(kept_results, MODELS)):
        raise SystemExit("There are no results yet. Run a model on a set that it suits.")
    report()
