"""References to cells in a workbook, as in B2, $B$2:$B$9 and 'May runs'!B:B, and how they follow new rows.

openpyxl's tokenizer loses parts of some formulas and refuses others, so only the references are looked for,
and all else in a formula keeps its text.
"""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nextbest.sheets.cells import column_letters

# The last row of a worksheet, counted from 1.
LAST_ROW = 1_048_576
# The last column of a worksheet, counted from 0.
LAST_INDEX = 16_383
# Letters beyond XFD, the last column, are the start of a name.
_COLUMN = r"\$?(?:[A-W][A-Z]{2}|X[A-E][A-Z]|XF[A-D]|[A-Z]{1,2})"
_ROW = r"\$?[1-9][0-9]{0,6}"
_TOKEN = re.compile(
    rf"""
    (?<![\w.$\\])
    (?P<worksheet> '(?:[^']|'')+'! | (?:\[\d+\])?[\w.]+! )?
    (?P<corners> {_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})? | {_COLUMN}:{_COLUMN} | {_ROW}:{_ROW} )
    (?![\w.(!\[])
    | "[^"]*" | '[^']*' | \[(?:'.|[^]'])*\]  # text, a worksheet's name and a table's column hold no reference
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CORNER = re.compile(r"(?:(\$?)([A-Z]+))?(?:(\$?)(\d+))?")

Change = Callable[["Area"], "Area"]

# The elements that hold a formula: in cells, rules, charts, names and tables.
FORMULAS = r"(?:\w+:)?(?:f|formula[12]?|definedName|calculatedColumnFormula|totalsRowFormula)"
# Filters and tables start at the header. Rules for cells do not, and a cell should get only one of a kind.
FILTERS = "table|autoFilter|sortState|sortCondition"
RULES = ("dataValidation", "conditionalFormatting")
# Newer kinds of rule list their cells in an element of this name.
NEWER_RULES = r"\w+:sqref"
# The names under which a filter's range and the range to print are kept.
OWN_NAMES = r'definedName(?=[^>]* name="_xlnm\.(?:_FilterDatabase|Print_Area)")'


@dataclass(frozen=True)
class Corner:
    """Its `index` counts columns from 0, and is None in a whole row. A `$` marks what does not move."""

    index: int | None
    row: int | None
    index_mark: str = ""
    row_mark: str = ""

    def __str__(self) -> str:
        column = "" if self.index is None else self.index_mark + column_letters(self.index)
        return column + ("" if self.row is None else f"{self.row_mark}{self.row}")


@dataclass(frozen=True)
class Area:
    """A cell or a range. Its `prefix` is its worksheet as it was written, if that is named."""

    first: Corner
    last: Corner
    prefix: str = ""

    @property
    def rows(self) -> range:
        return range(self.first.row or 1, (self.last.row or LAST_ROW) + 1)

    @property
    def indices(self) -> range:
        return range(self.first.index or 0, (LAST_INDEX if self.last.index is None else self.last.index) + 1)

    @property
    def worksheet(self) -> str:
        name = self.prefix.removesuffix("!")
        return name[1:-1].replace("''", "'") if name.startswith("'") else name

    def __str__(self) -> str:
        is_cell = self.first == self.last and None not in (self.first.index, self.first.row)
        return self.prefix + (str(self.first) if is_cell else f"{self.first}:{self.last}")


def areas_in(formula: str) -> Iterator[Area]:
    """The references of a formula, or of a list of ranges."""
    return (_area(token) for token in _TOKEN.finditer(formula) if token["corners"])


def rewritten(formula: str, change: Change) -> str:
    """The formula with each reference as `change` gives it."""

    def text(token: re.Match[str]) -> str:
        if not token["corners"]:
            return token[0]
        changed = change(area := _area(token))
        return token[0] if changed == area else str(changed)

    return _TOKEN.sub(text, formula)


def copied(formula: str, down: int, across: int = 0) -> str:
    """The formula as a spreadsheet copies it to a cell that lies so many rows `down` and columns `across`."""

    def moved(corner: Corner) -> Corner:
        index = corner.index if corner.index is None or corner.index_mark else corner.index + across
        row = corner.row if corner.row is None or corner.row_mark else corner.row + down
        return Corner(index, row, corner.index_mark, corner.row_mark)

    return rewritten(formula, lambda area: replace(area, first=moved(area.first), last=moved(area.last)))


def corner_of(text: str) -> Corner:
    """The cell, the column or the row that `text` names."""
    parts = _CORNER.fullmatch(text.upper())
    if not parts:
        raise ValueError(f"{text!r} is not the name of a cell")
    index_mark, letters, row_mark, row = parts.groups("")
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return Corner(number - 1 if letters else None, int(row) if row else None, index_mark, row_mark)


def _area(token: re.Match[str]) -> Area:
    corners = [corner_of(text) for text in token["corners"].split(":")]
    return Area(corners[0], corners[-1], token["worksheet"] or "")


@dataclass(frozen=True)
class Growth:
    """The `new` rows of a `worksheet`, under the `header` row and in the columns of these `indices`.

    `prepared` is the last row that was meant for data. The rows from `first_moved` on go down by `shift`.
    """

    worksheet: str
    header: int
    indices: Sequence[int]
    new: range
    prepared: int
    first_moved: int
    shift: int

    def moved(self, area: Area) -> Area:
        """Where the cells of `area` are once the totals have made room."""

        def down(corner: Corner) -> Corner:
            if corner.row is None or corner.row < self.first_moved:
                return corner
            return replace(corner, row=min(corner.row + self.shift, LAST_ROW))

        return replace(area, first=down(area.first), last=down(area.last))

    def grown(self, area: Area) -> Area:
        """The area with all the new rows, if it reached the last of the old ones and stops short."""
        stops_short = self.new.start - 1 <= area.rows.stop - 1 < self.new[-1]
        if stops_short and area.rows.start <= self.prepared and _overlap(area.indices, self.indices):
            return replace(area, last=replace(area.last, row=self.new[-1]))
        return area

    def with_references_moved(self, xml: str, *, is_own: bool) -> str:
        """Any part of the workbook. In the worksheet's `own` parts, a reference need not name it."""
        if is_own:
            xml = _in_keys(r"[\w:]+", xml, self.moved)
            xml = _in_text(NEWER_RULES, xml, self.moved)
            xml = re.sub(r'(<row (?:[^>]*? )?r=")(\d+)', self._row_moved, xml)
        return _in_text(FORMULAS, xml, self._here(self.moved, is_own=is_own))

    def formula_moved(self, formula: str) -> str:
        """A formula of the worksheet."""
        return rewritten(formula, self._here(self.moved, is_own=True))

    def with_ranges_grown(self, xml: str) -> str:
        """The worksheet, or its table."""
        xml = _in_keys(FILTERS, xml, self.grown)
        for name in RULES:
            lists = re.findall(rf'<{name}\b[^>]*? sqref="([^"]*)"', xml)
            xml = _in_keys(name, xml, partial(self._rule_grown, [*areas_in(" ".join(lists))]))
        xml = _in_text(NEWER_RULES, xml, partial(self._rule_grown, []))
        return _in_text("formula", xml, self._here(self._column_grown, is_own=True))

    def with_totals_grown(self, row: str) -> str:
        """A row of totals, without its stored values, so that a spreadsheet calculates them."""
        row = re.sub(r"(<f\b[^>]*/>|</f>)<v>[^<]*</v>", r"\1", row)
        return _in_text("f", row, self._here(self._column_grown, is_own=True))

    def with_names_grown(self, workbook: str) -> str:
        return _in_text(OWN_NAMES, workbook, self._here(self.grown, is_own=False))

    def _row_moved(self, row: re.Match[str]) -> str:
        return f"{row[1]}{int(row[2]) + self.shift * (int(row[2]) >= self.first_moved)}"

    def _rule_grown(self, others: Sequence[Area], area: Area) -> Area:
        below = range(area.rows.stop, self.new.stop)
        is_taken = any(each.rows.start in below and _overlap(area.indices, each.indices) for each in others)
        return area if is_taken or area.rows.stop <= self.header + 1 else self.grown(area)

    def _column_grown(self, area: Area) -> Area:
        """In a formula, a reference to a single row means that row, and not all the data."""
        return self.grown(area) if len(area.rows) > 1 else area

    def _here(self, change: Change, *, is_own: bool) -> Change:
        names = [self.worksheet.casefold(), *[""] * is_own]
        return lambda area: change(area) if area.worksheet.casefold() in names else area


def _overlap(area: range, indices: Sequence[int]) -> bool:
    return any(index in area for index in indices)


def _in_keys(elements: str, xml: str, change: Change) -> str:
    """Change the ranges in the attributes of these `elements`."""
    pattern = rf'(<(?:{elements})(?:\s+[\w:]+="[^"]*")*?\s+(?:r|ref|sqref)=")([^"]*)'
    return re.sub(pattern, lambda found: found[1] + rewritten(found[2], change), xml)


def _in_text(elements: str, xml: str, change: Change) -> str:
    """Change the references in the text of these `elements`."""

    def changed(found: re.Match[str]) -> str:
        after = rewritten(before := html.unescape(found[2]), change)
        return found[0] if after == before else found[1] + html.escape(after, quote=False)

    return re.sub(rf"(<(?:{elements})(?:\s[^>]*)?(?<!/)>)([^<]+)", changed, xml)
