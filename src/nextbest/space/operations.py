"""What the operators and functions of an expression do to arrays."""

import sys
from collections.abc import Callable, Container
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array


def numbers(values: Array) -> Array:
    return np.asarray(values, dtype=float)


def truths(values: Array) -> Array:
    return np.asarray(values, dtype=bool)


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(numbers, operands))


def _folded(function: Callable[..., Any], convert: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda *operands: reduce(function, map(convert, operands))


class Builtin(NamedTuple):
    apply: Callable[..., Any]
    arguments: Container[int] = (1,)


_ELEMENTWISE = "abs sqrt exp log log2 log10 log1p sin cos tan arctan sinh cosh tanh floor ceil round sign"

FUNCTIONS = {name: Builtin(_numeric(getattr(np, name))) for name in _ELEMENTWISE.split()} | {
    "min": Builtin(_folded(np.minimum, numbers), range(2, sys.maxsize)),
    "max": Builtin(_folded(np.maximum, numbers), range(2, sys.maxsize)),
    "clip": Builtin(_numeric(np.clip), (3,)),
    "where": Builtin(lambda test, yes, no: np.where(truths(test), yes, no), (3,)),
}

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
    "and": _folded(np.logical_and, truths),
    "or": _folded(np.logical_or, truths),
    "not": lambda operand: ~truths(operand),
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "*": _numeric(np.multiply),
    "/": _numeric(np.divide),
    "//": _numeric(np.floor_divide),
    "%": _numeric(np.mod),
    "**": _numeric(np.power),
    "list": _numeric(lambda *items: np.stack(np.broadcast_arrays(*items), axis=-1)),
    **TESTS,
    **{name: function.apply for name, function in FUNCTIONS.items()},
}
