"""What a kind of candidate is. The search and the model file know nothing more of any kind.

A kind offers candidates for a part. A candidate runs on a task, giving trials with validation
scores. The search weighs the trials, and the run turns those weights into a member.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Protocol

import numpy as np

from .._data.folds import Folds, draw
from .._data.parts import Part, Values
from .._data.sources import Source
from .._data.state import Section, State
from .._runtime.threads import Workers

LESSON_VALUES = 2**22  # a map learns its constants from about so many values
FEWEST_LESSONS = 64  # samples, however large they are


@dataclass(frozen=True)
class Options:
    """The user's grids, where None stands for "auto", and the size of the whole training set."""

    n_samples: int
    named: bool = False  # the user named the kinds, so each takes any part that it can
    alone: bool = False  # and named only one, which is then worth more effort
    ranks: list[int | None] | None = None
    alphas: list[float] | None = None
    smoothings: list[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Task:
    """One part of the samples in `folds`: first a bounded draw, and later all of them."""

    part: Part
    source: Source
    folds: Folds
    options: Options
    workers: Workers
    loss: Callable[[np.ndarray], float]  # the calibrated log loss of validation scores

    def read(self, positions: np.ndarray | slice = np.s_[:]) -> Values:
        """The samples at ascending `positions` of the folds. The caller bounds their number."""
        return self.part.read(self.source.take(self.folds.rows[positions]))

    def lesson(self, most: int | None = None) -> tuple[Values, np.ndarray]:
        """A bounded part of the samples, and their weights. It holds the heavy ones."""
        weights = self.folds.weights
        size = max(LESSON_VALUES // prod(self.part.shape), FEWEST_LESSONS)
        size = min(size, most or size)
        if len(weights) <= size:
            return self.read(), weights
        drawn, weights = draw(weights, size, np.random.default_rng(0))
        return self.read(drawn), weights


def read_through(step: Callable[[Values], np.ndarray], part: Part, raw: np.ndarray) -> np.ndarray:
    """As a partial, it can be sent to where the raw samples lie."""
    return step(part.read(raw))


@dataclass(frozen=True, eq=False)
class Trial:
    """Held-out scores (K, scored samples), which become logits when scaled.

    Trials of one run and `family` differ only in how they were tuned: at most one is blended.
    """

    params: dict[str, Any]
    scores: np.ndarray
    family: str = ""
    trust: float = 1.0  # its share of a blend, relative to others that validate equally well


class Member(Protocol):
    """A fitted model of one part. It is plain arrays, and holds no training sample."""

    def logits(self, values: Values) -> np.ndarray:
        """(n, K) in float64. A sample's result does not depend on the others."""

    def state(self) -> State:
        """What the kind's `restore` reads back."""


class Run(Protocol):
    """A candidate that has been trained in every fold of a task."""

    trials: list[Trial]

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        """Further trials on this task, near those that did well, which come best first."""

    def member(self, weights: dict[Trial, float]) -> Member:
        """The weighted sum of these trials' models, trained on all of the task's samples."""

    def successors(self, trials: Sequence[Trial]) -> Sequence["Candidate"]:
        """What to run on more samples, given the trials that did well here, best first."""


Candidate = Callable[[Task], Run]


def own_seed(rng: np.random.Generator) -> int:
    """A candidate keeps a seed, so that its result does not depend on when it runs."""
    return int(rng.integers(2**62))


@dataclass(frozen=True)
class Kind:
    name: str  # in a model file
    kernel: str  # the value of that parameter which asks for it
    # Empty for a part that it does not suit. Each candidate owns its random numbers.
    candidates: Callable[[Part, Options, np.random.Generator], list[Candidate]]
    # A member for the part and a number of classes. Every field is checked.
    restore: Callable[[Section, Part, int], Member]
    is_plainest: bool = False  # the kind to use where nothing can be validated
    learns_late: bool = False  # it may find in many samples what it cannot see in few
