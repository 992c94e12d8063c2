"""What a study needs of its storage, and the storage that keeps events in memory."""

from collections.abc import Callable
from typing import Protocol

from nextbest.history.ledger import Event

# The events that others appended meanwhile → the events to append.
Decision = Callable[[list[Event]], list[Event]]


class Log(Protocol):
    """Events in order, numbered from 0."""

    def read(self, start: int) -> list[Event]:
        """The events from number `start` on."""

    def append(self, start: int, decide: Decision) -> list[Event]:
        """With other writers held off, append and return `decide(read(start))`: all of it, durably, or none."""


class MemoryLog:
    """A log that lasts as long as its study."""

    def __init__(self) -> None:
        self._events: list[Event] = []

    def read(self, start: int) -> list[Event]:
        return self._events[start:]

    def append(self, start: int, decide: Decision) -> list[Event]:
        events = decide(self.read(start))
        self._events += events
        return events
