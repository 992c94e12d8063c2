"""Adding rows to a workbook that somebody else made.

A library that loads and saves a workbook drops what it does not know, such as charts and calculated values.
So the new rows are spliced into the worksheet's XML, and the rest of the file keeps its bytes.
"""

import io
import math
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from html import escape

from nextbest.errors import InvalidInput
from nextbest.sheets.cells import Cell, Percentage, tidy
from nextbest.sheets.columns import column_letters
from nextbest.sheets.grids import Grid, worksheets_in
from nextbest.sheets.tables import Table
from nextbest.spelling import legible

# An element with a reference `r`, and its content if it has any. Neither rows nor cells nest.
ELEMENT = r'(?s)(?P<tag><{0} (?:[^>]*? )?r="(?P<r>\w+)"[^>]*?)(?:/>|>(?P<content>.*?)</{0}>)'
ROW, CELL = re.compile(ELEMENT.format("row")), re.compile(ELEMENT.format("c"))


class Obstacle(InvalidInput):
    """Why rows cannot be added to a workbook without harm."""


def with_rows(table: Table, rows: Sequence[Sequence[object]], typed: Collection[int]) -> bytes:
    """The workbook with `rows` below the last row that has something in the `typed` columns.

    Those are the settings and the results. In other columns, that row's formulas are filled down.
    """
    grid = table.grid
    used = zip(table.row_numbers, table.rows, strict=True)
    last = max((number for number, row in used if any(row[i] != "" for i in typed)), default=table.header_row)
    new = dict(enumerate(rows, last + 1))
    with zipfile.ZipFile(io.BytesIO(grid.content)) as source:
        xml = source.read(grid.part).decode(errors="surrogateescape")
        if why := next(_obstacles(grid, xml, source.namelist(), new), None):
            raise Obstacle(f"{grid.title} {why}.")
        model = last if last > table.header_row else None
        changed = {
            grid.part: _spliced(grid, xml, new, model, typed),
            **_grown(source, grid.part, last, max(new)),
        }
        target = io.BytesIO()
        with zipfile.ZipFile(target, "w") as archive:
            for entry in source.infolist():
                text = changed.get(entry.filename)
                archive.writestr(
                    entry, source.read(entry) if text is None else text.encode(errors="surrogateescape")
                )
    if not _reads_back(grid, target.getvalue(), new, typed):
        raise Obstacle(f"{grid.title} would not show the new rows as they are meant.")
    return target.getvalue()


def _obstacles(grid: Grid, xml: str, parts: Sequence[str], new: Collection[int]) -> Iterator[str]:
    if any(part.startswith("_xmlsignatures") for part in parts):
        yield "is signed, and a change would break the signature"
    if re.search(r'<sheetProtection [^>]*\bsheet="(1|true)"', xml):
        yield "is protected"
    if "<sheetData" not in xml or re.search(r'<(row|c)(?![^>]* r=")[ />]', xml):
        yield "is stored in an unusual form. Saving it from a spreadsheet may mend that"
    merged = [range(int(a), int(b) + 1) for a, b in re.findall(r'<mergeCell ref="\D+(\d+):\D+(\d+)', xml)]
    for number in new:
        if any(cell != "" for row in grid.rows[number - 1 : number] for cell in row):
            yield f"has something in row {number}, where the batch belongs"
        if number in grid.hidden or any(number in block for block in merged):
            yield f"has hidden or merged cells in row {number}, where the batch belongs"


def _spliced(
    grid: Grid, xml: str, new: dict[int, Sequence[object]], model: int | None, typed: Collection[int]
) -> str:
    """The worksheet with the `new` rows. A cell that has no format takes that of the `model` row."""
    from openpyxl.formula.translate import Translator
    from openpyxl.utils import coordinate_to_tuple

    found = {int(row["r"]): row for row in ROW.finditer(xml)}

    def cells_of(number: int | None) -> dict[int, re.Match[str]]:
        content = found[number]["content"] if number in found else None
        return {coordinate_to_tuple(cell["r"])[1] - 1: cell for cell in CELL.finditer(content or "")}

    above, written = cells_of(model), []
    for number, values in new.items():
        there = cells_of(number)
        cells = {index: cell[0] for index, cell in there.items()}
        for index, value in enumerate(values):
            place = f"{column_letters(index)}{number}"
            if (number, index) in grid.formulas:
                if index in typed and value is not None:
                    raise Obstacle(f"{grid.title} has a formula in {place}, where a setting belongs.")
                continue
            like = there.get(index) or above.get(index)
            style = re.search(r' s="\d+"', like["tag"]) if like else None
            formula = grid.formulas.get((model or 0, index))
            if isinstance(formula, str) and index not in typed:
                formula = Translator(formula, above[index]["r"]).translate_formula(place)
            else:
                formula = ""
            cells[index] = _cell(f'r="{place}"{style[0] if style else ""}', value, formula[1:])
        tag = re.sub(r' spans="[^"]*"', "", found[number]["tag"]) if number in found else f'<row r="{number}"'
        written.append(f"{tag}>{''.join(cells[index] for index in sorted(cells))}</row>")
    start = max(row.end() for number, row in found.items() if number < min(new))
    end = max(row.end() for number, row in found.items() if number <= max(new))
    xml = xml[:start] + "".join(written) + xml[end:]
    return re.sub(
        r'(<dimension ref="\w+:\D+)(\d+)', lambda ref: f"{ref[1]}{max(int(ref[2]), *new)}", xml, count=1
    )


def _cell(keys: str, value: object, formula: str) -> str:
    """A formula's `value` is shown until the spreadsheet has calculated it."""
    formula = formula and f"<f>{escape(formula, quote=False)}</f>"
    if value is None:
        return f"<c {keys}>{formula}</c>"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"<c {keys}>{formula}<v>{value / (100 if isinstance(value, Percentage) else 1):.15g}</v></c>"
    text = escape(legible(str(value)), quote=False)
    if formula:
        return f'<c {keys} t="str">{formula}<v>{text}</v></c>'
    return f'<c {keys} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _grown(source: zipfile.ZipFile, part: str, last: int, end: int) -> dict[str, str]:
    """Those of the worksheet's Excel tables that ended in row `last`, down to row `end`."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    links = get_dependents(source, get_rels_path(part)) if get_rels_path(part) in source.namelist() else []
    tables = {
        link.target: source.read(link.target).decode() for link in links if link.Type.endswith("/table")
    }
    ending = rf'(<(?:table|autoFilter) [^>]*\bref="\w+:\D+){last}"'
    return {name: re.sub(ending, rf'\g<1>{end}"', xml) for name, xml in tables.items()}


def _reads_back(
    before: Grid, content: bytes, new: dict[int, Sequence[object]], typed: Collection[int]
) -> bool:
    """Whether the other rows are as they were, and no format has turned a setting into something else."""
    try:
        [after] = worksheets_in(before.path, content, [str(before.worksheet)])
    except InvalidInput:
        return False
    pairs = enumerate(zip(before.rows, after.rows, strict=False), 1)
    return all(old == now for number, (old, now) in pairs if number not in new) and all(
        _shows(after.rows[number - 1][index], values[index])
        for number, values in new.items()
        for index in typed
        if values[index] is not None
    )


def _shows(cell: Cell, value: object) -> bool:
    if isinstance(cell, float) and isinstance(value, int | float):
        return math.isclose(cell, value)
    return cell == tidy(legible(str(value)))
