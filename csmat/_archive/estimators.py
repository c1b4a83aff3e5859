"""The six estimators as the header fields and arrays of a model file, and back."""

from collections.abc import Sequence
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.costs import as_mapping, is_labelled
from .._data.labels import encode
from .._data.state import Arrays, Inconsistent, Section
from .._data.values import from_json, to_json
from .._estimators.matrix import MatrixClassifier
from .._estimators.matrix_cv import MatrixClassifierCV
from .._estimators.published import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS
from .._runtime.threads import Workers
from . import blends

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
        "cost kernel ranks alphas smoothings shape class_prior unseen cv random_state",
    ),
}
ONE_VS_ONE = (MHKS, MatMHKS)
FACTORED = (MatMHKS, McMatMHKS, CsMcMatMHKS)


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
    fields = {
        "estimator": name,
        "parameters": {
            key: to_json(_storable(key, getattr(model, key)), arrays)
            for key in _parameter_names(name)
        },
        "classes": to_json(model.classes_, arrays),
    }
    if isinstance(model, MatrixClassifierCV):
        return fields | blends.describe(model, arrays), arrays
    names = getattr(model, "feature_names_in_", None)
    fields["sample_shape"] = list(map(int, model._sample_shape))
    fields["feature_names"] = None if names is None else list(map(str, names))
    if model._axis_names:
        fields["axis_names"] = [names and list(names) for names in model._axis_names]
    return fields, arrays | _linear_arrays(model)


def restore(fields: dict[str, Any], arrays: Arrays) -> Any:
    root = Section(fields, arrays)
    name = root.choice("estimator", ESTIMATORS)
    model = ESTIMATORS[name][0](**_parameters(root, _parameter_names(name)))
    if isinstance(model, MatrixClassifierCV):
        blends.restore(model, root, read_classes(root))
    else:
        _restore_linear(model, root)
    if unused := arrays.keys() - root.used:
        raise Inconsistent(f"the arrays {sorted(unused)} are no part of this {name}")
    return model


def read_input(root: Section) -> tuple[tuple[int, ...], np.ndarray | None]:
    """The shape of a sample, and the names of its columns."""
    shape, names = root.shape("sample_shape", 1, 2), root.field("feature_names", list, type(None))
    if names is None:
        return shape, None
    valid = (len(names),) == shape and all(type(name) is str for name in names)
    root.require(valid, "feature_names", "hold one string per column")
    return shape, np.array(names, object)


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
    if name in ("cost", "class_prior", "unseen") and is_labelled(value):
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
    parameters = {name: from_json(section, name) for name in names}
    try:
        Workers(parameters["n_jobs"])
    except ValueError as error:
        raise Inconsistent(str(error).rstrip(".")) from None
    return parameters


def read_classes(root: Section) -> np.ndarray:
    classes = from_json(root, "classes")
    valid = isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) > 1
    try:
        valid = valid and np.array_equal(encode(classes)[1], np.arange(len(classes)))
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
    shape, names = read_input(root)
    model.classes_, model._sample_shape, model.n_features_in_ = read_classes(root), shape, shape[0]
    model._axis_names = _axis_names(root, shape)
    if names is not None:
        model.feature_names_in_ = names
    n_classes, votes = len(model.classes_), _votes(model)
    n_scores = comb(n_classes, 2) if votes else n_classes
    model.coef_ = root.array("weights", np.float64, n_scores, *shape)
    model.intercept_ = root.array("intercepts", np.float64, n_scores)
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
