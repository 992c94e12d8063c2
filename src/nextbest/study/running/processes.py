"""Evaluations in local processes, each of which is an ordinary Python program.

A child of `multiprocessing` or of loky would not do. It has another start method, has no standard input, and
at its end waits for idle pools that the function has left, so a function would not behave as it does alone.
"""

import io
import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from multiprocessing import connection
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import psutil

from nextbest.history import Trial
from nextbest.study.running.workers import (
    POLL_SECONDS,
    Abandoned,
    Died,
    Ending,
    Raised,
    Returned,
    TimedOut,
    Workers,
    evaluate,
)
from nextbest.support.errors import InvalidInput, RunError
from nextbest.support.process_trees import kill_trees
from nextbest.support.signals import PREEMPTED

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
# A run waits this long for its workers to exit. Only the end of the program waits for one that takes longer.
EXIT_SECONDS = 5

# Ctrl-C is left to the run: by a handler, because programs that the function starts would inherit SIG_IGN.
_PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, lambda *_: None)
handle, parent, *sys.path[:] = sys.argv[1:]
from nextbest.study.running.processes import serve
serve(int(handle), int(parent))
"""
_ADVICE = "Open files, connections and devices inside the function, or pass executor=ThreadPoolExecutor(n)."


class InProcesses(Workers):
    """As many processes as there are evaluations at once. One that times out or dies is replaced."""

    def __init__(self, function: Callable[[Any], Any], size: int, timeout: float | None) -> None:
        super().__init__(function, size, timeout)
        try:
            self._packed = _pack(function)
        except Exception as error:
            raise InvalidInput(f"The function cannot be sent to a process ({error}). {_ADVICE}") from error
        # Drawn from each global generator in use, so that a program which has seeded it is repeatable.
        self._seeds = {
            name: int(draw(sys.modules[name]))
            for name, (draw, _) in _GENERATORS.items()
            if name in sys.modules
        }
        self._idle: list[_Worker] = []

    def close(self) -> list[tuple[Trial, Ending]]:
        ended = super().close()
        idle, self._idle = self._idle, []
        deadline = time.monotonic() + EXIT_SECONDS
        for waiting in [worker.dismiss() for worker in idle]:
            waiting.join(max(deadline - time.monotonic(), 0))
        return ended

    def _evaluate(self, trial: Trial, argument: Any) -> Ending:
        seeds = {name: seed + trial.id for name, seed in self._seeds.items()}
        worker, ending = self._free_worker(), None
        try:
            if not worker.is_loaded:
                worker.load(self._packed)
            ending = worker.exchange(cloudpickle.dumps((argument, seeds)), self._timeout)
            return ending
        finally:
            if isinstance(ending, Returned | Raised):
                self._idle.append(worker)
            else:
                worker.kill()

    def _free_worker(self) -> "_Worker":
        with suppress(IndexError):
            while not (worker := self._idle.pop()).is_alive:  # It died while idle, which is no trial's fault.
                worker.kill()
            return worker
        return _Worker(self._closing)


class _Worker:
    """One process, which is waited for only until `closing` is done."""

    def __init__(self, closing: Future[None]) -> None:
        self._closing, self.is_loaded = closing, False
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = _launch(theirs.fileno())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def load(self, packed: bytes) -> None:
        """Send the function. If the process dies of that, the next exchange finds out."""
        loading = self.exchange(packed, math.inf)
        if isinstance(loading, Raised):
            message = f"A worker could not load the function ({loading.reason}). {_ADVICE}"
            raise RunError(message) from loading.error
        self.is_loaded = True

    def exchange(self, message: bytes, timeout: float) -> Ending:
        """Send a message, and wait up to `timeout` seconds for its answer."""
        deadline = time.monotonic() + timeout
        try:
            self._connection.send_bytes(message)
            while not self._connection.poll(max(0, min(POLL_SECONDS, deadline - time.monotonic()))):
                if self._closing.done():
                    raise Abandoned
                # A process that the function has forked keeps the pipe open after the worker's death.
                if not self.is_alive and not self._connection.poll():
                    return self._death()
                if time.monotonic() >= deadline:
                    return TimedOut()
            answer = self._connection.recv_bytes()
        except (OSError, EOFError):
            return self._death()
        try:
            ending: Ending = pickle.loads(answer)
        except Exception as error:
            return Raised.of(error)
        return ending

    def _death(self) -> Died:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(POLL_SECONDS)
        return Died(preempted=self._process.returncode in PREEMPTED)

    def kill(self) -> None:
        """End it at once, with all that it has started."""
        if self.is_alive:
            kill_trees([self._process.pid])
        self._process.wait()
        self._connection.close()

    def dismiss(self) -> threading.Thread:
        """Let it exit as any program does, so that its files are flushed. The thread lasts until it has."""
        with self._connection, suppress(OSError):
            self._connection.send_bytes(b"")
        waiting = threading.Thread(target=self._process.wait, name="nextbest exit", daemon=False)
        waiting.start()
        return waiting


def _launch(handle: int) -> subprocess.Popen[bytes]:
    """Start a worker that inherits this end of a pipe, and our interpreter's options, such as -X utf8."""
    options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    # -P keeps a signal.py in the working folder from being imported before our sys.path is in place.
    command = [sys.executable, *options, "-P", "-c", _PROGRAM, *map(str, [handle, os.getpid(), *sys.path])]
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return subprocess.Popen(command, startupinfo=inherited)
    return subprocess.Popen(command, pass_fds=[handle])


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


def _pack(function: Callable[[Any], Any]) -> bytes:
    """The function, for `_unpack` in a worker."""
    main, file = sys.modules["__main__"], io.BytesIO()
    pickler = _Pickler(file)
    spec = getattr(main, "__spec__", None)
    origin = {"__file__": main.__file__} if hasattr(main, "__file__") else {}
    script = origin | {"__spec__": spec and ModuleSpec(spec.name, None)}
    pickler.dump((sys.argv, multiprocessing.get_start_method(allow_none=True), script))
    pickler.dump(function)
    pickler.dump(dict(pickler.definitions))
    return file.getvalue()


def _unpack(packed: bytes) -> Any:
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


def serve(handle: int, parent: int) -> None:
    """The program of a worker: answer each message on the pipe with an ending, until an empty one comes."""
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
        loading = evaluate(_unpack, pipe.recv_bytes(), BaseException)
        if not isinstance(loading, Returned):
            pipe.send_bytes(_pickled(loading))
            return
        pipe.send_bytes(_pickled(Returned(None)))
        while message := pipe.recv_bytes():
            pipe.send_bytes(_pickled(_answer(loading.result, message)))
    except (OSError, EOFError):  # The run's process is gone.
        kill_trees([os.getpid()])


def _answer(function: Callable[[Any], Any], message: bytes) -> Ending:
    argument, seeds = pickle.loads(message)
    for name, seed in seeds.items():
        if name in sys.modules:
            getattr(sys.modules[name], _GENERATORS[name][1])(seed)
    ending = evaluate(function, argument, BaseException)
    # What this trial has printed would be lost if the worker were killed during a later one.
    for stream in filter(None, [sys.stdout, sys.stderr]):
        with suppress(OSError, ValueError):
            stream.flush()
    return ending


def _pickled(ending: Ending) -> bytes:
    try:
        return bytes(cloudpickle.dumps(ending))
    except Exception as error:
        return pickle.dumps(Raised.of(error, getattr(ending, "seconds", None)))


def _end_after(parent: int) -> None:
    # Not always our direct parent: on Windows, the python.exe of a virtual environment stands between.
    with suppress(psutil.NoSuchProcess):
        run = psutil.Process(parent)
        while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
            time.sleep(ORPHAN_SECONDS)
    kill_trees([os.getpid()])
