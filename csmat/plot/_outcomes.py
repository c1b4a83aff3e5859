"""What predictions cost, and which classes they find."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from .._data.costs import Cost
from .._data.labels import as_labels, locate, require
from .._data.outcomes import Outcomes
from ..metrics import gmean
from ._drawing import (
    MARKERS,
    MOST_ANNOTATED,
    MOST_TICKS,
    SIGNED,
    axes,
    colour_bar,
    grid_axes,
    inches,
    number,
    set_labels,
)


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

    annotated = len(columns) <= MOST_ANNOTATED
    ax = grid_axes(ax, rows, columns, cell=0.5 if annotated else 0.17)
    limit, gains = abs(totals).max() or 1.0, totals.min() < 0
    image = ax.imshow(
        np.ma.masked_where(counts == 0, totals),
        cmap=SIGNED if gains else "Reds",
        norm=Normalize(-limit if gains else 0, limit),
        interpolation="nearest",
    )
    if annotated:
        for row, column in np.argwhere(counts):
            total = totals[row, column]
            text = f"{number(total)}\n({number(counts[row, column])})"
            colour = "white" if abs(total) > 0.6 * limit else "black" if total else "grey"
            ax.text(column, row, text, ha="center", va="center", size="small", color=colour)
    ax.set(xlabel="Predicted", ylabel="True", title=f"Total cost {number(totals.sum())}")
    colour_bar(ax, image, "Cost (samples in brackets)" if annotated else "Cost", "neither")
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
    ax = axes(ax, 6 + inches(classes), 1.5 + row_height * min(len(classes), MOST_TICKS))
    positions = np.arange(len(classes))
    # Each model has its own lane within a row, so that equal recalls stay visible.
    lanes = np.linspace(-0.5, 0.5, len(results) + 2)[1:-1]
    for (name, outcomes), lane, marker in zip(results.items(), lanes, cycle(MARKERS)):
        mean = gmean(y_true, predictions[name], sample_weight=sample_weight)
        label = f"{name} (G-mean {mean:.2f})"
        ax.plot(outcomes.recalls()[shown], positions + lane, marker, markersize=5, label=label)
    for row in positions[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="grey", alpha=0.12, linewidth=0)
    set_labels(ax.yaxis, classes)
    ax.set(xlabel="Recall", ylabel="Class", ylim=(len(classes) - 0.5, -0.5))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
    return ax
