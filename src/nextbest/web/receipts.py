"""What a server remembers about a sheet: which row is which, and which requests it has carried out.

Both are kept in a small SQLite file beside the sheet. The two files cannot be written in one step, so a
receipt is stored first, as `writing`, with the rows that the change is about to add and remove. If the server
is killed before it confirms the receipt, the next change looks for those rows in the sheet. No result is read
from this file, so none is lost with it.
"""

import hashlib
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from nextbest.sheets import Sheet
from nextbest.support.errors import InvalidInput, StorageError
from nextbest.web.desk import Once

# Another server holds the file for as long as it takes to suggest a batch.
LOCK_SECONDS = 120
TABLES = (
    "CREATE TABLE IF NOT EXISTS receipts (key PRIMARY KEY, request, answer, state, counts)",
    "CREATE TABLE IF NOT EXISTS rows (id PRIMARY KEY, rows)",
)


class Row(NamedTuple):
    """A row's `place`, digests of its `setting`, its `result` and its other cells, and its lasting `key`."""

    place: int | str
    setting: str
    result: str
    labels: str
    key: str = ""


ALL_CELLS = attrgetter("setting", "result", "labels")
# The cells by which a row is recognised when the sheet is read again, the most reliable first.
MATCH_KEYS = [
    ALL_CELLS,
    attrgetter("setting", "result"),
    attrgetter("setting", "labels"),
    attrgetter("setting"),
]


def read_rows(sheet: Sheet, numbers: Iterable[int]) -> Iterator[Row]:
    """The rows of the experiments with these `numbers`, as yet without keys."""
    cells, others = {}, {}
    for table in sheet.tables:
        worksheet = table.grid.worksheet if len(sheet.tables) > 1 else None
        results = [table.column(name).index for name in (*sheet.outcomes, sheet.block) if name]
        cells[worksheet] = dict(zip(table.row_numbers, table.rows, strict=True))
        others[worksheet] = [index for index in range(len(table.header)) if index not in results]
    for number in numbers:
        each = sheet.experiments[number]
        labels = [cells[each.worksheet][each.row][index] for index in others[each.worksheet]]
        result = each.state, each.outcomes, each.block
        yield Row(each.place, _digest(each.params), _digest(result), _digest(labels))


def with_keys(rows: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """Each row with the key that it had `earlier`. One that cannot be recognised gets a key of its own."""
    keys: dict[int | str, str] = {}
    unclaimed = {row.key: row for row in earlier}
    for match_key in MATCH_KEYS:
        before, now = defaultdict(list), defaultdict(list)
        for row in unclaimed.values():
            before[match_key(row)].append(row)
        for row in rows:
            if row.place not in keys:
                now[match_key(row)].append(row)
        for shared, alike in now.items():
            for old, new in _pairs(before[shared], alike, are_interchangeable=match_key is ALL_CELLS):
                keys[new.place] = unclaimed.pop(old.key).key
    # A new key is made from the row's cells, so that a server which starts again finds the same one.
    taken, repeats = {row.key for row in earlier}, defaultdict[str, Iterator[int]](count)
    for row in rows:
        if row.place not in keys:
            stem = _digest(ALL_CELLS(row))
            keys[row.place] = next(key for each in repeats[stem] if (key := f"{stem}-{each}") not in taken)
    return [row._replace(key=keys[row.place]) for row in rows]


def _pairs(before: Sequence[Row], now: Sequence[Row], *, are_interchangeable: bool) -> list[tuple[Row, Row]]:
    """Which of several rows that are alike was which. Where that cannot be told, they are left out."""
    old, new = ({row.place: row for row in rows} for rows in (before, now))
    if not (are_interchangeable or old.keys() == new.keys() or len(old) == len(new) == 1):
        return []
    unmoved = [(old.pop(place), new.pop(place)) for place in old.keys() & new.keys()]
    return [*unmoved, *zip(old.values(), new.values(), strict=False)]


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=6).hexdigest()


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
