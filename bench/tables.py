"""Tables at both ends: a fit on a million mixed rows, and one row through a loaded model.

python bench/tables.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss
from timing import best_time, duration, extra_memory, in_process, print_table

import csmat

NUMBERS = 22
LEVELS = [2, 3, 5, 8, 12, 40, 300, 5000]


def table(n: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Loans of a sort: skewed numbers, gaps, categories, and a label with interactions."""
    rng, world = np.random.default_rng(seed), np.random.default_rng(0)
    x = rng.standard_normal((NUMBERS, n))
    logit = x[0] - 0.7 * x[1] + x[2] * x[3] + np.sin(2 * x[4]) + 0.2 * x[5:12].sum(axis=0) - 2.5
    x[:4] = np.exp(x[:4])
    for column in x[10:14]:
        gaps = rng.random(n) < 0.1
        column[gaps], logit = np.nan, logit + 0.5 * gaps
    frame = pd.DataFrame({f"number {at}": column for at, column in enumerate(x)}, copy=False)
    for count in LEVELS:
        codes = (count * rng.random(n) ** 2).astype(int)
        logit += 0.4 * world.normal(size=count)[codes]
        frame[f"one of {count}"] = pd.Categorical.from_codes(codes, [f"c{i}" for i in range(count)])
    return frame, (rng.random(n) < expit(logit)).astype(int)


def measure(name: str, n: int) -> list[object]:
    from lightgbm import LGBMClassifier

    (X, y), (X_test, y_test) = table(n, 1), table(100_000, 2)
    model = csmat.MatrixClassifierCV() if name == "csmat" else LGBMClassifier(verbose=-1)
    start = perf_counter()
    memory = extra_memory(lambda: model.fit(X, y))
    seconds = perf_counter() - start
    if name == "csmat":
        with tempfile.TemporaryDirectory() as folder:
            csmat.save(model, Path(folder, "model.csmat"))
            model = csmat.load(Path(folder, "model.csmat"))
    row = X_test.iloc[:1]
    return [
        name,
        duration(seconds),
        f"{memory:.0f} MiB",
        f"{log_loss(y_test, model.predict_proba(X_test)):.4f}",
        duration(best_time(lambda: model.predict_proba(X_test), 2)),
        duration(best_time(lambda: model.predict_proba(row), 100)),
    ]


if __name__ == "__main__":
    n = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print_table(
        f"{n:,} rows of {NUMBERS + len(LEVELS)} mixed columns",
        ["Model", "Fit", "Memory beyond the table", "Test log loss", "100,000 rows", "One row"],
        (in_process(measure, name, n) for name in ("LightGBM", "csmat")),
    )
