import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from csmat import reference
from csmat._kernels import filters as _filters
from csmat._search.maps import CONTRAST_FLOOR, ImageFilters, TimeFilters


def samples(seed, shortest):
    rng = np.random.default_rng(seed)
    n, d1, d2 = rng.integers(1, 40), *rng.integers(shortest, 40, 2)
    X = rng.normal(size=(n, d1, d2)).astype(np.float32)
    return rng, X, X.reshape(n, -1) / np.float32(np.sqrt(d1 * d2)), np.zeros((d1, d2), np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_time_filters_match_the_reference(seed):
    rng, X, rows, background = samples(seed, 1)
    transposed = bool(seed % 2)
    learnt = TimeFilters.learn(rows, background, transposed, 50, rng)
    series = X.swapaxes(1, 2) if transposed else X
    arrays = learnt.mixes, learnt.taps, learnt.spans
    # A response within rounding of a threshold may fall on either side.
    low = reference.pool_series(series.astype(float), *arrays, learnt.thresholds + 1e-4)
    high = reference.pool_series(series.astype(float), *arrays, learnt.thresholds - 1e-4)
    features = learnt(rows)
    assert ((low - 1e-6 <= features) & (features <= high + 1e-6)).all()
    assert (high - low).mean() < 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_image_filters_match_the_reference(seed):
    rng, X, rows, background = samples(seed, 8)
    learnt = ImageFilters.learn(rows, background, 1, 5 + seed, 1 + seed % 5, rng)
    expected = reference.pool_images(X.astype(float), learnt.filters, learnt.cells, CONTRAST_FLOOR)
    assert_allclose(learnt(rows) ** 2, expected**2, atol=1e-5)


def test_shrinking_averages_blocks_of_pixels():
    rng, X, rows, background = samples(0, 17)
    learnt = ImageFilters.learn(rows, background, 2, 4, 2, rng)
    d1, d2 = X.shape[1] // 2, X.shape[2] // 2
    small = X[:, : 2 * d1, : 2 * d2].reshape(-1, d1, 2, d2, 2).mean(axis=(2, 4), dtype=float)
    expected = reference.pool_images(small, learnt.filters, learnt.cells, CONTRAST_FLOOR)
    assert_allclose(learnt(rows) ** 2, expected**2, atol=1e-5)


@pytest.mark.parametrize("width", [1, 31, 32, 100])
def test_city_block_matches_scipy(width):
    a, b = np.random.default_rng(width).normal(size=(2, 37, width)).astype(np.float32)
    assert_allclose(_filters.city_block(a, b.T.copy()), cdist(a, b, "cityblock"), rtol=1e-5)


def test_kernels_refuse_filters_that_do_not_fit():
    rng, X, rows, background = samples(1, 8)
    time = TimeFilters.learn(rows, background, False, 5, rng)
    with pytest.raises(ValueError, match="beyond"):
        _filters.pool_series(X[:, :, :3], time.mixes, time.taps, time.spans, time.thresholds)
    with pytest.raises(ValueError, match="do not match"):
        _filters.pool_series(X[:, :2], time.mixes, time.taps, time.spans, time.thresholds)
    with pytest.raises(ValueError, match="do not match"):
        _filters.pool_images(X, np.ones((3, 3, 2), np.float32), 100, 0.1)
