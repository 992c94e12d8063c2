"""Judging which columns of a sheet are the settings of an experiment.

The values decide. A name only says which explanation of them is likely, and what is left is a doubt.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np

from nextbest.sheets.cells import CANCELLED, FAILED, Column, fold
from nextbest.sheets.relations import (
    ENOUGH_ROWS,
    FEWEST_VALUES,
    Rule,
    constant,
    determines,
    find_mixture,
    find_rule,
)
from nextbest.sheets.tables import Table, from_ax, from_optuna, own_records
from nextbest.space import Mixture
from nextbest.support.formatting import format_list

# These patterns are for a name's words in lower case, with one space between them.
RECORD = re.compile(
    r"(.* )?(notes?|comments?|remarks?|observations?|appearance|operator|analyst|initials|date|timestamp"
    r"|status|barcode)|unnamed \d+|#|no|nr|id|index|(batch|lot|test|std) ?(#|no|number|id|order)"
    r"|(run|entry|trial|experiment|exp|sample|replicate|rep|plate|well|vial|block)( ?(#|no|number|id|order))?"
)
# What may name a row, or a choice.
LABEL = re.compile(r"(.* )?(id|code|label|file|index|idx|no|#)|.*name")
# Numbers under such a name are codes of choices, and not amounts.
CODED = re.compile(r".* (id|code|no|#)")
# What may be a stage of the work, or a setting.
PHASE = re.compile(r"type|phase|stage|round|batch|lot|iteration|set|source|state|campaign|day|week")
# Names of a column of people.
PERSON = re.compile(
    r"(.* )?(chemist|scientist|technician|researcher|experimenter|student|tester|person|staff|user|who)"
    r"|(run|done|made|performed|prepared|tested|measured|entered) by"
)
# As in J. Li, Dr Li and Li, J.
SURNAME = re.compile(r"([A-Z]\. ?)+[A-Z][a-z]+|(Dr|Mr|Mrs|Ms|Prof)\.? \w+|[A-Z][a-z]+,? ([A-Z]\. ?)+")
# What may shift the results that share it.
BLOCK = re.compile(r"(run )?(day|date|week|plate|operator|analyst|batch|lot|block)( ?(#|no|number|id))?")
# The usual names of measurements.
MEASURED = re.compile(
    r"(.* )?(conversion|conv|yield|yld|selectivity|purity|impurity|impurities|ee|titer|titre|viability"
    r"|loss|accuracy|measured|observed|actual|final)( .*)?"
)
# Cells that name a stage of the work, without their spaces.
STAGES = re.compile(
    r"train(ing)?|test|validation|initial|optimi[sz]ation|suggested|planned|pending|running|done|completed?|notrun"
    r"|failed|cancelled|control|replicate|repeat"
)
DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([./])\d\d?\1\d{2,4}.*")
# Values rounded to two or three digits still correlate this well with what they were computed from.
COPY_CORRELATION = 0.9995
# Few settings go this closely with the result, but another measurement of the same product does.
TRACKING = 0.85
# A setting is on record for every experiment, give or take a slip.
BLANK_SHARE = 0.1
# A choice comes in at least this many rows, on average.
REPEATS = 4
# A list of levels is seldom longer than this.
FEW_LEVELS = 8
# It is never longer than this, however long the sheet.
MANY_LEVELS = 200
# Numbers with a standard deviation below this share of their mean may be one weight, never hit exactly.
SCATTER = 0.005
# Settings that are chosen by hand seldom differ by less than one part in this many of their range.
NOTCHES = 25
# A measurement seldom has this share of its rows in the first of those parts, and as many in the last.
CROWDED = 0.1
# So many numbers that each come once, with no gap, are a shuffled index and no setting.
LONG_COUNT = 20
ID = "looks like an id or a note"


class Doubt(str):
    """Why a column may or may not be a setting."""


@dataclass
class Roles:
    """The `inputs`, and the reasons why others are `left_out`. `doubts` are among the inputs."""

    inputs: list[Column]
    left_out: dict[Column, str] = field(default_factory=dict)
    doubts: dict[Column, str] = field(default_factory=dict)
    mixture: Mixture | None = None


def words_of(column: Column) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", column.name.casefold()))


def judge(table: Table, results: Sequence[Column], answers: Mapping[Column, bool]) -> Roles:
    """The roles of the columns other than `results`. `answers` say of some whether they are settings."""
    roles = Roles([column for column in table.columns if column not in results])
    sheet = _Evidence(table, results, tuple(roles.inputs))
    settings = {column for column, is_setting in answers.items() if is_setting}
    if from_optuna(table):
        settings |= {c for c in roles.inputs if len(c.levels) > 1} - {*own_records(table), *answers}

    def decide(column: Column, verdict: str | None) -> None:
        if isinstance(verdict, Doubt) and column not in settings:
            roles.doubts[column] = verdict
        elif verdict and column not in settings:
            roles.inputs.remove(column)
            roles.doubts.pop(column, None)
            roles.left_out[column] = verdict

    known = dict.fromkeys(own_records(table), "is not a parameter in this export")
    known |= dict.fromkeys(answers, "is to be ignored")
    for column in sheet.others:
        decide(column, known.get(column) or _featureless(column) or sheet.verdict(column))
    for column in sheet.after_result(roles.inputs):
        decide(column, sheet.late_verdict(column))
    steady = [column for column in sheet.others if column.is_numeric and constant(column) is not None]
    mixture = find_mixture(roles.inputs)
    for column in roles.inputs[::-1]:  # Of two that say the same, the first is the setting.
        if not (mixture and column.name in mixture.names):
            rule = find_rule(column, [each for each in roles.inputs + steady if each is not column])
            decide(column, rule.words if rule else _formula_of(table, column, [*roles.inputs, *results]))
    roles.mixture = find_mixture(roles.inputs)
    parts = [column for column in roles.inputs if roles.mixture and column.name in roles.mixture.names]
    for column, why in sheet.likely_measurements(roles.inputs, {*settings, *parts}):
        decide(column, Doubt(why))
    return roles


def may_be_block(column: Column) -> bool:
    """Whether it looks like days, plates or operators, and puts the rows in groups."""
    is_named = BLOCK.fullmatch(words_of(column)) or _are_people(column)
    return bool(is_named and 1 < len(column.levels) <= column.filled.sum() / 2)


def derived_columns(table: Table, inputs: Sequence[Column], results: Sequence[Column]) -> dict[str, Rule]:
    """The other columns that a new row can have before it is run, each after those that it reads.

    Among the measurements, only a formula of numbers is trusted: a result may well be the same every time.
    """
    first = min((result.index for result in results), default=len(table.header))
    sources, rules = list(inputs), dict[str, Rule]()
    waiting = [
        column
        for column in table.columns
        if column not in (*inputs, *results, *own_records(table)) and column.name
        if table.header.count(column.name) == 1 and 2 * column.filled.sum() > max(len(table.rows), 2)
        if not (_is_record(column) or _are_people(column) or MEASURED.fullmatch(words_of(column)))
        if column.index < first or (column.is_numeric and len(column.levels) >= FEWEST_VALUES)
    ]
    while found := {column: rule for column in waiting if (rule := _rule(column, sources))}:
        rules |= {column.name: rule for column, rule in found.items()}
        sources += found
        waiting = [column for column in waiting if column not in found]
    return rules


def _rule(column: Column, sources: Sequence[Column]) -> Rule | None:
    value = constant(column)
    return find_rule(column, sources) if value is None else Rule("never changes", lambda _: value)


def condition(column: Column, others: Sequence[Column]) -> tuple[Column, set[str]] | None:
    """The column of choices that decides whether `column` is filled, and the choices with which it is."""
    if column.filled.all():
        return None
    for other in others:
        if other is not column and not other.is_numeric and 2 * len(other.levels) <= len(other.cells):
            pairs = {(fold(cell), on) for cell, on in {*zip(other.cells, column.filled, strict=True)} if cell}
            active = {choice for choice, on in pairs if on}
            blanks = (other.filled & ~column.filled).sum()
            if (
                len(pairs) == len(other.levels)
                and blanks > 1
                and other.filled[column.filled].all()
                and active
            ):
                return other, active
    return None


def _formula_of(table: Table, column: Column, sources: Sequence[Column]) -> str | None:
    """Whether the workbook calculates it from `sources`. One that is looked up by a run's id is a setting."""
    read = [repr(each.name) for each in sources if each.name in table.calculated.get(column.name, ())]
    return f"is calculated from {format_list(read)}" if read else None


def _featureless(column: Column) -> str | None:
    if not column.filled.any():
        return "is empty"
    if not column.name:
        return "has no name"
    return None if constant(column) is None else "never changes"


def _is_record(column: Column) -> bool:
    return bool(RECORD.fullmatch(words_of(column)) or _kind_of_record(column))


def _kind_of_record(column: Column) -> str | None:
    """What a column of text is, if its values alone show that it is no setting."""
    if column.is_numeric:
        return None
    values = [str(level) for level in column.levels]
    if all(map(DATE.fullmatch, values)):
        return ID
    if all(map(STAGES.fullmatch, values)):
        return "looks like a label for stages of the work"
    return "is a test's result" if {"pass", "passed", "fail", "failed"}.issuperset(values) else None


@dataclass(frozen=True)
class _Evidence:
    """What the rest of a sheet shows of one of its `others`, the columns that are not `results`."""

    table: Table
    results: Sequence[Column]
    others: Sequence[Column]

    @cached_property
    def done(self) -> np.ndarray:
        """(rows,) bool: those with a result, or with a word in its place."""
        return np.asarray(np.any([result.filled for result in self.results], axis=0))

    @cached_property
    def measured(self) -> np.ndarray:
        """(rows,) bool: those that did not fail."""
        ended = [
            [str(cell).casefold() in (FAILED, CANCELLED) for cell in each.cells] for each in self.results
        ]
        return np.asarray(self.done & ~np.any(ended, axis=0))

    @cached_property
    def planned(self) -> np.ndarray:
        """(rows,) bool: those with no result yet. One with a cell or two is a remark, or an id in advance."""
        return np.asarray(~self.done & (np.sum([column.filled for column in self.others], axis=0) > 2))

    @cached_property
    def _choices(self) -> list[Column]:
        """The columns of text that may be settings."""
        texts = (each for each in self.others if not (each.is_numeric or each in own_records(self.table)))
        return [each for each in texts if not _is_record(each)]

    def verdict(self, column: Column) -> str | None:
        """Why the column is no setting, or may be none."""
        words = words_of(column)
        if RECORD.fullmatch(words):
            return ID
        if reason := _kind_of_record(column) or self._from_result(column) or self._blanks(column):
            return reason
        if MEASURED.fullmatch(words) and _is_ragged(column):
            return "looks like a measurement"
        if _is_ragged(column) and np.nanstd(column.array) < SCATTER * abs(np.nanmean(column.array)):
            return Doubt("hardly varies, as one amount does that is weighed out many times")
        people = Doubt("looks like the people who did the work") if _are_people(column) else None
        return self._label(column, words) or people or _phase(column, words)

    def after_result(self, inputs: Sequence[Column]) -> list[Column]:
        """Those of `inputs` that stand after the first result, if others stand before it."""
        late = [column for column in inputs if column.index > min(each.index for each in self.results)]
        return late if len(late) < len(inputs) else []

    def late_verdict(self, column: Column) -> str:
        has_levels = (
            len(column.levels) <= min(len(column.cells) / REPEATS, FEW_LEVELS) and column.filled.all()
        )
        if self._is_planned(column) or (has_levels and column.is_numeric and column.levels != {0, 1}):
            return Doubt("stands after the result, but is filled in like a setting")
        return "stands after the result, among the measurements"

    def likely_measurements(
        self, inputs: Sequence[Column], settings: Collection[Column]
    ) -> Iterator[tuple[Column, str]]:
        """Ragged columns next to the results, up to the first known setting; and odd ones among levels."""
        unsure = [c for c in inputs if _is_ragged(c) and not (c in settings or self._is_planned(c))]
        levelled = [c for c in inputs if c.is_numeric and len(c.levels) <= FEW_LEVELS and not _is_ragged(c)]
        result = min(self.results, key=lambda each: each.index)
        outwards = [each for each in inputs if each.index < result.index][::-1] or list(inputs)
        beside = list(takewhile(unsure.__contains__, outwards))[: len(inputs) - 1]
        for column in beside + [each for each in unsure if each not in beside]:
            is_odd = len(levelled) >= (1 if column in beside else 2 * len(unsure))
            if column in beside and from_ax(self.table):
                yield column, "stands where Ax puts its metrics, before its parameters"
            elif column in beside and _ranks_agree(column.array, result.array) > TRACKING:
                yield column, f"rises and falls with {result.name!r}"
            elif is_odd and not _is_dialled(column):
                yield column, "seldom repeats, unlike the other settings"

    def _is_planned(self, column: Column) -> bool:
        return bool(self.planned.any() and column.filled[self.planned].all())

    def _blanks(self, column: Column) -> str | None:
        blanks, rows = (self.measured & ~column.filled).sum(), self.measured.sum()
        if blanks and condition(column, self._choices):
            return None
        if blanks > max(1, BLANK_SHARE * rows):
            return f"is blank in {blanks} of the {rows} rows with a result"
        if self.planned.any() and not column.filled[self.planned].any():
            return "is blank until there is a result"
        return None

    def _label(self, column: Column, words: str) -> str | None:
        """Whether it names rows or counts them. A label that repeats enough names a choice."""
        levels, rows, is_named = len(column.levels), int(column.filled.sum()), LABEL.fullmatch(words)
        is_first = column.index == 0
        if column.is_numeric:
            numbers = column.array[np.isfinite(column.array)]
            if not FEWEST_VALUES <= levels == rows or (numbers % 1).any():
                return None
            is_count = np.ptp(numbers) == rows - 1
            if (is_count and (is_first or is_named or rows >= LONG_COUNT)) or (is_named and is_first):
                return ID
            return (
                Doubt("has each number once, as an index does")
                if is_named or (is_count and rows >= ENOUGH_ROWS)
                else None
            )
        if levels * REPEATS <= rows or levels < FEWEST_VALUES:
            return None
        is_serial = len({re.sub(r"\d+", "", str(level)) for level in column.levels}) == 1
        if levels == rows and (is_named or (is_serial and is_first)):
            return ID
        if is_named and sum(len(each.levels) > 1 and determines(column, each) for each in self.others) > 2:
            return "names settings that other columns describe"
        is_scattered = rows >= ENOUGH_ROWS and levels > (0.5 if is_named else 0.9) * rows
        return Doubt("has other text in most rows, as a name or a note does") if is_scattered else None

    def _from_result(self, column: Column) -> str | None:
        """Whether the column is a result in other units, or a result per unit of an earlier column."""
        for result in self.results:
            if _in_line(column.array, result.array):
                return f"copies {result.name!r}"
            for other in self.others if abs(column.index - result.index) == 1 else ():
                if other.index < column.index and _in_line(column.array * other.array, result.array):
                    return f"is {result.name!r} divided by {other.name!r}"
        return None


def _are_people(column: Column) -> bool:
    """Whether its heading says so, or most of its texts are spelt as names are."""
    if column.is_numeric:
        return False
    texts = {str(cell) for cell in column.cells} - {""}
    names = [each for each in texts if SURNAME.fullmatch(each) or fold(each.split()[0]) in _given_names()]
    return bool(PERSON.fullmatch(words_of(column))) or 2 * len(names) > len(texts)


@cache
def _given_names() -> set[str]:
    return set(Path(__file__).with_name("given_names.txt").read_text("utf-8").split())


def _phase(column: Column, words: str) -> str | None:
    """Stages come one after another, and are numbered."""
    if not PHASE.fullmatch(words):
        return None
    stages = [stage for stage, _ in groupby(fold(cell) for cell in column.cells if cell != "")]
    if len(stages) > len(set(stages)):
        return None
    numbers = [int(number[0]) for stage in stages if (number := re.search(r"\d{1,9}$", stage))]
    if len(numbers) == len(stages) and (np.diff(numbers) == 1).all():
        return "looks like a label for stages of the work"
    return Doubt("changes from one block of rows to the next, as a stage of the work does")


def _is_ragged(column: Column) -> bool:
    """Whether its numbers seldom repeat, as those of a measurement do."""
    return column.is_numeric and len(column.levels) > np.clip(
        column.filled.sum() / 2, FEWEST_VALUES, MANY_LEVELS
    )


def _is_dialled(column: Column) -> bool:
    """Whether its numbers keep their distance, or crowd at both ends of their range as a design's do."""
    numbers = column.array[np.isfinite(column.array)]
    notch = np.ptp(numbers) / NOTCHES
    at_ends = min(np.mean(numbers < numbers.min() + notch), np.mean(numbers > numbers.max() - notch))
    return bool(np.diff(np.unique(numbers)).min() >= notch or at_ends > max(CROWDED, 3 / len(numbers)))


def _ranks_agree(first: np.ndarray, second: np.ndarray) -> float:
    """The size of the rank correlation of two (n,) arrays, where both are known."""
    pairs = np.array([first, second])[:, np.isfinite(first) & np.isfinite(second)]
    if pairs.shape[1] < ENOUGH_ROWS or not np.ptp(pairs, axis=1).all():
        return 0.0
    ranks = np.array([np.searchsorted(np.sort(each), each) for each in pairs])
    return float(abs(np.corrcoef(ranks[0], ranks[1])[0, 1]))


def _in_line(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one (n,) array rises with the other on a straight line, where both are known."""
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    if len(first) < FEWEST_VALUES:
        return False
    with np.errstate(all="ignore"):
        is_proportional = np.allclose(first / first.sum(), second / second.sum(), rtol=1 - COPY_CORRELATION)
        is_telling = is_proportional or len(first) >= ENOUGH_ROWS
        return bool(is_telling and np.corrcoef(first, second)[0, 1] > COPY_CORRELATION)
