"""Workers as a run sees them: evaluations that start, and end in one of a few ways."""

import logging
import math
import pickle
import secrets
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeAlias

from nextbest.history import Trial
from nextbest.support.errors import RunError, TrialFailed
from nextbest.support.signals import PREEMPTED

# The most characters kept of an error. It is enough for any message meant for a person, but not for an array.
MAX_REASON = 10_000

# A suggestion made in advance is based on fewer results, so at most this share of the workers have one.
MOST_AHEAD = 1 / 4

logger = logging.getLogger("nextbest.run")

# How often to check what nothing announces, such as that a task has begun or another run has written.
POLL_SECONDS = 0.2
# The attribute in which an exception brings back how long its function ran.
SECONDS = "_nextbest_seconds"


@dataclass(frozen=True)
class Returned:
    """The function gave a `result`."""

    result: Any
    seconds: float | None = None

    def __str__(self) -> str:
        return f"returned {repr(self.result)[:MAX_REASON]}"


@dataclass(frozen=True)
class Raised:
    """The function raised `error`, of which `reason` gives the type and the message."""

    reason: str
    error: BaseException
    seconds: float | None = None

    @classmethod
    def of(cls, error: BaseException, seconds: float | None = None) -> Self:
        reason = str(error) if isinstance(error, TrialFailed) else f"{type(error).__name__}: {error}"
        return cls(reason.removesuffix(": ")[:MAX_REASON], error, seconds)

    def __reduce__(self) -> tuple[Any, ...]:
        """Many exceptions cannot be unpickled, and none with its traceback, so it travels as text."""
        return Raised, (
            self.reason,
            WorkerTraceback("\n" + "".join(traceback.format_exception(self.error))),
            self.seconds,
        )


class WorkerTraceback(Exception):
    """Stands for an exception in another process."""


@dataclass(frozen=True)
class TimedOut:
    """The function was stopped or abandoned."""


@dataclass(frozen=True)
class Died:
    """The worker's process is gone, or the function says that it was `preempted`."""

    preempted: bool = False


@dataclass(frozen=True)
class Broken:
    """No evaluation can go on, because of `error`. This trial's worker may have `died` of it."""

    error: BaseException
    died: bool = False


Ending: TypeAlias = Returned | Raised | TimedOut | Died | Broken


class Abandoned(Exception):
    """Ends the wait for an evaluation when its run ends."""


def ending_of(error: BaseException, seconds: float | None) -> Raised | Died:
    """What it means that the function, or the executor that ran it, raised `error`."""
    if isinstance(error, SystemExit) and error.code in PREEMPTED:
        return Died(preempted=True)
    # Dask has given up on a task whose workers were lost, whatever progress it made.
    return Died() if type(error).__name__ == "KilledWorker" else Raised.of(error, seconds)


def evaluate(
    function: Callable[[Any], Any], argument: Any, caught: type[BaseException] = Exception
) -> Returned | Raised | Died:
    """Call the user's function, and time it."""
    began = time.perf_counter()
    try:
        return Returned(function(argument), time.perf_counter() - began)
    except caught as error:
        return ending_of(error, time.perf_counter() - began)


class Workers(ABC):
    """Keeps `size` evaluations going while the run searches and stores. A thread of ours waits for each.

    If workers come free faster than the run comes back to them, it takes that many trials ahead.
    """

    def __init__(self, function: Callable[[Any], Any], size: int, timeout: float | None) -> None:
        self._function, self._size, self._timeout = function, size, timeout or math.inf
        self._threads = futures.ThreadPoolExecutor(size, "nextbest worker")
        # The ids of the trials that were started and not yet collected.
        self.under_way: set[int] = set()
        self._ended: SimpleQueue[tuple[Trial, Ending]] = SimpleQueue()
        self._closing: Future[None] = Future()
        # The seconds that the latest evaluations took.
        self._durations: deque[float] = deque(maxlen=size)
        # How long the run has lately been busy between two calls of `collect`.
        self._busy_seconds, self._last_collected = 0.0, math.inf

    @property
    def free(self) -> int:
        """How many more trials to start."""
        durations = self._durations.copy()
        per_second = self._size * len(durations) / (sum(durations) or math.inf)
        # Cover two busy periods, since a trial that ends in one is only replaced at the end of the next.
        ahead = int(min(2 * self._busy_seconds * per_second, MOST_AHEAD * self._size))
        return self._size + ahead - len(self.under_way)

    def start(self, trial: Trial, argument: Any) -> None:
        """Evaluate the function on `argument`, as soon as a worker is free."""
        if trial.id not in self.under_way:  # If it is, another run took it for dead and we claimed it back.
            self.under_way.add(trial.id)
            self._threads.submit(self._follow, trial, argument)

    def collect(self) -> list[tuple[Trial, Ending]]:
        """Those that have ended, after a short wait for the first."""
        self._busy_seconds = max(time.monotonic() - self._last_collected, self._busy_seconds / 2)
        ended = []
        with suppress(Empty):
            ended.append(self._ended.get(timeout=POLL_SECONDS))
        ended += self._drained()
        if any(isinstance(ending, Broken) for _, ending in ended):  # Others may have died of the same.
            ended += self.close()
        self._last_collected = time.monotonic()
        self.under_way -= {trial.id for trial, _ in ended}
        return ended

    def close(self) -> list[tuple[Trial, Ending]]:
        """Stop or abandon what is under way, and give the endings that were not yet collected."""
        if not self._closing.done():
            self._closing.set_result(None)
        self._threads.shutdown(cancel_futures=True)
        return self._drained()

    @abstractmethod
    def _evaluate(self, trial: Trial, argument: Any) -> Ending:
        """Wait for one evaluation, but raise `Abandoned` soon after `_closing` is done."""

    def _follow(self, trial: Trial, argument: Any) -> None:
        began = time.monotonic()
        try:
            ending = self._evaluate(trial, argument)
        except Abandoned:
            return
        except BaseException as error:
            ending = Broken(error)
        self._durations.append(time.monotonic() - began)
        self._ended.put((trial, ending))

    def _drained(self) -> list[tuple[Trial, Ending]]:
        return [self._ended.get() for _ in range(self._ended.qsize())]


class ThisThread(Workers):
    """One evaluation at a time, where a debugger and Ctrl-C reach it."""

    def start(self, trial: Trial, argument: Any) -> None:
        self.under_way.add(trial.id)
        self._ended.put((trial, self._evaluate(trial, argument)))

    def _evaluate(self, trial: Trial, argument: Any) -> Ending:
        return evaluate(self._function, argument)


class _Timer:
    """Calls a function where the executor runs it, and gives its result with the seconds that it took.

    It is pickled with its code, since a remote worker need not have nextbest installed.
    """

    def __init__(self) -> None:
        def timed(function: Callable[[Any], Any], argument: Any, token: str) -> tuple[Any, float]:
            began = time.perf_counter()
            try:
                return function(argument), time.perf_counter() - began
            except BaseException as error:  # Raised again, because the executor may be set to retry.
                vars(error)[SECONDS] = time.perf_counter() - began
                raise

        self._timed = timed

    def __call__(self, *arguments: Any) -> tuple[Any, float]:
        return self._timed(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(self._timed),)


class OnExecutor(Workers):
    """Evaluations on the user's executor, which is never shut down.

    Dask never says that a task has begun, and a process pool says so too early. So with a timeout, an empty
    task goes ahead of each trial, which is submitted only when that probe has found a free worker.
    """

    def __init__(
        self, function: Callable[[Any], Any], size: int, timeout: float | None, executor: Executor
    ) -> None:
        super().__init__(function, size, timeout)
        self._executor, self._submitting = executor, threading.Lock()
        self._reports_beginnings = False
        # This pool forks at its first task. During a search, its workers would inherit our limit on BLAS.
        if isinstance(executor, futures.ProcessPoolExecutor):
            with suppress(RuntimeError):  # The first trial finds it broken too, and says so.
                executor.submit(int)

    def _evaluate(self, trial: Trial, argument: Any) -> Ending:
        try:
            task = self._submit(argument)
        except RuntimeError as error:
            return _broken(error)
        if not self._wait(task, self._timeout):
            logger.warning("Trial %d cannot be stopped, and holds a worker until it ends.", trial.id)
            task.add_done_callback(partial(self._keep_late_result, trial))
            # Not cancelled while the run lasts: Dask cannot stop it, yet would count its worker as free.
            self._closing.add_done_callback(lambda _: task.cancel())
            return TimedOut()
        if task.cancelled():
            return _broken(futures.CancelledError(f"it cancelled trial {trial.id}"))
        if (raised := task.exception()) is None:
            return Returned(*task.result())
        if isinstance(raised, BrokenExecutor):
            return _broken(raised, died=True)
        return ending_of(raised, vars(raised).get(SECONDS))

    def _submit(self, argument: Any) -> Future[Any]:
        # Dask would answer a task that equals an earlier one from its cache.
        token = secrets.token_hex(16)
        with self._submitting:  # One at a time, or several probes would find the same free worker.
            if self._timeout < math.inf and not self._closing.done():
                self._wait(self._executor.submit(str, token), math.inf)
            if self._closing.done():
                raise Abandoned
            # One opaque callable, or Dask would look inside the parameters for its own keys.
            return self._executor.submit(partial(_Timer(), self._function, argument, token))

    def _wait(self, task: Future[Any], seconds: float) -> bool:
        """Whether `task` ends within so many `seconds`, which do not run while it is seen to be queued."""
        ended: Future[Any] = Future()
        task.add_done_callback(ended.set_result)  # `futures.wait` alone would miss a cancellation.
        deadline = time.monotonic() + seconds
        while not task.done():
            if self._closing.done():
                task.cancel()
                raise Abandoned
            if (left := deadline - time.monotonic()) <= 0:
                return False
            # Another user of the executor may have taken the worker that the probe found.
            has_begun = task.running()
            if has_begun:
                self._reports_beginnings = True
            pause = None if left == math.inf else min(left, POLL_SECONDS)
            futures.wait([ended, self._closing], pause, futures.FIRST_COMPLETED)
            if self._reports_beginnings and not has_begun:
                deadline = time.monotonic() + seconds
        return True

    def _keep_late_result(self, trial: Trial, task: Future[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self._ended.put((trial, Returned(*task.result())))


def _broken(cause: BaseException, *, died: bool = False) -> Broken:
    error = RunError(
        f"The executor has stopped working ({Raised.of(cause).reason}). "
        "Results are kept, and unfinished trials wait for the next run. Make a new executor, and run again."
    )
    error.__cause__ = cause
    return Broken(error, died)
