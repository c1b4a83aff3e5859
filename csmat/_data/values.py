"""Parameters and labels as JSON. Whatever JSON lacks is an object with one key, its tag."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Integral
from typing import Any, SupportsFloat

import numpy as np

from .labels import is_missing
from .state import Arrays, Inconsistent, Section


def to_json(value: Any, arrays: Arrays) -> Any:
    """The JSON for a value. Its arrays of numbers or text are added to `arrays`."""

    def each(items: Any) -> list:
        return [to_json(item, arrays) for item in items]

    match value:
        case bool() | np.bool_():
            return bool(value)
        case str():
            return str.__str__(value)  # the text itself, also of an enumeration's member
        case bytes():
            return {"bytes": value.hex()}
        case Integral():
            return int(value)
        case tuple():
            return {"tuple": each(value)}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
        case Sequence():
            return each(value)
        case _ if np.ndim(value) > 0:
            array = np.asarray(value)
            if array.dtype.kind not in "biufSU":
                return {"objects": each(array)}
            name = f"values/{len(arrays)}"
            arrays[name] = array
            return {"array": name}
        case SupportsFloat():
            number = float(value)
            return number if isfinite(number) else {"float": str(number)}
        case _ if is_missing(value):
            return None
    raise TypeError(f"A model file cannot hold {value!r}. Use numbers, text, lists or dicts.")


def from_json(section: Section, name: str) -> Any:
    """The value in a field of the header."""
    try:
        return _from_json(section.field(name), section)
    except (TypeError, ValueError, RecursionError) as error:
        raise Inconsistent(f"{name} holds a malformed value ({error})") from None


def _from_json(value: Any, section: Section) -> Any:
    if isinstance(value, list):
        return [_from_json(item, section) for item in value]
    if not isinstance(value, dict):
        return value
    (entry,) = value.items()
    match entry:
        case "bytes", str(digits):
            return bytes.fromhex(digits)
        case "float", "nan" | "inf" | "-inf" as text:
            return float(text)
        case "tuple", list(items):
            return tuple(_from_json(items, section))
        case "range", [start, stop, step]:
            return range(start, stop, step)
        case "dict", list(pairs) if all(isinstance(pair, list) for pair in pairs):
            return dict(_from_json(pairs, section))
        case "array", str(name):
            return section.any_array(name)
        case "objects", list(items):
            items = _from_json(items, section)
            if items and all(isinstance(row, np.ndarray) and row.dtype == object for row in items):
                return np.stack(items)
            return np.fromiter(items, object, len(items))
    raise ValueError(f"the tag {entry[0]!r} is unknown or has the wrong contents")
