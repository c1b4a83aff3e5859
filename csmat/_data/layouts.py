"""How the user lays out a matrix part: its axes, their order and the names of its channels."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from .axis_names import Names, channel_order
from .columns import restore_names
from .containers import Stack, check_steps, objects
from .matrices import MAX_LENGTH, Matrix, looks_padded
from .state import Section, State
from .validation import matrix_shape, shape_error

OWNER = "MatrixClassifierCV"


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]  # of a sample as the user gives it; a ragged one has a typical length
    time_first: bool = False  # a series with time down its rows, which its part gets transposed
    channels: Names | None = None
    steps: Names | None = None
    dims: Names | None = None

    def raw(self, stack: Stack, part: Matrix, where: str) -> np.ndarray:
        """Samples to predict, checked and as their part reads them."""
        if part.name and stack.array.shape[1:] == (0,):  # a column whose cells are all missing
            return np.full((len(stack.array), *self._raw_shape), np.nan)
        stack = self._in_order_of_dims(stack, part)
        check_steps(stack.steps, self.steps, where)
        array = self._series(stack, part, where) if part.ragged else self._equal(stack, where)
        if not self.channels or not stack.channels or stack.channels == self.channels:
            return array
        order = channel_order(stack.channels, self.channels, where)
        if array.dtype == object:
            return objects([item[order] for item in array])
        return array.take(order, axis=-1 if part.colour_last else 1)

    @property
    def _raw_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.time_first else self.shape

    def _in_order_of_dims(self, stack: Stack, part: Matrix) -> Stack:
        if not self.dims or sorted(stack.dims or ()) != sorted(self.dims) or stack.array.ndim == 1:
            return stack
        axes = [1 + (stack.dims or ()).index(dim) for dim in self.dims]
        last = self.time_first or part.colour_last
        if stack.steps and axes[0] != 1:
            stack = replace(stack, channels=stack.steps, steps=stack.channels)
        return replace(stack, array=stack.array.transpose(0, *axes), channels_last=last)

    def _equal(self, stack: Stack, where: str) -> np.ndarray:
        """Samples of the one shape that training saw."""
        array = stack.array
        if array.dtype == object:
            at = next(at for at, item in enumerate(array) if item.shape != self.shape)
            raise ValueError(
                f"{where} is ragged: sample {at} has shape {array[at].shape}, but {OWNER} was "
                f"fitted on samples of one shape, {self.shape}. Crop or resample them to it."
            )
        turned = stack.channels and stack.channels_last != self.time_first and array.ndim == 3
        if turned and (self.channels or array.shape[1:] != self.shape):
            array = array.swapaxes(1, 2)
        if array.shape[1:] != self.shape and _grey(array.shape[1:]) != _grey(self.shape):
            raise shape_error(stack.array.shape, self.shape, OWNER, where)
        return array.reshape(len(array), *self.shape).swapaxes(1, 2) if self.time_first else array

    def _series(self, stack: Stack, part: Matrix, where: str) -> np.ndarray:
        """Series of any length, with their channels first."""
        array = stack.array
        n_channels = part.shape[0]
        if array.dtype != object and array.ndim == 2:
            flat = len(self.shape) == 1 and array.shape[1] % n_channels == 0
            array = array.reshape(len(array), n_channels if flat else 1, -1)
        shape = array[0].shape if array.dtype == object else _grey(array.shape[1:])
        time_first = stack.channels_last
        if not stack.channels and array.dtype != object:
            # The axis that held the channels in training, unless only the other one fits.
            time_first = shape[-1] == n_channels and (self.time_first or shape[0] != n_channels)
        if len(shape) != 2 or shape[time_first] != n_channels or not prod(array.shape):
            raise ValueError(
                f"The samples of {where} have shape {shape}, but {OWNER} was fitted on series of "
                f"{n_channels} channel(s). Pass a list of ({n_channels}, length) arrays."
            )
        if array.dtype != object:
            array = array.reshape(len(array), *shape)
        return _checked_lengths(_transposed(array) if time_first else array, where)

    def as_given(self, arrays: np.ndarray, part: Matrix) -> np.ndarray:
        """Arrays of (n, *part.shape) in the layout of the user's samples."""
        arrays = arrays.swapaxes(1, 2) if self.time_first else part.as_raw(arrays)
        return arrays.reshape(len(arrays), *self.shape)

    def state(self) -> State:
        names = {name: list(getattr(self, name) or ()) for name in ("channels", "steps", "dims")}
        return {"shape": list(self.shape), "time_first": self.time_first, **names}

    @staticmethod
    def restore(section: Section, part: Matrix) -> "Layout":
        shape, time_first = section.shape("shape", 1, 2, 3), section.field("time_first", bool)
        channels, dims = restore_names(section, "channels"), restore_names(section, "dims")
        layout = Layout(
            shape,
            time_first,
            channels or None,
            restore_names(section, "steps") or None,
            dims or None,
        )
        expected = (*part.shape[1:], part.shape[0]) if part.colour_last else part.shape
        flat = part.form == "matrix" and shape == (prod(part.shape),) and not time_first
        fits = flat or _grey(layout._raw_shape) == expected
        section.require(fits and (len(shape) == 2 or not time_first), "shape", "fit the part")
        section.require(len(channels) in (0, part.shape[0]), "channels", "name every channel")
        section.require(len({*dims}) == len(dims) in (0, len(shape)), "dims", "name every axis")
        return layout


def learn_matrix(
    stack: Stack, name: str, shape: Any, drawn: np.ndarray, lenient: bool
) -> tuple[Layout, Matrix, np.ndarray]:
    """The layout, the part and its raw array. `shape` is the estimator's parameter."""
    raw, where = stack.array, f"column {name!r}" if name else "X"
    ragged = raw.dtype == object
    given = raw[drawn[0]].shape if ragged else raw.shape[1:]
    if len(given) > 3 or not (ragged or all(given)):
        raise ValueError(
            f"The samples of {where} have shape {given}, but must be series, matrices or colour "
            "images. X.reshape(len(X), rows, -1) merges further axes."
        )
    time_first = stack.channels_last and len(given) == 2
    colour = len(_grey(given)) == 3
    colour_last = colour and given[2] <= given[0]
    if time_first:
        raw = _transposed(raw)
    if ragged:
        part_shape = _checked_lengths(raw, where)[drawn[0]].shape
        if shape is not None and np.ravel(shape)[:1].tolist() != [part_shape[0]]:
            raise ValueError(f"shape={shape!r} does not fit {part_shape[0]} channel(s). Omit it.")
    elif colour:
        if shape is not None:
            raise ValueError(f"shape={shape!r} reshapes rows, but X holds colour images. Omit it.")
        part_shape = (given[2], *given[:2]) if colour_last else given
    else:
        part_shape = matrix_shape(_grey(given), shape) if shape is not None else _grey(given)
        part_shape = (1, *part_shape)[-2:][:: -1 if time_first else 1]
    samples = raw[drawn]
    if not ragged and not colour:
        ragged = looks_padded(samples.reshape(len(samples), *part_shape))
    part = Matrix.learn(
        name, part_shape, samples, ragged=ragged, colour_last=colour_last, lenient=lenient
    )
    if ragged:
        given = (prod(part.shape),) if len(given) == 1 else part.shape[:: -1 if time_first else 1]
    named = stack.channels and len(stack.channels) == part.shape[0]
    dims = stack.dims if stack.dims and len(stack.dims) == len(given) else None
    return (
        Layout(given, time_first, stack.channels if named else None, stack.steps, dims),
        part,
        raw,
    )


def _grey(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A sample's shape without an axis of length one, such as a grey image's colour."""
    for axis in (2, 0, 1) if len(shape) == 3 else ():
        if shape[axis] == 1:
            return shape[:axis] + shape[axis + 1 :]
    return shape


def _transposed(raw: np.ndarray) -> np.ndarray:
    return objects([item.T for item in raw]) if raw.dtype == object else raw.swapaxes(1, 2)


def _checked_lengths(raw: np.ndarray, where: str) -> np.ndarray:
    for at, item in enumerate(raw if raw.dtype == object else raw[:1]):
        if not 0 < item.shape[1] <= MAX_LENGTH:
            raise ValueError(
                f"Sample {at} of {where} has {item.shape[1]:,} steps, but series of unequal length "
                f"need 1 to {MAX_LENGTH:,}. Drop an empty one; downsample or cut a long one."
            )
    return raw
