"""Choosing the options that a person compares next."""

from dataclasses import replace

import numpy as np

from nextbest.acquisition import EUBO
from nextbest.acquisition.base import good_points
from nextbest.errors import NotReady, SpaceExhausted
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.numerics.special import log_excess
from nextbest.search import Exclusion, best_point
from nextbest.strategy.first_design import design_size, designed
from nextbest.strategy.reasons import reason_for
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.utility import OutcomeUtility

# Pairs of measured trials are sought among this many of the most hopeful.
MOST_RIVALS = 200


def question(request: Request) -> list[Suggestion]:
    """`request.count` options. A single one challenges the favourite, which is left to the caller to show."""
    history = request.history
    assert history.goal.preference
    favourite = []
    if history.comparisons and (history.goal.preference.challenge or request.count == 1):
        belief = request.models.belief(request.region)
        favourite = [Suggestion(_favourite(request), "the favourite so far", belief)]
    shown = favourite if request.count > 1 else []
    rest = replace(request, count=request.count - len(shown), pending=_points(request, favourite))

    if not history.comparisons or len(history.done) < design_size(request) - 1:
        return shown + rest.one_at_a_time(_from_design)
    options = rest.one_at_a_time(_best_option)
    # The first option was chosen alone. Choosing each again, given the others, climbs their joint score.
    if not favourite and not request.shared and len(options) > 1 and isinstance(_acquisition(request), EUBO):
        for index in range(len(options)):
            others = options[:index] + options[index + 1 :]
            options[index] = _best_option(replace(rest, pending=_points(request, others)))
    return shown + options


def _acquisition(request: Request) -> object:
    return request.settings.acquisition or EUBO()


def _favourite(request: Request) -> dict[str, object]:
    point = good_points(request.models.belief(request.region))[0]
    same = np.flatnonzero((request.history.points == point).all(axis=1))
    return dict(request.history.trials[same[0]].params) if len(same) else request.region.decode(point)


def _from_design(request: Request) -> Suggestion:
    passed_over = request.history.points[list(request.history.passed_over)]
    try:
        return designed(replace(request, pending=np.concatenate([passed_over, request.pending])))
    except SpaceExhausted:
        return designed(request)


def _best_option(request: Request) -> Suggestion:
    """The best company for the pending options, away from those that were just passed over if possible."""
    history, region = request.history, request.region
    belief = request.models.belief(region)
    score = (request.settings.acquisition or EUBO()).score(belief, request.pending, request.rng)

    def best(avoided: Array) -> Array:
        exclusion = Exclusion(history.space.features, history.points[history.ids("failed")], avoided)
        return best_point(score, region, request.rng, request.settings.search, good_points(belief), exclusion)

    try:
        point = best(np.concatenate([history.points[list(history.passed_over)], request.pending]))
    except SpaceExhausted:
        point = best(request.pending)
    return Suggestion(region.decode(point), reason_for(point, belief, history), belief, score)


def _points(request: Request, options: list[Suggestion]) -> Array:
    return request.history.space.encode([option.params for option in options])


def outcome_question(utility: OutcomeUtility, history: History) -> list[int]:
    """The ids of the two measured trials with the highest EUBO, of those not yet set against each other."""
    if len(utility.ids) < 2:
        raise NotReady("Comparing outcomes needs two complete results. Tell more first.")
    alone = utility.posterior.predict(utility.known)
    rows = np.argsort(-(alone.mean + 2 * alone.std))[:MOST_RIVALS]
    ids, joint = utility.ids[rows], utility.posterior.predict(utility.known[rows], covariance=True)
    doubt = np.sqrt(np.maximum(joint.variance + joint.variance[:, None] - 2 * joint.covariance, 1e-300))
    worth = joint.mean + doubt * np.exp(
        log_excess(np.clip((joint.mean[:, None] - joint.mean) / doubt, -1e9, 1e9))[0]
    )
    seen = [(each.winner, *each.losers) for each in history.comparisons] + [history.passed_over]
    times = sum(np.outer(np.isin(ids, group), np.isin(ids, group)).astype(int) for group in seen)
    first, second = np.triu_indices(len(ids), 1)
    best = np.lexsort((-worth[first, second], times[first, second]))[0]
    return [int(ids[first[best]]), int(ids[second[best]])]
