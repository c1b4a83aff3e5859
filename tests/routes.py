"""Every estimator, with data of each size that sends it through a different solver."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest

from csmat import MHKS, CsMcMatMHKS, MatMHKS, MatrixClassifier, MatrixClassifierCV, McMatMHKS
from csmat._search import race

PRICES = {0: 1.0, 1: 2.0, 2: 5.0}
COST = np.array([[0, 1, 2], [4, 0, 1], [3, 6, 0]], float)
EXACT, ITERATIVE = 1e-6, 0.03
NO_FILTERS = {"kernel": ["linear", "rbf"]}  # refitting thousands of filter features takes seconds


@cache
def blobs(n, shape, seed=0):
    """Read-only samples of three overlapping classes. Their rank-one means ignore the seed."""
    patterns = np.random.default_rng(99)
    means = patterns.normal(size=(3, shape[0], 1)) * patterns.normal(size=(3, 1, shape[1]))
    means *= 2.6 / np.linalg.norm(means, axis=(1, 2), keepdims=True)
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % 3
    X = means[y] + rng.normal(size=(n, *shape))
    X.flags.writeable = y.flags.writeable = False
    return X, y


@dataclass(frozen=True, eq=False)
class Route:
    """`tol` is the relative gap in scores allowed between two fits of one problem."""

    name: str
    estimator: type
    n: int = 90
    shape: tuple = (4, 5)
    params: dict = field(default_factory=dict)
    tol: float = EXACT
    search_rows: int | None = None  # a lower bound on "large", which keeps the tests quick

    @property
    def takes_cost(self):
        return "cost" in self.estimator().get_params()

    @property
    def searches(self):
        return self.estimator is MatrixClassifierCV

    def data(self, seed=0):
        return blobs(self.n, self.shape, seed)

    def unseen(self):
        return blobs(300, self.shape, 1000)

    def model(self, **params):
        return self.estimator(**self.params | params)

    def fit(self, X, y, sample_weight=None, **params):
        with pytest.MonkeyPatch.context() as patch:
            if self.search_rows:
                patch.setattr(race, "SEARCH_ROWS", self.search_rows)
            return self.model(**params).fit(X, y, sample_weight)

    def assert_close(self, scores, expected):
        assert scores.shape == expected.shape
        assert np.linalg.norm(scores - expected) <= self.tol * np.linalg.norm(expected)


ROUTES = [
    Route("MHKS", MHKS),
    Route("MHKS-wide", MHKS, 45, (6, 8)),
    Route("MatMHKS", MatMHKS),
    Route("McMatMHKS", McMatMHKS),
    Route("CsMcMatMHKS", CsMcMatMHKS),
    Route("CsMcMatMHKS-no-moments", CsMcMatMHKS, 150, (12, 14), {"tol": 1e-3}),
    Route("Matrix-newton", MatrixClassifier),
    Route("Matrix-span", MatrixClassifier, 45, (6, 8)),
    Route("Matrix-dual", MatrixClassifier, 240, (12, 14), tol=ITERATIVE),
    Route("Matrix-streaming", MatrixClassifier, 3000, (12, 14), tol=ITERATIVE),
    Route("Matrix-low-rank", MatrixClassifier, 300, params={"rank": 1}, tol=ITERATIVE),
    Route("CV-linear", MatrixClassifierCV, params={"kernel": "linear"}, tol=ITERATIVE),
    Route("CV-auto", MatrixClassifierCV, 90, (8, 8), tol=ITERATIVE),
    Route("CV-subsampled", MatrixClassifierCV, 240, (4, 5), NO_FILTERS, ITERATIVE, search_rows=60),
]
ONE_EACH = list({route.estimator: route for route in ROUTES[::-1]}.values())[::-1]
WITH_COST = [route for route in ROUTES if route.takes_cost]
SEARCHES = [route for route in ROUTES if route.searches]
DIRECT = [route for route in ROUTES if not route.searches]


def over(routes):
    return pytest.mark.parametrize("route", routes, ids=lambda route: route.name)


@cache
def plain(route):
    """The model of the route's own data, with default costs."""
    return route.fit(*route.data())


@cache
def priced(route):
    """The same under `COST`."""
    return route.fit(*route.data(), cost=COST)


def scores(route, model):
    return model.decision_function(route.unseen()[0])


def by_label(matrix, names):
    return {true: dict(zip(names, row)) for true, row in zip(names, matrix.tolist())}
