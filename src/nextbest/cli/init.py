"""`nextbest init`: a study file from a sheet."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextbest.cli.terminal import say, show, show_table
from nextbest.sheets import Layout
from nextbest.sheets.cells import Column, as_text
from nextbest.sheets.experiments import sheet_of
from nextbest.sheets.guessing import Guess, guess_space
from nextbest.sheets.tables import pooled
from nextbest.space import Space
from nextbest.studyfile.drafting import draft
from nextbest.support.errors import InvalidInput
from nextbest.support.files import refuse_address, write_file
from nextbest.support.formatting import count, format_argument, format_list, format_value

Names = list[str] | None
# A sheet of descriptors can have a thousand columns.
MAX_SHOWN = 25


def init(
    sheet: Annotated[Path, typer.Argument(help="A CSV file or an .xlsx workbook of experiments.")],
    maximize: Annotated[
        Names, typer.Option(metavar="NAME", help="A result that should be high. Repeatable.")
    ] = None,
    minimize: Annotated[
        Names, typer.Option(metavar="NAME", help="A result that should be low. Repeatable.")
    ] = None,
    inputs: Annotated[
        Names, typer.Option(metavar="NAME", help="An input, in place of guessing. Repeatable.")
    ] = None,
    setting: Annotated[
        Names, typer.Option(metavar="NAME", help="An input, whatever is guessed. Repeatable.")
    ] = None,
    ignore: Annotated[
        Names, typer.Option(metavar="NAME", help="No input, whatever is guessed. Repeatable.")
    ] = None,
    block: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column of days, plates or operators that shift results."),
    ] = None,
    worksheet: Annotated[
        Names, typer.Option(metavar="NAME", help="The worksheet to read. Repeat it to pool several.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if in doubt.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The encoding, if misjudged.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="By default, beside the sheet.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the study file if it exists.")] = False,
) -> None:
    maximize, minimize = maximize or [], minimize or []
    if not maximize + minimize:
        raise InvalidInput('Name the column of results, as in --maximize "Yield" or --minimize "Cost".')
    refuse_address(sheet)
    layout = Layout(worksheet, encoding, decimal)
    output = output or sheet.parent / f"{sheet.stem}.toml"
    if output.exists() and sheet.exists() and output.samefile(sheet):
        raise InvalidInput(f"{output} is the sheet itself. Choose another name for the study file.")
    if output.exists() and not force:
        raise InvalidInput(f"{output} exists. Add --force to replace it, or choose another name with -o.")
    answers = dict.fromkeys(setting or [], True) | dict.fromkeys(ignore or [], False)
    guess = guess_space(
        sheet, maximize + minimize, inputs or [], layout, answers, _ask if can_ask() else None, block
    )
    write_file(output, draft(guess, len(maximize), layout, output).encode())
    _show_guess(guess, len(maximize))
    for note in guess.notes:
        say(note, "yellow")
    if guess.likely_blocks and not block:
        name = guess.likely_blocks[0]
        say(
            f"If results shift from one {name!r} to the next, that can be taken out: run this again with "
            f"--block {format_argument(name)} --force, or remove the # before `block` in {output}.",
            "yellow",
        )
    try:
        sheet_of(guess.tables, Space(guess.parameters), guess.results, {})
    except InvalidInput as error:
        say(f"Mend these before going on. {error}".replace(" Nothing was written.", ""), "yellow")
    say(f"Wrote {output}. Check its inputs and ranges, then: nextbest next {format_argument(output)} -n 5")


def can_ask() -> bool:
    """Whether a person is there to see a question and to answer it."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def _ask(column: Column, why: str) -> bool:
    cells = format_list([*dict.fromkeys(as_text(cell) for cell in column.cells if cell != "")], 5)
    say(f"{column.name!r} ({cells}) {why}.")
    return typer.confirm("Is it a setting that you choose before an experiment?", default=None, err=True)


def _show_guess(guess: Guess, maximized: int) -> None:
    goals = [f"{'maximize' if i < maximized else 'minimize'} {name}" for i, name in enumerate(guess.results)]
    table = pooled(guess.tables)
    show(f"{table.grid.title}: {count(len(table.rows), 'row')}; {', '.join(goals)}\n", "bold")
    show_table(
        ["Input", "Values"],
        [
            (name, each.describe() + f", when {each.when}" * bool(each.when))
            for name, each in guess.parameters.items()
        ],
    )
    if guess.mixture:
        show(f"\n{' + '.join(guess.mixture.names)} = {format_value(guess.mixture.total)}")
    if guess.left_out:
        show()
        by_reason: dict[str, list[str]] = {}
        for name, reason in guess.left_out:
            by_reason.setdefault(reason, []).append(name)
        rows = [(format_list(names, MAX_SHOWN), reason) for reason, names in by_reason.items()]
        show_table(["Left out", "Because it"], rows)
    show()
