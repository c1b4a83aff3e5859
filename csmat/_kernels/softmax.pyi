import numpy as np

def log_normalisers(
    terms: np.ndarray,
    factors: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    proba: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]: ...
