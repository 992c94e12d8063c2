"""The program of a local worker. It loads the function, and then evaluates it on each message."""

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing import connection
from typing import Any

import cloudpickle
import psutil

from nextbest.study.running.endings import Raised, Returned, evaluate
from nextbest.study.running.inheritance import set_seeds, unpack
from nextbest.support.process_trees import kill_trees

# How long a worker outlives a parent that was killed outright.
ORPHAN_SECONDS = 0.5


def serve(handle: int, parent: int) -> None:
    """Answer each message on the pipe with an ending, until an empty one comes."""
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        pipe = connection.PipeConnection(handle)
    else:
        os.set_inheritable(handle, False)
        pipe = connection.Connection(handle)
    # A message needs these for its trial and its seeds, and by then the trial's time is running.
    for name in ("nextbest.history.records", "numpy.random"):
        import_module(name)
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
