"""Writing rows: after the last line of a CSV file, or as a new CSV file or workbook."""

import codecs
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nextbest.errors import InvalidInput
from nextbest.files import write_file
from nextbest.sheets.cells import Percentage, as_text, escape, readings
from nextbest.sheets.grids import Dialect
from nextbest.sheets.tables import Table
from nextbest.spelling import legible

Rows = Iterable[Sequence[object]]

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
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def csv_text(rows: Rows, dialect: Dialect = PLAIN, decimal: str = ".") -> str:
    """`rows` as CSV. None is a blank, numbers keep every digit, and text never starts a formula."""
    lines = (dialect.delimiter.join(_field(value, dialect, decimal) for value in row) for row in rows)
    return "".join(line + dialect.line_end for line in lines)


def in_columns(table: Table, records: Iterable[Mapping[str, object]]) -> list[list[object]]:
    """Each record as a row of `table`, blank under the columns that it does not name."""
    rows = []
    for record in records:
        row: list[object] = [None] * len(table.header)
        for name, value in record.items():
            column = table.column(name)
            row[column.index] = (
                Percentage(value) if isinstance(value, int | float) and column.is_in_percent else value
            )
        rows.append(row)
    return rows


def append_rows(table: Table, records: Iterable[Mapping[str, object]]) -> None:
    """Add rows to a CSV file in its own dialect: all of them or none."""
    grid, dialect = table.grid, table.grid.dialect
    if dialect is None:
        raise InvalidInput(f"{grid.path} is a workbook, which is never rewritten. Use -o batch.xlsx instead.")
    text = csv_text(in_columns(table, records), dialect, _decimal(table))
    before, encoding = grid.content, codecs.lookup(dialect.encoding).name.removesuffix("-sig")
    if before.isascii() and encoding in ("ascii", "utf-8"):
        before = _mark_for(text) + before
    encoding = next((codec for mark, codec in AFTER_MARK.items() if before.startswith(mark)), encoding)
    if not before.decode(encoding).endswith(("\n", "\r")):
        text = dialect.line_end + text
    try:
        addition = text.encode(encoding)
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{grid.path} is in {encoding}, which has no {error.object[error.start]!r}. "
            "Save it as 'CSV UTF-8'. Nothing was written."
        ) from error
    write_file(grid.path, before + addition, expected=grid.content)


def write_rows(path: Path, rows: Rows, like: Table | None = None) -> None:
    """Write a workbook or a CSV file, as the suffix says, with the separator and decimal mark of `like`."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        write_file(path, _workbook(rows))
        return
    dialect = like.grid.dialect if like and like.grid.dialect else PLAIN
    if suffix == ".tsv":
        dialect = replace(dialect, delimiter="\t")
    text = csv_text(rows, dialect, _decimal(like) if like else ".")
    write_file(path, _mark_for(text) + text.encode())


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
        if len(set(readings(text).values())) > 1 and not is_plain:
            text += "0"  # 1,2340 cannot be taken for 1234.
        text += "%" if isinstance(value, Percentage) else ""
    else:
        text, breaks = "" if value is None else escape(legible(str(value))), dialect.delimiter + BREAKS
    is_quoted = dialect.quote_all or any(sign in text for sign in breaks)
    return '"' + text.replace('"', '""') + '"' if is_quoted else text


def _workbook(rows: Rows) -> bytes:
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for number, row in enumerate(rows, 1):
        for index, value in enumerate(row, 1):
            cell = sheet.cell(number, index)
            if isinstance(value, Percentage):
                cell.value, cell.number_format = value / 100, "0.0###%"
            elif value is None or isinstance(value, int | float):
                cell.value = value
            else:
                cell.value = legible(str(value))
                cell.data_type, cell.quotePrefix = "s", True
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
