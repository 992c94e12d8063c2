"""From one cell to a setting or a result, or to what is wrong with it."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from nextbest.errors import did_you_mean
from nextbest.sheets.cells import CANCELLED, FAILED, Cell, as_text, fold, readings, tidy, unescape
from nextbest.sheets.tables import Column
from nextbest.space import Categorical, Integer, Ordinal, Parameter, Real

# A setting beyond its range by more than this share of the range is more likely a slip than a choice.
MARGIN = 0.25


class BadCell(Exception):
    """What is wrong with a cell and how to mend it, as the rest of a sentence about its value."""


def _number(column: Column, cell: Cell, advice: str) -> float:
    if (number := column.number(cell)) is not None:
        return number
    if found := readings(cell, column.name):
        either = " or ".join(map(as_text, found.values()))
        raise BadCell(f'may be {either}. Say which with decimal = "." or decimal = "," in the study file.')
    raise BadCell(f"is not a number. {advice}")


def result_reader(column: Column) -> Callable[[Cell], Any]:
    def read(cell: Cell) -> float | str:
        if (word := fold(cell).rstrip(".")) in (FAILED, CANCELLED) or cell == "":
            return word
        if str(cell).startswith(("<", ">", "≤", "≥", "~")):
            return _number(column, cell, "Write your best estimate of it.")
        if str(cell).startswith("="):
            return _number(column, cell, "Save the sheet from a spreadsheet, which calculates formulas.")
        return _number(column, cell, "Leave it blank if pending, or write 'failed'.")

    return read


def setting_reader(column: Column, parameter: Parameter, keep_outside: bool) -> Callable[[Cell], Any]:
    @cache
    def read(cell: Cell) -> Any:
        if cell == "":
            raise BadCell("is blank. Fill in the setting that was used, or delete the row.")
        if isinstance(parameter, Categorical | Ordinal):
            return _choice(column, cell, parameter.options)
        number = _number(column, cell, "Write the number alone.")
        if parameter.log and number <= 0:
            raise BadCell("is not above 0, as a log scale needs. Correct it, or drop `log`.")
        if isinstance(parameter, Integer) and not number.is_integer():
            raise BadCell("is not a whole number. Correct it, or drop `integer`.")
        if excess(number, parameter) > MARGIN and not keep_outside:
            shifts = (number / 10**power for power in (1, -1, 2, -2, 3, -3))
            likely = next((f"Did you mean {n:g}? " for n in shifts if excess(n, parameter) <= 0), "")
            raise BadCell(
                f"is far outside {parameter.low:g} to {parameter.high:g}. "
                f"{likely}If it is right, widen the range or set keep_outside = true."
            )
        return int(number) if isinstance(parameter, Integer) else number

    return read


def excess(number: float, parameter: Real | Integer) -> float:
    """How far a number lies outside the range, as a share of the range."""
    number, low, high = map(math.log if parameter.log else float, (number, parameter.low, parameter.high))
    return max(low - number, number - high) / (high - low)


def _choice(column: Column, cell: Cell, options: Sequence[Any]) -> Any:
    """The option spelt as the cell is; failing that, the one that differs only in case or in form."""
    text, folded, number = as_text(cell), fold(cell), column.number(cell)
    tests: list[Callable[[Any], bool]] = [
        lambda option: tidy(as_text(option)) == unescape(text),
        lambda option: tidy(as_text(option)) == text,
        lambda option: number is not None and readings(as_text(option)).get(".") == number,
        lambda option: fold(option) == folded,
    ]
    for test in tests:
        if len(matches := list(filter(test, options))) == 1:
            return matches[0]
    longer = [option for option in options if fold(option).startswith(folded)]
    hint = f"Did you mean {longer[0]!r}?" if len(longer) == 1 else did_you_mean(text, options)
    raise BadCell(f"is not one of the choices. {hint} If it is new, add it to them.")
