"""Ridge and the discriminant on each route, against scikit-learn and the Gaussian density."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from tasks import folds_of

from csmat._data.mapped import Mapped
from csmat._data.sources import ArraySource
from csmat._kinds import heads
from csmat._kinds.heads import Head, RidgeHeads, StreamedHeads
from csmat._runtime.threads import Workers
from csmat._solvers import ridge
from csmat._solvers.ridge import DualRidge, PrimalRidge, gram_of

ALPHAS = [0.7, 5.0]
HANDS = 3
ROUTES = ["dual", "primal", "primal in float32", "streamed", "hands"]


def problem(n, width, n_classes):
    rng, codes = np.random.default_rng(width), np.arange(n) % n_classes
    X = 0.3 + rng.normal(size=(n, width)) + 0.4 * rng.normal(size=(n_classes, width))[codes]
    return (X / width**0.5).astype(np.float32), folds_of(codes, rng.uniform(0.5, 2, n), 4)


def trained(route, X, folds, monkeypatch, alphas=ALPHAS):
    """The heads, and the columns that each of their averaged models reads."""
    workers, width = Workers(1), X.shape[1]
    if route == "dual":
        return RidgeHeads(DualRidge(folds, gram_of(X, workers), X, workers)), [np.s_[:]]
    if route == "primal in float32":
        monkeypatch.setattr(ridge, "NARROW", 0)
    if route.startswith("primal"):
        return RidgeHeads(PrimalRidge(folds, Mapped.held(X, 1000, workers))), [np.s_[:]]
    count = HANDS if route == "hands" else 1
    monkeypatch.setattr(heads, "WIDEST", -(-width // count))
    # The samples are every second row of their source, and the map undoes a change of sign.
    mapped = Mapped(
        ArraySource(-X.repeat(2, axis=0)), 2 * folds.rows, np.negative, width, 7, workers
    )
    return StreamedHeads(mapped, folds, alphas), [np.s_[at::count] for at in range(count)]


def least_squares(X, folds, fit, alpha):
    targets = np.eye(folds.n_classes)[folds.codes]
    return Ridge(alpha).fit(X, targets, folds.fit_weights(fit)).predict(X)


def gaussian(X, folds, fit, alpha):
    """Log densities around the class means, with one shrunken covariance."""
    weights, classes = folds.fit_weights(fit), range(folds.n_classes)
    means = np.array([np.average(X, 0, weights * (folds.codes == k)) for k in classes])
    within, gaps = X - means[folds.codes], X[:, None] - means
    covariance = (weights * within.T @ within + alpha * np.eye(X.shape[1])) / weights.sum()
    return -np.einsum("nka,ab,nkb->nk", gaps, np.linalg.inv(covariance), gaps) / 2


def centred(scores):
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("size", [(61, 8, 4), (33, 50, 2)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    ("loss", "solution", "form"),
    [("ridge", least_squares, np.asarray), ("discriminant", gaussian, centred)],
    ids=["ridge", "discriminant"],
)
def test_every_fold_and_the_final_model_match_an_independent_solution(
    route, size, loss, solution, form, monkeypatch
):
    X, folds = problem(*size)
    found, hands = trained(route, X, folds, monkeypatch)
    validated = found.scores(ALPHAS)
    for alpha in ALPHAS:
        *each, final = (
            np.mean([solution(X[:, hand].astype(float), folds, fit, alpha) for hand in hands], 0)
            for fit in range(5)
        )
        model = found.model(Head(loss, alpha))
        assert_allclose(form(X @ model[:, :-1].T + model[:, -1]), form(final), 1e-3, 1e-3)
        held_out = np.array(each)[folds.scored]
        assert_allclose(form(validated[Head(loss, alpha)].T), form(held_out), 1e-3, 1e-3)


@pytest.mark.parametrize("route", ROUTES)
def test_folds_may_overlap_leave_samples_out_and_lack_a_class(route, monkeypatch):
    X, folds = problem(60, 9, 3)
    train, test = np.random.default_rng(0).integers(3, size=(4, 60)) == np.arange(2)[:, None, None]
    train[0] &= folds.codes != 2
    folds = replace(folds, train=train, test=test)
    found, hands = trained(route, X, folds, monkeypatch)
    expected = [[least_squares(X[:, h], folds, fit, 0.7) for h in hands] for fit in range(4)]
    scores = found.scores(ALPHAS)
    assert_allclose(scores[Head("ridge", 0.7)].T, np.mean(expected, 1)[folds.scored], atol=1e-4)
    assert np.isfinite(scores[Head("discriminant", 0.7)]).all()


def test_the_dual_takes_any_kernel():
    X, folds = problem(50, 3, 3)
    gram = np.exp(-abs(X[:, None] - X).sum(axis=2))
    scores = RidgeHeads(DualRidge(folds, gram, gram[:, :0], Workers(1))).scores([0.3])[
        Head("ridge", 0.3)
    ]
    lifted, expected = gram.astype(float) + 1e6, []  # a large constant frees the intercepts
    for fit, train in enumerate(folds.train):
        peer = KernelRidge(0.3, kernel="precomputed")
        peer.fit(
            lifted[train][:, train], np.eye(3)[folds.codes[train]], folds.fit_weights(fit)[train]
        )
        expected.append(peer.predict(lifted[:, train]))
    assert_allclose(scores.T, np.array(expected)[folds.scored], atol=1e-4)


@pytest.mark.parametrize("route", ROUTES)
def test_a_vanishing_penalty_on_copied_features_still_separates_the_classes(route, monkeypatch):
    X, folds = problem(60, 4, 2)
    X = np.tile(X + folds.codes[:, None].astype(np.float32) * 4, 6)
    found, _ = trained(route, X, folds, monkeypatch, [1e-12])
    scores = found.scores([1e-12])
    assert len(scores) == 2
    for held_out in scores.values():
        truth = folds.codes[folds.scored.nonzero()[1]]
        assert (held_out.argmax(axis=0) == truth).all()


def test_a_gram_matrix_in_slices_is_the_whole(monkeypatch):
    monkeypatch.setattr(ridge, "GRAM_FLOPS", 1)
    X, _ = problem(20, 37, 2)
    with Workers(2) as workers:
        assert_allclose(gram_of(X, workers), X @ X.T, atol=1e-5)
