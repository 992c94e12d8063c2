"""Reading the grid of a CSV file, whatever its encoding and delimiter."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nextbest.sheets.cells import Cell, readings, tidy
from nextbest.sheets.grids import HEADER_DEPTH, Dialect, Grid, find_header
from nextbest.support.errors import InvalidInput

DELIMITERS = ",;\t|"
# The detector names these for a few signs such as ° and µ, in what is nearly always Windows-1252.
UNLIKELY_ENCODINGS = [
    *(f"iso-8859-{part}" for part in (1, 2, 3, 4, 5, 10, 13, 15, 16)),
    *(f"ibm{page}" for page in (852, 855, 865, 866)),
    *("big5", "johab", "koi8-r", "mac-cyrillic", "maccentraleurope", "viscii"),
]


def _encoding(content: bytes) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8"], exclude_encodings=UNLIKELY_ENCODINGS)
    return str(text.original_encoding)


def _delimiter(text: str, names: Sequence[str]) -> str:
    """The one that gives a header with most of `names`; then the one that splits most rows alike."""
    lines = list(islice(io.StringIO(text, newline=""), HEADER_DEPTH))

    def fit(delimiter: str) -> tuple[int, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if row[1:])
        return find_header(rows, names)[1], max(widths.values(), default=0)

    return max((each for each in DELIMITERS if each == "," or any(each in line for line in lines)), key=fit)


def csv_grid(path: Path, content: bytes, names: Sequence[str], named_encoding: str | None) -> Grid:
    encoding = named_encoding or _encoding(content)
    remedy = "Save it as 'CSV UTF-8', or name its `encoding`. A workbook must be named .xlsx."
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InvalidInput(f"{path} is not text in {encoding}: {error}. {remedy}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"{path} is not text in {encoding}: line {line} has a zero byte. {remedy}")
    line_end = re.search(r"\r\n|\n|\r", text)
    dialect = Dialect(
        encoding=encoding,
        delimiter=_delimiter(text, names),
        line_end=line_end[0] if line_end else "\n",
        quote_all=text.startswith('"') and text.rstrip().endswith('"'),
    )
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    rows: list[list[Cell]] = []
    try:
        for row in reader:
            if reader.line_num > len(rows) + 1 and _has_swallowed_rows(row, dialect.delimiter):
                raise csv.Error("one of its cells holds whole rows")
            rows.append([tidy(cell) for cell in row])
    except csv.Error as error:
        raise InvalidInput(
            f"{path}: row {len(rows) + 1} is not valid CSV ({error}). Look for a stray quotation mark in it."
        ) from error
    cells = () if named_encoding or encoding.startswith("utf") else re.split(f'[{DELIMITERS}"\r\n]', text)
    guessed = dict.fromkeys(each for each in cells if not each.isascii())
    return Grid(path, content, rows, dialect, guessed)


def _has_swallowed_rows(row: Sequence[str], delimiter: str) -> bool:
    """Two lone quotation marks, as for "ditto", make one cell of all that lies between them."""
    lines = (line.split(delimiter) for cell in row for line in cell.splitlines()[1:])
    return any(len(line) == len(row) > 2 and any(map(readings, line)) for line in lines)
