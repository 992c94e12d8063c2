"""The first suggestions of a study that has related campaigns, in place of a design."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import squared_distances
from nextbest.space import Region
from nextbest.strategy.request import Request, Suggestion
from nextbest.surrogates.campaigns import Forecasts

# With related campaigns, the model takes over after this many results. The last is at this low quantile of
# their forecasts, since results at their favourites alone would not show whether they are right.
INFORMED_SIZE, POOR = 3, 0.05
# The first points are chosen among this many. They are not climbed from, since a peak of an old campaign's
# model is often a corner that it never tried.
CANDIDATES = 1024
# A point loses this many deviations of the forecast for each that is taken at its place, and less within
# about this share of the usual distance between points.
CROWDING, REACH = 1.0, 0.4


def objective_forecasts(request: Request) -> list[Forecasts]:
    """The related campaigns' forecasts for each objective that is a measured number."""
    history = request.history
    lines = (each.names[0] for each in history.goal.formulas if each.line and each.names)
    return [found for name in lines if (found := request.models.forecasts(name))] if history.campaigns else []


def foretold(request: Request, region: Region, taken: Array) -> Suggestion | None:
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
