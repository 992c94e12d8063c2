"""Turning what a user tells into events."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.history import Goal, Trial
from nextbest.history.ledger import Event, Ledger, stored
from nextbest.history.records import same_values
from nextbest.space import Space

# A trial, its id, or its parameters.
Which: TypeAlias = Trial | int | Mapping[str, Any]

MAX_OUTPUTS = 10_000
YOUR_OWN = "your own"


def parsed(result: Any, noise: Any, space: Space, goal: Goal) -> tuple[dict[str, Any], dict[str, Any]]:
    """The outcomes and their known standard deviations by name, as floats or arrays, NaN where missing."""
    if goal.subjective:
        raise InvalidInput(
            "A preference study takes no numbers. Use study.prefer(a, over=b) or study.tie(a, b)."
        )
    named = dict(result.items()) if hasattr(result, "items") else _named(result, space, goal)
    computed = [objective.name for objective in goal.objectives if objective.of is not None]
    for name in named:
        if not isinstance(name, str) or name in space.parameters or name in computed:
            raise InvalidInput(
                f"{name!r} cannot name an outcome: it must be text, and not a parameter or a computed objective."
            )
    if not named:
        raise InvalidInput("The result is empty. Give a number or a mapping of outcomes, or use study.fail.")
    outcomes = {name: _numbers(f"The outcome {name!r}", value) for name, value in named.items()}
    if noise is None:
        return outcomes, {}
    if not isinstance(noise, Mapping):
        if len(outcomes) > 1:
            raise InvalidInput(
                f"With several outcomes, give noise by name, such as {{{next(iter(outcomes))!r}: {noise}}}."
            )
        noise = dict.fromkeys(outcomes, noise)
    return outcomes, {name: _deviation(name, value, outcomes) for name, value in noise.items()}


def find(ledger: Ledger, which: Which, *, among: Any = None) -> Trial | dict[str, Any]:
    """The trial that `which` means; or, for parameters that match none of the ids `among`, those checked."""
    if isinstance(which, Mapping):
        params = ledger.space.check(which)
        ids = ledger.pending if among is None else among
        return next(
            (ledger.trials[number] for number in ids if _same_setting(ledger.trials[number].params, params)),
            params,
        )
    number = which.id if isinstance(which, Trial) else which
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise InvalidInput(f"Give a Trial, its id or a mapping of parameters, not {which!r}.")
    if not 0 <= number < len(ledger.trials):
        raise InvalidInput(f"There is no trial {number} in this study, which has {len(ledger.trials)}.")
    if isinstance(which, Trial) and which.params != ledger.trials[number].params:
        raise InvalidInput(
            f"Trial {number} has other parameters in this study: it belongs to another. Tell trial.params instead."
        )
    return ledger.trials[number]


def found_or_added(ledger: Ledger, which: Which) -> tuple[Trial, list[Event]]:
    """The trial that `which` means, and the event that adds it if it is new."""
    found = find(ledger, which)
    if isinstance(found, Trial):
        return found, []
    return Trial(len(ledger.trials), found), [added(found)]


def added(*settings: Mapping[str, Any]) -> Event:
    """The event that adds the user's own pending trials."""
    return {"type": "added", "trials": [{"params": dict(params), "reason": YOUR_OWN} for params in settings]}


def told(
    ledger: Ledger, trial: Trial, outcomes: dict[str, Any], noise: dict[str, Any], *, correct: bool
) -> list[Event]:
    """The events that give `trial` this result: none if it has it already. New names join earlier ones."""
    if all(np.isnan(value).all() for value in outcomes.values()):
        return ended(trial, "failed", "the result was NaN or infinite", correct=correct)
    outcomes = {name: value for name, value in outcomes.items() if _fits(ledger, name, value)}
    computed = [objective.name for objective in ledger.goal.objectives if objective.of is not None]
    before = {name: value for name, value in trial.outcomes.items() if name not in computed}
    if trial.state == "done":
        known = {
            name: before[name] for name in outcomes if name in before and not np.isnan(before[name]).all()
        }
        if not correct and not same_values(known, {name: outcomes[name] for name in known}):
            raise InvalidInput(
                f"Trial {trial.id} already has the result {known}, not {outcomes}. To replace it, pass correct=True."
            )
        outcomes, noise = before | outcomes, {**trial.noise, **noise}
        if same_values(outcomes, before) and same_values(noise, trial.noise):
            return []
    elif trial.state == "failed" and not correct:
        raise InvalidInput(
            f"Trial {trial.id} has failed ({trial.error}). To give it a result, pass correct=True."
        )
    event = {
        "type": "told",
        "trial": trial.id,
        "outcomes": {name: stored(value) for name, value in outcomes.items()},
    }
    return [event | {"noise": {name: stored(value) for name, value in noise.items()}} if noise else event]


def told_together(
    ledger: Ledger, rows: list[tuple[dict[str, Any], dict[str, Any], Any]], ids: list[int]
) -> list[Event]:
    """The events for rows of (parameters, outcomes, state), whose trial numbers go in `ids`.

    The state matters only for a row without outcomes, which has failed unless it is pending or cancelled.
    """
    open_ids, new = dict(ledger.pending), []
    events: list[Event] = []
    for params, outcomes, state in rows:
        trial = find(ledger, params, among=open_ids)
        if not isinstance(trial, Trial):
            trial = Trial(len(ledger.trials) + len(new), params)
            new.append(params)
        open_ids.pop(trial.id, None)
        ids.append(trial.id)
        blank = all(np.isnan(value).all() for value in outcomes.values())
        if blank and state == "cancelled":
            events += ended(trial, state, None, correct=False)
        elif not (blank and state == "pending"):
            events += told(ledger, trial, outcomes, {}, correct=False)
    for name in rows[0][1] if rows else ():
        if len(shapes := {np.shape(row[1][name]) for row in rows if not np.isnan(row[1][name]).all()}) > 1:
            raise InvalidInput(
                f"The column {name!r} holds results of several shapes, {sorted(shapes)}. No row was told."
            )
    return [added(*new), *events]


def numeric(column: Any) -> bool:
    """Whether a table's column holds numbers, or arrays of them."""
    return all(isinstance(value, int | float | np.number | np.ndarray) for value in column)


def ended(trial: Trial, state: str, error: str | None, *, correct: bool) -> list[Event]:
    """The event that fails or cancels `trial`, unless it is so already."""
    if trial.state == state:
        return []
    if trial.state == "done" and not correct:
        raise InvalidInput(f"Trial {trial.id} already has a result. To mark it {state}, pass correct=True.")
    return [{"type": state, "trial": trial.id, "error": error}]


def review(trial: Trial, space: Space, goal: Goal, *, first: bool) -> None:
    """Raise if the goal cannot use a result that has been stored. The `first` is checked thoroughly."""
    values = {**dict.fromkeys(space.names, math.nan), **trial.params, **trial.outcomes}
    try:
        for formula in goal.all_formulas if first else ():
            formula.check(values)
        for objective, formula in zip(goal.objectives, goal.formulas, strict=True):
            if objective.of is not None and math.isnan(trial.outcomes[objective.name]):
                read = {name: values.get(name, math.nan) for name in formula.reads(values)}
                if all(isinstance(value, str) or np.isfinite(value).all() for value in read.values()):
                    formula.check(values)
                    raise InvalidInput(
                        f"{formula.label} is NaN for {read}. Make it a number for every result."
                    )
    except InvalidInput as error:
        raise InvalidInput(f"{error} The result of trial {trial.id} is kept.") from error.__cause__


def _named(result: Any, space: Space, goal: Goal) -> dict[str, Any]:
    """The names of a result that has none: that of the one outcome, or the objectives' in order."""
    reads = [formula.names for formula in goal.all_formulas]
    names = list(dict.fromkeys(name for some in reads for name in some or () if name not in space.parameters))
    if names and np.ndim(result) == 0 and not np.isfinite(_numbers("The result", result)):
        return {names[0]: result}
    plain = all(objective.of is None for objective in goal.objectives)
    if None not in reads and len(names) == 1 and not (plain and np.size(result) > 1):
        return {names[0]: np.squeeze(result)[()] if plain else result}
    if (
        plain
        and np.shape(result) == (len(names),)
        and len(names) == len(goal.objectives)
        and None not in reads
    ):
        return dict(zip(names, result, strict=True))
    if np.ndim(result) == 0 and not np.isfinite(_numbers("The result", result)):
        return {"": result}
    example = ", ".join(f"{name!r}: ..." for name in names or ["y"])
    wanted = "one number, or " if len(names) == 1 and plain else ""
    raise InvalidInput(f"The result must be {wanted}a mapping such as {{{example}}}, not {result!r}.")


def _numbers(label: str, value: Any) -> Any:
    if type(value) is not float:
        try:
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            if array.dtype.kind not in "biufO" or value is None:
                raise TypeError
            value = array.astype(float)
        except (TypeError, ValueError):
            raise InvalidInput(f"{label} must be a number or an array of numbers, not {value!r}.") from None
        if not 0 < value.size <= MAX_OUTPUTS:
            raise InvalidInput(f"{label} holds {value.size:,} numbers; it needs from 1 to {MAX_OUTPUTS:,}.")
        if value.ndim:
            return np.where(np.isfinite(value), value, np.nan)
    return float(value) if math.isfinite(value) else math.nan


def _deviation(name: str, value: Any, outcomes: Mapping[str, Any]) -> Any:
    if name not in outcomes:
        raise InvalidInput(
            f"noise names {name!r}, which is not in the result. {did_you_mean(name, outcomes)}"
        )
    deviation = _numbers(f"The noise of {name!r}", value)
    if np.shape(deviation) not in ((), np.shape(outcomes[name])) or np.any(deviation < 0):
        raise InvalidInput(
            f"The noise of {name!r} is a standard deviation, at least 0 and of the outcome's shape; not {value!r}."
        )
    return deviation


def _fits(ledger: Ledger, name: str, value: Any) -> bool:
    """Whether to keep `value`: not a lone NaN that stands for a whole vector. A wrong shape is refused."""
    shape = ledger.shapes.get(name)
    if np.isnan(value).all():
        return shape == () == np.shape(value) or (shape is None and not np.ndim(value))
    if shape not in (None, np.shape(value)):
        raise InvalidInput(
            f"The outcome {name!r} has shape {np.shape(value)}, but earlier results have {shape}. "
            "Fill in NaN for what is missing, and tell it again."
        )
    return True


def _same_setting(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first == second and all(
        isinstance(first[name], bool) == isinstance(second[name], bool) for name in first
    )
