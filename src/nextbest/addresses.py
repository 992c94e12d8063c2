"""Telling a database's address from a file's name, since no message may repeat what may hold a password."""

import os
import re

from nextbest.errors import InvalidInput

# A URL, even one whose // a Path has halved; user:password@host; or a connection string.
_ADDRESS = re.compile(r"://|^\s*\w[\w+]+:[/\\]|(:[^/\\]*|[^/\\]{2}:.*)@|\b(password|pwd)\s*=", re.IGNORECASE)


def is_address(name: str | os.PathLike[str]) -> bool:
    """Whether `name` looks like an address, mistyped or not, and is no file that exists."""
    text = os.fspath(name)
    # Unlike a Path's, this `exists` raises nothing, and so repeats nothing.
    return bool(_ADDRESS.search(text)) and not os.path.exists(text)  # noqa: PTH110


def refuse_address(name: str | os.PathLike[str]) -> None:
    """For a place where only a file can be named."""
    if is_address(name):
        raise InvalidInput(
            "This needs a file's name, but got what looks like an address. A database is named in the study "
            'file, as storage = "postgresql://user@host/database". '
            "`nextbest serve` takes one as its first word."
        )
