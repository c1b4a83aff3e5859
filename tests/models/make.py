"""Adds the saved models that this folder lacks, each with the outputs it must always give.

A file that exists is never rewritten: it stands for what users saved with an earlier release.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import csmat
from csmat._archive.container import VERSION
from csmat._search.maps import ImageFilters

FOLDER = Path(__file__).parent / f"format-{VERSION}"
METHODS = ("predict", "decision_function", "predict_proba")


def samples(shape: tuple[int, ...], n_classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Waves in noise, whose frequency, phase and size depend on the class."""
    rng = np.random.default_rng(seed)
    y = np.arange(60) % n_classes
    phases = np.arange(np.prod(shape)) * (0.7 + 0.5 * y[:, None]) + rng.normal(size=(60, 1))
    X = np.sin(phases) * (1 + y[:, None] / 3) + rng.normal(3, 1, phases.shape)
    return X.reshape(-1, *shape).round(2), y


def blend(shape: tuple[int, ...], n_classes: int, wanted: list[dict], **parameters: Any) -> tuple:
    """The first seed's model that blends a candidate like each of the `wanted`."""
    for seed in range(100):
        X, y = samples(shape, n_classes, seed)
        model = csmat.MatrixClassifierCV(**parameters).fit(X, y)
        results = model.cv_results_
        used = [params for params, share in zip(results["params"], results["share"]) if share > 0]
        if all(any(want.items() <= params.items() for params in used) for want in wanted):
            return model, samples(shape, n_classes, seed + 1)[0]
    raise LookupError(f"No seed blends {wanted}.")


def models() -> Iterator[tuple[str, Any, np.ndarray]]:
    X, y = samples((3, 4), 3)
    flat, names = X.reshape(60, -1), np.array(["ant", "bee", "émeu"])[y]
    table = pd.DataFrame(flat, columns=list("abcdefghijkl"))
    prices = {"ant": 1, "bee": 2.5, "émeu": 5}
    frame = pd.DataFrame([[0, 1, 4], [2, 0, 1], [9, 3, 0]], list(prices), list(prices))
    yield "mhks", csmat.MHKS(tol=1e-2).fit(X, y == 1), X
    _, four = samples((3, 4), 4)
    yield "mat-mhks", csmat.MatMHKS(tol=1e-2).fit(X, four.astype(np.uint8), four != 1), X
    yield "mc-mat-mhks", csmat.McMatMHKS(shape=(2, 6), tol=1e-2).fit(flat, names), flat
    yield "cs-mc-mat-mhks", csmat.CsMcMatMHKS(frame, tol=1e-2).fit(table, pd.Series(names)), flat
    model = csmat.MatrixClassifier({0: 1, 1: 2, 2: 5}, rank=2, smoothing=(0, 2.0), warm_start=True)
    yield "matrix", model.fit(X, y), X
    model = csmat.MatrixClassifierCV(prices, kernel="linear", class_prior=np.array([0.7, 0.2, 0.1]))
    yield "cv-linear", model.fit(X, names, y != 1), X
    smoothed = [{"distance": "L2", "gamma": 0.5}, {"distance": "L1"}]
    yield "cv-gaussian", *blend((3, 4), 3, smoothed, kernel="rbf", smoothings=[(1, 2)])
    yield "cv-squashed", *blend((6,), 3, [{"distance": "L1", "gamma": 3.0}], cost="balanced")
    yield "cv-time", *blend((2, 20), 2, [{"axis": 1}], kernel="convolution")
    yield "cv-time-transposed", *blend((20, 2), 2, [{"axis": 0}], kernel="convolution")
    model, X = blend((17, 16), 2, [{"shrink": 1}, {"shrink": 2}], kernel="convolution")
    # Time filters have their own files, and would triple the size of this one.
    members = model._ensemble.members
    members[:] = [member for member in members if isinstance(member.mapping, ImageFilters)]
    yield "cv-image", model, X


def plain(value: Any) -> Any:
    return value.to_dict("index") if isinstance(value, pd.DataFrame) else value.tolist()


def record(model: Any, X: np.ndarray) -> dict[str, Any]:
    """Samples, the model's outputs for them, and its parameters and fitted attributes."""
    names = getattr(model, "feature_names_in_", None)
    given = X if names is None else pd.DataFrame(X, columns=names)
    return {
        "X": X,
        "outputs": {name: getattr(model, name)(given) for name in METHODS if hasattr(model, name)},
        "state": {name: value for name, value in vars(model).items() if name[0] != "_"},
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, model, X in models():
        path = FOLDER / f"{name}.csmat"
        if not path.exists():
            csmat.save(model, path)
            expected = json.dumps(record(model, X[:8]), default=plain)
            path.with_suffix(".json").write_text(expected + "\n")
