"""Empty files that the system holds for a process until it ends, in whatever way.

This takes `flock` where the file system has it. Elsewhere it takes POSIX's own locks, which SQLite needs
there anyway. They are second best, since a process loses them when it closes any handle on the file, as
copying the folder does. On Windows no lock is needed, because an open file cannot be removed.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Windows' code for a file that a process has open.
SHARING_VIOLATION = 32

_held: dict[Path, BinaryIO] = {}


def hold(path: Path) -> None:
    """Create the file, and hold it until `release`."""
    _held[path] = file = path.open("wb")
    if sys.platform != "win32":
        _lock(file, fcntl.LOCK_EX)


def release(path: Path) -> None:
    """Let go of the file, if this process holds it, and remove it."""
    if file := _held.pop(path, None):
        file.close()
    with suppress(OSError):  # It may be gone, or another user's.
        path.unlink()


if sys.platform == "win32":

    def is_held(path: Path) -> bool:
        """Whether any process holds the file. If none does, it is removed."""
        try:
            path.unlink()
        except OSError as error:
            return error.winerror == SHARING_VIOLATION
        return False

else:
    import fcntl

    def is_held(path: Path) -> bool:
        """Whether any process holds the file. If none does, it is removed."""
        if path in _held:  # Opening and closing it would end a POSIX lock of our own.
            return True
        try:
            with path.open("rb") as file:
                _lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return path.exists()
        release(path)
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
