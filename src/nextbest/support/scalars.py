"""Checks on the single values that users give."""

import math
import sys
from collections.abc import Iterable, KeysView, Mapping, Set
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from reprlib import Repr
from typing import Any, TypeAlias

import numpy as np

from nextbest.support.errors import InvalidInput

Choice: TypeAlias = str | int | float | bool | tuple[Any, ...] | None

# Beyond this, floats skip integers.
LARGEST_INTEGER = 2**53
# The longest list in a specification: each choice, for one, is a column of the model's input.
MAX_ITEMS = 10_000


def shown(value: object) -> str:
    """A value as a message quotes it: cut short if it is long."""
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return "an integer of over 300 digits"
    printer = Repr()
    printer.maxstring = printer.maxother = 120
    return printer.repr(value.item() if isinstance(value, np.generic) else value)


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def finite(value: Any, what: str) -> float:
    if type(value) is float and math.isfinite(value):  # most are, and abstract types are slow to test
        return value
    if not is_number(value):
        raise InvalidInput(f"{what} must be a number, not {shown(value)}.")
    if (isinstance(value, int) and abs(value) > sys.float_info.max) or not math.isfinite(value):
        raise InvalidInput(f"{what} must be a finite number, not {shown(value)}.")
    return float(value)


def whole(value: Any, what: str) -> int:
    if not finite(value, what).is_integer():
        raise InvalidInput(f"{what} must be a whole number, not {shown(value)}.")
    if abs(int(value)) > LARGEST_INTEGER:
        raise InvalidInput(f"{what} must lie within ±2**53, not at {shown(value)}.")
    return int(value)


def choice(value: object, what: str) -> Choice:
    """The value as a plain Python scalar, or a tuple of them, which JSON holds as a list."""
    if isinstance(value, tuple | list):
        return tuple(choice(item, what) for item in value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | float):
        finite(value, what)
        return value
    raise InvalidInput(
        f"{what} must be text, a number, True, False, None or a tuple of those, not {shown(value)}. "
        "For other objects, use their names and look them up in your function."
    )


def listed(value: Any) -> Any:
    """A value as JSON holds it, with lists in place of tuples."""
    return list(map(listed, value)) if isinstance(value, tuple) else value


def tupled(value: Any) -> Any:
    """A stored value as it was: JSON holds a tuple as a list."""
    return tuple(map(tupled, value)) if isinstance(value, list) else value


def ordered(items: object, what: str, most: int = MAX_ITEMS) -> tuple[Any, ...]:
    """The items of a list. Sets are refused: their order changes from one process to the next."""
    if isinstance(items, str | bytes | Set) and not isinstance(items, KeysView):
        raise InvalidInput(f"{what} must be a list, not {shown(items)}. Write them as [first, second, ...].")
    if not isinstance(items, Iterable) or isinstance(items, Mapping) or getattr(items, "ndim", 1) != 1:
        raise InvalidInput(f"{what} must be a list, not {shown(items)}.")
    taken = tuple(islice(items, most + 1))
    if len(taken) > most:
        raise InvalidInput(f"{what} number more than the limit of {most:,}.")
    return taken


def checked_count(name: str, count: object, least: int = 1, most: int | None = None) -> int:
    """`count` as an int. It must be a whole number from `least` to `most`, and not a float or a bool."""
    if isinstance(count, Integral) and not isinstance(count, bool):
        number = int(count)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise InvalidInput(f"{name} must be a whole number {allowed}, not {count!r}.")
