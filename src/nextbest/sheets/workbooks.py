"""Adding rows to a workbook that somebody else made.

A library that loads and saves a workbook drops what it does not know, such as charts and calculated values.
So the new rows are spliced into the worksheet's XML, and all that they do not concern keeps its bytes.
"""

import html
import io
import logging
import math
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from nextbest.sheets.cells import Cell, Formula, Percentage, column_letters, tidy
from nextbest.sheets.grids import CellFormula
from nextbest.sheets.references import (
    LAST_ROW,
    Area,
    Change,
    areas_in,
    copied,
    corner_of,
    rewritten,
    rewritten_keys,
    rewritten_text,
)
from nextbest.sheets.tables import Table
from nextbest.sheets.worksheets import LITERAL, Package, links_part, signs_shown, stored_text, worksheets_in
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import legible

# An element with a reference `r`, and its content if it has any. Neither rows nor cells nest.
ELEMENT = r'(?s)(?P<tag><{0} (?:[^>]*? )?r="(?P<r>\w+)"[^>]*?)(?:/>|>(?P<content>.*?)</{0}>)'
ROW = re.compile(ELEMENT.format("row"))
CELL = re.compile(ELEMENT.format("c"))
VALUE = re.compile(r"<v>[^<]*</v>")

# The elements that hold a formula: in cells, rules, charts, names and tables.
FORMULAS = r"(?:\w+:)?(?:f|formula[12]?|definedName|calculatedColumnFormula|totalsRowFormula)"
# Filters and tables start at the header. Rules for cells do not, and a cell should get only one of a kind.
FILTERS = "table|autoFilter|sortState|sortCondition"
RULES = ("dataValidation", "conditionalFormatting")
# Newer kinds of rule list their cells in an element of this name.
NEWER_RULES = r"\w+:sqref"
# The names under which a filter's range and the range to print are kept.
OWN_NAMES = r'definedName(?=[^>]* name="_xlnm\.(?:_FilterDatabase|Print_Area)")'


NewRows = Mapping[int, Sequence[object]]

logger = logging.getLogger("nextbest")

# In a number format, the placeholders for digits before and after the point.
DIGITS = re.compile(rf"{LITERAL}|(?P<whole>[0#?][0#?,]*|(?=\.[0#?]))(?:\.(?P<decimals>[0#?]*))?")
# One entry in the list of a workbook's styles.
STYLE = re.compile(r"(?s)<xf\b[^>]*?(?:/>|>.*?</xf>)")
FORMAT_ID = re.compile(r' numFmtId="(\d+)"')
# Lower numbers are those of the built-in formats.
FIRST_CUSTOM_ID = 164
# A setting with more digits than this is on no step.
EXACT_DIGITS = 10
# Such a setting is shown with as many digits as the commands print.
PRINTED_DIGITS = 6


class Obstacle(InvalidInput):
    """Why rows cannot be added to a workbook without harm."""


class FillDown(NamedTuple):
    """A `formula` to fill down, the `row` that it is written for, and `keys` that its cell must have."""

    formula: CellFormula
    row: int
    keys: str


class Parts(Package):
    """A workbook that is being changed. `edited` has the new texts, and None for a part to leave out."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.edited: dict[str, str | None] = {}

    def __getitem__(self, name: str) -> str:
        return self.edited.get(name) or self.archive.read(name).decode(errors="surrogateescape")

    def __setitem__(self, name: str, text: str | None) -> None:
        self.edited[name] = text

    def zipped(self) -> bytes:
        source, target = self.archive, io.BytesIO()
        with zipfile.ZipFile(target, "w") as archive:
            for entry in source.infolist():
                if entry.filename not in self.edited:
                    archive.writestr(entry, source.read(entry))
                elif (text := self.edited[entry.filename]) is not None:
                    archive.writestr(entry, text.encode(errors="surrogateescape"))
        return target.getvalue()


def with_rows(table: Table, rows: Sequence[Sequence[object]], typed: Collection[int]) -> bytes:
    """The workbook with `rows` below the last row that has something in the `typed` columns.

    Those are the settings and the results. In other columns, the formulas above are filled down.
    """
    grid = table.grid
    if not rows:
        return grid.content
    growth, parts = Growth(table, len(rows), typed), Parts(grid.content)
    new = dict(zip(growth.new, rows, strict=True))
    if why := next(_obstacles(table, parts, growth), None):
        raise Obstacle(f"{grid.title} {why}.")
    if growth.shift:
        growth.move_totals(parts)
    growth.grow_ranges(parts)
    style_parts = list(parts.links(parts.workbook, "styles").values())
    styles = Styles("".join(parts[name] for name in style_parts))
    filler = _Filler(table, typed, growth, styles, parts[grid.part])
    parts[grid.part] = filler.spliced(new)
    parts.edited |= dict.fromkeys(style_parts, styles.xml)
    # Excel calculates all formulas when it opens a file that an earlier version has calculated.
    parts[parts.workbook] = re.sub(r'(<calcPr\b[^>]*? calcId=")\d+', r"\g<1>0", parts[parts.workbook])
    content = parts.zipped()
    if not _reads_back(table, content, new, typed):
        raise Obstacle(f"{grid.title} would not show the new rows as they are meant.")
    for area in filler.left_out:
        logger.warning(
            "%s: one formula fills all of %s, so it is not filled down. Extend it to the new rows yourself.",
            grid.title,
            area,
        )
    return content


class Growth:
    """Where `count` rows go in a table, and what must move or grow to take them in.

    `new` has their numbers. The rows from `first_moved` on, which are totals, go down by `shift`.
    """

    def __init__(self, table: Table, count: int, typed: Collection[int]) -> None:
        self._table, own = table, table.excel_table
        rows = zip(table.row_numbers, table.rows, strict=True)
        used = (number for number, row in rows if any(row[index] != "" for index in typed))
        last = max(used, default=table.header_row)
        self.new = range(last + 1, last + 1 + count)
        self.first_moved = min((number for number in table.totals if number > last), default=LAST_ROW + 1)
        # An empty row that sets the totals apart is kept. Within an Excel table, it is a spare row.
        gap = self.first_moved > self.new.start and not (own and self.first_moved in own.totals)
        self.shift = max(self.new.stop + gap - self.first_moved, 0)
        # The last row that was meant for data.
        self._prepared = max(last, table.header_row + 1, own.totals.start - 1 if own else 0)

    def move_totals(self, parts: Parts) -> None:
        """As a spreadsheet inserts rows above them: every reference to them in the workbook follows."""
        own = [self._table.grid.part, *(each.part for each in self._table.grid.tables)]
        for name in own:
            xml = rewritten_keys(r"[\w:]+", parts[name], self._moved)
            xml = rewritten_text(NEWER_RULES, xml, self._moved)
            parts[name] = ROW.sub(self._renumbered, xml)
        for name in parts.archive.namelist():
            if name.endswith(".xml"):
                parts[name] = rewritten_text(FORMULAS, parts[name], self._here(self._moved, name in own))
        # This optional list of the cells that have formulas would be wrong now. Excel makes a new one.
        for name in parts.links(parts.workbook, "calcChain").values():
            parts[name] = None
            for listing in ("[Content_Types].xml", links_part(parts.workbook)):
                parts[listing] = re.sub(r"<(Override|Relationship) [^>]*calcChain[^>]*/>", "", parts[listing])

    def formula_moved(self, formula: str) -> str:
        """A formula of the worksheet, once the totals have moved."""
        return rewritten(formula, self._here(self._moved))

    def grow_ranges(self, parts: Parts) -> None:
        """Extend filters, rules, totals, the Excel table and the print area over the new rows."""
        part, own = self._table.grid.part, self._table.excel_table
        for name in (part, own.part) if own else (part,):
            xml = rewritten_keys(FILTERS, parts[name], self._grown)
            for rule in RULES:
                lists = re.findall(rf'<{rule}\b[^>]*? sqref="([^"]*)"', xml)
                xml = rewritten_keys(rule, xml, partial(self._rule_grown, [*areas_in(" ".join(lists))]))
            xml = rewritten_text(NEWER_RULES, xml, partial(self._rule_grown, []))
            parts[name] = rewritten_text("formula", xml, self._here(self._column_grown))
        parts[part] = ROW.sub(self._totals_grown, parts[part])
        workbook = parts.workbook
        parts[workbook] = rewritten_text(OWN_NAMES, parts[workbook], self._here(self._grown, is_own=False))

    def _totals_grown(self, row: re.Match[str]) -> str:
        """A row's XML. One of totals loses its stored values, so that a spreadsheet calculates them."""
        number_before = int(row["r"]) - self.shift
        if number_before < self.first_moved or number_before not in self._table.totals:
            return row[0]
        xml = re.sub(r"(<f\b[^>]*/>|</f>)<v>[^<]*</v>", r"\1", row[0])
        return rewritten_text("f", xml, self._here(self._column_grown))

    def _renumbered(self, row: re.Match[str]) -> str:
        """A row's XML once it has moved. An empty one that has only a format may be pushed off the end."""
        if int(row["r"]) + self.shift > LAST_ROW:
            return ""
        return row[0].replace(f' r="{row["r"]}"', f' r="{self._row_moved(int(row["r"]))}"', 1)

    def _row_moved(self, number: int) -> int:
        return min(number + self.shift, LAST_ROW) if number >= self.first_moved else number

    def _moved(self, area: Area) -> Area:
        first = replace(area.first, row=area.first.row and self._row_moved(area.first.row))
        last = replace(area.last, row=area.last.row and self._row_moved(area.last.row))
        return replace(area, first=first, last=last)

    def _grown(self, area: Area) -> Area:
        """The area with all the new rows, if it reached the last of the old ones and stops short."""
        stops_short = self.new.start - 1 <= area.rows.stop - 1 < self.new[-1]
        has_data = any(self._table.header[area.indices.start : area.indices.stop])
        if stops_short and has_data and area.rows.start <= self._prepared:
            return replace(area, last=replace(area.last, row=self.new[-1]))
        return area

    def _rule_grown(self, others: Sequence[Area], area: Area) -> Area:
        """A rule does not grow into another of its kind, or down from the header."""
        below = [each for each in others if each.rows.start in range(area.rows.stop, self.new.stop)]
        is_taken = any(index in area.indices for each in below for index in each.indices)
        return area if is_taken or area.rows.stop <= self._table.header_row + 1 else self._grown(area)

    def _column_grown(self, area: Area) -> Area:
        """In a formula, a reference to a single row means that row, and not all the data."""
        return self._grown(area) if len(area.rows) > 1 else area

    def _here(self, change: Change, is_own: bool = True) -> Change:
        """Change only references to this worksheet. In its `own` parts, they need not name it."""
        names = [str(self._table.grid.worksheet).casefold(), *[""] * is_own]
        return lambda area: change(area) if area.worksheet.casefold() in names else area


def _obstacles(table: Table, parts: Parts, growth: Growth) -> Iterator[str]:
    grid, rows, xml = table.grid, table.grid.rows, parts[table.grid.part]
    if any(name.startswith("_xmlsignatures") for name in parts.archive.namelist()):
        yield "is signed, and a change would break the signature"
    if re.search(r'<sheetProtection [^>]*\bsheet="(1|true)"', xml):
        yield "is protected"
    if "<sheetData" not in xml or re.search(r'<(row|c)(?![^>]* r=")[ />]', xml):
        yield "is stored in an unusual form. Saving it from a spreadsheet may mend that"
    for number in range(growth.new.start, min(growth.new.stop, growth.first_moved)):
        cells = enumerate(rows[number - 1] if rows[number - 1 :] else [])
        is_spare = table.excel_table and number in table.excel_table.area.rows and number in table.row_numbers
        if not is_spare and any(cell != "" and (number, index) not in grid.formulas for index, cell in cells):
            yield f"has something in row {number}, where the batch belongs"
        if number in grid.hidden_rows or any(number in area.rows for area in grid.merged):
            yield f"has hidden or merged cells in row {number}, where the batch belongs"
    if not growth.shift:
        return
    for number in range(growth.first_moved, len(rows) + 1):
        if number not in table.totals and any(cell != "" for cell in rows[number - 1]):
            yield f"has something in row {number}, below the totals that would have to move down"
    for name in parts.links(grid.part, "comments").values():
        for area in areas_in(" ".join(re.findall(r'<comment [^>]*?\bref="(\w+)"', parts[name]))):
            if area.rows.start >= growth.first_moved:
                yield f"has a comment on {area}, which cannot be moved down with the totals"


class _Filler:
    """Writes new rows into a worksheet's `xml`, each with the styles and the formulas of the row above.

    `left_out` has the areas of the formulas that could not be filled down.
    """

    def __init__(
        self, table: Table, typed: Collection[int], growth: Growth, styles: "Styles", xml: str
    ) -> None:
        self._table, self._typed, self._growth, self._styles, self._xml = table, typed, growth, styles, xml
        self._last = growth.new.start - 1
        self._rows = {int(row["r"]): row for row in ROW.finditer(xml)}
        self.left_out: dict[Area, None] = {}
        areas = (formula.area for formula in table.grid.formulas.values())
        self._arrays = [area for area in areas if area and area.first != area.last]
        # By the index of each column: its style, and its formula with the row that this is written for.
        self._style = _column_styles(xml, len(table.header))
        calculated, first = table.excel_table.formulas if table.excel_table else {}, table.header_row + 1
        self._formula = {index: FillDown(CellFormula(text), first, "") for index, text in calculated.items()}

    def spliced(self, new: NewRows) -> str:
        if self._last > self._table.header_row:
            self._copy_from(self._last)
        written = []
        for number, values in new.items():
            cells = self._copy_from(number)
            for index, value in enumerate(values):
                cells[index] = self._filled(number, index, value, cells.get(index, ""))
            row = self._rows.get(number)
            tag = re.sub(r' spans="[^"]*"', "", row["tag"]) if row else f'<row r="{number}"'
            written.append(f"{tag}>{''.join(cells[index] for index in sorted(cells))}</row>")
        start = max(row.end() for number, row in self._rows.items() if number < min(new))
        end = max(row.end() for number, row in self._rows.items() if number <= max(new))
        xml = self._xml[:start] + "".join(written) + self._xml[end:]
        return re.sub(
            r'(<dimension ref="\w+:\D+)(\d+)', lambda ref: f"{ref[1]}{max(int(ref[2]), *new)}", xml, count=1
        )

    def _copy_from(self, number: int) -> dict[int, str]:
        """The cells that a row has, by index. Their styles and formulas hold for the rows below."""
        content = self._rows[number]["content"] if number in self._rows else None
        cells = {}
        for cell in CELL.finditer(content or ""):
            index = corner_of(cell["r"]).index or 0
            cells[index] = cell[0]
            style = re.search(r' s="(\d+)"', cell["tag"])
            self._style[index] = int(style[1]) if style else 0
            if formula := self._table.grid.formulas.get((number, index)):
                # This key tells a dynamic array from one that was entered with Ctrl+Shift+Enter.
                keys = "".join(re.findall(r' cm="\d+"', cell["tag"]))
                self._formula[index] = FillDown(formula, number, keys)
        return cells

    def _filled(self, number: int, index: int, value: object, there: str) -> str:
        """One cell of a new row, where the cell `there` may have been prepared."""
        place, is_typed = f"{column_letters(index)}{number}", index in self._typed
        style, fill = self._style.get(index, 0), self._formula.get(index)
        arrays = [area for area in self._arrays if index in area.indices]
        has_formula = fill and fill.row == number and "<f" in there
        is_calculated = has_formula or any(number in area.rows for area in arrays)
        if is_typed and value is not None:
            if is_calculated:
                raise Obstacle(f"{self._table.grid.title} has a formula in {place}, where a setting belongs.")
            style, value = self._fitted(style, index, value)
        elif is_calculated:
            # Its stored value is that of an empty row. Under a result, that shows that none is known yet.
            return there if is_typed else VALUE.sub("", there)
        elif "<v>" in there or "<is>" in there:
            return there
        keys = f'r="{place}" s="{style}"'
        if is_typed:
            return _cell(keys, value)
        if unfilled := [area for area in arrays if self._last in area.rows]:
            self.left_out |= dict.fromkeys(unfilled)
            return _cell(keys, None)
        if not (fill and fill.formula.text):
            return _cell(keys, value)
        kind = f' t="array" ref="{place}"' if fill.formula.area else ""
        text = copied(self._growth.formula_moved(fill.formula.text), number - fill.row)
        return _cell(keys + fill.keys, value, f"<f{kind}>{html.escape(text, quote=False)}</f>")

    def _fitted(self, style: int, index: int, value: object) -> tuple[int, object]:
        """A setting, and a style that shows all of it."""
        if isinstance(value, bool) or not isinstance(value, int | float):
            return style, value
        code = self._styles.code(style)
        if "%" in signs_shown(code) and not self._table.columns[index].is_numeric:
            value = Percentage(value)  # The column has no number yet, so its format is all that tells.
        return self._styles.with_code(style, widened(code, value)), value


def _column_styles(xml: str, count: int) -> dict[int, int]:
    """The styles that were given to whole columns, among the first `count`."""
    styles = dict[int, int]()
    for tag in re.findall(r"<col [^>]*>", xml):
        keys = {key: int(number) for key, number in re.findall(r' (min|max|style)="(\d+)"', tag)}
        styles |= dict.fromkeys(range(keys["min"] - 1, min(keys["max"], count)), keys.get("style", 0))
    return styles


def _cell(keys: str, value: object, formula: str = "") -> str:
    """With a `formula` element, the `value` is shown until the spreadsheet has calculated that."""
    if value is None:
        return f"<c {keys}>{formula}</c>"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"<c {keys}>{formula}<v>{value / (100 if isinstance(value, Percentage) else 1):.15g}</v></c>"
    text = html.escape(stored_text(str(value)), quote=False)
    if formula:
        return f'<c {keys} t="str">{formula}<v>{text}</v></c>'
    return f'<c {keys} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _reads_back(table: Table, content: bytes, new: NewRows, typed: Collection[int]) -> bool:
    """Whether the experiments are as they were, and no format has turned a setting into something else."""
    before = table.grid
    try:
        [after] = worksheets_in(before.path, content, [str(before.worksheet)])
    except InvalidInput:
        return False
    rows = zip(before.rows[: min(new) - 1], after.rows, strict=False)
    cells = (pair for old, now in rows for pair in zip_longest(old, now))
    return all(old == now or isinstance(old, Formula) for old, now in cells) and all(
        _shows(after.rows[number - 1][index], values[index])
        for number, values in new.items()
        for index in typed
        if values[index] is not None
    )


def _shows(cell: Cell, value: object) -> bool:
    if isinstance(cell, float) and isinstance(value, int | float):
        return math.isclose(cell, value)
    return cell == tidy(legible(str(value)))


def widened(code: str, number: float) -> str:
    """The format with enough decimals for `number`, and with a per cent sign if that has one."""
    signs = re.sub(LITERAL, "", code)
    if re.search(r"[dmyhs]", signs, re.IGNORECASE):  # Dates and times have no decimals to add.
        return code
    if isinstance(number, Percentage) and "%" not in signs:
        code = signs = "0%"
    if re.search(r"[0#?]/|[0#?],(?![0#?])", signs):  # fractions, and numbers that are shown in thousands
        return "General"
    is_exact = math.isclose(number, float(f"{number:.{EXACT_DIGITS}g}"), rel_tol=1e-14)
    shown = Decimal(f"{number:.{EXACT_DIGITS if is_exact else PRINTED_DIGITS}g}").normalize().as_tuple()
    is_scientific = any(each[0] in "Ee" for each in re.findall(LITERAL, code))
    places = len(shown.digits) - 1 if is_scientific else -int(shown.exponent)

    def with_places(digits: re.Match[str]) -> str:
        decimals = digits["decimals"] or ""
        if digits["whole"] is None or len(decimals) >= places:
            return digits[0]
        return f"{digits['whole']}.{decimals.ljust(places, '0')}"

    return DIGITS.sub(with_places, code)


class Styles:
    """The `xml` of a workbook's styles. A cell names its style by its position in their list."""

    def __init__(self, xml: str) -> None:
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        self.xml, self._codes = xml, dict(BUILTIN_FORMATS)
        self._styles: list[str] = STYLE.findall(self._listed("cellXfs"))
        for entry in re.findall(r"<numFmt\b.*?>", self._listed("numFmts")):
            keys = dict(re.findall(r'(\w+)="([^"]*)"', entry))
            self._codes[int(keys["numFmtId"])] = html.unescape(keys.get("formatCode", ""))

    def code(self, style: int) -> str:
        """The number format of a style."""
        found = FORMAT_ID.search(self._styles[style]) if self._styles[style:] else None
        return str(self._codes.get(int(found[1]) if found else 0, "General"))

    def with_code(self, style: int, code: str) -> int:
        """A style like `style` that has this number format. It is added if the workbook has none."""
        if code == self.code(style) or not self._styles[style:]:
            return style
        number = next((number for number, known in self._codes.items() if known == code), None)
        if number is None:
            number = max(FIRST_CUSTOM_ID - 1, *map(int, FORMAT_ID.findall(self.xml))) + 1
            self._codes[number] = code
            self._add("numFmts", "numFmt", f'<numFmt numFmtId="{number}" formatCode="{html.escape(code)}"/>')
        others = re.sub(r' (numFmtId|applyNumberFormat)="\w*"', "", self._styles[style]).removeprefix("<xf")
        new = f'<xf numFmtId="{number}" applyNumberFormat="1"{others}'
        if new not in self._styles:
            self._styles.append(new)
            self._add("cellXfs", "xf", new)
        return self._styles.index(new)

    def _listed(self, name: str) -> str:
        found = re.search(_list(name), self.xml)
        return (found and found[1]) or ""

    def _add(self, name: str, item: str, entry: str) -> None:
        """Number formats come first in the file, and it may have no list of them."""
        entries = self._listed(name) + entry
        count = len(re.findall(rf"<{item}\b", entries))
        if found := re.search(_list(name), self.xml):
            start, end = found.span()
        else:
            start = end = self.xml.index(">", self.xml.index("<styleSheet")) + 1
        self.xml = f'{self.xml[:start]}<{name} count="{count}">{entries}</{name}>{self.xml[end:]}'


def _list(name: str) -> str:
    return rf"(?s)<{name}\b[^>]*?(?:/>|>(.*?)</{name}>)"
