"""A user's files: telling their names from database addresses, and the one way to write them.

While a file is written, its name always stands for the whole of the old content or the whole of the new. It
also stays the same file: a new one renamed over it would have another owner, group and access list, and would
leave its other hard links behind.
"""

import os
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from nextbest.support.errors import InvalidInput

_ADDRESS = re.compile(
    r"""
      ://                                   # a URL
    | ^\s*\w[\w+]+:[/\\]                    # one whose // a Path has halved
    | ^\s*(sqlite|file|postgres)[\w+]*:     # one without slashes
    | \?\w+=                                # a URL's options
    | (:[^/\\]*|[^/\\]{2}:.*)@              # user:password@host
    | \b(password|pwd|dbname)\s*=           # a connection string
    | ^\s*host=\S+\s+\w+=                   # one that has none of those keywords
    """,
    re.IGNORECASE | re.VERBOSE,
)
# In a URL these begin options or stand for other characters, so they may not be part of the file's name.
_URL_SYNTAX = re.compile(r"\?|%[0-9a-f]{2}", re.IGNORECASE)

# A write takes milliseconds, so a lock that is held for this many seconds was left by a crash elsewhere.
LOCK_TIMEOUT = 20
# Windows cannot replace a file while it is open, as it briefly is for a virus scanner or another reader.
RENAME_WAITS = (0.01, 0.03, 0.1, 0.3, 1)


def is_address(name: str | os.PathLike[str]) -> bool:
    """Whether `name` looks like an address, mistyped or not, and is no file that exists.

    An address may hold a password, so no message may repeat one.
    """
    text = os.fspath(name)
    # Unlike `Path.exists`, this never raises an error, whose message would repeat the name.
    return bool(_ADDRESS.search(text)) and not os.path.exists(text)  # noqa: PTH110


def sqlite_file(storage: str) -> str | None:
    """The file that `storage` names, plainly or as `sqlite:///name`. None for any other address."""
    name = storage.removeprefix("sqlite:///")
    if name != storage and _URL_SYNTAX.search(name) and not os.path.exists(name):  # noqa: PTH110
        return None
    return None if is_address(name) else name


def refuse_address(name: str | os.PathLike[str]) -> None:
    """Refuse an address where only a file can be named."""
    if is_address(name):
        raise InvalidInput(
            "This needs a file's name, but got what looks like an address. A database is named in the study "
            'file, as storage = "postgresql://user@host/database". '
            "`nextbest serve` takes one as its first word."
        )


def check_writable(path: Path) -> None:
    """Refuse a file that has no folder, or that LibreOffice or Excel has open and would save over."""
    if not path.parent.is_dir():
        raise InvalidInput(f"{path} cannot be written: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} cannot be written: it is a folder or a device, and not a file.")
    for each in (path, path.resolve()):
        for lock in (each.parent / f".~lock.{each.name}#", each.parent / f"~${each.name}"):
            if os.path.lexists(lock):
                raise InvalidInput(
                    f"{path} is open in a spreadsheet. Save and close it there; or if nobody has it open, "
                    f"delete {lock}. Nothing was written."
                )


def write_file(path: Path, content: bytes, *, expected: bytes | None = None) -> None:
    """Make the file hold `content`, or else leave it as it was. It must still hold what is `expected`."""
    from filelock import SoftFileLock, Timeout

    check_writable(path)
    target = path.resolve()
    try:
        # This kind of lock needs no `flock`, which some network and cluster file systems lack.
        with SoftFileLock(_beside(target, "lock"), timeout=LOCK_TIMEOUT):
            before = _content_to_replace(target)
            if expected not in (None, before):
                raise InvalidInput(f"{path} has changed since it was read. Nothing was written: try again.")
            _change(target, before, content)
    except Timeout as error:
        raise InvalidInput(
            f"{path} is being written by another program. If none is running, delete {error.lock_file}. "
            "Nothing was written."
        ) from error
    except OSError as error:
        advice = " If a spreadsheet has it open, close it. Its folder must be writable too."
        raise InvalidInput(
            f"{path} cannot be written: {error.strerror}.{advice * isinstance(error, PermissionError)} "
            "Nothing was written."
        ) from error


def _beside(path: Path, role: str) -> Path:
    """A working file. Its name is fixed, so that the next write clears away one that a crash has left."""
    return path.with_name(f".{path.name}.nextbest-{role}")


def _content_to_replace(path: Path) -> bytes:
    """The file is opened for writing so as to refuse a read-only one, which a rename would replace."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        return file.read()
    return b""


def _change(path: Path, before: bytes, after: bytes) -> None:
    """The file is rewritten under a second name, while a copy of the old content holds its place."""
    original = _beside(path, "original")
    original.unlink(missing_ok=True)
    try:
        os.link(path, original)
    except OSError:  # The file is new, or its file system has no hard links.
        _replace(path, after)
        return
    try:
        _replace(path, before)
        try:
            _write_and_rename(original, after, path)
        except BaseException:
            with suppress(OSError):  # If this fails too, the copy stays in the file's place.
                _write_and_rename(original, before, path)
            raise
    finally:
        with suppress(OSError):
            original.unlink()


def _replace(path: Path, content: bytes) -> None:
    """Rename a new file over `path`, with as much of the old one's permissions as can be given to it."""
    new = _beside(path, "new")
    new.unlink(missing_ok=True)
    new.touch(exist_ok=False)
    try:
        with suppress(OSError):
            shutil.copystat(path, new)
            if sys.platform != "win32":
                os.chown(new, -1, path.stat().st_gid)
                os.chown(new, path.stat().st_uid, -1)
        _write_and_rename(new, content, path)
    finally:
        new.unlink(missing_ok=True)


def _write_and_rename(source: Path, content: bytes, path: Path) -> None:
    """Fill the file `source` with `content`, and once that is on the disk, rename it to `path`."""
    with source.open("r+b") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())
    for wait in RENAME_WAITS:
        with suppress(PermissionError):
            source.replace(path)
            return
        time.sleep(wait)
    source.replace(path)
