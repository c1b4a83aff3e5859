"""The members of a MatrixClassifierCV's blend: a feature map each, and weights on its output."""

from math import prod
from typing import Any

import numpy as np

from .._data.state import Arrays, Section
from .._search import maps
from .._search.ensemble import Member
from .._search.maps import Distances, ImageFilters, Similarities, Smoothed, Squashed, TimeFilters

MOST_IMAGE_FILTERS = 1024  # prediction holds the responses of a whole row of pixels to each
FLOAT32 = np.finfo(np.float32)


def describe(members: list[Member], arrays: Arrays) -> list[dict[str, Any]]:
    """The header's entry for each member. Their arrays are added to `arrays`."""
    entries = []
    owners: dict[int, int] = {}  # kernels of several widths share the landmarks of the first
    for at, member in enumerate(members):
        mapping = member.mapping
        if isinstance(mapping, Similarities):
            owner = owners.setdefault(id(mapping.distances), at)
            entry, own = _describe_distances(mapping.distances) if owner == at else ({}, Arrays())
            entry = {"map": "rbf", "gamma": float(mapping.gamma), "distances_of": owner, **entry}
        else:
            entry, own = _describe_filters(mapping)
        entries.append(entry)
        own["weights"] = member.weights
        arrays.update({f"members/{at}/{name}": array for name, array in own.items()})
    return entries


def _describe_distances(distances: Distances) -> tuple[dict[str, Any], Arrays]:
    entry: dict[str, Any] = {"distance": "L1" if distances.city_block else "L2"}
    arrays, coordinates = {"landmarks": distances.landmarks}, distances.coordinates
    if isinstance(coordinates, Squashed):
        arrays.update(median=coordinates.median, width=coordinates.width, gain=coordinates.gain)
        return entry | {"coordinates": "squashed"}, arrays
    return entry | {
        "coordinates": "smoothed",
        "shape": list(map(int, coordinates.shape)),
        "row_smoothing": float(coordinates.strengths[0]),
        "column_smoothing": float(coordinates.strengths[1]),
    }, arrays


def _describe_filters(mapping: maps.Map) -> tuple[dict[str, Any], Arrays]:
    if isinstance(mapping, TimeFilters):
        return {"map": "time", "transposed": bool(mapping.transposed)}, {
            "background": mapping.background,
            "mixes": mapping.mixes,
            "taps": mapping.taps,
            "spans": mapping.spans,
            "thresholds": mapping.thresholds,
        }
    assert isinstance(mapping, ImageFilters)
    return {
        "map": "image",
        "shrink": int(mapping.shrink),
        "cells": int(mapping.cells),
        "contrast_floor": maps.CONTRAST_FLOOR,
    }, {"background": mapping.background, "filters": mapping.filters}


def restore(root: Section, n_classes: int, size: int) -> list[Member]:
    """The members, for samples of `size` values."""
    members = []
    distances: dict[int, Distances] = {}
    mapping: maps.Map
    for at, section in enumerate(root.sections("members")):
        kind = section.choice("map", ("rbf", "time", "image"))
        if kind == "rbf":
            owner = section.field("distances_of", int)
            if owner == at:
                distances[at] = _distances(section, size)
            section.require(owner in distances, "distances_of", "name a member with landmarks")
            gamma = section.number("gamma", most=float(FLOAT32.max))
            mapping = Similarities(distances[owner], gamma)
            width = distances[owner].landmarks.shape[1]
        else:
            background = section.array("background", np.float32, None, None)
            section.require(background.size == size, "background", "be the size of a sample")
            filters = _time_filters if kind == "time" else _image_filters
            mapping, width = filters(section, background)
        section.require(width > 0, "map", "have at least one landmark or filter")
        members.append(Member(mapping, section.array("weights", np.float64, n_classes, width)))
    return members


def _distances(section: Section, size: int) -> Distances:
    coordinates: Smoothed | Squashed
    if section.choice("coordinates", ("smoothed", "squashed")) == "smoothed":
        d1, d2 = shape = section.shape("shape", 2)
        section.require(prod(shape) == size, "shape", "be the size of a sample")
        strengths = section.number("row_smoothing"), section.number("column_smoothing")
        coordinates = Smoothed((d1, d2), strengths)
    else:
        coordinates = Squashed(
            section.array("median", np.float32, size),
            section.array("width", np.float32, size, least=0),
            section.array("gain", np.float32, size),
        )
        section.require(coordinates.width.all(), "width", "be positive")
    landmarks = section.array("landmarks", np.float32, size, None)
    return Distances(coordinates, landmarks, section.choice("distance", ("L1", "L2")) == "L1")


def _time_filters(section: Section, background: np.ndarray) -> tuple[maps.Map, int]:
    """The map and its number of features."""
    transposed = section.field("transposed", bool)
    n_channels, length = (background.T if transposed else background).shape
    mixes = section.array("mixes", np.float32, None, n_channels)
    taps = section.array("taps", np.float32, len(mixes), maps.TAPS)
    thresholds = section.array("thresholds", np.float32, len(mixes), maps.LEVELS)
    spans = section.array("spans", np.int32, len(mixes), 3, least=0)
    dilations, starts, stops = spans.T
    inside = dilations.all() and (starts < stops).all() and (spans <= length).all()
    section.require(inside, "spans", "lie within the series")
    return TimeFilters(background, transposed, mixes, taps, spans, thresholds), thresholds.size


def _image_filters(section: Section, background: np.ndarray) -> tuple[maps.Map, int]:
    """The map and its number of features."""
    shrink, cells = section.count("shrink"), section.count("cells")
    section.number("contrast_floor", maps.CONTRAST_FLOOR, maps.CONTRAST_FLOOR)
    filters = section.array("filters", np.float32, None, None, None)
    side, other_side, count = filters.shape
    valid = side == other_side and side in (3, 5) and count <= MOST_IMAGE_FILTERS
    section.require(valid, "filters", f"be 3 x 3 or 5 x 5, and at most {MOST_IMAGE_FILTERS}")
    positions = min(background.shape) // shrink - side + 1
    section.require(cells <= positions, "cells", "fit the shrunken images")
    return ImageFilters(background, shrink, filters, cells), 2 * count * cells**2
