"""What a schema stores: enough to read alike, no sample, and nothing that damage can exploit."""

import json
import pickle
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from schemas import assert_same, learn, read

from csmat._data.schema import Schema
from csmat._data.state import Inconsistent, Section, split

RNG = np.random.default_rng(0)
SERIES = [RNG.normal(size=(2, n)) for n in RNG.integers(5, 12, 21)]
FORMS = {
    "table": RNG.normal(size=(21, 3)),
    "colour": RNG.normal(size=(21, 4, 5, 3)),
    "frames": [pd.DataFrame(item.T, columns=["x", "y"]) for item in SERIES],
    "record": pd.DataFrame({"age": RNG.normal(size=21), "sex": [*"fmm"] * 7, "beat": SERIES}),
}
each_form = pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)


@each_form
def test_a_restored_or_pickled_schema_reads_alike(X):
    schema = learn(X)
    fields, arrays = split(schema.state())
    section = Section(json.loads(json.dumps(fields, allow_nan=False)), arrays)
    for copy in Schema.restore(section), pickle.loads(pickle.dumps(schema)):
        assert copy.sample_shape == schema.sample_shape
        for part in range(len(schema.parts)):
            assert_same(read(copy, X, part), read(schema, X, part))
    assert section.used == set(arrays)


@each_form
def test_no_value_of_a_sample_is_stored(X):
    schema = learn(X)
    stored = np.concatenate([array.ravel() for array in split(schema.state())[1].values()])
    values = np.concatenate([row.ravel() for raw in schema.split(X) for row in raw])
    assert not np.isin(values[values != values.round()], stored).any()


def test_a_channel_that_few_samples_have_stores_nothing_of_them():
    for X in FORMS["table"].copy(), RNG.normal(size=(21, 2, 6)):
        X[3:, 0] = np.nan
        (part,) = learn(X).parts
        assert not part.typical[0].any()
        assert not part.ranges.possible[:, 0].any()


def damaged_fields(fields):
    """Copies of a header, each with one value replaced."""
    for key in list(fields) if isinstance(fields, dict) else range(len(fields)):
        value = fields[key]
        others = [None, -1, 10**12, "table", "categories", [], [10**12], [0, 0], ["a"], [{}]]
        others += [not value] if isinstance(value, bool) else []
        others += [value * 2, value[1:]] if isinstance(value, list) else []
        for other in [*others, *(damaged_fields(value) if isinstance(value, dict | list) else [])]:
            copy = deepcopy(fields)
            copy[key] = other
            yield copy


@each_form
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_damaged_schema_is_refused_or_harmless(X):
    fields, arrays = split(learn(X).state())
    cases = [(damaged, arrays) for damaged in damaged_fields(fields)]
    for name, array in arrays.items():
        others = array[:0], array[..., 1:], array[None], array[::-1], array.astype("f4")
        cases += [(fields, arrays | {name: other}) for other in (*others, np.array(1.0))]
    refused = 0
    for case in cases:
        try:
            schema = Schema.restore(Section(*case))
        except Inconsistent:
            refused += 1
            continue
        raws = []
        with suppress(ValueError):
            raws = schema.split(X)
        for part, raw in zip(schema.parts, raws):
            numbers = part.read(raw).numbers
            assert numbers.shape == (21, *part.shape)
            assert np.isfinite(numbers).all()
    assert refused > len(cases) / 2
