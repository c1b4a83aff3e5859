"""The data sets of the benchmarks. CSMAT_DATA names a folder of .npz files with X and y."""

import gzip
import os
from pathlib import Path

import numpy as np

IMAGES = ["coil20", "orl", "semeion", "usps", "yale"]
SIGNALS = ["articulary", "eeg_alcohol", "epilepsy", "ering", "libras", "natops", "racketsports"]
MATRICES = IMAGES + SIGNALS
TABLES = ["bcw", "ionosphere", "german", "vehicle", "yeast", "page_blocks", "thyroid", "letter"]
OTHER_TABLES = ["banana", "ecoli", "glass", "shuttle", "water", "winequality_red"]
RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def archive(name: str) -> dict[str, np.ndarray]:
    if "CSMAT_DATA" not in os.environ:
        raise SystemExit(f"Set CSMAT_DATA to a folder that holds {name}.npz.")
    with np.load(Path(os.environ["CSMAT_DATA"], f"{name}.npz")) as arrays:
        return dict(arrays)


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    arrays = archive(name)
    return arrays["X"], arrays["y"]


def halves(y: np.ndarray, seed: int, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A stratified split that trains on half the samples, or on `most` if that is fewer."""
    from sklearn.model_selection import train_test_split

    size = min(len(y) // 2, most or len(y))
    train, test = train_test_split(
        np.arange(len(y)), train_size=size, stratify=y, random_state=seed
    )
    return train, test


def fashion(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The uint8 images of "train" or "t10k", from Debian's dataset-fashion-mnist."""
    folder = Path(os.environ.get("CSMAT_FASHION", "/usr/share/datasets/fashion-mnist"))
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return X, np.frombuffer(labels, np.uint8, offset=8)


def geometric_mean(values: object) -> float:
    return float(np.exp(np.log(np.asarray(values, dtype=float)).mean()))
