"""`nextbest export`: every trial, as a table or as JSON."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from nextbest import Study, Trial
from nextbest.cli.data import emit, emit_csv
from nextbest.cli.options import Force, StudyPath, check_table_output
from nextbest.cli.terminal import say
from nextbest.front.records import answer_record, record
from nextbest.sheets.cells import CANCELLED, FAILED
from nextbest.sheets.writing import write_rows
from nextbest.study.frames import usage_of
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import count, format_argument


def export(
    path: StudyPath,
    form: Annotated[
        Literal["csv", "json"], typer.Option("--format", help="How to print the trials.")
    ] = "csv",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write a .csv or .xlsx instead.")
    ] = None,
    force: Force = False,
) -> None:
    file = StudyFile(path)
    if output and form == "json":
        raise InvalidInput(f"-o writes tables. For JSON, use: --format json > {format_argument(output)}")
    if output:
        check_table_output(output, file, replace=force)
    study = file.read()
    if output:
        write_rows(output, _rows(file, study))
        say(f"Wrote {count(len(study.trials), 'trial')} to {output}.")
    elif form == "csv":
        emit_csv(_rows(file, study))
    else:
        for trial in study.trials:
            emit(record(trial))
        for answer in study.comparisons:
            emit(answer_record(answer))


def _rows(file: StudyFile, study: Study) -> Iterator[list[object]]:
    trials, names = study.trials, file.space.names
    results = [_results(trial) for trial in trials]
    if study.goal.preference:
        for ranked in study.ranking():
            results[ranked.trial.id].setdefault("utility", ranked.mean)
    outcomes = list(dict.fromkeys(name for each in results for name in each)) or file.outcomes
    notes = list(dict.fromkeys(name for trial in trials for name in trial.notes if name not in outcomes))
    # A column of the user's own keeps its name.
    taken = {*names, *outcomes, *notes}
    usage = usage_of(trials)
    own = [f"trial {name}" if name in taken else name for name in ("id", *usage, "state", "reason", "error")]
    yield [own[0], *names, *outcomes, *notes, *own[1:]]
    for trial, result in zip(trials, results, strict=True):
        blank = {FAILED: FAILED, CANCELLED: CANCELLED, "stopped": CANCELLED}.get(trial.state)
        measured = [
            trial.notes.get(name, blank) if result.get(name) is None else result[name] for name in outcomes
        ]
        cells = [*map(trial.params.get, names), *measured, *map(trial.notes.get, notes)]
        yield [
            trial.id,
            *cells,
            *(each[trial.id] for each in usage.values()),
            trial.state,
            trial.reason,
            trial.error,
        ]


def _results(trial: Trial) -> dict[str, object]:
    """Outcomes by column, with a column for each entry of a vector."""
    return {
        f"{name}{list(index) or ''}": None if math.isnan(value) else float(value)
        for name, values in trial.outcomes.items()
        for index, value in np.ndenumerate(values)
    } | {name: trial.readings[name] for name in trial.censored}
