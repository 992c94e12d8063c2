"""The errors that nextbest raises. Each message names the value, the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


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


class MissingExtra(NextbestError, ImportError):
    """An optional dependency is not installed."""


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of `known`, or else lists the first few."""
    spellings = {str(option).casefold(): option for option in known}
    if close := get_close_matches(str(name).casefold(), spellings, n=1):
        return f"Did you mean {spellings[close[0]]!r}?"
    listed = [repr(option) for option in spellings.values()]
    return f"Known: {', '.join(listed[:12]) or 'none'}{', ...' if len(listed) > 12 else ''}."
