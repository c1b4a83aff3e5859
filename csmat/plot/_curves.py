"""Models side by side, as prices rise or as iterations pass."""

from collections.abc import Hashable, Mapping, Sequence
from inspect import signature
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import clone

from .._data.costs import as_finite
from .._data.labels import as_labels, encode, require
from ..metrics import mean_cost
from ._drawing import MARKERS, MOST_ANNOTATED, attribute, axes, number, shorten


def convergence(models: Any, *, ax: Axes | None = None) -> Axes:
    """The objective after each iteration, on a logarithmic scale.

    A one-vs-one model shows the sum over its pairs, in which a finished pair keeps its last value.

    Parameters
    ----------
    models : fitted classifier with ``objective_``, or dict
        One model, or ``{name: model}``.
    ax : Axes, optional
        Where to draw.
    """
    curves = {}
    for name, model in _named(models).items():
        history = attribute(model, "objective_", "Only iterative solvers keep that history.")
        pairs = [h for h in history if len(h)] if isinstance(history, list) else [history]
        length = max(map(len, pairs))
        curves[name] = np.sum([np.pad(h, (0, length - len(h)), "edge") for h in pairs], axis=0)
    ax = axes(ax, 6, 4)
    for name, curve in curves.items():
        ax.plot(np.arange(1, len(curve) + 1), curve, "o-", markevery=[-1], label=name)
    ax.set(xlabel="Iteration", ylabel="Objective", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    low, high = ax.get_ylim()
    if high < 10 * low:  # less than a decade may hold hardly any logarithmic tick
        ax.yaxis.set_major_locator(AutoLocator())
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_yticks([], minor=True)
    ax.legend()
    return ax


def cost_curve(
    models: Any,
    X_train: ArrayLike,
    y_train: ArrayLike,
    X_test: ArrayLike,
    y_test: ArrayLike,
    *,
    dear: Hashable | Sequence[Hashable],
    ratios: ArrayLike = (1, 2, 5, 10, 20, 50, 100),
    ax: Axes | None = None,
) -> Axes:
    """The mean test cost when an error on a `dear` class costs `ratio` and any other costs 1.

    Parameters
    ----------
    models : classifier or dict
        One model, or ``{name: model}``; only clones are fitted. A model whose ``predict`` takes
        ``cost`` is fitted once and given each cost there. Otherwise one with a ``cost`` parameter,
        also inside a pipeline, is fitted for each ratio. Any other is fitted once, blind to cost.
        Wrap a fitted model in ``sklearn.frozen.FrozenEstimator`` to use it as it is.
    X_train, y_train, X_test, y_test : array-like
        The samples and labels to fit on, and those to measure on.
    dear : label or list of labels
        The classes whose price varies.
    ratios : array-like, default=(1, 2, 5, 10, 20, 50, 100)
        Their prices, all positive.
    ax : Axes, optional
        Where to draw.
    """
    prices = as_finite(ratios, "ratios")
    if prices.ndim != 1 or len(prices) == 0 or prices.min() <= 0:
        raise ValueError(f"ratios must be a list of positive numbers, got {ratios!r}.")
    prices = np.sort(prices)
    seen = np.concatenate([as_labels(y_train, "y_train"), as_labels(y_test, "y_test")])
    classes = encode(seen)[0].tolist()
    dear_classes = np.ravel(np.asarray(dear)).tolist()
    dear_codes = require(dear_classes, classes, "y_train with y_test")
    costs = [
        {label: price if code in dear_codes else 1.0 for code, label in enumerate(classes)}
        for price in prices.tolist()
    ]
    curves = {}
    for name, model in _named(models).items():
        predictions = _predictions(clone(model), costs, X_train, y_train, X_test)
        curves[name] = [mean_cost(y_test, y_pred, cost) for y_pred, cost in zip(predictions, costs)]
    ax = axes(ax, 6, 4)
    for (name, curve), marker in zip(curves.items(), cycle(MARKERS)):
        ax.plot(prices, curve, marker=marker, markersize=5, label=name)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    if len(prices) <= MOST_ANNOTATED:
        ax.set_xticks(prices, [number(price) for price in prices])
        ax.set_xticks([], minor=True)
    ax.set_ylim(bottom=0)
    names = shorten(", ".join(map(str, dear_classes)))
    ax.set(xlabel=f"Price of an error on {names} (others cost 1)", ylabel="Mean cost")
    ax.legend()
    return ax


def _predictions(model: Any, costs: list[dict], X: Any, y: Any, X_test: Any) -> list[np.ndarray]:
    """The predictions under each cost, from as few fits as the model allows."""
    if "cost" in signature(model.predict).parameters:
        model.fit(X, y)
        return [model.predict(X_test, cost=cost) for cost in costs]
    names = [name for name in model.get_params() if name.rpartition("__")[2] == "cost"]
    if not names:
        return [model.fit(X, y).predict(X_test)] * len(costs)
    clones = (clone(model).set_params(**dict.fromkeys(names, cost)) for cost in costs)
    return [each.fit(X, y).predict(X_test) for each in clones]


def _named(models: Any) -> Mapping[str, Any]:
    if isinstance(models, Mapping) and models:
        return models
    if not hasattr(models, "fit"):
        raise ValueError("models must be one classifier or {name: classifier}.")
    return {type(models).__name__: models}
