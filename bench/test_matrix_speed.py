"""MatrixClassifier's predictions against their floors: pytest bench/test_matrix_speed.py"""

from typing import Any

import numpy as np
import pytest
import sets
from sklearn.linear_model import LogisticRegression

from csmat import MatrixClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def images() -> tuple[np.ndarray, np.ndarray]:
    X, y = sets.fashion("train")
    return X / np.float32(255), y


@pytest.fixture(scope="module")
def model(images: tuple[np.ndarray, np.ndarray]) -> MatrixClassifier:
    return MatrixClassifier(alpha=1, max_iter=10).fit(*images)


@pytest.mark.benchmark(group="60,000 float32 images")
def test_predict(benchmark: Any, images: Any, model: MatrixClassifier) -> None:
    X, y = images
    assert np.mean(benchmark(model.predict, X) == y) > 0.8


@pytest.mark.benchmark(group="60,000 float32 images")
def test_bare_gemm(benchmark: Any, images: Any, model: MatrixClassifier) -> None:
    X, y = images
    weights = model.coef_.reshape(len(model.coef_), -1).astype(np.float32)
    products = benchmark(np.matmul, X.reshape(len(X), -1), weights.T)
    assert np.mean((products + model.intercept_).argmax(axis=1) == y) > 0.8


@pytest.mark.benchmark(group="one image")
def test_predict_one(benchmark: Any, images: Any, model: MatrixClassifier) -> None:
    X, y = images
    assert benchmark(model.predict, X[:1]) == y[:1]


@pytest.mark.benchmark(group="one image")
def test_logistic_regression_predict_one(benchmark: Any, images: Any) -> None:
    X, y = images[0][:1000].reshape(1000, -1), images[1][:1000]
    assert benchmark(LogisticRegression().fit(X, y).predict, X[:1]) == y[:1]


@pytest.mark.benchmark(group="50,000 x 20")
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("estimator", [MatrixClassifier, LogisticRegression])
def test_predict_a_narrow_table(benchmark: Any, estimator: type, n_classes: int) -> None:
    y = np.arange(50_000) % n_classes
    X = np.random.default_rng(0).normal(size=(len(y), 20)) + 4 * np.eye(20)[y]
    assert np.mean(benchmark(estimator().fit(X[:1000], y[:1000]).predict, X) == y) > 0.9
