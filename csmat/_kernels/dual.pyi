import numpy as np

def ascend(
    gram: np.ndarray,
    labels: np.ndarray,
    pair_weights: np.ndarray,
    alpha: float,
    duals: np.ndarray,
    intercepts: np.ndarray,
    scores: np.ndarray,
    objectives: np.ndarray,
    tol: float,
    seed: int,
) -> tuple[int, bool]: ...
