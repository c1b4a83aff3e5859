"""What a table's missing number probably was, given the rest of its row.

A median alone would put the row where no real one lies, if its columns move together. The fill is
the conditional mean of a normal distribution: with precision P, and deviations z in which the
gaps m are zero, it is -inv(P[m, m]) P[m, :] z.
"""

from dataclasses import dataclass

import numpy as np

from .samples import slices
from .state import Section, State

MOST_COLUMNS = 128  # beyond it, one column matters too little to be worth a matrix of all pairs
MOST_GAPS = 16  # in a row, for the time of its solve
ROWS_PER_COLUMN = 3  # fewer do not show the correlations
RIDGE = 0.003  # beside a term that falls with more rows; it keeps copied columns solvable
LEAST_PRECISION = 2  # the others explain half of a column, or its median is the safer fill
MOST_SPREADS = 10.0  # a larger deviation says no more about the other columns


@dataclass(frozen=True)
class Fills:
    spreads: np.ndarray  # per column; zero for those that take no part
    precision: np.ndarray  # among the others

    @staticmethod
    def learn(deviations: np.ndarray) -> "Fills":
        """From deviations from the typical row, which are zero for gaps and categories."""
        with np.errstate(over="ignore"):
            spreads = np.sqrt(np.square(deviations).mean(axis=0))
        spreads[np.isinf(spreads)] = 0
        n, d = len(deviations), int(np.count_nonzero(spreads))
        if not 1 < d <= min(MOST_COLUMNS, n / ROWS_PER_COLUMN):
            return Fills.none(len(spreads))
        z = deviations[:, spreads > 0] / spreads[spreads > 0]
        precision = np.linalg.inv(z.T @ z / n + (RIDGE + d / n / 2) * np.eye(d))
        useful = precision.diagonal().max() > LEAST_PRECISION
        return Fills(spreads, precision) if useful else Fills.none(len(spreads))

    @staticmethod
    def none(n_columns: int) -> "Fills":
        return Fills(np.zeros(n_columns), np.empty((0, 0)))

    def shifts(self, deviations: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The likely deviation of each gap, and zero elsewhere."""
        columns, shifts = np.flatnonzero(self.spreads), np.zeros(gaps.shape)
        spreads, gaps = self.spreads[columns], gaps[:, columns]
        limits = MOST_SPREADS * spreads
        z = deviations[:, columns].clip(-limits, limits) / spreads
        foreseeable = self.precision.diagonal() > LEAST_PRECISION
        counts = gaps.sum(axis=1) * gaps[:, foreseeable].any(axis=1)
        for count in {*counts.tolist()} & {*range(1, MOST_GAPS + 1)}:
            alike = np.flatnonzero(counts == count)
            for block in slices(len(alike), count * len(columns)):
                rows = alike[block]
                m = gaps[rows].nonzero()[1].reshape(len(rows), count)
                pulls = (self.precision[m] * z[rows, None]).sum(axis=2, keepdims=True)
                among = self.precision[m[:, :, None], m[:, None, :]]
                solved = pulls / among if count == 1 else np.linalg.solve(among, pulls)
                shifts[rows[:, None], columns[m]] = -solved[:, :, 0] * (spreads * foreseeable)[m]
        return shifts

    def state(self) -> State:
        return {"spreads": self.spreads, "precision": self.precision}

    @staticmethod
    def restore(section: Section, coded: np.ndarray) -> "Fills":
        spreads = section.array("spreads", np.float64, len(coded), least=0)
        d = int(np.count_nonzero(spreads))
        fits = d <= MOST_COLUMNS and not spreads[coded].any() and spreads.max() < 1e155
        section.require(fits, "spreads", f"be those of at most {MOST_COLUMNS} columns of numbers")
        precision = section.array("precision", np.float64, d, d)
        bounded = (abs(precision) <= 2 / RIDGE).all()
        definite = bounded and (np.linalg.eigvalsh(precision + precision.T) > 1e-3).all()
        section.require(definite, "precision", "be the inverse of a correlation matrix")
        return Fills(spreads, precision)
