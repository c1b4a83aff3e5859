"""Solves MatrixClassifier's problem, by the method that its size calls for."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.samples import Scaling
from .._runtime.memory import require_memory
from . import in_memory
from .lbfgs import Progress, minimise
from .shards import LocalSource, Rows, Shard, Shards, ThinnedSource
from .smoothing import Smoothing
from .streaming import Convex, LowRank, Problem

NEWTON_UNKNOWNS = 300
NEWTON_UNKNOWNS_MANY_ROWS = 450  # past DUAL_ROWS its only rival is streaming
NEWTON_PAIRS = 2**19
DUAL_ROWS = 2000
MEMORY_VALUES = 2**24
ROUGH_TOL = 1e-2
COARSE_STEP = 7  # a prime, so that it rarely keeps step with a pattern in the labels
COARSE_ITERATIONS = 10
COARSE_ALPHA = 3


@dataclass(frozen=True)
class Settings:
    alpha: float
    rank: int | None
    smoothing: Smoothing
    scale: bool


def fit(
    source: Shards,
    n_classes: int,
    dtype: np.dtype,
    settings: Settings,
    progress: Progress,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Flat weights and intercepts in the input's units, which is also the form of `start`."""
    smoothing, (d1, d2) = settings.smoothing, settings.smoothing.shape
    require_memory(
        8 * n_classes * (40 * d1 * d2 + 8 * n_classes),
        f"A model of {n_classes} classes with {d1 * d2} weights each",
        "Downsample the samples or merge classes.",
    )
    moments, total_regret = source.total(Shard.moments), source.total(Shard.total_regret)
    if total_regret == 0:
        raise ValueError("sample_cost has no positive regret: make some error cost more than 0.")
    scaling, norm = Scaling.of(moments, d1, dtype, settings.scale).to_unit_norm(moments)
    # Solvers always see samples of unit norm; without `scale`, alpha makes up for that.
    alpha = (
        settings.alpha if settings.scale else settings.alpha / norm ** (1 if settings.rank else 2)
    )
    pair_scale = moments.weight * (n_classes - 1) / total_regret
    # The solvers stop far above float32's rounding, unless asked for more.
    tiny = alpha < 1e-7 * moments.weight
    precise = progress.tol < 1e-5 or tiny or d1 * d2 * n_classes < 1000
    problem = Problem(
        source,
        scaling,
        smoothing,
        n_classes,
        pair_scale,
        alpha,
        np.float64 if precise else np.float32,
        progress.workers,
    )
    model = np.zeros((n_classes, d1 * d2 + 1))
    if start is not None:
        weights, intercepts = scaling.from_input(*start)
        model = np.column_stack((smoothing.whiten_weights(weights), intercepts))
    progress.workers.stage("iterations")
    if settings.rank is None:
        first_alpha = 1e-5 * moments.weight if tiny and start is None else 0
        model = solve_convex(problem, model - model.sum(axis=0) / n_classes, progress, first_alpha)
    else:
        if start is None:
            rough = Progress(max(progress.tol, ROUGH_TOL), progress.max_iter, progress.workers)
            model = solve_convex(problem, model, rough)
        model = solve_low_rank(problem, model, settings.rank, progress)
    intercepts = model[:, -1] - model[:, -1].sum() / n_classes
    return scaling.to_input(smoothing.restore_weights(model[:, :-1]), intercepts)


def solve_low_rank(
    problem: Problem, model: np.ndarray, rank: int, progress: Progress
) -> np.ndarray:
    objective = LowRank(problem, rank)
    return objective.model(minimise(objective, objective.factorise(model), progress))


def solve_convex(
    problem: Problem, model: np.ndarray, progress: Progress, first_alpha: float = 0.0
) -> np.ndarray:
    """Separable classes under a tiny penalty make L-BFGS crawl, unless it starts nearby.

    It therefore first solves for penalties that fall from `first_alpha` to the problem's.
    """
    if isinstance(problem.source, LocalSource):
        model = _solve_small(problem, problem.source.whole, model, progress)
    if not progress.finished and not model.any():
        model = _coarse_start(problem, model, progress)
    x, alpha, tol = model.ravel(), first_alpha, max(progress.tol, ROUGH_TOL)
    while alpha > 3 * problem.alpha and not progress.finished:
        stage = replace(progress, tol=tol)  # shares the objectives
        x = minimise(Convex(replace(problem, alpha=alpha)), x, stage)
        share = alpha * np.square(x.reshape(model.shape)[:, :-1]).sum() / progress.objectives[-1]
        if share < 0.03:
            break  # the loss dominates: the classes overlap
        # Near a hard margin, smaller penalties barely mend what this stage leaves undone.
        alpha, tol = alpha / 10, tol if share < 0.8 else progress.tol
    if not progress.finished:
        x = minimise(Convex(problem), x, progress)
    return x.reshape(model.shape)


def _coarse_start(problem: Problem, model: np.ndarray, progress: Progress) -> np.ndarray:
    """The first steps mostly find which pairs are active, which a part of large data shows too."""
    thinned = ThinnedSource(problem.source, COARSE_STEP)
    if thinned.n_samples < max(model.size // 2, MEMORY_VALUES // (COARSE_STEP * problem.width)):
        return model
    coarse = replace(problem, source=thinned, alpha=COARSE_ALPHA * problem.alpha)
    steps = Progress(ROUGH_TOL, COARSE_ITERATIONS, progress.workers.silent())
    return minimise(Convex(coarse), model.ravel(), steps).reshape(model.shape)


def _solve_small(
    problem: Problem, whole: Shard, model: np.ndarray, progress: Progress
) -> np.ndarray:
    """Improve the model in memory, if the problem is small enough for that to be faster."""
    chosen = whole.weights.nonzero()[0]
    n, width, n_classes = len(chosen), problem.width, problem.n_classes
    most = NEWTON_UNKNOWNS if n <= DUAL_ROWS else NEWTON_UNKNOWNS_MANY_ROWS
    few_unknowns = (n_classes - 1) * (width + 1) <= most
    if few_unknowns and n * (n_classes + width // 4) <= NEWTON_PAIRS and n >= width:
        rows = _rows(replace(problem, dtype=np.float64), whole, chosen)
        return in_memory.newton(rows, problem.alpha, model, progress)
    if n > DUAL_ROWS or n * width > MEMORY_VALUES or (few_unknowns and n >= width):
        return model
    exact = n * width <= 2**15 or few_unknowns
    rows = in_memory.merge_repeats(
        _rows(replace(problem, dtype=np.float64) if exact else problem, whole, chosen)
    )
    if few_unknowns or (n_classes - 1) * (len(rows.codes) + 1) <= NEWTON_UNKNOWNS:
        return in_memory.newton_in_span(rows, problem.alpha, model, progress)
    return in_memory.dual_ascent(rows, problem.alpha, model, progress)


def _rows(problem: Problem, whole: Shard, chosen: np.ndarray) -> Rows:
    values = problem.smoothing.whiten(problem.scaling.apply(whole.samples, chosen, problem.dtype))
    return Rows(values, whole.codes[chosen], whole.pair_weights(chosen) * problem.pair_scale)
