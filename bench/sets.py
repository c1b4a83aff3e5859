"""The data sets of the benchmarks. CSMAT_DATA names a folder of .npz files with X and y.

It also has a folder for each of the SUITES. There, an archive adds the masks `train` and `test`,
with one row per split, and may add `groups` and `side` (numbers that come with each sample). Short
series end in NaN. A table is a .csv.gz file with the columns `label` and `train`.
"""

import gzip
import os
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

IMAGES = ["coil20", "orl", "semeion", "usps", "yale"]
SIGNALS = ["articulary", "eeg_alcohol", "epilepsy", "ering", "libras", "natops", "racketsports"]
MATRICES = IMAGES + SIGNALS
TABLES = ["bcw", "ionosphere", "german", "vehicle", "yeast", "page_blocks", "thyroid", "letter"]
OTHER_TABLES = ["banana", "ecoli", "glass", "shuttle", "water", "winequality_red"]
SUITES = ["series", "signals", "images", "tables"]
RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def locate(entry: str) -> Path:
    if "CSMAT_DATA" not in os.environ or not Path(os.environ["CSMAT_DATA"], entry).exists():
        raise SystemExit(f"Set CSMAT_DATA to a folder that holds {entry}.")
    return Path(os.environ["CSMAT_DATA"], entry)


def archive(name: str) -> dict[str, np.ndarray]:
    with np.load(locate(f"{name}.npz")) as arrays:
        return dict(arrays)


def members(suite: str) -> list[str]:
    """The sets of a suite, each named as "suite/set"."""
    files = [*locate(suite).glob("*.npz"), *locate(suite).glob("*.csv.gz")]
    return sorted(f"{suite}/{file.name.partition('.')[0]}" for file in files)


def as_held(name: str) -> dict[str, Any]:
    """A suite's set, whose X is in the form that its users would have.

    Tables, and samples with side numbers, are DataFrames. Unequal series are lists.
    """
    import pandas as pd

    if name.startswith("tables/"):
        X = pd.read_csv(locate(f"{name}.csv.gz"), na_values=["?", " "], low_memory=False)
        train = X.pop("train").to_numpy(dtype=bool)
        return {"y": X.pop("label").to_numpy(), "X": X, "train": [train], "test": [~train]}
    data: dict[str, Any] = archive(name)
    if np.isnan(data["X"][..., -1]).any():
        recorded = ~np.isnan(data["X"]).all(axis=1)
        padding = recorded[:, ::-1].argmax(axis=1)
        data["X"] = [x[:, : x.shape[1] - blank] for x, blank in zip(data["X"], padding)]
    if "side" in data:
        side = {f"side {j}": column for j, column in enumerate(data["side"].T)}
        data["X"] = pd.DataFrame({"signal": list(data["X"]), **side})
    return data


def take(X: Any, mask: np.ndarray) -> Any:
    """Some samples of an array, a DataFrame or a list."""
    return list(compress(X, mask)) if isinstance(X, list) else X[mask]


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
