"""Checks that the csmat of this environment is complete, and that it fits and predicts."""

import platform
import sys
from importlib.metadata import version
from pathlib import Path

from sklearn.datasets import load_digits

import csmat

package = Path(csmat.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not the installed copy"
for source in (Path(__file__).parents[1] / "csmat").glob("*.pyx"):
    for name in [f"{source.stem}.abi3.so", f"{source.stem}.pyi"]:
        assert (package / name).exists(), f"{name} is not shipped"
assert (package / "py.typed").exists(), "py.typed is not shipped"

digits = load_digits()
for name in csmat.__all__:
    estimator = getattr(csmat, name)
    if hasattr(estimator, "fit"):
        model = estimator().fit(digits.images[::2], digits.target[::2])
        accuracy = model.score(digits.images[1::2], digits.target[1::2])
        print(f"{name}: accuracy {accuracy:.3f}")
        assert accuracy > 0.8

versions = [f"{name} {version(name)}" for name in ["csmat", "numpy", "scipy", "scikit-learn"]]
print(f"Python {platform.python_version()}", *versions, sep=", ")
