"""A source seen through a feature map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._runtime.threads import Workers
from .sources import ArraySource, Source, Total, in_sequence


@dataclass(frozen=True)
class Mapped:
    """The `width` float32 features of a source's `rows`. They are computed anew in each pass."""

    source: Source
    rows: np.ndarray
    features: Callable[[np.ndarray], np.ndarray]  # of raw samples; it can be pickled
    width: int
    block: int  # rows at a time
    workers: Workers

    @staticmethod
    def held(features: np.ndarray, block: int, workers: Workers) -> "Mapped":
        rows = np.arange(len(features))
        return Mapped(ArraySource(features), rows, np.asarray, features.shape[1], block, workers)

    def total(
        self, call: Callable[..., Total], positions: np.ndarray, *columns: np.ndarray
    ) -> Total:
        """The sum of call(features, *entries of `columns`) over the ascending `positions`."""
        on_raw = partial(_on_features, self.features, call)
        rows = self.rows[positions]
        return self.source.total(on_raw, rows, *columns, block=self.block, workers=self.workers)

    def collect(
        self, call: Callable[[np.ndarray], np.ndarray], positions: np.ndarray
    ) -> np.ndarray:
        """call(features), which has a row for each sample, at the ascending `positions`."""
        blocks = self.total(partial(_numbered, call), positions, positions)
        return np.concatenate([rows for _, rows in in_sequence(blocks)])


def _on_features(features: Callable, call: Callable, raw: np.ndarray, *columns: np.ndarray) -> Any:
    return call(features(raw), *columns)


def _numbered(call: Callable, features: np.ndarray, positions: np.ndarray) -> list[tuple]:
    return [(positions[0], call(features))]
