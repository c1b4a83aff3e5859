"""Solves MatrixClassifier's problem, by the method that its size calls for."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.samples import Scaling
from .._runtime.memory import require_memory
from . import in_memory
from .lbfgs import Progress, minimise
from .shards import LocalShards, Rows, Shard, Shards, thinned
from .smoothing import Smoothing
from .streaming import Convex, LowRank, Problem

# The sizes up to which each method in memory is the fastest.
NEWTON_UNKNOWNS = 300
NEWTON_PAIRS = 2**19
DUAL_ROWS = 2000
MEMORY_VALUES = 2**24

# Solvers stop far above float32's rounding, unless the problem is beyond one of these.
FLOAT32_TOL = 1e-5
TINY_ALPHA = 1e-7  # of the total weight
FLOAT32_WEIGHTS = 1000  # in a smaller model, float64 costs little more
FLOAT32_VALUES = 2**15  # likewise for rows in memory

ROUGH_TOL = 1e-2  # for a solve that only starts another
COARSE_STEP = 7  # a prime, so that it rarely keeps step with a pattern in the labels
COARSE_ITERATIONS = 10
COARSE_ALPHA = 3  # times the problem's, against overfitting the fewer samples
EASY_ALPHA = 1e-5  # of the total weight: where L-BFGS does not yet crawl on separable classes
NEAR_ALPHA = 3  # times the problem's: half a decade, which needs no stage of its own
OVERLAPPING, SEPARATED = 0.03, 0.8  # the penalty's share of the objective tells them apart


@dataclass(frozen=True)
class Settings:
    alpha: float
    rank: int | None
    smoothing: Smoothing
    scale: bool


def fit(
    shards: Shards,
    n_classes: int,
    dtype: np.dtype,
    settings: Settings,
    progress: Progress,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Flat weights and intercepts in the input's units, which is also the form of `start`."""
    problem, total_weight = _pose(shards, n_classes, dtype, settings, progress)
    scaling, smoothing = problem.scaling, problem.smoothing
    model = np.zeros((n_classes, problem.width + 1))
    if start is not None:
        weights, intercepts = scaling.from_input(*start)
        model = np.column_stack((smoothing.whiten_weights(weights), intercepts))
    progress.workers.stage("iterations")
    if settings.rank is not None:
        model = _fit_low_rank(problem, model, settings.rank, progress)
    else:
        is_hard = start is None and problem.alpha < TINY_ALPHA * total_weight
        first_alpha = EASY_ALPHA * total_weight if is_hard else 0
        model = solve_convex(problem, model - model.sum(axis=0) / n_classes, progress, first_alpha)
    intercepts = model[:, -1] - model[:, -1].sum() / n_classes
    return scaling.to_input(smoothing.restore_weights(model[:, :-1]), intercepts)


def _pose(
    shards: Shards, n_classes: int, dtype: np.dtype, settings: Settings, progress: Progress
) -> tuple[Problem, float]:
    """The problem on scaled samples, and their total weight."""
    d1, d2 = settings.smoothing.shape
    require_memory(
        8 * n_classes * (40 * d1 * d2 + 8 * n_classes),
        f"A model of {n_classes} classes with {d1 * d2} weights each",
        "Downsample the samples or merge classes.",
    )
    moments, mass = shards.total(Shard.moments), float(shards.total(Shard.masses)[0])
    if mass == 0:
        raise ValueError("sample_cost has no positive regret: make some error cost more than 0.")
    scaling, norm = Scaling.of(moments, d1, dtype, settings.scale).to_unit_norm(moments)
    # Solvers always see samples of unit norm; without `scale`, alpha makes up for that.
    alpha = settings.alpha / (1 if settings.scale else norm if settings.rank else norm**2)
    precise = (
        progress.tol < FLOAT32_TOL
        or alpha < TINY_ALPHA * moments.weight
        or d1 * d2 * n_classes < FLOAT32_WEIGHTS
    )
    problem = Problem(
        shards,
        scaling,
        settings.smoothing,
        n_classes,
        pair_scale=moments.weight * (n_classes - 1) / mass,
        alpha=alpha,
        dtype=np.float64 if precise else np.float32,
        workers=progress.workers,
    )
    return problem, moments.weight


def _fit_low_rank(problem: Problem, start: np.ndarray, rank: int, progress: Progress) -> np.ndarray:
    """From `start`, unless that is zero or has collapsed: then from a rough convex solution."""
    if start.any():
        model = solve_low_rank(problem, start, rank, progress)
        if not LowRank(problem, rank).is_collapsed(model):
            return model
        progress.objectives, progress.converged = [], False
    rough = Progress(max(progress.tol, ROUGH_TOL), progress.max_iter, progress.workers)
    model = solve_convex(problem, np.zeros_like(start), rough)
    return solve_low_rank(problem, model, rank, progress)


def solve_low_rank(
    problem: Problem, model: np.ndarray, rank: int, progress: Progress
) -> np.ndarray:
    objective = LowRank(problem, rank)
    return objective.model(minimise(objective, objective.factorise(model), progress))


def solve_convex(
    problem: Problem, model: np.ndarray, progress: Progress, first_alpha: float = 0.0
) -> np.ndarray:
    """In memory if the problem is small, and by passes over the samples for what is then left."""
    if isinstance(problem.shards, LocalShards):
        model = _solve_small(problem, problem.shards.whole, model, progress)
    if not progress.finished and not model.any():
        model = _coarse_start(problem, model, progress)
    model = _lower_alpha(problem, model, progress, first_alpha)
    return model if progress.finished else _stream(problem, model, progress)


def _stream(problem: Problem, model: np.ndarray, progress: Progress) -> np.ndarray:
    return minimise(Convex(problem), model.ravel(), progress).reshape(model.shape)


def _lower_alpha(
    problem: Problem, model: np.ndarray, progress: Progress, alpha: float
) -> np.ndarray:
    """Separable classes under a tiny penalty stall L-BFGS, unless it starts nearby.

    So solve for penalties that fall by decades from `alpha` towards the problem's.
    """
    tol = max(progress.tol, ROUGH_TOL)
    while alpha > NEAR_ALPHA * problem.alpha and not progress.finished:
        stage = replace(progress, tol=tol)  # shares the objectives
        model = _stream(replace(problem, alpha=alpha), model, stage)
        share = alpha * np.square(model[:, :-1]).sum() / progress.objectives[-1]
        if share < OVERLAPPING:
            break
        # Near a hard margin, smaller penalties barely mend what this stage leaves undone.
        alpha, tol = alpha / 10, tol if share < SEPARATED else progress.tol
    return model


def _coarse_start(problem: Problem, model: np.ndarray, progress: Progress) -> np.ndarray:
    """The first steps mostly find which pairs are active, which a part of large data shows too."""
    needed = max(COARSE_STEP * model.size // 2, MEMORY_VALUES // problem.width)
    if problem.shards.n_samples < needed:
        return model
    # A few heavy samples are not large data, and thinning would miss them: count as Kish does.
    mass, squares = problem.shards.total(Shard.masses)
    if mass**2 < needed * squares:
        return model
    part = thinned(problem.shards, COARSE_STEP)
    coarse = replace(problem, shards=part, alpha=COARSE_ALPHA * problem.alpha)
    return _stream(coarse, model, Progress(ROUGH_TOL, COARSE_ITERATIONS, progress.workers.silent()))


def _solve_small(
    problem: Problem, whole: Shard, model: np.ndarray, progress: Progress
) -> np.ndarray:
    """Improve the model in memory, if the problem is small enough for that to be faster."""
    chosen = whole.weights.nonzero()[0]
    n, width, n_classes = len(chosen), problem.width, problem.n_classes
    few_unknowns = (n_classes - 1) * (width + 1) <= NEWTON_UNKNOWNS
    if few_unknowns and n >= width:
        if n * (n_classes + width // 4) > NEWTON_PAIRS:
            return model
        rows = _rows(problem, whole, chosen, np.float64)
        return in_memory.newton(rows, problem.alpha, model, progress)
    if n > DUAL_ROWS or n * width > MEMORY_VALUES:
        return model
    dtype = np.float64 if n * width <= FLOAT32_VALUES or few_unknowns else problem.dtype
    rows = in_memory.merge_repeats(_rows(problem, whole, chosen, dtype))
    if (n_classes - 1) * (len(rows.codes) + 1) <= NEWTON_UNKNOWNS:
        return in_memory.newton_in_span(rows, problem.alpha, model, progress)
    return in_memory.dual_ascent(rows, problem.alpha, model, progress)


def _rows(problem: Problem, whole: Shard, chosen: np.ndarray, dtype: type) -> Rows:
    values = problem.smoothing.whiten(problem.scaling.apply(whole.samples, chosen, dtype))
    return Rows(values, whole.codes[chosen], whole.pair_weights(chosen) * problem.pair_scale)
