"""The program of a local worker, and what it takes over from the user's program so as to behave alike."""

import io
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from multiprocessing import connection
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import psutil

from nextbest.study.running.workers import Raised, Returned, evaluate
from nextbest.support.process_trees import kill_trees

# The number of possible seeds. It leaves room to add a trial's id, within the 32 bits that NumPy takes.
SEEDS = 2**31
# Modules with a global random generator: how to draw a seed from it, and the function that seeds it.
_GENERATORS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "random": (lambda module: module.randrange(SEEDS), "seed"),
    "numpy.random": (lambda module: module.randint(SEEDS), "seed"),
    "torch": (lambda module: module.randint(SEEDS, (), device="cpu"), "manual_seed"),
}

# How long a worker outlives a parent that was killed outright.
ORPHAN_SECONDS = 0.5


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


def serve(handle: int, parent: int) -> None:
    """Answer each message on the pipe with an ending, until an empty one comes."""
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        pipe = connection.PipeConnection(handle)
    else:
        os.set_inheritable(handle, False)
        pipe = connection.Connection(handle)
    # NumPy loads this on first use. It must be loaded to be seeded, and later it would use a trial's time.
    import_module("numpy.random")
    try:
        loading = evaluate(unpack, pipe.recv_bytes(), BaseException)
        if isinstance(loading, Raised):
            pipe.send_bytes(_pickled(loading))
            return
        pipe.send_bytes(_pickled(Returned(None)))
        while message := pipe.recv_bytes():
            pipe.send_bytes(_pickled(_answer(loading.result, message)))
    except (OSError, EOFError):  # The run's process is gone.
        kill_trees([os.getpid()])


def _answer(function: Callable[[Any], Any], message: bytes) -> Returned | Raised:
    argument, seeds = pickle.loads(message)
    set_seeds(seeds)
    ending = evaluate(function, argument, BaseException)
    # What this trial has printed would be lost if the worker were killed during a later one.
    for stream in filter(None, [sys.stdout, sys.stderr]):
        with suppress(OSError, ValueError):
            stream.flush()
    return ending


def _pickled(ending: Returned | Raised) -> bytes:
    try:
        return bytes(cloudpickle.dumps(ending))
    except Exception as error:
        return pickle.dumps(Raised.of(error, ending.seconds))


def _end_after(parent: int) -> None:
    # Not always our direct parent: on Windows, the python.exe of a virtual environment stands between.
    with suppress(psutil.NoSuchProcess):
        run = psutil.Process(parent)
        while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
            time.sleep(ORPHAN_SECONDS)
    kill_trees([os.getpid()])
