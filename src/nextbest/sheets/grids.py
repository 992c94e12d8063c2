"""A CSV file or a workbook as rows of cells, before anything is known of their meaning."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

from nextbest.addresses import refuse_address
from nextbest.errors import InvalidInput, did_you_mean
from nextbest.sheets.cells import Cell, Formula, Percentage, name_key, tidy

# A study of 100,000 rows by 50 columns fits in both.
MAX_BYTES = 64 * 2**20
MAX_CELLS = 5_000_000
MAX_XML_BYTES = 8 * MAX_BYTES
# The header is looked for below at most this many rows of titles and export details.
HEADER_DEPTH = 200
DELIMITERS = ",;\t|"
# Those that Excel saves in on Windows.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
# These are in no language. Shown a lone °C, the detector takes it for Korean.
SIGNS = "°µ±²³".encode("cp1252")
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Layout:
    """How to read a sheet, where the file itself leaves doubt. A list of worksheets is pooled."""

    worksheet: str | Sequence[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    @property
    def worksheets(self) -> list[str]:
        """The worksheets that are named, each once."""
        return [self.worksheet] if isinstance(self.worksheet, str) else [*dict.fromkeys(self.worksheet or ())]


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    encoding: str = "utf-8"
    delimiter: str = ","
    line_end: str = "\n"
    quote_all: bool = False


@dataclass(frozen=True)
class Grid:
    """The cells of a CSV file in its `dialect`, or of one `worksheet`. `content` is the file as read.

    Rows count from 1. `hidden` holds rows, and `merged` the row and index of cells that repeat the one above.
    `formulas` are by row and index too. `part` is the worksheet's file within the workbook.
    """

    path: Path
    content: bytes
    rows: list[list[Cell]]
    dialect: Dialect | None = None
    worksheet: str | None = None
    hidden: Collection[int] = ()
    merged: Collection[tuple[int, int]] = ()
    formulas: Mapping[tuple[int, int], object] = field(default_factory=dict)
    part: str = ""

    @property
    def title(self) -> str:
        """The file, for messages. Older encodings cannot be told apart for certain, so they are named."""
        if self.dialect is None:
            return f"{self.path}, worksheet {self.worksheet!r}"
        if self.dialect.encoding.lower().startswith(("utf", "ascii")):
            return str(self.path)
        return f"{self.path} (read with encoding = {self.dialect.encoding!r})"


def read_bytes(path: Path) -> bytes:
    refuse_address(path)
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


def read_grids(path: Path, names: Sequence[str], layout: Layout, content: bytes | None = None) -> list[Grid]:
    """The one grid of a CSV file, which has `names` in its header; or each worksheet that `layout` allows."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise InvalidInput(f"{path}: {suffix} files are not read. Save it as .xlsx or as CSV.")
    content = content or read_bytes(path)
    if suffix in WORKBOOKS:
        return worksheets_in(path, content, layout.worksheets)
    return [_csv(path, content, names, layout.encoding or _encoding(content))]


def find_header(rows: Sequence[Sequence[Cell]], names: Sequence[str]) -> tuple[int, int]:
    """The index of the row with most of `names` (then with most cells filled), and how many it has."""
    keys = {name_key(name) for name in names}
    scores = [
        (len(keys & {name_key(cell) for cell in row}), sum(cell != "" for cell in row))
        for row in rows[:HEADER_DEPTH]
    ] or [(0, 0)]
    return scores.index(max(scores)), max(scores)[0]


def _encoding(content: bytes) -> str | None:
    """The detector goes by language, so it is shown just the words in doubt, and not a sheet of numbers."""
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            content.decode()
            return "utf-8"
        cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", content))
        content = b" ".join(cell for cell in cells if not cell.translate(None, SIGNS).isascii())
    import chardet

    return chardet.detect(content, include_encodings=ENCODINGS, empty_input_encoding="cp1252")["encoding"]


def _delimiter(text: str, names: Sequence[str]) -> str:
    """The one that gives a header with most of `names`; then the one that splits most rows alike."""
    lines = list(islice(io.StringIO(text, newline=""), HEADER_DEPTH))

    def fit(delimiter: str) -> tuple[int, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if row[1:])
        return find_header(rows, names)[1], max(widths.values(), default=0)

    return max((each for each in DELIMITERS if each == "," or any(each in line for line in lines)), key=fit)


def _csv(path: Path, content: bytes, names: Sequence[str], encoding: str | None) -> Grid:
    if encoding is None:
        raise InvalidInput(f"{path} is not text. Save it as CSV, or as a workbook named .xlsx.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff").replace("\0", "")
    except (UnicodeError, LookupError) as error:
        raise InvalidInput(
            f"{path} cannot be read as {encoding}: {error}. Save it as 'CSV UTF-8', or name its `encoding`."
        ) from error
    line_end = re.search(r"\r\n|\n|\r", text)
    dialect = Dialect(
        encoding=encoding,
        delimiter=_delimiter(text, names),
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


def worksheets_in(path: Path, content: bytes, wanted: Sequence[str]) -> list[Grid]:
    """Those that are `wanted`, in that order; or if none is, all."""
    from openpyxl.reader.excel import ExcelReader

    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
            reader.read()
            # Not from `wb.calculation`, where this is true unless the file says otherwise.
            settings = reader.archive.read(reader.parser.workbook_part_name)
            is_stale = bool(re.search(rb"fullCalcOnLoad=.(1|true)", settings))
            sheets = {sheet.title: sheet for sheet in reader.wb.worksheets}
            named = (sheets[name] for name in wanted or sheets if name in sheets)
            grids = [_worksheet(path, content, sheet, is_stale) for sheet in named]
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InvalidInput(f"{path} cannot be read as a workbook: {error}. Save it as CSV.") from error
    for name in wanted:
        if name not in sheets:
            raise InvalidInput(f"{path} has no worksheet {name!r}. {did_you_mean(name, sheets)}")
    if not grids:
        raise InvalidInput(f"{path} has no worksheet of cells.")
    return grids


def _worksheet(path: Path, content: bytes, sheet: Any, is_stale: bool) -> Grid:
    """A program that cannot calculate stores nothing for a formula, or 0 and a mark that it `is_stale`."""
    from openpyxl.worksheet._reader import WorkSheetParser

    formulas = {}
    with sheet._get_source() as source:
        xml = source.read(MAX_XML_BYTES + 1)
    if len(xml) > MAX_XML_BYTES:
        raise ValueError(f"a worksheet unpacks to over {MAX_XML_BYTES // 2**20} MiB")
    if re.search(rb"[<:]f[\s>/]", xml):  # One reading gives either the formulas or their values.
        parsed = WorkSheetParser(io.BytesIO(xml), sheet._shared_strings).parse()
        cells = (cell for _, row in parsed for cell in row if cell["data_type"] == "f")
        formulas = {(cell["row"], cell["column"] - 1): cell["value"] for cell in cells}
    # Only the parser tells of merged cells and hidden rows without making an object for every empty cell.
    book = sheet.parent
    parser = WorkSheetParser(
        io.BytesIO(xml), sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
    )
    rows: list[list[Cell]] = []
    count = 0
    for number, parsed in parser.parse():
        row = sheet._get_row(parsed)
        count += len(row) + max(number - len(rows), 1)
        if count > MAX_CELLS:
            raise ValueError(f"it has over {MAX_CELLS:,} cells")
        rows += [[] for _ in range(number - len(rows))]
        rows[number - 1] = [
            _workbook_cell(cell, formulas.get((number, at)), is_stale) for at, cell in enumerate(row)
        ]
    merged = set()
    for block in parser.merged_cells.mergeCell if parser.merged_cells else ():
        index = block.min_col - 1
        for number, (above, below) in enumerate(
            pairwise(rows[block.min_row - 1 : block.max_row]), block.min_row + 1
        ):
            below += [""] * (index + 1 - len(below))
            below[index] = above[index] if above[index:] else ""
            merged.add((number, index))
    hidden = {int(row) for row, keys in parser.row_dimensions.items() if keys.get("hidden") in ("1", "true")}
    return Grid(path, content, rows, None, sheet.title, hidden, merged, formulas, sheet._worksheet_path)


def _workbook_cell(cell: Any, formula: object, is_stale: bool) -> Cell:
    """A cell as the spreadsheet shows it."""
    if formula and cell.data_type == "n" and (cell.value is None or (is_stale and cell.value == 0)):
        return Formula(getattr(formula, "text", formula))
    if cell.value is None or cell.data_type != "n":
        return "" if cell.value is None else tidy(str(cell.value))
    form = cell.number_format
    is_percentage = "%" in form and "%" in re.sub(r'"[^"]*"|[\\_*].', "", form)
    return Percentage(f"{100 * cell.value:.15g}") if is_percentage else float(cell.value)
