"""The race as a whole: it is open to new kinds, and takes any size on any number of threads."""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import zoo
from numpy.testing import assert_array_equal

from csmat import MatrixClassifierCV, load, save
from csmat._estimators import cv_settings
from csmat._kinds import KINDS, heads
from csmat._kinds.base import Kind, Trial
from csmat._kinds.mapped import View, candidate, restorer
from csmat._runtime.threads import Workers
from csmat._search import race


def parities(values):
    return values.numbers.reshape(len(values), -1).sum(axis=1).round().astype(int) % 2


@dataclass(frozen=True)
class ParityMember:
    table: np.ndarray  # (2, K)

    def logits(self, values):
        return self.table[parities(values)]

    def state(self):
        return {"table": self.table}


class ParityRun:
    """A toy that shares nothing with the built-in kinds: class shares by the parity of the sum."""

    def __init__(self, task):
        folds, odd = task.folds, parities(task.read())
        self.tables = np.ones((len(folds.train) + 1, 2, folds.n_classes))
        for fit, table in enumerate(self.tables):
            np.add.at(table, (odd, folds.codes), folds.fit_weights(fit))
        owners, positions = folds.scored.nonzero()
        self.trials = [Trial({"rule": "parity"}, np.log(self.tables[owners, odd[positions]]).T)]

    def refined(self, trials):
        return []

    def successors(self, trials):
        return [ParityRun]

    def member(self, weights):
        return ParityMember(sum(weights.values()) * np.log(self.tables[-1]))


PARITY = Kind(
    "parity",
    "parity",
    lambda part, options, rng: [ParityRun],
    lambda section, part, n_classes: ParityMember(section.array("table", np.float64, 2, n_classes)),
)


@pytest.mark.parametrize("kernel", ["auto", "parity"])
@pytest.mark.parametrize("search_rows", [650, 50])
def test_a_new_kind_races_saves_and_loads(kernel, search_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(race, "SEARCH_ROWS", search_rows)
    monkeypatch.setattr(cv_settings, "KERNELS", ["parity"])  # read from the kinds on import
    X = np.random.default_rng(0).integers(10, size=(400, 3, 4))
    y = X.sum(axis=(1, 2)) % 2
    with zoo.registered([*KINDS, PARITY]):
        model = MatrixClassifierCV(kernel=kernel).fit(X[:200], y[:200])
        save(model, tmp_path / "model")
        loaded = load(tmp_path / "model")
    assert model.best_params_ == {"kernel": "parity", "rule": "parity"}
    assert model.score(X[200:], y[200:]) == 1
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="kind must be one of"):
        load(tmp_path / "model")


@dataclass(frozen=True)
class Squares:
    """A toy map, whose features repeat up to any width."""

    width: int

    @property
    def widths(self):
        return [self.width]

    def __call__(self, values, views):
        squares = np.square(values.numbers, dtype=np.float32)
        return [squares[:, np.arange(self.width) % squares.shape[1]]]

    def state(self):
        return {"width": self.width}


@pytest.mark.parametrize("n", [90, 400])
def test_a_map_wider_than_one_gram_matrix_works_held_and_streamed(n, tmp_path, monkeypatch):
    monkeypatch.setattr(race, "SEARCH_ROWS", 50)
    monkeypatch.setattr(heads, "HELD_ROWS", 100)
    monkeypatch.setattr(heads, "WIDEST", 70)
    squares = Kind(
        "squares",
        "squares",
        lambda part, options, rng: [candidate(lambda task, rng: Squares(200), [View({})], rng)],
        restorer(lambda section, part: Squares(section.count("width"))),
    )
    X, y = np.random.default_rng(0).normal(size=(n + 300, 20)), np.arange(n + 300) % 2
    X *= 1 + 2 * y[:, None]
    with zoo.registered([squares]):
        save(MatrixClassifierCV().fit(X[:n], y[:n]), tmp_path / "model")
        assert load(tmp_path / "model").score(X[n:], y[n:]) > 0.95


@pytest.mark.parametrize("form", ["record", "signals"])
@pytest.mark.parametrize("streamed", [False, True])
def test_the_threads_change_no_bit_of_the_model(form, streamed, tmp_path, monkeypatch):
    if streamed:
        monkeypatch.setattr(race, "SEARCH_ROWS", 24)
        monkeypatch.setattr(heads, "HELD_ROWS", 40)
        monkeypatch.setattr(heads, "WIDEST", 300)
    for n_jobs in 1, 3:
        model = zoo.fit("auto", zoo.samples(form), n_jobs=n_jobs)
        save(model.set_params(n_jobs=None), tmp_path / str(n_jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def finishing(call):
    """The result of a call, or a failure in place of a deadlock."""
    results = []
    thread = threading.Thread(target=lambda: results.append(call()), daemon=True)
    thread.start()
    thread.join(60)
    assert results
    return results[0]


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("each", ["map", "gather"])
def test_nested_maps_finish_in_order_with_more_tasks_than_threads(each, n_jobs):
    def branch(workers, trail):
        if len(trail) == 4:
            return [trail]
        found = getattr(workers, each)(partial(branch, workers), [trail + at for at in "01234"])
        return [leaf for leaves in found for leaf in leaves]

    def whole():
        with Workers(n_jobs) as workers:
            return branch(workers, "")

    assert finishing(whole) == [np.base_repr(at, 5).zfill(4) for at in range(5**4)]


def test_an_idle_thread_joins_a_nested_map():
    both = threading.Barrier(2, timeout=30)
    with Workers(2) as workers:
        found = workers.gather(
            lambda n: sorted(workers.map(lambda _: both.wait(), range(n))), [2, 0]
        )
    assert found == [[0, 1], []]


def test_an_error_in_a_nested_map_reaches_the_caller():
    def whole():
        with pytest.raises(ZeroDivisionError), Workers(2) as workers:
            workers.gather(
                lambda a: list(workers.map(lambda b: 1 / (a - b), range(3, 9))), range(6)
            )
        return True

    assert finishing(whole)
