"""Preconditioned L-BFGS. It sees a problem only through `Objective`."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from .._runtime.threads import Workers

MEMORY = 8  # past moves; the preconditioner is renewed before more would help
COLD_WINDOW, WARM_WINDOW = 3, 10  # the fewest steps over which a run is seen to have settled
ARMIJO = 1e-4  # the share of its promise that a step must keep
BACKTRACK = 0.1, 0.5  # the least and the most of a failed step that is tried next
# A step has stalled once it promises less than this share of `tol`, or than the value's rounding.
STALL_SHARE, ROUNDING = 1e-6, 1e-15
Preconditioner = Callable[[np.ndarray], np.ndarray]


@dataclass
class Progress:
    """The stopping rule, and the objectives so far. Solvers hand it on to one another."""

    tol: float
    max_iter: int
    workers: Workers
    objectives: list[float] = field(default_factory=list)
    converged: bool = False

    @property
    def remaining(self) -> int:
        return self.max_iter - len(self.objectives)

    @property
    def finished(self) -> bool:
        return self.converged or self.remaining <= 0

    def record(self, objectives: list[float], converged: bool) -> None:
        self.objectives += objectives
        self.converged = converged
        if objectives:
            self.workers.advance(len(objectives), objectives[-1])


class Objective(Protocol):
    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and half the gradient."""

    def preconditioner(self, x: np.ndarray) -> Preconditioner:
        """Roughly the inverse of half the Hessian at x, the point evaluated last."""

    def is_stale(self, age: int) -> bool:
        """Whether a preconditioner that has served `age` steps is worth replacing."""


class Move(NamedTuple):
    """A past step, the change of the gradient, that change preconditioned, and step . change."""

    step: np.ndarray
    change: np.ndarray
    stretched: np.ndarray
    curvature: float


def minimise(objective: Objective, x: np.ndarray, progress: Progress) -> np.ndarray:
    value, gradient = objective.evaluate(x)
    values, age = [value], 0
    history: deque[Move] = deque(maxlen=MEMORY)
    # A start near the optimum gains slowly, so it needs longer to show that nothing is left.
    shortest = WARM_WINDOW if x.any() else COLD_WINDOW
    progress.converged = False
    while not progress.finished:
        if age == 0:
            precondition = objective.preconditioner(x)
            stretched = precondition(gradient)
        direction = _direction(gradient, stretched, history)
        promise = -float(gradient @ direction)
        length = 1.0
        while True:
            new_value, new_gradient = objective.evaluate(x + length * direction)
            stalled = not length * promise > STALL_SHARE * progress.tol * value + ROUNDING * value
            if stalled or new_value <= value - ARMIJO * length * promise:
                break
            excess = new_value - value + 2 * length * promise
            length *= max(BACKTRACK[0], min(length * promise / excess, BACKTRACK[1]))
        moved = new_value <= value
        step, change = length * direction, new_gradient - gradient
        if moved:
            x, value, gradient = x + step, new_value, new_gradient
        values.append(value)
        window = max(shortest, len(progress.objectives) // 5)
        progress.record([value], stalled or _settled(values, window, promise, progress.tol))
        age += 1
        if objective.is_stale(age):
            del precondition  # two at once would double the peak memory
            history.clear()
            age = 0
        elif moved:
            before, stretched = stretched, precondition(gradient)
            move = Move(step, change, stretched - before, float(step @ change))
            if move.curvature > 0 and change @ move.stretched > 0:
                history.append(move)
    return x


def _direction(gradient: np.ndarray, stretched: np.ndarray, history: deque[Move]) -> np.ndarray:
    """The two-loop recursion. The preconditioner is linear, so its past results are reused."""
    residual, direction, shares = -gradient, -stretched, []
    for move in reversed(history):
        shares.append(move.step @ residual / move.curvature)
        residual -= shares[-1] * move.change
        direction -= shares[-1] * move.stretched
    if history:
        direction *= history[-1].curvature / (history[-1].change @ history[-1].stretched)
    for move, share in zip(history, reversed(shares)):
        direction += (share - move.change @ direction / move.curvature) * move.step
    return direction


def _settled(values: list[float], window: int, promise: float, tol: float) -> bool:
    """Whether the last `window` steps gained under `tol`, and the next step promises far less.

    With linear convergence from afar, the gain of the last fifth of a run exceeds what is left.
    """
    allowed = tol * values[-1]
    return len(values) > window and values[-1 - window] - values[-1] <= allowed > 2 * promise
