"""Bounded BFGS on many starts in lock step, so that one array call evaluates them all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.numerics.arrays import Array

SUFFICIENT_DECREASE = 1e-4
# One step is weak evidence, so it changes the size of the first curvature by at most this factor.
RESCALING = 3.0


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
    patience: float = np.inf,
) -> Descent:
    """Minimise a row-wise `function`, which gives values (r, d) → (r,) and gradients (r, d), within a box.

    Each start keeps its own curvature and its own line search. Its first step moves about `reach` along
    each axis (a number, (d,) or (r, d)). It stops when a step is expected to gain less than `tolerance`,
    or when `patience` such steps would not catch up with the best start. An infinite value rejects a step.
    """
    ends = Descent(starts.copy(), np.empty(len(starts)))
    rows, identity = np.arange(len(starts)), np.eye(starts.shape[1])
    points, low, high = np.broadcast_arrays(starts, low, high)
    values, gradients = function(points)
    ends.values[:] = values
    length = np.linalg.norm(gradients * reach * _free(points, gradients, low, high), axis=1, keepdims=True)
    curvature = identity * (np.maximum(length, tolerance) / np.square(reach))[:, None, :]
    fraction, gained = np.ones(len(rows)), np.full(len(rows), np.inf)

    for taken in range(evaluations - 1):
        free = _free(points, gradients, low, high)
        reduced = np.where(free[:, :, None] & free[:, None, :], curvature, identity)
        downhill = -gradients * free
        try:
            step = fraction[:, None] * np.linalg.solve(reduced, downhill[:, :, None])[:, :, 0]
        except np.linalg.LinAlgError:  # gradients that are mostly rounding error leave no curvature to use
            break
        hope = np.maximum(np.vecdot(step, downhill), 0.25 * gained)
        active = hope > np.maximum(tolerance, (values - min(ends.values)) / patience)
        if not all(active):
            if not any(active):
                break
            rows, points, values, gradients, curvature, fraction, step, low, high = (
                each[active]
                for each in (rows, points, values, gradients, curvature, fraction, step, low, high)
            )

        trial = np.minimum(np.maximum(points + step, low), high)
        trial_values, trial_gradients = function(trial)
        step = trial - points
        slope, gained = np.vecdot(step, gradients), values - trial_values
        # A step too small to move can still seem to gain, by rounding error.
        accepted = (gained > SUFFICIENT_DECREASE * np.maximum(-slope, 0)) & (slope != 0)
        if all(accepted):
            fraction = np.ones(len(rows))
        else:  # a rejected step is taken back, and cut to the bottom of the parabola through what is known
            cut = np.fmin(np.fmax(0.5 * slope / np.minimum(gained + slope, slope - 1e-300), 0.1), 0.5)
            fraction, rejected = np.where(accepted, 1.0, fraction * cut), ~accepted
            step[rejected], gained[rejected] = 0.0, 0.0
            trial_values = np.where(accepted, trial_values, values)
            trial = np.where(rejected[:, None], points, trial)
            trial_gradients = np.where(rejected[:, None], gradients, trial_gradients)
        change = trial_gradients - gradients
        curvature = _updated(curvature if taken else _rescaled(curvature, step, change), step, change)
        points, values, gradients = trial, trial_values, trial_gradients
        ends.points[rows], ends.values[rows] = points, values
    return ends


def _free(points: Array, gradients: Array, low: Array, high: Array) -> Array:
    """The coordinates that no bound holds back."""
    return np.where(gradients > 0, points > low, points < high)


def _rescaled(curvature: Array, step: Array, change: Array) -> Array:
    """A guess at the curvature, brought nearer in size to what the first step saw (Shanno and Phua 1978)."""
    guessed = np.vecdot(step, (curvature @ step[:, :, None])[:, :, 0]) + 1e-300
    seen = np.fmin(np.fmax(np.vecdot(step, change) + 1e-300, guessed / RESCALING), guessed * RESCALING)
    return np.asarray(curvature * (seen / guessed)[:, None, None])


def _updated(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update, with Powell's damping to keep each matrix positive definite. No step, no change."""
    step, change = step[:, :, None], change[:, :, None] * step[:, :, None].any(axis=1, keepdims=True)
    expected = curvature @ step
    modelled, seen = step.mT @ expected + 1e-300, step.mT @ change
    kept = np.maximum(seen, 0.2 * modelled)
    damped = expected + (change - expected) * (0.8 * modelled / np.maximum(modelled - seen, 0.8 * modelled))
    updated: Array = curvature + damped / kept * damped.mT - expected * ((1 - 1e-12) / modelled) * expected.mT
    return updated
