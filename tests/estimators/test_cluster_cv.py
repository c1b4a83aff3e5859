"""MatrixClassifierCV on Dask arrays, with worker processes on this machine."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold

from csmat import MatrixClassifierCV
from csmat.metrics import sample_costs

pytest.importorskip("distributed")

import dask
import dask.array as da

from csmat._data.cluster import Cluster, ClusterSource

COST = {"oat": {"oat": 0, "rye": 4, "ask": 1}, "rye": {"oat": 9, "rye": 0, "ask": 1}}


def rings(n, shape, seed=0):
    """Two classes that differ in their mean and their spread, sorted so that chunks lack one."""
    y = np.sort(np.arange(n) % 3 == 0)
    noise = np.random.default_rng(seed).normal(size=(n, *shape))
    return ((noise.T * (1 + 0.5 * y) + 0.4 * y).T).astype(np.float32), np.where(y, "rye", "oat")


def chunked(array, parts=5):
    return da.from_array(array, (len(array) // parts + 1, *array.shape[1:]))


def assert_same_probabilities(model, local, samples):
    assert abs(model.predict_proba(samples) - local.predict_proba(samples)).mean() < 0.01


@pytest.mark.parametrize(
    ("n", "shape", "kernel"),
    [(200, (6,), "auto"), (120, (8, 8, 3), "convolution"), (3300, (2, 12), "auto")],
    ids=["small table", "colour images", "many signals"],
)
def test_class_sorted_chunks_with_groups_and_gaps_give_the_local_model(client, n, shape, kernel):
    X, y = rings(n, shape)
    X[::9, 0] = np.nan
    weights, groups = 1.0 * (np.arange(n) % 11 > 0), np.arange(n) // 4
    model = MatrixClassifierCV(kernel=kernel)
    model.fit(chunked(X), chunked(y, 3), chunked(weights, 2), groups=chunked(groups, 7))
    local = MatrixClassifierCV(kernel=kernel).fit(X, y, weights, groups=groups)
    assert_same_probabilities(model, local, rings(200, shape, 1)[0])
    assert model.best_score_ == pytest.approx(local.best_score_, rel=0.01)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_winners_train_where_the_data_lies_and_survive_a_lost_worker(
    client, kernel, monkeypatch, lose_holders
):
    X, y = rings(6000, (3, 4))
    taken, take, total, numbers, lost = [], ClusterSource.take, Cluster.total, count(1), set()

    def recorded(source, rows):
        taken.append(len(rows))
        return take(source, rows)

    def interrupted(cluster, *arguments):
        if next(numbers) == 5 and kernel == "rbf":
            lost.update(lose_holders(cluster.pieces[0].arrays[0]))
        return total(cluster, *arguments)

    monkeypatch.setattr("csmat._data.schema.DRAWN_ROWS", (64, 1000))
    monkeypatch.setattr("csmat._kinds.base.LESSON_VALUES", 12_000)
    monkeypatch.setattr(ClusterSource, "take", recorded)
    monkeypatch.setattr(Cluster, "total", interrupted)
    model = MatrixClassifierCV(kernel=kernel, cv=GroupKFold(3))
    with dask.config.set(scheduler="threads"):
        model.fit(chunked(X), y, groups=np.arange(len(y)) % 50)
    local = MatrixClassifierCV(kernel=kernel, cv=GroupKFold(3))
    assert_same_probabilities(model, local.fit(X, y, groups=np.arange(len(y)) % 50), X[::20])
    assert bool(lost) == (kernel == "rbf")
    assert sum(taken) < 0.75 * len(X)


def test_a_linear_model_leaves_out_wild_samples(client):
    X, y = rings(300, (3, 4))
    X[170] = -9999
    with pytest.warns(UserWarning, match="index 170 of X"):
        model = MatrixClassifierCV(kernel="linear").fit(chunked(X), y)
    with pytest.warns(UserWarning, match="index 170 of X"):
        assert_allclose(model.coef_, MatrixClassifierCV(kernel="linear").fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        ("contains infinity", lambda X: chunked(np.where(X > 3, np.inf, X))),
        ("samples of numbers", lambda X: chunked(X.astype(str))),
        ("X has 89 and y has 90", lambda X: chunked(X[1:])),
        ("declared chunks", lambda X: chunked(X).map_blocks(lambda x: x[:, 1:], dtype=X.dtype)),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, message, spoil):
    X, y = rings(90, (3, 4))
    with pytest.raises(ValueError, match=message):
        MatrixClassifierCV(kernel="linear").fit(spoil(X), y)


@pytest.fixture(scope="module")
def fitted():
    return MatrixClassifierCV(COST, kernel=["linear", "rbf"]).fit(*rings(90, (3, 4)))


PRICES = sample_costs({"rye": {"oat": np.linspace(0, 30, 40)}, "oat": {"rye": 2}})
CALLS = [
    *((name, {}) for name in ("decision_function", "predict_proba", "expected_cost", "explain")),
    ("familiarity", {}),
    ("predict", {"cost": {"oat": 30, "rye": 1}}),
    ("predict", {"sample_cost": PRICES}),
    ("expected_cost", {"sample_cost": PRICES}),
    ("decide", {}),
    ("decide", {"budget": {"ask": 0.1}}),
    ("decide", {"sample_cost": PRICES, "budget": {"rye": 0.2}}),
]


@pytest.mark.parametrize(("method", "options"), CALLS)
@pytest.mark.parametrize("known", [True, False], ids=["known sizes", "unknown sizes"])
def test_every_prediction_is_lazy_and_equals_the_local_one(fitted, method, options, known):
    X = rings(40, (3, 4), 1)[0]
    samples = da.from_array(X, ((15, 0, 1, 24), 2, 3))
    samples = samples if known else samples[samples[:, 0, 0] < np.inf]
    lazy, expected = (getattr(fitted, method)(data, **options) for data in (samples, X))
    assert (type(lazy), lazy.dtype) == (da.Array, expected.dtype)
    assert lazy.shape[1:] == expected.shape[1:]
    if expected.dtype.kind == "f":
        assert_allclose(lazy.compute(), expected, atol=1e-4)
    else:
        assert_array_equal(lazy.compute(), expected)


def test_lazy_predictions_check_their_arguments_at_once_and_can_be_scored(fitted):
    X, y = rings(40, (3, 4), 1)
    assert fitted.score(chunked(X), chunked(y, 3)) == fitted.score(X, y)
    with pytest.raises(ValueError, match="was fitted on samples of shape"):
        fitted.predict_proba(chunked(X)[:, 1:])
    with pytest.raises(ValueError, match="sample_cost has 39"):
        fitted.predict(chunked(X), sample_cost=PRICES[1:])


@pytest.mark.parametrize("level", [0, 100], ids=["plain", "a level per channel"])
def test_the_hinge_that_rereads_its_samples_equals_the_one_that_holds_them(level, monkeypatch):
    X, y = rings(3300, (4, 8))
    X += level * np.random.default_rng(1).normal(size=(len(X), 4, 1))
    options = {"kernel": "linear", "ranks": [2], "smoothings": [3], "alphas": [1]}
    held = MatrixClassifierCV(**options).fit(X, y)
    monkeypatch.setattr("csmat._kinds.linear.HELD_VALUES", 0)
    assert_same_probabilities(MatrixClassifierCV(**options).fit(X, y), held, X)
