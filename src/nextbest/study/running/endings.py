"""The ways in which an evaluation ends."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

# Enough for any message meant for a person, and not for a dumped array.
MAX_REASON = 10_000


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
