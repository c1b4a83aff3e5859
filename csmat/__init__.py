"""Cost-sensitive classifiers for samples that are matrices."""

from importlib.util import find_spec

if find_spec("csmat._core") is None:
    raise ImportError(
        f"csmat's compiled kernels are missing from {__path__[0]}. If that is a source checkout, "
        "it hides any installed csmat: build it with `pip install -e .`, or work from another "
        "folder."
    )

from . import metrics
from ._archive import load, save
from ._data.validation import matrix_shapes
from ._estimators.matrix import MatrixClassifier
from ._estimators.matrix_cv import MatrixClassifierCV
from ._estimators.published import MHKS, CsMcMatMHKS, MatMHKS, McMatMHKS

__version__ = "0.1.0"

__all__ = [
    "MHKS",
    "CsMcMatMHKS",
    "MatMHKS",
    "MatrixClassifier",
    "MatrixClassifierCV",
    "McMatMHKS",
    "load",
    "matrix_shapes",
    "metrics",
    "save",
]
