"""The spelling of one cell: numbers as people write them, and text that a spreadsheet must not run."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from nextbest.support.formatting import legible

# Text, or a number that a workbook stores as one. A blank cell is "".
Cell = str | float

FAILED = "failed"
CANCELLED = "cancelled"

# Not all of NFKC, which would turn 10² into 102.
_PLAIN_SIGNS = str.maketrans("−–’．，＋－％（）µ", "--'.,+-%()μ")
# Soft hyphens, spaces of no width and marks of direction, which come unseen with pasted text.
_UNSEEN = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_SAME_DIGIT = str.maketrans("23456789", "11111111")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


class Percentage(float):
    """A number that is shown with a per cent sign: 85 for 85%."""


class Formula(str):
    """The formula of a workbook's cell that has no value yet."""


def is_percentage(cell: Cell) -> bool:
    return isinstance(cell, Percentage) or (isinstance(cell, str) and cell.endswith(("%", "％")))


def tidy(text: str) -> str:
    """`text` with one spelling for each accent, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", text)).split())


def fold(cell: object) -> str:
    """What is left of a name when letter case, letter width and spaces do not count."""
    return "".join(unicodedata.normalize("NFKC", unescape(legible(as_text(cell)))).casefold().split())


def name_key(name: object) -> str:
    return fold(name).replace("_", "")


def positions(name: object, names: Sequence[str]) -> list[int]:
    """Where `name` is among `names`. Failing an exact match, case, spaces and underscores do not count."""
    text, key = tidy(as_text(name)), name_key(name)
    exact = [position for position, each in enumerate(names) if each == text]
    return exact or [position for position, each in enumerate(names) if name_key(each) == key]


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
    text = cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)
    return _spelt(text.removesuffix(_unit(column_name)).removesuffix("%").rstrip())


@lru_cache
def _unit(column_name: str) -> str:
    unit = re.search(r"[/(\[ _]\s*([^\d\s/(\[_][^\s(\[_]*?)[)\]]?$", column_name.translate(_PLAIN_SIGNS))
    return unit[1] if unit else ""


@lru_cache(maxsize=2**17)
def _spelt(text: str) -> dict[str, float]:
    numbers = {}
    for decimal, group in (".,", ",."):
        if _NUMBER[decimal].fullmatch(text):
            digits = text.replace(group, "").replace(" ", "").replace("'", "")
            if math.isfinite(number := float(digits.replace(",", "."))):
                numbers[decimal] = number
    return numbers


def decimal_marks(cells: Iterable[Cell], column_name: str = "") -> set[str]:
    """The marks of the cells that can be read with only one."""
    # A digit matters only if it is 0, so a long column has few patterns.
    texts = "\n".join([cell for cell in cells if isinstance(cell, str)])
    patterns, name = set(texts.translate(_SAME_DIGIT).split("\n")), column_name.translate(_SAME_DIGIT)
    return {mark for each in patterns if len(found := readings(each, name)) == 1 for mark in found}
