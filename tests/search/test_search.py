"""The pieces of MatrixClassifierCV's search, against independent solutions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import Ridge

from csmat._data.samples import Scaling
from csmat._runtime.threads import Workers
from csmat._search import folds, spaces
from csmat._search.calibration import Calibrator
from csmat._search.maps import Smoothed
from csmat._search.spaces import Embedding, FeatureSpace, Head, SampleSpace

WIDTH = 7


def make_data(codes, seed=0, weighted=True):
    rng, n, n_classes = np.random.default_rng(seed), len(codes), codes.max() + 1
    X = rng.normal(size=(n, WIDTH, 1)) + rng.normal(size=(n_classes, WIDTH, 1))[codes]
    weights = rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    scaling = Scaling(np.zeros(WIDTH), np.full(WIDTH, 0.25))
    masks = folds.default_masks(codes, None, None, rng)
    return folds.Data(X, scaling, np.arange(n), codes, weights, n_classes, *masks).usable()


@pytest.fixture(params=["samples", "features", "streamed"])
def make_space(request, monkeypatch):
    def make(data):
        embedding = Embedding(Smoothed((WIDTH, 1), (0, 0)), np.zeros(WIDTH), np.ones(WIDTH))
        rows = data.scaled()
        if request.param == "samples":
            return SampleSpace(data, embedding, Workers(1), rows @ rows.T, rows)
        if request.param == "streamed":
            monkeypatch.setattr(spaces, "CACHE_VALUES", 0)
        return FeatureSpace(data, embedding, Workers(1))

    return make


def test_ridge_matches_scikit_learn_in_every_fold(make_space):
    data = make_data(np.arange(60) % 3)
    space = make_space(data)
    for fit, model in enumerate(space.train(Head("ridge", 0.7), range(6))):
        peer = Ridge(0.7).fit(data.scaled(), np.eye(3)[data.codes], data.fit_weights(fit))
        assert_allclose(space.on_features(model), np.c_[peer.coef_, peer.intercept_], atol=1e-4)


def test_discriminant_is_the_gaussian_log_likelihood(make_space):
    data = make_data(np.arange(61) % 4)
    space, X, w = make_space(data), data.scaled().astype(float), data.fit_weights(0)
    model = space.on_features(space.train(Head("discriminant", 2.0), range(1))[0])
    means = np.array([np.average(X, 0, w * (data.codes == k)) for k in range(4)])
    within = X - means[data.codes]
    precision = np.linalg.inv((w * within.T @ within + 2 * np.eye(WIDTH)) / w.sum())
    gaps = X[:, None] - means
    expected = -np.einsum("nka,ab,nkb->nk", gaps, precision, gaps) / 2
    assert_allclose(softmax(X @ model[:, :-1].T + model[:, -1], 1), softmax(expected, 1), atol=1e-4)


@pytest.mark.parametrize("loss", ["ridge", "discriminant", "hinge"])
def test_validation_labels_do_not_reach_their_own_scores(make_space, loss):
    data = make_data(np.arange(80) % 2)
    flipped = np.where(data.test[1], 1 - data.codes, data.codes)
    fields = data.samples, data.scaling, data.rows, flipped, data.weights, 2, data.train, data.test
    scores = []
    for version in (data, folds.Data(*fields)):
        space = make_space(version)
        all_scores = space.validate(space.train(Head(loss, 1.0), range(5))[None])[0]
        scores.append(all_scores[:, data.scored.nonzero()[0] == 1])
    assert_allclose(*scores, atol=1e-9)


def test_calibration_recovers_a_temperature_and_ignores_noise():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3, 6000))
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    data = make_data(codes, weighted=False)
    rows = data.scored.nonzero()[1]
    scores = np.array([logits / 5, rng.normal(size=logits.shape), -logits])[:, :, rows]
    calibrator = Calibrator(data)
    assert_allclose(calibrator.fit(scores[:2]).weights, [5, 0], atol=0.25)
    assert calibrator.fit(scores[2:]).weights[0] == pytest.approx(0, abs=1e-9)


def test_subsample_keeps_rare_classes_and_their_frequencies():
    codes = np.repeat([0, 1, 2], [20_000, 5_000, 7])
    few = make_data(codes, weighted=False).subsample(600, np.random.default_rng(0))
    assert 590 <= len(few) <= 610
    assert np.sum(few.codes == 2) == 7
    assert_allclose(few.class_masses[-1] / len(few), np.bincount(codes) / len(codes))


def test_default_folds_keep_groups_whole():
    rng = np.random.default_rng(0)
    codes, groups = rng.integers(3, size=200), rng.permutation(200) % 11
    train, test = folds.default_masks(codes, groups, None, rng)
    assert (test.sum(axis=0) == 1).all()
    assert not any(set(groups[a]) & set(groups[b]) for a, b in zip(train, test))
