"""From validation scores to probabilities, and the choice of what to blend."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from tasks import folds_of

from csmat._kinds import linear
from csmat._kinds.base import Trial
from csmat._search.blend import Entry, blend
from csmat._search.calibration import Calibrator, _bounded_step


def truth(n, biases=(0, 0, 0), seed=0):
    """A calibrator for labels drawn from softmax(logits + biases), and the logits as it wants."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(len(biases), n))
    codes = (logits + np.c_[list(biases)] + rng.gumbel(size=logits.shape)).argmax(axis=0)
    calibrator = Calibrator(folds_of(codes))
    return calibrator, logits[:, calibrator.positions], rng


def blend_logits(calibrator, scores, fitted):
    return calibrator.evidence(scores, fitted) + fitted.biases[:, None]


def log_loss(calibrator, logits):
    return -log_softmax(logits, axis=0)[calibrator.codes, np.arange(logits.shape[1])].mean()


@pytest.mark.parametrize("size", [1e-4, 0.2, 1e4])
def test_tempering_recovers_the_scale_and_reports_the_log_loss(size):
    calibrator, logits, rng = truth(6000)
    fitted = calibrator.temper(size * (logits + 3 * rng.normal(size=6000)))  # levels mean nothing
    assert fitted.weights[0] * size == pytest.approx(1, abs=0.08)
    assert fitted.loss == pytest.approx(log_loss(calibrator, logits), abs=0.005)


def test_scores_that_point_the_wrong_way_get_no_weight():
    calibrator, logits, _ = truth(6000)
    fitted = calibrator.temper(-logits)
    assert fitted.weights[0] == pytest.approx(0, abs=1e-9)
    assert fitted.loss == pytest.approx(np.log(3), abs=0.005)


def test_a_blend_recovers_weights_and_biases_and_ignores_noise():
    calibrator, logits, rng = truth(6000, (1, 0, -1))
    other = rng.normal(size=logits.shape)
    scores = np.array([(logits + other) / 10, logits - other, rng.normal(size=logits.shape)])
    fitted = calibrator.blend(scores, np.array([3, 0.3, 0.3]))
    assert_allclose(fitted.weights * [0.1, 1, 1], [0.5, 0.5, 0], atol=0.06)
    assert_allclose(fitted.biases - fitted.biases.mean(), [1, 0, -1], atol=0.15)
    assert fitted.loss == pytest.approx(
        log_loss(calibrator, blend_logits(calibrator, scores, fitted)), 0.01
    )


@pytest.mark.parametrize("n", [6, 60, 600])
def test_flawless_scores_are_trusted_but_never_certain(n):
    calibrator = Calibrator(folds_of(np.arange(n) % 2))
    scores = np.eye(2)[calibrator.codes].T[None]
    proba = softmax(blend_logits(calibrator, scores, calibrator.temper(scores[0])), axis=0)
    assert 1e-3 / n < proba.min() < 1 / n


def test_constant_scores_give_the_weighted_class_frequencies():
    codes = np.arange(900) % 3
    calibrator = Calibrator(folds_of(codes, np.array([1.0, 3, 6])[codes]))
    fitted = calibrator.blend(np.zeros((1, 3, 900)), np.ones(1))
    assert_allclose(softmax(fitted.biases), [0.1, 0.3, 0.6], atol=0.01)


def test_a_sample_that_several_folds_score_counts_once():
    calibrator, logits, _ = truth(90)
    folds = folds_of(calibrator.codes[calibrator.positions.argsort()])
    twice = replace(folds, train=np.tile(folds.train, (2, 1)), test=np.tile(folds.test, (2, 1)))
    repeated = Calibrator(twice).temper(np.tile(logits, 2))
    assert_allclose(repeated.weights, calibrator.temper(logits).weights, 1e-4)


def test_the_score_of_a_class_that_a_fold_never_saw_is_ignored():
    calibrator, logits, _ = truth(300)
    folds = folds_of(calibrator.codes[calibrator.positions.argsort()])
    folds.train[0] &= folds.codes != 2
    owners, positions = folds.scored.nonzero()
    scores = logits[:, calibrator.positions.argsort()][:, positions]
    wild = scores + np.outer([0, 0, 1e3], owners == 0)
    assert Calibrator(folds).temper(wild).loss == pytest.approx(
        Calibrator(folds).temper(scores).loss
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_bounded_newton_step_is_the_constrained_optimum(seed):
    rng = np.random.default_rng(seed)
    root, gradient, weights = rng.normal(size=(9, 6)), 3 * rng.normal(size=6), rng.random(4) / 5
    hessian, bounds = root.T @ root, [(-w, None) for w in weights] + [(None, None)] * 2
    best = minimize(
        lambda x: x @ hessian @ x / 2 + gradient @ x, np.zeros(6), bounds=bounds, tol=1e-14
    )
    assert_allclose(_bounded_step(hessian, gradient, weights), best.x, atol=1e-4)


def blended(calibrator, scores, parts=None):
    """The weight of each of the scores, which stand for the trials of separate runs."""
    entries = [
        Entry(part, linear.KIND, object(), Trial({}, own), calibrator.temper(own))
        for part, own in zip(parts or [0] * len(scores), scores)
    ]
    found = blend(entries, calibrator, None)
    weights = dict(zip(found.entries, found.calibration.weights))
    return np.array([weights.get(entry, 0) for entry in entries])


def test_with_many_samples_the_blend_follows_a_clear_winner():
    calibrator, logits, rng = truth(5000)
    noisy = [logits + 3 * rng.normal(size=logits.shape) for _ in range(3)]
    assert_allclose(blended(calibrator, [*noisy, logits]), [0, 0, 0, 1], atol=0.1)


def test_with_few_samples_equally_good_trials_are_averaged():
    largest = []
    for seed in range(12):
        calibrator, logits, rng = truth(24, seed=seed)
        weights = blended(
            calibrator, [logits + 0.7 * rng.normal(size=logits.shape) for _ in range(4)]
        )
        largest.append(weights.max() / weights.sum())
    assert np.mean(largest) < 0.6


def test_the_evidence_of_separate_parts_adds_up():
    calibrator, logits, rng = truth(5000)
    other = 2 * rng.normal(size=logits.shape)
    halves = [(logits + other) / 2, (logits - other) / 2]
    assert_allclose(blended(calibrator, halves, parts=[0, 1]), [1, 1], atol=0.1)
