import numpy as np

def pool_series(
    series: np.ndarray,
    lengths: np.ndarray,
    mixes: np.ndarray,
    spans: np.ndarray,
    taps: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]: ...
