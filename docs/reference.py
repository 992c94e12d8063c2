"""Build reference.md from the docstrings of the public names: `python docs/reference.py`."""

import inspect
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path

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
INTRODUCTION = """# API reference

`python docs/reference.py` builds this page from the docstrings. Array shapes are in round brackets,
and `...` stands for a default that is not a plain value."""


def page() -> str:
    """The whole text."""
    modules = [import_module(name) for name in MODULES]
    public = {getattr(module, name) for module in modules for name in module.__all__}
    heirs = Counter(base for each in public if isinstance(each, type) for base in each.__mro__[1:])
    # A private base of just one public class is a piece of that class, as the parts of Study are.
    pieces = {base for base, count in heirs.items() if count == 1 and base not in public and is_ours(base)}

    blocks = [INTRODUCTION, "\n".join(f"- [`{name}`](#{name.replace('.', '')})" for name in MODULES)]
    for module in modules:
        blocks += [f"## {module.__name__}", docstring(module)]
        for name in sorted(module.__all__, key=str.casefold):
            blocks += entry(name, getattr(module, name), public, pieces)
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
    for name, member in {name: each for kind in classes for name, each in vars(kind).items()}.items():
        function = getattr(member, "__func__", member)
        is_method = inspect.isfunction(function) and function.__name__ == name  # not a field's default
        shown = name == "__call__" or not name.startswith("_")
        if shown and (is_method or isinstance(member, property | cached_property)) and docstring(function):
            text = "\n".join(f"  {line}".rstrip() for line in docstring(function).splitlines()).lstrip()
            yield f"- `.{name}{signature(function) if is_method else ''}`: {text}"


def signature(function: object) -> str:
    """The parameters, without annotations, which each release of Python and NumPy prints its own way."""
    parameters = [
        each.replace(annotation=each.empty, default=each.default if is_plain(each.default) else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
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
