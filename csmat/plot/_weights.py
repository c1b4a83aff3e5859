"""The weights of a linear model."""

from itertools import combinations
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from .._data.validation import check_samples
from .._estimators.published import _OneVsOne
from ._drawing import SIGNED, attribute, axes, colour_bar, grid_axes, inches, shorten

BRIGHTEST = 99.5  # the percentile of the weights' sizes at which the colour scale ends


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
    coef = attribute(model, "coef_", 'Only linear models have weights; try kernel="linear".')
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

    limit = np.percentile(abs(coef), BRIGHTEST) or abs(coef).max() or 1.0
    colours: dict = {"cmap": SIGNED, "norm": Normalize(-limit, limit), "interpolation": "nearest"}
    if coef.ndim == 2:
        rows = [f"{j} vs {i}" for i, j in combinations(classes, 2)] if pairwise else classes
        features = list(getattr(model, "feature_names_in_", range(coef.shape[1])))
        ax = grid_axes(ax, rows, features, cell=0.25)
        ax.imshow(coef, aspect="auto", **colours)
        ax.set(xlabel="Feature", ylabel="Pair" if pairwise else "Class")
    elif pairwise:
        ax = _pair_images(coef, classes, colours, ax)
    else:
        ax = _class_images(coef, classes, colours, ax)
    colour_bar(ax, ax.images[-1], "Weight" if X is None else "Weight × standard deviation", "both")
    return ax


def _class_images(coef: np.ndarray, classes: list, colours: dict, ax: Axes | None) -> Axes:
    """Captioned images in rows."""
    aspect = _aspect(coef)
    n_rows = ceil(len(coef) / ceil(sqrt(2 * len(coef) * aspect)))
    n_columns = ceil(len(coef) / n_rows)
    width = min(max(6.5 / n_columns, 0.75 * inches(classes), 0.8), 2.4)
    caption = 0.25 / (width * aspect)  # a quarter of an inch, in image heights
    ax = axes(ax, n_columns * width + 1, n_rows * (width * aspect + 0.25) + 0.2)
    for index, (image, label) in enumerate(zip(coef, classes)):
        row, column = divmod(index, n_columns)
        top = row * (1 + caption)
        ax.imshow(image, extent=(column - 0.46, column + 0.46, top + 0.92, top), **colours)
        text = shorten(label, int(13 * width))
        ax.text(column, top - caption / 10, text, ha="center", va="bottom", size="small")
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(top + 1, -caption), aspect=aspect)
    ax.set_axis_off()
    return ax


def _pair_images(coef: np.ndarray, classes: list, colours: dict, ax: Axes | None) -> Axes:
    """A triangle in which the pair i < j has column i and row j."""
    size = len(classes) - 1
    ax = grid_axes(ax, classes[1:], classes[:-1], cell=float(np.clip(6 / size, 0.25, 1.5)))
    for image, (i, j) in zip(coef, combinations(range(len(classes)), 2)):
        ax.imshow(image, extent=(i - 0.46, i + 0.46, j - 0.54, j - 1.46), **colours)
    ax.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), aspect=max(_aspect(coef), 0.7))
    ax.set(xlabel="Class that blue favours", ylabel="Class that red favours")
    ax.spines[:].set_visible(False)
    return ax


def _aspect(coef: np.ndarray) -> float:
    """An image's height over its width, bounded so that a long signal is not a sliver."""
    return float(np.clip(coef.shape[1] / coef.shape[2], 0.4, 1.5))
