"""Acquisitions that look ahead: they value a point by what its result would teach about the optimum."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies, Forecast, Scored, log_mean_product
from nextbest.acquisition.outcome import Outcome
from nextbest.acquisition.pointwise import survey_points
from nextbest.acquisition.predictive import LOG_TOLERANCE, FormulaResult, Predictive
from nextbest.gp.propagation import Readings, Sites, propagate
from nextbest.numerics.arrays import Array, Rng, in_chunks
from nextbest.numerics.special import base_samples, log_cdf, log_excess, log_smooth_excess, log_sum_exp
from nextbest.search.score import Score
from nextbest.support.scalars import checked_count

# Points are drawn from all over the region. Then, in each round, they are drawn around the few leaders by
# each of these bounds, in standard deviations above the mean.
SURVEYED, ROUNDS, LEADERS, FOLLOWERS, BOUNDS = 192, 3, 3, 6, np.array([0.0, 1.0, 2.0, 3.0])
# A point that is this many standard deviations short of the highest mean will not be the optimum.
HOPELESS = 3.5
# Fantasies in which a computed objective or constraint is sampled.
FANTASIES = 32
# Optima are sampled among a few hundred points, so more samples would only cost memory.
MAX_SAMPLES = 1_024

# The standardised results at which the best choice is looked for. The outer ones always find a change.
RESULTS = np.array([-1e6, -4.0, -2.6, -1.8, -1.1, -0.5, 0.0, 0.5, 1.1, 1.8, 2.6, 4.0, 1e6])
# A computed objective takes this many fantasised results, draws after each, and final choices.
COMPUTED_RESULTS, COMPUTED_DRAWS, COMPUTED_CHOICES = 16, 4, 8
# Its gains are blurred by this share of its usual size, which leaves a slope where no fantasy gains.
BLUR = 1e-4

# A noise-free result would tell infinitely much. So noise has at least this share of the variance at the
# sampled optima.
LEAST_NOISE = 1e-2
# An optimum must beat the other sampled optima, and this many of the best points tried.
RIVALS = 8
SWEEPS = 20
# Between noise-free results, rounding decides leads of more standard deviations, and gains of fewer nats.
FAR, NEGLIGIBLE = 100.0, 1e-9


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

    def combine(forecasts: list[Forecast]) -> Scored:
        return log_mean_product([margin.beyond() for margin in forecasts[len(belief.objectives) :]])

    fantasies = Fantasies(belief, belief.tried[:0], FANTASIES, rng)
    return score + fantasies.score(combine, tolerance=score.tolerance)


@dataclass(frozen=True)
class _LookAhead(Acquisition):
    """It draws about `samples` optima among the `contenders`."""

    samples: int = 32

    per_cost = True

    def __post_init__(self) -> None:
        checked_count("samples", self.samples, most=MAX_SAMPLES)

    def _draws(self, model: Predictive, points: Array, rng: Rng) -> Array:
        """Joint draws (w, j, c) at `points`, with `samples` shared among the w fantasies."""
        return model.sample(points, math.ceil(self.samples / len(model.noise)), rng)


def _has_closed_form(belief: Belief) -> bool:
    """Whether the objective is a straight line in a normal outcome."""
    objective = belief.objectives[0]
    outcome = belief.outcomes.get(objective.reads[0]) if objective.line else None
    return outcome is not None and outcome.normal


def _unmixed(belief: Belief, rng: Rng) -> Belief:
    """With a random member in place of each mixture that the objective reads."""
    read = [name for name in belief.objectives[0].reads if name in belief.outcomes]
    members = {name: belief.outcomes[name].member(rng) for name in read}
    return replace(belief, outcomes={**belief.outcomes, **members})


@dataclass(frozen=True)
class KnowledgeGradient(_LookAhead):
    """The log of the expected rise in the highest posterior mean, once the point's result is known.

    The final choice is among the point itself, the present favourite, and the optima of `samples` random
    functions (Frazier et al. 2009). Pending points are believed to turn out as predicted.
    """

    samples: int = 64

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        belief = belief.scalarised(rng)
        if _has_closed_form(belief):
            model, points = belief.predictive(), contenders(belief, rng)
            optima = self._draws(model, points, rng).argmax(axis=2)
            choices = points[np.union1d(optima, model.moments(points)[0].argmax(axis=1))]
            return if_feasible(exact_gain(model.given(pending), choices), belief, rng)
        belief = _unmixed(belief, rng)
        points = contenders(belief, rng)
        optima = Fantasies(belief, points[:0], self.samples, rng).forecasts(points)[0].location.argmax(axis=1)
        choices = points[list(dict.fromkeys([0, *optima]))[:COMPUTED_CHOICES]]
        gain = sampled_gain(belief, choices, pending, rng, COMPUTED_RESULTS, COMPUTED_DRAWS)
        return if_feasible(gain, belief, rng)


def exact_gain(model: Predictive, choices: Array) -> Score:
    """The log knowledge gradient among the point and `choices` (a, P).

    A standardised result z moves each mean along a line a + b z. The gain is the sum over the corners c of
    their upper envelope of (the rise in b) · E[max(z − |c|, 0)].
    """
    levels = model.moments(choices)[0]

    def formula(mean: Array, variance: Array, cross: Array) -> FormulaResult:
        std = np.sqrt(variance + model.noise)[..., None]
        intercepts = np.concatenate([mean[..., None], np.broadcast_to(levels[:, None], cross.shape)], axis=2)
        slopes = np.concatenate([variance[..., None], cross], axis=2) / std
        top = (intercepts[:, :, None] + slopes[:, :, None] * RESULTS[:, None]).argmax(axis=3)
        drop, rise = (np.diff(np.take_along_axis(each, top, axis=2)) for each in (intercepts, slopes))
        turns = rise > 0
        rise = np.where(turns, rise, 1.0)
        corner = np.abs(drop) / rise
        tail, by_tail = log_excess(-corner)
        logs = np.where(turns, np.log(rise) + tail, -1e15)
        total, shares = log_sum_exp(np.concatenate(logs.mT))

        def gradients() -> tuple[Array, Array, Array]:
            weights = shares.reshape(logs.mT.shape).mT * turns / rise
            steps = np.diff(1.0 * (top[..., None] == np.arange(intercepts.shape[2])), axis=2)
            by_mean = np.vecdot(-weights * by_tail * np.sign(drop), steps[..., 0])
            by_slopes = ((weights * (1 + by_tail * corner))[:, :, None] @ steps)[:, :, 0] / std
            by_variance = by_slopes[..., 0] - np.vecdot(by_slopes, slopes) / (2 * std[..., 0])
            return by_mean, by_variance, by_slopes[..., 1:]

        return total - math.log(len(mean)), gradients

    return model.score(choices, formula)


def sampled_gain(
    belief: Belief, choices: Array, pending: Array, rng: Rng, fantasies: int, draws: int
) -> Score:
    """The same for an objective that is computed from outcomes, all of which a result measures."""
    objective, blur = belief.objectives[0], BLUR * belief.standing.spreads[0]
    read = {name: belief.outcomes[name] for name in objective.reads if name in belief.outcomes}
    updates = {name: _update(each, choices, pending, fantasies, draws, rng) for name, each in read.items()}

    def values(points: Array) -> Array:
        options = np.concatenate([np.tile(choices, (len(points), 1, 1)), points[:, None]], axis=1)
        drawn = {name: update(points) for name, update in updates.items()}
        worth = objective.compute(drawn, np.concatenate(options), belief.parameters)
        worth = np.broadcast_to(np.maximum(worth, -1e12 * blur), (fantasies * draws, worth.shape[1]))
        means = worth.reshape(fantasies, draws, len(points), -1).mean(axis=1)
        favourite = means.mean(axis=0).argmax(axis=1)[:, None] == np.arange(means.shape[2])
        gains = np.where(favourite, -np.inf, means).max(axis=2) - means[:, favourite]
        return np.asarray(log_sum_exp(log_smooth_excess(gains / blur)[0])[0] + np.log(blur / fantasies))

    outputs = sum(math.prod(each.shape) for each in read.values())
    width = fantasies * draws * len(choices) * outputs
    return Score(values, smooth=belief.smooth, width=width, tolerance=3 * LOG_TOLERANCE)


def _update(
    outcome: Outcome, choices: Array, pending: Array, fantasies: int, draws: int, rng: Rng
) -> Callable[[Array], Array]:
    """From m points to draws (fantasies · draws, m (a + 1), *shape) at the choices and at each point itself.

    The outcome's `worlds` are linear in their normals, so unit normals give a root of any joint covariance.
    """
    baseline, count = outcome.transform(np.concatenate([choices, pending])), len(choices)
    shape = (len(baseline) + 1, outcome.posterior.channels)
    noise = outcome.noise_variance(choices[:1]).ravel()
    size, outputs = math.prod(shape), len(noise)

    def rooted(basis: Array) -> tuple[Array, Callable[[Array], Array]]:
        return outcome.posterior.worlds(baseline, np.concatenate([0 * basis[:1], basis]).reshape(-1, *shape))

    def split(values: Array) -> tuple[Array, Array]:
        """Means (m, T) and roots (m, T, size)."""
        values = values.reshape(size + 1, -1, outputs)
        return values[0], np.moveaxis(values[1:] - values[0], 0, -1)

    at_baseline, at = rooted(np.eye(size))
    # A result tells only along the outputs that the channels move, however many outputs there are.
    sds = np.sqrt(noise)[:, None]
    moved = np.linalg.svd(np.concatenate(split(at_baseline)[1], axis=1) / sds, full_matrices=False).U
    reading = (moved[:, : shape[1]] / sds).T
    if len(pending):
        sizes, directions = np.linalg.svd(np.concatenate(reading @ split(at_baseline)[1][count:]))[1:]
        at_baseline, at = rooted(directions / np.hypot(1, np.pad(sizes, (0, size - len(sizes))))[:, None])
    levels, roots = split(at_baseline[:, :count])
    results, normals = _centred(fantasies, len(reading), rng), _centred(draws, size + len(reading), rng)

    def update(points: Array) -> Array:
        mean, root = split(at(outcome.transform(points)))
        joint = np.concatenate([reading @ root, np.tile(np.eye(len(reading)), (len(root), 1, 1))], axis=2)
        whitened = np.linalg.solve(np.linalg.cholesky(joint @ joint.mT), joint)
        # How far the normals move with each result, and what stays unknown of them in each draw.
        surprises = np.concatenate([np.tile(results.T, (len(root), 1, 1)), whitened @ normals.T], axis=2)
        moves = whitened.mT[:, :size] @ surprises
        moves[..., fantasies:] = normals.T[:size] - moves[..., fantasies:]
        shifts = np.concatenate([np.concatenate(roots) @ moves, root @ moves], axis=1)
        centres = np.concatenate([np.tile(levels, (len(root), 1, 1)), mean[:, None]], axis=1)
        shifts = np.moveaxis(shifts, 2, 0).reshape(fantasies + draws, -1)
        values = (centres.ravel() + shifts[:fantasies])[:, None] + shifts[fantasies:]
        return outcome.warp.inverse(values.reshape(fantasies * draws, -1, *outcome.shape))

    return update


def _centred(count: int, size: int, rng: Rng) -> Array:
    """Normals (count, size) that leave every mean where it is, shuffled so that outcomes are independent."""
    normals = rng.permutation(base_samples(count, size, rng))
    return np.asarray(normals - normals.mean(axis=0))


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
class _EntropySearch(_LookAhead):
    """Each sampled optimum leaves a point's value normal, and at most the optimum's.

    A result tells as much as that knowledge would narrow its forecast, which is taken to stay normal.
    """

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        model, points = belief.predictive().given(pending), contenders(belief, rng)
        draws = self._draws(model, points, rng)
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
        shortfall = np.maximum(-np.linalg.eigvalsh(covariance)[..., :1, None], 0)
        covariance = covariance + 2 * shortfall * np.eye(size)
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
        own_mean = np.vecdot(own, mean) + np.vecdot(cross, weights)
        return Knowledge(weights, root, ties, own_mean, np.vecdot(cross, ties))


def information(model: Predictive, anchors: Array, known: Knowledge) -> Score:
    """The log of the mean fall in the entropy of a result, in nats, that `known` would bring."""
    typical = model.moments(anchors)[1].mean(axis=1, keepdims=True)
    noise = np.maximum(model.noise, LEAST_NOISE * typical)[..., None]
    # Where a point meets the optimum, the gap between them would have no variance to divide by.
    blur = 1e-6 * typical[..., None]

    def formula(mean: Array, variance: Array, cross: Array) -> FormulaResult:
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
