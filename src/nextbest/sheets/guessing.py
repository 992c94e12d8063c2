"""Guessing a search space from the experiments in a sheet."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import combinations
from pathlib import Path

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.sheets.cells import as_text, fold, unescape
from nextbest.sheets.columns import Column
from nextbest.sheets.grids import Layout
from nextbest.sheets.roles import reasons_to_leave_out
from nextbest.sheets.tables import Table, read_table
from nextbest.sheets.values import refuse_doubts
from nextbest.space import Categorical, Mixture, Real

# Nobody sets a dial more finely than about a thousandth of its range.
MOST_STEPS = 1_000
# Values that span this ratio, and crowd at the low end, were spread on a log scale.
LOG_RATIO = 100
# Parts that were weighed out and rounded miss their total by up to this share.
MIXTURE_TOLERANCE = 0.005
MIXTURE_TOTALS = (1, 100)
# Fewer distinct values than this fit any pattern by chance.
FEWEST_VALUES = 4
# A gap this many times the spread of all other values marks a likely slip.
LONELY_GAP = 3
# What sets "NMP (5)" and "NMP." apart from "NMP".
TRAILING_LABEL = re.compile(r"\(\d+\)$|[.,*?]+$")


@dataclass(frozen=True)
class Guess:
    """A space for a sheet. `left_out` pairs columns with the reason; `notes` say what to check."""

    table: Table
    results: list[str]
    parameters: dict[str, Real | Categorical]
    mixture: Mixture | None
    left_out: list[tuple[str, str]]
    notes: list[str]


def guess_space(path: Path, results: Sequence[str], inputs: Sequence[str], layout: Layout) -> Guess:
    """Ranges are those that have been tried. With no `inputs`, those are guessed too."""
    table = read_table(path, [*results, *inputs], layout)
    if not table.rows:
        raise InvalidInput(f"{table.grid.title} has no rows to guess ranges from. Add a few experiments.")
    measured = [table.column(name) for name in results]
    named = [column.index for column in (*measured, *map(table.column, inputs))]
    if len(set(named)) < len(named):
        raise InvalidInput(f"A column is named twice among {[*results, *inputs]}. Give each one role.")
    if inputs:
        others = [column.index for column in table.columns if column.index not in named]
        reasons = dict.fromkeys(others, "is not among --inputs")
    else:
        reasons = reasons_to_leave_out(table, measured)
    left_out = [
        (column.name or f"column {column.letters}", reasons[column.index])
        for column in table.columns
        if column.index in reasons and (column.name or any(column.cells))
    ]
    columns = [table.column(c.name) for c in table.columns if c.index not in reasons and c not in measured]
    if not columns:
        why = "".join(f"\n  {name!r} {reason}" for name, reason in left_out)
        raise InvalidInput(
            f"{table.grid.title}: no column looks like an input. Name them with --inputs.{why}"
        )
    refuse_doubts(table, columns)
    parameters = {column.name: guess_parameter(column) for column in columns}
    if mixture := _find_mixture(columns):
        parts = [column for column in columns if column.name in mixture.names]
        step = max(min(_step(_numbers(part)) for part in parts), Decimal(mixture.total) / MOST_STEPS)
        parameters |= {part.name: _on_steps(_numbers(part), step) for part in parts}
    notes = [*table.notes, *(note for column in columns for note in likely_slips(column))]
    return Guess(table, [column.name for column in measured], parameters, mixture, left_out, notes)


def guess_parameter(column: Column) -> Real | Categorical:
    """A range if the column holds numbers that differ, or else its choices in alphabetical order."""
    numbers = _numbers(column)
    if not column.is_numeric:
        return Categorical(sorted((spellings[0] for spellings in _spellings(column)), key=str.casefold))
    low, high = min(numbers), max(numbers)
    if low == high:
        return Categorical([low])
    if low > 0 and high >= LOG_RATIO * low and np.median(numbers) < low + (high - low) / 5:
        is_whole = all(number.is_integer() for number in numbers)
        return Real(low, high, log=True, step=1 if is_whole else None)
    return _on_steps(numbers, _step(numbers))


def _numbers(column: Column) -> list[float]:
    return [number for number in column.numbers if number is not None]


def _spellings(column: Column) -> list[list[str]]:
    """The ways in which each choice is spelt, the most frequent first."""
    groups = defaultdict(list)
    for cell, _ in Counter(cell for cell in column.cells if cell != "").most_common():
        groups[fold(cell)].append(unescape(as_text(cell)))
    return list(groups.values())


def _step(numbers: Sequence[float]) -> Decimal:
    """The last decimal place in use, unless that is needlessly fine. A range gets ten steps or more.

    Whole numbers stay whole, since they may be counts.
    """
    if all(number.is_integer() for number in numbers):
        return Decimal(1)
    in_use = min(int(Decimal(repr(number)).as_tuple().exponent) for number in numbers)
    width = max(numbers) - min(numbers)
    finest, coarsest = math.ceil(math.log10(width / MOST_STEPS)), math.floor(math.log10(width / 10))
    return Decimal(10) ** min(max(in_use, finest), coarsest)


def _on_steps(numbers: Sequence[float], step: Decimal) -> Real:
    low, high = (
        float((Decimal(repr(end)) / step).to_integral_value(rounding) * step)
        for end, rounding in ((min(numbers), ROUND_FLOOR), (max(numbers), ROUND_CEILING))
    )
    return Real(low, high, step=float(step))


def _find_mixture(columns: Sequence[Column]) -> Mixture | None:
    """Neighbouring columns of numbers that add up to 1 or to 100 in every row."""
    parts = [column for column in columns if column.is_numeric and len(set(_numbers(column))) > 1]
    if len(parts) < 2:
        return None
    amounts = np.array([part.numbers for part in parts], dtype=float).T
    amounts = np.unique(amounts[np.isfinite(amounts).all(axis=1)], axis=0)
    if len(amounts) < FEWEST_VALUES:
        return None
    running = np.pad(amounts.cumsum(axis=1), ((0, 0), (1, 0)))
    spans = [(start, stop) for start, stop in combinations(range(len(parts) + 1), 2) if stop - start > 1]
    misses = {
        (start, stop, total): np.abs((running[:, stop] - running[:, start]) / total - 1).max()
        for start, stop in spans
        for total in MIXTURE_TOTALS
    }
    start, stop, total = best = min(misses, key=misses.__getitem__)
    if misses[best] > MIXTURE_TOLERANCE:
        return None
    return Mixture([part.name for part in parts[start:stop]], total)


def likely_slips(column: Column) -> Iterator[str]:
    if not column.is_numeric:
        stems: dict[str, str] = {}
        for usual, *others in _spellings(column):
            if others:
                yield f"{column.name!r}: {others} is read as {usual!r}. If they differ, list them all."
            if (first := stems.setdefault(TRAILING_LABEL.sub("", fold(usual)), usual)) != usual:
                yield f"{column.name!r}: {first!r} and {usual!r} are two choices. Are they meant to be one?"
        return
    *rest, highest = sorted(set(_numbers(column)))
    if len(rest) >= FEWEST_VALUES and highest - rest[-1] > LONELY_GAP * (rest[-1] - rest[0]):
        yield f"{column.name!r}: {highest:g} is far above all other values, and sets the range. Is it a slip?"
