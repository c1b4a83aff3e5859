import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.optimize import linprog

from csmat._solvers.budget import cheapest, solve


def linear_programme(costs, caps):
    """The lowest total cost, with equal rows merged."""
    rows, counts = np.unique(costs, axis=0, return_counts=True)
    n, m = rows.shape
    per_action = sparse.kron(np.ones((1, n)), sparse.eye(m))
    per_row = sparse.kron(sparse.eye(n), np.ones((1, m)))
    return linprog(rows.ravel(), per_action, caps, per_row, counts).fun


def draw_costs(kind, n, m, rng):
    if kind == "ties":
        return rng.integers(3, size=(n, m)).astype(float)
    if kind == "duplicates":
        return rng.normal(size=(7, m))[rng.integers(7, size=n)]
    matrix = rng.uniform(0, 9, (3, m))
    if kind == "flat fees":
        matrix[:, :2] = 0.5, 0.7
    if kind == "forbidden":
        matrix[0, 0] = 1e9
    return rng.dirichlet([1, 1, 1], n) @ matrix


@pytest.mark.parametrize("kind", ["smooth", "ties", "duplicates", "flat fees", "forbidden"])
@pytest.mark.parametrize("all_capped", [False, True])
def test_total_cost_is_that_of_the_linear_programme(kind, all_capped):
    rng = np.random.default_rng(0)
    for n in [1, 2, 3, 5, 9, 20, 50, 50, 200, 200, 1200]:
        m = rng.integers(2, 7)
        costs, caps = draw_costs(kind, n, m, rng), rng.multinomial(n, rng.dirichlet([2] * m))
        if not all_capped:
            caps[rng.integers(1, m) :] = n
        taken = solve(costs, caps)
        assert (np.bincount(taken, minlength=m) <= caps).all()
        total = costs[np.arange(n), taken].sum()
        assert total == pytest.approx(linear_programme(costs, caps), rel=1e-8, abs=1e-8)


def test_large_batch_with_several_caps_is_exact():
    rng = np.random.default_rng(0)
    costs = draw_costs("flat fees", 400, 5, rng)[rng.integers(400, size=60_000)]
    caps = np.array([3000, 9000, 6000, 20_000, 60_000])
    taken = solve(costs, caps)
    assert (np.bincount(taken, minlength=5) <= caps).all()
    assert costs[np.arange(60_000), taken].sum() == pytest.approx(linear_programme(costs, caps))


def test_budget_that_does_not_bind_changes_nothing_even_among_ties():
    costs = draw_costs("ties", 99, 3, np.random.default_rng(0))
    assert_array_equal(cheapest(costs, "abc", {"b": 0.9, "c": 0.8, "a": 1}), costs.argmin(axis=1))


@pytest.mark.parametrize(("share", "count"), [(0.29, 29), (0.299, 29), (0, 0), (1, 100)])
def test_caps_are_rounded_down_and_earlier_rows_win_ties(share, count):
    taken = cheapest(np.tile([0.0, 1], (100, 1)), "ab", {"a": share})
    assert_array_equal(taken, np.arange(100) >= count)


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"a": 0.5, "b": 0.4}, "cannot be met.*only 9 of 10"),
        ({"a": 0, "b": 0}, "cannot be met"),
        ({np.str_("c"): 0.1}, r"names 'c', but the actions are \['a', 'b'\]"),
        ({"a": 10}, r"budget\['a'\] is 10, but must be a share"),
        ({"a": np.float64(-0.1)}, "is -0.1"),
        ({"a": np.nan}, "is nan"),
        ({"a": "10%"}, "is '10%'"),
        (0.1, "must be {action: share}"),
    ],
)
def test_bad_budget_is_named(budget, message):
    with pytest.raises(ValueError, match=message):
        cheapest(np.ones((10, 2)), ["a", "b"], budget)
