"""`nextbest ask` and `nextbest tell`: a study for programs in any language, as lines of JSON."""

import codecs
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer
from pydantic import ValidationError

from nextbest.cli.options import Count, Fixed, StudyPath, context, with_storage
from nextbest.cli.printing import emit
from nextbest.front.messages import Message, record_message
from nextbest.history.trials import record
from nextbest.studyfile.keys import describe_faults
from nextbest.support.errors import InvalidInput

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
