"""One cost matrix per sample, as an array that remembers the names of its rows and columns."""

from typing import Any

import numpy as np

Headings = tuple[tuple, tuple]
"""The true classes and the actions."""


class SampleCosts(np.ndarray):
    """An array of shape (n, K, actions). Whatever rearranges its last two axes drops the names."""

    names: Headings | None

    def __array_finalize__(self, source: Any) -> None:
        same_matrices = self.shape[1:] == np.shape(source)[1:]
        self.names = getattr(source, "names", None) if same_matrices else None

    def __reduce__(self) -> tuple:
        return named, (np.asarray(self), self.names)

    def __getitem__(self, key: Any) -> Any:
        others = key[1:] if isinstance(key, tuple) else ()
        whole = all(
            part is Ellipsis or (isinstance(part, slice) and part.step in (None, 1))
            for part in others
        )
        return named(np.asarray(self)[key], self.names if whole else None)

    def take(self, indices: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        taken = np.asarray(self).take(indices, axis, *args, **kwargs)
        return named(taken, self.names if axis in (0, -3) else None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        names = _common_names(inputs)
        for key in kwargs.keys() & {"out", "where"}:
            kwargs[key] = tuple(map(_bare, kwargs[key])) if key == "out" else _bare(kwargs[key])
        return named(getattr(ufunc, method)(*map(_bare, inputs), **kwargs), names)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function in (np.concatenate, np.vstack):
            return named(result, _common_names(args[0]))
        if function in (np.where, np.copy):
            return named(result, _common_names(args))
        return result


def named(costs: Any, names: Headings | None) -> Any:
    """`costs` with these names if they fit its matrices, and otherwise as it is."""
    if names is None or not isinstance(costs, np.ndarray):
        return costs
    if costs.shape[1:] != tuple(map(len, names)):
        return costs
    view = costs.view(SampleCosts)
    view.names = names
    return view


def names_of(costs: Any) -> Headings | None:
    return costs.names if isinstance(costs, SampleCosts) else None


def _bare(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, SampleCosts) else value


def _common_names(arrays: Any) -> Headings | None:
    found = list({names_of(array) for array in arrays} - {None})
    if len(found) > 1:
        raise ValueError(
            f"These sample costs have different classes or actions, {found[0]} and {found[1]}. "
            "Build them with the same labels, in the same order."
        )
    return found[0] if found else None
