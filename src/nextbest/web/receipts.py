"""A sheet's idempotency keys, and the keys of its rows, in a small SQLite file beside it.

The sheet and this file cannot be written in one step. So a receipt is stored first, as `writing`, with the
rows that the change is about to add and remove. If the server is killed before it confirms the receipt, the
next change looks for those rows in the sheet. No result is read from this file, so none is lost with it.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nextbest.support.errors import InvalidInput, StorageError
from nextbest.web.rows import Row

# Another server holds the file for as long as it takes to suggest a batch.
LOCK_SECONDS = 120
TABLES = (
    "CREATE TABLE IF NOT EXISTS receipts (key PRIMARY KEY, request, answer, state, counts)",
    "CREATE TABLE IF NOT EXISTS rows (id PRIMARY KEY, rows)",
)


class Once(NamedTuple):
    """An idempotency `key`, and a digest of the `request` that it came with."""

    key: str
    request: str


class Receipts:
    """The open file. Each statement is a transaction, and nobody else can use the file until it is closed."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def rows(self) -> list[Row]:
        """The sheet's rows as the last confirmed change left them."""
        return [Row(*row) for (text,) in self._run("SELECT rows FROM rows") for row in json.loads(text)]

    def resolve(self, rows: Sequence[Row]) -> None:
        """Find out from the sheet's present `rows` what became of a change that was cut off."""
        for key, text in self._run("SELECT key, counts FROM receipts WHERE state = 'writing'").fetchall():
            now, counts = _tally(rows), json.loads(text)
            if all(now[kind] == after for kind, _, after in counts):
                self._mark(key, "written")
            elif all(now[kind] == before for kind, before, _ in counts):
                self._forget(key)
            else:
                self._mark(key, "unknown")

    def answer(self, once: Once) -> Any:
        """What this request was answered when it was made, or None if it has not been made."""
        found = self._run("SELECT request, answer, state FROM receipts WHERE key = ?", [once.key]).fetchone()
        if found is None:
            return None
        request, answer, state = found
        if request != once.request:
            raise InvalidInput(
                f"The idempotency key {once.key!r} was used for another request. Use a new one."
            )
        if state == "unknown":
            raise InvalidInput(
                "The server stopped while it was writing this, and those rows have been edited since. "
                "Nothing more was written. Look at the sheet, and enter this anew only if it is missing."
            )
        return json.loads(answer)

    @contextmanager
    def around_write(
        self, once: Once, answer: Any, before: Sequence[Row], after: Sequence[Row]
    ) -> Iterator[None]:
        """Keep the `answer` of a change that the block writes to the sheet."""
        old, new = _tally(before), _tally(after)
        counts = [[kind, old[kind], new[kind]] for kind in old | new if old[kind] != new[kind]]
        values = [*once, json.dumps(answer), json.dumps(counts)]
        self._run("INSERT INTO receipts VALUES (?, ?, ?, 'writing', ?)", values)
        try:
            yield
        except InvalidInput:  # This error promises that nothing was changed.
            self._forget(once.key)
            raise
        self._run("BEGIN")
        self._mark(once.key, "written")
        self._run("REPLACE INTO rows VALUES (0, ?)", [json.dumps(after)])
        self._run("COMMIT")

    def _mark(self, key: str, state: str) -> None:
        self._run("UPDATE receipts SET state = ?, counts = NULL WHERE key = ?", [state, key])

    def _forget(self, key: str) -> None:
        self._run("DELETE FROM receipts WHERE key = ?", [key])


@contextmanager
def receipts_of(sheet: Path, *, create: bool = False) -> Iterator[Receipts]:
    """The receipts of a sheet. Without their file there are none, unless you `create` it."""
    sheet = sheet.resolve()
    path = sheet.with_name(f".{sheet.name}.receipts")
    try:
        name = path if create or path.exists() else ":memory:"
        with closing(sqlite3.connect(name, timeout=LOCK_SECONDS, isolation_level=None)) as database:
            # The lock is taken before the mode that keeps it is set, or two servers could deadlock.
            for statement in ("BEGIN EXCLUSIVE", "PRAGMA locking_mode = EXCLUSIVE", *TABLES, "COMMIT"):
                database.execute(statement)
            yield Receipts(database)
    except sqlite3.Error as error:
        raise StorageError(
            f"{path} cannot be used: {error}. It only keeps a request from counting twice, "
            "so you can delete it without losing a result."
        ) from error


def _tally(rows: Sequence[Row]) -> Counter[str]:
    """How many rows have each setting, and each setting with each result. Sorting changes neither."""
    return Counter(kind for row in rows for kind in (row.setting, row.setting + row.result))
