"""The one file that knows LightGBM: it grows trees on bins, and hands them over as arrays."""

import re
from typing import Any

import numpy as np

from .._data.ranges import POOLED
from .._runtime.threads import Workers
from .binning import GAP, MOST_BINS
from .forest import Trees, places_in_tree

FIXED = {
    "num_threads": 1,
    "verbosity": -1,
    "deterministic": True,
    "force_row_wise": True,
    "metric": "none",
    "min_data_in_leaf": POOLED,
    "max_delta_step": 5.0,  # Newton's step is huge for a class that is nearly absent
    "max_bin": MOST_BINS + 1,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 50_000,  # it only has to meet the bins that are already there
    "feature_pre_filter": False,
    "enable_bundle": False,
}
GAPS_GO_LEFT = 2  # a bit of `decision_type`


class Booster:
    """Gradient boosting of the log loss, starting from the logits `intercepts`."""

    def __init__(
        self,
        bins: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        intercepts: np.ndarray,
        settings: dict[str, Any],
    ) -> None:
        try:
            import lightgbm
        except OSError as error:
            raise ImportError(
                "Training trees needs LightGBM, which could not load its library. Install the "
                "OpenMP runtime: libgomp1 on Debian and Ubuntu, or libomp on macOS."
            ) from error

        if len(intercepts) == 2:
            objective: dict[str, Any] = {"objective": "binary"}
            self.classes, start = np.array([1]), np.diff(intercepts)
        else:
            objective = {"objective": "multiclass", "num_class": len(intercepts)}
            self.classes, start = np.arange(len(intercepts)), intercepts
        table = bins.astype(np.float32)
        table[bins == GAP] = np.nan
        params = FIXED | objective | settings
        data = lightgbm.Dataset(
            table.T, codes, weight=weights, init_score=start.repeat(len(codes)), params=params
        )
        self.model, self.seed = lightgbm.Booster(params, data), settings.get("seed", 0)
        self.idle = not any(data.feature_num_bin(feature) for feature in range(len(bins)))

    def grow(self, rounds: int, settings: dict[str, Any], workers: Workers) -> Trees:
        """The trees of some more rounds."""
        if self.idle:  # every feature is constant, which LightGBM takes for an error
            return _read("", self.classes)
        done = self.model.current_iteration()
        # LightGBM keeps its verbosity per thread, and a reset restarts its random thresholds.
        again = {"verbosity": -1, "num_threads": 1, "extra_seed": self.seed + done * 1009}
        self.model.reset_parameter(again | settings)
        for _ in range(rounds):
            workers.poll()
            self.model.update()
        return _read(self.model.model_to_string(start_iteration=done), self.classes)


def _read(text: str, classes: np.ndarray) -> Trees:
    """Trees from LightGBM's text format, in which they take turns among `classes`."""

    def field(name: str, dtype: type = int) -> np.ndarray:
        return np.fromstring(" ".join(re.findall(f"\n{name}=(.+)", text)), dtype, sep=" ")

    sizes = field("num_leaves") - 1
    firsts = np.arange(sizes.sum()) - places_in_tree(sizes)
    # A split leaves its left child the number of the leaf that it splits. Leaf l is written ~l.
    lefts = field("left_child")
    parents = lefts.copy()
    while (inner := parents >= 0).any():
        parents[inner] = lefts[firsts[inner] + parents[inner]]
    shifts = field("decision_type") & GAPS_GO_LEFT > 0
    limits = field("threshold", float).clip(0, GAP - 1).astype(int) + shifts
    # LightGBM only estimates a leaf's count when it splits, so a few come out too small.
    leaves = field("leaf_value", float) * (field("leaf_count") >= POOLED)
    split = sizes > 0
    return Trees(
        sizes[split].astype(np.uint8),
        np.resize(classes, len(sizes))[split].astype(np.int32),
        field("split_feature").astype(np.int32),
        np.column_stack((~parents, shifts, limits)).astype(np.uint8),
        leaves[split.repeat(sizes + 1)].astype(np.float32),
    )
