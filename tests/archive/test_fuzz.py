"""Contents that pass the checksums but are damaged: refused, or harmless to predict with.

CSMAT_FUZZ sets the number of damaged copies of each model, for a longer run.
"""

import os
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pytest
import zoo
from files import DROPPED, FIXTURES, changed, expectation, name_of, places, restored, unpack
from models import make

from csmat._archive import estimators
from csmat._archive.container import VERSION
from csmat._data.state import Inconsistent

COPIES = int(os.environ.get("CSMAT_FUZZ", "60"))
MOST_BYTES = 2**26  # the models take under a megabyte
UNREAD = "version", "parameters", "best_candidate"  # by prediction
WHOLE = [0, 1, -1, 2, 3, 7, 255, 2**15, 10**6, 2**31 - 1, -(2**31)]
REAL = [0, -1, 1, 1e-45, 1e-300, 1e9, 3e38, -3e38, 1e308, np.nan, np.inf]
ODD = [DROPPED, None, True, "", "table", "matrix", [], [[]], [0], [10**9], {}, [{}], 10**30]


def pick(rng, options):
    return options[rng.integers(len(options))]


def damaged_field(header, rng):
    trail, old = pick(rng, [at for at in places(header) if at[0][0] not in UNREAD])
    alike = ODD
    if isinstance(old, bool):
        alike = [not old]
    elif isinstance(old, int):
        alike = [*WHOLE, old - 1, old + 1, 2 * old, old // 2, 2**63]
    elif isinstance(old, float):
        alike = REAL
    elif isinstance(old, list):
        alike = [old[1:], old[::-1], old * 2, [*old, 1]]
    elif isinstance(old, str):
        alike = [*zoo.RACED, "format 1", "numbers", "categories", "grades", "unused", "matrix"]
    value = pick(rng, alike if rng.random() < 0.8 else ODD)
    return changed(header, trail, value), (trail, value)


def damaged_values(arrays, rng):
    name = pick(rng, list(arrays))
    array = arrays[name].copy()
    value = pick(rng, REAL if array.dtype.kind == "f" else [*WHOLE, *array.shape])
    share = pick(rng, [1, 0.3, 2 / (array.size + 1)])
    array[rng.random(array.shape) < share] = np.array(value).astype(array.dtype)
    return arrays | {name: array}, (name, value)


def damaged_shapes(arrays, rng):
    """One array is reshaped, or all near it change a length together, and so still agree."""
    name = pick(rng, list(arrays))
    array = arrays[name]
    if rng.random() < 0.3 or not array.ndim:
        other = pick(rng, [array.T, array[None], array.ravel(), np.zeros((), array.dtype)])
        return arrays | {name: other.copy()}, (name, other.shape)
    old = pick(rng, array.shape)
    new = pick(rng, [0, 1, max(old - 1, 0), old + 1, old // 2, min(2 * old, 5000)])
    near = pick(rng, [name, name.rpartition("/")[0], name.partition("map/")[0], ""])

    def resized(array):
        return np.resize(array, [new if size == old else size for size in array.shape])

    others = {key: resized(arrays[key]) for key in arrays if key.startswith(near)}
    return arrays | others, (near, old, new)


def survives(header, arrays, X):
    """Whether the contents load. If they do, they are used."""
    if (model := restored(header, arrays)) is None:
        return False
    # The damaged model may be one for other samples, which it then refuses.
    for method in "predict", "decide", "familiarity":
        with suppress(ValueError):
            if hasattr(model, method):
                assert len(getattr(model, method)(X)) == len(X)
    return True


def fuzz(header, arrays, X, seed):
    assert survives(header, arrays, X)
    rng, outcomes = np.random.default_rng(list(seed.encode())), []
    tracemalloc.start()
    try:
        for _ in range(COPIES):
            fields, stored, steps = header, arrays, []
            with warnings.catch_warnings(action="ignore"):
                for way in rng.integers(3, size=pick(rng, [1, 1, 2])):
                    if way:
                        stored, step = (damaged_values, damaged_shapes)[way - 1](stored, rng)
                    else:
                        fields, step = damaged_field(fields, rng)
                    steps.append(step)
                try:
                    outcomes.append(survives(fields, stored, X))
                    assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
                except Exception as error:
                    error.add_note(f"After this damage: {steps}")
                    raise
    finally:
        tracemalloc.stop()
    assert any(outcomes)
    assert not all(outcomes)


@pytest.mark.parametrize(("kind", "form"), zoo.CASES if "CSMAT_FUZZ" in os.environ else make.CASES)
def test_every_kind_and_form(kind, form):
    fields, arrays = estimators.describe(zoo.fitted(kind, form))
    fuzz({"version": VERSION, **fields}, arrays, zoo.samples(form, seed=1)[:2], kind + form)


def test_actions_and_unseen_classes():
    labels, X = [*zoo.LABELS[:3].tolist(), "wasp"], zoo.samples("numbers")
    cost = {true: {"ask": 0.2} | {label: int(label != true) for label in labels} for true in labels}
    fields, arrays = estimators.describe(zoo.fit("linear", X, cost=cost, unseen={"wasp": 0.1}))
    fuzz({"version": VERSION, **fields}, arrays, X[:2], "unseen")


@pytest.mark.parametrize(("kind", "form"), make.CASES)
def test_no_array_may_be_missing_retyped_or_not_finite(kind, form):
    fields, arrays = estimators.describe(zoo.fitted(kind, form))
    for name, array in arrays.items():
        others = {key: arrays[key] for key in arrays.keys() - {name}}
        spoilt = [] if name.startswith("values/") else [array.astype(np.longdouble), array[None]]
        if array.dtype.kind == "f" and array.size and name != "validation":
            spoilt.append(np.full_like(array, np.nan))
        for stored in others, *(others | {name: other} for other in spoilt):
            with pytest.raises(Inconsistent):
                estimators.restore(fields, stored)


@pytest.mark.parametrize(("kind", "form"), make.CASES)
def test_no_whole_number_leads_a_member_outside_its_arrays(kind, form):
    fields, arrays = estimators.describe(zoo.fitted(kind, form))
    header, X = {"version": VERSION, **fields}, zoo.samples(form, seed=1)[:2]
    counts = [trail for trail, old in places(header["blend"], ("blend",)) if type(old) is int]
    indices = [
        name for name in arrays if name.startswith("blend") and arrays[name].dtype.kind in "iu"
    ]
    outcomes = []
    for value in -1, 0, 2**31 - 1:
        outcomes += [survives(changed(header, trail, value), arrays, X) for trail in counts]
        for name in indices:
            filled = np.full(arrays[name].shape, value).astype(arrays[name].dtype)
            outcomes.append(survives(header, arrays | {name: filled}, X))
    assert not all(outcomes)


@pytest.mark.parametrize(
    "fixture", [f for f in FIXTURES if f.parent.name != make.FOLDER.name], ids=name_of
)
def test_earlier_formats_before_and_after_their_upgrade(fixture):
    contents = unpack(fixture)
    model = restored(*contents)
    X, (fields, arrays) = (
        make.samples_for(model, expectation(fixture)["X"][:2]),
        estimators.describe(model),
    )
    fuzz(*contents, X, fixture.stem)
    if "blend" in fields:
        fuzz({"version": VERSION, **fields}, arrays, X, fixture.stem)
