"""`nextbest ask` and `nextbest tell`: a study for programs in any language, as lines of JSON."""

import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from nextbest.cli.options import Count, Fixed, StudyPath, context, with_storage
from nextbest.errors import InvalidInput
from nextbest.exchange import Message, jsonable, record, record_message
from nextbest.studyfile.schema import describe_faults

EXAMPLE = '{"id": 0, "result": 0.31}'


def ask(path: StudyPath, number: Count = 1, fixed: Fixed = None) -> None:
    """Print new trials, one JSON object a line. They are pending until told."""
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
    """Record results or answers given as JSON, and print each trial as it now stands."""
    study = with_storage(path, "tell").open()
    if text is None and sys.stdin.isatty():
        raise InvalidInput(f"Give a result as an argument, such as '{EXAMPLE}', or pipe lines of JSON in.")
    for number, line in enumerate(sys.stdin.buffer if text is None else [text], 1):
        if not line.strip():
            continue
        try:
            emit(record(record_message(study, _parse(line))))
        except InvalidInput as error:
            place = f"Line {number}: " if text is None else ""
            raise InvalidInput(
                f"{place}{error}{' Earlier lines are recorded.' if number > 1 else ''}"
            ) from error


def emit(data: Mapping[str, Any]) -> None:
    """One line of strict JSON on standard output, with null for what is missing."""
    print(json.dumps(jsonable(data), allow_nan=False), flush=True)


def _parse(line: str | bytes) -> Message:
    try:
        return Message.model_validate(json.loads(line))
    except ValidationError as error:
        raise InvalidInput(" ".join(describe_faults(error, "The message"))) from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"This is not JSON: {error}. Write one object a line, such as {EXAMPLE}."
        ) from error
