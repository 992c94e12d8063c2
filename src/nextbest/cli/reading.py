"""The commands that only read a study: `best`, `report` and `export`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from nextbest import Study, Trial
from nextbest.cli.options import (
    Fixed,
    Force,
    Gains,
    StudyPath,
    check_output,
    check_table_output,
    read_within,
    worthwhile_in,
)
from nextbest.cli.printing import emit, emit_csv, show_leaders, show_ranking
from nextbest.cli.terminal import say, show
from nextbest.front.briefing import Briefing, naming_of
from nextbest.front.messages import answer_record
from nextbest.history.trials import own_columns, record
from nextbest.sheets.cells import CANCELLED, FAILED
from nextbest.sheets.writing import write_rows
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.formatting import count, format_argument, format_cell


def best(
    path: StudyPath,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
    fixed: Fixed = None,
    worthwhile: Gains = None,
) -> None:
    file = StudyFile(path)
    study, held = read_within(file, fixed)
    typed = format_argument(path)
    if study.goal.preference and not study.comparisons:
        raise NotReady(f"Nothing has been compared yet. Start with: nextbest compare {typed}")
    if not any(trial.state == "done" for trial in study.trials):
        raise NotReady(f"There is no result yet. To see where to start: nextbest next {typed}")
    briefing = Briefing.of(study, held, naming_of(file), worthwhile_in(file, worthwhile))
    if form == "json":
        emit(briefing.record())
        return
    _show_advice(briefing)
    if study.goal.preference:
        show_ranking(file, study, held)
    else:
        show_leaders(file, study, held)
    show("\nHow far to trust this", "bold")
    for name, verdict in briefing.verdicts.items():
        show(f"{name}: {verdict.text}", "" if verdict.is_useful else "yellow")
    show("\nWhat to do next", "bold")
    show(str(briefing.decision or briefing.next_step))


def _show_advice(briefing: Briefing) -> None:
    show(briefing.heading, "bold")
    for name, value in briefing.params.items():
        show(f"  {name} = {format_cell(value)}")
    if briefing.forecasts:
        show(f"\n{briefing.expectation}", "bold")
        for name, forecast in briefing.forecasts.items():
            show(f"  {name}: {forecast}")
        show(f"  {briefing.legend}", "dim")
    for title, sentences, style in (("Cautions", briefing.cautions, "yellow"), ("Why", briefing.remarks, "")):
        if sentences:
            show(f"\n{title}", "bold")
        for sentence in sentences:
            show(f"  {sentence}", style)


def report(
    path: StudyPath,
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")] = Path("report.html"),
    fixed: Fixed = None,
    worthwhile: Gains = None,
) -> None:
    from nextbest.report import write_report

    file = StudyFile(path)
    check_output(output, file, replace=True)
    study, held = read_within(file, fixed)
    render = file.import_function(file.keys.render) if file.keys.render else None
    write_report(
        study,
        output,
        title=path.stem,
        fixed=held,
        naming=naming_of(file),
        render=render,
        worthwhile=worthwhile_in(file, worthwhile),
    )
    say(f"Wrote {output}.")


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
    columns = own_columns(trials)
    own = [f"trial {name}" if name in taken else name for name in ("id", *columns)]
    yield [own[0], *names, *outcomes, *notes, *own[1:]]
    for trial, result in zip(trials, results, strict=True):
        blank = {FAILED: FAILED, CANCELLED: CANCELLED, "stopped": CANCELLED}.get(trial.state)
        measured = [
            trial.notes.get(name, blank) if result.get(name) is None else result[name] for name in outcomes
        ]
        cells = [*map(trial.params.get, names), *measured, *map(trial.notes.get, notes)]
        yield [trial.id, *cells, *(column[trial.id] for column in columns.values())]


def _results(trial: Trial) -> dict[str, object]:
    """Outcomes by column, with a column for each entry of a vector."""
    return {
        f"{name}{list(index) or ''}": None if math.isnan(value) else float(value)
        for name, values in trial.outcomes.items()
        for index, value in np.ndenumerate(values)
    } | {name: trial.readings[name] for name in trial.censored}
