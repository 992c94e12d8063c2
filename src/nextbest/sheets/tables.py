"""Finding the table in a grid: its header, its columns and the rows that are data."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from nextbest.history.trials import MAX_TRIALS
from nextbest.sheets.cells import (
    CANCELLED,
    FAILED,
    WAITING,
    Cell,
    Column,
    Formula,
    as_text,
    column_letters,
    decimal_marks,
    fold,
    name_key,
    positions,
    readings,
    tidy,
    unescape,
)
from nextbest.sheets.delimited import csv_grid
from nextbest.sheets.grids import ExcelTable, Grid, Layout, find_header, read_bytes
from nextbest.sheets.references import areas_in
from nextbest.sheets.worksheets import worksheets_in
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import format_list

WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
# A CSV file has no structure that marks a row of totals, so its label must. Excel's own are among these.
SUMMARY_LABELS = set(
    """
    total totals grandtotal subtotal sum mean average avg median stdev stddev std sd standarddeviation
    ergebnis gesamtergebnis gesamt summe mittelwert durchschnitt totalgénéral somme moyenne suma promedio
    soma média totale somma totaal gemiddelde summa medelvärde razem średnia celkem průměr toplam ortalama
    итог итого сумма среднее 合計 集計 総計 平均 合计 汇总 总计 平均值 요약 합계 평균
    """.split()  # noqa: SIM905
)
# These may be a choice or a name too, so they count only in a sheet that has one of the labels above.
DOUBTFUL_LABELS = {"min", "max", "minimum", "maximum", "count"}


@dataclass(frozen=True)
class Table:
    """Named columns. `row_numbers` are as a spreadsheet shows them; `notes` say what to check.

    In a workbook, it may be an `excel_table`, and have rows of `totals` that are known by their structure.
    `calculated` names the columns of formulas, each with the columns that it reads in its own row.
    """

    grid: Grid
    header: list[str]
    row_numbers: list[int]
    stated_decimal: str | None
    notes: tuple[str, ...] = ()
    header_row: int = 0
    excel_table: ExcelTable | None = None
    totals: Collection[int] = ()
    calculated: Mapping[str, Collection[str]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> list[list[Cell]]:
        blanks: list[Cell] = [""] * len(self.header)
        return [(self.grid.rows[number - 1] + blanks)[: len(blanks)] for number in self.row_numbers]

    @cached_property
    def usual_width(self) -> int:
        """The number of cells that most rows have in the file."""
        widths = Counter(len(self.grid.rows[number - 1]) for number in self.row_numbers)
        return max(widths, key=widths.__getitem__, default=0)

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

    def index(self, name: str) -> int:
        """Where the one column of that name is."""
        matches = positions(name, self.header)
        if not matches:
            names = filter(None, self.header)
            raise InvalidInput(f"{self.grid.title} has no column {name!r}. {did_you_mean(name, names)}")
        if len(matches) > 1:
            places = " and ".join(map(column_letters, matches))
            raise InvalidInput(f"{self.grid.title}: columns {places} are both called {name!r}. Rename one.")
        return matches[0]

    def column(self, name: str) -> Column:
        return self.columns[self.index(name)]

    def lacks(self, results: Sequence[Column]) -> np.ndarray:
        """(rows,) bool: those that have none of these `results`, nor a word for how they ended."""
        is_waiting = [[fold(cell) in ("", *WAITING) for cell in each.cells] for each in results]
        return np.asarray(np.all(is_waiting, axis=0), dtype=bool)

    def read_by(self, number: int, index: int) -> list[range]:
        """The spans of its own row that a cell's formula reads, as indices of columns."""
        if not (formula := self.grid.formulas.get((number, index))):
            return []
        areas = (
            area for area in areas_in(formula.text) if not area.prefix and list(area.rows[:2]) == [number]
        )
        named = (at for at, name in enumerate(self.header) if f"[#This Row],[{name}]]" in formula.text)
        return [*(area.indices for area in areas), *(range(at, at + 1) for at in named)]

    def blank_input(self, number: int, index: int) -> int | None:
        """If a cell's formula reads a blank cell, or a blank range, of its own row: the index of that."""
        row, spans = self.grid.rows[number - 1], self.read_by(number, index)
        return next((span.start for span in spans if set(row[span.start : span.stop]) <= {""}), None)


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
    grids = _read_grids(path, names, layout, content)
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


def _read_grids(path: Path, names: Sequence[str], layout: Layout, content: bytes | None) -> list[Grid]:
    """The one grid of a CSV file, which has `names` in its header; or each worksheet that `layout` allows."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise InvalidInput(f"{path}: {suffix} files are not read. Save it as .xlsx or as CSV.")
    content = content or read_bytes(path)
    if suffix in WORKBOOKS:
        return worksheets_in(path, content, layout.worksheets)
    return [csv_grid(path, content, names, layout.encoding)]


def require_room(tables: Sequence[Table]) -> None:
    """Refuse more experiments than a study holds, before their cells are looked into."""
    if (rows := sum(len(each.row_numbers) for each in tables)) > MAX_TRIALS:
        raise InvalidInput(
            f"{tables[0].grid.path} has {rows:,} rows, and a study holds at most {MAX_TRIALS:,}. "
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
    row_numbers = list(range(1, len(rows) + 1))
    return Table(grid, header, row_numbers, first.stated_decimal, notes, calculated=first.calculated)


def _table(
    grid: Grid, header_index: int, names: Sequence[str], layout: Layout, choices: Collection[object]
) -> Table:
    if not any(cell != "" for row in grid.rows for cell in row):
        raise InvalidInput(f"{grid.title} is empty. It needs a row of column names.")
    header = [unescape(as_text(cell)) for cell in grid.rows[header_index]]
    below = range(header_index + 2, len(grid.rows) + 1)
    row_numbers = [number for number in below if _has_content(grid, number)]
    table = Table(grid, header, row_numbers, layout.decimal, header_row=header_index + 1)
    named = _indices(table, names)
    if grid.dialect:
        _refuse_long_rows(table, grid.dialect.delimiter)
    _refuse_earlier_table(table)
    notes = tuple(f"{grid.title}: {note}" for note in _notes(table, named, [*names, *choices]))
    table = _with_structure(replace(table, notes=notes), named)
    return _without_labels(table, {fold(choice) for choice in choices})


def _notes(table: Table, named: Collection[int], declared: Collection[object]) -> Iterator[str]:
    """What the file leaves in doubt."""
    grid = table.grid
    # A file does not record its code page. Only words that the user has declared can vouch for a guess.
    known = set(map(name_key, declared)) if grid.guessed else set()
    if words := [repr(text[:30]) for text in grid.guessed if name_key(tidy(text)) not in known]:
        yield (
            f"its encoding was guessed, and gives {format_list(words, 4)}. "
            "If that looks wrong, save it as 'CSV UTF-8', or name its `encoding`."
        )
    # A row may lack its last, blank cells. If it lacks an earlier one, the rest are under wrong names.
    full = min(table.usual_width, len(table.header))
    short = [number for number in table.row_numbers if len(grid.rows[number - 1]) < full]
    if short and grid.dialect:
        yield (
            f"fewer cells than usual in {some_rows(short)}. The last columns are taken "
            f"to be blank there. If another is missing, put in its {grid.dialect.delimiter!r}."
        )
    # People hide rows and strike them out for many reasons, so neither is taken to mean 'cancelled'.
    struck_out = {number for number, index in grid.struck_out if index in named}
    for kind, marked in (("hidden", grid.hidden_rows), ("struck-out", struck_out)):
        if rows := [number for number in table.row_numbers if number in marked]:
            yield f"{kind} rows are used like any other: {some_rows(rows)}."


def some_rows(rows: Sequence[int]) -> str:
    return f"row {format_list([str(row) for row in rows], 10)}"


def _has_content(grid: Grid, number: int) -> bool:
    cells = enumerate(grid.rows[number - 1])
    return any(cell != "" and (number, index) not in grid.repeated for index, cell in cells)


def _indices(table: Table, names: Sequence[str]) -> list[int]:
    """Where the columns of these `names` are. One error lists all that are missing."""
    indices, faults = [], []
    for name in names:
        try:
            indices.append(table.index(name))
        except InvalidInput as error:
            faults.append(str(error))
    if faults and all(readings(name) for name in table.header if name):
        faults = [f"{table.grid.title} has no row of column names. Add one above the numbers."]
    if faults:
        raise InvalidInput("\n".join(faults))
    return indices


def _refuse_long_rows(table: Table, delimiter: str) -> None:
    """A separator typed inside a cell, as in 12,5, moves every later cell under the wrong name."""
    rows = {number: table.grid.rows[number - 1] for number in table.row_numbers}
    width, usual = len(table.header), table.usual_width
    longer = [number for number, row in rows.items() if len(row) > usual]
    # Where people leave the last columns off, such a row still fits under the header.
    if delimiter == "," and usual < width and len(longer) == 1 and len(rows) > 2:
        whole, decimals = rows[longer[0]][usual - 1 : usual + 1]
        if f"{whole}".isdigit() and f"{decimals}".isdigit():
            raise InvalidInput(
                f"{table.grid.title}: {some_rows(longer)} has more cells than the others, and "
                f"{whole},{decimals} may be one number. Write {whole}.{decimals}; or if they are two, "
                "end the other rows with a comma."
            )
    if long := [number for number, row in rows.items() if len(row) > max(width, usual) or any(row[width:])]:
        raise InvalidInput(
            f"{table.grid.title}: more cells than the header's {width} in {some_rows(long)}. "
            f"Put quotes round a cell that holds {delimiter!r}, or name the extra column."
        )


def _refuse_earlier_table(table: Table) -> None:
    """What stands above the header is passed over as titles, which must not happen to experiments."""
    grid, keys = table.grid, {name_key(name) for name in table.header if name}
    above = grid.rows[: table.header_row - 1]
    for number, (row, below) in enumerate(pairwise(above), 1):
        named = [index for index, cell in enumerate(row) if name_key(cell) in keys]
        typed = (at for at in named if below[at:] and (number + 1, at) not in grid.formulas)
        if len(named) > 1 and any(readings(below[at]) for at in typed):
            raise InvalidInput(
                f"{grid.title} has a header in row {number} and another in row {table.header_row}. "
                "Put all the experiments under one, or move the other table elsewhere."
            )


def _with_structure(table: Table, named: Sequence[int]) -> Table:
    """With the Excel table that the `named` columns are in, and with its totals. Spare rows are left out."""
    level = (each for each in table.grid.tables if table.header_row in each.area.rows)
    around = (each for each in level if any(index in each.area.indices for index in named))
    table = replace(table, excel_table=next(around, None))
    totals = set(table.excel_table.totals if table.excel_table else ())
    if not table.grid.formulas:
        return replace(table, totals=totals)
    for number, row in zip(table.row_numbers, table.rows, strict=True):
        numeric = [index for index in named if isinstance(row[index], float | Formula)]
        if numeric and all(_sums_up(table, number, row, index) for index in numeric):
            totals.add(number)
    kept = [number for number in table.row_numbers if not _is_spare(table, number, named)]
    calculated = _calculated(table, [number for number in kept if number not in totals])
    return replace(table, row_numbers=kept, totals=totals, calculated=calculated)


def _calculated(table: Table, numbers: Sequence[int]) -> dict[str, list[str]]:
    """The columns that are formulas in most of these rows, with the columns that the last formula reads."""
    calculated = {}
    for index, name in enumerate(table.header):
        rows = [number for number in numbers if (number, index) in table.grid.formulas]
        if 2 * len(rows) > len(numbers):
            spans = table.read_by(rows[-1], index)
            calculated[name] = [each for span in spans for each in table.header[span.start : span.stop]]
    return calculated


def _is_spare(table: Table, number: int, named: Sequence[int]) -> bool:
    """Whether a row has only formulas that wait for its settings to be typed."""
    filled = [index for index, cell in enumerate(table.grid.rows[number - 1]) if cell != ""]
    if not all((number, index) in table.grid.formulas for index in filled):
        return False
    waiting = {index for index in filled if table.blank_input(number, index) is not None}
    return bool(waiting) and all(index in waiting for index in named if index in filled)


def _sums_up(table: Table, number: int, row: list[Cell], index: int) -> bool:
    """Whether a cell's formula reads several cells above it in its own column, and no number beside it."""
    if not (formula := table.grid.formulas.get((number, index))):
        return False
    if table.excel_table and f"{table.excel_table.name}[{table.header[index]}]" in formula.text:
        return True
    areas = [area for area in areas_in(formula.text) if not area.prefix]
    above = [area.indices for area in areas if len(area.rows) > 1 and area.rows.stop <= number]
    beside = [row[area.indices.start : area.indices.stop] for area in areas if number in area.rows]
    return range(index, index + 1) in above and not any(isinstance(cell, float) for cell in chain(*beside))


def _without_labels(table: Table, choices: set[str]) -> Table:
    """Drop a row of units or types under the header, and rows of totals."""
    labels = SUMMARY_LABELS
    if table.totals or any(_is_summary(table, row, labels, choices) for row in table.rows):
        labels = labels | DOUBTFUL_LABELS
    skipped = {}
    for position, (number, row) in enumerate(zip(table.row_numbers, table.rows, strict=True)):
        if number in table.totals or _is_summary(table, row, labels, choices):
            kind = "a summary"
        elif position == 0 and _is_second_header(table) and choices.isdisjoint(map(fold, row)):
            kind = "a second header"
        else:
            continue
        shown = ", ".join([as_text(cell) for cell in row if cell != ""][:4])
        skipped[number] = f"{table.grid.title}: row {number} ({shown}) is skipped as {kind}."
    if not skipped:
        return table
    kept = [number for number in table.row_numbers if number not in skipped]
    return replace(table, row_numbers=kept, notes=(*table.notes, *skipped.values()))


def _is_summary(table: Table, row: list[Cell], labels: set[str], choices: set[str]) -> bool:
    """Whether the row begins with a word such as "Total": among numbers, or once and beside no choice."""
    label = next((cell for cell in row if cell != ""), "")
    if not (isinstance(label, str) and label[:1].isalpha()) or re.sub(r"[.:]", "", fold(label)) not in labels:
        return False
    column = table.columns[row.index(label)]
    if column.is_numeric and fold(label) not in choices:
        return True
    return column.cells.count(label) == 1 and choices.isdisjoint(map(fold, row))


def _is_second_header(table: Table) -> bool:
    """Whether the first row has no number and nothing that comes again, with words above numbers."""
    filled = [column for column in table.columns if column.cells[0] != ""]
    for column in filled:
        first, *rest = column.cells
        if readings(first, column.name) or first in rest or fold(first) in (FAILED, CANCELLED, *WAITING):
            return False
    return any(replace(column, cells=column.cells[1:]).is_numeric for column in filled)
