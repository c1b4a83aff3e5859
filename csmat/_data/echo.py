"""A number for each cell of some samples, in the container and the layout that they came in."""

from dataclasses import replace
from math import prod
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .containers import (
    ArrowFrame,
    Frame,
    PandasFrame,
    Stack,
    as_frame,
    is_array,
    objects,
    stack,
    unpack,
)
from .fields import MatrixField, TableField
from .schema import Schema


def echo(X: Any, schema: Schema, numbers: list[list[np.ndarray]]) -> Any:
    """`numbers` has an array per sample and part, with its channels first and no padding."""
    held, first = unpack(X), schema.fields[0]
    if first.positions:
        frame = as_frame(held)
        return _like_frame(X, frame, _columns(frame, schema, numbers))
    alone = [sample[0] for sample in numbers]
    if isinstance(held, Frame):
        length = held.shape[1] // prod(first.part.shape[:-1])
        rows = np.array([_of_length(values, length).ravel() for values in alone])
        return _like_frame(X, held, list(rows.T))
    if isinstance(first, TableField):
        return _like_batch(X, np.array(alone))
    if isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1:
        return _like_batch(X, [_like_item(item, first, values) for item, values in zip(X, alone)])
    sources = _sources(replace(held, array=held.array[:1]), first)
    return _like_batch(X, np.array([_placed(values, sources, held.array[0]) for values in alone]))


def _sources(one: Stack, field: MatrixField) -> np.ndarray:
    """For each cell as the part has it, its flat position in the stack's one sample.

    Sending the positions down the samples' own route undoes any transposing and reordering.
    """
    positions = np.arange(one.array.size, dtype=np.float64).reshape(one.array.shape)
    raw = field.layout.raw(replace(one, array=positions), field.part, "X")
    return field.part.arranged(raw)[0].astype(np.intp)


def _placed(values: np.ndarray, sources: np.ndarray, sample: np.ndarray) -> np.ndarray:
    placed = np.zeros(sample.shape)
    placed.flat[sources] = _of_length(values, sources.shape[-1])
    return placed


def _of_length(values: np.ndarray, length: int) -> np.ndarray:
    """Padding gets nothing. Steps that the user's array lacks are gaps, which its cells share."""
    fitted = np.zeros((*values.shape[:-1], length))
    fitted[..., : values.shape[-1]] = values[..., :length]
    return fitted + values[..., length:].sum() / fitted.size


def _like_item(item: Any, field: MatrixField, values: np.ndarray) -> Any:
    if not is_array(item):
        return float(values.sum())  # a missing array has one cell
    one = stack([item])
    return _like(item, _placed(values, _sources(one, field), one.array[0]))


def _like_channel(item: Any, values: np.ndarray) -> Any:
    if not is_array(item):
        return float(values.sum())
    return _like(item, _of_length(values, np.size(item)).reshape(np.shape(item)))


def _columns(frame: Frame, schema: Schema, numbers: list[list[np.ndarray]]) -> list[np.ndarray]:
    columns = {}
    for field, samples in zip(schema.fields, zip(*numbers)):
        for place, at in enumerate(field.positions):
            if isinstance(field, TableField):
                columns[at] = np.array([values[place] for values in samples])
                continue
            cells = zip(frame.cells(at), samples)
            if len(field.positions) == 1:
                columns[at] = objects([_like_item(item, field, values) for item, values in cells])
            else:
                columns[at] = objects(
                    [_like_channel(item, values[place]) for item, values in cells]
                )
    return [columns[at] for at in range(len(columns))]


def _like_frame(X: Any, frame: Frame, columns: list[np.ndarray]) -> Any:
    if isinstance(frame, PandasFrame):
        return type(X)(dict(enumerate(columns)), index=X.index).set_axis(X.columns, axis=1)
    if isinstance(frame, ArrowFrame):
        lists = [_listed(column) for column in columns]
        named = dict(zip(frame.table.columns, lists))
        return nw.from_dict(named, backend=frame.table.implementation).to_native()
    return _like_batch(X, np.column_stack(columns))


def _listed(column: np.ndarray) -> Any:
    """A column of lists has no place for a bare number, so that of a missing array is nested."""
    if column.dtype != object:
        return column
    depth = max(map(np.ndim, column))
    return [np.array(cell, ndmin=depth).tolist() for cell in column]


def _like_batch(X: Any, samples: Any) -> Any:
    if isinstance(X, list | tuple):
        pairs = zip(X, samples)
        return [
            _like(item, values) if type(values) is np.ndarray else values for item, values in pairs
        ]
    return _like(X, objects(samples) if isinstance(samples, list) else samples)


def _like(model: Any, values: np.ndarray) -> Any:
    """The values with the labels of `model`, which has their shape."""
    if hasattr(model, "data_vars"):
        whole = model.to_dataarray()
        ordered = whole.transpose(whole.dims[1], whole.dims[0], ...)
        return ordered.copy(data=values).to_dataset(whole.dims[0])
    if hasattr(model, "coords"):
        return model.copy(data=values)
    if hasattr(model, "iloc") and model.ndim == 1:
        return type(model)(values, index=model.index, name=model.name)
    if hasattr(model, "columns"):
        return _like_frame(model, as_frame(unpack(model)), list(values.T))
    return values
