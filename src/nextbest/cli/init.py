"""`nextbest init`: a study file from a sheet, and what was guessed for it."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbest.cli.drafts import draft
from nextbest.cli.questions import confirmed, ranges_for
from nextbest.cli.terminal import say, show, show_table
from nextbest.sheets import Layout
from nextbest.sheets.cells import Column, positions, words_of
from nextbest.sheets.experiments import sheet_of
from nextbest.sheets.guessing import Guess, Survey, guess_space, survey
from nextbest.sheets.relations import BLOCK
from nextbest.sheets.roles import Verdict
from nextbest.sheets.tables import pooled
from nextbest.sheets.values import UnusableCells
from nextbest.space import Real, Space
from nextbest.space.scenarios import check_scenarios
from nextbest.support.errors import InvalidInput
from nextbest.support.files import refuse_address, write_file
from nextbest.support.formatting import count, format_argument, format_list, format_value

Names = list[str] | None
# A sheet of descriptors can have a thousand columns.
MAX_SHOWN = 25


def _named(meaning: str) -> Any:
    """An option that takes the name of a column or a worksheet."""
    return typer.Option(metavar="NAME", help=meaning)


def init(
    context: typer.Context,
    sheet: Annotated[Path, typer.Argument(help="A CSV file or an .xlsx workbook of experiments.")],
    maximize: Annotated[Names, _named("A result that should be high. Repeatable.")] = None,
    minimize: Annotated[Names, _named("A result that should be low. Repeatable.")] = None,
    inputs: Annotated[Names, _named("An input, in place of guessing. Repeatable.")] = None,
    setting: Annotated[Names, _named("An input, whatever is guessed. Repeatable.")] = None,
    ignore: Annotated[Names, _named("No input, whatever is guessed. Repeatable.")] = None,
    values: Annotated[
        Names, typer.Option(metavar="NAME=VALUES", help="An input's values: 60..120, or DMF,THF. Repeatable.")
    ] = None,
    candidates: Annotated[
        bool | None, typer.Option(help="Whether rows with no result list all options.")
    ] = None,
    block: Annotated[str | None, _named("A column of days, plates or operators that shift results.")] = None,
    across: Annotated[Names, _named("An input whose every value a setting must serve. Repeatable.")] = None,
    worksheet: Annotated[Names, _named("The worksheet to read. Repeat it to pool several.")] = None,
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
    across, setting, inputs = across or [], setting or [], inputs or []
    typed = dict(each.rpartition("=")[::2] for each in values or ())
    if "" in typed:
        raise InvalidInput('--values needs the name of a column, as in --values "Temp=60..120".')
    setting += [name for name in {*across, *typed} if not positions(name, [*inputs, *setting])]
    answers = dict.fromkeys(setting, Verdict(True))
    answers |= dict.fromkeys(ignore or [], Verdict(False, "is to be ignored", settled=True))
    if block:
        answers[block] = Verdict(False, "has the blocks, whose offsets are taken out", settled=True)
    look = partial(survey, sheet, maximize + minimize, layout)
    found = look(inputs, answers, candidates)
    if found.is_open:
        inputs, candidates = confirmed(found, context)
        found = look(inputs, {name: each for name, each in answers.items() if each.settled}, candidates)
    found, given = ranges_for(found, typed, context)
    guess = guess_space(found, given)
    cases = [each for each in guess.parameters if positions(each, across)]
    if len(cases) < len({*across}):
        raise InvalidInput(
            f"--across must name inputs, which are {format_list([*guess.parameters], MAX_SHOWN)}."
        )
    check_scenarios(Space(guess.parameters, guess.mixture or ()), cases, {})
    results = [each.name for each in found.results]
    goals = {"maximize": results[: len(maximize)], "minimize": results[len(maximize) :]}
    blocks = [found.tables[0].column(block).name] if block else []
    text = draft(found, guess, layout, output, {"block": blocks, **goals, "across": cases})
    write_file(output, text.encode())
    _show_guess(found, guess, [f"{direction} {name}" for direction in goals for name in goals[direction]])
    for note in (*guess.notes, *_block_notes(found, [*answers], block), *_faults(found, guess)):
        say(note, "yellow")
    say(f"Wrote {output}. Check its inputs and ranges, then: nextbest next {format_argument(output)} -n 5")


def _block_notes(found: Survey, answered: list[str], block: str | None) -> list[str]:
    likely = [each.name for each in found.left_out if _may_be_block(each) and not block]
    return [
        f"If results shift from one {name!r} to the next, that can be taken out: run this again with "
        f"--block {format_argument(name)} --force."
        for name in likely[:1]
        if not positions(name, answered)
    ]


def _faults(found: Survey, guess: Guess) -> list[str]:
    """What the next command would refuse."""
    try:
        sheet_of(found.tables, Space(guess.parameters), [each.name for each in found.results], {})
    except UnusableCells as cells:
        return [f"Mend these before going on. {cells.heading}\n{cells.listing}"]
    except InvalidInput as error:
        return [f"Mend this before going on. {error}"]
    return []


def _may_be_block(column: Column) -> bool:
    """Whether it is headed like days, plates or operators, and puts the rows in groups."""
    return bool(re.fullmatch(BLOCK, words_of(column)) and 1 < len(column.levels) <= column.filled.sum() / 2)


def _show_guess(found: Survey, guess: Guess, goals: list[str]) -> None:
    table = pooled(found.tables)
    listing = ", which are the only candidates" * found.listing.is_input
    show(f"{table.grid.title}: {count(len(table.rows), 'row')}{listing}; {', '.join(goals)}\n", "bold")
    ranges = []
    for name, each in guess.parameters.items():
        # A list's numbers are its own, on no step.
        values = (replace(each, step=None) if listing and isinstance(each, Real) else each).describe()
        ranges.append((name, f"{values}, when {each.when}" if each.when else values))
    show_table(["Input", "Values"], ranges)
    if guess.mixture:
        show(f"\n{' + '.join(guess.mixture.names)} = {format_value(guess.mixture.total)}")
    if found.left_out:
        show()
        by_reason: dict[str, list[str]] = {}
        for column, reason in found.left_out.items():
            by_reason.setdefault(reason, []).append(column.name or f"column {column.letters}")
        rows = [(format_list(names, MAX_SHOWN), reason) for reason, names in by_reason.items()]
        show_table(["Left out", "Because it"], rows)
    show()
