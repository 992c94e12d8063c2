"""The table of all trials: filtered, sorted, and cut into pages."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from nextbest import Trial
from nextbest.history.records import is_blank
from nextbest.sheets.cells import positions
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import format_cell
from nextbest.web.sources import Source
from nextbest.web.views import Outcomes

ROWS_SHOWN = 50
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}
CONDITION = re.compile(rf"([^<>=]+)({'|'.join(COMPARISONS)})(.+)")


class View(BaseModel):
    """The column to `sort` by, counted from 0; the text of the `filter`; and the first row to show."""

    sort: int = Field(default=0, ge=0)
    descending: bool = True
    filter: str = ""
    start: int = Field(default=0, ge=0)


class Column(NamedTuple):
    """A heading, and what a trial has under it. NaN is a blank."""

    name: str
    of: Callable[[Trial], Any]


class Listing(NamedTuple):
    """One page of `trials` from row `start` on, of the `total` that pass the filter; or its `problem`."""

    columns: list[Column]
    details: list[Column]
    trials: Sequence[Trial]
    start: int
    total: int
    problem: str
    size: int = ROWS_SHOWN


def listing(source: Source, trials: Sequence[Trial], outcomes: Outcomes, view: View) -> Listing:
    def value(name: str) -> Column:
        return Column(name, lambda trial: trial.params.get(name, trial.outcomes.get(name, math.nan)))

    goal = source.study.goal
    details = [Column("Steps", lambda trial: max(trial.curve, default=math.nan))] if goal.steps else []
    details += [Column("Spent", lambda trial: trial.cost or math.nan)] if goal.cost else []
    details += [
        Column("Block", lambda trial: math.nan if trial.block is None else trial.block)
    ] * outcomes.blocked
    columns = [
        Column(source.naming.noun.capitalize(), source.naming.number),
        Column("State", outcomes.standing),
        *map(value, [*outcomes.shown, *source.study.space.names]),
        *details,
        *([] if source.sheet else [Column("Note", source.reason)]),
    ]
    problem = ""
    try:
        for term in filter(None, map(str.strip, view.filter.split(","))):
            trials = list(filter(_test(term, columns), trials))
    except InvalidInput as error:
        trials, problem = [], str(error)
    trials = _sorted(trials, columns[view.sort if view.sort < len(columns) else 0], view.descending)
    start = min(view.start, max(len(trials) - 1, 0) // ROWS_SHOWN * ROWS_SHOWN)
    return Listing(columns, details, trials[start : start + ROWS_SHOWN], start, len(trials), problem)


def _test(term: str, columns: Sequence[Column]) -> Callable[[Trial], bool]:
    """Whether a trial meets a condition such as "yield > 80", or else has these letters in any cell."""
    if not (condition := CONDITION.fullmatch(term)):
        return lambda trial: any(
            term.casefold() in format_cell(each.of(trial)).casefold() for each in columns
        )
    name, sign, text = map(str.strip, condition.groups())
    names = [each.name for each in columns]
    if not (places := positions(name, names)):
        raise InvalidInput(f"There is no column {name!r}. {did_you_mean(name, names)}")
    of = columns[places[-1]].of
    if sign == "=":
        return lambda trial: format_cell(of(trial)).casefold() == text.casefold()
    try:
        limit = float(text)
    except ValueError:
        raise InvalidInput(f"{text!r} is not a number.") from None
    return lambda trial: isinstance(cell := of(trial), int | float) and COMPARISONS[sign](cell, limit)


def _sorted(trials: Sequence[Trial], column: Column, descending: bool) -> list[Trial]:
    """Numbers by size and the rest as text. Blanks come last, whichever way."""
    filled, blank = [], []
    for trial in trials:
        cell = column.of(trial)
        if isinstance(cell, float) and is_blank(cell):
            blank.append(trial)
        else:
            filled.append(
                ((0, cell) if isinstance(cell, int | float) else (1, format_cell(cell).casefold()), trial)
            )
    return [trial for _, trial in sorted(filled, key=operator.itemgetter(0), reverse=descending)] + blank
