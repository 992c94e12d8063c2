"""What to use: a decision under risk, among the settings that were tried and the best that was not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy.special import ndtr

from nextbest.acquisition.base import GOOD_POINTS, good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies, Forecast, Scored
from nextbest.acquisition.improvement import SAMPLED_FANTASIES
from nextbest.advice.estimates import DRAWS, ByName, Sampler, estimates_in_use, plug_in
from nextbest.advice.feasibility import chance_in_use, discounted, modelled_chances
from nextbest.advice.naming import BY_ID, Naming
from nextbest.advice.review import Review
from nextbest.advice.robustness import Case, ToleranceCost
from nextbest.history import Trial
from nextbest.history.trials import leaders
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.maximiser import Search, best_point
from nextbest.search.score import Score
from nextbest.space import Region
from nextbest.space.features import SAME_POINT
from nextbest.space.scenarios import worst_share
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

BEST = "the best result to expect, allowing for the risks"
COMPROMISE = "a balanced choice among the trade-offs: it gives up the least on any one objective"
SUREST = "the best chance of meeting every limit"
NEAREST = "the nearest to feasible: no setting is yet believed to meet the constraints"


@dataclass(frozen=True)
class Recommendation:
    """The setting to use, its `mean` and `std` by outcome name, and the rule that chose it.

    `trials` were run at this setting. `chance_feasible` is the chance that one new run there meets every
    constraint and does not fail. All allow for the study's cases and tolerances. `review` is what the command
    line, the page and the report print.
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

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """With `across`, a `Case` for each: what to expect of the setting there."""
        return self.review(BY_ID).cases

    @cached_property
    def tolerance_costs(self) -> tuple[ToleranceCost, ...]:
        """With `tolerances`, a `ToleranceCost` for each, the most costly first."""
        return self.review(BY_ID).tolerance_costs

    def __getstate__(self) -> dict[str, Any]:
        known = {name: getattr(self, name) for name in ("cautions", "cases", "tolerance_costs")}
        return vars(self) | known | {"review": None}


def recommendation(models: Models, region: Region, search: Search) -> Recommendation:
    """The setting to use within `region`."""
    history, rng = models.history, np.random.default_rng(models.history.seed)
    ranking = None if models.scenarios else measured_ranking(models, region)
    # No smooth model can follow both a cliff and the slope that leads up to it.
    if beyond := tuple(history.trials[number] for number in (ranking.beyond_a_cliff() if ranking else ())):
        models = Models(history.with_failed(each.id for each in beyond), models.choice, models.context)
    with models.threads():
        belief = models.belief(region)
        if len(belief.objectives) > 1:
            point, reason = _compromise(models, belief, region, rng)
        elif history.goal.is_limits_only:
            point, reason = _surest(models, belief, region, search, rng), SUREST
        else:
            point, reason = _best(models, belief, region, search, rng)
    trials = tuple(history.trials[number] for number in _runs_at(models, region, point))
    exact = (dict(trial.params) for trial in trials if (history.points[trial.id] == point).all())
    setting = next(exact, None) or region.decode(point)
    params = {name: value for name, value in setting.items() if name not in models.across}
    expected, chance = estimates_in_use(models, point[None], 0), chance_in_use(models, point, models.across)
    mean = ByName(tuple(expected), lambda name: expected[name].mean)
    std = ByName(tuple(expected), lambda name: expected[name].std)
    review = partial(Review, models, region, params, point, trials, chance, beyond)
    return Recommendation(params, mean, std, reason, trials, chance, review)


def _runs_at(models: Models, region: Region, point: Array) -> Array:
    """The ids of those at `point` in any case, or that lie in the region and round to it on the steps."""
    history = models.history
    ids, axes, features = history.runs("done", "failed"), history.space.coding.axes, history.space.features
    ids = ids[region.contains(history.points[ids])]
    rounded = np.where(
        axes.listed, history.points[ids], region.points(region.snap(region.amounts(history.points[ids])))
    )
    offsets = features(models.settings(rounded)) - features(models.settings(point[None]))
    return np.asarray(ids[np.abs(offsets).max(axis=1, initial=0) < SAME_POINT])


def _candidates(
    models: Models, belief: Belief, region: Region, search: Search, rng: Rng, caution: float
) -> Array:
    """The best of the tried points that are allowed, and last the best that a cautious search finds."""
    tried, score = belief.tried[belief.standing.order[:CANDIDATES]], cautious_score(belief, rng, caution)
    found = best_point(score, models.settings_region(region), rng, search, good_points(belief))
    return np.concatenate([tried[region.allows(tried)], found[None]])


def _surest(models: Models, belief: Belief, region: Region, search: Search, rng: Rng) -> Array:
    """The point with the best chance of meeting every limit; and among sure ones, that with most room."""

    def worth(points: Array) -> Array:
        within, succeeds = modelled_chances(models, points, models.scenarios)
        return np.asarray((within * succeeds).mean(axis=1) + SURPRISE * belief.typical(points)[:, 0])

    points = _candidates(models, belief, region, search, rng, OBJECTIVE_CAUTION)
    near = points[np.argsort(-worth(points))[:GOOD_POINTS]]
    score = Score(worth, smooth=False, width=DRAWS * len(models.scenarios or [0]), tolerance=1 / DRAWS)
    return best_point(score, models.settings_region(region), rng, replace(search, restarts=2), near)


def _best(models: Models, belief: Belief, region: Region, search: Search, rng: Rng) -> tuple[Array, str]:
    """The point with the best expected target under risk.

    Its worth is a cautious forecast if all goes well, and otherwise that of a poor result.
    """
    history, standing = models.history, belief.standing
    # Answers fix only differences in utility, so its value is most uncertain at a clear winner.
    caution = OBJECTIVE_CAUTION * (history.goal.preference is None)
    points = _candidates(models, belief, region, search, rng, caution)
    done = set(history.runs("done").tolist())
    # A run in one scenario does not vouch for the others.
    is_tried = np.array([not (models.scenarios or done.isdisjoint(history.ids_at(each))) for each in points])

    each, succeeds = modelled_chances(models, points, models.scenarios)
    # The limits are to hold in every scenario, or else in as many as they can.
    within = each.min(axis=1) if each.min(axis=1).max() > 0.5 else each.mean(axis=1)
    succeeds = succeeds.mean(axis=1)
    if within.max() <= (0.05 if standing.feasible.any() else 0.5):
        return points[np.lexsort((is_tried, -np.round(within, 1)))[0]], NEAREST
    # What has worked is not marked down for the failures around it.
    chance = within * np.where(is_tried, 1.0, (1 - SURPRISE) * succeeds / succeeds.max())

    poor_point = belief.tried[standing.order[[len(standing.order) * 9 // 10]]]
    cautious = _quantiles(models, belief, np.concatenate([points, poor_point]), ndtr(-caution / 2))
    worth = _with_readings(models, points, cautious[:-1])
    poor = min(cautious[-1], worth.min()) - 1e-3 * (np.ptp(cautious) or 1.0)
    expected = chance * worth + (1 - chance) * poor
    return points[np.where(within >= within.max() / 2, expected, -np.inf).argmax()], BEST


def _quantiles(models: Models, belief: Belief, points: Array, share: float) -> Array:
    """(m,) of the one objective. Under a warp, its moments would follow the worst that could happen."""

    def quantiles(draws: Array) -> Any:
        draws = np.where(np.isfinite(draws), draws, np.min(draws, initial=0, where=np.isfinite(draws)))
        # A trace of the mean breaks ties at a bound.
        return np.quantile(draws, share, axis=0) + (1e-6 / len(draws) * draws).sum(axis=0)

    return Sampler(models, belief.objectives, models.scenarios).summarised(quantiles, points, noise=False)


def _with_readings(models: Models, points: Array, worth: Array) -> Array:
    """The `worth` (m,) of `points`, moved halfway to their readings if those may well be exact.

    Among choices alone, a model cannot tell noise from an interaction until the noise has been measured.
    """
    history = models.history
    if history.space.features.numeric.any() or history.has_blocks or not history.goal.objectives:
        return worth
    (objective,), (quantity,) = history.goal.objectives, models.objectives
    ids, values = history.measured(objective.name)[:2]
    if not len(ids) or models.noise_is_measured(objective.name):
        return worth
    runs = models.scenarios(points) if models.scenarios else points
    expected = plug_in(models, quantity)(runs).mean(axis=1).reshape(len(points), -1)
    each = (expected + (worth - worst_share(expected, quantity.worst))[:, None]).ravel()
    is_run = np.isin(ids, history.runs("done"))
    for row, run in enumerate(runs):
        if len(readings := values[is_run & np.isin(ids, history.ids_at(run))]):
            each[row] = (each[row] + objective.sign * readings.mean()) / 2
    return worst_share(each.reshape(expected.shape), quantity.worst)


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
    # No single run measures a trade-off that holds in all scenarios.
    inside = np.flatnonzero(region.contains(history.points) & (models.scenarios is None))
    listed = [trial.id for trial in leaders(history.goal, (history.trials[each] for each in inside))]
    outliers = discounted(models) if listed else []
    front = history.points[[number for number in listed if number not in outliers] or listed]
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
