"""Formulas over named values, for constraints, conditions and objectives."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.grammar import Node, bracketed, parse
from nextbest.space.operations import OPERATIONS, REDUCTIONS, numbers, truths
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput, did_you_mean

LinearForm: TypeAlias = tuple[dict[str, float], float]

INEQUALITIES = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Expression:
    """A formula such as ``a + `c (%)` <= 100``, checked against an allow-list and never executed.

    The text has at most 20,000 characters and 50 levels of nesting.
    """

    text: str
    tree: Node = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tree", parse(self.text))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names that it reads, in order of appearance."""
        return self.tree.names()

    def __call__(self, values: Mapping[str, Any]) -> Array:
        """The value for arrays whose leading axes broadcast. Overflow and the like give inf or NaN."""
        for name in self.names:
            if name not in values:
                raise InvalidInput(
                    f"{shown(self.text)} reads {shown(name)}, which is unknown. {did_you_mean(name, values)}"
                )
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_evaluate(self.tree, values))
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise InvalidInput(f"Cannot compute {shown(self.text)}: {str(error)[:200]}.") from error

    def verdict(self, values: Mapping[str, Any], absent: Mapping[str, Array]) -> tuple[Array, Array]:
        """Where a condition surely holds, and where it surely does not, when some values are `absent`."""
        if self.tree.operator not in ("and", "or", "not"):
            known = ~reduce(np.logical_or, (absent[name] for name in self.names), np.asarray(False))
            holds = truths(self(values))
            return holds & known, ~holds & known
        yes, no = zip(*(part.verdict(values, absent) for part in self.operands), strict=True)
        if self.tree.operator == "not":
            return no[0], yes[0]
        if self.tree.operator == "and":
            return reduce(np.logical_and, yes), reduce(np.logical_or, no)
        return reduce(np.logical_or, yes), reduce(np.logical_and, no)

    def clauses(self) -> Iterator["Expression"]:
        """The parts that must all hold: the links of a chain and the operands of `and`."""
        if self.tree.operator != "and":
            yield self
            return
        for operand in self.operands:
            yield from operand.clauses()

    def parts(self) -> Iterator["Expression"]:
        """Itself and every expression within it."""
        return map(_from_tree, self.tree.walk())

    def difference(self) -> "Expression":
        """The greater side of a comparison minus the lesser; for an equality, left minus right."""
        more, less = self.tree.operands[:: -1 if self.tree.operator in ("<", "<=") else 1]
        return _from_tree(Node("+", f"{bracketed(more)} - {bracketed(less)}", (more, less), (1, -1)))

    def margins(self) -> tuple["Expression", ...]:
        """Numeric expressions that are each at least 0 where these inequalities hold."""
        if any(clause.tree.operator not in INEQUALITIES for clause in self.clauses()):
            raise InvalidInput(
                f"{shown(self.text)} is not an inequality. Write one such as 'impurity <= 2', "
                "or a band such as '6.9 <= ph <= 7.1'."
            )
        return tuple(clause.difference() for clause in self.clauses())

    def linear(self) -> LinearForm | None:
        """The coefficient of each name and the constant, if this is a linear formula."""
        form = _linear(self.tree)
        return form if form and all(map(math.isfinite, (*form[0].values(), form[1]))) else None

    @cached_property
    def operands(self) -> tuple["Expression", ...]:
        """The expressions directly within it."""
        return tuple(map(_from_tree, self.tree.operands))


def _from_tree(tree: Node) -> Expression:
    expression = object.__new__(Expression)
    vars(expression).update(text=tree.text, tree=tree)
    return expression


def _array(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _evaluate(node: Node, values: Mapping[str, Any], *, in_vector: bool = False) -> Any:
    if not node.operands:
        return _array(values[node.value] if node.operator == "name" else node.value)
    takes_vector = node.operator in ("index", "reduce")
    operands = [_evaluate(operand, values, in_vector=in_vector or takes_vector) for operand in node.operands]
    if in_vector:
        operands = _entry_by_entry(node, operands)
    if node.operator == "+":
        total = numbers(operands[0]) if node.value[0] > 0 else -numbers(operands[0])
        for sign, term in zip(node.value[1:], operands[1:], strict=True):
            total = total + numbers(term) if sign > 0 else total - numbers(term)
        return total
    if not takes_vector:
        return OPERATIONS[node.operator](*operands)
    vector = numbers(operands[0])
    if vector.shape[-1:] in ((), (0,)):
        raise ValueError(f"{shown(node.operands[0].text)} is not a vector with entries")
    return vector[..., node.value] if node.operator == "index" else REDUCTIONS[node.value](vector, axis=-1)


def _entry_by_entry(node: Node, operands: list[Any]) -> list[Any]:
    """Named values have the same leading axes, so one with fewer axes meets every entry of a vector."""
    named = {index: np.ndim(operands[index]) for index, each in enumerate(node.operands) if each.names()}
    most = max(named.values(), default=0)
    return [
        np.reshape(value, np.shape(value) + (1,) * (most - named.get(index, most)))
        for index, value in enumerate(operands)
    ]


def _scaled(form: LinearForm, factor: float) -> LinearForm:
    return {name: factor * weight for name, weight in form[0].items()}, factor * form[1]


def _linear(node: Node) -> LinearForm | None:
    if node.operator == "name":
        return {node.value: 1.0}, 0.0
    if node.operator not in ("+", "*", "/"):
        return None if node.names() else _constant(node)
    forms = [form for operand in node.operands if (form := _linear(operand))]
    if len(forms) < len(node.operands):
        return None
    if node.operator == "+":
        weights: dict[str, float] = {}
        for sign, (terms, _) in zip(node.value, forms, strict=True):
            weights.update({name: weights.get(name, 0.0) + sign * weight for name, weight in terms.items()})
        return weights, sum(sign * form[1] for sign, form in zip(node.value, forms, strict=True))
    left, right = forms
    if node.operator == "/":
        return _scaled(left, 1 / right[1]) if right[1] and not right[0] else None
    if left[0] and right[0]:
        return None
    return _scaled(left, right[1]) if left[0] else _scaled(right, left[1])


def _constant(node: Node) -> LinearForm | None:
    value = _from_tree(node)({})
    return ({}, float(value)) if value.dtype.kind == "f" and value.ndim == 0 else None
