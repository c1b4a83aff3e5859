import copy
import pickle

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import _safe_indexing

from csmat import MatrixClassifier
from csmat.metrics import decide, sample_costs, total_cost

PRICES = {"bad": {"good": np.array([5.0, 6, 7, 8])}, "good": {"bad": 1}}
SORTED, REVERSED = sample_costs(PRICES), sample_costs(PRICES, labels=["good", "bad"])


def missed(costs):
    return total_cost(["bad"] * len(costs), ["good"] * len(costs), sample_cost=costs)


@pytest.mark.parametrize(
    ("change", "total"),
    [
        (lambda costs: costs, 26),
        (lambda costs: costs[1:3], 13),
        (lambda costs: costs[[3, 0], :, :], 13),
        (lambda costs: costs[np.arange(4) > 2], 8),
        (lambda costs: _safe_indexing(costs, [0, 1]), 11),
        (lambda costs: np.take(costs, [0, 1], axis=0), 11),
        (lambda costs: np.delete(costs, [0, 1], axis=0), 15),
        (lambda costs: np.concatenate([costs, costs[:1]]), 31),
        (lambda costs: np.where(costs > 6, 6, costs), 23),
        (lambda costs: costs.clip(0, 6), 23),
        (lambda costs: 2 * costs + costs, 78),
        (lambda costs: costs.astype(np.float32), 26),
        (copy.deepcopy, 26),
        (lambda costs: pickle.loads(pickle.dumps(costs, 5)), 26),
    ],
)
def test_labels_survive_whatever_keeps_the_matrices(change, total):
    assert missed(change(REVERSED)) == total


def test_matrices_rearranged_by_hand_are_read_in_sorted_order():
    assert missed(REVERSED[:, ::-1, ::-1]) == missed(REVERSED[:, [1, 0]][:, :, [1, 0]]) == 26


def test_summaries_are_plain():
    assert type(SORTED.sum()) is np.float64
    assert type(SORTED.mean(axis=0)) is type(SORTED[0]) is np.ndarray


def test_costs_with_other_labels_cannot_be_combined():
    with pytest.raises(ValueError, match="different classes or actions"):
        SORTED + REVERSED
    with pytest.raises(ValueError, match="different classes or actions"):
        np.concatenate([SORTED, REVERSED])


def test_labels_reach_workers_through_a_memory_map():
    costs = sample_costs({0: {1: np.full(100, 5)}, 1: {0: 1}}, labels=[1, 0])
    call = delayed(total_cost)([0] * 100, [1] * 100, sample_cost=costs)
    assert Parallel(2, max_nbytes=100)([call]) == [500]


def test_training_matches_costs_by_label_even_if_a_class_is_missing():
    rng = np.random.default_rng(0)
    X, y, stakes = rng.normal(size=(40, 3)), ["bad", "good"] * 20, rng.uniform(1, 9, 40)
    two = {"bad": {"good": stakes}, "good": {"bad": 1}}
    three = {label: row | {"odd": 3} for label, row in two.items()} | {"odd": {"bad": 1, "good": 1}}
    expected = MatrixClassifier().fit(X, y, sample_cost=np.asarray(sample_costs(two))).coef_
    costs = sample_costs(three, labels=["odd", "good", "bad"])
    with pytest.warns(UserWarning, match=r"'odd'.*never predict"):
        assert_allclose(MatrixClassifier().fit(X, y, sample_cost=costs).coef_, expected)


def test_labels_reach_the_chunks_of_a_dask_fit():
    distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), np.array(["bad", "good"] * 20)
    prices = {"bad": {"good": rng.uniform(1, 9, 40)}, "good": {"bad": 1}}
    costs = sample_costs(prices, labels=["good", "bad"])
    local = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.Client(n_workers=1, dashboard_address=None, **local):
        lazy = MatrixClassifier(tol=1e-9).fit(da.from_array(X, (15, 3)), y, sample_cost=costs)
    expected = MatrixClassifier(tol=1e-9).fit(X, y, sample_cost=np.asarray(sample_costs(prices)))
    assert_allclose(lazy.coef_, expected.coef_, atol=1e-4)


def test_actions_need_not_be_classes():
    prices = {"good": {"ship": 0, "scrap": 4}, "bad": {"scrap": 0, "ship": [2, 90, 80]}}
    costs, proba = sample_costs(prices), [[0.5, 0.5]] * 3
    assert costs.shape == (3, 2, 2)
    assert decide(proba, sample_cost=costs).tolist() == ["ship", "scrap", "scrap"]
    rationed = decide(proba, sample_cost=costs, budget={"scrap": 0.4})
    assert_array_equal(rationed, ["ship", "scrap", "ship"])
    assert total_cost(["bad", "good", "bad"], rationed, sample_cost=costs) == 86
