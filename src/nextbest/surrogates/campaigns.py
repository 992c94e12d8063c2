"""Related campaigns: each is fitted once, and its forecasts are further inputs of the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from nextbest.gp.averaged import default_model
from nextbest.gp.kernels.response import Basis, FittedSurface, ResponseSurface, matern52
from nextbest.gp.parts import Fixed, from_prior
from nextbest.gp.priors import usual_prior
from nextbest.gp.warps import OutputWarp
from nextbest.history import History
from nextbest.history.records import Campaign
from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.special import normal_scores
from nextbest.space import Space
from nextbest.surrogates.transforms import Frame, Inputs

# A campaign is fitted to at most this many results: its best third of those, and others at random.
MOST_RESULTS = 600
# Every score costs time for each point that carries a forecast, so all campaigns share this many.
MOST_POINTS = 1200
# Each campaign still has at least this many.
FEWEST_POINTS = 24
# A point that those before it explain but for this share adds only rounding error.
EXPLAINED = 1e-8
# A forecast is in standard deviations, and an input should be about 1 wide.
INPUT_PER_DEVIATION = 0.25
# No campaign is expected to explain more than this share of the variance of another.
MOST_EXPLAINED = 0.8


class CampaignMean(NamedTuple):
    """One campaign's mean: Σ `weights` (n,) · Matérn(x, `support` (n, D)) + Σ `terms` (F,) · φ(x)."""

    precisions: Array
    support: Array
    weights: Array
    terms: Array


@dataclass(frozen=True, eq=False)
class CampaignMeans:
    """The posterior means of C campaigns' normal scores, on the inputs of `frame`, all found at once.

    (x², x, 1) times `distances` (2D + 1, C · n) gives the squared distances to each one's n points, which
    have `weights` (C, n). `terms` are (F, C).
    """

    names: tuple[str, ...]
    frame: Frame
    distances: Array
    weights: Array
    terms: Array

    @classmethod
    def of(cls, names: Sequence[str], frame: Frame, each: Sequence[CampaignMean]) -> Self:
        """Those with fewer points are padded with some of no weight."""
        size, blocks = max(len(one.weights) for one in each), []
        for precisions, support, _, _ in each:
            padded = np.resize(support, (size, len(precisions)))
            scaled = precisions * padded
            blocks.append(np.column_stack([precisions + 0 * scaled, -2 * scaled, np.vecdot(scaled, padded)]))
        weights = np.array([np.pad(one.weights, (0, size - len(one.weights))) for one in each])
        terms = np.array([one.terms for one in each]).T
        return cls(tuple(names), frame, np.concatenate(blocks).T.copy(), weights, terms)

    def __call__(self, points: Array) -> Array:
        """(m, C) at points (m, P)."""
        return in_chunks(lambda x: self.linearise(x)[0], self.frame(points), 16 * self.weights.size)

    def linearise(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        """(m, C) at the frame's inputs x: (m, D), and the pullback to those."""
        (terms, by_terms), width = self._basis(x), x.shape[1]
        squared = np.hstack([x * x, x, np.ones((len(x), 1))]) @ self.distances
        values, slope = matern52(squared.reshape(len(x), *self.weights.shape), self.weights)

        def pullback(gradient: Array) -> Array:
            by_powers = (slope() * gradient[..., None]).reshape(squared.shape) @ self.distances.T
            by_distances = 2 * x * by_powers[:, :width] + by_powers[:, width:-1]
            return np.asarray(by_distances + by_terms(gradient @ self.terms.T))

        return values.sum(axis=2) + terms @ self.terms, pullback

    @cached_property
    def _basis(self) -> Basis:
        return Basis(tuple(self.frame.numeric.tolist()))


@dataclass(frozen=True, eq=False)
class Related(Inputs):
    """A weighted average of the `forecasts`, and with several, how each departs from that.

    `mixing` (C, inputs) maps the forecasts to those.
    """

    forecasts: CampaignMeans
    mixing: Array
    groups: Array
    numeric: Array
    priors: tuple[str, ...]

    @classmethod
    def of(cls, forecasts: CampaignMeans, points: Array, values: Array) -> Self:
        """For the `values` (n,) at `points` (n, P), of which high ones are good."""
        count, weights = len(forecasts.names), _weights(forecasts(points), values)
        departures = (np.eye(count) - weights[:, None])[:, : count * (count > 1)] / count**0.5
        mixing = INPUT_PER_DEVIATION * np.column_stack([weights, departures])
        groups = np.minimum(np.arange(mixing.shape[1]), 1)
        priors = ("forecast_relevance", "departure_relevance")[: mixing.shape[1]]
        return cls(forecasts, mixing, groups, groups < 0, priors)

    def __call__(self, points: Array) -> Array:
        return self.forecasts(points) @ self.mixing

    def pullback(self, points: Array, gradient: Array) -> Array:
        frame = self.forecasts.frame
        return frame.pullback(points, self.forecasts.linearise(frame(points))[1](gradient @ self.mixing.T))


def _weights(expected: Array, values: Array) -> Array:
    """(C,) of campaigns that have `expected` (n, C) these `values` (n,), by Bayesian model averaging.

    Either all count alike, or else one stands out, with even odds. It stands out the more the more there are,
    since among two or three the kernel can choose by itself. A forecast that explains the share r² of the
    variance of n normal scores has the evidence (1 − r²)^(−(n − 2) / 2).
    """
    count, scores = expected.shape[1], normal_scores(values)
    even, own = np.full(count, 1 / count), max(1 - 2 / count, 0)
    rivals = np.column_stack([even, own * np.eye(count) + (1 - own) * even])
    centred, scores = (each - each.mean(axis=0) for each in (expected @ rivals, scores))
    sizes = np.linalg.norm(centred, axis=0) * np.linalg.norm(scores)
    explained = MOST_EXPLAINED * np.maximum(scores @ centred / np.maximum(sizes, 1e-9), 0) ** 2
    log_evidence = -max(len(values) - 2, 0) / 2 * np.log1p(-explained)
    return np.asarray(rivals @ softmax(log_evidence + np.log(np.append(count, np.ones(count)))))


def forecasts_of(history: History, outcome: str, sign: float) -> CampaignMeans | None:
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
        kept[key] = (
            CampaignMeans.of(names, Frame.centred(space.features, space.names), thinned) if useful else None
        )
    found: CampaignMeans | None = kept[key]
    return found


def _fitted(campaign: Campaign, space: Space, outcome: str, sign: float) -> CampaignMean:
    """The mean at the most probable hyperparameters. It is flat along the parameters that are not shared."""
    values = sign * campaign.results(outcome)
    rows = np.flatnonzero(~np.isnan(values))
    scores, lots = normal_scores(values[rows]), np.random.default_rng(0).random(len(rows))
    lots[np.argsort(-scores)[: MOST_RESULTS // 3]] = 0
    some, frame = np.argsort(lots)[:MOST_RESULTS], Frame.centred(space.features, space.names)
    shared = campaign.shares(space)[space.features.owners] @ frame.axes > 0
    groups, numeric = tuple(frame.groups.tolist()), tuple(frame.numeric.tolist())
    surface = ResponseSurface(from_prior(usual_prior(frame.priors)), groups=groups, numeric=numeric)
    model = replace(default_model(kernel=surface, samples=1), warp=OutputWarp(Fixed(0.0)))
    x = frame(campaign.points(space)[rows[some]]) * shared
    latent = model.fit(x, scores[some], bounds=(-0.5, 0.5)).latent
    kernel, x, weights = latent.kernel, latent.support, latent.weights[:, 0]
    assert isinstance(kernel, FittedSurface)
    terms, (left, right) = kernel.terms * (weights @ kernel.basis(x)[0]), kernel.basis.pairs
    # The bowl is round in every number, so the squares of those that are not shared must cancel it.
    terms[len(terms) - len(left) :] -= terms[1] * ((left == right) & ~shared[left])
    return CampaignMean(kernel.precisions * shared, x, kernel.smooth * weights, terms)


def _thinned(mean: CampaignMean, size: int) -> CampaignMean:
    """Nearly the same on at most `size` points, each taken where those before miss the forecast most."""
    if len(mean.weights) <= size:
        return mean
    scaled = mean.support * np.sqrt(mean.precisions)
    covariance = matern52(squared_distances(scaled, scaled), np.ones(1))[0]
    target, rest, rows = covariance @ mean.weights, covariance.copy(), list[int]()
    while len(rows) < size and (is_open := rest.diagonal() > EXPLAINED).any():
        rows.append(row := int(np.argmax(is_open * np.abs(rest @ mean.weights))))
        rest -= np.outer(rest[row], rest[row] / rest[row, row])
    weights = np.linalg.lstsq(covariance[:, rows], target)[0]
    return mean._replace(support=mean.support[rows], weights=weights)
