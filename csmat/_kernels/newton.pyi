from collections.abc import Callable

import numpy as np

def pulls_at(
    scores: np.ndarray, labels: np.ndarray, pair_weights: np.ndarray
) -> tuple[float, np.ndarray]: ...

class Newton:
    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        pair_weights: np.ndarray,
        alpha: float,
        unknowns: np.ndarray,
        factor_with_ridge: Callable[[np.ndarray, float], tuple[np.ndarray, float]],
    ) -> None: ...
    def curvature(self) -> np.ndarray: ...
    def run(self, objectives: np.ndarray, tol: float) -> tuple[int, bool]: ...
