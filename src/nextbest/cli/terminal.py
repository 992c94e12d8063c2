"""Printing words, tables and data. Users' text is never read as markup or as control codes."""

import sys
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nextbest.history.trials import json_text
from nextbest.support.formatting import format_value, legible

# The width of a file or a pipe, in which lines need no wrapping.
UNLIMITED = 100_000


def _plain(text: str, style: str = "") -> Text:
    return Text(legible(text).replace("\r", r"\r"), style)


def say(message: str, style: str = "") -> None:
    """A message, on standard error."""
    console = Console(stderr=True)
    with console.capture() as captured:
        console.print(_plain(message, style), soft_wrap=True)
    # A live progress bar stays below what goes through sys.stderr, which a console would bypass.
    sys.stderr.write(captured.get())


def show(text: str = "", style: str = "") -> None:
    """Part of the answer, on standard output."""
    console = Console()
    console.print(_plain(text, style), soft_wrap=not console.is_terminal)


def emit(data: Mapping[str, object]) -> None:
    """One line of JSON, on standard output."""
    print(json_text(data), flush=True)


def emit_csv(text: str) -> None:
    """CSV on standard output. On a terminal, a carriage return would hide what stands before it."""
    sys.stdout.write(_plain(text).plain if sys.stdout.isatty() else text)


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A table on standard output, turned on its side if only that way fits. No value is cut short."""
    console = Console()
    if not console.is_terminal:
        console.width = UNLIMITED
    cells = [list(header), *([format_value(value) for value in row] for row in rows)]
    upright, sideways = _table(cells), _table(list(zip(*cells, strict=True)))

    def width(table: Table) -> int:
        return console.measure(table, options=console.options.update_width(UNLIMITED)).maximum

    console.print(sideways if width(upright) > max(console.width, width(sideways)) else upright)


def _table(cells: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in cells[0]:
        table.add_column(_plain(name), overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(_plain, row))
    return table
