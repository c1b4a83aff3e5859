"""Builds docs/api.md from the docstrings, or the file named by the first argument."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import csmat
from csmat import metrics, plot, reference

MODULES = [csmat, metrics, plot, reference]
TABLES = {"Parameters", "Attributes", "Returns", "Raises"}
WIDTH = 96


def page() -> str:
    contents = ["| Module | Names |", "|---|---|"]
    entries = []
    for module in MODULES:
        names = public_names(module)
        links = ", ".join(link(name, f"{module.__name__}.{name}") for name in names)
        contents.append(f"| {link(module.__name__, module.__name__)} | {links} |")
        entries += [f"## {module.__name__}", *docstring(module)]
        for name in names:
            entries += entry(module, name)
    note = "`make docs` builds this page from the docstrings."
    return "\n\n".join(["# API reference", note, "\n".join(contents), *entries]) + "\n"


def link(text: str, heading: str) -> str:
    return f"[`{text}`](#{heading.replace('.', '').lower()})"


def public_names(module: ModuleType) -> list[str]:
    """The functions and classes in `__all__`, or else those that the module defines."""
    defined = [
        name
        for name, member in vars(module).items()
        if name[0] != "_" and getattr(member, "__module__", None) == module.__name__
    ]
    return [name for name in getattr(module, "__all__", defined) if callable(getattr(module, name))]


def entry(module: ModuleType, name: str) -> Iterator[str]:
    member = getattr(module, name)
    yield f"### {module.__name__}.{name}"
    yield f"```text\n{call(name, member, WIDTH)}\n```"
    yield from docstring(member)
    if inspect.isclass(member):
        for method_name, method in inspect.getmembers(member, inspect.isfunction):
            if method_name[0] != "_" and method.__module__.startswith("csmat"):
                yield f"#### `{call(f'{name}.{method_name}', method, sys.maxsize)}`"
                yield from docstring(method)


def call(name: str, function: Any, width: int) -> str:
    """The signature without `self` and annotations, whose spelling varies between versions."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return textwrap.fill(text, width, subsequent_indent=" " * (len(name) + 1))


def docstring(member: Any) -> Iterator[str]:
    """A NumPy-style docstring as Markdown paragraphs."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(member) or "", flags=re.M)
    yield from prose(summary)
    for title, body in zip(sections[::2], sections[1::2]):
        if title in TABLES:
            yield table(title, body)
        else:
            yield f"**{title}**"
            yield from prose(body)


def prose(text: str) -> Iterator[str]:
    for paragraph in filter(None, text.strip().split("\n\n")):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith(" "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield re.sub("::$", ":", paragraph).replace("``", "`")


def table(title: str, body: str) -> str:
    """Each item is a line "name : type" and an indented description; a result may lack the name."""
    rows = [f"| {title} | Description |", "|---|---|"]
    for item in re.split(r"\n+(?=\S)", body.strip()):
        head, _, description = item.partition("\n")
        name, _, kind = head.partition(" : ")
        if kind or title != "Returns":
            name = ", ".join(f"`{part}`" for part in name.split(", "))
        kind = kind.replace("*", r"\*")
        cells = [f"{name}<br>{kind}" if kind else name, " ".join(description.split())]
        rows.append(f"| {' | '.join(c.replace('|', '&#124;') for c in cells)} |".replace("``", "`"))
    return "\n".join(rows)


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "docs" / "api.md"
    Path(sys.argv[1] if sys.argv[1:] else default).write_text(page(), "utf-8", newline="\n")
