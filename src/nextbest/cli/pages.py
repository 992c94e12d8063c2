"""`nextbest report` and `nextbest serve`."""

from pathlib import Path
from typing import Annotated

import typer

from nextbest.cli.options import Fixed, StudyPath, check_output, read_within, with_storage
from nextbest.cli.terminal import say
from nextbest.studyfile import StudyFile


def report(
    path: StudyPath,
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")] = Path("report.html"),
    fixed: Fixed = None,
) -> None:
    """Write the plots and tables of a study as one HTML file."""
    from nextbest.report import write_report

    file = StudyFile(path)
    check_output(output, file, replace=True)
    study, held = read_within(file, fixed)
    write_report(study, output, title=path.stem, fixed=held)
    say(f"Wrote {output}.")


def serve(
    path: StudyPath,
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
    """Run a study from a browser, or through a JSON API."""
    from nextbest import web

    file = with_storage(path, "serve")
    reference = render or file.keys.render
    function = file.import_function(reference) if reference else None
    web.serve(
        file.open(),
        host=host,
        port=port,
        token=token,
        render=function,
        fixed=file.fixed,
        shared=file.keys.shared,
        title=path.stem,
    )
