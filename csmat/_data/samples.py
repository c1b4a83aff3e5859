"""Reading samples in place: their moments, their scaling and their linear scores."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from .._kernels.passes import Reader
from .._runtime.threads import Workers

# A slice is the unit of threading. Its size depends on the data alone, so results do not depend
# on the threads, and it is small enough for a prompt Ctrl-C.
SLICE_VALUES = 2**22
THREADED_PRODUCTS = 2**18  # fewer take less time than limiting the threads of BLAS does
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples cover [0, 1) evenly, in step with no period
NATIVE = tuple(np.dtype(code) for code in "Bfd")


def slices(n: int, width: int, values: int = SLICE_VALUES) -> list[slice]:
    """Equal parts of `n` rows, an even number of them if more than one."""
    count = -(-n * width // values)
    count = min(count + (count % 2 and count > 1), n)
    return [slice(n * part // count, n * (part + 1) // count) for part in range(count)]


def reading_cost(width: int, n_scores: int) -> int:
    """The time to score one sample, in values read.

    As measured, 32 products take as long as one read, and handling a score as long as 16.
    """
    return width * (1 + n_scores // 32) + 16 * n_scores


def readable(samples: np.ndarray) -> np.ndarray:
    """The samples in a type that the kernels read, holding every value exactly."""
    if samples.dtype in NATIVE:
        return samples
    return samples.astype(np.float32 if samples.itemsize <= 2 else np.float64)


def refuse_non_finite(samples: np.ndarray) -> None:
    """Raise, for samples whose sums came out NaN or infinite."""
    if np.isnan(samples).any():
        raise ValueError(
            "Input X contains NaN. Use MatrixClassifierCV, which takes gaps, or impute them."
        )
    raise ValueError("Input X contains infinity or a value too large (beyond 1e150): clip it.")


@dataclass(frozen=True)
class Moments:
    """The total weight, and each entry's weighted mean and sum of squared deviations."""

    weight: float
    mean: np.ndarray
    scatter: np.ndarray

    @staticmethod
    def of(samples: np.ndarray, weights: np.ndarray) -> "Moments":
        # Deviations from one real sample are small even where the values are not.
        samples = readable(samples)
        origin = samples[weights.argmax()].astype(np.float64).ravel()
        totals = Reader(samples, origin).moments(weights)
        if not np.isfinite(totals).all():
            refuse_non_finite(samples)
        weight = float(weights.sum())
        shift = totals[0] / (weight or 1)
        return Moments(weight, origin + shift, np.maximum(totals[1] - shift * totals[0], 0))

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's pairwise update."""
        if self.weight == 0 or other.weight == 0:
            return self if other.weight == 0 else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = self.scatter + other.scatter + gap * gap * (self.weight * share)
        return Moments(weight, self.mean + gap * share, scatter)


def take_moments(samples: np.ndarray, weights: np.ndarray, workers: Workers) -> Moments:
    parts = slices(len(samples), samples[0].size)
    return reduce(add, workers.map(lambda part: Moments.of(samples[part], weights[part]), parts))


def row_spreads(moments: Moments, d1: int, dtype: np.dtype) -> np.ndarray:
    """The root mean square of each centred row; zero where that is only rounding."""
    d2 = len(moments.mean) // d1
    variances = moments.scatter.reshape(d1, d2).sum(axis=1) / (moments.weight * d2)
    rounding = 2.0**-24 if dtype == np.float32 else 2.0**-50
    spreads = np.sqrt(variances)
    spreads[spreads <= rounding * np.abs(moments.mean).reshape(d1, d2).max(axis=1)] = 0
    return spreads


@dataclass(frozen=True)
class Scaling:
    """Solvers work on (sample - centre) * factors. Both are flat."""

    centre: np.ndarray
    factors: np.ndarray

    @staticmethod
    def of(moments: Moments, d1: int, dtype: np.dtype, scale: bool = True) -> "Scaling":
        """Rows of unit mean square, or else the input's units. Constant rows drop out."""
        spreads = row_spreads(moments, d1, dtype)
        varying = spreads > 0
        factors = varying / (spreads + ~varying) if scale else varying.astype(np.float64)
        return Scaling(moments.mean, factors.repeat(len(moments.mean) // d1))

    def to_unit_norm(self, moments: Moments) -> tuple["Scaling", float]:
        """The scaling under which the mean squared norm is 1, and the norm that it divides by."""
        norm = float(np.sqrt((moments.scatter * self.factors) @ self.factors / moments.weight)) or 1
        return Scaling(self.centre, self.factors / norm), norm

    def reader(self, samples: np.ndarray) -> Reader:
        return Reader(readable(samples), self.centre, self.factors)

    def apply(
        self, samples: np.ndarray, rows: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        """A scaled copy of the chosen samples, flattened."""
        if rows is not None and samples.dtype not in NATIVE:
            samples, rows = samples[rows], None
        count = len(samples) if rows is None else len(rows)
        out: np.ndarray = np.empty((count, len(self.centre)), dtype)
        if len(out):
            self.reader(samples).take(rows, out)
        return out

    def to_input(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same flat weights and intercepts, for samples in the input's units."""
        weights = weights * self.factors
        # BLAS might use its threads here, which would then spin through the caller's next step.
        return weights, offsets - np.einsum("kj,j->k", weights, self.centre)

    def from_input(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        varying = self.factors > 0
        return weights * (varying / (self.factors + ~varying)), offsets + weights @ self.centre


def linear_scores(
    samples: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """samples . weights + intercepts in float64, whatever the samples' type. Weights are flat."""
    out = np.empty((len(samples), len(weights)))

    def score(part: slice) -> None:
        if not Reader(readable(samples[part])).scores(weights, intercepts, out[part]):
            refuse_non_finite(samples[part])

    if len(samples) * weights.size < THREADED_PRODUCTS:
        score(slice(None))
    else:
        with Workers(n_jobs) as workers:
            cost = reading_cost(weights.shape[1], len(weights))
            list(workers.map(score, slices(len(samples), cost)))
    return out
