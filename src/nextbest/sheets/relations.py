"""What the values of columns show: records, constants, look-ups, totals, products and mixtures."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from nextbest.sheets.cells import Column, as_text, fold, unescape, words_of
from nextbest.space.constraints import WEIGHING_ERROR, Mixture
from nextbest.support.formatting import format_list

# With fewer rows than this, columns fit a pattern by chance.
ENOUGH_ROWS = 8
# So they do with fewer distinct values than this.
FEWEST_VALUES = 4
# Values that agree to this share of their size differ only by the jitter of a dispenser.
JITTER = 1e-4
# A formula may miss by the column's last decimal place, and at least by this share of its range.
LEAST_MISS = 0.005
# It may never miss by more than this share of the range.
MOST_MISS = 0.05
# Formulas are tried on at most this many rows.
TRIED_ROWS = 200
# Products and linear models are tried among this many of the nearest columns.
FACTORS = 8
# The sum of a mixture varies by at most this share of what its two widest parts each do.
STEADY_SUM = 0.2
# Values rounded to two or three digits still correlate this well with what they were computed from.
COPY_CORRELATION = 0.9995
# Of a measurement's variance, the inputs often leave less than this share. Of another input's, they do not.
UNEXPLAINED = 0.3
# The headings of what may shift the results that share it, as words in lower case.
BLOCK = r"(run )?(day|date|week|plate|operator|analyst|chemist|batch|lot|block)( ?(#|no|number|id))?"
# Those of a laboratory's own records.
RECORD = (
    rf"{BLOCK}|(.* )?(notes?|comments?|date|status)|#|no|id|index"
    r"|(run|trial|experiment|sample|replicate|rep|well|std)( ?(#|no|number|id|order))?"
)
SMILES = r"(\[[^]]+\]|Br|Cl|[BCNOPSFIbcnops\d()=#$:%./\\*-])+"
DATE = r"\d{4}([./-])\d\d?\1\d\d?.*|\d\d?([./-])\d\d?\2(20|19)?\d\d\b.*"


class Rule(NamedTuple):
    """How a column follows from others: in words, and as a function of a row's values by name."""

    words: str
    compute: Callable[[Mapping[str, Any]], Any]


def last_place(numbers: Sequence[float] | np.ndarray) -> Decimal:
    """The finest decimal place that the `numbers` use, at most 1."""
    exponents = (Decimal(f"{number:.12g}").as_tuple().exponent for number in np.unique(numbers)[-TRIED_ROWS:])
    return Decimal(10) ** min(0, *(each for each in exponents if isinstance(each, int)), 0)


def constant(column: Column) -> float | str | None:
    """The one value of a column that has only one."""
    if not column.is_numeric:
        return _plain(column, next(filter(None, column.cells), "")) if len(column.levels) == 1 else None
    if len(numbers := column.array[np.isfinite(column.array)]) and not np.ptp(numbers):
        return float(numbers[0])
    is_steady = len(numbers) and np.ptp(numbers) < JITTER * np.abs(numbers).max()
    return float(f"{np.median(numbers):.4g}") if is_steady else None


def is_record(column: Column) -> bool:
    """Whether it holds dates, or is headed as the names of runs, their blocks and notes on them are."""
    has_dates = column.levels and all(re.fullmatch(DATE, str(level)) for level in column.levels)
    return bool(has_dates or re.fullmatch(RECORD, words_of(column)))


def has_structures(column: Column) -> bool:
    """Codes such as B, C and NO are SMILES too, so it takes that word in the heading, a branch or a ring."""
    texts = [] if column.is_numeric else [str(cell) for cell in {*column.cells} - {""}]
    is_marked = "smiles" in fold(column.name) or any(re.search(r"[(=#\[]|(\d).+\1", text) for text in texts)
    return bool(texts) and is_marked and all(re.fullmatch(SMILES, text) for text in texts)


def in_line(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one (n,) array rises with the other on a straight line, where both are known."""
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    if len(first) < FEWEST_VALUES:
        return False
    with np.errstate(all="ignore"):
        is_proportional = np.allclose(first / first.sum(), second / second.sum(), rtol=1 - COPY_CORRELATION)
        is_telling = is_proportional or len(first) >= ENOUGH_ROWS
        return bool(is_telling and np.corrcoef(first, second)[0, 1] > COPY_CORRELATION)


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


def explains(sources: Sequence[Column], column: Column) -> bool:
    """Whether a linear model of `sources` gives the ranks of its numbers. A design's inputs are unrelated."""
    if len(rows := np.flatnonzero(np.isfinite(column.array))[:TRIED_ROWS]) < ENOUGH_ROWS:
        return False

    def terms(each: Column) -> np.ndarray:
        cells = each.array[rows] if each.is_numeric else [fold(each.cells[row]) for row in rows]
        distinct, ranks = np.unique(cells, return_inverse=True)
        return ranks[:, None] if each.is_numeric else np.eye(len(distinct))[ranks]

    design, values = np.hstack([np.ones((len(rows), 1)), *map(terms, sources[-FACTORS:])]), terms(column)
    weights, _, rank, _ = np.linalg.lstsq(design, values)
    squares, freedom = np.square(design @ weights - values).sum(), len(rows) - rank
    return bool(freedom > FEWEST_VALUES and squares / freedom < UNEXPLAINED * values.var(ddof=1))


def determines(source: Column, column: Column) -> bool:
    """Whether rows that are alike in `source` are alike in `column`."""
    return len(_lookup(source, column)) == len(source.levels)


def find_rule(column: Column, sources: Sequence[Column]) -> Rule | None:
    """The rule by which every filled cell of `column` follows from some of the `sources`."""
    if (value := constant(column)) is not None:
        return Rule("never changes", lambda _: value)
    numeric = [each for each in sources if each.is_numeric]
    rows = np.flatnonzero(np.isfinite(column.array))
    rows = rows[:: 1 + len(rows) // TRIED_ROWS]
    if numeric and len(np.unique(values := column.array[rows])) >= FEWEST_VALUES:
        width = np.ptp(values)
        allowed = np.clip(float(last_place(values)), LEAST_MISS * width, MOST_MISS * width)
        numeric.sort(key=lambda each: abs(each.index - column.index))
        terms = np.array([each.array[rows] for each in numeric]).T
        with np.errstate(all="ignore"):
            formulas = _formulas(values, terms, [each.name for each in numeric])
            rule, miss = min(formulas, key=lambda each: round(each[1] / allowed, 6))
        if miss <= allowed:
            return _rounded(rule, -last_place(values).adjusted())
    return next((_lookup_rule(column, source) for source in sources if _are_one_to_one(column, source)), None)


def _rounded(rule: Rule, decimals: int) -> Rule:
    return Rule(rule.words, lambda row: round(rule.compute(row), decimals))


def _formulas(values: np.ndarray, terms: np.ndarray, names: list[str]) -> Iterator[tuple[Rule, float]]:
    """The best formula of each form for (n,) `values` in (n, k) `terms`, and by how much it misses."""
    is_long = len(values) >= ENOUGH_ROWS
    best, slope, offset, miss = _best_line(values, terms, with_offset=is_long)
    yield Rule(f"says the same as {names[best]!r}", lambda row: slope * row[names[best]] + offset), miss

    smaller = np.flatnonzero((terms <= values[:, None]).all(axis=0))
    parts = smaller[np.linalg.lstsq(terms[:, smaller], values)[0] > 0.5]
    if len(parts) > 1:
        added = [name for index, name in enumerate(names) if index in parts]
        misses = np.abs(terms[:, parts].sum(axis=1) - values)
        total = Rule(f"is the total of {', '.join(map(repr, added))}", lambda row: sum(row[n] for n in added))
        yield total, float(np.quantile(misses, 0.95, method="higher"))  # A long sheet has a slip or two.

    powers = _powers(min(len(names), FACTORS))
    if len(powers) and is_long:
        near = terms.T[: powers.shape[1]]
        products = math.prod(
            np.array([each**0, each, 1 / each])[own].T for each, own in zip(near, powers.T, strict=True)
        )
        chosen, factor, _, miss = _best_line(values, np.asarray(products), with_offset=False)
        used = {name: int(power) for name, power in zip(names, powers[chosen], strict=False) if power}
        words = f"follows from {format_list([repr(name) for name in used])}"
        yield Rule(words, lambda row: factor * math.prod(row[name] ** used[name] for name in used)), miss


@cache
def _powers(count: int) -> np.ndarray:
    """(m, count) the ways to multiply or divide by two or three of `count` terms."""
    return np.array([each for each in product((0, 1, -1), repeat=count) if 2 <= count - each.count(0) <= 3])


def _best_line(
    values: np.ndarray, terms: np.ndarray, *, with_offset: bool
) -> tuple[int, float, float, float]:
    """Which of the (n, k) `terms` gives the (n,) `values` best; its slope, offset and greatest miss."""
    centres, centre = terms.mean(axis=0) * with_offset, values.mean() * with_offset
    terms, values = terms - centres, values - centre
    slopes = values @ terms / np.square(terms).sum(axis=0)
    misses = np.nan_to_num(np.abs(terms * slopes - values[:, None]).max(axis=0), nan=np.inf)
    best = int(misses.argmin())
    return best, float(slopes[best]), float(centre - slopes[best] * centres[best]), float(misses[best])


def _are_one_to_one(column: Column, source: Column) -> bool:
    """Two real factors can keep company for a few rows, but not "Ligand" and "Ligand SMILES" by chance."""
    repeats = 2 if fold(source.name) in fold(column.name) else ENOUGH_ROWS
    levels = len(column.levels)
    return 1 < levels == len(source.levels) <= len(column.cells) / repeats and determines(source, column)


def _lookup_rule(column: Column, source: Column) -> Rule:
    table = {source.value(key): _plain(column, cell) for key, cell in _lookup(source, column)}

    def compute(row: Mapping[str, Any]) -> Any:
        given = row[source.name]
        return table[source.value(given) if isinstance(given, str) else given]

    return Rule(f"says the same as {source.name!r}", compute)


def _lookup(source: Column, column: Column) -> list[tuple[Any, Any]]:
    """The distinct pairs of filled cells."""
    pairs = {pair for pair in zip(source.cells, column.cells, strict=True) if "" not in pair}
    return list({(source.value(key), column.value(cell)): (key, cell) for key, cell in pairs}.values())


def _plain(column: Column, cell: Any) -> float | str:
    number = column.number(cell) if column.is_numeric else None
    return unescape(as_text(cell)) if number is None else number


def find_mixture(columns: Sequence[Column]) -> Mixture | None:
    """Neighbouring columns of numbers that add up to the same round total in every row."""
    parts = [column for column in columns if column.is_numeric and len(column.levels) > 1]
    if len(parts) < 2:
        return None
    amounts = np.array([part.array for part in parts]).T
    amounts = np.unique(amounts[np.isfinite(amounts).all(axis=1)], axis=0)
    if len(amounts) < FEWEST_VALUES:
        return None
    running, widths = np.pad(amounts.cumsum(axis=1), ((0, 0), (1, 0))), np.ptp(amounts, axis=0)
    places = np.array([float(last_place(part)) for part in amounts.T])
    found = []
    for start, stop in combinations(range(len(parts) + 1), 2):
        sums = running[:, stop] - running[:, start]
        if stop - start < 2 or np.ptp(sums) > STEADY_SUM * np.sort(widths[start:stop])[-2]:
            continue
        middle = float(np.median(sums))
        allowed = max(WEIGHING_ERROR * middle, (stop - start) * np.median(places[start:stop]) / 2)
        for total in (float(f"{middle:.{digits}g}") for digits in (1, 2, 3)):
            if total > 0 and (miss := np.abs(sums - total).max() / total) <= allowed / total + math.ulp(8):
                found.append((round(miss, 9), start, stop, total))
                break
    if not found:
        return None
    _, start, stop, total = min(found)
    return Mixture([part.name for part in parts[start:stop]], total)
