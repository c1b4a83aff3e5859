"""Each field's specialist, on one thread and calibrated on its training data alone.

Each function fits to (X, y, groups), with y from 0 to K - 1, and returns a function from samples
to probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import lightgbm
import networks
import numpy as np
import pandas as pd
import torch
from aeon.classification.convolution_based._hydra import _SparseScaler
from aeon.transformations.collection.convolution_based import HydraTransformer, MultiRocket
from catboost import CatBoostClassifier
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

Predict = Callable[[Any], np.ndarray]
Groups = np.ndarray | None

# Ridge penalties, relative to the mean squared norm of a sample's features.
PENALTIES = np.logspace(-5, 1, 13)
# Calibration spreads this much of a sample over all classes, so that flawless held-out scores get
# a finite temperature. A whole sample leaves MultiRocket-Hydra 6% costlier on small sets.
DOUBT = 0.1
# Hydra convolves a whole batch at once, and is quickest while that fits in the cache.
HYDRA_BATCH_STEPS = 4096
# MultiRocket-Hydra has about 60,000 features, so that a large test set is scored in pieces.
PREDICT_BATCH = 500
# Delayed copies of the channels show a covariance the spectrum too. A matrix logarithm is cubic
# in the channels, and the tangent vector quadratic.
DELAYS = [1, 2, 4, 8]
MOST_CHANNELS = 64
# The network trains on four fifths, is calibrated on the rest, and ends with a gentle pass on all.
CNN_TRAINING = {"steps": 800, "rate": 5e-3}
CNN_FINISH = {"steps": 200, "rate": 1e-3}
# Small trees and a slow rate, for as many rounds as cross-validation finds useful.
BOOSTING = {"learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.5}


@cache
def prepare() -> None:
    """Limit this process to one thread, and compile what aeon compiles on first use."""
    torch.set_num_threads(1)
    for channels in (1, 2):
        X = np.random.default_rng(0).normal(size=(4, channels, 20))
        multirocket_hydra(X, np.arange(4) % 2, None)(X)
    threadpool_limits(1)


def sharpness(scores: np.ndarray, y: np.ndarray) -> float:
    """The inverse temperature that gives held-out scores the least log loss."""
    n, n_classes = scores.shape
    targets = (n * np.eye(n_classes)[y] + DOUBT / n_classes) / (n + DOUBT)

    def loss(log_factor: float) -> float:
        return -np.sum(targets * log_softmax(np.exp(log_factor) * scores, axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


def folds(y: np.ndarray, groups: Groups) -> list[tuple[np.ndarray, np.ndarray]]:
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(splitter(5, shuffle=True, random_state=0).split(y, y, groups))


@dataclass(frozen=True)
class Ridge:
    weights: np.ndarray
    intercept: np.ndarray
    held_out_error: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return softmax(features @ self.weights + self.intercept, axis=1)


def ridge(features: np.ndarray, y: np.ndarray, groups: Groups) -> Ridge:
    """Ridge whose penalty and temperature come from leaving out each sample, or each group.

    With P the inverse of the penalised Gram matrix, the dual weights are P Y, and leaving out the
    rows B gives them the residuals P[B, B]^-1 (P Y)[B].
    """
    mean = features.mean(axis=0, dtype=np.float64)
    centred, targets = features - mean, np.eye(y.max() + 1)[y]
    gram = centred @ centred.T
    scale = gram.diagonal().mean()
    constant = 1e3 * scale  # a feature this large is an intercept, with next to no penalty
    values, vectors = np.linalg.eigh(gram + constant)
    projected = vectors.T @ targets

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        shrunk = vectors / (values + penalty * scale)
        dual = shrunk @ projected
        if groups is None:
            return dual, dual / np.einsum("ij,ij->i", shrunk, vectors)[:, None]
        residuals = np.empty_like(dual)
        for group in np.unique(groups):
            rows = groups == group
            residuals[rows] = np.linalg.solve(shrunk[rows] @ vectors[rows].T, dual[rows])
        return dual, residuals

    dual, residuals = min(map(solve, PENALTIES), key=lambda fit: np.sum(fit[1] ** 2))
    dual = dual * sharpness(targets - residuals, y)
    weights = centred.T @ dual
    return Ridge(weights, constant * dual.sum(axis=0) - mean @ weights, np.mean(residuals**2))


def resampler(training: Any) -> Callable[[Any], np.ndarray]:
    """Stretches series of unequal length to the median length of the training series."""
    length = int(np.median([x.shape[1] for x in training]))

    def stretch(channel: np.ndarray) -> np.ndarray:
        steps = np.arange(len(channel))
        return np.interp(np.linspace(0, steps[-1], length), steps, channel)

    def resample(X: Any) -> np.ndarray:
        return np.array([list(map(stretch, x)) for x in X]) if isinstance(X, list) else X

    return resample


def batches(X: np.ndarray, size: int) -> list[np.ndarray]:
    """Pieces of about `size` samples, none of them much smaller than the others."""
    return np.array_split(X, max(len(X) // size, 1))


def multirocket_hydra(X: Any, y: np.ndarray, groups: Groups) -> Predict:
    """The transforms and scalers of aeon's classifier, which itself gives only 0/1 votes."""
    resample = resampler(X)
    X = resample(X)
    hydra, hydra_scaler = HydraTransformer(random_state=0).fit(X), _SparseScaler()
    rocket = make_pipeline(MultiRocket(random_state=0), StandardScaler())

    def counts(X: np.ndarray) -> torch.Tensor:
        size = max(HYDRA_BATCH_STEPS // X.shape[2], 2)
        return torch.cat([hydra.transform(batch) for batch in batches(X, size)])

    features = np.hstack([hydra_scaler.fit_transform(counts(X)), rocket.fit_transform(X)])
    model = ridge(features, y, groups)

    def predict(X: np.ndarray) -> np.ndarray:
        return model(np.hstack([hydra_scaler.transform(counts(X)), rocket.transform(X)]))

    return lambda X: np.vstack([predict(batch) for batch in batches(resample(X), PREDICT_BATCH)])


def tangent_space(X: Any, y: np.ndarray, groups: Groups) -> Predict:
    """OAS covariances in the tangent space at their mean, with the delays that validate best."""
    resample = resampler(X)

    def delayed(X: Any, delays: int) -> np.ndarray:
        X = resample(X).astype(np.float64)
        length = X.shape[2] - delays + 1
        return np.hstack([X[:, :, start : start + length] for start in range(delays)])

    def fit(delays: int) -> tuple[float, Predict]:
        tangent = make_pipeline(Covariances("oas"), TangentSpace())
        model = ridge(tangent.fit_transform(delayed(X, delays)), y, groups)
        return model.held_out_error, lambda X: model(tangent.transform(delayed(X, delays)))

    affordable = [d for d in DELAYS if d == 1 or d * len(X[0]) <= MOST_CHANNELS]
    return min(map(fit, affordable), key=lambda fitted: fitted[0])[1]


def linear_probe(embeddings: np.ndarray, y: np.ndarray, groups: Groups) -> Predict:
    """Square roots cost 6% less than the embeddings as they are, and 9% less than standardised."""
    model = ridge(np.sqrt(embeddings), y, groups)
    return lambda embeddings: model(np.sqrt(embeddings))


def small_cnn(X: np.ndarray, y: np.ndarray, groups: Groups) -> Predict:
    torch.manual_seed(0)
    train, held = folds(y, groups)[0]
    network = networks.SmallCNN(X, int(y.max()) + 1)
    network.learn(X[train], y[train], **CNN_TRAINING)
    factor = sharpness(network.logits(X[held]), y[held])
    network.learn(X, y, **CNN_FINISH)
    return lambda X: softmax(factor * network.logits(X), axis=1)


def text_columns(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes(exclude=["number", "bool"]))


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, and a column for each number of the arrays that a column holds."""
    parts = []
    for name in text_columns(table):
        if isinstance(table[name].iloc[0], np.ndarray):
            numbers = np.stack(table[name]).reshape(len(table), -1)
            parts.append(pd.DataFrame(numbers, table.index).add_prefix(name))
        else:
            parts.append(table[name].astype("category"))
    return pd.concat([table.drop(columns=text_columns(table)), *parts], axis=1)


def light_gbm(X: pd.DataFrame, y: np.ndarray, groups: Groups) -> Predict:
    """The mean of five folds' boosters, stopped where their held-out log loss is least."""
    n_classes = int(y.max()) + 1
    multiclass = {"objective": "multiclass", "num_class": n_classes}
    loss = {"objective": "binary"} if n_classes == 2 else multiclass
    boosters = lightgbm.cv(
        BOOSTING | loss | {"num_threads": 1, "verbose": -1},
        lightgbm.Dataset(flat(X), y),
        num_boost_round=2000,
        folds=folds(y, groups),
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]

    def predict(X: pd.DataFrame) -> np.ndarray:
        proba = np.mean(boosters.predict(flat(X), num_threads=1), axis=0)
        return np.column_stack([1 - proba, proba]) if n_classes == 2 else proba

    return predict


def cat_boost(X: pd.DataFrame, y: np.ndarray, groups: Groups) -> Predict:
    """Its defaults, which fit the log loss and set the rate from the size of the table."""
    text = text_columns(X)
    blanks = dict.fromkeys(text, "")  # it refuses a gap among categories
    model = CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(X.fillna(blanks), y, cat_features=text)
    return lambda X: model.predict_proba(X.fillna(blanks), thread_count=1)
