"""A CSV file or a workbook as rows of cells, before anything is known of their meaning."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from nextbest.sheets.cells import Cell, name_key
from nextbest.sheets.references import Area
from nextbest.support.errors import InvalidInput
from nextbest.support.files import refuse_address

# The largest file that is read. A study of 100,000 rows by 50 columns fits.
MAX_BYTES = 64 * 2**20
# The header is looked for below at most this many rows of titles and export details.
HEADER_DEPTH = 200

# A row, counted from 1, and the index of a column, counted from 0.
Place = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """How to read a sheet, where the file itself leaves doubt. A list of worksheets is pooled."""

    worksheet: str | Sequence[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    @property
    def worksheets(self) -> list[str]:
        """The worksheets that are named, each once."""
        return [self.worksheet] if isinstance(self.worksheet, str) else [*dict.fromkeys(self.worksheet or ())]


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    encoding: str = "utf-8"
    delimiter: str = ","
    line_end: str = "\n"
    quote_all: bool = False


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


@dataclass
class Grid:
    """The cells of a CSV file in its `dialect`, or of one `worksheet`. `content` is the file as read."""

    path: Path
    content: bytes
    rows: list[list[Cell]] = field(default_factory=list)

    dialect: Dialect | None = None
    # The texts that rest on a guessed encoding.
    guessed: Collection[str] = ()

    worksheet: str | None = None
    # The file within the workbook that holds the worksheet.
    part: str = ""
    formulas: dict[Place, CellFormula] = field(default_factory=dict)
    tables: Sequence[ExcelTable] = ()
    merged: list[Area] = field(default_factory=list)
    # The cells that repeat the one above, because they are merged with it.
    repeated: set[Place] = field(default_factory=set)
    struck_out: set[Place] = field(default_factory=set)
    hidden_rows: set[int] = field(default_factory=set)

    @property
    def title(self) -> str:
        """The file, for messages. Older encodings cannot be told apart for certain, so they are named."""
        if self.dialect is None:
            return f"{self.path}, worksheet {self.worksheet!r}"
        if self.dialect.encoding.lower().startswith(("utf", "ascii")):
            return str(self.path)
        return f"{self.path} (read with encoding = {self.dialect.encoding!r})"


def read_bytes(path: Path) -> bytes:
    refuse_address(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InvalidInput(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Keep only what is needed.")
    if not content.strip():
        raise InvalidInput(f"{path} is empty.")
    return content


def find_header(rows: Sequence[Sequence[Cell]], names: Sequence[str]) -> tuple[int, int]:
    """The index of the row with most of `names` (then with most cells filled), and how many it has."""
    keys = {name_key(name) for name in names}
    scores = [
        (len(keys & {name_key(cell) for cell in row}), sum(cell != "" for cell in row))
        for row in rows[:HEADER_DEPTH]
    ] or [(0, 0)]
    return scores.index(max(scores)), max(scores)[0]
