"""What follows for the goal's formulas from readings that are only limits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.history.formulas import Formula
from nextbest.history.kinds import Above, Below, Censored, Kind, limits_of, limits_only
from nextbest.numerics.arrays import Array

# A formula may be any function, so it is tried at about this many of the values that limits leave open.
PROBES = 1024
# The distance of the nearest probe from a limit, as a multiple of the limit's size.
NEAREST = 1e-3
# The same for the furthest probe. Neighbouring probes then lie 2% apart.
FURTHEST = 1e6


def computed(formula: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> float | Censored:
    """The formula at the limits: itself a limit if the truth lies to one side, and NaN if to either."""
    value = formula.value(limits_only(readings))
    possible = _possible(formula, readings, kinds)
    if possible is None or math.isnan(value):
        return value
    # The rounding of a stack of results may differ from that of one.
    others = possible[~np.isclose(possible, value, rtol=1e-12, atol=0)]
    may_be_more, may_be_less = (others > value).any(), (others < value).any()
    if may_be_more != may_be_less:
        return Above(value) if may_be_more else Below(value)
    return math.nan if len(others) else value


def is_proved(verdict: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> bool:
    """Whether `verdict` is 1, whatever lies beyond the limits."""
    possible = _possible(verdict, readings, kinds)
    return verdict.value(limits_only(readings)) == 1 if possible is None else bool((possible == 1).all())


def _possible(formula: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> Array | None:
    """The formula on a grid over all that the readings leave open; None if it reads no limit."""
    if not any(isinstance(reading, Censored) for reading in readings.values()):
        return None
    values = limits_only(readings)
    names = [name for name in formula.reads(values) if isinstance(readings.get(name), Censored)]
    if not names:
        return None
    if (count := int(PROBES ** (1 / len(names)))) < 2:
        return np.array([math.nan])
    grid = np.meshgrid(*(_probes(readings[name], limits_of(kinds, name), count) for name in names))
    return formula.sweep(values, {name: axis.ravel() for name, axis in zip(names, grid, strict=True)})


def _probes(reading: Censored, limits: tuple[float, float], count: int) -> Array:
    """`count` values, from just beyond the reading's limit to the outcome's bound or else far away."""
    near, far = reading.span(limits)
    if math.isfinite(far):
        return np.linspace(near, far, count)
    distances = (abs(reading.limit) or 1) * np.geomspace(FURTHEST, NEAREST, count - 1)
    return np.append(near, near + reading.sign * distances)
