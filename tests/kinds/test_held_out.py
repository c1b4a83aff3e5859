"""No fold learns from the labels of its test rows, whichever solver trains it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tasks import folds_of, runs, task_of

from csmat import MatrixClassifierCV
from csmat._kinds import KINDS, heads, linear, trees

ALPHAS = [3.0, 0.3, 0.01]
RACED = [kind for kind in KINDS if kind.kernel]


def stream(monkeypatch):
    """Few samples take the routes of many."""
    monkeypatch.setattr(heads, "HELD_ROWS", 0)
    monkeypatch.setattr(linear, "HELD_VALUES", 0)


def assert_held_out(trials_of, n, fold):
    """Other labels in a fold's test rows change the other folds' scores, and never its own."""
    codes = np.random.default_rng(0).integers(3, size=n)
    folds = folds_of(codes)
    changed = codes.copy()
    changed[folds.test[fold]] = (codes[folds.test[fold]] + 1) % 3
    others = folds_of(changed)
    own, trials = folds.scored.nonzero()[0] == fold, trials_of(folds)
    assert trials
    for first, second in zip(trials, trials_of(others), strict=True):
        assert first.params == second.params
        assert_allclose(first.scores[:, own], second.scores[:, own], 0, 1e-9, err_msg=first.params)
        assert not np.allclose(first.scores[:, ~own], second.scores[:, ~own])
    return trials


def indifferent(scores):
    """A loss that sees no labels. Choosing among trials is the one thing that they may do."""
    return 1.0


@pytest.mark.parametrize("fold", range(3))
@pytest.mark.parametrize(
    ("n", "shape", "route"),
    [
        (60, (8, 9), "dual"),
        (150, (3, 4), "held"),
        (330, (12, 15), "held"),
        (150, (3, 4), "streamed ridge"),
        (90, (6, 8), "streamed"),
    ],
)
def test_linear_models_of_every_loss_rank_and_alpha(n, shape, route, fold, monkeypatch):
    X = np.random.default_rng(1).normal(size=(n, *shape))
    if route == "streamed":
        stream(monkeypatch)
    if route == "streamed ridge":
        monkeypatch.setattr(heads, "HELD_ROWS", 0)

    def trials_of(folds):
        grids = {"alphas": ALPHAS, "ranks": [None, 1, 2], "smoothings": [(0.0, 1.0)]}
        (run,) = runs(linear.KIND, task_of(X, folds, indifferent, **grids))
        return run.trials

    tried = {(t.params["loss"], t.params["rank"]) for t in assert_held_out(trials_of, n, fold)}
    assert tried >= {("discriminant", None), ("hinge", None), ("hinge", 1), ("hinge", 2)}


def samples_for(kind, n):
    """Noise in the first form that the kind takes."""
    for shape in (5,), (2, 40), (9, 9):
        X = np.random.default_rng(1).normal(size=(n, *shape))
        task = task_of(X, folds_of(np.arange(n) % 2), named=True)
        if kind.candidates(task.part, task.options, np.random.default_rng(0)):
            return X
    raise LookupError(f"No form suits {kind.name}.")


@pytest.mark.parametrize("route", ["held", "hands"])
@pytest.mark.parametrize(
    "kind", [kind for kind in RACED if kind is not trees.KIND], ids=lambda kind: kind.name
)
def test_every_kind_with_its_tuning(kind, route, monkeypatch):
    X = samples_for(kind, 60)
    if route == "hands":
        stream(monkeypatch)
        monkeypatch.setattr(heads, "WIDEST", 100)

    def trials_of(folds):
        run = runs(kind, task_of(X, folds, indifferent, named=True))[0]
        return [*run.trials, *run.refined(run.trials)]

    assert_held_out(trials_of, 60, 1)


def test_trees_on_numbers_and_many_categories():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"size": rng.normal(size=300), "shop": rng.permutation(300) % 30})

    def trials_of(folds):
        task = task_of(X.astype({"shop": "category"}), folds, indifferent)
        return [trial for run in runs(trees.KIND, task) for trial in run.trials]

    assert_held_out(trials_of, 300, 1)


@pytest.mark.parametrize("streamed", [False, True])
def test_random_labels_on_more_values_than_samples_validate_at_chance(streamed, monkeypatch):
    if streamed:
        stream(monkeypatch)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 20, 22)), rng.integers(2, size=400)
    model = MatrixClassifierCV(kernel="linear", ranks=[None], smoothings=[0]).fit(X, y)
    assert "hinge" in {params["loss"] for params in model.cv_results_["params"]}
    assert model.cv_results_["mean_test_score"].max() < -0.68
    assert model.validation_["mean_cost"] > 0.44
