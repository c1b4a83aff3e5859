"""A part as points of a bounded dimension, between which distances mean something."""

from dataclasses import dataclass

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._solvers.smoothing import Smoothing
from .units import FARTHEST, Flat, Robust

MOST_COORDINATES = 256  # of a matrix: those of its cosine transform that vary most
MOST_COLUMNS = 1024  # of a table
LEAST_SMOOTHING = 1e-9  # any smoothing brings the cosine transform


@dataclass(frozen=True)
class Coordinates:
    """The `chosen` entries of the flat samples after smoothing. `robust` pulls in their tails."""

    flat: Flat
    smoothing: Smoothing
    chosen: np.ndarray
    robust: Robust | None

    @staticmethod
    def learn(
        part: Part,
        values: Values,
        weights: np.ndarray,
        strengths: tuple[float, float] = (0.0, 0.0),
        robust: bool = False,
    ) -> tuple["Coordinates", np.ndarray]:
        """The coordinates, and the float32 points of these samples."""
        flat = Flat.learn(part, values, weights)
        most = MOST_COLUMNS if part.form == "table" else MOST_COORDINATES
        if part.form != "table" and len(flat.scaling.centre) > most:
            strengths = max(strengths[0], LEAST_SMOOTHING), max(strengths[1], LEAST_SMOOTHING)
        smoothing = Smoothing(flat.shape, strengths)
        points = smoothing.whiten(flat(values))
        energies = np.einsum("ij,ij->j", points, points)
        chosen = np.sort(np.argsort(-energies, kind="stable")[:most]).astype(np.int32)
        points = points[:, chosen]
        tails = Robust.learn(points) if robust else None
        return Coordinates(flat, smoothing, chosen, tails), _pulled_in(points, tails)

    def __call__(self, values: Values) -> np.ndarray:
        """In float64, so that products with them are the same in every batch."""
        rows = self.flat(values, np.float64).clip(-FARTHEST, FARTHEST)
        return _pulled_in(self.smoothing.whiten(rows)[:, self.chosen], self.robust)

    def state(self) -> State:
        return {
            "flat": self.flat.state(),
            "smoothing": np.array(self.smoothing.strengths, np.float64),
            "chosen": self.chosen,
            "robust": self.robust and self.robust.state(),
        }

    @staticmethod
    def restore(section: Section, part: Part) -> "Coordinates":
        flat = Flat.restore(section.section("flat"), part)
        rows, columns = section.array("smoothing", np.float64, 2, least=0).tolist()
        chosen = section.array("chosen", np.int32, None, least=0)
        section.require((chosen < len(flat.scaling.centre)).all(), "chosen", "lie within a sample")
        robust = None
        if section.field("robust") is not None:
            robust = Robust.restore(section.section("robust"), len(chosen))
        return Coordinates(flat, Smoothing(flat.shape, (rows, columns)), chosen, robust)


def _pulled_in(points: np.ndarray, robust: Robust | None) -> np.ndarray:
    return points if robust is None else np.arcsinh(robust(points))
