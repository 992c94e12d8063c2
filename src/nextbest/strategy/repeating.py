"""Repeating a good setting, when that teaches more than a new one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief, Direct
from nextbest.gp import Posterior
from nextbest.numerics.arrays import Array
from nextbest.numerics.special import log_excess
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.steps import Step, require_steps
from nextbest.surrogates.datasets import has_replicate
from nextbest.surrogates.ranking import measured_ranking

# Noise is worth one trial to measure if the results still seem noisy when there are this many.
ENOUGH_RESULTS = 15
# A smaller batch cannot spare a run for a control.
SMALLEST_CONTROLLED = 4


@dataclass(frozen=True)
class Repeating(Step[Any]):
    """Repeats a good setting when that is worth more than a new one, and otherwise leaves it to `step`.

    The best is repeated if the model discounts its reading, or cannot tell noise from fine detail. Once
    noise has been measured, any good setting of a finite space is repeated if that promises more than
    `step`'s point does. In a continuous one, a new setting close by teaches as much.

    With blocks, a batch has the best setting as a control until that has been run in two blocks. If the noise
    is yet to be measured, it has that setting twice.
    """

    step: Step[Any]

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Any) -> tuple[Suggestion | None, Any]:
        belief = request.models.belief(request.region)
        if control := _control(request, belief):
            return control, state
        (objective, *others), models = belief.objectives, request.models
        name = objective.reads[0]
        if others or request.position or not (objective.line and name in belief.outcomes):
            return self.step.resume(request, state)
        measured = models.noise_is_measured(name)
        if check := _check(request, name, measured):
            return check, state
        suggestion, state = self.step.resume(request, state)
        direct, is_grid = belief.direct.get(objective), request.region.discrete[request.region.free].all()
        if suggestion and direct and is_grid and measured and belief.noisy and not len(request.pending):
            suggestion = _contender(request, belief, direct, suggestion) or suggestion
        return suggestion, state


def _control(request: Request, belief: Belief) -> Suggestion | None:
    """The best setting again, if its lead may be its block's or if no block has a replicate."""
    history, models = request.history, request.models
    if (
        request.count < SMALLEST_CONTROLLED
        or request.shared
        or all(each.block is None for each in history.done)
    ):
        return None
    point, done = good_points(belief)[:1], history.ids("done")
    ids = np.intersect1d(history.ids_at(point[0]), done)
    if not (len(ids) and request.region.allows(point)[0]):
        return None
    wanted = int(history.blocks_of(ids) is None)
    if len(done) >= ENOUGH_RESULTS and not any(map(models.noise_is_measured, history.needed)):
        wanted = 2
    features = history.space.features
    if (planned := has_replicate(features(request.pending), features(point)).sum()) >= wanted:
        return None
    reason = (
        f"a replicate of the control, trial {ids[0]}, to measure the noise"
        if planned
        else f"a control: trial {ids[0]} again, to link this block to the earlier ones"
    )
    return Suggestion(request.region.decode(point[0]), reason, belief)


def _check(request: Request, name: str, measured: bool) -> Suggestion | None:
    """A replicate of the best result, if it is in question."""
    history, ranking = request.history, measured_ranking(request.models, request.region)
    if ranking is None or (number := ranking.leader) is None:
        return None
    is_unsure = request.models.seems_noisy(name) and not measured and len(ranking.ids) >= ENOUGH_RESULTS
    if not (is_unsure or number in request.models.outcome(name).outliers):
        return None
    point = history.points[[number]]
    if len(history.ids_at(point[0])) > 1 or not request.region.allows(point)[0]:
        return None
    return Suggestion(history.trials[number].params, f"a repeat of trial {number}, to check it")


def _contender(request: Request, belief: Belief, direct: Direct, rival: Suggestion) -> Suggestion | None:
    """The good point whose repeat has the highest knowledge gradient, if that beats the `rival`'s EI."""
    history, outcome = request.history, direct.outcome
    assert isinstance(outcome.posterior, Posterior)
    points = np.array([*{point.tobytes(): point for point in good_points(belief)}.values()])
    typical = belief.typical(points)
    kept = request.region.allows(points) & (typical[:, 1:] >= 0).all(axis=1)
    points, means = points[kept], typical[kept, 0]
    if len(points) < 2:
        return None
    x = outcome.transform(points)
    covariance = outcome.posterior.latent.covariance(x, x).reshape(-1, len(x), len(x)).mean(axis=0)
    # A repeat gains if it swaps the order of that point and the best of the others.
    second, first = np.argsort(means)[-2:]
    others, own = np.where(np.arange(len(points)) == first, second, first), np.arange(len(points))
    reading = np.sqrt(covariance[own, own] + outcome.usual_noise.mean())
    swing = np.abs(covariance[own, own] - covariance[own, others]) / reading + 1e-100
    gains: Array = np.log(swing) + log_excess(-np.abs(means - means[others]) / swing)[0]
    improvement = EI().score(belief, request.pending, request.rng)
    if gains.max() <= improvement(history.space.encode([rival.params]))[0]:
        return None
    ids = history.ids_at(point := points[gains.argmax()])
    return (
        Suggestion(request.region.decode(point), f"a repeat of trial {ids[0]}, to check it", belief)
        if len(ids)
        else None
    )
