"""Files that earlier releases saved open whole, and can be saved again."""

import json

import numpy as np
import pytest
import zoo
from files import FIXTURES, MODELS, expectation, name_of, unpack
from models import make
from numpy.testing import assert_allclose, assert_array_equal

from csmat import load, save
from csmat._archive.container import VERSION
from csmat._archive.estimators import ESTIMATORS


def assert_as_recorded(model, fixture):
    expected, version = expectation(fixture), unpack(fixture)[0]["version"]
    X, outputs = make.samples_for(model, expected["X"]), expected["outputs"]
    # Rounding differs between processors, and can carry a time filter's response over a threshold.
    blended = hasattr(model, "expected_cost")
    tolerance = 5e-3 if "time" in fixture.stem else 1e-4 if blended else 1e-10
    if version == 1:
        expected["state"]["n_features_in_"] = np.shape(X)[1]  # 0.1.0 counted a matrix's cells
    if version == 1 and blended:  # its decision_function included the cost
        gains = -model.expected_cost(X)
        gains = gains[:, 1] - gains[:, 0] if gains.shape[1] == 2 else gains
        assert_allclose(gains, outputs.pop("decision_function"), tolerance, tolerance)
    for method, values in outputs.items():
        if method in ("predict", "decide"):
            assert getattr(model, method)(X).tolist() == values
        else:
            assert_allclose(getattr(model, method)(X), values, tolerance, tolerance)
    state = {name: getattr(model, name) for name in expected["state"]}
    # As text, in which NaN equals NaN.
    found = json.loads(json.dumps(state, default=make.plain))
    assert json.dumps(found, sort_keys=True) == json.dumps(expected["state"], sort_keys=True)


@pytest.mark.parametrize("fixture", FIXTURES, ids=name_of)
def test_a_saved_model_gives_its_recorded_outputs_also_when_saved_again(fixture, tmp_path):
    model = load(fixture)
    assert_as_recorded(model, fixture)
    save(model, tmp_path / "again")
    assert unpack(tmp_path / "again")[0]["version"] == VERSION
    again, X = load(tmp_path / "again"), make.samples_for(model, expectation(fixture)["X"])
    assert_as_recorded(again, fixture)
    assert_array_equal(again.decision_function(X), model.decision_function(X))


def test_format_1_has_every_estimator_and_map():
    headers = [unpack(fixture)[0] for fixture in MODELS.glob("format-1/*.csmat")]
    assert {header["estimator"] for header in headers} == set(ESTIMATORS)
    found = {str(v) for h in headers for member in h.get("members", []) for v in member.values()}
    assert found >= {"L1", "L2", "smoothed", "squashed", "time", "image", "True", "False"}


def test_the_set_for_this_format_has_every_estimator_kind_and_form(tmp_path):
    make.write(tmp_path)
    fixtures = sorted(tmp_path.glob("*.csmat"))
    for fixture in fixtures:
        assert_as_recorded(load(fixture), fixture)
    headers = [unpack(fixture)[0] for fixture in fixtures]
    assert {header["estimator"] for header in headers} == set(ESTIMATORS)
    members = [member for h in headers if "blend" in h for member in h["blend"]["members"]]
    assert {member["kind"] for member in members} == set(zoo.RACED)
    assert {member.get("aligned") for member in members} >= {"", "end"}
    assert any(member.get("map", {}).get("peaks") for member in members)
    assert {form for _, form in make.CASES} == set(zoo.FORMS)


def test_a_refit_leaves_nothing_of_format_1(tmp_path):
    model = load(MODELS / "format-1" / "cv-gaussian.csmat")
    save(model, tmp_path / "kept")
    save(model.fit(*make.waves((3, 4), 3)), tmp_path / "refitted")
    for name, expected in ("kept", True), ("refitted", False):
        assert any("landmarks" in array for array in unpack(tmp_path / name)[1]) == expected
