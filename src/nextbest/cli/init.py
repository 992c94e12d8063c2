"""`nextbest init`: a study file from a sheet."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nextbest.cli.options import Force
from nextbest.cli.terminal import say, show, show_table
from nextbest.errors import InvalidInput
from nextbest.files import write_file
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.guessing import Guess, guess_space
from nextbest.space import Categorical, Real
from nextbest.spelling import count, spell, spell_argument
from nextbest.studyfile.drafting import draft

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
    worksheet: Annotated[str | None, typer.Option(metavar="NAME", help="The worksheet to read.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if in doubt.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The encoding, if misjudged.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="By default, beside the sheet.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a study file for a sheet, and show what was guessed."""
    maximize, minimize = maximize or [], minimize or []
    if not maximize + minimize:
        raise InvalidInput('Name the column of results, as in --maximize "Yield" or --minimize "Cost".')
    layout = Layout(worksheet, encoding, decimal)
    guess = guess_space(sheet, maximize + minimize, inputs or [], layout)
    output = output or sheet.with_suffix(".toml")
    if output.exists() and output.samefile(sheet):
        raise InvalidInput(f"{output} is the sheet itself. Choose another name for the study file.")
    if output.exists() and not force:
        raise InvalidInput(f"{output} exists. Add --force to replace it, or choose another name with -o.")
    write_file(output, draft(guess, len(maximize), layout, output).encode())
    _show_guess(guess, len(maximize))
    for note in guess.notes:
        say(note, "yellow")
    try:
        read_sheet(sheet, guess.parameters, guess.results, layout=layout)
    except InvalidInput as error:
        say(f"Mend these before going on. {error}".replace(" Nothing was written.", ""), "yellow")
    say(f"Wrote {output}. Check its inputs and ranges, then: nextbest next {spell_argument(output)} -n 5")


def _show_guess(guess: Guess, maximized: int) -> None:
    goals = [f"{'maximize' if i < maximized else 'minimize'} {name}" for i, name in enumerate(guess.results)]
    show(f"{guess.table.grid.title}: {count(len(guess.table.rows), 'row')}; {', '.join(goals)}\n", "bold")
    show_table(["Input", "Values"], [(name, _values(each)) for name, each in guess.parameters.items()])
    if guess.mixture:
        show(f"\n{' + '.join(guess.mixture.names)} = {spell(guess.mixture.total)}")
    if guess.left_out:
        show()
        by_reason: dict[str, list[str]] = {}
        for name, reason in guess.left_out:
            by_reason.setdefault(reason, []).append(name)
        rows = [(_some(names), reason) for reason, names in by_reason.items()]
        show_table(["Left out", "Because it"], rows)
    show()


def _some(items: list[str]) -> str:
    more = f" and {len(items) - MAX_SHOWN:,} more" if items[MAX_SHOWN:] else ""
    return ", ".join(items[:MAX_SHOWN]) + more


def _values(parameter: Real | Categorical) -> str:
    if isinstance(parameter, Categorical):
        return _some([spell(choice) for choice in parameter.choices])
    step = f" in steps of {spell(parameter.step)}" if parameter.step else ""
    return f"{spell(parameter.low)} to {spell(parameter.high)}{step}{', log scale' if parameter.log else ''}"
