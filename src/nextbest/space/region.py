"""The feasible part of a space, with some parameters perhaps held fixed or narrowed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.errors import NoFeasiblePoint
from nextbest.numerics.arrays import Array, Rng
from nextbest.space.axes import ON_STEP, clip
from nextbest.space.candidates import TABLE_ON_STEP, Table
from nextbest.space.chunks import CHUNK_CELLS, by_chunk
from nextbest.space.features import squared_distances
from nextbest.space.lattice import list_points
from nextbest.space.moves import neighbours
from nextbest.space.repair import descend, retreat, settle
from nextbest.space.sampling import Sampler, no_feasible_point

if TYPE_CHECKING:
    from nextbest.space.space import Space

# Newton's steps towards a curved boundary before a repair falls back on its anchor.
REPAIR_STEPS = 7
# A fixed number matches a table's to this relative error, which allows for single precision.
TABLE_MATCH = 1e-7


@dataclass(frozen=True, eq=False)
class Region:
    """Made by `Space.region`. The box is `low` to `high` in points and `least` to `most` in amounts, (P,)."""

    space: "Space" = field(repr=False)
    fixed: Mapping[str, Any]
    low: Array
    high: Array
    least: Array = field(repr=False)
    most: Array = field(repr=False)

    def __post_init__(self) -> None:
        for bound in (self.low, self.high, self.least, self.most):
            bound.flags.writeable = False

    @classmethod
    def of(cls, space: "Space", fixed: Mapping[str, Any]) -> "Region":
        axes = space.coding.axes
        held, amounts = np.array([name in fixed for name in space.names]), space.coding.amounts([fixed])[0]
        least, most = np.where(held, amounts, axes.low), np.where(held, amounts, axes.top)
        return cls(space, fixed, axes.points(least), axes.points(most), least, most)

    @cached_property
    def relaxed(self) -> Array:
        """(P,) bool: the free columns along which a gradient step makes sense."""
        return np.asarray(self._free & ~self.space.coding.axes.categorical & (self.space.table is None))

    @cached_property
    def discrete(self) -> Array:
        """(P,) bool: the free columns that have finitely many values."""
        return np.asarray(self._free & (self.space.coding.axes.stepped | (self.space.table is not None)))

    @cached_property
    def sizes(self) -> Array:
        """(P,) how many values each column of the box has: 1 if it is fixed, inf if it has no step."""
        axes = self.space.coding.axes
        levels = np.where(axes.stepped, np.rint(axes.levels(self.most) - axes.levels(self.least)) + 1, np.inf)
        return np.where(self._free, levels, 1.0)

    @property
    def constrained(self) -> bool:
        """Whether anything but the box and the steps limits the points."""
        return bool(self.space.constraints) or self.space.table is not None

    def within(self, low: Array, high: Array) -> "Region":
        """Narrowed in its numeric columns. A stepped one shrinks to its levels, and keeps at least one."""
        axes = self.space.coding.axes
        narrowed = self._free & ~axes.categorical
        low = np.where(narrowed, clip(low, self.low, self.high), self.low)
        high = np.where(narrowed, clip(high, low, self.high), self.high)
        amounts = axes.amounts(np.stack([low, high]))
        stepped = narrowed & axes.stepped
        if stepped.any():
            start, stop = axes.levels(amounts)
            levels = np.stack([np.ceil(start - ON_STEP), np.floor(stop + ON_STEP)])
            levels = np.where(levels[0] > levels[1], np.rint((start + stop) / 2), levels)
            amounts = np.where(stepped, axes.at(levels), amounts)
        least, most = amounts = clip(amounts, self.least, self.most)
        low, high = np.where(stepped, axes.points(amounts), [low, high])
        return replace(self, low=low, high=high, least=least, most=most)

    def sample(self, count: int, rng: Rng) -> Array:
        """(at most count, P) feasible points, spread evenly. Raises NoFeasiblePoint if it finds none."""
        if (table := self.space.table) is None:
            return self.sampler.sample(count, rng)
        rows: Array = rng.choice(self._rows, min(count, len(self._rows)), replace=False)
        return table.points[rows]

    def repair(self, points: Array, anchors: Array | None = None) -> tuple[Array, Array]:
        """Feasible points near the (m, P) given, and (m,) bool for where that succeeded.

        Where it does not, a point retreats towards its anchor, (m, P), which must be feasible.
        """
        if (table := self.space.table) is not None:
            return self._nearest_rows(table, points), np.ones(len(points), dtype=bool)
        points = settle(self, points)
        feasible = self.holds(points)
        if len(rows := np.flatnonzero(~feasible)):
            descended, feasible[rows] = descend(self, points[rows], REPAIR_STEPS)
            points[rows] = descended
        if anchors is not None and len(rows := np.flatnonzero(~feasible)):
            points[rows] = retreat(self, points[rows], settle(self, anchors[rows]))
            feasible[rows] = self.holds(points[rows])
        return points, feasible

    def neighbours(self, points: Array, rng: Rng) -> Array:
        """(r, k, P) discrete moves from (r, P) points, yet to be repaired. k is at most 104, and may be 0."""
        return neighbours(self, points, rng)

    def listing(self, limit: int) -> Array | None:
        """(N, P) every feasible point of a table, or of a finite region of at most `limit`; else None."""
        table = self.space.table
        key = limit if table is None else 0
        if key not in self._listings:
            if table is None:
                listed = list_points(self, limit)
            else:
                listed = table.points if len(self._rows) == len(table.points) else table.points[self._rows]
            if listed is not None:
                if not len(listed):
                    raise self.sampler.failure()
                listed.flags.writeable = False
            self._listings[key] = listed
        return self._listings[key]

    def decode(self, point: Array) -> dict[str, Any]:
        """As `Space.decode`, but with the exact fixed values, where those parameters are active."""
        params = self.space.coding.rows(self.amounts(np.asarray(point, dtype=float)[None, :]))[0]
        return {name: self.fixed.get(name, value) for name, value in params.items()}

    def contains(self, points: Array) -> Array:
        """(m,) bool: whether (m, P) points, on their steps or not, are in bounds and meet the constraints."""
        coding = self.space.coding
        between = (points >= self.low - ON_STEP) & (points <= self.high + ON_STEP)
        if coding.conditions:  # what an inactive parameter holds means nothing
            between |= ~coding.active(coding.axes.tidy(points))
        inside = np.asarray(between.all(axis=1))
        if self.space.constraints:
            inside[inside] = self.holds(points[inside])
        return inside

    def holds(self, points: Array) -> Array:
        """(m,) bool: whether the constraints hold on the values that (m, P) points decode to."""
        if not self.space.constraints:
            return np.ones(len(points), dtype=bool)
        return self.space.rules.hold(self.amounts(points))

    def amounts(self, points: Array) -> Array:
        """The final amounts of (m, P) points."""
        amounts = self.snap(self.space.coding.axes.amounts(points))
        return amounts if self.space.table is None else self.space.table.exact(points, amounts)

    def points(self, amounts: Array) -> Array:
        """The points of (..., P) amounts, once on their steps and within the box."""
        return clip(self.space.coding.axes.points(self.snap(amounts)), self.low, self.high)

    def snap(self, amounts: Array) -> Array:
        return clip(self.space.coding.axes.snap(amounts), self.least, self.most)

    def along_equalities(self, directions: Array) -> Array:
        """(m, P) directions between points, without the part that would change a linear equality."""
        return np.asarray(directions - directions @ self._normals.T @ self._normals)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self)

    @cached_property
    def _free(self) -> Array:
        return self.low < self.high

    @cached_property
    def _listings(self) -> dict[int, Array | None]:
        return {}

    @cached_property
    def _normals(self) -> Array:
        """Orthonormal rows across the equalities that are planes in positions too."""
        polytope = self.space.rules.polytope
        if polytope is None or polytope.conditional:
            return np.zeros((0, len(self.low)))
        planes = polytope.matrix[polytope.equality & ~polytope.matrix[:, polytope.log].any(axis=1)]
        normals = np.zeros((len(planes), len(self.low)))
        normals[:, polytope.columns] = planes * polytope.movable
        _, sizes, directions = np.linalg.svd(normals * self.space.coding.axes.span * self.relaxed, False)
        return np.asarray(directions[sizes > ON_STEP * sizes.max(initial=0)])

    @cached_property
    def _rows(self) -> Array:
        """The numbers of the table's rows that lie in the region."""
        table, coding = self.space.table, self.space.coding
        assert table is not None
        size = np.maximum(-self.least, self.most)
        margin = np.where(coding.axes.stepped, TABLE_ON_STEP * coding.axes.step, TABLE_MATCH * size)
        low, high = self.least - margin, self.most + margin

        def in_box(amounts: Array) -> Array:
            inside = ((amounts >= low) & (amounts <= high)) | ~coding.active(amounts)
            return np.asarray(inside.all(axis=1))

        rows = np.flatnonzero(by_chunk(in_box, table.amounts))
        if not len(rows):
            raise NoFeasiblePoint(f"No row of candidates has {dict(self.fixed) or 'values in this box'}.")
        if self.space.constraints:
            hold = by_chunk(lambda some: self.space.rules.hold(table.amounts[some]), rows, len(low))
            if not hold.any():
                raise no_feasible_point(self, table.amounts[rows[: CHUNK_CELLS // len(low)]])
            return rows[hold]
        return rows

    def _nearest_rows(self, table: Table, points: Array) -> Array:
        found, features = table.find(points), self.space.features
        strays = np.flatnonzero(~np.isin(found, self._rows))
        targets, least = features(clip(points[strays], self.low, self.high)), np.full(len(strays), np.inf)
        size = max(CHUNK_CELLS // max(targets.shape), 1)
        for start in range(0, len(self._rows) if len(strays) else 0, size):
            rows = self._rows[start : start + size]
            distances = squared_distances(targets, features(table.points[rows]))
            nearer = distances.min(axis=1) < least
            found[strays[nearer]] = rows[distances.argmin(axis=1)[nearer]]
            least = np.minimum(least, distances.min(axis=1))
        return table.points[found]
