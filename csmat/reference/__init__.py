"""The algorithms in plain NumPy, written to be read beside docs/method.md.

They share no code with the kernels, check nothing and are slow. Samples ``A`` are (n, d1, d2),
labels ``y`` are 0 to K - 1, and ``s`` are the sample weights.
"""

from ._common import Model, standardise
from ._features import (
    city_block,
    describe_cells,
    interval_forms,
    interval_quantiles,
    pool_images,
    pool_series,
    rank_features,
)
from ._hinge import pair_weights, smoother, squared_hinge, unit_norm
from ._ho_kashyap import class_weights, cs_mc_mat_mhks, mat_mhks, mhks, vote
from ._samples import anchors, bends, fingerprints, neighbour_sums, out_of_bounds
from ._scores import add_products, add_trees, bin_columns, log_normalisers

__all__ = [
    "Model",
    "add_products",
    "add_trees",
    "anchors",
    "bends",
    "bin_columns",
    "city_block",
    "class_weights",
    "cs_mc_mat_mhks",
    "describe_cells",
    "fingerprints",
    "interval_forms",
    "interval_quantiles",
    "log_normalisers",
    "mat_mhks",
    "mhks",
    "neighbour_sums",
    "out_of_bounds",
    "pair_weights",
    "pool_images",
    "pool_series",
    "rank_features",
    "smoother",
    "squared_hinge",
    "standardise",
    "unit_norm",
    "vote",
]
