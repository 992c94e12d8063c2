"""The command line. Data go to standard output and messages to standard error."""

import io
import logging
import sys
from itertools import takewhile
from typing import Annotated

import typer

from nextbest.addresses import refuse_address
from nextbest.cli import best, compare, exchange, export, init, pages, run, suggest
from nextbest.cli.terminal import MessageHandler, say, show
from nextbest.errors import NextbestError

app = typer.Typer(
    help="What to try next when each experiment is dear. A study is one TOML file, which `init` can write.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("init")(init.init)
app.command("next")(suggest.suggest)
app.command("best")(best.best)
app.command("report")(pages.report)
app.command("run")(run.run)
app.command("compare")(compare.compare)
app.command("serve")(pages.serve)
app.command("export")(export.export)
app.command("ask")(exchange.ask)
app.command("tell")(exchange.tell)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        show(f"nextbest {version('nextbest')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: with 1 after a message about wrong input, with 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Data are UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logger, handler = logging.getLogger("nextbest"), MessageHandler()
    logger.addHandler(handler)
    try:
        # A complaint about usage would repeat an address. Only `serve` takes one, as its first word.
        words = list(takewhile("--".__ne__, sys.argv[1:] if arguments is None else arguments))
        for word in words[2 if words[:1] == ["serve"] else 0 :]:
            if word.lower().startswith("postgres"):
                refuse_address(word)
        app(arguments, prog_name="nextbest")
    except (NextbestError, OSError) as error:
        say(str(error), "red")
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
