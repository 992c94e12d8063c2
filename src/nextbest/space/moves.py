"""Moves within a region: from a point to its discrete neighbours, and to a feasible point nearby."""

from collections.abc import Iterator

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space.axes import clip
from nextbest.space.box import Box
from nextbest.space.expression import Expression
from nextbest.space.polytope import Polytope, project, round_within

# The most neighbours that change a category. Of each kind, a call draws others if there are more.
CHOICE_MOVES = 40
# The most neighbours that move one stepped number.
STEP_MOVES = 32
# The most neighbours that move an amount between two terms of a linear constraint.
TRANSFER_MOVES = 20
# The most neighbours that swap one part of a sparse mixture for another.
SWAP_MOVES = 12
# Jumps are from this share of the range up to half of it.
SHORTEST_JUMP = 0.02
# With fewer levels than this, single steps reach far enough.
LEVELS_WORTH_JUMPING = 4
# The share of transfers whose direction is reversed.
REVERSED = 0.3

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


def neighbours(box: Box, points: Array, rng: Rng) -> Array:
    """(r, k, P) for (r, P) points."""
    axes = box.coding.axes
    amounts = clip(axes.amounts(clip(points, box.low, box.high)), box.least, box.most)
    kinds = (_choices, _steps, _transfers, _swaps) if box.table is None else ()
    moved = [block for kind in kinds for block in kind(box, amounts, rng)]
    amounts = np.concatenate([_copies(amounts, 0), *moved], axis=1)
    if box.wraps.any():
        positions = axes.points(np.where(box.wraps, amounts, axes.latent))
        amounts = np.where(box.wraps, axes.amounts(box.wrapped(positions)), amounts)
    return box.points(amounts)


def _copies(amounts: Array, count: int) -> Array:
    return np.repeat(amounts[:, None, :], count, axis=1)


def _at_most(count: int, available: int, rng: Rng) -> Array:
    return np.arange(available) if available <= count else rng.choice(available, count, replace=False)


def _choices(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """Another choice of one category. A category with few choices is not crowded out by one with many."""
    columns = np.flatnonzero(box.discrete & ~box.relaxed)
    if not len(columns):
        return
    sizes = box.sizes[columns].astype(int)
    shifts = [rng.permutation(size - 1)[:CHOICE_MOVES] + 1 for size in sizes]
    turns = np.concatenate([np.arange(len(each)) + rng.random() for each in shifts])
    chosen = np.argsort(turns)[:CHOICE_MOVES]
    owner = np.repeat(np.arange(len(columns)), list(map(len, shifts)))[chosen]
    moved = _copies(amounts, len(chosen))
    shifted = amounts[:, columns[owner]] + np.concatenate(shifts)[chosen]
    moved[:, np.arange(len(chosen)), columns[owner]] = shifted % sizes[owner]
    yield moved


def _steps(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """One step up or down in one column, and longer jumps on its own scale."""
    axes = box.coding.axes
    stepped = np.flatnonzero(box.discrete & box.relaxed)
    if not len(stepped):
        return
    long = stepped[box.sizes[stepped] >= LEVELS_WORTH_JUMPING]
    columns = np.repeat(np.concatenate([stepped, long]), 2)
    chosen = _at_most(STEP_MOVES, len(columns), rng)
    columns, signs, jumps = columns[chosen], chosen % 2 * 2 - 1, chosen >= 2 * len(stepped)
    shares = 0.5 * (2 * SHORTEST_JUMP) ** rng.random((len(amounts), len(chosen)))
    lengths = signs * jumps * shares * ((box.high - box.low) * axes.span)[columns]
    start = amounts[:, columns]
    landed = np.where(axes.log[columns], start * np.exp(lengths * axes.log[columns]), start + lengths)
    moved = _copies(amounts, len(chosen))
    moved[:, np.arange(len(chosen)), columns] = landed + signs * axes.step[columns]
    yield moved


def _transfers(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """Steps in one column that another makes up for, so that a linear constraint keeps its slack."""
    polytope, step = box.rules.polytope, box.coding.axes.step
    if polytope is None:
        return
    parts = (polytope.matrix != 0) & polytope.movable & box.relaxed[polytope.columns]
    leaders = parts & box.discrete[polytope.columns] & (parts.sum(axis=1, keepdims=True) > 1)
    if not leaders.any():
        return
    rows = rng.choice(np.flatnonzero(leaders.any(axis=1)), TRANSFER_MOVES)
    point, move = np.indices((len(amounts), TRANSFER_MOVES))
    # The donor is above its least amount. So are half of the receivers, as a sparse mixture needs.
    used = (amounts > box.least)[:, None, polytope.columns]
    donor = ((1 + rng.random((*move.shape, parts.shape[1])) + used) * leaders[rows]).argmax(axis=2)
    draws = (1 + rng.random((*move.shape, parts.shape[1])) + used * (move[..., None] % 2)) * parts[rows]
    draws[point, move, donor] = 0
    receiver = draws.argmax(axis=2)
    rate = polytope.matrix[rows, donor] / polytope.matrix[rows, receiver]
    donor, receiver = polytope.columns[donor], polytope.columns[receiver]
    # Half of the transfers are the smallest that both columns can make, and the rest are longer.
    least = np.maximum(step[donor], step[receiver] / np.abs(rate))
    stock = amounts[point, donor] - box.least[donor]
    change = least * np.rint(np.maximum(stock / least, 1) ** (rng.random(move.shape) * (move % 4 < 2)))
    # A donor that is the only stepped column, or that is empty, must be able to go up as well.
    change = np.where((stock < change) | (rng.random(move.shape) < REVERSED), -change, change)
    moved = _copies(amounts, TRANSFER_MOVES)
    moved[point, move, donor] -= change
    moved[point, move, receiver] += change * rate
    yield moved


def _swaps(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """All of one ingredient goes to one that is not in use."""
    sparsities = box.rules.sparsities
    for _, columns, _, _ in (sparsities[index] for index in _at_most(SWAP_MOVES, len(sparsities), rng)):
        if len(columns := columns[box.relaxed[columns]]) < 2:
            continue
        moved = _copies(amounts, max(SWAP_MOVES // len(sparsities), 1))
        order = (moved[:, :, columns] > 0) + rng.random((*moved.shape[:2], len(columns)))
        donor, receiver = columns[order.argmax(axis=2)], columns[order.argmin(axis=2)]
        point, move = np.indices(donor.shape)
        moved[point, move, receiver] += moved[point, move, donor]
        moved[point, move, donor] = 0.0
        yield moved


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
