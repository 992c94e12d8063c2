"""A CSV file or a workbook as rows of cells, before anything is known of their meaning."""

import csv
import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.sheets.cells import Cell, tidy

# A study of 100,000 rows by 50 columns fits in both.
MAX_BYTES = 64 * 2**20
MAX_CELLS = 5_000_000
# Enough lines to tell one separator from another; sniffing costs more than parsing.
SNIFFED_CHARACTERS = 8_000
# Given all encodings to choose from, the detector takes the lone ° of a Western sheet for Thai or Korean.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp1252", "cp1251", "cp932", "gb18030"]
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Layout:
    """What the user says of a sheet, where the file itself leaves doubt."""

    worksheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    encoding: str = "utf-8"
    delimiter: str = ","
    line_end: str = "\n"
    quote_all: bool = False


@dataclass(frozen=True)
class Grid:
    """The cells of a CSV file in its `dialect`, or of one `worksheet`. `content` is the file as read."""

    path: Path
    content: bytes
    rows: list[list[Cell]]
    dialect: Dialect | None = None
    worksheet: str | None = None

    @property
    def title(self) -> str:
        """The file, for messages. Older encodings cannot be told apart for certain, so they are named."""
        if self.dialect is None:
            return f"{self.path}, worksheet {self.worksheet!r}"
        if self.dialect.encoding.lower().startswith(("utf", "ascii")):
            return str(self.path)
        return f"{self.path} (read with encoding = {self.dialect.encoding!r})"


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InvalidInput(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Keep only what is needed.")
    if not content.strip():
        raise InvalidInput(f"{path} is empty.")
    return content


def read_grids(path: Path, layout: Layout) -> list[Grid]:
    """The one grid of a CSV file, or one for each worksheet that `layout` allows."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise InvalidInput(f"{path}: {suffix} files are not read. Save it as .xlsx or as CSV.")
    content = read_bytes(path)
    if suffix in WORKBOOKS:
        return _worksheets(path, content, layout.worksheet)
    return [_csv(path, content, layout.encoding)]


def _csv(path: Path, content: bytes, encoding: str | None) -> Grid:
    import chardet
    import clevercsv

    if not encoding:
        encoding = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=MAX_BYTES)["encoding"]
    if encoding is None:
        raise InvalidInput(f"{path} is not text. Save it as CSV, or as a workbook named .xlsx.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff").replace("\0", "")
    except (UnicodeError, LookupError) as error:
        raise InvalidInput(
            f"{path} cannot be read as {encoding}: {error}. Save it as 'CSV UTF-8', or name its `encoding`."
        ) from error
    sniffed = clevercsv.Detector().detect(text[:SNIFFED_CHARACTERS], delimiters=[",", ";", "\t", "|"])
    line_end = re.search(r"\r\n|\n|\r", text)
    dialect = Dialect(
        encoding=encoding,
        delimiter=(sniffed and sniffed.delimiter) or ",",
        line_end=line_end[0] if line_end else "\n",
        quote_all=text.startswith('"') and text.rstrip().endswith('"'),
    )
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    rows: list[list[Cell]] = []
    try:
        rows.extend([tidy(cell) for cell in row] for row in reader)
    except csv.Error as error:
        raise InvalidInput(
            f"{path}: row {len(rows) + 1} is not valid CSV ({error}). Look for a stray quotation mark in it."
        ) from error
    return Grid(path, content, rows, dialect)


def _worksheets(path: Path, content: bytes, wanted: str | None) -> list[Grid]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            names = [sheet.title for sheet in values.worksheets]
            grids = [
                Grid(path, content, _worksheet_rows(values[name], formulas[name]), worksheet=name)
                for name in names
                if wanted in (None, name)
            ]
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InvalidInput(f"{path} cannot be read as a workbook: {error}. Save it as CSV.") from error
    if not grids:
        raise InvalidInput(f"{path} has no worksheet {wanted!r}. {did_you_mean(wanted, names)}")
    return grids


def _worksheet_rows(values: Any, formulas: Any) -> list[list[Cell]]:
    # Some programs record a wrong size, which would hide rows.
    values.reset_dimensions()
    formulas.reset_dimensions()
    rows, count = [], 0
    for cells, sources in zip(values.rows, formulas.values, strict=True):
        count += len(cells) + 1
        if count > MAX_CELLS:
            raise ValueError(f"it has over {MAX_CELLS:,} cells")
        rows.append([_workbook_cell(cell, source) for cell, source in zip(cells, sources, strict=True)])
    return rows


def _workbook_cell(cell: Any, source: object) -> Cell:
    """A cell as the spreadsheet shows it. A formula that was never calculated must not pass for a blank."""
    if cell.value is None:
        return str(source) if source is not None and cell.data_type == "n" else ""
    if cell.data_type != "n":
        return tidy(str(cell.value))
    is_percentage = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
    return float(f"{100 * cell.value:.15g}") if is_percentage else float(cell.value)
