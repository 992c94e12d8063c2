"""From any point to a feasible one nearby."""

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.axes import clip
from nextbest.space.box import Box
from nextbest.space.expression import Expression
from nextbest.space.polytope import Polytope
from nextbest.space.projection import project
from nextbest.space.rounding import mend

# Newton's steps towards a curved boundary before a repair falls back on its anchor.
REPAIR_STEPS = 7
# Newton's steps near a curved boundary from outside, so each aims a little beyond it, and then further.
FIRST_OVERSHOOT, OVERSHOOT_GROWTH, MOST_OVERSHOOT = 1e-4, 6.0, 0.6
# Ends a little inside the boundary, in positions, so that rounding cannot decide the verdict.
CLEARANCE = 1e-10
DIFFERENCE_STEP = 1e-7
# Slopes are taken for this many parameters at a time, which bounds memory.
SLOPES_AT_ONCE = 16
# The boundary is found to 1/4000 of the way; a search that steps again from there gets nearer.
BISECTIONS = 12


def repaired(box: Box, points: Array, anchors: Array | None) -> tuple[Array, Array]:
    """Settle (m, P) points, then descend, then retreat to `anchors`. Also (m,) bool for success."""
    points = settle(box, box.wrapped(points))
    feasible = box.holds(points)
    if len(rows := np.flatnonzero(~feasible)):
        points[rows], feasible[rows] = descend(box, points[rows], REPAIR_STEPS)
    if anchors is not None and len(rows := np.flatnonzero(~feasible)):
        points[rows] = _retreat(box, points[rows], settle(box, anchors[rows]))
        feasible[rows] = box.holds(points[rows])
    return points, feasible


def settle(box: Box, points: Array) -> Array:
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


def descend(box: Box, points: Array, steps: int) -> tuple[Array, Array]:
    """Take settled, infeasible points down the slope of their most broken nonlinear inequality.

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
        points[rows] = settle(box, targets)
        feasible[rows] = done = box.holds(points[rows])
        rows, targets = rows[~done], targets[~done]
        if not len(rows):
            break
    return points, feasible


def _retreat(box: Box, points: Array, anchors: Array) -> Array:
    """The feasible points furthest along the way from `anchors` to `points`, or else the anchors."""
    start = np.where(box.coding.axes.categorical, points, anchors)
    best, reached = anchors.copy(), np.zeros((len(points), 1))
    for halving in range(1, BISECTIONS + 1):
        trial = settle(box, start + (reached + 0.5**halving) * (points - start))
        feasible = box.holds(trial)
        best[feasible] = trial[feasible]
        reached[feasible] += 0.5**halving
    return best


def allowed(box: Box, columns: Array, at_most: int, priority: Array) -> Array:
    """(m, parts) bool: the `at_most` parts that stay. Those that cannot be zero come first."""
    priority = np.where(box.most[columns] > 0, priority, -np.inf)
    order = np.argsort(-np.where(box.least[columns] > 0, np.inf, priority), axis=1, kind="stable")
    return np.argsort(order, axis=1) < at_most


def _meet_linear(box: Box, polytope: Polytope, amounts: Array) -> Array:
    coding = box.coding
    active, most = coding.active(box.snap(amounts)), box.most
    for _, columns, at_most, _ in box.rules.sparsities:
        stays = allowed(box, columns, at_most, amounts[:, columns])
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
    rounded[met] = mend(polytope, variables._replace(values=values).take(met), rounded[met], step)
    amounts = box.snap(polytope.written(amounts, rounded))
    if stepped[polytope.columns].all():
        return amounts
    low, high = (np.where(stepped, amounts, bound) for bound in (box.least, most))
    return polytope.written(amounts, project(polytope, polytope.variables(amounts, low, high, active))[0])


def _newton_step(box: Box, points: Array) -> Array:
    """(m, P): the step that, to first order, mends the inequality that is furthest from holding."""
    coding = box.coding
    amounts = coding.axes.amounts(points)
    nudged = coding.axes.amounts(points + DIFFERENCE_STEP * box.relaxed)
    active = coding.active(box.snap(amounts))
    steps, longest = np.zeros_like(points), np.zeros(len(points))
    for margin, reads in box.rules.margins:
        values = coding.values(amounts, margin.names)
        heights = np.broadcast_to(margin(values), len(points))
        if not (broken := (heights <= 0) & active[:, reads].all(axis=1)).any():
            continue
        slopes = np.zeros_like(points)
        with np.errstate(all="ignore"):
            movable = [name for name in margin.names if box.relaxed[coding.index[name]]]
            for name, height in _nudged_heights(margin, values, coding.values(nudged, movable)).items():
                slopes[:, coding.index[name]] = (height - heights) / DIFFERENCE_STEP
            direction = box.along_equalities(np.where(np.isfinite(slopes), slopes, 0.0))
            direction[np.where(direction > 0, points >= box.high, points <= box.low)] = 0.0
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            length = CLEARANCE - heights / np.nansum(direction * slopes, axis=1)
        further = broken & np.isfinite(length) & (length > longest)
        steps[further], longest[further] = (direction[further] * length[further, None]), length[further]
    return steps


def _nudged_heights(
    margin: Expression, values: dict[str, Array], nudged: dict[str, Array]
) -> dict[str, Array]:
    """The margin with one name at a time taken from `nudged`."""
    heights: dict[str, Array] = {}
    for start in range(0, len(nudged), SLOPES_AT_ONCE):
        names = list(nudged)[start : start + SLOPES_AT_ONCE]
        turns = np.eye(len(names), dtype=bool)[:, :, None]
        mixed = {
            name: np.where(turn, nudged[name], values[name]) for name, turn in zip(names, turns, strict=True)
        }
        heights.update(zip(names, margin(values | mixed), strict=True))
    return heights
