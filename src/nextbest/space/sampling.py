"""Feasible points, spread evenly.

Proposals come from the box or, with linear constraints, from a walk in their polytope. Other constraints
reject some. Where they reject most, points come from a stock that a longer search finds once.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nextbest.errors import NoFeasiblePoint
from nextbest.numerics.arrays import Array, Rng
from nextbest.space.axes import clip
from nextbest.space.polytope import Frame, Polytope
from nextbest.space.projection import project
from nextbest.space.repair import allowed, descend, settle
from nextbest.space.walk import walk

if TYPE_CHECKING:
    from nextbest.space.region import Region

# What is kept between calls comes from its own generator, so no result depends on earlier calls.
STOCK_SEED = 0
STOCK_SIZE = 512
# A sweep about halves the memory of the start in a simplex; ordered and skewed polytopes are slower.
FIRST_SWEEPS, LATER_SWEEPS = 24, 2
# Below this share of feasible proposals, rejection costs more than moving the stock.
WORTH_REJECTING = 0.2
# The bounded search for a first feasible point: random proposals, Newton steps, and a grid to list.
SEARCH_ROUNDS, SEARCH_BATCH, SEARCH_STEPS, SEARCH_GRID = 16, 2048, 50, 20_000
FIRST_SHUFFLES, LATER_SHUFFLES = 60, 3
# Shuffles try lengths from the whole region down to this share of it, since its thickness is unknown.
SHORTEST_SHUFFLE = 3e-3
CHOICE_CHANGE = 0.2


class Sampler:
    """Draws the points of one region, and keeps what its first draws worked out."""

    def __init__(self, region: "Region") -> None:
        self.region = region
        axes = region.space.coding.axes
        # Each level owns half a step on both sides, so that the ends are as likely as the rest.
        half = axes.step * region.discrete / 2
        below = region.least - half
        self._least = np.where(axes.log, np.maximum(below, region.least / 2), below)
        self._most = region.most + half
        self._low = np.where(region.discrete, axes.points(self._least), region.low)
        self._width = np.where(region.discrete, axes.points(self._most), region.high) - self._low

    def place(self, unit: Array) -> Array:
        """Points of the box, on their steps, for (..., P) points of the unit cube."""
        points: Array = self._low + unit * self._width
        if not self.region.discrete.any():
            return points
        return self.region.points(self.region.space.coding.axes.amounts(points))

    def sample(self, count: int, rng: Rng) -> Array:
        points = self._propose(count, rng)
        if not self.region.constrained or not count:
            return points
        points = points[self.region.holds(points)]
        if WORTH_REJECTING * count <= len(points) < count:
            # A third more than the expected need nearly always suffices.
            more = self._propose(int(4 / 3 * (count - len(points)) * count / len(points)) + 8, rng)
            points = np.vstack([points, more[self.region.holds(more)]])
        if len(points) < count:
            drawn = self._stock[_some_rows(len(self._stock), count - len(points), rng)]
            points = np.vstack([points, self._shuffle(drawn, LATER_SHUFFLES, rng)])
        return points[:count]

    def failure(self) -> NoFeasiblePoint:
        """The error for a region in which nothing is feasible."""
        tried = self._propose(STOCK_SIZE, np.random.default_rng(STOCK_SEED))
        return no_feasible_point(self.region, self.region.amounts(tried))

    def _propose(self, count: int, rng: Rng) -> Array:
        region, polytope = self.region, self.region.space.rules.polytope
        unit = rng.random((count, len(self._low)))
        if polytope is None or not count:
            return self.place(unit)
        axes = region.space.coding.axes
        amounts = axes.amounts(self._low + unit * self._width)
        if polytope.conditional or not polytope.movable.all():
            # The polytope differs from point to point, so no walk can be kept.
            frame, inside = self._enter(polytope, amounts, rng)
            amounts[inside] = polytope.written(amounts[inside], frame.values)
        elif len(self._walkers.values):
            frame = self._walkers.take(_some_rows(len(self._walkers.values), count, rng))
            sweeps = LATER_SWEEPS + (count // STOCK_SIZE).bit_length()
            amounts = polytope.written(amounts, walk(polytope, frame, sweeps, rng))
        amounts = clip(amounts, region.least, region.most)
        for _, columns, at_most, total in region.space.rules.sparsities:
            # Some parts of an even mixture, scaled up, are an even mixture of those parts.
            parts = amounts[:, columns] * allowed(region, columns, at_most, rng.random((count, len(columns))))
            parts *= total / np.maximum(parts.sum(axis=1, keepdims=True), total * np.finfo(float).eps)
            amounts[:, columns] = np.maximum(parts, region.least[columns])
        return settle(region, axes.points(amounts))

    def _enter(self, polytope: Polytope, amounts: Array, rng: Rng) -> tuple[Frame, Array]:
        """Project and walk. Returns the frame of the points that got inside, and (m,) bool for which."""
        active = self.region.space.coding.active(self.region.snap(amounts))
        frame = polytope.frame(amounts, self._least, self._most, active)
        values, inside = project(polytope, frame)
        frame = frame._replace(values=values).take(inside)
        if inside.any():
            frame = frame._replace(values=walk(polytope, frame, FIRST_SWEEPS, rng))
        return frame, inside

    @cached_property
    def _walkers(self) -> Frame:
        space, rng = self.region.space, np.random.default_rng(STOCK_SEED)
        assert space.rules.polytope is not None
        points = self._low + rng.random((STOCK_SIZE, len(self._low))) * self._width
        return self._enter(space.rules.polytope, space.coding.axes.amounts(points), rng)[0]

    @cached_property
    def _stock(self) -> Array:
        """(STOCK_SIZE, P) feasible points of a region that proposals seldom hit."""
        region, rng = self.region, np.random.default_rng(STOCK_SEED)
        found = np.empty((0, len(self._low)))
        for attempt in range(SEARCH_ROUNDS):
            tried = self._propose(SEARCH_BATCH, rng)
            feasible = region.holds(tried)
            found = np.vstack([found, tried[feasible]])
            if len(found) >= STOCK_SIZE:
                return found[:STOCK_SIZE]
            if attempt == 0 and len(found) * SEARCH_ROUNDS < STOCK_SIZE:
                descended, arrived = descend(region, tried[~feasible][:STOCK_SIZE], SEARCH_STEPS)
                if arrived.any():
                    found = np.vstack([found, descended[arrived]])
                    break
                if (listed := region.listing(SEARCH_GRID)) is not None:
                    found = listed
                    break
        if not len(found):
            raise self.failure()
        return self._shuffle(found[_some_rows(len(found), STOCK_SIZE, rng)], FIRST_SHUFFLES, rng)

    def _shuffle(self, points: Array, steps: int, rng: Rng) -> Array:
        """Metropolis steps along differences of points, which keep equalities and follow the shape."""
        region, count = self.region, len(points)
        fresh, categorical = self._propose(max(count, 2), rng), region.space.coding.axes.categorical
        for step in range(steps):
            guides = points if step % 2 else fresh
            first, second = guides[rng.integers(len(guides), size=(2, count))]
            trial = points + SHORTEST_SHUFFLE ** rng.random((count, 1)) * (first - second)
            choices = np.where(rng.random(points.shape) < CHOICE_CHANGE, first, points)
            trial = np.where(categorical, choices, trial)
            inside = (trial >= self._low) & (trial <= self._low + self._width)
            trial = settle(region, np.where(inside, trial, points))
            points = np.where(region.holds(trial)[:, None], trial, points)
        return points


def no_feasible_point(region: "Region", tried: Array) -> NoFeasiblePoint:
    """The error for a search that found only the infeasible (m, P) amounts `tried`."""
    rules = region.space.rules
    broken = rules.broken(tried)
    culprits = broken.all(axis=0) if broken.all(axis=0).any() else broken.any(axis=0)
    named = " and ".join(rules.labels[source] for source in np.flatnonzero(culprits))
    others = "" if culprits.all() else " along with the other constraints"
    context = f", with {dict(region.fixed)} fixed" if region.fixed else ""
    return NoFeasiblePoint(
        f"Found no point within the bounds and on the steps that satisfies {named}{others}{context}. "
        "Loosen the constraints, or widen the bounds."
    )


def _some_rows(available: int, count: int, rng: Rng) -> Array:
    """`count` row numbers in random order, repeated no more than they must be."""
    return np.resize(rng.permutation(available), count)
