"""The point that the models believe is best."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.improvement import SAMPLED_WORLDS
from nextbest.acquisition.worlds import Forecast, Worlds
from nextbest.numerics.arrays import Array, Rng
from nextbest.search import Score, Search, best_point
from nextbest.space import Region

# Standard deviations taken off the objective, so that a well-known point beats a hopeful guess.
OBJECTIVE_CAUTION = 0.5
# Standard deviations of room that a constraint needs: it then holds nine times in ten.
CONSTRAINT_CAUTION = 1.28
PENALTY = 1e3
# A point that was not tried must promise this share of the results' spread more than the best that was.
WORTH_LEAVING = 1e-3


def recommended(belief: Belief, region: Region, search: Search, rng: Rng) -> tuple[Array, str]:
    """The point to use, and the rule that chose it, in words."""
    standing, count = belief.standing, len(belief.objectives)
    if count > 1:
        return _compromise(belief)
    worlds = Worlds(belief, belief.tried[:0], SAMPLED_WORLDS, rng)

    def cautious(forecasts: Sequence[Forecast]) -> tuple[Array, Callable[[], list[tuple[Array, Array]]]]:
        (mean, std), *margins = (forecast.moments() for forecast in forecasts)
        value, slopes = (
            mean - OBJECTIVE_CAUTION * std,
            [(np.ones((1, len(mean))), np.full(len(mean), -OBJECTIVE_CAUTION))],
        )
        for (margin, doubt), spread in zip(margins, standing.spreads[1:], strict=True):
            room = margin - CONSTRAINT_CAUTION * doubt
            price = PENALTY * standing.spreads[0] / spread * (room < 0)
            value = value + price * room
            slopes.append((price[None], -CONSTRAINT_CAUTION * price))
        return value, lambda: slopes

    score: Score = worlds.score(cautious, tolerance=1e-7 * standing.spreads[0])
    near = good_points(belief)
    found = best_point(score, region, rng, replace(search, samples=2 * search.samples), near)
    rivals = np.concatenate([near, found[None]])
    values = score(rivals)
    values[-1] -= WORTH_LEAVING * standing.spreads[0]
    values[:-1][~_unchanged_by_repair(region, near)] = -np.inf
    point = rivals[values.argmax()]
    if (belief.typical(point[None])[0, 1:] < 0).any():
        return point, "the nearest to feasible: no setting is yet believed to meet the constraints"
    return point, "the best by the model's cautious estimate"


def _compromise(belief: Belief) -> tuple[Array, str]:
    standing = belief.standing
    front = standing.order[: standing.front]
    wanted = (standing.objectives[front] > standing.reference).all(axis=1)
    front = front[wanted] if wanted.any() else front
    values = standing.objectives[front]
    shortfalls = (values.max(axis=0) - values) / np.maximum(np.ptp(values, axis=0), 1e-300)
    chosen = front[np.lexsort((shortfalls.sum(axis=1), shortfalls.max(axis=1)))[0]]
    reason = "a compromise: on the estimated front, its worst shortfall from any objective's best, as a share of that objective's range there, is the smallest"
    if not standing.feasible.any():
        reason = "the nearest to feasible: no setting is yet believed to meet the constraints"
        chosen = standing.order[0]
    return belief.tried[chosen], reason


def _unchanged_by_repair(region: Region, points: Array) -> Array:
    """Which tried points could also be suggested: history may lie off the steps."""
    repaired, feasible = region.repair(points)
    return np.asarray(feasible & (np.abs(repaired - points).max(axis=1) < 1e-9))
