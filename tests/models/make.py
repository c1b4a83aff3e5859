"""Adds the saved models that this folder lacks, each with the outputs it must always give.

A file that exists is never rewritten: it stands for what users saved with an earlier release.
From the tests' folder, run `python -m models.make`.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import zoo

import csmat
from csmat._archive.container import VERSION
from csmat._kinds import distances

FOLDER = Path(__file__).parent / f"format-{VERSION}"
METHODS = "predict", "decision_function", "predict_proba", "decide", "familiarity"
RECORDED = 4  # samples
# Between them, every kind and every form.
CASES = [
    ("linear", "record"),
    ("linear", "signals"),
    ("trees", "table"),
    ("distances", "numbers"),
    ("time filters", "unequal"),
    ("intervals", "signals down"),
    ("spectrum", "unequal"),
    ("covariance", "signals"),
    ("image filters", "colour"),
    ("distances", "images"),
    ("quadratic", "numbers"),
]


def waves(shape: tuple[int, ...], n_classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Waves in noise, whose frequency, phase and size depend on the class."""
    rng = np.random.default_rng(seed)
    y = np.arange(60) % n_classes
    phases = np.arange(np.prod(shape)) * (0.7 + 0.5 * y[:, None]) + rng.normal(size=(60, 1))
    X = np.sin(phases) * (1 + y[:, None] / 3) + rng.normal(3, 1, phases.shape)
    return X.reshape(-1, *shape).round(2), y


def models() -> Iterator[tuple[str, Any, Any]]:
    X, y = waves((3, 4), 3)
    flat, names = X.reshape(60, -1), np.array(["ant", "bee", "émeu"])[y]
    table = pd.DataFrame(flat, columns=list("abcdefghijkl"))
    prices = {"ant": 1, "bee": 2.5, "émeu": 5}
    frame = pd.DataFrame([[0, 1, 4], [2, 0, 1], [9, 3, 0]], list(prices), list(prices))
    yield "mhks", csmat.MHKS(tol=1e-2).fit(X, y == 1), X
    _, four = waves((3, 4), 4)
    yield "mat-mhks", csmat.MatMHKS(tol=1e-2).fit(X, four.astype(np.uint8), four != 1), X
    yield "mc-mat-mhks", csmat.McMatMHKS(shape=(2, 6), tol=1e-2).fit(flat, names), flat
    yield "cs-mc-mat-mhks", csmat.CsMcMatMHKS(frame, tol=1e-2).fit(table, pd.Series(names)), table
    model = csmat.MatrixClassifier({0: 1, 1: 2, 2: 5}, rank=2, smoothing=(0, 2.0), warm_start=True)
    yield "matrix", model.fit(X, y), X
    model = csmat.MatrixClassifierCV(prices, kernel="linear", class_prior=np.array([0.7, 0.2, 0.1]))
    yield "cv-absent-class", model.fit(X, names, y != 1), X
    model = csmat.MatrixClassifierCV(frame.assign(inspect=0.5))
    yield "cv-actions", model.fit(table.iloc[:, :4], names), table.iloc[:, :4]
    model = csmat.MatrixClassifierCV(kernel="linear", unseen={"wasp": 0.2})
    yield "cv-unseen", model.fit(X, names), X
    rng = np.random.default_rng(0)
    endings = [np.append(rng.normal(3, 1, rng.integers(30)).round(2), row) for row in flat]
    for series, label in zip(endings, y):
        series[-3 + label] += 4
    endings = [series[None] for series in endings]
    yield "cv-aligned", csmat.MatrixClassifierCV(kernel="linear").fit(endings, y), endings
    photos = rng.integers(40, size=(60, 20, 20, 2))
    for at in np.flatnonzero(y):
        top, left = rng.integers(2, 16, 2)
        photos[at, top : top + 2, left : left + 2] += 60
    yield "cv-flaws", csmat.MatrixClassifierCV(kernel="convolution").fit(photos, y > 0), photos
    for kind, form in CASES:
        model = zoo.fit(kind, zoo.samples(form))
        yield f"cv-{kind}-{form}".replace(" ", "-"), model, zoo.samples(form, 1)


def plain(value: Any) -> Any:
    return value.to_dict("index") if isinstance(value, pd.DataFrame) else value.tolist()


def record(model: Any, X: Any) -> dict[str, Any]:
    """Samples, the model's outputs for them, and its parameters and fitted attributes."""
    return {
        "X": X.to_numpy() if isinstance(X, pd.DataFrame) else X,
        "outputs": {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)},
        "state": {name: value for name, value in vars(model).items() if name[0] != "_"},
    }


def samples_for(model: Any, rows: list) -> Any:
    """Recorded samples, in the form that the model was fitted on."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return [np.array(row) for row in rows]
    cells = [[np.array(cell) if isinstance(cell, list) else cell for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=names)


@patch.multiple(distances, MOST_FREQUENCIES=64, FEWEST_FREQUENCIES=64)  # for small files
def write(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, model, X in models():
        path = folder / f"{name}.csmat"
        if not path.exists():
            csmat.save(model, path)
            expected = json.dumps(record(model, X[:RECORDED]), default=plain)
            path.with_suffix(".json").write_text(expected + "\n")


if __name__ == "__main__":
    write(FOLDER)
