"""Judging which columns of a sheet are the inputs of an experiment.

Values can show that a column is an id, follows from others, or has designed levels. They cannot tell every
setting from a measurement, so the rest get a guess that the user must confirm.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np

from nextbest.sheets.cells import CANCELLED, FAILED, PENDING, Column, fold, words_of
from nextbest.sheets.exports import STATES, export_of
from nextbest.sheets.relations import (
    ENOUGH_ROWS,
    FEWEST_VALUES,
    condition,
    constant,
    determines,
    explains,
    find_mixture,
    find_rule,
    has_structures,
    in_line,
    is_record,
    last_place,
)
from nextbest.sheets.tables import Table
from nextbest.support.formatting import format_list

# These words in a heading put a column to the user, and decide nothing else.
DOUBTFUL = re.compile(
    r"\b(conversion|yield|selectivity|(im)?purity|loss|acc(uracy)?|score|rating|measured|actual|final"
    r"|runtime|duration|seconds|name|id|seed|colou?r|user|by)\b|#|^(type|stage|phase|epoch|step)$"
)
# A heading gives a unit in one of these ways.
UNIT = re.compile(r"%|[/(\[]\s*[^\d\s]")
# A setting is on record for every experiment, give or take a slip.
BLANK_SHARE = 0.1
# Whole numbers up to this may be levels, although they have no gaps.
FEW_LEVELS = 10
# A design has at most so many levels, or round steps.
MOST_LEVELS = 40
# Numbers are round by design if readings would be so only once in this many sheets.
ROUND_ODDS = 100
# So many numbers that each come once, with no gap, are a shuffled index and no setting.
LONG_COUNT = 20
# More blank results than this are seldom all planned.
LONG_PLAN = 48
ID = "looks like an id or a note"


class Verdict(NamedTuple):
    """Whether a column is an input, and `why`. One that `is_open` is only a guess.

    A column that is `settled` is not among those that the user may tick. It may say more `of` a choice.
    """

    is_input: bool
    why: str = ""
    is_open: bool = False
    settled: bool = False
    of: Column | None = None


def _never(why: str, of: Column | None = None) -> Verdict:
    return Verdict(False, why, settled=True, of=of)


def _doubt(why: str, is_input: bool = False) -> Verdict:
    return Verdict(is_input, why, is_open=True)


def judge(
    table: Table, results: Sequence[Column], answers: Mapping[Column, Verdict], is_list: bool
) -> dict[Column, Verdict]:
    """A verdict on each column but the `results`, with the user's `answers`.

    In a sheet that `is_list`, the rows without a result are candidates.
    """
    sheet, export = _Evidence(table, results, is_list), export_of(table.columns)
    verdicts = dict(answers)
    for column in sheet.others:
        if (is_parameter := export.is_parameter(column)) is False:
            verdicts.setdefault(column, _never("is not a parameter in this export"))
        elif verdict := _featureless(column) or (Verdict(True) if is_parameter else sheet.no_input(column)):
            verdicts.setdefault(column, verdict)
    rest = [each for each in sheet.others if each not in verdicts or verdicts[each].is_input]
    parts = _parts(rest)
    for column in rest[::-1]:  # Of two that say the same, the first is the input.
        if column not in (*verdicts, *parts) and (verdict := sheet.follows(column, rest)):
            verdicts[column] = verdict
            rest.remove(column)
    parts = _parts(rest)
    for column in (each for each in rest if each not in verdicts):
        kin = parts if column in parts else []
        taken = [each for each in rest[: rest.index(column)] if verdicts[each].is_input and each not in kin]
        verdicts[column] = sheet.weigh(column, rest, taken, bool(kin)) if rest[1:] else Verdict(True)
    return {column: verdicts[column] for column in sheet.others}


def lists_candidates(table: Table, results: Sequence[Column]) -> Verdict:
    """Whether the rows without a result are all that could be tried, rather than runs that are planned."""
    waiting = int(table.lacks(results).sum())
    is_marked = any(PENDING in each.words for each in results)
    is_list = 2 * waiting > len(table.rows) and (is_marked or waiting > LONG_PLAN)
    return Verdict(is_list, f"{waiting:,} rows have no result", is_open=is_list and not is_marked)


def _parts(columns: Sequence[Column]) -> list[Column]:
    mixture = find_mixture(columns)
    return [column for column in columns if mixture and column.name in mixture.names]


def _featureless(column: Column) -> Verdict | None:
    if column.name and not column.cells:  # Under a bare header, the user is asked for each column's values.
        return _never(ID) if is_record(column) else Verdict(True)
    if not (column.name and column.filled.any()):
        return _never("is empty" if column.name else "has no name")
    return None if constant(column) is None else _never("never changes")


@dataclass(frozen=True)
class _Evidence:
    """What the rest of a sheet shows of one of its columns."""

    table: Table
    results: Sequence[Column]
    is_list: bool

    @cached_property
    def others(self) -> list[Column]:
        return [column for column in self.table.columns if column not in self.results]

    @cached_property
    def first(self) -> Column:
        return min(self.results, key=lambda each: each.index)

    @cached_property
    def measured(self) -> np.ndarray:
        """(rows,) bool: those with a result that did not fail."""
        ended = [[fold(cell) in (FAILED, CANCELLED) for cell in each.cells] for each in self.results]
        return np.asarray(~self.table.lacks(self.results) & ~np.any(ended, axis=0))

    @cached_property
    def planned(self) -> np.ndarray:
        """(rows,) bool: those with no result yet. One with a cell or two is a remark, or an id in advance."""
        cells = np.sum([column.filled for column in self.others], axis=0)
        return np.asarray(self.table.lacks(self.results) & (cells > min(2, len(self.others) - 1)))

    @cached_property
    def choices(self) -> list[Column]:
        """The columns of text that may be inputs."""
        return [each for each in self.others if not (each.is_numeric or is_record(each))]

    @cached_property
    def levelled(self) -> list[Column]:
        """The columns whose values are round, or come twice on average."""
        few = [c for c in self.others if len(c.levels) <= min(c.filled.sum() / 2, MOST_LEVELS)]
        return few + [each for each in self.others if _is_designed(each)]

    def no_input(self, column: Column) -> Verdict | None:
        """Why a column is none, if it shows that by itself or beside the results."""
        if is_record(column) or _counts_rows(column):
            return _never(ID)
        for result in self.results:
            if in_line(column.array, result.array):
                return _never(f"copies {result.name!r}")
            for other in self.others if abs(column.index - result.index) == 1 else ():
                if other.index < column.index and in_line(column.array * other.array, result.array):
                    return _never(f"is {result.name!r} divided by {other.name!r}")
        blanks, rows = (self.measured & ~column.filled).sum(), self.measured.sum()
        if condition(column, self.choices):
            return None
        if blanks > max(1, BLANK_SHARE * rows):
            return _never(f"is blank in {blanks} of the {rows} rows with a result")
        if self.planned.any() and not column.filled[self.planned].any():
            return Verdict(False, "is blank until there is a result")
        return None

    def follows(self, column: Column, rest: Sequence[Column]) -> Verdict | None:
        """How a column follows from some of the `rest`."""
        last = self.first.index if column.index < self.first.index else len(self.table.header)
        others = [each for each in rest if each is not column and each.index < last]
        for choice in (each for each in others if not each.is_numeric and determines(each, column)):
            rows, levels = choice.filled.sum(), len(choice.levels)
            is_meant = self.is_list or fold(choice.name) in fold(column.name)
            if levels == len(column.levels) and has_structures(column) != has_structures(choice):
                if has_structures(column):
                    return _never(f"has the structures of {choice.name!r}", choice)
            elif is_meant and rows >= 2 * levels:
                return _never(f"describes {choice.name!r}", choice)
            elif self.is_list or (rows >= levels + ENOUGH_ROWS and not _is_label(choice, rest)):
                return Verdict(False, f"is the same wherever {choice.name!r} is", is_open=True, of=choice)
        steady = [each for each in self.others if each.is_numeric and constant(each) is not None]
        if rule := find_rule(column, others + steady):
            return _never(rule.words)
        read = self.table.calculated.get(column.name, ())
        sources = [repr(each.name) for each in (*others, *self.results) if each.name in read]
        return _never(f"is calculated from {format_list(sources)}") if sources else None

    def weigh(self, column: Column, rest: list[Column], taken: list[Column], is_part: bool) -> Verdict:
        """The verdict on one of the `rest`, which nothing has ruled out. Those `taken` stand before it."""
        early = [each for each in rest if each.index < self.first.index]
        follows_design = any(each in self.levelled for each in early)
        is_planned = bool(self.planned.any() and column.filled[self.planned].all())
        if (follows_design or len(early) == 1) and column not in early:
            is_open = _is_designed(column) or is_planned or not follows_design
            return Verdict(False, "stands after the result, among the measurements", is_open)
        if has_structures(column):
            return Verdict(True)
        if _is_label(column, rest):
            return _doubt("names settings that other columns describe")
        is_listed = self.is_list and is_planned
        if not is_listed and _is_designed(column) and (verdict := self._as_record(column)):
            return verdict
        if DOUBTFUL.search(words_of(column)):
            return _doubt("is named like a measurement or a record", column in self.levelled)
        if explains([each for each in taken if each.is_numeric or each in self.levelled], column):
            return _doubt("goes closely with the columns before it, as a measurement does")
        if is_listed or is_part or _is_designed(column):
            return Verdict(True)
        return self._undesigned(column, early)

    def _undesigned(self, column: Column, early: Sequence[Column]) -> Verdict:
        """A guess at a column with no designed levels. The `early` ones stand before the result."""
        first, has_levels = self.first, column in self.levelled
        if not column.is_numeric:
            has_partner = any(has_structures(each) and determines(each, column) for each in self.choices)
            return _doubt("has other text in most rows, as a name or a note does", has_partner)
        if abs(column.index - first.index) <= 2 and explains([first], column):
            return _doubt(f"rises and falls with {first.name!r}", has_levels)
        # People write their settings first, and choose them all in one way.
        levelled = [each for each in early if each in self.levelled]
        odds = sum(each.is_numeric for each in levelled) / max(len(early) - len(levelled), 1)
        is_odd = odds > 2 or (odds > 1 / 2 and column.index > levelled[-1].index)
        # A search crowds at both ends of a range, and readings do not.
        counts, _ = np.histogram(column.array[np.isfinite(column.array)], FEW_LEVELS)
        is_crowded = bool(min(counts[[0, -1]]) > max(2 * counts[1:-1].mean(), FEWEST_VALUES))
        return _doubt("has no designed levels, so it may be measured", has_levels or is_crowded or not is_odd)

    def _as_record(self, column: Column) -> Verdict | None:
        """Days, people and stages of the work have levels too."""
        texts = set() if column.is_numeric else {str(cell) for cell in column.cells} - {""}
        if {text.upper() for text in texts} & {*STATES, "PASS", "OK", "DONE", "NOT RUN"}:
            return _doubt("tells how a run ended")
        for block in filter(is_record, self.others):
            if block.filled.sum() >= len(block.levels) + ENOUGH_ROWS and determines(block, column):
                return _doubt(f"changes only with {block.name!r}")
        values = [value for value in map(column.value, column.cells) if value in column.levels]
        stretches = [len([*rows]) for _, rows in groupby(values)]
        # The slowest factor of a design has stretches of one length, and its amounts are in order.
        is_amount = column.is_numeric and not _is_numbered(column)
        is_in_order = not is_amount or sorted(values) in (values, values[::-1])
        is_factor = len({*stretches}) == 1 and is_in_order and not _is_numbered(column)
        if len(stretches) == len(column.levels) <= len(values) / 2 and not is_factor:
            return _doubt("changes once for all, as a stage of the work does", is_amount)
        if column.is_numeric and _is_tally(column):
            return _doubt("has small whole numbers, as a rating or a replicate's number does", True)
        names = (text == text.title() and re.fullmatch(r"\D{2,}", text) for text in texts)
        are_initials = all(re.fullmatch("[A-Z]{2}", text) for text in texts)
        if texts and (are_initials or all(names)):
            return _doubt("has plain names, as people do", not are_initials)
        return None


def _is_label(column: Column, others: Sequence[Column]) -> bool:
    """Whether it names or numbers the combinations of several `others`."""
    is_label = not column.is_numeric and (_is_numbered(column) or DOUBTFUL.search(words_of(column)))
    return bool(is_label) and sum(determines(column, each) for each in others if each is not column) > 1


def _is_designed(column: Column) -> bool:
    """Whether it has levels that readings would not have by chance."""
    counts = Counter(value for value in map(column.value, column.cells) if value in column.levels)
    repeats = bool(counts) and 2 * len(counts) <= counts.total() and median(counts.values()) > 1
    if not column.is_numeric or len(counts) < 2:
        return repeats
    levels = np.array(sorted(column.levels))
    notches = np.rint((levels - levels[0]) / float(last_place(levels))).clip(max=2**62).astype(np.int64)
    # Readings that are rounded coarsely repeat too, but they take every value of their last digit.
    has_gaps = 2 * (len(levels) - 1) <= notches[-1] and len(levels) <= MOST_LEVELS
    is_count = abs(levels).max() <= FEW_LEVELS and not (levels % 1).any()
    step = max(int(np.gcd.reduce(notches)), 1)
    is_round = notches[-1] <= MOST_LEVELS * step and step ** (len(levels) - 1) > ROUND_ODDS
    return bool((is_round and len(levels) > 2) or (repeats and (has_gaps or is_count)))


def _is_numbered(column: Column) -> bool:
    """Whether its values are whole numbers with no gap, or texts that differ only in their numbers."""
    if not column.is_numeric:
        return len({re.sub(r"\d+", "", str(level)) for level in column.levels}) == 1
    levels = np.array(sorted(column.levels))
    return bool(not levels[0] % 1 and (np.diff(levels) == 1).all())


def _is_tally(column: Column) -> bool:
    """Whether it has small whole numbers with few gaps, which are neither coded levels nor of a unit."""
    levels = np.array(sorted(column.levels))
    is_small = levels[0] >= 0 and 1 < levels[-1] <= FEW_LEVELS and not (levels % 1).any()
    return bool(is_small and np.ptp(levels) < 2 * (len(levels) - 1) and not UNIT.search(column.name))


def _counts_rows(column: Column) -> bool:
    rows = column.filled.sum()
    is_plain = column.index == 0 or rows >= LONG_COUNT or bool(DOUBTFUL.search(words_of(column)))
    return bool(FEWEST_VALUES <= len(column.levels) == rows and is_plain and _is_numbered(column))
