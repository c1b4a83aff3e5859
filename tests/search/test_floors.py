"""The default model's cost on real samples of each form may not rise far above what it is."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from csmat import MatrixClassifierCV

SLACK = 1.25
TESTED = 600


def read(name, real_data):
    if name.endswith(".csv.gz"):
        table = pd.read_csv(Path(os.environ["CSMAT_DATA"], name), na_values=["?", " "])
        return table.drop(columns=["label", "train"]), table["label"].to_numpy()
    data = real_data(name)
    if "side" in data:
        return pd.DataFrame(data["side"]).add_prefix("gap").assign(beat=list(data["X"])), data["y"]
    return data["X"], data["y"]


def relative_cost(name, n, real_data, **parameters):
    """Over that of the best constant decision, as a mean over drawn prices for the errors."""
    (X, y), rng = read(name, real_data), np.random.default_rng(0)
    train, test = np.split(rng.permutation(len(y))[: n + TESTED], [n])
    test = test[np.isin(y[test], y[train])]
    model = MatrixClassifierCV(**parameters).fit(X.take(train, axis=0), y[train])
    proba, truth = model.predict_proba(X.take(test, axis=0)), model.classes_.searchsorted(y[test])
    costs = rng.uniform(1, 10, (20, *[proba.shape[1]] * 2)) * (1 - np.eye(proba.shape[1]))
    return np.mean([C[truth, (proba @ C).argmin(1)].sum() / C[truth].sum(0).min() for C in costs])


@pytest.mark.filterwarnings("ignore:.*could hardly be validated")
@pytest.mark.parametrize(
    ("name", "n", "measured"),
    [
        pytest.param("vehicle", 300, 0.309, id="numbers"),
        pytest.param("tables/hmeq.csv.gz", 600, 0.531, id="text and gaps"),
        pytest.param("series/SwedishLeaf", 150, 0.117, id="series"),
        pytest.param("racketsports", 60, 0.260, id="channels"),
        pytest.param("signals/spoken_digits", 100, 0.118, id="unequal lengths"),
        pytest.param("semeion", 100, 0.138, id="images"),
        pytest.param("images/gtsrb", 250, 0.194, id="colour"),
        pytest.param("signals/mitbih_beats", 400, 0.295, id="record"),
    ],
)
def test_the_cost_stays_near_its_measured_value(name, n, measured, real_data):
    assert relative_cost(name, n, real_data) < SLACK * measured
