"""What each column of a table holds, and its cells as numbers or category codes."""

import re
from dataclasses import dataclass
from datetime import date, time, timedelta
from math import nan
from numbers import Real
from typing import Any

import numpy as np

from .axis_names import Names
from .containers import Coded, is_array
from .labels import is_missing
from .ranges import POOLED
from .state import Section, State

MAX_CATEGORIES = 4095  # the commonest keep their own codes
FEW = 10  # distinct numbers, which may be grades such as "1", "2" and "3+"
STRAY_WORDS = 5  # distinct words among many numbers are notes such as "n/a"; more make codes
DATES = date, time, timedelta, np.datetime64, np.timedelta64
WRITTEN_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:.*)?")
LEADING_ZERO = re.compile(r"0\d+")  # a postcode or the like
TRUTHS = {
    spell(word): int(word == "true")
    for word in ("false", "true")
    for spell in (str.lower, str.title, str.upper)
}

# "grades" are a few numbers held as text: a word that training never met is a gap there.
# An "unused" column had nothing to learn from, and may hold anything later.
HOLDS = "numbers", "grades", "categories", "unused"


@dataclass
class Column:
    holds: str = "numbers"
    categories: Names = ()  # those of codes 1, 2 and so on

    def __post_init__(self) -> None:
        self._codes = {None: nan} | {name: code for code, name in enumerate(self.categories, 1)}

    @staticmethod
    def learn(
        cells: np.ndarray | Coded, drawn: np.ndarray, weights: np.ndarray, title: str
    ) -> "Column":
        """The `drawn` rows tell what it holds. Categories are counted over all `weights`."""
        if not isinstance(cells, Coded):
            return Column("unused" if np.isnan(cells[drawn]).all() else "numbers")
        codes, counts = np.unique(cells.codes[drawn], return_counts=True)
        met = [(cells.distinct[code], n) for code, n in zip(codes.tolist(), counts) if code >= 0]
        met = [(value, n) for value, n in met if _name(value) is not None]
        if not met:
            return Column("unused")
        holds = "categories" if cells.declared else _holds(met, title)
        return Column(holds, _commonest(cells, weights) if holds == "categories" else ())

    @property
    def n_codes(self) -> int:
        return len(self.categories) + 1 if self.holds == "categories" else 0

    def number(self, cell: Any) -> float:
        """A cell's value or code, or NaN for a gap. Raises ValueError for what cannot be one."""
        if self.holds == "categories":
            return self._codes.get(_name(cell), 0)
        if self.holds == "unused":
            return nan
        number = _number(cell)
        if number is None and self.holds == "numbers":
            raise ValueError(cell)
        return nan if number is None else number

    def numbers(self, cells: np.ndarray | Coded, title: str) -> np.ndarray | float:
        if self.holds == "unused":
            return nan
        if not isinstance(cells, Coded):
            if cells.dtype == object:
                raise ValueError(f"X has arrays in {title}, which held single values in training.")
            if self.holds != "categories":
                return cells
            distinct, codes = np.unique(cells, return_inverse=True)
            cells = Coded(codes, distinct.tolist())
        try:
            return np.array([*map(self.number, cells.distinct), nan])[cells.codes]
        except ValueError as error:
            raise _stray(error.args[0], title) from None

    def state(self) -> State:
        return {"holds": self.holds, "categories": list(self.categories)}

    @staticmethod
    def restore(section: Section) -> "Column":
        holds, names = section.choice("holds", HOLDS), restore_names(section, "categories")
        most = MAX_CATEGORIES if holds == "categories" else 0
        section.require(len(names) <= most, "categories", f"hold at most {most} names")
        section.require(len(set(names)) == len(names), "categories", "be distinct")
        return Column(holds, names)


def restore_names(section: Section, field: str) -> Names:
    names = section.field(field, list)
    section.require(all(type(name) is str for name in names), field, "be a list of text")
    return tuple(names)


def _name(cell: Any) -> str | None:
    """A category's name, which is the same for 1, 1.0, "1" and True. None for a gap."""
    if isinstance(cell, str):
        return str(TRUTHS.get(cell, cell)).strip() or None
    if is_array(cell):
        return str(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, bytes):
        return _name(cell.decode(errors="replace"))
    is_whole = isinstance(cell, Real | np.bool_) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)


def _number(cell: Any) -> float | None:
    """NaN for a gap, and None for what is no number."""
    if type(cell) in (float, int):
        return cell
    if isinstance(cell, DATES):
        return nan if is_missing(cell) else None
    if is_array(cell) or (isinstance(cell, str) and "_" in cell):  # Python reads "1_2" as 12
        return None
    try:
        return float(cell)
    except (TypeError, ValueError):
        return nan if _name(cell) is None else TRUTHS.get(str(cell))


def _holds(met: list[tuple[Any, int]], title: str) -> str:
    """What a column is, from its distinct values and how often each was met."""
    texts = [value.strip() for value, _ in met if isinstance(value, str)]
    dated = len(texts) == len(met) and all(map(WRITTEN_DATE.fullmatch, texts))
    if dated or any(isinstance(value, DATES) or hasattr(value, "to_timestamp") for value, _ in met):
        raise ValueError(
            f"X has dates or times in {title}. Turn them into numbers that will mean the same "
            "later, such as an age in days or the day of the week, or drop the column."
        )
    if any(isinstance(value, complex) for value, _ in met):
        raise ValueError(f"Complex data not supported, but X has some in {title}.")
    if any(map(LEADING_ZERO.fullmatch, texts)):
        return "categories"
    words = [(value, count) for value, count in met if _number(value) is None]
    n_numbers = len(met) - len(words)
    if not words:
        return "grades" if texts and n_numbers <= FEW else "numbers"
    n_cells, n_word_cells = (sum(count for _, count in pairs) for pairs in (met, words))
    if n_numbers > FEW and len(words) <= STRAY_WORDS and 2 * n_word_cells < n_cells:
        raise _stray(words[0][0], title)
    return "categories"


def _stray(word: Any, title: str) -> ValueError:
    return ValueError(
        f"X has {str(word)!r} among the numbers in {title}. Replace it with a number or NaN, as "
        'pandas.to_numeric(column, errors="coerce") does, or train with it as a category column.'
    )


def _commonest(cells: Coded, weights: np.ndarray) -> Names:
    """The names of enough samples to be stored, by falling weight and then first appearance."""
    positions: dict[str | None, int] = {None: 0}
    merged = [positions.setdefault(_name(value), len(positions)) for value in cells.distinct]
    counted = weights > 0
    codes = np.array([*merged, 0])[cells.codes[counted]]
    first = np.full(len(positions), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    totals = np.bincount(codes, weights[counted])
    common = 1 + np.flatnonzero(np.bincount(codes)[1:] >= POOLED)
    order = common[np.lexsort((first[common], -totals[common]))]
    names = list(positions)
    return tuple(str(names[code]) for code in order[:MAX_CATEGORIES])
