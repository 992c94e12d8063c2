"""Formulas over named values, for constraints, conditions and objectives.

The text is parsed into a tree that holds only what is allowed, and NumPy evaluates the tree. Nothing is
executed.
"""

import ast
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import shown

LinearForm: TypeAlias = tuple[dict[str, float], float]

INEQUALITIES = ("<", "<=", ">", ">=")

# The most characters. It leaves room for a weighted sum of a thousand parameters.
MAX_LENGTH = 20_000
# The most levels of nesting, which bounds recursion. A sum of any length counts as one.
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"""(?P<quoted>`(?:[^`]|``)*`|'(?:[^']|'')*'|"(?:[^"]|"")*")
      | (?P<number>(?>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.]))
      | (?P<word>[^\W\d]\w*)
      | (?P<space>\s)
      | (?P<sign>[<>=!]=|[-+*/%<>()\[\],:])
      | (?P<stray>[\w.]+|.)""",
    re.VERBOSE,
)
_KEYWORDS = {"and", "or", "not", "in"}
_CONSTANTS = {"True": True, "False": False, "None": None, "pi": math.pi}
_QUOTING = "Put a name that is not a plain word in backticks, as in `c (%)`, and text in 'quotes'."
_TOO_DEEP = f"it is nested too deeply; the limit is {MAX_DEPTH} levels."
_HINTS = {"=": "Write == to compare.", "^": "Write ** for a power.", "&": "Write and.", "|": "Write or."}
_SIGNS: dict[type[ast.AST], str] = {
    ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.In: "in", ast.NotIn: "not in", ast.And: "and", ast.Or: "or",
}  # fmt: skip


@dataclass(frozen=True, init=False)
class Expression:
    """A formula such as ``a + `c (%)` <= 100``, checked against an allow-list and never executed.

    The text has at most 20,000 characters and 50 levels of nesting. It is a tree: one `operator`, whose
    `operands` are expressions too. `value` is a name, a constant, an index, or the signs in a sum.
    """

    text: str
    operator: str = field(repr=False, compare=False)
    operands: tuple["Expression", ...] = field(repr=False, compare=False)
    value: Any = field(repr=False, compare=False)

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InvalidInput(f"An expression must be text, such as 'a + b <= 1', not {shown(text)}.")
        if len(text) > MAX_LENGTH:
            raise InvalidInput(f"{shown(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
        vars(self).update(vars(_Reader(text.strip()).tree()), text=text)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names that it reads, in order of appearance."""
        return tuple(dict.fromkeys(part.value for part in self.parts() if part.operator == "name"))

    def __call__(self, values: Mapping[str, Any]) -> Array:
        """The value for arrays whose leading axes broadcast. Overflow and the like give inf or NaN."""
        for name in self.names:
            if name not in values:
                raise InvalidInput(
                    f"{shown(self.text)} reads {shown(name)}, which is unknown. {did_you_mean(name, values)}"
                )
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_evaluate(self, values))
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise InvalidInput(f"Cannot compute {shown(self.text)}: {str(error)[:200]}.") from error

    def verdict(self, values: Mapping[str, Any], absent: Mapping[str, Array]) -> tuple[Array, Array]:
        """Where a condition surely holds, and where it surely does not, when some values are `absent`."""
        if self.operator not in ("and", "or", "not"):
            known = ~reduce(np.logical_or, (absent[name] for name in self.names), np.asarray(False))
            holds = _truths(self(values))
            return holds & known, ~holds & known
        yes, no = zip(*(part.verdict(values, absent) for part in self.operands), strict=True)
        if self.operator == "not":
            return no[0], yes[0]
        if self.operator == "and":
            return reduce(np.logical_and, yes), reduce(np.logical_or, no)
        return reduce(np.logical_or, yes), reduce(np.logical_and, no)

    def clauses(self) -> Iterator["Expression"]:
        """The parts that must all hold: the links of a chain and the operands of `and`."""
        if self.operator != "and":
            yield self
            return
        for operand in self.operands:
            yield from operand.clauses()

    def parts(self) -> Iterator["Expression"]:
        """Itself and every expression within it."""
        yield self
        for operand in self.operands:
            yield from operand.parts()

    def difference(self) -> "Expression":
        """The greater side of a comparison minus the lesser; for an equality, left minus right."""
        left, right = self.operands
        more, less = (right, left) if self.operator in ("<", "<=") else (left, right)
        return _node("+", f"{_bracketed(more)} - {_bracketed(less)}", (more, less), (1, -1))

    def margins(self) -> tuple["Expression", ...]:
        """Numeric expressions that are each at least 0 where these inequalities hold."""
        if any(clause.operator not in INEQUALITIES for clause in self.clauses()):
            raise InvalidInput(
                f"{shown(self.text)} is not an inequality. Write one such as 'impurity <= 2', "
                "or a band such as '6.9 <= ph <= 7.1'."
            )
        return tuple(clause.difference() for clause in self.clauses())

    def linear(self) -> LinearForm | None:
        """The coefficient of each name and the constant, if this is a linear formula."""
        form = _linear(self)
        return form if form and all(map(math.isfinite, (*form[0].values(), form[1]))) else None


def _node(operator: str, text: str, operands: tuple[Expression, ...] = (), value: Any = None) -> Expression:
    """An expression from its parts, with no parsing."""
    node = object.__new__(Expression)
    vars(node).update(text=text, operator=operator, operands=operands, value=value)
    return node


def _array(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _evaluate(node: Expression, values: Mapping[str, Any], *, in_vector: bool = False) -> Any:
    if not node.operands:
        return _array(values[node.value] if node.operator == "name" else node.value)
    takes_vector = node.operator in ("index", "reduce")
    operands = [_evaluate(operand, values, in_vector=in_vector or takes_vector) for operand in node.operands]
    if in_vector:
        operands = _entry_by_entry(node, operands)
    if node.operator == "+":
        total = _floats(operands[0]) if node.value[0] > 0 else -_floats(operands[0])
        for sign, term in zip(node.value[1:], operands[1:], strict=True):
            total = total + _floats(term) if sign > 0 else total - _floats(term)
        return total
    if not takes_vector:
        return OPERATIONS[node.operator](*operands)
    vector = _floats(operands[0])
    if vector.shape[-1:] in ((), (0,)):
        raise ValueError(f"{shown(node.operands[0].text)} is not a vector with entries")
    return vector[..., node.value] if node.operator == "index" else REDUCTIONS[node.value](vector, axis=-1)


def _entry_by_entry(node: Expression, operands: list[Any]) -> list[Any]:
    """Named values have the same leading axes, so one with fewer axes meets every entry of a vector."""
    named = {index: np.ndim(operands[index]) for index, each in enumerate(node.operands) if each.names}
    most = max(named.values(), default=0)
    return [
        np.reshape(value, np.shape(value) + (1,) * (most - named.get(index, most)))
        for index, value in enumerate(operands)
    ]


def _scaled(form: LinearForm, factor: float) -> LinearForm:
    return {name: factor * weight for name, weight in form[0].items()}, factor * form[1]


def _linear(node: Expression) -> LinearForm | None:
    if node.operator == "name":
        return {node.value: 1.0}, 0.0
    if node.operator not in ("+", "*", "/"):
        return None if node.names else _constant(node)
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


def _constant(node: Expression) -> LinearForm | None:
    value = node({})
    return ({}, float(value)) if value.dtype.kind == "f" and value.ndim == 0 else None


class _Reader:
    """Python's parser sees the text with every name and string blanked out, so any of them will do."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blanked: set[tuple[int, int | None]] = set()

    def tree(self) -> Expression:
        source = _TOKEN.sub(self.blank, self.text)
        try:
            body = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            place = error.offset or len(source)
            raise self.refusal(f"it is not well formed near character {place}. {_QUOTING}") from None
        except (RecursionError, MemoryError):
            raise self.refusal(_TOO_DEEP) from None
        return self.read(body, 0)

    def refusal(self, reason: str) -> InvalidInput:
        return InvalidInput(f"Cannot read {shown(self.text)}: {reason}")

    def blank(self, token: re.Match[str]) -> str:
        if token.lastgroup == "stray":
            raise self.refusal(f"{shown(token[0])} is not allowed. {_HINTS.get(token[0], _QUOTING)}")
        if token.lastgroup in ("quoted", "word") and token[0] not in _KEYWORDS:
            self.blanked.add(token.span())
            return "z" * len(token[0])
        return " " if token.lastgroup == "space" else token[0]

    def source(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def read(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise self.refusal(_TOO_DEEP)
        text = self.source(node)

        def build(operator: str, *operands: ast.expr, value: Any = None) -> Expression:
            return _node(operator, text, tuple(self.read(each, depth + 1) for each in operands), value)

        match node:
            case ast.Constant(value=int() | float() as number) if number <= sys.float_info.max:
                return build("constant", value=float(number))
            case ast.Name() if (node.col_offset, node.end_col_offset) in self.blanked:
                return _leaf(text)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                signs, terms = _terms(node)
                return build("+", *terms, value=signs)
            case ast.UnaryOp(op=ast.UAdd() | ast.USub()):
                return build("+", node.operand, value=(-1 if isinstance(node.op, ast.USub) else 1,))
            case ast.UnaryOp(op=ast.Not()):
                return build("not", node.operand)
            case ast.BinOp() if type(node.op) in _SIGNS:
                return build(_SIGNS[type(node.op)], node.left, node.right)
            case ast.BoolOp():
                return build(_SIGNS[type(node.op)], *node.values)
            case ast.Compare():
                sides = pairwise(build("list", node.left, *node.comparators).operands)
                links = [self.link(_SIGNS[type(op)], *pair) for op, pair in zip(node.ops, sides, strict=True)]
                # The middle of a chain is read twice, so chains within it would double at each level.
                if any(part.operator == "and" for link in links[1:] for part in link.operands[0].parts()):
                    raise self.refusal(
                        "the middle of a chain of comparisons cannot hold another, or an 'and'."
                    )
                return links[0] if len(links) == 1 else _node("and", text, tuple(links))
            case ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]):
                listed = build("list", *node.elts)
                # Each list adds an axis, so nested ones could ask for any amount of memory.
                if any(map(_has_list_axis, listed.operands)):
                    raise self.refusal("a list cannot hold another.")
                return listed
            case ast.Subscript():
                return build("index", node.value, value=self.index(node.slice))
            case ast.Call(func=ast.Name(), keywords=[]):
                return self.call(build(self.source(node.func), *node.args))
        raise self.refusal(f"{shown(text)} is not allowed. {_QUOTING}")

    def link(self, sign: str, left: Expression, right: Expression) -> Expression:
        """One comparison of a chain."""
        text = f"{_bracketed(left)} {sign} {_bracketed(right)}"
        if sign not in ("in", "not in"):
            return _node(sign, text, (left, right))
        if right.operator != "list":
            raise self.refusal(f"'{sign}' needs a list after it, as in solvent {sign} ['DMF', 'THF'].")
        member = _node("in", text, (left, *right.operands))
        return member if sign == "in" else _node("not", text, (member,))

    def call(self, node: Expression) -> Expression:
        name, count = node.operator, len(node.operands)
        if name in REDUCTIONS and count == 1:
            items = node.operands[0].operands
            if name == "sum" and node.operands[0].operator == "list":
                return _node("+", node.text, items, (1,) * len(items))
            return _node("reduce", node.text, node.operands, name)
        if name not in FUNCTIONS | REDUCTIONS:
            raise self.refusal(
                f"there is no function {shown(name)}. {did_you_mean(name, FUNCTIONS | REDUCTIONS)}"
            )
        if name not in FUNCTIONS or count not in _ARGUMENTS.get(name, [1]):
            raise self.refusal(f"{name} does not take {count} arguments.")
        return node

    def index(self, node: ast.expr) -> int | slice:
        if isinstance(node, ast.Slice):
            return slice(*(part and self.integer(part) for part in (node.lower, node.upper, node.step)))
        return self.integer(node)

    def integer(self, node: ast.expr) -> int:
        if not re.fullmatch(r"-?[0-9]{1,9}", self.source(node)):
            raise self.refusal(f"an index must be a whole number, not {shown(self.source(node))}.")
        return int(self.source(node))


def _bracketed(node: Expression) -> str:
    """The text of a node, safe to use as an operand."""
    return node.text if node.operator in ("name", "constant", "list") else f"({node.text})"


def _has_list_axis(node: Expression) -> bool:
    return node.operator == "list" or (node.operator != "reduce" and any(map(_has_list_axis, node.operands)))


def _leaf(text: str) -> Expression:
    quote = text[0]
    if quote in "`'\"":
        inside = text[1:-1].replace(2 * quote, quote)
        return _node("name" if quote == "`" else "constant", text, value=inside)
    if text in _CONSTANTS:
        return _node("constant", text, value=_CONSTANTS[text])
    return _node("name", text, value=text)


def _terms(node: ast.expr) -> tuple[tuple[int, ...], list[ast.expr]]:
    """The signs and terms of a + b - c + ..., which Python nests one level for each term."""
    signs, terms = [], []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        signs.append(-1 if isinstance(node.op, ast.Sub) else 1)
        terms.append(node.right)
        node = node.left
    return (1, *signs[::-1]), [node, *terms[::-1]]


def _floats(values: Array) -> Array:
    return np.asarray(values, dtype=float)


def _truths(values: Array) -> Array:
    return np.asarray(values, dtype=bool)


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_floats, operands))


def _folded(function: Callable[..., Any], convert: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda *operands: reduce(function, map(convert, operands))


_ELEMENTWISE = "abs sqrt exp log log2 log10 log1p sin cos tan arctan sinh cosh tanh floor ceil round sign"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTWISE.split()},
    "min": _folded(np.minimum, _floats),
    "max": _folded(np.maximum, _floats),
    "clip": _numeric(np.clip),
    "where": lambda test, yes, no: np.where(_truths(test), yes, no),
}
# How many arguments the functions take, where that is not one.
_ARGUMENTS = {"min": range(2, sys.maxsize), "max": range(2, sys.maxsize), "clip": [3], "where": [3]}

# These take one vector, and act on its last axis.
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "std": np.std,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "norm": np.linalg.norm,
}

# The operators whose result is true or false.
TESTS: dict[str, Callable[..., Any]] = {
    "<": _numeric(np.less),
    "<=": _numeric(np.less_equal),
    ">": _numeric(np.greater),
    ">=": _numeric(np.greater_equal),
    "==": np.equal,
    "!=": np.not_equal,
    "in": lambda item, *options: reduce(np.logical_or, (np.equal(item, option) for option in options)),
    "and": _folded(np.logical_and, _truths),
    "or": _folded(np.logical_or, _truths),
    "not": lambda operand: ~_truths(operand),
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "*": _numeric(np.multiply),
    "/": _numeric(np.divide),
    "//": _numeric(np.floor_divide),
    "%": _numeric(np.mod),
    "**": _numeric(np.power),
    "list": _numeric(lambda *items: np.stack(np.broadcast_arrays(*items), axis=-1)),
    **TESTS,
    **FUNCTIONS,
}
