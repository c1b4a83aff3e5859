"""What a fitted model knows about deciding: its prices, and how common each class is in use."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.warnings import warn
from .costs import (
    Cost,
    Prices,
    as_finite,
    as_mapping,
    is_labelled,
    model_prices,
    parse,
    parse_sample_cost,
)
from .labels import (
    check_order,
    has_own_order,
    lost_labels,
    recoding_error,
    require,
    warn_of_two_readings,
)
from .state import Arrays, Section, State
from .values import from_json, to_json

IMPOSSIBLE = -1e30
"""The logit of a class that cannot occur: finite, and below any score."""


@dataclass(frozen=True)
class Pricing:
    classes: np.ndarray
    predictable: np.ndarray  # which classes had weight in training
    shares: np.ndarray  # of the classes in use; they sum to one
    shift: np.ndarray  # what Bayes' rule adds to the logits for those shares
    own_order: bool  # whether the labels came with an order other than that of `classes`
    known: Prices | None  # None if y was recoded, so that the cost's keys match no class
    lost_keys: tuple = ()  # those keys

    @staticmethod
    def read(
        cost: Cost, class_prior: Any, classes: np.ndarray, class_sizes: np.ndarray, y: Any = None
    ) -> "Pricing":
        labels, present = classes.tolist(), class_sizes > 0
        own_order = has_own_order(labels, y)
        shares, shift = class_sizes / class_sizes.sum(), np.zeros(len(labels))
        if class_prior is not None:
            shares = _shares(class_prior, labels, present, own_order)
            possible = shares > 0
            ratios = np.log(shares[possible] / class_sizes[possible])
            shift[possible], shift[~possible] = ratios - ratios.mean(), IMPOSSIBLE
        pricing = Pricing(classes, present, shares, shift, own_order, None)
        table = parse(cost, shares)
        if table.true is not None and lost_labels(labels, table.true):
            return replace(pricing, lost_keys=tuple(table.true))
        prices = model_prices(table, labels, present, own_order)
        unpriced = classes[present & (prices.columns < 0)].tolist()
        if unpriced and present.sum() - len(unpriced) > 1:
            warn(
                f"cost has no column for the classes {unpriced}, so predict never returns them. "
                f"Its actions are {prices.actions}."
            )
        return replace(pricing, known=prices)

    @staticmethod
    def from_format_1(classes: np.ndarray, cost: np.ndarray, class_sizes: np.ndarray) -> "Pricing":
        """The shift is zero, because such a file has it in its intercepts."""
        labels, shares = classes.tolist(), class_sizes / class_sizes.sum()
        prices = Prices(cost, labels, np.arange(len(labels)))
        shift = np.zeros(len(labels))
        return Pricing(classes, class_sizes > 0, shares, shift, has_own_order(labels), prices)

    def prices(self, n_samples: int = 0, cost: Cost = None, sample_cost: Any = None) -> Prices:
        """The model's own prices, or those that replace them for a batch of `n_samples`."""
        labels = self.classes.tolist()
        if sample_cost is not None:
            table = parse_sample_cost(sample_cost, n_samples)
        elif cost is not None:
            table = parse(cost, self.shares)
        elif self.known is None:
            raise recoding_error(labels, self.lost_keys, "cost")
        else:
            return self.known
        return model_prices(table, labels, self.predictable, self.own_order)

    def expected_cost(self, proba: np.ndarray, prices: Prices) -> np.ndarray:
        expected, barred = prices.expected(proba), ~prices.open_actions(self.predictable)
        if barred.any():
            expected[:, barred] = 2 * abs(expected).max(axis=1, keepdims=True) - IMPOSSIBLE
        return expected

    def predictions(self, proba: np.ndarray, prices: Prices) -> np.ndarray:
        """The cheapest class, or the likeliest if the prices leave no choice between classes."""
        priced = (self.predictable & (prices.columns >= 0)).nonzero()[0]
        if len(priced) < 2:
            return self.classes[proba.argmax(axis=1)]
        return self.classes[priced[prices.expected(proba)[:, prices.columns[priced]].argmin(1)]]

    def held_out_costs(
        self, proba: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> tuple[float, float]:
        """The mean cost of the cheapest decisions, and that of the best constant decision.

        `proba` includes the shift, and `codes` index `classes`. Each class that is among them
        counts by its share in use. Both figures are NaN if the cost's labels were lost.
        """
        sizes = np.bincount(codes, weights, len(self.classes))
        shares = np.where(sizes > 0, self.shares, 0)
        if self.known is None or not shares.any():
            return np.nan, np.nan
        shares /= shares.sum()
        in_use = weights * (shares / np.where(sizes > 0, sizes, 1))[codes]
        taken = self.expected_cost(proba, self.known).argmin(axis=1)
        constant = self.expected_cost(shares[None], self.known).min()
        return float(in_use @ self.known.matrix[codes, taken]), float(constant)

    def state(self) -> State:
        def names(labels: Any) -> dict:
            arrays: Arrays = {}  # stays empty: no label is an array
            return {"tuple": [to_json(label, arrays) for label in labels]}

        state: State = {
            "predictable": self.predictable,
            "shares": self.shares,
            "shift": self.shift,
            "own_order": self.own_order,
        }
        if self.known is None:
            return state | {"lost_keys": names(self.lost_keys)}
        return state | {
            "cost": self.known.matrix,
            "actions": names(self.known.actions),
            "class_columns": self.known.columns.astype(np.int64),
        }

    @staticmethod
    def restore(section: Section, classes: np.ndarray) -> "Pricing":
        n_classes = len(classes)
        predictable = section.array("predictable", np.bool_, n_classes) != 0
        section.require(predictable.sum() > 1, "predictable", "mark two classes or more")
        shares = section.array("shares", np.float64, n_classes, least=0)
        section.require(shares.any(), "shares", "have a positive entry")
        shift = section.array("shift", np.float64, n_classes)
        own_order = section.field("own_order", bool)
        pricing = Pricing(classes, predictable, shares, shift, own_order, None)
        if "lost_keys" in section.fields:
            return replace(pricing, lost_keys=tuple(_names(section, "lost_keys")))
        actions = _names(section, "actions")
        matrix = section.array("cost", np.float64, n_classes, len(actions))
        columns = section.array("class_columns", np.int64, n_classes, least=-1)
        priced = columns[columns >= 0]
        valid = len(priced) <= len(actions) and (priced == np.arange(len(priced))).all()
        section.require(valid, "class_columns", "number the first actions in order")
        return replace(pricing, known=Prices(matrix, actions, columns))


def _names(section: Section, name: str) -> list:
    names = from_json(section, name)
    valid = isinstance(names, tuple) and _is_name(names)
    section.require(valid and len(set(names)) == len(names) > 1, name, "be distinct labels")
    return list(names)


def _is_name(value: Any) -> bool:
    return all(map(_is_name, value)) if isinstance(value, tuple) else isinstance(value, Hashable)


def _shares(class_prior: ArrayLike, labels: list, present: np.ndarray, own_order: bool) -> Any:
    given = class_prior
    if is_labelled(class_prior):
        by_label = as_mapping(class_prior, "class_prior")
        values = list(by_label.values())
        given = [values[at] for at in require(labels, list(by_label), "class_prior")]
        warn_of_two_readings(labels, list(by_label), "class_prior")
    shares = as_finite(given, "class_prior")
    if shares.shape != present.shape or shares.min() < 0 or not shares[present].any():
        raise ValueError(
            f"class_prior needs a share of at least 0 for each of {labels}, and a positive "
            f"one for some. Give it as {{label: share}}; got {shares.tolist()}."
        )
    if not is_labelled(class_prior):
        check_order(labels, own_order, "class_prior", "{label: share}")
    return shares * present / shares[present].sum()
