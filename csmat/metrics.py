"""Measures of cost, and the cheapest decision. Every cost matrix is ``C[true, predicted]``."""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from ._data import costs as _costs
from ._data.costs import Cost
from ._data.labels import as_labels, distinct, encode, locate, require, spelling
from ._data.validation import check_weights

__all__ = ["cost_scorer", "decide", "gmean", "mean_cost", "sample_costs", "total_cost"]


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
        column indices for an array with more columns than rows.
    cost : optional
        Any form that the estimators take, with any finite entries. By default an error costs 1.
    labels : array-like, optional
        The classes in the order of an unlabelled cost. By default, the sorted labels of
        `y_true` and `y_pred`.
    sample_weight : array-like of shape (n,), optional
        How many times each sample counts.
    sample_cost : array-like of shape (n, K, K), optional
        One cost matrix per sample, which replaces `cost`.

    Examples
    --------
    >>> total_cost(["in", "out", "out"], ["out", "in", "out"], {"in": 2, "out": 20})
    22.0
    """
    outcomes = _Outcomes(y_true, y_pred, sample_weight)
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
    return _Outcomes(y_true, y_pred, sample_weight).mean_cost(cost, labels, sample_cost)


def gmean(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The geometric mean of the recalls of the classes in `y_true`.

    Examples
    --------
    >>> gmean([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])
    0.5
    """
    outcomes = _Outcomes(y_true, y_pred, sample_weight)
    recalls = outcomes.recalls()[outcomes.class_sizes() > 0]
    return float(np.exp(np.log(recalls).mean())) if recalls.all() else 0.0


def decide(proba: ArrayLike, cost: Cost, *, labels: ArrayLike | None = None) -> np.ndarray:
    """The action of lowest expected cost for each row of probabilities.

    Parameters
    ----------
    proba : array-like of shape (n, K)
        Class probabilities from any model.
    cost
        ``C[true, predicted]`` in any form but ``"balanced"``. Extra columns are further actions.
    labels : array-like of shape (K,), optional
        The classes of the columns of `proba`: the model's ``classes_``. By default, the columns
        of a data frame, or else the sorted rows of a labelled cost.

    Returns
    -------
    ndarray of shape (n,)
        Names, for a labelled cost. For an array, column indices, or the `labels` if they are
        given and there are no extra columns.

    Examples
    --------
    >>> cost = {"in": {"out": 2, "refer": 1}, "out": {"in": 20, "refer": 1}}
    >>> decide([[0.99, 0.01], [0.8, 0.2], [0.1, 0.9]], cost).tolist()
    ['in', 'refer', 'out']
    """
    probabilities = _costs.as_finite(proba, "proba")
    if probabilities.ndim != 2 or (probabilities < 0).any():
        raise ValueError("proba must be (n, K) with no negative entry, as from predict_proba.")
    if isinstance(cost, str):
        raise ValueError(f"decide needs explicit prices, not cost={cost!r}.")
    n_classes = probabilities.shape[1]
    table = _costs.parse(cost, np.ones(n_classes))
    if labels is not None:
        classes = _class_order(labels)
    elif table.true is not None:
        classes = list(proba.columns) if hasattr(proba, "columns") else _sorted_keys(table.true)
    else:
        classes = list(range(n_classes))
    if len(classes) != n_classes:
        raise ValueError(
            f"proba has {n_classes} columns, but the classes are {classes}. "
            "Pass labels=model.classes_."
        )
    matrix = table.rows(classes)
    if table.predicted is None:
        actions = classes if matrix.shape[1] == n_classes else list(range(matrix.shape[1]))
    else:
        # Classes come first and in their own spelling, so ties break as in predict.
        columns = require(classes, table.predicted, "cost")
        others = [at for at in range(matrix.shape[1]) if at not in columns]
        matrix = matrix[:, columns + others]
        actions = classes + [table.predicted[at] for at in others]
    mixed = len({isinstance(action, str) for action in actions}) > 1
    return np.array(actions, object if mixed else None)[(probabilities @ matrix).argmin(axis=1)]


def sample_costs(cost: Mapping, *, labels: ArrayLike | None = None) -> np.ndarray:
    """Build a ``sample_cost`` of shape (n, K, K) from ``{true: {predicted: price}}``.

    A price is a number, or an array with one number per sample. A missing diagonal is 0. Classes
    come in sorted order, or in that of `labels`.

    Examples
    --------
    >>> sample_costs({"fraud": {"legit": [80, 3], "fraud": 5}, "legit": {"fraud": 5}})[0].tolist()
    [[5.0, 80.0], [5.0, 0.0]]
    """
    mapping = _costs.as_mapping(cost) if _costs.is_labelled(cost) else {}
    if not any(map(_costs.is_labelled, mapping.values())):
        raise ValueError("sample_costs needs a row for each class: {true: {predicted: price}}.")
    predicted, entries = _costs.cells(mapping)
    true = list(mapping)
    classes = _sorted_keys(true) if labels is None else _class_order(labels)
    order = require(classes, true, "cost")
    columns = order + list(range(len(true), len(predicted)))
    prices = [_costs.as_finite(entries[row][at], "cost") for row in order for at in columns]
    shapes = {price.shape for price in prices} - {()}
    if len(shapes) != 1 or len(next(iter(shapes))) != 1:
        raise ValueError(
            "Prices must be numbers or 1-D arrays of one length, and at least one must be an "
            f"array; the arrays have shapes {sorted(shapes)}."
        )
    return np.stack(np.broadcast_arrays(*prices), axis=1).reshape(-1, len(order), len(columns))


def cost_scorer(cost: Cost = None) -> "_CostScorer":
    """A scorer for ``scoring=``: minus the mean of ``C[true, predicted]``.

    Its classes are those of `y_true` and of the estimator. Under metadata routing it requests
    ``sample_weight`` and ``sample_cost``, and hands the latter to a ``predict`` that takes it.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0], [0], [0], [0]], [0, 0, 0, 1]
    >>> cost_scorer({0: 1, 1: 10})(DummyClassifier().fit(X, y), X, y)
    -2.5
    """
    return _CostScorer(cost)


class _CostScorer:
    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self.requests: dict[str, Any] = {"sample_weight": True, "sample_cost": True}

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> float:
        passed = sample_cost is not None and _predicts_with_sample_cost(estimator)
        y_pred = estimator.predict(X, sample_cost=sample_cost) if passed else estimator.predict(X)
        outcomes = _Outcomes(y_true, y_pred, sample_weight)
        labels = outcomes.classes_with(np.asarray(estimator.classes_).tolist())
        return -outcomes.mean_cost(self.cost, labels, sample_cost)

    def __repr__(self) -> str:
        return f"cost_scorer({self.cost!r})"

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change the metadata that is requested, as for scikit-learn's own scorers."""
        self.requests.update(requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name, alias in self.requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        # A search with several metrics asks each scorer this when routing is off.
        return True


def _predicts_with_sample_cost(estimator: Any) -> bool:
    parameters = signature(estimator.predict).parameters
    if "sample_cost" in parameters:
        return True
    return (
        any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
        and get_config()["enable_metadata_routing"]
        and bool(get_routing_for_object(estimator).consumes("predict", ["sample_cost"]))
    )


def _class_order(labels: ArrayLike) -> list:
    order = as_labels(labels, "labels").tolist()
    if len(set(order)) < len(order):
        raise ValueError("labels names a class more than once: list each one once, in order.")
    return order


def _sorted_keys(keys: list) -> list:
    """A cost's keys in the order of a model's classes, where the keys alone can tell it."""
    ordered = encode(as_labels(keys, "cost"), "cost")[0].tolist()
    numbers: list = [spelling(key) for key in ordered]
    if not any(isinstance(number, str) for number in numbers) and numbers != sorted(numbers):
        raise ValueError(
            f"The keys {ordered} sort differently as text and as numbers. Pass labels= to say "
            "which order the model uses."
        )
    return ordered


class _Outcomes:
    """True labels and predictions, each as its distinct values and an index per sample."""

    def __init__(self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None):
        classes, self.true_codes = encode(as_labels(y_true, "y_true"), "y_true")
        actions, self.action_codes = distinct(as_labels(y_pred, "y_pred"), "y_pred")
        if actions.dtype.kind == "f":
            encode(actions, "y_pred")  # refuses scores and probabilities
        n = len(self.true_codes)
        if n == 0 or n != len(self.action_codes):
            raise ValueError(
                f"y_true has {n} labels and y_pred has {len(self.action_codes)}: "
                "they need the same number, and at least one."
            )
        self.classes, self.actions = classes.tolist(), actions.tolist()
        self.weights = check_weights(sample_weight, n)

    def classes_with(self, others: list) -> list:
        """The true classes and the `others`, in sorted order."""
        unseen = [other for other, at in zip(others, locate(others, self.classes)) if at < 0]
        union = np.array(self.classes + unseen, dtype=object)
        return encode(union, "y_true with y_pred")[0].tolist()

    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.true_codes, self.weights)

    def recalls(self) -> np.ndarray:
        """Per true class; zero for one without weight."""
        right = np.array(locate(self.actions, self.classes))[self.action_codes] == self.true_codes
        sizes = self.class_sizes()
        return np.bincount(self.true_codes, self.weights * right) / np.where(sizes > 0, sizes, 1)

    def mean_cost(self, cost: Cost, labels: Any, sample_cost: ArrayLike | None) -> float:
        return float(self.weights @ self.costs(cost, labels, sample_cost) / self.weights.sum())

    def costs(self, cost: Cost, labels: Any, sample_cost: ArrayLike | None) -> np.ndarray:
        """The cost of each sample's outcome."""
        if sample_cost is not None:
            costs = _costs.as_finite(sample_cost, "sample_cost")
            if costs.ndim != 3 or len(costs) != len(self.weights):
                raise ValueError(
                    f"sample_cost has shape {costs.shape}, but must be "
                    f"({len(self.weights)}, K, K): one matrix per sample."
                )
            rows, columns = self._positions(costs.shape[1:], labels, "sample_cost")
            return costs[np.arange(len(costs)), rows[self.true_codes], columns[self.action_codes]]
        if cost is None or isinstance(cost, str):
            # These price an error by the true class alone, whatever else is predicted.
            errors = _costs.parse(cost, np.append(self.class_sizes(), 0)).matrix[:-1]
            matrix = errors[:, locate(self.actions, self.classes)]
        else:
            table = _costs.parse(cost, np.ones(0))
            if table.predicted is None:
                matrix = table.matrix[np.ix_(*self._positions(table.matrix.shape, labels, "cost"))]
            else:
                matrix = table.rows(self.classes)[:, require(self.actions, table.predicted, "cost")]
        return matrix[self.true_codes, self.action_codes]

    def _positions(self, shape: tuple, labels: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Where the true classes and the predictions are in an unlabelled matrix."""
        has_actions = shape[1] > shape[0]
        if labels is not None:
            order = _class_order(labels)
        else:
            order = self.classes if has_actions else self.classes_with(self.actions)
        if len(order) != shape[0] or shape[1] < shape[0]:
            raise ValueError(
                f"{name} is {shape[0]} x {shape[1]}, but there are {len(order)} classes: {order}. "
                "Pass labels= with every class, or give a labelled cost such as {label: price}."
            )
        columns = list(range(shape[1])) if has_actions else order
        return (
            np.array(require(self.classes, order, "labels")),
            np.array(require(self.actions, columns, name)),
        )
