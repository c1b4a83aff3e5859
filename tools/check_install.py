"""Checks that the csmat of this environment is complete, and works with no optional package."""

import platform
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_digits

import csmat

CHECKOUT = Path(__file__).parents[1] / "csmat"
COST = {"good": {"bad": 1, "refer": 0.5}, "bad": {"good": 5, "refer": 0.5}}


def check_files() -> None:
    package = Path(csmat.__file__).resolve().parent
    assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not installed"
    for source in CHECKOUT.rglob("*.pyx"):
        for ending in ".abi3.so", ".pyi":
            name = source.relative_to(CHECKOUT).with_suffix(ending)
            assert (package / name).exists(), f"{name} is not shipped"
    assert (package / "py.typed").exists(), "py.typed is not shipped"


def check_estimators() -> None:
    digits = load_digits()
    for name in csmat.__all__:
        estimator = getattr(csmat, name)
        if hasattr(estimator, "fit"):
            model = estimator().fit(digits.images[::2], digits.target[::2])
            accuracy = model.score(digits.images[1::2], digits.target[1::2])
            print(f"{name}: accuracy {accuracy:.3f}")
            assert accuracy > 0.8


def forms(bad: np.ndarray) -> dict:
    """Samples that show their class only in their text, their colour or their frequency."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 200, (len(bad), 12, 12, 3), np.uint8)
    images[bad, :, :, 0] += 50
    images[~bad, :, :, 2] += 50
    times = [np.arange(rng.integers(30, 60)) for _ in bad]
    return {
        "A table with text": [[rng.normal(), "rent" if one else "own"] for one in bad],
        "Colour images": images,
        "Series of unequal length": [
            np.sin((0.3 + one) * t) + rng.normal(0, 0.3, (2, len(t))) for one, t in zip(bad, times)
        ],
    }


def check_decisions() -> None:
    bad = np.arange(200) % 3 == 0
    y = np.where(bad, "bad", "good")
    for name, X in forms(bad).items():
        model = csmat.MatrixClassifierCV(COST).fit(X[:150], y[:150])
        with TemporaryDirectory() as folder:
            csmat.save(model, Path(folder, "model.csmat"))
            loaded = csmat.load(Path(folder, "model.csmat"))
        actions = loaded.decide(X[150:])
        right = np.mean(actions == y[150:])
        print(f"{name}: {right:.0%} of the loaded model's decisions are right")
        assert np.array_equal(actions, model.decide(X[150:]))
        assert right > 0.9


check_files()
check_estimators()
check_decisions()
versions = [f"{name} {version(name)}" for name in ["csmat", "numpy", "scipy", "scikit-learn"]]
print(f"Python {platform.python_version()}", *versions, sep=", ")
