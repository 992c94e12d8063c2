"""The errors that nextbest raises. Each message names the value, the cause and the fix."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A transaction lasts milliseconds, so one that loses its connection this often must be causing that itself.
ATTEMPTS = 10


class NextbestError(Exception):
    """The base of every error that nextbest raises on purpose."""


class InvalidInput(NextbestError, ValueError):
    """An argument, a result or a file cannot be used. Nothing was changed."""


class NotReady(NextbestError):
    """The question needs results that the study does not have yet."""


class NoFeasiblePoint(NextbestError):
    """A bounded search found no point that satisfies the constraints of the space."""


class SpaceExhausted(NextbestError):
    """Every point of a finite space has been tried."""

    def __init__(
        self,
        message: str = "Every point has been tried or is pending. Widen the space, or pass repeats=True.",
    ) -> None:
        super().__init__(message)


class ModelError(NextbestError):
    """A model cannot be fitted, or cannot do what was asked of it."""


class StorageError(NextbestError):
    """A stored study cannot be read or written."""


class Disconnected(StorageError):
    """The connection was lost. If that ended a transaction, none of it was stored."""


class NoStudy(StorageError):
    """The storage is sound as far as it exists, but lacks the study."""


class RunError(NextbestError):
    """A run cannot go on: its function has a bug, or its executor has broken. Earlier results are kept."""


class TrialFailed(NextbestError):
    """A program crashed, ran out of time or printed no result. The message is the trial's whole `error`."""


class MissingExtra(NextbestError, ImportError):
    """An optional dependency is not installed."""


def closest(name: object, known: Iterable[Result], cutoff: float = 0.6) -> list[Result]:
    """The one of `known` that `name` is most likely a typo for, ignoring case; or none if none is close."""
    folded = {str(option).casefold(): option for option in known}
    return [folded[each] for each in get_close_matches(str(name).casefold(), folded, n=1, cutoff=cutoff)]


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of `known`, or else lists the first few."""
    options = list({str(option).casefold(): option for option in known}.values())
    for close in closest(name, options):
        return f"Did you mean {close!r}?"
    listed = [repr(option) for option in options]
    return f"Known: {', '.join(listed[:12]) or 'none'}{', ...' if len(listed) > 12 else ''}."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {error.name!r}, which is not installed. "
            f'In a clone of nextbest, run: pip install ".[{extra}]"'
        ) from error


def retried(change: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Call `change` again if a lost connection cuts it off. It must store only in its last transaction."""

    @wraps(change)
    def attempts(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for _ in range(ATTEMPTS - 1):
            with suppress(Disconnected):
                return change(*arguments, **keywords)
        return change(*arguments, **keywords)

    return attempts
