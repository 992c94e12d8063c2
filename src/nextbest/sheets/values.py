"""From one cell to a setting or a result, or to what is wrong with it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from nextbest.history.kinds import PASS_FAIL, Binary, Censored, Kind, misfit, reading_in
from nextbest.sheets.cells import (
    CANCELLED,
    FAILED,
    WAITING,
    Cell,
    Column,
    Percentage,
    as_text,
    column_letters,
    fold,
    readings,
    tidy,
    unescape,
)
from nextbest.sheets.tables import Table
from nextbest.space import Parameter
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import count, format_list

# A setting beyond its range by more than this share of the range is more likely a slip than a choice.
MARGIN = 0.25
# A message has at most this many lines for each column.
FAULTS_SHOWN = 10
# More cells than this with the same fault share a line, which names this many.
CELLS_SHOWN = 3
# How programs write a descriptor that they could not compute.
UNKNOWN = ("", "nan", "na", "n/a")
# How people write a result that lies below a limit of detection.
UNDETECTED = ("trace", "traces", "nd", "n/d", "notdetected", "bdl", "bql", "blq", "lod", "loq")
# How they write that there is no result, without saying why.
ABSENT = ("na", "n/a", "nan", "none", "null", "-", "--", "–", "—", "?", "notrun", "tbd")
BLANK = "is blank. Fill in the setting that was used, or delete the row."
READING = (float, Censored)

# Gives what a cell means, or raises BadCell.
Reader = Callable[[Cell], Any]


class BadCell(Exception):
    """What is wrong with a cell and how to mend it, as the rest of a sentence about its value."""


class Fault(NamedTuple):
    """Where a cell is, what it holds, and `why` that cannot be used."""

    row: int
    column: Column
    cell: Cell
    why: str


class UnusableCells(InvalidInput):
    """The error for all the bad cells of a table: a `heading` that counts them, and their `listing`."""

    def __init__(self, heading: str, listing: str) -> None:
        super().__init__(heading, listing)
        self.heading, self.listing = heading, listing

    def __str__(self) -> str:
        return f"{self.heading} Nothing was written.\n{self.listing}"


def read_column(table: Table, column: Column, read: Reader) -> list[Any]:
    """What each cell means, or its `Fault`."""
    read = lru_cache(maxsize=None, typed=True)(read)
    values = []
    for row, cell in zip(table.row_numbers, column.cells, strict=True):
        try:
            values.append(read(cell))
        except BadCell as error:
            values.append(Fault(row, column, cell, str(error)))
    return values


def refuse_cells(table: Table, values: Iterable[Any]) -> None:
    """Raise one error for the faults among `values`, if any. Many of a kind in a column share a line."""
    if not (faults := [each for each in values if isinstance(each, Fault)]):
        return
    sizes = Counter((fault.column, fault.why) for fault in faults)
    groups: dict[tuple[Column, str, int], list[Fault]] = {}
    for fault in faults:
        is_common = sizes[fault.column, fault.why] > CELLS_SHOWN
        groups.setdefault((fault.column, fault.why, 0 if is_common else fault.row), []).append(fault)
    listed, seen = [], Counter[Column]()
    for (column, why, _), alike in groups.items():
        seen[column] += 1
        if seen[column] <= FAULTS_SHOWN:
            places = format_list([f"{column.letters}{each.row}" for each in alike], CELLS_SHOWN + 1)
            cells = format_list([*dict.fromkeys(_quoted(each.cell) for each in alike)], CELLS_SHOWN + 1)
            listed.append((places, column.name, cells, why))
    widths = [max(len(fault[field]) for fault in listed) for field in range(3)] + [0]
    lines = ["  " + "  ".join(map(str.ljust, fault, widths)) for fault in listed]
    lines += [f"  and more in {column.name}" for column, kinds in seen.items() if kinds > FAULTS_SHOWN]
    raise UnusableCells(f"{table.grid.title}: {count(len(faults), 'cell')} cannot be used.", "\n".join(lines))


def _quoted(cell: Cell) -> str:
    text = as_text(cell) + "%" * isinstance(cell, Percentage)
    return repr(text[:60])


def refuse_doubts(table: Table, columns: Sequence[Column]) -> None:
    """A range that was guessed without the numbers in doubt would be the wrong one."""
    faults = [
        Fault(row, column, cell, doubt)
        for column in columns
        for row, cell, number in zip(table.row_numbers, column.cells, column.numbers, strict=True)
        if number is None and column.is_numeric and (doubt := column.doubt(cell))
    ]
    refuse_cells(table, faults)


def _number(column: Column, cell: Cell, advice: str) -> float:
    if (number := column.number(cell)) is not None:
        return number
    raise BadCell(column.doubt(cell) or f"is not a number. {advice}")


def read_results(table: Table, column: Column, kind: Kind | None) -> list[Any]:
    """For each cell: a number, a limit, a word for how the experiment ended, "" for a blank, or a `Fault`."""
    if kind is None and is_pass_fail(column):
        kind = Binary()
    results = read_column(table, column, partial(_result, column, kind))
    for position, (row, cell) in enumerate(zip(table.row_numbers, column.cells, strict=True)):
        if isinstance(results[position], READING) and (why := _why_unmeasured(table, row, column, cell)):
            results[position] = Fault(row, column, cell, why)
    return results


def _result(column: Column, kind: Kind | None, cell: Cell) -> float | Censored | str:
    if kind is None and (number := column.number(cell)) is not None:
        return number
    word = fold(cell).rstrip(".")
    if word == FAILED and isinstance(kind, Binary) and column.words & {"passed", "fail"} == {"passed"}:
        raise BadCell(
            "may be a test that was not passed, or an experiment with no result. "
            "Write the test's results as 'pass' and 'fail', and keep 'failed' for no result."
        )
    if word in (FAILED, CANCELLED, *WAITING) or cell == "":
        return word
    limit = partial(_number, column, advice="Give the limit's value, as in '<0.05'.")
    reading = reading_in(cell, kind, limit) if isinstance(cell, str) else None
    if reading is None:
        reading = _number(column, cell, _result_advice(cell, kind))
    if why := misfit(kind, reading):
        raise BadCell(why)
    return reading


def _why_unmeasured(table: Table, row: int, column: Column, cell: Cell) -> str | None:
    """A workbook can show a number in a row where nothing has been measured."""
    if (row, column.index) in table.grid.repeated:
        return "is merged with the cell above. Unmerge them, and give each row its own result."
    if cell == 0 and (index := table.blank_input(row, column.index)) is not None:
        return (
            f"is calculated from column {column_letters(index)}, which is blank. Fill that in; "
            'or if the result is still to come, clear its formula, or make that give "".'
        )
    return None


def is_pass_fail(column: Column) -> bool:
    """Among measurements, or with no pass beside it, 'fail' may well mean that the experiment failed."""
    words = column.words
    has_pass = any(PASS_FAIL.get(word) for word in words) or bool(words & {"no", "false"})
    return has_pass and set(column.numbers) <= {None, 0, 1}


def _result_advice(cell: Cell, kind: Kind | None) -> str:
    if isinstance(kind, Binary):
        return "Write 'pass' or 'fail', or leave it blank if pending."
    if fold(cell) in PASS_FAIL:
        return "For a pass or a fail, declare it as binary in `outcomes`. For no result, write 'failed'."
    if str(cell).startswith("~"):
        return "Write your best estimate of it."
    if str(cell).startswith("="):
        return "Save the sheet from a spreadsheet, which calculates formulas."
    if str(cell).startswith("#"):
        return (
            "Its formula has an error. Mend that; or write 0 if none was formed, or 'failed' for no result."
        )
    if (word := fold(cell).replace(".", "")) in UNDETECTED:
        return "If it was too little to measure, write the limit, as in '<0.05'. If not, write 'failed'."
    if word in ABSENT:
        return (
            "Leave it blank if pending; write 'cancelled' if it was not run, or 'failed' if it gave nothing."
        )
    return "Leave it blank if pending, or write 'failed'."


def read_descriptor(column: Column, cell: Cell) -> float | None:
    if column.number(cell) is None and fold(cell) in UNKNOWN:
        return None
    return _number(column, cell, "Leave it blank if it is not known.")


def setting_reader(column: Column, parameter: Parameter, keep_outside: bool) -> Reader:
    # A library has too many choices to compare each cell with all of them.
    texts = {each for each in parameter.options if isinstance(each, str) and each == unescape(each)}

    def read(cell: Cell) -> Any:
        if cell == "":
            raise BadCell(BLANK)
        if not parameter.options:
            return _amount(column, cell, parameter, math.inf if keep_outside else MARGIN)
        return cell if type(cell) is str and cell in texts else _choice(column, cell, parameter.options)

    return read


def _amount(column: Column, cell: Cell, parameter: Parameter, margin: float) -> float:
    """A number that lies no further outside its range than `margin`, which is a share of the range."""
    number, (low, high) = _number(column, cell, "Write the number alone."), parameter.bounds
    is_outside = not low <= number <= high
    if parameter.is_whole and not number.is_integer():
        raise BadCell("is not a whole number. Correct it, or drop `integer`.")
    if is_outside and not parameter.on_scale(number):
        raise BadCell("is not above 0, as a log scale needs. Correct it, or drop `log`.")
    if is_outside and parameter.excess(number) > margin:
        shifts = (number / 10**power for power in (1, -1, 2, -2, 3, -3))
        likely = next((f"Did you mean {n:g}? " for n in shifts if parameter.excess(n) <= 0), "")
        raise BadCell(
            f"is far outside {low:g} to {high:g}. "
            f"{likely}If it is right, widen the range or set keep_outside = true."
        )
    return int(number) if parameter.is_whole else number


def _choice(column: Column, cell: Cell, options: Sequence[Any]) -> Any:
    """The option spelt as the cell is; failing that, the one that differs only in case or in form."""
    if type(cell) is not str and (doubt := column.doubt(cell)):  # Plain text may be a choice as it stands.
        raise BadCell(doubt)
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
    raise BadCell(
        column.doubt(cell)
        or f"is not one of the choices. {hint} If it is new, or was dropped, add it to them."
    )
