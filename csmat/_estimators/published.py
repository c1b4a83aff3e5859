"""The four classifiers of Meng and Wang (2016). docs/method.md has the equations."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.costs import Cost, estimator_cost, regret
from .._data.pricing import IMPOSSIBLE
from .._data.samples import Scaling, take_moments
from .._data.validation import check_count, check_flag, check_number
from .._runtime.threads import Workers
from .._runtime.warnings import warn
from .._solvers.ho_kashyap import Iteration, Solution, SortedSamples, refuse_hopeless, solve_direct
from .._solvers.one_vs_one import solve_pairs
from .._solvers.voting import Pairs
from .base import LinearClassifier, Training, for_all_classes, warn_not_converged

_SHAPE = """
    shape : (int, int), optional
        Reshapes each row of a 2-D ``X``, in C order. By default a row is a ``d x 1`` matrix."""

_PARAMETERS = """r : float, default=1.0
        The strength of the penalty.{shape}
    scale : bool, default=True
        Divide each row of the centred samples by its root mean square, so that units do not matter.
    rho : float, default=0.99
        The step of the margin update, between 0 and 1.
    b0 : float, default=1e-6
        The first margins.
    tol : float, default=1e-4
        Stop when an iteration lowers the objective by at most this share.
    max_iter : int, default=1000
        Stop with a ``ConvergenceWarning`` after this many iterations.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use, and one inside a parallel search.
    verbose : bool, default=False
        Show a progress bar."""

_ATTRIBUTES = """classes_ : ndarray of shape (K,)
        The sorted labels.
    coef_, intercept_ : ndarray of shape (M, *X.shape[1:]) and (M,)
        The scores are ``X . coef_ + intercept_``, in the input's units. M is K, or with one-vs-one
        the number of pairs ``i < j``, each positive for ``j``.
    n_iter_, objective_
        The number of iterations, and the objective after each; per pair with one-vs-one."""

_FACTORS = """
    u_, v_ : ndarray of shape (M, d1) and (M, d2)
        The factors in the input's units: ``coef_[k]`` is their outer product."""


def _documented(*, matrix: bool) -> Callable[[type], Any]:
    def document(cls: type) -> type:
        parameters = _PARAMETERS.format(shape=_SHAPE * matrix)
        # Whether a docstring arrives indented depends on Python's version.
        cls.__doc__ = cleandoc(cls.__doc__ or "").format(
            parameters=cleandoc(parameters), attributes=cleandoc(_ATTRIBUTES + _FACTORS * matrix)
        )
        return cls

    return document


def _by_class(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """The samples that have weight, sorted by class, and how many each such class has."""
    rows, n_classes = training.weights.nonzero()[0], len(training.classes)
    codes = training.codes[rows].astype(np.min_scalar_type(n_classes))  # small ones sort by radix
    counts = np.bincount(codes, minlength=n_classes)[training.present]
    return rows[codes.argsort(kind="stable")], counts


class _HoKashyapClassifier(LinearClassifier):
    """The shared fit. Subclasses choose the penalty, the class weights and the split."""

    _bilinear = True
    _pairwise_fits = False

    def __init__(
        self,
        *,
        r: float = 1.0,
        shape: tuple[int, int] | None = None,
        scale: bool = True,
        rho: float = 0.99,
        b0: float = 1e-6,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.r = r
        if self._bilinear:
            self.shape = shape
        self.scale = scale
        self.rho = rho
        self.b0 = b0
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from samples ``X`` of shape (n, d1, d2) or (n, d), labels and optional weights."""
        training = Training.read(X, y, sample_weight, self.shape if self._bilinear else None)
        d1, d2 = training.samples.shape[1:]
        shape = (d1, d2) if self._bilinear else (1, d1 * d2)
        iteration, class_weights = self._iteration(d1, d2), self._class_weights(training)
        rows, counts = _by_class(training)
        refuse_hopeless(counts, shape, iteration, self._pairwise_fits)
        samples, weights = training.samples, training.weights
        with Workers(self.n_jobs, self.verbose) as workers:
            moments = take_moments(samples, weights, workers)
            scaling = Scaling.of(moments, d1, samples.dtype, check_flag(self.scale, "scale"))
            data = SortedSamples(
                scaling.apply(samples, rows).reshape(-1, *shape),
                np.concatenate(((0,), counts.cumsum())).astype(np.intp),
                weights[rows] * class_weights[training.codes[rows]],
            )
            solve = solve_pairs if self._pairwise_fits else solve_direct
            solution = solve(data, data.class_means(weights[rows]), iteration, workers)
        self._record_input(X, training.sample_shape, training.classes)
        self._record_solution(solution, scaling, training.present, class_weights)
        if 2 * solution.collapsed > len(solution.objectives):
            warn(
                f"The factors collapsed to zero, so the model ignores X: r={self.r:g} outweighs "
                "what a linear score can gain on this data. Lower r."
            )
        if not solution.converged:
            warn_not_converged(self, "r")
        return self

    def _iteration(self, d1: int, d2: int) -> Iteration:
        r = check_number(self.r, "r")
        row_penalty, column_penalty = self._penalties(d1, d2)
        return Iteration(
            r * row_penalty,
            r * column_penalty,
            check_number(self.rho, "rho", below=1),
            check_number(self.b0, "b0", zero=True),
            check_number(self.tol, "tol", zero=True),
            check_count(self.max_iter, "max_iter"),
        )

    def _class_weights(self, training: Training) -> np.ndarray:
        return np.ones(len(training.classes))

    def _penalties(self, d1: int, d2: int) -> tuple[int, int]:
        return d1 + 1, d2 + 1

    def _record_solution(
        self,
        solution: Solution,
        scaling: Scaling,
        present: np.ndarray,
        class_weights: np.ndarray,
    ) -> None:
        self._record_factors(
            solution.u, solution.v, solution.intercepts, scaling, present, IMPOSSIBLE
        )
        self.n_iter_: Any = len(solution.objectives[0])
        self.objective_: Any = solution.objectives[0]

    def _record_factors(
        self,
        u: np.ndarray,
        v: np.ndarray,
        intercepts: np.ndarray,
        scaling: Scaling,
        present: np.ndarray,
        absent_intercept: float,
    ) -> None:
        weights = (u[:, :, None] * v[:, None, :]).reshape(len(u), -1)
        weights, intercepts = scaling.to_input(weights, intercepts)
        self.coef_ = for_all_classes(weights, present).reshape(-1, *self._sample_shape)
        self.intercept_ = for_all_classes(intercepts, present, absent_intercept)
        if self._bilinear:
            self.u_ = for_all_classes(u * scaling.factors[:: v.shape[1]], present)
            self.v_ = for_all_classes(v, present)


class _OneVsOne(_HoKashyapClassifier):
    """A two-class method, which handles more classes by a vote among all pairs."""

    _pairwise_fits = True

    def _record_solution(
        self,
        solution: Solution,
        scaling: Scaling,
        present: np.ndarray,
        class_weights: np.ndarray,
    ) -> None:
        u, v, intercepts = solution.u, solution.v, solution.intercepts
        first, second = np.triu_indices(len(present), 1)
        trained = present[first] & present[second]
        self._present = present
        histories = iter(solution.objectives)
        objectives = [next(histories) if pair else np.empty(0) for pair in trained]
        if len(present) == 2:
            # Two classes get the layout of every other model: g_1 - g_0 is the pair's score.
            signs = np.array([-0.5, 0.5])
            u, v, intercepts = u.repeat(2, axis=0), v * signs[:, None], intercepts * signs
            self._record_factors(u, v, intercepts, scaling, present, 0.0)
            self.n_iter_, self.objective_ = len(objectives[0]), objectives[0]
        else:
            self._record_factors(u, v, intercepts, scaling, trained, 0.0)
            self.n_iter_, self.objective_ = np.array([len(h) for h in objectives]), objectives

    def _scores(self, samples: np.ndarray) -> np.ndarray:
        return Pairs(self._flat_weights(), self.intercept_, self._present).vote(
            samples, self.n_jobs
        )


@_documented(matrix=False)
class MHKS(_OneVsOne):
    """The modified Ho-Kashyap classifier (Łęski 2003), on flattened samples.

    With ``g = w . vec(A) + c`` and signs ``phi = ±1`` it minimises, over margins ``b >= 0`` too::

        sum_i s_i (phi_i g(A_i) - 1 - b_i)^2 + r |w|^2

    More than two classes are handled one-vs-one.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> MHKS().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]).predict([[4.5]]).tolist()
    ['b']
    """

    _bilinear = False

    def __init__(
        self,
        *,
        r: float = 1.0,
        scale: bool = True,
        rho: float = 0.99,
        b0: float = 1e-6,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            r=r,
            scale=scale,
            rho=rho,
            b0=b0,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )

    def _penalties(self, d1: int, d2: int) -> tuple[int, int]:
        return 0, 1


@_documented(matrix=True)
class MatMHKS(_OneVsOne):
    """The Ho-Kashyap classifier for matrices (Chen, Wang and Tian 2007).

    With ``g = u' A v + c`` and signs ``phi = ±1`` it minimises, over margins ``b >= 0`` too::

        sum_i s_i (phi_i g(A_i) - 1 - b_i)^2 + r (d1 |u|^2 + d2 |v|^2)

    More than two classes are handled one-vs-one.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> MatMHKS().fit(digits.images, digits.target).u_.shape
    (45, 8)
    """

    def _penalties(self, d1: int, d2: int) -> tuple[int, int]:
        return d1, d2


@_documented(matrix=True)
class McMatMHKS(_HoKashyapClassifier):
    """The direct multi-class Ho-Kashyap classifier for matrices.

    It is `CsMcMatMHKS` with every class weight equal to 1.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> McMatMHKS(tol=1e-3).fit(digits.images, digits.target).coef_.shape
    (10, 8, 8)
    """


@_documented(matrix=True)
class CsMcMatMHKS(_HoKashyapClassifier):
    """The cost-sensitive multi-class classifier for matrices (Meng and Wang 2016).

    With ``g_k = u_k' A v_k + c_k`` it minimises, over margins ``b >= 0`` too::

        sum_i s_i w[y_i] sum_(k != y_i) (g_(y_i) - g_k - 1 - b_ik)^2
            + r sum_k ((d1 + 1) |u_k|^2 + (d2 + 1) |v_k|^2)

    The class weights ``w`` follow the row sums of the regret. The objective is reconstructed from
    the paper's prose.

    Parameters
    ----------
    cost : optional
        ``C[true, predicted]``: None, ``"balanced"``, one price per class, a matrix, or either of
        those by label as a dict, Series or DataFrame.
    weighting : "cost" or "inverse", default="cost"
        Class weights proportional to the cost or, as the paper's prose has it, to its inverse.
    {parameters}

    Attributes
    ----------
    {attributes}
    class_weight_ : ndarray of shape (K,)
        The class weights, which average 1 over the samples.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["in", "in", "out", "in", "out", "out"]
    >>> CsMcMatMHKS({{"in": 2, "out": 20}}, r=0.01).fit(X, y).predict([[2]]).tolist()
    ['out']
    """

    def __init__(
        self,
        cost: Cost = None,
        *,
        r: float = 1.0,
        shape: tuple[int, int] | None = None,
        weighting: str = "cost",
        scale: bool = True,
        rho: float = 0.99,
        b0: float = 1e-6,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            r=r,
            shape=shape,
            scale=scale,
            rho=rho,
            b0=b0,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.cost = cost
        self.weighting = weighting

    def _class_weights(self, training: Training) -> np.ndarray:
        if self.weighting not in ("cost", "inverse"):
            raise ValueError(f'weighting must be "cost" or "inverse", got {self.weighting!r}.')
        present, sizes = training.present, training.class_sizes
        regrets = regret(estimator_cost(self.cost, training.classes, sizes, training.own_order))
        prices = regrets[present][:, present].sum(axis=1)
        if self.weighting == "inverse":
            if not prices.all():
                free = training.classes[present][prices == 0].tolist()
                raise ValueError(
                    f'weighting="inverse" divides by each class\'s cost, but errors on {free} '
                    'cost nothing. Give them a price, or use weighting="cost".'
                )
            prices = 1 / prices
        prices = for_all_classes(prices / prices.max(), present)
        return prices * (sizes.sum() / (prices * sizes).sum())

    def _record_solution(
        self,
        solution: Solution,
        scaling: Scaling,
        present: np.ndarray,
        class_weights: np.ndarray,
    ) -> None:
        super()._record_solution(solution, scaling, present, class_weights)
        self.class_weight_ = class_weights
