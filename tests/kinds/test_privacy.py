"""No fitted model holds a training sample or a piece of one, in memory or in its file."""

import gc
import pickle
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import zoo
from models.make import waves
from scipy.fft import dctn
from traces import (
    SHORTEST,
    arrays_among,
    in_file,
    pieces_found,
    reachable,
    text_among,
    values_found,
)

from csmat import MHKS, CsMcMatMHKS, MatMHKS, MatrixClassifier, McMatMHKS, load, save
from csmat._data.folds import Folds
from csmat._data.parts import Values
from csmat._data.sources import ArraySource
from csmat._kinds import heads
from csmat._kinds.base import Task, Trial
from csmat._kinds.units import Coding
from csmat._runtime.threads import Workers
from csmat._search import race

FORMAT_1 = Path(__file__).parents[1] / "models" / "format-1"
OF_THE_SEARCH = Task, Trial, Folds, Values, ArraySource, Workers


def as_read(model, X):
    """Each part of the samples as the kinds get it, and a table with its indicators too."""
    for part, raw in zip(model._schema.parts, model._schema.split(X)):
        values = part.read(raw)
        yield values.numbers
        if part.categories.any() and part.shape[0] > 2 * SHORTEST:  # or they match by chance
            yield Coding.of(part)(values)[:, :, 0]


def assert_private(model, blocks, path):
    save(model, path)
    held = reachable(model)
    assert [item for item in held if isinstance(item, OF_THE_SEARCH)] == []
    assert [item for item in held if hasattr(item, "trials")] == []
    objects = held + in_file(path)
    arrays = list({(a.shape, a.tobytes()): a for a in arrays_among(objects)}.values())
    for numbers in blocks:
        assert pieces_found(arrays, numbers) == {}
        distinct, counts = np.unique(numbers[numbers != numbers.round()], return_counts=True)
        # Among thousands of values, a float32 that pools others may equal one by chance.
        assert values_found(arrays, distinct[counts == 1]).sum() <= len(distinct) // 1000
    assert not any(name in text_among(objects) for name in ("person", "rare home"))


@pytest.mark.parametrize(("kind", "form"), zoo.CASES)
def test_no_kind_stores_a_piece_of_a_sample(kind, form, tmp_path):
    model = zoo.fitted(kind, form)
    assert_private(model, as_read(model, zoo.samples(form)), tmp_path / "model")


@pytest.mark.parametrize("form", ["table", "signals", "images"])
def test_nor_do_the_routes_of_many_samples(form, tmp_path, monkeypatch):
    monkeypatch.setattr(race, "SEARCH_ROWS", 24)
    monkeypatch.setattr(heads, "HELD_ROWS", 40)
    monkeypatch.setattr(heads, "WIDEST", 300)
    X = zoo.samples(form)
    model = zoo.fit("auto", X)
    assert len(set(model.cv_results_["n_samples"])) == 2
    assert_private(model, as_read(model, X), tmp_path / "model")


def test_nor_does_a_model_of_unseen_classes(tmp_path):
    X = zoo.samples("signals")
    assert_private(zoo.fit("auto", X, unseen={"wasp": 0.1}), [X], tmp_path / "model")


@pytest.mark.parametrize("estimator", [MHKS, MatMHKS, McMatMHKS, CsMcMatMHKS, MatrixClassifier])
def test_nor_do_the_linear_estimators(estimator, tmp_path):
    X = zoo.samples("images")
    assert_private(estimator(tol=1e-2).fit(X, zoo.LABELS), [X], tmp_path / "model")


@pytest.mark.parametrize("form", ["numbers", "table", "signals", "colour"])
def test_the_training_data_is_freed_with_the_callers_last_reference(form):
    X, y = zoo.samples(form).copy(), zoo.LABELS.copy()
    references = weakref.ref(X), weakref.ref(y)
    model = zoo.fit("auto", X, y, n_jobs=2)
    model.predict(X)
    assert not any(item is X or item is y for item in reachable(model))
    del X, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("form", ["numbers", "signals", "images"])
def test_one_outstanding_sample_leaves_no_trace(form, tmp_path):
    X = zoo.samples(form)
    X[7] += 5 * (X[7] - 500)
    model = zoo.fit("auto", X)
    assert_private(model, [X], tmp_path / "model")
    centred = X[7] - X.mean(axis=0)
    farthest = np.unravel_index(abs(centred).argmax(), centred.shape)
    disguises = np.array([X[7], centred, centred / X.std(axis=0)])[:, *farthest]
    assert not values_found(arrays_among(reachable(model)), disguises).any()


X = zoo.samples("images")
CENTRED = X - X.mean(axis=0)
SCALES = np.random.default_rng(0).uniform(0.01, 100, X.shape[1:])


def closure(secret):
    return lambda: secret


@pytest.mark.parametrize(
    ("piece", "hidden"),
    [
        ("sample", X[3].copy()),
        ("sample", X[3].ravel().tolist()),
        ("sample", X.copy()[0, 0, :1]),  # a view keeps its base alive
        ("sample", closure(np.float32(-3 * CENTRED[3] + 1))),
        ("sample", partial(print, end={"key": (X * SCALES).reshape(len(X), -1).T.copy()})),
        ("sample", np.array([None, dctn(CENTRED, axes=(1, 2)) * SCALES], object)),
        ("row", 2 * CENTRED[3, 5]),
        ("patch", np.stack([X[3, 2:7, 4:9] / 9 - 50, np.eye(5)], axis=2)),
    ],
)
def test_the_search_finds_what_is_hidden_in_a_model(piece, hidden):
    model = pickle.loads(pickle.dumps(zoo.fitted("linear", "images")))
    vars(model._ensemble.members[0].member)["hidden"] = hidden
    assert pieces_found(arrays_among(reachable(model)), X)[piece][3]


def test_the_search_finds_a_hidden_value_or_name():
    objects = reachable({"person 3": [1, float(X[3, 1, 1])], "a": np.float32(X[4, :2, 0])})
    assert values_found(arrays_among(objects), X).sum() == 3
    assert "person" in text_among(objects)


def test_the_search_finds_the_samples_in_a_model_of_format_1():
    path, (X, _) = FORMAT_1 / "cv-gaussian.csmat", waves((3, 4), 3, seed=5)
    for objects in in_file(path), reachable(load(path)):
        assert pieces_found(arrays_among(objects), X)["sample"].all()
