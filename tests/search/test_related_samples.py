"""Copies and overlapping windows must not make the default model surer than it should be."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import log_loss, recall_score

from csmat import MatrixClassifierCV


def confidence(model, X):
    return model.predict_proba(X).max(axis=1).mean()


@pytest.mark.parametrize("seed", range(3))
def test_copying_rows_does_not_make_the_model_surer(seed):
    rng = np.random.default_rng(seed)
    shape = [(6,), (2, 24), (3, 5)][seed]
    y = np.arange(620) % 2
    X = rng.normal(size=(620, *shape))
    X.reshape(620, -1)[:, :2] += 0.8 * y[:, None]
    copies = rng.permutation(np.arange(120).repeat(rng.integers(2, 6, 120)))
    plain, copied = (MatrixClassifierCV().fit(X[rows], y[rows]) for rows in (np.s_[:120], copies))
    assert confidence(copied, X[120:]) < confidence(plain, X[120:]) + 0.05


def test_copied_noise_teaches_nothing():
    X, y = np.random.default_rng(0).normal(size=(580, 3, 16)), np.arange(580) % 2
    rows = np.arange(320) % 80
    model = MatrixClassifierCV().fit(X[rows], y[rows])
    assert log_loss(y[80:], model.predict_proba(X[80:])) < 0.75


def test_an_oversampled_class_is_still_recalled():
    y = np.arange(3300) % 12 == 0
    X = np.random.default_rng(1).normal(size=(3300, 8)) + 0.7 * y[:, None]
    rows = np.arange(300).repeat(np.where(y[:300], 11, 1))
    model = MatrixClassifierCV({False: 1, True: 11}, class_prior={False: 11 / 12, True: 1 / 12})
    assert recall_score(y[300:], model.fit(X[rows], y[rows]).predict(X[300:])) > 0.65


def test_shuffled_windows_of_noise_teach_nothing():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(20, 2, 120)).cumsum(axis=2)
    X = sliding_window_view(walks, 48, axis=2)[:, :, ::6].swapaxes(1, 2).reshape(-1, 2, 48)
    y, order = np.arange(20).repeat(13) % 2, rng.permutation(260)
    fresh = rng.normal(size=(400, 2, 84)).cumsum(axis=2)[:, :, -48:]
    model = MatrixClassifierCV().fit(X[order], y[order])
    assert log_loss(np.arange(400) % 2, model.predict_proba(fresh)) < 0.8
