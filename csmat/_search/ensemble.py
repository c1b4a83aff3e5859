"""A fitted blend: logits that are linear in the samples and in a few feature maps."""

from dataclasses import dataclass

import numpy as np

from .._data.samples import Scaling, linear_scores, slices
from .._runtime.threads import Workers
from .maps import Map


@dataclass(frozen=True)
class Member:
    """Weights (K, F) on the output of a map."""

    mapping: Map
    weights: np.ndarray


@dataclass(frozen=True)
class Ensemble:
    """`weights` (K, D) and `intercepts` are in the input's units; members see scaled samples."""

    weights: np.ndarray
    intercepts: np.ndarray
    scaling: Scaling
    members: list[Member]

    def logits(self, samples: np.ndarray, n_jobs: int | None) -> np.ndarray:
        logits = linear_scores(samples, self.weights, self.intercepts, n_jobs)
        if not self.members:
            return logits

        def add_members(part: slice) -> None:
            # Beyond this an outlier is no nearer to anything, and its square would overflow.
            rows = self.scaling.apply(samples[part]).clip(-1e9, 1e9)
            for member in self.members:
                logits[part] += member.mapping(rows) @ member.weights.T

        width = max(self.weights.shape[1], *(member.weights.shape[1] for member in self.members))
        with Workers(n_jobs) as workers:
            list(workers.map(add_members, slices(len(samples), width, 2**20)))
        return logits
