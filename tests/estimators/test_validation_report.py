"""`validation_` foretells what new samples give, and `fit` says where it cannot."""

import warnings

import numpy as np
import pytest
from crowds import crowd
from sklearn.metrics import recall_score
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from csmat import MatrixClassifierCV
from csmat.metrics import mean_cost

UNEVEN = [0, 0, 0, 0, 1, 1, 2]
PRICES = {"a": 1, "b": 2, "c": 6}
ACTIONS = {
    name: {"pass": 4 * (name != "a"), "stop": 2 * (name == "a"), "look": 0.5} for name in "abc"
}


@pytest.mark.parametrize(
    ("cost", "constant"),
    [(None, 3 / 7), ("balanced", 2 / 3), (PRICES, 8 / 7), (ACTIONS, 0.5)],
    ids=["plain", "balanced", "prices", "actions"],
)
@pytest.mark.parametrize("n", [700, 2800])
def test_figures_match_those_of_new_samples(cost, constant, n):
    model = MatrixClassifierCV(cost).fit(*crowd(n, UNEVEN, 0, 0.45))
    found, (X, y) = model.validation_, crowd(7000, UNEVEN, 1, 0.45)
    assert found["constant_cost"] == pytest.approx(constant)
    assert found["mean_cost"] == pytest.approx(mean_cost(y, model.decide(X), cost), rel=0.2)
    recalls = dict(zip("abc", recall_score(y, model.predict(X), average=None)))
    assert found["recall"] == pytest.approx(recalls, abs=0.09)


def test_figures_are_for_the_class_prior():
    prior = {"a": 4, "b": 2, "c": 1}
    model = MatrixClassifierCV(PRICES, class_prior=prior).fit(*crowd(900, range(3), 0, 0.45))
    X, y = crowd(7000, UNEVEN, 1, 0.45)
    expected = {"mean_cost": mean_cost(y, model.predict(X), PRICES), "constant_cost": 8 / 7}
    assert {name: model.validation_[name] for name in expected} == pytest.approx(expected, rel=0.2)


def test_noise_promises_no_saving():
    found = MatrixClassifierCV(PRICES).fit(*crowd(350, UNEVEN, 0, gap=0)).validation_
    assert found["mean_cost"] > 0.92 * found["constant_cost"]


def test_a_class_that_lies_mostly_in_one_group_is_named_at_the_callers_line():
    X, y = crowd(180, range(3), 0)
    groups = np.where((y == "b") & (np.arange(180) > 15), -1, np.arange(180) // 6)
    with pytest.warns(UserWarning, match=r"class\(es\) 'b' could hardly be validated") as caught:
        MatrixClassifierCV(kernel="linear").fit(X, y, groups=groups)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("n", "cv", "groups"),
    [
        (6, None, None),
        (120, None, None),
        (120, 2, None),
        (120, None, np.arange(120) // 40),
        (120, None, np.arange(120) % 6),  # two to each class
        (120, TimeSeriesSplit(), None),
        (120, ShuffleSplit(1, test_size=0.2, random_state=0), None),
        (24, LeaveOneOut(), None),
    ],
)
def test_ordinary_data_raises_no_warning(n, cv, groups):
    with warnings.catch_warnings(action="error"):
        MatrixClassifierCV(kernel="linear", cv=cv).fit(*crowd(n, range(3), 0), groups=groups)
