"""Evaluations in local processes. Each has its own executor, since one death breaks a whole pool."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from functools import cache
from typing import Any

import cloudpickle
import loky
import psutil

from nextbest.errors import InvalidInput, RunError
from nextbest.history import Trial
from nextbest.study.running.endings import Died, Ending, Raised, Returned, TimedOut, evaluate
from nextbest.study.running.executors import Task, Tasks
from nextbest.trees import kill_trees

# How long a worker outlives a parent that was killed outright.
ORPHAN_SECONDS = 0.5

_ADVICE = "Open files, connections and devices inside the function, or pass executor=ThreadPoolExecutor(n)."


class _Slot:
    """One process. It is `ready` once it has started and loaded the function."""

    def __init__(self, pickled: bytes) -> None:
        self.executor = loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),))
        self.ready: Future[None] = self.executor.submit(_prepare, pickled)


class InProcesses:
    """As many processes as there are evaluations at once. One that times out or dies is replaced."""

    def __init__(self, function: Callable[[Any], Any], timeout: float | None) -> None:
        try:
            self._pickled: bytes = cloudpickle.dumps(function)
        except Exception as error:
            raise InvalidInput(f"The function cannot be sent to a process ({error}). {_ADVICE}") from error
        self._tasks = Tasks(timeout)
        self._idle: list[_Slot] = []
        self._busy: dict[int, _Slot] = {}

    def start(self, trial: Trial, argument: Any) -> None:
        slot = self._busy[trial.id] = self._idle.pop() if self._idle else _Slot(self._pickled)
        try:
            self._tasks.add(trial, slot.executor.submit(_evaluate, self._pickled, argument))
        except BrokenExecutor:  # It died while idle, which is no trial's fault.
            _require_ready(slot)
            self.start(trial, argument)

    def collect(self, wake: Future[None]) -> Iterator[tuple[Trial, Ending]]:
        for task in self._tasks.due([wake], self._is_starting):
            slot = self._busy[task.trial.id]
            if not task.future.done():
                ending: Ending = TimedOut()
            elif isinstance(error := task.future.exception(), BrokenExecutor):
                ending = Died()
            else:
                _require_ready(slot)
                ending = Raised.of(error) if error else task.future.result()
            if isinstance(ending, Returned | Raised):
                self._idle.append(slot)
            else:
                slot.executor.shutdown(kill_workers=True)
            del self._busy[task.trial.id]
            yield task.trial, ending

    def close(self) -> list[tuple[Trial, Returned]]:
        for slot in self._busy.values():
            slot.executor.shutdown(kill_workers=True)
        # These exit by themselves, so that what they have printed or written is flushed.
        for slot in self._idle:
            slot.executor.shutdown()
        return [(trial, ending) for trial, ending in self._tasks.abandon() if isinstance(ending, Returned)]

    def _is_starting(self, task: Task) -> bool:
        return not self._busy[task.trial.id].ready.done()


def _require_ready(slot: _Slot) -> None:
    if error := slot.ready.exception():
        reason = Raised.of(error).reason
        raise RunError(f"A worker could not load the function ({reason}). {_ADVICE}") from error


# What follows runs in the worker.


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the `parent`, and end with it."""
    # A handler, because the programs that the function starts would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()


def _end_after(parent: int) -> None:
    worker = psutil.Process()
    while (present := worker.parent()) and present.pid == parent:
        time.sleep(ORPHAN_SECONDS)
    kill_trees([worker.pid])


_loaded = cache(pickle.loads)


def _prepare(pickled: bytes) -> None:
    _loaded(pickled)


def _evaluate(pickled: bytes, argument: Any) -> Returned | Raised:
    return evaluate(_loaded(pickled), argument)
