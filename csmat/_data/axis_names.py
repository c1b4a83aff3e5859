"""Names along the axes of a sample: the channels of a list of DataFrames, or of an xarray."""

from typing import Any

import numpy as np

Names = tuple[str, ...]
AxisNames = tuple[Names | None, ...]
"""An entry for each axis of a sample, or none at all."""


def is_xarray(values: Any) -> bool:
    return hasattr(values, "dims") and hasattr(values, "coords")


def as_names(labels: Any) -> Names | None:
    """A list or an index holds names if any label is text: the others are mere positions."""
    if labels is None or (hasattr(labels, "dtype") and labels.dtype.kind in "iufMm"):
        return None
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    return tuple(map(str, labels)) if any(isinstance(label, str) for label in labels) else None


def channel_order(names: Names | None, expected: Names | None, where: str) -> list[int]:
    """The position among `names` of each expected one."""
    places = {name: at for at, name in enumerate(names or ())}
    if not names or not expected or not sorted(places) == sorted(names) == sorted(expected):
        raise ValueError(
            f"{where} has the channels {list(names or ())}, but {list(expected or ())} are "
            "expected. Give every sample the same distinct names, or pass plain arrays."
        )
    return [places[name] for name in expected]


def axis_names(X: Any) -> AxisNames:
    """The first sample's names. Those of its rows count only if every sample has them."""
    if is_xarray(X):
        return _names_of(X)[1:]
    samples = _named_samples(X)
    names = _names_of(samples[0]) if samples else ()
    # Rows are often times, whose stamps differ from one sample to the next.
    rows = _row_names(samples[0]) if len(names) == 2 else None
    if rows and any(_row_names(sample) != rows for sample in samples):
        names = None, names[1]
    return names if any(names) else ()


def in_order(samples: np.ndarray, X: Any, wanted: AxisNames) -> np.ndarray:
    """The samples stacked from `X`, with their named axes in the wanted order."""
    if len(wanted) != samples.ndim - 1:
        return samples
    if is_xarray(X):
        return _reordered(samples, (None, *_names_of(X)[1:]), (None, *wanted), "X")
    for at, sample in enumerate(_named_samples(X)):
        if (names := _names_of(sample)) != wanted:
            samples[at] = _reordered(samples[at], names, wanted, f"Sample {at} of X")
    return samples


def _reordered(values: np.ndarray, found: AxisNames, wanted: AxisNames, where: str) -> np.ndarray:
    for axis, (names, order) in enumerate(zip(found, wanted)):
        if names and order and names != order:
            values = values.take(channel_order(names, order, where), axis)
    return values


def _named_samples(X: Any) -> list:
    """The items of a sequence whose samples can have names."""
    holds_objects = getattr(X, "ndim", 0) == 1 and X.dtype == object
    if (isinstance(X, list | tuple) or holds_objects) and len(X) and _names_of(next(iter(X))):
        return list(X)
    return []


def _names_of(values: Any) -> AxisNames:
    if is_xarray(values):
        return tuple(as_names(values.indexes.get(dim)) for dim in values.dims)
    if hasattr(values, "iloc"):
        return tuple(map(as_names, values.axes))
    return (None, as_names(values.columns)) if hasattr(values, "columns") else ()


def _row_names(sample: Any) -> set[str]:
    names = _names_of(sample)
    return set(names[0] or ()) if names else set()
