"""From the text of an expression to a tree that holds only what is allowed. Nothing is executed."""

import ast
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from nextbest.space.operations import FUNCTIONS, REDUCTIONS
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput, did_you_mean

# Room for a weighted sum of a thousand parameters, which counts as one level.
MAX_LENGTH = 20_000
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


@dataclass(frozen=True)
class Node:
    """One operation. `value` is a name, a constant, an index, or the signs of the terms of a sum."""

    operator: str
    text: str
    operands: tuple["Node", ...] = ()
    value: Any = None

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.operator == "name"))


def parse(text: str) -> Node:
    if not isinstance(text, str):
        raise InvalidInput(f"An expression must be text, such as 'a + b <= 1', not {shown(text)}.")
    if len(text) > MAX_LENGTH:
        raise InvalidInput(f"{shown(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return _Reader(text.strip()).tree()


class _Reader:
    """Python's parser sees the text with every name and string blanked out, so any of them will do."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blanked: set[tuple[int, int | None]] = set()

    def tree(self) -> Node:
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

    def read(self, node: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.refusal(_TOO_DEEP)
        text = self.source(node)

        def build(operator: str, *operands: ast.expr, value: Any = None) -> Node:
            return Node(operator, text, tuple(self.read(each, depth + 1) for each in operands), value)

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
                if any(part.operator == "and" for link in links[1:] for part in link.operands[0].walk()):
                    raise self.refusal(
                        "the middle of a chain of comparisons cannot hold another, or an 'and'."
                    )
                return links[0] if len(links) == 1 else Node("and", text, tuple(links))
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

    def link(self, sign: str, left: Node, right: Node) -> Node:
        """One comparison of a chain."""
        text = f"{bracketed(left)} {sign} {bracketed(right)}"
        if sign not in ("in", "not in"):
            return Node(sign, text, (left, right))
        if right.operator != "list":
            raise self.refusal(f"'{sign}' needs a list after it, as in solvent {sign} ['DMF', 'THF'].")
        member = Node("in", text, (left, *right.operands))
        return member if sign == "in" else Node("not", text, (member,))

    def call(self, node: Node) -> Node:
        name, count = node.operator, len(node.operands)
        if name in REDUCTIONS and count == 1:
            items = node.operands[0].operands
            if name == "sum" and node.operands[0].operator == "list":
                return Node("+", node.text, items, (1,) * len(items))
            return Node("reduce", node.text, node.operands, name)
        if name not in FUNCTIONS | REDUCTIONS:
            raise self.refusal(
                f"there is no function {shown(name)}. {did_you_mean(name, FUNCTIONS | REDUCTIONS)}"
            )
        if name not in FUNCTIONS or count not in FUNCTIONS[name].arguments:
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


def bracketed(node: Node) -> str:
    """The text of a node, safe to use as an operand."""
    return node.text if node.operator in ("name", "constant", "list") else f"({node.text})"


def _has_list_axis(node: Node) -> bool:
    return node.operator == "list" or (node.operator != "reduce" and any(map(_has_list_axis, node.operands)))


def _leaf(text: str) -> Node:
    quote = text[0]
    if quote in "`'\"":
        inside = text[1:-1].replace(2 * quote, quote)
        return Node("name" if quote == "`" else "constant", text, value=inside)
    if text in _CONSTANTS:
        return Node("constant", text, value=_CONSTANTS[text])
    return Node("name", text, value=text)


def _terms(node: ast.expr) -> tuple[tuple[int, ...], list[ast.expr]]:
    """The signs and terms of a + b - c + ..., which Python nests one level for each term."""
    signs, terms = [], []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        signs.append(-1 if isinstance(node.op, ast.Sub) else 1)
        terms.append(node.right)
        node = node.left
    return (1, *signs[::-1]), [node, *terms[::-1]]
