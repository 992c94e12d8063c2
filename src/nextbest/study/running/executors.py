"""Evaluations on an executor, with a timeout each."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from nextbest.errors import RunError
from nextbest.history import Trial
from nextbest.study.running.endings import Died, Ending, Raised, Returned, TimedOut

logger = logging.getLogger("nextbest.run")

# How often to look whether a queued task has begun, which no future announces.
LOOK_SECONDS = 0.2


@dataclass
class Task:
    """A trial on an executor. Its time runs `since` it was last known not to have begun."""

    trial: Trial
    future: Future[Any]
    since: float


class OnExecutor:
    """Evaluations on the user's executor, which is never shut down."""

    def __init__(self, function: Callable[[Any], Any], executor: Executor, timeout: float | None) -> None:
        self._tasks = Tasks(timeout)
        self._function, self._executor = function, executor
        # Dask never says that a task has begun, so until an executor does, time in its queue counts.
        self._reports_beginnings = False

    def start(self, trial: Trial, argument: Any) -> None:
        try:
            # One opaque callable, or Dask would look inside the parameters for its own keys.
            self._tasks.add(trial, self._executor.submit(partial(self._function, argument)))
        except RuntimeError as error:
            raise _broken(error) from error

    def collect(self, wake: Future[None]) -> Iterator[tuple[Trial, Ending]]:
        broken = None
        for task in self._tasks.due(wake, self._is_queued):
            if not task.future.done():
                if not task.future.cancel():
                    self._reports_beginnings = True
                    logger.warning("Trial %d is abandoned, and holds a worker until it ends.", task.trial.id)
                yield task.trial, TimedOut()
            elif task.future.cancelled():
                raise _broken(futures.CancelledError(f"it cancelled trial {task.trial.id}"))
            elif isinstance(error := task.future.exception(), BrokenExecutor):
                broken = error
                yield task.trial, Died()
            else:
                yield task.trial, Raised.of(error) if error else Returned(task.future.result())
        if broken:
            raise _broken(broken) from broken

    def close(self) -> list[tuple[Trial, Returned]]:
        return [(trial, Returned(result)) for trial, result in self._tasks.abandon()]

    def _is_queued(self, task: Task) -> bool:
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

    def due(self, wake: Future[None], is_queued: Callable[[Task], bool]) -> Iterator[Task]:
        """Take out the tasks that are done or out of time. Time does not run while one `is_queued`."""
        tasks = list(self._under_way.values())
        queued = {task.trial.id for task in tasks if is_queued(task)}
        left = min((task.since for task in tasks), default=math.inf) + self._timeout - time.monotonic()
        awaited = [wake, *(task.future for task in tasks)]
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
            if not task.future.cancel() and task.future.done() and not task.future.exception()
        ]


def _broken(error: BaseException) -> RunError:
    return RunError(
        f"The executor has stopped working ({Raised.of(error).reason}). "
        "Results are kept, and unfinished trials wait for the next run. Make a new executor, and run again."
    )
