"""What a study needs of its storage, and the storage that keeps events in memory."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeAlias

# An event as plain data.
Record: TypeAlias = dict[str, Any]


class Log(Protocol):
    """Events in order, numbered from 0, and which runs are alive. It serves one thread at a time."""

    def read(self, start: int) -> list[Record]:
        """The events from number `start` on."""

    def transaction(self, start: int) -> AbstractContextManager[list[Record]]:
        """Hold other writers off, and give `read(start)`. An error in the block undoes its `append`.

        Only a transaction raises `Disconnected`: everything else waits for the connection to come back.
        """

    def append(self, start: int, records: list[Record]) -> None:
        """As a transaction's last act, add the events numbered from `start`: all, durably, or none."""

    def join(self, run: int) -> None:
        """Count `run` as alive until it leaves or this process ends, in whatever way."""

    def leave(self, run: int) -> None:
        """Undo `join`, however far it got."""

    def is_alive(self, run: int) -> bool | None:
        """Whether any process has joined as `run`; None while it is too early to tell."""

    def close(self) -> None:
        """Let go of connections. Using the log again opens new ones."""


class MemoryLog:
    """A log that lasts as long as its study."""

    def __init__(self) -> None:
        self._events: list[Record] = []
        self._runs: set[int] = set()

    def read(self, start: int) -> list[Record]:
        return self._events[start:]

    def transaction(self, start: int) -> AbstractContextManager[list[Record]]:
        return nullcontext(self.read(start))

    def append(self, start: int, records: list[Record]) -> None:
        self._events += records

    def join(self, run: int) -> None:
        self._runs.add(run)

    def leave(self, run: int) -> None:
        self._runs.discard(run)

    def is_alive(self, run: int) -> bool:
        return run in self._runs

    def close(self) -> None:
        """There is nothing to let go of."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no live runs, since those go on writing to the original."""
        return {**vars(self), "_runs": set()}
