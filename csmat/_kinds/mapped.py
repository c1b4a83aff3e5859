"""Candidates that are linear in a feature map. A kind supplies the map, and this trains on it.

A map may have several views, such as the poolings of one convolution. They share its work, and
each gets its own heads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Protocol

import numpy as np

from .._data.mapped import Mapped
from .._data.parts import Part, Values
from .._data.samples import Moments, Scaling, slices
from .._data.state import Section, State
from .._kernels.products import add_products
from .base import Run, Task, Trial, own_seed
from .heads import GRAM_ROWS, LOSSES, Head, Heads, RidgeHeads, StreamedHeads, is_held

BLOCK_VALUES = 2**16  # of the samples that a map reads in one call: it soon returns for Ctrl-C
BLOCK_FEATURES = 2**20  # likewise, of its output, which then stays in the cache
STREAMED_VALUES = 2**24  # features in a block of a stream
SCALING_ROWS = 500  # enough for the features' means and spreads
ALPHA_STEP = 10.0  # the loss is flat enough in alpha for decades
LEAST_GAIN = 0.99  # a step must lower the loss by a hundredth for the walk to go on
WALK_STEPS = 3  # in one direction
WALK_ROWS = 1500  # above this, a further alpha costs about as much as the features
# More samples support a smaller penalty. The second is tried where the solves are cheap.
STREAMED_ALPHAS = 1 / 3, 1 / 30
CHEAP_SOLVES = 4  # samples per feature, from which a solve costs little beside the Gram matrix
# See `affordable_width`. Held heads take time in proportion to their samples times their features.
HELD_CELLS, HELD_WIDTHS = 7_000_000, (4096, 8192)
# In a stream, features pay in proportion to the root of the samples. The widest is one hand.
STREAMED_GROWTH, STREAMED_WIDTHS = 30, (2048, 4608)


class Map(Protocol):
    """It learns from samples, never from labels, and can be pickled."""

    @property
    def widths(self) -> Sequence[int]:
        """The number of features in each view."""

    def __call__(self, values: Values, views: Sequence[int]) -> list[np.ndarray]:
        """These views' features. A sample's do not depend on the others."""


class StoredMap(Map, Protocol):
    """One that a member keeps, to compute its features again."""

    def state(self) -> State: ...


@dataclass(frozen=True)
class View:
    """Features are divided by their spread plus `softness` times the mean spread.

    So those that hardly vary are not amplified. They then get a mean squared norm of one.
    """

    params: dict[str, Any]
    alpha: float = 0.1
    softness: float = 0.3
    trust: float = 1.0
    losses: tuple[str, ...] = LOSSES


def affordable_width(n: int) -> int:
    """The features of one view whose heads take about as long as a map takes to compute them."""
    if is_held(n, 0):
        return int(np.clip(HELD_CELLS / n, *HELD_WIDTHS))
    return int(np.clip(STREAMED_GROWTH * n**0.5, *STREAMED_WIDTHS))


@dataclass(frozen=True)
class MappedCandidate:
    learn: Callable[[Task, np.random.Generator], Map]
    views: dict[int, View]
    seed: int

    def __call__(self, task: Task) -> Run:
        return MappedRun(self, task)


def candidate(
    learn: Callable[[Task, np.random.Generator], Map],
    views: Sequence[View],
    rng: np.random.Generator,
) -> MappedCandidate:
    return MappedCandidate(learn, dict(enumerate(views)), own_seed(rng))


class ViewsRun:
    """Heads on each view of a map, and their tuning. A subclass makes the member."""

    def __init__(self, plan: MappedCandidate, task: Task) -> None:
        self.plan, self.task = plan, task
        self.map = plan.learn(task, np.random.default_rng(plan.seed))
        self.origins: dict[Trial, tuple[int, Head]] = {}
        self.scalings: dict[int, Scaling] = {}
        self.heads: dict[int, Heads] = {}
        self.held = self._is_held()
        self.trials = self._try_held() if self.held else self._try_streamed()

    def _is_held(self) -> bool:
        return is_held(len(self.task.folds), max(self.map.widths[view] for view in self.plan.views))

    def _try_held(self) -> list[Trial]:
        def try_view(view: int) -> list[Trial]:
            self.heads[view] = self._held_heads(view, features.pop(view))
            return self._try(view, self._first_alphas(view))

        features = self._features(list(self.plan.views))
        return [trial for found in self.task.workers.map(try_view, features) for trial in found]

    def _first_alphas(self, view: int) -> list[float]:
        return self.task.options.alphas or [self.plan.views[view].alpha]

    def _scaling(self, view: int, features: np.ndarray, weights: np.ndarray) -> Scaling:
        return _even_scaling(features, weights, self.plan.views[view].softness)

    def _mapped(self, view: int) -> Mapped:
        task, width = self.task, self.map.widths[view]
        read = partial(_streamed, task.part, self.map, view, self.scalings[view])
        block = max(min(max(GRAM_ROWS, BLOCK_FEATURES // width), STREAMED_VALUES // width), 1)
        return Mapped(task.source, task.folds.rows, read, width, block, task.workers)

    def _features(self, views: list[int]) -> dict[int, np.ndarray]:
        task = self.task
        found = [np.empty((len(task.folds), self.map.widths[view]), np.float32) for view in views]

        def fill(block: slice) -> None:
            task.workers.poll()
            for out, features in zip(found, self.map(task.read(block), views)):
                out[block] = features

        width = sum(out.shape[1] for out in found)
        list(task.workers.map(fill, _blocks(len(task.folds), prod(task.part.shape), width)))
        return dict(zip(views, found))

    def _held_heads(self, view: int, features: np.ndarray) -> RidgeHeads:
        folds = self.task.folds
        self.scalings[view] = self._scaling(view, features, folds.weights)
        return RidgeHeads.of(_scaled(features, self.scalings[view]), folds, self.task.workers)

    def _try_streamed(self) -> list[Trial]:
        task, trials = self.task, []
        values, weights = task.lesson(SCALING_ROWS)
        for view, setting in self.plan.views.items():
            features, width = self.map(values, [view])[0], self.map.widths[view]
            self.scalings[view] = self._scaling(view, features, weights)
            factors = STREAMED_ALPHAS[: 1 + (len(task.folds) > CHEAP_SOLVES * width)]
            alphas = task.options.alphas or [setting.alpha * factor for factor in factors]
            self.heads[view] = StreamedHeads(self._mapped(view), task.folds, alphas)
            trials += self._try(view, alphas)
        return trials

    def _try(self, view: int, alphas: Sequence[float]) -> list[Trial]:
        found, losses = self.heads[view].scores(alphas), self.plan.views[view].losses
        return [self._trial(view, head, found[head]) for head in found if head.loss in losses]

    def _trial(self, view: int, head: Head, scores: np.ndarray) -> Trial:
        setting = self.plan.views[view]
        family = f"{view} {head.loss} {head.rank}"
        trial = Trial(setting.params | head._asdict(), scores, family, setting.trust)
        self.origins[trial] = view, head
        return trial

    def _best_by_view(self, trials: Sequence[Trial]) -> dict[int, Trial]:
        best: dict[int, Trial] = {}
        for trial in trials:
            best.setdefault(self.origins[trial][0], trial)
        return best

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        if len(self.task.folds) > WALK_ROWS or not self.held or self.task.options.alphas:
            return []

        def refine(best: Trial) -> list[Trial]:
            return self._walk(best, lambda alpha: self._try(self.origins[best][0], [alpha]))

        walks = self.task.workers.map(refine, self._best_by_view(trials).values())
        return [trial for found in walks for trial in found]

    def _walk(self, start: Trial, attempt: Callable[[float], list[Trial]]) -> list[Trial]:
        """Try alphas by decades from that of `start`, down or else up, while the loss falls."""
        task, found = self.task, []
        first = best = task.loss(start.scores)
        for factor in 1 / ALPHA_STEP, ALPHA_STEP:
            for power in range(1, 1 + WALK_STEPS):
                new = attempt(self.origins[start][1].alpha * factor**power)
                found += new
                loss = min(task.loss(trial.scores) for trial in new)
                gained, best = loss < LEAST_GAIN * best, min(loss, best)
                if not gained:
                    break
            if best < first:
                break
        return found

    def successors(self, trials: Sequence[Trial]) -> Sequence[MappedCandidate]:
        return [replace(self.plan, views=self._tuned_views(trials))]

    def _tuned_views(self, trials: Sequence[Trial]) -> dict[int, View]:
        """The views of these trials, the best first, each with its best alpha."""
        return {
            view: replace(self.plan.views[view], alpha=self.origins[best][1].alpha)
            for view, best in self._best_by_view(trials).items()
        }


class MappedRun(ViewsRun):
    """Its member is the map, with the heads of each view summed."""

    map: StoredMap

    def member(self, weights: dict[Trial, float]) -> "MappedMember":
        def summed(view: int) -> np.ndarray:
            chosen = [trial for trial in weights if self.origins[trial][0] == view]
            heads = self._final_heads(view)
            return np.sum([weights[t] * heads.model(self.origins[t][1]) for t in chosen], axis=0)

        views = sorted(self._best_by_view(list(weights)))
        intercepts, found = np.zeros(self.task.folds.n_classes), []
        for view, model in zip(views, self.task.workers.map(summed, views)):
            model, scaling = model - model.mean(axis=0), self.scalings[view]
            found.append((model[:, :-1] * scaling.factors).astype(np.float32, order="C"))
            intercepts += model[:, -1] - found[-1] @ scaling.centre
        return MappedMember(self.map, views, found, intercepts)

    def _final_heads(self, view: int) -> Heads:
        return self.heads[view]


def _blocks(n: int, size: int, width: int) -> list[slice]:
    """For samples of `size` values and `width` features."""
    return slices(n, 1, max(min(BLOCK_VALUES // size, BLOCK_FEATURES // width), 1))


def _even_scaling(features: np.ndarray, weights: np.ndarray, softness: float) -> Scaling:
    moments = Moments.of(features[:, :, None], weights)
    spreads = np.sqrt(moments.scatter / moments.weight)
    if not spreads.mean() > np.finfo(np.float32).eps * abs(moments.mean).mean():
        return Scaling(moments.mean, np.zeros_like(spreads))
    return Scaling(moments.mean, 1 / (spreads + softness * spreads.mean())).to_unit_norm(moments)[0]


def _scaled(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """In place."""
    features -= scaling.centre.astype(np.float32)
    features *= scaling.factors.astype(np.float32)
    return features


def _streamed(part: Part, mapping: Map, view: int, scaling: Scaling, raw: np.ndarray) -> np.ndarray:
    out = np.empty((len(raw), mapping.widths[view]), np.float32)
    for block in _blocks(len(raw), prod(part.shape), out.shape[1]):
        out[block] = mapping(part.read(raw[block]), [view])[0]
        _scaled(out[block], scaling)
    return out


@dataclass(frozen=True)
class MappedMember:
    """Each of the `views` has float32 weights (K, its features)."""

    map: StoredMap
    views: list[int]
    weights: list[np.ndarray]
    intercepts: np.ndarray

    def logits(self, values: Values) -> np.ndarray:
        out = np.zeros((len(values), len(self.intercepts)))
        width = sum(weights.shape[1] for weights in self.weights)
        for block in _blocks(len(values), values.numbers[0].size, width):
            for features, weights in zip(self.map(values[block], self.views), self.weights):
                add_products(np.ascontiguousarray(features, np.float32), weights, out[block])
        return out + self.intercepts

    def state(self) -> State:
        return {
            "map": self.map.state(),
            "views": [{"view": at, "weights": own} for at, own in zip(self.views, self.weights)],
            "intercepts": self.intercepts,
        }


def restorer(restore_map: Callable[[Section, Part], StoredMap]) -> Callable:
    """A kind's `restore`, from that of its map."""

    def restore(section: Section, part: Part, n_classes: int) -> MappedMember:
        mapping, entries = restore_map(section.section("map"), part), section.sections("views")
        views, widths = [entry.count("view", least=0) for entry in entries], mapping.widths
        valid = views and max(views) < len(widths) and len(set(views)) == len(views)
        section.require(valid, "views", "be distinct views of the map")
        section.require(all(widths[view] for view in views), "map", "have features")
        weights = [
            entry.array("weights", np.float32, n_classes, widths[view])
            for entry, view in zip(entries, views)
        ]
        intercepts = section.array("intercepts", np.float64, n_classes)
        return MappedMember(mapping, views, weights, intercepts)

    return restore
