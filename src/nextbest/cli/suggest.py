"""`nextbest next`: the next experiments."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbest import Study, Trial
from nextbest.advice.forecasts import legend
from nextbest.cli.options import FORMAT, Fixed, Force, StudyPath, TableOutput, check_table_output, context
from nextbest.cli.plates import WELL, well_map, wells
from nextbest.cli.standing import summarise
from nextbest.cli.terminal import emit, emit_csv, say, show, show_table
from nextbest.front.briefing import forecasts, naming_of
from nextbest.front.record import keep
from nextbest.history.trials import record
from nextbest.sheets.cells import positions
from nextbest.sheets.tables import Table
from nextbest.sheets.workbooks import Obstacle
from nextbest.sheets.writing import append_rows, csv_text, derived_values, in_columns, write_rows
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput
from nextbest.support.files import check_writable
from nextbest.support.formatting import count, format_list, format_value

# At most this many untried choices are named.
CHOICES_SHOWN = 10

Record = dict[str, Any]


def suggest(
    path: StudyPath,
    number: Annotated[
        int | None, typer.Option("-n", "--count", min=1, help="How many experiments: one, or a full plate.")
    ] = None,
    form: Annotated[Literal["table", "csv", "json"], FORMAT] = "table",
    append: Annotated[bool, typer.Option("--append", help="Add them to the sheet as pending rows.")] = False,
    output: TableOutput = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Put them in a random order to run in.")] = False,
    plate: Annotated[
        Literal["24", "96", "384"] | None,
        typer.Option(help="Shuffle them, and give them the first wells of a plate of this size."),
    ] = None,
    fixed: Fixed = None,
    force: Force = False,
) -> None:
    file, size = StudyFile(path), int(plate or 0)
    sheet, number = file.sheet, number or size or 1
    if size and number > size:
        raise InvalidInput(
            f"A plate of {size} has no room for {number} experiments. Ask for one plate at a time."
        )
    if size and positions(WELL, file.space.names):
        raise InvalidInput(f"--plate fills in {WELL!r}, which is a parameter of this study. Rename that.")
    if append and not sheet:
        raise InvalidInput(
            "--append adds rows to a sheet, and a storage records its trials itself. "
            "Use -o batch.xlsx to write the batch as a new file."
        )
    if append and sheet:
        check_writable(sheet.table.grid.path)
    if output:
        check_table_output(output, file, replace=force)
    held, study = context(file, fixed), file.open()
    before, deserving = summarise(study), study.worth_testing(held)
    trials = study.ask(number, fixed=held, shared=file.keys.shared)
    if shuffle or plate:
        random.Random(f"{file.keys.seed} {len(study.trials)}").shuffle(trials)
    settings = [dict(trial.params) for trial in trials]
    extras = derived_values(sheet, file.space.names, settings) if sheet else [{} for _ in trials]
    for extra, well in zip(extras, wells(size) if size else (), strict=False):
        extra[WELL] = well
    records = [setting | extra for setting, extra in zip(settings, extras, strict=True)]
    if append and sheet:  # First, so that nobody starts on experiments that could not be added.
        _append(file, sheet.table, records, size)
    if sheet:
        keep(file, study, trials)
    say(before)
    if len(trials) < number:
        say(f"The space has only {count(len(trials), 'untried setting')} left.", "yellow")
    _name_untried(study, file.keys.shared)
    _print(file, study, trials, extras, form)
    for trial in deserving:
        naming, tests = naming_of(file), " and ".join(file.keys.stand_ins)
        say(f"{naming.noun.title()} {naming.number(trial)} deserves the test of {tests}.")
    written = count(len(trials), "row")
    if output:
        _write(output, file, records, size)
        say(f"Wrote {written} to {output}.")
    if append and sheet:
        say(f"Added {written} to {sheet.table.grid.title}. Fill in each result, or write 'failed'.")
    elif sheet:
        adding = "Add these rows to it, or use --append, so that they count as pending."
        say(f"{sheet.table.grid.path} is unchanged. {adding}")


def _append(file: StudyFile, table: Table, records: Sequence[Record], plate: int) -> None:
    known = [
        {name: value for name, value in each.items() if positions(name, table.header)} | file.pending_cells
        for each in records
    ]
    try:
        append_rows(table, known, [*file.space.names, *file.outcomes])
    except Obstacle as obstacle:
        path = table.grid.path
        names = (path.with_name(f"{path.stem}-batch-{number}.xlsx") for number in itertools.count(1))
        _write(beside := next(name for name in names if not name.exists()), file, records, plate)
        raise InvalidInput(
            f"{obstacle} It is unchanged. The batch is in {beside}: paste its rows in."
        ) from None


def _write(path: Path, file: StudyFile, records: Sequence[Record], plate: int) -> None:
    """With the sheet's columns, so that the rows can be pasted there; and a map of each varied setting."""
    table = file.sheet.table if file.sheet else None
    header = list(table.header) if table else [*file.space.names, *file.outcomes]
    header += [WELL] if plate and not positions(WELL, header) else []
    if table:
        rows = in_columns(replace(table, header=header), records)
    else:
        rows = [[each.get(name) for name in header] for each in records]
    maps = []
    for name in _varied(records) if plate else ():
        if name != WELL:
            maps += [*well_map(plate, name, [each.get(name) for each in records]), []]
    write_rows(path, [header, *rows], table, maps)


def _varied(records: Sequence[Record]) -> list[str]:
    names = dict.fromkeys(name for each in records for name in each)
    return [name for name in names if len({each.get(name) for each in records}) > 1]


def _name_untried(study: Study, shared: Sequence[str]) -> None:
    """A batch has one value of each shared parameter, so a campaign can end with some choices untried."""
    for name in shared:
        if not (parameter := study.space.parameters[name]).is_ordered:
            tried = {trial.params.get(name) for trial in study.trials if trial.state != "cancelled"}
            if untried := [format_value(choice) for choice in parameter.options if choice not in tried]:
                say(f"{name} is still untried as {format_list(untried, CHOICES_SHOWN)}.", "yellow")


def _print(
    file: StudyFile, study: Study, trials: Sequence[Trial], extras: Sequence[Record], form: str
) -> None:
    """Of the `extras`, a table shows those that differ from row to row."""
    names, others = file.space.names, _varied(extras)
    header = [file.sheet.table.column(name).name if file.sheet else name for name in names] + others
    rows = [
        [*map(t.params.get, names), *map(extra.get, others)] for t, extra in zip(trials, extras, strict=True)
    ]
    if form == "csv":
        emit_csv(csv_text([header, *rows]))
        return
    predicted = forecasts(study, [trial.params for trial in trials])
    if form == "json":
        for index, (trial, extra) in enumerate(zip(trials, extras, strict=True)):
            expected = {name: each[index]._asdict() for name, each in predicted.items()}
            emit(record(trial) | {"predicted": expected} | ({"columns": extra} if extra else {}))
        return
    # With a storage, the id is what `tell` needs.
    labels = [trial.id if file.keys.storage else place for place, trial in enumerate(trials, 1)]
    cells = [[labels[i], *row, *(str(each[i]) for each in predicted.values())] for i, row in enumerate(rows)]
    show_table(["id" if file.keys.storage else "#", *header, *predicted], cells)
    show()
    reasons, naming = dict[str, list[str]](), naming_of(file)
    for label, trial in zip(labels, trials, strict=True):
        reasons.setdefault(naming.retold(trial.reason), []).append(str(label))
    for reason, alike in reasons.items():
        show(f"{', '.join(alike)}: {reason}")
    if predicted:
        show(legend(each[0] for each in predicted.values()), "dim")
