"""What a local worker takes over from the user's program, so that the function behaves as it does there."""

import io
import multiprocessing
import pickle
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

# Leaves room to add a trial's id, within the 32 bits that NumPy takes.
SEEDS = 2**31
# Modules with a global random generator: how to draw a seed from it, and the function that seeds it.
_GENERATORS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "random": (lambda module: module.randrange(SEEDS), "seed"),
    "numpy.random": (lambda module: module.randint(SEEDS), "seed"),
    "torch": (lambda module: module.randint(SEEDS, (), device="cpu"), "manual_seed"),
}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the script's functions and classes as it copies them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: dict[str, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        name = obj.__name__ if isinstance(obj, FunctionType | type) else None
        if name and vars(sys.modules["__main__"]).get(name) is obj:
            self.definitions[name] = obj
        return super().reducer_override(obj)


def pack(function: Callable[[Any], Any]) -> bytes:
    """The function, for `unpack` in a worker."""
    main, file = sys.modules["__main__"], io.BytesIO()
    pickler = _Pickler(file)
    spec = getattr(main, "__spec__", None)
    origin = {"__file__": main.__file__} if hasattr(main, "__file__") else {}
    script = origin | {"__spec__": spec and ModuleSpec(spec.name, None)}
    pickler.dump((sys.argv, multiprocessing.get_start_method(allow_none=True), script))
    pickler.dump(function)
    pickler.dump(dict(pickler.definitions))
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    """Make this process stand in for the user's script, without running that. Gives the function.

    `pickle` looks for the script's functions and classes in `__main__`, as when the function hands one to a
    pool or saves a model. Processes that the function spawns import the script by its file or its spec.
    """
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    sys.argv[:], start_method, script = unpickler.load()
    multiprocessing.set_start_method(start_method, force=True)
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(main).update(script)
    function = unpickler.load()
    vars(main).update(unpickler.load())
    return function


def draw_seeds() -> dict[str, int]:
    """A seed from each global generator in use, so that a program which has seeded it is repeatable."""
    return {
        name: int(draw(sys.modules[name])) for name, (draw, _) in _GENERATORS.items() if name in sys.modules
    }


def set_seeds(seeds: Mapping[str, int]) -> None:
    """Seed the global generators of those modules that this process has imported."""
    for name, seed in seeds.items():
        if name in sys.modules:
            getattr(sys.modules[name], _GENERATORS[name][1])(seed)
