"""What a fitted MatrixClassifierCV stores. Its schema, prices and members write themselves."""

from sys import float_info
from typing import Any

import numpy as np

from .._data.pricing import Pricing
from .._data.schema import Schema
from .._data.state import Arrays, Section, split
from .._data.values import from_json, to_json
from .._estimators import validation_report
from .._search.ensemble import Ensemble

RESULTS: dict[str, type] = {
    "mean_test_score": np.float64,
    "rank_test_score": np.int64,
    "n_samples": np.int64,
    "share": np.float64,
}


def describe(model: Any, arrays: Arrays) -> dict[str, Any]:
    """The header's fields. The arrays are added to `arrays`."""
    results, validation = model.cv_results_, model.validation_
    figures = [validation["mean_cost"], validation["constant_cost"], *validation["recall"].values()]
    fields, own = split(
        {
            "schema": model._schema.state(),
            "pricing": model._pricing.state(),
            "blend": model._ensemble.state(),
            "results": {key: np.asarray(results[key], to) for key, to in RESULTS.items()},
            "validation": np.array(figures, np.float64),
        }
    )
    arrays |= own
    return fields | {
        "linear": model._is_linear,
        "candidates": to_json(results["params"], arrays),
        "best_candidate": to_json(model.best_params_, arrays),
        "best_score": float(model.best_score_),
    }


def restore(model: Any, root: Section, classes: np.ndarray) -> None:
    schema = Schema.restore(root.section("schema"))
    model._record_schema(schema, classes)
    model._pricing = Pricing.restore(root.section("pricing"), classes)
    model._ensemble = Ensemble.restore(root.section("blend"), schema.parts, len(classes))
    model._is_linear = root.field("linear", bool)
    kinds = [placed.kind for placed in model._ensemble.members]
    valid = set(kinds) == {"linear"} and len(kinds) <= len(schema.parts)
    root.require(valid or not model._is_linear, "blend", "have one linear member for each part")

    figures = root.any_array("validation")
    valid = figures.dtype == np.float64 and figures.shape == (len(classes) + 2,)
    root.require(valid, "validation", "hold two costs and a recall for each class")
    model.validation_ = validation_report.as_dict(figures, classes)
    candidates, best = from_json(root, "candidates"), from_json(root, "best_candidate")
    valid = type(candidates) is list and all(type(params) is dict for params in candidates)
    root.require(valid, "candidates", "be a list of dicts")
    root.require(type(best) is dict, "best_candidate", "be a dict")
    results = root.section("results")
    model.cv_results_ = {"params": candidates} | {
        key: results.array(key, dtype, len(candidates)) for key, dtype in RESULTS.items()
    }
    model.best_params_, model.n_iter_ = best, len(candidates)
    model.best_score_ = root.number("best_score", least=-float_info.max)
