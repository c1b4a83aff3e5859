"""The part of a sample that is a row of numbers and category codes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .containers import Names
from .parts import Form, Values
from .ranges import LARGEST, POOLED, Ranges, learnable, mean_of_ranks
from .samples import readable, refuse_non_finite
from .state import Section, State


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
    takes_gaps: bool = True

    @staticmethod
    def learn(
        name: str, columns: Names | None, categories: np.ndarray, drawn: np.ndarray, lenient: bool
    ) -> "Table":
        cells = drawn.astype(np.float64)
        _refuse_infinity(cells, columns)
        coded = categories > 0
        ranges = Ranges.learn(cells[:, :, None], lenient).fixed(coded, 0, categories - 1)
        gaps = ranges.gaps(cells)
        ordered = np.sort(np.where(gaps, np.nan, ranges.clipped(cells)), axis=0)
        counts = len(cells) - gaps.sum(axis=0)
        # Nearly the median, but pooled over the middle tenth.
        pooled = np.maximum(POOLED, counts // 10)
        middle = mean_of_ranks(ordered, np.maximum(counts - pooled, 0) // 2, pooled)
        typical = np.where(coded, categories > 1, middle)
        return Table(name, columns, categories, learnable(gaps), ranges, typical)

    @staticmethod
    def unbounded(columns: Names | None, width: int) -> "Table":
        none, ranges = np.zeros(width, np.intc), Ranges.unbounded(width)
        return Table("", columns, none, none > 0, ranges, np.zeros(width), takes_gaps=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.typical.shape

    def read(self, raw: np.ndarray) -> Values:
        numbers = readable(raw)
        suspects = self.ranges.suspects(numbers)
        if not len(suspects):
            return Values(numbers)
        cells = numbers[suspects].astype(np.float64)
        _refuse_infinity(cells, self.columns)
        missing = self.ranges.gaps(cells)
        if not self.takes_gaps:
            refuse_non_finite(cells)

        def with_rows(rows: np.ndarray) -> np.ndarray:
            whole = numbers.astype(np.float64)
            whole[suspects] = rows
            return whole

        filled = np.where(missing, np.where(self.categories, 0, self.typical), cells)
        tamed = self.ranges.clipped(filled)
        gaps = None
        if missing.any():
            gaps = np.zeros(numbers.shape, bool)
            gaps[suspects] = missing
        return Values(
            with_rows(tamed), gaps, with_rows(filled) if (tamed != filled).any() else None
        )

    def state(self) -> State:
        arrays = {"gappy": self.gappy, "typical": self.typical, **self.ranges.state()}
        return {"takes_gaps": self.takes_gaps, **arrays}

    @staticmethod
    def restore(
        section: Section, name: str, columns: Names | None, categories: np.ndarray
    ) -> "Table":
        width, coded = len(categories), categories > 0
        ranges, typical = (
            Ranges.restore(section, width),
            section.array("typical", np.float64, width),
        )
        within = (typical == (categories > 1))[coded].all() and (abs(typical) < LARGEST).all()
        section.require(within, "typical", "hold the commonest code of each category column")
        gappy, takes_gaps = (
            section.array("gappy", np.bool_, width),
            section.field("takes_gaps", bool),
        )
        ranges = ranges.fixed(coded, 0, categories - 1)
        return Table(name, columns, categories, gappy, ranges, typical, takes_gaps)


def _refuse_infinity(cells: np.ndarray, columns: Names | None) -> None:
    infinite = np.isinf(cells)
    if infinite.any():
        at = int(infinite.any(axis=0).argmax())
        raise ValueError(
            f"Input X contains infinity in column {columns[at] if columns else at!r}. Replace it "
            "with a number, or with NaN if the value is unknown."
        )
