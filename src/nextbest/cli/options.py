"""Arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbest.sheets.cells import Column, tidy
from nextbest.sheets.values import BadCell, setting_reader
from nextbest.sheets.writing import TABLE_SUFFIXES
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.files import check_writable

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")]
Count = Annotated[int, typer.Option("-n", "--count", min=1, help="How many experiments.")]
FORMAT = typer.Option("--format", help="How to print the answer.")
TableOutput = Annotated[Path | None, typer.Option("-o", "--output", help="A new .csv or .xlsx to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]
Fixed = Annotated[
    list[str] | None,
    typer.Option("--fixed", metavar="NAME=VALUE", help="A setting that is not ours to choose. Repeatable."),
]


def context(file: StudyFile, assignments: Sequence[str] | None) -> dict[str, Any] | None:
    """The file's `fixed` values, overridden by those of --fixed."""
    return file.fixed | assigned(file, assignments, "--fixed") or None


def assigned(file: StudyFile, assignments: Sequence[str] | None, option: str) -> dict[str, Any]:
    """The values that an `option` gave as NAME=VALUE."""
    values = {}
    for assignment in assignments or ():
        names = [name for name in file.space.names if assignment.startswith(f"{name}=")]
        if not names:
            advice = did_you_mean(assignment.partition("=")[0], file.space.names)
            raise InvalidInput(f"{option} {assignment!r} must be a parameter, '=' and a value. {advice}")
        name = max(names, key=len)
        text = tidy(assignment.removeprefix(f"{name}="))
        column = Column(name, 0, [text], usual_decimal=".")
        read = setting_reader(column, file.space.parameters[name], file.keys.keep_outside)
        try:
            values[name] = read(text)
        except BadCell as error:
            raise InvalidInput(f"{option} {name}: {text!r} {error}") from error
    return values


def with_storage(path: Path, command: str) -> StudyFile:
    file = StudyFile(path)
    if not file.keys.storage:
        raise InvalidInput(
            f"`nextbest {command}` keeps what it learns in a storage, but {path} has a sheet. "
            'Use `nextbest next` with a sheet, or replace `sheet` with storage = "study.db".'
        )
    return file


def check_table_output(output: Path, file: StudyFile, *, replace: bool) -> None:
    if output.suffix.lower() not in TABLE_SUFFIXES:
        raise InvalidInput(
            f"{output}: -o writes tables. Name it .csv or .xlsx. For JSON, use: --format json > FILE"
        )
    check_output(output, file, replace=replace)


def check_output(output: Path, file: StudyFile, *, replace: bool) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would destroy data."""
    check_writable(output)
    if not output.exists():
        return
    keys = file.keys
    descriptors = [each.descriptors for each in keys.parameters.values()]
    named = [keys.sheet, keys.candidates, *descriptors, *keys.learn_from]
    own = [file.path, *(file.path.parent / name for name in named if isinstance(name, str))]
    own += [file.storage] if isinstance(file.storage, Path) else []
    if any(path.exists() and output.samefile(path) for path in own):
        raise InvalidInput(f"{output} is part of the study, and is never overwritten. Choose another name.")
    if not replace:
        raise InvalidInput(f"{output} exists. Choose another name, or add --force to replace it.")
