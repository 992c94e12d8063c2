"""What to use: a decision under risk, among the settings that were tried and the best that was not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy.special import ndtr

from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies, Forecast, Scored
from nextbest.acquisition.improvement import SAMPLED_FANTASIES
from nextbest.advice.estimates import ByName, Sampler, estimate_outcome, estimates
from nextbest.advice.naming import BY_ID, Naming
from nextbest.advice.review import Review
from nextbest.gp.noise import REPLICATE
from nextbest.history import History, Trial
from nextbest.history.rows import encoded
from nextbest.history.trials import leaders
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.threads import threads_for
from nextbest.search.maximiser import Search, best_point
from nextbest.search.score import Score
from nextbest.space import Region
from nextbest.space.features import SAME_POINT
from nextbest.surrogates.base import Derived
from nextbest.surrogates.models import Models
from nextbest.surrogates.ranking import measured_ranking

# Standard deviations taken off the forecast in the search for an untried setting. Half as many are taken off
# when the settings are weighed, so that a known one beats a hopeful guess.
OBJECTIVE_CAUTION = 1.0
# Standard deviations of room that the search for an untried setting leaves each constraint.
CONSTRAINT_CAUTION = 2.0
# In that search, missing a constraint by its usual size costs this many times the objective's usual size.
PENALTY = 1e3
# The chance that an untried setting turns out badly for a reason that no result hinted at, such as a cliff.
# Without it, one that is better by a hair would displace every setting that has been confirmed.
SURPRISE = 0.02
# Only this many of the best tried settings are weighed.
CANDIDATES = 48
# A run within this share of each range says as much about a setting as one of its own.
NEAR = 0.02

BEST = "the best result to expect, allowing for the risks"
COMPROMISE = "a balanced choice among the trade-offs: it gives up the least on any one objective"
NEAREST = "the nearest to feasible: no setting is yet believed to meet the constraints"


@dataclass(frozen=True)
class Recommendation:
    """The setting to use, its `mean` and `std` by outcome name, and the rule that chose it.

    `trials` were run at this setting. `chance_feasible` is the chance that one new run there meets every
    constraint and does not fail. `review` is what the command line, the page and the report print.
    """

    params: Mapping[str, Any]
    mean: Mapping[str, Any]
    std: Mapping[str, Any]
    reason: str
    trials: tuple[Trial, ...]
    chance_feasible: float
    review: Callable[[Naming], Review] = field(repr=False, compare=False)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """Sentences on what to bear in mind before acting on it."""
        return self.review(BY_ID).cautions

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cautions": self.cautions, "review": None}


def recommendation(models: Models, region: Region, search: Search) -> Recommendation:
    """The setting to use within `region`."""
    history, rng = models.history, np.random.default_rng(models.history.seed)
    ranking = measured_ranking(models, region)
    # No smooth model can follow both a cliff and the slope that leads up to it.
    if beyond := tuple(history.trials[number] for number in (ranking.beyond_a_cliff() if ranking else ())):
        models = Models(history.with_failed(each.id for each in beyond), models.choice, models.context)
    with threads_for(len(history.trials)):
        belief = models.belief(region)
        if len(belief.objectives) > 1:
            point, reason = _compromise(models, belief, region, rng)
        else:
            point, reason = _best(models, belief, region, search, rng)
        chance = float(chances_feasible(models, belief, point[None])[0])
    trials = _trials_at(history, region, point)
    exact = (dict(trial.params) for trial in trials if (history.points[trial.id] == point).all())
    params = next(exact, None) or region.decode(point)
    expected = estimates(models, params)
    mean = ByName(tuple(expected), lambda name: expected[name].mean)
    std = ByName(tuple(expected), lambda name: expected[name].std)
    review = partial(Review, models, region, params, trials, chance, beyond)
    return Recommendation(params, mean, std, reason, trials, chance, review)


def chance_feasible(models: Models, params: Mapping[str, Any]) -> float:
    """That of a `Recommendation`, at any setting."""
    history = models.history
    point = encoded(history.space, params, history.trials)
    with threads_for(len(history.trials)):
        belief = models.belief_with({}, point, history.allowed.region(None))
        return float(chances_feasible(models, belief, point)[0])


def chances_feasible(models: Models, belief: Belief, points: Array) -> Array:
    """(m,) that a new run at each of `points` meets every constraint and does not fail."""
    within, succeeds = _chances(models, belief, points)
    if belief.constraints:
        # Whatever the model makes of a run that broke a limit, the next may do the same.
        near, broken = track_record(models, points)
        within = np.minimum(within, 1 - broken.sum(axis=1) / (near.sum(axis=1) + 1))
    return np.asarray(within * succeeds)


def _trials_at(history: History, region: Region, point: Array) -> tuple[Trial, ...]:
    """Those that ran at `point`, or that lie in the region and round to it on the parameters' steps."""
    ids, axes, features = history.runs("done", "failed"), history.space.coding.axes, history.space.features
    ids = ids[region.contains(history.points[ids])]
    rounded = np.where(
        axes.listed, history.points[ids], region.points(region.snap(region.amounts(history.points[ids])))
    )
    same = np.abs(features(rounded) - features(point[None])).max(axis=1, initial=0) < SAME_POINT
    return tuple(history.trials[number] for number in ids[same])


def _best(models: Models, belief: Belief, region: Region, search: Search, rng: Rng) -> tuple[Array, str]:
    """The point with the best expected target under risk.

    Its worth is a cautious forecast if all goes well, and otherwise that of a poor result.
    """
    history, standing = models.history, belief.standing
    # Answers fix only differences in utility, so its value is most uncertain at a clear winner.
    caution = OBJECTIVE_CAUTION * (history.goal.preference is None)
    tried = belief.tried[standing.order[:CANDIDATES]]
    found = best_point(cautious_score(belief, rng, caution), region, rng, search, good_points(belief))
    points = np.concatenate([tried[region.allows(tried)], found[None]])
    done = set(history.runs("done").tolist())
    runs = [done.intersection(history.ids_at(point).tolist()) for point in points]
    is_tried = np.array([len(ids) > 0 for ids in runs])

    within, succeeds = _chances(models, belief, points)
    if within.max() <= (0.05 if standing.feasible.any() else 0.5):
        return points[np.lexsort((is_tried, -np.round(within, 1)))[0]], NEAREST
    # What has worked is not marked down for the failures around it.
    chance = within * np.where(is_tried, 1.0, (1 - SURPRISE) * succeeds / succeeds.max())

    poor_point = belief.tried[standing.order[[len(standing.order) * 9 // 10]]]
    cautious = _quantiles(models, belief, np.concatenate([points, poor_point]), ndtr(-caution / 2))
    worth = _with_readings(models, runs, cautious[:-1])
    poor = min(cautious[-1], worth.min()) - 1e-3 * (np.ptp(cautious) or 1.0)
    expected = chance * worth + (1 - chance) * poor
    return points[np.where(within >= within.max() / 2, expected, -np.inf).argmax()], BEST


def _quantiles(models: Models, belief: Belief, points: Array, share: float) -> Array:
    """(m,) of the one objective. Under a warp, its moments would follow the worst that could happen."""

    def quantiles(draws: Array) -> Any:
        draws = np.where(np.isfinite(draws), draws, np.min(draws, initial=0, where=np.isfinite(draws)))
        # A trace of the mean breaks ties at a bound.
        return np.quantile(draws, share, axis=0) + (1e-6 / len(draws) * draws).sum(axis=0)

    return Sampler(models, belief.objectives).summarised(quantiles, points, noise=False)


def _with_readings(models: Models, runs: Sequence[set[int]], worth: Array) -> Array:
    """`worth` (m,), moved halfway to the readings in these `runs` if those may well be exact.

    Among choices alone, a model cannot tell noise from an interaction until the noise has been measured.
    """
    history = models.history
    if history.space.features.numeric.any() or history.has_blocks or not history.goal.objectives:
        return worth
    (objective,) = history.goal.objectives
    ids, values = history.measured(objective.name)[:2]
    if not len(ids) or models.noise_is_measured(objective.name):
        return worth
    worth = worth.copy()
    for row, own in enumerate(runs):
        if len(readings := values[np.isin(ids, [*own])]):
            worth[row] = (worth[row] + objective.sign * readings.mean()) / 2
    return worth


def _chances(models: Models, belief: Belief, points: Array) -> tuple[Array, Array]:
    """(m,) each, by the models: that a new run meets every constraint, and that it does not fail."""
    within = succeeds = np.ones(len(points))
    if belief.constraints:
        sampler = Sampler(models, belief.constraints)
        within = sampler.summarised(
            lambda *margins: (reduce(np.minimum, margins) >= 0).mean(axis=0), points, noise=True
        )
    if belief.risks:
        succeeds = estimate_outcome(models.outcome(Derived.SUCCESS), points).mean
    return within, succeeds


def track_record(models: Models, points: Array) -> tuple[Array, Array]:
    """(m, trials) each: the complete runs near each of `points`, and those that broke a limit there.

    A neighbour may lie beyond a limit for good reason, so it counts only if the model has discounted it.
    """
    history, features = models.history, models.history.space.features
    is_run, is_discounted = np.zeros((2, len(history.trials)), dtype=bool)
    measured = (history.measured(name).ids for name in history.needed)
    is_run[reduce(np.intersect1d, measured, history.runs("done"))] = True
    is_discounted[_discounted(models)] = True
    distances = squared_distances(features(points), features(history.points))
    near, is_same = is_run & (distances < NEAR**2), distances < REPLICATE**2
    return near, near & (is_same | is_discounted) & [not each.feasible for each in history.trials]


def _discounted(models: Models) -> list[int]:
    """The ids of the trials with a reading that the models set aside as an outlier."""
    return [number for name in models.needed for number in models.outcome(name).outliers]


def cautious_score(belief: Belief, rng: Rng, caution: float = OBJECTIVE_CAUTION) -> Score:
    """A low estimate of the one objective, less a penalty for each constraint that is not safely met."""
    spreads = belief.standing.spreads

    def combine(forecasts: Sequence[Forecast]) -> Scored:
        (mean, std), *margins = (forecast.moments() for forecast in forecasts)
        value, slopes = mean - caution * std, [(np.ones_like(mean), np.full(len(mean), -caution))]
        for (margin, margin_std), spread in zip(margins, spreads[1:], strict=True):
            room = margin - CONSTRAINT_CAUTION * margin_std
            price = PENALTY * spreads[0] / spread * (room < 0)
            value = value + price * room
            slopes.append((price, -CONSTRAINT_CAUTION * price))
        pairs = list(zip(forecasts, slopes, strict=True))
        return value, lambda: reduce(np.add, [each.through_moments(*pair) for each, pair in pairs])

    return Fantasies(belief, belief.tried[:0], SAMPLED_FANTASIES, rng).score(
        combine, tolerance=1e-4 * spreads[0]
    )


def _compromise(models: Models, belief: Belief, region: Region, rng: Rng) -> tuple[Array, str]:
    """The most balanced, by the models, of the measured trade-offs or else of the settings near them."""
    history = models.history
    inside = np.flatnonzero(region.contains(history.points))
    listed = [trial.id for trial in leaders(history.goal, (history.trials[each] for each in inside))]
    discounted = _discounted(models) if listed else []
    front = history.points[[number for number in listed if number not in discounted] or listed]
    belief = replace(belief, tried=front if len(front) else _allowed(region, belief.tried, rng))
    standing = belief.standing
    if not (standing.feasible.any() or len(front)):
        return belief.tried[standing.order[0]], NEAREST
    rows = standing.order[: standing.front]
    wanted = (standing.objectives[rows] > standing.reference).all(axis=1)
    rows = rows[wanted] if wanted.any() else rows
    values = standing.objectives[rows]
    shortfalls = (values.max(axis=0) - values) / np.maximum(np.ptp(values, axis=0), 1e-300)
    balanced = rows[np.lexsort((shortfalls.sum(axis=1), shortfalls.max(axis=1)))[:1]]
    return _allowed(region, belief.tried[balanced], rng)[0], COMPROMISE


def _allowed(region: Region, points: Array, rng: Rng) -> Array:
    """Each of `points` if it could be suggested, or else the nearest point that could."""
    repaired, feasible = region.repair(points)
    if not feasible.any():
        return region.sample(len(points), rng)
    allowed: Array = np.where(region.allows(points)[:, None], points, repaired)[feasible]
    return allowed
