"""How far the settings may stray from the pick, all at once, before the limits are in doubt."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nextbest.advice.recommendation import chances_feasible
from nextbest.advice.review import Review
from nextbest.numerics.arrays import Array
from nextbest.support.formatting import format_cell

# A window promises the first of these chances that leaves the pick this much to spare.
PROMISES, SPARE = (0.9, 0.8, 0.7, 0.6), 0.03
# Its sides move out in turn to these shares of their ranges, so that none takes up all the room.
REACHES = np.geomspace(0.01, 1, 13)
# Each move is checked at this many corners, and as many points inside.
PROBES = 48
# The work grows with the square of the number of settings, and nobody reads a longer list.
MOST_SETTINGS = 30


@dataclass(frozen=True)
class Window:
    """How far the parameters may stray from the recommendation. `ranges` has their lowest and highest values.

    Anywhere inside, a run meets every constraint and does not fail with at least this `chance`. Parameters
    that are not named stay as recommended. `aim` says in words what the chance is of.
    """

    ranges: Mapping[str, tuple[Any, Any]]
    chance: float
    aim: str

    @property
    def spelled(self) -> dict[str, str]:
        """Each range, as in "60 to 75"."""
        return {
            name: f"only {format_cell(low)}" if low == high else f"{format_cell(low)} to {format_cell(high)}"
            for name, (low, high) in self.ranges.items()
        }


def window(review: Review) -> Window | None:
    """The window around the pick. None if there are no limits, no number to vary, or no room for any."""
    models, region, params = review.models, review.region, review.params
    space, belief = region.space, models.belief(region)
    centre, ordered = space.encode([params]), region.free & ~space.coding.axes.categorical
    columns = [each for each in np.flatnonzero(ordered) if space.names[each] in params]
    if not review.aim or not 0 < len(columns) <= MOST_SETTINGS:
        return None
    if not (promise := next((each for each in PROMISES if each + SPARE <= review.chance_feasible), None)):
        return None
    names = [space.names[each] for each in columns]
    held = space.region({name: value for name, value in params.items() if name not in names})
    shares = np.random.default_rng(0).random((2 * PROBES, space.dimension))
    shares[:PROBES] = shares[:PROBES].round()

    def holds(ends: Array) -> bool:
        box = held.within(*ends)
        points, allowed = box.repair(box.low + shares * (box.high - box.low))
        return bool((chances_feasible(models, belief, np.vstack([centre, points[allowed]])) >= promise).all())

    ends, moving = centre.repeat(2, axis=0), dict.fromkeys(product((0, 1), columns))
    for reach in REACHES:
        for side, column in list(moving):
            wider = ends.copy()
            wider[side, column] = np.clip(centre[0, column] + (2 * side - 1) * reach, 0, 1)
            if wider[side, column] != ends[side, column] and holds(wider):
                ends = wider
            else:
                del moving[side, column]
    box = held.within(*ends)
    plain = space.coding.plain(np.stack([box.least, box.most]))
    ranges = {}
    for name, is_stepped in zip(names, space.coding.axes.stepped[columns], strict=True):
        low, high = plain[name]
        ranges[name] = (low, high) if is_stepped else _rounded(low, high, params[name])
    return Window(ranges, promise, review.aim) if any(low != high for low, high in ranges.values()) else None


def _rounded(low: float, high: float, pick: float) -> tuple[float, float]:
    """The ends moved inwards to as many digits as they deserve, but never past the `pick`."""
    if not high > low:
        return pick, pick

    def inwards(end: float, sign: int) -> float:
        places = 1 - math.floor(math.log10(min(high - low, abs(end) or math.inf)))
        return round(sign * math.ceil(sign * end * 10.0**places - 1e-6) / 10.0**places, places)

    return min(inwards(low, 1), pick), max(inwards(high, -1), pick)
