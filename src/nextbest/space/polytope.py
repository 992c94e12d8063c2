"""Linear constraints in users' units, as equalities between bounded variables.

Constraint k says that `matrix[k] @ x + constant[k]`, its slack, lies in an interval: from 0 upwards for an
inequality, at 0 for an equality, and anywhere for a point to which it does not apply. With the slacks as
further variables, projection and sampling meet only equalities and a box, which may differ by point.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.coding import Coding

# Half of the promised 1e-9, or for small units this share of the terms' size.
ABSOLUTE_TOLERANCE = 5e-10
RELATIVE_TOLERANCE = 1e-12
# Large terms cannot be summed better than this share of their size, nor logarithms undone.
SUM_ROUNDING = 2 * np.finfo(float).eps
LOG_ROUNDING = 16
# A strict inequality keeps this share of its range clear: well above the tolerance, and too little to matter.
STRICT_CLEARANCE = 1e-10


class LinearConstraint(NamedTuple):
    """`weights @ x + constant` is 0, above 0 or at least 0 by `sign`, wherever all of `reads` are active."""

    source: int
    weights: dict[int, float]
    constant: float
    sign: str
    reads: list[int]


class Variables(NamedTuple):
    """Variables and their box, each (m, Q + K): the Q columns that the constraints read, then K slacks."""

    values: Array
    low: Array
    high: Array

    def take(self, rows: Array) -> "Variables":
        return Variables(self.values[rows], self.low[rows], self.high[rows])


class Polytope:
    """K linear constraints on Q of the columns."""

    def __init__(self, rows: Sequence[LinearConstraint], coding: Coding) -> None:
        columns = sorted({column for row in rows for column in row.weights})
        axes = coding.axes
        self.columns = np.array(columns)
        self.matrix = np.array([[row.weights.get(column, 0.0) for column in columns] for row in rows])
        self.constant = np.array([row.constant for row in rows])
        self.system = np.hstack([self.matrix, -np.eye(len(rows))])
        self.equality = np.array([row.sign == "==" for row in rows])
        # Ratios cannot reach 0, so a log scale that has it is walked and weighed as an even one.
        self.log = (axes.log & ~axes.gapped)[columns]
        # Ordinals and categories count with their values, but are never moved to meet a constraint.
        self.movable = ~axes.listed[columns]
        self._listed = {place: coding.names[columns[place]] for place in np.flatnonzero(~self.movable)}
        self._coding = coding
        self._strict = np.array([row.sign in ("<", ">") for row in rows])
        self._reads = np.array([np.isin(np.arange(len(coding.names)), row.reads) for row in rows])
        conditional = [coding.index[name] for name in coding.conditions]
        self.conditional = bool(self._reads[:, conditional].any())
        self._sizes = np.abs(self.matrix.T) * np.where(self.log, LOG_ROUNDING, 1)[:, None]
        even = self.movable & ~self.log
        self._least_size = np.abs(axes.low[columns] * even) @ self._sizes + np.abs(self.constant)
        self._usual_size = np.abs(axes.top[columns] * even) @ self._sizes

    def numbers(self, amounts: Array) -> Array:
        """(m, Q) values of the columns that the constraints read."""
        numbers = amounts[:, self.columns]
        for place, name in self._listed.items():
            numbers[:, place] = self._coding.parameters[name].column(np.rint(numbers[:, place]))
        return numbers

    def slack(self, numbers: Array) -> Array:
        slack: Array = numbers @ self.matrix.T + self.constant
        return slack

    def tolerance(self, numbers: Array, share: float = 1.0) -> Array:
        """(m, K): a `share` of the error allowed in each slack, but never less than rounding causes."""
        size = np.abs(numbers) @ self._sizes + self._least_size
        allowed = np.minimum(RELATIVE_TOLERANCE * (size + self._usual_size), ABSOLUTE_TOLERANCE)
        tolerance: Array = np.maximum(share * allowed, SUM_ROUNDING * size)
        return tolerance

    def applies(self, active: Array) -> Array:
        """(m, K) bool."""
        if not self.conditional:
            return np.ones((len(active), len(self.matrix)), dtype=bool)
        applies: Array = ~(~active @ self._reads.T)
        return applies

    def broken(self, amounts: Array, active: Array) -> Array:
        """(m, K) bool."""
        numbers = self.numbers(amounts)
        slack, tolerance = self.slack(numbers), self.tolerance(numbers)
        holds = np.where(self._strict, slack > tolerance, slack >= -tolerance)
        broken: Array = (~holds | (self.equality & (slack > tolerance))) & self.applies(active)
        return broken

    def variables(self, amounts: Array, low: Array, high: Array, active: Array) -> Variables:
        """The variables of (m, P) amounts within bounds of shape (P,) or (m, P)."""
        numbers = self.numbers(amounts)
        low, high = (np.where(self.movable, bound[..., self.columns], numbers) for bound in (low, high))
        reach = np.maximum(-low, high) @ np.abs(self.matrix.T) + np.abs(self.constant)
        applies = self.applies(active)
        least = np.where(applies, STRICT_CLEARANCE * reach * self._strict, -2 * reach)
        most = np.where(applies & self.equality, 0.0, 2 * reach)
        values = np.hstack([numbers, self.slack(numbers)])
        return Variables(values, np.hstack([low, least]), np.hstack([high, most]))

    def written(self, amounts: Array, values: Array) -> Array:
        """A copy of (m, P) amounts with the variables' `values` put back."""
        amounts = amounts.copy()
        amounts[:, self.columns[self.movable]] = values[:, np.flatnonzero(self.movable)]
        return amounts
