"""The squared hinge on rows held in memory. A model is (K, D + 1), the intercepts last."""

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.dual import ascend
from .._kernels.newton import Newton, pulls_at
from .cholesky import factor_with_ridge
from .curvature import with_ones
from .lbfgs import Progress
from .shards import Rows
from .spans import span_of

FLOPS_PER_CALL = 1e9  # kernels return to Python this often, for Ctrl-C and the progress bar
STEPS_PER_CALL = 100  # at most, however cheap they are
EXACT = 1e-18  # a share of the objective that is below its rounding
DUAL_PATIENCE = 150  # iterations; a small alpha makes dual ascent crawl, and L-BFGS then takes over


def merge_repeats(rows: Rows) -> Rows:
    """Each distinct row once, in an order set by its values, so that weights equal repeats."""
    probe = np.cos(np.arange(rows.values.shape[1], dtype=rows.values.dtype) ** 1.5)
    # einsum sums every row in the same order, which BLAS does not.
    keys = np.einsum("ij,j->i", rows.values, probe)
    order = np.lexsort((keys, rows.codes))
    values, codes, keys = rows.values[order], rows.codes[order], keys[order]
    new = np.ones(len(order), bool)
    twins = ((keys[1:] == keys[:-1]) & (codes[1:] == codes[:-1])).nonzero()[0]
    new[twins + 1] = (values[twins] != values[twins + 1]).any(axis=1)
    if new.all():
        return Rows(values, codes, rows.pair_weights[order])
    first = new.nonzero()[0]
    return Rows(values[first], codes[first], np.add.reduceat(rows.pair_weights[order], first))


def newton(rows: Rows, alpha: float, model: np.ndarray, progress: Progress) -> np.ndarray:
    """Newton steps to the exact optimum."""
    design = with_ones(rows.values.astype(np.float64, copy=False))
    unknowns = model[:-1] - model[-1]
    pairs = np.ascontiguousarray(rows.pair_weights.T)
    kernel = Newton(design, rows.codes, pairs, alpha, unknowns, factor_with_ridge)
    flops = unknowns.size**3 / 3 + design.size * (design.shape[1] + 8 * len(model))
    progress.converged = False
    while not progress.finished:
        objectives = np.empty(
            min(int(FLOPS_PER_CALL / flops) + 1, progress.remaining, STEPS_PER_CALL)
        )
        steps, converged = kernel.run(objectives, EXACT)
        progress.record(objectives[:steps].tolist(), converged)
    model = np.zeros_like(model)
    model[:-1] = unknowns
    return model - model.sum(axis=0) / len(model)


def newton_in_span(rows: Rows, alpha: float, model: np.ndarray, progress: Progress) -> np.ndarray:
    """For fewer rows than features: the optimum lies in their span."""
    span = span_of(rows.values[None].astype(np.float64), None, progress.workers.poll)
    start = np.column_stack((span.reduce(model[None, :, :-1])[0], model[:, -1]))
    solved = newton(replace(rows, values=span.coordinates[0]), alpha, start, progress)
    return np.column_stack((span.expand(solved[None, :, :-1])[0], solved[:, -1]))


@dataclass
class Dual:
    """The model whose weights are duals' rows. `scores` is (K, n), without the intercepts."""

    duals: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray

    @staticmethod
    def zero(gram: np.ndarray, n_classes: int) -> "Dual":
        shape = (len(gram), n_classes)
        return Dual(np.zeros(shape), np.zeros(n_classes), np.zeros(shape[::-1], gram.dtype))

    def improve(
        self,
        gram: np.ndarray,
        codes: np.ndarray,
        pair_weights: np.ndarray,
        alpha: float,
        progress: Progress,
        most: int,
    ) -> None:
        """Coordinate ascent for at most `most` iterations."""
        state = self.duals, self.intercepts, self.scores
        per_call = int(FLOPS_PER_CALL / (4 * gram.size * len(self.intercepts))) + 1
        most = min(most, progress.remaining)
        progress.converged = False
        while most > 0 and not progress.converged:
            objectives = np.empty(min(per_call, most))
            seed = len(progress.objectives)
            steps, converged = ascend(
                gram, codes, pair_weights, alpha, *state, objectives, progress.tol, seed
            )
            progress.record(objectives[:steps].tolist(), converged)
            most -= steps


def dual_ascent(rows: Rows, alpha: float, model: np.ndarray, progress: Progress) -> np.ndarray:
    """For many unknowns and few rows."""
    gram = rows.values @ rows.values.T
    dual = _dual_near(model, rows, gram, alpha) if model.any() else Dual.zero(gram, len(model))
    dual.improve(gram, rows.codes, rows.pair_weights, alpha, progress, DUAL_PATIENCE)
    weights = dual.duals.T.astype(gram.dtype) @ rows.values
    model = np.column_stack((weights, dual.intercepts))
    return model - model.mean(axis=0)


def _dual_near(model: np.ndarray, rows: Rows, gram: np.ndarray, alpha: float) -> Dual:
    """The multipliers that a model's pulls imply, at the scale that is best for the dual."""
    relative = model - model[-1]
    scores = relative[:, :-1].astype(gram.dtype) @ rows.values.T + relative[:, -1:]
    loss, pulls = pulls_at(scores, rows.codes, np.ascontiguousarray(rows.pair_weights.T))
    duals = np.ascontiguousarray(pulls.T) / -alpha
    products = duals.T.astype(gram.dtype) @ gram
    linear = duals[np.arange(len(gram)), rows.codes].sum()
    scale = linear / (loss / alpha + float((products * duals.T).sum()) or 1)
    return Dual(duals * scale, model[:, -1].copy(), products * gram.dtype.type(scale))
