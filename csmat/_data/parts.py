"""The parts of a sample, and their values as the kinds see them."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

Form = Literal["table", "matrix", "colour"]


@dataclass(frozen=True)
class Values:
    """One part of some samples, in the user's units. The arrays may be the user's own memory.

    `numbers` is (n, *part.shape), of uint8, float32 or float64. It is finite: gaps are filled and
    wild values are tamed. A table's category columns hold codes.
    """

    numbers: np.ndarray
    gaps: np.ndarray | None = None  # which of `numbers` were missing, if any was
    untamed: np.ndarray | None = None  # a table with its tails whole, if they were clipped
    # Where lengths differ, `numbers` is resampled to `part.shape`. These are the series themselves,
    # each followed by its last value up to the longest here, and their own lengths (np.intc).
    padded: np.ndarray | None = None
    lengths: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Values":
        optional = self.gaps, self.untamed, self.padded, self.lengths
        others = (None if array is None else array[rows] for array in optional)
        return Values(self.numbers[rows], *others)


class Part(Protocol):
    """A table (columns,), a matrix (d1, d2) or a colour image (channels, rows, columns)."""

    @property
    def name(self) -> str:
        """Empty, unless the sample has several parts."""

    @property
    def form(self) -> Form: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def ragged(self) -> bool:
        """Whether it is series of unequal length, for which `shape` has a typical one."""

    @property
    def categories(self) -> np.ndarray:
        """Per column of a table: 0 for numbers, or how many codes it has.

        Code 0 is "other", and the rest come by falling frequency. A gap has code 0 too, and is
        marked in `Values.gaps`.
        """

    @property
    def gappy(self) -> np.ndarray:
        """Per column of a table, or row of a matrix: whether gaps were common enough to learn."""

    def read(self, raw: np.ndarray) -> Values:
        """Some rows of this part's array from the schema. A row's result ignores the others."""
