"""Trials as a DataFrame, and a DataFrame's rows as trials."""

import math
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.history import Goal, History
from nextbest.space import Space
from nextbest.space.scalars import is_number
from nextbest.study.changes import Draft, require_room
from nextbest.study.results import Result
from nextbest.study.rows import records_of, settings_of

if TYPE_CHECKING:
    import pandas as pd

BOOKKEEPING = ("state", "reason", "error")


class Row(NamedTuple):
    """One experiment of a table. Its `state` and `error` are those that `frame_of` wrote, if it did."""

    params: dict[str, Any]
    result: Result
    state: object
    error: object


def frame_of(history: History) -> "pd.DataFrame":
    """One row for each trial, indexed by id. A vector outcome keeps one column, of arrays."""
    import pandas as pd

    trials, names = history.trials, history.space.names
    outcomes = dict.fromkeys(name for trial in trials for name in trial.outcomes)
    outcomes = outcomes or dict.fromkeys(objective.name for objective in history.goal.objectives)
    columns: dict[str, Sequence[Any]] = {name: [trial.params.get(name) for trial in trials] for name in names}
    columns |= {name: [trial.outcomes.get(name, np.nan) for trial in trials] for name in outcomes}
    for name in BOOKKEEPING:
        columns[_label(name, columns)] = [getattr(trial, name) for trial in trials]
    return pd.DataFrame(columns, index=pd.RangeIndex(len(trials), name="id"))


def rows_of(frame: "pd.DataFrame", noise: Any, space: Space, goal: Goal) -> list[Row]:
    """The checked rows. Outcomes are the columns that the goal reads, and any others that hold numbers."""
    require_room(len(frame))
    records = records_of(frame)
    names = _outcome_columns(list(frame.columns), records, space, goal)
    state, error = (_label(name, {*space.names, *names, *goal.computed}) for name in ("state", "error"))
    rows = []
    for label, record in zip(frame.index, records, strict=True):
        cells = {name: math.nan if record[name] is None else record[name] for name in names}
        try:
            params, result = space.check(settings_of(record, space)), Result.of(cells, noise, space, goal)
        except InvalidInput as fault:
            raise InvalidInput(f"Row {label}: {fault} No row was told.") from None
        rows.append(Row(params, result, record.get(state), record.get(error)))
    return rows


def record_rows(draft: Draft, rows: list[Row]) -> list[int]:
    """Record each row, in an equal pending trial or a new one, and return their ids."""
    unclaimed, ids = dict(draft.ledger.pending), []
    for params, result, state, error in rows:
        trial = draft.trial(params, among=unclaimed)
        unclaimed.pop(trial.id, None)
        ids.append(trial.id)
        if not result.blank or state not in ("pending", "failed", "cancelled"):
            draft.tell(trial, result)
        if state == "failed":
            draft.end(trial, "failed", str(error or "failed"))
        elif state == "cancelled":
            draft.end(trial, "cancelled", None if error is None else str(error))
    return ids


def _outcome_columns(
    columns: list[Any], records: list[dict[Any, Any]], space: Space, goal: Goal
) -> list[str]:
    others = [name for name in columns if name not in space.parameters and name not in goal.computed]
    for name in goal.stated_names:
        if name not in columns and name not in space.parameters:
            raise InvalidInput(
                f"The table has no column {name!r}. {did_you_mean(name, others)} No row was told."
            )
    return [
        name
        for name in others
        if name in goal.stated_names or (isinstance(name, str) and _numeric([each[name] for each in records]))
    ]


def _numeric(cells: list[Any]) -> bool:
    """Whether a column holds numbers or vectors, and nothing else but blanks."""
    filled = [cell for cell in cells if cell is not None]
    return bool(filled) and all(is_number(cell) or isinstance(cell, list | np.ndarray) for cell in filled)


def _label(name: str, taken: Container[str]) -> str:
    """The column for a trial's own `name`: the user's names come first."""
    return _label(f"trial {name}", taken) if name in taken else name
