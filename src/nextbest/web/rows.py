"""Telling which row of a sheet is which, after people have sorted and edited it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from nextbest.sheets import Sheet


class Row(NamedTuple):
    """A row's `place`, digests of its `setting`, its `result` and its other cells, and its lasting `key`."""

    place: int | str
    setting: str
    result: str
    labels: str
    key: str = ""


# What two readings of one row may have in common, the surest first.
ALL_CELLS = attrgetter("setting", "result", "labels")
LIKENESSES = [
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
    for likeness in LIKENESSES:
        before, now = defaultdict(list), defaultdict(list)
        for row in unclaimed.values():
            before[likeness(row)].append(row)
        for row in rows:
            if row.place not in keys:
                now[likeness(row)].append(row)
        for shared, alike in now.items():
            for old, new in _pairs(before[shared], alike, are_interchangeable=likeness is ALL_CELLS):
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
