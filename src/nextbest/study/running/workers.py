"""Workers as a run sees them: this thread, or an executor that another thread keeps busy."""

import logging
import math
import pickle
import secrets
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, Self, TypeAlias

from nextbest.history import Trial
from nextbest.support.errors import RunError

# The most characters kept of an error. It is enough for any message meant for a person, but not for an array.
MAX_REASON = 10_000

# A suggestion made in advance is based on fewer results, so at most this share of the workers have one.
MOST_AHEAD = 1 / 4

logger = logging.getLogger("nextbest.run")

# How often to check whether a queued task has begun, since a future does not announce that.
POLL_SECONDS = 0.2
# The attribute in which an exception brings back how long its function ran.
SECONDS = "_nextbest_seconds"


@dataclass(frozen=True)
class Returned:
    """The function gave a `result`."""

    result: Any
    seconds: float | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"returned {repr(self.result)[:MAX_REASON]}"


@dataclass(frozen=True)
class Raised:
    """The function raised `error`, of which `reason` gives the type and the message."""

    reason: str
    error: BaseException
    seconds: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, error: BaseException, seconds: float | None = None) -> Self:
        return cls(f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_REASON], error, seconds)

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
    """The worker's process is gone."""


Ending: TypeAlias = Returned | Raised | TimedOut | Died


def evaluate(
    function: Callable[[Any], Any], argument: Any, caught: type[BaseException] = Exception
) -> Returned | Raised:
    """Call the user's function, and time it."""
    began = time.perf_counter()
    try:
        return Returned(function(argument), time.perf_counter() - began)
    except caught as error:
        return Raised.of(error, time.perf_counter() - began)


class Workers(Protocol):
    """Evaluations that were started and not yet collected. The length is their number."""

    def __len__(self) -> int: ...

    @property
    def capacity(self) -> int:
        """How many to have at once."""

    def start(self, trial: Trial, argument: Any) -> None:
        """Begin to evaluate the function on `argument`."""

    def collect(self, timeout: float) -> list[tuple[Trial, Ending]]:
        """Those that have ended, after waiting up to `timeout` seconds for the first."""

    def close(self) -> list[tuple[Trial, Returned]]:
        """Stop or abandon what is under way, and give the results that were not yet collected."""


class Pool(Protocol):
    """As `Workers`, but with no limit of its own."""

    def start(self, trial: Trial, argument: Any) -> None: ...

    def collect(self, wake: Future[None]) -> Iterator[tuple[Trial, Ending]]:
        """Those that have ended, after a wait that `wake` cuts short. One that timed out may yet return."""

    def close(self) -> list[tuple[Trial, Returned]]: ...


class ThisThread:
    """One evaluation at a time, where a debugger and Ctrl-C reach it."""

    capacity = 1

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._started: list[tuple[Trial, Any]] = []

    def __len__(self) -> int:
        return len(self._started)

    def start(self, trial: Trial, argument: Any) -> None:
        self._started.append((trial, argument))

    def collect(self, timeout: float) -> list[tuple[Trial, Ending]]:
        trial, argument = self._started.pop()
        return [(trial, evaluate(self._function, argument))]

    def close(self) -> list[tuple[Trial, Returned]]:
        return []


class Relay:
    """Keeps `size` evaluations going in a pool, from a thread of its own, while the run searches and stores.

    If workers come free faster than the run comes back to them, it takes that many trials ahead.
    """

    def __init__(self, pool: Pool, size: int) -> None:
        self._pool, self._size = pool, size
        self._uncollected: set[int] = set()
        self._ahead: deque[tuple[Trial, Any]] = deque()
        self._ended: SimpleQueue[tuple[Trial, Ending]] = SimpleQueue()
        self._error: BaseException | None = None
        self._wake: Future[None] = Future()
        self._closing = False
        # The seconds that the latest evaluations took.
        self._durations: deque[float] = deque(maxlen=size)
        # How long the run has lately been busy between two calls of `collect`.
        self._busy_seconds, self._last_collected = 0.0, math.inf
        self._thread = threading.Thread(target=self._relay, name="nextbest relay", daemon=True)

    def __len__(self) -> int:
        return len(self._uncollected)

    @property
    def capacity(self) -> int:
        durations = self._durations.copy()
        per_second = self._size * len(durations) / (sum(durations) or math.inf)
        # Cover two busy periods, since a trial that ends in one is only replaced at the end of the next.
        return self._size + int(min(2 * self._busy_seconds * per_second, MOST_AHEAD * self._size))

    def start(self, trial: Trial, argument: Any) -> None:
        if trial.id in self._uncollected:  # Another run took this one for dead, and we have claimed it back.
            return
        self._uncollected.add(trial.id)
        self._ahead.append((trial, argument))
        self._wake_up()
        if self._thread.ident is None:
            self._thread.start()

    def collect(self, timeout: float) -> list[tuple[Trial, Ending]]:
        self._busy_seconds = max(time.monotonic() - self._last_collected, self._busy_seconds / 2)
        if self._error and self._ended.empty():
            raise self._error
        ended = []
        with suppress(Empty):
            ended.append(self._ended.get(timeout=timeout))
        ended += self._drained()
        self._last_collected = time.monotonic()
        self._uncollected -= {trial.id for trial, _ in ended}
        return ended

    def close(self) -> list[tuple[Trial, Returned]]:
        self._closing = True
        self._wake_up()
        if self._thread.is_alive():
            self._thread.join()
        results = [(trial, ending) for trial, ending in self._drained() if isinstance(ending, Returned)]
        return results + self._pool.close()

    def _drained(self) -> list[tuple[Trial, Ending]]:
        return [self._ended.get() for _ in range(self._ended.qsize())]

    def _wake_up(self) -> None:
        with suppress(InvalidStateError):
            self._wake.set_result(None)

    def _relay(self) -> None:
        began: dict[int, float] = {}
        try:
            while True:
                # Renewed before looking, so that whatever arrives later ends the wait.
                self._wake = Future()
                if self._closing:
                    return
                while self._ahead and len(began) < self._size:
                    trial, argument = self._ahead.popleft()
                    began[trial.id] = time.monotonic()
                    self._pool.start(trial, argument)
                for trial, ending in self._pool.collect(self._wake):
                    if trial.id in began:
                        self._durations.append(time.monotonic() - began.pop(trial.id))
                    self._ended.put((trial, ending))
        except BaseException as error:
            self._error = error


@dataclass
class Task:
    """A trial on an executor. Its timeout counts from `since`, when it was last seen to be queued."""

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
    task goes ahead of each trial, which is submitted only when that probe has found a free worker.
    """

    def __init__(self, function: Callable[[Any], Any], executor: Executor, timeout: float | None) -> None:
        self._tasks, self._is_timed = Tasks(timeout), timeout is not None
        self._function, self._executor = function, executor
        self._unsubmitted: deque[tuple[Trial, Any]] = deque()
        self._probe: Future[Any] | None = None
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
        for task in self._tasks.due([wake, self._probe] if self._probe else [wake], self._is_queued):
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
        for future in filter(None, [self._probe, *self._overdue]):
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
                    self._probe = self._probe or self._executor.submit(str, token)
                    if not self._probe.done():
                        return
                self._unsubmitted.popleft()
                self._probe = None
                # One opaque callable, or Dask would look inside the parameters for its own keys.
                call = partial(_Timer(), self._function, argument, token)
                self._tasks.add(trial, self._executor.submit(call))
        except RuntimeError as error:
            raise _broken(error) from error

    def _late_results(self) -> list[tuple[Trial, Returned]]:
        ended = [(self._overdue.pop(future), future) for future in list(self._overdue) if future.done()]
        return [(trial, Returned(*future.result())) for trial, future in ended if _has_value(future)]

    def _is_queued(self, task: Task) -> bool:
        """Another user of the executor may have taken the worker that the probe found."""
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
        futures.wait(awaited, max(0, min(POLL_SECONDS, left)), futures.FIRST_COMPLETED)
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
