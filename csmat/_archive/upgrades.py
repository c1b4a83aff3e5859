"""From the contents of an older file to those of the current format, one format at a time."""

from typing import Any

import numpy as np

from .._data.pricing import Pricing
from .._data.schema import Schema
from .._data.state import Arrays, Inconsistent, Section, State, split
from .._data.values import from_json
from .._search.liveness import Liveness
from .estimators import read_classes, read_input

Contents = tuple[dict[str, Any], Arrays]


def to_current(fields: dict[str, Any], arrays: Arrays) -> Contents:
    return _from_format_1(fields, arrays) if fields["version"] == 1 else (fields, arrays)


def _from_format_1(fields: dict[str, Any], arrays: Arrays) -> Contents:
    """Only MatrixClassifierCV differs. Its maps become one member, beside its linear part."""
    root = Section(fields, arrays)
    if root.field("estimator") != "MatrixClassifierCV":
        return fields, arrays
    parameters, classes = root.section("parameters"), read_classes(root)
    shape, names = read_input(root)
    count = len(classes)
    weights = root.array("weights", np.float64, count, *shape).reshape(count, -1)
    sizes = root.array("class_sizes", np.float64, count, least=0)
    root.require(np.count_nonzero(sizes) > 1, "class_sizes", "count two classes")
    pricing = Pricing.from_format_1(classes, root.array("cost", np.float64, count, count), sizes)
    try:
        reshaped = from_json(Section(parameters.fields, arrays), "shape")
        schema = Schema.unbounded(shape, names, reshaped)
    except ValueError as error:
        raise Inconsistent(str(error).rstrip(".")) from None

    linear = {"aligned": "", "weights": weights, "intercepts": np.zeros(count)}
    members: list[State] = [{"part": 0, "kind": "linear", **linear}]
    scaling = {name: root.array(name, np.float64, weights.shape[1]) for name in ("centre", "scale")}
    if maps := root.field("members", list):
        members.append({"part": 0, "kind": "format 1", "members": maps, **scaling})
    blend = {
        "members": members,
        "columns": np.arange(count, dtype=np.int64),
        "intercepts": root.array("intercepts", np.float64, count),
        "log_shares": np.zeros(count),
        "liveness": [Liveness().state()],
        "familiarity": None,
        "unseen": None,
    }
    added, own = split(
        {
            "parameters": parameters.fields | {"unseen": None},
            "schema": schema.state(),
            "pricing": pricing.state(),
            "blend": blend,
            "results": {},
            "validation": np.full(count + 2, np.nan),
        }
    )
    for name, array in arrays.items():
        if name.startswith("members/"):
            own[f"blend/members/1/{name}"] = array
        elif name.startswith("values/") or name not in root.used:
            own[name] = array
    return fields | added, own
