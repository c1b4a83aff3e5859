import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def real_data():
    """A function from a data set's name to its arrays."""
    if not os.environ.get("CSMAT_DATA"):
        pytest.skip("CSMAT_DATA is unset: point it at a folder of .npz data sets")

    def load(name):
        with np.load(Path(os.environ["CSMAT_DATA"], f"{name}.npz")) as arrays:
            return dict(arrays)

    return load
