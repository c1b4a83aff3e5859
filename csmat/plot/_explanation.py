"""What drove one decision: bars for columns, a shaded trace for signals, an overlay for images."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from .._data.fields import MatrixField, TableField
from .._data.matrices import Matrix
from .._estimators.explanation import Piece, is_signal
from ._drawing import SIGNED, attribute, axes, colour_bar, number, set_labels, shorten

MOST_BARS = 14
MOST_TRACES = 32  # more channels are drawn as an image
LABEL = "Contribution to the log odds"


def explanation(model: Any, x: Any, *, ax: Axes | None = None) -> Axes:
    """What drove the prediction for one sample: red speaks for it, and blue for the runner-up.

    A table gets a bar for each of its weightiest columns, a signal a trace on shaded blocks, and an
    image an overlay. A sample of several parts gets a panel for each. The numbers are those of
    ``model.explain``, summed over each block.

    Parameters
    ----------
    model : fitted MatrixClassifierCV
        The model whose prediction is explained.
    x : sample
        One sample, such as ``X[0]`` or ``table.iloc[0]``, or a batch of one.
    ax : Axes, optional
        Where to draw.
    """
    attribute(model, "explain", "For a linear model, draw its weights.")
    (result,) = model._explanations(_batch_of_one(model, x))
    panels = list(zip(model._schema.fields, result.pieces, result.contributions))
    heights = [_height(piece) for piece in result.pieces]
    picture = len(panels) == 1 and _is_picture(result.pieces[0])
    ax = axes(ax, 5.5 if picture else 7.5, sum(heights) + 0.6)
    for panel, (field, piece, values) in zip(_panels(ax, heights), panels):
        if isinstance(field, TableField):
            _bars(panel, field, piece, values)
        else:
            _blocks(panel, field, piece, values)
        if len(panels) > 1:
            name = f"{shorten(piece.part.name)}: {values.sum():+.2f}"
            panel.set_title(name, loc="left", size="medium")
    chosen, rival = (shorten(model.classes_[code]) for code in (result.chosen, result.rival))
    odds = f"log odds {result.odds:.2f}, against {result.typical_odds:.2f} for a typical sample"
    ax.set_title(f"Why {chosen} and not {rival}\n{odds}", size="medium", pad=6 if ax.axison else 22)
    return ax


def _batch_of_one(model: Any, x: Any) -> Any:
    schema = model._schema
    if hasattr(x, "to_frame") and getattr(x, "ndim", None) == 1 and schema.names:
        return x.to_frame().T
    problems = []
    for batch in x, [x]:
        try:
            count = len(schema.split(batch)[0])
        except ValueError as error:
            problems.append(str(error))
            continue
        if count == 1:
            return batch
        problems.append(f"It holds {count}: choose one, as X[0] does.")
    raise ValueError(f"x must be one sample. {problems[0]}")


def _is_picture(piece: Piece) -> bool:
    part = piece.part
    return isinstance(part, Matrix) and (not is_signal(part) or part.shape[0] > MOST_TRACES)


def _height(piece: Piece) -> float:
    """In inches."""
    if piece.part.form == "table":
        return 0.8 + 0.25 * min(len(piece.cells), MOST_BARS + 1)
    return 3.8 if _is_picture(piece) else float(np.clip(1 + 0.4 * len(piece.cells), 2, 7))


def _panels(ax: Axes, heights: list[float]) -> list[Axes]:
    """The axes themselves or, for several parts, one below another in their place."""
    if len(heights) == 1:
        return [ax]
    ax.set_axis_off()
    gap = 0.8  # inches between panels, for one's axis label and the next one's title
    total = sum(heights) - gap
    bottoms = total - np.cumsum(heights) + gap
    return [
        ax.inset_axes((0, bottom / total, 0.85, (height - gap) / total))
        for bottom, height in zip(bottoms, heights)
    ]


def _bars(ax: Axes, field: TableField, piece: Piece, values: np.ndarray) -> None:
    order = np.argsort(-abs(values), kind="stable")
    shown, rest = np.split(order, [MOST_BARS + (len(order) == MOST_BARS + 1)])
    labels = [_cell_label(field, at, piece.cells[at]) for at in shown]
    lengths = values[shown].tolist()
    if len(rest):
        labels.append(f"{len(rest):,} other columns")
        lengths.append(values[rest].sum())
    colours = colormaps[SIGNED](np.where(np.array(lengths) > 0, 0.85, 0.15))
    ax.barh(range(len(lengths)), lengths, color=colours)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(range(len(labels)), labels, size="small")
    ax.set(xlabel=LABEL, ylim=(len(labels) - 0.4, -0.6))


def _cell_label(field: TableField, at: int, cell: float) -> str:
    name = field.part.columns[at] if field.part.columns else f"column {at}"
    value = "missing" if np.isnan(cell) else number(cell)
    if field.part.categories[at] and not np.isnan(cell):
        value = ["other", *field.columns[at].categories][int(cell)]
    return f"{shorten(name)} = {shorten(value, 20)}"


def _blocks(ax: Axes, field: MatrixField, piece: Piece, values: np.ndarray) -> None:
    """Each block's sum as a colour, with the sample beneath or in front."""
    blocks = piece.blocks[0] if piece.blocks.ndim == 3 else piece.blocks
    sums = np.bincount(piece.blocks.ravel(), values.ravel())[blocks]
    limit = abs(sums).max() or 1.0
    colours: dict = {"cmap": SIGNED, "norm": Normalize(-limit, limit), "interpolation": "nearest"}
    # Wild values are left out, so that they cannot flatten the rest.
    wild = piece.part.ranges.gaps(piece.cells[None], field.part.mends_spikes)[0]
    cells = np.where(wild, np.nan, piece.cells)
    if _is_picture(piece):
        aspect: Any = "auto" if is_signal(field.part) else "equal"
        ax.imshow(_picture(cells), cmap="gray", vmin=0, vmax=1, aspect=aspect)
        shade = ax.imshow(sums, alpha=0.8 * abs(sums) / limit, aspect=aspect, **colours)
        ax.set(xticks=[], yticks=[])
    else:
        shade = ax.imshow(sums, aspect="auto", alpha=0.7, **colours)
        for row, trace in enumerate(cells):
            ax.plot(row + 0.45 - 0.9 * _unit(trace), color="black", linewidth=0.8)
        joined = field.part.name.split(", ") if len(field.positions) > 1 else None
        set_labels(ax.yaxis, list(field.layout.channels or joined or range(len(cells))))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        ax.set(xlabel="Time step", ylabel="Channel")
    if field.part.name:
        ax.figure.colorbar(shade, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label="Log odds")
    else:
        colour_bar(ax, shade, "Log odds", "neither")


def _picture(cells: np.ndarray) -> np.ndarray:
    """Brightness from 0 to 1. It is grey, so that the only colours are the overlay's."""
    return _unit(cells.mean(axis=0) if cells.ndim == 3 else cells)


def _unit(values: np.ndarray) -> np.ndarray:
    low, high = (extreme.reduce(values, axis=None) for extreme in (np.fmin, np.fmax))
    return (values - low) / (high - low) if high > low else 0 * values + 0.5
