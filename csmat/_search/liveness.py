"""Telling a picture or a signal from a blank or from white noise, which are evidence of nothing."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kernels.products import neighbour_sums

# In white noise, the correlation of neighbours has a standard deviation of one on this scale.
NOISE, SIGNAL = 2.5, 3.5
SMOOTH = 0.2  # the usual correlation along an axis that is worth testing
TOLERATED = 0.02  # the share of training samples that may look dead
LAGS = 8  # for a second look at what seems to be noise
SHORTEST = 4  # values along an axis, for any test


def _measures(values: Values, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each sample varies along `axis`, and the correlation of neighbours there."""
    lines = np.ascontiguousarray(values.numbers.swapaxes(axis, -1))
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    energies, products = neighbour_sums(lines).T
    # Taking out a line's mean leaves white noise with a correlation of -1 / length.
    varies = energies > 0
    correlations = products / (energies + ~varies) + 1 / lines.shape[2]
    if values.gaps is not None:  # what fills them varies, but shows nothing
        given = np.where(values.gaps, 0, values.numbers)
        varies &= np.ptp(given, axis=axis).reshape(len(given), -1).any(axis=1)
    return varies, correlations * varies


def _patterning(numbers: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Correlation of either sign at several lags (Ljung and Box 1978), as a normal score.

    A fast rhythm is no noise, though its neighbours may be unrelated.
    """
    squares = []
    for axis in axes:
        lines, n = numbers.swapaxes(axis, -1).astype(np.float64), numbers.shape[axis]
        lines = lines.reshape(len(lines), -1, n)
        lines = lines - lines[:, :, :1]  # so that a constant line is exactly zero
        lines -= lines.mean(axis=2, keepdims=True)
        norms = np.linalg.norm(lines, axis=2, keepdims=True)
        lines /= np.where(norms, norms, 1)
        count = np.count_nonzero(norms, axis=(1, 2))
        for lag in range(1, min(LAGS, n // 2) + 1):
            total = np.einsum("ijk,ijk->i", lines[:, :, lag:], lines[:, :, :-lag])
            total += count * (n - lag) / (n * (n - 1))
            squares.append(total**2 / np.maximum(count, 1) * n * (n + 2) / (n - lag))
    variance = 2 / (9 * len(squares))  # the cube root of a chi-square is nearly normal
    return (np.cbrt(np.mean(squares, axis=0)) - 1 + variance) / variance**0.5


@dataclass(frozen=True)
class Liveness:
    """Each test is made only if the training samples of every class pass it."""

    axes: tuple[int, ...] = ()
    tests_noise: bool = False
    looks_twice: bool = False  # which lets more samples pass, and a little more noise

    @staticmethod
    def learn(part: Part, values: Values, codes: np.ndarray) -> "Liveness":
        if part.form == "table":
            return Liveness()
        axes = [axis for axis in (-1, -2) if part.shape[axis] >= SHORTEST]
        measures = {axis: _measures(values, axis) for axis in axes}
        smooth = tuple(axis for axis in axes if measures[axis][1].mean() > SMOOTH)
        longest = tuple(sorted(axes, key=lambda axis: -part.shape[axis])[:1])
        for test in (
            Liveness(smooth, True),
            Liveness(smooth or longest, True, True),
            Liveness(tuple(axes[:1])),
        ):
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
        # One axis is enough to be blank: clipping gives each row of a blank frame its own level.
        varies = reduce(np.logical_and, (own for own, _ in measures))
        if not self.tests_noise:
            return varies.astype(np.float64)
        scale = (values.numbers[0].size / len(measures)) ** 0.5
        smoothness = sum((own for _, own in measures), np.zeros(len(values))) * scale
        if self.looks_twice and (rough := smoothness < SIGNAL).any():
            patterning = _patterning(values.numbers[rough], self.axes)
            smoothness[rough] = np.maximum(smoothness[rough], patterning)
        return np.minimum(np.maximum(smoothness - NOISE, 0) / (SIGNAL - NOISE), varies)

    def state(self) -> State:
        return vars(self) | {"axes": np.array(self.axes, np.int32)}

    @staticmethod
    def restore(section: Section, part: Part) -> "Liveness":
        axes = tuple(section.array("axes", np.int32, None).tolist())
        valid = axes in ((), (-1,), (-2,), (-1, -2)) and not (axes and part.form == "table")
        section.require(valid, "axes", "be among the last two of a matrix")
        return Liveness(
            axes, section.field("tests_noise", bool), section.field("looks_twice", bool)
        )
