import numpy as np

def pool_series(
    series: np.ndarray,
    mixes: np.ndarray,
    taps: np.ndarray,
    spans: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray: ...
def pool_images(
    images: np.ndarray, filters: np.ndarray, cells: int, floor: float
) -> np.ndarray: ...
def city_block(rows: np.ndarray, columns: np.ndarray) -> np.ndarray: ...
