"""Imports run downwards through the package's layers."""

import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import csmat

ROOT = Path(csmat.__file__).parent
# From the top. The Ho-Kashyap kernels are a file at the top level, but stand with the others.
LAYERS = [
    *("__init__", "plot", "metrics"),
    *("_archive", "_estimators", "_search", "_kinds", "_solvers", "_data", "_runtime"),
    *("_core", "_kernels"),
]
SOURCES = sorted(path for end in ("py", "pyx", "pxd") for path in ROOT.rglob(f"*.{end}"))
IMPORT = re.compile(r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.*)|c?import (csmat[\w.]*))", re.M)


def imported(path):
    """The top-level parts of csmat that a file imports, inside functions too."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    for module, names, whole in IMPORT.findall(path.read_text("utf-8")):
        top, *inner = resolve_name(module or whole, package).split(".")
        if top == "csmat":
            yield from inner[:1] or set(re.findall(r"\w+", names)) - {"__version__"}


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_layer_imports_only_those_below_it(layer):
    allowed = LAYERS[LAYERS.index(layer) :]
    own = [path for path in SOURCES if Path(path.relative_to(ROOT).parts[0]).stem == layer]
    assert [(p.name, name) for p in own for name in imported(p) if name not in allowed] == []


def test_every_file_has_a_layer_and_the_scan_sees_imports():
    parts = {Path(path.relative_to(ROOT).parts[0]).stem for path in SOURCES}
    assert parts <= {*LAYERS, "reference"}
    assert {"_kinds", "_data"} <= set(imported(ROOT / "_search" / "race.py"))


def test_the_reference_shares_no_code_with_the_package():
    own = ROOT.glob("reference/*.py")
    assert {name for path in own for name in imported(path)} == {"reference"}


def test_the_search_and_the_model_file_name_no_kind():
    kinds = {
        path.stem for path in ROOT.glob("_kinds/*.py") if "\nKIND =" in path.read_text("utf-8")
    }
    assert "trees" in kinds
    for path in (*ROOT.glob("_search/*.py"), *ROOT.glob("_archive/*.py")):
        named = re.findall(r"_kinds(?:\.(\w+)| import (\w+))", path.read_text("utf-8"))
        assert not kinds & {*map("".join, named)}, path.name
