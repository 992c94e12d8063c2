"""The three forms of a setting, and the conversions between them.

Users give *values* by name. An array of *amounts* holds them as floats, with the index of a choice in place
of the choice. An array of *points* holds the amounts scaled to the unit interval, on the log scale if there
is one. `Coding` converts between values and amounts, and `Axes` between amounts and points.
"""

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.expression import TESTS, Expression
from nextbest.space.parameters import RETIRED, Parameter
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import LARGEST_INTEGER, shown

# An amount within this many steps of a level is that level, with a rounding error.
ON_STEP = 1e-9
# On a log scale with 0, an amount within this share of the floor is the floor.
ON_FLOOR = 1e-12
# Steps such as 1/3 are recognised up to this denominator; others are read as the decimals they print as.
SIMPLE_FRACTION = 10_000
# Where a log scale has 0 too, that lies this share of the positions below the rest.
ZERO_GAP = 0.1
# Higher powers of ten are not exact in floating point.
LARGEST_POWER_OF_TEN = 10**22
# The exponential of anything greater overflows.
LARGEST_LOG = math.log(sys.float_info.max)
# Conditions are asked about at every step of a search, so up to this many of their answers are kept.
TABLE_ROWS = 4096


class Coding:
    """Named parameters as the columns of an array."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = parameters
        self.names = tuple(parameters)
        self.index = {name: column for column, name in enumerate(parameters)}
        self.axes = Axes(parameters.values())
        self._whole = np.array([each.is_whole for each in parameters.values()])
        conditions = {
            name: self.condition(parameter.when, f"The condition of {shown(name)}")
            for name, parameter in parameters.items()
            if parameter.when is not None
        }
        # Each condition comes after those of the parameters that it reads.
        self.conditions = {name: conditions[name] for name in _in_order(conditions) if name in conditions}
        self.order = (*(name for name in self.names if name not in conditions), *self.conditions)
        read = {self.index[name] for condition in conditions.values() for name in condition.names}
        self._parents = np.array(sorted(read), dtype=int)
        self._verdicts: dict[tuple[str, str], bool] = {}

    def column(self, name: object, where: str) -> int:
        if not isinstance(name, str) or name not in self.index:
            raise InvalidInput(
                f"{where} names {shown(name)}, which is not a parameter. {did_you_mean(name, self.names)}"
            )
        return self.index[name]

    def condition(self, text: str, role: str) -> Expression:
        """An expression that is true or false, and that reads only names and choices that exist."""
        expression, where = Expression(text), f"{role}, {shown(text)},"
        for name in expression.names:
            if name not in self.index and self._is_choice(name):
                raise InvalidInput(f"{where} names {shown(name)}, which is a choice. Put it in 'quotes'.")
            self.column(name, where)
        for node in expression.parts():
            self._check_node(node, where)
        result = expression(self.values(self.axes.latent, expression.names))
        is_switch = expression.operator == "name" and isinstance(result.item(), bool)
        if result.ndim or not (is_switch or expression.operator in TESTS):
            raise InvalidInput(f"{where} is not true or false. Write a comparison, such as 'a + b <= 1'.")
        return expression

    def values(self, amounts: Array, names: Iterable[str]) -> dict[str, Array]:
        """Users' values of (..., P) amounts, active or not."""
        return {name: self.parameters[name].column(amounts[..., self.index[name]]) for name in names}

    def active(self, amounts: Array) -> Array:
        """(..., P) bool. A condition that cannot be settled without an inactive parameter does not hold."""
        if not self.conditions:
            return np.ones(amounts.shape, dtype=bool)
        if self._table is None:
            return self._evaluated(amounts)
        active, strides, beyond = self._table
        ranks = clip(np.rint(amounts.take(self._parents, axis=-1)), RETIRED, beyond) - RETIRED
        return np.asarray(active.take((ranks @ strides).astype(int), axis=0))

    def active_at(self, points: Array) -> Array:
        """`active`, of (..., P) points. A table reads only ranks, which are positions times the span."""
        return self.active(self.axes.tidy(points) if self._table is None else points * self.axes.span)

    def holds(self, condition: Expression, values: Mapping[str, Any]) -> bool:
        """Whether it surely holds for one setting, which has no entry for what is inactive."""
        read = {name: values[name] for name in condition.names if name in values}
        key = condition.text, repr(read)
        if (holds := self._verdicts.get(key)) is None:
            active = np.array([name in read for name in self.names])
            holds = bool(self.verdict(condition, self.amounts([read])[0], active)[0])
            if len(self._verdicts) < TABLE_ROWS:
                self._verdicts[key] = holds
        return holds

    def verdict(self, condition: Expression, amounts: Array, active: Array) -> tuple[Array, Array]:
        """Where it surely holds and where it surely fails, each (...,)."""
        absent = {name: ~active[..., self.index[name]] for name in condition.names}
        return condition.verdict(self.values(amounts, condition.names), absent)

    def plain(self, amounts: Array) -> dict[str, list[Any]]:
        """Columns of plain Python values for (m, P) final amounts, active or not."""
        return {name: each.plain(amounts[:, self.index[name]]) for name, each in self.parameters.items()}

    def rows(self, amounts: Array) -> list[dict[str, Any]]:
        """Plain Python values for (m, P) final amounts, without the inactive ones."""
        columns = self.plain(amounts).values()
        rows = [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]
        for row, column in np.argwhere(~self.active(amounts)).tolist():
            del rows[row][self.names[column]]
        return rows

    def amounts(self, rows: Sequence[Mapping[str, Any]]) -> Array:
        """(m, P). What is missing or no longer possible gets a stand-in."""
        axes = self.axes
        amounts = np.empty((len(rows), len(self.names)))
        for column, (name, parameter) in enumerate(self.parameters.items()):
            amounts[:, column] = parameter.amounts([row.get(name, np.nan) for row in rows])
        amounts = np.where(axes.log & (amounts <= 0), axes.low, amounts)
        for column in np.flatnonzero(axes.periodic).tolist():  # a value from another turn goes into the first
            turns = np.floor((amounts[:, column] - axes.low[column]) / axes.span[column])
            amounts[:, column] -= turns * axes.span[column]
        if not (unknown := np.isnan(amounts)).any():
            return amounts
        amounts = np.where(unknown, np.where(axes.categorical, RETIRED, axes.latent), amounts)
        return np.where(unknown & ~self.active(amounts), axes.latent, amounts)

    def _evaluated(self, amounts: Array) -> Array:
        active, holds = np.ones(amounts.shape, dtype=bool), {}
        amounts = np.where(self._whole, np.rint(amounts), amounts)
        for name, condition in self.conditions.items():
            if condition not in holds:
                holds[condition] = self.verdict(condition, amounts, active)[0]
            active[..., self.index[name]] = holds[condition]
        return active

    @cached_property
    def _table(self) -> tuple[Array, Array, Array] | None:
        """`active` for every combination of ranks, if conditions read only a few listed values.

        The ranks go one beyond each end. With the rows come the stride of each rank, and its highest value.
        """
        sizes = [int(top) + 3 for top in self.axes.top[self._parents]]
        if not self.axes.listed[self._parents].all() or math.prod(sizes) > TABLE_ROWS:
            return None
        amounts = np.tile(self.axes.latent, (math.prod(sizes), 1))
        amounts[:, self._parents] = np.array(list(np.ndindex(*sizes))) + RETIRED
        strides = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
        return self._evaluated(amounts), np.array(strides, dtype=float), amounts[-1, self._parents]

    def _is_choice(self, text: str) -> bool:
        return any(text in each.options for each in self.parameters.values())

    def _check_node(self, node: Expression, where: str) -> None:
        if node.text == "pi" and "pi" in self.index:
            raise InvalidInput(f"{where} reads pi as 3.14159... Write `pi` for the parameter.")
        if node.operator != "reduce" and any(side.operator == "list" for side in node.operands):
            raise InvalidInput(f"{where} computes with a list. Parameters are single values: write it out.")
        names = [side.value for side in node.operands if side.operator == "name"]
        if node.operator in ("==", "!=", "in") and len(names) == 1:
            for side in node.operands:
                if side.operator == "constant" and isinstance(side.value, str):
                    self.parameters[names[0]].admit(side.value, f"{where} is never met: {shown(names[0])}")


def _in_order(conditions: Mapping[str, Expression]) -> list[str]:
    try:
        return list(TopologicalSorter({name: each.names for name, each in conditions.items()}).static_order())
    except CycleError as error:
        circle = " -> ".join(map(shown, error.args[1]))
        raise InvalidInput(f"Conditions go round in a circle: {circle}. Remove one `when`.") from None


class Axes:
    """The scale of each column. Attributes are (P,); methods take and return (..., P).

    Positions 0 and 1 are at the amounts `low` and `end`, and `top` is the highest amount that is on a step.
    A `listed` column holds indices into a list of values, and a `categorical` one is a list with no order.
    A `gapped` one is a log scale with 0, on which nothing lies between 0 and the `floor`.
    """

    def __init__(self, parameters: Collection[Parameter]) -> None:
        self.log = np.array([each.log for each in parameters])
        self.periodic = np.array([each.periodic for each in parameters])
        self.gapped = np.array([each.zero for each in parameters])
        self.listed = np.array([bool(each.options) for each in parameters])
        self.categorical = np.array([not each.is_ordered for each in parameters])
        self.stepped = self.listed | np.array([each.step is not None for each in parameters])
        start, stop = np.array([each.bounds for each in parameters], dtype=float).T
        self.low = np.where(self.gapped, 0.0, start)
        self.floor = np.where(self.gapped, start, -np.inf)
        # The position of an unordered choice is its index, as is that of the only value in a list.
        self.end = np.where(self.categorical | (start == stop), 1.0, stop)
        self._zero_proxy = np.array([_zero_proxy(each) for each in parameters])
        levels = np.array([_levels(each) for each in parameters], dtype=float)
        self._first, self._stride, self._denominator, self._last, self.top = levels.T.copy()
        self.step: Array = np.where(self.stepped, self._stride / self._denominator, 0.0)
        self.has_steps, self.has_gaps = bool(self.stepped.any()), bool(self.gapped.any())
        self._logs = np.flatnonzero(self.log)
        self.origin: Array = self._logged(self.low)
        self.span: Array = self._logged(self.end) - self.origin
        # What an inactive parameter holds when nothing else says.
        middle = self.amounts(np.where(self.categorical, 0.0, 0.5))
        self.latent = clip(self.snap(middle), self.low, self.top)

    def points(self, amounts: Array) -> Array:
        points = self._logged(amounts)
        points -= self.origin
        points /= self.span
        return points

    def amounts(self, points: Array) -> Array:
        """Neither clipped nor snapped; exact at both ends."""
        amounts: Array = self.origin + points * self.span
        if len(self._logs):
            amounts[..., self._logs] = np.exp(np.minimum(amounts[..., self._logs], LARGEST_LOG))
        return np.where(points == 1, self.end, np.where(points == 0, self.low, amounts))

    def levels(self, amounts: Array) -> Array:
        """How many steps above the lowest level; not rounded, and meaningless without a step."""
        levels: Array = (amounts * self._denominator - self._first) / self._stride
        return levels

    def at(self, levels: Array) -> Array:
        amounts: Array = (self._first + levels * self._stride) / self._denominator
        return np.where(levels == self._last, self.top, amounts)

    def snap(self, amounts: Array) -> Array:
        """The nearest levels, within bounds or not."""
        amounts = self.off_gaps(amounts)
        if not self.has_steps:
            return amounts
        return np.where(self.stepped, self.at(np.rint(self.levels(amounts))), amounts)

    def off_gaps(self, amounts: Array) -> Array:
        """What lies between 0 and the rest of a log scale goes to the nearer in position."""
        if not self.has_gaps:
            return amounts
        middle = np.sqrt(np.abs(self.floor)) * np.sqrt(np.abs(self._zero_proxy))
        return np.where(
            amounts < self.floor * (1 + ON_FLOOR), np.where(amounts < middle, 0.0, self.floor), amounts
        )

    def tidy(self, points: Array) -> Array:
        """Amounts that are exact where the point is on a step, and left between steps otherwise."""
        amounts = self.amounts(points)
        snapped = self.snap(amounts)
        return np.where(np.abs(snapped - amounts) <= ON_STEP * self.step, snapped, amounts)

    def _logged(self, amounts: Array) -> Array:
        logged = np.array(amounts, dtype=float)
        if len(self._logs):
            logged[..., self._logs] = np.log(
                np.maximum(logged[..., self._logs], self._zero_proxy[self._logs])
            )
        return logged


def _zero_proxy(parameter: Parameter) -> float:
    """On a log scale with 0, the positive amount whose position 0 takes."""
    if not parameter.zero:
        return -math.inf
    low, high = parameter.bounds
    return max(low * math.pow(low / high, ZERO_GAP / (1 - ZERO_GAP)), math.ulp(0))


def _levels(parameter: Parameter) -> tuple[float, float, float, float, float]:
    """(first, stride, denominator, last, top): level k is (first + k * stride) / denominator, up to `last`.

    One division of exact integers rounds correctly, so 7 / 10 prints as 0.7 where 7 * 0.1 does not.
    """
    low, high = parameter.bounds
    size = 1 if parameter.options else parameter.step
    if size is None:
        return 0, 1, 1, math.inf, high
    first, step = _fraction(low), _fraction(size)
    steps = (_fraction(high) - first) / step
    last = math.floor(steps + Fraction(ON_STEP))
    if parameter.periodic and abs(steps - last) <= ON_STEP:
        last -= 1  # the level at the end is the first one again
    top = high if abs(steps - last) <= ON_STEP else float(first + last * step)
    denominator = math.lcm(first.denominator, step.denominator)
    if denominator > LARGEST_POWER_OF_TEN or denominator * max(-low, high) > LARGEST_INTEGER:
        denominator = 1
    return float(first * denominator), float(step * denominator), denominator, last, top


def _fraction(number: float) -> Fraction:
    simple = Fraction(number).limit_denominator(SIMPLE_FRACTION)
    return simple if float(simple) == number else Fraction(repr(number))


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """As `np.clip` without its overhead, and NaN becomes `low`."""
    return np.fmin(np.fmax(values, low), high)
