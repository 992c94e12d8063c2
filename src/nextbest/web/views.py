"""A study's values in the shapes and words that the templates show."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from nextbest import Study
from nextbest.front.briefing import RANGE_LEGEND, has_functions, measured_outcomes
from nextbest.spelling import count, spell_cell, spell_estimate, spell_setting
from nextbest.study.summary import standing

# The page is sent whole at each change, so its lists are kept to what a person would read.
TRIALS_SHOWN = 200
PENDING_SHOWN = 96
RANKED_SHOWN = 8


class Row(NamedTuple):
    """A line of an option's table. It `differs` if another option has another value."""

    name: str
    value: str
    differs: bool


class Outcomes(NamedTuple):
    """Names to enter, names to show, those that are arrays, and whether a function may read others."""

    measured: list[str]
    shown: list[str]
    vectors: set[str]
    may_be_more: bool


def outcomes_of(study: Study) -> Outcomes:
    goal = study.goal
    latest = {name: value for trial in study.trials for name, value in trial.outcomes.items()}
    objectives = [each.name for each in goal.objectives]
    shown = list(dict.fromkeys([*objectives, *measured_outcomes(study), *latest]))
    return Outcomes(
        measured=[name for name in shown if name not in goal.computed],
        shown=shown,
        vectors={name for name, value in latest.items() if np.ndim(value)},
        may_be_more=has_functions(study),
    )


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
    "standing": standing,
    "spell_setting": spell_setting,
}
TEMPLATES.globals.update(TRIALS_SHOWN=TRIALS_SHOWN, RANGE_LEGEND=RANGE_LEGEND)
