"""A CSV file or a workbook as rows of cells, before anything is known of their meaning."""

import csv
import io
import posixpath
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from nextbest.sheets.cells import Cell, Formula, Percentage, as_text, name_key, readings, tidy
from nextbest.sheets.references import Area, areas_in, copied, corner_of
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

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
STRICT = "{http://purl.oclc.org/ooxml/spreadsheetml/main}"
LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# A small zip file can unpack to any size, so a larger part is refused.
MAX_XML_BYTES = 512 * 2**20
TRUE = ("1", "true")
# What a number format shows as it stands: quoted text, a colour or a condition, padding, and an exponent.
LITERAL = r'"[^"]*"|\[[^]]*\]|[\\_*].|[Ee][+-][0#]+'

# A row, counted from 1, and the index of a column, counted from 0.
Place = tuple[int, int]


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


class CellFormula(NamedTuple):
    """Its `text` has no leading =. An array formula or a data table has the `area` of its results."""

    text: str
    area: Area | None = None


class ExcelTable(NamedTuple):
    """Its `area` includes the header and the rows of `totals`.

    `formulas` are those of its calculated columns, by index, as they are in its first row of data.
    """

    part: str
    name: str
    area: Area
    totals: range
    formulas: Mapping[int, str]


@dataclass
class Grid:
    """The cells of a CSV file in its `dialect`, or of one `worksheet`. `content` is the file as read."""

    path: Path
    content: bytes
    rows: list[list[Cell]] = field(default_factory=list)

    dialect: Dialect | None = None
    # The texts that rest on a guessed encoding.
    guessed: Collection[str] = ()

    worksheet: str | None = None
    # The file within the workbook that holds the worksheet.
    part: str = ""
    formulas: dict[Place, CellFormula] = field(default_factory=dict)
    tables: Sequence[ExcelTable] = ()
    merged: list[Area] = field(default_factory=list)
    # The cells that repeat the one above, because they are merged with it.
    repeated: set[Place] = field(default_factory=set)
    struck_out: set[Place] = field(default_factory=set)
    hidden_rows: set[int] = field(default_factory=set)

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
    guessed = dict.fromkeys(each for each in cells if not each.isascii())
    return Grid(path, content, rows, dialect, guessed)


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
            grids = [Grid(path, content, worksheet=name) for name in wanted or sheets if name in sheets]
            for grid in grids:
                package.read_structure(grid)
                _read_cells(grid, sheets[grid.worksheet], package)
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


def _read_cells(grid: Grid, sheet: Any, package: "Package") -> None:
    """Fill in the rows of `grid` from openpyxl's `sheet`."""
    is_stale, strikes_out = package.awaits_calculation, package.strikes_out
    sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
    count = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        count += len(row) + 1
        if count > MAX_CELLS:
            raise ValueError(f"it has over {MAX_CELLS:,} cells")
        formulas = (grid.formulas.get((number, index)) for index in range(len(row)))
        grid.rows.append([_workbook_cell(*pair, is_stale) for pair in zip(row, formulas, strict=True)])
        if strikes_out:
            grid.struck_out |= {(number, at) for at, cell in enumerate(row) if cell.font and cell.font.strike}
    for area in grid.merged:
        index, top = area.indices.start, area.rows.start
        for number, (above, below) in enumerate(pairwise(grid.rows[top - 1 : area.rows.stop - 1]), top + 1):
            below += [""] * (index + 1 - len(below))
            below[index] = above[index] if above[index:] else ""
            grid.repeated.add((number, index))


def _workbook_cell(cell: Any, formula: CellFormula | None, is_stale: bool) -> Cell:
    """A cell as the spreadsheet shows it. A formula's stored 0 means nothing if the workbook `is_stale`."""
    if formula and cell.data_type == "n" and (cell.value is None or (is_stale and cell.value == 0)):
        return Formula(f"={formula.text}")
    if cell.value is None:
        return ""
    if cell.data_type != "n":
        return tidy(STORED_SIGN.sub(lambda code: chr(int(code[1], 16)), str(cell.value)))
    sign, percent = signs_shown(cell.number_format)
    number = Percentage(f"{100 * cell.value:.15g}") if percent else float(cell.value)
    return f"{sign}{as_text(number)}{percent}" if sign else number


@lru_cache
def signs_shown(code: str) -> tuple[str, str]:
    """The sign of a limit, as in "<"0.00, and the per cent sign, if a number format shows them."""
    limit = re.match(r'["\\]?([<>≤≥])', code)
    return limit[1] if limit else "", "%" if "%" in re.sub(LITERAL, "", code) else ""


class Package:
    """The parts of a workbook, and what they say of cells besides their values.

    openpyxl tells that only if it makes an object of every cell, and loads the file twice.
    """

    def __init__(self, content: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        if any(entry.file_size > MAX_XML_BYTES for entry in self.archive.infolist()):
            raise ValueError(f"a part of it unpacks to over {MAX_XML_BYTES // 2**20} MiB")
        books = list(self.links("", "officeDocument").values())
        if not books:
            raise ValueError("it is another kind of zip file")
        self.workbook = books[0]
        self._root = self._parsed(self.workbook)
        if self._root.tag.startswith(STRICT):
            raise ValueError("it is in the format 'Strict Open XML'")

    @property
    def awaits_calculation(self) -> bool:
        """A program that cannot calculate may store 0 for each formula, and this mark."""
        return any(each.get("fullCalcOnLoad") in TRUE for each in self._root.iter(f"{MAIN}calcPr"))

    @property
    def strikes_out(self) -> bool:
        """Whether any font is struck out. Looking at the font of every cell is slow."""
        parts = self.links(self.workbook, "styles").values()
        return any(self._parsed(part).find(f"{MAIN}fonts/*/{MAIN}strike") is not None for part in parts)

    def links(self, part: str, kind: str) -> dict[str, str]:
        """The parts of one `kind` that belong to `part`, by the ids of their links."""
        listing = links_part(part)
        links = self._parsed(listing) if listing in self.archive.namelist() else Element("none")
        folder = "/" + posixpath.dirname(part)
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            for link in links
            if link.attrib["Type"].endswith(f"/{kind}")
        }

    def read_structure(self, grid: Grid) -> None:
        """Fill in a worksheet's formulas, tables, merged cells and hidden rows."""
        entry = next(each for each in self._root.iter(f"{MAIN}sheet") if each.get("name") == grid.worksheet)
        grid.part = self.links(self.workbook, "worksheet")[entry.attrib[LINK_ID]]
        grid.tables = [self._table(name) for name in self.links(grid.part, "table").values()]
        shared: dict[str | None, tuple[str, Place]] = {}
        number = 0
        with self.archive.open(grid.part) as source:
            for _, element in iterparse(source):
                if element.tag == f"{MAIN}mergeCell":
                    grid.merged += areas_in(element.attrib["ref"])
                elif element.tag == f"{MAIN}row":
                    # A row or a cell that has no reference follows the one before.
                    number = int(float(element.get("r", number + 1)))
                    if element.get("hidden") in TRUE:
                        grid.hidden_rows.add(number)
                    if element.find(f"*/{MAIN}f") is not None:
                        grid.formulas |= _formulas(element, number, shared)
                    element.clear()

    def _table(self, part: str) -> ExcelTable:
        table = self._parsed(part)
        [area] = areas_in(table.attrib["ref"])
        totals = range(area.rows.stop - int(table.get("totalsRowCount", 0)), area.rows.stop)
        formulas = {
            index: text
            for index, column in zip(area.indices, table.iter(f"{MAIN}tableColumn"), strict=False)
            if (text := column.findtext(f"{MAIN}calculatedColumnFormula"))
        }
        return ExcelTable(part, table.get("displayName", ""), area, totals, formulas)

    def _parsed(self, part: str) -> Element:
        return fromstring(self.archive.read(part))


def links_part(part: str) -> str:
    """The part that lists the links of `part`."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _formulas(
    row: Element, number: int, shared: dict[str | None, tuple[str, Place]]
) -> dict[Place, CellFormula]:
    """A formula that was filled in is stored only in its first cell, and is then remembered as `shared`."""
    formulas, index = {}, -1
    for cell in row:
        index = corner_of(cell.attrib["r"]).index or 0 if "r" in cell.attrib else index + 1
        if (formula := cell.find(f"{MAIN}f")) is None:
            continue
        text, area = formula.text or "", None
        if formula.get("t") == "shared":
            original, origin = shared.setdefault(formula.get("si"), (text, (number, index)))
            text = text or copied(original, number - origin[0], index - origin[1])
        elif formula.get("t") in ("array", "dataTable"):
            area = next(areas_in(formula.get("ref", "")), None)
        formulas[number, index] = CellFormula(text, area)
    return formulas
