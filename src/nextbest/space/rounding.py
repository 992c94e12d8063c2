"""Rounding to steps without breaking linear constraints."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.axes import clip
from nextbest.space.polytope import Polytope, Variables

# Enough to walk out of a miss in 7a + 11b = c; each stepped column adds one.
BASE_MOVES = 24
# Nearness to the unrounded point only breaks ties between moves that mend equally well.
NEARNESS = 1e-6


def mend(polytope: Polytope, variables: Variables, rounded: Array, step: Array) -> Array:
    """Move (m, Q) `rounded` values by whole steps (Q,) until the columns without a step can do the rest.

    Each move goes towards the most broken constraint, in the column that leaves least broken: for a plain
    sum, the method of largest remainders. A move that does not help is made too, but never taken back, which
    leads out of dead ends when the coefficients differ.
    """
    count = len(polytope.columns)
    stepped, smooth = np.flatnonzero(step), np.flatnonzero(step == 0)
    least, most = _room(polytope, variables, smooth)
    effect = polytope.matrix[:, stepped] * step[stepped]
    unit = np.abs(effect).max(axis=1)
    unit[unit == 0] = np.inf
    sharers = np.maximum(np.count_nonzero(effect, axis=1), 1)
    slack = rounded[:, stepped] @ polytope.matrix[:, stepped].T + polytope.constant
    tolerance = polytope.tolerance(variables.values[:, :count])
    wanted, down, up = ((part[:, stepped] - rounded[:, stepped]) / step[stepped] for part in variables)
    down, up = np.rint(down), np.rint(up)
    taken, rows = np.zeros_like(wanted), np.arange(len(rounded))
    for _ in range(BASE_MOVES + len(stepped)):
        need = clip(slack[rows], least[rows], most[rows]) - slack[rows]
        misses = np.abs(need) * (np.abs(need) > tolerance[rows]) / unit
        broken = misses.any(axis=1)
        rows, need, misses = rows[broken], need[broken], misses[broken]
        if not len(rows):
            break
        each, worst = np.arange(len(rows)), misses.argmax(axis=1)
        whole = need[each, worst, None] / np.where(effect == 0, np.inf, effect)[worst]
        moves = np.sign(whole) * np.maximum(np.floor(np.abs(whole) / sharers[worst, None]), 1)
        moves = clip(moves, down[rows] - taken[rows], up[rows] - taken[rows])
        after = slack[rows, None, :] + moves[:, :, None] * effect.T
        left = np.abs(clip(after, least[rows, None], most[rows, None]) - after) @ (1 / unit)
        cost = left + NEARNESS * np.sign(moves) * (taken[rows] - wanted[rows])
        column = np.where(moves == 0, np.inf, cost).argmin(axis=1)
        move = moves[each, column]
        taken[rows, column] += move
        slack[rows] = after[each, column]
        futile = left[each, column] >= misses.sum(axis=1) * (1 - NEARNESS)
        for bound, kept in ((down, futile & (move > 0)), (up, futile & (move < 0))):
            bound[rows[kept], column[kept]] = taken[rows[kept], column[kept]]
        rows = rows[move != 0]
    mended = rounded.copy()
    mended[:, stepped] += taken * step[stepped]
    return mended


def _room(polytope: Polytope, variables: Variables, smooth: Array) -> tuple[Array, Array]:
    """(m, K) bounds on each slack without the `smooth` columns, within which those can complete it."""
    count = len(polytope.columns)
    rising, falling = np.maximum(polytope.matrix[:, smooth].T, 0), np.minimum(polytope.matrix[:, smooth].T, 0)
    low, high = variables.low[:, smooth], variables.high[:, smooth]
    return (
        variables.low[:, count:] - high @ rising - low @ falling,
        variables.high[:, count:] - low @ rising - high @ falling,
    )
