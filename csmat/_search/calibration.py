"""From validation scores to probabilities: softmax(sum_c weight_c scores_c + biases)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import entr

from .._data.folds import Folds
from .._kernels.softmax import log_normalisers

IMAGINED_ERRORS = 0.15  # in all, which keeps the weights finite when no validation sample is wrong
WEIGHT_PENALTY = 1e-3  # on the size of the logits, for the same reason
PRIOR_POWER, PRIOR_PENALTY = 0.5, 1.0  # scores hold some of the class frequencies already
BIAS_PENALTY = 1.5  # a class moves from its frequency only as far as several samples ask
ANCHOR_PENALTY = 0.8  # likewise, a weight from its share of the anchor
UNKNOWN = -1e4  # the logit of a class that a fold's model never saw
LEAST_SIZE = 1e-6  # smaller scores are the rounding of a model that learnt nothing
MOST_STEPS = 50
TOL = 1e-3  # a step that promises less than this share of the loss is not taken


@dataclass(frozen=True)
class Calibration:
    weights: np.ndarray
    biases: np.ndarray
    loss: float
    shares: np.ndarray  # of the blend's logits, by size


class Calibrator:
    """Fits weights and biases by the log loss on the scored samples. Scores are (K, samples)."""

    def __init__(self, folds: Folds) -> None:
        owners, self.positions = folds.scored.nonzero()
        self.codes = codes = folds.codes[self.positions]
        n_classes, masses = folds.n_classes, folds.class_masses[-1]
        # A sample that several folds score still counts once.
        weights = folds.weights[self.positions] / folds.scored.sum(axis=0)[self.positions]
        # Scored samples stand for their whole class; a class with none takes no part.
        scored_masses = np.bincount(codes, weights, n_classes)
        weights *= masses[codes] / scored_masses[codes]
        self.weights = weights * (len(np.unique(self.positions)) / weights.sum())
        known = ((folds.class_masses[:-1] > 0) & (scored_masses > 0)).T[:, owners]
        priors = masses / masses.sum()
        self.log_priors = np.log(priors) - np.log(priors).mean()
        self.offsets = np.ascontiguousarray(np.where(known, 0, UNKNOWN))
        self.known = known.astype(np.float32, order="C")
        self.n_known = self.known.sum(axis=0)
        self.in_training = folds.train[owners, self.positions]
        # Platt's smoothing. What it takes from the true class goes to the others by frequency,
        # which lifts no rare class.
        counts = np.bincount(folds.codes[folds.test.any(axis=0)])  # a holdout may be small
        doubts = IMAGINED_ERRORS / n_classes / (counts[codes] + 2)
        self.targets = priors[:, None] * known * doubts
        self.targets[codes, np.arange(len(codes))] += 1 - self.targets.sum(axis=0)
        self.weighted_targets = self.targets * self.weights
        shares = self.weighted_targets.sum(axis=1) / self.weights.sum()
        self.blind_loss = float(entr(shares).sum())  # of the class frequencies alone
        self._tempered: dict[int, tuple[np.ndarray, Calibration]] = {}

    def centred(self, scores: np.ndarray) -> np.ndarray:
        """Scores whose sum over the known classes is zero."""
        means = np.einsum("...km,km->...m", scores, self.known) / self.n_known
        scores = np.subtract(scores, means[..., None, :], order="C")
        scores *= self.known
        if self.in_training.any():
            # A class's only sample is scored by a model that trained on it. A new sample of that
            # class is taken to lie halfway between it and the others.
            scores[..., self.in_training] += scores.mean(axis=-1, keepdims=True)
            scores[..., self.in_training] /= 2
        return scores

    def evidence(self, scores: np.ndarray, fitted: Calibration) -> np.ndarray:
        """The blend's logits, without its biases."""
        return self.centred(np.tensordot(fitted.weights, scores, 1))

    def temper(self, scores: np.ndarray) -> Calibration:
        """One trial's weight, with biases that only follow the class frequencies."""
        if id(scores) not in self._tempered:
            # Holding the scores keeps their id from being reused.
            self._tempered[id(scores)] = scores, _Problem(self, scores[None], None, 1.0).solve()
        return self._tempered[id(scores)][1]

    def loss(self, scores: np.ndarray) -> float:
        return self.temper(scores).loss

    def blend(self, scores: np.ndarray, anchor: np.ndarray, worth: float = 1.0) -> Calibration:
        """Non-negative weights in proportions near the `anchor`'s, and shrunken biases.

        Each scored sample is `worth` so many independent ones.
        """
        return _Problem(self, scores, anchor, worth).solve()


@dataclass(frozen=True)
class _Point:
    """The unknowns, and at them the penalised and the plain loss with the former's derivatives."""

    unknowns: np.ndarray
    value: float
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray


class _Problem:
    """The unknowns are a factor for each score and one for the log priors, then any free biases."""

    def __init__(
        self, calibrator: Calibrator, scores: np.ndarray, anchor: np.ndarray | None, worth: float
    ) -> None:
        self.calibrator, self.count = calibrator, len(scores)
        self.factors, self.biases = slice(self.count + 1), slice(self.count + 1, None)
        scores = calibrator.centred(scores)
        sizes = np.sqrt(np.einsum("ckm,ckm->c", scores, scores) / scores[0].size)
        self.gains = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > LEAST_SIZE)
        self.terms = np.empty((self.count + 1, *scores.shape[1:]), np.float32)
        self.terms[:-1] = scores * self.gains[:, None, None]
        self.terms[-1] = calibrator.log_priors[:, None]
        self.proba = np.empty(scores.shape[1:])
        free = 0 if anchor is None else scores.shape[1]
        starts = np.ones(1) if anchor is None else anchor * sizes + 1e-3
        self.start = np.concatenate((starts, [PRIOR_POWER], np.zeros(free)))
        self.centre = np.concatenate((0 * starts, self.start[self.count :]))
        penalty = np.diag([WEIGHT_PENALTY] * self.count + [PRIOR_PENALTY] + [BIAS_PENALTY] * free)
        if anchor is not None:
            # Each weight's ratio to its anchor, less the mean ratio: the overall size stays free.
            shares = starts / starts.sum()
            relative = (
                (np.eye(self.count) - shares) / starts * np.sqrt(shares * self.count)[:, None]
            )
            penalty[: self.count, : self.count] += ANCHOR_PENALTY * relative.T @ relative
        self.penalty = penalty / worth
        targets = calibrator.weighted_targets
        wanted = np.einsum("ckm,km->c", self.terms, targets)
        self.wanted = np.concatenate((wanted, targets.sum(axis=1)[:free]))

    def solve(self) -> Calibration:
        """Newton's method, with halved steps."""
        point = self._evaluate(self.start)
        for _ in range(MOST_STEPS):
            step = _bounded_step(point.hessian, point.gradient, point.unknowns[: self.count])
            if -point.gradient @ step < TOL * point.value:
                break
            while (trial := self._evaluate(point.unknowns + step)).value > point.value:
                step /= 2
                if abs(step).max() < 1e-9:
                    break
            point = trial
        weights, free = point.unknowns[: self.count].clip(0), point.unknowns[self.biases]
        biases = point.unknowns[self.count] * self.calibrator.log_priors
        if len(free):
            biases += free
        loss = point.loss / self.calibrator.weights.sum()
        return Calibration(weights * self.gains, biases, loss, weights / (weights.sum() or 1))

    def _evaluate(self, unknowns: np.ndarray) -> _Point:
        weights, offsets = self.calibrator.weights, self.calibrator.offsets
        free = unknowns[self.biases]
        offsets = offsets + free[:, None] if len(free) else offsets
        total, gradient, hessian = log_normalisers(
            self.terms, unknowns[self.factors], offsets, weights, self.proba
        )
        if len(free):
            mass = self.proba * weights
            means = np.einsum("ckm,km->cm", self.terms, self.proba)
            cross = np.einsum("ckm,km->ck", self.terms, mass) - means @ mass.T
            own = np.diag(mass.sum(axis=1)) - mass @ self.proba.T
            gradient = np.concatenate((gradient, mass.sum(axis=1)))
            hessian = np.block([[hessian, cross], [cross.T, own]])
        loss, pull = total - self.wanted @ unknowns, self.penalty @ (unknowns - self.centre)
        value = loss + pull @ (unknowns - self.centre) / 2
        return _Point(unknowns, value, loss, gradient - self.wanted + pull, hessian + self.penalty)


def _bounded_step(hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The Newton step under which the leading unknowns, now at `weights`, stay non-negative."""
    count = len(weights)
    step = -np.linalg.solve(hessian, gradient)
    if (weights + step[:count]).min() >= 0:
        return step
    # Minimise over the free unknowns first; what is left is non-negative least squares.
    inverse = np.linalg.inv(hessian)[:, :count]
    root = np.linalg.inv(np.linalg.cholesky(inverse[:count]))
    best = nnls(root, root @ (weights + step[:count]), maxiter=100 * count)[0]
    return step + inverse @ np.linalg.solve(inverse[:count], best - weights - step[:count])
