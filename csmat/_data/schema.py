"""What a model knows of its samples: their parts, and where each lies in the user's container."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._runtime.warnings import warn
from .axis_names import Names
from .columns import restore_names
from .containers import Frame, Stack, objects, unpack
from .fields import (
    MAX_PARTS,
    Field,
    MatrixField,
    TableField,
    field_state,
    learn_fields,
    restore_field,
)
from .folds import draw_to_count
from .layouts import OWNER, Layout
from .matrices import Matrix
from .parts import Part
from .ranges import POOLED
from .sources import Remote
from .state import Section, State
from .tables import Table
from .validation import check_length, check_sample_axes, matrix_shape, shape_error

DRAWN_VALUES, DRAWN_ROWS = 2**22, (64, 2**15)  # statistics come from this much of the data


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    names: Names | None = None

    @staticmethod
    def learn(
        X: Any, shape: Any, weights: np.ndarray | None, rng: np.random.Generator, lenient: bool
    ) -> tuple["Schema", list[np.ndarray]]:
        """The schema, and one raw array per part. A `lenient` one tames only absurd values."""
        held = unpack(X)
        size = _checked_size(held)
        if weights is not None:
            check_length(len(weights), size[0], "y")
        weights = np.ones(size[0]) if weights is None else weights
        drawn = _draw(weights, prod(size[1:]), rng)
        fields, raws = zip(*learn_fields(held, shape, drawn, weights, lenient))
        return Schema(fields, held.names if isinstance(held, Frame) else None), list(raws)

    @staticmethod
    def learn_remote(
        X: Remote, shape: Any, weights: np.ndarray, rng: np.random.Generator, lenient: bool
    ) -> "Schema":
        """The same for an array of numbers elsewhere, which is its own raw array."""
        check_length(len(weights), len(X), "y")
        drawn = _draw(weights, prod(X.shape[1:]), rng)
        samples = X[drawn]
        # The first full pass refuses infinity. Here, the wrong sample would be named for it.
        if np.isinf(samples).any():
            samples = np.where(np.isinf(samples), np.nan, samples)
        rows = np.arange(len(drawn))
        ((field, _),) = learn_fields(Stack(samples), shape, rows, weights[drawn], lenient)
        return Schema((field,))

    @staticmethod
    def unbounded(sample_shape: tuple[int, ...], feature_names: Any, shape: Any) -> "Schema":
        """For a model that knows no ranges: it takes any finite value as it is, and no gap."""
        names = None if feature_names is None else tuple(map(str, feature_names))
        if len(sample_shape) == 1 and shape is None:
            return Schema((TableField(Table.unbounded(names, sample_shape[0])),), names)
        part = Matrix.unbounded(matrix_shape(sample_shape, shape))
        return Schema((MatrixField(part, Layout(sample_shape)),), names)

    @property
    def parts(self) -> list[Part]:
        return [field.part for field in self.fields]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """Of one sample as the user gives it, which for several parts is a row of a table."""
        first = self.fields[0]
        if first.positions:
            return (sum(len(field.positions) for field in self.fields),)
        return first.part.shape if isinstance(first, TableField) else first.layout.shape

    @property
    def feature_names(self) -> np.ndarray | None:
        return None if self.names is None else objects(self.names)

    @property
    def has_array_columns(self) -> bool:
        return any(isinstance(field, MatrixField) and field.positions for field in self.fields)

    @property
    def is_plain(self) -> bool:
        """Whether a sample is one array of numbers, of a fixed shape."""
        part = self.fields[0].part
        return not (self.has_array_columns or part.ragged or part.categories.any())

    def as_given(self, arrays: np.ndarray) -> np.ndarray:
        """For a plain schema: one array per row, from the part's layout to the user's."""
        (field,) = self.fields
        arrays = arrays.reshape(len(arrays), *field.part.shape)
        if isinstance(field, TableField):
            return arrays
        return field.layout.as_given(arrays, field.part)

    def split(self, X: Any) -> list[np.ndarray]:
        """One raw array per part, for samples to predict."""
        held, first = unpack(X), self.fields[0]
        size = _checked_size(held)
        names = held.names if isinstance(held, Frame) else None
        if names != self.names and len(self.sample_shape) == 1:
            _check_names(names, self.names)
        if isinstance(first, MatrixField) and not first.positions:
            return [first.raw(held)]
        if size[1:] != self.sample_shape:
            raise shape_error(size, self.sample_shape, OWNER)
        return [field.raw(held) for field in self.fields]

    def state(self) -> State:
        return {"names": list(self.names or ()), "parts": [*map(field_state, self.fields)]}

    @staticmethod
    def restore(section: Section) -> "Schema":
        names, parts = restore_names(section, "names") or None, section.sections("parts")
        section.require(0 < len(parts) <= MAX_PARTS, "parts", f"number 1 to {MAX_PARTS}")
        schema = Schema(tuple(restore_field(part, names) for part in parts), names)
        positions = sorted(at for field in schema.fields for at in field.positions)
        placed = len(parts) == 1 or all(field.positions for field in schema.fields)
        whole = placed and positions == list(range(len(positions)))
        section.require(whole, "parts", "take each column once")
        named = names is None or (len(names),) == schema.sample_shape or schema.parts[0].ragged
        section.require(named, "names", "name every column")
        return schema


def _checked_size(held: Frame | Stack) -> tuple[int, ...]:
    """The shape of the samples, in which a ragged stack shows its largest."""
    size = held.shape if isinstance(held, Frame) else held.array.shape
    if isinstance(held, Stack) and held.array.dtype == object and held.array.ndim == 1:
        return (len(held.array), *max((item.shape for item in held.array), key=prod))
    if len(size) < 2 or 0 in size:
        check_sample_axes(size if len(size) < 4 else (size[0], prod(size[1:])))
    return size


def _draw(weights: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct rows in ascending order, each drawn with a chance that follows its weight."""
    rows = np.flatnonzero(weights)
    size = min(max(DRAWN_VALUES // width, DRAWN_ROWS[0]), DRAWN_ROWS[1])
    # A stream of its own leaves the caller's the same, however many rows there are.
    drawn = rows[draw_to_count(weights[rows], size, rng.spawn(1)[0])[0]]
    return drawn if len(drawn) >= POOLED else np.sort(rows[np.argsort(-weights[rows])[:POOLED]])


def _check_names(names: Names | None, fitted: Names | None) -> None:
    """In scikit-learn's words, which its users and its checks know."""
    if names is None or fitted is None:
        has, was = ("does not have valid", "with") if fitted else ("has", "without")
        warn(f"X {has} feature names, but {OWNER} was fitted {was} feature names")
        return
    message = "The feature names should match those that were passed during fit.\n"
    unseen, missing = sorted({*names} - {*fitted}), sorted({*fitted} - {*names})
    for heading, odd in (
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", missing),
    ):
        if odd:
            shown = [*odd[:5], "..."] if len(odd) > 5 else odd
            message += f"Feature names {heading}:\n" + "".join(f"- {name}\n" for name in shown)
    if not unseen and not missing:
        message += "Feature names must be in the same order as they were in fit.\n"
    raise ValueError(message)
