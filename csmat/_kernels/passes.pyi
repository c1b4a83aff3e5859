import numpy as np

def first_highest(scores: np.ndarray) -> np.ndarray: ...

class Reader:
    def __init__(
        self, samples: np.ndarray, centre: np.ndarray | None = None, scale: np.ndarray | None = None
    ) -> None: ...
    def take(self, indices: np.ndarray | None, out: np.ndarray) -> None: ...
    def moments(self, weights: np.ndarray) -> np.ndarray: ...
    def scores(self, weights: np.ndarray, intercepts: np.ndarray, out: np.ndarray) -> bool: ...
    def hinge(
        self,
        weights: np.ndarray,
        intercepts: np.ndarray,
        labels: np.ndarray,
        sample_weights: np.ndarray,
        pair_weights: np.ndarray,
        per_sample: bool,
        active: np.ndarray | None = None,
        lengths: np.ndarray | None = None,
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]: ...
