"""Evaluations on an executor, with a timeout each."""

import logging
import math
import pickle
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from nextbest.history import Trial
from nextbest.study.running.endings import Died, Ending, Raised, Returned, TimedOut
from nextbest.support.errors import RunError

logger = logging.getLogger("nextbest.run")

# How often to look whether a queued task has begun, which no future announces.
LOOK_SECONDS = 0.2
# The attribute in which an exception brings back how long its function ran.
SECONDS = "_nextbest_seconds"


@dataclass
class Task:
    """A trial on an executor. Its time runs `since` it was last known not to have begun."""

    trial: Trial
    future: Future[Any]
    since: float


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


class OnExecutor:
    """Evaluations on the user's executor, which is never shut down.

    Dask never says that a task has begun, and a process pool says so too early. So with a timeout, an empty
    task goes ahead of each trial, which is submitted only when that scout has found a free worker.
    """

    def __init__(self, function: Callable[[Any], Any], executor: Executor, timeout: float | None) -> None:
        self._tasks, self._is_timed = Tasks(timeout), timeout is not None
        self._function, self._executor = function, executor
        self._unsubmitted: deque[tuple[Trial, Any]] = deque()
        self._scout: Future[Any] | None = None
        # Not cancelled while the run lasts: Dask cannot stop them, yet would count their workers as free.
        self._overdue: dict[Future[Any], Trial] = {}
        self._reports_beginnings = False
        # This pool forks at its first task. During a search, its workers would inherit our limit on BLAS.
        if isinstance(executor, futures.ProcessPoolExecutor):
            with suppress(RuntimeError):  # The first trial finds it broken too, and says so.
                executor.submit(int)

    def start(self, trial: Trial, argument: Any) -> None:
        self._unsubmitted.append((trial, argument))
        self._submit()

    def collect(self, wake: Future[None]) -> Iterator[tuple[Trial, Ending]]:
        yield from self._late_results()
        self._submit()
        broken = None
        for task in self._tasks.due([wake, self._scout] if self._scout else [wake], self._is_queued):
            if not task.future.done():
                logger.warning("Trial %d cannot be stopped, and holds a worker until it ends.", task.trial.id)
                self._overdue[task.future] = task.trial
                yield task.trial, TimedOut()
            elif task.future.cancelled():
                raise _broken(futures.CancelledError(f"it cancelled trial {task.trial.id}"))
            elif isinstance(error := task.future.exception(), BrokenExecutor):
                broken = error
                yield task.trial, Died()
            elif error is not None:
                yield task.trial, Raised.of(error, vars(error).get(SECONDS))
            else:
                yield task.trial, Returned(*task.future.result())
        if broken:
            raise _broken(broken) from broken

    def close(self) -> list[tuple[Trial, Returned]]:
        for future in filter(None, [self._scout, *self._overdue]):
            future.cancel()
        return [
            *self._late_results(),
            *((trial, Returned(*timed)) for trial, timed in self._tasks.abandon()),
        ]

    def _submit(self) -> None:
        try:
            while self._unsubmitted:
                trial, argument = self._unsubmitted[0]
                # Dask would answer a task that equals an earlier one from its cache.
                token = secrets.token_hex(16)
                if self._is_timed:
                    self._scout = self._scout or self._executor.submit(str, token)
                    if not self._scout.done():
                        return
                self._unsubmitted.popleft()
                self._scout = None
                # One opaque callable, or Dask would look inside the parameters for its own keys.
                call = partial(_Timer(), self._function, argument, token)
                self._tasks.add(trial, self._executor.submit(call))
        except RuntimeError as error:
            raise _broken(error) from error

    def _late_results(self) -> list[tuple[Trial, Returned]]:
        ended = [(self._overdue.pop(future), future) for future in list(self._overdue) if future.done()]
        return [(trial, Returned(*future.result())) for trial, future in ended if _has_value(future)]

    def _is_queued(self, task: Task) -> bool:
        """Another user of the executor may have taken the worker that the scout found."""
        begun = task.future.running()
        self._reports_beginnings |= begun
        return self._reports_beginnings and not begun


class Tasks:
    """Futures with a `timeout` each, by trial id."""

    def __init__(self, timeout: float | None) -> None:
        self._under_way: dict[int, Task] = {}
        self._timeout = timeout or math.inf

    def add(self, trial: Trial, future: Future[Any]) -> None:
        self._under_way[trial.id] = Task(trial, future, time.monotonic())

    def due(self, wake: list[Future[Any]], is_queued: Callable[[Task], bool]) -> Iterator[Task]:
        """Take out the tasks that are done or out of time. Time does not run while one `is_queued`."""
        tasks = list(self._under_way.values())
        queued = {task.trial.id for task in tasks if is_queued(task)}
        left = min((task.since for task in tasks), default=math.inf) + self._timeout - time.monotonic()
        awaited = [*wake, *(task.future for task in tasks)]
        futures.wait(awaited, max(0, min(LOOK_SECONDS, left)), futures.FIRST_COMPLETED)
        now = time.monotonic()
        for task in tasks:
            if task.trial.id in queued:
                task.since = now
            if task.future.done() or now - task.since >= self._timeout:
                yield self._under_way.pop(task.trial.id)

    def abandon(self) -> list[tuple[Trial, Any]]:
        """Cancel what can be, and give the values of the futures that have one."""
        return [
            (task.trial, task.future.result())
            for task in self._under_way.values()
            if not task.future.cancel() and _has_value(task.future)
        ]


def _has_value(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and not future.exception()


def _broken(error: BaseException) -> RunError:
    return RunError(
        f"The executor has stopped working ({Raised.of(error).reason}). "
        "Results are kept, and unfinished trials wait for the next run. Make a new executor, and run again."
    )
