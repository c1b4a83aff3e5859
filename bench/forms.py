"""Every call of the default model on each form of sample, at two sizes that it was not tuned to.

The samples are synthetic. Name forms to run only those.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from timing import best_time, duration, in_process, print_table

import csmat

CLASSES = 4
BATCH = 1000
COST = {k: {j: 5.0 * (j != k) for j in range(CLASSES)} | {"refer": 1.0} for k in range(CLASSES)}


def smooth(y: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Blurred noise, with a faint pattern for each class."""
    patterns = np.random.default_rng(0).standard_normal((CLASSES, *shape), np.float32)
    noise = rng.standard_normal((len(y), *shape), np.float32)
    blur = [0, *(size > 8 for size in shape)]
    return gaussian_filter(noise + 4 * patterns[y] / patterns[0].size ** 0.5, blur)


def table(y: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    frame = pd.DataFrame(smooth(y, (16,), rng)).add_prefix("x")
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    towns = (rng.integers(300, size=len(y)) + 5 * y).astype(str)
    return frame.assign(town=np.char.add("town ", towns), member=rng.random(len(y)) < 0.3)


def unequal(y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [x[:, : rng.integers(100, 400)] for x in smooth(y, (3, 400), rng)]


def record(y: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    return table(y, rng).assign(beat=list(smooth(y, (2, 100), rng)))


# The maker of each form, and its smaller number of samples.
FORMS: dict[str, tuple[Callable[..., Any], int]] = {
    "table with text and gaps": (table, 3000),
    "table of 2,000 columns": (lambda y, rng: smooth(y, (2000,), rng), 500),
    "signals, 16 x 500": (lambda y, rng: smooth(y, (16, 500), rng), 500),
    "series, 1 x 10,000": (lambda y, rng: smooth(y, (1, 10_000), rng), 200),
    "unequal series": (unequal, 500),
    "colour, 64 x 64": (lambda y, rng: smooth(y, (64, 64, 3), rng), 400),
    "record": (record, 1000),
}


def measure(form: str, n: int) -> list[str]:
    make, rng = FORMS[form][0], np.random.default_rng(1)
    y, y_test = np.arange(n) % CLASSES, np.arange(BATCH) % CLASSES
    X, X_test, model = make(y, rng), make(y_test, rng), csmat.MatrixClassifierCV(COST)
    timed = partial(best_time, repeats=20, budget=0.2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        calls = [
            partial(model.fit, X, y),
            partial(model.predict_proba, X_test),
            partial(model.predict, X_test[:1]),
            partial(model.decide, X_test, budget={"refer": 0.1}),
            partial(model.familiarity, X_test),
            partial(model.explain, X_test[:1]),
            partial(csmat.save, model, path),
            partial(csmat.load, path),
        ]
        times = [duration(timed(call)) for call in calls]
    return [form, f"{n:,}", f"{model.score(X_test, y_test):.0%}", *times]


if __name__ == "__main__":
    calls = ["fit", "predict_proba", "One predict", "decide", "familiarity", "One explain"]
    cases = [
        (form, FORMS[form][1] * factor) for form in sys.argv[1:] or FORMS for factor in (1, 10)
    ]
    print_table(
        f"Batches have {BATCH:,} samples, and decide has a budget",
        ["Form", "Samples", "Accuracy", *calls, "save", "load"],
        (in_process(measure, *case) for case in cases),
    )
