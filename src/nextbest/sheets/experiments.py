"""From the cells of a table to experiments, or to one message that lists every cell at fault."""

import math
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.history.kinds import Censored, Kind, limits_only, sides_of
from nextbest.history.records import FILE_ROUNDING, Trial, same_setting
from nextbest.sheets.cells import CANCELLED, FAILED
from nextbest.sheets.grids import Layout
from nextbest.sheets.tables import Table, read_table, some_rows
from nextbest.sheets.values import BadCell, Fault, excess, refuse_cells, result_reader, setting_reader
from nextbest.space import Categorical, Integer, Ordinal, Parameter, Real, Space

if TYPE_CHECKING:
    from nextbest.study import Study


@dataclass(frozen=True)
class Experiment:
    """One row. Its `state` is that of a Trial, and its `outcomes` are those that hold a number or a limit."""

    row: int
    params: dict[str, Any]
    outcomes: dict[str, float | Censored]
    state: str


@dataclass(frozen=True)
class Sheet:
    """The experiments of a sheet, with `notes` on what the user should know of how it was read."""

    table: Table
    outcomes: tuple[str, ...]
    experiments: tuple[Experiment, ...]
    notes: tuple[str, ...]

    def tell(self, study: "Study") -> None:
        """Give `study` the rows that it does not have yet. A row completes a pending trial of its setting."""
        with study.transaction():
            for experiment, pending in _news(self.experiments, study.trials, study.space):
                trial = pending or study.add(experiment.params, by_hand=True)
                if experiment.state == "done":
                    study.tell(trial, dict.fromkeys(self.outcomes, math.nan) | experiment.outcomes)
                elif experiment.state == FAILED:
                    study.fail(trial, f"marked as failed in row {experiment.row}")
                elif experiment.state == CANCELLED:
                    study.cancel(trial)


def _news(
    experiments: Sequence[Experiment], trials: Sequence[Trial], space: Space
) -> list[tuple[Experiment, Trial | None]]:
    """The experiments that no trial records, each with a pending trial of its setting if one is left."""
    numbers = sorted(value for each in trials for value in each.params.values() if isinstance(value, float))

    def key(params: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
        """A number stands for its place among those of the trials, which its rounding does not change."""
        return frozenset(
            (
                name,
                bisect_left(numbers, value - FILE_ROUNDING * abs(value))
                if isinstance(value, float)
                else value,
            )
            for name, value in params.items()
        )

    # Settings that may be the same share a list, so that a long sheet is not compared with every trial.
    unclaimed = defaultdict(list)
    for trial in trials:
        unclaimed[key(trial.params)].append(trial)

    def claim(experiment: Experiment, state: str, outcomes: Mapping[str, Any]) -> Trial | None:
        sides = sides_of(outcomes)
        near = unclaimed[key(experiment.params)]
        for trial in near:
            if (
                trial.state == state
                and same_setting(space, trial.params, experiment.params)
                and all(
                    np.isclose(trial.outcomes.get(name, math.nan), value, FILE_ROUNDING, atol=0).all()
                    and trial.censored.get(name) == sides.get(name)
                    for name, value in limits_only(outcomes).items()
                )
            ):
                near.remove(trial)
                return trial
        return None

    unknown = [each for each in experiments if not claim(each, each.state, each.outcomes)]
    return [(each, claim(each, "pending", {})) for each in unknown]


def read_sheet(
    path: str | os.PathLike[str],
    space: Space | Mapping[str, Parameter],
    outcomes: str | Sequence[str] = (),
    *,
    kinds: Mapping[str, Kind] | None = None,
    layout: Layout | None = None,
    keep_outside: bool = False,
) -> Sheet:
    """Read a CSV file or a workbook that has a column for each parameter and each of `outcomes`.

    A setting far outside its range is refused as a slip, unless `keep_outside`. So is a result that does
    not fit its outcome's entry in `kinds`, such as `study.goal.kinds`.
    """
    space = space if isinstance(space, Space) else Space(space)
    outcomes = [outcomes] if isinstance(outcomes, str) else outcomes
    listed = [each for each in space.parameters.values() if isinstance(each, Categorical | Ordinal)]
    words = [option for each in listed for option in each.options if isinstance(option, str)]
    table = read_table(Path(path), [*space.names, *outcomes], layout or Layout(), words)
    columns = {name: table.column(name) for name in [*space.names, *outcomes]}
    readers = {name: result_reader(columns[name], (kinds or {}).get(name)) for name in outcomes}
    for name, parameter in space.parameters.items():
        readers[name] = setting_reader(columns[name], parameter, keep_outside)
    experiments: list[Experiment] = []
    faults: list[Fault] = []
    overruled = []
    for row, cells in zip(table.row_numbers, table.rows, strict=True):
        if all(cells[column.index] == "" for column in columns.values()):
            continue
        values, bad = {}, {}
        for name, column in columns.items():
            try:
                values[name] = readers[name](cells[column.index])
                if (
                    name in outcomes
                    and (row, column.index) in table.grid.merged
                    and isinstance(values[name], float | Censored)
                ):
                    raise BadCell(
                        "is merged with the cell above. Unmerge them, and give each row its own result."
                    )
            except BadCell as error:
                bad[name] = Fault(row, column, cells[column.index], str(error))
        params = {name: values[name] for name in space.names if name in values}
        for name in _inactive(space, params):
            params.pop(name, None)
            bad.pop(name, None)
        results = {name: values.get(name) for name in outcomes}
        numbers = {name: value for name, value in results.items() if isinstance(value, float | Censored)}
        mark = next((word for word in (CANCELLED, FAILED) if word in results.values()), None)
        if mark == CANCELLED and bad:
            continue
        if mark == FAILED and numbers:
            overruled.append(row)
        faults += bad.values()
        state = mark or ("done" if numbers else "pending")
        experiments.append(Experiment(row, params, {} if mark else numbers, state))
    refuse_cells(table, faults)
    notes = list(table.notes)
    if overruled:
        notes.append(
            f"{table.grid.title}: the numbers beside 'failed' in {some_rows(overruled)} are not used. "
            "If only one measurement is missing, leave that cell blank."
        )
    if not keep_outside:
        notes += _outside_notes(table, space, experiments)
    return Sheet(table, tuple(outcomes), tuple(experiments), tuple(notes))


def _inactive(space: Space, params: Mapping[str, Any]) -> set[str]:
    """The parameters that their `when` switches off. Their cells may hold anything."""
    conditional = {name: each for name, each in space.parameters.items() if each.when}
    if not conditional:
        return set()
    stand_ins = {n: p.low if isinstance(p, Real | Integer) else p.options[0] for n, p in conditional.items()}
    return conditional.keys() - space.check({**stand_ins, **params}, partial=True).keys()


def _outside_notes(table: Table, space: Space, experiments: Sequence[Experiment]) -> Iterator[str]:
    for name, parameter in space.parameters.items():
        if not isinstance(parameter, Real | Integer):
            continue
        settings = {each.row: each.params[name] for each in experiments if name in each.params}
        if rows := [row for row, value in settings.items() if excess(value, parameter) > 0]:
            yield (
                f"{table.grid.title}: {name!r} is outside {parameter.low:g} to {parameter.high:g} in "
                f"{some_rows(rows)}. That is used; suggestions stay inside."
            )
