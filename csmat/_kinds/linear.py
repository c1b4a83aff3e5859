"""Models that are linear in the samples: a discriminant, then the hinge and low ranks on the best.

Their alphas and smoothings mean what they do in MatrixClassifier.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.mapped import Mapped
from .._data.parts import Part, Values
from .._data.samples import Scaling, linear_scores
from .._data.sources import ArraySource
from .._data.state import Section, State
from .._solvers.ridge import DualRidge
from .._solvers.smoothing import Smoothing
from .base import Candidate, Kind, Options, Task, Trial, read_through
from .heads import GRAM_ROWS, HELD_VALUES, Head, RidgeHeads
from .hinge_heads import HingeHeads, Reading
from .mapped import MappedCandidate, View, ViewsRun
from .units import ALIGNMENTS, Coding, Flat

UNSMOOTHED, ALONG_TIME, BOTH_WAYS = (0.0, 0.0), (0.0, 30.0), (2.0, 2.0)
SMOOTHINGS = [UNSMOOTHED, (0.0, 3.0), ALONG_TIME, (0.0, 300.0), BOTH_WAYS, (15.0, 15.0)]
# Of the features' mean squared norm. The second finds faint differences, as between spectra.
FIRST_ALPHAS = 0.3, 0.003
HINGE_VIEWS = 3  # smoothings that get the hinge, where no other kind takes time
USUAL_RANK = 4  # the one low rank that is tried unasked
RIGID_TRUST = 0.25  # see `rigid_trust`


def smoothings(part: Part, options: Options) -> list[tuple[float, float]]:
    """The strengths to try: beside other kinds, only two. A table's columns have no order."""
    if part.form == "table":
        return [UNSMOOTHED]
    d1, d2 = Coding().shape(part)
    default = SMOOTHINGS
    if not options.alone:
        default = [UNSMOOTHED, ALONG_TIME if max(d1, d2) >= 2 * min(d1, d2) else BOTH_WAYS]
    # Strong smoothing suits time, which is the longer side if one is much longer.
    mirrored = [(columns, rows) for rows, columns in default]
    pairs = options.smoothings or (mirrored if d1 >= 2 * d2 else default)
    return list(dict.fromkeys((rows * (d1 > 1), columns * (d2 > 1)) for rows, columns in pairs))


def rigid_trust(part: Part) -> float:
    """For a model that a shift of a matrix upsets: it validates better than it does later."""
    return 1.0 if part.form == "table" else RIGID_TRUST


@dataclass(frozen=True)
class LinearMember:
    """Weights in the input's units."""

    coding: Coding
    weights: np.ndarray
    intercepts: np.ndarray

    def logits(self, values: Values) -> np.ndarray:
        return linear_scores(self.coding(values), self.weights, self.intercepts, 1)

    def state(self) -> State:
        return self.coding.state() | {"weights": self.weights, "intercepts": self.intercepts}


def restore(section: Section, part: Part, n_classes: int) -> LinearMember:
    coding = Coding.restore(section, part)
    weights = section.array("weights", np.float64, n_classes, int(np.prod(coding.shape(part))))
    return LinearMember(coding, weights, section.array("intercepts", np.float64, n_classes))


@dataclass(frozen=True)
class Smoothed:
    """View v is the samples in the coordinates where smoothings[v] is a plain sum of squares."""

    flat: Flat
    smoothings: list[Smoothing]

    @property
    def widths(self) -> Sequence[int]:
        return [len(self.flat.scaling.centre)] * len(self.smoothings)

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        rows = self.flat(values)
        return [self.smoothings[view].whiten(rows) for view in views]


def learn(
    strengths: list[tuple[float, float]], aligned: str, task: Task, rng: np.random.Generator
) -> Smoothed:
    flat = Flat.learn(task.part, *task.lesson(), aligned)
    return Smoothed(flat, [Smoothing(flat.shape, pair) for pair in strengths])


@dataclass(frozen=True)
class LinearCandidate(MappedCandidate):
    hinges: tuple[tuple[int, Head], ...] | None = None  # of a successor: those that did well

    def __call__(self, task: Task) -> "LinearRun":
        return LinearRun(self, task)


class LinearRun(ViewsRun):
    """Its member folds the map into the weights."""

    map: Smoothed
    plan: LinearCandidate

    def __init__(self, plan: LinearCandidate, task: Task) -> None:
        self.norms: dict[int, float] = {}
        self.features: dict[int, np.ndarray] = {}
        self.hinges: dict[int, HingeHeads] = {}
        super().__init__(plan, task)
        ranks = None if task.part.form == "table" else task.options.ranks
        self.only_low_ranks = ranks is not None and None not in ranks
        if plan.hinges is not None:
            self.trials += [trial for pair in plan.hinges for trial in self._try_hinge(*pair)]
        elif ranks is not None:
            self.trials += self._hinge_trials(self._ranked(self.trials))
        if self.only_low_ranks:
            self.trials = [trial for trial in self.trials if trial.params["rank"]]

    def _scaling(self, view: int, features: np.ndarray, weights: np.ndarray) -> Scaling:
        norms = np.einsum("ij,ij->i", features, features)
        self.norms[view] = float(np.average(norms, weights=weights)) or 1.0
        return Scaling(np.zeros(features.shape[1]), np.ones(features.shape[1]))

    def _first_alphas(self, view: int) -> list[float]:
        if self.plan.hinges is not None:
            return super()._first_alphas(view)
        return self.task.options.alphas or [alpha * self.norms[view] for alpha in FIRST_ALPHAS]

    def _held_heads(self, view: int, features: np.ndarray) -> RidgeHeads:
        self.features[view] = features
        return super()._held_heads(view, features)

    def _ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        return sorted(trials, key=lambda trial: self.task.loss(trial.scores))

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        discriminants = [trial for trial in trials if trial.params["loss"] != "hinge"]
        found = super().refined(discriminants)
        if self.hinges or self.plan.hinges is not None:
            return found
        return found + self._hinge_trials(self._ranked([*discriminants, *found]))

    def _hinge_trials(self, ranked: Sequence[Trial]) -> list[Trial]:
        """The hinge on the best views, and then low ranks on the best of those."""
        task = self.task
        views = list(self._best_by_view(ranked))[: HINGE_VIEWS if task.options.alone else 1]
        walks = task.workers.map(lambda view: self._tune(view, None, self.norms[view]), views)
        found = [trial for trials in walks for trial in trials]
        if task.part.form == "table" or not (task.options.alone or task.options.ranks):
            return found
        view, shorter = self.origins[self._ranked(found)[0]][0], min(self.map.flat.shape)
        ranks = task.options.ranks or [min(USUAL_RANK, shorter // 2)]
        for rank in dict.fromkeys(min(rank, shorter) for rank in ranks if rank):
            found += self._tune(view, rank, self.norms[view] ** 0.5)
        return found

    def _tune(self, view: int, rank: int | None, alpha: float) -> list[Trial]:
        def attempt(alpha: float) -> list[Trial]:
            return self._try_hinge(view, Head("hinge", alpha, rank))

        if alphas := self.task.options.alphas:
            return [trial for alpha in sorted(alphas, reverse=True) for trial in attempt(alpha)]
        found = attempt(alpha)
        if rank is None or self.task.options.ranks:
            found += self._walk(found[0], attempt)
        return found

    def _try_hinge(self, view: int, head: Head) -> list[Trial]:
        if view not in self.hinges:
            self.hinges[view] = self._hinge_heads(view)
        return [self._trial(view, head, self.hinges[view].scores(head))]

    def _hinge_heads(self, view: int) -> HingeHeads:
        task, mapped, heads = self.task, self._mapped(view), self.heads[view]
        features = self.features.get(view)
        local = isinstance(task.source, ArraySource)
        if features is None and local and len(task.folds) * mapped.width <= HELD_VALUES:
            features = self._features([view])[view]
        if features is None:
            reading = self._reading(view, mapped)
        else:
            mapped = Mapped.held(features, GRAM_ROWS, task.workers)
            reading = Reading.as_they_are(mapped, Smoothing(self.map.flat.shape))
        ridge = heads.ridge if isinstance(heads, RidgeHeads) else None
        dual = ridge if isinstance(ridge, DualRidge) else None
        return HingeHeads(mapped, task.folds, reading, dual)

    def _reading(self, view: int, mapped: Mapped) -> Reading:
        """For samples that are read anew in each pass: the solver does all it can of the map."""
        part, flat, smoothing = self.task.part, self.map.flat, self.map.smoothings[view]
        if flat.damping.any():
            damped = replace(mapped, features=partial(read_through, flat, part))
            return Reading.as_they_are(damped, smoothing)
        coded = replace(mapped, features=partial(read_through, flat.coding, part))
        return Reading(coded, flat.scaling, smoothing)

    def successors(self, trials: Sequence[Trial]) -> list[LinearCandidate]:
        hinges = tuple(self.origins[trial] for trial in trials if trial.params["loss"] == "hinge")
        return [replace(self.plan, views=self._tuned_views(trials), hinges=hinges)]

    def member(self, weights: dict[Trial, float]) -> LinearMember:
        flat = self.map.flat
        total = np.zeros((self.task.folds.n_classes, len(flat.scaling.centre) + 1))
        for trial, weight in weights.items():
            view, head = self.origins[trial]
            model = weight * (self.hinges if head.loss == "hinge" else self.heads)[view].model(head)
            model[:, :-1] = self.map.smoothings[view].restore_weights(model[:, :-1])
            total += model - model.mean(axis=0)
        found = flat.scaling.to_input(flat.damped(total[:, :-1].copy()), total[:, -1])
        return LinearMember(flat.coding, *found)


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    strengths = smoothings(part, options)
    view = View({}, trust=rigid_trust(part), losses=("discriminant",))
    found: list[Candidate] = []
    for aligned in ALIGNMENTS if part.ragged else [""]:
        params = {"aligned": aligned} if aligned else {}
        views = [replace(view, params=params | {"smoothing": pair}) for pair in strengths]
        found.append(LinearCandidate(partial(learn, strengths, aligned), dict(enumerate(views)), 0))
    return found


KIND = Kind("linear", "linear", candidates, restore, is_plainest=True)
