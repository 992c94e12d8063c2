"""Trials as a DataFrame, and a DataFrame's rows as trials."""

import math
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nextbest.history import Goal, History, Trial
from nextbest.history.events import Cancelled, Failed
from nextbest.history.goals import DURATION
from nextbest.history.kinds import Censored, Kind, reading_in
from nextbest.history.ledger import Ledger
from nextbest.history.rows import checked_setting, records_of, settings_of
from nextbest.history.trials import FILE_ROUNDING, Block, is_blank, own_columns, require_room, same_setting
from nextbest.space import Space
from nextbest.study.changes import checked_block, end, place, tell, to_correct, trial_for
from nextbest.study.results import Result, is_failure
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import is_number, shown

if TYPE_CHECKING:
    import pandas as pd


class Row(NamedTuple):
    """One experiment of a table. Its `id`, `state` and `error` are those that `frame_of` wrote, if it did."""

    params: dict[str, Any]
    result: Result
    id: Any
    state: object
    error: object
    block: Block | None


def frame_of(history: History) -> "pd.DataFrame":
    """One row for each trial, indexed by id. A vector outcome keeps one column, of arrays.

    A reading that is only a limit is an `Above` or a `Below`, so that it never passes for a number. A stopped
    trial has the values of its last step.
    """
    import pandas as pd

    trials, names = history.trials, history.space.names
    readings = [trial.latest for trial in trials]
    outcomes = dict.fromkeys(name for each in readings for name in each)
    outcomes = outcomes or dict.fromkeys(objective.name for objective in history.goal.objectives)
    columns: dict[str, Sequence[Any]] = {name: [trial.params.get(name) for trial in trials] for name in names}
    columns |= {name: [each.get(name, np.nan) for each in readings] for name in outcomes}
    for name in dict.fromkeys(name for trial in trials for name in trial.notes):
        columns[name] = [trial.notes.get(name, trial.readings.get(name)) for trial in trials]
    for name, column in own_columns(trials).items():
        columns[_label(name, columns)] = column
    return pd.DataFrame(columns, index=pd.RangeIndex(len(trials), name=_label("id", columns)))


def rows_of(frame: "pd.DataFrame", noise: Any, block: Block | None, ledger: Ledger) -> list[Row]:
    """The checked rows. Outcomes are the columns that the goal reads, and any others that hold numbers.

    A column `block` has the blocks, unless the study has that name already. Its gaps are the given `block`.
    """
    require_room(len(frame))
    space, goal = ledger.space, ledger.goal
    records = records_of(frame)
    for name in (name for name in frame.columns if name not in space.parameters):
        _read_text(records, name, goal.kinds.get(name))
    blocks = _label("block", {*space.names, *goal.stated_names, *goal.kinds, *goal.computed, *ledger.shapes})
    blocks = "trial block" if "trial block" in frame.columns else blocks
    names = _outcome_columns([name for name in frame.columns if name != blocks], records, space, goal)
    state, error = (_label(name, {*space.names, *names, *goal.computed}) for name in ("state", "error"))
    ids, own = [None] * len(frame), {}
    if state in frame.columns:  # Then `frame_of` wrote the table, with columns that are no outcomes.
        own = _own_headings(names, ledger)
        # The ids are the index, or a column if the table came from a file.
        heading = "trial id" if "trial id" in (frame.index.name, *names) else "id"
        if frame.index.name == heading:
            ids = frame.index.tolist()
        elif heading in names and heading not in goal.stated_names:
            ids, own["id"] = [record[heading] for record in records], heading
    names = [name for name in names if name not in own.values()]
    rows = []
    for label, given_id, record in zip(frame.index, ids, records, strict=True):
        cells = {name: math.nan if record[name] is None else record[name] for name in names}
        try:
            params = checked_setting(space, settings_of(record, space), ledger.trials)
            result = Result.of(cells, noise, space, goal, record.get(own.get(DURATION)))
            own_block = checked_block(block if record.get(blocks) is None else record[blocks])
        except InvalidInput as fault:
            raise InvalidInput(f"Row {label}: {fault} No row was told.") from None
        rows.append(Row(params, result, given_id, record.get(state), record.get(error), own_block))
    return rows


def _own_headings(names: list[str], ledger: Ledger) -> dict[str, str]:
    """Which of these columns hold the trials' duration and steps, and are not outcomes with those names."""
    wanted = [DURATION, "steps"] if ledger.goal.steps else [DURATION]
    headings = {name: f"trial {name}" if f"trial {name}" in names else name for name in wanted}
    outcomes = {*ledger.goal.stated_names, *ledger.shapes}
    return {name: each for name, each in headings.items() if each in names and each not in outcomes}


def _read_text(records: list[dict[Any, Any]], name: Any, kind: Kind | None) -> None:
    """Parse a column that has a cell such as '<0.05', which makes pandas read all its cells as text."""
    texts = [record for record in records if isinstance(record[name], str)]
    readings = [reading_in(record[name], kind) for record in texts]
    if any(each is not None for each in readings):
        for record, reading in zip(texts, readings, strict=True):
            with suppress(ValueError):
                record[name] = float(record[name]) if reading is None else reading


def record_rows(ledger: Ledger, rows: list[Row], *, correct: bool) -> list[Trial]:
    """Record each row in the trial that it was written from, an equal pending one or a new one."""
    unclaimed, before = dict(ledger.pending), tuple(ledger.trials)
    ids: dict[int, None] = {}
    for row in rows:
        trial = _source(row, before, ledger.space)
        if trial is None and correct:
            trial = to_correct(ledger, row.params, (each.id for each in before if each.id not in ids))
        if trial is None or trial.id in ids:
            trial = trial_for(ledger, row.params, among=unclaimed)
        unclaimed.pop(trial.id, None)
        ids[trial.id] = None
        _record(ledger, trial, row, correct=correct)
        place(ledger, ledger.trials[trial.id], row.block, correct=correct)
    return [ledger.trials[number] for number in ids]


def _source(row: Row, trials: Sequence[Trial], space: Space) -> Trial | None:
    """The trial that has the row's id and its setting."""
    if row.id not in range(len(trials)):
        return None
    trial = trials[int(row.id)]
    return trial if same_setting(space, trial.params, row.params) else None


def _record(ledger: Ledger, trial: Trial, row: Row, *, correct: bool) -> None:
    """Record what the row says and the trial does not. A row that is merely out of date changes nothing."""
    told, known = row.result.readings, trial.readings
    unchanged = {name: known[name] for name, value in told.items() if _alike(known.get(name), value)}
    is_known = all(name in unchanged or is_blank(value) for name, value in told.items())
    result = replace(row.result, readings={**told, **unchanged})
    if row.state == "stopped":
        if trial.state == "pending":  # A table has no curves, so there is nothing to learn from.
            end(ledger, trial, Cancelled, "it was stopped early")
    elif row.state in ("failed", "cancelled"):
        if is_known and row.state == trial.state:
            return
        ending, error = (Failed, row.error or "failed") if row.state == "failed" else (Cancelled, row.error)
        why = None if error is None else str(error)
        end(ledger, trial, ending, why, correct=correct, keeping=None if is_known else result)
    elif row.state == "pending" and trial.state != "done" and is_failure(ledger, trial, result):
        return
    elif not is_known or trial.state != "done":
        tell(ledger, trial, result, correct=correct)


def _alike(first: Any, second: Any) -> bool:
    """Whether two values are equal, but for the rounding of a file."""
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    if isinstance(first, Censored):
        first, second = first.limit, second.limit
    return math.isclose(first, second, rel_tol=FILE_ROUNDING)


def _outcome_columns(
    columns: list[Any], records: list[dict[Any, Any]], space: Space, goal: Goal
) -> list[str]:
    others = [name for name in columns if name not in space.parameters and name not in goal.computed]
    for name in goal.stated_names:
        if name not in columns and name not in space.parameters:
            raise InvalidInput(f"The table has no column {name!r}, only {shown(others)}. No row was told.")
    return [
        name
        for name in others
        if name in (*goal.stated_names, *goal.kinds)
        or (isinstance(name, str) and _numeric([each[name] for each in records]))
    ]


def _numeric(cells: list[Any]) -> bool:
    """Whether a column holds numbers, limits or vectors, and nothing else but blanks."""
    filled = [cell for cell in cells if cell is not None]
    return bool(filled) and all(
        is_number(cell) or isinstance(cell, list | np.ndarray | Censored) for cell in filled
    )


def _label(name: str, taken: Container[str]) -> str:
    """The heading for a trial's own `name`, which gets a prefix if the user has a column of that name."""
    return _label(f"trial {name}", taken) if name in taken else name
