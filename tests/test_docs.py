"""Every Python block of the README and the manual runs: a page's blocks in order, in one namespace."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

from nextbest import MissingExtra

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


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
