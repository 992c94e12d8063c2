"""The one way to write a user's file.

It is written where it lies. A new file renamed over it would have another owner, group and access list,
and would leave its other hard links behind.
"""

import io
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from nextbest.errors import InvalidInput, StorageError


def check_writable(path: Path) -> None:
    """Refuse a file that has no folder, or that LibreOffice or Excel has open and would save over."""
    if not path.parent.is_dir():
        raise InvalidInput(f"{path} cannot be written: there is no folder {path.parent}.")
    for each in (path, path.resolve()):
        for lock in (each.parent / f".~lock.{each.name}#", each.parent / f"~${each.name}"):
            if os.path.lexists(lock):
                raise InvalidInput(
                    f"{path} is open in a spreadsheet. Save and close it there; or if nobody has it open, "
                    f"delete {lock}. Nothing was written."
                )


def write_file(path: Path, content: bytes, *, expected: bytes | None = None) -> None:
    """Make the file hold `content`, or else leave it as it was. It must still hold what is `expected`."""
    from filelock import lock_descriptor

    check_writable(path)
    is_new = not os.path.lexists(path)
    try:
        path.open("ab").close()
        with path.open("r+b", buffering=0) as file:
            lock_descriptor(file.fileno())
            before = file.readall()
            if expected not in (None, before):
                raise InvalidInput(f"{path} has changed since it was read. Nothing was written: try again.")
            _change(file, before, content)
    except OSError as error:
        advice = " If a spreadsheet has it open, close it." if isinstance(error, PermissionError) else ""
        raise InvalidInput(
            f"{path} cannot be written: {error.strerror}.{advice} Nothing was written."
        ) from error
    finally:
        with suppress(OSError):
            if is_new and content and not path.stat().st_size:
                path.unlink()


def _change(file: io.FileIO, before: bytes, after: bytes) -> None:
    """Bytes that are about to be overwritten are first copied to a file beside, which outlasts a crash."""
    start = len(before) if after.startswith(before) else 0
    copy = _keep_copy(Path(file.name), before) if before[start:] else None
    try:
        _write_from(file, start, after)
    except BaseException:
        try:
            _write_from(file, start, before)
        except OSError as error:
            kept, copy = f"What it held is in {copy}." if copy else "Check its last lines.", None
            raise StorageError(f"{file.name} is half written: {error.strerror}. {kept}") from error
        raise
    finally:
        if copy:
            copy.unlink()


def _keep_copy(path: Path, content: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(path.suffix, f"{path.stem}.earlier-", path.resolve().parent)
    try:
        with io.FileIO(descriptor, "w") as file:
            _write_from(file, 0, content)
    except BaseException:
        Path(name).unlink()
        raise
    return Path(name)


def _write_from(file: io.FileIO, start: int, content: bytes) -> None:
    file.seek(start)
    while start < len(content):
        start += file.write(content[start:])
    file.truncate()
    os.fsync(file.fileno())
