"""Finding the table in a grid: its header, its columns and the rows that are data."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.sheets.cells import (
    CANCELLED,
    FAILED,
    Cell,
    as_text,
    decimal_marks,
    fold,
    positions,
    readings,
    unescape,
)
from nextbest.sheets.columns import Column
from nextbest.sheets.grids import Grid, Layout, find_header, read_grids
from nextbest.spelling import spell_list

# As many as a study can have trials.
MOST_EXPERIMENTS = 100_000
SUMMARY_LABELS = {"total", "totals", "grandtotal", "sum", "mean", "average", "avg", "median", "stdev"}


@dataclass(frozen=True)
class Table:
    """Named columns. `row_numbers` are as a spreadsheet shows them; `notes` name skipped and hidden rows."""

    grid: Grid
    header: list[str]
    row_numbers: list[int]
    stated_decimal: str | None
    notes: tuple[str, ...] = ()
    header_row: int = 0

    @cached_property
    def rows(self) -> list[list[Cell]]:
        blanks: list[Cell] = [""] * len(self.header)
        return [(self.grid.rows[number - 1] + blanks)[: len(blanks)] for number in self.row_numbers]

    @cached_property
    def decimal(self) -> str | None:
        """The sheet's decimal mark, where it can be told. Commas between cells speak for a point."""
        by_default = "." if self.grid.dialect and self.grid.dialect.delimiter == "," else None
        marks = decimal_marks(chain.from_iterable(self.rows))
        return self.stated_decimal or (marks.pop() if len(marks) == 1 else by_default)

    @cached_property
    def columns(self) -> list[Column]:
        return [
            Column(name, index, [row[index] for row in self.rows], self.decimal, self.stated_decimal)
            for index, name in enumerate(self.header)
        ]

    def column(self, name: str) -> Column:
        """The one column of that name."""
        matches = [self.columns[index] for index in positions(name, self.header)]
        if not matches:
            names = filter(None, self.header)
            raise InvalidInput(f"{self.grid.title} has no column {name!r}. {did_you_mean(name, names)}")
        if len(matches) > 1:
            places = " and ".join(column.letters for column in matches)
            raise InvalidInput(f"{self.grid.title}: columns {places} are both called {name!r}. Rename one.")
        return matches[0]


def read_table(path: Path, names: Sequence[str], layout: Layout, choices: Collection[object] = ()) -> Table:
    """The tables of `read_tables` as one."""
    return pooled(read_tables(path, names, layout, choices))


def read_tables(
    path: Path,
    names: Sequence[str],
    layout: Layout,
    choices: Collection[object] = (),
    content: bytes | None = None,
) -> list[Table]:
    """The table whose header holds `names`, or that of each worksheet which `layout` names.

    A row that holds one of `choices` is always taken as data.
    """
    grids = read_grids(path, names, layout, content)
    headers = [find_header(grid.rows, names) for grid in grids]
    most = max(found for _, found in headers)
    chosen = [
        (grid, index)
        for grid, (index, found) in zip(grids, headers, strict=True)
        if layout.worksheets or found == most
    ]
    if chosen[1:] and most and not layout.worksheets:
        rivals = ", ".join(repr(grid.worksheet) for grid, _ in chosen)
        raise InvalidInput(
            f"{path} has {len(chosen)} worksheets with these columns: {rivals}. Which is meant? "
            "Name it with `worksheet` in the study file, or with --worksheet to `nextbest init`. "
            "Name several to pool them, if they are one campaign."
        )
    return [_table(grid, index, names, layout, choices) for grid, index in chosen]


def require_room(tables: Sequence[Table]) -> None:
    """Refuse more experiments than a study holds, before their cells are looked into."""
    if (rows := sum(len(each.row_numbers) for each in tables)) > MOST_EXPERIMENTS:
        raise InvalidInput(
            f"{tables[0].grid.path} has {rows:,} rows, and a study holds at most {MOST_EXPERIMENTS:,}. "
            "Keep the best and a sample of the others."
        )


def pooled(tables: Sequence[Table]) -> Table:
    """All their rows, under the columns that they have in common. Its row numbers are those of no file."""
    first = tables[0]
    if not tables[1:]:
        return first
    header = [name for name in first.header if all(len(positions(name, t.header)) == 1 for t in tables)]
    rows = [list(row) for each in tables for row in zip(*(each.column(n).cells for n in header), strict=True)]
    names = " + ".join(str(each.grid.worksheet) for each in tables)
    grid = Grid(first.grid.path, first.grid.content, rows, worksheet=names)
    notes = tuple(note for each in tables for note in each.notes)
    return Table(grid, header, list(range(1, len(rows) + 1)), first.stated_decimal, notes)


def _table(
    grid: Grid, header_index: int, names: Sequence[str], layout: Layout, choices: Collection[object]
) -> Table:
    if not any(cell != "" for row in grid.rows for cell in row):
        raise InvalidInput(f"{grid.title} is empty. It needs a row of column names.")
    header = [unescape(as_text(cell)) for cell in grid.rows[header_index]]
    below = range(header_index + 2, len(grid.rows) + 1)
    row_numbers = [number for number in below if _has_content(grid, number)]
    hidden = [number for number in row_numbers if number in grid.hidden]
    note = f"{grid.title}: hidden rows are used like any other: {some_rows(hidden)}."
    table = Table(grid, header, row_numbers, layout.decimal, (note,) if hidden else (), header_index + 1)
    _refuse_missing_columns(table, names)
    _refuse_long_rows(table)
    return _without_labels(table, {fold(choice) for choice in choices})


def some_rows(rows: Sequence[int]) -> str:
    return f"row {spell_list([str(row) for row in rows], 10)}"


def _has_content(grid: Grid, number: int) -> bool:
    cells = enumerate(grid.rows[number - 1])
    return any(cell != "" and (number, index) not in grid.merged for index, cell in cells)


def _refuse_missing_columns(table: Table, names: Sequence[str]) -> None:
    faults = []
    for name in names:
        try:
            table.column(name)
        except InvalidInput as error:
            faults.append(str(error))
    if faults and all(readings(name) for name in table.header if name):
        faults = [f"{table.grid.title} has no row of column names. Add one above the numbers."]
    if faults:
        raise InvalidInput("\n".join(faults))


def _refuse_long_rows(table: Table) -> None:
    """A separator typed inside a cell, as in 12,5, moves every later cell under the wrong name."""
    if table.grid.dialect is None or not table.row_numbers:
        return
    rows = {number: table.grid.rows[number - 1] for number in table.row_numbers}
    width = len(table.header)
    usual = max(width, Counter(map(len, rows.values())).most_common(1)[0][0])
    if long := [number for number, row in rows.items() if len(row) > usual or any(row[width:])]:
        raise InvalidInput(
            f"{table.grid.title}: more cells than the header's {width} in {some_rows(long)}. "
            f"Put quotes round a cell that holds {table.grid.dialect.delimiter!r}, "
            "or name the extra column."
        )


def _without_labels(table: Table, choices: set[str]) -> Table:
    """Drop a row of units or types under the header, and rows of totals."""
    skipped = {}
    for position, (number, row) in enumerate(zip(table.row_numbers, table.rows, strict=True)):
        if position == 0 and _is_second_header(table):
            kind = "a second header"
        elif _is_summary(table, row):
            kind = "a summary"
        else:
            continue
        if choices.isdisjoint(map(fold, row)):
            shown = ", ".join([as_text(cell) for cell in row if cell != ""][:4])
            skipped[number] = f"{table.grid.title}: row {number} ({shown}) is skipped as {kind}."
    if not skipped:
        return table
    kept = [number for number in table.row_numbers if number not in skipped]
    return replace(table, row_numbers=kept, notes=(*table.notes, *skipped.values()))


def _is_summary(table: Table, row: list[Cell]) -> bool:
    """Whether the row begins with a word such as "Total", which no other row has there."""
    label = next((cell for cell in row if cell != ""), "")
    if not (isinstance(label, str) and label[:1].isalpha()) or fold(label).rstrip(":") not in SUMMARY_LABELS:
        return False
    return table.columns[row.index(label)].cells.count(label) == 1


def _is_second_header(table: Table) -> bool:
    """Whether the first row has no number and nothing that comes again, with words above numbers."""
    filled = [column for column in table.columns if column.cells[0] != ""]
    for column in filled:
        first, *rest = column.cells
        if readings(first, column.name) or first in rest or fold(first) in (FAILED, CANCELLED):
            return False
    return any(replace(column, cells=column.cells[1:]).is_numeric for column in filled)
