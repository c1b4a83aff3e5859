"""Class labels: reading them from users' containers, and matching them to the keys of a cost."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any
from unicodedata import normalize

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import column_or_1d

from .._runtime.warnings import warn
from .validation import refuse_masked

COUNTED_RANGE = 4096  # whole numbers within so short a range are counted, which beats sorting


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
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def distinct(labels: np.ndarray, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each label's index among them. Objects come in order of meeting."""
    if labels.dtype.kind in "iu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < COUNTED_RANGE and high < 2**62:
            offsets = labels.astype(np.intp) - low
            present = np.bincount(offsets) > 0
            values = (present.nonzero()[0] + low).astype(labels.dtype)
            return values, (present.cumsum(dtype=np.intp) - 1)[offsets]
    if labels.dtype.kind in "OT":
        items = labels.tolist()
        index = {value: code for code, value in enumerate(dict.fromkeys(items))}
        values = np.fromiter(plain(index), object, len(index))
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
    if classes.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold whole numbers or strings.")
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
        label = label.decode(errors="surrogateescape")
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
    if missing and lost_labels(labels, keys):
        raise recoding_error(labels, keys, what)
    if missing:
        raise ValueError(
            f"{what} has no entry for {plain(missing)}; it names {plain(keys)}. "
            "Add the missing labels or correct their spelling."
        )
    return positions


def plain(labels: Iterable[Any]) -> list:
    """Labels as Python's own types, which print without NumPy's wrapping."""
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def may_be_codes(labels: Sequence[Hashable], keys: Sequence[Hashable]) -> bool:
    """Whether `labels` could be positions among the sorted `keys`, as a LabelEncoder gives."""
    return all(type(label) is int and 0 <= label < len(keys) for label in labels)


def lost_labels(labels: Sequence[Hashable], keys: Sequence[Hashable]) -> bool:
    """Whether `labels` look like codes that have replaced the `keys`."""
    return may_be_codes(labels, keys) and -1 in locate(labels, keys)


def recoding_error(labels: Sequence[Hashable], keys: Sequence[Hashable], what: str) -> ValueError:
    missing = [label for label, at in zip(labels, locate(labels, keys)) if at < 0]
    return ValueError(
        f"{what} has no entry for {missing}; it names {plain(keys)}. The labels may have been "
        "recoded as 0 to K - 1, as cross_val_predict and scikit-learn's voting, stacking and "
        f"bagging do. Encode y yourself and name those codes in {what}."
    )


def warn_of_two_readings(labels: Sequence[Any], keys: list, what: str) -> None:
    """The label 2 may be the key "2", or the code of the third key in sorted order, "10"."""
    if not may_be_codes(labels, keys) or len(set(map(type, keys))) > 1:
        return
    decoded = sorted(keys)
    for label, at in zip(labels, locate(labels, keys)):
        if at >= 0 and keys[at] != decoded[label]:
            return warn(
                f"The label {label} is matched to the key {keys[at]!r} of {what}. If y was recoded "
                f"as 0 to K - 1, as cross_val_predict and scikit-learn's ensembles do, it stands "
                f"for {decoded[label]!r} instead. Use the integers 0 to K - 1 both as labels and "
                "as keys."
            )


def has_own_order(classes: list, y: Any = None) -> bool:
    """Whether people would list the sorted `classes` in another order.

    They would if `y` is an ordered categorical, or if the labels are text with numbers in it.
    """
    order = _declared_order(y)
    if order is not None:
        positions = [at for at in locate(classes, order) if at >= 0]
        return positions != sorted(positions)
    if not all(isinstance(label, str | bytes) for label in classes):
        return False
    keys: list = [spelling(label) for label in classes]
    if any(isinstance(key, str) for key in keys):
        keys = [_with_numbers(str(label)) for label in classes]
    return keys != sorted(keys)


def _declared_order(y: Any) -> list | None:
    if y is None or isinstance(y, np.ndarray | list):
        return None
    if getattr(getattr(y, "dtype", None), "ordered", False):
        return y.dtype.categories.tolist()  # narwhals takes no bare Categorical or Index
    if getattr(getattr(y, "type", None), "ordered", False) and hasattr(y, "dictionary"):
        return y.dictionary.to_pylist()  # nor an Arrow array that is not chunked
    column = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        column = column[:, 0]
    if isinstance(column, nw.Series) and nw.is_ordered_categorical(column):
        return column.cat.get_categories().to_list()
    return None


def _with_numbers(text: str) -> list:
    """A key that sorts "grade 2" before "grade 10"."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", text))]


def check_order(classes: list, own_order: bool, what: str, form: str) -> None:
    """Refuse to match an unlabelled `what` to classes that have two plausible orders."""
    if own_order:
        raise ValueError(
            f"{what} has no labels, and the classes sort as {classes}, which is not their own "
            f"order, so its entries could land on the wrong classes. Give it by label, as {form}."
        )
