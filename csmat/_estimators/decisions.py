"""From a model's logits to probabilities, expected costs and decisions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from .._data.costs import Cost, Prices
from .._data.pricing import Pricing
from .._data.validation import is_lazy
from .._solvers.budget import cheapest
from .chunkwise import chunkwise


class Decider:
    """The prediction methods of a classifier with calibrated logits. It goes first among bases.

    They answer a Dask array with a lazy one. A subclass gives `_batch_logits`, and its ``fit``
    stores `_pricing` once it has succeeded.
    """

    __metadata_request__predict: ClassVar = {"sample_cost": True}

    cost: Cost
    class_prior: Any
    classes_: np.ndarray
    _pricing: Pricing

    @property
    def cost_(self) -> np.ndarray:
        return self._own_prices().matrix

    @property
    def actions_(self) -> np.ndarray:
        return self._own_prices().names(self.classes_)

    @chunkwise
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Logits of shape (n, K), or for two classes the log odds of ``classes_[1]``.

        They do not depend on the cost. The logits are the logarithms of the probabilities, so
        each column ranks the samples as `predict_proba` does.
        """
        logits = self._batch_logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else log_softmax(logits, axis=1)

    @chunkwise
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Calibrated class probabilities, of shape (n, K). They do not depend on the cost."""
        return softmax(self._batch_logits(X), axis=1)

    @chunkwise
    def expected_cost(
        self, X: ArrayLike, cost: Cost = None, sample_cost: ArrayLike | None = None
    ) -> np.ndarray:
        """The expected cost of each action, of shape (n, actions), in the order of ``actions_``.

        ``cost`` replaces the model's own ``C[true, action]``, and ``sample_cost``, of shape
        (n, K, actions), replaces both. Their classes come first, then their other actions.
        """
        proba, prices = self._priced(X, cost, sample_cost)
        return self._pricing.expected_cost(proba, prices)

    @chunkwise
    def predict(
        self, X: ArrayLike, cost: Cost = None, sample_cost: ArrayLike | None = None
    ) -> np.ndarray:
        """The class of lowest `expected_cost`. New costs need no refit.

        If the cost's actions offer no choice between classes, it is the likeliest class.
        """
        proba, prices = self._priced(X, cost, sample_cost)
        return self._pricing.predictions(proba, prices)

    def decide(
        self,
        X: ArrayLike,
        cost: Cost = None,
        sample_cost: ArrayLike | None = None,
        budget: Mapping[Any, float] | None = None,
    ) -> np.ndarray:
        """The action of lowest `expected_cost`, whether or not it is a class.

        ``budget={action: share}`` caps the share of this batch that gets an action, at the lowest
        total expected cost.
        """
        proba = self.predict_proba(X)
        if budget and is_lazy(proba):
            from .lazy import as_one_chunk

            proba = as_one_chunk(proba)  # the whole array is the batch
        return self._decided(proba, cost, sample_cost, budget)

    @chunkwise
    def _decided(
        self, proba: np.ndarray, cost: Cost, sample_cost: Any = None, budget: Any = None
    ) -> np.ndarray:
        prices = self._pricing.prices(len(proba), cost, sample_cost)
        expected = self._pricing.expected_cost(proba, prices)
        is_open = prices.open_actions(self._pricing.predictable)
        return prices.names(self.classes_)[cheapest(expected, prices.actions, budget, is_open)]

    def _batch_logits(self, X: Any) -> np.ndarray:
        """(n, K), with the prior's shift. It raises NotFittedError before a fit."""
        raise NotImplementedError

    def _priced(self, X: Any, cost: Cost, sample_cost: Any) -> tuple[np.ndarray, Prices]:
        proba = self.predict_proba(X)
        return proba, self._pricing.prices(len(proba), cost, sample_cost)

    def _own_prices(self) -> Prices:
        if "_pricing" not in vars(self) or self._pricing.known is None:
            raise AttributeError(
                "cost_ and actions_ exist only after a fit on labels that the cost names."
            )
        return self._pricing.known
