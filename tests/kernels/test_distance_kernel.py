import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from csmat import reference
from csmat._kernels.distances import city_block


@pytest.mark.parametrize("width", [1, 31, 32, 33, 100])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (5, 37), (19, 8)])
def test_city_block_matches_the_reference_and_scipy(n, m, width):
    rng = np.random.default_rng(width)
    rows, columns = (rng.standard_normal(size, np.float32) for size in ((n, width), (width, m)))
    found = city_block(rows, columns)
    assert_allclose(found, reference.city_block(rows, columns), 1e-5)
    assert_allclose(found, cdist(rows, columns.T, "cityblock"), 1e-5)


@pytest.mark.parametrize("shape", [(3, 5), (5, 5), (4, 0)])
def test_city_block_refuses_points_that_do_not_fit(shape):
    with pytest.raises(ValueError, match="do not match"):
        city_block(np.zeros((2, 4), np.float32), np.zeros(shape, np.float32))
