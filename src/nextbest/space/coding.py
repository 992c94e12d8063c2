"""The three forms of a setting, and the conversions between them.

Users give *values* by name. An array of *amounts* holds them as floats, with the index of a choice in place
of the choice. An array of *points* holds the amounts scaled to the unit interval, on the log scale if there
is one. `Coding` converts between values and amounts, and `Axes` between amounts and points.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.axes import Axes, clip
from nextbest.space.expression import TESTS, Expression, Node
from nextbest.space.parameters import RETIRED, Parameter
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput, did_you_mean

# Conditions are asked about at every step of a search, so up to this many of their answers are kept.
TABLE_ROWS = 4096


class Coding:
    """Named parameters as the columns of an array."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = parameters
        self.names = tuple(parameters)
        self.index = {name: column for column, name in enumerate(parameters)}
        self.axes = Axes([each.axis for each in parameters.values()])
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
        for node in expression.tree.walk():
            self._check_node(node, where)
        result = expression(self.values(self.axes.latent, expression.names))
        is_switch = expression.tree.operator == "name" and isinstance(result.item(), bool)
        if result.ndim or not (is_switch or expression.tree.operator in TESTS):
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
        """If conditions read only a few listed values: `active` for all of their ranks, and one beyond each
        end; what a rank adds to the number of the row; and the highest ranks."""
        sizes = [int(top) + 3 for top in self.axes.top[self._parents]]
        if not self.axes.listed[self._parents].all() or math.prod(sizes) > TABLE_ROWS:
            return None
        amounts = np.tile(self.axes.latent, (math.prod(sizes), 1))
        amounts[:, self._parents] = np.array(list(np.ndindex(*sizes))) + RETIRED
        strides = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
        return self._evaluated(amounts), np.array(strides, dtype=float), amounts[-1, self._parents]

    def _is_choice(self, text: str) -> bool:
        return any(text in each.options for each in self.parameters.values())

    def _check_node(self, node: Node, where: str) -> None:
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
