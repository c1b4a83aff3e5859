"""Each class of a narrow table as a Student's t cloud with a covariance of its own.

The covariances are shrunk towards the pooled one and towards a sphere (Friedman 1989).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.mapped import Mapped
from .._data.parts import Part, Values
from .._data.state import Section, State
from .base import Candidate, Kind, Options, Task, Trial, read_through
from .coordinates import Coordinates
from .heads import GRAM_ROWS

MOST_COLUMNS = 64  # a class seldom has the samples for a larger covariance
MOST_ENTRIES = 2**18  # of all classes' covariances
# How many samples the pooled covariance counts for in each class, and the share of the sphere.
SHRINKAGES = (3.0, 0.001), (10.0, 0.01), (50.0, 0.1)
FREEDOM = 8.0  # heavy tails keep one far value from settling the class
FLOOR = 1e-9  # a variance, for classes without any


@dataclass(frozen=True)
class Clouds:
    points: Coordinates
    means: np.ndarray  # (K, d)
    whitening: np.ndarray  # (K, d, d)
    intercepts: np.ndarray
    slope: float
    freedom: float = FREEDOM

    def logits(self, values: Values) -> np.ndarray:
        return self.at(self.points(values))

    def at(self, points: np.ndarray) -> np.ndarray:
        white = (points - self.means[:, None]) @ self.whitening
        squares = np.einsum("knd,knd->nk", white, white)
        return self.intercepts - self.slope * np.log1p(squares / self.freedom)

    def state(self) -> State:
        return vars(self) | {"points": self.points.state()}


def restore(section: Section, part: Part, n_classes: int) -> Clouds:
    points = Coordinates.restore(section.section("points"), part)
    width = len(points.chosen)
    return Clouds(
        points,
        section.array("means", np.float64, n_classes, width),
        section.array("whitening", np.float64, n_classes, width, width),
        section.array("intercepts", np.float64, n_classes),
        section.number("slope"),
        section.number("freedom", least=1),
    )


def _moments(
    n_classes: int, points: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each class's weighted Gram matrix of (points, 1)."""
    design = np.column_stack((points, np.ones(len(points)))) * np.sqrt(weights)[:, None]
    return np.array([(own := design[codes == code]).T @ own for code in range(n_classes)])


def _clouds(points: Coordinates, moments: np.ndarray, pooling: float, sphere: float) -> Clouds:
    masses, sums, width = moments[:, -1:, -1:], moments[:, :-1, -1:], len(points.chosen)
    means = sums / np.where(masses > 0, masses, 1)
    scatters = moments[:, :-1, :-1] - means @ sums.swapaxes(1, 2)
    pooled = scatters.sum(axis=0) / masses.sum()
    covariances = (scatters + pooling * pooled) / (masses + pooling)
    covariances += (sphere * abs(pooled.trace()) / width + FLOOR) * np.eye(width)
    roots = np.linalg.cholesky(covariances)
    intercepts = -np.log(np.einsum("kii->ki", roots)).sum(axis=1)
    whitening = np.linalg.inv(roots).swapaxes(1, 2).copy()
    return Clouds(points, means[:, :, 0], whitening, intercepts, (width + FREEDOM) / 2)


class QuadraticRun:
    def __init__(self, task: Task) -> None:
        folds = task.folds
        self.trials: list[Trial] = []
        self.final: dict[Trial, Clouds] = {}
        points, _ = Coordinates.learn(task.part, *task.lesson(), robust=True)
        if folds.n_classes * len(points.chosen) ** 2 > MOST_ENTRIES:
            return
        read = partial(read_through, points, task.part)
        mapped = Mapped(task.source, folds.rows, read, len(points.chosen), GRAM_ROWS, task.workers)
        models = []
        for mask in folds.memberships:
            columns = folds.codes[mask], folds.weights[mask]
            moments = mapped.total(partial(_moments, folds.n_classes), mask.nonzero()[0], *columns)
            models.append([_clouds(points, moments, *shrinkage) for shrinkage in SHRINKAGES])
        for (pooling, sphere), (*fits, final) in zip(SHRINKAGES, zip(*models)):
            tested = [
                (fit, mask.nonzero()[0]) for fit, mask in zip(fits, folds.scored) if mask.any()
            ]
            scores = np.vstack([mapped.collect(fit.at, positions) for fit, positions in tested])
            params = {"distance": "per class", "pooling": pooling, "sphere": sphere}
            self.trials.append(Trial(params, scores.T))
            self.final[self.trials[-1]] = final

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        return []

    def successors(self, trials: Sequence[Trial]) -> list[Candidate]:
        return [QuadraticRun]

    def member(self, weights: dict[Trial, float]) -> Clouds:
        ((trial, weight),) = weights.items()
        clouds = self.final[trial]
        return replace(
            clouds, intercepts=weight * clouds.intercepts, slope=float(weight) * clouds.slope
        )


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    suits = part.form == "table" and part.shape[0] <= MOST_COLUMNS and not part.categories.any()
    return [QuadraticRun] if suits else []


KIND = Kind("quadratic", "rbf", candidates, restore)
