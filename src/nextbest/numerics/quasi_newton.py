"""Bounded BFGS on many starts in lock step, so that one array call evaluates them all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.numerics.arrays import Array

SUFFICIENT_DECREASE = 1e-4


@dataclass(frozen=True)
class Descent:
    """Where each start ended: points (r, d) and values (r,)."""

    points: Array
    values: Array


def descend(
    function: Callable[[Array], tuple[Array, Array]],
    starts: Array,
    low: Array,
    high: Array,
    *,
    reach: Array | float,
    tolerance: float,
    evaluations: int,
    race: float = np.inf,
) -> Descent:
    """Minimise a row-wise `function`, which gives values (r, d) → (r,) and gradients (r, d), within a box.

    Each start keeps its own curvature and its own line search. Its first step moves about `reach` along
    each axis (a number, (d,) or (r, d)). It stops when a step is expected to gain less than `tolerance`,
    or when `race` such steps would not catch up with the best start. An infinite value rejects a step.
    """
    count, dimension = starts.shape
    identity = np.eye(dimension)
    points = starts.copy()
    values, gradients = function(points)
    free = _free(points, gradients, low, high)
    length = np.linalg.norm(gradients * reach * free, axis=1, keepdims=True)
    curvature = identity * (np.maximum(length, tolerance) / np.square(reach))[:, None, :]
    fraction = np.ones(count)
    gained = np.full(count, np.inf)

    for _ in range(evaluations - 1):
        reduced = np.where(free[:, :, None] & free[:, None, :], curvature, identity)
        downhill = -gradients * free
        direction = np.linalg.solve(reduced, downhill[:, :, None])[:, :, 0]
        hope = np.maximum(fraction * np.vecdot(direction, downhill), 0.25 * gained)
        active = (hope > tolerance) & ((values - values.min()) / race <= hope)
        if not active.any():
            break

        trial = np.minimum(np.maximum(points + (fraction * active)[:, None] * direction, low), high)
        trial_values, trial_gradients = function(trial)
        step = trial - points
        slope = np.vecdot(step, gradients)
        change = trial_values - values
        accepted = change < SUFFICIENT_DECREASE * np.minimum(slope, 0)

        curvature = _updated(curvature, step, (trial_gradients - gradients) * accepted[:, None], accepted)
        points = np.where(accepted[:, None], trial, points)
        gradients = np.where(accepted[:, None], trial_gradients, gradients)
        values = np.where(accepted, trial_values, values)
        gained = np.where(accepted, -change, 0.0)
        # A rejected step is cut back to the lowest point of the parabola through what is known.
        cut = np.fmin(np.fmax(-0.5 * slope / np.maximum(change - slope, 1e-300 - slope), 0.1), 0.5)
        fraction = np.where(accepted, 1.0, fraction * cut)
        free = _free(points, gradients, low, high)
    return Descent(points, values)


def _free(points: Array, gradients: Array, low: Array, high: Array) -> Array:
    """The coordinates that no bound holds back."""
    return np.where(gradients > 0, points > low, points < high)


def _updated(curvature: Array, step: Array, change: Array, accepted: Array) -> Array:
    """The BFGS update of accepted rows, with Powell's damping to keep each matrix positive definite."""
    expected = (curvature @ step[:, :, None])[:, :, 0]
    modelled = np.vecdot(step, expected) + 1e-300
    seen = np.vecdot(step, change)
    trust = 0.8 * modelled / np.maximum(modelled - seen, 0.8 * modelled)
    damped = expected + trust[:, None] * (change - expected)
    gain = damped * (accepted / np.sqrt(np.maximum(seen, 0.2 * modelled)))[:, None]
    loss = expected * (accepted * (1 - 1e-12) / np.sqrt(modelled))[:, None]
    updated: Array = curvature + gain[:, :, None] * gain[:, None, :] - loss[:, :, None] * loss[:, None, :]
    return updated
