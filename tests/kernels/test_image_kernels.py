"""The image filters and their grids, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from csmat import reference
from csmat._kernels.images import describe_cells, pool_images


def edges(positions, rng):
    inner = rng.permutation(np.arange(1, positions))[: rng.integers(6)]
    return np.sort([0, *inner, positions]).astype(np.intc)


def image_problem(rows, columns, side, channels):
    rng = np.random.default_rng([rows, columns, side, channels])
    return {
        "images": rng.normal(2, 1, (3, channels, rows, columns)).astype(np.float32),
        "filters": rng.normal(size=(channels, side, side, rng.integers(1, 40))).astype(np.float32),
        "row_edges": edges(rows - side + 1, rng),
        "column_edges": edges(columns - side + 1, rng),
        "floor": rng.choice([0.001, 0.1]),
        "threshold": rng.choice([0, 0.5]),
    }


@pytest.mark.parametrize("size", [(5, 5), (8, 9), (31, 17), (5, 300), (130, 6)])
@pytest.mark.parametrize(("side", "channels"), [(3, 1), (5, 1), (5, 3), (1, 4), (2, 2)])
def test_image_filters_match_the_reference(size, side, channels):
    problem = image_problem(*size, side, channels)
    expected = reference.pool_images(**problem | {"images": problem["images"].astype(float)})
    assert_allclose(pool_images(**problem), expected, 1e-4, 1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"images": np.zeros((2, 2, 10, 12), np.float32)},
        {"images": np.zeros((2, 3, 9, 12), np.float32)},
        {"images": np.zeros((2, 3, 10, 2), np.float32)},
        {"filters": np.zeros((3, 3, 2, 4), np.float32)},
        {"filters": np.zeros((3, 3, 3, 0), np.float32)},
        *({"row_edges": np.intc(bad)} for bad in ([], [0], [1, 8], [0, 9], [0, 9, 8])),
        *({"column_edges": np.intc(bad)} for bad in ([0, 4, 4, 10], [0, -1, 10], [0, 8])),
    ],
)
def test_image_filters_refuse_arrays_that_do_not_fit(change):
    with pytest.raises(ValueError, match="do not match"):
        pool_images(**image_problem(10, 12, 3, 3) | change)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("fine", "cells", "pairs"), [(1, 1, 1), (6, 6, 3), (6, 3, 32), (6, 2, 5), (6, 1, 9), (5, 5, 2)]
)
def test_cells_match_the_reference(fine, cells, pairs, mirrored):
    means = np.random.default_rng(pairs).exponential(size=(3, fine, fine, 4 * pairs))
    means[0, 0] = 0
    found = describe_cells(means.astype(np.float32), cells, mirrored, 0.02)
    assert_allclose(found, reference.describe_cells(means, cells, mirrored, 0.02), 1e-5)


def test_mirrored_cells_cannot_tell_an_image_from_its_mirror_image():
    problem = image_problem(14, 14, 3, 3)
    filters, grid = problem["filters"], np.arange(0, 13, 2, dtype=np.intc)
    pairs = np.concatenate((filters, filters[:, :, ::-1]), axis=3)
    images = np.stack((problem["images"][0], problem["images"][0, :, :, ::-1]))
    means = pool_images(images, pairs, grid, grid, 0.01, 0.5)
    assert_allclose(*describe_cells(means, 3, True, 0.02), atol=1e-5)
    assert not np.allclose(*describe_cells(means, 3, False, 0.02), atol=0.1)


@pytest.mark.parametrize(
    ("shape", "cells"),
    [
        ((6, 6, 8), 0),
        ((6, 6, 8), 4),
        ((6, 6, 8), 12),
        ((6, 3, 8), 3),
        ((6, 6, 6), 3),
        ((0, 0, 8), 1),
    ],
)
def test_cells_refuse_a_grid_that_does_not_fit(shape, cells):
    with pytest.raises(ValueError, match="does not match"):
        describe_cells(np.ones((2, *shape), np.float32), cells, True, 0.02)
