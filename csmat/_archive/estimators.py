"""The six estimators as the header fields and arrays of a model file, and back."""

from collections.abc import Sequence
from math import comb, prod
from numbers import Integral
from sys import float_info
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.costs import as_mapping, is_labelled
from .._data.labels import encode as sorted_classes
from .._data.pricing import Pricing
from .._data.samples import Scaling
from .._data.state import Arrays, Inconsistent, Section
from .._data.values import decode, encode
from .._estimators.matrix import MatrixClassifier
from .._estimators.matrix_cv import MatrixClassifierCV
from .._estimators.published import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS
from .._runtime.threads import Workers
from .._search.ensemble import Ensemble
from . import members

# The names are those in files, whatever the classes and their signatures come to be.
_HO_KASHYAP = "r scale rho b0 tol max_iter"
ESTIMATORS: dict[str, tuple[type, str]] = {
    "MHKS": (MHKS, _HO_KASHYAP),
    "MatMHKS": (MatMHKS, f"shape {_HO_KASHYAP}"),
    "McMatMHKS": (McMatMHKS, f"shape {_HO_KASHYAP}"),
    "CsMcMatMHKS": (CsMcMatMHKS, f"cost weighting shape {_HO_KASHYAP}"),
    "MatrixClassifier": (
        MatrixClassifier,
        "cost rank alpha smoothing shape scale tol max_iter warm_start",
    ),
    "MatrixClassifierCV": (
        MatrixClassifierCV,
        "cost kernel ranks alphas smoothings shape class_prior cv random_state",
    ),
}
ONE_VS_ONE = (MHKS, MatMHKS)
FACTORED = (MatMHKS, McMatMHKS, CsMcMatMHKS)
RESULTS: dict[str, type] = {
    "mean_test_score": np.float64,
    "rank_test_score": np.int64,
    "n_samples": np.int64,
    "share": np.float64,
}


def _parameter_names(estimator: str) -> list[str]:
    return [*ESTIMATORS[estimator][1].split(), "n_jobs", "verbose"]


def describe(model: Any) -> tuple[dict[str, Any], Arrays]:
    name = next((name for name, (cls, _) in ESTIMATORS.items() if type(model) is cls), None)
    if name is None:
        raise TypeError(
            f"save(model, path) takes one of {', '.join(ESTIMATORS)}, got {type(model).__name__}. "
            "For a search, save its best_estimator_; pickle pipelines and subclasses."
        )
    check_is_fitted(model)
    arrays: Arrays = {}
    names = getattr(model, "feature_names_in_", None)
    fields = {
        "estimator": name,
        "parameters": {
            key: encode(_storable(key, getattr(model, key)), arrays)
            for key in _parameter_names(name)
        },
        "classes": encode(model.classes_, arrays),
        "sample_shape": list(map(int, model._sample_shape)),
        "feature_names": None if names is None else list(map(str, names)),
    }
    if model._axis_names:
        fields["axis_names"] = [names and list(names) for names in model._axis_names]
    if isinstance(model, MatrixClassifierCV):
        return fields | _describe_blend(model, arrays), arrays
    return fields, arrays | _linear_arrays(model)


def restore(fields: dict[str, Any], arrays: Arrays) -> Any:
    root = Section(fields, arrays)
    name = root.choice("estimator", ESTIMATORS)
    model = ESTIMATORS[name][0](**_parameters(root, _parameter_names(name)))
    shape = root.shape("sample_shape", 1, 2)
    model.classes_, model._sample_shape, model.n_features_in_ = _classes(root), shape, shape[0]
    names = root.field("feature_names", list, type(None))
    if names is not None:
        valid = (len(names),) == shape and all(type(name) is str for name in names)
        root.require(valid, "feature_names", "hold one string per column")
        model.feature_names_in_ = np.array(names, object)
    model._axis_names = _axis_names(root, shape)
    if isinstance(model, MatrixClassifierCV):
        _restore_blend(model, root)
    else:
        _restore_linear(model, root)
    if unused := arrays.keys() - root.used:
        raise Inconsistent(f"the arrays {sorted(unused)} are no part of this {name}")
    return model


def _axis_names(root: Section, shape: tuple[int, ...]) -> tuple:
    """The names of channels, which only a model that was fitted on named samples has."""
    if "axis_names" not in root.fields:
        return ()
    axes = root.field("axis_names", list)
    valid = len(axes) == len(shape) and all(
        names is None or (type(names) is list and list(map(type, names)) == [str] * size)
        for names, size in zip(axes, shape)
    )
    root.require(valid, "axis_names", "hold null or one string per entry for each axis")
    return tuple(names and tuple(names) for names in axes)


def _storable(name: str, value: Any) -> Any:
    """A parameter without pandas, and the default in place of a splitter or a generator."""
    if name in ("cost", "class_prior") and is_labelled(value):
        return as_mapping(value)
    if name == "cv" and not isinstance(value, Integral | Sequence | np.ndarray):
        return None
    if name == "random_state" and not isinstance(value, Integral | None):
        return 0
    return value


def _parameters(root: Section, names: list[str]) -> dict[str, Any]:
    """`fit` checks parameters, as for any estimator. Prediction reads only `n_jobs`."""
    fields = root.field("parameters", dict)
    root.require(fields.keys() == set(names), "parameters", f"be {names}")
    section = Section(fields, root.arrays, used=root.used)
    parameters = {name: decode(section, name) for name in names}
    try:
        Workers(parameters["n_jobs"])
    except ValueError as error:
        raise Inconsistent(str(error).rstrip(".")) from None
    return parameters


def _classes(root: Section) -> np.ndarray:
    classes = decode(root, "classes")
    valid = isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) > 1
    try:
        valid = valid and np.array_equal(sorted_classes(classes)[1], np.arange(len(classes)))
    except (TypeError, ValueError):
        valid = False
    root.require(valid, "classes", "be two or more distinct labels, in sorted order")
    return classes


def _votes(model: Any) -> bool:
    """Whether the model has a score per pair of classes."""
    return isinstance(model, ONE_VS_ONE) and len(model.classes_) > 2


def _linear_arrays(model: Any) -> Arrays:
    arrays = {
        "weights": model.coef_,
        "intercepts": model.intercept_,
        "objective": np.concatenate(model.objective_) if _votes(model) else model.objective_,
        "iterations": np.array(model.n_iter_, np.int64, ndmin=1),
    }
    if isinstance(model, ONE_VS_ONE):
        arrays["present"] = model._present
    if isinstance(model, FACTORED):
        arrays.update(row_factors=model.u_, column_factors=model.v_)
    if isinstance(model, CsMcMatMHKS):
        arrays["class_weights"] = model.class_weight_
    return arrays


def _restore_linear(model: Any, root: Section) -> None:
    n_classes, votes = len(model.classes_), _votes(model)
    n_scores = comb(n_classes, 2) if votes else n_classes
    model.coef_, model.intercept_ = _linear_part(root, n_scores, model._sample_shape)
    iterations = root.array("iterations", np.int64, n_scores if votes else 1, least=0)
    objective = root.array("objective", np.float64, sum(iterations.tolist()))
    model.n_iter_ = iterations if votes else len(objective)
    model.objective_ = np.split(objective, iterations.cumsum()[:-1]) if votes else objective
    if isinstance(model, ONE_VS_ONE):
        model._present = root.array("present", np.bool_, n_classes) != 0
        root.require(model._present.sum() > 1, "present", "mark two classes or more")
    if isinstance(model, FACTORED):
        model.u_ = root.array("row_factors", np.float64, n_scores, None)
        model.v_ = root.array("column_factors", np.float64, n_scores, None)
        size = model.u_.shape[1] * model.v_.shape[1]
        root.require(size == model.coef_[0].size, "row_factors", "fit column_factors and samples")
    if isinstance(model, CsMcMatMHKS):
        model.class_weight_ = root.array("class_weights", np.float64, n_classes, least=0)


def _linear_part(root: Section, count: int, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    weights = root.array("weights", np.float64, count, *shape)
    return weights, root.array("intercepts", np.float64, count)


def _describe_blend(model: Any, arrays: Arrays) -> dict[str, Any]:
    ensemble, results = model._ensemble, model.cv_results_
    arrays.update(
        weights=ensemble.weights.reshape(-1, *model._sample_shape),
        intercepts=ensemble.intercepts,
        centre=ensemble.scaling.centre,
        scale=ensemble.scaling.factors,
        cost=model.cost_,
        class_sizes=model._pricing.shares,
    )
    arrays.update({f"results/{key}": np.asarray(results[key], to) for key, to in RESULTS.items()})
    return {
        "linear": model._is_linear,
        "members": members.describe(ensemble.members, arrays),
        "candidates": encode(results["params"], arrays),
        "best_candidate": encode(model.best_params_, arrays),
        "best_score": float(model.best_score_),
    }


def _restore_blend(model: Any, root: Section) -> None:
    n_classes, size = len(model.classes_), prod(model._sample_shape)
    weights, intercepts = _linear_part(root, n_classes, model._sample_shape)
    scaling = Scaling(
        root.array("centre", np.float64, size), root.array("scale", np.float64, size, least=0)
    )
    blended = members.restore(root, n_classes, size)
    model._ensemble = Ensemble(weights.reshape(n_classes, size), intercepts, scaling, blended)
    model._is_linear = root.field("linear", bool)
    root.require(not (model._is_linear and blended), "members", "be empty in a linear model")
    cost = root.array("cost", np.float64, n_classes, n_classes)
    sizes = root.array("class_sizes", np.float64, n_classes, least=0)
    root.require(np.count_nonzero(sizes) > 1, "class_sizes", "count two classes")
    model._pricing = Pricing.from_format_1(model.classes_, cost, sizes)

    candidates, best = decode(root, "candidates"), decode(root, "best_candidate")
    valid = type(candidates) is list and all(type(params) is dict for params in candidates)
    root.require(valid, "candidates", "be a list of dicts")
    root.require(type(best) is dict, "best_candidate", "be a dict")
    model.cv_results_ = {"params": candidates} | {
        key: root.array(f"results/{key}", dtype, len(candidates)) for key, dtype in RESULTS.items()
    }
    model.best_params_, model.n_iter_ = best, len(candidates)
    model.best_score_ = root.number("best_score", least=-float_info.max)
