"""Guessing a search space from the experiments in a sheet."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from pathlib import Path

import numpy as np

from nextbest.history.kinds import Binary, Bounded, Kind
from nextbest.sheets.cells import Column, as_text, fold, unescape, words_of
from nextbest.sheets.grids import Layout
from nextbest.sheets.relations import FEWEST_VALUES, condition, find_mixture, has_structures, last_place
from nextbest.sheets.roles import Verdict, judge, lists_candidates
from nextbest.sheets.tables import Table, pooled, read_tables, require_room
from nextbest.sheets.values import is_pass_fail, refuse_doubts
from nextbest.space import Categorical, Mixture, Molecule, Parameter, Real
from nextbest.support.errors import InvalidInput, MissingExtra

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
# Numbers under such a name are codes of choices, and not amounts.
CODED = re.compile(r".* (id|code|no|#)")
# Results that are shares of a whole, unless the name goes on to a unit such as grams.
SHARE = re.compile(
    r"(.* )?(yield|yld|conversion|selectivity|purity|recovery|viability|accuracy)( pct| percent)?"
)
# Results that cannot be negative.
AMOUNT = re.compile(r"\b(impurit(y|ies)|by ?products?|defects?)\b")


@dataclass(frozen=True)
class Survey:
    """A sheet, with a verdict on each column but the `results`, and on whether it is a `listing`."""

    tables: list[Table]
    results: list[Column]
    verdicts: dict[Column, Verdict]
    listing: Verdict

    @property
    def inputs(self) -> list[Column]:
        return [column for column, verdict in self.verdicts.items() if verdict.is_input]

    @property
    def is_open(self) -> bool:
        """Whether the user has something to confirm."""
        return any(each.is_open for each in (self.listing, *self.verdicts.values()))

    @property
    def left_out(self) -> dict[Column, str]:
        """The reasons why the other columns are no inputs."""
        shown = (each for each in self.verdicts if each.name or each.filled.any())
        return {each: self.verdicts[each].why for each in shown if not self.verdicts[each].is_input}

    def about(self, choice: Column) -> list[Column]:
        """The columns that say more of each of its choices."""
        return [each for each in self.left_out if self.verdicts[each].of is choice]


def survey(
    path: Path,
    results: Sequence[str],
    layout: Layout,
    inputs: Sequence[str] = (),
    answers: Mapping[str, Verdict] | None = None,
    is_list: bool | None = None,
) -> Survey:
    """`answers` overrule the verdicts on some columns, and `inputs` on all."""
    named = [*results, *inputs, *(answers or {})]
    tables = read_tables(path, named, layout)
    require_room(tables)
    table = pooled(tables)
    if len(set(map(table.column, named))) < len(named):
        raise InvalidInput(f"A column is named twice among {named}. Give each one role.")
    measured = [table.column(name) for name in results]
    known = {table.column(name): answer for name, answer in (answers or {}).items()}
    known |= dict.fromkeys(map(table.column, inputs), Verdict(True))
    listing = lists_candidates(table, measured) if is_list is None else Verdict(is_list)
    verdicts = judge(table, measured, known, listing.is_input)
    for column, verdict in verdicts.items() if inputs else ():
        if column not in known:
            why = "is not among --inputs" if verdict.is_input else verdict.why
            verdicts[column] = Verdict(False, why, of=verdict.of)
    return Survey(tables, measured, verdicts, listing)


@dataclass(frozen=True)
class Guess:
    """A space for a sheet, and the kinds of its results. `notes` say what to check."""

    parameters: dict[str, Parameter]
    mixture: Mixture | None
    kinds: dict[str, Kind]
    notes: list[str]


def guess_space(sheet: Survey, given: Mapping[Column, Parameter] | None = None) -> Guess:
    """Ranges are those that have been tried, except for the parameters that are `given`."""
    inputs, given, table = sheet.inputs, given or {}, pooled(sheet.tables)
    free = [] if sheet.listing.is_input else inputs  # A list's rows need no rule to hold them to a total.
    if not inputs:
        why = "".join(f"\n  {column.name!r} {reason}" for column, reason in sheet.left_out.items())
        raise InvalidInput(
            f"{table.grid.title}: no column looks like an input. Name them with --inputs.{why}"
        )
    for each in sheet.tables:
        refuse_doubts(each, [each.column(column.name) for column in inputs])
    guessed, notes, mixture = dict[Column, Parameter](), [*table.notes], find_mixture(free)
    for column in (each for each in inputs if each not in given):
        guessed[column] = guess_parameter(column)
        try:
            guessed[column] = _molecule(column, sheet.about(column)) or guessed[column]
        except (InvalidInput, MissingExtra) as error:
            notes.append(f"{column.name!r} is a plain list of choices, with no structures. {error}")
        notes += [] if has_structures(column) else likely_slips(column)
    if mixture:
        parts = {column: _numbers(column) for column in inputs if column.name in mixture.names}
        # The total must be on the parts' common step.
        step = _step([0.0, mixture.total, *{number for part in parts.values() for number in part}])
        guessed |= {column: _on_steps(part, step) for column, part in parts.items()}
    parameters = {each.name: _conditional({**guessed, **given}[each], each, inputs) for each in inputs}
    kinds = {column.name: kind for column in sheet.results if (kind := _kind(column))}
    return Guess(parameters, mixture, kinds, notes)


def _conditional(parameter: Parameter, column: Column, inputs: Sequence[Column]) -> Parameter:
    if not (found := condition(column, inputs)):
        return parameter
    parent, active = found
    texts = sorted(spellings[0] for spellings in _spellings(parent) if fold(spellings[0]) in active)
    listed = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    return replace(parameter, when=f"`{parent.name.replace('`', '``')}` in [{listed}]")


def smiles_in(column: Column) -> list[str]:
    """Its distinct texts. Letter case counts: it tells benzene from cyclohexane."""
    return sorted(text for spellings in _spellings(column) for text in spellings)


def _molecule(column: Column, beside: Sequence[Column]) -> Molecule | None:
    """If the column has structures, or one of those `beside` it has one for each of its names."""
    if has_structures(column):
        return Molecule(smiles_in(column))
    texts = next((each.cells for each in beside if has_structures(each)), [])
    known = {fold(name): text for name, text in zip(column.cells, texts, strict=False) if text}
    names = guess_parameter(column).options
    return Molecule({name: known.get(fold(name), "") for name in names}) if known else None


def _kind(result: Column) -> Kind | None:
    """Noughts and ones may be counts, and numbers up to 1 may be fractions or poor percentages."""
    if is_pass_fail(result):
        return Binary()
    numbers = _numbers(result)
    is_share = SHARE.fullmatch(words_of(result))
    if not (numbers and (is_share or AMOUNT.search(words_of(result)))) or min(numbers) < 0:
        return None
    return Bounded(0, 100 if is_share and 1 < max(numbers) <= 100 else None)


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
