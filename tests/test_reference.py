"""The API reference is built from the docstrings."""

import ast
import re
from importlib import import_module

import pytest

from docs import reference

ROOT = reference.PAGE.parents[1]
SOURCE = ROOT / "src"
# These packages export names for the rest of nextbest. Any that users need are public elsewhere.
INTERNAL = {f"nextbest.{name}" for name in ("history", "space", "storage", "study", "study.running")}
# What the manual means by the names that it gives its variables.
VARIABLES = {
    "advice": "Recommendation",
    "belief": "Belief",
    "decision": "Decision",
    "estimate": "Estimate",
    "event": "Event",
    "history": "History",
    "posterior": "Posterior ApproximatePosterior ExactPosterior MultiTaskPosterior",
    "request": "Request",
    "runs": "Runs",
    "sheet": "Sheet",
    "study": "Study",
    "taste": "Posterior PreferencePosterior",
    "trial": "Trial",
    "window": "Window",
}
FILE_SUFFIXES = {"db", "suggested", "csv", "earlier", "md", "png", "toml"}
# These also show the names of other libraries, or internal ones.
NOT_ONLY_PUBLIC = {"architecture", "benchmarks", "coming-from", "integrations", "reference"}
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")])


@pytest.fixture(scope="module")
def entries():
    """The words in code type of each entry of the reference, by its name."""
    found = {}
    for name, text in re.findall(r"(?ms)^### (\w+)$(.*?)(?=^##|\Z)", reference.page()):
        found.setdefault(name, set()).update(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", text))))
    return found


@pytest.fixture(scope="module")
def sources():
    """By module."""
    return {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path.read_text(
            "utf-8"
        )
        for path in SOURCE.rglob("*.py")
    }


def test_every_module_that_exports_names_is_in_the_reference_or_internal(sources):
    exporting = {module for module, text in sources.items() if re.search(r"(?m)^[ \w,]*__all__ =", text)}
    assert exporting - INTERNAL == set(reference.MODULES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_the_manual_imports_is_public(page):
    for line in re.findall(r"(?m)^from nextbest\S* import .*", page.read_text(encoding="utf-8")):
        (statement,) = ast.parse(line).body
        assert statement.module in reference.MODULES
        for name in (each.name for each in statement.names):
            is_module = f"{statement.module}.{name}" in reference.MODULES
            assert is_module or name in import_module(statement.module).__all__


@pytest.mark.parametrize(
    "page", [each for each in PAGES if each.stem not in NOT_ONLY_PUBLIC], ids=lambda page: page.name
)
def test_the_classes_and_members_that_the_manual_shows_are_in_the_reference(page, entries, sources):
    text = page.read_text(encoding="utf-8")
    missing = {
        f"{variable}.{member}"
        for variable, member in re.findall(rf"\b(?=({'|'.join(VARIABLES)})\.([a-z]\w*))", text)
        if member not in FILE_SUFFIXES.union(*(entries[kind] for kind in VARIABLES[variable].split()))
    }
    ours = set(re.findall(r"(?m)^class (\w+)", "\n".join(sources.values())))
    missing |= ours.intersection(re.findall(r"`([A-Z]\w+)[`(.]", text)) - entries.keys()
    assert missing == set()


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run: python docs/reference.py"


@pytest.mark.parametrize("path", reference.MODULES)
def test_every_public_name_has_a_docstring(path):
    module = import_module(path)
    assert [name for name in module.__all__ if not reference.docstring(getattr(module, name))] == []


def test_the_parts_of_study_are_shown_as_one_class():
    study = reference.page().partition("### Study\n")[2].partition("\n### ")[0]
    assert all(f"- `.{name}" in study for name in ("ask(count=None, *,", "best`", "prefer(", "load(storage,"))
