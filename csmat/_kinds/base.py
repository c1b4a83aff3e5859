"""What a kind of candidate is. The search and the model file know nothing more of any kind.

A kind offers candidates for a part. A candidate runs on a task, giving trials with validation
scores. The search weighs the trials, and the run turns those weights into a member.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .._data.folds import Folds
from .._data.parts import Part, Values
from .._data.sources import Source
from .._data.state import Section, State
from .._runtime.threads import Workers

POOLED = 5  # whatever a member stores is pooled over this many samples, or independent of them


@dataclass(frozen=True)
class Options:
    """The user's grids, where None stands for "auto", and the size of the whole training set."""

    n_samples: int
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

    @cached_property
    def values(self) -> Values:
        """All of a bounded task."""
        return self.read()


@dataclass(frozen=True, eq=False)
class Trial:
    """Held-out scores (K, scored samples), which become logits when scaled.

    Trials of one run and `family` differ only in how they were tuned: at most one is blended.
    """

    params: dict[str, Any]
    scores: np.ndarray
    family: str = ""


class Member(Protocol):
    """A fitted model of one part. It is plain arrays, and holds no training sample."""

    def logits(self, values: Values) -> np.ndarray:
        """(n, K) in float64. A sample's result does not depend on the others."""

    def relabelled(self, order: np.ndarray) -> "Member":
        """The same member, whose class k is the present class order[k]."""

    def state(self) -> State:
        """What the kind's `restore` reads back."""


class Run(Protocol):
    """A candidate that has been trained in every fold of a task."""

    trials: list[Trial]

    def member(self, weights: dict[Trial, float]) -> Member:
        """The weighted sum of these trials' models, trained on all of the task's samples."""

    def successor(self, trials: Sequence[Trial]) -> "Candidate":
        """What to run on more samples, given the trials that did well here, best first."""


Candidate = Callable[[Task], Run]


@dataclass(frozen=True)
class Kind:
    name: str  # its value of `kernel`
    # Empty for a part that it does not suit. Each candidate owns its random numbers.
    candidates: Callable[[Part, Options, np.random.Generator], list[Candidate]]
    # A member for the part and a number of classes. Every field is checked.
    restore: Callable[[Section, Part, int], Member]
