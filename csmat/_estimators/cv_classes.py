"""The classes of a MatrixClassifierCV: those of `y`, and those that `unseen` adds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.costs import as_finite, as_mapping, is_labelled
from .._data.labels import encode, locate
from .._data.pricing import IMPOSSIBLE, Pricing
from .._search.ensemble import Ensemble


@dataclass(frozen=True)
class Classes:
    """Class k of `y` is pricing.classes[places[k]]. The other arrays follow the latter."""

    pricing: Pricing
    places: np.ndarray
    shift: np.ndarray  # what `class_prior` adds to the logits
    unseen: np.ndarray  # the shares that `unseen` gives

    @staticmethod
    def read(model: Any, classes: np.ndarray, sizes: np.ndarray, y: Any) -> "Classes":
        if model.unseen is None:
            pricing = Pricing.read(model.cost, model.class_prior, classes, sizes, y)
            return Classes(pricing, np.arange(len(classes)), pricing.shift, np.zeros(len(classes)))
        names, shares = _unseen(model.unseen)
        known = Pricing.read(None, model.class_prior, classes, sizes, y)
        joined = _joined(classes, names)
        places = np.array(locate(classes.tolist(), joined.tolist()))
        shift, unseen, in_use = np.zeros((3, len(joined)))
        np.add.at(unseen, locate(names, joined.tolist()), shares)
        shift[places], in_use[places] = known.shift, known.shares * (1 - shares.sum())
        pricing = Pricing.read(model.cost, None, joined, in_use + unseen, y)
        return Classes(pricing, places, shift, unseen)

    def spread(self, logits: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Logits for every class and under the prior, given those of some `columns`."""
        full = np.full((*logits.shape[:-1], len(self.shift)), IMPOSSIBLE)
        full[..., columns] = logits - logits.mean(axis=-1, keepdims=True)
        return full + self.shift

    def relabelled(self, ensemble: Ensemble, columns: np.ndarray) -> Ensemble:
        intercepts, shares = self.spread(
            np.array([ensemble.intercepts, ensemble.log_shares]), columns
        )
        return replace(ensemble, columns=columns, intercepts=intercepts, log_shares=shares)


def _unseen(unseen: Any) -> tuple[list, np.ndarray]:
    by_label = as_mapping(unseen, "unseen") if is_labelled(unseen) else {}
    shares = as_finite(list(by_label.values()), "unseen")
    if shares.ndim != 1 or not len(shares) or shares.min() <= 0 or shares.sum() >= 1:
        raise ValueError(
            "unseen must be {label: share}, with shares above 0 that sum to less than 1, such as "
            f'{{"stranger": 0.1}}; got {unseen!r}.'
        )
    return list(by_label), shares


def _joined(classes: np.ndarray, names: list) -> np.ndarray:
    """The sorted classes, with the names that are new."""
    new = [name for name, at in zip(names, locate(names, classes.tolist())) if at < 0]
    if not new:
        return classes
    is_text = isinstance(classes.tolist()[0], str)
    if any(isinstance(name, str) != is_text for name in new):
        kind, example = ("text", '"unseen"') if is_text else ("numbers", -1)
        raise ValueError(
            f"unseen names {new}, but the labels in y are {kind}. Use a label of that type, such "
            f"as {example}, or convert y."
        )
    joined = encode(np.array(classes.tolist() + new), "unseen")[0]
    return joined.astype(object) if classes.dtype == object else joined
