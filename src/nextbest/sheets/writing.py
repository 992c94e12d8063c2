"""Writing a batch: after the last row of a sheet or as a new file, with the columns that follow from it."""

import codecs
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from nextbest.sheets.cells import Column, Percentage, as_text, column_letters, escape, readings, words_of
from nextbest.sheets.experiments import Sheet
from nextbest.sheets.exports import export_of
from nextbest.sheets.grids import Dialect
from nextbest.sheets.relations import FEWEST_VALUES, Rule, find_rule, is_record
from nextbest.sheets.roles import DOUBTFUL
from nextbest.sheets.tables import Table, pooled
from nextbest.sheets.workbooks import with_rows
from nextbest.sheets.worksheets import stored_text
from nextbest.support.errors import InvalidInput
from nextbest.support.files import write_file
from nextbest.support.formatting import format_value, legible

Rows = Iterable[Sequence[object]]
Records = Iterable[Mapping[str, object]]

# The codec that continues a file after each byte-order mark. UTF-16's mark begins that of UTF-32.
AFTER_MARK = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
PLAIN = Dialect()
# A spreadsheet may end a cell at any of these, and run what follows. The csv module quotes only some.
BREAKS = '",;\t\r\n'
# The greatest width of a column in a new workbook, in characters.
WIDEST_COLUMN = 40
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def csv_text(rows: Rows, dialect: Dialect = PLAIN, decimal: str = ".") -> str:
    """`rows` as CSV. None is a blank, numbers keep every digit, and text never starts a formula."""
    lines = (dialect.delimiter.join(_field(value, dialect, decimal) for value in row) for row in rows)
    return "".join(line + dialect.line_end for line in lines)


def in_columns(table: Table, records: Records) -> list[list[object]]:
    """Each record as a row of `table`, blank under the columns that it does not name."""
    indices = range(len(table.header))
    return [list(map(_by_index(table, record).get, indices)) for record in records]


def _by_index(table: Table, record: Mapping[str, object]) -> dict[int, object]:
    """The values by the indices of their columns. A column of percentages gets percentages."""
    values = {}
    for name, value in record.items():
        column = table.column(name)
        values[column.index] = (
            Percentage(value) if isinstance(value, int | float) and column.is_in_percent else value
        )
    return values


def append_rows(table: Table, records: Records, typed: Iterable[str] = ()) -> None:
    """Add rows to a CSV file in its own dialect, or to a workbook: all of them or none."""
    write_file(table.grid.path, edited(table, {}, records, typed), expected=table.grid.content)


def edited(
    table: Table, changes: Mapping[int, Mapping[str, object]], records: Records, typed: Iterable[str] = ()
) -> bytes:
    """The file with `changes` by row and column, and `records` as new rows. Other cells keep their text.

    `typed` names the settings and the results, which never get a workbook's formulas.
    """
    grid, dialect, decimal = table.grid, table.grid.dialect, _decimal(table)
    if dialect is None:
        if changes:
            raise InvalidInput(
                f"{grid.path} is a workbook, whose cells are never changed. Edit it in a spreadsheet."
            )
        return with_rows(table, in_columns(table, records), [table.index(name) for name in typed])
    encoding = codecs.lookup(dialect.encoding).name.removesuffix("-sig")
    encoding = next((codec for mark, codec in AFTER_MARK.items() if grid.content.startswith(mark)), encoding)
    text = grid.content.decode(encoding)
    if changes:
        rows = _written_rows(text, dialect.delimiter)
        for number, change in changes.items():
            cells, _ = rows[number - 1]
            for index, value in _by_index(table, change).items():
                cells += [""] * (index + 1 - len(cells))
                cells[index] = _field(value, dialect, decimal)
        text = "".join(dialect.delimiter.join(cells) + end for cells, end in rows)
    if addition := csv_text(in_columns(table, records), dialect, decimal):
        text += dialect.line_end * (not text.endswith(("\n", "\r"))) + addition
    if grid.content.isascii() and encoding in ("ascii", "utf-8"):
        return _mark_for(text) + text.encode()
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{grid.path} is in {encoding}, which has no {error.object[error.start]!r}. "
            "Save it as 'CSV UTF-8'. Nothing was written."
        ) from error


def _written_rows(text: str, delimiter: str) -> list[tuple[list[str], str]]:
    """Each row's cells with their quotes and spaces, which the csv module would drop, and its line end."""
    cell = rf'(\ufeff? *"(?:[^"]|"")*"|[^{delimiter}\r\n]*)([{delimiter}]|\r\n|\r|\n|\Z)'
    rows, cells = [], []
    for written, end in re.findall(cell, text):
        cells.append(written)
        if end != delimiter:
            rows.append((cells, end))
            cells = []
    return rows


def write_rows(path: Path, rows: Rows, like: Table | None = None, maps: Rows = ()) -> None:
    """Write a workbook or a CSV file, as the suffix says, with the separator and decimal mark of `like`.

    A workbook has the `maps` of a plate on a second worksheet.
    """
    write_file(path, table_bytes(path.suffix.lower(), rows, like, maps))


def table_bytes(suffix: str, rows: Rows, like: Table | None = None, maps: Rows = ()) -> bytes:
    """What `write_rows` puts in a file with this `suffix`."""
    if suffix == ".xlsx":
        return _workbook(list(rows), list(maps))
    dialect = like.grid.dialect if like and like.grid.dialect else PLAIN
    if suffix == ".tsv":
        dialect = replace(dialect, delimiter="\t")
    text = csv_text(rows, dialect, _decimal(like) if like else ".")
    return _mark_for(text) + text.encode()


def _mark_for(text: str) -> bytes:
    """Excel takes a file for UTF-8 only if it has the byte-order mark."""
    return b"" if text.isascii() else codecs.BOM_UTF8


def _decimal(table: Table) -> str:
    """With no fraction to go by, semicolons are the sign of a country that writes decimal commas."""
    return table.decimal or ("," if table.grid.dialect and table.grid.dialect.delimiter == ";" else ".")


def _field(value: object, dialect: Dialect, decimal: str) -> str:
    if isinstance(value, int | float):
        text, breaks = as_text(value).replace(".", decimal), dialect.delimiter
        is_plain = (dialect.delimiter, decimal) == (",", ".")
        if not is_plain and len(set(readings(text).values())) > 1:
            text += "0"  # 1,2340 cannot be taken for 1234.
        text += "%" if isinstance(value, Percentage) else ""
    else:
        text, breaks = "" if value is None else escape(legible(str(value))), dialect.delimiter + BREAKS
    is_quoted = dialect.quote_all or not set(breaks).isdisjoint(text)
    return '"' + text.replace('"', '""') + '"' if is_quoted else text


def _workbook(rows: Sequence[Sequence[object]], maps: Sequence[Sequence[object]]) -> bytes:
    from openpyxl import Workbook

    workbook = Workbook()
    _fill(workbook.worksheets[0], rows)
    workbook.worksheets[0].freeze_panes = "A2"
    if maps:
        _fill(workbook.create_sheet("Plate"), maps)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def _fill(sheet: Any, rows: Sequence[Sequence[object]]) -> None:
    """The first row, and each one after an empty row, is a heading. It is printed one page wide."""
    from openpyxl.styles import Alignment, Font

    bold, centred = Font(name="Calibri", size=11, bold=True), Alignment(horizontal="center")
    for number, row in enumerate(rows, 1):
        for index, value in enumerate(row, 1):
            cell = sheet.cell(number, index)
            if isinstance(value, Percentage):
                cell.value, cell.number_format = value / 100, "0.0###%"
            elif value is None or isinstance(value, int | float):
                cell.value = value
            else:
                cell.value = stored_text(str(value))
                cell.data_type, cell.quotePrefix = "s", True
            cell.alignment = centred
            if number == 1 or not rows[number - 2]:
                cell.font = bold
    for index, column in enumerate(zip_longest(*rows)):
        width = max(len(format_value(value)) for value in column)
        sheet.column_dimensions[column_letters(index)].width = min(width + 3, WIDEST_COLUMN)
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    sheet.page_setup.orientation, sheet.print_options.gridLines = "landscape", True


def derived_values(
    sheet: Sheet, names: Sequence[str], settings: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """For each of the `settings` of the parameters `names`, the other columns that can be filled in."""
    table = pooled(sheet.tables)
    columns = {name: table.column(name) for name in names}
    rules = _derived_columns(table, list(columns.values()), [table.column(name) for name in sheet.outcomes])
    if sheet.block:  # New rows belong to a new block, even if there has been only one so far.
        rules.pop(table.column(sheet.block).name, None)
    derived = []
    for setting in settings:
        row = {columns[name].name: value for name, value in setting.items()}
        for name, rule in rules.items():
            with suppress(KeyError, ZeroDivisionError, TypeError):  # as for a choice that the sheet lacks
                row[name] = rule.compute(row)
        derived.append({name: row[name] for name in table.header if name in rules and name in row})
    return derived


def _derived_columns(table: Table, inputs: Sequence[Column], results: Sequence[Column]) -> dict[str, Rule]:
    """The other columns that a new row can have before it is run, each after those that it reads.

    Among the measurements, only a formula of numbers is trusted: a result may well be the same every time.
    """
    first = min((result.index for result in results), default=len(table.header))
    sources, rules, export = list(inputs), dict[str, Rule](), export_of(table.columns)
    waiting = [
        column
        for column in table.columns
        if column not in (*inputs, *results) and column.name and export.is_parameter(column) is not False
        if table.header.count(column.name) == 1 and 2 * column.filled.sum() > max(len(table.rows), 2)
        if not (is_record(column) or DOUBTFUL.search(words_of(column)))
        if column.index < first or (column.is_numeric and len(column.levels) >= FEWEST_VALUES)
    ]
    while found := {column: rule for column in waiting if (rule := find_rule(column, sources))}:
        rules |= {column.name: rule for column, rule in found.items()}
        sources += found
        waiting = [column for column in waiting if column not in found]
    return rules
