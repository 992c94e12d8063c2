"""`nextbest init`: a study file from a sheet. It is short, commented, and meant to be edited."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbest.cli.terminal import say, show, show_table
from nextbest.history.kinds import Bounded, Kind
from nextbest.sheets import Layout
from nextbest.sheets.cells import Column, as_text, positions
from nextbest.sheets.experiments import sheet_of
from nextbest.sheets.guessing import Guess, guess_space
from nextbest.sheets.tables import pooled
from nextbest.sheets.values import UnusableCells
from nextbest.space import Molecule, Parameter, Space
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
    sheet: Annotated[Path, typer.Argument(help="A CSV file or an .xlsx workbook of experiments.")],
    maximize: Annotated[Names, _named("A result that should be high. Repeatable.")] = None,
    minimize: Annotated[Names, _named("A result that should be low. Repeatable.")] = None,
    inputs: Annotated[Names, _named("An input, in place of guessing. Repeatable.")] = None,
    setting: Annotated[Names, _named("An input, whatever is guessed. Repeatable.")] = None,
    ignore: Annotated[Names, _named("No input, whatever is guessed. Repeatable.")] = None,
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
    across, setting = across or [], setting or []
    (inputs or setting).extend(name for name in across if not positions(name, [*(inputs or []), *setting]))
    answers = dict.fromkeys(setting, True) | dict.fromkeys(ignore or [], False)
    ask = _ask if can_ask() else None
    guess = guess_space(sheet, maximize + minimize, inputs or [], layout, answers, ask, block)
    cases = [each for each in guess.parameters if positions(each, across)]
    if len(cases) < len({*across}):
        raise InvalidInput(
            f"--across must name inputs, which are {format_list([*guess.parameters], MAX_SHOWN)}."
        )
    check_scenarios(Space(guess.parameters, guess.mixture or ()), cases, {})
    write_file(output, draft(guess, len(maximize), layout, output, cases).encode())
    _show_guess(guess, len(maximize))
    for note in guess.notes:
        say(note, "yellow")
    if name := guess.likely_block:
        say(
            f"If results shift from one {name!r} to the next, that can be taken out: run this again with "
            f"--block {format_argument(name)} --force, or remove the # before `block` in {output}.",
            "yellow",
        )
    try:
        sheet_of(guess.tables, Space(guess.parameters), guess.results, {})
    except UnusableCells as cells:
        say(f"Mend these before going on. {cells.heading}\n{cells.listing}", "yellow")
    except InvalidInput as error:
        say(f"Mend this before going on. {error}", "yellow")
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
    ranges = [
        (name, f"{each.describe()}, when {each.when}" if each.when else each.describe())
        for name, each in guess.parameters.items()
    ]
    show_table(["Input", "Values"], ranges)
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


def draft(guess: Guess, maximized: int, layout: Layout, path: Path, across: Sequence[str] = ()) -> str:
    """The text of a study file at `path`. The first `maximized` results are to be high, the others low."""
    grid = guess.tables[0].grid
    settings = {
        "sheet": _seen_from(path.parent, grid.path).as_posix(),
        "worksheet": _one_or_more([name for each in guess.tables if (name := each.grid.worksheet)]),
        "encoding": layout.encoding,
        "decimal": layout.decimal,
        "block": guess.block,
        "run_name": guess.run_name,
        "details": _one_or_more(guess.details),
        "maximize": _one_or_more(guess.results[:maximized]),
        "minimize": _one_or_more(guess.results[maximized:]),
        "across": _one_or_more([*across]),
    }
    lines = [
        "# In the sheet, a blank result is a pending experiment and 'failed' is one that failed.",
        *(f"{key} = {_value(value)}" for key, value in settings.items() if value),
        "",
        '# constraints = ["a + `b /mL` <= 10"]      # on the parameters; odd names go in backticks',
        '# outcome_constraints = ["impurity <= 2"]  # on other measured columns',
        "# tolerances = { temp = 3 }                # how far a setting may be off in use",
        "# worthwhile = 2                           # the least gain that is worth more runs",
        *([f"# block = {_value(guess.likely_block)}"] if guess.likely_block else []),
        *_outcomes(guess.kinds),
        "",
        "# Ranges are those in the sheet: widen them to explore further.",
        "# If only some values can be set, write { levels = [10, 20, 50] }.",
        "[parameters]",
        *(f"{_key(name)} = {_table(_keys(parameter))}" for name, parameter in guess.parameters.items()),
    ]
    if guess.mixture:
        lines += [
            "",
            "# These add up to the same total in every row.",
            "[[mixtures]]",
            f"parts = {_value(guess.mixture.names)}",
            f"total = {_value(guess.mixture.total)}",
        ]
    return "\n".join(lines) + "\n"


def _outcomes(kinds: Mapping[str, Kind]) -> Iterator[str]:
    if not kinds:
        yield "# outcomes = { purity = { low = 0, high = 100 }, stable = { binary = true } }"
    if any(isinstance(kind, Bounded) for kind in kinds.values()):
        yield "\n# Forecasts keep to a loose bound until a result in the sheet breaks it."
    for name, kind in kinds.items():
        keys = vars(kind) | {"loose": True} if isinstance(kind, Bounded) else {"binary": True}
        yield f"outcomes.{_key(name)} = {_table(keys)}"


def _seen_from(folder: Path, path: Path) -> Path:
    """Links to folders are followed, since ".." leads out of the real one."""
    path = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(path, folder.resolve()))
    except ValueError:  # No relative path leads to another drive.
        return path


def _one_or_more(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _keys(parameter: Parameter) -> dict[str, object]:
    """A study file has the keys of the stored form, and they tell its type."""
    stored = {key: value for key, value in parameter.to_json().items() if key != "type"}
    return {"molecule": isinstance(parameter, Molecule), **stored}


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _table(keys: Mapping[str, object]) -> str:
    stated = {key: value for key, value in keys.items() if value is not None and value is not False}
    return "{ " + ", ".join(f"{key} = {_value(value)}" for key, value in stated.items()) + " }"


def _value(value: object) -> str:
    """JSON writes text and truth values as TOML does, but for one control character."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return as_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
