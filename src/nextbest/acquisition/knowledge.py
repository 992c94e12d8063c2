"""The knowledge gradient (Frazier et al. 2009): what a result adds to the value of the final choice."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Fantasies
from nextbest.acquisition.lookahead import MAX_SAMPLES, contenders, if_feasible, unmixed
from nextbest.acquisition.outcome import Outcome
from nextbest.acquisition.predictive import LOG_TOLERANCE, Predictive
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.counts import checked_count
from nextbest.numerics.special import base_samples, log_excess, log_smooth_excess, log_sum_exp
from nextbest.search import Score

# The standardised results at which the best choice is looked for. The outer ones always find a change.
RESULTS = np.array([-1e6, -4.0, -2.6, -1.8, -1.1, -0.5, 0.0, 0.5, 1.1, 1.8, 2.6, 4.0, 1e6])
# A computed objective takes this many fantasies of its result, this many draws after each, and this many
# choices.
FANTASIES, DRAWS, COMPUTED_CHOICES = 16, 4, 8
# Its gains are blurred by this share of its usual size, which leaves a slope where no fantasy gains.
BLUR = 1e-4


@dataclass(frozen=True)
class KnowledgeGradient(Acquisition):
    """The log of the expected rise in the highest posterior mean, once the point's result is known.

    The final choice is among the point itself, the present favourite, and the optima of `samples` random
    functions. Pending points are believed to turn out as predicted.
    """

    samples: int = 64

    per_cost = True

    def __post_init__(self) -> None:
        checked_count("samples", self.samples, most=MAX_SAMPLES)

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        belief = unmixed(belief.scalarised(rng), rng)
        points, objective = contenders(belief, rng), belief.objectives[0]
        if (
            objective.line
            and objective.reads[0] in belief.outcomes
            and belief.outcome(objective.reads[0]).normal
        ):
            model = belief.predictive()
            optima = model.sample(points, -(-self.samples // len(model.noise)), rng).argmax(axis=2)
            choices = points[np.union1d(optima, model.moments(points)[0].argmax(axis=1))]
            return if_feasible(exact_gain(model.given(pending), choices), belief, rng)
        optima = Fantasies(belief, points[:0], self.samples, rng).forecasts(points)[0].location.argmax(axis=1)
        choices = points[list(dict.fromkeys([0, *optima]))[:COMPUTED_CHOICES]]
        return if_feasible(sampled_gain(belief, choices, pending, rng), belief, rng)


def exact_gain(model: Predictive, choices: Array) -> Score:
    """The log knowledge gradient among the point and `choices` (a, P).

    A standardised result z moves each mean along a line a + b z. The gain is the sum over the corners c of
    their upper envelope of (the rise in b) · E[max(z − |c|, 0)].
    """
    levels = model.moments(choices)[0]

    def formula(
        mean: Array, variance: Array, cross: Array
    ) -> tuple[Array, Callable[[], tuple[Array, Array, Array]]]:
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
    belief: Belief, choices: Array, pending: Array, rng: Rng, fantasies: int = FANTASIES, draws: int = DRAWS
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
        moves = whitened.mT[:, :size] @ np.concatenate(
            [np.tile(results.T, (len(root), 1, 1)), whitened @ normals.T], 2
        )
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
