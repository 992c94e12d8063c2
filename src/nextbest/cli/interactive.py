"""The commands that let a person work on a study: `compare` in the terminal, and `serve` in a browser."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbest import Study
from nextbest.cli.options import Fixed, StudyPath, context
from nextbest.cli.standing import show_ranking
from nextbest.cli.terminal import say, show, show_table
from nextbest.front.briefing import open_question
from nextbest.studyfile import StudyFile
from nextbest.studyfile.loading import import_function
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.files import is_address
from nextbest.support.formatting import count

PROMPT = "[a] or [b] is better, [s]ame, s[k]ip, [u]ndo, [q]uit"
WORDS = {"a": "a", "b": "b", "s": "same", "=": "same", "k": "skip", "u": "undo", "q": "quit"}


def compare(path: StudyPath, fixed: Fixed = None) -> None:
    file = StudyFile(path)
    if not file.keys.preference:
        raise InvalidInput(f"{path} has objectives. To compare options, its goal must be preference = true.")
    study, held = file.open(), context(file, fixed)

    with suppress(KeyboardInterrupt, EOFError):
        _interview(file, study, held)
    say(f"\n{count(len(study.comparisons), 'answer')} saved. The same command goes on from here.")
    if study.comparisons:
        show_ranking(file, study, held)


def _interview(file: StudyFile, study: Study, fixed: dict[str, Any] | None) -> None:
    while True:
        first, second = open_question(study, fixed, file.keys.shared)
        values = [{**trial.params, **trial.readings} for trial in (first, second)]
        known = {name for each in values for name in each}
        names = [name for name in (*file.outcomes, *study.space.names) if name in known]
        show(f"\nQuestion {len(study.comparisons) + 1}", "bold")
        show_table(["", "A", "B"], [[name, *(each.get(name) for each in values)] for name in names])
        match _read_answer():
            case "a":
                study.prefer(first, over=second)
            case "b":
                study.prefer(second, over=first)
            case "same":
                study.tie(first, second)
            case "skip":
                study.skip(first, second)
            case "undo":
                try:
                    study.undo()
                except NotReady as error:
                    say(str(error), "yellow")
            case _:
                return


def _read_answer() -> str:
    """One key on a terminal, where other keys do nothing; from a pipe, a line with the key or the word."""
    say(PROMPT, "cyan")
    while True:
        typed = (typer.getchar() if sys.stdin.isatty() else input()).strip().lower()
        if (answer := WORDS.get(typed, typed)) in WORDS.values():
            say(f"> {answer}", "dim")
            return answer
        if not sys.stdin.isatty():
            say(f"{typed!r} is no answer. {PROMPT}", "yellow")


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
