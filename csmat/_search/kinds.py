"""The kinds of candidate: which views of the samples each offers, and which heads they get."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import Any

import numpy as np
from scipy.linalg import cholesky, inv

from .._runtime.threads import Workers
from .folds import Data
from .maps import Distances, ImageFilters, Map, Similarities, Smoothed, Squashed, TimeFilters
from .spaces import Embedding, FeatureSpace, SampleSpace, Space

KINDS = ("linear", "rbf", "convolution")
SMOOTHINGS = [(0.0, 0.0), (0.0, 3.0), (0.0, 30.0), (0.0, 300.0), (2.0, 2.0), (15.0, 15.0)]
RBF_SMOOTHINGS = [(0.0, 0.0), (0.0, 30.0), (2.0, 2.0)]
NARROW = 64  # up to this many features, their own Gram matrix is the cheaper one


@dataclass(frozen=True)
class Options:
    """What the user asked for; None stands for "auto". A table's columns have no order."""

    kinds: tuple[str, ...]
    is_table: bool
    ranks: list[int | None] | None
    alphas: list[float] | None
    smoothings: list[tuple[float, float]] | None


@dataclass(frozen=True)
class View:
    """One feature map, set up on the search sample.

    The least-squares `losses` are tried from `alpha` on, by decades. Alphas are multiples of
    `unit`, the features' mean squared norm.
    """

    params: dict[str, Any]
    space: Space
    losses: tuple[str, ...]
    alpha: float
    unit: float = 1.0

    def embedding(self, data: Data, rng: np.random.Generator) -> Embedding:
        """Explicit features, for training on all the `data`."""
        kernel = self.space.embedding.mapping
        if not isinstance(kernel, Similarities):
            return self.space.embedding
        # More classes and more samples support more landmarks; time grows with their square.
        count = np.clip(max(120 * data.n_classes, 3 * len(data) ** 0.5), 600, 2400)
        rows = data.subsample(int(count), rng).scaled()
        distances = Distances.to(rows, kernel.distances.coordinates, kernel.distances.city_block)
        kernel = Similarities(distances, kernel.gamma)
        # Nystroem features: under them the kernel's own penalty is a plain sum of squares.
        gram = kernel(rows.astype(np.float64))
        root = cholesky(gram + 1e-3 * np.eye(len(gram)), check_finite=False)
        gain = inv(root, check_finite=False).astype(np.float32)
        return Embedding(kernel, gram.mean(axis=0, dtype=np.float32), gain)


@dataclass(frozen=True)
class Sample:
    """The search sample, from which the views are made. `n_total` counts all training samples."""

    data: Data
    n_total: int
    options: Options
    workers: Workers

    @cached_property
    def rows(self) -> np.ndarray:
        return self.data.scaled()

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.samples.shape[1], self.data.samples.shape[2]

    def smoothings(self, default: list[tuple[float, float]]) -> list[tuple[float, float]]:
        if self.options.is_table:
            return [(0.0, 0.0)]
        d1, d2 = self.shape
        # Strong smoothing suits time, which is the longer side if one is much longer.
        mirrored = [(columns, rows) for rows, columns in default]
        pairs = self.options.smoothings or (mirrored if d1 >= 2 * d2 else default)
        return list(dict.fromkeys((rows * (d1 > 1), columns * (d2 > 1)) for rows, columns in pairs))

    def space(self, embedding: Embedding, features: np.ndarray) -> Space:
        if features.shape[1] <= min(NARROW, len(features)):
            return FeatureSpace(self.data, embedding, self.workers, features)
        return SampleSpace(self.data, embedding, self.workers, features @ features.T, features)


Task = Callable[[], Iterator[View]]


def tasks(sample: Sample, rng: np.random.Generator) -> list[Task]:
    """Independent pieces of work, the longest first. Each makes views that share their set-up."""
    options, (d1, d2) = sample.options, sample.shape
    found: list[Task] = []
    if "convolution" in options.kinds and not options.is_table:
        shrink = min(ceil(max(d1, d2) / 48), min(d1, d2) // 8)
        if shrink:
            # More samples support more features.
            fine = (80, 5) if sample.n_total > 5000 else (64, 4)
            found.append(partial(_image_filters, sample, shrink, *fine, *rng.spawn(1)))
        if 0 < 2 * shrink <= min(d1, d2) // 8:
            found.append(partial(_image_filters, sample, 2 * shrink, 64, 3, *rng.spawn(1)))
        if d2 >= min(d1, 8):
            found.append(partial(_time_filters, sample, False, *rng.spawn(1)))
        if d1 > d2:
            found.append(partial(_time_filters, sample, True, *rng.spawn(1)))
    if "rbf" in options.kinds:
        plain = Smoothed(sample.shape, (0.0, 0.0))
        if options.is_table:
            squashed = Squashed.learn(sample.rows)
            found.append(partial(_distances, sample, squashed, True, (0.3, 1.0, 3.0)))
            found.append(partial(_distances, sample, plain, False, (0.3, 1.5)))
        else:
            for strengths in sample.smoothings(RBF_SMOOTHINGS):
                smoothed = Smoothed(sample.shape, strengths)
                found.append(partial(_distances, sample, smoothed, False, (0.5, 2.0)))
        found.append(partial(_distances, sample, plain, True, (1.0,)))
    if "linear" in options.kinds:
        found += [
            partial(_linear, sample, strengths) for strengths in sample.smoothings(SMOOTHINGS)
        ]
    return found


def _linear(sample: Sample, strengths: tuple[float, float]) -> Iterator[View]:
    mapping = Smoothed(sample.shape, strengths)
    features = mapping(sample.rows)
    width = features.shape[1]
    # Unscaled, so that alpha and smoothing mean what they do in MatrixClassifier.
    embedding = Embedding(mapping, np.zeros(width, np.float32), np.ones(width, np.float32))
    unit = float(sample.data.weights @ np.einsum("ij,ij->i", features, features)) / len(features)
    params = {"kernel": "linear", "smoothing": strengths}
    yield View(params, sample.space(embedding, features), ("discriminant",), 0.3, unit or 1.0)


def _distances(
    sample: Sample, coordinates: Smoothed | Squashed, city_block: bool, widths: tuple[float, ...]
) -> Iterator[View]:
    mapping = Distances.to(sample.rows, coordinates, city_block)
    distances = mapping(sample.rows)
    n, typical = len(distances), max(float(distances.mean()), 1e-6)
    params: dict[str, Any] = {"kernel": "rbf", "distance": "L1" if city_block else "L2"}
    if isinstance(coordinates, Smoothed):
        params["smoothing"] = coordinates.strengths
    for gamma in widths:
        kernel = Similarities(mapping, gamma / typical)
        embedding = Embedding(kernel, np.zeros(n), np.ones(n))
        space = SampleSpace(sample.data, embedding, sample.workers, kernel.of(distances), None)
        alpha = 0.3 if sample.options.is_table else 0.03
        yield View({**params, "gamma": gamma}, space, ("ridge", "discriminant"), alpha)


def _background(sample: Sample) -> np.ndarray:
    """The mean sample in scaled units, less each row's own level."""
    scaling = sample.data.scaling
    centre = scaling.centre.reshape(sample.shape)
    pattern = (centre - centre.mean(axis=1, keepdims=True)) * scaling.factors.reshape(sample.shape)
    return pattern.clip(-1e6, 1e6).astype(np.float32)


def _time_filters(sample: Sample, transposed: bool, rng: np.random.Generator) -> Iterator[View]:
    count = min(1000, 8 * sample.rows.shape[1])  # on a tiny matrix, more would only repeat
    mapping = TimeFilters.learn(sample.rows, _background(sample), transposed, count, rng)
    yield _pooled(sample, mapping, {"filters": "time", "axis": 0 if transposed else 1})


def _image_filters(
    sample: Sample, shrink: int, count: int, cells: int, rng: np.random.Generator
) -> Iterator[View]:
    mapping = ImageFilters.learn(sample.rows, _background(sample), shrink, count, cells, rng)
    yield _pooled(sample, mapping, {"filters": "image", "shrink": shrink})


def _pooled(sample: Sample, mapping: Map, params: dict[str, Any]) -> View:
    """Pooled responses, standardised short of amplifying those that hardly vary."""
    raw = mapping(sample.rows)
    spreads = raw.std(axis=0)
    gain = 1 / (spreads + 0.3 * spreads.mean() + np.float32(1e-6))
    embedding = Embedding(mapping, raw.mean(axis=0), gain / max(np.linalg.norm(spreads * gain), 1))
    space = sample.space(embedding, embedding.of(raw))
    return View({"kernel": "convolution", **params}, space, ("ridge", "discriminant"), 0.1)
