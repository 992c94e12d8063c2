"""Guessing a search space from the experiments in a sheet."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from pathlib import Path

import numpy as np

from nextbest.history.kinds import Binary, Bounded, Kind
from nextbest.sheets.cells import Column, as_text, fold, unescape
from nextbest.sheets.grids import Layout
from nextbest.sheets.relations import FEWEST_VALUES, find_mixture, last_place
from nextbest.sheets.roles import CODED, ID, Roles, condition, judge, may_be_block, words_of
from nextbest.sheets.tables import Table, pooled, read_tables, require_room
from nextbest.sheets.values import is_pass_fail, refuse_doubts
from nextbest.space import Categorical, Mixture, Molecule, Real
from nextbest.support.errors import InvalidInput, MissingExtra
from nextbest.support.formatting import count, format_argument

# Nobody sets a dial more finely than about a thousandth of its range.
MOST_STEPS = 1_000
# A round step must still divide the range into this many.
FEWEST_STEPS = 8
# A rig is run at round numbers if this share of its distinct settings are.
ROUND_SHARE = 0.85
# Values that span this ratio, and crowd at the low end, were spread on a log scale.
LOG_RATIO = 100
# A value is an outlier, and likely a slip, beyond a gap this many times the spread of all others.
OUTLIER_GAP = 3
# What sets "NMP (5)" and "NMP." apart from "NMP".
TRAILING_LABEL = re.compile(r"\(\d+\)$|[.,*?]+$")
# Results that are shares of a whole, unless the name goes on to a unit such as grams.
SHARE = re.compile(
    r"(.* )?(yield|yld|conversion|selectivity|purity|recovery|viability|accuracy)( pct| percent)?"
)

# More columns of text than this would crowd the tables of results.
MOST_DETAILS = 4


@dataclass(frozen=True)
class Guess:
    """A space for a sheet. `left_out` pairs columns with the reason; `notes` say what to check.

    `block` is the column of blocks that the user named, or else `likely_block` is one that could serve.
    The column `run_name` names the rows, and `details` are the other columns of text that are no inputs.
    """

    tables: list[Table]
    results: list[str]
    kinds: dict[str, Kind]
    parameters: dict[str, Real | Categorical]
    mixture: Mixture | None
    left_out: list[tuple[str, str]]
    notes: list[str]
    block: str | None
    likely_block: str | None
    run_name: str | None
    details: list[str]


def guess_space(
    path: Path,
    results: Sequence[str],
    inputs: Sequence[str],
    layout: Layout,
    answers: Mapping[str, bool] | None = None,
    ask: Callable[[Column, str], bool] | None = None,
    block: str | None = None,
) -> Guess:
    """Ranges are those that have been tried. With no `inputs`, those are guessed too.

    `answers` say whether a column is a setting, and `ask` finds out where there is a doubt.
    """
    named = [*results, *inputs, *(answers or {}), *filter(None, [block])]
    answers = {**(answers or {}), **({block: False} if block else {})}
    tables = read_tables(path, named, layout)
    require_room(tables)
    table = pooled(tables)
    if not table.rows:
        raise InvalidInput(f"{table.grid.title} has no rows to guess ranges from. Add a few experiments.")
    if len(set(map(table.column, named))) < len(named):
        raise InvalidInput(f"A column is named twice among {named}. Give each one role.")
    measured = [table.column(name) for name in results]
    known = {table.column(name): answer for name, answer in answers.items()}
    if inputs:
        known |= dict.fromkeys(map(table.column, inputs), True)
        others = [column for column in table.columns if not (known.get(column) or column in measured)]
        chosen = [column for column in table.columns if known.get(column)]
        roles = Roles(chosen, dict.fromkeys(others, "is not among --inputs"), mixture=find_mixture(chosen))
    else:
        roles = _settled(table, measured, known, ask)
    likely_block = None
    if block:
        block = table.column(block).name
        roles.left_out[table.column(block)] = "has the blocks, whose offsets are taken out"
    else:
        likely_block = next((c.name for c in roles.left_out if may_be_block(c) and c not in known), None)
    left_out = [
        (column.name or f"column {column.letters}", roles.left_out[column])
        for column in table.columns
        if column in roles.left_out and (column.name or column.filled.any())
    ]
    if not roles.inputs:
        why = "".join(f"\n  {name!r} {reason}" for name, reason in left_out)
        raise InvalidInput(
            f"{table.grid.title}: no column looks like an input. Name them with --inputs.{why}"
        )
    for each in tables:
        refuse_doubts(each, [each.column(column.name) for column in roles.inputs])
    parameters = _parameters(roles)
    typed = (column for column in roles.inputs if not isinstance(parameters[column.name], Molecule))
    notes = [*table.notes, *(note for column in typed for note in likely_slips(column))]
    kinds = {column.name: kind for column in measured if (kind := _kind(column))}
    names = [column.name for column in measured]
    records = _records(table, roles, block)
    return Guess(
        tables, names, kinds, parameters, roles.mixture, left_out, notes, block, likely_block, *records
    )


def _records(table: Table, roles: Roles, block: str | None) -> tuple[str | None, list[str]]:
    """The first column that is left out, if it has a different entry in each row; and the others of text."""
    columns = [each for each in table.columns if each in roles.left_out and each.name and each.filled.any()]
    columns = [each for each in columns if table.header.count(each.name) == 1 and each.name != block]
    is_named = columns and not columns[0].index and len(columns[0].levels) == columns[0].filled.sum() > 1
    run_name = columns.pop(0).name if is_named and roles.left_out[columns[0]] == ID else None
    return run_name, [each.name for each in columns if not each.is_numeric][:MOST_DETAILS]


def _settled(
    table: Table,
    results: list[Column],
    answers: dict[Column, bool],
    ask: Callable[[Column, str], bool] | None,
) -> Roles:
    """One answer may settle other doubts, so they are asked one by one."""
    while (roles := judge(table, results, answers)).doubts:
        column, why = next(iter(roles.doubts.items()))
        if ask is None:
            doubts = "".join(f"\n  {each.name!r} {reason}." for each, reason in roles.doubts.items())
            name = format_argument(column.name)
            as_block = f" If it only shifts the results, say --block {name}." if may_be_block(column) else ""
            raise InvalidInput(
                f"{table.grid.title}: {count(len(roles.doubts), 'column')} may or may not be yours to set. "
                f"Nothing was written.{doubts}\nSay which, as in --setting {name} or --ignore {name}; "
                f"or name all the settings with --inputs.{as_block}"
            )
        answers[column] = ask(column, why)
    return roles


def _parameters(roles: Roles) -> dict[str, Real | Categorical]:
    parameters = {column.name: _as_molecule(guess_parameter(column), column) for column in roles.inputs}
    if mixture := roles.mixture:
        parts = {column.name: _numbers(column) for column in roles.inputs if column.name in mixture.names}
        # The total must be on the parts' common step.
        step = _step([0.0, mixture.total, *{number for part in parts.values() for number in part}])
        parameters |= {name: _on_steps(part, step) for name, part in parts.items()}
    for column in roles.inputs:
        if found := condition(column, roles.inputs):
            parent, active = found
            texts = sorted(spellings[0] for spellings in _spellings(parent) if fold(spellings[0]) in active)
            listed = ", ".join(_quoted(text, "'") for text in texts)
            when = f"{_quoted(parent.name, '`')} in [{listed}]"
            parameters[column.name] = replace(parameters[column.name], when=when)
    return parameters


def smiles_in(column: Column) -> list[str]:
    """Its distinct texts. Letter case counts: it tells benzene from cyclohexane."""
    return sorted(text for spellings in _spellings(column) for text in spellings)


def _as_molecule(parameter: Real | Categorical, column: Column) -> Real | Categorical:
    """Codes such as B, C and NO are SMILES too, so it takes that word in the heading, a branch or a ring."""
    if isinstance(parameter, Categorical) and not column.is_numeric:
        texts = smiles_in(column)
        if "smiles" in fold(column.name) or any(re.search(r"[(=#\[]|(\d).+\1", text) for text in texts):
            with suppress(InvalidInput, MissingExtra):
                return Molecule(texts)
    return parameter


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _kind(result: Column) -> Kind | None:
    """Noughts and ones may be counts, and numbers up to 1 may be fractions or poor percentages."""
    if is_pass_fail(result):
        return Binary()
    numbers = _numbers(result)
    if not (numbers and SHARE.fullmatch(words_of(result))) or min(numbers) < 0:
        return None
    return Bounded(0, 100 if 1 < max(numbers) <= 100 else None)


def guess_parameter(column: Column) -> Real | Categorical:
    """A range if the column holds amounts that differ, or else its choices in order."""
    if not column.is_numeric:
        return Categorical(sorted((spellings[0] for spellings in _spellings(column)), key=str.casefold))
    numbers = _numbers(column)
    is_whole = all(number.is_integer() for number in numbers)
    if len(numbers) == 1 or (is_whole and CODED.fullmatch(words_of(column))):
        return Categorical([int(number) if is_whole else number for number in numbers])
    has_zero = numbers[0] == 0
    low, high = numbers[has_zero], numbers[-1]
    if low > 0 and high >= LOG_RATIO * low and np.median(numbers[has_zero:]) < low + (high - low) / 5:
        if is_whole and not has_zero:
            step = _step(numbers)
            return Real(low, high, log=True, step=float(step if step <= low else 1))
        if not is_whole or len(numbers) < high / LOG_RATIO * FEWEST_STEPS:  # Counts from 0 must stay whole.
            return Real(low, high, log=True, zero=has_zero)
    return _on_steps(numbers, _step(numbers))


def _numbers(column: Column) -> list[float]:
    """Its distinct numbers, in order."""
    return sorted({number for number in column.numbers if number is not None})


def _spellings(column: Column) -> list[list[str]]:
    """The ways in which each choice is spelt, the most frequent first."""
    groups = defaultdict(list)
    for cell, _ in Counter(cell for cell in column.cells if cell != "").most_common():
        groups[fold(cell)].append(unescape(as_text(cell)))
    return list(groups.values())


def _step(numbers: Sequence[float]) -> Decimal:
    """The roundest step that the numbers keep to, unless that is needlessly fine or leaves too few.

    Whole numbers stay whole, since they may be counts.
    """
    in_use, width = last_place(numbers), max(numbers) - min(numbers)
    if in_use == 1 and (common := math.gcd(*map(int, numbers))) >= 8 and common.bit_count() == 1:
        return Decimal(common)  # Sizes in computing.
    finest, coarsest = math.ceil(math.log10(width / MOST_STEPS)), math.floor(math.log10(width / FEWEST_STEPS))
    values = np.array([min(numbers), max(numbers), *numbers])
    steps = (digit * Decimal(10) ** power for power in range(coarsest, finest - 1, -1) for digit in (5, 1))
    for step in steps:
        is_round = np.abs((values / float(step) + 0.5) % 1 - 0.5) < 1e-6
        is_kept_to = is_round[:2].all() and is_round[2:].mean() >= ROUND_SHARE
        if is_kept_to and in_use <= step <= width / FEWEST_STEPS:
            return step
    return in_use if in_use == 1 else min(max(in_use, Decimal(10) ** finest), Decimal(10) ** coarsest)


def _on_steps(numbers: Sequence[float], step: Decimal) -> Real:
    low, high = (
        float((Decimal(repr(end)) / step).to_integral_value(rounding) * step)
        for end, rounding in ((min(numbers), ROUND_FLOOR), (max(numbers), ROUND_CEILING))
    )
    return Real(low, high, step=float(step))


def likely_slips(column: Column) -> Iterator[str]:
    if not column.is_numeric:
        stems: dict[str, str] = {}
        for usual, *others in _spellings(column):
            if others:
                yield f"{column.name!r}: {others} is read as {usual!r}. If they differ, list them all."
            if (first := stems.setdefault(TRAILING_LABEL.sub("", fold(usual)), usual)) != usual:
                yield f"{column.name!r}: {first!r} and {usual!r} are two choices. Are they meant to be one?"
        return
    *rest, highest = _numbers(column)
    is_outlier = len(rest) >= FEWEST_VALUES and highest - rest[-1] > OUTLIER_GAP * (rest[-1] - rest[0])
    if is_outlier and column.numbers.count(highest) == 1:
        yield f"{column.name!r}: {highest:g} is far above all other values, and sets the range. Is it a slip?"
