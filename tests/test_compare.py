import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel

from csmat.metrics import compare, mean_cost, sample_costs

REFER = {0: {1: 2, "refer": 1}, 1: {0: 20, "refer": 1}}


def draw(rng, n, share=0.4, misses=(0.2, 0.15), alarms=(0.2, 0.15), luck=1):
    """Labels, and two models' predictions. `luck` scales the second one's error rates."""
    y = (rng.random(n) < share).astype(int)
    rates = np.where(y[:, None], misses, alarms) * np.c_[np.ones(n), luck * np.ones(n)]
    a, b = y ^ (rng.random((n, 2)) < rates).T
    return y, {"a": a, "b": b}


def figures(result):
    return pd.DataFrame(result).set_index("name")


def test_columns_hold_costs_savings_and_differences_from_the_first():
    y, weights = [0, 0, 0, 1], [1, 1, 2, 1]
    entries = {"open": [0] * 4, "model": [0, "refer", 0, 1], "again": [0] * 4}
    table = figures(compare(y, entries, REFER, sample_weight=weights))
    assert table.columns.tolist() == ["mean_cost", "savings", "difference", "low", "high"]
    assert_allclose(table.iloc[:, :3], [[4, -3, 0], [0.2, 0.8, -3.8], [4, -3, 0]])
    assert not table.loc[["open", "again"], ["low", "high"]].any(axis=None)
    assert table.low["model"] < -3.8 < table.high["model"]


@pytest.mark.parametrize("cost", [None, "balanced", [1, 2, 5], {0: 1, 1: 2, 2: 5}])
def test_every_form_of_cost_serves_when_one_entry_predicts_a_further_class(cost):
    y, entries = [0, 0, 1, 1], {"a": [0, 1, 1, 0], "b": [2, 0, 1, 1]}
    expected = [mean_cost(y, taken, cost, labels=[0, 1, 2]) for taken in entries.values()]
    assert_allclose(compare(y, entries, cost)["mean_cost"], expected)


def test_sample_costs_frames_and_units_change_nothing_else():
    y, entries = draw(np.random.default_rng(0), 200)
    expected = figures(compare(y, entries, {0: 1, 1: 5}))
    costs = sample_costs({0: {1: 1}, 1: {0: np.full(200, 5)}}, labels=[1, 0])
    for result in (
        compare(y, entries, sample_cost=costs),
        compare(y, pd.DataFrame(entries), [1, 5], groups=np.arange(200).astype(str)),
        compare(y, pl.DataFrame(entries), [1, 5], sample_weight=np.full(200, 1e-9)),
    ):
        assert_allclose(figures(result), expected)


def test_samples_without_weight_are_no_evidence():
    (y, entries), groups = draw(np.random.default_rng(0), 200), np.arange(200) // 10
    weighted = compare(y, entries, groups=groups, sample_weight=groups < 9)
    fewer = compare(y[:90], {k: v[:90] for k, v in entries.items()}, groups=groups[:90])
    assert_allclose(figures(weighted), figures(fewer))


def test_copies_within_groups_are_no_evidence():
    y, entries = draw(np.random.default_rng(0), 50)
    rows = np.arange(50).repeat(7)
    copied = compare(y[rows], {k: v[rows] for k, v in entries.items()}, [1, 9], groups=rows)
    assert_allclose(figures(copied), figures(compare(y, entries, [1, 9])))


def test_interval_is_the_paired_t_interval_on_plentiful_data():
    y, entries = draw(np.random.default_rng(0), 20_000)
    result = compare(y, entries)
    expected = ttest_rel(1.0 * (entries["b"] != y), 1.0 * (entries["a"] != y)).confidence_interval()
    assert_allclose([result["low"][1], result["high"][1]], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("n_groups", "price", "share", "misses", "most"),
    [
        (None, 3, 0.4, (0.2, 0.15), 0.98),
        (5, 3, 0.4, (0.2, 0.15), 0.98),
        (30, 3, 0.4, (0.2, 0.15), 0.98),
        (None, 100, 0.02, (0.3, 0.1), 0.995),
        (None, 100, 0.02, (0, 0.1), 1),
        (8, 100, 0.02, (0.3, 0.1), 1),
    ],
    ids=["plain", "few groups", "groups", "rare and dear", "often unseen", "rare in few groups"],
)
def test_intervals_cover_the_true_difference(n_groups, price, share, misses, most):
    rng, covered = np.random.default_rng(0), []
    truth = share * price * (misses[1] - misses[0]) + (1 - share) * (0.15 - 0.2)
    groups = n_groups and np.arange(480) % n_groups
    for _ in range(600):
        luck = rng.gamma(4, 1 / 4, n_groups)[groups] if n_groups else 1
        result = compare(*draw(rng, 480, share, misses, luck=luck), [1, price], groups=groups)
        covered.append(result["low"][1] <= truth <= result["high"][1])
    assert 0.93 <= np.mean(covered) <= most


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [0, 1]}, "must be {name: predictions}"),
        ({"predictions": pd.Series([0, 1])}, "must be {name: predictions}"),
        ({"predictions": {}}, "must be {name: predictions}"),
        ({"predictions": {"a": [0, 1], "b": [0]}}, r"predictions\['b'\] has 1"),
        ({"groups": [1]}, "groups has 1"),
        ({"groups": ["x", "x"]}, "at least two groups"),
        ({"groups": ["x", None]}, "groups contains NaN"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"y_true": [0, 1], "predictions": {"a": [0, 1]}} | arguments)
