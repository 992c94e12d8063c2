import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "first.py"


def test_it_finds_what_its_comment_promises():
    assert runpy.run_path(EXAMPLE)["study"].best.params == pytest.approx({"lr": 0.01, "depth": 7}, rel=0.2)


def test_the_readme_shows_it():
    assert EXAMPLE.read_text(encoding="utf-8") in (ROOT / "README.md").read_text(encoding="utf-8")
