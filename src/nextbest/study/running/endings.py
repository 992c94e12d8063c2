"""The ways in which an evaluation ends."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

# Enough for any message meant for a person, and not for a dumped array.
MAX_REASON = 10_000


@dataclass(frozen=True)
class Returned:
    """The function gave a `result`."""

    result: Any

    def __str__(self) -> str:
        return f"returned {repr(self.result)[:MAX_REASON]}"


@dataclass(frozen=True)
class Raised:
    """The function raised `error`, of which `reason` gives the type and the message."""

    reason: str
    error: BaseException

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_REASON], error)

    def __reduce__(self) -> tuple[Any, ...]:
        """Many exceptions cannot be unpickled, and none with its traceback, so it travels as text."""
        return Raised, (self.reason, WorkerTraceback("\n" + "".join(traceback.format_exception(self.error))))


class WorkerTraceback(Exception):
    """Stands for an exception in another process."""


@dataclass(frozen=True)
class TimedOut:
    """The function was stopped or abandoned."""


@dataclass(frozen=True)
class Died:
    """The worker's process is gone."""


Ending: TypeAlias = Returned | Raised | TimedOut | Died


def evaluate(function: Callable[[Any], Any], argument: Any) -> Returned | Raised:
    """Call the user's function."""
    try:
        return Returned(function(argument))
    except Exception as error:
        return Raised.of(error)
