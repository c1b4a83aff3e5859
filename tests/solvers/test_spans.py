import numpy as np
import pytest
from numpy.testing import assert_allclose

from csmat._solvers.spans import GramSpan, span_of


def with_rows(vectors, rows, values):
    vectors[rows] = values
    return vectors


FORMS = {
    "plain": (lambda V: V, True),
    "centred": (lambda V: V - V.mean(axis=0), True),
    "repeated": (lambda V: with_rows(V, [1, 2], V[0]), True),
    "one-zero": (lambda V: with_rows(V, 3, 0), True),
    "rows-in-mixed-units": (lambda V: V * np.resize([1, 1e-6], (len(V), 1)), True),
    "one-huge-feature": (lambda V: V * np.r_[1e6, np.ones(V.shape[1] - 1)], False),
    "all-zero": (lambda V: 0 * V, False),
}


@pytest.mark.parametrize(("form", "by_gram"), FORMS.values(), ids=FORMS)
def test_a_ridge_solved_in_the_span_is_that_of_the_vectors(form, by_gram):
    rng = np.random.default_rng(0)
    vectors, targets = form(rng.normal(size=(60, 400))), rng.normal(size=60)

    def ridge(rows):
        stacked = np.vstack((rows, np.eye(rows.shape[1])))
        return np.linalg.lstsq(stacked, np.r_[targets, np.zeros(rows.shape[1])], rcond=None)[0]

    span = span_of(vectors[None], None, lambda: None)
    assert isinstance(span, GramSpan) == by_gram
    weights = ridge(vectors)
    assert_allclose(span.expand(ridge(span.coordinates[0])[None, None])[0, 0], weights, atol=1e-9)
    assert_allclose(
        span.coordinates[0] @ span.reduce(weights[None, None])[0, 0], vectors @ weights, atol=1e-8
    )
