"""Where one part of the training samples lies: an array, a memory map or a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import iadd, itemgetter
from typing import Protocol, TypeVar

import numpy as np

from .._runtime.threads import Workers
from .samples import slices

Total = TypeVar("Total")


class Source(Protocol):
    """Raw samples, which `Part.read` turns into values. `rows` are sample numbers, ascending."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A bounded draw of samples, in this process."""

    def total(
        self,
        call: Callable[..., Total],
        rows: np.ndarray,
        *columns: np.ndarray,
        block: int,
        workers: Workers,
    ) -> Total:
        """The sum of call(samples, *their entries of `columns`) over blocks of about `block` rows.

        `columns` have an entry for each of `rows`. `call` can be pickled, and its results are added
        in place in no promised order: lists therefore collect them.
        """


class ArraySource:
    """An array or a memory map, passed over by this process's threads."""

    def __init__(self, samples: np.ndarray) -> None:
        self.samples = samples

    def take(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return self.samples[rows[0] : rows[-1] + 1]
        return self.samples[rows]

    def total(
        self,
        call: Callable[..., Total],
        rows: np.ndarray,
        *columns: np.ndarray,
        block: int,
        workers: Workers,
    ) -> Total:
        def on_block(part: slice) -> Total:
            return call(self.take(rows[part]), *(column[part] for column in columns))

        return reduce(iadd, workers.map(on_block, slices(len(rows), 1, block)))


def in_sequence(blocks: list[tuple]) -> list[tuple]:
    """What a pass collected, sorted by the number that each block begins with."""
    return sorted(blocks, key=itemgetter(0))


@dataclass(frozen=True)
class Remote:
    """An array of samples that is reached only through its source. Splitters see its length."""

    source: Source
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.source.take(rows)
