"""Constraints on parameters, sorted by how each can be enforced, and the test of whether they hold."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.coding import Coding
from nextbest.space.expression import INEQUALITIES, Expression, LinearForm
from nextbest.space.polytope import LinearConstraint, Polytope
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import checked_count, finite, ordered, shown, whole

# Projection solves a system of this size for each point, at each of its steps.
MAX_LINEAR_CONSTRAINTS = 200

# Parts that were weighed out miss their total by up to this share.
WEIGHING_ERROR = 0.005


@dataclass(frozen=True)
class Mixture:
    """A constraint that the parameters in `names` add up to `total`, with at most `at_most` not zero."""

    names: Sequence[str]
    total: float = 1
    at_most: int | None = None

    def __post_init__(self) -> None:
        names = ordered(self.names, "The names of a Mixture")
        if not all(isinstance(name, str) for name in names) or not 2 <= len(set(names)) == len(names):
            raise InvalidInput(f"A Mixture needs two or more different names, not {shown(names)}.")
        total = finite(self.total, "The total of a Mixture")
        if total <= 0:
            raise InvalidInput(f"The total of a Mixture must be above 0, not {total}.")
        at_most = None if self.at_most is None else checked_count("at_most", whole(self.at_most, "at_most"))
        vars(self).update(names=tuple(map(str, names)), total=total, at_most=at_most)

    def is_as_weighed(self, setting: Mapping[str, Any]) -> bool:
        """Whether a setting that was run keeps to this, give or take the errors of weighing and rounding."""
        parts = [amount for name in self.names if (amount := setting.get(name, 0))]
        is_near = abs(sum(parts) - self.total) <= WEIGHING_ERROR * self.total
        return bool(is_near and len(parts) <= (self.at_most or len(parts)))


Predicate: TypeAlias = Callable[[Mapping[str, Any]], Any]
Constraint: TypeAlias = str | Mixture | Predicate


class Sparsity(NamedTuple):
    """At most `at_most` of `columns` are not zero."""

    source: int
    columns: Array
    at_most: int
    total: float


def function_name(function: Predicate) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Rules:
    """The constraints of a space. A `source` is the place of a constraint in the user's list."""

    def __init__(self, constraints: Sequence[Constraint], coding: Coding) -> None:
        self.coding = coding
        self.labels = [
            function_name(each) if callable(each) else shown(each) if isinstance(each, str) else str(each)
            for each in constraints
        ]
        self.sparsities: list[Sparsity] = []
        self.margins: list[tuple[Expression, list[int]]] = []
        self._rows: list[LinearConstraint] = []
        self._clauses: list[tuple[int, Expression, list[int]]] = []
        self._functions: list[tuple[int, Predicate]] = []
        for source, constraint in enumerate(constraints):
            if isinstance(constraint, str):
                self._add_expression(source, coding.condition(constraint, "The constraint"))
            elif isinstance(constraint, Mixture):
                self._add_mixture(source, constraint)
            elif callable(constraint):
                self._functions.append((source, constraint))
            else:
                raise InvalidInput(
                    f"A constraint must be an expression, a Mixture or a function, not {shown(constraint)}."
                )
        if (count := len(self._rows)) > MAX_LINEAR_CONSTRAINTS:
            raise InvalidInput(
                f"There are {count:,} linear constraints; the limit is {MAX_LINEAR_CONSTRAINTS}."
            )
        self.polytope = Polytope(self._rows, coding) if self._rows else None

    def __len__(self) -> int:
        return len(self.labels)

    def broken(self, amounts: Array) -> Array:
        """(m, constraints) bool for (m, P) final amounts. Functions see only points that pass the rest."""
        coding = self.coding
        active = coding.active(amounts)
        broken = np.zeros((len(self), len(amounts)), dtype=bool)
        if self.polytope:
            for row, failed in zip(self._rows, self.polytope.broken(amounts, active).T, strict=True):
                broken[row.source] |= failed
        for source, columns, at_most, _ in self.sparsities:
            crowded = np.count_nonzero(amounts[:, columns], axis=1) > at_most
            broken[source] |= crowded & active[:, columns].all(axis=1)
        for source, clause, reads in self._clauses:
            holds = clause(coding.values(amounts, clause.names)).astype(bool)
            broken[source] |= ~holds & active[:, reads].all(axis=1)
        for source, function in self._functions:
            passed = np.flatnonzero(~broken.any(axis=0))
            broken[source, passed] = [not self._call(function, row) for row in coding.rows(amounts[passed])]
        return broken.T

    def hold(self, amounts: Array) -> Array:
        """(m,) bool."""
        return np.asarray(~self.broken(amounts).any(axis=1))

    def _call(self, function: Predicate, params: dict[str, Any]) -> bool:
        try:
            result = function(params)
        except Exception as error:
            key = error.args[0] if isinstance(error, KeyError) and error.args else None
            if key in self.coding.conditions and key not in params:
                return True
            advice = "" if key is None else f" {did_you_mean(key, self.coding.names)}"
            raise InvalidInput(
                f"The constraint {function_name(function)} raised {error!r} at {shown(params)}.{advice}"
            ) from error
        if not isinstance(result, bool | np.bool_):
            raise InvalidInput(
                f"The constraint {function_name(function)} must return True or False, not {shown(result)}."
            )
        return bool(result)

    def _add_mixture(self, source: int, mixture: Mixture) -> None:
        columns = [self.coding.column(name, str(mixture)) for name in mixture.names]
        for name in mixture.names:
            part = self.coding.parameters[name]
            if part.options or min(part.bounds) < 0:
                raise InvalidInput(
                    f"{shown(name)} is part of a Mixture, so it must be a Real or an Integer "
                    f"that is never negative, not {part}."
                )
        self._rows.append(
            LinearConstraint(source, dict.fromkeys(columns, 1.0), -mixture.total, "==", columns)
        )
        if mixture.at_most is not None and mixture.at_most < len(columns):
            self.sparsities.append(Sparsity(source, np.array(columns), mixture.at_most, mixture.total))

    def _add_expression(self, source: int, expression: Expression) -> None:
        index = self.coding.index
        reads = [index[name] for name in expression.names]
        for part in expression.parts():
            if part.operator == "==" and not self._is_attainable(part):
                raise InvalidInput(
                    f"The constraint {shown(expression.text)} holds a nonlinear equality, which no search "
                    "can meet exactly. Allow a band, as in '0.99 <= a * b <= 1.01', or solve it for one "
                    "parameter in your function."
                )
        for clause in expression.clauses():
            sign = clause.operator
            if form := self._linear(clause):
                weights = {index[name]: weight for name, weight in form[0].items()}
                self._rows.append(LinearConstraint(source, weights, form[1], sign, reads))
                continue
            self._clauses.append((source, clause, reads))
            if sign in (*INEQUALITIES, "or"):
                self.margins.append((Expression(self._leeway(clause)), reads))

    def _leeway(self, condition: Expression) -> str:
        """A formula that is negative where the condition fails, and slopes towards where it holds."""
        sign = condition.operator
        if sign in ("and", "or"):
            return f"{'min' if sign == 'and' else 'max'}({', '.join(map(self._leeway, condition.operands))})"
        if sign in INEQUALITIES:
            return condition.difference().text
        if sign == "==" and self._linear(condition):
            return f"-abs({condition.difference().text})"
        return f"where({condition.text}, 1, -1) * {sys.float_info.max}"

    def _linear(self, clause: Expression) -> LinearForm | None:
        """The difference between the sides of a comparison, if that is linear in numeric parameters."""
        form = clause.difference().linear() if clause.operator in (*INEQUALITIES, "==") else None
        if form and form[0] and all(self.coding.parameters[name].is_numeric for name in form[0]):
            return form
        return None

    def _is_attainable(self, equality: Expression) -> bool:
        """Linear equalities, matches of a choice, and remainders of whole numbers."""
        sides = {side.operator for side in equality.operands}
        are_whole = all(self.coding.parameters[name].is_whole for name in equality.names)
        simple = {"name", "constant", *INEQUALITIES, "==", "!="}
        allowed = simple | {"%"} if are_whole else simple
        return sides <= allowed or equality.difference().linear() is not None
