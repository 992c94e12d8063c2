"""Importing a package's exports on first use, since imports take most of a command's time."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_exports(package: str, homes: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package, for its submodules and the names in its `__all__`.

    `homes` lists modules, relative to the package and separated by spaces. They are imported in turn until
    one has the name, so those that every study loads anyway should come first.
    """
    module = sys.modules[package]

    def load(name: str) -> Any:
        if name in module.__all__:
            for home in homes.split():
                if hasattr(source := import_module(home, package), name):
                    setattr(module, name, getattr(source, name))
                    return getattr(source, name)
        elif name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=module)

    return load, lambda: sorted({*vars(module), *module.__all__})
