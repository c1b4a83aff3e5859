"""Prints pip constraints that hold each dependency at the floor that pyproject.toml declares."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for group in [project["dependencies"], *project["optional-dependencies"].values()]:
    for requirement in group:
        if ">=" in requirement:
            # A constraint may not name extras.
            print(re.sub(r"\[.*\]", "", requirement).replace(">=", "=="))
