"""Checked access to a model file's header fields and arrays."""

from dataclasses import dataclass, field
from sys import float_info
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
State = dict[str, Any]
"""What an object stores: JSON values, arrays, and nested states or lists of them."""


class Inconsistent(Exception):
    """The contents of a file are not those of a model."""


def split(state: State, prefix: str = "") -> tuple[dict[str, Any], Arrays]:
    """A state as header fields and named arrays, which `Section` reads back."""
    fields: dict[str, Any] = {}
    arrays: Arrays = {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif isinstance(value, dict):
            fields[name], inner = split(value, f"{prefix}{name}/")
            arrays |= inner
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            items = [split(item, f"{prefix}{name}/{at}/") for at, item in enumerate(value)]
            fields[name] = [item for item, _ in items]
            arrays |= {key: array for _, inner in items for key, array in inner.items()}
        else:
            fields[name] = value
    return fields, arrays


@dataclass(frozen=True)
class Section:
    """An object of the header, and the arrays whose names start with its `prefix`."""

    fields: dict[str, Any]
    arrays: Arrays
    prefix: str = ""
    used: set[str] = field(default_factory=set)  # the arrays that any section has handed out

    def require(self, holds: Any, name: str, rule: str) -> None:
        if not holds:
            raise Inconsistent(f"{self.prefix}{name} must {rule}")

    def field(self, name: str, *types: type) -> Any:
        """A field of one of the `types`, or of any type if none is given."""
        self.require(name in self.fields, name, "be in the header")
        value = self.fields[name]
        names = " or ".join(kind.__name__ for kind in types)
        self.require(not types or type(value) in types, name, f"be of type {names}")
        return value

    def choice(self, name: str, options: Any) -> str:
        value = self.field(name, str)
        self.require(value in options, name, f"be one of {list(options)}")
        return value

    def count(self, name: str, least: int = 1) -> int:
        value = self.field(name, int)
        self.require(value >= least, name, f"be at least {least}")
        return value

    def number(self, name: str, least: float = 0.0, most: float = float_info.max) -> float:
        value = self.field(name, float, int)
        self.require(least <= value <= most, name, f"lie between {least:g} and {most:g}")
        return float(value)

    def shape(self, name: str, *lengths: int) -> tuple[int, ...]:
        sizes = self.field(name, list)
        valid = len(sizes) in lengths and all(type(size) is int and size > 0 for size in sizes)
        self.require(valid, name, f"hold {' or '.join(map(str, lengths))} positive whole numbers")
        return tuple(sizes)

    def section(self, name: str) -> "Section":
        return Section(self.field(name, dict), self.arrays, f"{self.prefix}{name}/", self.used)

    def sections(self, name: str) -> list["Section"]:
        items = self.field(name, list)
        self.require(all(type(item) is dict for item in items), name, "be a list of objects")
        return [
            Section(item, self.arrays, f"{self.prefix}{name}/{at}/", self.used)
            for at, item in enumerate(items)
        ]

    def stored(self) -> State:
        """A section without inner ones, as the state that it was written from."""
        own = (name for name in sorted(self.used) if name.startswith(self.prefix))
        return self.fields | {name.removeprefix(self.prefix): self.arrays[name] for name in own}

    def any_array(self, name: str) -> np.ndarray:
        self.require(self.prefix + name in self.arrays, name, "be among the arrays")
        self.used.add(self.prefix + name)
        return self.arrays[self.prefix + name]

    def array(
        self, name: str, dtype: type, *shape: int | None, least: float | None = None
    ) -> np.ndarray:
        """A finite array of exactly this type and shape, in which None is any length."""
        array = self.any_array(name)
        self.require(array.dtype == dtype, name, f"be {np.dtype(dtype)}, not {array.dtype}")
        fits = array.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, array.shape))
        self.require(fits, name, f"have shape {shape}, not {array.shape}".replace("None", "any"))
        self.require(np.isfinite(array).all(), name, "be finite")
        self.require(least is None or (array >= least).all(), name, f"be at least {least}")
        return array
