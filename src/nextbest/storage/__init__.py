"""An append-only log of events, in memory or in SQL."""

import os
import re
from pathlib import Path

from nextbest.storage.log import Log, MemoryLog
from nextbest.support.errors import InvalidInput, NoStudy
from nextbest.support.files import sqlite_file

__all__ = ["Log", "MemoryLog", "is_stored", "open_log"]

# The most characters in a study's name.
MAX_NAME = 200

_KINDS = "a file name such as 'tune.db', or a URL such as 'postgresql://user@host/database'"


def is_stored(storage: str | os.PathLike[str], name: str | None) -> bool:
    """Whether `Study(..., storage=storage, name=name)` would resume a study, rather than create one."""
    from nextbest.storage.sql import DEFAULT_NAME

    try:
        open_log(storage, DEFAULT_NAME if name is None else name, create=False).close()
    except NoStudy:
        return False
    return True


def open_log(storage: str | os.PathLike[str] | None, name: str | None, *, create: bool) -> Log:
    """The log of the study called `name` in `storage`. Without `create`, opening it writes nothing.

    No message repeats a `storage` that is not understood, as it may hold a password.
    """
    if name is not None and not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME):
        raise InvalidInput(f"A study's name must be printable text of 1 to {MAX_NAME} letters, not {name!r}.")
    if storage is None and create:
        return MemoryLog()
    if not isinstance(storage, str | os.PathLike):
        raise InvalidInput(f"storage must be {_KINDS}; not a {type(storage).__name__}.")
    if "\0" in (text := os.fspath(storage)):
        raise InvalidInput(f"storage must be {_KINDS}, with no null character in it.")
    if re.match(r"postgres(ql)?(\+\w+)?://", text):
        from nextbest.storage.postgres import PostgresLog

        return PostgresLog(text).open(name, create=create)
    if (file := sqlite_file(text)) is None:
        raise InvalidInput(
            f"storage must be {_KINDS}, given as text. For SQLite give only the file's name, with no "
            "options after a ? and no % escapes. Other databases are not supported."
        )
    if file in ("", ":memory:"):
        raise InvalidInput(f"storage must be {_KINDS}. To keep a study in memory, leave it out.")
    from nextbest.storage.sqlite import SqliteLog

    return SqliteLog(Path(file).expanduser().resolve(), create=create).open(name, create=create)
