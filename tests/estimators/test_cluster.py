"""MatrixClassifier on Dask arrays, with worker processes on this machine."""

import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import csmat
from csmat import MatrixClassifier
from csmat._solvers.shards import ClusterShards, LocalShards, Shard

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402

N = 600
UNEVEN = (150, 0, 1, 249, 200)
RANDOM = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], [300, 200, 100])  # sorted, so that every chunk lacks a class
X = RANDOM.normal(size=(N, 4, 3)) + RANDOM.normal(size=(3, 4, 3))[Y] / 2
NAMES = np.array(["rye", "oat", "barley"])[Y]
WEIGHTS = RANDOM.uniform(0, 2, N) * (np.arange(N) >= 150)  # the first chunk weighs nothing
COSTS = RANDOM.uniform(0, 5, (N, 3, 3))


def chunked(array, sizes=UNEVEN):
    return da.from_array(array, (sizes, *array.shape[1:]))


def precise(**parameters):
    return MatrixClassifier(alpha=5, tol=1e-8, **parameters)


def assert_same_model(model, expected):
    assert_array_equal(model.classes_, expected.classes_)
    assert model.objective_[-1] == pytest.approx(expected.objective_[-1], rel=1e-6)
    assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-3)


@pytest.fixture
def passes(monkeypatch):
    """(shards, call, result) for each pass over a cluster."""
    seen, total = [], ClusterShards.total

    def recorded(shards, call, *arguments):
        seen.append((shards, call, total(shards, call, *arguments)))
        return seen[-1][-1]

    monkeypatch.setattr(ClusterShards, "total", recorded)
    return seen


def test_uneven_chunks_that_lack_classes_give_the_local_model(client):
    cost = {"rye": 1, "oat": 2, "barley": 7}
    model = precise(cost=cost, smoothing=1).fit(chunked(X), NAMES, WEIGHTS)
    assert_same_model(model, precise(cost=cost, smoothing=1).fit(X, NAMES, WEIGHTS))


def test_every_array_may_be_chunked_in_its_own_way(client):
    model = precise().fit(
        da.from_array(X, (UNEVEN, 3, 2)),
        chunked(NAMES.astype(object), (0, 590, 10)),
        chunked(WEIGHTS, 170),
        da.from_array(COSTS, (400, 2, 1)),
    )
    assert_same_model(model, precise().fit(X, NAMES, WEIGHTS, COSTS))


def test_chunks_of_unknown_size_are_measured(client):
    keep = (X[:, 0, 0] > -1) & (np.arange(N) >= 150)
    table = (10 * X).astype(np.int16).reshape(N, -1)
    lazy = da.from_array(table, (150, 5))[chunked(keep, 150)]
    labels = chunked(Y, 250)[chunked(keep, 250)]
    model = precise(shape=(4, 3)).fit(lazy, labels, sample_cost=COSTS[keep])
    expected = precise(shape=(4, 3)).fit(table[keep], Y[keep], sample_cost=COSTS[keep])
    assert_same_model(model, expected)
    assert model.score(lazy, labels) == pytest.approx(model.score(table[keep], Y[keep]))
    assert np.isnan(lazy.shape[0])


def test_balanced_costs_count_all_chunks_and_skip_a_class_without_weight(client):
    weights = WEIGHTS * (Y != 1)
    model = precise(cost="balanced").fit(chunked(X), chunked(Y), chunked(weights))
    assert_same_model(model, precise(cost="balanced").fit(X, Y, weights))


def test_wild_samples_are_left_out_as_in_memory(client):
    dirty, weights = X.copy(), np.ones(N)
    dirty[[150, 420]], weights[[150, 420]] = -9999, 0
    with pytest.warns(UserWarning, match="2 wild sample.* 150, 420 of X"):
        model = precise(cost="balanced").fit(chunked(dirty), chunked(Y, 200))
    assert_same_model(model, precise(cost="balanced").fit(X, Y, weights))


def test_an_axis_of_length_one_is_dropped(client):
    grey = chunked(X[..., None])
    model = precise().fit(grey, Y)
    assert_array_equal(model.predict(grey).compute(), precise().fit(X, Y).predict(X))


def test_low_rank_reaches_the_local_objective(client):
    model, local = (MatrixClassifier(rank=1, alpha=5).fit(data, Y) for data in (chunked(X), X))
    assert model.objective_[-1] == pytest.approx(local.objective_[-1], rel=2e-3)
    assert [np.linalg.matrix_rank(matrix, 1e-8) for matrix in model.coef_] == [1, 1, 1]


def test_a_bounded_sample_of_rows_is_drawn_whatever_the_chunks(client, passes, monkeypatch):
    random = np.random.default_rng(1)
    y = random.integers(2, size=40_000)
    samples = random.normal(size=(len(y), 3)) + y[:, None]
    total = LocalShards.total

    def recorded(shards, call, *arguments):
        passes.append((shards, call, total(shards, call, *arguments)))
        return passes[-1][-1]

    monkeypatch.setattr("csmat._solvers.hinge.NEWTON_PAIRS", 0)
    monkeypatch.setattr(LocalShards, "total", recorded)
    drawn = []
    for data in (samples, chunked(samples, (7, 25_000, 14_993))):
        passes.clear()
        MatrixClassifier().fit(data, y)
        parts = next(result for _, call, result in passes if call is Shard.active_rows)
        drawn.append(np.sort(np.concatenate([part.values[:, 0] for part in parts])))
    assert 0 < len(drawn[0]) < len(y) / 4
    assert_allclose(*drawn, atol=1e-6)


def test_the_coarse_start_takes_the_same_samples_whatever_the_chunks(client, monkeypatch):
    monkeypatch.setattr("csmat._solvers.hinge.NEWTON_UNKNOWNS", 0)
    monkeypatch.setattr("csmat._solvers.hinge.DUAL_ROWS", 0)
    cold = MatrixClassifier().fit(X, Y).objective_[0]
    monkeypatch.setattr("csmat._solvers.hinge.MEMORY_VALUES", 0)
    local, remote = (MatrixClassifier().fit(data, Y).objective_[0] for data in (X, chunked(X)))
    assert remote == pytest.approx(local, rel=1e-5)
    assert local != pytest.approx(cold, rel=1e-3)


def test_a_pass_has_one_task_per_thread(client, passes):
    MatrixClassifier().fit(chunked(X, 30), Y)
    used = passes[-1][0].cluster
    assert len(used.tasks) <= len(client.nthreads()) < len(used.pieces)


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_a_local_scheduler_in_the_configuration_is_passed_over(client, scheduler):
    keep = np.arange(N) % 5 > 0
    with dask.config.set(scheduler=scheduler):
        model = precise().fit(chunked(X)[chunked(keep)], chunked(Y[keep], 100))
    assert_same_model(model, precise().fit(X[keep], Y[keep]))


def test_fits_inside_tasks_that_occupy_every_thread(client):
    def fit(lazy):
        from csmat import MatrixClassifier

        return MatrixClassifier(alpha=5, tol=1e-8).fit(*lazy())

    samples, labels = X, Y
    data = lambda: (da.from_array(samples, (200, 4, 3), name=False), labels)  # noqa: E731
    tasks = [client.submit(fit, data, pure=False) for _ in client.nthreads()]
    for task in tasks:
        assert_same_model(task.result(timeout=30), precise().fit(X, Y))


def test_chunks_that_all_lie_on_one_worker_are_shared_out(client, passes, monkeypatch):
    monkeypatch.setattr("csmat._data.cluster.SHARE_BYTES", 1)
    client.wait_for_workers(2, timeout=20)
    parts = client.scatter(np.split(X, 3), workers=[min(client.nthreads())], hash=False)
    lazy = da.concatenate([da.from_delayed(part, (N // 3, 4, 3), float) for part in parts])
    assert_same_model(precise().fit(lazy, Y, WEIGHTS, COSTS), precise().fit(X, Y, WEIGHTS, COSTS))
    plan = passes[0][0].cluster.plan
    assert len({worker for worker, _ in plan}) == 2


def test_lazy_labels_stay_on_the_workers(client, monkeypatch):
    lengths, gather = [], client.gather

    def measure(value):
        if isinstance(value, tuple | list):
            for item in value:
                measure(item)
        elif isinstance(value, np.ndarray):
            lengths.append(len(value))
        return value

    monkeypatch.setattr(client, "gather", lambda *a, **k: measure(gather(*a, **k)))
    data = chunked(X), chunked(Y, 200), chunked(WEIGHTS, 300)
    MatrixClassifier().fit(*data).score(*data)
    assert 0 < max(lengths) <= X[0].size  # sums by class, and a few cells


@pytest.mark.parametrize("labels", [NAMES, Y == 0], ids=["three classes", "two classes"])
@pytest.mark.parametrize("samples", [X, X.reshape(N, -1)], ids=["matrices", "table"])
def test_predictions_are_lazy_and_equal_the_local_ones(client, samples, labels):
    model = MatrixClassifier().fit(samples, labels)
    lazy = da.from_array(samples, (UNEVEN, *[2] * (samples.ndim - 1)))
    predictions, scores = model.predict(lazy), model.decision_function(lazy)
    expected = model.predict(samples), model.decision_function(samples)
    assert (predictions.dtype, scores.shape) == (expected[0].dtype, expected[1].shape)
    assert model.score(lazy, chunked(labels, 77), WEIGHTS) == pytest.approx(
        model.score(samples, labels, WEIGHTS)
    )
    model.fit(samples, labels[::-1])  # must not reach the arrays made before
    assert_array_equal(predictions.compute(), expected[0])
    assert_allclose(scores.compute(), expected[1])


def test_prediction_needs_no_cluster_and_reads_nothing_until_asked():
    model = MatrixClassifier().fit(X, Y)
    assert model.score(chunked(X), Y) == pytest.approx(model.score(X, Y))
    predictions = model.predict(chunked(X * np.nan))
    with pytest.raises(ValueError, match="NaN"):
        predictions.compute()
    with pytest.raises(ValueError, match="was fitted on samples of shape"):
        model.predict(chunked(X).swapaxes(1, 2))
    with pytest.raises(NotFittedError):
        MatrixClassifier().predict(chunked(X))


def spoilt(array, value):
    array = array.astype(float)
    array[-1] = value
    return chunked(array)


BAD_INPUT = {
    "X contains NaN": {"X": spoilt(X, np.nan)},
    "must be .n, d.": {"X": chunked(X[:, 0, 0])},
    "X is empty": {"X": chunked(X)[chunked(Y) > 5]},
    "declared chunks": {"X": chunked(X).map_blocks(lambda block: block[:, 1:], dtype=float)},
    "not a Dask array": {"X": dask.delayed(X)},
    "y is None": {"y": None},
    "X has 600 and y has 599": {"y": chunked(Y)[1:]},
    "y contains NaN": {"y": spoilt(Y, np.nan)},
    "only one class": {"y": chunked(0 * Y)},
    "negative": {"sample_weight": spoilt(WEIGHTS, -1)},
    "zero for every sample": {"sample_weight": chunked(0 * WEIGHTS)},
    "sample_cost contains NaN": {"sample_cost": spoilt(COSTS, np.inf)},
    "sample_cost has 2 rows": {"sample_cost": chunked(COSTS[:, :2])},
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_refused_with_its_cause(client, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MatrixClassifier().fit(**{"X": chunked(X), "y": Y} | BAD_INPUT[message])


def test_fitting_without_a_client_says_how_to_get_one():
    with pytest.raises(ValueError, match=r"distributed\.Client"):
        MatrixClassifier().fit(chunked(X), Y)


OTHERS = [
    item
    for item in map(vars(csmat).get, csmat.__all__)
    if isinstance(item, type) and issubclass(item, BaseEstimator) and "Matrix" not in item.__name__
]


@pytest.mark.parametrize("estimator", OTHERS)
def test_other_estimators_refuse_dask_arrays(estimator):
    with pytest.raises(TypeError, match="Only MatrixClassifier"):
        estimator().fit(chunked(X), Y)
    with pytest.raises(TypeError, match="Only MatrixClassifier"):
        estimator().fit(X[::20], Y[::20]).predict(chunked(X))


def test_local_work_does_not_import_dask():
    script = (
        "import sys, csmat; X, y = [[0], [1]], [0, 1];"
        "csmat.MatrixClassifier().fit(X, y).score(X, y); print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def lose_workers(lose_holders, monkeypatch, *futures):
    """Before a fit's seventh pass, kill the holders of its first chunk and of `futures`.

    Returns a set, which then gets their addresses.
    """
    lost, numbers, total = set(), count(1), ClusterShards.total

    def interrupted(shards, call, *arguments):
        if next(numbers) == 7:
            lost.update(lose_holders(shards.cluster.pieces[0].arrays[0], *futures))
        return total(shards, call, *arguments)

    monkeypatch.setattr(ClusterShards, "total", interrupted)
    return lost


def test_the_fit_survives_a_lost_worker_and_regroups(client, lose_holders, monkeypatch, passes):
    lost = lose_workers(lose_holders, monkeypatch)
    model = precise().fit(chunked(X, 75), Y, WEIGHTS)
    assert_same_model(model, precise().fit(X, Y, WEIGHTS))
    in_use = {worker for worker, _ in passes[-1][0].cluster.plan}
    assert lost
    assert lost.isdisjoint({*client.nthreads(), *in_use})


def test_losing_chunks_that_cannot_be_recomputed_raises(client, lose_holders, monkeypatch):
    client.wait_for_workers(2, timeout=20)
    parts = client.scatter(np.split(X, 4), hash=False)
    lazy = da.concatenate([da.from_delayed(part, (N // 4, 4, 3), float) for part in parts])
    lose_workers(lose_holders, monkeypatch, parts[0])
    with pytest.raises(RuntimeError, match="cannot recompute"):
        precise().fit(lazy, Y)
