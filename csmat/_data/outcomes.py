"""True labels beside the actions that were taken, and what each pair costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .costs import Cost, CostTable, parse, parse_sample_cost
from .labels import as_labels, distinct, encode, has_own_order, locate, plain, require
from .validation import check_weights


@dataclass(frozen=True)
class Bill:
    """Sample i would cost ``prices[rows[i], j]`` under action j, and got action ``columns[i]``."""

    prices: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    def paid(self) -> np.ndarray:
        return self.prices[self.rows, self.columns]

    def best_constant(self, weights: np.ndarray) -> float:
        """The lowest mean cost of giving every sample the same action."""
        totals = np.bincount(self.rows, weights, len(self.prices)) @ self.prices
        return float(totals.min() / weights.sum())

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that each sample could cost, among the actions ever taken."""
        possible = self.prices[:, np.unique(self.columns)]
        return possible.min(axis=1)[self.rows], possible.max(axis=1)[self.rows]


def class_order(labels: ArrayLike) -> list:
    order = plain(as_labels(labels, "labels").tolist())
    if len(set(order)) < len(order):
        raise ValueError("labels names a class more than once: list each one once, in order.")
    return order


class Outcomes:
    """True labels and predictions, each as its distinct values and an index per sample."""

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None,
        name: str = "y_pred",
    ) -> None:
        classes, self.true_codes = encode(as_labels(y_true, "y_true"), "y_true")
        actions, self.action_codes = distinct(as_labels(y_pred, name), name)
        if actions.dtype.kind == "f":
            encode(actions, name)  # refuses scores and probabilities
        n = len(self.true_codes)
        if n == 0 or n != len(self.action_codes):
            raise ValueError(
                f"y_true has {n} labels and {name} has {len(self.action_codes)}: "
                "they need the same number, and at least one."
            )
        self.classes, self.actions = classes.tolist(), actions.tolist()
        self.weights = check_weights(sample_weight, n)
        self._y_true = y_true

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

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values / self.weights.sum())

    def costs(self, cost: Cost, labels: Any, sample_cost: ArrayLike | None) -> np.ndarray:
        """The cost of each sample's outcome."""
        return self.bill(cost, labels, sample_cost).paid()

    def bill(
        self, cost: Cost, labels: Any, sample_cost: ArrayLike | None, known: list | None = None
    ) -> Bill:
        """Without `labels`, an unlabelled cost is for the true classes and those `known`.

        By default the predictions are known to be classes, unless the cost has other actions.
        """
        table = explicit_table(cost, sample_cost, len(self.weights))
        if table is None:
            # These price an error by the true class alone, whatever else is predicted.
            errors = parse(cost, np.append(self.class_sizes(), 0)).matrix[:-1]
            columns = np.array(locate(self.actions, self.classes))
            return Bill(errors, self.true_codes, columns[self.action_codes])
        if table.predicted is None:
            rows, columns = self._positions(table, labels, known)
        else:
            rows = np.array(table.rows(self.classes))
            columns = np.array(require(self.actions, table.predicted, table.name))
        rows, columns = rows[self.true_codes], columns[self.action_codes]
        if table.matrix.ndim == 2:
            return Bill(table.matrix, rows, columns)
        samples = np.arange(len(rows))
        return Bill(table.matrix[samples, rows], samples, columns)

    def _positions(self, table: CostTable, labels: Any, known: Any) -> tuple[np.ndarray, ...]:
        """Where the true classes and the predictions are in an unlabelled matrix."""
        n_classes, n_actions = table.matrix.shape[-2:]
        if labels is not None:
            order = class_order(labels)
        else:
            default = [] if table.has_actions else self.actions
            order = self.classes_with(default if known is None else known)
            table.check_order(order, has_own_order(order, self._y_true))
        if len(order) != n_classes:
            raise ValueError(
                f"{table.name} is {n_classes} x {n_actions}, but there are {len(order)} classes: "
                f"{order}. Pass labels= with every class, or give a labelled cost such as "
                "{label: price}."
            )
        names_classes = n_actions > n_classes and all(isinstance(a, str) for a in self.actions)
        columns = list(range(n_actions)) if table.has_actions and not names_classes else order
        return (
            np.array(require(self.classes, order, "labels")),
            np.array(require(self.actions, columns, table.name)),
        )


def explicit_table(cost: Cost, sample_cost: Any, n_samples: int) -> CostTable | None:
    """The prices that apply, unless they are None or "balanced", which depend on the classes."""
    if sample_cost is not None:
        return parse_sample_cost(sample_cost, n_samples)
    return None if cost is None or isinstance(cost, str) else parse(cost, np.ones(0))
