"""References to cells in a workbook, as in B2, $B$2:$B$9 and 'May runs'!B:B.

openpyxl's tokenizer loses parts of some formulas and refuses others, so only the references are looked for,
and all else in a formula keeps its text.
"""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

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


def rewritten_keys(elements: str, xml: str, change: Change) -> str:
    """Change the ranges in the attributes of these `elements`."""
    pattern = rf'(<(?:{elements})(?:\s+[\w:]+="[^"]*")*?\s+(?:r|ref|sqref)=")([^"]*)'
    return re.sub(pattern, lambda found: found[1] + rewritten(found[2], change), xml)


def rewritten_text(elements: str, xml: str, change: Change) -> str:
    """Change the references in the text of these `elements`."""

    def changed(found: re.Match[str]) -> str:
        after = rewritten(before := html.unescape(found[2]), change)
        return found[0] if after == before else found[1] + html.escape(after, quote=False)

    return re.sub(rf"(<(?:{elements})(?:\s[^>]*)?(?<!/)>)([^<]+)", changed, xml)
