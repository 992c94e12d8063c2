"""Whether the goal can use a trial's result, which is decided before anything is recorded."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from nextbest.history import Trial
from nextbest.history.costs import measured_cost
from nextbest.history.goals import DURATION
from nextbest.history.kinds import misfit
from nextbest.history.ledger import Ledger
from nextbest.history.records import is_blank, named_values
from nextbest.space.scalars import shown
from nextbest.study.results import Result
from nextbest.support.errors import InvalidInput, did_you_mean

logger = logging.getLogger("nextbest")


def is_failure(ledger: Ledger, trial: Trial, result: Result) -> bool:
    """Whether `result` has NaN for all that it gives of what the goal reads."""
    if not any(map(is_blank, result.outcomes.values())):
        return False
    read = ledger.goal.readers(named_values(ledger.space, trial.params, result.outcomes))
    given = [
        value for name, value in result.outcomes.items() if name in (*read, *ledger.goal.stand_ins.values())
    ]
    return all(map(is_blank, given or result.outcomes.values()))


def require_usable(ledger: Ledger, trial: Trial, result: Result) -> None:
    """Refuse a whole `result` that is misspelt or misshapen, or on which a function of the goal fails."""
    goal, space = ledger.goal, ledger.space
    values = named_values(space, trial.params, result.outcomes)
    _require_names(ledger, result, values)
    require_fitting(ledger, trial, result)
    if any(name not in ledger.shapes for name in result.outcomes):
        for formula in (*goal.formulas, *goal.margins):
            outcomes = (name for name in formula.reads(values) if name not in space.parameters)
            if not any(is_blank(values.get(name, math.nan)) for name in outcomes):
                formula.check(values, space)
    require_cost(ledger, trial, result)
    _check_computed(ledger, trial, values)


def require_fitting(ledger: Ledger, trial: Trial, result: Result) -> None:
    """Refuse a reading that its outcome cannot have, in a whole result or in a step's."""
    values = named_values(ledger.space, trial.params, result.outcomes)
    _require_kinds(ledger, result, values)
    for name in result.outcomes.keys() & ledger.goal.readers(values):
        _require_usual_shape(ledger, trial, name, values[name])


def require_cost(ledger: Ledger, trial: Trial, result: Result) -> None:
    """Refuse a cost that is not positive, or that reads a name which no result has had."""
    goal, space = ledger.goal, ledger.space
    if goal.cost_formula is None:
        return
    label, known = goal.cost_formula.label, [*space.names, *result.outcomes, *ledger.shapes, DURATION]
    for name in goal.cost_formula.names or ():
        if name not in known:
            raise InvalidInput(f"{label} reads {name!r}, which the result lacks. {did_you_mean(name, known)}")
    cost = measured_cost(goal, space, replace(trial, outcomes=result.outcomes, duration=None))
    if cost <= 0:
        raise InvalidInput(f"{label} must be positive, but is {cost:g}. If it is not known, give NaN.")


def _require_names(ledger: Ledger, result: Result, values: Mapping[str, Any]) -> None:
    """A name may be left for later, but not by the first result, nor beside a new name that nothing reads."""
    readers = ledger.goal.readers(values)
    unread = [name for name in result.outcomes if name not in readers and name not in ledger.shapes]
    for name, formula in readers.items():
        if name in result.notes:
            raise InvalidInput(f"The outcome {name!r} must be a number, not {shown(result.notes[name])}.")
        if name in values or ledger.goal.stand_ins.get(name) in values:
            continue
        lacks = f"{formula.label} reads {name!r}, which the result lacks."
        spellings = {each.casefold(): each for each in (*unread, *result.notes)}
        for close in get_close_matches(name.casefold(), spellings, n=1):
            raise InvalidInput(
                f"{lacks} It has {spellings[close]!r}, which nothing reads. Did you mean {name!r}?"
            )
        if not (ledger.shapes and result.outcomes) or not all(is_blank(values[each]) for each in unread):
            raise InvalidInput(f"{lacks} Give it, as NaN if it comes later.")


def _require_kinds(ledger: Ledger, result: Result, values: Mapping[str, Any]) -> None:
    goal, readings = ledger.goal, result.readings
    for name, kind in goal.kinds.items():
        if name in readings and (why := misfit(kind, readings[name])):
            raise InvalidInput(f"The result {shown(readings[name])} for {name!r} {why}")
        if name not in readings and not ledger.shapes and name not in goal.readers(values):
            goal.refuse_misspelt_kind(name, readings)


def _require_usual_shape(ledger: Ledger, trial: Trial, name: str, value: Any) -> None:
    """Refuse another shape than other trials have, which the only result so far may still change."""
    own = trial.outcomes.get(name, math.nan) if trial.state == "done" else math.nan
    for usual, count in ledger.shapes.get(name, {}).items():
        if not is_blank(value) and usual != np.shape(value) and (count > 1 or is_blank(own)):
            raise InvalidInput(
                f"The outcome {name!r} of trial {trial.id} has shape {np.shape(value)}, but earlier results "
                f"have {usual}. Fill in NaN for what is missing, and tell it again."
            )


def _check_computed(ledger: Ledger, trial: Trial, values: Mapping[str, Any]) -> None:
    """A measurement counts even where an objective is undefined for it, as a logarithm is below 0."""
    space = ledger.space
    for formula in ledger.goal.computed.values():
        if not math.isnan(formula.value(values)):
            continue
        reads = formula.reads(values)
        if all(np.isfinite(values.get(name, math.nan)).all() for name in reads if name not in space.names):
            formula.check(values, space)
            inputs = ", ".join(f"{name} = {shown(values[name])}" for name in reads)
            advice = f"Trial {trial.id} keeps its measurements, but cannot be the best."
            if any(name in space.parameters and name not in trial.params for name in reads):
                advice += " An inactive parameter is NaN, so give it a value with where(condition, name, 0)."
            logger.warning("%s is NaN or infinite for %s. %s", formula.label, inputs, advice)
