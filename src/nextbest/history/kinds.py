"""Kinds of outcome, and readings that are known only to lie beyond a limit."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import format_value
from nextbest.support.scalars import finite

# The sign before a limit. "At most" and "less than" count as the same, since no measurement is that exact.
LIMIT_SIGN = re.compile(r"(?:(?P<below>[<≤⩽≦＜])|[>≥⩾≧＞])=?")
PASS_FAIL = {"pass": 1.0, "passed": 1.0, "yes": 1.0, "true": 1.0, "fail": 0.0, "no": 0.0, "false": 0.0}


class Kind:
    """Which readings an outcome can have. This base class is any number, as for one that is not declared."""

    # The words that stand for readings.
    words: ClassVar[Mapping[str, float]] = {}

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return -math.inf, math.inf

    def misfit(self, reading: Any) -> str | None:
        """Why the outcome cannot have `reading`, as the rest of a sentence about it; or None if it can."""
        return None

    def to_json(self) -> dict[str, Any]:
        """Plain data: the kind's name, and its fields, which are numbers."""
        numbers = {name: None if value is None else float(value) for name, value in vars(self).items()}
        return {"type": type(self).__name__.lower(), **numbers}


@dataclass(frozen=True)
class Bounded(Kind):
    """An outcome that cannot be less than `low` or more than `high`. None leaves that end open."""

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        for end in ("low", "high"):
            if (value := getattr(self, end)) is not None:
                finite(value, f"Bounded's {end}, unless it is None for an open end,")
        if self.low is None and self.high is None:
            raise InvalidInput(
                "Bounded needs a low or a high end, as in Bounded(0, 100) or Bounded(0, None)."
            )
        if self.limits[0] >= self.limits[1]:
            raise InvalidInput(f"Bounded's low must be less than its high, not {self.low} and {self.high}.")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value, infinite at an open end."""
        low, high = self.low, self.high
        return -math.inf if low is None else float(low), math.inf if high is None else float(high)

    def misfit(self, reading: Any) -> str | None:
        low, high = self.limits
        values = [reading.limit, reading.span(self.limits)[0]] if isinstance(reading, Censored) else reading
        if not np.any(np.less(values, low) | np.greater(values, high)):
            return None
        return f"is outside its bounds, {low:g} to {high:g}. Correct it, or widen the bounds in `outcomes`."


@dataclass(frozen=True)
class Binary(Kind):
    """An outcome that passes (True or 1) or fails (False or 0). Its mean is its chance of passing."""

    words = PASS_FAIL

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return 0.0, 1.0

    def misfit(self, reading: Any) -> str | None:
        fits = isinstance(reading, float) and (reading in (0, 1) or math.isnan(reading))
        return None if fits else "is not one pass (True or 1) or fail (False or 0)."


ANY_NUMBER = Kind()


@dataclass(frozen=True)
class Censored:
    """A reading that is known only to lie on one `side` of `limit`."""

    limit: float
    side: ClassVar[str]
    sign: ClassVar[int]
    symbol: ClassVar[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", finite(self.limit, f"The limit of {type(self).__name__}"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.limit!r})"

    def __str__(self) -> str:
        """As in <0.05, with every digit, which `reading_in` reads."""
        return f"{self.symbol}{self.limit!r}".removesuffix(".0")

    def __format__(self, form: str) -> str:
        return f"{self.symbol}{self.limit:{form}}" if form else str(self)

    def span(self, limits: tuple[float, float]) -> tuple[float, float]:
        """The nearest and the furthest value that the truth can have, in an outcome with these `limits`."""
        return math.nextafter(self.limit, self.sign * math.inf), limits[self.sign > 0]


@format_value.register
def _format_limit(reading: Censored) -> str:
    return reading.symbol + format_value(reading.limit)


class Above(Censored):
    """A result that is known only to be more than `limit`, as when an instrument is saturated."""

    side, sign, symbol = "above", 1, ">"


class Below(Censored):
    """A result that is known only to be less than `limit`, as when nothing is detected."""

    side, sign, symbol = "below", -1, "<"


SIDES: dict[str, type[Censored]] = {"above": Above, "below": Below}


def reading_in(
    text: str, kind: Kind | None = None, number: Callable[[str], float] = float
) -> Censored | float | None:
    """What text such as '<0.05' says, or 'pass' of a `Binary` outcome; None for any other text."""
    text = text.strip()
    if sign := LIMIT_SIGN.match(text):
        with suppress(ValueError):
            return (Below if sign["below"] else Above)(number(text[sign.end() :].lstrip()))
    return (kind or ANY_NUMBER).words.get(text.casefold())


def readings_of(outcomes: Mapping[str, Any], censored: Mapping[str, str]) -> dict[str, Any]:
    """`outcomes`, with `Above` or `Below` in place of those that `censored` gives a side."""
    return {**outcomes, **{name: SIDES[side](outcomes[name]) for name, side in censored.items()}}


def limits_only(readings: Mapping[str, Any]) -> dict[str, Any]:
    """`readings`, with its limit in place of each `Above` and `Below`."""
    return {name: each.limit if isinstance(each, Censored) else each for name, each in readings.items()}


def sides_of(readings: Mapping[str, Any]) -> dict[str, str]:
    """The side of each `Above` and `Below` among `readings`."""
    return {name: each.side for name, each in readings.items() if isinstance(each, Censored)}


def limits_of(kinds: Mapping[str, Kind], name: str) -> tuple[float, float]:
    """The least and the greatest value of an outcome, which need not be among `kinds`."""
    return kinds.get(name, ANY_NUMBER).limits


def misfit(kind: Kind | None, reading: Any) -> str | None:
    """`kind.misfit`, for an outcome that may have no kind."""
    return (kind or ANY_NUMBER).misfit(reading)


def kinds_to_json(kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """Plain data, which `kinds_from_json` reads."""
    return {name: kind.to_json() for name, kind in kinds.items()}


def kinds_from_json(data: Mapping[str, Any]) -> dict[str, Kind]:
    """The kinds that `kinds_to_json` wrote."""
    return {
        name: Binary() if kind["type"] == "binary" else Bounded(kind["low"], kind["high"])
        for name, kind in data.items()
    }
