"""What a workbook says of its cells besides their values: formulas, formats, tables, merged and hidden cells.

openpyxl tells these only if it makes an object of every cell, and loads the file twice.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from nextbest.sheets.references import Area, areas_in, copied, corner_of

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


@dataclass(frozen=True)
class Structure:
    """That of the worksheet in one `part`, which is a file within the workbook. A CSV file has none."""

    part: str = ""
    formulas: Mapping[Place, CellFormula] = field(default_factory=dict)
    tables: Sequence[ExcelTable] = ()
    merged: Sequence[Area] = ()
    hidden: Collection[int] = ()


class Package:
    """The parts of a workbook, and the links between them."""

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

    def structure(self, worksheet: str) -> Structure:
        entry = next(each for each in self._root.iter(f"{MAIN}sheet") if each.get("name") == worksheet)
        part = self.links(self.workbook, "worksheet")[entry.attrib[LINK_ID]]
        formulas, merged, hidden = dict[Place, CellFormula](), list[Area](), set[int]()
        shared: dict[str | None, tuple[str, Place]] = {}
        number = 0
        with self.archive.open(part) as source:
            for _, element in iterparse(source):
                if element.tag == f"{MAIN}mergeCell":
                    merged += areas_in(element.attrib["ref"])
                elif element.tag == f"{MAIN}row":
                    # A row or a cell that has no reference follows the one before.
                    number = int(float(element.get("r", number + 1)))
                    if element.get("hidden") in TRUE:
                        hidden.add(number)
                    if element.find(f"*/{MAIN}f") is not None:
                        formulas |= _formulas(element, number, shared)
                    element.clear()
        tables = [self._table(name) for name in self.links(part, "table").values()]
        return Structure(part, formulas, tables, merged, hidden)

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


@lru_cache
def shows_percent(code: str) -> bool:
    """Whether a format shows 0.85 as 85%."""
    return "%" in code and "%" in re.sub(LITERAL, "", code)


@lru_cache
def limit_shown(code: str) -> str:
    """The sign that a format puts before every number, as "<"0.00 does to mark a limit of detection."""
    sign = re.match(r'["\\]?([<>≤≥])', code)
    return sign[1] if sign else ""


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
