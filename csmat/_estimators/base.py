"""What the six estimators share: reading their input, and turning scores into labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.axis_names import AxisNames, axis_names
from .._data.labels import as_labels, encode, has_own_order
from .._data.samples import linear_scores
from .._data.validation import (
    check_class_sizes,
    check_length,
    check_samples,
    check_weights,
    drop_unit_axis,
    is_lazy,
    matrix_shape,
    shape_error,
)
from .._data.wild import warn_of_wild, without_wild
from .._kernels.passes import first_highest
from .._runtime.warnings import warn


@dataclass(frozen=True)
class Training:
    """Checked training data. `samples` is a (n, d1, d2) view of the caller's memory.

    Samples that are wild throughout have lost their weight.
    """

    samples: np.ndarray
    sample_shape: tuple[int, ...]
    classes: np.ndarray
    codes: np.ndarray  # into `classes`
    weights: np.ndarray
    class_sizes: np.ndarray
    present: np.ndarray  # which classes have weight
    own_order: bool  # whether people would list the classes in another order

    @staticmethod
    def read(X: Any, y: ArrayLike, sample_weight: ArrayLike | None, shape: Any) -> "Training":
        samples = check_samples(X)
        labels = as_labels(y)
        check_length(len(labels), len(samples), "y")
        classes, codes = encode(labels)
        matrices = samples.reshape(len(samples), *matrix_shape(samples.shape[1:], shape))
        given = check_weights(sample_weight, len(samples))
        weights = without_wild(matrices, given, codes)
        if weights is not given:
            warn_of_wild(np.flatnonzero(weights != given))
        sizes = np.bincount(codes, weights)
        present = check_class_sizes(sizes)
        own_order = has_own_order(classes.tolist(), y)
        return Training(
            matrices, samples.shape[1:], classes, codes, weights, sizes, present, own_order
        )


def among_present(codes: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Codes into the classes that have weight. Samples of the others get some valid code."""
    return codes if present.all() else np.maximum(present.cumsum() - 1, 0)[codes]


def for_all_classes(values: np.ndarray, present: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """One entry per class, given one per class with weight."""
    if len(values) == len(present):
        return values
    full = np.full((len(present), *values.shape[1:]), fill)
    full[present] = values
    return full


def is_probe(X: Any, n_features: int) -> bool:
    """Whether X is the row of zeros by which wrappers such as MAPIE test that a model is fitted.

    It stands for one blank sample of the model's own shape.
    """
    return isinstance(X, np.ndarray) and X.shape == (1, n_features) and not X.any()


def warn_not_converged(estimator: Any, penalty: str) -> None:
    warn(
        f"{type(estimator).__name__} stopped at max_iter={estimator.max_iter} before reaching "
        f"tol={estimator.tol}. Raise max_iter, tol or {penalty}.",
        ConvergenceWarning,
    )


class Classifier(ClassifierMixin, BaseEstimator):
    """What scikit-learn asks of every estimator here. Subclasses give `predict`."""

    n_jobs: int | None
    classes_: np.ndarray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. For the cost, see `csmat.metrics.cost_scorer`."""
        if is_lazy(X):
            from .lazy import accuracy

            return accuracy(self.predict(X), y, sample_weight)
        return super().score(X, as_labels(y), sample_weight)  # scikit-learn refuses StringDType


class LinearClassifier(Classifier):
    """It takes dense numbers, and predicts the class with the highest of its `_scores`."""

    coef_: np.ndarray
    intercept_: np.ndarray
    _axis_names: AxisNames = ()

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n, K), or for two classes (n,) and positive for ``classes_[1]``."""
        return self._decisions(self._read(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The label of the highest score for each sample."""
        return self._predictions(self._read(X))

    def _decisions(self, samples: np.ndarray) -> np.ndarray:
        if len(self.classes_) > 2:
            return self._scores(samples)
        weights, intercepts = self._flat_weights(), self.intercept_
        difference = weights[1:] - weights[:1], intercepts[1:] - intercepts[:1]
        return linear_scores(samples, *difference, self.n_jobs)[:, 0]

    def _predictions(self, samples: np.ndarray) -> np.ndarray:
        scores = self._decisions(samples)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else first_highest(scores))

    def _scores(self, samples: np.ndarray) -> np.ndarray:
        return linear_scores(samples, self._flat_weights(), self.intercept_, self.n_jobs)

    def _flat_weights(self) -> np.ndarray:
        return np.ascontiguousarray(self.coef_, np.float64).reshape(len(self.coef_), -1)

    def _record_input(self, X: Any, sample_shape: tuple[int, ...], classes: np.ndarray) -> None:
        if hasattr(X, "columns") or "feature_names_in_" in vars(self):
            validate_data(self, X, skip_check_array=True)
        self._sample_shape = sample_shape
        self._axis_names = axis_names(drop_unit_axis(X))
        self.n_features_in_ = sample_shape[0]  # X.shape[1], as scikit-learn and its wrappers expect
        self.classes_ = classes

    def _read(self, X: Any) -> np.ndarray:
        """Samples to predict, as (n, d1, d2)."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if len(self._sample_shape) == 1 and (
            hasattr(X, "columns") or "feature_names_in_" in vars(self)
        ):
            # With ensure_2d off, this checks the names alone.
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        if len(self._sample_shape) > 1 and is_probe(X, self.n_features_in_):
            X = np.zeros((1, *self._sample_shape))
        samples = check_samples(X, self._axis_names)
        if samples.shape[1:] != self._sample_shape:
            raise shape_error(samples.shape, self._sample_shape, type(self).__name__)
        return samples if samples.ndim == 3 else samples[:, :, None]
