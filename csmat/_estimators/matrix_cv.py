"""MatrixClassifierCV: tunes itself, gives probabilities and takes the cheapest decision."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.costs import Cost
from .._data.echo import echo
from .._data.folds import Folds
from .._data.labels import as_labels, encode
from .._data.parts import Part, Values
from .._data.ranges import naming_samples
from .._data.samples import slices
from .._data.schema import Schema
from .._data.sources import ArraySource, Remote, Source
from .._data.validation import check_class_sizes, check_weights, is_lazy
from .._data.wild import warn_of_wild, without_wild, without_wild_in
from .._kinds.linear import LinearMember
from .._runtime.threads import Workers
from .._search import folds as dealing
from .._search import procedure
from .._search.links import related
from .._search.race import Race, Result, require_room
from . import cv_settings, validation_report
from .base import Classifier, is_probe
from .chunkwise import chunkwise
from .cv_classes import Classes
from .decisions import Decider
from .explanation import Explanation, explain

# A thread predicts so many values at a time. Mapping a value costs some hundred times as much as
# a linear model does, and each sample costs as much as a few values.
MAPPED_VALUES, LINEAR_VALUES, SAMPLE_VALUES = 2**16, 2**21, 16


class MatrixClassifierCV(Decider, Classifier):
    """A self-tuning cost-sensitive classifier with calibrated probabilities.

    It trains candidates without costs, scores them on samples they did not see, calibrates and
    blends the best few, and predicts the class ``j`` of lowest expected cost::

        sum_k P(k | A) C[k, j]

    Samples may be matrices, colour images, series of unequal length, rows of a table with text
    and gaps, or records of several such parts. The fitted model holds none of them.

    Parameters
    ----------
    cost : optional
        ``C[true, predicted]``: None, ``"balanced"``, one price per class, a matrix, or either of
        those by label as a dict, Series or DataFrame.
    kernel : str or list of str, default="auto"
        The kinds of candidate: ``"linear"``, ``"rbf"`` (distance kernels), ``"trees"``,
        ``"convolution"`` (filters along time or on images), ``"intervals"``, ``"spectrum"`` and
        ``"covariance"``. ``"auto"`` races all that suit the samples.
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
    unseen : dict, optional
        ``{label: share}``: this share of the samples in use is of classes that training never saw,
        and is to be called by this label. It may be one of ``y``, or a new one, which joins
        ``classes_``. Probabilities and decisions then allow for such samples.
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
    validation_ : dict
        Held-out figures: the ``mean_cost`` of the cheapest decisions, the ``constant_cost`` of the
        best constant one, and the ``recall`` of `predict` by label. They are somewhat optimistic,
        since the same samples chose the blend. For ``unseen``, they include the classes that were
        held out in turn, which takes at least three.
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
        unseen: Any = None,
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
        self.unseen = unseen
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from samples ``X`` in any form that the manual lists, labels and optional weights.

        Samples of one of the ``groups``, such as one subject's trials, never validate each other.
        Nor do copies, or windows that overlap.

        A Dask array of numbers stays on the cluster of the current ``distributed.Client``. The
        other arguments may then be Dask arrays too, and are brought to this process.
        """
        if is_lazy(X):
            from .._data.chunks import as_remote
            from .._data.cluster import connect

            with connect() as client:
                return self.fit(*as_remote(client, X, y, sample_weight, groups))
        named, rng = cv_settings.kernels(self.kernel), cv_settings.generator(self.random_state)
        is_linear, labels = named == ["linear"], as_labels(y)
        classes, codes = encode(labels)
        weights = dealing.without_negligible(check_weights(sample_weight, len(codes)), codes)
        with Workers(self.n_jobs, self.verbose) as workers:
            schema, sources, weights = self._read_training(X, codes, weights, is_linear, rng)
            sizes = np.bincount(codes, weights)
            check_class_sizes(sizes)
            in_use, rows = Classes.read(self, classes, sizes, y), np.flatnonzero(weights)
            options = cv_settings.options(self, named, len(rows))
            race = Race(schema.parts, sources, cv_settings.kinds(named), options, workers)
            offers = race.offers(rng)
            cv_settings.require_suitable(named, {kind.kernel for _, kind, _ in offers}, race.parts)
            met, order = dealing.in_order_of_meeting(codes[rows])
            masks, units = self._masks(race, (X, labels, groups), rows, met, rng)
            dealt = Folds(rows, met, weights[rows], len(order), *masks)
            folds, columns = dealing.usable(dealt), in_use.places[order]
            ensemble, outcome, held_out = procedure.fit(
                race, offers, folds, units, rng, in_use.unseen, columns
            )

        self._pricing, self._is_linear = in_use.pricing, is_linear
        self._ensemble = in_use.relabelled(ensemble, columns)
        self._record_schema(schema, in_use.pricing.classes)
        self._record_results(outcome.results, outcome.loss)
        self.validation_ = validation_report.of(in_use, held_out, columns, ensemble.unseen)
        validation_report.warn_of_unvalidated(dealt, classes[order])
        return self

    @property
    def coef_(self) -> np.ndarray:
        own = self._linear().weights
        weights = np.zeros((len(self.classes_), own.shape[1]))
        weights[self._ensemble.columns] = own
        return self._schema.as_given(weights)

    @property
    def intercept_(self) -> np.ndarray:
        own = self._linear().intercepts
        intercepts = self._ensemble.intercepts.copy()
        intercepts[self._ensemble.columns] += own
        return intercepts

    @chunkwise
    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """For each sample, the share of held-out training samples that looked at least as strange.

        It is a conformal p-value: about 5% of ordinary samples get 0.05 or less, and most samples
        of classes that training never saw do.
        """
        return self._on_blocks(X, lambda values: self._ensemble.p_values(values))

    @chunkwise
    def explain(self, X: ArrayLike) -> Any:
        """What each cell adds to the log odds of the predicted class against the likeliest other.

        The result has the container, shape and names of ``X``. A sample's contributions add up to
        its log odds minus those of a typical sample, and are constant within a block of a signal or
        an image. `csmat.plot.explanation` draws them.
        """
        contributions = [result.contributions for result in self._explanations(X)]
        return echo(X, self._schema, contributions)

    def _explanations(self, X: Any) -> list[Explanation]:
        chosen = (self.predict(X)[:, None] == self.classes_).argmax(axis=1)
        raws = self._split(X)

        def on_sample(at: int) -> Explanation:
            own = [raw[at : at + 1] for raw in raws]
            return explain(self._schema, own, self._logits, int(chosen[at]))

        with Workers(self.n_jobs) as workers:
            return list(workers.map(on_sample, range(len(chosen))))

    def _linear(self) -> LinearMember:
        if vars(self).get("_is_linear") and self._schema.is_plain and not self._ensemble.unseen:
            member = self._ensemble.members[0].member
            if isinstance(member, LinearMember) and member.coding.numeric is None:
                return member
        raise AttributeError(
            'coef_ and intercept_ exist only after a fit with kernel="linear", on numbers of one '
            "shape and without unseen. For other models, use explain."
        )

    def _batch_logits(self, X: Any) -> np.ndarray:
        return self._on_blocks(X, self._logits)

    def _on_blocks(self, X: Any, call: Callable[[list[Values]], np.ndarray]) -> np.ndarray:
        raws = self._split(X)
        parts = self._schema.parts

        def on_block(block: slice) -> np.ndarray:
            return call([part.read(raw[block]) for part, raw in zip(parts, raws)])

        width = SAMPLE_VALUES + sum(map(_padded_size, parts, raws))
        blocks = slices(len(raws[0]), width, LINEAR_VALUES if self._is_linear else MAPPED_VALUES)
        with Workers(self.n_jobs) as workers, naming_samples(raws):
            return np.concatenate(list(workers.map(on_block, blocks)))

    def _split(self, X: Any) -> list[np.ndarray]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        shape = self._schema.sample_shape
        if len(shape) > 1 and is_probe(X, shape[0]):
            X = np.zeros((1, *shape))
        elif self._schema.has_array_columns and is_probe(X, shape[0]):
            X = np.full(X.shape, np.nan)  # a number cannot stand for an array, but a gap can
        return self._schema.split(X)

    def _logits(self, values: Sequence[Values]) -> np.ndarray:
        return self._ensemble.logits(values)

    def _read_training(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, linear: bool, rng: np.random.Generator
    ) -> tuple[Schema, list[Source], np.ndarray]:
        """The schema, the way to each part, and the weights.

        A linear model keeps the tails of its samples, so it must leave out the wild ones.
        """
        # Where the container tells its size, a refusal need not wait for the samples to be read.
        width = prod(getattr(X, "shape", ())[1:])
        require_room(int((weights > 0).sum()), width, dealing.FEWER_FOLDS, codes.max(initial=0) + 1)
        if isinstance(X, Remote):
            schema = Schema.learn_remote(X, self.shape, weights, rng, lenient=linear)
            if linear and schema.is_plain and len(X.shape) < 4:
                weights = without_wild_in(X, weights, codes)
            return schema, [X.source], weights
        schema, raws = Schema.learn(X, self.shape, weights, rng, lenient=linear)
        if linear and schema.is_plain and raws[0].ndim < 4:
            kept = without_wild(raws[0].reshape(*raws[0].shape[:2], -1), weights, codes)
            warn_of_wild(np.flatnonzero(kept != weights))
            weights = kept
        return schema, [ArraySource(raw) for raw in raws], weights

    def _masks(
        self,
        race: Race,
        given: tuple,
        rows: np.ndarray,
        codes: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[dealing.Masks, np.ndarray | None]:
        """The folds of the `rows`, and the groups that they keep whole. `given` is X, y, groups."""
        _, labels, groups = given
        units = cv_settings.group_codes(groups, len(labels), rows)
        count = cv_settings.fold_count(self.cv, len(rows), race.parts)
        if count is None:
            splits = self.cv.split(*given) if hasattr(self.cv, "split") else self.cv
            train, test = dealing.given(splits, len(labels))
        width = sum(prod(part.shape) for part in race.parts)
        require_room(len(rows), width, count or len(train), codes.max() + 1)
        links = related(race.parts, race.sources, rows, codes, race.workers)
        units = dealing.merged(units, links)
        if count is None:
            return dealing.keeping_whole((train[:, rows], test[:, rows]), links), units
        return dealing.dealt(codes, units, count, rng), units

    def _record_schema(self, schema: Schema, classes: np.ndarray) -> None:
        self._schema, self.classes_ = schema, classes
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("n_features_in_", None)
        if schema.feature_names is not None:
            self.feature_names_in_ = schema.feature_names
        if len(schema.sample_shape) == 1 or schema.is_plain:
            self.n_features_in_ = schema.sample_shape[0]  # X.shape[1], as wrappers expect

    def _record_results(self, results: list[Result], loss: float) -> None:
        losses = np.array([result.loss for result in results])
        sizes = np.array([result.n_samples for result in results])
        order = np.lexsort((losses, -sizes))
        self.cv_results_ = {
            "params": [result.params for result in results],
            "mean_test_score": -losses,
            "rank_test_score": order.argsort() + 1,
            "n_samples": sizes,
            "share": np.array([result.share for result in results]),
        }
        self.best_params_, self.best_score_ = results[order[0]].params, -loss
        self.n_iter_ = len(results)


def _padded_size(part: Part, raw: np.ndarray) -> int:
    """The values in a sample, once series of unequal length are padded to the longest."""
    sizes = (sample.size for sample in raw) if raw.dtype == object else [raw[0].size]
    return max(prod(part.shape), *sizes)
