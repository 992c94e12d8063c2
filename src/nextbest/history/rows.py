"""Settings in any of the forms that users give them in, as points."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.history import Trial
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.space.scalars import shown
from nextbest.space.tables import is_frame, require_unique_columns


def is_setting(value: object) -> bool:
    """Whether `value` is one setting: a mapping, or a trial or a recommendation that has one."""
    return not is_frame(value) and isinstance(getattr(value, "params", value), Mapping)


def encoded(space: Space, rows: Any) -> Array:
    """The points (m, P) of one setting, a list of them, a DataFrame, or an array (m, P) of values."""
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
    return space.encode([_checked(row, space) for row in rows])


def _checked(row: Any, space: Space) -> Mapping[str, Any]:
    """A trial was checked when it was made, and may hold a choice that the space has since dropped."""
    if isinstance(row, Trial) and row.params.keys() <= space.parameters.keys():
        return row.params
    return space.check(getattr(row, "params", row))


def records_of(frame: Any) -> list[dict[Any, Any]]:
    """A DataFrame's rows, with None in every kind of blank cell."""
    require_unique_columns(frame, "The table")
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def settings_of(row: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The parameters in a table's row."""
    return {name: value for name, value in row.items() if name in space.parameters}
