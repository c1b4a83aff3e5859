import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat._solvers.cholesky import factor_with_ridge


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ridge", [0.5, 0.0, 1e-30, np.arange(30.0), 1e-30 * np.arange(30.0)])
def test_the_factor_is_that_of_the_ridge_returned(dtype, ridge):
    rows = np.random.default_rng(0).normal(size=(5, 30)).astype(dtype)
    gram = rows.T @ rows
    factor, used = factor_with_ridge(gram, ridge)
    root = np.triu(factor)
    assert factor.dtype == dtype
    assert_array_equal(gram, rows.T @ rows)
    assert_allclose(root.T @ root, gram + np.eye(30) * used, atol=500 * np.finfo(dtype).eps)
    if np.max(ridge) > 0.1:
        assert_array_equal(used, ridge)
    else:
        assert np.max(ridge) < np.max(used) < 1e4 * np.finfo(dtype).eps


def test_a_matrix_that_no_ridge_can_mend_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        factor_with_ridge(np.zeros((2, 2)), np.array([1.0, 0.0]))
