"""Whatever holds the user's samples, as a `Frame` of columns or a `Stack` of arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from .axis_names import Names, as_names, channel_order, is_xarray
from .labels import is_missing
from .validation import check_samples, is_lazy

ROWS = list, tuple, range


@dataclass(frozen=True)
class Coded:
    """A column as positions among its `distinct` values, where -1 is a gap."""

    codes: np.ndarray
    distinct: list
    declared: bool = False  # whether its type says that these are categories


@dataclass(frozen=True)
class Stack:
    """Samples as one numeric array or, where lengths differ, an object array of arrays."""

    array: np.ndarray
    channels: Names | None = None
    channels_last: bool = False  # as the names, or the axis that varies, show
    steps: Names | None = None  # names along the other axis, as in a matrix of correlations
    dims: Names | None = None  # an xarray's names for the axes of a sample


class Frame:
    """A table held as a 2-D array of any type."""

    def __init__(self, table: Any, labels: Sequence | None = None) -> None:
        self.table, self.names = table, as_names(labels)
        self.shape: tuple[int, int] = table.shape

    def title(self, at: int) -> str:
        return f"column {self.names[at]!r}" if self.names else f"column {at}"

    def numbers(self) -> np.ndarray | None:
        """The whole table, if its types are plain numbers."""
        return self.table if self.table.dtype.kind in "biuf" else None

    def rows(self) -> list:
        """Python values, which are the quickest way to a few rows."""
        return self.table.tolist()

    def column(self, at: int) -> np.ndarray | Coded:
        """Numbers with NaN for gaps, coded values, or an object array whose cells are arrays."""
        return _from_array(self.table[:, at], self.title(at))

    def cells(self, at: int) -> np.ndarray:
        """A column that should hold arrays, some or all of which may be missing."""
        cells = self.column(at)
        return objects([*cells.distinct, None])[cells.codes] if isinstance(cells, Coded) else cells


class PandasFrame(Frame):
    """Read directly: narwhals has no type for object columns, and is slower on a single row."""

    def numbers(self) -> np.ndarray | None:
        types = set(self.table.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            return None
        return self.table.to_numpy(np.result_type(*types))

    def rows(self) -> list:
        if len(self.table) == 1:  # the other way converts each column, with all its categories
            return [[self.table.iat[0, at] for at in range(self.shape[1])]]
        return self.table.to_numpy(object).tolist()

    def column(self, at: int) -> np.ndarray | Coded:
        series = self.table.iloc[:, at]
        if isinstance(series.dtype, np.dtype):
            return _from_array(series.to_numpy(), self.title(at))
        declared = series.dtype.name.startswith(("category", "dictionary"))
        if series.dtype.kind in "biuf" and not declared:
            return series.to_numpy(np.float64, na_value=np.nan)
        if "list" in series.dtype.name:
            return series.to_numpy(object)
        codes, distinct = series.factorize()
        return Coded(codes, distinct.tolist(), declared)


class ArrowFrame(Frame):
    """A polars or Arrow table, or any other that narwhals reads."""

    def numbers(self) -> np.ndarray | None:
        if not all(dtype.is_integer() or dtype.is_float() for dtype in self.table.schema.values()):
            return None
        return self.table.to_numpy()

    def rows(self) -> list:
        return self.table.rows()

    def column(self, at: int) -> np.ndarray | Coded:
        series = self.table[:, at]
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            return series.cast(nw.Float64).to_numpy()
        if series.dtype in (nw.String, nw.Categorical, nw.Enum):
            text = series.cast(nw.String).fill_null("")
            distinct = text.unique().to_list()
            codes = text.replace_strict(distinct, [*range(len(distinct))], return_dtype=nw.Int32)
            return Coded(codes.to_numpy(), distinct, series.dtype != nw.String)
        if series.dtype in (nw.List, nw.Array):
            # Early releases of polars misread the lists of a sliced table, but not of a copy.
            return objects(series[np.arange(len(series))].to_numpy())
        return _from_array(objects(series.to_list()), self.title(at))


def unpack(X: Any) -> Frame | Stack:
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return Stack(X)
    if hasattr(X, "iloc"):
        return PandasFrame(X, X.columns.tolist()) if X.ndim == 2 else unpack(X.to_numpy())
    if is_lazy(X):
        raise TypeError("Compute these samples first, or pass them as one Dask array.")
    if is_xarray(X):
        return _from_xarray(X)
    if isinstance(X, np.ndarray):
        return _from_ndarray(X)
    if isinstance(X, ROWS):
        return _from_sequence(X)
    table = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return ArrowFrame(table, table.columns)
    if isinstance(table, nw.Series) or hasattr(X, "__array__"):
        return unpack(np.asarray(X))
    if not issparse(X) and (isinstance(X, Mapping | Iterator) or hasattr(X, "collect")):
        raise TypeError(
            f"X is a {type(X).__name__}. Pass an array, a list or a table: pandas.DataFrame(X) "
            "makes one of a dict, and X.collect() of a lazy frame."
        )
    return Stack(check_samples(X))  # which refuses sparse matrices and the like by name


def as_frame(held: Frame | Stack) -> Frame:
    return held if isinstance(held, Frame) else Frame(held.array)


def objects(items: Any) -> np.ndarray:
    """One cell per item, even where the items would stack."""
    return np.fromiter(items, object, len(items))


def is_array(cell: Any) -> bool:
    if hasattr(cell, "shape"):
        return len(cell.shape) > 0
    return isinstance(cell, ROWS) or hasattr(cell, "__array_interface__")  # as Pillow's images have


def stack(items: Any, where: str = "X") -> Stack:
    """Samples that are arrays, Series or DataFrames. A missing one is all gaps."""
    read = [_sample(item, f"Sample {at} of {where}") for at, item in enumerate(items)]
    present = {at: sample for at, sample in enumerate(read) if sample is not None}
    if not present:
        return Stack(np.empty((len(read), 0)))
    first = next(iter(present.values()))
    arrays = [np.full(first.array.shape, np.nan, np.float32)] * len(read)
    for at, sample in present.items():
        arrays[at] = sample.array
        if sample.steps != first.steps:
            check_steps(sample.steps, first.steps, f"Sample {at} of {where}")
            first = replace(first, steps=None)  # they are each sample's own times
        if sample.channels != first.channels:
            order = channel_order(sample.channels, first.channels, f"Sample {at} of {where}")
            arrays[at] = sample.array.take(order, axis=-1 if sample.channels_last else 0)
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return replace(first, array=np.array(arrays))
    if all(len(shape) == 1 for shape in shapes):
        return Stack(objects([array[None] for array in arrays]))
    if all(len(shape) == 2 for shape in shapes):
        heights, widths = map(set, zip(*shapes))
        if len(heights) == 1 or len(widths) == 1:
            return replace(first, array=objects(arrays), channels_last=len(widths) == 1)
    outlines = [(array.ndim, array.shape[-1 if first.channels_last else 0]) for array in arrays]
    unlike = [outline != outlines[0] for outline in outlines]
    odd = (unlike if any(unlike) else [a.shape != arrays[0].shape for a in arrays]).index(True)
    raise ValueError(
        f"Sample {odd} of {where} has shape {arrays[odd].shape}, but the first has "
        f"{arrays[0].shape}. Only the length of a series may be ragged: give every sample the "
        "same channels, and resize images to one shape."
    )


def check_steps(names: Names | None, expected: Names | None, where: str) -> None:
    if names and expected and names != expected and sorted(names) == sorted(expected):
        raise ValueError(
            f"{where} has the names {list(names)} along an axis, but they are expected in the "
            f"order {list(expected)}. Reorder them."
        )


def _from_array(cells: np.ndarray, title: str) -> np.ndarray | Coded:
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind in "mM":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")  # finer units would list as integers
    values = cells.tolist()
    types = set(map(type, values))
    if types <= {float, int, bool, type(None)}:
        return cells.astype(np.float64)
    if any(hasattr(kind, "__len__") for kind in types - {str}) and any(map(is_array, values)):
        return cells
    positions: dict[Any, int] = {}
    try:
        codes = [positions.setdefault(value, len(positions)) for value in values]
    except TypeError as error:
        raise TypeError(
            f"In {title} of X, each argument must be a string, a number or an array ({error})."
        ) from None
    return Coded(np.array(codes), list(positions))


def _from_ndarray(X: np.ndarray) -> Frame | Stack:
    if X.dtype.names and X.ndim == 1:
        return Frame(np.column_stack([objects(X[name]) for name in X.dtype.names]), X.dtype.names)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass magnitudes, or the two parts as rows.")
    if X.dtype.kind in "biuf":
        return Stack(_unmasked(X))
    if X.ndim == 2:
        cells = np.ma.getdata(X)
        return Frame(objects(X.ravel().tolist()).reshape(X.shape) if np.ma.is_masked(X) else cells)
    return _from_sequence(X) if X.ndim else Stack(X)


def _from_sequence(X: Any) -> Frame | Stack:
    first = next((item for item in X if is_array(item)), None)
    if first is None:
        if len(X) and isinstance(X[0], dict):
            raise TypeError("X holds dicts. Make a table of them with pandas.DataFrame(X).")
        return Stack(np.empty(len(X)))  # refused for its shape
    if _is_row(first) and all(is_array(item) and len(item) == len(first) for item in X):
        mixed = isinstance(first, ROWS) or np.asarray(first).dtype.kind not in "biuf"
        return Frame(np.array([objects(item) for item in X])) if mixed else stack(X)
    return stack(X)


def _is_row(item: Any) -> bool:
    if isinstance(item, ROWS):
        return not all(map(is_array, item))
    return np.ndim(item) == 1 and not any(map(is_array, item))


def _from_xarray(X: Any) -> Frame | Stack:
    if hasattr(X, "data_vars"):
        X = X.to_dataarray()
        X = X.transpose(X.dims[1], X.dims[0], ...)
    if X.ndim == 2 and _coordinate(X, 1):
        return Frame(X.to_numpy(), _coordinate(X, 1))
    return _labelled(X, _numeric(X.to_numpy(), "X"), 1)


def _coordinate(X: Any, axis: int) -> Names | None:
    return as_names(X.indexes.get(X.dims[axis]))


def _labelled(X: Any, array: np.ndarray, start: int) -> Stack:
    """An xarray whose samples begin at axis `start`."""
    dims = tuple(map(str, X.dims[start:]))
    if len(dims) < 2:
        return Stack(array)
    first, last = _coordinate(X, start), _coordinate(X, -1)
    return Stack(array, first or last, bool(last and not first), first and last, dims)


def _sample(item: Any, where: str) -> Stack | None:
    """One sample in place of a stack's many, or None for a missing one."""
    if type(item) is np.ndarray and item.dtype.kind in "biuf" and item.ndim:
        return Stack(item)
    if not is_array(item):
        if is_missing(item):
            return None
        item = item.item() if isinstance(item, np.generic) else item
        raise ValueError(f"{where} is {item!r}, but the others are arrays.")
    if is_xarray(item):
        return _labelled(item, _numeric(item.to_numpy(), where), 0)
    if not hasattr(item, "columns"):
        return Stack(_numeric(item, where))
    frame = as_frame(unpack(item))
    array = frame.numbers()
    if array is None:
        hint = "Keep only the channels as columns, with any times in the index."
        array = _numeric(frame.rows(), where, hint)
    if not hasattr(item, "iloc"):
        return Stack(array, frame.names, channels_last=True)
    rows = as_names(item.index)
    return Stack(array, frame.names, True, rows) if frame.names else Stack(array, rows)


def _unmasked(array: np.ndarray) -> np.ndarray:
    if not np.ma.is_masked(array):
        return np.asarray(array)
    return np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)


def _numeric(item: Any, where: str, hint: str = "Only a table may hold text.") -> np.ndarray:
    try:
        array = np.asanyarray(item)
        if array.dtype.kind in "biuf":
            return _unmasked(array)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        cells = array.ravel().tolist()
        if cells and is_array(cells[0]):
            return np.array([_numeric(cell, where) for cell in cells])
        numbers = [np.nan if is_missing(cell) else float(cell) for cell in cells]
        return np.array(numbers).reshape(array.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} is not an array of real numbers ({error}). {hint}") from None
