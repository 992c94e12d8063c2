"""A log in one SQLite file, and the lock files beside it that show which runs are alive.

It keeps SQLite's rollback journal. A write-ahead log would be quicker, but then a copy of the file alone
lacks the latest results, and it does not work on the network folders that clusters have.
"""

import glob
import os
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from nextbest.storage.log import Record
from nextbest.storage.sql import FORMATS, LOCK_SECONDS, SqlLog
from nextbest.support.errors import NoStudy, StorageError

# Every SQLite file is a whole number of pages, whose size is a multiple of this.
SMALLEST_PAGE = 512
# A new file is empty while another process creates it, which takes a fraction of this time.
CREATION_SECONDS = 5

_DAMAGED = "Nothing was changed. Restore it from a copy, or name another file."
_ADVICE = {
    sqlite3.SQLITE_BUSY: f"Another process has held it for {LOCK_SECONDS} s. Resume or end that one.",
    sqlite3.SQLITE_CANTOPEN: "Check that it is a file, and that you may write to it and to its folder.",
    sqlite3.SQLITE_CORRUPT: f"It is damaged or cut short. {_DAMAGED}",
    sqlite3.SQLITE_FULL: "Earlier results are safe. Make room on the disk, and try again.",
    sqlite3.SQLITE_IOERR: "Earlier results are safe. Check the disk's free space and your quota.",
    sqlite3.SQLITE_IOERR_LOCK: "Its file system cannot lock files. Use a local disk, or PostgreSQL.",
    sqlite3.SQLITE_NOTADB: f"It is damaged, or is not a study. {_DAMAGED}",
    sqlite3.SQLITE_READONLY: "Check that it has not moved, and that you may write to it and to its folder.",
}

# Windows' code for a file that a process has open.
SHARING_VIOLATION = 32

# The lock files that this process holds.
_held: dict[Path, BinaryIO] = {}


class SqliteLog(SqlLog):
    """A run is alive while it locks an empty file beside this one. The lock ends with its process."""

    MARK = "?"
    TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY name"

    def __init__(self, path: Path, *, create: bool) -> None:
        super().__init__(str(path), sqlite3.Error)
        if not create and not path.exists():
            error = NoStudy if path.parent.is_dir() else StorageError
            raise error(f"{path} does not exist. Create a study with Study(..., storage=...).")
        if not path.parent.is_dir():
            raise StorageError(f"{path} cannot be created: there is no folder {path.parent}. Make it first.")
        if _stays_empty(path):
            raise StorageError(
                f"{path} is empty, as a failed copy or a full disk may leave it. Nothing was changed. "
                "Restore it from a copy, or delete it to start a new study."
            )
        self._path, self._may_create = path, create
        # The last read that found nothing: its start, its connection, and the file's version.
        self._found_nothing: tuple[int, Any, int] | None = None

    def read(self, start: int) -> list[Record]:
        """Every use of a study reads, so an unchanged file is recognised without a query."""
        state = None
        with suppress(KeyError, sqlite3.Error):  # The read below connects, or explains.
            connection = self._connections[os.getpid()]
            state = (start, connection, connection.execute("PRAGMA data_version").fetchone()[0])
        if state and state == self._found_nothing:
            return []
        events = super().read(start)
        self._found_nothing = None if events else state
        return events

    def append(self, start: int, records: list[Record]) -> None:
        self._found_nothing = None  # The version counts only the commits of others.
        super().append(start, records)

    def join(self, run: int) -> None:
        self._sweep()
        try:
            _hold(self._lock_file(run))
        except OSError as error:
            raise StorageError(f"No run can start beside {self.place}: {error}.") from error

    def leave(self, run: int) -> None:
        _release(self._lock_file(run))

    def is_alive(self, run: int) -> bool:
        return _is_held(self._lock_file(run))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._path, self.name)

    def _lock_file(self, run: int) -> Path:
        return self._path.with_name(f"{self._path.name}-run-{run}")

    def _sweep(self) -> None:
        """Remove the lock files that killed runs left, but no recent one, which may be about to be locked."""
        for file in self._path.parent.glob(f"{glob.escape(self._path.name)}-run-*"):
            run = file.name.rpartition("-")[2]
            with suppress(OSError):
                status = file.stat()
                if run.isdecimal() and not status.st_size and time.time() - status.st_mtime > LOCK_SECONDS:
                    self.is_alive(int(run))

    def _connect(self) -> sqlite3.Connection:
        connection = _open(self._path, "rwc" if self._may_create else "rw")
        self._may_create = False
        # A commit is the removal of the journal, which only EXTRA waits for; macOS also needs fullfsync.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA fullfsync = ON")
        return connection

    def _begin(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")

    def _require_ours(self, tables: list[str]) -> None:
        # SQLite notices whole pages missing, but reads the missing end of the last one as zeros.
        if self._path.stat().st_size % SMALLEST_PAGE:
            raise StorageError(f"{self.place} is damaged or cut short. {_DAMAGED}")
        if tables and FORMATS not in tables:
            raise StorageError(
                f"{self.place} is another program's database, with the tables {', '.join(tables[:5])}. "
                "Nothing was changed. Name another file."
            )

    def _explain(self, error: Any) -> str:
        code = getattr(error, "sqlite_errorcode", 0)
        primary_code = code & 0xFF
        return f"{error}. {_ADVICE.get(code) or _ADVICE.get(primary_code, '')}".strip()


def _open(path: Path, mode: str) -> sqlite3.Connection:
    # Separators are quoted too: `as_uri` would make a host of a Windows share, which SQLite refuses.
    uri = f"file:{quote(os.fsencode(path), safe='')}?mode={mode}"
    return sqlite3.connect(uri, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _stays_empty(path: Path) -> bool:
    deadline = time.monotonic() + CREATION_SECONDS
    while (empty := path.is_file() and not path.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.01)
    return empty


def _reopen(path: Path, name: str) -> SqliteLog:
    return SqliteLog(path, create=False).open(name, create=False)


def _hold(path: Path) -> None:
    """Create an empty file, and lock it until `_release` or until this process ends, in whatever way.

    This uses `flock` where the file system has it, and otherwise POSIX's own locks, which SQLite needs there
    anyway. Those are second best, since a process loses them when it closes any handle on the file, as
    copying the folder does. On Windows no lock is needed, because an open file cannot be removed.
    """
    _held[path] = file = path.open("wb")
    if sys.platform != "win32":
        _lock(file, fcntl.LOCK_EX)


def _release(path: Path) -> None:
    """Let go of the file, if this process holds it, and remove it."""
    if file := _held.pop(path, None):
        file.close()
    with suppress(OSError):  # It may be gone, or another user's.
        path.unlink()


if sys.platform == "win32":

    def _is_held(path: Path) -> bool:
        """Whether any process holds the file. If none does, it is removed."""
        try:
            path.unlink()
        except OSError as error:
            return error.winerror == SHARING_VIOLATION
        return False

else:
    import fcntl

    def _is_held(path: Path) -> bool:
        """Whether any process holds the file. If none does, it is removed."""
        if path in _held:  # Opening and closing it would end a POSIX lock of our own.
            return True
        try:
            with path.open("rb") as file:
                _lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return path.exists()
        _release(path)
        return False

    def _lock(file: BinaryIO, operation: int) -> None:
        try:
            fcntl.flock(file, operation)
        except BlockingIOError:
            raise
        except OSError:  # File systems say that they lack it with several different codes.
            fcntl.lockf(file, operation)

    def _disinherit() -> None:
        """A forked child that outlives its parent must not keep the parent's locks."""
        while _held:
            _held.popitem()[1].close()

    os.register_at_fork(after_in_child=_disinherit)
