"""Preconditioned L-BFGS. It sees a problem only through `Objective`."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .resources import Workers

MEMORY = 12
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


def minimise(objective: Objective, x: np.ndarray, progress: Progress) -> np.ndarray:
    value, gradient = objective.evaluate(x)
    values = [value]
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    precondition, age = objective.preconditioner(x), 0
    progress.converged = False
    while progress.remaining > 0 and not progress.converged:
        if age and objective.is_stale(age):
            del precondition  # two at once would double the peak memory
            precondition, age = objective.preconditioner(x), 0
            history.clear()
        direction = _direction(gradient, history, precondition)
        promise = -float(gradient @ direction)
        length = 1.0
        while True:
            new_value, new_gradient = objective.evaluate(x + length * direction)
            # Below this, a step's gain is lost in the rounding of the value.
            stalled = not length * promise > 1e-6 * progress.tol * value + 1e-15 * value
            if stalled or new_value <= value - 1e-4 * length * promise:
                break
            excess = new_value - value + 2 * length * promise
            length *= max(0.1, min(length * promise / excess, 0.5))
        if new_value <= value:
            step, change = length * direction, new_gradient - gradient
            if (curvature := float(step @ change)) > 0:
                history.append((step, change, curvature))
            x, value, gradient = x + step, new_value, new_gradient
        values.append(value)
        age += 1
        progress.record([value], stalled or _settled(values, promise, progress.tol))
    return x


def _direction(
    gradient: np.ndarray,
    history: deque[tuple[np.ndarray, np.ndarray, float]],
    precondition: Preconditioner,
) -> np.ndarray:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        direction, stretched = precondition(np.stack((direction, change)))
        direction *= curvature / (change @ stretched)
    else:
        direction = precondition(direction[None])[0]
    for (step, change, curvature), share in zip(history, reversed(shares)):
        direction += (share - change @ direction / curvature) * step
    return direction


def _settled(values: list[float], promise: float, tol: float) -> bool:
    """Whether the last fifth of the run gained under `tol`, and the next step promises far less.

    With linear convergence from afar, that gain exceeds all that is left.
    """
    window = max(3, len(values) // 5)
    allowed = tol * values[-1]
    return len(values) > window and values[-1 - window] - values[-1] <= allowed > 2 * promise
