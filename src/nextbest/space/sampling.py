"""Feasible points: a sample that is spread evenly, or a list of them all.

Proposals come from the box or, with linear constraints, from a walk in their polytope. Other constraints
reject some. Where they reject most, points come from a stock that a longer search finds once.
"""

import math
from functools import cached_property

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space.box import Box, nonzero_parts, project_linear, project_nonlinear
from nextbest.space.coding import clip
from nextbest.space.polytope import Polytope, Variables, project, walk
from nextbest.support.errors import NoFeasiblePoint

# The points kept between calls come from their own generator, so no result depends on earlier calls.
STOCK_SEED = 0
# The number of feasible points that are kept, as starts for later draws.
STOCK_SIZE = 512
# Burn-in of the walk in a polytope. In a simplex, a sweep about halves the correlation with the start;
# ordered and skewed polytopes mix more slowly.
FIRST_SWEEPS = 24
# Sweeps from the kept points, which are evenly spread already.
LATER_SWEEPS = 2
# Below this share of feasible proposals, rejection costs more than moving the stock.
WORTH_REJECTING = 0.2
# The search for a first feasible point gives up after this many batches of random proposals.
SEARCH_ROUNDS = 16
# The number of proposals in such a batch.
SEARCH_BATCH = 2048
# If the first batch finds few, its points take up to this many Newton steps towards feasibility.
SEARCH_STEPS = 50
# If those fail too, a finite region of up to this many points is listed.
SEARCH_GRID = 20_000
# Metropolis steps that spread the first feasible points through the region.
FIRST_SHUFFLES = 60
# Metropolis steps that move a draw away from the kept point that it starts at.
LATER_SHUFFLES = 3
# The steps have lengths from the whole region down to this share of it, since its thickness is unknown.
SHORTEST_SHUFFLE = 3e-3
# The chance that a step draws a category's choice anew.
CHOICE_CHANGE = 0.2

# Constraints may leave few of many points, so a listing looks through this many times its limit.
LOOK_BEYOND = 10
# The most numbers to hold while looking.
MAX_CELLS = 20_000_000
# Pruning errs by this many steps on the side of keeping a level; the final test is exact.
LENIENCE = 1e-6


class Sampler:
    """Draws the points of one region, and keeps what its first draws worked out."""

    def __init__(self, box: Box) -> None:
        self.box = box
        axes = box.coding.axes
        # Each level owns half a step on both sides, so that the ends are as likely as the rest.
        half = axes.step * box.discrete / 2
        below = box.least - half
        self._least = np.where(axes.log, np.maximum(below, box.least / 2), below)
        self._most = box.most + half
        self._low = np.where(box.discrete, axes.points(self._least), box.low)
        self._width = np.where(box.discrete, axes.points(self._most), box.high) - self._low

    def place(self, unit: Array) -> Array:
        """Points of the box, on their steps, for (..., P) points of the unit cube."""
        points: Array = self._low + unit * self._width
        axes = self.box.coding.axes
        if not (self.box.discrete.any() or axes.has_gaps):
            return points
        amounts = axes.amounts(points)
        return self.box.points(np.where(amounts < axes.floor, 0.0, amounts))  # 0 owns all of its gap

    def sample(self, count: int, rng: Rng) -> Array:
        points = self._propose(count, rng)
        if not self.box.constrained or not count:
            return points
        points = points[self.box.holds(points)]
        if WORTH_REJECTING * count <= len(points) < count:
            # A third more than the expected need nearly always suffices.
            more = self._propose(int(4 / 3 * (count - len(points)) * count / len(points)) + 8, rng)
            points = np.vstack([points, more[self.box.holds(more)]])
        if len(points) < count:
            drawn = self._stock[_some_rows(len(self._stock), count - len(points), rng)]
            points = np.vstack([points, self._shuffle(drawn, LATER_SHUFFLES, rng)])
        return points[:count]

    def failure(self) -> NoFeasiblePoint:
        """The error for a region in which nothing is feasible."""
        tried = self._propose(STOCK_SIZE, np.random.default_rng(STOCK_SEED))
        return self.box.no_feasible_point(self.box.amounts(tried))

    def _propose(self, count: int, rng: Rng) -> Array:
        box, polytope = self.box, self.box.rules.polytope
        unit = rng.random((count, len(self._low)))
        if polytope is None or not count:
            return self.place(unit)
        axes = box.coding.axes
        amounts = axes.amounts(self._low + unit * self._width)
        if polytope.conditional or not polytope.movable.all():
            # The polytope differs from point to point, so no walk can be kept.
            variables, inside = self._enter(polytope, amounts, rng)
            amounts[inside] = polytope.written(amounts[inside], variables.values)
        elif len(self._walkers.values):
            variables = self._walkers.take(_some_rows(len(self._walkers.values), count, rng))
            sweeps = LATER_SWEEPS + (count // STOCK_SIZE).bit_length()
            amounts = polytope.written(amounts, walk(polytope, variables, sweeps, rng))
        amounts = clip(amounts, box.least, box.most)
        for _, columns, at_most, total in box.rules.sparsities:
            # Some parts of an even mixture, scaled up, are an even mixture of those parts.
            parts = amounts[:, columns] * nonzero_parts(
                box, columns, at_most, rng.random((count, len(columns)))
            )
            parts *= total / np.maximum(parts.sum(axis=1, keepdims=True), total * np.finfo(float).eps)
            amounts[:, columns] = np.maximum(parts, box.least[columns])
        return project_linear(box, axes.points(amounts))

    def _enter(self, polytope: Polytope, amounts: Array, rng: Rng) -> tuple[Variables, Array]:
        """Project and walk. Returns the variables of the points that got inside, and (m,) bool for which."""
        active = self.box.coding.active(self.box.snap(amounts))
        variables = polytope.variables(amounts, self._least, self._most, active)
        values, inside = project(polytope, variables)
        variables = variables._replace(values=values).take(inside)
        if inside.any():
            variables = variables._replace(values=walk(polytope, variables, FIRST_SWEEPS, rng))
        return variables, inside

    @cached_property
    def _walkers(self) -> Variables:
        box, rng = self.box, np.random.default_rng(STOCK_SEED)
        assert box.rules.polytope is not None
        points = self._low + rng.random((STOCK_SIZE, len(self._low))) * self._width
        return self._enter(box.rules.polytope, box.coding.axes.amounts(points), rng)[0]

    @cached_property
    def _stock(self) -> Array:
        """(STOCK_SIZE, P) feasible points of a region that proposals seldom hit."""
        box, rng = self.box, np.random.default_rng(STOCK_SEED)
        found = np.empty((0, len(self._low)))
        for attempt in range(SEARCH_ROUNDS):
            tried = self._propose(SEARCH_BATCH, rng)
            feasible = box.holds(tried)
            found = np.vstack([found, tried[feasible]])
            if len(found) >= STOCK_SIZE:
                return found[:STOCK_SIZE]
            if attempt == 0 and len(found) * SEARCH_ROUNDS < STOCK_SIZE:
                descended, arrived = project_nonlinear(box, tried[~feasible][:STOCK_SIZE], SEARCH_STEPS)
                if arrived.any():
                    found = np.vstack([found, descended[arrived]])
                    break
                if (listed := list_points(box, SEARCH_GRID)) is not None:
                    found = listed
                    break
        if not len(found):
            raise self.failure()
        return self._shuffle(found[_some_rows(len(found), STOCK_SIZE, rng)], FIRST_SHUFFLES, rng)

    def _shuffle(self, points: Array, steps: int, rng: Rng) -> Array:
        """Metropolis steps along differences of points, which keep equalities and follow the shape."""
        box, count = self.box, len(points)
        fresh, categorical = self._propose(max(count, 2), rng), box.coding.axes.categorical
        for step in range(steps):
            guides = points if step % 2 else fresh
            first, second = guides[rng.integers(len(guides), size=(2, count))]
            trial = points + SHORTEST_SHUFFLE ** rng.random((count, 1)) * (first - second)
            choices = np.where(rng.random(points.shape) < CHOICE_CHANGE, first, points)
            trial = np.where(categorical, choices, trial)
            inside = (trial >= self._low) & (trial <= self._low + self._width)
            trial = project_linear(box, np.where(inside, trial, points))
            points = np.where(box.holds(trial)[:, None], trial, points)
        return points


def _some_rows(available: int, count: int, rng: Rng) -> Array:
    """`count` row numbers in random order, repeated no more than they must be."""
    return np.resize(rng.permutation(available), count)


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
