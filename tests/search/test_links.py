"""Which samples are kept in one fold without the user saying so."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from csmat._data.schema import Schema
from csmat._data.sources import ArraySource
from csmat._runtime.threads import Workers
from csmat._search.links import related


def groups(X, y, n_jobs=1, rows=None):
    schema, raws = Schema.learn(X, None, None, np.random.default_rng(0), False)
    rows = np.arange(len(y)) if rows is None else rows
    with Workers(n_jobs) as workers:
        sources = [ArraySource(raw) for raw in raws]
        return related(schema.parts, sources, rows, np.asarray(y, np.intp)[rows], workers)


def same_partition(found, expected):
    return len(set(zip(found, expected))) == len(set(found)) == len(set(expected))


def recordings(count, channels=2, length=256, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, channels, length))
    return lfilter([1], [1, -0.9], noise)


def windows(series, width=64, step=16):
    """Shuffled windows, with the recording and the start of each."""
    cut = sliding_window_view(series, width, axis=2)[:, :, ::step].swapaxes(1, 2)
    order = np.random.default_rng(0).permutation(cut.shape[0] * cut.shape[1])
    owners, places = np.divmod(order, cut.shape[1])
    return cut[owners, places], owners, places * step


@pytest.mark.parametrize("shape", [(1,), (2,), (30,), (4, 20), (3, 16, 16)])
def test_copies_share_a_group_whatever_their_labels(shape):
    rng = np.random.default_rng(0)
    X, picks = rng.normal(size=(150, *shape)), rng.permutation(400) % 150
    assert groups(X, np.arange(150) % 2) is None
    assert same_partition(groups(X[picks], rng.integers(2, size=400)), picks)


def test_only_the_given_rows_count():
    X = np.random.default_rng(0).normal(size=(40, 3))[np.arange(80) % 40]
    assert groups(X, np.arange(80) % 2, rows=np.arange(20, 60)) is None
    assert same_partition(groups(X, np.arange(80) % 2, rows=np.arange(50)), np.arange(50) % 40)


def test_a_copy_is_equal_in_every_part():
    rng = np.random.default_rng(0)
    beats, ages = rng.normal(size=(30, 2, 9)), rng.normal(size=60)
    picks = np.arange(120) % 60
    frame = pd.DataFrame({"age": ages[picks], "beat": list(beats[picks % 30])})
    assert same_partition(groups(frame, picks % 2), picks)


def test_rows_with_gaps_and_text_are_copies_too():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 3))).add_prefix("x")
    frame["town"], picks = rng.choice(["Ayr", "Rye", None], 100), np.arange(250) % 100
    frame.loc[::4, "x0"] = np.nan
    assert same_partition(groups(frame.iloc[picks], picks % 2), picks)


@pytest.mark.parametrize(("columns", "levels"), [(2, 2), (1, 40), (4, 5), (10, 2)])
def test_natural_repeats_in_a_discrete_table_stand_alone(columns, levels):
    X = np.random.default_rng(0).integers(levels, size=(1000, columns))
    assert groups(X, X.sum(axis=1) % 2) is None


def test_products_that_recur_with_either_label_stand_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 6))[rng.integers(20, size=1000)]
    assert groups(X, rng.integers(2, size=1000)) is None


def test_a_class_of_two_oversampled_rows_keeps_two_groups():
    picks = np.r_[:100, [100, 101] * 50]
    X = np.random.default_rng(0).normal(size=(102, 5))[picks]
    assert same_partition(groups(X, picks >= 100), picks)


def standardised(X):
    return ((X - X.mean(axis=2, keepdims=True)) / X.std(axis=2, keepdims=True)).astype(np.float32)


FORMS = {
    "as cut": lambda X: X,
    "time first": lambda X: X.swapaxes(1, 2),
    "rows of a table": lambda X: X[:, 0],
    "standardised": standardised,
    "quantised": lambda X: np.round(X + 50).astype(np.uint8),
    "with a dead channel": lambda X: X * [[0], [1]],
    "of unequal length": lambda X: [x[:, : 64 - i % 7] for i, x in enumerate(X)],
}


@pytest.mark.parametrize("form", FORMS)
def test_overlapping_windows_share_the_group_of_their_recording(form):
    X, owners, _ = windows(recordings(12))
    assert same_partition(groups(FORMS[form](X), owners % 2), owners)


@pytest.mark.parametrize(("width", "step"), [(32, 16), (64, 48), (128, 96), (500, 375), (20, 1)])
def test_an_overlap_of_a_quarter_or_sixteen_steps_is_enough(width, step):
    X, owners, _ = windows(recordings(10, 1, width + 5 * step), width, step)
    assert same_partition(groups(X, owners % 2), owners)


def test_many_windows_are_grouped_alike_on_any_threads():
    X, owners, _ = windows(recordings(300, 4, 1024), step=32)
    found = groups(X, owners % 3)
    assert same_partition(found, owners)
    assert (groups(X, owners % 3, n_jobs=3) == found).all()


def unrelated(name, rng):
    X = recordings(400, 1, 96)
    if name == "zero padded":
        X *= np.arange(96) < rng.integers(30, 96, (400, 1, 1))
    elif name == "with a shared pulse":
        for x, start in zip(X, rng.integers(60, size=400)):
            x[0, start : start + 30] = np.sin(np.arange(30) ** 2)
    elif name == "three levels":
        X = np.sign(np.round(X / 3))
    elif name == "rare steps":
        X = (rng.normal(size=X.shape) * (rng.random(X.shape) < 0.06)).cumsum(axis=2)
        X += rng.normal(size=(400, 1, 1))
    elif name == "images with blank borders":
        X = np.pad(rng.integers(2, size=(400, 12, 12)), ((0, 0), (8, 8), (8, 8)))
    return X


@pytest.mark.parametrize(
    "name",
    [
        "zero padded",
        "with a shared pulse",
        "three levels",
        "rare steps",
        "images with blank borders",
    ],
)
def test_unrelated_samples_are_not_linked_by_accident(name):
    assert groups(unrelated(name, np.random.default_rng(0)), np.arange(400) % 2) is None


@pytest.mark.parametrize("spell", [100, 2000])
def test_a_lone_recording_is_cut_into_contiguous_blocks_for_each_class(spell):
    X, _, starts = windows(recordings(1, length=4000))
    y = starts // spell % 2
    found = groups(X, y)
    assert np.count_nonzero(np.diff(found[np.argsort(starts)])) + 1 == len(set(found)) <= 10
    assert min(len(set(found[y == k])) for k in (0, 1)) >= 5


def test_only_a_recording_that_holds_most_of_a_class_is_cut():
    X, owners, _ = windows(recordings(6, length=512))
    found = groups(X, owners == 0)
    assert len(set(found[owners == 0])) == 5
    assert same_partition(found[owners > 0], owners[owners > 0])


def test_infinity_in_any_row_is_refused():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[77_777, 1] = np.inf
    with pytest.raises(ValueError, match="infinit"):
        groups(X, np.arange(len(X)) % 2)
