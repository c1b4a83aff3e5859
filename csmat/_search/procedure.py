"""From folds to a fitted ensemble: the race, and then what the winners know of strange samples."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from .._data.folds import Folds
from .._data.parts import Values
from .._data.ranges import POOLED
from . import unseen
from .calibration import UNKNOWN
from .ensemble import Ensemble
from .familiarity import Familiarity
from .folds import drawn, in_order_of_meeting, usable
from .liveness import Liveness
from .race import SEARCH_ROWS, Offer, Outcome, Race
from .scarce import lifted

# Held-out samples that calibrate familiarity. A thousand set its 5% level to within 0.7 points.
FAMILIAR_ROWS = 400, 1000
FAMILIAR_VALUES = 2**19  # large samples get the fewer rows, to keep the time small
LIVENESS_VALUES, LIVENESS_ROWS = 2**17, 100  # larger draws are thinned for the liveness tests
STRANGERS = 300  # samples of the classes that are held out in one turn


@dataclass(frozen=True)
class HeldOut:
    """Samples as seen by models that did not train on them."""

    logits: np.ndarray
    codes: np.ndarray  # -1 for a class that the model did not know
    weights: np.ndarray
    signs: np.ndarray  # of strangeness; only a model of unseen classes needs any

    @staticmethod
    def joined(batches: "list[HeldOut]") -> "HeldOut":
        return HeldOut(*map(np.concatenate, zip(*(vars(batch).values() for batch in batches))))


def fit(
    race: Race,
    offers: list[Offer],
    folds: Folds,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    unseen_shares: np.ndarray,
    columns: np.ndarray,
) -> tuple[Ensemble, Outcome, HeldOut]:
    """An ensemble for the folds' classes, in their order, how the race went, and what validates it.

    `unseen_shares` has one for each class in use. The folds' classes are its `columns`.
    """
    outcome = lifted(race.run(offers, folds, groups, rng), folds)
    ensemble, seen = _ensemble(race, folds, outcome, rng)
    if not unseen_shares.any():
        logits, at = outcome.evidence + outcome.biases, outcome.positions
        return ensemble, outcome, HeldOut(logits, folds.codes[at], folds.weights[at], np.empty(0))
    pooled = np.flatnonzero(unseen_shares[columns])
    ratio, strangers = _unseen_ratio(race, outcome, folds, groups, pooled, rng)
    ensemble = replace(ensemble, unseen=unseen.Unseen(unseen_shares, ratio))
    return ensemble, outcome, HeldOut.joined([seen, *strangers])


def _read(race: Race, rows: np.ndarray) -> list[Values]:
    return [part.read(source.take(rows)) for part, source in zip(race.parts, race.sources)]


def _ensemble(
    race: Race, folds: Folds, outcome: Outcome, rng: np.random.Generator
) -> tuple[Ensemble, HeldOut]:
    """Also returns the samples that calibrated its familiarity."""
    width = sum(prod(part.shape) for part in race.parts)
    size = max(int(np.clip(FAMILIAR_VALUES // width, *FAMILIAR_ROWS)), 2 * POOLED * folds.n_classes)
    scored = np.zeros(len(folds), bool)
    scored[outcome.positions] = True
    few, positions = drawn(replace(folds, test=folds.test & scored), size, rng)
    evidence = np.full((len(folds), folds.n_classes), np.nan)
    evidence[outcome.positions] = outcome.evidence
    values = _read(race, few.rows)
    familiarity, signs = Familiarity.learn(race.parts, values, few, evidence[positions])
    # A linear model promises probabilities that follow from its weights alone.
    liveness = [Liveness()] * len(values)
    if [kind.name for kind in race.kinds] != ["linear"]:
        step = min(len(few) * width // LIVENESS_VALUES, len(few) // LIVENESS_ROWS) + 1
        some = np.s_[::step]
        liveness = [Liveness.learn(p, v[some], few.codes[some]) for p, v in zip(race.parts, values)]
    columns, log_shares = np.arange(folds.n_classes), np.log(folds.class_masses[-1] / len(folds))
    ensemble = Ensemble(outcome.members, columns, outcome.biases, log_shares, liveness, familiarity)
    kept = scored[positions]
    logits = evidence[positions[kept]] + outcome.biases
    return ensemble, HeldOut(logits, few.codes[kept], few.weights[kept], signs)


def _unseen_ratio(
    race: Race,
    outcome: Outcome,
    folds: Folds,
    groups: np.ndarray | None,
    pooled: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[HeldOut]]:
    """How unseen classes look to the winners, from refits that each lack some classes."""
    if not (folds.test & ~folds.train).any():
        return np.zeros_like(unseen.USUAL_RATIO), []  # nothing shows how the seen ones look
    folds, positions = drawn(folds, max(2 * SEARCH_ROWS, POOLED * folds.n_classes), rng)
    seen, strangers, n_held = [], [], 0
    for held in unseen.turns(folds.n_classes, pooled, rng):
        out = np.isin(folds.codes, held)
        rest = folds.select(np.flatnonzero(~out), folds.weights[~out])
        codes, classes = in_order_of_meeting(rest.codes)
        try:
            rest = usable(replace(rest, codes=codes, n_classes=len(classes)))
        except ValueError:
            continue  # the classes that are left cannot be validated
        own = None if groups is None else groups[positions][~out]
        ensemble, known = _ensemble(race, rest, race.run(outcome.winners, rest, own, rng), rng)
        values = _read(race, np.sort(rng.permutation(folds.rows[out])[:STRANGERS]))
        evidence = ensemble.evidence(values)[0]
        logits, n = np.full((len(evidence), folds.n_classes), UNKNOWN), len(evidence)
        logits[:, classes] = evidence + ensemble.intercepts
        signs = ensemble.required_familiarity().signs(values, evidence)
        strangers.append(HeldOut(logits, np.full(n, -1), np.ones(n), signs))
        seen.append(known.signs)
        n_held += len(held)
    return unseen.likelihood_ratio(seen, [batch.signs for batch in strangers], n_held), strangers
