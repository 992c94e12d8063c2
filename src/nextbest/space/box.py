"""Bounds on the parameters, the test of whether a point is feasible, and its repair if it is not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.candidates import CandidateTable
from nextbest.space.coding import ON_STEP, Coding, clip
from nextbest.space.constraints import Rules
from nextbest.space.expression import Expression
from nextbest.space.polytope import Polytope, project, round_within
from nextbest.support.errors import NoFeasiblePoint

# Newton's steps towards a curved boundary before a repair falls back on its anchor.
REPAIR_STEPS = 7
# Newton's steps approach a curved boundary from outside, so the first aims this share beyond it.
FIRST_OVERSHOOT = 1e-4
# Each later step overshoots by this factor more.
OVERSHOOT_GROWTH = 6.0
# No step overshoots by more than this share of its length.
MOST_OVERSHOOT = 0.6
# A step ends this far inside the boundary, in positions, so that rounding cannot make it infeasible.
CLEARANCE = 1e-10
# The step of the finite differences of a constraint, in positions.
DIFFERENCE_STEP = 1e-7
# Slopes are taken for this many parameters at a time, which bounds memory.
SLOPES_AT_ONCE = 16
# The boundary is found to 1/4000 of the way; a search that steps again from there gets nearer.
BISECTIONS = 12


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


def repaired(box: Box, points: Array, anchors: Array | None) -> tuple[Array, Array]:
    """Feasible points near (m, P) points, and (m,) bool for success.

    They are projected onto the linear constraints, and then the nonlinear ones. Where that fails, they are
    moved towards their feasible `anchors`.
    """
    points = project_linear(box, box.wrapped(points))
    feasible = box.holds(points)
    if len(rows := np.flatnonzero(~feasible)):
        points[rows], feasible[rows] = project_nonlinear(box, points[rows], REPAIR_STEPS)
    if anchors is not None and len(rows := np.flatnonzero(~feasible)):
        points[rows] = _bisect_towards(box, points[rows], project_linear(box, anchors[rows]))
        feasible[rows] = box.holds(points[rows])
    return points, feasible


def project_linear(box: Box, points: Array) -> Array:
    """(m, P) points within the box, on the steps and, where that can be done, on the linear constraints."""
    points = clip(points, box.low, box.high)
    axes, polytope = box.coding.axes, box.rules.polytope
    if polytope is None and not (axes.has_steps or axes.has_gaps):
        return points
    amounts = clip(axes.amounts(points), box.least, box.most)
    if polytope:
        # Meeting one constraint can switch on a parameter, and with it another constraint.
        for _ in range(2 if polytope.conditional else 1):
            amounts = _meet_linear(box, polytope, amounts)
    return box.points(amounts)


def project_nonlinear(box: Box, points: Array, steps: int) -> tuple[Array, Array]:
    """Take points from `project_linear` by Newton steps to meet their most violated nonlinear inequality.

    Returns the points and (m,) bool for those that became feasible.
    """
    points, feasible = points.copy(), np.zeros(len(points), dtype=bool)
    # Steps add up in `targets`, so that several too small to change a rounded value do so together.
    rows, targets = np.arange(len(points)), points
    for attempt in range(steps if box.rules.margins else 0):
        step = _newton_step(box, points[rows])
        if not (moving := step.any(axis=1)).any():
            break
        overshoot = min(FIRST_OVERSHOOT * OVERSHOOT_GROWTH**attempt, MOST_OVERSHOOT)
        rows, targets = rows[moving], (targets + (1 + overshoot) * step)[moving]
        targets = clip(targets, box.low, box.high)
        points[rows] = project_linear(box, targets)
        feasible[rows] = done = box.holds(points[rows])
        rows, targets = rows[~done], targets[~done]
        if not len(rows):
            break
    return points, feasible


def _bisect_towards(box: Box, points: Array, anchors: Array) -> Array:
    """The feasible points furthest along the way from `anchors` to `points`, or else the anchors."""
    start = np.where(box.coding.axes.categorical, points, anchors)
    best, reached = anchors.copy(), np.zeros((len(points), 1))
    for halving in range(1, BISECTIONS + 1):
        trial = project_linear(box, start + (reached + 0.5**halving) * (points - start))
        feasible = box.holds(trial)
        best[feasible] = trial[feasible]
        reached[feasible] += 0.5**halving
    return best


def nonzero_parts(box: Box, columns: Array, at_most: int, priority: Array) -> Array:
    """(m, parts) bool: the `at_most` parts that stay. Those that cannot be zero come first."""
    priority = np.where(box.most[columns] > 0, priority, -np.inf)
    order = np.argsort(-np.where(box.least[columns] > 0, np.inf, priority), axis=1, kind="stable")
    return np.argsort(order, axis=1) < at_most


def _meet_linear(box: Box, polytope: Polytope, amounts: Array) -> Array:
    coding = box.coding
    active, most = coding.active(box.snap(amounts)), box.most
    for _, columns, at_most, _ in box.rules.sparsities:
        stays = nonzero_parts(box, columns, at_most, amounts[:, columns])
        stays |= ~active[:, columns].all(axis=1, keepdims=True)
        most = np.broadcast_to(most, amounts.shape).copy()
        most[:, columns] = np.where(stays, most[:, columns], box.least[columns])
    variables = polytope.variables(amounts, box.least, most, active)
    values, met = project(polytope, variables)
    amounts = polytope.written(amounts, values)
    stepped = box.discrete & ~coding.axes.listed
    if not stepped[polytope.columns].any():
        return amounts
    step = (coding.axes.step * stepped)[polytope.columns]
    rounded = polytope.numbers(box.snap(amounts))
    rounded[met] = round_within(polytope, variables._replace(values=values).take(met), rounded[met], step)
    amounts = box.snap(polytope.written(amounts, rounded))
    if stepped[polytope.columns].all():
        return amounts
    low, high = (np.where(stepped, amounts, bound) for bound in (box.least, most))
    return polytope.written(amounts, project(polytope, polytope.variables(amounts, low, high, active))[0])


def _newton_step(box: Box, points: Array) -> Array:
    """(m, P): the step that, to first order, satisfies the inequality that is furthest from holding."""
    coding = box.coding
    amounts = coding.axes.amounts(points)
    nudged = coding.axes.amounts(points + DIFFERENCE_STEP * box.relaxed)
    active = coding.active(box.snap(amounts))
    steps, longest = np.zeros_like(points), np.zeros(len(points))
    for margin, reads in box.rules.margins:
        values = coding.values(amounts, margin.names)
        slacks = np.broadcast_to(margin(values), len(points))
        if not (broken := (slacks <= 0) & active[:, reads].all(axis=1)).any():
            continue
        slopes = np.zeros_like(points)
        with np.errstate(all="ignore"):
            movable = [name for name in margin.names if box.relaxed[coding.index[name]]]
            for name, slack in _nudged_slacks(margin, values, coding.values(nudged, movable)).items():
                slopes[:, coding.index[name]] = (slack - slacks) / DIFFERENCE_STEP
            direction = box.along_equalities(np.where(np.isfinite(slopes), slopes, 0.0))
            direction[np.where(direction > 0, points >= box.high, points <= box.low)] = 0.0
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            length = CLEARANCE - slacks / np.nansum(direction * slopes, axis=1)
        further = broken & np.isfinite(length) & (length > longest)
        steps[further], longest[further] = (direction[further] * length[further, None]), length[further]
    return steps


def _nudged_slacks(
    margin: Expression, values: dict[str, Array], nudged: dict[str, Array]
) -> dict[str, Array]:
    """The margin with one name at a time taken from `nudged`."""
    slacks: dict[str, Array] = {}
    for start in range(0, len(nudged), SLOPES_AT_ONCE):
        names = list(nudged)[start : start + SLOPES_AT_ONCE]
        turns = np.eye(len(names), dtype=bool)[:, :, None]
        mixed = {
            name: np.where(turn, nudged[name], values[name]) for name, turn in zip(names, turns, strict=True)
        }
        slacks.update(zip(names, margin(values | mixed), strict=True))
    return slacks
