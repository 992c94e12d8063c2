"""Workers as a run sees them: this thread, or a pool that another thread keeps busy."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from nextbest.history import Trial
from nextbest.study.running.endings import Ending, Returned, evaluate

# Suggestions made ahead know less, so at most this share of the workers have one waiting.
MOST_AHEAD = 1 / 4


class Workers(Protocol):
    """Evaluations that were started and not yet collected. The length is their number."""

    def __len__(self) -> int: ...

    @property
    def capacity(self) -> int:
        """How many to have at once."""

    def start(self, trial: Trial, argument: Any) -> None:
        """Begin to evaluate the function on `argument`."""

    def collect(self, patience: float) -> list[tuple[Trial, Ending]]:
        """Those that have ended, after waiting up to `patience` seconds for the first."""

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

    def collect(self, patience: float) -> list[tuple[Trial, Ending]]:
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
        # The latest evaluations' seconds, and the seconds that the run last spent between two waits.
        self._durations: deque[float] = deque(maxlen=size)
        self._absence, self._left = 0.0, math.inf
        self._thread = threading.Thread(target=self._relay, name="nextbest relay", daemon=True)

    def __len__(self) -> int:
        return len(self._uncollected)

    @property
    def capacity(self) -> int:
        durations = self._durations.copy()
        per_second = self._size * len(durations) / (sum(durations) or math.inf)
        # Enough for two absences: those that end in one are made up for only at the end of the next.
        return self._size + int(min(2 * self._absence * per_second, MOST_AHEAD * self._size))

    def start(self, trial: Trial, argument: Any) -> None:
        if trial.id in self._uncollected:  # Another run took this one for dead, and we have claimed it back.
            return
        self._uncollected.add(trial.id)
        self._ahead.append((trial, argument))
        self._rouse()
        if self._thread.ident is None:
            self._thread.start()

    def collect(self, patience: float) -> list[tuple[Trial, Ending]]:
        self._absence = max(time.monotonic() - self._left, self._absence / 2)
        if self._error and self._ended.empty():
            raise self._error
        ended = []
        with suppress(Empty):
            ended.append(self._ended.get(timeout=patience))
        ended += self._drained()
        self._left = time.monotonic()
        self._uncollected -= {trial.id for trial, _ in ended}
        return ended

    def close(self) -> list[tuple[Trial, Returned]]:
        self._closing = True
        self._rouse()
        if self._thread.is_alive():
            self._thread.join()
        results = [(trial, ending) for trial, ending in self._drained() if isinstance(ending, Returned)]
        return results + self._pool.close()

    def _drained(self) -> list[tuple[Trial, Ending]]:
        return [self._ended.get() for _ in range(self._ended.qsize())]

    def _rouse(self) -> None:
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
