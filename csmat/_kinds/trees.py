"""Boosted trees for tables. The folds grow in step, stop together, and are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._data.folds import Folds
from .._data.parts import Part
from .._data.ranges import POOLED
from .._data.samples import slices
from .base import Candidate, Kind, Options, Task, Trial
from .binning import Cuts, encode, label_targets, levels
from .booster import Booster
from .forest import Forest, Trees

MOST_FITS = 10  # more folds are trained in bundles, where they overlap enough
LEAST_OVERLAP = 0.75  # of a fold's training samples, that its bundle must keep
LIGHT = 0.01  # of a typical weight: lighter rows are thinned even in a small table
EDGE_CELLS = 1_500_000  # values from which the bins are learnt
FEWEST_DRAWN = 2_000  # rows, however wide the table
MOST_FEATURES = 200  # of a wider table, each fit keeps those that say most on their own
TREE_COLUMNS = 100  # one tree looks at no more

# The work of a round is rows * (columns + ROW_WORK) * trees, over all fits.
ROW_WORK = 10  # gradients and partitions cost as much as this many columns
ROUND_WORK = 24e6  # which bounds the draw of rows, and so the memory
TOTAL_WORK = 3.5e9  # about LightGBM's default fit on a million rows of 30 columns
MOST_ROUNDS = 300
FEWEST_ROUNDS = 4
TRIAL_ROUNDS = 50  # on the race's draw, which only asks whether trees are of use
TREES = 300, 2_000  # a fit may have one tree per sample, within these bounds
HIGHEST_RATE = 0.4  # Newton steps overshoot beyond it
LEAF_ROWS = 10_000  # above this, leaves grow in number with the root of the rows
MOST_LEAVES = 64
FIRST_STAGE = 8  # rounds; later stages add half of what has been grown
PATIENCE = 2  # stages without progress
LEAST_PROGRESS = 0.004  # of the loss, in those stages


@dataclass(frozen=True)
class Style:
    """How trees are grown. Two styles err differently, so their blend beats either."""

    splits: str
    leaves: int
    rate: float
    bins: int
    settings: dict[str, Any]
    most_cells: float = np.inf


STYLES = [
    Style("best", 8, 0.15, 128, {"feature_fraction_bynode": 0.5, "min_data_in_leaf": 2 * POOLED}),
    # Random thresholds (Geurts et al. 2006) smooth the boundary, which matters with few samples.
    Style(
        "random",
        20,
        0.2,
        64,
        {"extra_trees": True, "min_data_in_leaf": POOLED, "lambda_l2": 3},
        300_000,
    ),
]


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    if part.form != "table":
        return []
    styles = [style for style in STYLES if options.n_samples * part.shape[0] <= style.most_cells]
    return [partial(Boosting, style, int(rng.integers(2**31))) for style in styles]


@dataclass(frozen=True)
class Plan:
    """What each fit may spend: rows, and stages of some rounds under some settings."""

    rows: int
    stages: list[tuple[int, dict[str, Any]]]

    @classmethod
    def of(cls, style: Style, task: Task, n_fits: int) -> "Plan":
        n, n_classes = len(task.folds), task.folds.n_classes
        per_round = 1 if n_classes == 2 else n_classes
        row_work = (min(task.part.shape[0], TREE_COLUMNS) + ROW_WORK) * per_round * n_fits
        widest = ROUND_WORK / task.part.shape[0] / n_fits
        rows = int(max(min(ROUND_WORK / row_work * per_round**0.5, widest), FEWEST_DRAWN))
        trial = n <= FEWEST_DRAWN < task.options.n_samples
        most = min(
            TRIAL_ROUNDS if trial else MOST_ROUNDS,
            (TREES[0] if trial else np.clip(n, *TREES)) / per_round,
            TOTAL_WORK / (min(rows, n) * row_work),
        )
        rounds = max(int(most), FEWEST_ROUNDS)
        rate = min(style.rate * (MOST_ROUNDS / rounds) ** 0.3, HIGHEST_RATE)
        leaves = style.leaves * max(min(rows, n) / LEAF_ROWS, 1) ** 0.5
        stages, done = [], 0
        while done < rounds:
            # A loss that still falls late in the budget has finer structure to find.
            grown = min(int(leaves * (1 + 6 * (done / rounds) ** 1.5)), MOST_LEAVES)
            length = min(max(done // 2, FIRST_STAGE), rounds - done)
            stages.append((length, {"learning_rate": rate, "num_leaves": grown}))
            done += length
        return cls(rows, stages)


def _bundles(folds: Folds) -> list[tuple[np.ndarray, np.ndarray]]:
    """The fits to train: each a training mask, and the folds that it serves."""
    numbers = np.arange(len(folds.train))
    if len(numbers) > MOST_FITS:
        for count in MOST_FITS // 2, MOST_FITS:
            shared = [np.logical_and.reduce(folds.train[first::count]) for first in range(count)]
            if min(map(np.sum, shared)) >= LEAST_OVERLAP * folds.train.sum(axis=1).min():
                return [(mask, numbers[first::count]) for first, mask in enumerate(shared)]
    return [(mask, numbers[fold : fold + 1]) for fold, mask in enumerate(folds.train)]


def _draw(
    weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of up to about `size` rows, drawn by weight, and new weights of mean one."""
    scale = weights.sum() / (LIGHT * (weights @ weights))
    if np.minimum(scale * weights, 1).sum() > size:
        scale = size / weights.sum()
        for _ in range(4):  # heavy rows are drawn only once, which leaves room for more
            scale *= size / np.minimum(scale * weights, 1).sum()
    chances = np.minimum(scale * weights, 1)
    drawn = np.flatnonzero(rng.random(len(weights)) < chances)
    weights = weights[drawn] / chances[drawn]
    return drawn, weights / weights.mean()


def _telling(bins: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The features whose level or spread differs most between the classes, or all of a few."""
    if len(bins) <= MOST_FEATURES:
        return np.arange(len(bins))
    shares = weights / weights.sum()
    scaled = shares / np.sqrt(np.bincount(codes, shares)[codes])
    by_class = csr_array((scaled, (codes, np.arange(len(codes)))))
    explained = np.zeros(len(bins))
    for block in slices(len(bins), len(codes)):
        centred = bins[block] - (bins[block] @ shares)[:, None]
        for term in centred, abs(centred) - (abs(centred) @ shares)[:, None]:
            explained[block] += ((by_class @ term.T) ** 2).sum(axis=0) / (term**2 @ shares + 1e-9)
    return np.sort(np.argsort(-explained, kind="stable")[:MOST_FEATURES])


class Boosting:
    """A run of one style."""

    def __init__(self, style: Style, seed: int, task: Task) -> None:
        self.style, self.seed, self.task = style, seed, task
        folds, rng = task.folds, np.random.default_rng(seed)
        self.bundles = _bundles(folds)
        self.plan = Plan.of(style, task, len(self.bundles))
        typical, _ = _draw(folds.weights, max(EDGE_CELLS // task.part.shape[0], FEWEST_DRAWN), rng)
        self.cuts = Cuts.learn(task.part, task.read(typical), style.bins)
        self.intercepts = np.log(folds.class_masses[-1] / len(folds))
        self.targets = label_targets(folds.n_classes, rng)
        self.trials = [self._validate()]

    def _validate(self) -> Trial:
        """Grow all fits by stages while the loss of their held-out scores together falls."""
        task = self.task
        owners, positions = task.folds.scored.nonzero()
        slots = [np.flatnonzero(np.isin(owners, served)) for _, served in self.bundles]
        slots = [slot[np.argsort(positions[slot], kind="stable")] for slot in slots]

        def start(at: int) -> _Fit:
            return _Fit(self, at, self.bundles[at][0], positions[slots[at]])

        self.fits = list(task.workers.map(start, range(len(slots))))
        losses: list[float] = []
        for stage in self.plan.stages:
            scores = np.empty((task.folds.n_classes, len(positions)))
            grown = task.workers.map(methodcaller("grow", *stage), self.fits)
            for slot, found in zip(slots, grown):
                scores[:, slot] = found
            losses.append(task.loss(scores))
            if losses[-1] <= min(losses):
                best, self.stages = scores, self.plan.stages[: len(losses)]
            if min(losses) > (1 - LEAST_PROGRESS) * min(losses[:-PATIENCE], default=np.inf):
                break
        for fit in self.fits:
            fit.finish(len(self.stages))
        rounds = sum(rounds for rounds, _ in self.stages)
        return Trial({"splits": self.style.splits, "rounds": rounds}, best)

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        return []

    def successor(self, trials: Sequence[Trial]) -> Candidate:
        return partial(Boosting, self.style, self.seed)

    def member(self, weights: dict[Trial, float]) -> Forest:
        fits = self.fits if self._folds_suffice() else [self._refit()]
        # A class's trees are averaged over the fits that knew it.
        factors = sum(weights.values()) / np.maximum(sum(fit.known for fit in fits), 1)
        groups: list[Trees] = []
        tables: list[tuple[int, np.ndarray]] = []
        for fit in fits:
            trees = Trees.join(fit.grown)
            numbers = fit.features + len(tables) * (fit.features >= len(self.cuts))
            groups.append(replace(trees, features=numbers[trees.features]))
            tables += fit.tables
        intercepts = sum(weights.values()) * self.intercepts
        return Forest.pruned(self.cuts, tables, Trees.join(groups).scaled(factors), intercepts)

    def _folds_suffice(self) -> bool:
        """Whether the fits are few, and have seen all the samples between them, most in each."""
        masks = np.array([mask for mask, _ in self.bundles])
        return len(masks) <= MOST_FITS and masks.any(axis=0).mean() > 0.95 and masks.mean() > 0.6

    def _refit(self) -> "_Fit":
        everything = np.ones(len(self.task.folds), bool)
        fit = _Fit(self, len(self.bundles), everything, np.empty(0, np.intp))
        for stage in self.stages:
            fit.grow(*stage)
        return fit


class _Fit:
    """Trees for the samples in `mask`, and their scores at the ascending positions `tested`."""

    def __init__(self, run: Boosting, number: int, mask: np.ndarray, tested: np.ndarray) -> None:
        task, rng = run.task, np.random.default_rng([run.seed, number])
        self.workers, self.cuts = task.workers, run.cuts
        drawn, weights = _draw(task.folds.weights * mask, run.plan.rows, rng)
        codes, columns = task.folds.codes[drawn], np.flatnonzero(task.part.categories)
        self.known = np.bincount(codes, minlength=task.folds.n_classes) > 0
        train, train_levels = self._read(task, drawn, columns)
        tested, repeats = np.unique(tested, return_inverse=True)
        test, test_levels = self._read(task, tested, columns)
        self.tables: list[tuple[int, np.ndarray]] = []
        for column, level, test_level in zip(columns, train_levels, test_levels):
            self.workers.poll()
            size = task.part.categories[column] + 1
            for table, bins in encode(level, size, run.targets[:, codes], weights, rng):
                self.tables.append((int(column), table))
                train.append(bins)
                test.append(table[test_level])
        train_bins = np.array(train)
        self.features = _telling(train_bins, codes, weights)
        self.bins = np.array(test)[self.features].take(repeats, axis=1)
        self.scores = run.intercepts[:, None].repeat(len(repeats), axis=1)
        settings = run.style.settings | {
            "seed": int(rng.integers(2**30)),
            "feature_fraction": min(TREE_COLUMNS / len(self.features), 1),
        }
        self.booster = Booster(train_bins[self.features], codes, weights, run.intercepts, settings)
        self.grown: list[Trees] = []

    def _read(
        self, task: Task, positions: np.ndarray, columns: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The bins of each column of numbers, and the levels of the category `columns`."""
        bins = np.empty((len(self.cuts), len(positions)), np.uint8)
        found = np.empty((len(columns), len(positions)), np.int32)
        for block in slices(len(positions), task.part.shape[0]):
            self.workers.poll()
            values = task.read(positions[block])
            bins[:, block], found[:, block] = self.cuts(values), levels(values, columns)
        return list(bins), found

    def grow(self, rounds: int, settings: dict[str, Any]) -> np.ndarray:
        self.grown.append(self.booster.grow(rounds, settings, self.workers))
        self.grown[-1].add(self.bins, self.scores)
        return self.scores

    def finish(self, stages: int) -> None:
        """Keep the trees of the first stages, and free the rest."""
        del self.grown[stages:], self.booster, self.bins, self.scores


KIND = Kind("trees", "trees", candidates, Forest.restore, learns_late=True)
