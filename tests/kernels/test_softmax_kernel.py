import numpy as np
import pytest
from numpy.testing import assert_allclose

from csmat import reference
from csmat._kernels.softmax import log_normalisers


def problem(count, n_classes, m):
    """Terms, factors, offsets and weights. Some classes are barred for some samples."""
    rng = np.random.default_rng([count, n_classes, m])
    offsets = rng.normal(size=(n_classes, m))
    offsets[1:][rng.random((n_classes - 1, m)) < 0.1] = -1e4
    terms = rng.standard_normal((count, n_classes, m), np.float32)
    return [terms, rng.normal(size=count), offsets, rng.uniform(0, 2, m)]


@pytest.mark.parametrize("m", [1, 7, 255, 256, 257, 700])
@pytest.mark.parametrize(("count", "n_classes", "size"), [(1, 2, 1), (4, 3, 1), (3, 11, 300)])
def test_log_normalisers_match_the_reference(count, n_classes, size, m):
    arrays, proba = problem(count, n_classes, m), np.empty((n_classes, m))
    arrays[1] *= size
    found = *log_normalisers(*arrays, proba), proba
    for actual, expected in zip(found, reference.log_normalisers(*arrays), strict=True):
        assert_allclose(actual, expected, 1e-7, 1e-8)


def test_the_derivatives_are_those_of_the_value():
    terms, factors, *rest = problem(3, 4, 50)

    def at(factors):
        return log_normalisers(terms, factors, *rest, np.empty((4, 50)))

    _, gradient, hessian = at(factors)
    for axis, step in enumerate(1e-5 * np.eye(3)):
        above, below = at(factors + step), at(factors - step)
        assert_allclose((above[0] - below[0]) / 2e-5, gradient[axis], 1e-5)
        assert_allclose((above[1] - below[1]) / 2e-5, hessian[axis], 1e-5)


@pytest.mark.parametrize("at", range(5))
def test_log_normalisers_refuse_an_array_that_is_short_on_any_axis(at):
    arrays = [*problem(3, 4, 9), np.empty((4, 9))]
    for axis in range(arrays[at].ndim):
        with pytest.raises(ValueError, match="do not match"):
            log_normalisers(*arrays[:at], np.delete(arrays[at], 0, axis).copy(), *arrays[at + 1 :])
