"""Telling a picture or a signal from a blank or from white noise, which are evidence of nothing."""

from dataclasses import dataclass

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kernels.products import neighbour_sums

# In white noise, the correlation of neighbours has a standard deviation of one on this scale.
NOISE, SIGNAL = 2.5, 3.5
SMOOTH = 0.2  # the usual correlation along an axis that is worth testing
TOLERATED = 0.02  # the share of training samples that may look dead
SHORTEST = 4  # values along an axis, for any test


def _measures(values: Values, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each sample varies along `axis`, and the correlation of neighbours there."""
    lines = np.ascontiguousarray(values.numbers.swapaxes(axis, -1))
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    energies, products = neighbour_sums(lines).T
    # Taking out a line's mean leaves white noise with a correlation of -1 / length.
    varies = energies > 0
    return varies, (products / (energies + ~varies) + 1 / lines.shape[2]) * varies


@dataclass(frozen=True)
class Liveness:
    """Each test is made only if the training samples of every class pass it."""

    axes: tuple[int, ...] = ()
    tests_noise: bool = False

    @staticmethod
    def learn(part: Part, values: Values, codes: np.ndarray) -> "Liveness":
        if part.form == "table":
            return Liveness()
        axes = [axis for axis in (-1, -2) if part.shape[axis] >= SHORTEST]
        measures = {axis: _measures(values, axis) for axis in axes}
        smooth = tuple(axis for axis in axes if measures[axis][1].mean() > SMOOTH)
        for test in Liveness(smooth, True), Liveness(tuple(axes[:1])):
            if test.axes:
                dead = test._of(values, [measures[axis] for axis in test.axes]) < 1
                sizes = np.bincount(codes)
                if dead.mean() <= TOLERATED and (4 * np.bincount(codes, dead) <= sizes).all():
                    return test
        return Liveness()

    def __call__(self, values: Values) -> np.ndarray:
        """From 0 for a dead sample to 1 for a live one."""
        if not self.axes:
            return np.ones(len(values))
        return self._of(values, [_measures(values, axis) for axis in self.axes])

    def _of(self, values: Values, measures: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        if not self.tests_noise:
            return measures[0][0].astype(np.float64)
        scale = (values.numbers[0].size / len(measures)) ** 0.5
        smoothness = sum(correlations for _, correlations in measures) * scale
        return np.minimum(np.maximum(smoothness - NOISE, 0) / (SIGNAL - NOISE), 1)

    def state(self) -> State:
        return {"axes": np.array(self.axes, np.int32), "tests_noise": self.tests_noise}

    @staticmethod
    def restore(section: Section, part: Part) -> "Liveness":
        axes = tuple(section.array("axes", np.int32, None).tolist())
        valid = axes in ((), (-1,), (-2,), (-1, -2)) and not (axes and part.form == "table")
        section.require(valid, "axes", "be among the last two of a matrix")
        return Liveness(axes, section.field("tests_noise", bool))
