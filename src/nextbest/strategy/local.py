"""Steps in a trust region about one good point, on a model of only its neighbours.

One model of the whole space must spend its precision on results that differ by orders of magnitude.
A model of the nearest results, in a frame that follows their curvature, converges down narrow valleys.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.outcome import Outcome
from nextbest.errors import NoFeasiblePoint, SpaceExhausted
from nextbest.gp.latent import Latent
from nextbest.numerics.arrays import Array
from nextbest.space import Region
from nextbest.strategy.forms import Inputs
from nextbest.strategy.outliers import tamed
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.selection import Evidence, select
from nextbest.strategy.views import Frame

# The model takes this many neighbours for each input, and a few more. With many results it takes enough
# for a whole quadratic, up to a limit that keeps a step quick.
NEIGHBOURS_PER_INPUT, MORE_NEIGHBOURS, MOST_NEIGHBOURS = 4, 6, 260
# In the frame, the neighbours range over about one unit, which is this many standard deviations.
UNIT = 3.5
# Each step moves the frame by this power of the curvature seen: ½ would trust one noisy estimate fully.
ADAPTATION = 0.25
# The frame's longest axis is at most this many times its shortest.
LARGEST_ASPECT = 1e3
# The trust region reaches this far, in the median neighbour's distance.
REACH = 0.8
# Neighbours closer than this share of the box leave nothing to gain.
SMALLEST_SIZE = 1e-7
# Exploring is the global steps' job, so a local one takes only this share of its model's doubt.
LOCAL_DOUBT = 0.5
# Up to this many neighbours are soon replaced, and quick to learn from: on the first peak, every step does.
FEW_NEIGHBOURS = 24
# Near a peak, only the good results ever need spreading out.
BENDS = (0.0, 3.0, 30.0, 300.0, 3000.0)


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The results of the objective `name` that local steps can use: those in the request's context.

    `x` (n, D) are their features, and `merits` (n,) their values, highest best and −inf if infeasible.
    """

    name: str
    sign: float
    ids: Array
    x: Array
    values: Array
    merits: Array

    @classmethod
    def of(cls, request: Request) -> Self | None:
        """None unless the default model serves one measured objective, with some parameter continuous."""
        history, region, goal = request.history, request.region, request.history.goal
        if len(goal.objectives) != 1 or goal.objectives[0].of is not None or request.settings.models:
            return None
        name, sign = goal.objectives[0].name, goal.objectives[0].sign
        ids, values, noise, _ = history.measured(name)
        if not (region.relaxed & ~region.discrete).any() or not np.isnan(noise).all():
            return None
        kept = region.contains(history.points[ids]) & ~np.isin(ids, request.models.doubted(name))
        if not kept.any():
            return None
        ids, values = ids[kept], tamed(values[kept], sign)
        merits = sign * values
        if goal.constraints:
            merits[[not history.trials[number].feasible for number in ids]] = -np.inf
        return cls(name, sign, ids, history.space.features(history.points[ids]), values, merits)


def local_step(
    request: Request, around: Neighbourhood, centre: int, state: dict[str, Any]
) -> Suggestion | None:
    """A point near row `centre`, or None if its neighbours cannot guide one. `state` is updated."""
    history, region = request.history, request.region
    features, point = history.space.features, history.points[around.ids[centre]]
    moving = features.numeric & region.relaxed[features.owners]
    dimension = int(moving.sum())
    offsets = around.x - around.x[centre]
    alike = np.flatnonzero(~offsets[:, ~moving].any(axis=1))  # the same categories
    wanted = NEIGHBOURS_PER_INPUT * dimension + MORE_NEIGHBOURS
    if len(alike) <= wanted:
        return None
    wanted = max(wanted, min(len(alike) // 3, (dimension + 2) ** 2 * 2 // 3, MOST_NEIGHBOURS))

    stored = np.array(state.get("frame", []))
    frame = stored if stored.shape == (dimension, dimension) else np.eye(dimension)
    distances = np.linalg.norm(offsets[alike][:, moving] @ frame, axis=1)
    nearest = np.sort(np.argsort(distances)[:wanted])
    rows, size = alike[nearest], UNIT * np.sqrt(np.mean(distances[nearest] ** 2) / dimension)
    if size < SMALLEST_SIZE or not np.ptp(around.values[rows]):
        return None
    frame = frame / size
    axes = np.zeros((len(moving), dimension))
    axes[moving] = frame
    view = Frame(features, Inputs(tuple(range(dimension)), (True,) * dimension), around.x[centre], axes)

    x, unknown = offsets[rows] @ axes, np.full(len(rows), np.nan)
    evidence = Evidence(view.inputs, x, around.values[rows], unknown, around.sign, BENDS, slice(None))
    eager = wanted <= FEW_NEIGHBOURS and "spent" not in state
    fit, state["model"] = select(evidence, state.get("model"), len(around.ids), eager=eager)
    state["frame"] = _adapted(frame, fit.posterior.latent, x).tolist()

    half = np.zeros(len(point))
    radius = REACH * np.median(np.linalg.norm(x, axis=1)) / dimension**0.25
    half[features.owners[moving]] = radius * np.linalg.norm(np.linalg.inv(frame), axis=0)
    outcome = Outcome(fit.posterior, view, evidence.warp(fit.choice.bend), widening=LOCAL_DOUBT)
    try:
        box = _about(request, point, half)
        inside = history.points[around.ids[rows[around.merits[rows] <= around.merits[centre]]]]
        belief = request.models.belief_with({around.name: outcome}, inside, box)
        step = request.best_by(EI(), belief, box)
    except (SpaceExhausted, NoFeasiblePoint):  # nothing new is left so close
        return None
    return step if belief.safe(history.space.encode([step.params])) else None


def _about(request: Request, point: Array, half: Array) -> Region:
    """The box of half-widths `half` (P,) about `point`, with its categories held."""
    space, region = request.history.space, request.region
    if (held := region.discrete & ~region.relaxed).any():
        params = space.decode(point)
        choices = {
            name: params[name]
            for name, hold in zip(space.names, held, strict=True)
            if hold and name in params
        }
        region = region.space.region({**choices, **region.fixed})
    return region.within(point - half, point + half)


def _adapted(frame: Array, latent: Latent, x: Array) -> Array:
    """The frame, stretched along the directions in which the model's slope changes fastest.

    For a quadratic with Hessian H, the slopes at points with covariance S have covariance H S H.
    """
    slopes = latent.moments(x).pullback(np.ones((1, len(x))), np.zeros(len(x)))
    # Far points must not decide alone.
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) ** 0.5 + 1e-300
    slopes -= slopes.mean(axis=0)
    centred = x - x.mean(axis=0)
    spread = centred.T @ centred
    root, inverse = _power(spread, 0.5, 1e-6), _power(spread, -0.5, 1e-6)
    curvature = inverse @ _power(root @ slopes.T @ slopes @ root, 0.5, 1e-12) @ inverse
    left, sizes, right = np.linalg.svd(frame @ _power(curvature, ADAPTATION, 1e-3))
    adapted: Array = left * np.maximum(sizes / sizes[0], 1 / LARGEST_ASPECT) @ right
    return adapted


def _power(matrix: Array, exponent: float, floor: float) -> Array:
    """A power of a symmetric matrix over its largest eigenvalue, none of which is left below `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    powered: Array = vectors * np.maximum(values / max(values[-1], 1e-300), floor) ** exponent @ vectors.T
    return powered
