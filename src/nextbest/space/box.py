"""Bounds on the parameters of a space, which points within them are feasible, and a list of those."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.axes import ON_STEP, clip
from nextbest.space.candidates import CandidateTable
from nextbest.space.coding import Coding
from nextbest.space.constraints import Rules
from nextbest.support.errors import NoFeasiblePoint

# Constraints may leave few of many points, so a listing looks through this many times its limit.
LOOK_BEYOND = 10
# The most numbers to hold while looking.
MAX_CELLS = 20_000_000
# Pruning errs by this many steps on the side of keeping a level; the final test is exact.
LENIENCE = 1e-6


@dataclass(frozen=True, eq=False)
class Box:
    """From `low` to `high` in points, and from `least` to `most` in amounts, each (P,).

    Listing, moves, repair and sampling all work within one.
    """

    coding: Coding = field(repr=False)
    rules: Rules = field(repr=False)
    table: CandidateTable | None = field(repr=False)
    fixed: Mapping[str, Any]
    low: Array
    high: Array
    least: Array = field(repr=False)
    most: Array = field(repr=False)

    def __post_init__(self) -> None:
        for bound in (self.low, self.high, self.least, self.most):
            bound.flags.writeable = False

    @cached_property
    def free(self) -> Array:
        """(P,) bool: the columns that are not fixed."""
        return self.low < self.high

    @cached_property
    def relaxed(self) -> Array:
        """(P,) bool: the free columns along which a gradient step makes sense."""
        return np.asarray(self.free & ~self.coding.axes.categorical & (self.table is None))

    @cached_property
    def discrete(self) -> Array:
        """(P,) bool: the free columns that have finitely many values."""
        return np.asarray(self.free & (self.coding.axes.stepped | (self.table is not None)))

    @cached_property
    def wraps(self) -> Array:
        """(P,) bool: the periodic columns that have their whole turn, so that their bounds stop nothing."""
        axes = self.coding.axes
        return np.asarray(axes.periodic & self.free & (self.least <= axes.low) & (self.most >= axes.top))

    @cached_property
    def sizes(self) -> Array:
        """(P,) how many values each column of the box has: 1 if it is fixed, inf if it has no step."""
        axes = self.coding.axes
        levels = np.where(axes.stepped, np.rint(axes.levels(self.most) - axes.levels(self.least)) + 1, np.inf)
        return np.where(self.free, levels, 1.0)

    @property
    def constrained(self) -> bool:
        """Whether anything but the box and the steps limits the points."""
        return bool(self.rules) or self.table is not None

    def wrapped(self, points: Array) -> Array:
        """(..., P) points, brought round by whole turns where they have crossed a seam."""
        if not self.wraps.any():
            return points
        return np.where(self.wraps, points - np.rint(points - self.high / 2), points)

    def within(self, low: Array, high: Array) -> Self:
        """Narrowed in its numeric columns. A stepped one shrinks to its levels, and keeps at least one."""
        axes = self.coding.axes
        narrowed = self.free & ~axes.categorical
        low = np.where(narrowed, clip(low, self.low, self.high), self.low)
        high = np.where(narrowed, clip(high, low, self.high), self.high)
        amounts = axes.off_gaps(axes.amounts(np.stack([low, high])))
        stepped = narrowed & axes.stepped
        if stepped.any():
            start, stop = axes.levels(amounts)
            levels = np.stack([np.ceil(start - ON_STEP), np.floor(stop + ON_STEP)])
            levels = np.where(levels[0] > levels[1], np.rint((start + stop) / 2), levels)
            amounts = np.where(stepped, axes.at(levels), amounts)
        least, most = amounts = clip(amounts, self.least, self.most)
        low, high = np.where(stepped | axes.gapped, axes.points(amounts), [low, high])
        return replace(self, low=low, high=high, least=least, most=most)

    def decode(self, point: Array) -> dict[str, Any]:
        """As `Space.decode`, but with the exact fixed values, where those parameters are active."""
        params = self.coding.rows(self.amounts(np.asarray(point, dtype=float)[None, :]))[0]
        return {name: self.fixed.get(name, value) for name, value in params.items()}

    def contains(self, points: Array) -> Array:
        """(m,) bool: whether (m, P) points, on their steps or not, are in bounds and meet the constraints."""
        coding = self.coding
        between = (points >= self.low - ON_STEP) & (points <= self.high + ON_STEP)
        if coding.conditions:  # what an inactive parameter holds means nothing
            between |= ~coding.active_at(points)
        inside = np.asarray(between.all(axis=1))
        if self.rules:
            inside[inside] = self.holds(points[inside])
        return inside

    def holds(self, points: Array) -> Array:
        """(m,) bool: whether the constraints hold on the values that (m, P) points decode to."""
        if not self.rules:
            return np.ones(len(points), dtype=bool)
        return self.rules.hold(self.amounts(points))

    def amounts(self, points: Array) -> Array:
        """The final amounts of (m, P) points."""
        amounts = self.snap(self.coding.axes.amounts(points))
        return amounts if self.table is None else self.table.exact(points, amounts)

    def points(self, amounts: Array) -> Array:
        """The points of (..., P) amounts, once on their steps and within the box."""
        return clip(self.coding.axes.points(self.snap(amounts)), self.low, self.high)

    def snap(self, amounts: Array) -> Array:
        return clip(self.coding.axes.snap(amounts), self.least, self.most)

    def along_equalities(self, directions: Array) -> Array:
        """(m, P) directions between points, without the part that would change a linear equality."""
        return np.asarray(directions - directions @ self._normals.T @ self._normals)

    def no_feasible_point(self, tried: Array) -> NoFeasiblePoint:
        """The error for a search that found only the infeasible (m, P) amounts `tried`."""
        broken = self.rules.broken(tried)
        culprits = broken.all(axis=0) if broken.all(axis=0).any() else broken.any(axis=0)
        named = " and ".join(self.rules.labels[source] for source in np.flatnonzero(culprits))
        others = "" if culprits.all() else " along with the other constraints"
        context = f", with {dict(self.fixed)} fixed" if self.fixed else ""
        return NoFeasiblePoint(
            f"Found no point within the bounds and on the steps that satisfies {named}{others}{context}. "
            "Loosen the constraints, or widen the bounds."
        )

    @cached_property
    def _normals(self) -> Array:
        """Orthonormal rows across the equalities that are planes in positions too."""
        polytope = self.rules.polytope
        if polytope is None or polytope.conditional:
            return np.zeros((0, len(self.low)))
        log = self.coding.axes.log[polytope.columns]
        planes = polytope.matrix[polytope.equality & ~polytope.matrix[:, log].any(axis=1)]
        normals = np.zeros((len(planes), len(self.low)))
        normals[:, polytope.columns] = planes * polytope.movable
        _, sizes, directions = np.linalg.svd(normals * self.coding.axes.span * self.relaxed, False)
        return np.asarray(directions[sizes > ON_STEP * sizes.max(initial=0)])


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
