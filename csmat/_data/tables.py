"""The part of a sample that is a row of numbers and category codes."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .axis_names import Names
from .fills import Fills
from .parts import Form, Values
from .ranges import ENOUGH, POOLED, Infinite, Ranges, learnable, mean_of_ranks
from .samples import readable, refuse_non_finite
from .state import Section, State

# Names under which whole numbers that never repeat say which row this is, not what it is like.
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|unnamed: 0)|.*[a-z](Id|ID)")


@dataclass(eq=False)
class Table:
    form: ClassVar[Form] = "table"
    ragged: ClassVar[bool] = False

    name: str
    columns: Names | None
    categories: np.ndarray
    gappy: np.ndarray
    ranges: Ranges
    typical: np.ndarray  # a middling value or the commonest code
    fills: Fills
    takes_gaps: bool = True

    @staticmethod
    def learn(
        name: str, columns: Names | None, categories: np.ndarray, drawn: np.ndarray, lenient: bool
    ) -> "Table":
        cells = drawn.astype(np.float64)
        _refuse_infinity(cells, columns)
        coded = categories > 0
        ranges = Ranges.learn(cells[:, :, None], lenient).fixed(coded, categories - 1)
        ranges = ranges.fixed(_identifiers(cells, columns), 0)
        gaps = ranges.gaps(cells)
        cells = ranges.clipped(cells)
        ordered = np.sort(np.where(gaps, np.nan, cells), axis=0)
        counts = len(cells) - gaps.sum(axis=0)
        # Nearly the median, but pooled over the middle tenth.
        pooled = np.maximum(POOLED, counts // 10)
        middle = mean_of_ranks(ordered, np.maximum(counts - pooled, 0) // 2, pooled)
        typical = np.where(coded, categories > 1, middle)
        fills = Fills.learn(np.where(gaps | coded, 0, cells - typical))
        return Table(name, columns, categories, learnable(gaps, ~gaps), ranges, typical, fills)

    @staticmethod
    def unbounded(columns: Names | None, width: int) -> "Table":
        none, ranges = np.zeros(width, np.intc), Ranges.unbounded(width)
        typical, fills = np.zeros(width), Fills.none(width)
        return Table("", columns, none, none > 0, ranges, typical, fills, takes_gaps=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.typical.shape

    def read(self, raw: np.ndarray) -> Values:
        numbers = readable(raw)
        suspects = self.ranges.suspects(numbers)
        if not len(suspects):
            return Values(numbers)
        # Taming only the rows that need it pays while they are few.
        rows = suspects if 2 * len(suspects) < len(numbers) else np.s_[:]
        cells = np.asarray(numbers[rows], np.float64)
        _refuse_infinity(cells, self.columns)
        if not self.takes_gaps:
            refuse_non_finite(cells)

        def among(others: np.ndarray, changed: np.ndarray) -> np.ndarray:
            if len(changed) == len(others):
                return changed
            whole = others.astype(changed.dtype)
            whole[rows] = changed
            return whole

        missing = self.ranges.gaps(cells)
        tamed = self.ranges.clipped(cells)
        np.copyto(tamed, self.typical * (self.categories == 0), where=missing)
        if self.fills.precision.size and missing.any():
            tamed = self.ranges.clipped(tamed + self.fills.shifts(tamed - self.typical, missing))
        filled = np.where(missing, tamed, cells)
        return Values(
            among(numbers, tamed),
            among(np.zeros(numbers.shape, bool), missing) if missing.any() else None,
            among(numbers, filled) if (tamed != filled).any() else None,
        )

    def state(self) -> State:
        arrays = {
            "gappy": self.gappy,
            "typical": self.typical,
            **self.ranges.state(),
            **self.fills.state(),
        }
        return {"takes_gaps": self.takes_gaps, **arrays}

    @staticmethod
    def restore(
        section: Section, name: str, columns: Names | None, categories: np.ndarray
    ) -> "Table":
        width, coded = len(categories), categories > 0
        ranges = Ranges.restore(section, width).fixed(coded, categories - 1)
        typical = section.array("typical", np.float64, width)
        within = (typical == (categories > 1))[coded].all()
        section.require(within, "typical", "hold the commonest code of each category column")
        gappy = section.array("gappy", np.bool_, width)
        fills, takes_gaps = Fills.restore(section, coded), section.field("takes_gaps", bool)
        return Table(name, columns, categories, gappy, ranges, typical, fills, takes_gaps)


def _identifiers(cells: np.ndarray, columns: Names | None) -> np.ndarray:
    def never_repeats(values: np.ndarray) -> bool:
        return ENOUGH <= len(values) == len(np.unique(values[values == values.round()]))

    found = np.zeros(cells.shape[1], bool)
    for at, name in enumerate(columns or ()):
        found[at] = bool(IDENTIFIER.fullmatch(name)) and never_repeats(cells[:, at])
    return found


def _refuse_infinity(cells: np.ndarray, columns: Names | None) -> None:
    infinite = np.isinf(cells)
    if infinite.any():
        at = int(infinite.any(axis=0).argmax())
        raise Infinite(
            f"Input X contains infinity in column {columns[at] if columns else at!r}. Replace it "
            "with a number, or with NaN if the value is unknown."
        )
