"""Fitting related campaigns, each once, so that their forecasts can inform a study."""

from dataclasses import replace

import numpy as np

from nextbest.gp import Posterior
from nextbest.history import History
from nextbest.history.campaigns import Campaign
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.ranks import normal_scores
from nextbest.space import Space
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset
from nextbest.surrogates.forecasts import Forecast, Forecasts
from nextbest.surrogates.kernel import AutomaticKernel, matern
from nextbest.surrogates.transforms import Frame

# A campaign is fitted to at most this many results: its best third of those, and others at random.
MOST_RESULTS = 600
# Every score costs time for each point that carries a forecast. They share this many, but each has a few.
MOST_POINTS, FEWEST_POINTS = 1200, 24
# A point that those before it explain but for this share adds only rounding error.
EXPLAINED = 1e-8


def forecasts_of(history: History, outcome: str, sign: float) -> Forecasts | None:
    """What the campaigns that have `outcome` expect of `sign` times it, or None if none has it."""
    if not history.campaigns:
        return None
    space, kept = history.space, history.campaigns[-1].fits
    if (key := (space, outcome, sign, history.campaigns)) not in kept:
        useful = [
            each for each in history.campaigns if len(each.results(outcome)) and each.shares(space).any()
        ]
        size = max(MOST_POINTS // max(len(useful), 1), FEWEST_POINTS)
        for each in useful:
            if key[:3] not in each.fits:
                each.fits[key[:3]] = _fitted(each, space, outcome, sign)
        thinned = [_thinned(each.fits[key[:3]], size) for each in useful]
        names = [each.name for each in useful]
        kept[key] = Forecasts.of(names, Frame.centred(space.features), thinned) if useful else None
    found: Forecasts | None = kept[key]
    return found


def _fitted(campaign: Campaign, space: Space, outcome: str, sign: float) -> Forecast:
    """The mean of one member, which is flat along the parameters that the campaign does not share."""
    values = sign * campaign.results(outcome)
    rows = np.flatnonzero(~np.isnan(values))
    scores, lots = normal_scores(values[rows]), np.random.default_rng(0).random(len(rows))
    lots[np.argsort(-scores)[: MOST_RESULTS // 3]] = 0
    some = np.argsort(lots)[:MOST_RESULTS]
    shared, blank = campaign.shares(space)[space.features.owners], np.zeros(len(some))
    frame = replace(Frame.centred(space.features), seen=shared)
    points = campaign.points(space)[rows[some]]
    data = Dataset(outcome, space, some, points, scores[some], blank + np.nan, blank, frame=frame)
    posterior = Automatic(members=1).fit(data, None)[0].posterior
    assert isinstance(posterior, Posterior)
    kernel, x, weights = posterior.latent.kernel, posterior.latent.support, posterior.latent.weights[:, 0]
    assert isinstance(kernel, AutomaticKernel)
    effects, (left, right) = kernel.effects * (weights @ kernel.basis(x)[0]), kernel.basis.pairs
    # The bowl is round in every number, so the squares of those that are not shared must cancel it.
    effects[len(effects) - len(left) :] -= effects[1] * ((left == right) & ~shared[left])
    return Forecast(kernel.precisions * shared, x, kernel.joint * weights, effects)


def _thinned(forecast: Forecast, size: int) -> Forecast:
    """Nearly the same on at most `size` points, each taken where those before miss the forecast most."""
    if len(forecast.weights) <= size:
        return forecast
    scaled = forecast.support * np.sqrt(forecast.precisions)
    covariance = matern(squared_distances(scaled, scaled), np.ones(1))[0]
    target, rest, rows = covariance @ forecast.weights, covariance.copy(), list[int]()
    while len(rows) < size and (open_ := rest.diagonal() > EXPLAINED).any():
        rows.append(row := int(np.argmax(open_ * np.abs(rest @ forecast.weights))))
        rest -= np.outer(rest[row], rest[row] / rest[row, row])
    weights = np.linalg.lstsq(covariance[:, rows], target)[0]
    return forecast._replace(support=forecast.support[rows], weights=weights)
