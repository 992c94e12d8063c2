"""A result: reading it as users give it, adding to it, and checking that the goal can use it."""

import json
import logging
import math
from collections.abc import Container, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.history import Goal, Trial
from nextbest.history.costs import measured_cost
from nextbest.history.goals import DURATION
from nextbest.history.kinds import Binary, Censored, limits_only, reading_in, sides_of
from nextbest.history.ledger import Ledger
from nextbest.history.trials import is_blank, named_values, same_reading
from nextbest.numerics.arrays import to_numpy
from nextbest.space import Space
from nextbest.support.errors import InvalidInput, closest, did_you_mean
from nextbest.support.scalars import finite, shown

# The most numbers in one vector outcome.
MAX_OUTPUTS = 10_000

logger = logging.getLogger("nextbest")


@dataclass(frozen=True)
class Result:
    """`readings` by name: floats or arrays with NaN where missing, or limits.

    `noise` has their known standard deviations, and `notes` hold, as text, whatever else was given.
    """

    readings: Mapping[str, Any]
    noise: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    duration: float | None = None

    @classmethod
    def of(cls, given: Any, noise: Any, space: Space, goal: Goal, duration: Any = None) -> Self:
        """Check what `tell` was given: outcomes by name, or numbers that the goal can name."""
        if duration is not None and (duration := finite(duration, "The duration")) < 0:
            raise InvalidInput(f"The duration is a number of seconds, so it cannot be {duration:g}.")
        goal.require_measurements(
            "A preference study takes no numbers. Use study.prefer(a, over=b) or study.tie(a, b)."
        )
        if _has_reading(given, goal):
            given = _named(given, space, goal)
        elif not hasattr(given, "items"):
            if is_blank(numbers := _numbers("The result", given)):
                return cls({}, duration=duration)
            given = _named(numbers, space, goal)
        readings, notes = _by_name(dict(given.items()), space, goal)
        deviations = {} if noise is None else _deviations(noise, limits_only(readings))
        return cls(readings, deviations, notes, duration)

    @classmethod
    def refused(cls, given: Any) -> Self:
        """What the goal cannot use, whole, as one note."""
        return cls({}, notes={"returned": _text(dict(given) if isinstance(given, Mapping) else given)})

    @cached_property
    def outcomes(self) -> dict[str, Any]:
        """The `readings`, with its limit in place of each `Above` and `Below`."""
        return limits_only(self.readings)

    @property
    def censored(self) -> dict[str, str]:
        """The side of each reading that is only a limit."""
        return sides_of(self.readings)

    @property
    def blank(self) -> bool:
        """Whether it holds nothing at all."""
        return not self.notes and all(map(is_blank, self.readings.values()))

    def without(self, names: Container[str]) -> Self:
        """The same, with nothing of the outcomes that have these `names`."""
        return replace(self, readings=_except(self.readings, names), noise=_except(self.noise, names))


def merged(trial: Trial, before: Result, told: Result, *, correct: bool) -> Result:
    """What a trial holds once `told` is added to what it held `before`. Only a correction may contradict."""
    if not correct:
        readings = _filled(trial, "result", before.readings, told.readings)
        noise = _filled(trial, "noise", before.noise, told.noise)
        return Result(readings, noise, _filled(trial, "note", before.notes, told.notes), told.duration)
    readings = {**_except(before.readings, told.notes), **told.readings}
    noise = {
        name: deviation
        for name, deviation in before.noise.items()
        if name in readings and np.shape(readings[name]) == np.shape(before.readings[name])
    }
    notes = {**_except(before.notes, told.readings), **told.notes}
    return Result(readings, {**noise, **told.noise}, notes, told.duration)


def _except(values: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _filled(trial: Trial, what: str, before: Mapping[str, Any], told: Mapping[str, Any]) -> dict[str, Any]:
    """The values `before`, with their gaps filled from what is now `told`."""
    filled = dict(before)
    for name, new in told.items():
        old = before.get(name, math.nan)
        if isinstance(old, str):
            agrees = old == new
        elif is_blank(old):
            agrees, filled[name] = True, new
        elif is_blank(new):
            continue
        elif isinstance(old, np.ndarray) and old.shape == np.shape(new):
            agrees, filled[name] = not np.any(np.abs(old - new) > 0), np.fmax(old, new)
        else:
            agrees = same_reading(old, new)
        if not agrees:
            raise InvalidInput(
                f"Trial {trial.id} already has the {what} {shown(old)} for {name!r}, not {shown(new)}. "
                "To replace it, pass correct=True."
            )
    return filled


def _by_name(given: Mapping[Any, Any], space: Space, goal: Goal) -> tuple[dict[str, Any], dict[str, str]]:
    """The readings, and the notes."""
    readings, notes = {}, {}
    if not given:
        raise InvalidInput("The result is empty. Give a number or a mapping of outcomes, or use study.fail.")
    for name, value in given.items():
        if not isinstance(name, str):
            raise InvalidInput(f"The name of an outcome must be text, not {shown(name)}.")
        if name in space.parameters:
            raise InvalidInput(f"{name!r} is a parameter, so it cannot name an outcome. Leave it out.")
        if name in goal.computed:
            raise InvalidInput(
                f"{name!r} is an objective that is computed with of=, so it cannot name an outcome. "
                "Leave it out, or give the objective another name."
            )
        try:
            readings[name] = _reading(name, value, goal)
        except InvalidInput:
            if name in goal.stated_names or name in goal.kinds:
                raise
            if value is None or np.size(_floats(value)) == 0:
                readings[name] = math.nan
            else:
                notes[name] = _text(value)
    return readings, notes


def _reading(name: str, value: Any, goal: Goal) -> Any:
    """A limit, a float or an array. Text may stand for one, as '<0.05' and 'pass' do."""
    if isinstance(value, str) and (meaning := reading_in(value, goal.kinds.get(name))) is not None:
        return meaning
    if isinstance(value, Censored):
        return value
    numbers = _numbers(f"The outcome {name!r}", value)
    if name not in goal.plain_names or isinstance(numbers, float):
        return numbers
    if numbers.size > 1:
        raise InvalidInput(
            f"The objective {name!r} must be one number, not an array of shape {numbers.shape}. "
            f"To optimise a vector, say how to reduce it, as in Minimize('total', of='sum(`{name}`)')."
        )
    return numbers.item()


def _has_reading(given: Any, goal: Goal) -> bool:
    """Whether a result without names is, or lists, a limit or a word for a pass or a fail."""
    values = given if isinstance(given, list | tuple) else [given]
    texts, kinds = [each for each in values if isinstance(each, str)], [None, *goal.kinds.values()]
    is_meant = any(reading_in(text, kind) is not None for text in texts for kind in kinds)
    return is_meant or any(isinstance(each, Censored) for each in values)


def _text(value: Any) -> str:
    """Lists and mappings as JSON, which leaves nothing out."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False, default=_listed)
    return str(value)


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _named(numbers: Any, space: Space, goal: Goal) -> dict[str, Any]:
    """Numbers without a name are the one outcome that the goal reads, or its objectives in order."""
    names = [name for name in goal.stated_names if name not in space.parameters]
    shape = np.array(numbers, dtype=object).shape
    if all(formula.names is not None for formula in goal.formulas):
        if len(names) == 1:
            return {names[0]: numbers}
        if names == [objective.name for objective in goal.objectives] and shape == (len(names),):
            return dict(zip(names, numbers, strict=True))
    example = ", ".join(f"{name!r}: ..." for name in names or ["outcome"])
    raise InvalidInput(f"This goal needs a result by name, such as {{{example}}}, not {shown(numbers)}.")


def _numbers(label: str, value: Any) -> Any:
    """A float or an array of them, in which infinity is NaN."""
    if type(value) is not float:
        array = _floats(value)
        if array is None:
            raise InvalidInput(
                f"{label} must be a number or an array of numbers, not {shown(value)}.{_advice(value)}"
            )
        if not 0 < array.size <= MAX_OUTPUTS:
            raise InvalidInput(f"{label} holds {array.size:,} numbers; it needs from 1 to {MAX_OUTPUTS:,}.")
        if array.ndim:
            return np.where(np.isfinite(array), array, np.nan)
        value = float(array)
    return value if math.isfinite(value) else math.nan


def _advice(value: Any) -> str:
    if isinstance(value, Generator):
        return " For a function that yields after each step, say how many there are: Study(..., steps=50)."
    if isinstance(value, list | tuple) and any(isinstance(each, Censored) for each in value):
        return " Above and Below stand for a whole outcome, so give such an entry a name of its own."
    if isinstance(value, str) and reading_in(value, Binary()) is not None:
        return " For a pass or a fail, declare it as binary in `outcomes`."
    return " For a value that is missing, give NaN." if value is None else ""


def _floats(value: Any) -> Any:
    """An array of floats, NaN where it was masked; or None for what is not numbers."""
    try:
        array = to_numpy(value, dtype=None)
        if value is None or array.dtype.kind not in "biufO":
            return None
        return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None


def _deviations(noise: Any, outcomes: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(noise, Mapping):
        if len(outcomes) > 1:
            example = f"{{{next(iter(outcomes))!r}: {shown(noise)}}}"
            raise InvalidInput(f"With several outcomes, give noise by name, such as noise={example}.")
        noise = dict.fromkeys(outcomes, noise)
    return {name: _deviation(name, value, outcomes) for name, value in noise.items()}


def _deviation(name: str, value: Any, outcomes: Mapping[str, Any]) -> Any:
    if name not in outcomes:
        raise InvalidInput(
            f"noise names {name!r}, which is not in the result. {did_you_mean(name, outcomes)}"
        )
    deviation, measured = _numbers(f"The noise of {name!r}", value), outcomes[name]
    fits = np.shape(deviation) in ((), np.shape(measured))
    if not (fits and np.all((deviation >= 0) | np.isnan(measured))):
        raise InvalidInput(
            f"The noise of {name!r} is a standard deviation: finite, at least 0, and one number or of the "
            f"outcome's shape. It cannot be {shown(value)}."
        )
    return deviation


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
    goal, readings = ledger.goal, result.readings
    read = goal.readers(values)
    for name, kind in goal.kinds.items():
        if name in readings and (why := kind.misfit(readings[name])):
            raise InvalidInput(f"The result {shown(readings[name])} for {name!r} {why}")
        if name not in readings and not ledger.shapes and name not in read:
            goal.refuse_misspelt_kind(name, readings)
    for name in readings.keys() & read:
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
    """An outcome may be left for later, except in the first result or when a new name suggests a typo."""
    readers = ledger.goal.readers(values)
    unread = [name for name in result.outcomes if name not in readers and name not in ledger.shapes]
    for name, formula in readers.items():
        if name in result.notes:
            raise InvalidInput(f"The outcome {name!r} must be a number, not {shown(result.notes[name])}.")
        if name in values or ledger.goal.stand_ins.get(name) in values:
            continue
        lacks = f"{formula.label} reads {name!r}, which the result lacks."
        for close in closest(name, (*unread, *result.notes)):
            raise InvalidInput(f"{lacks} It has {close!r}, which nothing reads. Did you mean {name!r}?")
        if not (ledger.shapes and result.outcomes) or not all(is_blank(values[each]) for each in unread):
            raise InvalidInput(f"{lacks} Give it, as NaN if it comes later.")


def _require_usual_shape(ledger: Ledger, trial: Trial, name: str, value: Any) -> None:
    """Refuse a shape that differs from other trials'. The only result so far may still change its own."""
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
