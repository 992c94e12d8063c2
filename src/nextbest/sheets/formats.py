"""A workbook's number formats, and new ones where those would hide digits of a setting."""

import html
import math
import re
from decimal import Decimal
from functools import lru_cache

from nextbest.sheets.cells import Percentage

# What a format shows as it stands: quoted text, a colour or a condition, padding, and an exponent.
LITERAL = r'"[^"]*"|\[[^]]*\]|[\\_*].|[Ee][+-][0#]+'
DIGITS = re.compile(rf"{LITERAL}|(?P<whole>[0#?][0#?,]*|(?=\.[0#?]))(?:\.(?P<decimals>[0#?]*))?")
STYLE = re.compile(r"(?s)<xf\b[^>]*?(?:/>|>.*?</xf>)")
FORMAT_ID = re.compile(r' numFmtId="(\d+)"')
# Lower numbers are those of the built-in formats.
FIRST_CUSTOM_ID = 164
# A setting with more digits than this is on no step. It is shown with as many as the commands print.
EXACT_DIGITS, PRINTED_DIGITS = 10, 6


@lru_cache
def shows_percent(code: str) -> bool:
    """Whether a format shows 0.85 as 85%."""
    return "%" in code and "%" in re.sub(LITERAL, "", code)


@lru_cache
def limit_shown(code: str) -> str:
    """The sign that a format puts before every number, as "<"0.00 does to mark a limit of detection."""
    sign = re.match(r'["\\]?([<>≤≥])', code)
    return sign[1] if sign else ""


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
