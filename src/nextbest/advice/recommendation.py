"""The point that the models believe is best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.improvement import SAMPLED_WORLDS
from nextbest.acquisition.worlds import Forecast, Worlds
from nextbest.advice.estimates import ByName
from nextbest.advice.predicting import estimates
from nextbest.history import History
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.threads import threads_for
from nextbest.search import Score, Search, best_point
from nextbest.search.exclusion import SAME_POINT
from nextbest.space import Region
from nextbest.strategy.models import Models

# Standard deviations taken off the objective, so that a well-known point beats a hopeful guess.
OBJECTIVE_CAUTION = 1.5
# Standard deviations of room that a constraint needs: it then holds nine times in ten.
CONSTRAINT_CAUTION = 1.28
# Missing a constraint by its usual size costs this many times the objective's usual size.
PENALTY = 1e3
# A point that was not tried must promise this share of the results' spread more than the best that was.
WORTH_LEAVING = 1e-3
# It is not offered until there are this many results for each parameter and for the level. Fewer cannot
# tell a slope and a curve from noise.
ENOUGH_TO_LEAVE = 4
# With this many feasible results, their range shows what a believable gain is.
ENOUGH_TO_JUDGE = 20

# What going from a value to a point and back can change, as a share of a parameter's range.
ROUNDING = 1e-14

BEST = "the best by the model's cautious estimate"
COMPROMISE = (
    "a compromise: on the estimated front, its worst shortfall from any objective's best, as a share of "
    "that objective's range there, is the smallest"
)
NEAREST = "the nearest to feasible: no setting is yet believed to meet the constraints"


@dataclass(frozen=True)
class Recommendation:
    """The setting to use, its `mean` and `std` by outcome name, and the rule that chose it."""

    params: Mapping[str, Any]
    mean: Mapping[str, Any]
    std: Mapping[str, Any]
    reason: str


def recommendation(models: Models, region: Region, search: Search) -> Recommendation:
    """The setting to use within `region`."""
    history = models.history
    with threads_for(len(history.trials)):
        point, reason = recommended(models, region, search, np.random.default_rng(history.seed))
    params = _as_tried(region.decode(point), history)
    expected = estimates(models, params)
    names = tuple(expected)
    return Recommendation(
        params,
        ByName(names, lambda name: expected[name].mean),
        ByName(names, lambda name: expected[name].std),
        reason,
    )


def _as_tried(params: dict[str, Any], history: History) -> dict[str, Any]:
    """The parameters of a trial that differs from these by rounding error only, or else these."""
    same = (np.abs(history.points - history.space.encode([params])) < ROUNDING).all(axis=1)
    return dict(history.trials[same.argmax()].params) if same.any() else params


def recommended(models: Models, region: Region, search: Search, rng: Rng) -> tuple[Array, str]:
    """The point to use, and the rule that chose it, in words."""
    belief = models.belief(region)
    if len(belief.objectives) > 1:
        return _compromise(replace(belief, tried=_allowed(region, belief.tried, rng)))
    # Answers fix only differences in utility, so doubt about its value is greatest at a clear winner.
    caution = 0.0 if models.history.goal.subjective else OBJECTIVE_CAUTION
    score, near = cautious_score(belief, rng, caution), good_points(belief)
    found = best_point(score, region, rng, replace(search, samples=2 * search.samples), near)
    rivals = np.concatenate([near[_repaired(region, near)[2]], found[None]])
    values = score(rivals)
    values[-1] -= WORTH_LEAVING * belief.standing.spreads[0]
    if len(rivals) > 1 and not _believable(belief, found):
        values[-1] = -np.inf
    point = rivals[values.argmax()]
    return point, NEAREST if (belief.typical(point[None])[0, 1:] < 0).any() else BEST


def _believable(belief: Belief, point: Array) -> bool:
    """Whether to trust a promise at an untried `point`: not on few results, nor beyond all their range."""
    results = belief.standing.objectives[belief.standing.feasible, 0]
    if not len(results):
        return True
    if any(
        each.posterior.x.shape[0] < ENOUGH_TO_LEAVE * (len(point) + 1) for each in belief.outcomes.values()
    ):
        return False
    promise = belief.typical(point[None])[0, 0]
    return len(results) < ENOUGH_TO_JUDGE or bool(promise <= results.max() + np.ptp(results))


def cautious_score(belief: Belief, rng: Rng, caution: float = OBJECTIVE_CAUTION) -> Score:
    """A low estimate of the one objective, less a penalty for each constraint that is not safely met."""
    spreads = belief.standing.spreads

    def reduce(forecasts: Sequence[Forecast]) -> tuple[Array, Callable[[], list[tuple[Array, Array]]]]:
        (mean, std), *margins = (forecast.moments() for forecast in forecasts)
        value = mean - caution * std
        slopes = [(np.ones((1, len(mean))), np.full(len(mean), -caution))]
        for (margin, doubt), spread in zip(margins, spreads[1:], strict=True):
            room = margin - CONSTRAINT_CAUTION * doubt
            price = PENALTY * spreads[0] / spread * (room < 0)
            value = value + price * room
            slopes.append((price[None], -CONSTRAINT_CAUTION * price))
        return value, lambda: slopes

    return Worlds(belief, belief.tried[:0], SAMPLED_WORLDS, rng).score(reduce, tolerance=1e-7 * spreads[0])


def _compromise(belief: Belief) -> tuple[Array, str]:
    standing = belief.standing
    if not standing.feasible.any():
        return belief.tried[standing.order[0]], NEAREST
    front = standing.order[: standing.front]
    wanted = (standing.objectives[front] > standing.reference).all(axis=1)
    front = front[wanted] if wanted.any() else front
    values = standing.objectives[front]
    shortfalls = (values.max(axis=0) - values) / np.maximum(np.ptp(values, axis=0), 1e-300)
    return belief.tried[front[np.lexsort((shortfalls.sum(axis=1), shortfalls.max(axis=1)))[0]]], COMPROMISE


def _allowed(region: Region, points: Array, rng: Rng) -> Array:
    """Each of `points` if it could be suggested, or else the nearest point that could."""
    repaired, feasible, unchanged = _repaired(region, points)
    if not feasible.any():
        return region.sample(len(points), rng)
    allowed: Array = np.where(unchanged[:, None], points, repaired)[feasible]
    return allowed


def _repaired(region: Region, points: Array) -> tuple[Array, Array, Array]:
    """`region.repair`, and which points needed none: history may lie off the steps, or off the table."""
    repaired, feasible = region.repair(points)
    moved = np.abs(region.space.features(repaired) - region.space.features(points)).max(axis=1)
    return repaired, feasible, feasible & (moved < SAME_POINT)
