"""The cost benchmarks' protocol: the splits, the random costs, the score and the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

# Keep these out of tuning: a third of each group. docs/performance.md names the lapses.
HELD_OUT = ["semeion", "yale", "ering", "natops", "ionosphere", "yeast", "letter"]
# These too, about a third of each suite.
HELD_OUT_OF_SUITES = [
    "series/Computers",
    "series/EthanolLevel",
    "series/Haptics",
    "series/MoteStrain",
    "series/Strawberry",
    "series/ToeSegmentation1",
    "series/Worms",
    "signals/PickupGestureWiimoteZ",
    "signals/UWaveGestureLibrary",
    "signals/muse_ssvep",
    "signals/myo_emg",
    "images/breastmnist",
    "images/gtsrb",
    "tables/churn_telco",
    "tables/hmeq",
    "tables/page_blocks",
]


@dataclass(frozen=True)
class Split:
    X: Any
    y: np.ndarray  # 0 to K - 1
    X_test: Any
    y_test: np.ndarray
    costs: list[np.ndarray]
    groups: np.ndarray | None = None  # of the training samples

    def score(self, predictions: list[np.ndarray]) -> float:
        """The mean, over the costs, of the test cost over that of the best constant decision."""
        shares = np.bincount(self.y_test, minlength=len(self.costs[0])) / len(self.y_test)
        ratios = [
            cost[self.y_test, predicted].mean() / (shares @ cost).min()
            for cost, predicted in zip(self.costs, predictions)
        ]
        return float(np.mean(ratios)) + 0.005

    def cheapest(self, proba: np.ndarray) -> list[np.ndarray]:
        return [(proba @ cost).argmin(axis=1) for cost in self.costs]

    def log_loss(self, proba: np.ndarray) -> float:
        return float(-np.log(proba[np.arange(len(proba)), self.y_test].clip(1e-15)).mean())


def random_costs(n_classes: int, seed: int) -> list[np.ndarray]:
    """Five each of per-class prices, full matrices and door access."""
    rng, errors, costs = np.random.default_rng(seed), 1 - np.eye(n_classes), []
    for _ in range(5):
        stranger = rng.permutation(n_classes) < max(round(n_classes / 4), 1)
        door = np.ones((n_classes, n_classes))
        door[np.ix_(stranger, ~stranger)], door[np.ix_(~stranger, stranger)] = 20, 2
        prices, full = 20 ** rng.random((n_classes, 1)), 20 ** rng.random((n_classes, n_classes))
        costs += [prices * errors, full * errors, door * errors]
    return costs


def splits(X: np.ndarray, labels: np.ndarray, most: int = 600) -> Iterator[Split]:
    classes, y = np.unique(labels, return_inverse=True)
    for seed in range(3):
        train, test = sets.halves(y, seed, most)
        yield Split(X[train], y[train], X[test], y[test], random_costs(len(classes), seed))


def given_splits(data: dict[str, Any]) -> list[Split]:
    """The splits that come with a suite's set, all under the same 30 costs."""
    classes, y = np.unique(data["y"], return_inverse=True)
    costs = random_costs(len(classes), 0) + random_costs(len(classes), 1)
    return [
        Split(
            sets.take(data["X"], train),
            y[train],
            sets.take(data["X"], test),
            y[test],
            costs,
            data["groups"][train] if "groups" in data else None,
        )
        for train, test in zip(data["train"], data["test"])
    ]


def rare_split(name: str) -> Split:
    """The official split, where any error on a class but the commonest costs 500."""
    arrays = sets.archive(name)
    X, y, n = arrays["X"], np.unique(arrays["y"], return_inverse=True)[1], int(arrays["n_train"])
    sizes = np.bincount(y[:n])
    cost = np.where(sizes == sizes.max(), 1.0, 500.0)[:, None] * (1 - np.eye(len(sizes)))
    return Split(X[:n], y[:n], X[n:], y[n:], [cost])


def _flatten(X: np.ndarray, divisor: float) -> np.ndarray:
    return X.reshape(len(X), -1).astype(np.float64) / divisor


def prepared(model: object, X: np.ndarray) -> object:
    """`model` on standardised tables, or on centred and globally scaled matrices."""
    table = X.ndim == 2
    divisor = 1.0 if table else float(np.sqrt(X.astype(np.float64).var(axis=0).mean()))
    flatten = FunctionTransformer(_flatten, kw_args={"divisor": divisor})
    return make_pipeline(flatten, StandardScaler(with_std=table), model)


def baseline(X: np.ndarray) -> object:
    return prepared(LogisticRegressionCV(scoring="neg_log_loss", max_iter=300), X)
