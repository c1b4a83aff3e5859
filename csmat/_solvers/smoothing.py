"""The smoothing penalty tr(W' S1 W S2), with S = I + strength D'D.

D'D is diagonal in the DCT basis. There, dividing each coefficient by the root of its eigenvalue
turns the penalty into a plain sum of squares, and keeps the rank of W.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dctn, idctn


@dataclass(frozen=True)
class Smoothing:
    """Maps flat (m, d1 d2) arrays between the input's coordinates and the whitened ones."""

    shape: tuple[int, int]
    strengths: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def axes(self) -> tuple[int, ...]:
        return tuple(a + 1 for a in (0, 1) if self.strengths[a] > 0 and self.shape[a] > 1)

    @cached_property
    def gains(self) -> np.ndarray:
        rows, columns = (
            (1 + strength * (2 - 2 * np.cos(np.pi * np.arange(d) / d))) ** -0.5
            for strength, d in zip(self.strengths, self.shape)
        )
        return np.outer(rows, columns)

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """For samples and gradients."""
        return self._forward(rows, 1) if self.axes else rows

    def whiten_weights(self, weights: np.ndarray) -> np.ndarray:
        return self._forward(weights, -1) if self.axes else weights

    def restore_weights(self, weights: np.ndarray) -> np.ndarray:
        """The inverse of `whiten_weights`, and the transpose of `whiten`."""
        if not self.axes:
            return weights
        spectra = weights.reshape(-1, *self.shape) * self.gains.astype(weights.dtype)
        return idctn(spectra, axes=self.axes, norm="ortho").reshape(weights.shape)

    def _forward(self, rows: np.ndarray, power: int) -> np.ndarray:
        spectra = dctn(rows.reshape(-1, *self.shape), axes=self.axes, norm="ortho")
        spectra *= (self.gains**power).astype(rows.dtype)
        return spectra.reshape(rows.shape)
