"""Evaluations in local processes, each of which is an ordinary Python program.

A child of `multiprocessing` or of loky would not do. It has another start method, has no standard input, and
at its end waits for idle pools that the function has left, so a function would not behave as it does alone.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import cloudpickle

from nextbest.history import Trial
from nextbest.study.running.serving import draw_seeds, pack
from nextbest.study.running.workers import POLL_SECONDS, Died, Ending, Raised, Returned, Task, Tasks, TimedOut
from nextbest.support.errors import InvalidInput, RunError
from nextbest.support.process_trees import kill_trees

# A run waits this long for its workers to exit. Only the end of the program waits for one that takes longer.
EXIT_SECONDS = 5

# Ctrl-C is left to the run: by a handler, because programs that the function starts would inherit SIG_IGN.
_PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, lambda *_: None)
handle, parent, *sys.path[:] = sys.argv[1:]
from nextbest.study.running.serving import serve
serve(int(handle), int(parent))
"""
_ADVICE = "Open files, connections and devices inside the function, or pass executor=ThreadPoolExecutor(n)."


class _Worker:
    """One process. It is `ready` once it has started and loaded the `packed` function."""

    def __init__(self, packed: bytes) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = _launch(theirs.fileno())
        self._thread = ThreadPoolExecutor(1, "nextbest worker")
        self.ready = self.send(packed)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes) -> Future[Ending]:
        return self._thread.submit(self._exchange, message)

    def kill(self) -> None:
        """End it at once, with all that it has started."""
        if self.is_alive:
            kill_trees([self._process.pid])
        self._process.wait()
        self._thread.shutdown()
        self._connection.close()

    def dismiss(self) -> threading.Thread:
        """Let it exit as any program does, so that its files are flushed. The thread lasts until it has."""
        with self._connection, suppress(OSError):
            self._connection.send_bytes(b"")
        self._thread.shutdown()
        (waiting := threading.Thread(target=self._process.wait, name="nextbest exit", daemon=False)).start()
        return waiting

    def _exchange(self, message: bytes) -> Ending:
        try:
            self._connection.send_bytes(message)
            # A process that the function has forked keeps the pipe open after the worker's death.
            while not self._connection.poll(POLL_SECONDS):
                if not self.is_alive and not self._connection.poll():
                    return Died()
            answer = self._connection.recv_bytes()
        except (OSError, EOFError):
            return Died()
        ending: Ending = pickle.loads(answer)
        return ending


class InProcesses:
    """As many processes as there are evaluations at once. One that times out or dies is replaced."""

    def __init__(self, function: Callable[[Any], Any], timeout: float | None) -> None:
        try:
            self._packed = pack(function)
        except Exception as error:
            raise InvalidInput(f"The function cannot be sent to a process ({error}). {_ADVICE}") from error
        self._seeds = draw_seeds()
        self._tasks = Tasks(timeout)
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker] = {}

    def start(self, trial: Trial, argument: Any) -> None:
        while self._idle and not self._idle[-1].is_alive:  # It died while idle, which is no trial's fault.
            self._idle.pop().kill()
        worker = self._busy[trial.id] = self._idle.pop() if self._idle else _Worker(self._packed)
        seeds = {name: seed + trial.id for name, seed in self._seeds.items()}
        self._tasks.add(trial, worker.send(cloudpickle.dumps((argument, seeds))))

    def collect(self, wake: Future[None]) -> Iterator[tuple[Trial, Ending]]:
        for task in self._tasks.due([wake], self._is_starting):
            worker = self._busy[task.trial.id]
            if not task.future.done():
                ending: Ending = TimedOut()
            elif isinstance(loading := worker.ready.result(), Raised):
                raise RunError(
                    f"A worker could not load the function ({loading.reason}). {_ADVICE}"
                ) from loading.error
            else:
                ending = Raised.of(error) if (error := task.future.exception()) else task.future.result()
            if isinstance(ending, Returned | Raised):
                self._idle.append(worker)
            else:
                worker.kill()
            del self._busy[task.trial.id]
            yield task.trial, ending

    def close(self) -> list[tuple[Trial, Returned]]:
        for worker in self._busy.values():
            worker.kill()
        deadline = time.monotonic() + EXIT_SECONDS
        for waiting in [worker.dismiss() for worker in self._idle]:
            waiting.join(max(deadline - time.monotonic(), 0))
        return [(trial, ending) for trial, ending in self._tasks.abandon() if isinstance(ending, Returned)]

    def _is_starting(self, task: Task) -> bool:
        return not self._busy[task.trial.id].ready.done()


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
