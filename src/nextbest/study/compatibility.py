"""What may differ when a study's space is edited, or a stored study is opened again."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nextbest.history import Trial
from nextbest.history.events import ParameterAdded
from nextbest.history.kinds import misfit
from nextbest.history.ledger import Ledger
from nextbest.history.trials import named_values
from nextbest.space import Parameter, Space
from nextbest.space.parameters import Range
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import is_number, shown

# Another machine, or another release of NumPy, may change a function's last digits.
SCORE_TOLERANCE = 1e-6


def additions(
    before: Space, space: Space, trials: Sequence[Trial], earlier: Mapping[str, Any]
) -> list[ParameterAdded]:
    """The events that give `trials` their `earlier` values of the parameters that `space` adds.

    It refuses a space in which the trials would lose their meaning.
    """
    _require_old_parameters(before, space, trials)
    if not (new := [name for name in space.names if name not in before.parameters]):
        return []
    values = {
        name: space.parameters[name].admit(earlier[name], f"earlier {name!r}")
        for name in new
        if name in earlier
    }
    active = space.coding.active(space.coding.amounts([{**each.params, **values} for each in trials]))
    events = []
    for name in new:
        if any(name in each.outcomes or name in each.notes for each in trials):
            raise InvalidInput(
                f"{name!r} is in the trials' results, so it cannot become a parameter. Rename it."
            )
        if numbers := [each.id for each in trials if active[each.id, space.coding.index[name]]]:
            if name not in values:
                raise InvalidInput(
                    f"The study's parameters are {list(before.names)}, not {list(space.names)}. To add "
                    f"{name!r}, say what it was in the trials so far: "
                    f"change_space(space, earlier={{{name!r}: ...}}), or `earlier` in a study file."
                )
            events.append(ParameterAdded(name, values[name], numbers))
    return events


def _require_old_parameters(before: Space, space: Space, trials: Sequence[Trial]) -> None:
    if not before.parameters.keys() <= space.parameters.keys():
        raise InvalidInput(
            f"The study's parameters are {list(before.names)}, not {list(space.names)}. None can be dropped: "
            "hold it with ask(fixed=...), or start another study that calls learn_from with this one."
        )
    for name, earlier in before.parameters.items():
        parameter = space.parameters[name]
        if earlier.is_ordered != parameter.is_ordered:
            raise InvalidInput(f"{name!r} was {earlier}, and cannot become {parameter}.")
        for trial in trials if parameter != earlier else ():
            if name in trial.params and not _has_place(trial.params[name], parameter):
                raise InvalidInput(
                    f"{name!r} cannot become {parameter}: trial {trial.id} has the value "
                    f"{shown(trial.params[name])}, which has no place on that scale. Start another study."
                )


def require_same_goal(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse a goal, as JSON, that is not `stored`. Only what `_identity` leaves out may differ.

    The steps may be raised, but not lowered.
    """
    if _identity(stored) != _identity(given) or given.get("steps", 0) < stored.get("steps", 0):
        raise InvalidInput(
            f"The stored study is to {_in_words(stored)}, not to {_in_words(given)}. "
            "Open it with Study.load, or use another storage or name."
        )


def require_fitting_results(ledger: Ledger) -> None:
    """Refuse kinds of outcome that the stored results do not fit."""
    for trial in ledger.trials:
        for name, reading in trial.readings.items() if trial.state == "done" else ():
            if why := misfit(ledger.goal.kinds.get(name), reading):
                raise InvalidInput(
                    f"The stored result {shown(reading)} of trial {trial.id} for {name!r} {why}"
                )


def require_same_functions(ledger: Ledger) -> None:
    """Refuse a function of the goal that gives other values for the stored results than it once did."""
    for name, formula in ledger.goal.functions.items():
        pairs = [
            (trial, before, formula.value(named_values(ledger.space, trial.params, trial.outcomes)))
            for trial in ledger.trials
            if trial.state == "done" and (before := ledger.scores.get(trial.id, {}).get(name)) is not None
        ]
        # A score near 0 may be the difference of large numbers.
        floor = SCORE_TOLERANCE**2 * max((abs(before) for _, before, _ in pairs), default=0)
        for trial, before, now in pairs:
            if not math.isclose(before, now, rel_tol=SCORE_TOLERANCE, abs_tol=floor):
                raise InvalidInput(
                    f"The function {name!r} is not the one that the stored study had: for trial {trial.id} "
                    f"it gives {now:.9g}, not {before:.9g}. Give the same function. To judge every result by "
                    "the new one, open the study once with Study.load(storage, callables=..., rescore=True)."
                )


def differences(before: Space, after: Space) -> str:
    """What changes from one space to another that has its parameters, in words."""
    changes = [
        f"{name!r} from {before.parameters[name]} to {parameter}"
        if name in before.parameters
        else f"{name!r} is added"
        for name, parameter in after.parameters.items()
        if repr(parameter) != repr(before.parameters.get(name))
    ]
    old, new = before.rules.labels, after.rules.labels
    changes += [f"the constraint {label} is dropped" for label in old if label not in new]
    changes += [f"the constraint {label} is added" for label in new if label not in old]
    return "; ".join(changes) or "the candidates, or the order of parameters or constraints"


def _has_place(value: Any, parameter: Parameter) -> bool:
    """A list of choices can encode a value that it lacks, but a range holds only numbers."""
    return not isinstance(parameter, Range) or (is_number(value) and parameter.on_scale(value))


def _identity(goal: Mapping[str, Any]) -> tuple[Any, ...]:
    """The parts of a goal that stay the same throughout a study."""
    aims = [(one["direction"], one["name"], one["of"]) for one in goal["objectives"]]
    compared = goal["preference"] and goal["preference"]["outcomes"]
    return aims, compared, goal["constraints"], "steps" in goal, goal.get("stand_ins")


def _in_words(goal: Mapping[str, Any]) -> str:
    aims = [
        f"{one['direction']} {one['name']!r}" + (f" of {one['of']!r}" if one["of"] else "")
        for one in goal["objectives"]
    ]
    if goal["preference"]:
        aims = [f"learn preferences over {goal['preference']['outcomes'] or 'settings'}"]
    terms = [f" subject to {goal['constraints']}"] if goal["constraints"] else []
    terms += [f" with {name} = {goal[name]}" for name in ("steps", "stand_ins") if goal.get(name)]
    return (" and ".join(aims) or "find a setting") + "".join(terms)
