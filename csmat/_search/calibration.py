"""From validation scores to probabilities: softmax(sum_c weight_c scores_c + biases)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .folds import Data

IMAGINED_ERRORS = 0.2
BIAS_PENALTY = 3.0
ANCHOR_PENALTY = 0.3


@dataclass(frozen=True)
class Calibration:
    weights: np.ndarray
    biases: np.ndarray
    loss: float
    shares: np.ndarray  # of the blend's logits, by size


class Calibrator:
    """Fits weights and biases by the log loss on the scored samples. Scores are (K, samples)."""

    def __init__(self, data: Data) -> None:
        folds, rows = data.scored.nonzero()
        codes, n_classes = data.codes[rows], data.n_classes
        # A sample that several folds score still counts once.
        weights = data.weights[rows] / data.scored.sum(axis=0)[rows]
        # Scored samples stand for their whole class; a class with none takes no part.
        masses = np.bincount(codes, weights, n_classes)
        shares = data.class_masses[-1][codes] / masses[codes]
        self.weights = weights * shares * (weights.sum() / (weights @ shares))
        known = ((data.class_masses[:-1] > 0) & (masses > 0)).T[:, folds]
        priors = data.class_masses[-1] / data.class_masses[-1].sum()
        self.log_priors = np.log(priors) - np.log(priors).mean()
        self.offsets = np.where(known, 0, -1e4)
        self.known = known / known.sum(axis=0)
        # Platt's smoothing keeps the weights finite when no validation sample is wrong. What it
        # takes from the true class goes to the others by frequency, which lifts no rare class.
        doubts = IMAGINED_ERRORS / n_classes / (np.bincount(data.codes)[codes] + 2)
        self.targets = priors[:, None] * known * doubts
        self.targets[codes, np.arange(len(rows))] += 1 - self.targets.sum(axis=0)
        self.weighted_targets = self.targets * self.weights

    def fit(self, scores: np.ndarray, anchor: np.ndarray | None = None) -> Calibration:
        """Non-negative weights for a stack of scores, and shrunken biases.

        With an `anchor`, the weights start there and a penalty keeps their proportions
        near its own.
        """
        count, n_classes, m = scores.shape
        scores = scores - np.einsum("ckm,km->cm", scores, self.known)[:, None]
        scores *= self.known > 0
        sizes = np.sqrt(np.einsum("ckm,ckm->c", scores, scores) / (n_classes * m)) + 1e-12
        # The unknowns: a weight per score, one for the log priors, and a bias per class.
        terms = np.empty((count + 1, n_classes, m))
        terms[:-1], terms[-1] = scores / sizes[:, None, None], self.log_priors[:, None]
        x, penalty = np.zeros(count + 1 + n_classes), np.zeros((count + 1 + n_classes,) * 2)
        centre = x.copy()
        x[:count], centre[count] = 1 / count if anchor is None else anchor * sizes + 1e-3, 0.5
        x[count] = centre[count]
        penalty.flat[:: len(x) + 1] = [*[1e-3] * count, 1, *[BIAS_PENALTY] * n_classes]
        if anchor is not None:
            relative = (np.eye(count) - 1 / count) / x[:count]
            penalty[:count, :count] += ANCHOR_PENALTY * relative.T @ relative
        flat = terms.reshape(count + 1, -1)
        wanted = np.concatenate(
            (flat @ self.weighted_targets.ravel(), self.weighted_targets.sum(axis=1))
        )

        def evaluate(x: np.ndarray) -> tuple[float, float, np.ndarray]:
            logits = (x[: count + 1] @ flat).reshape(n_classes, m)
            logits += x[count + 1 :, None] + self.offsets
            top = logits.max(axis=0)
            logits -= top
            proba = np.exp(np.maximum(logits, -60, out=logits), out=logits)
            totals = proba.sum(axis=0)
            loss = float(self.weights @ (np.log(totals) + top) - wanted @ x)
            return loss + (x - centre) @ penalty @ (x - centre) / 2, loss, proba / totals

        value, loss, proba = evaluate(x)
        for _ in range(50):
            gradient, hessian = self._derivatives(terms, proba)
            gradient += penalty @ (x - centre) - wanted
            step = _bounded_step(hessian + penalty, gradient, x[:count])
            if -gradient @ step < 1e-3 * value:
                break
            while (trial := evaluate(x + step))[0] > value and abs(step).max() > 1e-9:
                step /= 2
            x, (value, loss, proba) = x + step, trial
        biases = x[count] * self.log_priors + x[count + 1 :]
        weights = x[:count].clip(0)
        shares = weights / (weights.sum() or 1)
        return Calibration(weights / sizes, biases, loss / self.weights.sum(), shares)

    def _derivatives(self, terms: np.ndarray, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Hessian of the weighted sum of log normalisers."""
        count, mass = len(terms), proba * self.weights
        means = np.concatenate((np.einsum("ckm,km->cm", terms, proba), proba))
        weighted = terms * mass
        hessian = -(means * self.weights) @ means.T
        hessian[:count, :count] += weighted.reshape(count, -1) @ terms.reshape(count, -1).T
        cross = weighted.sum(axis=2)
        hessian[:count, count:] += cross
        hessian[count:, :count] += cross.T
        hessian[count:, count:] += np.diag(mass.sum(axis=1))
        return means @ self.weights, hessian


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
