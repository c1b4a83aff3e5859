"""Class labels: reading them from users' containers, and matching them to the keys of a cost."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import column_or_1d

from .validation import refuse_masked


def as_labels(y: ArrayLike, name: str = "y") -> np.ndarray:
    """One label per sample, as a 1-D array."""
    if y is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if issparse(y):
        raise ValueError(f"{name} is sparse, but should be a 1d array with one label per sample.")
    refuse_masked(y, name)
    labels = np.asarray(y)
    if labels.ndim != 1:
        if labels.ndim != 2 or labels.shape[1] != 1:
            raise ValueError(
                f"{name} should be a 1d array with one label per sample, got shape {labels.shape}."
            )
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and set(map(type, y)) != {str}:
        return np.array(y, dtype=object).ravel()  # NumPy has turned a NaN or a number into text
    return labels


def distinct(labels: np.ndarray, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each label's index among them. Objects come in order of meeting."""
    if labels.dtype.kind in "iu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < 4096 and high < 2**62:
            offsets = labels.astype(np.intp) - low
            present = np.bincount(offsets) > 0
            values = (present.nonzero()[0] + low).astype(labels.dtype)
            return values, (present.cumsum(dtype=np.intp) - 1)[offsets]
    if labels.dtype.kind in "OT":
        items = labels.tolist()
        index = {value: code for code, value in enumerate(dict.fromkeys(items))}
        values = np.fromiter(index, object, len(index))
        codes = np.fromiter(map(index.__getitem__, items), np.intp, len(items))
    else:
        values = np.unique(labels)
        codes = values.searchsorted(labels)
    if labels.dtype.kind in "fO" and any(map(is_missing, values.tolist())):
        raise ValueError(f"Input {name} contains NaN or a missing label: drop or label those rows.")
    return values, codes


def encode(labels: np.ndarray, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's index among them."""
    classes, codes = distinct(labels, name)
    if classes.dtype == object:
        items = classes.tolist()
        if all(isinstance(item, Real | np.bool_) for item in items):
            classes = np.array(items)
        elif not all(isinstance(item, str) for item in items):
            kinds = sorted({type(item).__name__ for item in items})
            raise ValueError(
                f"Unknown label type: {name} holds {' and '.join(kinds)}. "
                "Make the labels all numbers or all strings."
            )
        order = classes.argsort()
        classes, codes = classes[order], order.argsort()[codes]
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(
            f"Unknown label type: {name} is continuous or holds infinity. "
            "Labels must be whole numbers or strings."
        )
    if classes.dtype.kind not in "biufUSO":
        raise ValueError(f"Unknown label type: {name} is {classes.dtype}. Use numbers or strings.")
    return classes, codes


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA, whose comparisons give neither True nor False."""
    same = value == value
    return value is None or not (same is True or same is np.True_)


def spelling(label: Hashable) -> Hashable:
    """What a label has in common with the ways a CSV or JSON file may spell it."""
    if isinstance(label, bytes):
        label = label.decode()
    if not isinstance(label, str):
        return label
    text = normalize("NFC", label).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        number = float(text)
        if number == number:
            return number
    return text


def locate(labels: Iterable[Hashable], keys: Sequence[Hashable]) -> list[int]:
    """Each label's position among `keys`, or -1. An equal key wins over another spelling."""
    exact = {key: position for position, key in enumerate(keys)}
    labels = list(labels)
    positions = [exact.get(label, -1) for label in labels]
    if -1 in positions:
        taken = set(positions)
        spelt = {spelling(key): at for key, at in exact.items() if at not in taken}
        positions = [
            spelt.pop(spelling(label), -1) if at < 0 else at for label, at in zip(labels, positions)
        ]
    return positions


def require(labels: Sequence[Hashable], keys: Sequence[Hashable], what: str) -> list[int]:
    """Each label's position among `keys`, all of which must be found."""
    positions = locate(labels, keys)
    missing = [label for label, at in zip(labels, positions) if at < 0]
    if missing:
        raise ValueError(
            f"{what} has no entry for {missing}; it names {list(keys)}. "
            "Add the missing labels or correct their spelling."
        )
    return positions
