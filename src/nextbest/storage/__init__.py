"""An append-only log of events, in memory or in SQL."""

from os import PathLike

from nextbest.errors import InvalidInput
from nextbest.storage.log import Log, MemoryLog

__all__ = ["Log", "MemoryLog", "open_log"]


def open_log(storage: str | PathLike[str] | None, name: str | None, *, create: bool) -> Log:
    """The log of the study called `name` in `storage`."""
    if storage is not None:
        raise InvalidInput("Studies are kept in memory only. Leave storage= out.")
    return MemoryLog()
