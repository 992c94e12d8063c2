"""Telling a database's address from a file's name, since no message may repeat what may hold a password."""

import os
import re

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


def is_address(name: str | os.PathLike[str]) -> bool:
    """Whether `name` looks like an address, mistyped or not, and is no file that exists."""
    text = os.fspath(name)
    # Unlike a Path's, this `exists` raises nothing, and so repeats nothing.
    return bool(_ADDRESS.search(text)) and not os.path.exists(text)  # noqa: PTH110


def sqlite_file(storage: str) -> str | None:
    """The file that `storage` names, plainly or as `sqlite:///name`. None for any other address."""
    name = storage.removeprefix("sqlite:///")
    if name != storage and _URL_SYNTAX.search(name) and not os.path.exists(name):  # noqa: PTH110
        return None
    return None if is_address(name) else name


def refuse_address(name: str | os.PathLike[str]) -> None:
    """For a place where only a file can be named."""
    if is_address(name):
        raise InvalidInput(
            "This needs a file's name, but got what looks like an address. A database is named in the study "
            'file, as storage = "postgresql://user@host/database". '
            "`nextbest serve` takes one as its first word."
        )
