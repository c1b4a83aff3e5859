"""The hashing kernels against their NumPy twins."""

import numpy as np
import pytest

from csmat import reference
from csmat._kernels import links


@pytest.mark.parametrize("size", [1, 8, 13, 200])
def test_fingerprints_match_the_reference_in_every_type(size):
    rows = np.random.default_rng(size).integers(9, size=(9, size), dtype=np.uint8)
    for same in rows, rows.astype(np.float32), np.where(rows, rows, -0.0):
        assert (links.fingerprints(same) == reference.fingerprints(rows)).all()


def test_rows_of_small_whole_numbers_get_distinct_fingerprints():
    rows = np.indices((8,) * 6).reshape(6, -1).T.astype(float, order="C")
    assert len(np.unique(links.fingerprints(rows))) == len(rows)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_bends_match_the_reference(dtype):
    series = np.random.default_rng(0).integers(5, size=(4, 50, 3)).astype(dtype).swapaxes(1, 2)
    assert (links.bends(series) == reference.bends(series)).all()


@pytest.mark.parametrize(("span", "shift"), [(1, 11), (5, 8), (20, 3), (90, 2)])
def test_anchors_match_the_reference(span, shift):
    symbols = np.random.default_rng(span).integers(3, size=(3, 100), dtype=np.uint32)
    lengths = np.array([100, 60, 0], np.int32)
    found = links.anchors(symbols, lengths, np.full(3, span, np.int32), shift, 100)
    for row, length, hashes, places in zip(symbols, lengths, *found):
        own = dict(zip(places[places >= 0].tolist(), hashes.tolist()))
        assert own == reference.anchors(row[:length], span, shift)
