"""Who trains and who is scored, and the draw that the race starts on."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tasks import folds_of

from csmat._data import folds as data_folds
from csmat._data.folds import draw
from csmat._search import folds


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n_folds", [2, 3, 5])
def test_each_class_is_dealt_evenly_and_each_sample_is_tested_once(n_folds, rng):
    codes = rng.permutation(np.repeat(np.arange(4), [101, 23, 5, 2]))
    train, test = folds.dealt(codes, None, n_folds, rng)
    assert (test.sum(axis=0) == 1).all()
    assert_array_equal(train, ~test)
    assert np.ptp([np.bincount(codes[mask], minlength=4) for mask in test], axis=0).max() == 1


def test_only_the_single_sample_of_a_class_trains_its_own_fold(rng):
    train, test = folds.dealt(np.repeat([0, 1, 2], [10, 1, 10]), None, 5, rng)
    assert (train & test).any(axis=0).nonzero()[0].tolist() == [10]
    assert train[:, 10].all()


@pytest.mark.parametrize("pure", [False, True])
def test_groups_stay_whole_and_every_fold_trains_on_every_class(pure, rng):
    groups = rng.permutation(200) % 11
    codes = groups % 3 if pure else rng.integers(3, size=200)
    train, test = folds.dealt(codes, groups, 5, rng)
    assert (test.sum(axis=0) == 1).all()
    assert not any(set(groups[a]) & set(groups[b]) for a, b in zip(train, test))
    assert all(set(codes[mask]) == {0, 1, 2} for mask in train)


def test_links_join_groups_unless_one_would_swallow_the_rest():
    groups, links = np.arange(40) // 2, np.arange(40)
    links[2] = 1
    assert_array_equal(folds.merged(groups, links), np.maximum(groups - 1, 0))
    assert_array_equal(folds.merged(groups, (np.arange(40) + 1) // 2), groups)


def test_linked_samples_never_straddle_a_splitters_fold(rng):
    given, links = folds_of(np.arange(60) % 2), rng.integers(20, size=60)
    train, test = folds.keeping_whole((given.train, given.test), links)
    assert (test.sum(axis=0) == 1).all()
    assert not any(set(links[a]) & set(links[b]) for a, b in zip(train, test))


def test_folds_that_cannot_train_or_score_are_dropped():
    given = folds_of(np.arange(60) % 3, n_folds=4)
    given.train[0] &= given.codes == 0
    given.test[2] = False
    assert_array_equal(folds.usable(given).test, given.test[[1, 3]])


def test_every_fit_has_the_same_total_weight(rng):
    given = folds_of(np.arange(50) % 3, rng.exponential(size=50))
    assert_allclose(given.class_masses.sum(axis=1), 50)
    assert not given.fit_weights(1)[given.test[1]].any()


def test_only_large_classes_are_thinned_for_scoring(monkeypatch):
    monkeypatch.setattr(data_folds, "SCORED_ROWS", 600)
    given = folds_of(np.repeat([0, 1], [5000, 90]))
    large, small = np.bincount(given.codes[given.scored.any(axis=0)])
    assert (150 <= large <= 300, small) == (True, 90)


def test_the_tilt_lifts_rare_classes_and_its_factors_undo_it(rng):
    given = folds_of(np.repeat([0, 1, 2], [5000, 500, 5]), rng.uniform(1, 2, 5505))
    tilted, tilts = folds.tilted(given)
    assert (np.diff(tilts) > 0).all()
    ratios = tilted.weights / tilts[given.codes] / given.weights
    assert_allclose(ratios, ratios[0])


def test_only_weights_that_are_negligible_in_their_own_class_become_zero():
    codes = np.repeat([0, 1, 2], [100, 100, 100_000])
    weights = np.concatenate((np.resize([1, 1e-9], 100), np.full(100, 1e-4), np.ones(100_000)))
    weights[-1] = 1e5  # each of the others is light beside it, but together they match it
    kept = np.bincount(codes, folds.without_negligible(weights, codes) > 0)
    assert kept[:2].tolist() == [50, 100]
    assert kept[2] > 99_000


def test_a_draw_keeps_rare_classes_whole_and_restores_the_frequencies(rng):
    codes = rng.permutation(np.repeat([0, 1, 2], [20_000, 5_000, 7]))
    given = folds_of(codes, rng.uniform(0.5, 2, len(codes)))
    few, positions = folds.drawn(given, 600, rng)
    assert 590 <= len(few) <= 610
    assert np.sum(few.codes == 2) == 7
    assert_allclose(few.class_masses[-1] / len(few), given.class_masses[-1] / len(given))
    assert_array_equal(few.codes, codes[positions])
    assert_array_equal(few.test, given.test[:, positions])


def test_a_draw_follows_the_weights(rng):
    heavy = np.arange(20_000) < 200
    few, positions = folds.drawn(
        folds_of(np.arange(20_000) % 2, np.where(heavy, 99.0, 1)), 600, rng
    )
    assert heavy[positions].sum() == 200
    assert np.average(heavy[positions], weights=few.weights) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("held_out", [10, 60, 150])
def test_a_draw_keeps_a_small_holdout(held_out, rng):
    test = np.arange(20_000)[None] >= 20_000 - held_out
    few, _ = folds.drawn(replace(folds_of(np.arange(20_000) % 2), train=~test, test=test), 600, rng)
    assert few.test.sum() == held_out
    assert few.train.sum() > 400


def test_drawn_weights_stand_for_all_rows_without_bias(rng):
    weights, totals = rng.lognormal(0, 1.5, 40), np.zeros(40)
    for _ in range(1500):
        drawn, own = draw(weights, 20, rng)
        assert abs(len(drawn) - 20) <= 1
        totals[drawn] += own
    assert_allclose(totals / 1500, weights, atol=0.1)
