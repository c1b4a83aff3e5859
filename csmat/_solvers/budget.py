"""The cheapest actions for a batch, when some actions may go to only a share of it.

    minimise  sum_i costs[i, taken[i]]  subject to  count(taken == a) <= cap[a]

This is a transportation problem with few destinations. A choice that keeps to the caps is optimal
exactly when no exchange lowers its cost: moving a row from action a to b, one from b to c and so
on, in a cycle or ending at an action with room. Exchanges move large blocks of rows first, and
single rows last.
"""

from collections.abc import Hashable, Sequence
from math import floor
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._data.labels import locate, plain

SHARE_SLACK = 1e-12  # 0.29 * 100 is 28.999999999999996, and must allow 29 rows
ROUNDING = 1e-12  # of the largest gain: a smaller gain may be an artefact, and could go on for ever
SHRINK = 4  # from one size of block to the next: few sizes, and few exchanges at each
REACH = 8  # blocks of rows per pair of actions that a finer search keeps: twice what it should need


def cheapest(
    costs: np.ndarray, actions: Sequence[Hashable], budget: Any, is_open: np.ndarray | None = None
) -> np.ndarray:
    """Each row's column of `costs`, among those that are open, within ``{action: share}``."""
    if budget is None:
        return costs.argmin(axis=1)
    n = len(costs)
    caps = _caps(budget, actions, n)
    usable = (caps > 0 if is_open is None else (caps > 0) & is_open).nonzero()[0]
    if caps[usable].sum() < n:
        raise ValueError(
            f"budget cannot be met: it caps every possible action, and its shares allow only "
            f"{caps[usable].sum()} of {n} samples (each cap is rounded down). Raise a share, or "
            "leave an action out of the budget."
        )
    return usable[solve(costs[:, usable], caps[usable])] if n else np.zeros(0, np.intp)


def _caps(budget: Any, actions: Sequence[Hashable], n: int) -> np.ndarray:
    if not hasattr(budget, "items"):
        raise ValueError(f"budget must be {{action: share}}, got {plain([budget])[0]!r}.")
    keys, shares = plain(budget.keys()), plain(share for _, share in budget.items())
    caps = np.full(len(actions), n)
    for key, share, at in zip(keys, shares, locate(keys, actions)):
        if at < 0:
            raise ValueError(f"budget names {key!r}, but the actions are {list(actions)}.")
        if not isinstance(share, Real) or isinstance(share, bool) or not 0 <= float(share) <= 1:
            raise ValueError(
                f"budget[{key!r}] is {share!r}, but must be a share of the batch from 0 to 1."
            )
        caps[at] = floor(float(share) * n * (1 + SHARE_SLACK))
    return caps


def solve(costs: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The optimal column for each row of `costs`. The caps must add up to at least the rows."""
    n = len(costs)
    capped, free = (caps < n).nonzero()[0], (caps >= n).nonzero()[0]
    if not len(capped):
        return costs.argmin(axis=1)
    by_action, limits = costs.T[capped], caps[capped]
    if len(free):  # together they act as one action, the last
        fallback = free[costs[:, free].argmin(axis=1)]
        by_action = np.vstack([by_action, costs[np.arange(n), fallback]])
        limits = np.append(limits, n)
    taken = np.full(n, len(limits) - 1)
    unconstrained = costs.argmin(axis=1)
    for at, action in enumerate(capped):
        taken[unconstrained == action] = at
    overflowed = _evict(by_action, taken, limits)
    if overflowed > 1:  # one eviction that overfills no other action is already optimal
        room = limits - np.bincount(taken, minlength=len(limits))
        _optimise(by_action, taken, room, max(int(caps[capped].max()) // SHRINK, 1))
    chosen = np.append(capped, -1)[taken]
    return np.where(chosen < 0, fallback, chosen) if len(free) else chosen


def _evict(costs: np.ndarray, taken: np.ndarray, caps: np.ndarray) -> int:
    """Meet the caps, and count the actions that were overfull. `costs` is (actions, n).

    Each such action keeps the rows that would lose most by leaving, and then takes no others.
    """
    is_open = np.ones(len(caps), bool)
    while (excess := np.bincount(taken, minlength=len(caps)) - caps).max() > 0:
        action = excess.argmax()
        is_open[action] = False
        members, others = (taken == action).nonzero()[0], is_open.nonzero()[0]
        elsewhere = costs.take(members, axis=1)[others]
        losses = elsewhere.min(axis=0) - costs[action, members]
        leaving = _smallest(losses, excess[action])
        taken[members[leaving]] = others[elsewhere[:, leaving].argmin(axis=0)]
    return int((~is_open).sum())


def _optimise(costs: np.ndarray, taken: np.ndarray, room: np.ndarray, block: int) -> None:
    """Make `taken` optimal, in place, starting with exchanges of `block` rows."""
    while True:
        _exchange(costs, taken, room, block)
        if block == 1:
            return
        block = max(block // SHRINK, 1)
        if 2 * REACH * block * len(costs) > len(taken):
            continue
        # What is left to gain lies with the rows that are cheapest to move.
        rows = _movable(costs, taken, REACH * block)
        if 2 * len(rows) < len(taken):
            part = taken[rows]
            _optimise(costs.take(rows, axis=1), part, room, block)
            taken[rows] = part
            tolls = np.array([_tolls(costs, taken, action, 1) for action in range(len(costs))])
            if not _best_moves(tolls, room >= 1):
                return


def _exchange(costs: np.ndarray, taken: np.ndarray, room: np.ndarray, block: int) -> None:
    """Make exchanges of `block` rows for as long as one surely lowers the cost."""
    tolls = np.array([_tolls(costs, taken, action, block) for action in range(len(costs))])
    while moves := _best_moves(tolls, room >= block):
        movers = []
        for source, target in moves:
            members = (taken == source).nonzero()[0]
            movers.append(
                members[_smallest(costs[target, members] - costs[source, members], block)]
            )
        for (source, target), rows in zip(moves, movers):
            taken[rows] = target
            room[source] += block
            room[target] -= block
        for action in {action for move in moves for action in move}:
            tolls[action] = _tolls(costs, taken, action, block)


def _best_moves(tolls: np.ndarray, has_room: np.ndarray) -> list[tuple[int, int]]:
    """The (source, target) pairs of the best disjoint exchanges, or none if nothing gains.

    A permutation of the actions is a set of disjoint cycles, so an assignment finds the best. An
    action with room may end a chain: its step in the cycle is free and moves nothing.
    """
    gain = -tolls.min()
    if gain <= 0:
        return []
    ends = has_room[:, None] & (tolls >= 0)
    steps = np.where(ends, 0, tolls) + ROUNDING * gain
    np.fill_diagonal(steps, 0)
    sources, targets = linear_sum_assignment(steps)
    moving = (sources != targets) & ~ends[sources, targets]
    return list(zip(sources[moving].tolist(), targets[moving].tolist()))


def _tolls(costs: np.ndarray, taken: np.ndarray, source: int, block: int) -> np.ndarray:
    """Per target, the most that a row adds among the `block` that are cheapest to move there."""
    members, added = _added_costs(costs, taken, source)
    if len(members) < block:
        return np.full(len(costs), np.inf)
    if block == 1:
        return added.min(axis=1)
    added.partition(block - 1, axis=1)
    return added[:, block - 1]


def _movable(costs: np.ndarray, taken: np.ndarray, count: int) -> np.ndarray:
    """The rows among the `count` cheapest to move between some pair of actions."""
    near = np.zeros(len(taken), bool)
    for source in range(len(costs)):
        members, added = _added_costs(costs, taken, source)
        for target in range(len(costs)):
            if target != source:
                near[members[_smallest(added[target], count)]] = True
    return near.nonzero()[0]


def _added_costs(costs: np.ndarray, taken: np.ndarray, source: int) -> tuple[np.ndarray, ...]:
    """The rows that have the action `source`, and what each other action would add to each."""
    members = (taken == source).nonzero()[0]
    added = costs.take(members, axis=1)
    added -= added[source].copy()
    return members, added


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` smallest values are. Of equal ones, the last are taken."""
    if count >= len(values):
        return np.arange(len(values))
    limit = np.partition(values, count - 1)[count - 1]
    below, equal = (values < limit).nonzero()[0], (values == limit).nonzero()[0]
    return np.concatenate([below, equal[len(below) - count :]])
