"""Kinds of outcome, and readings that are known only to lie beyond a limit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from nextbest.errors import InvalidInput
from nextbest.space.scalars import finite, shown


@dataclass(frozen=True)
class Bounded:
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


@dataclass(frozen=True)
class Binary:
    """An outcome that passes (True or 1) or fails (False or 0). Its mean is its chance of passing."""

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return 0.0, 1.0


Kind: TypeAlias = Bounded | Binary


@dataclass(frozen=True)
class Censored:
    """A reading that is known only to lie on one `side` of `limit`."""

    limit: float
    side: ClassVar[str]
    sign: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", finite(self.limit, f"The limit of {type(self).__name__}"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.limit!r})"


class Above(Censored):
    """A result that is known only to be more than `limit`, as when an instrument is saturated."""

    side, sign = "above", 1


class Below(Censored):
    """A result that is known only to be less than `limit`, as when nothing is detected."""

    side, sign = "below", -1


SIDES: dict[str, type[Censored]] = {"above": Above, "below": Below}


def checked_kinds(given: Any) -> dict[str, Kind]:
    """What a study was given as `outcomes`."""
    example = "as in outcomes={'yield': Bounded(0, 100), 'stable': Binary()}"
    if not isinstance(given, Mapping | None):
        raise InvalidInput(f"outcomes must map names to kinds, {example}; not {shown(given)}.")
    for name, kind in (given or {}).items():
        if not (isinstance(name, str) and isinstance(kind, Kind)):
            raise InvalidInput(f"outcomes must map names to kinds, {example}; not {name!r} to {shown(kind)}.")
    return dict(given or {})


def kinds_to_json(kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """Plain data, which `kinds_from_json` reads."""
    return {
        name: {"type": type(kind).__name__.lower()}
        | {end: None if value is None else float(value) for end, value in vars(kind).items()}
        for name, kind in kinds.items()
    }


def kinds_from_json(data: Mapping[str, Any]) -> dict[str, Kind]:
    """The kinds that `kinds_to_json` wrote."""
    return {
        name: Binary() if kind["type"] == "binary" else Bounded(kind["low"], kind["high"])
        for name, kind in data.items()
    }
