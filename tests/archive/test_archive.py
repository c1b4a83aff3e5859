"""Saved models come back whole, old files keep opening, and bad files are refused."""

import copy
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import tracemalloc
from dataclasses import is_dataclass
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_allclose, assert_array_equal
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

MODELS = Path(__file__).parents[1] / "models"
FIXTURES = sorted(MODELS.glob("format-*/*.csmat"))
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
    elif is_dataclass(expected) or hasattr(expected, "get_params"):
        assert_same(vars(actual), vars(expected))
    else:
        assert actual == expected or (actual != actual and expected != expected)


def unpack(path):
    with np.load(path) as archive:
        members = dict(archive)
    return json.loads(members.pop("csmat.json")), members


def pack(path, header, arrays, compression=ZIP_STORED):
    """Write an archive with right checksums, whatever it holds. Bytes go in as they are."""
    with ZipFile(path, "w", compression) as archive:
        archive.writestr("csmat.json", header if isinstance(header, str) else json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                member.write(array) if isinstance(array, bytes) else np.save(member, array)
    return path


def expectation(fixture):
    return json.loads(fixture.with_suffix(".json").read_text())


def samples_for(model, rows):
    names = getattr(model, "feature_names_in_", None)
    return np.array(rows) if names is None else pd.DataFrame(rows, columns=names)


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


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_models_saved_by_earlier_releases_open_whole(fixture, path):
    expected = expectation(fixture)
    # Rounding differs between processors, and can carry a time filter's response over a threshold.
    tolerance = 5e-3 if "time" in fixture.stem else 1e-5 if "cv" in fixture.stem else 1e-10
    for model in (load(fixture), reloaded(load(fixture), path)):
        X, outputs = samples_for(model, expected["X"]), dict(expected["outputs"])
        assert model.predict(X).tolist() == outputs.pop("predict")
        if hasattr(model, "expected_cost"):  # format 1's decision_function included the cost
            gains = -model.expected_cost(X)
            gains = gains[:, 1] - gains[:, 0] if gains.shape[1] == 2 else gains
            assert_allclose(gains, outputs.pop("decision_function"), tolerance, tolerance)
        for method, values in outputs.items():
            assert_allclose(getattr(model, method)(X), values, tolerance, tolerance)
        state = {name: getattr(model, name) for name in [*expected["state"], "n_features_in_"]}
        expected["state"]["n_features_in_"] = np.shape(X)[1]  # 0.1.0 counted a matrix's cells
        assert json.loads(json.dumps(state, default=np.ndarray.tolist)) == expected["state"]


def test_the_saved_models_cover_every_estimator_and_map():
    headers = [unpack(fixture)[0] for fixture in FIXTURES]
    assert {h["estimator"] for h in headers} == {type(model).__name__ for model in ESTIMATORS}
    found = {str(v) for h in headers for member in h.get("members", []) for v in member.values()}
    assert found >= {"L1", "L2", "smoothed", "squashed", "time", "image", "True", "False"}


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


def test_foreign_files_are_called_foreign(path):
    arrays = BytesIO()
    np.savez(arrays, weights=np.ones(3))
    other_format = pack(path, {"format": "other"}, {}).read_bytes()
    for contents in (b"hello", pickle.dumps(load(SMALL)), arrays.getvalue(), other_format):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="is not a csmat model"):
            load(path)


def test_a_newer_file_is_called_newer_whatever_else_it_holds(path):
    pack(path, {"format": "csmat-model", "version": 99, "written_by": "7.1"}, {"new": b"?"})
    with pytest.raises(ValueError, match=r"newer csmat \(7.1\) in format 99"):
        load(path)


def test_a_file_cut_anywhere_is_called_truncated(path):
    contents = SMALL.read_bytes()
    for length in [*range(50), *range(50, len(contents), 13), len(contents) - 1]:
        path.write_bytes(contents[:length])
        with pytest.raises(ValueError, match="is truncated"):
            load(path)


def opened(path):
    """The model, or None if it is refused with one of the stated reasons."""
    try:
        return load(path)
    except ValueError as error:
        if not re.search("is truncated|is not a csmat|is an inconsistent|by a newer", str(error)):
            raise
        return None


def test_a_changed_byte_is_refused_or_harmless(path):
    contents, model, rng = SMALL.read_bytes(), load(SMALL), np.random.default_rng(0)
    for at in rng.choice(len(contents), 500, replace=False):
        damaged = bytearray(contents)
        damaged[at] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        assert_same(opened(path) or model, model)


def spoilt_arrays(array):
    yield from (array[None], array[1:], array[..., :0], np.concatenate((array, array[-1:])))
    yield from (array.astype(np.complex64), array.astype(object), array.astype(np.float16))
    if array.ndim > 1:
        yield from (array.ravel(), array[..., 1:])
    if array.dtype.kind == "f":
        yield array.astype(np.float32 if array.dtype == np.float64 else np.float64)
        yield from (np.full_like(array, value) for value in (np.nan, np.inf))


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_every_dropped_reshaped_or_retyped_array_is_refused(fixture, path):
    header, arrays = unpack(fixture)
    variants = [("extra", arrays | {"extra": np.ones(1)})]
    for name, array in arrays.items():
        variants.append((name, {key: arrays[key] for key in arrays.keys() - {name}}))
        if not name.startswith("values/"):
            variants += [(name, arrays | {name: spoilt}) for spoilt in spoilt_arrays(array)]
    assert [name for name, variant in variants if opened(pack(path, header, variant))] == []


DROPPED = object()
REPLACEMENTS = [None, True, -1, 0, 3, 10**30, 0.5, np.nan, "x", [], [[1]], {}, {"tuple": 1}]


def places(node, trail=()):
    """The way to every field of a header, and into the first few items of each list."""
    keys = node if isinstance(node, dict) else range(len(node[:3])) if type(node) is list else []
    for key in keys:
        yield (*trail, key), node[key]
        if key != "candidates":
            yield from places(node[key], (*trail, key))


def changed(header, trail, value):
    node = header = copy.deepcopy(header)
    for key in trail[:-1]:
        node = node[key]
    if value is DROPPED:
        del node[trail[-1]]
    else:
        node[trail[-1]] = value
    return header


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_every_changed_header_field_is_refused_or_leaves_a_working_model(fixture, path):
    header, arrays = unpack(fixture)
    rows = expectation(fixture)["X"][:1]
    for trail, old in places(header):
        # Parameters and the records of the search may hold any value.
        free = trail[0] in ("parameters", "candidates", "best_candidate", "feature_names")
        if free and len(trail) > 2:
            continue
        for value in [DROPPED, *REPLACEMENTS]:
            if model := opened(pack(path, changed(header, trail, value), arrays)):
                same_type = type(value) is type(old) or (type(old), type(value)) == (float, int)
                assert value is not DROPPED, trail
                assert free or same_type, (trail, value)
                scores = model.decision_function(samples_for(model, rows))
                assert np.isfinite(scores).all(), (trail, value)


@pytest.mark.parametrize(
    ("fixture", "name", "value"),
    [
        ("cv-time", "members/0/spans", [0, 0, 20]),
        ("cv-time", "members/0/spans", [2**30, 0, 20]),
        ("cv-time", "members/0/spans", [1, -1, 20]),
        ("cv-time", "members/0/spans", [1, 5, 5]),
        ("cv-time", "members/0/spans", [1, 0, 21]),
        ("cv-squashed", "members/0/width", 0),
        ("cv-linear", "class_sizes", 0),
        ("mat-mhks", "present", False),
        ("mat-mhks", "iterations", -1),
        ("matrix", "values/0", [0, 2, 1]),
        ("matrix", "values/0", [0, 1, 1]),
    ],
)
def test_values_out_of_range_are_inconsistent(fixture, name, value, path):
    header, arrays = unpack(MODELS / "format-1" / f"{fixture}.csmat")
    arrays[name][:] = value
    with pytest.raises(ValueError, match="is an inconsistent"):
        load(pack(path, header, arrays))


def test_a_pickle_in_the_file_is_not_run(path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    header, arrays = unpack(SMALL)
    with pytest.raises(ValueError, match="holds object"):
        load(pack(path, header, arrays | {"values/0": np.array([Touch()])}))
    assert list(path.parent.iterdir()) == [path]


def test_a_small_file_cannot_claim_much_memory(path):
    header, arrays = unpack(SMALL)
    boast = BytesIO()
    npy.write_array_header_1_0(boast, {"descr": "<f8", "fortran_order": False, "shape": (2**27,)})
    files = [
        pack(path.with_name("boast"), header, arrays | {"weights": boast.getvalue()}),
        pack(path.with_name("deflated"), header, {"weights": np.zeros(2**20)}, ZIP_DEFLATED),
        pack(path.with_name("nested"), "[" * 10**5, arrays),
    ]
    tracemalloc.start()
    try:
        assert not any(map(opened, files))
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
