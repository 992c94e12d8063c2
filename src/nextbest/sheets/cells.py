"""The spelling of one cell: numbers as people write them, and text that a spreadsheet must not run."""

import math
import re
import unicodedata
from collections.abc import Iterable

from nextbest.spelling import legible

# Text, or a number that a workbook stores as one. A blank cell is "".
Cell = str | float

FAILED = "failed"
CANCELLED = "cancelled"

# Not all of NFKC, which would turn 10² into 102.
_PLAIN_SIGNS = str.maketrans("−–’．，＋－％（）µ", "--'.,+-%()μ")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


def tidy(text: str) -> str:
    """`text` with one spelling for each accent, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(cell: object) -> str:
    """What is left of a name when letter case, letter width and spaces do not count."""
    return "".join(unicodedata.normalize("NFKC", unescape(legible(as_text(cell)))).casefold().split())


def as_text(cell: object) -> str:
    return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else str(cell)


def escape(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def readings(cell: Cell, column_name: str = "") -> dict[str, float]:
    """The number that `cell` spells under each decimal mark that fits it: 1,234 has two, and a word none.

    A per cent sign may follow the number, and so may the unit that ends the column's name.
    """
    if isinstance(cell, float):
        return dict.fromkeys(_NUMBER, cell)
    text = cell.translate(_PLAIN_SIGNS)
    unit = re.search(r"[/(\[ _]\s*([^\d\s/(\[_][^\s(\[_]*?)[)\]]?$", column_name.translate(_PLAIN_SIGNS))
    text = text.removesuffix(unit[1] if unit else "").removesuffix("%").rstrip()
    numbers = {
        decimal: float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(decimal, "."))
        for decimal, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }
    return {decimal: number for decimal, number in numbers.items() if math.isfinite(number)}


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The mark that all the telling cells use, if there are any and they agree."""
    marks = {mark for cell in cells if len(found := readings(cell)) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None
