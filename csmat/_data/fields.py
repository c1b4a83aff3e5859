"""Where each part lies in the user's container: all of it, or some columns of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .axis_names import Names
from .columns import Column
from .containers import Coded, Frame, Stack, as_frame, stack
from .layouts import Layout, learn_matrix
from .matrices import Matrix
from .ranges import naming_samples
from .state import Section, State
from .tables import Table

MAX_COLUMNS = 100_000  # of a table that is not all numbers, which is read column by column
MAX_PARTS = 32  # each has its own search
NEGLIGIBLE = 1e-4  # of the mean weight: a lighter sample does not count towards a category
FEW_ROWS = 16  # up to here, a table is read faster by cell than by column


@dataclass(frozen=True)
class TableField:
    """The columns that hold single values. Without `columns`, they are all plain numbers."""

    part: Table
    positions: tuple[int, ...] = ()
    columns: tuple[Column, ...] = ()

    def raw(self, held: Frame | Stack) -> np.ndarray:
        if isinstance(held, Stack) and not self.positions:
            return held.array
        return _encoded(as_frame(held), self.positions, self.columns)


@dataclass(frozen=True)
class MatrixField:
    """The samples themselves or, with `positions`, the columns that hold their arrays."""

    part: Matrix
    layout: Layout
    positions: tuple[int, ...] = ()

    def raw(self, held: Frame | Stack) -> np.ndarray:
        if not self.positions:
            samples = held if isinstance(held, Stack) else Stack(_encoded(held))
            return self.layout.raw(samples, self.part, "X")
        frame = as_frame(held)
        stacks = [stack(frame.cells(at), frame.title(at)) for at in self.positions]
        titles = ", ".join(map(frame.title, self.positions))
        return self.layout.raw(_joined(stacks, titles), self.part, titles)


Field = TableField | MatrixField


def learn_fields(
    held: Frame | Stack, shape: Any, drawn: np.ndarray, weights: np.ndarray, lenient: bool
) -> list[tuple[Field, np.ndarray]]:
    """Each part's field and raw array. Statistics come from the `drawn` rows."""
    names = None
    if isinstance(held, Frame):
        names, numbers = held.names, held.numbers()
        # A column that is blank here may hold text later.
        if shape is None and (numbers is None or np.isnan(numbers[drawn]).all(axis=0).any()):
            return _learn_columns(held, drawn, weights, lenient)
        held = Stack(_encoded(held) if numbers is None else numbers)
    with naming_samples([held.array]):
        if held.array.ndim == 2 and shape is None:
            no_codes = np.zeros(held.array.shape[1], np.intc)
            table = Table.learn("", names, no_codes, held.array[drawn], lenient)
            return [(TableField(table), held.array)]
        layout, part, raw = learn_matrix(held, "", shape, drawn, lenient)
    return [(MatrixField(part, layout), raw)]


def field_state(field: Field) -> State:
    state = {"name": field.part.name, "positions": list(field.positions), **field.part.state()}
    if isinstance(field, MatrixField):
        return {"form": "matrix", **state, **field.layout.state()}
    return {"form": "table", **state, "columns": [column.state() for column in field.columns]}


def restore_field(section: Section, names: Names | None) -> Field:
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
        raw, positions, readers = raw[:, : len(columns)], tuple(columns), tuple(columns.values())
        names, codes = _chosen(frame.names, positions), _n_codes(readers)
        table = Table.learn("table" if signals else "", names, codes, raw[drawn], lenient)
        learnt.append((TableField(table, positions, readers), raw))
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
