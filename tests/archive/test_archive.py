"""Saved models come back whole, and a file is written whole or not at all."""

import os
import pickle
import stat
import subprocess
import sys
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zoo
from files import MODELS
from numpy.lib import format as npy
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from csmat import (
    MHKS,
    CsMcMatMHKS,
    MatMHKS,
    MatrixClassifier,
    MatrixClassifierCV,
    McMatMHKS,
    load,
    save,
)

SMALL = MODELS / "format-1" / "matrix.csmat"
ESTIMATORS = [
    MHKS(tol=1e-2),
    MatMHKS(tol=1e-2),
    McMatMHKS(tol=1e-2),
    CsMcMatMHKS("balanced", tol=1e-2),
    MatrixClassifier(rank=1, smoothing=(1, 0.5)),
    MatrixClassifierCV(kernel="linear", ranks=[None, 1], alphas=(0.1, 1), smoothings=[(0, 1), 2]),
    MatrixClassifierCV(alphas=[0.1], cv=2, n_jobs=1),
]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def data(shape=(3, 4), n_classes=3):
    rng = np.random.default_rng(0)
    y = np.arange(36) % n_classes
    return rng.normal(size=(36, *shape)) + rng.normal(size=(n_classes, *shape))[y], y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def reloaded(model, path):
    save(model, path)
    return load(path)


def assert_same(actual, expected):
    """Equal in value and in type, all the way down. NumPy's scalars count as Python's."""
    actual, expected = (v.item() if isinstance(v, np.generic) else v for v in (actual, expected))
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(*(sorted(d.items(), key=lambda item: str(item[0])) for d in (actual, expected)))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif is_dataclass(expected):  # without what it has cached
        for field in fields(expected):
            assert_same(getattr(actual, field.name), getattr(expected, field.name))
    elif hasattr(expected, "get_params"):
        assert_same(vars(actual), vars(expected))
    else:
        assert actual == expected or (actual != actual and expected != expected)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("case", ["two classes", "class without weight", "named columns"])
def test_a_loaded_model_is_the_saved_one(estimator, case, path):
    X, y = data((8, 9), 2) if case == "two classes" else data(n_classes=4)
    if case == "named columns":
        X, y = pd.DataFrame(X[:, 0], columns=list("abcd")), pd.Series(y).map("é{}".format)
    model = clone(estimator).fit(X, y, y != 1 if case == "class without weight" else None)
    loaded = reloaded(model, path)
    assert_same(loaded, model)
    for twin in (loaded, pickle.loads(pickle.dumps(model)), pickle.loads(pickle.dumps(loaded))):
        assert_same(twin.decision_function(X), model.decision_function(X))
        assert_same(twin.predict(X), model.predict(X))


@pytest.mark.parametrize(("kind", "form"), zoo.CASES)
def test_every_kind_and_form_comes_back_with_identical_outputs(kind, form, path):
    model, X = zoo.fitted(kind, form), zoo.samples(form, seed=1)[:9]
    loaded, contents = reloaded(model, path), path.read_bytes()
    assert vars(loaded).keys() == vars(model).keys()
    assert_same(*({k: v for k, v in vars(m).items() if k[0] != "_"} for m in (loaded, model)))
    for twin in loaded, pickle.loads(pickle.dumps(model)):
        assert_same(twin.decision_function(X), model.decision_function(X))
        assert_same(twin.familiarity(X), model.familiarity(X))
    save(loaded, path)
    assert path.read_bytes() == contents


@pytest.mark.parametrize("unseen", [{"wasp": 0.2}, pd.Series({"bee": 0.1})], ids=["new", "known"])
def test_unseen_classes_come_back(unseen, path):
    model, X = zoo.fit("auto", zoo.samples("numbers"), unseen=unseen), zoo.samples("numbers", 1)
    loaded = reloaded(model, path)
    assert_same((loaded.unseen, loaded.classes_), (dict(unseen), model.classes_))
    assert_same(loaded.predict_proba(X), model.predict_proba(X))


ACTIONS = {"label": ["émeu", "ant", "bee"], "ant": [9, 0, 2], "ask": [0.6] * 3, "bee": [3, 1, 0]}


@pytest.mark.filterwarnings("ignore:cost has no column")
@pytest.mark.parametrize(
    "cost",
    [
        pd.DataFrame(ACTIONS).set_index("label").to_dict("index"),
        pd.DataFrame(ACTIONS).set_index("label"),
        pd.DataFrame(ACTIONS).set_index("label").set_axis(["keep", "ask", 7], axis=1),
        pl.DataFrame(ACTIONS),
    ],
    ids=["dict", "pandas", "no class priced", "polars"],
)
def test_actions_come_back_and_train_the_same_model(cost, path):
    X, y = data()
    X, y = X[:, 0, :1], zoo.LABELS[y]
    model = MatrixClassifierCV(cost, kernel="linear").fit(X, y)
    loaded = reloaded(model, path)
    assert "ask" in model.decide(X).tolist()
    for twin in loaded, clone(loaded).fit(X, y):
        assert_same((twin.actions_, twin.cost_), (model.actions_, model.cost_))
        for method in "decide", "predict", "expected_cost":
            assert_same(getattr(twin, method)(X), getattr(model, method)(X))


@pytest.mark.parametrize("estimator", [MatrixClassifier, CsMcMatMHKS])
def test_a_polars_cost_of_a_linear_model_trains_the_same_model(estimator, path):
    (X, y), cost = data(), pl.DataFrame(ACTIONS).rename({"ask": "émeu"})
    model = estimator(cost, tol=1e-2).fit(X, zoo.LABELS[y])
    assert_same(clone(reloaded(model, path)).fit(X, zoo.LABELS[y]).coef_, model.coef_)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_a_loaded_model_clones_and_refits(estimator, path):
    X, y = data()
    model = clone(estimator).fit(X, y)
    loaded = reloaded(model, path)
    assert_same(clone(loaded).fit(X, y), model)
    assert_same(loaded.fit(X[:24], y[:24]), model.fit(X[:24], y[:24]))


def test_a_warm_start_continues_from_the_loaded_weights(path):
    X, y = data()
    model = MatrixClassifier(warm_start=True).fit(X, y)
    loaded, cold_iterations = reloaded(model, path), model.n_iter_
    assert_same(loaded.fit(X, y), model.fit(X, y))
    assert loaded.n_iter_ < cold_iterations


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-3, 7], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["", "猫"], "U7"),
        np.array([b"a", b"\xff"]),
        np.array(["1", "1\0"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_dtype(labels, path):
    X, y = data(n_classes=2)
    assert_same(reloaded(MatrixClassifier().fit(X, labels[y]), path).classes_, labels)


@pytest.mark.parametrize(
    "cost",
    [
        [1, 2.5],
        (1, 2),
        range(1, 3),
        [[0, 1], (2, 0)],
        np.array([[0, 1], [2, 0]], np.float32).T,
        np.array([[0, 1], [2.5, 0]], object),
        {0: 1, 1: 2},
        {"0": 1, "1": "2"},
        {b"0": 1, b"1": 2},
        {False: 1, True: 2.0},
        {np.int8(0): np.float32(0.1), np.int8(1): np.int64(2)},
        {0: {0: np.nan, 1: 1}, 1: {0: 2, 1: None}},
    ],
    ids=lambda cost: type(cost).__name__,
)
def test_costs_keep_their_form(cost, path):
    assert_same(reloaded(MatrixClassifier(cost).fit(*data(n_classes=2)), path).cost, cost)


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (pd.Series({1: 2, 0: 1}), {1: 2, 0: 1}),
        (pd.DataFrame({"price": [1.0, 2.0]}), {0: 1.0, 1: 2.0}),
        (
            pd.DataFrame([[0, 1], [5, 0]], columns=["0", "1"]),
            {0: {"0": 0, "1": 1}, 1: {"0": 5, "1": 0}},
        ),
        (
            {0: pd.Series([None, 1], dtype="Int64"), 1: {0: Decimal("2.5")}},
            {0: {0: None, 1: 1}, 1: {0: 2.5}},
        ),
    ],
    ids=["series", "one column", "frame", "mixed"],
)
def test_pandas_parameters_load_as_dicts_that_train_the_same_model(cost, expected, path):
    X, y = data(n_classes=2)
    prior = pd.Series({True: 0.1, False: 0.9})
    model = MatrixClassifierCV(cost, kernel="linear", alphas=[1], class_prior=prior).fit(X, y)
    loaded = reloaded(model, path)
    assert_same((loaded.cost, loaded.class_prior), (expected, {True: 0.1, False: 0.9}))
    assert_same(clone(loaded).fit(X, y).expected_cost(X), model.expected_cost(X))


def test_loading_needs_no_pandas():
    script = (
        "import sys; sys.modules['pandas'] = None; import csmat; "
        "print(csmat.load(sys.argv[1]).cost['bee']['ant'])"
    )
    command = [sys.executable, "-c", script, MODELS / "format-1" / "cs-mc-mat-mhks.csmat"]
    assert subprocess.check_output(command, text=True).strip() == "2"


PAIRS = [(np.arange(18), np.arange(18, 36)), (range(18, 36), list(range(18)))]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"cv": KFold(2), "random_state": np.random.RandomState(1)}, (None, 0)),
        ({"cv": iter(PAIRS), "random_state": np.random.default_rng(1)}, (None, 0)),
        ({"cv": PAIRS, "random_state": None}, (PAIRS, None)),
        ({"cv": 3, "random_state": 7}, (3, 7)),
    ],
)
def test_only_splitters_and_generators_load_as_defaults(given, expected, path):
    model = MatrixClassifierCV(kernel="linear", alphas=[1], **given).fit(*data())
    loaded = reloaded(model, path)
    assert_same((loaded.cv, loaded.random_state), expected)


def test_the_file_has_exactly_the_given_name_and_repeatable_contents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a", "b.bin", "c" * 255]
    for name, kind in zip(names, (str, Path, str)):
        save(load(SMALL), kind(name))
    assert sorted(os.listdir()) == names
    assert len({Path(name).read_bytes() for name in names}) == 1


@posix
def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(path):
    plain = path.with_name("plain")
    plain.touch()
    save(load(SMALL), path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    save(load(SMALL), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
def test_saving_to_a_link_writes_its_target(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    save(load(SMALL), link)
    assert link.is_symlink()
    assert_same(load(path), load(SMALL))


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(error, path, monkeypatch):
    def fail(*_, **__):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr(npy, "write_array", fail)
    with pytest.raises(type(error)):
        save(load(SMALL), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_unusable_paths_are_named(path):
    with pytest.raises(FileNotFoundError, match="absent"):
        save(load(SMALL), path / "absent")
    with pytest.raises(OSError, match="is a folder"):
        save(load(SMALL), path.parent)
    with pytest.raises(FileNotFoundError, match="model"):
        load(path)


def test_what_would_not_load_is_not_saved(path):
    class Subclass(MHKS):
        pass

    with pytest.raises(NotFittedError):
        save(MHKS(), path)
    for foreign in (make_pipeline(MHKS()).fit(*data()), Subclass().fit(*data()), "model.csmat"):
        with pytest.raises(TypeError, match=f"got {type(foreign).__name__}"):
            save(foreign, path)
    with pytest.raises(TypeError, match="cannot hold"):
        save(load(SMALL).set_params(cost=object()), path)
    model = load(SMALL)
    model.coef_[0] = np.nan
    with pytest.raises(ValueError, match=r"not saved.*weights must be finite"):
        save(model, path)
    assert not path.exists()
