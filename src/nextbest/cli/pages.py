"""`nextbest report` and `nextbest serve`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbest import InvalidInput, Study
from nextbest.cli.options import Fixed, Gains, StudyPath, check_output, read_within, worthwhile_in
from nextbest.cli.terminal import say
from nextbest.front.briefing import naming_of
from nextbest.studyfile import StudyFile
from nextbest.studyfile.loading import import_function
from nextbest.support.files import is_address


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
    render = import_function(file.keys.render, path.parent) if file.keys.render else None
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


def serve(
    where: Annotated[
        str, typer.Argument(metavar="STUDY", help="A study file, a SQLite file or a postgresql:// URL.")
    ],
    name: Annotated[str | None, typer.Option(help="Which study, if a database holds several.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(envvar="NEXTBEST_TOKEN", help="The secret that requests need; by default a new one."),
    ] = None,
    render: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Turns parameters into an image, a sound or text."),
    ] = None,
) -> None:
    from nextbest import web

    options: dict[str, Any] = {"host": host, "port": port, "token": token}
    path = Path(where)
    if is_address(where) or _is_sqlite(path):
        function = import_function(render, Path()) if render else None
        title = name or ("Study" if is_address(where) else path.stem)
        web.serve(Study.load(where, name=name), render=function, title=title, **options)
        return
    if name:
        raise InvalidInput("--name chooses among the studies of a database. A study file has its own `name`.")
    file = StudyFile(path)
    function = import_function(reference, path.parent) if (reference := render or file.keys.render) else None
    web.serve(file, render=function, fixed=file.fixed, shared=file.keys.shared, title=path.stem, **options)


def _is_sqlite(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False
