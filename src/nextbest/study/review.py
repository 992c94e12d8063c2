"""Saying at once if the goal cannot use a result. The result is stored first, so it is never lost."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.history import Goal, Trial
from nextbest.history.records import is_blank, named_values
from nextbest.space import Space
from nextbest.space.scalars import shown


def review(trials: Iterable[Trial], space: Space, goal: Goal, familiar: Set[str]) -> None:
    """Raise for the first of `trials` whose result is at fault. Earlier results had the `familiar` names."""
    for trial in trials:
        if trial.state != "done":
            continue
        measured = {name: value for name, value in trial.outcomes.items() if name not in goal.computed}
        values = named_values(space, trial.params, measured)
        new = [name for name, value in measured.items() if name not in familiar and not is_blank(value)]
        try:
            if new:
                _check_spelling(goal, values, new, first=not familiar)
                _check_formulas(goal, values, space)
                familiar = {*familiar, *new}
            _check_computed(goal, values, trial, space)
        except InvalidInput as error:
            raise InvalidInput(f"{error} The result of trial {trial.id} is kept.") from error.__cause__


def _check_spelling(goal: Goal, values: Mapping[str, Any], new: list[str], *, first: bool) -> None:
    """A name may be left out, but not by the first result, nor by one with a new name that nothing reads."""
    readers = {name: formula for formula in goal.all_formulas for name in formula.reads(values)}
    unread = [name for name in new if name not in readers]
    for name, formula in readers.items():
        if name not in values and (first or unread):
            raise InvalidInput(
                f"{formula.label} reads {name!r}, which is neither in the result nor a parameter. "
                f"{did_you_mean(name, [*unread, *values])} Tell the trial again with that name."
            )


def _check_formulas(goal: Goal, values: Mapping[str, Any], space: Space) -> None:
    for formula in (*goal.formulas, *goal.margins):
        if not any(is_blank(values.get(name, math.nan)) for name in _outcomes(formula.reads(values), space)):
            formula.check(values, space)


def _check_computed(goal: Goal, values: Mapping[str, Any], trial: Trial, space: Space) -> None:
    """A computed objective may be NaN only because a measurement is missing."""
    for name, formula in goal.computed.items():
        if not math.isnan(trial.outcomes[name]):
            continue
        reads = formula.reads(values)
        if all(np.isfinite(values.get(each, math.nan)).all() for each in _outcomes(reads, space)):
            formula.check(values, space)
            inputs = ", ".join(f"{each} = {shown(values[each])}" for each in reads)
            advice = "Make it a number for every result."
            if any(each in space.parameters and each not in trial.params for each in reads):
                advice += " An inactive parameter is NaN, so give it a value with where(condition, name, 0)."
            raise InvalidInput(f"{formula.label} is NaN or infinite for {inputs}. {advice}")


def _outcomes(names: Iterable[str], space: Space) -> list[str]:
    return [name for name in names if name not in space.parameters]
