import numpy as np

def bin_columns(
    table: np.ndarray, columns: np.ndarray, edges: np.ndarray, bins: np.ndarray
) -> None: ...
def add_trees(
    bins: np.ndarray,
    sizes: np.ndarray,
    classes: np.ndarray,
    features: np.ndarray,
    rules: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None: ...
