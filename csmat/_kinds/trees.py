"""Boosted trees for tables. The folds grow in step, stop together, and are averaged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
from scipy.sparse import csr_array

from .._data.folds import Folds, draw_to_count
from .._data.parts import Part
from .._data.samples import slices
from .base import Candidate, Kind, Options, Task, Trial
from .binning import MOST_BINS, Cuts, category_features, label_targets, levels
from .booster import Booster
from .forest import Forest, Trees
from .tree_budget import BEST, FEWEST_DRAWN, RANDOM, Budget, Stage, Style

MOST_FITS = 10  # more folds are trained in bundles, where they overlap enough
LEAST_OVERLAP = 0.75  # of a fold's training samples, that its bundle must keep
SEEN_BY_ANY, SEEN_BY_EACH = 0.95, 0.6  # shares of the samples: see `_folds_suffice`
ABSENT = 0.01  # samples: what a class counts for in a fit that has none of it
EDGE_CELLS = 1_500_000  # values from which the bins are learnt
MOST_FEATURES = 200  # of a wider table, each fit keeps those that say most on their own
ROWS_PER_FEATURE, FEWEST_FEATURES = 8, 50  # and fewer of them where it has few rows
RANDOM_CELLS = 300_000  # in a larger table, random splits add too little for their time
TRUST = 2.0  # the folds' trees are averaged, which does better than one fold validates
LEAST_PROGRESS = 0.02  # of the loss, in one stage
SEARCH_SHARE = 0.2  # of the rounds: an interaction may take so long to show at all


def candidates(part: Part, options: Options, rng: np.random.Generator) -> list[Candidate]:
    if part.form != "table":
        return []
    styles = [BEST, RANDOM] if options.n_samples * part.shape[0] <= RANDOM_CELLS else [BEST]
    return [partial(Boosting, styles, int(rng.integers(2**31)))]


class Boosting:
    """A run: one trial for each style, all on the same bins."""

    def __init__(self, styles: list[Style], seed: int, task: Task) -> None:
        self.seed, self.task = seed, task
        folds, rng = task.folds, np.random.default_rng(seed)
        self.bundles = _bundles(folds)
        self.budget = Budget.of(task, len(self.bundles))
        size = max(EDGE_CELLS // task.part.shape[0], FEWEST_DRAWN)
        typical, _ = draw_to_count(folds.weights, size, rng)
        self.cuts = Cuts.learn(task.part, task.read(typical), MOST_BINS)
        self.intercepts = np.log(folds.class_masses[-1] / len(folds))
        self.targets = label_targets(folds.n_classes, rng)

        owners, positions = folds.scored.nonzero()
        self.slots = [np.flatnonzero(np.isin(owners, served)) for _, served in self.bundles]

        def prepare(at: int) -> _Fit:
            return _Fit(self, at, self.bundles[at][0], positions[self.slots[at]])

        self.fits = list(task.workers.map(prepare, range(len(self.bundles))))
        self.grown: dict[Trial, tuple[Style, list[Stage], list[Trees]]] = {}
        self.trials = task.workers.gather(self._validate, styles)

    def _validate(self, style: Style) -> Trial:
        """Grow all fits by stages, while the loss of their held-out scores together falls."""
        task, stages = self.task, self.budget.stages(style)
        growths = list(task.workers.map(lambda fit: _Growth(self, fit, style), self.fits))
        # On few samples, further rounds would only fit the noise.
        searching = SEARCH_SHARE * self.budget.rounds * (len(task.folds) > FEWEST_DRAWN)
        blind, lowest, done = -np.exp(self.intercepts) @ self.intercepts, np.inf, 0
        for count, stage in enumerate(stages, 1):
            scores = np.empty((task.folds.n_classes, sum(map(len, self.slots))))
            for slot, own in zip(self.slots, task.workers.map(methodcaller("add", stage), growths)):
                scores[:, slot] = own
            loss, done = task.loss(scores), done + stage.rounds
            progress, gain = lowest - loss, max(blind - loss, 0)
            if progress > 0:
                lowest, best, kept = loss, scores, count
            nothing_yet = gain < LEAST_PROGRESS * blind and done < searching
            # Where little can be learnt, progress is measured against that little.
            if progress < LEAST_PROGRESS * min(loss, 2 * gain) and not nothing_yet:
                break
        rounds = sum(stage.rounds for stage in stages[:kept])
        trial = Trial({"splits": style.splits, "rounds": rounds}, best, style.splits, TRUST)
        self.grown[trial] = style, stages[:kept], [Trees.join(g.trees[:kept]) for g in growths]
        return trial

    def refined(self, trials: Sequence[Trial]) -> list[Trial]:
        return []

    def successors(self, trials: Sequence[Trial]) -> list[Candidate]:
        """More samples favour the best splits, so random ones go on only if they led."""
        styles = [BEST, RANDOM] if self.grown[trials[0]][0] is RANDOM else [BEST]
        return [partial(Boosting, styles, self.seed)]

    def member(self, weights: dict[Trial, float]) -> Forest:
        fits, forests = self.fits, {trial: self.grown[trial][2] for trial in weights}
        if not self._folds_suffice():
            everything = np.ones(len(self.task.folds), bool)
            fits = [_Fit(self, len(fits), everything, np.empty(0, np.intp))]
            forests = {trial: [self._regrown(trial, *fits)] for trial in weights}
        # A class's trees are averaged over the fits that knew it.
        knowing = np.maximum(sum(fit.known for fit in fits), 1)
        groups: list[Trees] = []
        tables: list[tuple[int, np.ndarray]] = []
        for at, fit in enumerate(fits):
            trees = Trees.join([forests[t][at].scaled(w / knowing) for t, w in weights.items()])
            numbers = fit.features + len(tables) * (fit.features >= len(self.cuts))
            groups.append(replace(trees, features=numbers[trees.features]))
            tables += fit.tables
        intercepts = sum(weights.values()) * self.intercepts
        return Forest.pruned(self.cuts, tables, Trees.join(groups), intercepts)

    def _folds_suffice(self) -> bool:
        """Whether the fits are few, and have seen all the samples between them, most in each."""
        masks = np.array([mask for mask, _ in self.bundles])
        seen = masks.any(axis=0).mean() > SEEN_BY_ANY and masks.mean() > SEEN_BY_EACH
        return len(masks) <= MOST_FITS and seen

    def _regrown(self, trial: Trial, fit: "_Fit") -> Trees:
        style, stages, _ = self.grown[trial]
        growth = _Growth(self, fit, style)
        for stage in stages:
            growth.add(stage)
        return Trees.join(growth.trees)


class _Fit:
    """The bins of a draw from the samples in `mask`, and of those at the positions `tested`."""

    def __init__(self, run: Boosting, number: int, mask: np.ndarray, tested: np.ndarray) -> None:
        task, rng = run.task, np.random.default_rng([run.seed, number])
        drawn, self.weights = draw_to_count(task.folds.weights[mask], run.budget.rows, rng)
        drawn = np.flatnonzero(mask)[drawn]
        self.codes, self.seed = task.folds.codes[drawn], int(rng.integers(2**30))
        masses = np.bincount(self.codes, self.weights, task.folds.n_classes)
        self.known = masses > 0
        self.intercepts = np.log(np.where(self.known, masses, ABSENT) / len(drawn))
        tested, order = np.unique(tested, return_inverse=True)
        columns = np.flatnonzero(task.part.categories)
        train, train_levels = _read(task, drawn, run.cuts, columns)
        test, test_levels = _read(task, tested, run.cuts, columns)
        self.tables: list[tuple[int, np.ndarray]] = []
        for column, level, test_level in zip(columns, train_levels, test_levels):
            task.workers.poll()
            size = task.part.categories[column] + 1
            targets = run.targets[:, self.codes]
            for table, bins in category_features(level, size, targets, self.weights, rng):
                self.tables.append((int(column), table))
                train.append(bins)
                test.append(table[test_level])
        self.features = _telling(np.array(train), self.codes, self.weights)
        self.train = np.array([train[feature] for feature in self.features])
        self.test = np.array([test[feature][order] for feature in self.features])


class _Growth:
    """The trees of one fit in one style, by stages, and its held-out scores so far."""

    def __init__(self, run: Boosting, fit: _Fit, style: Style) -> None:
        settings = style.for_features(len(fit.train)) | {"seed": fit.seed}
        self.booster = Booster(fit.train, fit.codes, fit.weights, fit.intercepts, settings)
        self.bins, self.workers = fit.test, run.task.workers
        self.scores = fit.intercepts[:, None].repeat(fit.test.shape[1], axis=1)
        self.trees: list[Trees] = []

    def add(self, stage: Stage) -> np.ndarray:
        self.trees.append(self.booster.grow(stage.rounds, stage.settings, self.workers))
        self.trees[-1].add(self.bins, self.scores)
        return self.scores


def _bundles(folds: Folds) -> list[tuple[np.ndarray, np.ndarray]]:
    """The fits to train: each a training mask, and the folds that it serves."""
    numbers = np.arange(len(folds.train))
    if len(numbers) > MOST_FITS:
        for count in MOST_FITS // 2, MOST_FITS:
            shared = [np.logical_and.reduce(folds.train[first::count]) for first in range(count)]
            if min(map(np.sum, shared)) >= LEAST_OVERLAP * folds.train.sum(axis=1).min():
                return [(mask, numbers[first::count]) for first, mask in enumerate(shared)]
    return [(mask, numbers[fold : fold + 1]) for fold, mask in enumerate(folds.train)]


def _read(
    task: Task, positions: np.ndarray, cuts: Cuts, columns: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The bins of each column of numbers, and the levels of the category `columns`."""
    bins = np.empty((len(cuts), len(positions)), np.uint8)
    found = np.empty((len(columns), len(positions)), np.int32)
    for block in slices(len(positions), task.part.shape[0]):
        task.workers.poll()
        values = task.read(positions[block])
        bins[:, block], found[:, block] = cuts(values), levels(values, columns)
    return list(bins), found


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
    count = np.clip(len(codes) // ROWS_PER_FEATURE, FEWEST_FEATURES, MOST_FEATURES)
    return np.sort(np.argsort(-explained, kind="stable")[:count])


KIND = Kind("trees", "trees", candidates, Forest.restore, learns_late=True)
