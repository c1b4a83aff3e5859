"""`familiarity` is a p-value: ordinary samples seldom get a low one, and new kinds mostly do."""

import numpy as np
import pytest
from crowds import crowd
from forms import FORMS, PHOTOS, SERIES, SIGNALS, TABLE, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import csmat
from csmat import MatrixClassifierCV


def flagged(model, X, level=0.05):
    return np.mean(model.familiarity(X) <= level)


@pytest.mark.parametrize(("n", "shape"), [(400, (12,)), (400, (3, 16)), (2500, (2, 5))])
def test_false_alarms_come_at_the_stated_rate(n, shape):
    model = MatrixClassifierCV().fit(*crowd(n, range(4), 0, 0.6, shape))
    ordinary = crowd(3000, range(4), 1, 0.6, shape)[0]
    assert 0.02 < flagged(model, ordinary) < 0.085
    assert 0.14 < flagged(model, ordinary, 0.2) < 0.27


def test_groups_keep_the_rate_for_new_subjects():
    rates = []
    for seed in range(3):
        who, (X, labels) = np.arange(130).repeat(12), crowd(1560, range(3), seed, 2, (3, 10))
        X += 1.6 * np.random.default_rng([seed, 1]).normal(size=(130, 3, 10))[who]
        models = (
            MatrixClassifierCV().fit(X[:360], labels[:360], groups=g) for g in (who[:360], None)
        )
        rates.append([flagged(model, X[360:]) for model in models])
    grouped, ungrouped = np.mean(rates, axis=0)
    assert 0.02 < grouped < 0.1
    assert ungrouped > 0.13


@pytest.mark.parametrize("n_known", [2, 6])
def test_most_samples_of_unseen_classes_are_flagged(n_known):
    model = MatrixClassifierCV().fit(*crowd(240, range(n_known), 0, 1.3))
    assert flagged(model, crowd(600, range(6, 12), 1, 1.3)[0]) > 0.8


def test_one_heavy_sample_does_not_make_all_others_strange():
    X, labels = crowd(300, range(3), 0, 0.6)
    model = MatrixClassifierCV().fit(X, labels, np.append(np.ones(299), 1000))
    assert flagged(model, crowd(1000, range(3), 1, 0.6)[0]) < 0.08


@pytest.mark.filterwarnings("ignore:The class")
def test_one_sample_per_class_gives_no_grounds_for_alarm():
    model = MatrixClassifierCV().fit(*crowd(5, range(5), 0))
    assert_array_equal(model.familiarity(crowd(20, range(5), 1)[0]), 1)


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_every_form_gets_p_values_that_survive_batching_and_saving(X, tmp_path):
    model = MatrixClassifierCV(n_jobs=1).fit(X, y)
    found = model.familiarity(X)
    assert found.shape == y.shape
    assert 0 < found.min() < found.max() <= 1
    assert np.median(found) > 0.15
    assert_allclose([model.familiarity(X[at : at + 1])[0] for at in range(6)], found[:6])
    csmat.save(model, tmp_path / "model")
    assert_array_equal(csmat.load(tmp_path / "model").familiarity(X), found)


ODD = {
    "table": (TABLE, TABLE.assign(age=TABLE["age"].fillna(40) + 70, count=-20)),
    "signals": (SIGNALS, SIGNALS + 4 * np.sin(np.arange(16))),
    "unequal": (SERIES, [x + 4 * np.sin(np.arange(x.shape[1])) for x in SERIES]),
    "colour": (PHOTOS, PHOTOS + np.uint8([0, 100, 100])),
    "record": (
        FORMS["record"],
        FORMS["record"].assign(photo=list(PHOTOS + np.uint8([0, 100, 100]))),
    ),
}


@pytest.mark.parametrize(("usual", "odd"), ODD.values(), ids=ODD)
def test_odd_samples_are_flagged_in_every_form(usual, odd):
    model = MatrixClassifierCV(n_jobs=1).fit(usual, y)
    assert flagged(model, odd) > 0.85
    assert flagged(model, usual) < 0.25


def test_it_needs_a_fit():
    with pytest.raises(NotFittedError):
        MatrixClassifierCV().familiarity(SIGNALS)
