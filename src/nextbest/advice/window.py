"""The window: how far the settings may stray from the recommendation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from nextbest.advice.estimates import plug_in
from nextbest.advice.feasibility import chances_feasible
from nextbest.advice.review import Review
from nextbest.numerics.arrays import Array
from nextbest.space import Mixture, Region
from nextbest.space.scenarios import Scenarios, worst_share
from nextbest.support.formatting import format_cell, format_list, format_value

# A window keeps to the first of these chances that leaves the pick this much to spare.
PROMISES, SPARE = (0.9, 0.8, 0.7, 0.6), 0.03
# Its sides move out in turn to these shares of their ranges, so that none takes up all the room.
REACHES = np.geomspace(0.01, 1, 13)
# The model judges each move at this many corners, and as many points inside.
PROBES = 48
# Constraints on parameters are checked at every corner of up to this many settings, or else at as many.
FULLY_CHECKED = 10
# The work grows with the square of the number of settings, and nobody reads a longer list.
MOST_SETTINGS = 30


@dataclass(frozen=True)
class Window:
    """How far the parameters may stray from the recommendation. `ranges` has their lowest and highest values.

    Every setting inside is allowed. There, a run meets every constraint and does not fail with at least this
    `chance`, and no objective is expected to fall short of the recommendation's by more than its
    `allowance`. `aim` says in words what the chance is of. Parameters that are not named stay as recommended.
    In a mixture, the part named in `balance` makes up the total, which keeps it within its range.
    """

    ranges: Mapping[str, tuple[Any, Any]]
    chance: float
    aim: str
    allowance: Mapping[str, float] = field(default_factory=dict)
    balance: tuple[str, ...] = ()

    @property
    def spelled(self) -> dict[str, str]:
        """Each range, as in "60 to 75"."""
        return {
            name: (
                f"only {format_cell(low)}" if low == high else f"{format_cell(low)} to {format_cell(high)}"
            )
            + ", to make up the total" * (name in self.balance)
            for name, (low, high) in self.ranges.items()
        }

    @property
    def sentence(self) -> str:
        """What it promises, leading up to its ranges."""
        losses = format_list([f"{format_value(each)} in {name}" for name, each in self.allowance.items()])
        guard = losses and f"you can expect to lose no more than {losses}, and "
        return (
            f"Anywhere in this window, with other settings as they are, {guard}the chance that a run "
            f"{self.aim} is at least {self.chance:.0%}:"
        )


def window(review: Review, allowance: Mapping[str, float]) -> Window | None:
    """The window around the pick. None if there are no limits, no number to vary, or no room for any.

    It is of the values that a run really has, so it allows for the cases and not for tolerances.
    """
    models, centre = review.models, review.point
    frame = _Frame(review.settings_region, centre, review.params, models.across)
    if not review.aim or not 0 < len(frame.columns) <= MOST_SETTINGS:
        return None
    cases = Scenarios.of(models.history.space, models.across, {})
    guarded = models.objectives if allowance else ()
    predictors = [(plug_in(models, each), each.worst) for each in guarded]

    def expected(points: Array) -> Array:
        runs = cases(points) if cases else points
        each = (
            worst_share(at(runs).mean(axis=1).reshape(len(points), -1), share) for at, share in predictors
        )
        return np.reshape([*each], (-1, len(points))).T

    chance, floors = (
        chances_feasible(models, centre[None], cases)[0],
        expected(centre[None]) - [*allowance.values()],
    )
    if not (promise := next((each for each in PROMISES if each + SPARE <= chance), None)):
        return None
    shares = np.random.default_rng(0).random((2 * PROBES, len(centre)))
    shares[:PROBES] = shares[:PROBES].round()
    shares = np.unique(shares * np.isin(np.arange(len(centre)), frame.columns), axis=0)

    def least_chance(ends: Array) -> float:
        points = frame.points(ends, shares)
        if not (frame.allows(ends, points) and (expected(points) >= floors).all()):
            return 0.0
        return float(chances_feasible(models, points, cases).min())

    ends, moving = np.tile(centre, (2, 1)), dict.fromkeys(product((0, 1), frame.columns))
    for reach in REACHES:
        for side, column in list(moving):
            wider = ends.copy()
            wider[side, column] = np.clip(centre[column] + (2 * side - 1) * reach, 0, 1)
            if wider[side, column] != ends[side, column] and (least := least_chance(wider)) >= promise:
                ends, chance = wider, min(chance, least)
            else:
                del moving[side, column]
    ranges = frame.ranges(ends)
    if all(low == high for low, high in ranges.values()):
        return None
    balance = tuple(frame.region.space.names[column] for column in frame.balances)
    return Window(ranges, min(math.floor(100 * chance), 99) / 100, review.aim, allowance, balance)


class _Frame:
    """The settings within a window about `centre` (P,), whose ends (2, P) differ in the `columns`.

    Of a mixture, the largest part is one of the `balances`, and those that are left out stay out.
    """

    def __init__(
        self, region: Region, centre: Array, params: Mapping[str, Any], cases: tuple[str, ...]
    ) -> None:
        space = region.space
        self.region, self._centre, self._params = region, region.amounts(centre[None])[0], params
        is_moved = (
            region.free & ~space.coding.axes.categorical & np.isin(space.names, [*params.keys() - cases])
        )
        # How the amounts change with each of the columns.
        self._directions, self.balances = np.eye(len(centre)), list[int]()
        for mixture in (each for each in space.constraints if isinstance(each, Mixture)):
            is_part = np.isin(space.names, mixture.names)
            is_moved &= ~is_part | (self._centre > 0)
            if (is_used := is_part & is_moved).any():
                self.balances.append(largest := int(np.argmax(is_used * self._centre)))
                is_moved[largest], self._directions[is_part, largest] = False, -1.0
        self.columns = np.flatnonzero(is_moved).tolist()
        self._directions *= is_moved[:, None]

    def points(self, ends: Array, shares: Array) -> Array:
        """(m, P) at these `shares` (m, P) of the way from the low ends to the high ones."""
        return self.region.coding.axes.points(self._amounts(ends, shares))

    def allows(self, ends: Array, inside: Array) -> bool:
        """Whether its corners, and the points `inside` (m, P), could all be suggested."""
        region = self.region
        return not region.constrained or bool(
            region.allows(inside).all() and region.allows(self.points(ends, self._corners())).all()
        )

    def ranges(self, ends: Array) -> dict[str, tuple[Any, Any]]:
        """By name, in as many digits as they deserve."""
        coding, amounts = self.region.coding, self._amounts(ends, np.array([[0.0], [1.0]]))
        for column in (each for each in self.columns if not coding.axes.stepped[each]):
            amounts[:, column] = _rounded(
                amounts[0, column], amounts[1, column], self._params[coding.names[column]]
            )
        balanced = self._centre + (amounts - self._centre) @ self._directions
        amounts[:, self.balances] = np.sort(balanced[:, self.balances], axis=0).round(12)
        plain = coding.plain(amounts)
        names = (coding.names[column] for column in sorted([*self.columns, *self.balances]))
        return {name: (plain[name][0], plain[name][1]) for name in names}

    def _amounts(self, ends: Array, shares: Array) -> Array:
        box = self.region.within(*ends)
        moved = box.amounts(box.low + shares * (box.high - box.low))
        return np.asarray(self._centre + (moved - self._centre) @ self._directions)

    def _corners(self) -> Array:
        """Shares (c, P). They include the corner at which each linear constraint is closest to breaking."""
        size, polytope = len(self._centre), self.region.rules.polytope
        corners = np.random.default_rng(0).random((2 ** min(len(self.columns), FULLY_CHECKED), size)).round()
        first = self.columns[:FULLY_CHECKED]
        corners[:, first] = [*product((0, 1), repeat=len(first))]
        if polytope is None:
            return corners
        slopes = polytope.matrix @ self._directions[:, polytope.columns].T
        return np.vstack([corners, slopes > 0, slopes < 0])


def _rounded(low: float, high: float, pick: float) -> tuple[float, float]:
    """The ends moved inwards to as many digits as they deserve, but never past the `pick`."""
    if not high > low:
        return pick, pick

    def inwards(end: float, sign: int) -> float:
        places = 1 - math.floor(math.log10(min(high - low, abs(end) or math.inf)))
        return round(sign * math.ceil(sign * end * 10.0**places - 1e-6) / 10.0**places, places)

    return min(inwards(low, 1), pick), max(inwards(high, -1), pick)
