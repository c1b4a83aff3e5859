"""Seeded properties of the default model, in each form of sample.

That copies make it no surer is in search/test_related_samples.py.
"""

import numpy as np
import pandas as pd
import pytest
from crowds import crowd
from numpy.testing import assert_allclose, assert_array_equal

from csmat import MatrixClassifierCV


def as_table(X):
    words = np.array(["low", "mid", "high"])[np.digitize(X[:, 0, -1], [-0.5, 0.5])]
    return pd.DataFrame(X[:, :, :4].reshape(len(X), -1)).add_prefix("x").assign(grade=words)


def as_unequal(X):
    return [x[:, : 12 + at % 5] for at, x in enumerate(X)]


FORMS = {
    "signals": lambda X: X,
    "time-down": lambda X: X.swapaxes(1, 2),
    "table": as_table,
    "colour": lambda X: X.reshape(-1, 3, 4, 4),
    "unequal": as_unequal,
    "record": lambda X: as_table(X).assign(beat=as_unequal(X[:, 1:])),
}
each_form = pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS.values())), ids=FORMS)


def problem(seed):
    return *crowd(120, range(3), seed, 0.5, (3, 16)), crowd(150, range(3), 99, 0.5, (3, 16))[0]


def fit(X, y, weights=None, **params):
    return MatrixClassifierCV(n_jobs=1, **params).fit(X, y, weights)


@each_form
def test_one_wild_value_barely_moves_any_result(seed, form):
    X, y, new = problem(seed)
    dirty, odd, wild = X.copy(), new.copy(), [-9999, 1e12, -3e38][seed % 3]
    dirty[seed, 1, 2] = odd[:, 2, 1] = wild
    clean = fit(form(X), y)
    expected = clean.predict_proba(form(new))
    assert abs(fit(form(dirty), y).predict_proba(form(new)) - expected).mean() < 0.035
    assert abs(clean.predict_proba(form(odd)) - expected).mean() < 0.07


@each_form
@pytest.mark.parametrize("light", ["rows", "class"])
def test_a_weight_near_zero_acts_like_zero(seed, form, light):
    X, y, new = problem(seed)
    kept = np.random.default_rng(seed).random(len(y)) < 0.7 if light == "rows" else y != "b"
    X[~kept] = 5 - 3 * X[~kept]
    tiny = [1e-9, 1e-40, 1e-300][seed % 3]
    nearly, zero = (fit(form(X), y, np.where(kept, 1, weight)) for weight in (tiny, 0))
    assert_allclose(nearly.predict_proba(form(new)), zero.predict_proba(form(new)), atol=1e-9)


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_the_unit_of_the_weights_changes_nothing(factor):
    X, y, new = problem(0)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    scaled, plain = (fit(X, y, weights * unit).predict_proba(new) for unit in (factor, 1))
    assert_allclose(scaled, plain, atol=1e-4)


def test_weighing_a_whole_class_is_changing_its_prior():
    X, y, new = problem(0)
    weighted = fit(X, y, np.where(y == "b", 0.01, 1))
    told = fit(X, y, class_prior={"a": 1, "b": 0.01, "c": 1})
    assert abs(weighted.predict_proba(new) - told.predict_proba(new)).mean() < 0.02


@pytest.mark.parametrize("seed", range(2))
def test_names_of_columns_categories_and_groups_change_nothing(seed):
    X, y, new = problem(seed)
    groups = np.arange(len(y)) // 6

    def renamed(table):
        words = table["grade"].map({"low": "z", "mid": "10", "high": "9"})
        order = np.random.default_rng(seed).permutation(["z", "10", "9"])
        table = table.assign(grade=pd.Categorical(words, order))
        return table.set_axis([f"{99 - at}" for at in range(table.shape[1])], axis=1)

    plain = MatrixClassifierCV().fit(as_table(X), y, groups=groups)
    named = MatrixClassifierCV().fit(renamed(as_table(X)), y, groups=[f"s{-g}" for g in groups])
    assert_allclose(
        named.predict_proba(renamed(as_table(new))), plain.predict_proba(as_table(new)), atol=1e-4
    )


@pytest.mark.parametrize("cut", [list, as_unequal], ids=["equal", "unequal"])
def test_the_order_of_named_channels_changes_nothing(cut):
    X, y, new = problem(0)
    rng = np.random.default_rng(0)
    train, test = ([pd.DataFrame(x.T, columns=list("xyz")) for x in cut(A)] for A in (X, new))

    def shuffled(frames):
        return [frame[rng.permutation(frame.columns)] for frame in frames]

    mixed = fit(train[:1] + shuffled(train[1:]), y)
    assert_array_equal(mixed.predict_proba(shuffled(test)), fit(train, y).predict_proba(test))
