"""The nearest point of a polytope, for many points at once.

The nearest z to u with `system @ z + constant = 0` in a box is clip(u - weights * (λ @ system)) for some
multipliers λ. Newton's method finds them, with an exact search along each direction, because the dual is
piecewise quadratic. For one constraint that takes one step.
"""

import numpy as np

from nextbest.numerics.arrays import Array, in_chunks
from nextbest.space.axes import clip
from nextbest.space.polytope import Polytope, Variables

# Slacks move this much more freely than parameters, so they hardly count in the distance.
SLACK_WEIGHT = 1e4
# Keeps Newton's system solvable when every variable of a constraint is at a bound.
RIDGE = 1e-11
# On a log scale a small value moves little, but its weight stays within reach of RIDGE.
LEAST_LOG_SCALE = 1e-4
# Leaves most of the tolerance for the way from amounts to points and back.
TOLERANCE_SHARE = 0.1
# Each step changes the set of active bounds; a few for each constraint is ample.
BASE_STEPS, STEPS_PER_CONSTRAINT = 12, 3


def project(polytope: Polytope, variables: Variables) -> tuple[Array, Array]:
    """(m, Q + K) variables, and (m,) bool for where they meet the constraints."""
    system, count = polytope.system, len(polytope.columns)
    values, met = np.empty_like(variables.values), np.zeros(len(variables.values), dtype=bool)
    rows, hopeful = np.arange(len(values)), np.ones(len(values), dtype=bool)
    weights, norms = _weights(polytope, variables)
    for _ in range(BASE_STEPS + STEPS_PER_CONSTRAINT * len(system)):
        values[rows] = inside = clip(*variables)
        residual = inside @ system.T + polytope.constant
        tolerance = polytope.tolerance(inside[:, :count], TOLERANCE_SHARE)
        met[rows] = done = (np.abs(residual) <= tolerance).all(axis=1)
        if not len(going := np.flatnonzero(hopeful & ~done)):
            break
        rows, variables, residual = rows[going], variables.take(going), residual[going]
        free = weights[rows] * (variables.values == inside[going])
        curvature = in_chunks(lambda some: (system * some[:, None, :]) @ system.T, free, system.size)
        curvature += RIDGE * norms[rows, :, None] * np.eye(len(system))
        direction = np.linalg.solve(curvature, residual[..., None])[..., 0]
        pull = direction @ system
        variables, left = _line_search(variables, pull, weights[rows] * pull, np.vecdot(direction, residual))
        # A dual that rises for ever proves that the box and the constraints share no point.
        hopeful = left <= np.vecdot(np.abs(direction), tolerance[going])
    return values, met


def _weights(polytope: Polytope, variables: Variables) -> tuple[Array, Array]:
    """Squared scales (m, Q + K) that make distance resemble that between positions; squared norms (m, K)."""
    values, low, high = (part[:, : len(polytope.columns)] for part in variables)
    scales = high - low
    if (log := polytope.log).any():
        local = values[:, log] * np.log(high[:, log] / low[:, log])
        scales[:, log] = np.maximum(local, LEAST_LOG_SCALE * scales[:, log])
    norms = scales**2 @ polytope.matrix.T**2
    norms[norms == 0] = 1.0
    weights = np.hstack([scales**2, SLACK_WEIGHT * norms]) * (variables.low < variables.high)
    return weights, norms


def _line_search(variables: Variables, pull: Array, velocity: Array, slope: Array) -> tuple[Variables, Array]:
    """Move against `velocity` until the dual's `slope` is spent. Also returns what is left of it, (m,).

    The slope is linear between the times at which a variable meets a bound, so bisect over those.
    """
    values, low, high = variables
    speed = np.where(velocity == 0, np.inf, velocity)
    times = np.hstack([np.zeros((len(values), 1)), (values - low) / speed, (values - high) / speed])
    times = np.sort(np.maximum(times, 0.0), axis=1)
    rows, start = np.arange(len(values)), clip(*variables)

    def slope_at(index: Array) -> Array:
        moved = clip(values - times[rows, index, None] * velocity, low, high)
        remaining: Array = slope + np.vecdot(moved - start, pull)
        return remaining

    before, after = np.zeros(len(values), dtype=int), np.full(len(values), times.shape[1] - 1)
    above, below = slope, slope_at(after)
    for _ in range(times.shape[1].bit_length()):
        middle = (before + after) // 2
        found = slope_at(middle)
        rising = found > 0
        before, above = np.where(rising, middle, before), np.where(rising, found, above)
        after, below = np.where(rising, after, middle), np.where(rising, below, found)
    share = np.divide(above, above - below, out=np.ones(len(values)), where=(below <= 0) & (above > below))
    time = times[rows, before] + share * (times[rows, after] - times[rows, before])
    return Variables(values - time[:, None] * velocity, low, high), below
