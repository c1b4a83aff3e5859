"""The documentation's code runs, its links resolve and its API reference is current."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def name(path):
    return path.relative_to(ROOT).as_posix()


def code(page):
    """A page's Python blocks as one script, with each line at its line number on the page."""
    text = page.read_text("utf-8")
    script = ""
    for block in FENCE.finditer(text):
        indent, language, body = block.groups()
        if language == "python" and not body.lstrip().startswith(">>>"):
            script += "\n" * (text.count("\n", 0, block.start(3)) - script.count("\n"))
            script += re.sub(f"^{indent}", "", body, flags=re.MULTILINE)
    return script


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """The fragments that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(script, *arguments, folder):
    return subprocess.run(
        [sys.executable, script, *arguments],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.parametrize("page", [page for page in PAGES if code(page)], ids=name)
def test_code_on_a_page_runs_in_order(page, tmp_path):
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(code(page), "utf-8")
    result = run(script, folder=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_example_runs_as_a_script(example, tmp_path):
    result = run(example, folder=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r'(?:\]\(|src="|href=")(?!\w+:)([^\s)"]+)', text):
        path, _, fragment = unquote(link).partition("#")
        target = page.parent / path if path else page
        to_heading = fragment and target.suffix == ".md"
        if not target.exists() or (to_heading and fragment not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_api_reference_is_current(tmp_path):
    result = run(ROOT / "tools" / "build_api.py", "api.md", folder=tmp_path)
    assert result.returncode == 0, result.stderr
    fresh, committed = (folder / "api.md" for folder in (tmp_path, ROOT / "docs"))
    assert committed.read_text("utf-8") == fresh.read_text("utf-8"), "Run `make docs`."
