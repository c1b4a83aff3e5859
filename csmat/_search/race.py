"""One procedure for every kind: train without costs, score on held-out samples, calibrate, blend.

All candidates get a cheap trial on a bounded draw. Those in reach of the best are tuned, and with
more samples the winners are trained and blended again on all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.folds import Folds
from .._data.parts import Part
from .._data.sources import ArraySource, Source
from .._kinds.base import Candidate, Kind, Options, Run, Task, Trial
from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .blend import Blend, Entry, blend, leaders, shortlist
from .calibration import Calibrator
from .ensemble import Placed
from .folds import drawn, tilted

SEARCH_ROWS = 650  # enough to rank the kinds, while a solve costs less than their features
ROWS_PER_CLASS = 5  # one for each fold
TUNING_REACH = 1.5  # tuning seldom takes a third off a loss
FINALIST_SHARE = 0.25  # of the largest: a smaller one does not pay for passes over all the data
FINALIST_GAIN = 0.25  # likewise, of the best trial's gain over the class frequencies
MOST_FINALISTS = 2  # of a part with very many samples, beside those that learn late
LATE_REACH = 1.5  # for a kind that learns late
SECOND_ROWS = 20_000  # a draw that shows who gains from more samples, where those are very many
SURVIVOR_GAIN = 0.03  # of the loss: less does not pay for passes over so many samples
SIDE_BY_SIDE_ROWS = 20_000  # above this, finalists run one by one, each with all the memory

Offer = tuple[int, Kind, Candidate]


@dataclass(frozen=True)
class Result:
    """A trial, as `cv_results_` shows it."""

    params: dict[str, Any]
    loss: float
    n_samples: int
    share: float


@dataclass(frozen=True)
class Outcome:
    members: list[Placed]
    biases: np.ndarray
    results: list[Result]
    loss: float
    positions: np.ndarray  # of the scored samples, among the folds' rows
    evidence: np.ndarray  # (scored samples, K): their held-out logits, without the biases
    winners: list[Offer]


def require_room(n: int, width: int, n_folds: int, n_classes: int) -> None:
    """Refuse a search that would not fit in memory. A sample has `width` values."""
    n = _search_size(n, n_classes)
    require_memory(
        n * 64 * (width + 8 * n + 8 * n_folds * n_classes),
        f"A search on {n} samples of {width} values, in {n_folds} folds",
        "Downsample the samples, use fewer folds, or use MatrixClassifier.",
    )


def _search_size(n: int, n_classes: int) -> int:
    size = max(SEARCH_ROWS, ROWS_PER_CLASS * n_classes)
    return size if n > size + SEARCH_ROWS else n


def _heats(n: int, n_classes: int, late: bool) -> list[int]:
    """The sizes of the draws that come before all samples."""
    first = _search_size(n, n_classes)
    return [first] * (first < n) + [SECOND_ROWS] * (late and 4 * first < SECOND_ROWS < n / 3)


@dataclass(frozen=True)
class Race:
    parts: Sequence[Part]
    sources: Sequence[Source]
    kinds: Sequence[Kind]
    options: Options
    workers: Workers

    def offers(self, rng: np.random.Generator) -> list[Offer]:
        return [
            (at, kind, candidate)
            for kind, own in zip(self.kinds, rng.spawn(len(self.kinds)))
            for at, part in enumerate(self.parts)
            for candidate in kind.candidates(part, self.options, own)
        ]

    def run(
        self, offers: list[Offer], folds: Folds, groups: np.ndarray | None, rng: np.random.Generator
    ) -> Outcome:
        held_out = (folds.scored & ~folds.train).any(axis=0)
        if np.count_nonzero(np.bincount(folds.codes[held_out])) < 2:
            # Scores on training samples would always choose the most flexible candidate.
            offers = [offer for offer in offers if offer[1].is_plainest] or offers
        folds, tilts = tilted(folds)
        results: list[Result] = []
        late = any(kind.learns_late for _, kind, _ in offers)
        for size in _heats(len(folds), folds.n_classes, late):
            few, positions = drawn(folds, size, rng)
            heat = _Round(self, few, None if groups is None else groups[positions])
            blended = heat.compare("more samples" if results else "candidates", offers)
            offers = heat.survivors() if results else heat.finalists(blended)
            results += heat.results(None)
            del heat, blended
        last = _Round(self, folds, groups)
        blended = last.compare("all samples" if results else "candidates", offers)
        fitted = blended.calibration
        return Outcome(
            last.members(blended),
            fitted.biases - np.log(tilts),
            results + last.results(blended),
            fitted.loss,
            last.calibrator.positions,
            blended.evidence.T,
            last.finalists(blended),
        )


class _Drawn:
    """A source's bounded draw, taken once."""

    def __init__(self, source: Source, rows: np.ndarray) -> None:
        self.rows, self.held = rows, ArraySource(source.take(rows))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.held.take(self.rows.searchsorted(rows))

    def total(self, call: Any, rows: np.ndarray, *columns: np.ndarray, **settings: Any) -> Any:
        return self.held.total(call, self.rows.searchsorted(rows), *columns, **settings)


class _Round:
    """Candidates on one set of samples."""

    def __init__(self, race: Race, folds: Folds, groups: np.ndarray | None) -> None:
        self.race, self.folds, self.groups, self.workers = race, folds, groups, race.workers
        self.calibrator = Calibrator(folds)
        self.entries: list[Entry] = []
        self.sources: Sequence[Source] = race.sources
        if len(folds) <= _search_size(len(folds), folds.n_classes):
            self.sources = [_Drawn(source, folds.rows) for source in race.sources]

    def compare(self, title: str, offers: list[Offer]) -> Blend:
        self.workers.stage(title, len(offers))
        each: Any = map if len(self.folds) > SIDE_BY_SIDE_ROWS else self.workers.gather
        tried = each(self._try, offers)
        self.entries = [entry for entries in tried for entry in entries]
        near = shortlist(self.entries, self.calibrator.weights.sum(), TUNING_REACH)
        for entries in self.workers.gather(self._refine, _by_run(near)):
            self.entries += entries
        return blend(self.entries, self.calibrator, self.groups)

    def _try(self, offer: Offer) -> list[Entry]:
        at, kind, candidate = offer
        part, options = self.race.parts[at], self.race.options
        run = candidate(
            Task(part, self.sources[at], self.folds, options, self.workers, self.calibrator.loss)
        )
        self.workers.advance()
        return self._entries(at, kind, run, run.trials)

    def _refine(self, entries: list[Entry]) -> list[Entry]:
        first = entries[0]
        trials = first.run.refined([entry.trial for entry in entries])
        return self._entries(first.part, first.kind, first.run, trials)

    def _entries(self, at: int, kind: Kind, run: Run, trials: list[Trial]) -> list[Entry]:
        self.workers.poll()
        return [
            Entry(at, kind, run, trial, self.calibrator.temper(trial.scores)) for trial in trials
        ]

    def finalists(self, blended: Blend) -> list[Offer]:
        """The successors of each part's main trials, and of kinds that may yet overtake them."""
        shares, offers = dict(zip(blended.entries, blended.calibration.shares)), []
        most = MOST_FINALISTS if self.race.options.n_samples > SIDE_BY_SIDE_ROWS else None
        for at in sorted({entry.part for entry in self.entries}):
            best, *others = (entry for entry in leaders(self.entries) if entry.part == at)
            least = FINALIST_SHARE * max(shares.get(entry, 0) for entry in (best, *others))
            late = [
                entry
                for entry in (best, *others)
                if entry.kind.learns_late and entry.loss < LATE_REACH * best.loss
            ]
            worst = best.loss + (1 - FINALIST_GAIN) * max(self.calibrator.blind_loss - best.loss, 0)
            main = [best, *(e for e in others if shares.get(e, 0) > least and e.loss <= worst)]
            offers += _successors([entry for entry in main if entry not in late])[:most]
            offers += _successors(late)
        return offers

    def survivors(self) -> list[Offer]:
        """The successors of each part's best run, and of those that its blend would miss."""
        offers = []
        for at in sorted({entry.part for entry in self.entries}):
            best, *others = _by_run([entry for entry in leaders(self.entries) if entry.part == at])
            kept, loss = [best], best[0].loss
            for own in others:
                joined = blend([run[0] for run in (*kept, own)], self.calibrator, self.groups)
                if joined.calibration.loss < (1 - SURVIVOR_GAIN) * loss:
                    kept, loss = [*kept, own], joined.calibration.loss
            offers += _successors([own[0] for own in kept])
        return offers

    def members(self, blended: Blend) -> list[Placed]:
        weights = dict(zip(blended.entries, blended.calibration.weights))

        def train(entries: list[Entry]) -> Placed:
            member = entries[0].run.member({entry.trial: weights[entry] for entry in entries})
            return Placed(entries[0].part, entries[0].kind.name, member)

        return self.workers.gather(train, _by_run(blended.entries))

    def results(self, blended: Blend | None) -> list[Result]:
        shares = dict(zip(blended.entries, blended.calibration.shares)) if blended else {}
        found = []
        for entry in self.entries:
            params = {"kernel": entry.kind.kernel, **entry.trial.params}
            if len(self.race.parts) > 1:
                params["part"] = self.race.parts[entry.part].name
            found.append(Result(params, entry.loss, len(self.folds), shares.get(entry, 0.0)))
        return found


def _successors(entries: list[Entry]) -> list[Offer]:
    return [
        (own[0].part, own[0].kind, candidate)
        for own in _by_run(entries)
        for candidate in own[0].run.successors([entry.trial for entry in own])
    ]


def _by_run(entries: list[Entry]) -> list[list[Entry]]:
    """Each run's entries, the best first."""
    groups: dict[int, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.loss):
        groups.setdefault(id(entry.run), []).append(entry)
    return list(groups.values())
