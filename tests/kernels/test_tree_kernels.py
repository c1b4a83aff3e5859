"""The tree kernels against their NumPy twins."""

import numpy as np
import pytest

from csmat import reference
from csmat._kernels import trees
from csmat._kinds.forest import places_in_tree


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 7, 253])
def test_binning_matches_the_reference(dtype, width):
    rng = np.random.default_rng(width)
    table = rng.integers(-40, 40, (5, 600)).astype(dtype).T[::2]
    edges = np.sort(rng.integers(-40, 40, (3, width))).astype(float)
    columns, bins = np.array([4, 0, 2], np.int32), np.empty((3, 300), np.uint8)
    trees.bin_columns(table, columns, edges, bins)
    assert (bins == reference.bin_columns(table, columns, edges)).all()


@pytest.mark.parametrize("n", [0, 1, 5, 6, 259, 700])
def test_adding_trees_matches_the_reference(n):
    rng = np.random.default_rng(n)
    sizes = np.array([3, 0, 255, 1, 40], np.uint8)
    places = places_in_tree(sizes)
    rules = np.c_[rng.integers(places + 1), rng.integers((2, 256), size=(len(places), 2))]
    forest = (
        sizes,
        rng.integers(3, size=5, dtype=np.int32),
        rng.integers(4, size=len(places), dtype=np.int32),
        rules.astype(np.uint8),
        rng.normal(size=len(places) + 5).astype(np.float32),
    )
    bins, scores = rng.integers(256, size=(4, n), dtype=np.uint8), rng.normal(size=(3, n))
    expected = reference.add_trees(bins, *forest, scores)
    trees.add_trees(bins, *forest, scores)
    assert (scores == expected).all()
