"""The manual's Python runs, a page's blocks in order in one namespace, and its links lead somewhere."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

from nextbest import MissingExtra

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
# The tutorials are made from scripts, which have tests of their own.
PAGES = [
    page
    for page in MANUAL
    if page.parent.name != "tutorials" and BLOCK.search(page.read_text(encoding="utf-8"))
]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page.resolve(), anchor) for file, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ] == []


def test_the_readme_links_to_every_page_and_those_to_every_example():
    readme, examples = ROOT / "README.md", ROOT / "examples"
    assert {page.resolve() for page in MANUAL if page != readme} <= dict(links(readme)).keys()
    assert {each.resolve() for each in examples.glob("*.py")} <= dict(links(examples / "README.md")).keys()


@pytest.mark.parametrize("name", ["tune.toml", "array.sbatch", "with_dask.py"])
def test_the_recipes_for_slurm_are_shown_as_they_are_run(name):
    recipe, page = ROOT / "examples" / "cluster" / name, ROOT / "docs" / "storage.md"
    assert recipe.read_text(encoding="utf-8") in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    # As the main module, so that worker processes are sent a page's functions as they would a script's.
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(2))  # tracebacks then point into the page
        try:
            exec(compile(lines_before + textwrap.dedent(block[2]), page, "exec"), vars(script))
        except MissingExtra as error:
            pytest.skip(str(error))
