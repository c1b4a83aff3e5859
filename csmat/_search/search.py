"""One procedure for every kind: train without costs, score on held-out samples, calibrate, blend.

Views are compared on a bounded sample. With more data, the winners are trained and calibrated
again on all of it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.memory import require_memory
from .._runtime.threads import Workers
from .._solvers.smoothing import Smoothing
from . import kinds
from .calibration import Calibration, Calibrator
from .ensemble import Ensemble, Member
from .folds import Data
from .kinds import Options, Sample, Task, View
from .maps import Smoothed
from .spaces import Embedding, FeatureSpace, Head, SampleSpace, Space

SEARCH_ROWS = 650
DECADES = 2  # how far alpha may move from its start
HINGE_VIEWS = 3
BLENDED = 8
LEAST_SHARE = 0.04
WIDEST_GRAM = 4096


@dataclass(eq=False)
class Candidate:
    """A head on a view, with its models per fold and their calibrated validation scores."""

    view: View
    head: Head
    space: Space | None
    models: np.ndarray | None  # kept for the hinge, from which low ranks start
    scores: np.ndarray
    calibration: Calibration
    n_samples: int
    share: float = 0.0  # of the final blend
    final: Member | None = None  # trained on all samples; the last weights are intercepts

    @property
    def loss(self) -> float:
        return self.calibration.loss

    @property
    def params(self) -> dict[str, Any]:
        head = self.head
        return {**self.view.params, "loss": head.loss, "alpha": head.alpha, "rank": head.rank}

    def trained_on_all(self) -> Member:
        if self.final is None:
            assert self.space is not None
            space, last = self.space, len(self.space.data.train)
            (model,) = space.train(self.head, range(last, last + 1))
            weights = space.embedding.on_raw(space.on_features(model))
            self.final = Member(space.embedding.mapping, weights)
        return self.final


def check_size(n: int, width: int, n_folds: int, n_classes: int) -> None:
    """Refuse a search that would not fit in memory."""
    n = _search_size(n, n_classes)
    require_memory(
        n * 64 * (width + 8 * n + 8 * n_folds * n_classes),
        f"A search on {n} samples of {width} values, in {n_folds} folds",
        "Downsample the samples, use fewer folds, or use MatrixClassifier.",
    )


def _search_size(n: int, n_classes: int) -> int:
    size = max(SEARCH_ROWS, 5 * n_classes)
    return size if n > size + SEARCH_ROWS else n


def search(
    data: Data, options: Options, rng: np.random.Generator, workers: Workers
) -> tuple[Ensemble, list[Candidate], float]:
    """The blend, every candidate that was tried, and the blend's validation log loss."""
    data, tilts = data.tilted()
    size = _search_size(len(data), data.n_classes)
    few = data.subsample(size, rng) if size < len(data) else data
    few.require_two_scored_classes()
    workers.stage("candidates")
    judge = _Judge(few, options, workers)
    tried = judge.compare(Sample(few, len(data), options, workers.silent()), rng)
    chosen, blend = judge.blend(tried)
    if few is not data:
        # Each view costs passes over all the data, which a small share does not pay for.
        groups = _by_view(chosen)
        shares = [sum(candidate.share for candidate in group) for group in groups]
        groups = [group for group, share in zip(groups, shares) if share >= max(shares) / 4]
        for candidate in tried:
            candidate.space, candidate.share = None, 0.0
        workers.stage("all samples", len(groups))
        judge, finalists = _Judge(data, options, workers), []
        for group in groups:
            view, heads = group[0].view, [candidate.head for candidate in group]
            finalists += judge.retrain(view, view.embedding(data, rng), heads)
        tried += finalists
        chosen, blend = judge.blend(finalists)
    # Candidates of one view share their space, so they stay on one thread.
    list(workers.map(lambda group: [c.trained_on_all() for c in group], _by_view(chosen)))
    return _assemble(data, chosen, blend, -np.log(tilts)), tried, blend.loss


def _by_view(candidates: list[Candidate]) -> list[list[Candidate]]:
    groups: dict[int, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(id(candidate.view), []).append(candidate)
    return list(groups.values())


def _best(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.loss)


class _Judge:
    def __init__(self, data: Data, options: Options, workers: Workers) -> None:
        self.data, self.options, self.workers = data, options, workers
        self.calibrator, self.folds = Calibrator(data), range(len(data.train))

    def evaluate(self, view: View, space: Space, heads: list[Head]) -> list[Candidate]:
        models = np.array([space.train(head, self.folds) for head in heads])
        found = []
        for head, fits, scores in zip(heads, models, space.validate(models)):
            kept, calibration = (
                fits if head.loss == "hinge" else None,
                self.calibrator.fit(scores[None]),
            )
            found.append(Candidate(view, head, space, kept, scores, calibration, len(self.data)))
        return found

    def walk(self, view: View, space: Space, heads: list[Head], decades: int) -> list[Candidate]:
        """Move alpha by decades from the heads' own, down or else up, while the loss falls."""
        tried: list[Candidate] = []

        def loss_at(alpha: float) -> float:
            found = self.evaluate(view, space, [replace(head, alpha=alpha) for head in heads])
            tried.extend(found)
            self.workers.advance(len(found))
            return min(candidate.loss for candidate in found)

        if self.options.alphas is not None:
            for alpha in sorted(self.options.alphas, reverse=True):
                loss_at(alpha)
            return tried
        start = best = loss_at(heads[0].alpha)
        for factor in (0.1, 10.0):
            for power in range(1, decades + 1):
                loss = loss_at(heads[0].alpha * factor**power)
                gained, best = loss < 0.99 * best, min(loss, best)
                if not gained:
                    break
            if best < start:
                break
        return tried

    def compare(self, sample: Sample, rng: np.random.Generator) -> list[Candidate]:
        """Cheap least-squares heads on every view, then the hinge and low ranks on the best."""

        def least_squares(task: Task) -> list[Candidate]:
            tried = []
            for view in task():
                heads = [Head(loss, view.alpha * view.unit) for loss in view.losses]
                tried += self.walk(view, view.space, heads, DECADES)
            return tried

        def hinge(view: View) -> list[Candidate]:
            return self.walk(view, view.space, [Head("hinge", view.unit)], DECADES + 1)

        def low_rank(rank: int) -> list[Candidate]:
            view, space = convex.view, convex.view.space
            assert convex.models is not None
            starts = np.array([space.on_features(model) for model in convex.models])
            features = FeatureSpace(
                self.data, space.embedding, sample.workers, space.features, starts
            )
            decades = 0 if self.options.ranks is None else 1
            return self.walk(view, features, [Head("hinge", view.unit**0.5, rank)], decades)

        tried = self._each(least_squares, kinds.tasks(sample, rng))
        linear = [c for c in _best(tried) if c.view.params["kernel"] == "linear"]
        if not linear:
            return tried
        # Beside a far better kind, the linear models get only the least effort.
        outclassed = linear[0].loss > 1.5 * _best(tried)[0].loss and self.options.ranks is None
        views = [group[0].view for group in _by_view(linear)]
        hinges = self._each(hinge, views[: 1 if outclassed else HINGE_VIEWS])
        convex, tried = _best(hinges)[0], tried + hinges
        if self.options.is_table or outclassed:
            return tried
        shorter = min(sample.shape)
        ranks = self.options.ranks or ([None, min(4, shorter // 2)] if shorter > 1 else [None])
        if None not in ranks:
            tried = [c for c in tried if c.view.params["kernel"] != "linear"]
        limits = dict.fromkeys(min(rank, *sample.shape) for rank in ranks if rank is not None)
        return tried + self._each(low_rank, list(limits))

    def _each(self, function: Any, items: list) -> list[Candidate]:
        return [found for group in self.workers.map(function, items) for found in group]

    def retrain(self, view: View, embedding: Embedding, heads: list[Head]) -> list[Candidate]:
        """A winner's heads on all the data, where neighbouring alphas cost little more."""
        losses = dict.fromkeys(head.loss for head in heads if head.loss != "hinge")
        hinges = list({head.rank: head for head in heads[::-1] if head.loss == "hinge"}.values())
        features = FeatureSpace(self.data, embedding, self.workers)
        space: Space = features
        held, convex = features.features, all(head.rank is None for head in hinges)
        if held is not None and convex and len(held) < features.width:
            space = SampleSpace(self.data, embedding, self.workers, held @ held.T, held)
        elif features.width > WIDEST_GRAM:
            losses, hinges = {}, hinges or [Head("hinge", heads[0].alpha)]
        alpha = next((head.alpha for head in heads if head.loss in losses), 1.0)
        alphas = self.options.alphas or [alpha * 3, alpha / 3, alpha / 30]
        if hinges and space.features is not None and self.options.alphas is None:
            hinges += [replace(hinges[0], alpha=hinges[0].alpha / 10)]
        heads = [Head(loss, alpha) for alpha in alphas for loss in losses] + hinges
        tried = self.evaluate(view, space, heads)
        # Only the best of each loss can be blended. The space is too large to keep for later.
        for candidate in _leaders(tried):
            candidate.trained_on_all()
        for candidate in tried:
            candidate.space = None
        self.workers.advance()
        return tried

    def blend(self, candidates: list[Candidate]) -> tuple[list[Candidate], Calibration]:
        """The best few, as varied as possible, and their joint calibration."""
        leaders, seen = _leaders(candidates), Counter[tuple]()
        places = []
        for candidate in leaders:
            params = candidate.params
            family = params["kernel"], params.get("filters"), params["loss"], params["rank"]
            seen[family] += 1
            places.append(seen[family])
        useful = [
            at for at, c in enumerate(leaders) if c.calibration.weights[0] > 0 and places[at] < 3
        ]
        near = [at for at in useful if leaders[at].loss < 3 * leaders[0].loss + 0.1]
        chosen = [leaders[at] for at in sorted(near, key=places.__getitem__)[:BLENDED]] or leaders[
            :1
        ]
        while True:
            anchor = np.array([c.calibration.weights[0] for c in chosen]) / len(chosen)
            blend = self.calibrator.fit(np.array([c.scores for c in chosen]), anchor)
            kept = [c for c, share in zip(chosen, blend.shares) if share >= LEAST_SHARE]
            if len(kept) in (0, len(chosen)):
                break
            chosen = kept
        for candidate, share in zip(chosen, blend.shares):
            candidate.share = float(share)
        return chosen, blend


def _leaders(candidates: list[Candidate]) -> list[Candidate]:
    """The best alpha of each view, loss and rank, by rising loss."""
    leaders: dict[tuple, Candidate] = {}
    for candidate in _best(candidates):
        leaders.setdefault(
            (id(candidate.view), candidate.head.loss, candidate.head.rank), candidate
        )
    return list(leaders.values())


def _assemble(
    data: Data, chosen: list[Candidate], blend: Calibration, shift: np.ndarray
) -> Ensemble:
    """Sum the weighted models: the linear ones into one, and the others per map."""
    linear, intercepts = np.zeros((data.n_classes, len(data.scaling.centre))), blend.biases + shift
    members: dict[int, Member] = {}
    for candidate, weight in zip(chosen, blend.weights):
        final = candidate.trained_on_all()
        model, mapping = weight * final.weights, final.mapping
        model -= model.mean(axis=0)
        intercepts += model[:, -1]
        if isinstance(mapping, Smoothed):
            linear += Smoothing(mapping.shape, mapping.strengths).restore_weights(model[:, :-1])
        else:
            empty = Member(mapping, np.zeros((data.n_classes, model.shape[1] - 1)))
            members.setdefault(id(mapping), empty).weights[:] += model[:, :-1]
    weights, intercepts = data.scaling.to_input(linear, intercepts - intercepts.mean())
    return Ensemble(weights, intercepts, data.scaling, list(members.values()))
