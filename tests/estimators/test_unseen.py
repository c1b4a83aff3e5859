"""`unseen={label: share}`: probabilities and decisions that allow for classes never trained on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from crowds import NAMES, crowd
from forms import FORMS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone

import csmat
from csmat import MatrixClassifierCV
from csmat.metrics import mean_cost

KNOWN, NEW = range(6), range(6, 12)
X, y = crowd(180, KNOWN, 0)
(USUAL, TRUTH), (STRANGE, _) = crowd(800, KNOWN, 1), crowd(200, NEW, 2)
MIXED, CALLED = np.concatenate((USUAL, STRANGE)), np.append(TRUTH, ["other"] * 200)


@pytest.fixture(scope="module")
def model():
    return MatrixClassifierCV(unseen={"other": 0.2}).fit(X, y)


def test_a_new_label_joins_the_classes_and_names_the_strangers(model):
    assert model.classes_.tolist() == [*"abcdef", "other"]
    assert np.mean(model.predict(STRANGE) == "other") > 0.6
    assert np.mean(model.predict(USUAL) == TRUTH) > 0.9


def test_probabilities_sum_to_one_and_average_the_share(model):
    proba = model.predict_proba(MIXED)
    assert_allclose(proba.sum(axis=1), 1)
    assert proba[:, -1].mean() == pytest.approx(0.2, abs=0.05)


def test_the_share_enters_by_bayes_rule_and_leaves_the_known_classes_in_proportion(model):
    proba, plain = (m.predict_proba(MIXED) for m in (model, MatrixClassifierCV().fit(X, y)))
    rarer = MatrixClassifierCV(unseen={"other": 0.01}).fit(X, y).predict_proba(MIXED)
    assert_allclose(logit(proba[:, -1]) - logit(rarer[:, -1]), logit(0.2) - logit(0.01), atol=1e-6)
    assert_allclose(proba[:, :-1], plain * (1 - proba[:, -1:]), atol=1e-9)


def test_several_labels_split_the_probability_by_their_shares(model):
    split = MatrixClassifierCV(unseen={"x": 0.05, "z": 0.15}).fit(X, y).predict_proba(MIXED)
    assert_allclose(split[:, -2:], model.predict_proba(MIXED)[:, -1:] * [0.25, 0.75], atol=1e-9)


def test_a_pooled_label_takes_new_strangers_beside_its_own():
    pooled = np.where(y == "f", "other", y)
    told, plain = (MatrixClassifierCV(unseen=u).fit(X, pooled) for u in ({"other": 0.2}, None))
    assert_array_equal(told.classes_, plain.classes_)
    assert np.mean(told.predict(USUAL[TRUTH == "f"]) == "other") > 0.9
    assert (
        np.mean(told.predict(STRANGE) == "other") > 0.6 > np.mean(plain.predict(STRANGE) == "other")
    )


def test_two_classes_cannot_be_held_out_but_still_tell_strangers():
    two = MatrixClassifierCV(unseen={"other": 0.2}).fit(*crowd(120, range(2), 0))
    assert np.mean(two.predict(STRANGE) == "other") > 0.55
    assert np.mean(two.predict(crowd(400, range(2), 1)[0]) == "other") < 0.1
    assert np.isnan(two.validation_["recall"]["other"])


def test_class_prior_shifts_the_known_classes_alone(model):
    prior = dict(zip("abcdef", [20, 1, 1, 1, 1, 1]))
    shifted = clone(model).set_params(class_prior=prior).fit(X, y).predict_proba(MIXED)
    proba = model.predict_proba(MIXED)
    assert_allclose(shifted[:, -1], proba[:, -1], atol=1e-9)
    assert_allclose(shifted[:, 0] / shifted[:, 1], 20 * proba[:, 0] / proba[:, 1])


def test_costs_and_actions_price_the_new_label(model):
    gate = {name: {"open": 0, "lock": 2, "ring": 0.5} for name in "abcdef"}
    gate["other"] = {"open": 20, "lock": 0, "ring": 0.5}
    priced = clone(model).set_params(cost=gate).fit(X, y)
    actions = priced.decide(MIXED)
    assert_array_equal(actions, model.decide(MIXED, gate))
    assert set(actions) == {"open", "lock", "ring"}
    cost = mean_cost(CALLED, actions, gate)
    assert cost < 0.85 * 0.5  # of always ringing
    assert priced.validation_["constant_cost"] == pytest.approx(0.5)
    assert priced.validation_["mean_cost"] == pytest.approx(cost, abs=0.12)


def test_validation_counts_the_strangers_that_were_held_out(model):
    recalls, predicted = model.validation_["recall"], model.predict(MIXED)
    assert recalls["other"] == pytest.approx(np.mean(predicted[800:] == "other"), abs=0.15)
    assert model.validation_["mean_cost"] == pytest.approx(np.mean(predicted != CALLED), abs=0.04)


@pytest.mark.parametrize(
    "unseen",
    [pd.Series({"other": 0.2}), pl.DataFrame({"label": ["other"], "share": [0.2]})],
    ids=["pandas", "polars"],
)
def test_tables_serve_as_shares_and_a_loaded_model_agrees(unseen, model, tmp_path):
    csmat.save(MatrixClassifierCV(unseen=unseen).fit(X, pl.Series(y)), tmp_path / "model")
    loaded = csmat.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(MIXED), model.predict_proba(MIXED), atol=1e-9)
    assert loaded.validation_ == model.validation_


def test_a_number_that_the_labels_type_cannot_hold_is_kept():
    codes = NAMES.searchsorted(y).astype(np.uint8)
    model = MatrixClassifierCV(kernel="linear", unseen={-1: 0.2}).fit(X, codes)
    assert np.median(model.predict(STRANGE)) == -1


@pytest.mark.parametrize("form", ["polars", "colour last", "unequal", "record"])
def test_every_form_takes_it_and_a_result_ignores_its_batch(form):
    samples = FORMS[form]
    model = MatrixClassifierCV(unseen={"other": 0.1}, n_jobs=1).fit(
        samples, np.resize(NAMES[:4], 48)
    )
    proba = model.predict_proba(samples)
    assert_allclose(proba.sum(axis=1), 1)
    assert_allclose(model.predict_proba(samples[3:4]), proba[3:4], atol=1e-4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *[({"unseen": bad}, "unseen must be {label: share}") for bad in (0.1, {}, [0.1], "other")],
        *[({"unseen": {"x": share}}, "shares above 0") for share in (0, -0.1, 1, 10)],
        ({"unseen": {"x": 0.6, "z": 0.4}}, "sum to less than 1"),
        ({"unseen": {"x": np.nan}}, "unseen contains NaN"),
        ({"unseen": {-1: 0.1}}, "labels in y are text"),
        ({"unseen": {"x": 0.1}, "cost": dict.fromkeys("abcdef", 1)}, r"no entry for \['x'\]"),
    ],
)
def test_bad_input_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        MatrixClassifierCV(**params).fit(X, y)


def test_a_door_refuses_new_faces_and_admits_residents(real_data):
    faces, shares = real_data("orl"), []
    pictures, people = faces["X"], np.unique(faces["y"], return_inverse=True)[1]
    cost = np.pad(1 - np.eye(20), (0, 1), constant_values=((0, 20), (0, 2)))
    cost[20, 20] = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        who = rng.permutation(40)[people].clip(max=20)
        train = np.concatenate([rng.permutation(np.flatnonzero(who == k))[:5] for k in range(20)])
        door = MatrixClassifierCV(cost, unseen={20: 0.1}).fit(pictures[train], who[train])
        refused, who = np.delete(door.predict(pictures) == 20, train), np.delete(who, train)
        shares.append([1 - refused[who == 20].mean(), refused[who < 20].mean()])
    assert (np.mean(shares, axis=0) < 0.13).all()  # four draws are noisier than the benchmark
