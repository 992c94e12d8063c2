"""What the manual shows is in the API reference, which is made from the docstrings."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from docs import public

ROOT = Path(__file__).parents[1]
SOURCES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py")}
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.py")])
# These packages export names for the rest of nextbest. Any that users need are public elsewhere.
INTERNAL = {f"nextbest.{name}" for name in ("history", "space", "storage", "study", "study.running")}
# These also show the names of other libraries, or internal ones.
NOT_ONLY_PUBLIC = {"architecture", "benchmarks", "coming-from", "integrations"}
# What the manual means by the names that it gives its variables.
VARIABLES = {
    name.lower(): name for name in ("Belief", "Decision", "Estimate", "Event", "Request", "Study", "Trial")
} | {"advice": "Recommendation"}
FILE_SUFFIXES = {"csv", "db", "md", "png", "toml"}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def shown_of(kind):
    """The members, the fields and whatever else a class's entry has in code type."""
    in_docstring = re.findall(r"\w+", " ".join(re.findall("`(.*?)`", kind.__doc__)))
    return {*public.members(kind), *inspect.signature(kind).parameters, *in_docstring}


def test_every_module_that_exports_names_is_in_the_reference_or_internal():
    exporting = {
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
        for path, text in SOURCES.items()
        if re.search(r"(?m)^[ \w,]*__all__ =", text)
    }
    assert exporting - INTERNAL == set(public.MODULES)


def test_every_public_name_has_a_docstring():
    # A dataclass without one is given its signature.
    assert [
        path
        for thing, path in public.listed().items()
        if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}(")
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_what_the_manual_imports_is_public(page):
    for line in re.findall(
        r"(?m)^from nextbest\S* import (?:\([^)]*\)|.*)", page.read_text(encoding="utf-8")
    ):
        (statement,) = ast.parse(line).body
        assert statement.module in public.MODULES
        imported = {f"{statement.module}.{each.name}" for each in statement.names}
        assert imported <= {*public.MODULES, *public.exports(statement.module)}


@pytest.mark.parametrize("page", [each for each in PAGES if each.stem not in NOT_ONLY_PUBLIC], ids=name_of)
def test_the_classes_and_members_that_the_manual_shows_are_in_the_reference(page):
    text = page.read_text(encoding="utf-8")
    entries = {thing.__name__: thing for thing in public.listed()}
    missing = {
        f"{variable}.{member}"
        for variable, member in re.findall(rf"\b(?=({'|'.join(VARIABLES)})\.([a-z]\w*))", text)
        if member not in FILE_SUFFIXES | shown_of(entries[VARIABLES[variable]])
    }
    ours = set(re.findall(r"(?m)^class (\w+)", "\n".join(SOURCES.values())))
    missing |= ours.intersection(re.findall(r"`([A-Z]\w+)[`(.]", text)) - entries.keys()
    assert missing == set()
