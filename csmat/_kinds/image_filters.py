"""Filters on small patches of an image, pooled over grids (after Coates, Lee and Ng 2011).

The filters are the centres of clusters of whitened patches, and come in mirrored pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.state import Section, State
from .._kernels.images import describe_cells, pool_images
from .base import Candidate, Kind, Options, Task, Trial, own_seed
from .heads import is_held
from .mapped import MappedCandidate, MappedRun, View, affordable_width, restorer
from .units import FARTHEST, Channels

CELLS = 6  # of the finest grid, along each side
# Each view's cells along a side, and whether it is blind to mirroring.
GRIDS = ((6, False), (6, True), (3, True), (2, True), (1, True), (3, False))
SHORTEST_SIDE = 8
LONGEST_SIDE = 48  # larger images are shrunk, by averaging squares of pixels
OBLONG = 2  # beyond this ratio of sides, a matrix is seldom a picture, and mirrors mean nothing
TOO_OBLONG = 8  # and beyond this one, it is left to the time filters
FILTERS, MOST_LEARNT = 64, 192  # at first, and for a winner with many samples
COARSE_FILTERS = 128  # a shrunken image has few patches, so more filters cost little
MOST_FILTERS = 1024  # in a model file: prediction holds the responses of a strip to each
THRESHOLD = 0.5  # of a typical response; weaker ones are noise
# Patches are divided by sqrt(variance + floor). A low floor sees into shadows, and a high one keeps
# the contrast as a feature.
FINE_FLOOR, COARSE_FLOOR = 0.001, 0.03
# A flaw is small and strong. Its filters keep the contrast, and count only what stands out.
FLAW_FLOOR, FLAW_THRESHOLD = 10.0, 3.0
SOFTNESS = 0.015  # the floor for cells, at a tenth of their typical energy
WHITENING_FLOOR = 0.03  # added to the variances of the patches, lest noise be amplified
LESSON_ROWS = 200  # images from which the patches are cut
PATCHES = 5000  # some fifty for each pair of filters, at the most filters
CLUSTERING_STEPS = 4  # the filters need not converge to be useful


@dataclass(frozen=True)
class ImageFilters:
    """View v is `describe_cells` on grids[v]. `pool_images` has the other fields.

    With `peaks`, each filter's strongest cell stands for all, so that a small flaw is not diluted.
    """

    centres: np.ndarray  # (channels, rows), like the gains
    gains: np.ndarray
    shrink: int
    filters: np.ndarray
    floor: float
    threshold: float
    peaks: bool
    softness: float = SOFTNESS
    cells: int = CELLS
    grids: tuple[tuple[int, bool], ...] = GRIDS

    @property
    def widths(self) -> Sequence[int]:
        return [_per_filter(*grid) * self.filters.shape[3] for grid in self.grids]

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        images = _images(values, self.centres, self.gains, self.shrink, len(self.filters) == 1)
        down, across = (
            _edges(size - self.filters.shape[1] + 1, self.cells) for size in images.shape[2:]
        )
        means = pool_images(images, self.filters, down, across, self.floor, self.threshold)
        if self.peaks:
            means[:] = means.max(axis=(1, 2), keepdims=True)
        return [describe_cells(means, *self.grids[view], self.softness) for view in views]

    def state(self) -> State:
        return vars(self) | {"grids": np.array(self.grids, np.int32)}


def restore(section: Section, part: Part) -> ImageFilters:
    section.require(part.form != "table", "filters", "belong to an image")
    rows = part.shape[:2] if part.form == "colour" else (1, part.shape[0])
    centres, gains = (section.array(name, np.float64, *rows) for name in ("centres", "gains"))
    filters = section.array("filters", np.float32, None, None, None, None)
    channels, side, other_side, count = filters.shape
    section.require(channels in (1, len(centres)), "filters", "be grey or have every channel")
    valid = side == other_side > 0 and count % 2 == 0 and count <= MOST_FILTERS
    section.require(valid, "filters", f"be square, in pairs, and at most {MOST_FILTERS}")
    shrink, cells = section.count("shrink"), section.count("cells")
    positions = min(part.shape[-2:]) // shrink - side + 1
    section.require(cells <= positions, "cells", "fit the shrunken images")
    grids = section.array("grids", np.int32, None, 2, least=0).tolist()
    valid = all(size and cells % size == 0 and blind < 2 for size, blind in grids)
    section.require(valid, "grids", "divide the cells")
    floor, softness = (section.number(name, 1e-9, 1e9) for name in ("floor", "softness"))
    pooling = floor, section.number("threshold", most=1e9), section.field("peaks", bool), softness
    grids = tuple((size, bool(blind)) for size, blind in grids)
    return ImageFilters(centres, gains, shrink, filters, *pooling, cells, grids)


def _per_filter(cells: int, mirrored: bool) -> int:
    return cells**2 * (1 if mirrored else 2)


def _edges(positions: int, cells: int) -> np.ndarray:
    return np.rint(np.arange(cells + 1) * (positions / cells)).astype(np.intc)


def _planes(values: Values) -> np.ndarray:
    return values.numbers if values.numbers.ndim == 4 else values.numbers[:, None]


def shrunk(images: np.ndarray, shrink: int) -> np.ndarray:
    """The means of squares of pixels. Incomplete squares are dropped."""
    if shrink == 1:
        return images
    rows, columns = (size // shrink * shrink for size in images.shape[-2:])
    strips = reduce(np.add, (images[..., at:rows:shrink, :columns] for at in range(shrink)))
    return reduce(np.add, (strips[..., at::shrink] for at in range(shrink))) / shrink**2


def _images(
    values: Values, centres: np.ndarray, gains: np.ndarray, shrink: int, grey: bool
) -> np.ndarray:
    images = np.subtract(_planes(values), centres[:, :, None], order="C")
    images *= gains[:, :, None]
    if grey and len(centres) > 1:
        images = images.mean(axis=1, keepdims=True)
    images = shrunk(images, shrink)
    return images.clip(-FARTHEST, FARTHEST, out=images).astype(np.float32)


def _units(values: Values, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and gains. A matrix's rows may be in different units; a photo's are not."""
    if values.numbers.ndim == 3:
        rows = Channels.learn(1, values, weights)
        return rows.centres[None], rows.factors[None]
    centres = values.numbers.mean(axis=(0, 2, 3), dtype=np.float64)[:, None]
    return centres.repeat(values.numbers.shape[2], axis=1), np.ones(values.numbers.shape[1:3])


def learn(scale: "Scale", task: Task, rng: np.random.Generator) -> ImageFilters:
    values, weights = task.lesson(LESSON_ROWS)
    centres, gains = _units(values, weights)
    images = _images(values, centres, gains, scale.shrink, scale.grey)
    spread = float(images.std()) or 1
    images, gains = images / spread, gains / spread
    side = 5 if min(images.shape[2:]) >= 12 else 3
    patches, owners = _patches(images, side, scale.floor, PATCHES, rng)
    shape = images.shape[1], side, side
    mirror = np.arange(patches.shape[1]).reshape(shape)[:, :, ::-1].ravel()
    scatter = patches.T @ patches / len(patches)
    variances, axes = np.linalg.eigh((scatter + scatter[np.ix_(mirror, mirror)]) / 2)
    whitening = axes / np.sqrt(variances + WHITENING_FLOOR) @ axes.T
    white = patches @ whitening
    directions = _clustered(white, owners, mirror, scale.filters // 2, rng)
    filters = whitening @ directions.T / (float((white @ directions.T).std()) or 1)
    pooling = scale.floor, FLAW_THRESHOLD if scale.peaks else THRESHOLD, scale.peaks
    return ImageFilters(centres, gains, scale.shrink, filters.reshape(*shape, -1).copy(), *pooling)


def _patches(
    images: np.ndarray, side: int, floor: float, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random patches as `pool_images` normalises them, and the image that each is from."""
    windows = sliding_window_view(images, (images.shape[1], side, side), (1, 2, 3))[:, 0]
    chosen = tuple(rng.integers(size, size=count) for size in windows.shape[:3])
    patches = windows[chosen].reshape(count, -1)
    patches -= patches.mean(axis=1, keepdims=True)
    return patches / np.sqrt(patches.var(axis=1, keepdims=True) + np.float32(floor)), chosen[0]


def _clustered(
    white: np.ndarray, owners: np.ndarray, mirror: np.ndarray, pairs: int, rng: np.random.Generator
) -> np.ndarray:
    """Unit vectors from k-means on directions: `pairs` of them, and then their mirror images.

    They start at random, and a cluster from too few images stays so, lest it be one image's patch.
    """
    starts = rng.standard_normal((pairs, white.shape[1]), np.float32)
    directions = _unit(starts)
    both, patches = np.stack((white, white[:, mirror])), np.arange(len(white))
    for _ in range(CLUSTERING_STEPS):
        responses = white @ np.vstack((directions, directions[:, mirror])).T
        nearest = abs(responses).argmax(axis=1)
        strengths, (flipped, clusters) = responses[patches, nearest], np.divmod(nearest, pairs)
        members = csr_array((strengths, (clusters, patches)), (pairs, len(white)))
        seen = np.zeros((pairs, owners.max() + 1), bool)
        seen[clusters[strengths != 0], owners[strengths != 0]] = True
        pooled = seen.sum(axis=1, keepdims=True) >= POOLED
        directions = _unit(np.where(pooled, members @ both[flipped, patches], starts))
    return np.vstack((directions, directions[:, mirror]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Scale:
    shrink: int
    floor: float
    filters: int = FILTERS
    grey: bool = False
    peaks: bool = False

    def __call__(self, task: Task, rng: np.random.Generator) -> ImageFilters:
        return learn(self, task, rng)


class ImageCandidate(MappedCandidate):
    learn: Scale

    def __call__(self, task: Task) -> "ImageRun":
        return ImageRun(self, task)


class ImageRun(MappedRun):
    plan: ImageCandidate

    def successors(self, trials: Sequence[Trial]) -> list[MappedCandidate]:
        """Winners get as many filters as their grids allow.

        In a stream, views cannot share a convolution. Each then gets filters of its own, which
        makes their errors differ.
        """
        n, views = self.task.options.n_samples, self._tuned_views(trials)
        found: list[MappedCandidate] = []
        for group in [views] if is_held(n, 0) else [{at: views[at]} for at in views]:
            allowed = affordable_width(n) // max(_per_filter(*GRIDS[at]) for at in group)
            filters = int(np.clip(allowed // 32 * 32, FILTERS, MOST_LEARNT))
            learn = replace(self.plan.learn, filters=filters)
            found.append(ImageCandidate(learn, group, self.plan.seed + min(group)))
        return found


def _scales(part: Part) -> list[tuple[Scale, list[int]]]:
    """The sets of filters that suit a part, each with the numbers of its `GRIDS`."""
    if part.form == "table":
        return []
    shorter, longer = sorted(part.shape[-2:])
    if shorter < SHORTEST_SIDE or (longer > TOO_OBLONG * shorter and part.form == "matrix"):
        return []
    most = shorter // SHORTEST_SIDE
    shrink = min(ceil(longer / LONGEST_SIDE), most)
    if longer > OBLONG * shorter and part.form == "matrix":
        return [(Scale(shrink, COARSE_FLOOR), [0, 5])]
    fine = [(Scale(shrink, FINE_FLOOR), [0, 1, 2, 4])]
    if part.form == "colour":
        # Fine grids read shape, for which no filter should be spent on colour.
        fine = [(Scale(shrink, FINE_FLOOR, grey=True), [0, 1]), (Scale(shrink, FINE_FLOOR), [2, 4])]
    coarse = Scale(min(2 * shrink, most), COARSE_FLOOR, COARSE_FILTERS), [3, 4, 5]
    flaws = [(Scale(shrink, FLAW_FLOOR, peaks=True), [4])]
    if shrink > 1:  # which would erase a hairline
        flaws.append((Scale(shrink // 2, FLAW_FLOOR, grey=True, peaks=True), [4]))
    return [*fine, coarse, *flaws]


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    found: list[Candidate] = []
    for scale, chosen in _scales(part):
        params = {"filters": "image", "shrink": scale.shrink}
        if scale.grey:
            params["grey"] = True
        if scale.peaks:
            params["peaks"] = True
        views = {at: View(params | dict(zip(("cells", "mirrored"), GRIDS[at]))) for at in chosen}
        found.append(ImageCandidate(scale, views, own_seed(rng)))
    return found


KIND = Kind("image filters", "convolution", candidates, restorer(restore))
