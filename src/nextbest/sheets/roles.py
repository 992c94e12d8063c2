"""Guessing which columns of a sheet are the settings of an experiment."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from nextbest.sheets.cells import fold
from nextbest.sheets.columns import Column
from nextbest.sheets.tables import Table

BOOKKEEPING = re.compile(
    r"(.*[ _])?(id|notes?|comments?|remarks?|operator|date|timestamp)"
    r"|unnamed: \d+|#|no\.?|nr\.?|index"
    r"|(run|entry|trial|experiment|exp|sample|replicate)([ _]?(#|no\.?|number))?"
)
# These names can be real settings, so they count as labels only where the values come in blocks.
PHASE = re.compile(r"type|phase|stage|round|batch|block|iteration|set|source|status|campaign")
DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([./])\d\d?\1\d{2,4}")
# With fewer rows, columns agree or differ in every row by chance.
ENOUGH_ROWS = 8
# An exact pattern, such as a count or a fixed ratio, shows sooner.
FEW_ROWS = 4
# Values rounded to two or three digits still correlate this well with what they were computed from.
COPY_CORRELATION = 0.9995
# A setting is on record for every experiment, give or take a slip.
BLANK_SHARE = 0.1


def reasons_to_leave_out(table: Table, results: Sequence[Column]) -> dict[int, str]:
    """Why a column is not an input, by its index. The others, apart from `results`, are inputs."""
    measured = [result.index for result in results]
    others = [column for column in table.columns if column.index not in measured]
    done = [any(result.cells[row] != "" for result in results) for row in range(len(table.rows))]
    # A row with only a cell or two is a remark, or an id given out in advance.
    waiting = [row for row, is_done in zip(table.rows, done, strict=True) if not is_done]
    planned = any(len(row) - row.count("") > 2 for row in waiting)
    reasons = {}
    for column in others:
        reason = _featureless(column) or _derived(column, results, others) or _record(column, done, planned)
        if reason:
            reasons[column.index] = reason
    kept = [column for column in others if column.index not in reasons]
    if any(column.index < min(measured) for column in kept):
        late = "stands after the result, among the measurements"
        reasons |= {column.index: late for column in kept if column.index > min(measured)}
    kept = [column for column in kept if column.index not in reasons]
    for position, column in enumerate(kept):
        if twin := next((earlier for earlier in kept[:position] if _twins(column, earlier)), None):
            reasons[column.index] = f"says the same as {twin.name!r}"
    return reasons


def _values(column: Column) -> list[str]:
    return [fold(cell) for cell in column.cells if cell != ""]


def _featureless(column: Column) -> str | None:
    distinct = len(set(_values(column)))
    if not distinct:
        return "is empty"
    if not column.name:
        return "has no name"
    return "never changes" if distinct == 1 else None


def _record(column: Column, done: Sequence[bool], planned: bool) -> str | None:
    """Whether the column is a record of the work, rather than something that is set beforehand."""
    name, values = column.name.casefold(), _values(column)
    blanks = sum(cell == "" for cell, is_done in zip(column.cells, done, strict=True) if is_done)
    if BOOKKEEPING.fullmatch(name) or all(map(DATE.fullmatch, values)) or _is_id(column, values):
        return "looks like an id or a note"
    if PHASE.fullmatch(name) and len(list(groupby(values))) == len(set(values)):
        return "looks like a label for stages of the work"
    if blanks > max(1, BLANK_SHARE * sum(done)):
        return f"is blank in {blanks} of the {sum(done)} rows with a result"
    if planned and len(values) == sum(done) - blanks:
        return "is blank until there is a result"
    return None


def _is_id(column: Column, values: Sequence[str]) -> bool:
    """Whether every row has its own label, or a first column counts the rows."""
    is_first = column.index == 0
    if len(set(values)) < len(values) or len(values) < (FEW_ROWS if is_first else ENOUGH_ROWS):
        return False
    if not column.is_numeric:
        return len(values) >= ENOUGH_ROWS or len({value.rstrip("0123456789") for value in values}) == 1
    numbers = [number for number in column.numbers if number is not None]
    return is_first and all(later - earlier == 1 for earlier, later in pairwise(numbers))


def _derived(column: Column, results: Sequence[Column], others: Sequence[Column]) -> str | None:
    """Whether the column is a result in other units, or a result per unit of an earlier column."""
    values = _array(column)
    for result in results:
        if _in_line(values, _array(result)):
            return f"copies {result.name!r}"
        if abs(column.index - result.index) == 1:
            for other in others:
                if other.index < column.index and _in_line(values * _array(other), _array(result)):
                    return f"is {result.name!r} divided by {other.name!r}"
    return None


def _twins(column: Column, other: Column) -> bool:
    if column.is_numeric and other.is_numeric:
        return _in_line(_array(column), _array(other))
    pairs = set(zip(column.cells, other.cells, strict=True))
    is_one_to_one = len(pairs) == len(set(column.cells)) == len(set(other.cells))
    # Two real factors can keep company for a few rows, but not "Ligand" and "Ligand SMILES" by chance.
    repeats = 2 if fold(other.name) in fold(column.name) else ENOUGH_ROWS
    return is_one_to_one and len(column.cells) >= repeats * len(pairs)


def _array(column: Column) -> np.ndarray:
    return np.array(column.numbers, dtype=float)


def _in_line(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one (n,) array rises with the other on a straight line, where both are known."""
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    if len(first) < FEW_ROWS:
        return False
    with np.errstate(all="ignore"):
        is_proportional = np.allclose(first / first.sum(), second / second.sum(), rtol=1 - COPY_CORRELATION)
        is_telling = is_proportional or len(first) >= ENOUGH_ROWS
        return bool(is_telling and np.corrcoef(first, second)[0, 1] > COPY_CORRELATION)
