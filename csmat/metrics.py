"""Measures of cost, and the cheapest decision. Every cost matrix is ``C[true, predicted]``."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from ._data import costs as _costs
from ._data.costs import Cost
from ._data.labels import as_labels, distinct, encode, has_own_order, locate, plain, spelling
from ._data.outcomes import Outcomes, class_order, explicit_table
from ._data.sample_costs import named
from ._estimators.scorer import CostScorer
from ._solvers.budget import cheapest
from ._solvers.paired import interval

__all__ = ["compare", "cost_scorer", "decide", "gmean", "mean_cost", "sample_costs", "total_cost"]


def total_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    cost: Cost = None,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sample_cost: ArrayLike | None = None,
) -> float:
    """The weighted sum of ``C[true, predicted]`` over the samples.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_pred : array-like of shape (n,)
        Predicted labels, or actions from `decide`: their names for a labelled cost, and their
        column indices for an array that is not square.
    cost : optional
        Any form that the estimators take, with any finite entries. By default an error costs 1.
    labels : array-like, optional
        The classes in the order of an unlabelled cost. By default, the sorted labels of
        `y_true` and `y_pred`.
    sample_weight : array-like of shape (n,), optional
        How many times each sample counts.
    sample_cost : array-like of shape (n, K, actions), optional
        One cost matrix per sample, which replaces `cost`.

    Examples
    --------
    >>> total_cost(["in", "out", "out"], ["out", "in", "out"], {"in": 2, "out": 20})
    22.0
    """
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    return float(outcomes.weights @ outcomes.costs(cost, labels, sample_cost))


def mean_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    cost: Cost = None,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sample_cost: ArrayLike | None = None,
) -> float:
    """`total_cost` divided by the total weight, with the same parameters.

    Examples
    --------
    >>> mean_cost([0, 1], [1, 1], [[0, 5], [1, 0]])  # C[true, predicted]
    2.5
    """
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    return outcomes.mean(outcomes.costs(cost, labels, sample_cost))


def gmean(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The geometric mean of the recalls of the classes in `y_true`.

    Examples
    --------
    >>> gmean([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])
    0.5
    """
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    recalls = outcomes.recalls()[outcomes.class_sizes() > 0]
    return float(np.exp(np.log(recalls).mean())) if recalls.all() else 0.0


def compare(
    y_true: ArrayLike,
    predictions: Mapping[Any, ArrayLike],
    cost: Cost = None,
    *,
    groups: ArrayLike | None = None,
    sample_cost: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> dict[str, Any]:
    """What several sets of decisions cost on the same samples, and whether they really differ.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    predictions : dict or data frame
        ``{name: labels or actions}``. The first entry is the baseline.
    cost, sample_cost : optional
        As in `total_cost`.
    groups : array-like of shape (n,), optional
        Samples of one group, such as one subject's trials, are resampled together.
    sample_weight : array-like of shape (n,), optional
        The samples' relative importance. A weight of two is not twice the evidence.

    Returns
    -------
    dict
        Columns for a DataFrame: ``name``, ``mean_cost``, ``savings`` (the share saved of what the
        best constant decision costs, or NaN if that is free), ``difference`` (the mean cost minus
        the baseline's), and ``low`` and ``high``, the ends of its 95% interval.

    Examples
    --------
    >>> y = [0] * 80 + [1] * 20
    >>> result = compare(y, {"never": [0] * 100, "model": [0] * 70 + [1] * 30}, {0: 1, 1: 3})
    >>> result["savings"].round(2).tolist(), bool(result["high"][1] < 0)
    ([0.0, 0.83], True)
    """
    each = {
        name: Outcomes(y_true, taken, sample_weight, f"predictions[{name!r}]")
        for name, taken in _named_predictions(predictions).items()
    }
    first = next(iter(each.values()))
    weights, units = first.weights, _units(groups, first.weights)
    table = explicit_table(cost, sample_cost, len(weights))
    predicted = list(dict.fromkeys(action for one in each.values() for action in one.actions))
    known = [] if table is None or table.has_actions else predicted
    bills = [outcomes.bill(cost, None, sample_cost, known) for outcomes in each.values()]
    baseline, (least, most) = bills[0].paid(), bills[0].extremes()
    ends = np.zeros((len(bills), 2))
    for at, bill in enumerate(bills):
        if (bill.columns != bills[0].columns).any():
            lowest, highest = bill.extremes()
            bounds = lowest - most, highest - least
            ends[at] = interval(bill.paid() - baseline, bounds, weights, units)
    means = np.array([first.mean(bill.paid()) for bill in bills])
    constant = bills[0].best_constant(weights)
    return {
        "name": list(each),
        "mean_cost": means,
        "savings": (constant - means) / (abs(constant) or np.nan),
        "difference": means - means[0],
        "low": ends[:, 0],
        "high": ends[:, 1],
    }


def decide(
    proba: ArrayLike,
    cost: Cost = None,
    *,
    labels: ArrayLike | None = None,
    sample_cost: ArrayLike | None = None,
    budget: Mapping[Any, float] | None = None,
) -> np.ndarray:
    """The action of lowest expected cost for each row of probabilities.

    Parameters
    ----------
    proba : array-like of shape (n, K)
        Class probabilities from any model.
    cost : optional
        ``C[true, action]`` in any form but ``"balanced"``. Its columns may be any actions. By
        default the likeliest class is taken.
    labels : array-like of shape (K,), optional
        The classes of the columns of `proba`: the model's ``classes_``. By default, the columns
        of a data frame, or else the sorted rows of a labelled cost.
    sample_cost : array-like of shape (n, K, actions), optional
        One cost matrix per row, which replaces `cost`.
    budget : dict, optional
        ``{action: share}``: the most of these rows that may get each action, rounded down. The
        result has the lowest total expected cost within those caps.

    Returns
    -------
    ndarray of shape (n,)
        Names, for a labelled cost. For an array, column indices, or the `labels` if they are
        given and it is square.

    Examples
    --------
    >>> cost = {"in": {"out": 2, "refer": 1}, "out": {"in": 20, "refer": 1}}
    >>> decide([[0.99, 0.01], [0.8, 0.2], [0.1, 0.9]], cost).tolist()
    ['in', 'refer', 'out']
    >>> decide([[0.93, 0.07], [0.8, 0.2]], cost, budget={"refer": 0.5}).tolist()
    ['in', 'refer']
    """
    probabilities = _costs.as_finite(proba, "proba")
    if probabilities.ndim != 2 or (probabilities < 0).any():
        raise ValueError("proba must be (n, K) with no negative entry, as from predict_proba.")
    if isinstance(cost, str) and sample_cost is None:
        raise ValueError(f"decide needs explicit prices, not cost={str(cost)!r}.")
    n_rows, n_classes = probabilities.shape
    table = explicit_table(cost, sample_cost, n_rows) or _costs.parse(None, np.ones(n_classes))
    classes, columns = _classes_of(proba, labels, table, n_classes)
    if len(classes) != n_classes:
        raise ValueError(
            f"proba has {n_classes} columns, but the classes are {classes}. "
            "Pass labels=model.classes_."
        )
    prices = table.for_classes(classes)
    taken = cheapest(prices.expected(probabilities[:, columns]), prices.actions, budget)
    return prices.names(as_labels(classes))[taken]


def sample_costs(cost: Mapping, *, labels: ArrayLike | None = None) -> np.ndarray:
    """Build a ``sample_cost`` of shape (n, K, actions) from ``{true: {action: price}}``.

    A price is a number, or an array with one number per sample. A missing diagonal is 0. Classes
    come in sorted order, or in that of `labels`, and before other actions. The array remembers
    their names through row selection, arithmetic and pickling, so csmat matches it by label.

    Examples
    --------
    >>> sample_costs({"fraud": {"legit": [80, 3], "fraud": 5}, "legit": {"fraud": 5}})[0].tolist()
    [[5.0, 80.0], [5.0, 0.0]]
    """
    mapping = _costs.as_mapping(cost) if _costs.is_labelled(cost) else {}
    if not any(isinstance(row, dict) for row in mapping.values()):
        raise ValueError("sample_costs needs a row for each class: {true: {predicted: price}}.")
    true, (predicted, entries) = list(mapping), _costs.cells(mapping)
    prices = [_costs.as_finite(entry, "cost") for row in entries for entry in row]
    shapes = {price.shape for price in prices} - {()}
    if len(shapes) != 1 or len(next(iter(shapes))) != 1:
        raise ValueError(
            "Prices must be numbers or 1-D arrays of one length, and at least one must be an "
            f"array; the arrays have shapes {sorted(shapes)}."
        )
    matrices = np.stack(np.broadcast_arrays(*prices), axis=1).reshape(-1, len(true), len(predicted))
    classes = _sorted(true) if labels is None else class_order(labels)
    ordered = _costs.CostTable(matrices, true, predicted).for_classes(classes)
    return named(ordered.matrix, (tuple(classes), tuple(ordered.actions)))


def cost_scorer(cost: Cost = None) -> CostScorer:
    """A scorer for ``scoring=``: minus the mean of ``C[true, predicted]``.

    Its classes are those of `y_true` and of the estimator. Under metadata routing it requests
    ``sample_weight`` and ``sample_cost``, and hands the latter to a ``predict`` that takes it,
    also inside pipelines and searches.

    Where the cost has actions other than the classes, it scores the model's own ``decide``, or
    for a model without those actions the cheapest ones under its probabilities.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0], [0], [0], [0]], [0, 0, 0, 1]
    >>> cost_scorer({0: 1, 1: 10})(DummyClassifier().fit(X, y), X, y)
    -2.5
    """
    return CostScorer(cost)


def _named_predictions(predictions: Any) -> dict:
    if not hasattr(predictions, "items") and nw.dependencies.is_into_dataframe(predictions):
        predictions = nw.from_native(predictions).to_dict(as_series=False)
    pairs = list(predictions.items()) if hasattr(predictions, "items") else []
    if not pairs or any(np.isscalar(taken) for _, taken in pairs):
        raise ValueError("predictions must be {name: predictions}, with the baseline first.")
    return dict(zip(plain(name for name, _ in pairs), (taken for _, taken in pairs)))


def _units(groups: ArrayLike | None, weights: np.ndarray) -> np.ndarray:
    """The code of the independent unit that each sample belongs to."""
    n = len(weights)
    units = np.arange(n) if groups is None else distinct(as_labels(groups, "groups"), "groups")[1]
    if len(units) != n:
        raise ValueError(f"y_true has {n} labels and groups has {len(units)}: give one per sample.")
    sizes = np.bincount(units, weights)
    if sizes.max() == sizes.sum():
        what = "samples" if groups is None else "groups"
        raise ValueError(f"An interval needs at least two {what} with weight, but there is one.")
    return units


def _classes_of(proba: Any, labels: Any, table: _costs.CostTable, n: int) -> tuple[list, Any]:
    """The classes to decide among, and their columns in `proba`."""
    frame = nw.from_native(proba, eager_only=True, pass_through=True)
    headers = plain(frame.columns) if isinstance(frame, nw.DataFrame) else None
    if labels is not None:
        classes = class_order(labels)
        columns = locate(classes, headers or [])
        return classes, slice(None) if -1 in columns or headers == list(range(n)) else columns
    if headers is not None and not table.is_positional:
        return headers, slice(None)
    if table.true is None:
        if headers and headers != _sorted(headers):
            table.check_order(_sorted(headers), own_order=True)
        return list(range(n)), slice(None)
    classes = _sorted(table.true)
    numeric = not any(isinstance(spelling(label), str) for label in classes)
    if numeric and has_own_order(classes):
        raise ValueError(
            f"The keys {classes} sort differently as text and as numbers. Pass labels= to say "
            "which order the model uses."
        )
    return classes, slice(None)


def _sorted(keys: list) -> list:
    return encode(as_labels(keys, "cost"), "cost")[0].tolist()
