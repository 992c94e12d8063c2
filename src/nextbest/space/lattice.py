"""Every point of a small finite region, without enumerating a large one."""

import math

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.box import Box

# Constraints may leave few of many points, so this many times the limit are worth a look.
LOOK_BEYOND = 10
# The most numbers to hold while looking.
MAX_CELLS = 20_000_000
# Pruning errs by this many steps on the side of keeping a level; the final test is exact.
LENIENCE = 1e-6


def list_points(box: Box, limit: int) -> Array | None:
    """(N, P) feasible points, or None if there are more than `limit` or too many to look through.

    Columns are filled in one at a time, each with only the levels that leave the linear constraints
    within reach, so a small lattice is found inside a large box.
    """
    coding, rules = box.coding, box.rules
    axes = coding.axes
    if np.isinf(sizes := box.sizes).any():
        return None
    budget = max(limit, min(LOOK_BEYOND * limit, MAX_CELLS // len(sizes))) if box.constrained else limit
    if not (rules.polytope or coding.conditions) and math.prod(sizes.tolist()) > budget:
        return None
    amounts, pending = box.snap(axes.latent)[None, :], box.discrete.copy()
    for name in coding.order:
        if not pending[column := coding.index[name]]:
            continue
        pending[column] = False
        first, last = _levels_in_reach(box, amounts, column, pending, sizes[column])
        active = coding.active(amounts)[:, column]
        counts = np.where(active, np.maximum(last - first + 1, 0), 1)
        if counts.sum() > budget:
            return None
        parent = np.repeat(np.arange(len(amounts)), counts.astype(int))
        level = first[parent] + np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]
        amounts = amounts[parent]
        amounts[active[parent], column] = box.least[column] + level[active[parent]] * axes.step[column]
        amounts = _sparse_enough(box, box.snap(amounts), pending)
    amounts = amounts[rules.hold(amounts)]
    return box.points(amounts) if len(amounts) <= limit else None


def _levels_in_reach(
    box: Box, amounts: Array, column: int, pending: Array, size: float
) -> tuple[Array, Array]:
    """(m,) first and last steps above the least amount that the `pending` columns can still make up for."""
    first, last = np.zeros(len(amounts)), np.full(len(amounts), size - 1)
    polytope = box.rules.polytope
    if polytope is None or column not in polytope.columns[polytope.movable]:
        return first, last
    coding, waiting = box.coding, pending[polytope.columns]
    effect = polytope.matrix[:, polytope.columns == column][:, 0] * coding.axes.step[column]
    start = np.where(pending | (np.arange(len(pending)) == column), box.least, amounts)
    slack = polytope.slack(polytope.numbers(start))
    swing = polytope.matrix * (box.most - box.least)[polytope.columns] * waiting
    # A constraint prunes only if it always applies, and no ordinal or category in it is yet to come.
    certain = polytope.applies(np.array([[name not in coding.conditions for name in coding.names]]))[0]
    certain &= (effect != 0) & ~polytope.matrix[:, waiting & ~polytope.movable].any(axis=1)
    least = -slack - np.maximum(swing, 0).sum(axis=1)
    most = np.where(polytope.equality, -slack - np.minimum(swing, 0).sum(axis=1), np.inf)
    ends = np.stack([least[:, certain], most[:, certain]]) / effect[certain]
    return (
        np.maximum(first, np.ceil(ends.min(axis=0).max(axis=1, initial=0) - LENIENCE)),
        np.minimum(last, np.floor(ends.max(axis=0).min(axis=1, initial=size) + LENIENCE)),
    )


def _sparse_enough(box: Box, amounts: Array, pending: Array) -> Array:
    coding = box.coding
    for _, columns, at_most, _ in box.rules.sparsities:
        if not any(coding.names[column] in coding.conditions for column in columns):
            amounts = amounts[np.count_nonzero(amounts[:, columns[~pending[columns]]], axis=1) <= at_most]
    return amounts
