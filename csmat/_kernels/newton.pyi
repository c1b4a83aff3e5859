import numpy as np

class Newton:
    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        pair_weights: np.ndarray,
        alpha: float,
        unknowns: np.ndarray,
    ) -> None: ...
    def curvature(self) -> np.ndarray: ...
    def run(self, objectives: np.ndarray, tol: float) -> tuple[int, bool]: ...
