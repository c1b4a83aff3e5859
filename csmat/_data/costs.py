"""The one cost parser. Every matrix here is C[true, action]; an action may be a class or not."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.warnings import warn
from .cost_frames import READING, is_blank, is_frame, read_frame
from .labels import check_order, locate, plain, require, warn_of_two_readings
from .sample_costs import named, names_of
from .validation import refuse_masked

Cost = Any
"""None, "balanced", a sequence, a matrix, a mapping, a mapping of mappings, a Series or a frame."""

_BY_LABEL = {
    "cost": "{label: price} or {true: {predicted: price}}",
    "sample_cost": "csmat.metrics.sample_costs({true: {predicted: prices}})",
}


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
        if set(map(type, self.actions)) in ({str}, {int}, {bool}):
            return np.array(self.actions)
        return np.fromiter(self.actions, object, len(self.actions))

    def expected(self, proba: np.ndarray) -> np.ndarray:
        """(n, actions)."""
        if self.matrix.ndim == 3:
            return np.einsum("ik,ikj->ij", proba, self.matrix)
        return proba @ self.matrix

    def open_actions(self, predictable: np.ndarray) -> np.ndarray:
        """Which actions may be taken: all but the classes that are not `predictable`."""
        barred = self.columns[~predictable]
        is_open = np.ones(len(self.actions), bool)
        is_open[barred[barred >= 0]] = False
        return is_open


@dataclass(frozen=True)
class CostTable:
    """A cost as it was given. `true` and `predicted` name its last two axes, if it is labelled."""

    matrix: np.ndarray
    true: list[Hashable] | None = None
    predicted: list[Hashable] | None = None
    is_positional: bool = False  # an array from the user, who had some order of classes in mind

    @property
    def name(self) -> str:
        return "cost" if self.matrix.ndim == 2 else "sample_cost"

    @property
    def has_actions(self) -> bool:
        if self.true is None:
            return self.matrix.shape[-1] != self.matrix.shape[-2]
        return self.predicted != self.true

    def check_order(self, classes: list, own_order: bool) -> None:
        if self.is_positional:
            check_order(classes, own_order, self.name, _BY_LABEL[self.name])

    def rows(self, classes: Sequence[Hashable]) -> list[int]:
        """Where the `classes` are among the rows."""
        if self.true is not None:
            return require(classes, self.true, self.name)
        if self.matrix.shape[-2] != len(classes):
            raise ValueError(
                f"{self.name} has {self.matrix.shape[-2]} rows, but there are {len(classes)} "
                f"classes: {list(classes)}. Give it by label, as {_BY_LABEL[self.name]}, which may "
                "name more classes than the data has."
            )
        return list(range(len(classes)))

    def absent(self, classes: Sequence[Hashable]) -> list[Hashable]:
        """The columns that are classes of the cost, but not among `classes`."""
        if self.true is None or self.predicted is None:
            return []
        rows, predicted = set(self.rows(classes)), set(self.predicted)
        return [key for at, key in enumerate(self.true) if at not in rows and key in predicted]

    def for_classes(self, classes: list, without: Sequence[Hashable] = ()) -> Prices:
        """The rows of `classes`, and every column but those named in `without`.

        A matrix without labels that is not square has its column numbers for actions. If it is
        wide, the first of them stand for the classes.
        """
        rows = self.rows(classes)
        if self.true is None or self.predicted is None:
            n_actions = self.matrix.shape[-1]
            actions = list(range(n_actions)) if self.has_actions else classes
            columns = np.array(rows) if n_actions >= len(rows) else np.full(len(rows), -1)
            return Prices(self.matrix, actions, columns)
        column_of = {key: at for at, key in enumerate(self.predicted) if key not in without}
        own = np.array([column_of.pop(self.true[row], -1) for row in rows])
        priced = own >= 0
        matrix = self.matrix.take(rows, -2).take([*own[priced], *column_of.values()], -1)
        # Classes take the model's spelling, and come first so that ties break as in predict.
        actions = [label for label, has in zip(classes, priced) if has] + list(column_of)
        return Prices(matrix, actions, np.where(priced, priced.cumsum() - 1, -1))


def is_labelled(cost: Cost) -> bool:
    return hasattr(cost, "items") or is_frame(cost)


def parse(cost: Cost, class_sizes: np.ndarray) -> CostTable:
    """Read any form of cost. Only None and "balanced" use the weighted `class_sizes`."""
    if cost is None:
        return CostTable(_from_prices(np.ones(len(class_sizes))))
    if isinstance(cost, str):
        if cost != "balanced":
            raise ValueError(
                f'cost={str(cost)!r} is unknown: the only named cost is "balanced". '
                "Read a file with pandas.read_csv(path, index_col=0) or json.load."
            )
        present = class_sizes > 0
        mean_size = class_sizes.sum() / present.sum()
        return CostTable(_from_prices(mean_size / np.where(present, class_sizes, mean_size)))
    if is_labelled(cost):
        return _labelled(as_mapping(cost))
    matrix = as_finite(cost, "cost")
    if matrix.ndim not in (1, 2) or (matrix.ndim == 2 and matrix.shape[1] < min(2, len(matrix))):
        raise ValueError(
            f"cost has shape {matrix.shape}. Give one price per class, a matrix "
            "C[true, predicted], or a dict by label; costs per sample go in sample_cost."
        )
    return CostTable(_from_prices(matrix) if matrix.ndim == 1 else matrix.copy(), None, None, True)


def read_sample_cost(sample_cost: Any) -> np.ndarray:
    """Checked numbers that keep their labels."""
    if is_labelled(sample_cost) and np.ndim(sample_cost) != 3:
        raise ValueError("sample_cost must be an array: build it with csmat.metrics.sample_costs.")
    return named(as_finite(sample_cost, "sample_cost"), names_of(sample_cost))


def parse_sample_cost(sample_cost: Any, n_samples: int) -> CostTable:
    costs = read_sample_cost(sample_cost)
    if costs.ndim != 3 or len(costs) != n_samples or costs.shape[2] < min(2, costs.shape[1]):
        raise ValueError(
            f"sample_cost has shape {costs.shape}, but must be ({n_samples}, classes, actions): "
            "one matrix per sample. csmat.metrics.sample_costs builds it."
        )
    if (names := names_of(costs)) is None:
        return CostTable(costs, is_positional=True)
    true, actions = names
    return CostTable(np.asarray(costs), list(true), list(actions))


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
    """A labelled cost as {label: price} or {true: {action: price}}."""
    if not isinstance(cost, Mapping) and is_frame(cost):
        return read_frame(cost, name)
    return {
        key: _plain_keys(row) if _is_row(row) else row for key, row in _plain_keys(cost).items()
    }


def _is_row(entry: Any) -> bool:
    return hasattr(entry, "items")


def _plain_keys(mapping: Any) -> dict:
    return dict(zip(plain(mapping.keys()), (value for _, value in mapping.items())))


def cells(cost: Mapping) -> tuple[list[Hashable], list[list[Any]]]:
    """The columns and the entries of {true: {action: entry}}, with the diagonal filled in.

    Classes come first, spelt as the rows are. Beside other actions, a class is a column only if
    some row names it.
    """
    if not all(map(_is_row, cost.values())):
        raise ValueError(
            "cost mixes prices and rows: give every class a price, or every one a row."
        )
    true, keys = list(cost), list(cost)
    mentioned: set[int] = set()
    rows: list[dict[int, Any]] = []
    for own, row in enumerate(cost.values()):
        rows.append({own: 0.0})
        for (key, entry), at in zip(row.items(), locate(row, keys)):
            if at < 0:
                at = len(keys)
                keys.append(key)
            mentioned.add(at)
            if np.ndim(entry) > 0 or not is_blank(entry):
                rows[-1][at] = entry
    columns = sorted(mentioned) if len(keys) > len(true) else range(len(true))
    _refuse_near_misses(
        [key for at, key in enumerate(true) if at not in columns], keys[len(true) :]
    )
    for label, entries in zip(true, rows):
        if absent := [keys[at] for at in columns if at not in entries]:
            raise ValueError(
                f"cost has no price for true {label!r} predicted as {absent[0]!r}. Its rows, the "
                f"true classes, are {true}, and that row names {list(cost[label])}. Only "
                f"the diagonal may be left out. {READING}"
            )
    return [keys[at] for at in columns], [[entries[at] for at in columns] for entries in rows]


def _refuse_near_misses(unpriced_classes: list, actions: list) -> None:
    """A misspelt class would otherwise pass for an action."""
    folded = {str(label).strip().casefold(): label for label in unpriced_classes}
    for action in actions:
        if (text := str(action).strip().casefold()) in folded:
            raise ValueError(
                f"cost has the true class {folded[text]!r} and the column {action!r}. Spell them "
                "alike, or give the action another name."
            )


def _labelled(cost: dict) -> CostTable:
    true = list(cost)
    if not any(map(_is_row, cost.values())):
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
        raise ValueError(
            f"cost{list(cell)} is {plain([entry])[0]!r}, not a finite number. {READING}"
        )
    return price


def _from_prices(prices: np.ndarray) -> np.ndarray:
    return prices[:, None] * (1 - np.eye(len(prices)))


def model_prices(table: CostTable, labels: list, present: np.ndarray, own_order: bool) -> Prices:
    """The prices that a model with probabilities decides by. `present` classes have weight."""
    prices = _for_model(table, labels, own_order)
    if prices.matrix.ndim == 2:
        if not prices.has_actions:
            _refuse_negative_regret(prices.matrix, labels)
        _require_a_choice(prices.matrix[present][:, prices.open_actions(present)])
    return prices


def estimator_cost(
    cost: Cost, classes: np.ndarray, class_sizes: np.ndarray, own_order: bool = False
) -> np.ndarray:
    """The K x K matrix that a linear estimator trains with, in the order of `classes`."""
    labels, present = classes.tolist(), class_sizes > 0
    matrix = _class_columns(parse(cost, class_sizes), labels, own_order)
    _refuse_negative_regret(matrix, labels)
    _require_a_choice(matrix[present][:, present])
    return matrix


def check_sample_cost(
    sample_cost: Any, n_samples: int, classes: np.ndarray, own_order: bool = False
) -> np.ndarray:
    """The (n, K, K) matrices that a linear estimator trains with, in the order of `classes`."""
    return _class_columns(parse_sample_cost(sample_cost, n_samples), classes.tolist(), own_order)


def _for_model(table: CostTable, labels: list, own_order: bool) -> Prices:
    """Without the classes that training lacks."""
    absent = table.absent(labels)
    prices = table.for_classes(labels, absent)
    table.check_order(labels, own_order)
    if table.true is not None:
        warn_of_two_readings(labels, table.true, table.name)
    if absent:
        warn(
            f"{table.name} names {absent}, which the training labels lack, so the model can never "
            "predict them."
        )
    return prices


def _class_columns(table: CostTable, labels: list, own_order: bool) -> np.ndarray:
    prices = _for_model(table, labels, own_order)
    if not prices.has_actions:
        return prices.matrix
    advice = "For actions that are not classes, use MatrixClassifierCV and its method decide."
    if table.true is None:
        raise ValueError(
            f"{table.name} has {len(prices.actions)} columns for {len(labels)} classes. {advice}"
        )
    if unpriced := [label for label, at in zip(labels, prices.columns) if at < 0]:
        raise ValueError(
            f"{table.name} has no column for the classes {unpriced}; it has {prices.actions}. "
            f"{advice}"
        )
    others = prices.actions[len(labels) :]
    warn(f"{table.name} names {others}, which this model can never predict. {advice}")
    return prices.matrix[..., : len(labels)]


def _refuse_negative_regret(matrix: np.ndarray, labels: list) -> None:
    regrets = regret(matrix)
    if regrets.min() < 0:
        true, predicted = np.argwhere(regrets < 0)[0]
        raise ValueError(
            f"cost[{labels[true]!r}, {labels[predicted]!r}] = {matrix[true, predicted]:g} is below "
            f"the cost of the right answer, {matrix[true, true]:g}. An error must cost at least as "
            "much; rows are true classes and columns are predictions."
        )


def _require_a_choice(matrix: np.ndarray) -> None:
    if not (matrix != matrix[:, :1]).any():
        raise ValueError("cost has no positive regret: make at least one error cost more than 0.")


def regret(matrix: np.ndarray) -> np.ndarray:
    """R[y, j] = C[y, j] - C[y, y]."""
    return matrix - matrix.diagonal()[:, None]


def sample_regrets(costs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(n, K): each sample's regret for each prediction, with negative ones counted as zero."""
    samples = np.arange(len(codes))
    return np.maximum(costs[samples, codes] - costs[samples, codes, codes][:, None], 0)
