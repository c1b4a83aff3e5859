"""How trees are grown, and how many rows, rounds and leaves a task can afford."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .base import Task

TREE_COLUMNS = 6, 100  # that one tree may split: with fewer, it would miss interactions
FEWEST_DRAWN = 2_000  # rows, however wide the table

# The work of a round is rows * (columns + ROW_WORK) * trees, over all fits.
ROW_WORK = 10  # gradients and partitions cost as much as this many columns
ROUND_WORK = 24e6  # which bounds the draw of rows, and so the memory
TOTAL_WORK = 3.5e9  # about LightGBM's default fit on a million rows of 30 columns
MOST_ROUNDS = 200
FEWEST_ROUNDS = 4
TREES = 300, 2_000  # a fit may have one tree per sample, within these bounds
TRIAL_ROUNDS, TRIAL_TREES = 24, 100  # on the race's draw, which only asks how trees compare
TRIAL_ROWS = 5_000
HIGHEST_RATE = 0.4  # Newton steps overshoot beyond it
LEAF_ROWS = 10_000  # above this, leaves grow in number with the root of the rows
MOST_LEAVES = 64
RATE_POWER = 0.3  # with a tenth of the rounds, steps are twice as long
LATE_LEAVES, LATE_POWER = 6, 1.5  # how far, and how late, trees gain leaves: see `stages`
FIRST_STAGE = 8  # rounds; later stages add half of what has been grown


@dataclass(frozen=True, eq=False)
class Style:
    """Two styles err differently, so their blend beats either."""

    splits: str
    leaves: int
    rate: float
    share: float  # of the features, that one tree may split
    settings: dict[str, Any]

    def for_features(self, count: int) -> dict[str, Any]:
        seen = min(max(self.share * count, TREE_COLUMNS[0]), TREE_COLUMNS[1], count)
        return self.settings | {"feature_fraction": seen / count}


BEST = Style("best", 8, 0.22, 0.6, {"lambda_l2": 0.2})
# Random thresholds (Geurts et al. 2006) smooth the boundary, which matters with few samples.
RANDOM = Style("random", 20, 0.3, 1.0, {"extra_trees": True, "lambda_l2": 3, "max_bin": 64})


class Stage(NamedTuple):
    rounds: int
    settings: dict[str, Any]


@dataclass(frozen=True)
class Budget:
    """For each fit."""

    rows: int
    rounds: int

    @classmethod
    def of(cls, task: Task, n_fits: int) -> "Budget":
        n, n_classes, (width,) = len(task.folds), task.folds.n_classes, task.part.shape
        per_round = 1 if n_classes == 2 else n_classes
        row_work = (min(width, TREE_COLUMNS[1]) + ROW_WORK) * per_round * n_fits
        # Many classes pay for their trees half in rows and half in rounds.
        rows = min(ROUND_WORK / row_work * per_round**0.5, ROUND_WORK / width / n_fits)
        rows = min(max(rows, FEWEST_DRAWN), n)
        if n < min(task.options.n_samples / 2, TRIAL_ROWS):
            rounds = min(TRIAL_ROUNDS, TRIAL_TREES / per_round)
        else:
            rounds = min(MOST_ROUNDS, np.clip(n, *TREES) / per_round, TOTAL_WORK / rows / row_work)
        return cls(int(rows), max(int(rounds), FEWEST_ROUNDS))

    def stages(self, style: Style) -> list[Stage]:
        """Fewer rounds take longer steps, and late rounds have more leaves.

        A loss that still falls late in the budget has finer structure to find.
        """
        rate = min(style.rate * (MOST_ROUNDS / self.rounds) ** RATE_POWER, HIGHEST_RATE)
        leaves = style.leaves * max(self.rows / LEAF_ROWS, 1) ** 0.5
        stages, done = [], 0
        while done < self.rounds:
            growth = 1 + LATE_LEAVES * (done / self.rounds) ** LATE_POWER
            grown = min(int(leaves * growth), MOST_LEAVES)
            length = max(done // 2, FIRST_STAGE)
            if done + 1.5 * length > self.rounds:
                length = self.rounds - done
            stages.append(Stage(length, {"learning_rate": rate, "num_leaves": grown}))
            done += length
        return stages
