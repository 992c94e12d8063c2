"""Cells and columns: numbers as people write them, and text that a spreadsheet must not run.

A cell is read as a number only in the way that the rest of its column supports.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from statistics import median

import numpy as np

from nextbest.support.formatting import legible

# Text, or a number that a workbook stores as one. A blank cell is "".
Cell = str | float

FAILED = "failed"
CANCELLED = "cancelled"
# These say that there is no result yet. In a list of candidates, only the second is an experiment.
PENDING, RUNNING = WAITING = "pending", "running"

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

# A percentage this many times the largest plain number of its column is nearer to being 100 times too large.
SCALE_GAP = 20


class Percentage(float):
    """A number that is shown with a per cent sign: 85 for 85%."""


class Formula(str):
    """The formula of a workbook's cell that has no value yet."""


def is_percentage(cell: Cell) -> bool:
    return isinstance(cell, Percentage) or (isinstance(cell, str) and cell.endswith(("%", "％")))


def tidy(text: str) -> str:
    """`text` with one spelling for each accent, and no stray spaces."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", _UNSEEN.sub("", text))).split())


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
    """The number that `cell` means under each decimal mark that fits it: 1,234 has two, and a word none.

    A per cent sign may follow the number, and so may the unit that ends the column's name.
    """
    if isinstance(cell, float):
        return dict.fromkeys(_NUMBER, cell)
    text = cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)
    text = text.removesuffix(_unit(column_name)).removesuffix("%").rstrip()
    numbers = {}
    for decimal, group in (".,", ",."):
        if _NUMBER[decimal].fullmatch(text):
            digits = text.replace(group, "").replace(" ", "").replace("'", "")
            if math.isfinite(number := float(digits.replace(",", "."))):
                numbers[decimal] = number
    return numbers


@lru_cache
def _unit(column_name: str) -> str:
    unit = re.search(r"[/(\[ _]\s*([^\d\s/(\[_][^\s(\[_]*?)[)\]]?$", column_name.translate(_PLAIN_SIGNS))
    return unit[1] if unit else ""


def decimal_marks(cells: Iterable[Cell], column_name: str = "") -> set[str]:
    """The marks of the cells that can be read with only one."""
    # A digit matters only if it is 0, so a long column has few patterns.
    texts = "\n".join([cell for cell in cells if isinstance(cell, str)])
    patterns, name = set(texts.translate(_SAME_DIGIT).split("\n")), column_name.translate(_SAME_DIGIT)
    return {mark for each in patterns if len(found := readings(each, name)) == 1 for mark in found}


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


@dataclass(frozen=True, eq=False)
class Column:
    """The `cells` of the data rows under one name. `index` counts from 0.

    `usual_decimal` is the mark of the rest of the sheet, and `stated_decimal` the one that the user names.
    """

    name: str
    index: int
    cells: list[Cell]
    usual_decimal: str | None
    stated_decimal: str | None = None

    @property
    def letters(self) -> str:
        """The column's name in a spreadsheet: A to Z, then AA."""
        return column_letters(self.index)

    def number(self, cell: Cell) -> float | None:
        """The number in a cell, unless it holds none or there is a `doubt`."""
        numbers = self._numbers_in(cell)
        return numbers[0] if len(numbers) == 1 and not (self._mixes_scales and self.doubt(cell)) else None

    def value(self, cell: Cell) -> float | str:
        """What tells a cell from the others, however it is spelt."""
        number = self.number(cell)
        return fold(cell) if number is None else number

    def doubt(self, cell: Cell) -> str | None:
        """Why what looks like a number cannot be trusted, and the remedy, as the rest of a sentence."""
        if isinstance(cell, Formula):
            return (
                "was never calculated. Open the file in a spreadsheet, which calculates formulas "
                "(in LibreOffice, press Ctrl+Shift+F9), and save it."
            )
        numbers = self._numbers_in(cell)
        if len(numbers) > 1:
            return (
                f"may be {' or '.join(map(as_text, numbers))}. Add a 0 after its decimals, or drop its "
                "thousands separator. If all such cells are alike, set `decimal` (or --decimal for `init`)."
            )
        if any(numbers) and self._mixes_scales and is_percentage(cell) != self.is_in_percent:
            kind = "has no per cent sign" if self.is_in_percent else "is a percentage"
            return f"{kind}, unlike its column, and may be out by a factor of 100. Write them all alike."
        return None

    @cached_property
    def numbers(self) -> list[float | None]:
        return [self.number(cell) for cell in self.cells]

    @cached_property
    def words(self) -> set[str]:
        """The folded texts of its other cells."""
        return set(map(fold, {cell for cell, n in zip(self.cells, self.numbers, strict=True) if n is None}))

    @cached_property
    def array(self) -> np.ndarray:
        """(rows,) its numbers, and NaN for other cells."""
        return np.array(self.numbers, dtype=float)

    @cached_property
    def filled(self) -> np.ndarray:
        """(rows,) bool: the cells that are not blank."""
        return np.array([cell != "" for cell in self.cells], dtype=bool)

    @cached_property
    def levels(self) -> set[float | str]:
        """Its distinct values: the numbers if it `is_numeric`, and otherwise the texts."""
        if self.is_numeric:
            return {number for number in self.numbers if number is not None}
        return {fold(cell) for cell in self._tally}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of the cells that are not blank hold numbers, or will once they are calculated."""
        tally = self._tally
        numbers = (n for cell, n in tally.items() if isinstance(cell, Formula) or self._numbers_in(cell))
        return 2 * sum(numbers) > tally.total() - sum(tally[each] + tally[each.upper()] for each in WAITING)

    @cached_property
    def is_in_percent(self) -> bool:
        """Whether most of its numbers have a per cent sign."""
        signed = self._sizes(percent=True)
        return bool(signed) and len(signed) > len(self._sizes(percent=False))

    @cached_property
    def _mixes_scales(self) -> bool:
        """Whether the numbers without a per cent sign may be on another scale: 85% fits 70, but not 0.7."""
        signed = self._sizes(percent=True)
        plain = signed and self._sizes(percent=False)
        return bool(plain) and (median(plain) <= 1 or max(signed) > SCALE_GAP * max(plain))

    def _sizes(self, *, percent: bool) -> list[float]:
        """The sizes of the numbers with a per cent sign, or of those without. Zero is on every scale."""
        cells = [cell for cell in self.cells if is_percentage(cell) == percent]
        return [abs(number) for cell in cells for number in self._numbers_in(cell)[:1] if number]

    @cached_property
    def _tally(self) -> Counter[Cell]:
        return Counter(cell for cell in self.cells if cell != "")

    @cached_property
    def _numbers_in(self) -> Callable[[Cell], list[float]]:
        return cache(self._meanings)

    def _meanings(self, cell: Cell) -> list[float]:
        """What the cell may mean. 1.125 is 1125 only where thousands are known to be set apart like that."""
        found = readings(cell, self.name)
        numbers = sorted(set(found.values()), key=abs) if len(found) > 1 else [*found.values()]
        if len(numbers) > 1 and (mark := self._decimal) and (found[mark] == numbers[0] or self._has_groups):
            return [found[mark]]
        return numbers

    @cached_property
    def _decimal(self) -> str | None:
        """The mark that the user names, or the only one of the column, or else that of the sheet."""
        if self.stated_decimal:
            return self.stated_decimal
        marks = decimal_marks(self.cells, self.name)
        if not marks:
            return self.usual_decimal
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _has_groups(self) -> bool:
        """Whether the user has said how to read 1,234, or a cell such as 1,234.5 shows it."""
        numbers = (str(cell) for cell in self._tally if readings(cell, self.name))
        return bool(self.stated_decimal) or any(re.search(r"[.,]\d{3}[.,]", text) for text in numbers)


def words_of(column: Column) -> str:
    """Its name as words in lower case, with one space between them."""
    return " ".join(re.findall(r"[^\W_]+|#", column.name.casefold()))
