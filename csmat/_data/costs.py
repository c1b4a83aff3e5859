"""The one cost parser. Every matrix here is C[true, predicted]."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .labels import is_missing, locate, require
from .validation import refuse_masked

Cost = Any
"""None, "balanced", a sequence, a matrix, a mapping, a mapping of mappings, a Series or a frame."""

_READING = (
    "If it comes from a file, check the sep, decimal, thousands, skiprows and index_col arguments "
    "of pandas.read_csv."
)


@dataclass(frozen=True)
class Prices:
    """A cost lined up with a model's classes. Actions that are classes come first, in order."""

    matrix: np.ndarray  # (K, actions), or (n, K, actions) with one matrix per sample
    actions: list[Hashable]
    columns: np.ndarray  # of each class among the actions, or -1

    @property
    def has_actions(self) -> bool:
        """Whether the actions are anything but the classes."""
        return len(self.actions) != len(self.columns) or bool((self.columns < 0).any())

    def names(self, classes: np.ndarray) -> np.ndarray:
        """The actions as an array in which each keeps its type."""
        if not self.has_actions:
            return classes
        return np.array(self.actions, object if len(set(map(type, self.actions))) > 1 else None)

    def expected(self, proba: np.ndarray) -> np.ndarray:
        """(n, actions)."""
        if self.matrix.ndim == 3:
            return np.einsum("ik,ikj->ij", proba, self.matrix)
        return proba @ self.matrix


@dataclass(frozen=True)
class CostTable:
    """A cost as a matrix. `true` and `predicted` name its rows and columns, if it is labelled."""

    matrix: np.ndarray
    true: list[Hashable] | None = None
    predicted: list[Hashable] | None = None

    def rows(self, classes: Sequence[Hashable]) -> np.ndarray:
        """The rows of `classes`, with every column."""
        if self.true is not None:
            return self.matrix[require(classes, self.true, "cost")]
        if len(self.matrix) != len(classes):
            raise ValueError(
                f"cost has {len(self.matrix)} rows, but there are {len(classes)} classes: "
                f"{list(classes)}. Give it by label, as {{label: price}} or "
                "{true: {predicted: price}}, which may name more classes than the data has."
            )
        return self.matrix

    def for_classes(self, classes: list, own_order: bool = False) -> Prices:
        return Prices(self.matrix, classes, np.arange(len(classes)))


def is_labelled(cost: Cost) -> bool:
    return hasattr(cost, "items")


def parse(cost: Cost, class_sizes: np.ndarray) -> CostTable:
    """Read any form of cost. Only None and "balanced" use the weighted `class_sizes`."""
    if cost is None:
        return CostTable(_from_prices(np.ones(len(class_sizes))))
    if isinstance(cost, str):
        if cost != "balanced":
            raise ValueError(
                f'cost={cost!r} is unknown: the only named cost is "balanced". '
                "Read a file with pandas.read_csv(path, index_col=0) or json.load."
            )
        present = class_sizes > 0
        mean_size = class_sizes.sum() / present.sum()
        return CostTable(_from_prices(mean_size / np.where(present, class_sizes, mean_size)))
    if is_labelled(cost):
        return _labelled(as_mapping(cost))
    matrix = as_finite(cost, "cost")
    if matrix.ndim not in (1, 2) or matrix.shape[-1] < len(matrix):
        raise ValueError(
            f"cost has shape {matrix.shape}. Give one price per class, a matrix "
            "C[true, predicted], or a dict by label; costs per sample go in sample_cost."
        )
    return CostTable(_from_prices(matrix) if matrix.ndim == 1 else matrix)


def as_finite(values: Any, name: str) -> np.ndarray:
    refuse_masked(values, name)
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity: every entry must be finite.")
    return array


def as_mapping(cost: Cost, name: str = "cost") -> dict:
    """A labelled cost as {label: price} or {true: {predicted: price}}."""
    if isinstance(cost, Mapping):
        return {key: dict(row.items()) if is_labelled(row) else row for key, row in cost.items()}
    cost = _without_margins(cost)
    if cost.empty:
        raise ValueError(f"cost is a table with no prices. {_READING}")
    if any(map(is_missing, cost.index)):
        raise ValueError(
            "cost has a row without a label. Label or remove it; for a class named 'NA' or 'None', "
            "pass keep_default_na=False to pandas.read_csv."
        )
    for axis in cost.axes:
        if axis.has_duplicates:
            raise ValueError(f"cost names {axis[axis.duplicated()].tolist()} more than once.")
    if cost.ndim == 1:
        return cost.to_dict()
    if cost.shape[1] == 1:
        return cost.iloc[:, 0].to_dict()
    first = cost.iloc[:, 0].tolist()
    positional = cost.index.tolist() == list(range(len(cost)))
    if cost.shape[1] > len(cost) and positional and -1 not in locate(first, list(cost.columns[1:])):
        raise ValueError(
            f"The first column of cost, {cost.columns[0]!r}, holds the true classes. "
            "Make it the index: pandas.read_csv(path, index_col=0)."
        )
    return cost.to_dict("index")


def _without_margins(table: Any) -> Any:
    """Drop the empty rows and columns that spreadsheets export around a table."""
    table = table.dropna(how="all")
    if table.ndim == 1:
        return table
    # A class's column stays even if empty: without it, a 2 x 2 matrix would read as prices.
    is_class = np.array(locate(table.columns, list(table.index))) >= 0
    return table.loc[:, is_class | table.notna().any().to_numpy(bool)]


def cells(cost: Mapping) -> tuple[list[Hashable], list[list[Any]]]:
    """The columns and the entries of {true: {predicted: entry}}, with the diagonal filled in."""
    true = list(cost)
    if not all(map(is_labelled, cost.values())):
        raise ValueError(
            "cost mixes prices and rows: give every class a price, or every one a row."
        )
    predicted = list(true)
    rows = []
    for own, (label, row) in enumerate(cost.items()):
        entries: dict[int, Any] = {own: 0.0}
        for (key, entry), at in zip(row.items(), locate(row.keys(), predicted)):
            if at < 0:
                at = len(predicted)
                predicted.append(key)
            if np.ndim(entry) > 0 or not (is_missing(entry) or str(entry).strip() == ""):
                entries[at] = entry
        rows.append((label, entries))
    for label, entries in rows:
        absent = [key for at, key in enumerate(predicted) if at not in entries]
        if absent:
            raise ValueError(
                f"cost has no price for true {label!r} predicted as {absent[0]!r}. Its rows, the "
                f"true classes, are {true}, and that row names {list(cost[label].keys())}. Only "
                f"the diagonal may be left out. {_READING}"
            )
    return predicted, [[entries[at] for at in range(len(predicted))] for _, entries in rows]


def _labelled(cost: dict) -> CostTable:
    true = list(cost)
    if not any(map(is_labelled, cost.values())):
        prices = np.array([_price(price, (label,)) for label, price in cost.items()])
        return CostTable(_from_prices(prices), true, true)
    predicted, entries = cells(cost)
    matrix = [
        [_price(entry, (label, key)) for key, entry in zip(predicted, row)]
        for label, row in zip(true, entries)
    ]
    return CostTable(np.array(matrix), true, predicted)


def _price(entry: Any, cell: tuple) -> float:
    try:
        price = float(entry)
    except (TypeError, ValueError):
        price = np.nan
    if not np.isfinite(price):
        raise ValueError(f"cost{list(cell)} is {entry!r}, not a finite number. {_READING}")
    return price


def _from_prices(prices: np.ndarray) -> np.ndarray:
    return prices[:, None] * (1 - np.eye(len(prices)))


def estimator_cost(cost: Cost, classes: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """An estimator's cost as a checked K x K matrix in the order of `classes`."""
    return model_prices(parse(cost, class_sizes), classes.tolist(), class_sizes > 0, False).matrix


def parse_sample_cost(sample_cost: Any, n_samples: int) -> CostTable:
    costs = as_finite(sample_cost, "sample_cost")
    return CostTable(check_sample_cost(costs, n_samples, costs.shape[-1]))


def model_prices(table: CostTable, labels: list, present: np.ndarray, own_order: bool) -> Prices:
    matrix = table.rows(labels)
    if table.predicted is not None:
        columns = require(labels, table.predicted, "cost")
        extra = [key for at, key in enumerate(table.predicted) if at not in columns]
        if extra:
            warnings.warn(
                f"cost names {extra}, which the training labels lack, so the model can never "
                "predict them. For actions that are not classes, use csmat.metrics.decide.",
                stacklevel=3,
            )
        matrix = matrix[:, columns]
    elif matrix.shape[1] != len(labels):
        raise ValueError(
            f"cost has {matrix.shape[1]} columns for {len(labels)} classes. "
            "For actions that are not classes, use csmat.metrics.decide."
        )
    regrets = regret(matrix)
    if regrets.min() < 0:
        true, predicted = np.argwhere(regrets < 0)[0]
        raise ValueError(
            f"cost[{labels[true]!r}, {labels[predicted]!r}] = {matrix[true, predicted]:g} is below "
            f"the cost of the right answer, {matrix[true, true]:g}. An error must cost at least as "
            "much; rows are true classes and columns are predictions."
        )
    if not regrets[present][:, present].any():
        raise ValueError("cost has no positive regret: make at least one error cost more than 0.")
    return Prices(matrix, labels, np.arange(len(labels)))


def regret(matrix: np.ndarray) -> np.ndarray:
    """R[y, j] = C[y, j] - C[y, y]."""
    return matrix - matrix.diagonal()[:, None]


def check_sample_cost(sample_cost: Any, n_samples: int, n_classes: int) -> np.ndarray:
    costs = as_finite(sample_cost, "sample_cost")
    if costs.shape != (n_samples, n_classes, n_classes):
        raise ValueError(
            f"sample_cost has shape {costs.shape}, but {n_samples} samples of {n_classes} classes "
            f"need {(n_samples, n_classes, n_classes)}. csmat.metrics.sample_costs builds it."
        )
    return costs


def sample_regrets(costs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(n, K): each sample's regret for each prediction, with negative ones counted as zero."""
    samples = np.arange(len(codes))
    return np.maximum(costs[samples, codes] - costs[samples, codes, codes][:, None], 0)
