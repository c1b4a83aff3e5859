"""Foreign, cut and inconsistent files are refused, each for its own reason."""

import pickle
import tracemalloc
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED

import numpy as np
import pytest
from files import (
    DROPPED,
    MODELS,
    changed,
    expectation,
    name_of,
    opened,
    pack,
    places,
    restored,
    unpack,
)
from models.make import samples_for
from numpy.lib import format as npy

from csmat import load

FORMAT_1 = sorted(MODELS.glob("format-1/*.csmat"))
SMALL = MODELS / "format-1" / "matrix.csmat"
REPLACEMENTS = [None, True, -1, 0, 3, 10**30, 0.5, np.nan, "x", [], [[1]], {}, {"tuple": 1}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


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


def test_a_changed_byte_is_refused_or_harmless(path):
    contents, model, rng = SMALL.read_bytes(), load(SMALL), np.random.default_rng(0)
    for at in rng.choice(len(contents), 500, replace=False):
        damaged = bytearray(contents)
        damaged[at] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        assert pickle.dumps(opened(path) or model) == pickle.dumps(model)


def spoilt_arrays(array):
    yield from (array[None], array[1:], array[..., :0], np.concatenate((array, array[-1:])))
    yield from (array.astype(np.complex64), array.astype(object), array.astype(np.float16))
    if array.ndim > 1:
        yield from (array.ravel(), array[..., 1:])
    if array.dtype.kind == "f":
        yield array.astype(np.float32 if array.dtype == np.float64 else np.float64)
        yield from (np.full_like(array, value) for value in (np.nan, np.inf))


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("fixture", FORMAT_1, ids=name_of)
def test_every_dropped_reshaped_or_retyped_array_is_refused(fixture):
    header, arrays = unpack(fixture)
    variants = [("extra", arrays | {"extra": np.ones(1)})]
    for name, array in arrays.items():
        variants.append((name, {key: arrays[key] for key in arrays.keys() - {name}}))
        if not name.startswith("values/"):
            variants += [(name, arrays | {name: spoilt}) for spoilt in spoilt_arrays(array)]
    assert [name for name, variant in variants if restored(header, variant)] == []


@pytest.mark.parametrize("fixture", FORMAT_1, ids=name_of)
def test_every_changed_header_field_is_refused_or_leaves_a_working_model(fixture, path):
    header, arrays = unpack(fixture)
    rows = expectation(fixture)["X"][:1]
    for trail, old in places(header):
        # Parameters and the records of the search may hold any value.
        free = trail[0] in ("parameters", "candidates", "best_candidate", "feature_names")
        if free and len(trail) > 2:
            continue
        of_container = trail[0] in ("format", "version", "written_by")
        for value in [DROPPED, *REPLACEMENTS]:
            contents = changed(header, trail, value), arrays
            if model := opened(pack(path, *contents)) if of_container else restored(*contents):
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
