"""A CSV file or a workbook as rows of cells, before anything is known of their meaning."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

from nextbest.sheets.cells import Cell, Formula, Percentage, as_text, name_key, readings, tidy
from nextbest.sheets.structure import CellFormula, Package, Place, Structure, limit_shown, shows_percent
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.files import refuse_address
from nextbest.support.formatting import legible

# The largest file that is read. A study of 100,000 rows by 50 columns fits.
MAX_BYTES = 64 * 2**20
# The same limit for a worksheet, whose file is compressed.
MAX_CELLS = 5_000_000
# The header is looked for below at most this many rows of titles and export details.
HEADER_DEPTH = 200
DELIMITERS = ",;\t|"
# The detector names these for a few signs such as ° and µ, in what is nearly always Windows-1252.
UNLIKELY_ENCODINGS = [
    *(f"iso-8859-{part}" for part in (1, 2, 3, 4, 5, 10, 13, 15, 16)),
    *(f"ibm{page}" for page in (852, 855, 865, 866)),
    *("big5", "johab", "koi8-r", "mac-cyrillic", "maccentraleurope", "viscii"),
]
# A workbook stores a line end or a tab in text as in _x000D_, and an underscore that would begin that too.
STORED_SIGN = re.compile(r"_x(000[9A-D]|005F)_", re.IGNORECASE)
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

    Rows count from 1. `merged` holds the places of cells that repeat the one above,
    and `struck` those of cells that are struck out. `guessed` are the texts that rest on a guessed encoding.
    """

    path: Path
    content: bytes
    rows: list[list[Cell]]
    dialect: Dialect | None = None
    worksheet: str | None = None
    merged: Collection[Place] = ()
    struck: Collection[Place] = ()
    structure: Structure = field(default_factory=Structure)
    guessed: Collection[str] = ()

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
    return [_csv(path, content, names, layout.encoding)]


def find_header(rows: Sequence[Sequence[Cell]], names: Sequence[str]) -> tuple[int, int]:
    """The index of the row with most of `names` (then with most cells filled), and how many it has."""
    keys = {name_key(name) for name in names}
    scores = [
        (len(keys & {name_key(cell) for cell in row}), sum(cell != "" for cell in row))
        for row in rows[:HEADER_DEPTH]
    ] or [(0, 0)]
    return scores.index(max(scores)), max(scores)[0]


def _encoding(content: bytes) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8"], exclude_encodings=UNLIKELY_ENCODINGS)
    return str(text.original_encoding)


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


def _csv(path: Path, content: bytes, names: Sequence[str], named_encoding: str | None) -> Grid:
    encoding = named_encoding or _encoding(content)
    remedy = "Save it as 'CSV UTF-8', or name its `encoding`. A workbook must be named .xlsx."
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InvalidInput(f"{path} is not text in {encoding}: {error}. {remedy}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"{path} is not text in {encoding}: line {line} has a zero byte. {remedy}")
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
        for row in reader:
            if reader.line_num > len(rows) + 1 and _has_swallowed_rows(row, dialect.delimiter):
                raise csv.Error("one of its cells holds whole rows")
            rows.append([tidy(cell) for cell in row])
    except csv.Error as error:
        raise InvalidInput(
            f"{path}: row {len(rows) + 1} is not valid CSV ({error}). Look for a stray quotation mark in it."
        ) from error
    cells = () if named_encoding or encoding.startswith("utf") else re.split(f'[{DELIMITERS}"\r\n]', text)
    return Grid(
        path, content, rows, dialect, guessed=dict.fromkeys(each for each in cells if not each.isascii())
    )


def _has_swallowed_rows(row: Sequence[str], delimiter: str) -> bool:
    """Two lone quotation marks, as for "ditto", make one cell of all that lies between them."""
    lines = (line.split(delimiter) for cell in row for line in cell.splitlines()[1:])
    return any(len(line) == len(row) > 2 and any(map(readings, line)) for line in lines)


def worksheets_in(path: Path, content: bytes, wanted: Sequence[str]) -> list[Grid]:
    """Those that are `wanted`, in that order; or if none is, all."""
    from openpyxl import load_workbook

    try:
        package = Package(content)
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            named = (sheets[name] for name in wanted or sheets if name in sheets)
            grids = [_worksheet(path, content, sheet, package) for sheet in named]
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InvalidInput(
            f"{path} cannot be read as a workbook: {error}. "
            "Save it as an ordinary Excel workbook (.xlsx) with no password, or as CSV."
        ) from error
    for name in wanted:
        if name not in sheets:
            raise InvalidInput(f"{path} has no worksheet {name!r}. {did_you_mean(name, sheets)}")
    if not grids:
        raise InvalidInput(f"{path} has no worksheet of cells.")
    return grids


def stored_text(text: str) -> str:
    """`text` as a workbook must store it, so that none of it is taken for the code of another character."""
    return re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", legible(text))


def _worksheet(path: Path, content: bytes, sheet: Any, package: Package) -> Grid:
    structure, is_stale = package.structure(sheet.title), package.awaits_calculation
    sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
    rows: list[list[Cell]] = []
    count, struck, strikes_out = 0, set[Place](), package.strikes_out
    for number, row in enumerate(sheet.iter_rows(), 1):
        count += len(row) + 1
        if count > MAX_CELLS:
            raise ValueError(f"it has over {MAX_CELLS:,} cells")
        formulas = (structure.formulas.get((number, index)) for index in range(len(row)))
        rows.append([_workbook_cell(*pair, is_stale) for pair in zip(row, formulas, strict=True)])
        if strikes_out:
            struck |= {(number, at) for at, cell in enumerate(row) if cell.font and cell.font.strike}
    merged = set()
    for area in structure.merged:
        index, top = area.indices.start, area.rows.start
        for number, (above, below) in enumerate(pairwise(rows[top - 1 : area.rows.stop - 1]), top + 1):
            below += [""] * (index + 1 - len(below))
            below[index] = above[index] if above[index:] else ""
            merged.add((number, index))
    return Grid(path, content, rows, None, sheet.title, merged, struck, structure)


def _workbook_cell(cell: Any, formula: CellFormula | None, is_stale: bool) -> Cell:
    """A cell as the spreadsheet shows it. A formula's stored 0 means nothing if the workbook `is_stale`."""
    if formula and cell.data_type == "n" and (cell.value is None or (is_stale and cell.value == 0)):
        return Formula(f"={formula.text}")
    if cell.value is None:
        return ""
    if cell.data_type != "n":
        return tidy(STORED_SIGN.sub(lambda code: chr(int(code[1], 16)), str(cell.value)))
    code = cell.number_format
    number = Percentage(f"{100 * cell.value:.15g}") if shows_percent(code) else float(cell.value)
    if sign := limit_shown(code):
        return sign + as_text(number) + "%" * shows_percent(code)
    return number
