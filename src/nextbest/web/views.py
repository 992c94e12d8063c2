"""A study's values in the shapes and words that the templates show, and the table of all trials."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader
from pydantic import BaseModel, Field

from nextbest import Binary, Space, Study, Trial
from nextbest.advice.forecasts import format_reading, legend
from nextbest.front.media import structure
from nextbest.front.messages import Replaced, TrialChanged
from nextbest.history.kinds import PASS_FAIL
from nextbest.history.trials import is_blank, json_text
from nextbest.sheets.cells import CANCELLED, FAILED, positions
from nextbest.sheets.values import MARGIN
from nextbest.study.summary import aims, breach, leaders_title, needed_outcomes, standing
from nextbest.support.errors import InvalidInput, NextbestError, SpaceExhausted, did_you_mean
from nextbest.support.formatting import count, format_cell, format_chance, format_setting, format_value
from nextbest.web.desk import Source

# The page is sent whole at each change, so its lists are kept to what a person would read.
LISTED = 200
# The most cards of pending trials, which is one full plate.
PENDING_SHOWN = 96
# The most cards of trials that lack an outcome.
INCOMPLETE_SHOWN = 24
# How many of the best liked options are listed.
RANKED_SHOWN = 8

# The rows on one page of the table.
ROWS_SHOWN = 50
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}
CONDITION = re.compile(rf"([^<>=]+)({'|'.join(COMPARISONS)})(.+)")


class Row(NamedTuple):
    """A line of an option's table. It `differs` if another option has another value."""

    name: str
    value: str
    differs: bool


class Outcomes(NamedTuple):
    """The names of a study's outcomes, as the page needs them.

    The goal reads those that are `needed`, a person enters those that are `measured`, and tables have those
    that are `shown`. There `may_be_more` if the goal has a function. They are `blocked` if any trial has a
    block.
    """

    needed: list[str]
    measured: list[str]
    shown: list[str]
    vectors: set[str]
    binary: set[str]
    may_be_more: bool
    blocked: bool

    def standing(self, trial: Trial) -> str:
        return standing(trial, self.needed)


def outcomes_of(study: Study) -> Outcomes:
    goal, trials = study.goal, study.trials
    told = [each for trial in trials for each in trial.outcomes.items()]
    latest = dict(told) | {name: value for name, value in told if not is_blank(value)}
    needed = needed_outcomes(study.space, goal, trials)
    shown = list(dict.fromkeys([*(each.name for each in goal.objectives), *needed, *goal.kinds, *latest]))
    return Outcomes(
        needed=needed,
        measured=[name for name in shown if name not in goal.computed],
        shown=shown,
        vectors={name for name, value in latest.items() if np.ndim(value)},
        binary={name for name, kind in goal.kinds.items() if isinstance(kind, Binary)},
        may_be_more=bool(study.goal.functions),
        blocked=any(trial.block is not None for trial in trials),
    )


def cards_of(
    source: Source, trials: Sequence[Trial], outcomes: Outcomes, shown: Iterable[str]
) -> dict[str, Trial]:
    """The cards by key. Those that a page has `shown` keep their places, and other trials that wait follow.

    A card keeps its key when another trial takes the place of its own, so what is typed on it stays.
    """
    pending = [trial for trial in trials if trial.state == "pending"]
    incomplete = [trial for trial in trials[-LISTED:] if outcomes.standing(trial) == "incomplete"]
    waiting = [*pending[:PENDING_SHOWN], *incomplete[-INCOMPLETE_SHOWN:]]
    cards: dict[int, tuple[str, Trial]] = {}
    kept = [(key, source.find(key)) for key in shown]
    further = [(source.key(trial), trial) for trial in waiting]
    for key, trial in (*kept, *further):
        if trial:
            cards.setdefault(trial.id, (key, trial))
    return dict(cards.values())


def far_outside(space: Space, params: Mapping[str, Any]) -> dict[str, str]:
    """By name, a sentence on each setting that is more likely a typo than a choice, by a sheet's rule."""
    return {
        name: f"{name} = {format_value(value)} is far outside {' to '.join(map(format_value, each.bounds))}."
        for name, value in params.items()
        if (each := space.parameters.get(name)) and each.on_scale(value) and each.excess(value) > MARGIN
    }


def results_of(trial: Trial, source: Source) -> dict[str, str]:
    """A trial's readings in words."""
    return {name: format_reading(source.study.goal, trial, name) for name in trial.latest}


def holding(trial: Trial, source: Source, has: str = "has") -> str:
    """What is recorded of a trial, as the rest of a sentence about it. `has` gives the tense."""
    if trial.state == "done":
        return f"{has} {format_setting(results_of(trial, source))}"
    state = {
        "pending": f"{has} no result yet",
        "stopped": "was stopped early",
        "failed": f"{has} failed",
        "cancelled": "was cancelled",
    }
    return f"{state[trial.state]}{f': {trial.error}' if trial.error and not source.sheet else ''}"


def story(trial: Trial, source: Source) -> str:
    """A trial's setting, and then a line for all that it has held, the latest first."""
    earlier = source.versions(trial)[:-1]
    block = "" if (name := source.block(trial)) is None else f" in block {name},"
    where = f"{source.naming(trial).capitalize()}, at {format_setting(trial.params)},{block}"
    lines = [f"{where} {holding(trial, source)}.", breach(source.study.space, trial.params)]
    for each in reversed(earlier):
        where = "" if each.params == trial.params else f" at {format_setting(each.params)},"
        lines.append(f"Before that,{where} it {holding(each, source, 'had')}.")
    if trial.state == "cancelled" and any(each.state in ("done", "failed") for each in earlier):
        lines.append("To bring that back, press Save changes.")
    return "\n".join(filter(None, lines))


def page_words(error: NextbestError, source: Source) -> str:
    """An error for someone who has buttons, and no keywords to pass."""
    if isinstance(error, TrialChanged):
        trial = error.trial
        name = source.naming(trial).capitalize()
        return (
            f"Someone else has changed this. {name} {holding(trial, source)}, and is at "
            f"{format_setting(trial.params)}. Yours was not saved. To replace theirs, press again."
        )
    return "Every point has been tried or is pending." if isinstance(error, SpaceExhausted) else str(error)


def as_pasted(params: Mapping[str, Any]) -> dict[str, Any]:
    """A setting as the script compares it with pasted cells: numbers as they are, and the rest as text."""
    return {
        name: value if isinstance(value, int | float) else "" if value is None else str(value).strip()
        for name, value in params.items()
    }


def side_by_side(options: Sequence[Mapping[str, Any]]) -> list[list[Row]]:
    """A table for each option, all with the same rows so that they line up."""
    names = dict.fromkeys(name for option in options for name in option)
    cells = {name: [format_cell(each.get(name, math.nan)) for each in options] for name in names}
    rows = [[Row(name, cell, len(set(row)) > 1) for cell in row] for name, row in cells.items()]
    return [[row[side] for row in rows] for side in range(len(options))]


TEMPLATES = Environment(
    loader=PackageLoader("nextbest.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters |= {
    "cell": format_cell,
    "chance": format_chance,
    "count": count,
    "seen": lambda record: json_text(
        {key: record[key] for key in ("id", *Replaced.model_fields) if key in record}
    ),
    # An element's id must be unique and free of spaces, whatever a user has called a parameter.
    "id": lambda name: quote(name, safe="", errors="backslashreplace"),
    "format_setting": format_setting,
}
TEMPLATES.globals.update(
    LISTED=LISTED,
    RESULT_WORDS=[*PASS_FAIL, FAILED, CANCELLED],
    aims=aims,
    as_pasted=as_pasted,
    breach=breach,
    leaders_title=leaders_title,
    far_outside=far_outside,
    holding=holding,
    legend=legend,
    results_of=results_of,
    structure=structure,
)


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

    def text(heading: str) -> Column:
        return Column(heading, lambda trial: source.naming.described(trial)[heading])

    goal = source.study.goal
    details = []
    if goal.steps:
        details.append(Column("Steps", lambda trial: max(trial.curve, default=math.nan)))
    if goal.cost:
        details.append(Column("Spent", lambda trial: trial.cost or math.nan))
    if outcomes.blocked:
        details.append(Column("Block", lambda trial: math.nan if trial.block is None else trial.block))
    details += map(text, source.naming.described(trials[0]) if trials else ())
    columns = [
        Column(source.naming.noun.capitalize(), source.naming.number),
        Column("State", outcomes.standing),
        *map(value, [*outcomes.shown, *source.study.space.names]),
        *details,
    ]
    if not source.sheet:
        columns.append(Column("Note", lambda trial: trial.error or trial.reason))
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
