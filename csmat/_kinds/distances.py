"""Kernels exp(-gamma * distance), as random Fourier features (Rahimi and Recht 2007).

The features need no landmarks, so the model keeps no sample. Few samples are validated with the
exact kernel, which is cheaper, and only a winner gets its features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kernels.distances import city_block
from .._solvers.ridge import DualRidge
from .base import Candidate, Kind, Options, Task, Trial, own_seed
from .coordinates import Coordinates
from .heads import Heads, RidgeHeads
from .linear import rigid_trust, smoothings
from .mapped import MappedCandidate, MappedRun, View, restorer

# In units of the typical distance. More samples support the next narrower kernel.
GAMMAS = np.array([0.3, 1.0, 3.0, 10.0, 30.0])
MOST_FREQUENCIES = 2048
FREQUENCY_VALUES = 2**17  # coordinates times frequencies, which bounds the time of a prediction
FEWEST_FREQUENCIES = 384
FREQUENCIES_PER_CLASS, STREAMED_FREQUENCIES = 50, 1200  # see `_frequencies`
LARGEST_MATRIX = 256  # values; on larger ones the filters leave distances nothing to add
EXACT_ROWS = 1500  # beyond it, solving for the features is cheaper than for the samples
# Random features blur the kernel, the more so the more samples there are for each. Under a small
# alpha from the exact kernel, a head would fit that blur, so alpha grows by this much of the ratio.
FEATURE_NOISE = 0.2
WHITENED_COLUMNS = 2, 100
WHITENING_FLOOR = 0.15  # of the mean variance: fainter directions are mostly rounding
WHITENING_REACH = 1.5  # typical norms; a sample farther out weighs less, lest it become an axis
LESSON_ROWS, LESSON_SHARE = 1000, 0.05  # the more of these show a column's tails
TABLE_ALPHA, MATRIX_ALPHA = 0.5, 0.05  # where tuning starts: the labels of tables are noisier
LOWEST_EXPONENT = -30  # keeps denormal numbers, which are slow, out of every later product


@dataclass(frozen=True)
class Fourier:
    """View v is the cosines and sines of steps[v] * (points @ frequencies)."""

    points: Coordinates
    frequencies: np.ndarray
    steps: np.ndarray
    whitening: np.ndarray | None = None  # already in the frequencies; for the exact kernel

    @property
    def widths(self) -> Sequence[int]:
        return [2 * self.frequencies.shape[1]] * len(self.steps)

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        # A float64 product is the same in every batch, once it is rounded to float32.
        phases, found = (self.points(values) @ self.frequencies).astype(np.float32), []
        for view in views:
            angles = phases * self.steps[view]
            found.append(np.empty((len(angles), 2, angles.shape[1]), np.float32))
            np.cos(angles, out=found[-1][:, 0])
            np.sin(angles, out=found[-1][:, 1])
        return [features.reshape(len(phases), -1) for features in found]

    def state(self) -> State:
        return {
            "points": self.points.state(),
            "frequencies": self.frequencies.astype(np.float32),
            "steps": self.steps,
        }


def restore(section: Section, part: Part) -> Fourier:
    points = Coordinates.restore(section.section("points"), part)
    frequencies = section.array("frequencies", np.float32, len(points.chosen), None)
    return Fourier(points, frequencies.astype(np.float64), section.array("steps", np.float32, None))


@dataclass(frozen=True)
class Distance:
    """L1 or squared L2, after smoothing or after pulling in the tails."""

    city_block: bool
    strengths: tuple[float, float] = (0.0, 0.0)
    robust: bool = False
    whitened: bool = False

    def between(self, points: np.ndarray) -> np.ndarray:
        points = points.astype(np.float32, order="C")
        if self.city_block:
            return city_block(points, points.T.copy())
        products = points @ points.T
        norms = products.diagonal()
        return np.maximum(norms[:, None] + norms - 2 * products, 0)

    def __call__(self, task: Task, rng: np.random.Generator) -> Fourier:
        values, weights = task.lesson(max(LESSON_ROWS, int(LESSON_SHARE * len(task.folds))))
        place, points = Coordinates.learn(task.part, values, weights, self.strengths, self.robust)
        whitening = _whitening(points, weights) if self.whitened else None
        points = points if whitening is None else points @ whitening
        gaps = abs(points - points[rng.permutation(len(points))])
        typical = max(float((gaps if self.city_block else gaps**2).sum(axis=1).mean()), 1e-6)
        size = points.shape[1], _frequencies(task, points.shape[1])
        if self.city_block:
            frequencies, steps = rng.standard_cauchy(size), GAMMAS / typical
        else:
            frequencies, steps = rng.standard_normal(size), np.sqrt(2 * GAMMAS / typical)
        frequencies = frequencies if whitening is None else whitening @ frequencies
        frequencies = frequencies.astype(np.float32).astype(np.float64)
        return Fourier(place, frequencies, steps.astype(np.float32), whitening)


def _whitening(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mahalanobis' metric, in which what correlated columns share counts once."""
    squares = np.einsum("ij,ij->i", points, points) + np.finfo(np.float32).tiny
    weights = weights * (np.minimum(squares, WHITENING_REACH**2 * squares.mean()) / squares)
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=weights, bias=True))
    return axes / np.sqrt(abs(variances) + WHITENING_FLOOR * (variances.mean() or 1))


def _frequencies(task: Task, coordinates: int) -> int:
    """Time grows with their square in a stream, where more classes support more of them."""
    most = min(MOST_FREQUENCIES, FREQUENCY_VALUES // coordinates)
    if len(task.folds) > EXACT_ROWS:
        most = min(most, FREQUENCIES_PER_CLASS * task.folds.n_classes, STREAMED_FREQUENCIES)
    return max(most, FEWEST_FREQUENCIES)


class DistanceCandidate(MappedCandidate):
    learn: Distance

    def __call__(self, task: Task) -> "DistanceRun":
        return DistanceRun(self, task)


class DistanceRun(MappedRun):
    map: Fourier
    plan: DistanceCandidate

    def _is_held(self) -> bool:
        return len(self.task.folds) <= EXACT_ROWS

    def _try_held(self) -> list[Trial]:
        task, distance = self.task, self.plan.learn
        self.exact: dict[int, DualRidge] = {}
        points, whitening = self.map.points(task.read()), self.map.whitening
        distances = distance.between(points if whitening is None else points @ whitening)

        def try_view(view: int) -> list[Trial]:
            step = self.map.steps[view]
            gram = distances * -(step if distance.city_block else step**2 / 2)
            np.exp(np.maximum(gram, LOWEST_EXPONENT, out=gram), out=gram)
            gram /= max(1 - gram.mean(), 1e-3)  # the centred features' mean squared norm
            self.exact[view] = DualRidge(task.folds, gram, np.empty((len(gram), 0)), task.workers)
            self.heads[view] = RidgeHeads(self.exact[view])
            return self._try(view, self._first_alphas(view))

        return [trial for found in task.workers.map(try_view, self.plan.views) for trial in found]

    def _final_heads(self, view: int) -> Heads:
        if not self.held:
            return self.heads[view]
        heads = self._held_heads(view, self._features([view])[view])
        heads.validated = self.exact[view]
        heads.added_alpha = FEATURE_NOISE * len(self.task.folds) / self.map.widths[view]
        return heads

    def successors(self, trials: Sequence[Trial]) -> list[MappedCandidate]:
        best, view = next(iter(self._tuned_views(trials).items()))
        widths = range(best, min(best + 2, len(GAMMAS)))
        if self.task.part.form == "table" and not self.task.options.named:
            widths = widths[:1]  # the trees are there to find a table's finer structure
        return [replace(self.plan, views={at: _with_gamma(view, at) for at in widths})]


def _with_gamma(view: View, at: int) -> View:
    return replace(view, params=view.params | {"gamma": float(GAMMAS[at])})


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    if part.form == "table":
        offers = [(Distance(True, robust=True), (0, 1, 2)), (Distance(False), (0, 1))]
        fewest, most = WHITENED_COLUMNS
        if fewest <= part.shape[0] <= most and not part.categories.any():
            offers.append((Distance(False, robust=True, whitened=True), (1, 2)))
    elif prod(part.shape) > LARGEST_MATRIX and not options.named:
        return []
    else:
        strengths = smoothings(part, options)
        offers = [(Distance(False, pair), (1,)) for pair in strengths]
    found: list[Candidate] = []
    for distance, widths in offers:
        params = {
            "distance": "L1" if distance.city_block else "whitened" if distance.whitened else "L2",
            "smoothing": distance.strengths,
        }
        alpha = TABLE_ALPHA if part.form == "table" else MATRIX_ALPHA
        # Only features of equal size give the kernel, so a large softness keeps them so.
        view = View(params, alpha, softness=100, trust=rigid_trust(part))
        views = {at: _with_gamma(view, at) for at in widths}
        found.append(DistanceCandidate(distance, views, own_seed(rng)))
    return found


KIND = Kind("distances", "rbf", candidates, restorer(restore))
