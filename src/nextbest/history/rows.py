"""Settings in any of the forms that users give them in, as points."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nextbest.history.trials import FILE_ROUNDING, Trial
from nextbest.numerics.arrays import Array
from nextbest.space import Categorical, Space
from nextbest.space.constraints import Constraint
from nextbest.space.parameters import Options
from nextbest.space.tables import is_frame, require_unique_columns
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import shown


def is_setting(value: object) -> bool:
    """Whether `value` is one setting: a mapping, or a trial or a recommendation that has one."""
    return not is_frame(value) and isinstance(getattr(value, "params", value), Mapping)


def encoded(space: Space, rows: Any, trials: Sequence[Trial] = ()) -> Array:
    """The points (m, P) of one setting, a list of them, a DataFrame, or an array (m, P) of values."""
    return space.encode([_checked(row, space, trials) for row in settings_in(space, rows)])


def settings_in(space: Space, rows: Any) -> list[Any]:
    """Any of those as a list, whose items are yet to be checked."""
    if is_frame(rows):
        rows = [settings_of(row, space) for row in records_of(rows)]
    elif is_setting(rows):
        rows = [rows]
    elif isinstance(rows, np.ndarray) and rows.shape[1:] == (space.dimension,):
        rows = [dict(zip(space.names, row, strict=True)) for row in rows.tolist()]
    elif not isinstance(rows, Iterable) or isinstance(rows, str | np.ndarray):
        raise InvalidInput(
            f"Give settings as a list of mappings, a DataFrame or an array of shape (m, {space.dimension}), "
            f"not {shown(rows)}."
        )
    return list(rows)


def _checked(row: Any, space: Space, trials: Sequence[Trial]) -> Mapping[str, Any]:
    """A trial was checked when it was made, and may hold a choice that the space has since dropped."""
    if isinstance(row, Trial) and row.params.keys() <= space.parameters.keys():
        return row.params
    setting = getattr(row, "params", row)
    if space.full_fidelity and is_setting(row):
        setting = {**space.full_fidelity, **setting}
    return checked_setting(space, setting, trials)


def checked_setting(space: Space, setting: Any, trials: Sequence[Trial]) -> dict[str, Any]:
    """`space.check`, which also takes a rounded choice, or a dropped one that `trials` have."""
    try:
        return space.check(setting)
    except InvalidInput:
        if not isinstance(setting, Mapping):
            raise
    wider = with_dropped_choices(space, [trial.params for trial in trials])
    return wider.check(
        {name: _unrounded(wider.parameters.get(name), value) for name, value in setting.items()}
    )


def with_dropped_choices(
    space: Space, settings: Sequence[Mapping[str, Any]], constraints: Sequence[Constraint] = ()
) -> Space:
    """`space`; or if it lacks choices that `settings` have, one that has those, and these `constraints`."""
    restored = {}
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Options):
            values = [*parameter.options, *(setting[name] for setting in settings if name in setting)]
            # Python holds True equal to 1, but they are different choices.
            choices = [value for _, value in dict.fromkeys((isinstance(each, bool), each) for each in values)]
            if len(choices) > len(parameter.options):
                restored[name] = Categorical(choices, when=parameter.when)
    return Space({**space.parameters, **restored}, constraints) if restored else space


def _unrounded(parameter: object, value: Any) -> Any:
    if not (isinstance(parameter, Options) and isinstance(value, float)):
        return value
    numbers = (each for each in parameter.options if isinstance(each, float))
    near = (each for each in numbers if math.isclose(each, value, rel_tol=FILE_ROUNDING))
    return min(near, key=lambda each: abs(each - value), default=value)


def records_of(frame: Any) -> list[dict[Any, Any]]:
    """A DataFrame's rows, with None in every kind of blank cell."""
    require_unique_columns(frame, "The table")
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def settings_of(row: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The parameters in a table's row."""
    return {name: value for name, value in row.items() if name in space.parameters}
