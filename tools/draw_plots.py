"""Redraws the pictures of docs/plots.md by running the code on that page.

A picture shows the axes `ax` left by the block of code before it.
"""

import re
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "plots.md"
CODE_OR_PICTURE = re.compile(r"^```python\n(.*?)^```|^!\[.*?\]\((.*?)\)", re.MULTILINE | re.DOTALL)

namespace: dict[str, Any] = {}
for code, picture in CODE_OR_PICTURE.findall(PAGE.read_text("utf-8")):
    if picture:
        namespace["ax"].figure.savefig(PAGE.parent / picture, dpi=110)
    else:
        exec(code, namespace)
