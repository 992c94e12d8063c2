"""Suggestions before there is a model: by a design, a guess or related campaigns."""

from typing import Any

import numpy as np

from nextbest.history.trials import ENDED, FILE_ROUNDING
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import squared_distances
from nextbest.space import Design, Region
from nextbest.strategy.request import FIRST_DESIGN, Request, Suggestion
from nextbest.support.errors import InvalidInput, NoFeasiblePoint, SpaceExhausted
from nextbest.surrogates.campaigns import CampaignMeans

# A model with good priors chooses better than a design does, almost at once.
SIZE = 5
# One expensive point can cost more than all the rest, so with a cost, the cheapest of the next few is taken.
CHEAPEST_OF = 4
# A shared category gets a batch for each choice only if it has so few. More would use up a campaign.
FEW_CHOICES = 6
# Enough feasible points to meet each of those choices, or to complete a guess near the middle.
SAMPLES = 256
# With related campaigns, the model takes over after this many results. The last is at this low quantile of
# their forecasts, since results at their favourites alone would not show whether they are right.
INFORMED_SIZE, POOR = 3, 0.05
# The first points are chosen among this many. They are not optimised further, since a peak of an old
# campaign's model is often a corner that it never tried.
CANDIDATES = 1024
# A point loses this many deviations of the forecast for each that is taken at its place, and less within
# about this share of the usual distance between points.
CROWDING, REACH = 1.0, 0.4


def design_size(request: Request) -> int:
    """The user's size, or a few points: fewer still where something already forecasts the results."""
    if (size := request.settings.design.size) is not None:
        return size
    return INFORMED_SIZE if objective_forecasts(request) else SIZE


def designing(request: Request) -> bool:
    """Whether the first design goes on: until it is all handed out, and its results differ.

    It also begins a batch that can share a choice which no trial has had.
    """
    history = request.history
    if _untried_choices(request):
        return True
    if len(history.ids(*ENDED)) + len(request.pending) < design_size(request) or not history.done:
        return True
    return not _informative(request) or (history.goal.preference is not None and not history.comparisons)


def designed(request: Request, design: Design | None = None, reason: str | None = None) -> Suggestion:
    """The next point of a design that is large enough for the batch: by default, the first design.

    Any other design gives the `reason` for its points.
    """
    history, region = request.history, request.region
    design, size = design or request.settings.design, max(design_size(request), request.count)
    taken = np.concatenate([history.points[history.ids(*ENDED)], request.pending])
    if reason is None and not request.position:
        if guess := _untried_guess(region, taken, history.seed):
            return Suggestion(guess, "your guess", steps=history.goal.steps)
        if choices := _untried_choices(request):
            region, reason = region.space.region({**region.fixed, **choices}), "a choice not yet tried"
    if reason is None and design == Design() and (found := _from_campaigns(request, region, taken)):
        return found
    log_cost = request.models.log_cost if design == Design() else None
    points = design.points(region, size, taken, CHEAPEST_OF if log_cost else 1, history.seed)
    if log_cost and len(points):
        points = points[np.argsort(log_cost(points), kind="stable")]
    if not len(points) and (request.settings.repeats or history.goal.subjective):
        points = design.points(region, size, request.pending, 1, history.seed + len(history.trials))
        points = points if len(points) or history.goal.subjective else region.sample(1, request.rng)
    if not len(points):
        raise SpaceExhausted()
    return Suggestion(region.decode(points[0]), reason or FIRST_DESIGN)


def _untried_guess(region: Region, taken: Array, seed: int) -> dict[str, Any] | None:
    """The feasible setting nearest to the guessed values, unless one of the (t, P) `taken` has them."""
    space, rng = region.space, np.random.default_rng(seed)
    guess = space.check({**space.guess, **region.fixed}, partial=True)
    if not (guessed := np.array([name in guess and name not in region.fixed for name in space.names])).any():
        return None
    wanted, is_choice = space.encode([guess])[0], space.coding.axes.categorical
    try:
        points = space.region(guess).sample(SAMPLES, rng)
    except NoFeasiblePoint:
        anchors = region.sample(SAMPLES, rng)
        points = region.repair(np.where(guessed, wanted, anchors), anchors)[0]
    misses = np.where(is_choice, points != wanted, np.square(points - wanted)) @ guessed
    from_middle = np.square(points - 0.5) @ ~(guessed | is_choice)
    point = points[np.lexsort([from_middle, misses.round(4)])[0]]
    guessed &= space.coding.active_at(point[None])[0]
    if np.isclose(taken, point)[:, guessed].all(axis=1).any():
        return None
    kept = np.flatnonzero(guessed & (np.abs(point - wanted) < FILE_ROUNDING))  # as typed, not as decoded
    return region.decode(point) | {space.names[column]: guess[space.names[column]] for column in kept}


def _untried_choices(request: Request) -> dict[str, Any]:
    """At the start of a later batch, feasible choices that no trial has had, of the categories it shares."""
    history, region = request.history, request.region
    shared = {name: region.space.parameters[name] for name in request.shared if name not in region.fixed}
    names = [n for n, each in shared.items() if not each.is_ordered and len(each.options) <= FEW_CHOICES]
    if request.position or not names or not len(ids := history.ids(*ENDED, "pending")):
        return {}
    tried = {(name, history.trials[number].params.get(name)) for number in ids for name in names}
    rows = region.coding.rows(region.amounts(region.sample(SAMPLES, np.random.default_rng(history.seed))))
    return max(({n: row[n] for n in names if n in row and (n, row[n]) not in tried} for row in rows), key=len)


def _informative(request: Request) -> bool:
    """Whether every outcome that the goal reads has been measured, and some measurements differ."""
    history = request.history
    if unknown := [
        name for name in history.needed if name not in (*history.example, *history.goal.stand_ins)
    ]:
        raise InvalidInput(
            f"No result holds {unknown[0]!r}, which the goal needs. "
            f"They hold {list(history.outcome_names)}. Tell the same trials again with the goal's name."
        )
    measured = [request.models.dataset(name).values for name in history.needed]
    if not all(len(values) for values in measured):
        return False
    return not measured or any((np.fmax.reduce(values) > np.fmin.reduce(values)).any() for values in measured)


def objective_forecasts(request: Request) -> list[CampaignMeans]:
    """The related campaigns' forecasts for each objective that is a measured number."""
    history = request.history
    lines = (each.names[0] for each in history.goal.formulas if each.line and each.names)
    return [found for name in lines if (found := request.models.forecasts(name))] if history.campaigns else []


def _from_campaigns(request: Request, region: Region, taken: Array) -> Suggestion | None:
    """What related campaigns expect most of, away from the `taken` (t, P); or None, without campaigns."""
    if not (forecasts := objective_forecasts(request)):
        return None
    features = request.history.space.features
    if (points := region.listing(2 * CANDIDATES)) is None or len(points) > 2 * CANDIDATES:
        points = region.sample(CANDIDATES, request.rng)
    x, expected = features(points), np.mean([each(points).mean(axis=1) for each in forecasts], axis=0)
    if len(taken) == INFORMED_SIZE - 1:
        losses, reason = np.abs(expected - np.quantile(expected, POOR)), "a test of the related campaigns"
    else:
        reach = 2 * REACH**2 * x.var(axis=0).sum() + 1e-12
        crowding = np.exp(-squared_distances(x, features(taken)) / (2 * reach)).sum(axis=1)
        losses, reason = CROWDING * expected.std() * crowding - expected, "promising in related campaigns"
    point = request.exclusion.first_allowed(points[np.argsort(losses)])
    return None if point is None else Suggestion(region.decode(point), reason)
