import numpy as np

def add_votes(
    scores: np.ndarray,
    first: int,
    end: int,
    present: np.ndarray,
    wins: np.ndarray,
    sums: np.ndarray,
) -> None: ...
