"""Data that misleads a search: few groups, levels, dead frames, scarce classes, odd folds."""

import pickle

import numpy as np
import pytest
from crowds import crowd
from forms import FORMS, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import ShuffleSplit

from csmat import MatrixClassifierCV

pytestmark = pytest.mark.filterwarnings("ignore:The class")


@pytest.mark.parametrize(("n_groups", "one_in"), [(6, 2), (20, 5)])
def test_a_few_groups_of_noise_give_the_class_shares(n_groups, one_in):
    who, n, losses = np.arange(n_groups + 60).repeat(12), 12 * n_groups, []
    labels = who % one_in == 0
    for rng in np.random.default_rng(0).spawn(4):
        X = rng.normal(size=(n_groups + 60, 14))[who] + 0.4 * rng.normal(size=(len(who), 14))
        model = MatrixClassifierCV().fit(X[:n], labels[:n], groups=who[:n])
        losses.append(log_loss(labels[n:], model.predict_proba(X[n:])))
    assert np.mean(losses) < 1.15 * log_loss(labels, np.full(len(labels), 1 / one_in))


LAYOUTS = {
    "across": lambda X: X,
    "down": lambda X: X.swapaxes(1, 2),
    "unequal": lambda X: [x[:, : 38 + at % 3] for at, x in enumerate(X)],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("kernel", ["auto", "linear"])
def test_a_level_in_each_trial_and_channel_costs_no_accuracy(layout, kernel):
    rng, labels = np.random.default_rng(0), np.arange(700) % 2
    X = rng.normal(size=(700, 4, 40))
    X[1::2, :, 15:22] += [[0.8], [-0.8], [0.6], [-0.6]]
    X -= X.mean(axis=2, keepdims=True)
    clean, shifted = (
        MatrixClassifierCV(kernel=kernel).fit(A[:200], labels[:200]).score(A[200:], labels[200:])
        for A in map(layout, (X, X + 5000 * rng.normal(size=(700, 4, 1))))
    )
    assert shifted > clean - 0.04 > 0.85


def pictures(rng, labels, shape):
    blur = (0, 1.5, 1.5, 0)[: len(shape) + 1]
    scenes = rng.normal(size=(3, *shape))[labels] + 0.5 * rng.normal(size=(len(labels), *shape))
    return gaussian_filter(scenes, blur)


def rhythms(rng, labels, shape):
    """With a period of four steps, the last class's neighbouring values are uncorrelated."""
    steps = np.arange(shape[1]) * np.array([0.2, 0.6, np.pi / 2])[labels, None, None]
    waves = np.sin(steps + rng.uniform(0, 7, (len(labels), shape[0], 1)))
    return waves + 0.2 * rng.normal(size=waves.shape)


@pytest.mark.parametrize(
    ("make", "shape"), [(pictures, (9, 9)), (pictures, (12, 12, 3)), (rhythms, (2, 80))]
)
def test_blank_and_noise_frames_get_the_class_shares(make, shape):
    rng, labels = np.random.default_rng(0), np.resize([0, 0, 1, 2], 200)
    X = make(rng, labels, shape)
    model = MatrixClassifierCV().fit(X[:100], labels[:100])
    assert model.score(X[100:], labels[100:]) > 0.95
    blank = np.multiply.outer([0, X.max(), -7, -15, -9999, np.nan], np.ones(shape))
    assert_allclose(model.predict_proba(blank), [[0.5, 0.25, 0.25]] * 6)
    noise = X.std() * rng.normal(size=(60, *shape))
    assert abs(model.predict_proba(noise) - [0.5, 0.25, 0.25]).mean() < 0.03
    assert np.median(model.familiarity(noise)) < 0.05


@pytest.mark.parametrize("size", [1, 2])
def test_a_scarce_class_among_many_is_predicted_where_it_is_cheapest(size):
    recalls, (new, truth) = [], crowd(800, range(8), 9)
    for seed in range(3):
        X, labels = crowd(240, range(8), seed)
        scarce = labels[seed]
        kept = (labels != scarce) | (np.arange(240) < 8 * size)
        hits = MatrixClassifierCV("balanced").fit(X[kept], labels[kept]).predict(new) == truth
        recalls.append([hits[truth == scarce].mean(), hits[truth != scarce].mean()])
    assert (np.mean(recalls, axis=0) > [0.6, 0.93]).all()


@pytest.mark.parametrize(("shape", "far"), [((8,), 50), ((8,), 1e4), ((3, 20), 1e3)])
def test_a_rare_class_in_the_tail_of_one_value_is_found(shape, far):
    rng, rare = np.random.default_rng(0), np.arange(1200) % 120 == 0
    X = rng.normal(size=(1200, *shape))
    X.reshape(1200, -1)[rare, 2] = far * rng.uniform(1, 2, 10)
    predicted = MatrixClassifierCV("balanced").fit(X[:600], rare[:600]).predict(X[600:])
    assert predicted[rare[600:]].all()
    assert predicted[~rare[600:]].mean() < 0.01


def test_a_small_holdout_of_many_samples_gives_a_good_model():
    X, labels = crowd(6000, range(3), 0, 0.5)
    models = (
        MatrixClassifierCV(kernel="linear", cv=cv).fit(X[:4000], labels[:4000])
        for cv in (ShuffleSplit(1, test_size=90, random_state=0), None)
    )
    small, usual = (log_loss(labels[4000:], model.predict_proba(X[4000:])) for model in models)
    assert small < 1.25 * usual


def test_weights_that_fall_off_follow_the_recent_samples():
    X, labels = crowd(9000, range(3), 0)
    stale = np.where(np.arange(9000) < 8200, np.roll(labels, 1), labels)
    model = MatrixClassifierCV().fit(X[:8600], stale[:8600], 0.99 ** np.arange(8600)[::-1])
    assert model.score(X[8600:], labels[8600:]) > 0.95


def test_more_samples_than_the_search_draws_give_a_better_model():
    X = np.random.default_rng(0).random((6000, 2))
    labels = (7 * X).astype(int).sum(axis=1) % 2
    few, many = (
        1 - MatrixClassifierCV().fit(X[:n], labels[:n]).score(X[5000:], labels[5000:])
        for n in (1200, 5000)
    )
    assert many < min(few + 0.01, 0.08)


def test_hundreds_of_classes_fit():
    rng, labels = np.random.default_rng(0), np.arange(1500) % 300
    X = rng.normal(size=(300, 12))[labels] + 0.2 * rng.normal(size=(1500, 12))
    model = MatrixClassifierCV(kernel="linear").fit(X[:900], labels[:900])
    assert model.score(X[900:], labels[900:]) > 0.9


MAIN_FORMS = ["numbers", "pandas", "signals", "colour last", "unequal", "record"]


def rows(X, chosen):
    return [X[at] for at in chosen] if isinstance(X, list) else X.take(chosen, axis=0)


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_two_samples_are_learnt_and_constant_ones_give_the_shares(form):
    two, same = rows(FORMS[form], [0, 1]), rows(FORMS[form], [0] * 20)
    assert_array_equal(MatrixClassifierCV().fit(two, y[:2]).predict(two), y[:2])
    model = MatrixClassifierCV().fit(same, [0, 1, 1, 1] * 5)
    assert_allclose(model.predict_proba(same), [[0.25, 0.75]] * 20, atol=0.03)


ON_SIGNALS = {"convolution", "intervals", "spectrum", "covariance"}
SUITED = {
    "numbers": {"trees"},
    "pandas": {"trees"},
    "signals": ON_SIGNALS,
    "colour last": {"convolution"},
    "unequal": ON_SIGNALS,
    "record": {"trees", *ON_SIGNALS},
}


@pytest.mark.parametrize("form", MAIN_FORMS)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "trees", *sorted(ON_SIGNALS)])
def test_a_named_kernel_is_the_only_one_tried_or_is_refused(kernel, form):
    model = MatrixClassifierCV(kernel=kernel, n_jobs=1)
    if kernel in {"linear", "rbf", *SUITED[form]}:
        tried = model.fit(FORMS[form], y).cv_results_["params"]
        assert {params["kernel"] for params in tried} == {kernel}
    else:
        with pytest.raises(ValueError, match=f'kernel="{kernel}" does not suit'):
            model.fit(FORMS[form], y)


def test_a_refit_forgets_the_last_form_and_a_failed_one_keeps_the_model():
    model = MatrixClassifierCV(kernel="linear")
    for form in MAIN_FORMS:
        X = FORMS[form]
        fresh = clone(model).fit(X, y)
        assert vars(model.fit(X, y)).keys() == vars(fresh).keys()
        with pytest.raises(ValueError, match="fewer than two classes"):
            model.fit(FORMS["grey"], y, groups=y)
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(X), fresh.predict_proba(X)
        )


@pytest.mark.parametrize("form", ["pandas", "signals", "colour last", "record", "polars lists"])
def test_the_flat_row_by_which_wrappers_probe_a_model_is_answered(form):
    model = MatrixClassifierCV(kernel="linear").fit(FORMS[form], y)
    assert model.predict_proba(np.zeros((1, model.n_features_in_))).sum() == pytest.approx(1)
