"""What may differ when a study's space is edited, or a stored study is opened again."""

from collections.abc import Mapping, Sequence
from typing import Any

from nextbest.errors import InvalidInput
from nextbest.history import Trial
from nextbest.space import Categorical, Parameter, Space
from nextbest.space.parameters import Range
from nextbest.space.scalars import is_number, shown


def require_same_parameters(before: Space, space: Space, trials: Sequence[Trial]) -> None:
    """Refuse a `space` in which trials of the one `before` would lose their meaning."""
    if before.parameters.keys() != space.parameters.keys():
        raise InvalidInput(
            f"The study's parameters are {list(before.names)}, not {list(space.names)}. "
            "Bounds, steps, choices and constraints can change; for other parameters, start another study."
        )
    for name, parameter in space.parameters.items():
        earlier = before.parameters[name]
        if isinstance(earlier, Categorical) != isinstance(parameter, Categorical):
            raise InvalidInput(f"{name!r} was {earlier}, and cannot become {parameter}.")
        for trial in trials if parameter != earlier else ():
            if name in trial.params and not _has_place(trial.params[name], parameter):
                raise InvalidInput(
                    f"{name!r} cannot become {parameter}: trial {trial.id} has the value "
                    f"{shown(trial.params[name])}, which has no place on that scale. Start another study."
                )


def require_same_goal(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse a goal, as JSON, that is not the `stored` one. Thresholds and `challenge` may differ."""
    if _said(stored) != _said(given):
        raise InvalidInput(
            f"The stored study is to {_said(stored)}, not to {_said(given)}. "
            "Open it with Study.load, or use another storage or name."
        )


def _has_place(value: Any, parameter: Parameter) -> bool:
    """A list has a stand-in for any value that it lacks, but a range holds only numbers."""
    return not isinstance(parameter, Range) or (is_number(value) and (value > 0 or not parameter.log))


def _said(goal: Mapping[str, Any]) -> str:
    aims = [
        f"{one['direction']} {one['name']!r}" + (f" of {one['of']!r}" if one["of"] else "")
        for one in goal["objectives"]
    ]
    aims = aims or [f"learn preferences over {goal['preference']['outcomes'] or 'settings'}"]
    return " and ".join(aims) + (f" subject to {goal['constraints']}" if goal["constraints"] else "")
