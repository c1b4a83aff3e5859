"""The squared hinge as an objective for L-BFGS, evaluated by passes over `Shards`.

A model is (K, D + 1): each class's whitened weights, then its intercept.
"""

from dataclasses import dataclass

import numpy as np

from .._data.samples import Scaling
from .._runtime.threads import Workers
from . import curvature
from .lbfgs import Preconditioner
from .shards import Draw, Query, Rows, Shard, Shards
from .smoothing import Smoothing

# The rows from which curvature is estimated. More cost more than the iterations that they save.
ROWS_PER_FEATURE = 4
ROWS_PER_UNKNOWN = 8
FEWEST_ROWS = 2000
SAMPLE_VALUES = 2**24
EXACT_UNKNOWNS = 450  # factoring the whole Hessian of more takes longer than the passes it saves
EXACT_WIDTH = 150  # wider rows then have few classes, whose cheaper Gram matrices do as well
# The active pairs change fast at first, so the dearer blocks per class wait for this many passes.
SHARED_PASSES = 14
SHRINK, SHRUNKEN_ROWS = 0.85, 4  # see `Loss.active_rows`
CLEAR_PULL = 1.1  # times alpha: a pull on a vanished factor that is not just left over from `tol`


@dataclass(frozen=True)
class Renewal:
    """A preconditioner is rebuilt after `latest` steps, or from `earliest` on after a drift."""

    earliest: int
    latest: int
    drift: float  # the log of the factor by which the classes' active pairs have changed


# The cheaper one is to build, and the more it depends on the point, the sooner it is renewed.
EXACT_RENEWAL = Renewal(3, 4, 0.7)
BLOCK_RENEWAL = Renewal(3, 40, 0.7)
FACTOR_RENEWAL = Renewal(4, 25, 0.5)


@dataclass(frozen=True)
class Problem:
    """Minimise pair_scale * (the shards' loss) + alpha * penalty, with passes in `dtype`."""

    shards: Shards
    scaling: Scaling
    smoothing: Smoothing
    n_classes: int
    pair_scale: float
    alpha: float
    dtype: type
    workers: Workers

    @property
    def width(self) -> int:
        return len(self.scaling.centre)


class Loss:
    """The data term, and the rows from which its curvature is estimated."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.mass = self.sampled_mass = np.zeros((problem.n_classes, problem.n_classes))

    def differentiate(self, model: np.ndarray) -> tuple[float, np.ndarray]:
        problem = self.problem
        weights = problem.smoothing.restore_weights(model[:-1, :-1] - model[-1, :-1])
        self.query = Query(problem.scaling, weights.astype(problem.dtype), model[:, -1].copy())
        sums = problem.shards.total(Shard.sums, self.query)
        self.mass = sums.mass * problem.pair_scale
        gradient = np.empty_like(model)
        gradient[:-1, :-1] = problem.smoothing.whiten(sums.gradient)
        gradient[-1, :-1] = -gradient[:-1, :-1].sum(axis=0)
        gradient[:, -1] = sums.intercept_gradient - sums.intercept_gradient.mean()
        gradient *= problem.pair_scale
        return sums.loss * problem.pair_scale, gradient

    def active_rows(self, wanted: int, by_length: bool = False) -> Rows:
        """About `wanted` rows that are active at the last point.

        Every class gets an equal share, so that a rare one has curvature too.
        """
        problem = self.problem
        wanted = min(max(wanted, FEWEST_ROWS), SAMPLE_VALUES // problem.width + 1)
        query, draw = self.query, None
        if problem.shards.n_samples > wanted:
            degrees = _degrees(self.mass) * problem.n_classes
            rates = np.divide(wanted * problem.pair_scale, degrees, out=degrees, where=degrees > 0)
            draw = Draw(rates, wanted / problem.shards.n_samples, by_length)
        if problem.shards.n_samples <= SHRUNKEN_ROWS * wanted:
            # A shrunken model also marks the pairs that the next steps may make active. Their
            # number is not known beforehand, so this is for data of a bounded size.
            query = Query(query.scaling, SHRINK * query.weights, SHRINK * query.intercepts)
        parts = problem.shards.total(Shard.active_rows, query, draw)
        self.sampled_mass = self.mass
        return Rows(
            problem.smoothing.whiten(np.concatenate([part.values for part in parts])),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.pair_weights for part in parts]) * problem.pair_scale,
        )

    def is_due(self, age: int, renewal: Renewal) -> bool:
        """Whether the rows that were taken `age` steps ago no longer show the curvature."""
        now, then = (_degrees(mass) + self.problem.alpha for mass in (self.mass, self.sampled_mass))
        drifted = np.sqrt(np.mean(np.log(now / then) ** 2)) > renewal.drift
        return age >= (renewal.earliest if drifted else renewal.latest)


def _degrees(mass: np.ndarray) -> np.ndarray:
    return mass.sum(axis=0) + mass.sum(axis=1)


class Convex(Loss):
    """Full rank: the unknowns are the model itself."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        unknowns = (problem.n_classes - 1) * (problem.width + 1)
        self.exact = unknowns <= EXACT_UNKNOWNS and problem.width <= EXACT_WIDTH
        self.passes, self.passes_at_renewal, self.shared = 0, 0, False

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model, alpha = x.reshape(self.problem.n_classes, -1), self.problem.alpha
        loss, gradient = self.differentiate(model)
        self.passes += 1
        gradient[:, :-1] += alpha * model[:, :-1]
        return loss + alpha * float(np.square(model[:, :-1]).sum()), gradient.ravel()

    def is_stale(self, age: int) -> bool:
        if self.shared and self.passes > SHARED_PASSES and self.problem.n_classes > 2:
            return True
        if self.exact and self.passes - self.passes_at_renewal > age:
            return True  # a step had to be shortened: it met pairs that the Hessian lacks
        return self.is_due(age, EXACT_RENEWAL if self.exact else BLOCK_RENEWAL)

    def preconditioner(self, x: np.ndarray) -> Preconditioner:
        self.passes_at_renewal = self.passes
        inverse = self._inverse_curvature(x.reshape(self.problem.n_classes, -1))

        def precondition(gradient: np.ndarray) -> np.ndarray:
            # Adding one matrix to every class changes no loss, and the optimum sums to zero.
            steps = inverse(gradient).reshape(self.problem.n_classes, -1)
            return (steps - steps.mean(axis=0)).ravel()

        return precondition

    def _inverse_curvature(self, model: np.ndarray) -> Preconditioner:
        problem, alpha = self.problem, self.problem.alpha
        if self.exact:
            rows = self.active_rows(ROWS_PER_UNKNOWN * model.size, by_length=True)
            return curvature.exact(rows, model, alpha)
        self.shared = self.passes <= SHARED_PASSES or problem.n_classes == 2
        if self.shared:
            rows = self.active_rows(ROWS_PER_FEATURE * problem.width)
            return curvature.shared(rows, self.mass, alpha, problem.workers)
        rows = self.active_rows(2 * ROWS_PER_FEATURE * problem.width)
        return curvature.per_class(rows, lambda k, v: v, alpha, problem.workers)


class LowRank(Loss):
    """W_k = U_k V_k'. The unknowns are, for each class, U_k, V_k and the intercept."""

    def __init__(self, problem: Problem, rank: int) -> None:
        super().__init__(problem)
        self.rank, (self.d1, self.d2) = rank, problem.smoothing.shape

    def factorise(self, model: np.ndarray) -> np.ndarray:
        """The unknowns nearest to a model, with its singular values shared between U and V."""
        matrices = model[:, :-1].reshape(-1, self.d1, self.d2)
        left, values, right = np.linalg.svd(matrices, full_matrices=False)
        roots = np.sqrt(values[:, None, : self.rank])
        u, v = left[:, :, : self.rank] * roots, right[:, : self.rank].swapaxes(1, 2) * roots
        return self._pack(u, v, model[:, -1])

    def is_collapsed(self, model: np.ndarray) -> bool:
        """Whether factors have vanished that the loss wants: their gradient vanishes with them.

        A short proximal step on the matrices themselves then multiplies a singular value.
        """
        alpha, shape = self.problem.alpha, (-1, self.d1, self.d2)
        gradient = self.differentiate(model)[1]
        # Samples have unit norm, so the weight of a class's active pairs bounds its curvature.
        lengths = 1 / (_degrees(self.mass)[:, None] + alpha)
        before, after = (
            np.linalg.svd(point[:, :-1].reshape(shape), compute_uv=False)[:, : self.rank]
            for point in (model, model - lengths * gradient)
        )
        return bool((after - CLEAR_PULL * alpha * lengths > 2 * before).any())

    def model(self, x: np.ndarray) -> np.ndarray:
        u, v, intercepts = self._unpack(x)
        return np.column_stack(((u @ v.swapaxes(1, 2)).reshape(len(u), -1), intercepts))

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        alpha, (u, v, _) = self.problem.alpha, self._unpack(x)
        loss, gradient = self.differentiate(self.model(x))
        matrices = gradient[:, :-1].reshape(-1, self.d1, self.d2)
        by_u, by_v = matrices @ v + alpha * u, matrices.swapaxes(1, 2) @ u + alpha * v
        penalty = float(np.square(u).sum() + np.square(v).sum())
        return loss + alpha * penalty, self._pack(by_u, by_v, gradient[:, -1])

    def is_stale(self, age: int) -> bool:
        return self.is_due(age, FACTOR_RENEWAL)

    def preconditioner(self, x: np.ndarray) -> Preconditioner:
        problem = self.problem
        rows = self.active_rows(len(x))
        u, v, _ = (part.astype(rows.values.dtype) for part in self._unpack(x))

        def features(k: int, values: np.ndarray) -> np.ndarray:
            """The derivatives of score k: A V_k and A' U_k."""
            by_u = (values.reshape(-1, self.d2) @ v[k]).reshape(-1, u[k].size)
            by_v = values.reshape(-1, self.d1, self.d2).swapaxes(1, 2) @ u[k]
            return np.concatenate((by_u, by_v.reshape(-1, v[k].size)), axis=1)

        return curvature.per_class(rows, features, problem.alpha, problem.workers)

    def _pack(self, u: np.ndarray, v: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        return np.column_stack((u.reshape(len(u), -1), v.reshape(len(u), -1), intercepts)).ravel()

    def _unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, split = x.reshape(self.problem.n_classes, -1), self.d1 * self.rank
        u = rows[:, :split].reshape(-1, self.d1, self.rank)
        return u, rows[:, split:-1].reshape(-1, self.d2, self.rank), rows[:, -1]
