"""Every form of sample, from `fit` to a loaded model and its explanations."""

import numpy as np
import pytest
from forms import FORMS, PADDED, PHOTOS, SERIES, SIGNALS, TABLE, flat, y
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import cross_val_score

import csmat
from csmat import MatrixClassifierCV


@pytest.fixture(scope="module", params=FORMS)
def fitted(request):
    X = FORMS[request.param]
    return MatrixClassifierCV(n_jobs=1).fit(X, y), X


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_cross_validation_finds_the_classes(X):
    if X is FORMS["arrow"]:
        pytest.importorskip("sklearn", "1.7", reason="older splitters cannot index Arrow tables")
    scores = cross_val_score(MatrixClassifierCV(n_jobs=1), X, y, cv=2, error_score="raise")
    assert scores.mean() > 0.85


def test_a_loaded_model_gives_the_same_results(fitted, tmp_path):
    model, X = fitted
    csmat.save(model, tmp_path / "model.csmat")
    loaded = csmat.load(tmp_path / "model.csmat")
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), rtol=1e-9)
    assert_allclose(flat(loaded.explain(X[:1])), flat(model.explain(X[:1])), atol=1e-9)


def test_a_result_does_not_depend_on_the_batch(fitted):
    model, X = fitted
    alone = [model.decision_function(X[at : at + 1])[0] for at in range(6)]
    assert_allclose(alone, model.decision_function(X)[:6], atol=1e-4)


def test_contributions_add_up_to_the_log_odds(fitted):
    model, X = fitted
    odds, contributions = model.decision_function(X[:4]), model.explain(X[:4])
    totals = np.array([flat(contributions[at : at + 1]).sum() for at in range(4)])
    typical = odds - np.sign(odds) * totals
    assert_allclose(typical, typical[0], atol=1e-4)


def test_an_explanation_is_for_the_class_that_the_cost_chooses():
    rows = TABLE[y == "a"][:1]
    plain, wary = (
        MatrixClassifierCV(cost, kernel="linear").fit(TABLE, y) for cost in (None, [1e-30, 1])
    )
    assert (plain.predict(rows), wary.predict(rows)) == ("a", "b")
    assert_allclose(wary.explain(rows), -plain.explain(rows))
    assert plain.explain(rows).iloc[0].idxmax() == "level"


def test_a_planted_burst_gets_most_of_the_credit():
    X = np.random.default_rng(0).normal(size=(80, 4, 72))
    X[1::2, 2, 40:48] += 6 * np.sin(1.2 * np.arange(8))
    model = MatrixClassifierCV().fit(X[:-2], np.arange(78) % 2)
    (contributions,) = model.explain(X[-1:])
    assert contributions[2, 40:48].sum() > 0.5 * abs(contributions).sum()


@pytest.mark.parametrize("stretch", [np.s_[:40], np.s_[-40:]], ids=["start", "end"])
def test_a_faint_pattern_at_one_end_of_unequal_series_is_found(stretch, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(500) % 2
    pattern, X = rng.normal(0, 0.4, 40), [rng.normal(size=n) for n in rng.integers(50, 150, 500)]
    for series, label in zip(X, labels):
        series[stretch] += pattern * (2 * label - 1)
    csmat.save(MatrixClassifierCV(kernel="linear").fit(X[:300], labels[:300]), tmp_path / "model")
    model = csmat.load(tmp_path / "model")
    assert model.score(X[300:], labels[300:]) > 0.93
    assert_allclose(model.predict_proba([X[0][:9]]), model.predict_proba([X[0][:9], X[1]])[:1])


def test_a_small_flaw_anywhere_on_a_textured_photo_is_found(tmp_path):
    rng, flawed = np.random.default_rng(0), np.arange(400) % 2
    X = gaussian_filter(rng.normal(size=(400, 64, 64, 1)), (0, 1, 1, 0))
    X = X / X.std() + rng.normal(0, 0.2, (400, 64, 64, 3))
    for photo, (top, left) in zip(X[1::2], rng.integers(4, 56, (200, 2))):
        photo[top : top + 4, left : left + 4] += 6
    csmat.save(MatrixClassifierCV().fit(X[:250], flawed[:250]), tmp_path / "model")
    assert csmat.load(tmp_path / "model").score(X[250:], flawed[250:]) > 0.93


def test_a_list_and_its_padded_array_give_one_model():
    listed, padded = (MatrixClassifierCV().fit(X, y) for X in (SERIES, PADDED))
    assert_allclose(listed.decision_function(PADDED), padded.decision_function(SERIES), atol=1e-4)


@pytest.mark.parametrize("X", [PHOTOS, FORMS["equal frames"], SIGNALS[..., None]])
def test_linear_weights_are_in_the_layout_of_the_input(X):
    model = MatrixClassifierCV(kernel="linear").fit(X, y)
    assert model.coef_.shape == (2, *np.shape(X)[1:])
    scores = np.reshape(X, (len(y), -1)) @ model.coef_.reshape(2, -1).T + model.intercept_
    assert_allclose(scores[:, 1] - scores[:, 0], model.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("X", [SIGNALS, SIGNALS[:, 0]], ids=["signals", "table"])
def test_a_sentinel_barely_moves_the_probabilities(X):
    dirty = X.copy()
    dirty.reshape(len(X), -1)[:, 3] = -9999
    training = X.copy()
    training[5] = 1e9
    model = MatrixClassifierCV().fit(training, y)
    assert model.score(X, y) == model.score(dirty, y) == 1


def test_infinity_is_refused_with_its_sample():
    X = SIGNALS.copy()
    X[17, 1, 2] = np.inf
    model = MatrixClassifierCV(kernel="linear").fit(SIGNALS, y)
    for call in model.predict, model.explain, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match=r"infinity at \[1, 2\].* sample 17"):
            call(X)
