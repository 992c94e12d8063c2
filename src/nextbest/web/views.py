"""A study's values in the shapes and words that the templates show."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from nextbest import Binary, Study, Trial
from nextbest.advice.forecasts import RANGE_LEGEND
from nextbest.errors import NextbestError, NotReady, SpaceExhausted
from nextbest.front.briefing import has_functions
from nextbest.front.messages import TrialChanged, json_text, record
from nextbest.history.records import is_blank
from nextbest.spelling import count, spell_cell, spell_estimate, spell_setting
from nextbest.study.summary import needed_outcomes, standing

# The page is sent whole at each change, so its lists are kept to what a person would read.
TRIALS_SHOWN = 200
PENDING_SHOWN = 96
INCOMPLETE_SHOWN = 24
RANKED_SHOWN = 8


class Row(NamedTuple):
    """A line of an option's table. It `differs` if another option has another value."""

    name: str
    value: str
    differs: bool


class Outcomes(NamedTuple):
    """Names that the goal reads, to enter, to show, of arrays and binary; and whether there may be more."""

    needed: list[str]
    measured: list[str]
    shown: list[str]
    vectors: set[str]
    binary: set[str]
    may_be_more: bool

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
        may_be_more=has_functions(study),
    )


def cards_of(trials: Sequence[Trial], outcomes: Outcomes, shown: Iterable[int]) -> list[Trial]:
    """The cards that a page has `shown` keep their places, and are followed by other trials that wait."""
    pending = [trial.id for trial in trials if trial.state == "pending"]
    incomplete = [trial.id for trial in trials[-TRIALS_SHOWN:] if outcomes.standing(trial) == "incomplete"]
    numbers = dict.fromkeys([*shown, *pending[:PENDING_SHOWN], *incomplete[-INCOMPLETE_SHOWN:]])
    return [trials[number] for number in numbers if number in range(len(trials))]


def holding(trial: Trial) -> str:
    """What is recorded of a trial, as a sentence."""
    if trial.state == "done":
        results = ", ".join(f"{name} = {spell_cell(value)}" for name, value in trial.readings.items())
        return f"Trial {trial.id} has {results}."
    state = {"pending": "has no result yet", "failed": "has failed", "cancelled": "was cancelled"}
    return f"Trial {trial.id} {state[trial.state]}{f': {trial.error}' if trial.error else ''}."


def page_words(error: NextbestError) -> str:
    """An error for someone who has buttons, and no keywords to pass."""
    if isinstance(error, TrialChanged):
        advice = "Yours was not saved. To replace theirs, press again."
        return f"Someone else has changed this trial. {holding(error.trial)} {advice}"
    if isinstance(error, NotReady | SpaceExhausted):  # Their last sentence names the call to make.
        return re.sub(r"(?<=\.) [A-Z][^.]*\.$", "", str(error))
    return str(error)


def side_by_side(options: Sequence[Mapping[str, Any]]) -> list[list[Row]]:
    """A table for each option, all with the same rows so that they line up."""
    names = dict.fromkeys(name for option in options for name in option)
    cells = {name: [spell_cell(each.get(name, math.nan)) for each in options] for name in names}
    rows = [[Row(name, cell, len(set(row)) > 1) for cell in row] for name, row in cells.items()]
    return [[row[side] for row in rows] for side in range(len(options))]


def _estimate(forecast: Iterable[float]) -> str:
    return spell_estimate(*forecast)


TEMPLATES = Environment(
    loader=PackageLoader("nextbest.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters |= {
    "cell": spell_cell,
    "count": count,
    "estimate": _estimate,
    "holding": holding,
    "json": lambda trial: json_text(record(trial)),
    "spell_setting": spell_setting,
}
TEMPLATES.tests["blank"] = is_blank
TEMPLATES.globals.update(TRIALS_SHOWN=TRIALS_SHOWN, RANGE_LEGEND=RANGE_LEGEND)
