"""Data on standard output, for other programs to read."""

import sys
from collections.abc import Mapping

from nextbest.cli.terminal import plain
from nextbest.front.records import json_text
from nextbest.sheets.writing import Rows, csv_text


def emit(data: Mapping[str, object]) -> None:
    """One line of JSON, on standard output."""
    print(json_text(data), flush=True)


def emit_csv(rows: Rows) -> None:
    """CSV on standard output. On a terminal, a carriage return would hide what stands before it."""
    text = csv_text(rows)
    sys.stdout.write(plain(text).plain if sys.stdout.isatty() else text)
