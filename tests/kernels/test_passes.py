"""The passes over samples, against NumPy, at sizes around their tiles and blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from csmat._kernels.passes import Reader, first_highest

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: X.repeat(3, axis=0)[::3],
    "unaligned": lambda X: np.frombuffer(b"!" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}
SHAPES = [(1, 1, 1), (1, 20, 1), (701, 1, 1), (701, 20, 1), (35, 4, 5), (203, 7, 9)]


@pytest.fixture(params=LAYOUTS)
def cases(request):
    """Samples of every type and shape in one layout, each with its flat float64 copy."""
    rng = np.random.default_rng(0)
    arrays = (rng.integers(256, size=shape).astype(code) for shape in SHAPES for code in "Bfd")
    return [(LAYOUTS[request.param](X), X.reshape(len(X), -1).astype(float)) for X in arrays]


@pytest.mark.parametrize("n_scores", [1, 4, 31])
def test_scores_are_the_products_with_the_weights(cases, n_scores):
    rng = np.random.default_rng(1)
    for samples, flat in cases:
        weights, intercepts = rng.normal(size=(n_scores, flat.shape[1])), rng.normal(size=n_scores)
        out = np.empty((len(flat), n_scores))
        assert Reader(samples).scores(weights, intercepts, out)
        assert_allclose(out, flat @ weights.T + intercepts, atol=1e-9)


def test_moments_are_the_weighted_sums_about_the_centre(cases):
    for samples, flat in cases:
        weights, centred = np.linspace(0.5, 2, len(flat)), flat - flat[0]
        expected = [weights @ centred, weights @ centred**2]
        assert_allclose(Reader(samples, flat[0]).moments(weights), expected, atol=1e-7)


def test_the_first_of_equal_scores_is_the_highest():
    scores = np.random.default_rng(0).integers(3, size=(200, 5)).astype(float)
    assert_array_equal(first_highest(scores), scores.argmax(axis=1))
