from collections.abc import Callable

import numpy as np

TILES_PAY: bool

class HoKashyap:
    @property
    def steps(self) -> int: ...
    @property
    def converged(self) -> bool: ...
    @property
    def signal(self) -> float: ...
    def __init__(
        self,
        samples: np.ndarray,
        rows: np.ndarray,
        starts: np.ndarray,
        sample_weights: np.ndarray,
        u: np.ndarray,
        row_penalty: float,
        column_penalty: float,
        rho: float,
        b0: float,
        use_moments: bool,
        use_tiles: bool,
        poll: Callable[[], None],
    ) -> None: ...
    def write_solution(self, out: np.ndarray) -> None: ...

def run(problems: list[HoKashyap], objectives: np.ndarray, tol: float) -> None: ...
def count_votes(pair_scores: np.ndarray, present: np.ndarray, totals: np.ndarray) -> None: ...
