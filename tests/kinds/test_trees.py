"""The trees kind, run on tasks that are built by hand."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import log_softmax

from csmat._data.folds import Folds
from csmat._data.parts import Values
from csmat._data.ranges import POOLED
from csmat._data.sources import ArraySource
from csmat._data.state import Inconsistent, Section, split
from csmat._kinds import trees
from csmat._kinds.base import Options, Task
from csmat._kinds.booster import Booster
from csmat._runtime.threads import Workers


@dataclass
class Table:
    shape: tuple[int]
    categories: np.ndarray
    gappy: np.ndarray
    form = "table"

    def read(self, raw):
        gaps = np.isnan(raw)
        return Values(np.where(gaps, 0, raw), gaps if gaps.any() else None)


def run(X, y, categories=None, weights=None, masks=None, workers=None):
    n, y = len(y), y.astype(np.intp)
    categories = np.array(categories or [0] * X.shape[1])
    part = Table(X.shape[1:], categories, np.isnan(X).any(axis=0))
    test = np.arange(n) % 3 == np.arange(3)[:, None]
    weights = np.ones(n) if weights is None else weights / weights.mean()
    folds = Folds(np.arange(n), y, weights, y.max() + 1, *(masks or (~test, test)))
    rows = folds.scored.nonzero()[1]

    def loss(scores):
        picked = log_softmax(scores, axis=0)[y[rows], np.arange(len(rows))]
        return -np.average(picked, weights=weights[rows])

    task = Task(part, ArraySource(X), folds, Options(n), workers or Workers(1), loss)
    return trees.KIND.candidates(part, task.options, np.random.default_rng(0))[0](task)


def member(found):
    return found.member({found.trials[0]: 1.0})


def logits(found, X):
    return member(found).logits(found.task.part.read(X))


def error(found, X, y):
    return np.mean(logits(found, X).argmax(axis=1) != y)


def mixed(n, seed=0):
    """A number, a number whose gaps tell the class, and a category. Three classes."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n, 2)), rng.integers(1, 30, n)]
    y = np.where(X[:, 0] > 0.5, 2, X[:, 2] % 2).astype(int)
    X[(y == 2) & (rng.random(n) < 0.5), :2] = np.nan
    return X, y


@pytest.fixture(scope="module")
def fitted():
    return run(*mixed(600), categories=[0, 0, 30])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_stored_trees_give_the_scores_of_lightgbm(n_classes):
    rng = np.random.default_rng(0)
    bins = rng.choice([0, 1, 2, 7, 100, 253, 255], (5, 2000)).astype(np.uint8)
    codes = (bins[0] // 3 + (bins[1] == 255) + (rng.random(2000) < 0.2)) % n_classes
    booster = Booster(bins, codes, np.ones(2000), np.zeros(n_classes), {"min_data_in_leaf": 40})
    scores = np.zeros((n_classes, 2000))
    for leaves in 4, 20:
        booster.grow(3, {"num_leaves": leaves}, Workers(1)).add(bins, scores)
    expected = booster.model.predict(np.where(bins == 255, np.nan, bins).T, raw_score=True)
    np.testing.assert_allclose(scores[n_classes == 2 :].T.squeeze(), expected, atol=1e-5)


def test_numbers_gaps_and_categories_are_all_learnt(fitted):
    assert error(fitted, *mixed(2000, 1)) < 0.03


def test_a_sample_does_not_depend_on_its_batch(fitted):
    X, _ = mixed(40, 1)
    assert (logits(fitted, X) == np.vstack([logits(fitted, row[None]) for row in X])).all()


def test_threads_change_nothing_and_print_nothing(fitted, capfd):
    X, y = mixed(600)
    with Workers(3) as workers:
        threaded = run(X, y, [0, 0, 30], workers=workers)
    assert (logits(threaded, X) == logits(fitted, X)).all()
    assert capfd.readouterr() == ("", "")


def test_closed_workers_stop_the_training():
    with Workers(1) as workers:
        pass
    with pytest.raises(InterruptedError):
        run(*mixed(100), workers=workers)


def test_a_gap_first_met_at_prediction_counts_as_the_value_that_fills_it():
    X = np.random.default_rng(0).normal(size=(200, 2))
    found = run(X, X[:, 0] > 0.5)
    assert (logits(found, np.array([[np.nan, 1]])) == logits(found, np.array([[0.0, 1]]))).all()


def test_a_large_offset_costs_nothing():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = X[:, 0] > X[:, 1]
    assert error(run(X + 1e9, y), X + 1e9, y) == pytest.approx(error(run(X, y), X, y), abs=0.005)


def test_no_edge_is_the_value_of_a_sample():
    X = np.random.default_rng(0).lognormal(size=(90, 3))
    cuts = member(run(X, X[:, 0] > 1)).cuts
    assert cuts.edges.size > 50
    assert not np.isin(cuts.edges, X).any()


def test_leaves_of_fewer_than_five_samples_say_nothing():
    rng = np.random.default_rng(0)
    bins = rng.integers(100, size=(3, 300), dtype=np.uint8)
    codes = (bins[0] > 50) ^ (rng.random(300) < 0.03)
    settings = {"min_data_in_leaf": POOLED, "learning_rate": 0.4}
    booster = Booster(bins, codes.astype(int), np.ones(300), np.zeros(2), settings)
    counts = []
    for _ in range(40):
        scores = np.zeros((2, 300))
        booster.grow(1, {}, Workers(1)).add(bins, scores)
        counts += np.unique(scores[scores != 0], return_counts=True)[1].tolist()
    assert min(counts) == POOLED


def test_thousands_of_categories_are_learnt_and_idle_ones_do_not_mislead():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 2000, (30_000, 2)).astype(float)
    y = (rng.random(2000) < 0.5)[X[:, 0].astype(int)] ^ (rng.random(30_000) < 0.1)
    assert error(run(X[:24_000], y[:24_000], [2000, 2000]), X[24_000:], y[24_000:]) < 0.12
    noise = run(X[:12_000, 1:], y[:12_000], [2000])
    assert np.diff(logits(noise, X[:, 1:])).std() < 0.1


def test_the_few_telling_columns_of_a_wide_table_are_found():
    X = np.random.default_rng(0).normal(size=(900, 1500))
    y = (X[:, 700] > 0.5) | (abs(X[:, 1400]) > 1.3)
    assert error(run(X[:400], y[:400]), X[400:], y[400:]) < 0.06


def test_rows_of_nearly_no_weight_are_ignored():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    heavy = np.arange(3000) < 300
    assert error(run(X, (X[:, 0] > 0) == heavy, weights=heavy + 1e-6), X, X[:, 0] > 0) < 0.03


def test_a_class_that_one_fold_lacks_is_still_predicted():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(np.arange(300) % 9 == 0, 2, X[:, 0] > 0)
    X[y == 2, 1] += 10
    assert error(run(X, y), X, y) < 0.03


def test_no_fold_learns_from_its_test_rows():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.normal(size=(900, 4)), np.arange(900) // 9], rng.integers(2, size=900)
    found = run(X, y, [0, 0, 0, 0, 100])
    assert found.task.loss(found.trials[0].scores) > 0.68


def test_leave_one_out_trains_a_few_fits_and_scores_every_sample():
    X = np.sort(np.random.default_rng(0).normal(size=(120, 1)), axis=0)
    y, test = X[:, 0] > 0, np.eye(120, dtype=bool)
    found = run(X, y, masks=(~test, test))
    assert len(found.fits) <= trees.MOST_FITS
    assert np.mean(found.trials[0].scores.argmax(axis=0) == y) > 0.95


def test_the_member_of_one_holdout_also_learns_from_the_held_out_rows():
    X = np.random.default_rng(0).normal(size=(600, 2))
    test = np.arange(600)[None] >= 400
    y = np.where(test[0] & (X[:, 1] > 1), 2, X[:, 0] > 0)
    X[y == 2, 1] += 10
    assert error(run(X, y, masks=(~test, test)), X, y) < 0.03


@pytest.mark.parametrize("X", [np.ones((60, 2)), np.arange(6.0)[:, None]])
def test_with_nothing_to_split_the_logits_are_the_class_shares(X):
    found = run(X, np.arange(len(X)) % 2)
    np.testing.assert_allclose(logits(found, X), np.log(0.5))
    restored = trees.KIND.restore(Section(*split(member(found).state())), found.task.part, 2)
    np.testing.assert_allclose(restored.logits(Values(X)), np.log(0.5))


def test_a_damaged_forest_is_refused_or_harmless(fitted):
    part, rng = fitted.task.part, np.random.default_rng(0)
    fields, arrays = split(member(fitted).state())
    values = part.read(mixed(20)[0])
    restored = trees.KIND.restore(Section(fields, arrays), part, 3)
    assert (restored.logits(values) == member(fitted).logits(values)).all()
    for name, array in arrays.items():
        with pytest.raises(Inconsistent):
            trees.KIND.restore(Section(fields, arrays | {name: array[1:]}), part, 3)
        for _ in range(40):
            damaged = array.copy()
            damaged.reshape(-1).view(np.uint8)[rng.integers(array.nbytes)] = rng.integers(256)
            with contextlib.suppress(Inconsistent):
                forest = trees.KIND.restore(Section(fields, arrays | {name: damaged}), part, 3)
                assert np.isfinite(forest.logits(values)).all()
