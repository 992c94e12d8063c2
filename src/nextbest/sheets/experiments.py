"""The experiments in a sheet: reading them from its cells, and matching them with the trials of a study.

A row has no id, so its cells must tell which trial it stands for.
"""

import math
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nextbest.history.kinds import Censored, Kind, limits_only, sides_of
from nextbest.history.trials import FILE_ROUNDING, Trial, is_blank, same_setting
from nextbest.sheets.cells import CANCELLED, FAILED, RUNNING, as_text, fold, unescape
from nextbest.sheets.exports import STATES, STOPPED, export_of
from nextbest.sheets.grids import Layout
from nextbest.sheets.tables import Table, read_tables, require_room, some_rows
from nextbest.sheets.values import (
    FAULTS_SHOWN,
    READING,
    Fault,
    Reader,
    read_column,
    read_results,
    refuse_cells,
    setting_reader,
)
from nextbest.space import Parameter, Space
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import count, format_setting

if TYPE_CHECKING:
    from nextbest.study import Study


@dataclass(frozen=True)
class Experiment:
    """One row. Its `state` is that of a Trial, and its `outcomes` are those that hold a number or a limit.

    It has a `worksheet` if several are pooled. Its `name` and `details` are the user's own text.
    """

    row: int
    params: dict[str, Any]
    outcomes: dict[str, float | Censored]
    state: str
    worksheet: str | None = None
    block: str | None = None
    name: str = ""
    details: Mapping[str, str] = field(default_factory=dict)
    is_running: bool = False

    @property
    def place(self) -> int | str:
        """Its row, after its worksheet if it has one, as in "May!7"."""
        return f"{self.worksheet}!{self.row}" if self.worksheet else self.row


Fit = Callable[[Trial, Experiment], bool]


class News(NamedTuple):
    """A row that no trial records in full, and the `trial` that it completes, or changes."""

    experiment: Experiment
    trial: Trial | None = None
    is_change: bool = False


def news_in(
    experiments: Sequence[Experiment], trials: Sequence[Trial], space: Space, *, may_be_changed: bool
) -> list[News]:
    """The rows that the `trials` lack. Each trial stands for one row at most."""
    if not trials:
        return [News(each) for each in experiments]
    unclaimed = _Unclaimed(trials, space)
    rest = [each for each in experiments if not unclaimed.claim(each, _records)]
    completed = {at: trial for at, each in enumerate(rest) if (trial := unclaimed.claim(each, _is_part_of))}
    ended = [at for at, each in enumerate(rest) if at not in completed and each.state != "pending"]
    changed = _changed({at: rest[at] for at in ended}, unclaimed) if may_be_changed else {}
    news = []
    for at, each in enumerate(rest):
        trial = completed.get(at) or changed.get(at) or unclaimed.claim(each, _is_pending)
        news.append(News(each, trial, at in changed))
    return news


class _Unclaimed:
    """The trials that no row stands for yet. `claimed` has the others."""

    def __init__(self, trials: Sequence[Trial], space: Space) -> None:
        self.trials, self._space, self.claimed = trials, space, dict[int, Trial]()
        values = (value for each in trials for value in each.params.values())
        self._numbers = sorted(value for value in values if isinstance(value, float))
        # Settings that may be the same share a list, so that a long sheet is not compared with every trial.
        self._near = defaultdict(list)
        for trial in trials:
            self._near[self.key(trial.params)].append(trial)

    def key(self, params: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
        """A number stands for its place among those of the trials, which its rounding does not change."""
        return frozenset(
            (name, bisect_left(self._numbers, value - FILE_ROUNDING * abs(value)))
            if isinstance(value, float)
            else (name, value)
            for name, value in params.items()
        )

    def find(self, row: Experiment, fits: Fit) -> Iterator[Trial]:
        """Those at the row's setting that fit."""
        near = (each for each in self._near[self.key(row.params)] if fits(each, row))
        return (each for each in near if same_setting(self._space, each.params, row.params))

    def claim(self, row: Experiment, fits: Fit) -> Trial | None:
        """The first of those, which no other row can then have."""
        trial = next(self.find(row, fits), None)
        return trial and self.take(trial)

    def take(self, trial: Trial) -> Trial:
        self._near[self.key(trial.params)].remove(trial)
        self.claimed[trial.id] = trial
        return trial


def _changed(rows: Mapping[int, Experiment], unclaimed: _Unclaimed) -> dict[int, Trial]:
    """For those of the `rows` that were probably told with other contents, the trials that they became.

    A new result at a tried setting may as well be a replicate from another sheet. It is taken for a change
    if this sheet shows signs of having been told: some of its rows are known, or nothing else is in the
    sheet or in the study.
    """
    known = sorted(unclaimed.claimed)
    has_known_results = any(each.state != "pending" for each in unclaimed.claimed.values())

    def distance(trial: Trial) -> int:
        """The rows of one sheet are told together, so their trials lie close together."""
        return max(known[0] - trial.id, trial.id - known[-1], 0) if known else 0

    def nearest(row: Experiment, fits: Fit) -> Trial | None:
        return min(unclaimed.find(row, fits), key=distance, default=None)

    def is_suspect(row: Experiment) -> bool:
        """Whether its setting has a trial that ended, and no pending one that is more likely meant."""
        ended, pending = nearest(row, _has_ended), nearest(row, _is_pending)
        if ended and pending:
            return bool(known) and distance(ended) <= distance(pending)
        return ended is not None

    suspects = [at for at, row in rows.items() if is_suspect(row)]
    finished = [each for each in unclaimed.trials if each.state in ("done", "failed")]
    if not (has_known_results or len(suspects) in (len(rows), len(finished))):
        return {}
    changed = {}
    for at in suspects:
        if trial := nearest(rows[at], _has_ended):
            changed[at] = unclaimed.take(trial)
    # A corrected setting leaves a trial among the sheet's own, with the same results and no row.
    orphans = [each for each in finished if each.id not in unclaimed.claimed and distance(each) <= 1]
    for at, row in rows.items() if has_known_results and orphans else ():
        if at in changed or not row.outcomes or nearest(row, _is_pending):
            continue
        if trial := next((each for each in orphans if _differs_in_one_setting(each, row)), None):
            orphans.remove(trial)
            changed[at] = unclaimed.take(trial)
    return changed


def _differs_in_one_setting(trial: Trial, row: Experiment) -> bool:
    differences = sum(trial.params.get(name) != value for name, value in row.params.items())
    return differences == 1 and _records(trial, row)


def _is_pending(trial: Trial, row: Experiment) -> bool:
    return trial.state == "pending"


def _has_ended(trial: Trial, row: Experiment) -> bool:
    return trial.state in ("done", "failed")


def _records(trial: Trial, row: Experiment) -> bool:
    is_in_block = row.state != "done" or row.block is None or row.block == str(trial.block)
    return trial.state == row.state and is_in_block and _has_readings(trial, row.outcomes)


def _is_part_of(trial: Trial, row: Experiment) -> bool:
    """Whether the row has only gained something since it was told, such as a second result or its block."""
    both = {
        name: value
        for name, value in row.outcomes.items()
        if not is_blank(trial.outcomes.get(name, math.nan))
    }
    is_in_block = trial.block is None or row.block in (None, str(trial.block))
    return trial.state == row.state == "done" and is_in_block and bool(both) and _has_readings(trial, both)


def _has_readings(trial: Trial, readings: Mapping[str, Any]) -> bool:
    sides = sides_of(readings)
    return all(
        np.isclose(trial.outcomes.get(name, math.nan), value, FILE_ROUNDING, atol=0).all()
        and trial.censored.get(name) == sides.get(name)
        for name, value in limits_only(readings).items()
    )


@dataclass(frozen=True)
class Sheet:
    """The experiments of a sheet, with `notes` on what the user should know of how it was read.

    `block` is the column that has their blocks.
    """

    tables: tuple[Table, ...]
    outcomes: tuple[str, ...]
    experiments: tuple[Experiment, ...]
    notes: tuple[str, ...]
    block: str | None = None

    @property
    def table(self) -> Table:
        """The table that new rows belong in: that of the last worksheet."""
        return self.tables[-1]

    def tell(self, study: "Study", *, correct: bool = False, replicates: bool = False) -> None:
        """Give `study` the rows that it does not have yet. A row completes a pending trial of its setting.

        A row that has changed since it was told is refused. With `correct=True`, it replaces what its trial
        had. With `replicates=True`, it is another run.
        """
        if correct and replicates:
            raise InvalidInput("A row either corrects a trial or repeats it. Pass only one of those options.")
        with study.transaction():
            news = news_in(self.experiments, study.trials, study.space, may_be_changed=not replicates)
            if not correct and (changes := [each for each in news if each.is_change]):
                raise InvalidInput(_changes_message(self.table.grid.path, changes))
            for experiment, trial, is_change in news:
                if trial and is_change and not same_setting(study.space, trial.params, experiment.params):
                    study.cancel(trial, f"row {experiment.place} has its corrected settings", correct=True)
                    trial = None
                trial = trial or study.add(experiment.params, by_hand=True)
                if experiment.state == "done":
                    outcomes = dict.fromkeys(self.outcomes, math.nan) | experiment.outcomes
                    study.tell(trial, outcomes, block=experiment.block, correct=is_change)
                elif experiment.state == FAILED:
                    study.fail(trial, f"marked as failed in row {experiment.place}", correct=is_change)
                elif experiment.state == CANCELLED:
                    study.cancel(trial, correct=is_change)


def _changes_message(path: Path, changes: Sequence[News]) -> str:
    def held(entry: Experiment | Trial, readings: Mapping[str, Any]) -> str:
        result = format_setting(readings) if entry.state == "done" else entry.state
        return f"{result} at {format_setting(entry.params)}" + (f" in {entry.block}" if entry.block else "")

    lines = [
        f"  Row {row.place}: {held(row, row.outcomes)}. Trial {trial.id}: {held(trial, trial.readings)}."
        for row, trial, _ in changes[:FAULTS_SHOWN]
        if trial
    ]
    return "\n".join(
        [
            f"{path}: {count(len(changes), 'row')} may have changed since being told. No row was told.",
            *lines,
            "Pass correct=True to correct those trials, or replicates=True if these are further runs.",
        ]
    )


def read_sheet(
    path: str | os.PathLike[str],
    space: Space | Mapping[str, Parameter],
    outcomes: str | Sequence[str] = (),
    *,
    kinds: Mapping[str, Kind] | None = None,
    layout: Layout | None = None,
    keep_outside: bool = False,
    block: str | None = None,
    run_name: str | None = None,
    details: Sequence[str] = (),
    content: bytes | None = None,
) -> Sheet:
    """Read a CSV file or a workbook that has a column for each parameter and each of `outcomes`.

    A setting far outside its range is refused as a slip, unless `keep_outside`. So is a result that does
    not fit its outcome's entry in `kinds`, such as `study.goal.kinds`. `block` names a column of days,
    plates or operators, each of which shifts its results. The column `run_name` names each row, and
    the columns `details` are kept as text. `content` is read in place of the file's own.
    """
    space = space if isinstance(space, Space) else Space(space)
    outcomes = [outcomes] if isinstance(outcomes, str) else outcomes
    names = [*space.names, *outcomes]
    tables = read_tables(Path(path), names, layout or Layout(), text_choices(space), content)
    if outcomes:  # Without them, its rows are candidates.
        require_room(tables)
    return sheet_of(tables, space, outcomes, kinds or {}, keep_outside, block, run_name, details)


def text_choices(space: Space) -> list[str]:
    """The choices that are text. A row that has one is not taken for a row of labels."""
    options = (option for each in space.parameters.values() for option in each.options)
    return [option for option in options if isinstance(option, str)]


def sheet_of(
    tables: Sequence[Table],
    space: Space,
    outcomes: Sequence[str],
    kinds: Mapping[str, Kind],
    keep_outside: bool = False,
    block: str | None = None,
    run_name: str | None = None,
    details: Sequence[str] = (),
) -> Sheet:
    """As `read_sheet`, from tables that have been read."""
    experiments, notes = list[Experiment](), list[str]()
    for table in tables:
        readers = {
            name: setting_reader(table.column(name), parameter, keep_outside)
            for name, parameter in space.parameters.items()
        }
        own, remarks = experiments_in(table, readers, outcomes, kinds, space)
        if not keep_outside:
            remarks += _outside_notes(space, own)
        if run_name or details:
            names, texts = _texts(table, run_name), {name: _texts(table, name) for name in details}
            own = [replace(each, details={name: texts[name][each.row] for name in details}) for each in own]
            own = [replace(each, name=names[each.row]) for each in own]
        if block:
            blocks = _blocks(table, block, [*space.names, *outcomes])
            own = [replace(each, block=blocks[each.row]) for each in own]
            if blank := [each.row for each in own if each.state == "done" and not each.block]:
                remarks.append(f"{block!r} is blank in {some_rows(blank)}, which count as one block.")
        experiments += [replace(each, worksheet=table.grid.worksheet) for each in own] if tables[1:] else own
        notes += [*table.notes, *(f"{table.grid.title}: {remark}" for remark in remarks)]
    return Sheet(tuple(tables), tuple(outcomes), tuple(experiments), tuple(notes), block)


def _texts(table: Table, name: str | None) -> dict[int, str]:
    """By row, the text of a column, or blanks if none is named."""
    cells = table.column(name).cells if name else [""] * len(table.rows)
    return {row: unescape(as_text(cell)) for row, cell in zip(table.row_numbers, cells, strict=True)}


def _blocks(table: Table, name: str, taken: Sequence[str]) -> dict[int, str | None]:
    """Each row's block, as it was first spelt."""
    if table.column(name) in map(table.column, taken):
        raise InvalidInput(f"{name!r} is a parameter or a result, so it cannot be the `block` as well.")
    spellings = dict[str, str]()
    return {row: spellings.setdefault(fold(text), text) or None for row, text in _texts(table, name).items()}


def experiments_in(
    table: Table,
    readers: Mapping[str, Reader],
    outcomes: Sequence[str],
    kinds: Mapping[str, Kind],
    space: Space | None = None,
) -> tuple[list[Experiment], list[str]]:
    """The rows, with the settings that `readers` give, and remarks on them.

    The cell of a parameter that is inactive in `space` may hold anything.
    """
    columns = {name: read_column(table, table.column(name), read) for name, read in readers.items()}
    for name in outcomes:
        columns.setdefault(name, read_results(table, table.column(name), kinds.get(name)))
    indices, states = [table.index(name) for name in columns], _texts(table, export_of(table.columns).state)
    is_conditional = space and any(each.when for each in space.parameters.values())
    experiments, faults, overruled, stopped = [], list[Fault](), [], []
    lines = zip(*columns.values(), strict=True)
    for row, cells, line in zip(table.row_numbers, table.rows, lines, strict=True):
        values = dict(zip(columns, line, strict=True))
        bad = {name: each for name, each in values.items() if type(each) is Fault}
        if bad and all(cells[index] == "" for index in indices):
            continue
        params = {name: values[name] for name in readers if name not in bad}
        for name in _inactive(space, params) if space and is_conditional else ():
            params.pop(name, None)
            bad.pop(name, None)
        results = [values[name] for name in outcomes]
        numbers = {name: values[name] for name in outcomes if isinstance(values[name], READING)}
        status = states[row].upper()
        mark = CANCELLED if CANCELLED in results else FAILED if FAILED in results else STATES[status]
        if status in STOPPED:
            stopped.append(row)
        # A program's trial may have ended, or be waiting, before it has a setting.
        if bad and (mark == CANCELLED or STATES[status]):
            continue
        if mark == FAILED and numbers and not STATES[status]:
            overruled.append(row)
        faults += bad.values()
        state = mark or ("done" if numbers else "pending")
        experiments.append(
            Experiment(row, params, {} if mark else numbers, state, is_running=RUNNING in results)
        )
    refuse_cells(table, faults)
    remarks = []
    if overruled:
        remarks.append(
            f"the numbers beside 'failed' in {some_rows(overruled)} are not used. "
            "If only one measurement is missing, leave that cell blank."
        )
    if stopped:
        remarks.append(f"trials that were stopped early are not used: {some_rows(stopped)}.")
    return experiments, remarks


def _inactive(space: Space, params: Mapping[str, Any]) -> set[str]:
    """The parameters that their `when` switches off."""
    lowest = {name: (each.options or each.bounds)[0] for name, each in space.parameters.items() if each.when}
    return lowest.keys() - space.check({**lowest, **params}, partial=True).keys()


def _outside_notes(space: Space, experiments: Sequence[Experiment]) -> Iterator[str]:
    for name, parameter in space.parameters.items():
        active = (each for each in experiments if name in each.params)
        if rows := [each.row for each in active if parameter.excess(each.params[name]) > 0]:
            low, high = parameter.bounds
            yield (
                f"{name!r} is outside {low:g} to {high:g} in {some_rows(rows)}. "
                "That is used; suggestions stay inside."
            )
