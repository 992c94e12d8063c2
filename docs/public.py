"""What the API reference shows. As a Sphinx extension, it lists those names in docs/api for autodoc."""

import inspect
import re
import shutil
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from numpy.typing import ArrayLike

from nextbest.numerics.arrays import Array

DOCS = Path(__file__).parent
PAGES = DOCS / "api"
MODULES = re.findall(r"(?m)^\| `(nextbest[\w.]*)` \|", (DOCS / "reference.md").read_text(encoding="utf-8"))
# The classes that users are handed, and never import, by their module within nextbest.
GIVEN = {
    "advice.bounds": "Bound",
    "advice.checks": "Checks Interaction LackOfFit Offset",
    "advice.decision": "Decision",
    "advice.estimates": "Estimate",
    "advice.importance": "Importance",
    "advice.preferences": "Disagreement Ranked",
    "advice.recommendation": "Recommendation",
    "advice.robustness": "Case ToleranceCost",
    "advice.validation": "Validation",
    "advice.window": "Window",
    "history": "Goal History",
    "history.goals": "Objective",
    "space": "Region",
    "study.baseline": "Gain",
    "study.callbacks": "DefaultPosterior Event",
}
# Members of public classes that only other parts of nextbest call.
INTERNAL = {
    "Decision": "sentences",
    "Design": "points",
    "Estimate": "joined",
    "Gaussian": "shares",
    "GP": "conditioned gaussian loss noise_variances",
    "Likelihood": "table",
    "Molecule": "structures",
    "MultiTaskGP": "conditioned loss",
    "Ordinal": "amounts column",
    "Search": "of scaled",
    "SparseGP": "conditioned",
}
# Classes that are mostly internal, and the members that users need.
ONLY = {
    "Goal": "",
    "History": "done ids ids_at measured",
    "Objective": "",
    "Region": "contains decode listing repair sample",
}


def exports(module):
    """A module's public classes and functions, by the path that they are imported from."""
    return {f"{module}.{name}": resolve_name(f"{module}:{name}") for name in import_module(module).__all__}


def given():
    paths = [f"nextbest.{module}.{name}" for module, names in GIVEN.items() for name in names.split()]
    return {path: resolve_name(path) for path in paths}


@cache
def listed():
    """Everything that has an entry, with the first path that leads to it."""
    pages = [*map(exports, MODULES), given()]
    return {thing: path for page in reversed(pages) for path, thing in page.items()}


def members(kind):
    """The documented methods and properties that a class defines. Study's are spread over its bases."""
    if kind.__name__ in ONLY:
        return ONLY[kind.__name__].split()
    return [
        name
        for part in (kind.__mro__[:-1] if kind.__name__ == "Study" else [kind])
        for name, member in vars(part).items()
        if name == "__call__" or not name.startswith("_")
        if name not in INTERNAL.get(kind.__name__, "").split() and is_documented(name, member)
    ]


def is_documented(name, member):
    function = getattr(member, "__func__", member)
    is_method = inspect.isfunction(function) and function.__name__ == name  # and not a field's default
    return (is_method or isinstance(member, property | cached_property)) and bool(function.__doc__)


def public_bases(kind):
    """The nearest base that has an entry, if there is one."""
    return [base for base in kind.__mro__[1:] if base in listed()][:1]


def directive(path, thing):
    is_class = isinstance(thing, type)
    lines = [f".. {'autoclass' if is_class else 'autofunction'}:: {path}"]
    if is_class and members(thing):
        lines.append(f":members: {', '.join(members(thing))}")
    if is_class and public_bases(thing):
        lines.append(":show-inheritance:")
    if listed()[thing] != path:
        lines.append(":no-index:")
    return "\n   ".join(lines)


def write_page(name, title, about, things):
    paths = sorted(things, key=lambda path: path.rpartition(".")[2].casefold())
    blocks = [f"{title}\n{'=' * len(title)}", about, *(directive(path, things[path]) for path in paths)]
    (PAGES / f"{name}.rst").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def write_pages(app):
    shutil.rmtree(PAGES, ignore_errors=True)
    PAGES.mkdir()
    for module in MODULES:
        write_page(module, module, f".. automodule:: {module}", exports(module))
    about = "A study holds these, returns them or passes them to your own code. You need not import them."
    write_page("results", "What a study gives you", about, given())


def show_public_base(app, name, kind, options, bases):
    bases[:] = public_bases(kind)


def escape_formulas(app, what, name, thing, options, lines):
    """In our docstrings, a star or a bar outside backticks is arithmetic and not markup."""
    lines[:] = re.sub(r"(`[^`]*`)|[*|]", lambda sign: sign[1] or f"\\{sign[0]}", "\n".join(lines)).split("\n")


def tidy_signature(app, what, name, thing, options, *signature):
    """Name NumPy's two long aliases, drop private arguments, and write ... for a default like <factory>."""
    from sphinx.util.typing import stringify_annotation  # The tests import this module without Sphinx.

    def tidy(text):
        for short, alias in {"ArrayLike": ArrayLike, "Array": Array}.items():
            text = text.replace(stringify_annotation(alias, "smart"), short)
        text = re.sub(r"(, )?\b_\w+: .*?(?=, \w+: |, \*|\)$)", "", text)
        return re.sub(r"= <[^=,]*>", "= ...", text)

    return tuple(text and tidy(text) for text in signature)


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-bases", show_public_base)
    app.connect("autodoc-process-docstring", escape_formulas)
    app.connect("autodoc-process-signature", tidy_signature)
