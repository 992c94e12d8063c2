"""Reading the grids of a workbook, as a spreadsheet program shows them."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring, iterparse

from nextbest.sheets.cells import Cell, Formula, Percentage, as_text, tidy
from nextbest.sheets.grids import CellFormula, ExcelTable, Grid, Place
from nextbest.sheets.references import areas_in, copied, corner_of
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import legible

# The largest worksheet that is read. Its file is compressed, so `grids.MAX_BYTES` does not bound it.
MAX_CELLS = 5_000_000
# A workbook stores a line end or a tab in text as in _x000D_, and an underscore that would begin that too.
STORED_SIGN = re.compile(r"_x(000[9A-D]|005F)_", re.IGNORECASE)

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
STRICT = "{http://purl.oclc.org/ooxml/spreadsheetml/main}"
LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# A small zip file can unpack to any size, so a larger part is refused.
MAX_XML_BYTES = 512 * 2**20
TRUE = ("1", "true")
# What a number format shows as it stands: quoted text, a colour or a condition, padding, and an exponent.
LITERAL = r'"[^"]*"|\[[^]]*\]|[\\_*].|[Ee][+-][0#]+'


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
