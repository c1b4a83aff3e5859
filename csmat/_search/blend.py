"""Choosing trials and weighing them: an average where validation cannot tell them apart."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from .._kinds.base import Kind, Run, Trial
from .calibration import Calibration, Calibrator

# A trial is in reach of the best if its loss is within this factor, plus this many nats in all.
REACH, REACH_NATS = 2.0, 10.0
MOST_BLENDED = 10  # trials of one part
LEAST_SHARE = 0.04  # a smaller one does not pay for its features at prediction
# A trial's first share rises with this power of how far its margins clear zero. Unlike the loss,
# that still tells trials apart when none of them errs.
CLEARANCE_POWER = 8
SURE = 0.98  # above this belief in a gain, Platt's smoothing is doubt enough
LUCK = 4.5  # the nats that the best of many trials gains over the class frequencies by chance


@dataclass(eq=False)
class Entry:
    """A trial, where it came from, and how it did."""

    part: int
    kind: Kind
    run: Run
    trial: Trial
    alone: Calibration

    @property
    def loss(self) -> float:
        return self.alone.loss


@dataclass(frozen=True)
class Blend:
    entries: list[Entry]
    calibration: Calibration
    evidence: np.ndarray  # (K, scored samples): the held-out logits, without the biases


def leaders(entries: Iterable[Entry]) -> list[Entry]:
    """The best of each family, by rising loss."""
    best: dict[tuple, Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.loss):
        best.setdefault((id(entry.run), entry.trial.family), entry)
    return list(best.values())


def shortlist(entries: Iterable[Entry], n_scored: float, reach: float = REACH) -> list[Entry]:
    """Of each part, the leaders in reach of its best. Every kind's first come before any second."""
    ranked, chosen = leaders(entries), []
    for part in sorted({entry.part for entry in ranked}):
        own = [entry for entry in ranked if entry.part == part]
        limit = reach * own[0].loss + REACH_NATS / n_scored
        near = [entry for entry in own if entry.loss <= limit and entry.alone.weights[0] > 0]
        seen, places = Counter[str](), {}
        for entry in near:
            places[entry] = seen[entry.kind.name]
            seen[entry.kind.name] += 1
        chosen += sorted(near, key=places.__getitem__)[:MOST_BLENDED]
    return chosen or ranked[:1]


def blend(entries: list[Entry], calibrator: Calibrator, groups: np.ndarray | None) -> Blend:
    """`groups` has a code for each sample of the calibrator's folds."""
    chosen = shortlist(entries, calibrator.weights.sum())
    # The winner may have won by looking more independent than it is, so all have a say.
    worth = 1.0
    if groups is not None:
        worth = min(_worth(calibrator, entry.trial.scores, groups) for entry in chosen)
    # Trials of one kind err alike, so they share its merit.
    crowds = Counter((entry.part, entry.kind.name) for entry in chosen)
    merits = {
        entry: _merit(entry, calibrator) / crowds[entry.part, entry.kind.name] for entry in chosen
    }
    shares = _within_parts(chosen, merits)
    chosen = [entry for entry, share in zip(chosen, shares) if share > LEAST_SHARE / 2]
    while True:
        scores = np.array([entry.trial.scores for entry in chosen])
        anchor = _within_parts(chosen, merits) * [entry.alone.weights[0] for entry in chosen]
        fitted = calibrator.blend(scores, anchor, worth)
        kept = [entry for entry, share in zip(chosen, fitted.shares) if share >= LEAST_SHARE]
        if len(kept) in (0, len(chosen)):
            break
        chosen = kept
    fitted = _doubted(fitted, scores, calibrator, worth)
    return Blend(chosen, fitted, calibrator.evidence(scores, fitted))


def _merit(entry: Entry, calibrator: Calibrator) -> float:
    scores = calibrator.centred(entry.trial.scores) + calibrator.offsets
    own = calibrator.codes, np.arange(scores.shape[1])
    margins = scores[own]
    scores[own] = -np.inf
    margins -= scores.max(axis=0)
    clearance = max(margins.mean(), 0) / (margins.std() + 1e-3 * abs(margins).mean() + 1e-30)
    return entry.trial.trust * float(np.hypot(1, clearance)) ** CLEARANCE_POWER


def _within_parts(chosen: list[Entry], merits: dict[Entry, float]) -> np.ndarray:
    """Shares that sum to one in each part, since the parts' evidence adds up."""
    own, parts = np.array([merits[entry] for entry in chosen]), [entry.part for entry in chosen]
    return own / np.bincount(parts, own)[parts]


def _worth(calibrator: Calibrator, scores: np.ndarray, groups: np.ndarray) -> float:
    """What a sample is worth, given how alike the scores of one group and class are (Kish 1965)."""
    codes, m = calibrator.codes, len(calibrator.codes)
    own = calibrator.centred(scores)[codes, np.arange(m)]
    own -= (np.bincount(codes, own) / np.maximum(np.bincount(codes), 1))[codes]
    cells = np.unique(groups[calibrator.positions] * len(scores) + codes, return_inverse=True)[1]
    # The class means came from these cells too, which makes them look more alike than they are.
    freedom = max(1 - len(scores) / (cells.max() + 1), 0.5)
    alike = np.square(np.bincount(cells, own)).sum()
    return float(min(freedom * (own @ own) / alike, 1)) if alike and cells.max() + 1 < m else 1.0


def _doubted(
    fitted: Calibration, scores: np.ndarray, calibrator: Calibrator, worth: float
) -> Calibration:
    """Shrunk towards the class frequencies, as far as the blend's gain over them could be luck."""
    if calibrator.in_training.any():
        return fitted  # a class of one sample can give no evidence, and must still be predicted
    gain = (calibrator.blind_loss - fitted.loss) * calibrator.weights.sum()
    evidence = max(gain * worth, 1e-3) ** 4
    belief = evidence / (evidence + LUCK**4)
    if belief > SURE:
        return fitted
    logits = calibrator.evidence(scores, fitted) + (fitted.biases - calibrator.log_priors)[:, None]

    def accuracy(scale: float) -> float:
        """The mean probability of the true class."""
        scaled = scale * logits + calibrator.log_priors[:, None] + calibrator.offsets
        return float((softmax(scaled, axis=0) * calibrator.weighted_targets).sum())

    # Probabilities are mixed, not logits: half of a huge logit would be just as sure.
    blind, full = accuracy(0), accuracy(1)
    wanted = blind + belief * (full - blind)
    scale = (
        brentq(lambda s: accuracy(s) - wanted, 0, 1, xtol=1e-3) if blind < wanted < full else belief
    )
    biases = scale * fitted.biases + (1 - scale) * calibrator.log_priors
    return replace(fitted, weights=scale * fitted.weights, biases=biases)
