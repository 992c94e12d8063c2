"""Values, estimates and counts for people to read."""

import math
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import singledispatch

import numpy as np

# The most entries of an array that a cell shows.
ENTRIES_SHOWN = 4
# Control codes that a terminal would act on, and characters that XML or UTF-8 cannot hold.
# Tabs and line ends are allowed.
ILLEGIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    r"""`text` with each control code written out, as in \x1b."""
    return ILLEGIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def format_argument(argument: object) -> str:
    """An argument of a command as it must be typed. To cmd.exe, a single quotation mark is a letter."""
    text = str(argument)
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:/\\-]+", text) else '"' + text.replace('"', '\\"') + '"'


@singledispatch
def format_value(value: object) -> str:
    """A value for people to read. CSV and JSON have every digit."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


def format_cell(value: object) -> str:
    """A value in a page's table, where None is a choice, NaN is missing, and an array is cut short."""
    if isinstance(value, np.ndarray):
        entries = ", ".join(map(format_cell, value.ravel()[:ENTRIES_SHOWN].tolist()))
        return f"[{entries}{', …' if value.size > ENTRIES_SHOWN else ''}]"
    if isinstance(value, float) and math.isnan(value):
        return "–"
    return "None" if value is None else format_value(value)


def format_setting(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {format_cell(value)}" for name, value in values.items())


def format_estimate(mean: float, low: float, high: float) -> str:
    """As in "71 (55 to 86)", with as many digits as the width of the range deserves."""
    if not 1e-5 * abs(mean) < high - low < math.inf:  # no range at all, to the digits that are shown
        return format_value(mean)
    places = 1 - math.floor(math.log10(high - low))
    if places < 7 and max(abs(low), abs(high)) < 1e15:
        digits = f".{max(places, 0)}f"
    else:
        digits = f".{max(places + 1 + math.floor(math.log10(max(abs(low), abs(high)))), 3)}g"
    return f"{mean:z{digits}} ({low:z{digits}} to {high:z{digits}})"


def format_roughly(value: object) -> str:
    """As `format_cell`, with a number rounded to three digits."""
    return format_cell(float(f"{value:.3g}") if isinstance(value, float) else value)


def format_chance(chance: float) -> str:
    """As in "48%". No estimate is certain, so none is rounded to 0% or 100%."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def format_list(words: Sequence[str], most: int = 6) -> str:
    """As in "a, b and c", or "a, b, c, d, e and 20 more"."""
    listed = words if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    *first, last = listed or [""]
    return f"{', '.join(first)} and {last}" if first else last


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
