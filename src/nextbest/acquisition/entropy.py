"""Entropy search: what a result would tell about the optimum.

Each sampled optimum leaves a point's value normal, and at most the optimum's. A result tells as much as that
knowledge would narrow its forecast, which is taken to stay normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.lookahead import MAX_SAMPLES, contenders, if_feasible, unmixed
from nextbest.acquisition.predictive import Predictive
from nextbest.gp.propagation import Readings, Sites, propagate
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.counts import checked_count
from nextbest.numerics.special import log_cdf
from nextbest.search import Score

# A noise-free result would tell infinitely much. So noise has at least this share of the variance at the
# sampled optima.
LEAST_NOISE = 1e-2
# An optimum must beat the other sampled optima, and this many of the best points tried.
RIVALS = 8
SWEEPS = 20
# Between noise-free results, rounding decides leads of more standard deviations, and gains of fewer nats.
FAR, NEGLIGIBLE = 100.0, 1e-9


class Knowledge(NamedTuple):
    """What each of j optima tells in each of w fantasies, by a point's covariance c (a,) with the anchors.

    The point's mean rises by c · `weights` (w, j, a) and its variance falls by ‖c `root`‖², (w, j, a, r). Its
    covariance with the optimum is c · `ties`. The optimum's own `mean` and `variance` are (w, j).
    """

    weights: Array
    root: Array
    ties: Array
    mean: Array
    variance: Array


@dataclass(frozen=True)
class _EntropySearch(Acquisition):
    samples: int = 32

    per_cost = True

    def __post_init__(self) -> None:
        checked_count("samples", self.samples, most=MAX_SAMPLES)

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        belief = unmixed(belief, rng)
        model, points = belief.predictive().given(pending), contenders(belief, rng)
        draws = model.sample(points, -(-self.samples // len(model.noise)), rng)
        rows, optima = np.unique(draws.argmax(axis=2), return_inverse=True)
        good = belief.standing.order[:RIVALS]
        anchors = np.concatenate([points[rows], belief.tried[good[belief.standing.feasible[good]]]])
        known = self.knowledge(model, anchors, optima.reshape(draws.shape[:2]), draws.max(axis=2))
        return if_feasible(information(model, anchors, known), belief, rng)

    def knowledge(self, model: Predictive, anchors: Array, optima: Array, heights: Array) -> Knowledge:
        """From the rows `optima` (w, j) of `anchors` (a, P), at which draws reached `heights` (w, j)."""
        raise NotImplementedError


@dataclass(frozen=True)
class JointEntropy(_EntropySearch):
    """The log of what a result tells about the optimum's place and height together (Hvarfner et al. 2022).

    It averages over `samples` optima. Pending points are believed to turn out as predicted.
    """

    def knowledge(self, model: Predictive, anchors: Array, optima: Array, heights: Array) -> Knowledge:
        mean, variance = (np.take_along_axis(each, optima, axis=1) for each in model.moments(anchors))
        own = np.eye(len(anchors))[optima] / np.sqrt(variance)[..., None]
        weights = own * ((heights - mean) / np.sqrt(variance))[..., None]
        return Knowledge(weights, own[..., None], 0 * own, heights, 0 * heights)


@dataclass(frozen=True)
class PredictiveEntropy(_EntropySearch):
    """The log of what a result tells about the optimum's place (Hernández-Lobato et al. 2014).

    Each of `samples` optima must beat the others and the best points tried, which expectation propagation
    allows for. Pending points are believed to turn out as predicted.
    """

    def knowledge(self, model: Predictive, anchors: Array, optima: Array, heights: Array) -> Knowledge:
        size, mean = len(anchors), model.moments(anchors)[0][:, None]
        covariance = model.covariance(anchors, anchors)[:, None]
        # Between noise-free results, rounding can leave it short of positive.
        covariance = covariance - 2 * np.eye(size) * np.minimum(
            np.linalg.eigvalsh(covariance)[..., :1, None], 0
        )
        own = np.eye(size)[optima]
        leads = own[..., None] - np.eye(size)  # column i takes the optimum's lead over anchor i
        spread = np.concatenate(leads.mT @ covariance @ leads)
        # The blur leaves a lead over the optimum itself, or over its replicate, a harmless toss-up.
        spread += np.eye(size) * (1e-6 * spread.max(axis=(1, 2), keepdims=True) + 1e-6 * model.noise.min())
        limits, variances = np.concatenate(-(mean[:, :, None] @ leads)[:, :, 0]), spread.diagonal(0, 1, 2)
        start = Sites(np.maximum(limits, 0) + np.sqrt(variances), 4 * variances)
        found = propagate(spread, Readings(limits, np.ones(size)), start, SWEEPS)
        root = leads @ found.root.reshape(leads.shape)
        weights = np.vecdot(leads, found.weights.reshape(own.shape)[:, :, None])
        cross = (own[:, :, None] @ covariance)[:, :, 0]
        ties = own - np.vecdot(root, cross[:, :, None] @ root)
        return Knowledge(
            weights, root, ties, np.vecdot(own, mean) + np.vecdot(cross, weights), np.vecdot(cross, ties)
        )


def information(model: Predictive, anchors: Array, known: Knowledge) -> Score:
    """The log of the mean fall in the entropy of a result, in nats, that `known` would bring."""
    typical = model.moments(anchors)[1].mean(axis=1, keepdims=True)
    noise = np.maximum(model.noise, LEAST_NOISE * typical)[..., None]
    # Where a point meets the optimum, the gap between them would have no variance to divide by.
    blur = 1e-6 * typical[..., None]

    def formula(
        mean: Array, variance: Array, cross: Array
    ) -> tuple[Array, Callable[[], tuple[Array, Array, Array]]]:
        explained = cross[:, None] @ known.root
        lost = np.minimum(np.vecdot(explained, explained).mT, variance[..., None])
        left, shared = variance[..., None] - lost, cross @ known.ties.mT
        gap = np.maximum(left + known.variance[:, None] - 2 * shared, 0) + blur
        lead = (known.mean[:, None] - mean[..., None] - cross @ known.weights.mT) / np.sqrt(gap)
        # The value is cut off at the optimum's, which takes the share `cut` from the variance of their gap.
        near, lead = lead > -FAR, np.maximum(lead, -FAR)
        hazard = log_cdf(lead)[1]
        cut, pull = hazard * (hazard + lead), (left - shared) / gap
        fall = np.minimum(lost + cut * pull**2 * gap, variance[..., None])
        before, after = variance[..., None] + noise, variance[..., None] + noise - fall
        total = 0.5 * np.log1p(fall / after).mean(axis=(0, 2)) + NEGLIGIBLE

        def gradients() -> tuple[Array, Array, Array]:
            by_fall = 0.5 / (after * (total[:, None] * len(fall) * fall.shape[2]))
            by_lead = near * by_fall * pull**2 * gap * (hazard - cut * (2 * hazard + lead))
            by_gap, by_pull = -by_fall * cut * pull**2 - by_lead * lead / (2 * gap), 2 * by_fall * cut * pull
            by_left, by_mean = by_gap + by_pull, -by_lead / np.sqrt(gap)
            by_explained = 2 * (by_fall - by_left).mT[..., None] * explained
            by_cross = by_mean @ known.weights - (2 * by_gap + by_pull) @ known.ties
            by_cross += (by_explained @ known.root.mT).sum(axis=1)
            return by_mean.sum(axis=2), (by_left - by_fall * fall / before).sum(axis=2), by_cross

        return np.log(total), gradients

    return model.score(anchors, formula)
