"""What the pictures share: axes sized for their content, labels and colours."""

from math import ceil
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.image import AxesImage
from sklearn.utils.validation import check_is_fitted

MARKERS = "osD^vPX"
MOST_TICKS = 60
MOST_ANNOTATED = 12
LONGEST_LABEL = 28
SIGNED = "RdBu_r"


def attribute(model: Any, name: str, reason: str) -> Any:
    check_is_fitted(model)
    if not hasattr(model, name):
        raise ValueError(
            f"{type(model).__name__} has no {name} to draw. {reason} "
            "From a pipeline or a search, pass the classifier inside it."
        )
    return getattr(model, name)


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="compressed")[1] if ax is None else ax


def grid_axes(ax: Axes | None, rows: list, columns: list, cell: float) -> Axes:
    """Axes with labelled rows and columns, about `cell` inches each on a new figure."""
    width = max(cell * min(len(columns), MOST_TICKS), 3)
    height = max(cell * min(len(rows), MOST_TICKS), 2.5)
    upright = inches(columns) > width / min(len(columns), MOST_TICKS)
    ax = axes(ax, width + inches(rows) + 1.5, height + upright * inches(columns) + 1)
    set_labels(ax.yaxis, rows)
    set_labels(ax.xaxis, columns, rotation=90 * upright)
    return ax


def set_labels(axis: Axis, labels: list, rotation: int = 0) -> None:
    at = range(0, len(labels), ceil(len(labels) / MOST_TICKS))
    axis.set_ticks(at, [shorten(labels[i]) for i in at], size="small", rotation=rotation)


def colour_bar(ax: Axes, image: AxesImage, label: str, extend: str) -> None:
    ax.figure.colorbar(image, ax=ax, label=label, extend=extend, fraction=0.05, pad=0.02, aspect=30)


def inches(labels: list) -> float:
    """About the width of the longest label."""
    return 0.07 * max(len(shorten(label)) for label in labels)


def shorten(label: Any, most: int = LONGEST_LABEL) -> str:
    """A label as literal text. A long one loses its middle: labels often differ at one end."""
    text = str(label)
    if len(text) > most:
        text = f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
    return text.replace("$", r"\$")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
