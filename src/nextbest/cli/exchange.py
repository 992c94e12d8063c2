"""`nextbest ask`, `tell` and `export`: trials for other programs, as lines of JSON or as a table."""

import codecs
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np
import typer
from pydantic import ValidationError

from nextbest import Study, Trial
from nextbest.cli.options import (
    FORMAT,
    Count,
    Fixed,
    Force,
    StudyPath,
    TableOutput,
    check_table_output,
    context,
    with_storage,
)
from nextbest.cli.terminal import emit, emit_csv, say
from nextbest.front.messages import Message, answer_record, record_message
from nextbest.history.trials import own_columns, record
from nextbest.sheets.cells import CANCELLED, FAILED
from nextbest.sheets.writing import csv_text, write_rows
from nextbest.studyfile import StudyFile
from nextbest.studyfile.keys import describe_faults
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import count, format_argument

EXAMPLE = '{"id": 0, "result": 0.31}'


def ask(path: StudyPath, number: Count = 1, fixed: Fixed = None) -> None:
    file = with_storage(path, "ask")
    for trial in file.open().ask(number, fixed=context(file, fixed), shared=file.keys.shared):
        emit(record(trial))


def tell(
    path: StudyPath,
    text: Annotated[
        str | None,
        typer.Argument(metavar="[JSON]", help=f"Such as {EXAMPLE}. By default, lines of standard input."),
    ] = None,
) -> None:
    study = with_storage(path, "tell").open()
    if text is None and sys.stdin.isatty():
        raise InvalidInput(f"Give a result as an argument, such as '{EXAMPLE}', or pipe lines of JSON in.")
    for number, message in _messages(sys.stdin.buffer if text is None else [os.fsencode(text)]):
        try:
            emit(record(record_message(study, _parse(message))))
        except InvalidInput as error:
            place = f"Line {number}: " if text is None else ""
            kept = " Earlier lines are recorded." if number > 1 else ""
            raise InvalidInput(f"{place}{error}{kept}") from error


def _messages(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each message and the number of its first line, as soon as it is whole. It may be indented, as by jq."""
    numbered = enumerate(lines, 1)
    for number, message in numbered:
        if message.removeprefix(codecs.BOM_UTF8).strip() == b"{":
            for _, line in numbered:
                message += line
                if line.rstrip() == b"}":
                    break
        if message.strip():
            yield number, message


def _parse(message: bytes) -> Message:
    try:
        return Message.model_validate(json.loads(message))
    except ValidationError as error:
        raise InvalidInput(" ".join(describe_faults(error, "The message"))) from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"This is not JSON: {error}. Write one object a line, such as {EXAMPLE}."
        ) from error


def export(
    path: StudyPath,
    form: Annotated[Literal["csv", "json"], FORMAT] = "csv",
    output: TableOutput = None,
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
        emit_csv(csv_text(_rows(file, study)))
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
    # Apart from the results, or a reader of the sheet would take them for final ones.
    ends = [trial.latest if trial.state == "stopped" else {} for trial in trials]
    last = dict.fromkeys(name for each in ends for name in each if not np.ndim(each[name]))
    columns = {f"last {name}": [each.get(name) for each in ends] for name in last} | own_columns(trials)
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
