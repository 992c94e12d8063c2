"""Build reference.md from the docstrings of the public names: `python docs/reference.py`."""

import inspect
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path

from nextbest.advice.bounds import Bound
from nextbest.advice.checks import Checks, Interaction, LackOfFit, Offset
from nextbest.advice.decision import Decision
from nextbest.advice.estimates import Estimate
from nextbest.advice.importance import Importance
from nextbest.advice.preferences import Disagreement, Ranked
from nextbest.advice.recommendation import Recommendation
from nextbest.advice.robustness import Case, ToleranceCost
from nextbest.advice.validation import Validation
from nextbest.advice.window import Window
from nextbest.history import Goal, History
from nextbest.space import Region
from nextbest.study.baseline import Gain
from nextbest.study.callbacks import DefaultPosterior, Event

PAGE = Path(__file__).with_suffix(".md")
MODULES = (
    "nextbest",
    "nextbest.acquisition",
    "nextbest.strategy",
    "nextbest.surrogates",
    "nextbest.gp",
    "nextbest.plot",
    "nextbest.comparison",
    "nextbest.report",
    "nextbest.sheets",
    "nextbest.studyfile",
    "nextbest.web",
    "nextbest.integrations.optuna",
    "nextbest.integrations.sklearn",
    "nextbest.testing",
    "nextbest.problems",
)
# The classes that users are handed, and never import.
GIVEN = (
    Checks,
    Interaction,
    LackOfFit,
    Offset,
    Decision,
    DefaultPosterior,
    Disagreement,
    Estimate,
    Event,
    Goal,
    History,
    Importance,
    Ranked,
    Recommendation,
    Region,
    Validation,
    Window,
    Case,
    ToleranceCost,
    Gain,
    Bound,
)
GIVEN_TITLE = "What a study gives you"
# Members of public classes that only other parts of nextbest call.
INTERNAL = {
    "Decision": "sentences",
    "Design": "points",
    "Estimate": "joined",
    "Gaussian": "shares",
    "GP": "conditioned gaussian loss noise_variances scales",
    "Likelihood": "table",
    "Molecule": "structures",
    "MultiTaskGP": "conditioned loss",
    "Ordinal": "amounts column",
    "Search": "of scaled",
    "SparseGP": "conditioned",
}
# Classes that are mostly internal, and the members that users need.
ONLY = {"Goal": "", "History": "done ids ids_at measured", "Region": "contains decode listing repair sample"}
INTRODUCTION = """# API reference

This page lists every public name, by the module that you import it from. Other modules are internal, and may
change. `python docs/reference.py` builds the page from the docstrings.

Array shapes are in round brackets: n counts the results, m the points asked about, d the inputs of a model,
and P the parameters of a space. A *setting* is a mapping of parameter values, and a *point* is a setting
[as a row of numbers](research.md#points). In a signature, `...` stands for a default that is not a plain
value."""


def page() -> str:
    """The whole text."""
    sections = [
        (module.__name__, docstring(module), {name: getattr(module, name) for name in module.__all__})
        for module in map(import_module, MODULES)
    ]
    about = (
        "A study returns these, or passes them to your callbacks and strategies. You need not import them."
    )
    sections.insert(1, (GIVEN_TITLE, about, {each.__name__: each for each in GIVEN}))
    public = {thing for _, _, things in sections for thing in things.values()}
    heirs = Counter(base for each in public if isinstance(each, type) for base in each.__mro__[1:])
    # A private base of just one public class is a piece of that class, as the parts of Study are.
    pieces = {base for base, count in heirs.items() if count == 1 and base not in public and is_ours(base)}

    contents = (f"- [{title}](#{title.lower().replace('.', '').replace(' ', '-')})" for title, *_ in sections)
    blocks = [INTRODUCTION, "\n".join(contents)]
    for title, about, things in sections:
        blocks += [f"## {title}", about]
        for name in sorted(things, key=str.casefold):
            blocks += entry(name, things[name], public, pieces)
    return "\n\n".join(filter(None, blocks)) + "\n"


def entry(name: str, thing: object, public: set[object], pieces: set[type]) -> Iterator[str]:
    """The blocks that describe one class or function."""
    yield f"### {name}"
    if not (isinstance(thing, type) and issubclass(thing, Exception)):
        yield f"`{name}{signature(thing)}`"
    yield docstring(thing)
    if isinstance(thing, type):
        bases = thing.__mro__[1:]
        for base in bases:
            if base not in public and f"`{base.__name__}`" in docstring(thing) and is_ours(base):
                yield f"`{base.__name__}`: {docstring(base)}"
        if parent := next((base for base in bases if base in public), None):
            yield f"Extends `{parent.__name__}`."
        if items := "\n".join(members([*(base for base in reversed(bases) if base in pieces), thing])):
            yield f"Members:\n\n{items}"


def members(classes: list[type]) -> Iterator[str]:
    """A list item for each documented method and property that the classes define."""
    owner = classes[-1].__name__
    for name, member in {name: each for kind in classes for name, each in vars(kind).items()}.items():
        function = getattr(member, "__func__", member)
        is_method = inspect.isfunction(function) and function.__name__ == name  # not a field's default
        shown = name == "__call__" or not name.startswith("_")
        shown &= name in ONLY.get(owner, name).split() and name not in INTERNAL.get(owner, "").split()
        if shown and (is_method or isinstance(member, property | cached_property)) and docstring(function):
            text = "\n".join(f"  {line}".rstrip() for line in docstring(function).splitlines()).lstrip()
            yield f"- `.{name}{signature(function) if is_method else ''}`: {text}"


def signature(function: object) -> str:
    """The parameters, without annotations, which each release of Python and NumPy prints its own way."""
    parameters = [
        each.replace(annotation=each.empty, default=each.default if is_plain(each.default) else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def docstring(thing: object) -> str:
    """Its own docstring: not the signature that a dataclass without one is given."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if isinstance(thing, type) and text.startswith(f"{thing.__name__}(") else text


def is_plain(default: object) -> bool:
    return default is inspect.Parameter.empty or isinstance(default, int | float | str | tuple | None)


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("nextbest.")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
