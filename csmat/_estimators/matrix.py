"""MatrixClassifier: the published criterion, generalised and solved to its optimum."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.costs import Cost, check_sample_cost, estimator_cost, regret, sample_regrets
from .._data.pricing import IMPOSSIBLE
from .._data.validation import (
    check_count,
    check_flag,
    check_number,
    check_smoothing,
    is_lazy,
    matrix_shape,
)
from .._runtime.threads import Workers
from .._solvers import hinge
from .._solvers.lbfgs import Progress
from .._solvers.shards import LocalShards, Shard, Shards
from .._solvers.smoothing import Smoothing
from .base import (
    LinearClassifier,
    Training,
    among_present,
    for_all_classes,
    warn_not_converged,
)
from .chunkwise import chunkwise

if TYPE_CHECKING:
    from .lazy import Outline


class MatrixClassifier(LinearClassifier):
    """A linear cost-sensitive classifier for matrices, of any rank and with smoothing.

    With scores ``g_k(A) = <W_k, A> + c_k`` it minimises::

        sum_i s_i sum_(j != y_i) Omega_ij max(0, 1 - (g_(y_i) - g_j))^2 + alpha P

        P = sum_k tr(W_k' S1 W_k S2)                    for rank=None
        P = sum_k tr(U_k' S1 U_k) + tr(V_k' S2 V_k)     for W_k = U_k V_k'

    ``Omega`` is the regret ``C[y_i, j] - C[y_i, y_i]`` over its mean, and
    ``S = I + smoothing D'D``, where ``D`` takes differences of neighbours. Large arrays and memory
    maps are read in place, and Dask arrays stay on their cluster.

    Parameters
    ----------
    cost : optional
        ``C[true, predicted]``: None, ``"balanced"``, one price per class, a matrix, or either of
        those by label as a dict, Series or DataFrame.
    rank : int, optional
        The rank of each ``W_k``, clipped to the shorter side. By default there is no limit and the
        problem is convex. The two penalties differ, so ``alpha`` does not carry over.
    alpha : float, default=0.1
        The strength of the penalty.
    smoothing : float or (float, float), default=0.0
        How alike neighbouring weights should be: one strength, or (rows, columns).
    shape : (int, int), optional
        Reshapes each row of a 2-D ``X``, in C order. By default a row is a ``d x 1`` matrix.
    scale : bool, default=True
        Give every row of the centred samples the same size, and the samples a mean squared norm
        of 1, so that units do not matter.
    tol : float, default=5e-4
        Roughly the share by which the objective may exceed its optimum. Small problems are solved
        exactly, and up to 2,000 samples a duality gap checks it. Larger ones, ``rank`` and Dask
        arrays stop when the last fifth of the run gained less than this share, which is no bound.
    max_iter : int, default=1000
        Stop with a ``ConvergenceWarning`` after this many iterations.
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes and shape. With ``rank``, a start whose
        factors have vanished, as under a very large ``alpha``, gives way to a fresh fit.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use, and one inside a parallel search.
        Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The sorted labels.
    coef_, intercept_ : ndarray of shape (K, *X.shape[1:]) and (K,)
        The scores are ``X . coef_ + intercept_``, in the input's units.
    n_iter_, objective_
        The number of iterations, and the objective after each.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> model = MatrixClassifier("balanced", smoothing=1).fit(digits.images, digits.target)
    >>> model.predict(digits.images[:3]).tolist()
    [0, 1, 2]
    """

    __metadata_request__fit: ClassVar = {"sample_cost": True}

    def __init__(
        self,
        cost: Cost = None,
        *,
        rank: int | None = None,
        alpha: float = 0.1,
        smoothing: float | tuple[float, float] = 0.0,
        shape: tuple[int, int] | None = None,
        scale: bool = True,
        tol: float = 5e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.cost = cost
        self.rank = rank
        self.alpha = alpha
        self.smoothing = smoothing
        self.shape = shape
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Learn from samples ``X`` of shape (n, d1, d2) or (n, d), labels and optional weights.

        ``sample_cost``, of shape (n, K, K), gives each sample its own ``C[true, predicted]`` in
        place of ``cost``. Its negative regrets count as zero.

        A Dask array ``X`` is fitted on the cluster of the current ``distributed.Client``. The
        other arguments may then be Dask arrays too, chunked in any way.
        """
        with Workers(self.n_jobs, self.verbose) as workers, ExitStack() as stack:
            tol = check_number(self.tol, "tol", zero=True)
            progress = Progress(tol, check_count(self.max_iter, "max_iter"), workers)
            data = X, y, sample_weight, sample_cost
            training, dtype, shards = self._read_training(*data, workers, stack)
            weights, intercepts = hinge.fit(
                shards,
                int(training.present.sum()),
                dtype,
                self._settings(training.sample_shape),
                progress,
                self._start(training),
            )
        self._record_input(X, training.sample_shape, training.classes)
        self.coef_ = for_all_classes(weights, training.present).reshape(-1, *training.sample_shape)
        self.intercept_ = for_all_classes(intercepts, training.present, IMPOSSIBLE)
        self.n_iter_, self.objective_ = len(progress.objectives), np.array(progress.objectives)
        if not progress.converged:
            warn_not_converged(self, "alpha")
        return self

    @chunkwise
    def decision_function(self, X: ArrayLike) -> Any:
        """Scores of shape (n, K), or for two classes (n,) and positive for ``classes_[1]``.

        A Dask array gives a lazy one.
        """
        return super().decision_function(X)

    @chunkwise
    def predict(self, X: ArrayLike) -> Any:
        """The label of the highest score for each sample. A Dask array gives a lazy one."""
        return super().predict(X)

    def _settings(self, sample_shape: tuple[int, ...]) -> hinge.Settings:
        shape = matrix_shape(sample_shape, self.shape)
        return hinge.Settings(
            check_number(self.alpha, "alpha"),
            None if self.rank is None else min(check_count(self.rank, "rank"), *shape),
            Smoothing(shape, check_smoothing(self.smoothing)),
            check_flag(self.scale, "scale"),
        )

    def _read_training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        sample_cost: Any,
        workers: Workers,
        stack: ExitStack,
    ) -> tuple["Training | Outline", np.dtype, Shards]:
        """The classes and shape of the data, the type of its samples, and the way to them."""
        if is_lazy(X):
            from .._data.cluster import connect
            from .lazy import read_training

            outline, shards = read_training(
                stack.enter_context(connect()),
                (X, y, sample_weight, sample_cost),
                self.shape,
                lambda outline: partial(_shard, self._class_regrets(outline, sample_cost)),
            )
            return outline, X.dtype, shards
        training = Training.read(X, y, sample_weight, self.shape)
        whole = _shard(self._class_regrets(training, sample_cost), training, sample_cost)
        return training, training.samples.dtype, LocalShards(whole, workers)

    def _class_regrets(self, training: "Training | Outline", sample_cost: Any) -> np.ndarray | None:
        """A row for each class that has weight, unless `sample_cost` replaces them."""
        if sample_cost is not None:
            return None
        cost = estimator_cost(self.cost, training.classes, training.class_sizes, training.own_order)
        regrets = regret(cost)
        return regrets[training.present] / regrets.max()

    def _start(self, training: "Training | Outline") -> tuple[np.ndarray, np.ndarray] | None:
        present = training.present
        if not (
            check_flag(self.warm_start, "warm_start")
            and self.__sklearn_is_fitted__()
            and self._sample_shape == training.sample_shape
            and self.classes_.tolist() == training.classes.tolist()
            and IMPOSSIBLE not in self.intercept_[present]
        ):
            return None
        return self.coef_.reshape(len(present), -1)[present], self.intercept_[present]


def _shard(
    class_regrets: np.ndarray | None, training: Training, sample_cost: Any, offset: int = 0
) -> Shard:
    """All the training data, or a chunk of it, in terms of the classes that have weight."""
    present, regrets = training.present, class_regrets
    if regrets is None:
        costs = check_sample_cost(
            sample_cost, len(training.codes), training.classes, training.own_order
        )
        regrets = sample_regrets(costs, training.codes)
    return Shard(
        training.samples,
        among_present(training.codes, present),
        training.weights,
        np.ascontiguousarray(regrets[:, present]),
        per_sample=class_regrets is None,
        offset=offset,
    )
