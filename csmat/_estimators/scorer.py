"""The scikit-learn scorer that charges a model for the decisions it would really take."""

from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .._data.costs import Cost, CostTable
from .._data.labels import as_labels, locate, require, warn_of_two_readings
from .._data.outcomes import Outcomes, explicit_table


class CostScorer:
    # TunedThresholdClassifierCV takes a scorer apart into _score_func, _sign and _kwargs.
    _sign = -1

    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self.requests: dict[str, Any] = {"sample_weight": True, "sample_cost": True}
        self._kwargs: dict[str, Any] = {}

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> float:
        table = explicit_table(self.cost, sample_cost, len(as_labels(y_true, "y_true")))
        known = np.asarray(estimator.classes_).tolist()
        if table is not None and table.true is not None:
            warn_of_two_readings(known, table.true, table.name)
        if table is not None and table.has_actions:
            classes = Outcomes(y_true, y_true, None).classes_with(known)
            taken = _decisions(*_innermost(estimator, X), table, classes, sample_cost)
        elif sample_cost is not None:
            taken = _predictions(*_innermost(estimator, X), sample_cost)
        else:
            taken = estimator.predict(X)
        outcomes = Outcomes(y_true, taken, sample_weight)
        return -outcomes.mean(outcomes.bill(self.cost, None, sample_cost, known).paid())

    def __repr__(self) -> str:
        return f"cost_scorer({self.cost!r})"

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change the metadata that is requested, as for scikit-learn's own scorers."""
        self.requests.update(requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name, alias in self.requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    # The name under which TunedThresholdClassifierCV asks in scikit-learn 1.6.
    _get_metadata_request = get_metadata_routing

    def _score_func(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, sample_cost: Any = None
    ) -> float:
        outcomes = Outcomes(y_true, y_pred, sample_weight)
        return outcomes.mean(outcomes.costs(self.cost, None, sample_cost))

    def _accept_sample_weight(self) -> bool:
        # A search with several metrics asks each scorer this when routing is off.
        return True


def _innermost(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside searches and pipelines, and its input. They hide its other methods."""
    if hasattr(estimator, "best_estimator_"):
        return _innermost(estimator.best_estimator_, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    *steps, last = (step for _, step in estimator.steps)
    for step in steps:
        if hasattr(step, "transform"):  # "passthrough" and resamplers have none
            X = step.transform(X)
    return _innermost(last, X)


def _predictions(model: Any, X: Any, sample_cost: Any) -> np.ndarray:
    parameters = signature(model.predict).parameters
    takes_it = "sample_cost" in parameters or (
        any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
        and get_config()["enable_metadata_routing"]
        and get_routing_for_object(model).consumes("predict", ["sample_cost"])
    )
    return model.predict(X, sample_cost=sample_cost) if takes_it else model.predict(X)


def _decisions(model: Any, X: Any, table: CostTable, classes: list, sample_cost: Any) -> Any:
    """The model's own actions if `table` prices them, or else the cheapest under `table`."""
    prices, known = table.for_classes(classes), np.asarray(model.classes_).tolist()
    own = np.asarray(getattr(model, "actions_", known)).tolist()
    if sample_cost is None and own != known and -1 not in locate(own, prices.actions):
        return model.decide(X)
    columns = require(known, classes, "y_true")
    if hasattr(model, "predict_proba"):
        proba = model.predict_proba(X)
        for_all = np.zeros((len(proba), len(classes)))
        for_all[:, columns] = proba
        taken = prices.expected(for_all).argmin(axis=1)
    elif (prices.columns[columns] >= 0).all():
        predicted = np.searchsorted(model.classes_, model.predict(X))
        taken = prices.columns[columns][predicted]
    else:
        raise ValueError(
            f"{type(model).__name__} has no probabilities, so it cannot choose among the actions "
            f"{prices.actions}. Use MatrixClassifierCV, or give the cost a column for each class."
        )
    return prices.names(np.array(classes))[taken]
