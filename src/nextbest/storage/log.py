"""What a study needs of its storage, and the storage that keeps events in memory."""

from collections.abc import Callable
from typing import Any, Protocol

from nextbest.history.ledger import Event

# The events that others appended meanwhile → the events to append.
Decision = Callable[[list[Event]], list[Event]]


class Log(Protocol):
    """Events in order, numbered from 0, and which runs are alive. It serves one thread at a time."""

    def read(self, start: int) -> list[Event]:
        """The events from number `start` on."""

    def append(self, start: int, decide: Decision) -> list[Event]:
        """With other writers held off, append and return `decide(read(start))`: all, durably, or none."""

    def join(self, run: int) -> None:
        """Count `run` as alive until it leaves or this process ends, in whatever way."""

    def leave(self, run: int) -> None:
        """Undo `join`, however far it got."""

    def is_alive(self, run: int) -> bool:
        """Whether any process has joined as `run`."""

    def close(self) -> None:
        """Let go of connections. Using the log again opens new ones."""


class MemoryLog:
    """A log that lasts as long as its study."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._runs: set[int] = set()

    def read(self, start: int) -> list[Event]:
        return self._events[start:]

    def append(self, start: int, decide: Decision) -> list[Event]:
        events = decide(self.read(start))
        self._events += events
        return events

    def join(self, run: int) -> None:
        self._runs.add(run)

    def leave(self, run: int) -> None:
        self._runs.discard(run)

    def is_alive(self, run: int) -> bool:
        return run in self._runs

    def close(self) -> None:
        """There is nothing to let go of."""

    def __getstate__(self) -> dict[str, Any]:
        """No run reports to a copy."""
        return {**vars(self), "_runs": set()}
