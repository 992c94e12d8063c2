"""Loading no more than a program uses, since imports take most of a command's time."""

import ast
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# SciPy's `from numpy import *` would load these, which take a quarter of its import time.
UNUSED_OF_NUMPY = ("f2py", "testing")


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`: what it imports under `TYPE_CHECKING` loads on first use."""
    module = sys.modules[package]
    tree = ast.parse(module.__loader__.get_source(package))  # type: ignore[union-attr]
    imports = (each for node in tree.body if isinstance(node, ast.If) for each in node.body)
    homes = {
        name.name: each.module for each in imports if isinstance(each, ast.ImportFrom) for name in each.names
    }

    def load(name: str) -> Any:
        home = homes.get(name)
        if not home and not (name.isidentifier() and name[0] != "_" and find_spec(f"{package}.{name}")):
            raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=module)
        with quick_imports():
            value = getattr(import_module(home), name) if home else import_module(f"{package}.{name}")
        setattr(module, name, value)
        return value

    return load, lambda: sorted({*vars(module), *homes})


class _Postponed(ModuleType):
    """Stands in for a module, and loads it when anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import without collecting garbage, of which imports make none, and without `UNUSED_OF_NUMPY`."""
    was_collecting = gc.isenabled()
    gc.disable()
    numpy = vars(import_module("numpy"))
    postponed = {name: _Postponed(f"numpy.{name}") for name in UNUSED_OF_NUMPY if name not in numpy}
    numpy.update(postponed)
    try:
        yield
    finally:
        for name, module in postponed.items():
            if numpy.get(name) is module:
                del numpy[name]
        if not gc.get_freeze_count():  # The new objects join the oldest generation without being looked at.
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()
