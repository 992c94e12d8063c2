"""The API reference is built from the docstrings."""

from importlib import import_module

import pytest

from docs import reference


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run: python docs/reference.py"


@pytest.mark.parametrize("path", reference.MODULES)
def test_every_public_name_has_a_docstring(path):
    module = import_module(path)
    assert [name for name in module.__all__ if not reference.docstring(getattr(module, name))] == []


def test_the_parts_of_study_are_shown_as_one_class():
    study = reference.page().partition("### Study\n")[2].partition("\n### ")[0]
    assert all(f"- `.{name}" in study for name in ("ask(count=None, *,", "best`", "prefer(", "load(storage,"))
