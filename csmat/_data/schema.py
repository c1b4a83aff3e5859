"""What a model knows of its samples: their parts, and where each lies in the user's container."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._runtime.warnings import warn
from .columns import Column, restore_names
from .containers import Coded, Frame, Names, Stack, objects, stack, unpack
from .layouts import OWNER, Layout, learn_matrix, shape_error
from .matrices import Matrix
from .parts import Part
from .ranges import POOLED, Infinite
from .state import Section, State
from .tables import Table
from .validation import check_length, check_sample_axes, matrix_shape

MAX_COLUMNS = 100_000  # of a table that is not all numbers, which is read column by column
MAX_PARTS = 32  # each has its own search
DRAWN_VALUES, DRAWN_ROWS = 2**22, (64, 2**15)  # statistics come from this much of the data
NEGLIGIBLE = 1e-4  # of the mean weight: a lighter sample does not count towards a category
FEW_ROWS = 16  # up to here, a table is read faster by cell than by column


@dataclass(frozen=True)
class TableField:
    """The columns that hold single values. Without `columns`, they are all plain numbers."""

    part: Table
    positions: tuple[int, ...] = ()
    columns: tuple[Column, ...] = ()

    def raw(self, frame: Frame) -> np.ndarray:
        return _encoded(frame, self.positions, self.columns)


@dataclass(frozen=True)
class MatrixField:
    """The samples themselves or, with `positions`, the columns that hold their arrays."""

    part: Matrix
    layout: Layout
    positions: tuple[int, ...] = ()

    def raw(self, frame: Frame) -> np.ndarray:
        if not self.positions:
            return self.layout.raw(Stack(_encoded(frame)), self.part, "X")
        stacks = [stack(frame.cells(at), frame.title(at)) for at in self.positions]
        titles = ", ".join(map(frame.title, self.positions))
        return self.layout.raw(_joined(stacks, titles), self.part, titles)


Field = TableField | MatrixField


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
        names = held.names if isinstance(held, Frame) else None
        if isinstance(held, Frame):
            numbers = held.numbers()
            # A column that is blank here may hold text later.
            if shape is None and (numbers is None or np.isnan(numbers[drawn]).all(axis=0).any()):
                fields, raws = zip(*_learn_columns(held, drawn, weights, lenient))
                return Schema(fields, names), list(raws)
            held = Stack(_encoded(held) if numbers is None else numbers)
        if held.array.ndim == 2 and shape is None:
            with naming_samples([held.array]):
                table = Table.learn(
                    "", names, np.zeros(size[1], np.intc), held.array[drawn], lenient
                )
            return Schema((TableField(table),), names), [held.array]
        with naming_samples([held.array]):
            layout, part, raw = learn_matrix(held, "", shape, drawn, lenient)
        return Schema((MatrixField(part, layout),), names), [raw]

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
        return [field.part for field in self.fields]  # type: ignore[misc]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """Of one sample as the user gives it, which for several parts is a row of a table."""
        first = self.fields[0]
        if first.positions:
            return (sum(len(field.positions) for field in self.fields),)
        return first.part.shape if isinstance(first, TableField) else first.layout.shape

    @property
    def n_features_in(self) -> int:
        return prod(self.sample_shape)

    @property
    def feature_names(self) -> np.ndarray | None:
        return None if self.names is None else objects(self.names)

    @property
    def is_plain(self) -> bool:
        """Whether a sample is one array of numbers, of a fixed shape."""
        first, *others = self.fields
        if others or (isinstance(first, MatrixField) and first.positions):
            return False
        return not first.part.ragged and not first.part.categories.any()

    def as_given(self, arrays: np.ndarray) -> np.ndarray:
        """For a plain schema: one array per row, from the part's layout to the user's."""
        (field,) = self.fields
        arrays = arrays.reshape(len(arrays), *field.part.shape)
        return (
            arrays if isinstance(field, TableField) else field.layout.as_given(arrays, field.part)
        )

    def split(self, X: Any) -> list[np.ndarray]:
        """One raw array per part, for samples to predict."""
        held, first = unpack(X), self.fields[0]
        size = _checked_size(held)
        names = held.names if isinstance(held, Frame) else None
        if names != self.names and len(self.sample_shape) == 1:
            _check_names(names, self.names)
        if isinstance(first, MatrixField) and not first.positions:
            return [
                first.layout.raw(held, first.part, "X")
                if isinstance(held, Stack)
                else first.raw(held)
            ]
        if size[1:] != self.sample_shape:
            raise shape_error(size, self.sample_shape)
        if isinstance(held, Stack):
            if not first.positions:
                return [held.array]
            held = Frame(held.array)
        return [field.raw(held) for field in self.fields]

    def state(self) -> State:
        return {"names": list(self.names or ()), "parts": [*map(_field_state, self.fields)]}

    @staticmethod
    def restore(section: Section) -> "Schema":
        names, parts = restore_names(section, "names") or None, section.sections("parts")
        section.require(0 < len(parts) <= MAX_PARTS, "parts", f"number 1 to {MAX_PARTS}")
        schema = Schema(tuple(_restore_field(part, names) for part in parts), names)
        positions = sorted(at for field in schema.fields for at in field.positions)
        placed = len(parts) == 1 or all(field.positions for field in schema.fields)
        whole = placed and positions == list(range(len(positions)))
        section.require(whole, "parts", "take each column once")
        named = names is None or (len(names),) == schema.sample_shape or schema.parts[0].ragged
        section.require(named, "names", "name every column")
        return schema


@contextmanager
def naming_samples(raws: list[np.ndarray]) -> Iterator[None]:
    """Wraps the reading of these samples in blocks, so that a refusal says which one it is."""
    try:
        yield
    except Infinite as error:
        for raw in raws:
            for at, sample in enumerate(raw):
                if np.isinf(sample).any():
                    raise ValueError(f"{error} The first is in sample {at}.") from None
        raise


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
    chances = weights[rows] * (size / weights.sum())
    # A stream of its own leaves the caller's the same, however many rows there are.
    drawn = rows[rng.spawn(1)[0].random(len(rows)) < chances]
    return drawn if len(drawn) >= POOLED else np.sort(rows[np.argsort(-chances)[:POOLED]])


def _learn_columns(
    frame: Frame, drawn: np.ndarray, weights: np.ndarray, lenient: bool
) -> list[tuple[Field, np.ndarray]]:
    """A table of the columns with single values, then a part for each that holds arrays."""
    n, width = frame.shape
    if width > MAX_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, but a table with text or other types may have "
            f"{MAX_COLUMNS:,}. Put long runs of numbers in one column of arrays."
        )
    counted = np.where(weights < NEGLIGIBLE * weights[drawn].mean(), 0, weights)
    columns: dict[int, Column] = {}
    signals: dict[Any, dict[int, Stack]] = {}
    raw = np.empty((n, width), order="F")
    for at in range(width):
        cells = frame.column(at)
        if isinstance(cells, Coded) or cells.dtype != object:
            column = Column.learn(cells, drawn, counted, frame.title(at))
            raw[:, len(columns)] = column.numbers(cells, frame.title(at))
            columns[at] = column
        else:
            held = stack(cells, frame.title(at))
            signals.setdefault(_series_lengths(held) or at, {})[at] = held
    if len(signals) + bool(columns) > MAX_PARTS:
        raise ValueError(
            f"X has {len(signals)} columns of arrays of different shapes, but a sample may have "
            f"{MAX_PARTS} parts. Stack those that belong together as the channels of one."
        )
    learnt: list[tuple[Field, np.ndarray]] = []
    if columns:
        raw, field = raw[:, : len(columns)], (tuple(columns), tuple(columns.values()))
        names, codes = _chosen(frame.names, field[0]), _n_codes(field[1])
        table = Table.learn("table" if signals else "", names, codes, raw[drawn], lenient)
        learnt.append((TableField(table, *field), raw))
    for stacks in signals.values():
        name = ", ".join(_chosen(frame.names, tuple(stacks)) or map(str, stacks))
        held = _joined([*stacks.values()], name)
        with naming_samples([held.array]):
            layout, part, arrays = learn_matrix(held, name, None, drawn, lenient)
        learnt.append((MatrixField(part, layout, tuple(stacks)), arrays))
    return learnt


def _chosen(names: Names | None, positions: tuple[int, ...]) -> Names | None:
    return tuple(names[at] for at in positions) if names and positions else names


def _n_codes(columns: tuple[Column, ...]) -> np.ndarray:
    return np.array([column.n_codes for column in columns], np.intc)


def _encoded(
    frame: Frame, positions: tuple[int, ...] = (), columns: tuple[Column, ...] = ()
) -> np.ndarray:
    """Values and codes of the columns at `positions`, or else of all columns as numbers."""
    if not positions:
        numbers = frame.numbers()
        if numbers is not None:
            return numbers
        positions = tuple(range(frame.shape[1]))
        columns = (Column(),) * len(positions)
    if frame.shape[0] <= FEW_ROWS:
        try:
            pairs = list(zip(positions, columns))
            rows = [[column.number(row[at]) for at, column in pairs] for row in frame.rows()]
            return np.array(rows, np.float64)
        except ValueError:
            pass  # the route below names the column
    raw = np.empty((frame.shape[0], len(positions)), order="F")
    for place, (at, column) in enumerate(zip(positions, columns)):
        raw[:, place] = column.numbers(frame.column(at), frame.title(at))
    return raw


def _series_lengths(held: Stack) -> tuple[int, ...] | None:
    """The length of each sample, if they are single series."""
    if held.array.dtype != object:
        return held.array.shape[1:] if held.array.ndim == 2 else None
    single = len(held.array[0]) == 1 and not held.channels_last
    return tuple(item.shape[1] for item in held.array) if single else None


def _joined(stacks: list[Stack], where: str) -> Stack:
    """Columns of single series as the channels of one signal. A shorter channel ends in gaps."""
    if len(stacks) == 1:
        return stacks[0]
    if any(_series_lengths(held) is None for held in stacks):
        raise ValueError(f"X must hold 1-D series in {where}, as it did in training.")
    if len({held.array.shape for held in stacks}) == 1 and stacks[0].array.dtype != object:
        return Stack(np.stack([held.array for held in stacks], axis=1))
    samples = []
    for channels in zip(*(held.array for held in stacks)):
        sample = np.full((len(channels), max(channel.size for channel in channels)), np.nan)
        for row, channel in zip(sample, channels):
            row[: channel.size] = channel.ravel()
        samples.append(sample)
    return stack(samples, where)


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


def _field_state(field: Field) -> State:
    state = {"name": field.part.name, "positions": list(field.positions), **field.part.state()}
    if isinstance(field, MatrixField):
        return {"form": "matrix", **state, **field.layout.state()}
    return {"form": "table", **state, "columns": [column.state() for column in field.columns]}


def _restore_field(section: Section, names: Names | None) -> Field:
    name, positions = section.field("name", str), tuple(section.field("positions", list))
    limit = len(names) if names else MAX_COLUMNS
    valid = all(type(at) is int and 0 <= at < limit for at in positions)
    section.require(valid, "positions", "be those of columns")
    if section.choice("form", ("table", "matrix")) == "matrix":
        part = Matrix.restore(section, name)
        return MatrixField(part, Layout.restore(section, part), positions)
    columns = tuple(map(Column.restore, section.sections("columns")))
    section.require(len(columns) == len(positions), "columns", "match the positions")
    width = section.any_array("typical").size
    section.require(width, "typical", "have a column")
    codes = _n_codes(columns) if columns else np.zeros(width, np.intc)
    table = Table.restore(section, name, _chosen(names, positions), codes)
    return TableField(table, positions, columns)
