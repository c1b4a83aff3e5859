"""The feature maps of model file format 1. No fit makes them now, but saved models need them.

Their landmarks are training samples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from .._data.parts import Part, Values
from .._data.samples import Scaling, slices
from .._data.state import Section, State
from .._kernels.distances import city_block
from .._kernels.images import pool_images
from .._kernels.series import pool_series
from .._solvers.smoothing import Smoothing
from .base import Kind
from .image_filters import MOST_FILTERS, shrunk
from .time_filters import LANES, LEVELS, RIVALS, TAPS
from .units import FARTHEST

THRESHOLDS = 4  # of a time filter
CONTRAST_FLOOR = 0.1
BLOCK_ROWS = 16  # the time filters use a sixteenth of their kernel's output

Features = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Retired:
    scaling: Scaling
    maps: list[tuple[Features, np.ndarray]]  # each with its weights
    stored: State

    def logits(self, values: Values) -> np.ndarray:
        samples = values.numbers.reshape(len(values), -1, 1)
        rows = self.scaling.apply(samples).clip(-FARTHEST, FARTHEST)
        return np.sum([features(rows) @ weights.T for features, weights in self.maps], axis=0)

    def state(self) -> State:
        return self.stored


def restore(section: Section, part: Part, n_classes: int) -> Retired:
    size, maps = prod(part.shape), []
    centre, scale = (section.array(name, np.float64, size) for name in ("centre", "scale"))
    section.require((scale >= 0).all(), "scale", "be at least 0")
    distances: dict[int, tuple[Features, int]] = {}
    entries = section.sections("members")
    section.require(entries, "members", "hold a map")
    for at, entry in enumerate(entries):
        kind = entry.choice("map", ("rbf", "time", "image"))
        if kind == "rbf":
            owner = entry.field("distances_of", int)
            if owner == at:
                distances[at] = _distances(entry, size)
            entry.require(owner in distances, "distances_of", "name a member with landmarks")
            gamma = entry.number("gamma", most=float(np.finfo(np.float32).max))
            features, width = distances[owner]
            features = partial(_similarities, features, gamma)
        else:
            background = entry.array("background", np.float32, None, None)
            entry.require(background.size == size, "background", "be the size of a sample")
            features, width = (_time_filters if kind == "time" else _image_filters)(
                entry, background
            )
        entry.require(width > 0, "map", "have at least one landmark or filter")
        maps.append((features, entry.array("weights", np.float64, n_classes, width)))
    stored = {"centre": centre, "scale": scale, "members": [entry.stored() for entry in entries]}
    return Retired(Scaling(centre, scale), maps, stored)


def _distances(section: Section, size: int) -> tuple[Features, int]:
    coordinates: Features
    if section.choice("coordinates", ("smoothed", "squashed")) == "smoothed":
        d1, d2 = section.shape("shape", 2)
        section.require(d1 * d2 == size, "shape", "be the size of a sample")
        strengths = section.number("row_smoothing"), section.number("column_smoothing")
        coordinates = Smoothing((d1, d2), strengths).whiten
    else:
        median, width, gain = (
            section.array(n, np.float32, size) for n in ("median", "width", "gain")
        )
        section.require((width > 0).all(), "width", "be positive")
        coordinates = partial(_squashed, median, width, gain)
    landmarks = section.array("landmarks", np.float32, size, None)
    measure = _city_block if section.choice("distance", ("L1", "L2")) == "L1" else _squared
    return partial(measure, coordinates, landmarks), landmarks.shape[1]


def _squashed(
    median: np.ndarray, width: np.ndarray, gain: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return np.arcsinh((rows - median) / width) * gain


def _city_block(coordinates: Features, landmarks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return city_block(np.ascontiguousarray(coordinates(rows), np.float32), landmarks)


def _squared(coordinates: Features, landmarks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    points, landmarks = coordinates(rows), landmarks.astype(np.float64)
    squares = np.square(points).sum(axis=1, keepdims=True) + np.square(landmarks).sum(axis=0)
    return np.maximum(squares - 2 * points @ landmarks, 0)


def _similarities(distances: Features, gamma: float, rows: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(distances(rows) * np.float32(-gamma), np.float32(-30)))


def _matrices(background: np.ndarray, rows: np.ndarray) -> np.ndarray:
    matrices = np.add(rows.reshape(-1, *background.shape), background, dtype=np.float32)
    return matrices * np.float32(background.size**0.5)


def _time_filters(section: Section, background: np.ndarray) -> tuple[Features, int]:
    """Each filter becomes a bank, whose first lanes share its taps and deal out its thresholds."""
    transposed = section.field("transposed", bool)
    n_channels, length = (background.T if transposed else background).shape
    mixes = section.array("mixes", np.float32, None, n_channels)
    count = len(mixes)
    taps = section.array("taps", np.float32, count, TAPS)
    thresholds = section.array("thresholds", np.float32, count, THRESHOLDS)
    spans = section.array("spans", np.int32, count, 3, least=0)
    dilations, starts, stops = spans.T
    inside = dilations.all() and (dilations <= length).all() and (starts <= (length - 1) // 4).all()
    section.require(inside and (stops == length - starts).all(), "spans", "lie within the series")
    levels = np.zeros((count, LEVELS, LANES), np.float32)
    levels[:, 0, :THRESHOLDS] = thresholds
    banks = (
        mixes,
        spans * np.array([1, 1, 0], np.intc),
        taps[:, :, None].repeat(LANES, axis=2),
        levels,
    )
    filled = [np.resize(array, (count + -count % RIVALS, *array.shape[1:])) for array in banks]
    return partial(_shares, background, transposed, count, filled), thresholds.size


def _shares(
    background: np.ndarray, transposed: bool, count: int, banks: list, rows: np.ndarray
) -> np.ndarray:
    matrices = _matrices(background, rows)
    series = np.ascontiguousarray(matrices.swapaxes(1, 2) if transposed else matrices)
    lengths = np.full(len(rows), series.shape[2], np.intc)
    out = np.empty((len(rows), count, THRESHOLDS))
    for block in slices(len(rows), 1, BLOCK_ROWS):
        pooled, _ = pool_series(series[block], lengths[block], *banks)
        out[block] = pooled[:, :count, 0, 0, :THRESHOLDS]
    return out.reshape(len(rows), -1)


def _image_filters(section: Section, background: np.ndarray) -> tuple[Features, int]:
    shrink, cells = section.count("shrink"), section.count("cells")
    section.number("contrast_floor", CONTRAST_FLOOR, CONTRAST_FLOOR)
    filters = section.array("filters", np.float32, None, None, None)
    side, other_side, count = filters.shape
    valid = side == other_side and side in (3, 5) and count <= MOST_FILTERS
    section.require(valid, "filters", f"be 3 x 3 or 5 x 5, and at most {MOST_FILTERS}")
    positions = [size // shrink - side + 1 for size in background.shape]
    section.require(cells <= min(positions), "cells", "fit the shrunken images")
    edges = [(np.arange(cells + 1) * size // cells).astype(np.intc) for size in positions]
    return partial(_roots, background, shrink, filters[None], edges), 2 * count * cells**2


def _roots(
    background: np.ndarray, shrink: int, filters: np.ndarray, edges: list, rows: np.ndarray
) -> np.ndarray:
    images = np.ascontiguousarray(shrunk(_matrices(background, rows), shrink)[:, None])
    means = pool_images(images, filters, edges[0], edges[1], CONTRAST_FLOOR, 0)
    return np.sqrt(means).reshape(len(rows), -1)


KIND = Kind("format 1", "", lambda part, options, rng: [], restore)
