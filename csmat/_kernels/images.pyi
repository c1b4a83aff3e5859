import numpy as np

def pool_images(
    images: np.ndarray,
    filters: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    floor: float,
    threshold: float,
) -> np.ndarray: ...
def describe_cells(
    means: np.ndarray, cells: int, mirrored: bool, softness: float
) -> np.ndarray: ...
