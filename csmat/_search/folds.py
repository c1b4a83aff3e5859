"""Dealing samples into folds, and drawing the few on which candidates are first compared."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._data.folds import Folds, draw

Masks = tuple[np.ndarray, np.ndarray]
"""Who trains and who is tested: (folds, n) each."""

FOLDS, FEWER_FOLDS = 5, 3
TILT_FLOOR = 30  # samples; a smaller class is lifted less, as it would add only noise
FEWEST_DRAWN = 3  # of a class
NEGLIGIBLE = 1e-3  # of a class's typical weight, and in sum of its whole weight


def without_negligible(weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Zero for the samples that are too light to matter in their class, even all together.

    The same goes for a class that weighs next to nothing beside one sample of two others.
    """
    masses = np.bincount(codes, weights)
    means = np.sort(masses / np.maximum(np.bincount(codes, weights > 0), 1))
    weights = np.where(masses[codes] < NEGLIGIBLE * means[-2:].min(initial=np.inf), 0, weights)
    shares = weights / np.where(masses > 0, masses, 1)[codes]
    light = np.flatnonzero(shares < NEGLIGIBLE * np.bincount(codes, shares**2)[codes])
    if not len(light):
        return weights
    light = light[np.lexsort((shares[light], codes[light]))]
    totals = shares[light].cumsum()
    before = (totals - shares[light])[codes[light].searchsorted(codes[light])]
    weights = weights.copy()
    weights[light[totals - before < NEGLIGIBLE]] = 0
    return weights


def in_order_of_meeting(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New codes by first appearance, and the old code of each. Names then cannot matter."""
    values, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    order = first.argsort()
    return order.argsort()[inverse], values[order]


def merged(groups: np.ndarray | None, links: np.ndarray | None) -> np.ndarray | None:
    """Groups that keep both kinds whole, unless too few would be left to fill the folds."""
    if groups is None or links is None:
        return links if groups is None else groups
    size = groups.max() + links.max() + 2
    edges = coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + links)), (size, size))
    joined = in_order_of_meeting(connected_components(edges, directed=False)[1][groups])[0]
    crowded = np.bincount(joined).max() > max(np.bincount(groups).max(), len(groups) / FOLDS)
    return groups if crowded else joined


def dealt(
    codes: np.ndarray, groups: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> Masks:
    """Stratified folds. `groups` are codes, and each stays within one fold."""
    if groups is None:
        test = _stratified(codes, n_folds, rng)
    else:
        n_classes = codes.max() + 1
        pairs, counts = np.unique(groups * n_classes + codes, return_counts=True)
        order = np.lexsort((-counts, pairs // n_classes))
        _, first = np.unique(pairs[order] // n_classes, return_index=True)
        test = _stratified(pairs[order[first]] % n_classes, n_folds, rng)[:, groups]
    # A class's only sample cannot be held out, so the fold that scores it trains on it too.
    return ~test | (np.bincount(codes) == 1)[codes], test


def _stratified(codes: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Test masks that deal each class evenly among the folds, whatever its size."""
    folds = np.empty(len(codes), np.intp)
    folds[np.lexsort((rng.random(len(codes)), codes))] = np.arange(len(codes)) % n_folds
    return folds == np.arange(n_folds)[:, None]


def given(splits: Iterable[tuple[np.ndarray, np.ndarray]], n: int) -> Masks:
    """A splitter's index pairs as masks."""
    pairs = list(splits)
    result = np.zeros((2, len(pairs), n), bool)
    for fold, (train, test) in enumerate(pairs):
        try:
            result[0, fold, train] = result[1, fold, test] = True
        except IndexError as error:
            raise ValueError(f"cv gives indices that do not fit {n} samples: {error}") from None
    return result[0], result[1]


def keeping_whole(masks: Masks, links: np.ndarray | None) -> Masks:
    """Where folds split all samples in two, linked samples follow the first of their group."""
    train, test = masks
    if links is None or (train == test).any():
        return masks
    _, first, inverse = np.unique(links, return_index=True, return_inverse=True)
    return train[:, first[inverse]], test[:, first[inverse]]


def usable(folds: Folds) -> Folds:
    """Without the folds that cannot train a classifier or that score nothing."""
    known = [np.bincount(folds.codes[mask], None, folds.n_classes) > 0 for mask in folds.train]
    seen = np.reshape(known, (-1, folds.n_classes)).astype(bool)
    keep = (seen.sum(axis=1) > 1) & (folds.test & seen[:, folds.codes]).any(axis=1)
    folds = folds.select(np.s_[:], folds.weights, keep)
    if np.count_nonzero(np.bincount(folds.codes[folds.scored.any(axis=0)])) < 2:
        raise ValueError(
            "The folds test fewer than two classes that their training part also has, so "
            "nothing can be validated. Spread each class over several groups or folds."
        )
    return folds


def tilted(folds: Folds) -> tuple[Folds, np.ndarray]:
    """The samples with their classes halfway to balance, and each class's factor.

    Errors on rare classes are usually the dear ones, so decisions fall where such a class is
    unlikely. A model that cannot be right everywhere should be right there. Bayes' rule undoes
    the tilt afterwards. A class counts by its samples: weights that make it heavy or light as a
    whole say how common it is, not how well it is known.
    """
    masses, sizes = np.bincount(folds.codes, folds.weights), np.bincount(folds.codes)
    tilts = sizes / masses * (sizes + TILT_FLOOR) ** -0.5
    return folds.select(np.s_[:], folds.weights * tilts[folds.codes]), tilts


def drawn(folds: Folds, size: int, rng: np.random.Generator) -> tuple[Folds, np.ndarray]:
    """About `size` samples, and their positions.

    Rare classes and a small holdout stay whole, and weights restore the class frequencies.
    """
    if size >= len(folds):
        return folds, np.arange(len(folds))
    counts = np.bincount(folds.codes)
    # Every class gets an equal part of half the size, and the rest goes by frequency.
    quotas = np.minimum(counts, max(size // (2 * len(counts)), FEWEST_DRAWN))
    spare = max(size - quotas.sum(), 0) / max((counts - quotas).sum(), 1)
    quotas = quotas + np.ceil((counts - quotas) * spare).astype(int)
    tested = folds.test.any(axis=0)
    appeal = folds.weights * np.where(tested, max((1 / tested.mean() - 1) / 2, 1), 1)
    weights = np.zeros(len(folds))
    by_class = np.split(np.argsort(folds.codes, kind="stable"), counts.cumsum()[:-1])
    for members, quota, mass in zip(by_class, quotas, folds.class_masses[-1]):
        chosen, own = draw(appeal[members], quota, rng)
        weights[members[chosen]] = own * (mass / own.sum())
    positions = np.flatnonzero(weights)
    return usable(folds.select(positions, weights[positions])), positions
