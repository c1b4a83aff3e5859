"""The sums of products in a prediction, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat import reference
from csmat._kernels.products import add_products, neighbour_sums


@pytest.mark.parametrize("width", [1, 37, 2048, 2049, 5000])
@pytest.mark.parametrize("n_classes", [1, 2, 4, 7])
def test_products_match_the_reference_and_are_the_same_in_any_batch(n_classes, width):
    rng = np.random.default_rng(width)
    features, weights = (rng.standard_normal((n, width), np.float32) for n in (5, n_classes))
    start = rng.normal(size=(5, n_classes))
    scores, alone = start.copy(), start[3:4].copy()
    add_products(features, weights, scores)
    add_products(features[3:4].copy(), weights, alone)
    assert_allclose(scores, reference.add_products(features, weights, start), atol=1e-3)
    assert_array_equal(alone[0], scores[3])


@pytest.mark.parametrize(
    ("weights", "scores"), [((3, 8), (2, 3)), ((3, 9), (1, 3)), ((3, 9), (2, 2))]
)
def test_products_refuse_arrays_that_do_not_fit(weights, scores):
    with pytest.raises(ValueError, match="do not match"):
        add_products(np.ones((2, 9), np.float32), np.ones(weights, np.float32), np.zeros(scores))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 17), (9, 130)])
def test_neighbour_sums_match_the_reference(shape, dtype):
    lines = np.random.default_rng(0).uniform(0, 255, (4, *shape)).astype(dtype)
    assert_allclose(neighbour_sums(lines), reference.neighbour_sums(lines), 1e-9, 1e-9)


def test_constant_lines_sum_to_exactly_zero():
    assert not neighbour_sums(np.full((2, 3, 7), 1e9 + 0.1)).any()


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_neighbour_sums_refuse_empty_samples(shape):
    with pytest.raises(ValueError, match="no values"):
        neighbour_sums(np.zeros((2, *shape)))
