"""What `nextbest init` puts to the user. Outside a terminal, it prints the command that answers."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import typer

from nextbest.cli.terminal import say
from nextbest.sheets.cells import Column, as_text, readings, tidy
from nextbest.sheets.guessing import Survey
from nextbest.sheets.roles import Verdict
from nextbest.sheets.tables import pooled
from nextbest.space import Categorical, Ordinal, Parameter, Real
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import format_argument, format_list

# So many of a column's values are shown beside its name.
VALUES_SHOWN = 4
# A range that is typed gets a log scale if it spans this ratio.
LOG_RATIO = 1_000
HOW_TO_TYPE = (
    "a range with the decimals that you can set, as in 60..120 or 0.5..2.0, or a list, as in DMF, THF"
)


def can_ask() -> bool:
    """Whether a person is there to see a question and to answer it."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def confirmed(sheet: Survey, context: typer.Context) -> tuple[list[str], bool]:
    """The inputs, and whether the sheet lists the candidates, after one checklist."""
    verdicts = {column: verdict for column, verdict in sheet.verdicts.items() if not verdict.settled}
    lines = [_line(column, verdict) for column, verdict in verdicts.items()]
    ticks = [verdict.is_input for verdict in verdicts.values()]
    if sheet.listing.is_open:
        lines.append(f"{sheet.listing.why}, and list the only settings that can be tried")
        ticks.append(True)
    listed = (f"{at + 1:>3} [{' x'[ticks[at]]}] {line}" for at, line in enumerate(lines))
    checklist = "\n".join(["Which columns are inputs, that you choose before an experiment?", *listed])
    if can_ask():
        say(checklist)
        for number in _numbers_to_change(len(lines)):
            ticks[number - 1] ^= True
    inputs = [column.name for column, is_ticked in zip(verdicts, ticks, strict=False) if is_ticked]
    is_list = ticks[-1] if sheet.listing.is_open else sheet.listing.is_input
    if not inputs:
        raise InvalidInput(f"{checklist}\nNone is ticked, so nothing was written. Name each with --inputs.")
    if not can_ask():
        answer = [word for name in inputs for word in ("--inputs", name)] + [
            "--candidates"
        ] * sheet.listing.is_open
        raise InvalidInput(
            f"{checklist}\nNothing was written. To accept these ticks, run this, or edit it first:\n"
            + _command(context, answer, without=("inputs", "setting"))
        )
    return inputs, is_list


def _line(column: Column, verdict: Verdict) -> str:
    cells = [*dict.fromkeys(as_text(cell)[:20] for cell in column.cells if cell != "")]
    return f"{column.name} ({format_list(cells, VALUES_SHOWN)}) {verdict.why}".rstrip()


def _numbers_to_change(lines: int) -> set[int]:
    while True:
        question = "Press Enter to accept the ticks, or type the numbers of those to change"
        words = typer.prompt(question, default="", show_default=False, err=True).replace(",", " ").split()
        if all(word.isdecimal() and 1 <= int(word) <= lines for word in words):
            return set(map(int, words))
        say(f"Type numbers from 1 to {lines}, with spaces between them.", "yellow")


def _command(context: typer.Context, added: Sequence[str], without: Collection[str] = ()) -> str:
    """The present command, with some words `added` and `without` some options."""
    words = ["nextbest", "init", context.params["sheet"]]
    for option in context.command.params[1:]:
        if (given := context.params[str(option.name)]) is None or option.name in without:
            continue
        if isinstance(given, bool):
            words += option.opts if given else option.secondary_opts
        else:
            each_given = given if option.multiple else [given]
            words += [word for each in each_given for word in (option.opts[-1], each)]
    return " ".join(map(format_argument, [*words, *added]))


def ranges_for(
    sheet: Survey, typed: Mapping[str, str], context: typer.Context
) -> tuple[Survey, dict[Column, Parameter]]:
    """The parameters that were `typed`, and one for each input whose column is empty, or else no input."""
    names = {pooled(sheet.tables).column(name).name: text for name, text in typed.items()}
    given = {
        each: typed_parameter(each.name, names[each.name]) for each in sheet.inputs if each.name in names
    }
    empty = [each for each in sheet.inputs if not each.filled.any() and each not in given]
    if empty and not can_ask():
        answer = [word for each in empty for word in ("--values", f"{each.name}=LOW..HIGH")]
        raise InvalidInput(
            f"{sheet.tables[0].grid.title} has no values to guess ranges from, so nothing was written. "
            f"Give each input {HOW_TO_TYPE}. Name any other column with --ignore.\n"
            + _command(context, answer)
        )
    if empty:
        say(f"For each input, type {HOW_TO_TYPE}. Press Enter for a column that is no input.")
    given |= {each: parameter for each in empty if (parameter := _asked_parameter(each.name))}
    skipped = {each: Verdict(False, "was given no values") for each in empty if each not in given}
    return replace(sheet, verdicts=sheet.verdicts | skipped), given


def _asked_parameter(name: str) -> Parameter | None:
    while text := typer.prompt(repr(name), default="", show_default=False, err=True).strip():
        try:
            return typed_parameter(name, text)
        except InvalidInput as error:
            say(str(error), "yellow")
    return None


def typed_parameter(name: str, text: str) -> Parameter:
    """A range in steps of the last decimal that is typed, or levels, or choices."""
    is_range = ".." in text
    words = [tidy(word) for word in re.split(r"\.\." if is_range else ";" if ";" in text else ",", text)]
    numbers = [{*readings(word).values()} for word in words]
    is_numeric = all(len(each) == 1 for each in numbers)
    if len(words) < 2 or not all(words) or (is_range and not (is_numeric and len(words) == 2)):
        raise InvalidInput(f"{name!r} needs {HOW_TO_TYPE}, not {text!r}.")
    try:
        if not is_numeric:
            return Categorical(words)
        values = [number for (number,) in numbers]
        if not is_range:
            return Ordinal([int(each) if each.is_integer() else each for each in sorted(values)])
        low, high = values
        if 0 < LOG_RATIO * low <= high:
            return Real(low, high, log=True)
        decimals = max(len(found[1]) if (found := re.search(r"[.,](\d+)%?$", word)) else 0 for word in words)
        return Real(low, high, step=10.0**-decimals)
    except InvalidInput as error:
        raise InvalidInput(f"{name!r}: {error}") from error
