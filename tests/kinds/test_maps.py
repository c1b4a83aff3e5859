"""What each kind's features are, and that a sample's logits are its own."""

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy.linalg import logm
from scipy.signal import welch
from scipy.spatial.distance import cdist
from tasks import folds_of, runs, task_of

from csmat._kinds import covariance, distances, image_filters, spectrum
from csmat._kinds.image_filters import shrunk

FOLDS = folds_of(np.arange(zoo.N) % 3)


@pytest.mark.parametrize(("kind", "form"), zoo.CASES)
def test_a_sample_gets_the_same_logits_in_any_batch(kind, form):
    model, X = zoo.fitted(kind, form), zoo.samples(form, seed=1)[:19]
    apart = [model.decision_function(X[rows]) for rows in (np.s_[:1], np.s_[1:2], np.s_[2:])]
    assert_allclose(np.concatenate(apart), model.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("form", ["numbers", "signals", "colour"])
def test_a_member_gives_the_scores_that_its_trials_were_judged_on(form):
    """With folds that train on everything, validation scores are those of the final models."""
    everything = np.ones((1, zoo.N), bool)
    folds = folds_of(FOLDS.codes)
    folds = type(folds)(folds.rows, folds.codes, folds.weights, 3, everything, everything)
    task = task_of(zoo.samples(form), folds, named=True)
    # Distances are judged on the exact kernel, which their features only approach.
    for kind in (kind for kind in zoo.RACED.values() if kind is not distances.KIND):
        for run in runs(kind, task):
            one_each = {trial.family: trial for trial in run.trials}.values()
            weights = {trial: 0.5 + at for at, trial in enumerate(one_each)}
            expected = sum(weight * trial.scores.T for trial, weight in weights.items())
            gaps = run.member(weights).logits(task.read()) - expected
            assert np.ptp(gaps, axis=1).max() < 1e-2 * np.ptp(expected, axis=1).max(), kind.name


@pytest.mark.parametrize("shrink", [1, 2, 3])
def test_shrinking_averages_blocks_of_pixels(shrink):
    X, (d1, d2) = np.random.default_rng(0).normal(size=(2, 3, 17, 20)), (17 // shrink, 20 // shrink)
    blocks = X[..., : d1 * shrink, : d2 * shrink].reshape(2, 3, d1, shrink, d2, shrink)
    assert_allclose(shrunk(X, shrink), blocks.mean(axis=(3, 5)))


@pytest.mark.parametrize("form", ["images", "colour"])
def test_learnt_image_filters_come_in_mirrored_pairs(form):
    for run in runs(image_filters.KIND, task_of(zoo.samples(form), FOLDS)):
        first, second = np.split(run.map.filters, 2, axis=3)
        assert_allclose(first[:, :, ::-1], second, atol=1e-3)


def test_fourier_features_approach_the_kernel_of_their_distance():
    task = task_of(zoo.samples("numbers"), FOLDS)
    for run in runs(distances.KIND, task):
        points, view = run.map.points(task.read()), min(run.plan.views)
        points = points if run.map.whitening is None else points @ run.map.whitening
        (features,), step = run.map(task.read(), [view]), run.map.steps[view]
        l1, l2 = cdist(points, points, "cityblock"), cdist(points, points, "sqeuclidean")
        exact = np.exp(-step * l1 if run.plan.learn.city_block else -(step**2) * l2 / 2)
        assert abs(features @ features.T * 2 / features.shape[1] - exact).mean() < 0.03


def test_the_spectrum_is_welchs_over_each_series_own_length():
    rng = np.random.default_rng(0)
    task = task_of([rng.normal(size=(2, n)) for n in rng.integers(600, 1200, zoo.N)], FOLDS)
    mapping, values = runs(spectrum.KIND, task)[0].map, task.read(np.arange(4))
    window = np.hanning(mapping.segment + 2)[1:-1]
    for power, series, n in zip(mapping.power(values), *mapping.channels.own_lengths(values)):
        expected = welch(series[:, :n], window=window, scaling="spectrum", return_onesided=False)[1]
        assert_allclose(power, expected[:, : power.shape[1]] * window.sum() ** 2, 1e-3)


def test_covariance_features_keep_the_norm_of_the_matrix_logarithm():
    task = task_of(zoo.samples("signals"), FOLDS)
    for run in runs(covariance.KIND, task):
        mapping, values = run.map, task.read()
        white = mapping.whitening @ mapping.covariances(values) @ mapping.whitening
        identity = np.eye(white.shape[-1])
        assert abs(white.mean(axis=0) - identity).max() < 0.05
        logs = [logm(c + mapping.shrinkage * c.diagonal().mean() * identity) for c in white[0]]
        assert_allclose(np.linalg.norm(mapping(values, [0])[0][0]), np.linalg.norm(logs), 1e-4)
