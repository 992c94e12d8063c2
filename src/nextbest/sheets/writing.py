"""Writing rows: after the last line of a CSV file, or as a new CSV file or workbook."""

import codecs
import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nextbest.errors import InvalidInput
from nextbest.sheets.cells import as_text, escape, readings
from nextbest.sheets.grids import Dialect, read_bytes
from nextbest.sheets.tables import Table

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
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def csv_text(rows: Rows, dialect: Dialect = PLAIN, decimal: str = ".") -> str:
    """`rows` as CSV. None is a blank, numbers keep every digit, and text never starts a formula."""
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=dialect.delimiter,
        lineterminator=dialect.line_end,
        quoting=csv.QUOTE_ALL if dialect.quote_all else csv.QUOTE_MINIMAL,
    )
    writer.writerows([_spell(value, dialect, decimal) for value in row] for row in rows)
    return text.getvalue()


def in_columns(table: Table, records: Iterable[Mapping[str, object]]) -> list[list[object]]:
    """Each record as a row of `table`, blank under the columns that it does not name."""
    placed = ({table.column(name).index: value for name, value in record.items()} for record in records)
    return [[row.get(index) for index in range(len(table.header))] for row in placed]


def append_rows(table: Table, records: Iterable[Mapping[str, object]]) -> None:
    """Add rows to a CSV file in its own dialect: all of them or none, and no earlier byte changes."""
    grid, dialect = table.grid, table.grid.dialect
    if dialect is None:
        raise InvalidInput(f"{grid.path} is a workbook, which is never rewritten. Use -o batch.xlsx instead.")
    encoding = next((codec for mark, codec in AFTER_MARK.items() if grid.content.startswith(mark)), None)
    encoding = encoding or ("utf-8" if dialect.encoding == "ascii" else dialect.encoding)
    text = csv_text(in_columns(table, records), dialect, _decimal(table))
    if not grid.content.decode(encoding).endswith(("\n", "\r")):
        text = dialect.line_end + text
    try:
        addition = text.encode(encoding)
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{grid.path} is in {encoding}, which has no {error.object[error.start]!r}. "
            "Save it as 'CSV UTF-8'. Nothing was written."
        ) from error
    _replace(grid.path.resolve(), grid.content, grid.content + addition)


def write_rows(path: Path, rows: Rows, like: Table | None = None) -> None:
    """Write a workbook or a CSV file, as the suffix says, with the separator and decimal mark of `like`."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        path.write_bytes(_workbook(rows))
        return
    dialect = like.grid.dialect if like and like.grid.dialect else PLAIN
    if suffix == ".tsv":
        dialect = replace(dialect, delimiter="\t")
    text = csv_text(rows, dialect, _decimal(like) if like else ".")
    # Excel takes a file for UTF-8 only if it has the byte-order mark.
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _decimal(table: Table) -> str:
    """With no fraction to go by, semicolons are the sign of a country that writes decimal commas."""
    return table.decimal or ("," if table.grid.dialect and table.grid.dialect.delimiter == ";" else ".")


def _spell(value: object, dialect: Dialect, decimal: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, int | float):
        return escape(str(value))
    text = as_text(value).replace(".", decimal)
    is_plain = (dialect.delimiter, decimal) == (",", ".")
    # 1,2340 cannot be taken for 1234.
    return f"{text}0" if len(set(readings(text).values())) > 1 and not is_plain else text


def _workbook(rows: Rows) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for number, row in enumerate(rows, 1):
        for index, value in enumerate(row, 1):
            cell = sheet.cell(number, index)
            if value is None or isinstance(value, int | float):
                cell.value = value
            else:
                cell.value = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value))
                cell.data_type, cell.quotePrefix = "s", True
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def _replace(path: Path, before: bytes, after: bytes) -> None:
    """Put `after` in place of the file in one step, unless it no longer holds `before`."""
    if not os.access(path, os.W_OK):
        raise InvalidInput(
            f"{path} is read-only. Allow writing, or use -o for a new file. Nothing was written."
        )
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nextbest-") as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                file.write(after)
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(path, draft)
            if read_bytes(path) != before:
                raise InvalidInput(f"{path} has changed since it was read. Nothing was written: try again.")
            draft.replace(path)
    except OSError as error:
        raise InvalidInput(
            f"{path} cannot be written: {error.strerror}. If a spreadsheet has it open, close it. "
            "Nothing was written."
        ) from error
