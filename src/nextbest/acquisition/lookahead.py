"""What acquisitions that look ahead share: where the optimum may lie, and the chance of feasibility."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies, Forecast
from nextbest.acquisition.pointwise import survey_points
from nextbest.numerics.arrays import Array, Rng, in_chunks
from nextbest.numerics.special import log_sum_exp
from nextbest.search import Score

# Points are drawn from all over the region. Then, in each round, they are drawn around the few leaders by
# each of these bounds, in standard deviations above the mean.
SURVEYED, ROUNDS, LEADERS, FOLLOWERS, BOUNDS = 192, 3, 3, 6, np.array([0.0, 1.0, 2.0, 3.0])
# A point that is this many standard deviations short of the highest mean will not be the optimum.
HOPELESS = 3.5
# Fantasies in which a computed objective or constraint is sampled.
FANTASIES = 32
# Optima are sampled among a few hundred points, so more samples would only cost memory.
MAX_SAMPLES = 1_024


def contenders(belief: Belief, rng: Rng) -> Array:
    """Up to a few hundred points (c, P) where the optimum may lie, in falling order of their means.

    They are expected to be feasible, unless no point is.
    """
    fantasies = Fantasies(belief, belief.tried[:0], FANTASIES, rng)

    def rated(points: Array) -> Array:
        (mean, std), *margins = (forecast.moments() for forecast in fantasies.forecasts(points))
        return np.column_stack([mean, std, sum((np.minimum(a / b, 0) for a, b in margins), 0 * mean)])

    points = survey_points(belief, SURVEYED, rng)
    ratings = in_chunks(rated, points, belief.members * len(belief.tried))
    for _ in range(ROUNDS):
        mean, std, shortfall = ratings.T
        leaders = [np.lexsort((-mean - bound * std, -shortfall))[:LEADERS] for bound in BOUNDS]
        if len(more := belief.around(points[np.repeat(leaders, FOLLOWERS)], rng)):
            points, ratings = np.concatenate([points, more]), np.concatenate([ratings, rated(more)])
    points, distinct = np.unique(points, axis=0, return_index=True)
    mean, std, shortfall = ratings[distinct].T
    feasible = shortfall >= min(np.sort(shortfall)[-LEADERS:][0], 0)
    reach = np.where(feasible, mean + HOPELESS * std, -np.inf)
    rows = np.flatnonzero(feasible & (reach >= min(mean[feasible].max(), np.sort(reach)[-LEADERS:][0])))
    return points[rows[np.argsort(-mean[rows])]]


def if_feasible(score: Score, belief: Belief, rng: Rng) -> Score:
    """`score`, a logarithm, plus the log of the chance that a point is feasible and does not fail."""
    if not belief.constraints + belief.risks:
        return score
    count, zero = len(belief.objectives), np.zeros((1, 1))

    def reduce(forecasts: Sequence[Forecast]) -> tuple[Array, Callable[[], list[tuple[Array, Array]]]]:
        chances = [[table[:, :, 0] for table in forecast.log_chance(zero)] for forecast in forecasts[count:]]
        logs = sum((log for log, _, _ in chances), zero)
        total, shares = log_sum_exp(logs)
        ignored = [(0 * each.location, 0 * each.spread) for each in forecasts[:count]]
        return total - math.log(
            len(logs)
        ), lambda: ignored + [(shares * a, shares * b) for _, a, b in chances]

    return score + Fantasies(belief, belief.tried[:0], FANTASIES, rng).score(
        reduce, tolerance=score.tolerance
    )


def unmixed(belief: Belief, rng: Rng) -> Belief:
    """With a random member in place of each mixture that the objective reads, unless it has closed forms."""
    (objective, *_), outcomes = belief.objectives, belief.outcomes
    read = [name for name in objective.reads if name in outcomes]
    if objective.line and all(outcomes[name].normal for name in read):
        return belief
    return replace(belief, outcomes={**outcomes, **{name: outcomes[name].member(rng) for name in read}})
