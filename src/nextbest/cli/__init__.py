"""The command line. Data go to standard output and messages to standard error."""

import atexit
import gc
import io
import logging
import sys
from itertools import takewhile
from pkgutil import resolve_name
from typing import Annotated

import typer

from nextbest.support.errors import NextbestError
from nextbest.support.files import refuse_address

# With Python's default of 700 or 2,000, the garbage collector spends much of a command's time on a sheet.
OBJECTS_BETWEEN_COLLECTIONS = 100_000
HELP = "What to try next when each experiment is expensive. A study is one TOML file, which `init` can write."
# Each command's function, in a module of this package, and its help.
COMMANDS = {
    "init": ("init:init", "Write a study file for a sheet, and show what was guessed."),
    "next": (
        "suggest:suggest",
        "Suggest the next experiments, with their predicted results and the reasons.",
    ),
    "best": (
        "standing:best",
        "Say what to use, what to expect of it, how well the model predicts, and whether to go on.",
    ),
    "predict": ("predict:predict", "Say what to expect of a setting, or of each one in a sheet."),
    "report": ("standing:report", "Write what to do next, the plots and the tables as one HTML file."),
    "run": (
        "run:run",
        "Tune a program. It prints its result as a number, as NAME NUMBER, or as a line of JSON.",
    ),
    "compare": (
        "interactive:compare",
        "Find what you like best by choosing between two options. Every answer is saved at once.",
    ),
    "serve": ("interactive:serve", "Run a study from a browser, or through a JSON API."),
    "export": ("exchange:export", "Print every trial. The table can serve as the sheet of another study."),
    "ask": ("exchange:ask", "Print new trials, one JSON object a line. They are pending until told."),
    "tell": (
        "exchange:tell",
        "Record results or answers given as JSON, and print each trial as it now stands.",
    ),
}


def _app(words: list[str]) -> typer.Typer:
    """The command line, in which only the command among these `words` is loaded."""
    app = typer.Typer(
        callback=_options,
        help=HELP,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    chosen = next((word for word in words if word in COMMANDS), None)
    for name, (function, summary) in COMMANDS.items():
        command = resolve_name(f"{__name__}.{function}") if name == chosen else lambda: None
        app.command(name, help=summary)(command)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("nextbest", version("nextbest"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _say(message: str, style: str) -> None:
    from nextbest.cli.terminal import say  # `--help` has no use for all that this loads.

    say(message, style)


class _Warnings(logging.Handler):
    """Shows the library's warnings, except about failed trials: `run` announces those itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "failed_trial"):
            _say(record.getMessage(), "yellow")


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: with 1 after a message about wrong input, with 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Data are UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    given = sys.argv[1:] if arguments is None else arguments
    logger, handler = logging.getLogger("nextbest"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        # A complaint about usage would repeat an address. Only `serve` takes one, as its first word.
        words = list(takewhile("--".__ne__, given))
        for word in words[2 if words[:1] == ["serve"] else 0 :]:
            if word.lower().startswith("postgres"):
                refuse_address(word)
        if arguments is None:  # The process is ours, so we may collect garbage seldom, and not at its end.
            gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
            atexit.register(gc.freeze)
        _app(given)(arguments, prog_name="nextbest")
    except (NextbestError, OSError) as error:
        _say(str(error), "red")
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
