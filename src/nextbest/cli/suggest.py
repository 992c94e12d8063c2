"""`nextbest next`: the next experiments."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextbest import Study, Trial
from nextbest.advice.forecasts import legend
from nextbest.cli.options import Count, Fixed, Force, StudyPath, check_table_output, context
from nextbest.cli.standings import summarise
from nextbest.cli.terminal import emit, emit_csv, say, show, show_table
from nextbest.errors import InvalidInput
from nextbest.files import check_writable
from nextbest.front.briefing import forecasts
from nextbest.front.messages import record
from nextbest.sheets.writing import append_rows, in_columns, write_rows
from nextbest.spelling import count
from nextbest.studyfile import StudyFile


def suggest(
    path: StudyPath,
    number: Count = 1,
    form: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print them.")
    ] = "table",
    append: Annotated[
        bool, typer.Option("--append", help="Add them to the CSV sheet as pending rows.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write them to a new .csv or .xlsx.")
    ] = None,
    fixed: Fixed = None,
    force: Force = False,
) -> None:
    """Suggest the next experiments, with their predicted results and the reasons."""
    file = StudyFile(path)
    table = file.sheet.table if file.sheet else None
    if append and not (table and table.grid.dialect):
        raise InvalidInput(
            "--append adds rows to a CSV sheet. A workbook is never rewritten, and a storage records its "
            "trials itself. Use -o batch.xlsx to write the batch as a new file."
        )
    if append and table:
        check_writable(table.grid.path)
    if output:
        check_table_output(output, file, replace=force)
    study = file.open()
    before = summarise(study)
    trials = study.ask(number, fixed=context(file, fixed), shared=file.keys.shared)
    settings = [trial.params for trial in trials]
    if append and table:  # First, so that nobody starts on experiments that could not be added.
        append_rows(table, settings)
    say(before)
    if len(trials) < number:
        say(f"The space has only {count(len(trials), 'untried setting')} left.", "yellow")
    names = file.space.names
    header = [table.column(name).name for name in names] if table else list(names)
    rows: list[Sequence[object]] = [header, *([setting.get(name) for name in names] for setting in settings)]
    if form == "csv":
        emit_csv(rows)
    elif form == "json":
        predicted = forecasts(study, settings)
        for index, trial in enumerate(trials):
            expected = {name: each[index]._asdict() for name, each in predicted.items()}
            emit(record(trial) | {"predicted": expected})
    else:
        _show(file, study, trials)
    written = count(len(trials), "row")
    if output:
        if table:
            write_rows(output, [table.header, *in_columns(table, settings)], table)
        else:
            write_rows(output, [[*names, *file.outcomes], *rows[1:]])
        say(f"Wrote {written} to {output}.")
    if append and table:
        say(f"Added {written} to {table.grid.path}. Fill in each result, or write 'failed'.")
    elif table:
        adding = "Add these rows to it, or use --append," if table.grid.dialect else "Add these rows to it"
        say(f"{table.grid.path} is unchanged. {adding} so that they count as pending.")


def _show(file: StudyFile, study: Study, trials: Sequence[Trial]) -> None:
    names = file.space.names
    predicted = forecasts(study, [trial.params for trial in trials])
    # With a storage, the id is what `tell` needs.
    labels = [trial.id if file.keys.storage else place for place, trial in enumerate(trials, 1)]
    rows = []
    for index, (label, trial) in enumerate(zip(labels, trials, strict=True)):
        expected = [str(each[index]) for each in predicted.values()]
        rows.append([label, *map(trial.params.get, names), *expected])
    show_table(["id" if file.keys.storage else "#", *names, *predicted], rows)
    show()
    reasons: dict[str, list[str]] = {}
    for label, trial in zip(labels, trials, strict=True):
        reasons.setdefault(trial.reason, []).append(str(label))
    for reason, alike in reasons.items():
        show(f"{', '.join(alike)}: {reason}")
    if predicted:
        show(legend(each[0] for each in predicted.values()), "dim")
