"""Checks of what users hand in. Code below the estimators trusts its inputs."""

from math import inf, isqrt
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .axis_names import AxisNames, axis_names, in_order

_FOR_TABLES = "Use MatrixClassifierCV, which takes text, categories and columns of arrays."


def matrix_shapes(d: int) -> list[tuple[int, int]]:
    """Every ``(d1, d2)`` with ``d1 * d2 == d``, by rising ``d1``: the values of ``shape`` to try.

    Examples
    --------
    >>> matrix_shapes(10)
    [(1, 10), (2, 5), (5, 2), (10, 1)]
    """
    d = check_count(d, "d")
    small = [d1 for d1 in range(1, isqrt(d) + 1) if d % d1 == 0]
    return [(d1, d // d1) for d1 in sorted({*small, *(d // d1 for d1 in small)})]


def check_number(value: Any, name: str, *, zero: bool = False, below: float = inf) -> float:
    """A finite number that is positive, or else zero if `zero` allows it."""
    if not isinstance(value, Real) or not 0 <= float(value) < below or (value == 0 and not zero):
        bounds = ("at least 0" if zero else "above 0") + (f" and below {below:g}" * (below < inf))
        raise ValueError(f"{name} must be a finite number {bounds}, got {value!r}.")
    return float(value)


def check_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}.")
    return int(value)


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_smoothing(value: Any, name: str = "smoothing") -> tuple[float, float]:
    """One strength, or (rows, columns)."""
    pair = value if isinstance(value, tuple | list | np.ndarray) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{name} must be one strength or (rows, columns), got {value!r}.")
    return check_number(pair[0], name, zero=True), check_number(pair[1], name, zero=True)


def is_lazy(array: Any) -> bool:
    # An xarray object has this method whether or not Dask holds its values.
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def refuse_masked(values: Any, name: str) -> None:
    """Conversion to an array would drop the mask and use whatever lies beneath it."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them in or drop those samples.")


def check_samples(X: Any, names: AxisNames | None = None) -> np.ndarray:
    """Samples as a numeric array, not copied if they are one. The first pass finds any NaN.

    Named channels come in the order of `names`, or by default in that of the first sample.
    """
    if is_lazy(X):
        raise TypeError(
            "Only MatrixClassifier and MatrixClassifierCV take Dask arrays. Use one of them, or "
            "call X.compute() if the data fits in memory."
        )
    refuse_masked(X, "X")
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        samples = drop_unit_axis(np.asarray(X))
    else:
        X = drop_unit_axis(X)
        samples = drop_unit_axis(_as_numbers(X))
        samples = in_order(samples, X, axis_names(X) if names is None else names)
    check_sample_axes(samples.shape)
    return samples


def drop_unit_axis(X: Any) -> Any:
    """A view of 4-D samples without an axis of length one, such as a grey image's channel."""
    if getattr(X, "ndim", None) == 4:
        for axis in (3, 1, 2):
            if X.shape[axis] == 1:
                return X[(slice(None),) * axis + (0,)]
    return X


def _as_numbers(X: Any) -> np.ndarray:
    if hasattr(X, "iloc") and X.ndim == 2 and not hasattr(X, "sparse"):
        X = _table_values(X)
    elif isinstance(X, list | tuple) or (getattr(X, "ndim", None) == 1 and X.dtype == object):
        X = _stacked(X)
    try:
        values = check_array(
            X, ensure_2d=False, allow_nd=True, ensure_all_finite=False, input_name="X"
        )
        return values.astype(np.float64) if values.dtype == object else values
    except ValueError as error:
        if "string" not in str(error) and "sequence" not in str(error):
            raise
        raise ValueError(f"X must hold only numbers ({error}). {_FOR_TABLES}") from None


def _table_values(table: Any) -> np.ndarray:
    """A pandas table's numbers, with NaN for its gaps."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in set(table.dtypes)):
        return table.to_numpy(np.result_type(np.uint8, *set(table.dtypes)))
    values = np.empty(table.shape, order="F")
    for at, (name, column) in enumerate(table.items()):
        if column.dtype.kind in "mM":
            raise ValueError(f"Column {name!r} of X holds times. Turn them into numbers.")
        try:
            values[:, at] = column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} of X must hold only numbers ({error}). {_FOR_TABLES}"
            ) from None
    return values


def _stacked(X: Any) -> np.ndarray:
    """A sequence of samples as one new array."""
    try:
        return np.array(list(X))
    except ValueError:
        raise ValueError(
            "X is ragged: its samples differ in shape. Use MatrixClassifierCV, which takes series "
            "of unequal length, or crop, pad or resample them to one shape."
        ) from None


def check_sample_axes(shape: tuple[int, ...]) -> None:
    if len(shape) == 4:
        raise ValueError(
            f"X has shape {shape}, but must be (n, d) or (n, rows, columns). Use "
            "MatrixClassifierCV, which takes colour images, or merge two axes with "
            "X.reshape(len(X), rows, -1)."
        )
    if len(shape) not in (2, 3):
        raise ValueError(
            f"X has shape {shape}, but must be (n, d) or (n, rows, columns). Reshape your data: "
            "X[None] makes a batch of one sample, X[:, None] a table of one feature, and "
            "X.reshape(len(X), rows, -1) merges further axes."
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"X is empty: it has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )


def shape_error(
    shape: tuple[int, ...], expected: tuple[int, ...], owner: str, where: str = "X"
) -> ValueError:
    if len(shape) == 2 and len(expected) == 1:
        return ValueError(
            f"{where} has {shape[1]} features, but {owner} is expecting {expected[0]} features as "
            "input."
        )
    return ValueError(
        f"{where} has shape {shape}, but {owner} was fitted on samples of shape {expected}. "
        f"Reshape or transpose X to (n, {', '.join(map(str, expected))}); "
        "X[None] makes a batch of one sample."
    )


def matrix_shape(sample_shape: tuple[int, ...], shape: Any) -> tuple[int, int]:
    """(d1, d2) for samples of `sample_shape`, given an estimator's `shape`."""
    if shape is None:
        return sample_shape[0], sample_shape[1] if len(sample_shape) == 2 else 1
    if not isinstance(shape, tuple | list | np.ndarray) or len(shape) != 2:
        raise ValueError(f"shape must be (rows, columns) or None, got {shape!r}.")
    d1, d2 = check_count(shape[0], "shape[0]"), check_count(shape[1], "shape[1]")
    if sample_shape not in ((d1 * d2,), (d1, d2)):
        raise ValueError(
            f"shape={(d1, d2)} does not fit samples of shape {sample_shape}. It reshapes the rows "
            "of a 2-D X; csmat.matrix_shapes(d) lists the shapes that fit."
        )
    return d1, d2


def check_length(length: int, n_samples: int, name: str) -> None:
    if length != n_samples:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_samples} and {name} has {length}."
        )


def check_weights(sample_weight: ArrayLike | None, n: int, *, part: bool = False) -> np.ndarray:
    """One float64 weight per sample. Those of a `part` of the data may all be zero."""
    if sample_weight is None:
        return np.ones(n)
    refuse_masked(sample_weight, "sample_weight")
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sample_weight must be one number per sample ({error}). To weigh whole classes, "
            'use cost={label: price} or cost="balanced".'
        ) from None
    weights = np.full(n, weights) if weights.ndim == 0 else np.ascontiguousarray(weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but {n} samples need ({n},).")
    if not (weights.min() >= 0 and weights.max() < inf):
        raise ValueError("sample_weight has a negative, NaN or infinite entry: use weights >= 0.")
    if not part:
        check_some_weight(weights)
    return weights


def check_some_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("sample_weight is zero for every sample: at least one must be positive.")


def check_class_sizes(class_sizes: np.ndarray) -> np.ndarray:
    """Which classes have weight."""
    present = class_sizes > 0
    if present.sum() < 2:
        raise ValueError(
            "A classifier needs two classes with positive weight, but y has only one class "
            "(1 sample or more of each of two are enough)."
        )
    return present
