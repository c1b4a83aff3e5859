"""Pictures of models and costs. They need Matplotlib, which the extra ``plot`` installs.

Each function draws on ``ax``, or on a new figure sized for its content, and returns the axes.
"""

from collections.abc import Hashable, Mapping, Sequence
from inspect import signature
from itertools import combinations, cycle
from math import ceil, sqrt
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import AutoLocator, MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ._data.costs import Cost, as_finite
from ._data.labels import as_labels, encode, locate, require
from ._data.outcomes import Outcomes
from ._data.validation import check_samples
from ._estimators.published import _OneVsOne
from .metrics import gmean, mean_cost

__all__ = ["confusion", "convergence", "cost_curve", "recalls", "weights"]

_MARKERS = "osD^vPX"
_MOST_TICKS = 60
_MOST_ANNOTATED = 12
_LONGEST_LABEL = 28
_SIGNED = "RdBu_r"


def weights(model: Any, X: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """The weights of a linear model: red raises a score and blue lowers it.

    Matrices get an image per class, or a triangle of images for the pairs of a one-vs-one model.
    A table gets a row per class or pair. The colour scale is shared, and ends at the 99.5th
    percentile of the weights' sizes so that an outlier cannot wash out the rest.

    Parameters
    ----------
    model : fitted classifier with ``coef_``
        If it has a ``shape``, flat weights are reshaped to that.
    X : array-like, optional
        Samples whose standard deviations multiply the weights, which makes features in different
        units comparable.
    ax : Axes, optional
        Where to draw.
    """
    coef = _attribute(model, "coef_", 'Only linear models have weights; try kernel="linear".')
    if X is not None:
        samples = check_samples(X)
        if samples.shape[1:] != coef.shape[1:]:
            raise ValueError(
                f"X has samples of shape {samples.shape[1:]}, but the model takes {coef.shape[1:]}."
            )
        coef = coef * samples.std(axis=0)
    if getattr(model, "shape", None) is not None:
        coef = coef.reshape(-1, *model.shape)
    classes = model.classes_.tolist()
    pairwise = isinstance(model, _OneVsOne) and len(classes) > 2
    if len(coef) == 1:
        classes = classes[1:]  # scikit-learn's two-class models score only the second class
    if not pairwise and len(coef) != len(classes):
        raise ValueError(
            f"coef_ has {len(coef)} rows for {len(classes)} classes; expected one each."
        )

    limit = np.percentile(abs(coef), 99.5) or abs(coef).max() or 1.0
    colours: dict = {"cmap": _SIGNED, "norm": Normalize(-limit, limit), "interpolation": "nearest"}
    if coef.ndim == 2:
        rows = [f"{j} vs {i}" for i, j in combinations(classes, 2)] if pairwise else classes
        features = list(getattr(model, "feature_names_in_", range(coef.shape[1])))
        ax = _grid_axes(ax, rows, features, cell=0.25)
        ax.imshow(coef, aspect="auto", **colours)
        ax.set(xlabel="Feature", ylabel="Pair" if pairwise else "Class")
    elif pairwise:
        ax = _pair_images(coef, classes, colours, ax)
    else:
        ax = _class_images(coef, classes, colours, ax)
    _colour_bar(ax, ax.images[-1], "Weight" if X is None else "Weight × standard deviation", "both")
    return ax


def confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    cost: Cost = None,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sample_cost: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A confusion matrix coloured by what each cell costs, under ``C[true, predicted]``.

    It takes the parameters of `csmat.metrics.total_cost`, and its cells sum to that total. Actions
    such as "refer" get further columns. Up to 12 columns, a cell shows its cost above its count.
    """
    outcomes = Outcomes(y_true, y_pred, sample_weight)
    costs = outcomes.costs(cost, labels, sample_cost)
    rows = outcomes.classes if labels is None else as_labels(labels, "labels").tolist()
    columns = rows + [
        a for a, at in zip(outcomes.actions, locate(outcomes.actions, rows)) if at < 0
    ]
    cells = (
        np.array(require(outcomes.classes, rows, "labels"))[outcomes.true_codes],
        np.array(locate(outcomes.actions, columns))[outcomes.action_codes],
    )
    counts, totals = np.zeros((2, len(rows), len(columns)))
    np.add.at(counts, cells, outcomes.weights)
    np.add.at(totals, cells, outcomes.weights * costs)

    annotated = len(columns) <= _MOST_ANNOTATED
    ax = _grid_axes(ax, rows, columns, cell=0.5 if annotated else 0.17)
    limit, gains = abs(totals).max() or 1.0, totals.min() < 0
    image = ax.imshow(
        np.ma.masked_where(counts == 0, totals),
        cmap=_SIGNED if gains else "Reds",
        norm=Normalize(-limit if gains else 0, limit),
        interpolation="nearest",
    )
    if annotated:
        for row, column in np.argwhere(counts):
            total = totals[row, column]
            text = f"{_number(total)}\n({_number(counts[row, column])})"
            colour = "white" if abs(total) > 0.6 * limit else "black" if total else "grey"
            ax.text(column, row, text, ha="center", va="center", size="small", color=colour)
    ax.set(xlabel="Predicted", ylabel="True", title=f"Total cost {_number(totals.sum())}")
    _colour_bar(ax, image, "Cost (samples in brackets)" if annotated else "Cost", "neither")
    return ax


def recalls(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of each class that each model gets right, with its G-mean in the legend.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    predictions : dict
        ``{name: y_pred}``, with one entry per model.
    sample_weight : array-like of shape (n,), optional
        How many times each sample counts. A class without weight is left out.
    ax : Axes, optional
        Where to draw.
    """
    if not hasattr(predictions, "items") or len(predictions) == 0:
        raise ValueError("predictions must be {name: y_pred}, with at least one model.")
    results = {name: Outcomes(y_true, y, sample_weight) for name, y in predictions.items()}
    first = next(iter(results.values()))
    shown = np.flatnonzero(first.class_sizes())
    classes = [first.classes[at] for at in shown]
    row_height = 0.1 + 0.07 * len(results)
    ax = _axes(ax, 6 + _inches(classes), 1.5 + row_height * min(len(classes), _MOST_TICKS))
    positions = np.arange(len(classes))
    # Each model has its own lane within a row, so that equal recalls stay visible.
    lanes = np.linspace(-0.5, 0.5, len(results) + 2)[1:-1]
    for (name, outcomes), lane, marker in zip(results.items(), lanes, cycle(_MARKERS)):
        mean = gmean(y_true, predictions[name], sample_weight=sample_weight)
        label = f"{name} (G-mean {mean:.2f})"
        ax.plot(outcomes.recalls()[shown], positions + lane, marker, markersize=5, label=label)
    for row in positions[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="grey", alpha=0.12, linewidth=0)
    _label(ax.yaxis, classes)
    ax.set(xlabel="Recall", ylabel="Class", ylim=(len(classes) - 0.5, -0.5))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
    return ax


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
        history = _attribute(model, "objective_", "Only iterative solvers keep that history.")
        pairs = [h for h in history if len(h)] if isinstance(history, list) else [history]
        length = max(map(len, pairs))
        curves[name] = np.sum([np.pad(h, (0, length - len(h)), "edge") for h in pairs], axis=0)
    ax = _axes(ax, 6, 4)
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
    ax = _axes(ax, 6, 4)
    for (name, curve), marker in zip(curves.items(), cycle(_MARKERS)):
        ax.plot(prices, curve, marker=marker, markersize=5, label=name)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    if len(prices) <= _MOST_ANNOTATED:
        ax.set_xticks(prices, [_number(price) for price in prices])
        ax.set_xticks([], minor=True)
    ax.set_ylim(bottom=0)
    names = _shorten(", ".join(map(str, dear_classes)))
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


def _attribute(model: Any, name: str, reason: str) -> Any:
    check_is_fitted(model)
    if not hasattr(model, name):
        raise ValueError(
            f"{type(model).__name__} has no {name} to draw. {reason} "
            "From a pipeline or a search, pass the classifier inside it."
        )
    return getattr(model, name)


def _class_images(coef: np.ndarray, classes: list, colours: dict, ax: Axes | None) -> Axes:
    """Captioned images in rows."""
    aspect = _aspect(coef)
    n_rows = ceil(len(coef) / ceil(sqrt(2 * len(coef) * aspect)))
    n_columns = ceil(len(coef) / n_rows)
    width = min(max(6.5 / n_columns, 0.75 * _inches(classes), 0.8), 2.4)
    caption = 0.25 / (width * aspect)  # a quarter of an inch, in image heights
    ax = _axes(ax, n_columns * width + 1, n_rows * (width * aspect + 0.25) + 0.2)
    for index, (image, label) in enumerate(zip(coef, classes)):
        row, column = divmod(index, n_columns)
        top = row * (1 + caption)
        ax.imshow(image, extent=(column - 0.46, column + 0.46, top + 0.92, top), **colours)
        text = _shorten(label, int(13 * width))
        ax.text(column, top - caption / 10, text, ha="center", va="bottom", size="small")
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(top + 1, -caption), aspect=aspect)
    ax.set_axis_off()
    return ax


def _pair_images(coef: np.ndarray, classes: list, colours: dict, ax: Axes | None) -> Axes:
    """A triangle in which the pair i < j has column i and row j."""
    size = len(classes) - 1
    ax = _grid_axes(ax, classes[1:], classes[:-1], cell=float(np.clip(6 / size, 0.25, 1.5)))
    for image, (i, j) in zip(coef, combinations(range(len(classes)), 2)):
        ax.imshow(image, extent=(i - 0.46, i + 0.46, j - 0.54, j - 1.46), **colours)
    ax.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), aspect=max(_aspect(coef), 0.7))
    ax.set(xlabel="Class that blue favours", ylabel="Class that red favours")
    ax.spines[:].set_visible(False)
    return ax


def _aspect(coef: np.ndarray) -> float:
    """An image's height over its width, bounded so that a long signal is not a sliver."""
    return float(np.clip(coef.shape[1] / coef.shape[2], 0.4, 1.5))


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="compressed")[1] if ax is None else ax


def _grid_axes(ax: Axes | None, rows: list, columns: list, cell: float) -> Axes:
    """Axes with labelled rows and columns, about `cell` inches each on a new figure."""
    width = max(cell * min(len(columns), _MOST_TICKS), 3)
    height = max(cell * min(len(rows), _MOST_TICKS), 2.5)
    upright = _inches(columns) > width / min(len(columns), _MOST_TICKS)
    ax = _axes(ax, width + _inches(rows) + 1.5, height + upright * _inches(columns) + 1)
    _label(ax.yaxis, rows)
    _label(ax.xaxis, columns, rotation=90 * upright)
    return ax


def _label(axis: Axis, labels: list, rotation: int = 0) -> None:
    at = range(0, len(labels), ceil(len(labels) / _MOST_TICKS))
    axis.set_ticks(at, [_shorten(labels[i]) for i in at], size="small", rotation=rotation)


def _colour_bar(ax: Axes, image: AxesImage, label: str, extend: str) -> None:
    ax.figure.colorbar(image, ax=ax, label=label, extend=extend, fraction=0.05, pad=0.02, aspect=30)


def _inches(labels: list) -> float:
    """About the width of the longest label."""
    return 0.07 * max(len(_shorten(label)) for label in labels)


def _shorten(label: Any, most: int = _LONGEST_LABEL) -> str:
    """A label as literal text. A long one loses its middle: labels often differ at one end."""
    text = str(label)
    if len(text) > most:
        text = f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
    return text.replace("$", r"\$")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
