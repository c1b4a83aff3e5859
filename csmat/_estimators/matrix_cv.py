"""MatrixClassifierCV: tunes itself, gives probabilities and takes the cheapest decision."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._data.costs import Cost
from .._data.labels import as_labels, distinct
from .._data.samples import Scaling, take_moments
from .._data.validation import check_count, check_length, check_number, check_smoothing
from .._runtime.threads import Workers
from .._search import folds
from .._search.ensemble import Ensemble, Member
from .._search.kinds import KINDS, Options
from .._search.search import Candidate, check_size, search
from .base import NEVER, Classifier, Training, for_all_classes
from .decisions import Decider


class MatrixClassifierCV(Decider, Classifier):
    """A self-tuning cost-sensitive classifier with calibrated probabilities.

    It trains candidates without costs, scores them on samples they did not see, calibrates and
    blends the best few, and predicts the class ``j`` of lowest expected cost::

        sum_k P(k | A) C[k, j]

    A fitted ``"rbf"`` or ``"convolution"`` model contains pieces of its training data.

    Parameters
    ----------
    cost : optional
        ``C[true, predicted]``: None, ``"balanced"``, one price per class, a matrix, or either of
        those by label as a dict, Series or DataFrame.
    kernel : "auto", "linear", "rbf", "convolution" or a list of the last three, default="auto"
        The kinds of candidate: linear models, distance kernels, and pooled filters along time or
        in two dimensions. ``"auto"`` takes all that suit the samples' shape.
    ranks : "auto" or list, default="auto"
        The ranks of the linear candidates; None in the list stands for full rank.
    alphas : "auto" or list of float, default="auto"
        The penalties to try.
    smoothings : "auto" or list, default="auto"
        The smoothings to try, each as in `MatrixClassifier`. A table without ``shape`` has no
        order, so neither ranks nor smoothings apply to it.
    shape : (int, int), optional
        Reshapes each row of a 2-D ``X``, in C order. Use ``(1, d)`` for single-channel series.
    class_prior : dict or sequence, optional
        The class frequencies in use, ``{label: share}``, where they differ from those in training.
    cv : int, splitter or list of index pairs, optional
        The validation folds. By default they are stratified, and keep ``groups`` whole.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use, and one inside a parallel search.
        Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=0
        Draws the folds, the filters and the search sample.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The sorted labels.
    actions_ : ndarray of shape (actions,)
        What `decide` chooses from: the classes that the cost prices, then its other columns.
    cost_ : ndarray of shape (K, actions)
        The cost in the order of ``classes_`` and ``actions_``.
    coef_, intercept_ : ndarray of shape (K, *X.shape[1:]) and (K,)
        Only with ``kernel="linear"``: the probabilities are ``softmax(X . coef_ + intercept_)``.
    cv_results_ : dict
        Per candidate: its ``params``, ``mean_test_score`` (minus the validation log loss),
        ``rank_test_score``, the ``n_samples`` it was judged on, and its ``share`` of the blend.
    best_params_ : dict
        The parameters of the best single candidate.
    best_score_ : float
        Minus the blend's validation log loss. It is optimistic, having been chosen. Like the
        candidates' losses, it weighs the classes halfway to balance.
    n_iter_ : int
        The number of candidates tried.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MatrixClassifierCV("balanced", shape=(8, 8)).fit(X[100:400], y[100:400])
    >>> model.predict(X[:2]).tolist(), model.predict_proba(X[:2]).shape
    ([0, 1], (2, 10))
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        cost: Cost = None,
        *,
        kernel: str | list[str] = "auto",
        ranks: str | list[int | None] = "auto",
        alphas: str | list[float] = "auto",
        smoothings: str | list = "auto",
        shape: tuple[int, int] | None = None,
        class_prior: Any = None,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.cost = cost
        self.kernel = kernel
        self.ranks = ranks
        self.alphas = alphas
        self.smoothings = smoothings
        self.shape = shape
        self.class_prior = class_prior
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from samples ``X`` of shape (n, d1, d2) or (n, d), labels and optional weights.

        Samples of one of the ``groups``, such as one subject's trials, never validate each other.
        """
        training = Training.read(X, y, sample_weight, self.shape)
        samples, sizes = training.samples, training.class_sizes
        options = self._options(is_table=len(training.sample_shape) == 1 and self.shape is None)
        pricing = self._read_costs(training.classes, sizes, y)
        rng = self._generator()
        rows = training.weights.nonzero()[0]
        # The search numbers classes as it meets them, so that their names cannot matter.
        codes, order = _in_order_of_meeting(training.codes[rows])
        train, test = self._masks(training, rows, codes, groups, rng)
        check_size(len(rows), samples[0].size, len(train), len(order))
        with Workers(self.n_jobs, self.verbose) as workers:
            moments = take_moments(samples, training.weights, workers)
            scaling, _ = Scaling.of(moments, samples.shape[1], samples.dtype).to_unit_norm(moments)
            weights = training.weights[rows]
            data = folds.Data(samples, scaling, rows, codes, weights, len(order), train, test)
            ensemble, tried, loss = search(data.usable(), options, rng, workers)

        self._record_input(X, training.sample_shape, training.classes)
        self._ensemble = _by_label(ensemble, order.argsort(), training.present, pricing.shift)
        self._is_linear = options.kinds == ("linear",)
        self._pricing, self.best_score_ = pricing, -loss
        self._record_results(tried)
        return self

    @property
    def coef_(self) -> np.ndarray:  # type: ignore[override]
        return self._linear().weights.reshape(-1, *self._sample_shape)

    @property
    def intercept_(self) -> np.ndarray:  # type: ignore[override]
        return self._linear().intercepts

    def _batch_logits(self, X: Any) -> np.ndarray:
        samples = self._read(X)
        return self._ensemble.logits(samples, self.n_jobs)

    def _linear(self) -> Ensemble:
        if not vars(self).get("_is_linear"):
            raise AttributeError(
                'coef_ and intercept_ exist only after a fit with kernel="linear".'
            )
        return self._ensemble

    def _options(self, is_table: bool) -> Options:
        named = [self.kernel] if isinstance(self.kernel, str) else self.kernel
        if not isinstance(named, list | tuple) or not named or not {*named} <= {"auto", *KINDS}:
            raise ValueError(
                f'kernel must be "auto", one of {KINDS} or a list of those, got {self.kernel!r}.'
            )
        if is_table and "convolution" in named:
            raise ValueError(
                'kernel="convolution" needs matrices, but X is a table. Pass shape=(rows, columns),'
                " or shape=(1, d) for single-channel series."
            )
        return Options(
            tuple(kind for kind in KINDS if kind in named or "auto" in named),
            is_table,
            _grid(self.ranks, "ranks", lambda v, name: v if v is None else check_count(v, name)),
            _grid(self.alphas, "alphas", check_number),
            _grid(self.smoothings, "smoothings", check_smoothing),
        )

    def _generator(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.Generator):
            return np.random.default_rng(self.random_state.integers(2**31))
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _masks(
        self,
        training: Training,
        rows: np.ndarray,
        codes: np.ndarray,
        groups: ArrayLike | None,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Who trains and who is tested in each fold, among the `rows` that have weight."""
        n, cv, group_codes = len(training.codes), self.cv, None
        if groups is not None:
            groups = as_labels(groups, "groups")
            check_length(len(groups), n, "groups")
            group_codes, _ = _in_order_of_meeting(distinct(groups, "groups")[1][rows])
        if cv is None or isinstance(cv, int | np.integer):
            if cv is not None and cv < 2:
                raise ValueError(f"cv must be at least 2 folds, got {cv}.")
            return folds.default_masks(codes, group_codes, None if cv is None else int(cv), rng)
        if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
            raise ValueError(
                f"cv must be a number of folds, a splitter or index pairs, got {cv!r}."
            )
        if hasattr(cv, "split"):
            samples = training.samples.reshape(n, *training.sample_shape)
            cv = cv.split(samples, training.classes[training.codes], groups)
        train, test = folds.masks(cv, n)
        return train[:, rows], test[:, rows]

    def _record_results(self, tried: list[Candidate]) -> None:
        losses = np.array([candidate.loss for candidate in tried])
        sizes = np.array([candidate.n_samples for candidate in tried])
        order = np.lexsort((losses, -sizes))
        self.cv_results_ = {
            "params": [candidate.params for candidate in tried],
            "mean_test_score": -losses,
            "rank_test_score": order.argsort() + 1,
            "n_samples": sizes,
            "share": np.array([candidate.share for candidate in tried]),
        }
        self.best_params_, self.n_iter_ = tried[order[0]].params, len(tried)


def _grid(values: Any, name: str, check: Callable[[Any, str], Any]) -> list | None:
    if isinstance(values, str) and values == "auto":
        return None
    if not isinstance(values, list | tuple | range | np.ndarray) or len(values) == 0:
        raise ValueError(f'{name} must be "auto" or a list of values to try, got {values!r}.')
    return [check(value, f"Each of {name}") for value in values]


def _in_order_of_meeting(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New codes by first appearance, and the old code of each."""
    values, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    order = first.argsort()
    return order.argsort()[inverse], values[order]


def _by_label(
    ensemble: Ensemble, positions: np.ndarray, present: np.ndarray, shift: np.ndarray
) -> Ensemble:
    """The ensemble with a row for every class, in sorted order."""

    def rows(values: np.ndarray, fill: float = 0.0) -> np.ndarray:
        return for_all_classes(values[positions], present, fill)

    return replace(
        ensemble,
        weights=rows(ensemble.weights),
        intercepts=rows(ensemble.intercepts, NEVER) + shift,
        members=[Member(member.mapping, rows(member.weights)) for member in ensemble.members],
    )
