"""How like the training samples a sample is: a conformal p-value from held-out scores.

A sample is strange if its logits are unlike those of its likeliest class, or if it lies far from
that class's samples. The first sign suits most data; the second finds what overshoots a class.
A third, a weak top logit, adds nothing to the p-value but helps to tell unseen classes from seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data.folds import Folds
from .._data.parts import Part, Values
from .._data.ranges import POOLED
from .._data.state import Section, State
from .._kinds.coordinates import Coordinates
from .folds import FOLDS

SIGNS = 3
MISMATCH, DISTANCE, WEAKNESS = range(SIGNS)
LEAST_SPREAD = 1e-6  # of a sign, which may be the same for all samples
HANDICAP = 0.7  # standard deviations that the distance, the weaker sign, must lead by
SHRINKAGE = 1.5  # of the logits' mean variance, which is added to each
IMAGINED_SAMPLES = 30  # of the usual scatter, which join those of each class
CLOSE = 0.3  # a smaller squared gap from a profile, in its scatter's units, counts as none
NEAR = 1e-3  # of the typical squared distance: copies of a prototype are not infinitely familiar


@dataclass(frozen=True)
class Prototypes:
    """Means of at least five neighbouring samples of a class, or of all of a smaller one."""

    points: np.ndarray
    codes: np.ndarray

    @staticmethod
    def of(points: np.ndarray, codes: np.ndarray) -> "Prototypes":
        """Halve each class along its longest reach, again and again, in all cells at once."""
        order = np.argsort(codes, kind="stable")
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        while True:
            sizes, ordered = np.diff(starts, append=len(order)), points[order]
            means = np.add.reduceat(ordered, starts) / sizes[:, None].astype(points.dtype)
            if sizes.max() < 2 * POOLED:
                return Prototypes(_even_means(ordered, starts, sizes), codes[order[starts]])
            cells = np.arange(len(starts)).repeat(sizes)
            ordered -= means[cells]
            farthest = np.lexsort((-np.einsum("ij,ij->i", ordered, ordered), cells))[starts]
            along = np.einsum("ij,ij->i", ordered, ordered[farthest][cells])
            order = order[np.lexsort((along, cells))]
            starts = np.union1d(starts, starts + sizes // (2 * POOLED) * POOLED)

    def log_distances(self, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """To the nearest prototype of each point's class, or of any if that has none."""
        own = self.points.astype(points.dtype, copy=False)
        squares = np.einsum("ij,ij->i", own, own) - 2 * points @ own.T
        same = codes[:, None] == self.codes
        nearest = squares.min(axis=1, where=same | ~same.any(axis=1)[:, None], initial=np.inf)
        return np.log(np.maximum(nearest + np.einsum("ij,ij->i", points, points), 0) + NEAR)


def _even_means(points: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of runs of points. One that lies far out weighs less, or it would show through the mean."""
    norms = np.sqrt(np.einsum("ij,ij->i", points, points) + NEAR)
    usual = np.exp(np.add.reduceat(np.log(norms), starts) / sizes).astype(points.dtype)
    weights = np.minimum(usual.repeat(sizes) / norms, 1)[:, None]
    return np.add.reduceat(points * weights, starts) / np.add.reduceat(weights, starts)


@dataclass(frozen=True)
class Profiles:
    """Each class's mean held-out evidence, and how its samples scatter round that."""

    means: np.ndarray
    whitening: np.ndarray
    gains: np.ndarray

    @staticmethod
    def learn(evidence: np.ndarray, codes: np.ndarray) -> tuple["Profiles", np.ndarray]:
        """Also returns each sample's mismatch with a mean that leaves it out."""
        evidence, n_classes = _centred(evidence), evidence.shape[1]
        counts, means = np.bincount(codes, minlength=n_classes), np.zeros((n_classes, n_classes))
        np.add.at(means, codes, evidence / counts[codes, None])
        gaps = evidence - means[codes]
        scatter = gaps.T @ gaps / len(gaps)
        ridge = SHRINKAGE * scatter.trace() / n_classes + NEAR**2
        whitening = np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(n_classes))).T
        squares = np.square(gaps @ whitening).sum(axis=1) + NEAR
        totals = np.bincount(codes, squares, n_classes) + IMAGINED_SAMPLES * squares.mean()
        sizes = np.linalg.norm(means, axis=1) + NEAR
        profiles = Profiles(means, whitening, (counts + IMAGINED_SAMPLES) / totals * sizes**0.5)
        left_out = (counts / np.maximum(counts - 1, 1))[codes] ** (evidence.argmax(axis=1) == codes)
        return profiles, profiles.mismatches(evidence, left_out)

    def mismatches(self, evidence: np.ndarray, stretches: np.ndarray | float = 1.0) -> np.ndarray:
        """With the likeliest class. The same gap says more where the logits are weak."""
        evidence, likeliest = _centred(evidence), evidence.argmax(axis=1)
        squares = np.square((evidence - self.means[likeliest]) @ self.whitening).sum(axis=1)
        sizes = np.linalg.norm(evidence, axis=1) + NEAR
        return np.log((squares * stretches**2 + CLOSE) * self.gains[likeliest] / sizes)

    @staticmethod
    def restore(section: Section, n_classes: int) -> "Profiles":
        return Profiles(
            section.array("means", np.float64, n_classes, n_classes),
            section.array("whitening", np.float64, n_classes, n_classes),
            section.array("gains", np.float64, n_classes, least=1e-300),
        )


def _centred(evidence: np.ndarray) -> np.ndarray:
    return evidence - evidence.mean(axis=1, keepdims=True)


def _weakness(evidence: np.ndarray) -> np.ndarray:
    return -_centred(evidence).max(axis=1)


@dataclass(frozen=True)
class Familiarity:
    """`evidence` is the members' summed logits, (n, K), without biases."""

    coordinates: list[Coordinates]
    prototypes: Prototypes
    profiles: Profiles
    centres: np.ndarray  # of the signs, among held-out samples
    spreads: np.ndarray
    levels: np.ndarray  # the held-out samples' strangeness, ascending
    shares: np.ndarray  # the p-value up to each level, and beyond the last

    @staticmethod
    def learn(
        parts: Sequence[Part],
        values: Sequence[Values],
        folds: Folds,
        evidence: np.ndarray,
    ) -> tuple["Familiarity", np.ndarray]:
        """Also returns the held-out signs. `evidence` is NaN for samples that were not scored."""
        weights = folds.weights
        learnt = [Coordinates.learn(*pair, weights) for pair in zip(parts, values)]
        points = np.hstack([points for _, points in learnt])
        scored = ~np.isnan(evidence[:, 0])
        turns = np.where(scored, folds.test.argmax(axis=0) % FOLDS, -1)
        signs = np.zeros((len(points), SIGNS))
        profiles, signs[scored, MISMATCH] = Profiles.learn(evidence[scored], folds.codes[scored])
        signs[scored, WEAKNESS] = _weakness(evidence[scored])
        for turn in np.unique(turns[scored]):
            tested = turns == turn
            others = tested if tested.all() else ~tested
            prototypes = Prototypes.of(points[others], folds.codes[others])
            likeliest = evidence[tested].argmax(axis=1)
            signs[tested, DISTANCE] = prototypes.log_distances(points[tested], likeliest)
        signs, weights = signs[scored], weights[scored] / weights[scored].mean()
        centres = np.average(signs, axis=0, weights=weights)
        variances = np.average((signs - centres) ** 2, axis=0, weights=weights)
        spreads = np.sqrt(variances) + LEAST_SPREAD
        signs = (signs - centres) / spreads
        order = strangeness(signs).argsort()
        # A new sample counts as one more of those at least as strange, of a typical weight.
        own = np.square(weights).mean()
        shares = (np.append(weights[order][::-1].cumsum()[::-1], 0) + own) / (len(weights) + own)
        if not (folds.test & ~folds.train).any():
            shares[:] = 1  # with one sample of each class, nothing shows what is ordinary
        coordinates = [coordinates for coordinates, _ in learnt]
        levels, prototypes = strangeness(signs)[order], Prototypes.of(points, folds.codes)
        return Familiarity(
            coordinates, prototypes, profiles, centres, spreads, levels, shares.clip(max=1)
        ), signs

    def signs(self, values: Sequence[Values], evidence: np.ndarray) -> np.ndarray:
        """The mismatch, distance and weakness, in standard deviations of held-out samples."""
        points = np.hstack([place(own) for place, own in zip(self.coordinates, values)])
        distances = self.prototypes.log_distances(points, evidence.argmax(axis=1))
        signs = self.profiles.mismatches(evidence), distances, _weakness(evidence)
        return (np.column_stack(signs) - self.centres) / self.spreads

    def p_values(self, signs: np.ndarray) -> np.ndarray:
        return self.shares[self.levels.searchsorted(strangeness(signs))]

    def state(self) -> State:
        return vars(self) | {
            "coordinates": [coordinates.state() for coordinates in self.coordinates],
            "profiles": dict(vars(self.profiles)),
            "prototypes": self.prototypes.points,
            "codes": self.prototypes.codes.astype(np.int64),
        }

    @staticmethod
    def restore(section: Section, parts: Sequence[Part], n_classes: int) -> "Familiarity":
        entries = section.sections("coordinates")
        section.require(len(entries) == len(parts), "coordinates", "have an entry for each part")
        coordinates = [Coordinates.restore(*pair) for pair in zip(entries, parts)]
        width = sum(len(own.chosen) for own in coordinates)
        points = section.array("prototypes", np.float32, None, width)
        section.require(len(points), "prototypes", "not be empty")
        levels = section.array("levels", np.float64, None)
        return Familiarity(
            coordinates,
            Prototypes(points, section.array("codes", np.int64, len(points))),
            Profiles.restore(section.section("profiles"), n_classes),
            section.array("centres", np.float64, SIGNS),
            section.array("spreads", np.float64, SIGNS, least=LEAST_SPREAD),
            levels,
            section.array("shares", np.float64, len(levels) + 1, least=0),
        )


def strangeness(signs: np.ndarray) -> np.ndarray:
    return np.maximum(signs[:, MISMATCH], signs[:, DISTANCE] - HANDICAP)
