"""Trials as a table, and tables as settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.errors import InvalidInput
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.space import Space

if TYPE_CHECKING:
    import pandas as pd

BOOKKEEPING = ("state", "reason", "error")


def is_frame(value: object) -> bool:
    """Whether `value` is a DataFrame, without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "to_dict")


def encoded(space: Space, rows: Any) -> Array:
    """The points (m, P) of one mapping, of a list of them, or of a DataFrame."""
    if is_frame(rows):
        rows = [settings_of(row, space) for row in rows.to_dict("records")]
    elif isinstance(rows, Mapping):
        rows = [rows]
    elif not isinstance(rows, Iterable) or isinstance(rows, str):
        raise InvalidInput(f"Give settings as a list of mappings or a DataFrame, not {rows!r}.")
    return space.encode([space.check(getattr(row, "params", row)) for row in rows])


def settings_of(row: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The parameters in a table's row."""
    return {name: value for name, value in row.items() if name in space.parameters}


def frame_of(history: History) -> "pd.DataFrame":
    """One row for each trial, indexed by id. A vector outcome keeps one column, of arrays."""
    import pandas as pd

    trials, names = history.trials, history.space.names
    outcomes = dict.fromkeys(name for trial in trials for name in trial.outcomes)
    outcomes = outcomes or dict.fromkeys(objective.name for objective in history.goal.objectives)
    columns: dict[str, Sequence[Any]] = {name: [trial.params.get(name) for trial in trials] for name in names}
    columns |= {name: [trial.outcomes.get(name, np.nan) for trial in trials] for name in outcomes}
    for name in BOOKKEEPING:
        label = name
        while label in columns:  # the user's own names come first
            label = f"trial {label}"
        columns[label] = [getattr(trial, name) for trial in trials]
    return pd.DataFrame(columns, index=pd.RangeIndex(len(trials), name="id"))
