import pytest

from csmat import matrix_shapes


def test_matrix_shapes_lists_every_factorisation_by_rising_rows():
    for d in range(1, 150):
        assert matrix_shapes(d) == [(d1, d // d1) for d1 in range(1, d + 1) if d % d1 == 0]


@pytest.mark.parametrize("d", [0, -4, 2.5, "6"])
def test_matrix_shapes_refuses_what_is_not_a_count(d):
    with pytest.raises(ValueError, match="d must be a whole number"):
        matrix_shapes(d)
