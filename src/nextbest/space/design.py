"""Initial designs: where to look before there is a model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import count as counting
from itertools import islice
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array, Rng, Seed, in_chunks
from nextbest.space.features import squared_distances
from nextbest.space.parameters import Parameter
from nextbest.space.space import Region, Space
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import checked_count, shown, whole

KINDS = ("spread", "sobol", "halton", "lhs", "random")
# The most points in a design.
MAX_SIZE = 10_000

# Two points count as the same if the squared distance between their features is below this.
SAME = 1e-12
# "spread" is the best of up to this many Latin hypercubes.
HYPERCUBES = 24
# Fewer are tried if comparing them would take more operations than this.
HYPERCUBE_WORK = 400_000
# A plan is kept if points from elsewhere, such as a guess or a control, are at most this share of it.
STRAY_SHARE = 0.1
# Gaps are filled from a pool of this many samples.
POOL_SIZE = 256
# The pool is drawn afresh after this many points.
POINTS_PER_POOL = 32
# When a pool has no new point, a finite region is listed if it has up to this many untried points.
LISTING_ROOM = 20_000
# How far along a sequence to look for a point that is new.
LOOK_AHEAD = 32
# Random noise of this relative size decides between equal gaps, so that rounding error does not.
TIE_BREAK = 1e-6
# Where there are categories, columns with at most this many values are kept balanced. Gaps are then mostly
# between choices, and filling them would take the middle level and the most typical choice every time.
FEW_LEVELS = 50
# A plan for several factors goes on past its size in stages, each of which ends as evenly as it can.
PLATES = (12, 24, 48, 96, 192, 384)
# Without a plan, the best balanced point is looked for in a pool of this size.
BALANCING_POOL = 2048
# That larger pool is used only with at most this many features, to bound its cost.
FEW_FEATURES = 500

# Balancing tries this many swaps for each level to be placed.
SWAPS = 8
# The swaps may compute at most this many array entries in all.
SWAP_WORK = 20_000_000


@dataclass(frozen=True)
class Design:
    """The size and kind of a first design. Without a size, a study takes five points.

    "spread" is a Latin hypercube chosen to keep its points apart, and "lhs" a plain one. Both turn to filling
    gaps beyond their size, or when many other points have been tried. With a category and other factors,
    "spread" balances their pairs of levels, also beyond its size. "sobol" and "halton" are scrambled.
    With constraints or candidates, every kind but "random" fills gaps.
    """

    size: int | None = None
    kind: str = "spread"

    def __post_init__(self) -> None:
        if self.size is not None:
            what = "The size of a design"
            object.__setattr__(self, "size", checked_count(what, whole(self.size, what), 0, MAX_SIZE))
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            raise InvalidInput(
                f"{shown(self.kind)} is not a kind of design. {did_you_mean(self.kind, KINDS)}"
            )

    def settings(self, space: Space | Mapping[str, Parameter], *, seed: Seed = None) -> list[dict[str, Any]]:
        """`size` distinct feasible settings of `space`, with no study; fewer only if it has no more."""
        if self.size is None:
            raise InvalidInput("Without a study, a design needs its size, as in Design(20).settings(space).")
        region = (space if isinstance(space, Space) else Space(space)).region()
        number = int(np.random.default_rng(seed).integers(2**48))
        points = self.points(region, max(self.size, 1), np.empty(0), self.size, number)
        return [region.decode(point) for point in points]

    def points(self, region: Region, size: int, taken: Array, count: int, seed: int) -> Array:
        """The next `count` points after the (t, P) `taken`; fewer only if the region has no more.

        Each depends only on the points before it, so asking one by one gives the same as asking at once.
        """
        tried = _Tried(region, taken)
        points = list(islice(self._continue(tried, size, count, seed), count))
        return np.array(points).reshape(len(points), region.space.dimension)

    def _continue(self, tried: "_Tried", size: int, count: int, seed: int) -> Iterator[Array]:
        region = tried.region
        if region.constrained or self.kind == "random":
            return _from_pools(tried, seed, evenly=self.kind != "random")
        if self.kind in ("sobol", "halton"):
            sequence = _sequence(region, self.kind, len(tried) + count + LOOK_AHEAD, seed)
            return _from_sequence(tried, sequence, seed)
        if self.kind == "spread" and _factors(region).sum() > 1 and size <= PLATES[-1]:
            return _from_stages(tried, size, seed)
        if len(tried) >= size:
            return _from_pools(tried, seed)
        plan = _spread_hypercube if self.kind == "spread" else _plain_hypercube
        return _from_plan(tried, plan(region, size, np.random.default_rng(seed)), seed)


class _Tried:
    """The points so far, as the model sees them, so that inactive values make no difference."""

    def __init__(self, region: Region, points: Array) -> None:
        self.region = region
        self._corner = region.space.features(region.low[None, :])
        self._points = np.reshape(points, (-1, region.space.dimension))
        self._features = self.seen(self._points)

    def __len__(self) -> int:
        return len(self._features)

    def seen(self, points: Array) -> Array:
        """Features, measured from the region so that a context far outside the bounds costs no precision."""
        return np.asarray(self.region.space.features(points) - self._corner)

    def add(self, point: Array) -> Array:
        self._points = np.vstack([self._points, point])
        self._features = np.vstack([self._features, self.seen(point[None, :])])
        return point

    def gaps(self, points: Array) -> Array:
        """(m,) the squared distance to the nearest point so far."""
        return _nearest(self.seen(points), self._features)

    def repeats(self, points: Array) -> Array:
        """(m,) how much the points so far have used each point's levels, and its pairs of levels."""
        factors = _factors(self.region)
        earlier, sizes = self._points[-PLATES[-1] :, factors], self.region.sizes[factors]
        return np.asarray(np.square(overlaps(points[:, factors], earlier, sizes)).sum(axis=1))

    def left_of(self, plan: Array) -> Array:
        """The rows of `plan` still to try. A point from elsewhere takes the place of the nearest row.

        None are left if there are many such points, since the plan would then be uneven.
        """
        features = self.seen(plan)
        strays = self._features[_nearest(self._features, features) > SAME]
        if len(strays) > STRAY_SHARE * len(plan):
            return plan[:0]
        left = self.gaps(plan) > SAME
        left[squared_distances(strays, features).argmin(axis=1)] = False
        return np.asarray(plan[left])


def _factors(region: Region) -> Array:
    """(P,) bool: the columns whose levels are kept balanced."""
    has_choices = (region.discrete & region.coding.axes.categorical).any()
    return np.asarray(region.discrete & (region.sizes <= FEW_LEVELS) & has_choices)


def _nearest(rows: Array, others: Array) -> Array:
    def least(some: Array) -> Array:
        return np.asarray(squared_distances(some, others).min(axis=1, initial=np.inf))

    return in_chunks(least, rows, len(others))


def _plain_hypercube(region: Region, size: int, rng: Rng) -> Array:
    shape = (size, region.space.dimension)
    return region.sampler.place((rng.random(shape).argsort(axis=0) + rng.random(shape)) / size)


def _spread_hypercube(region: Region, size: int, rng: Rng) -> Array:
    """Columns are evenly spaced, which balances choices, and keep a quarter of a cell from the bounds.

    The first point has every number in its middle cell, since ranges are usually set about a good guess.
    """
    space = region.space
    tries = int(np.clip(HYPERCUBE_WORK // (size**2 * len(space.features.groups)), 1, HYPERCUBES))
    cells = rng.random((tries, size, space.dimension)).argsort(axis=1)
    cells = (cells - cells[:, :1] + size // 2) % size
    unit = (cells + rng.uniform(0.25, 0.75, (tries, 1, space.dimension))) / size
    # Choices have no order, so none is an end to keep away from.
    plans = region.sampler.place((unit + rng.random(space.dimension) * space.coding.axes.categorical) % 1)
    if tries == 1:
        return np.asarray(plans[0])
    features = space.features(plans)
    closeness = 1 / (squared_distances(features, features) + np.eye(size) + SAME**0.5) * (1 - np.eye(size))
    # Morris and Mitchell's criterion: the closest pairs dominate.
    return np.asarray(plans[np.square(np.square(closeness)).sum(axis=(1, 2)).argmin()])


@lru_cache(maxsize=2 * len(PLATES))  # a study asks for the points of a plan one at a time
def _balanced_plan(region: Region, stages: tuple[int, ...], seed: int) -> Array:
    """As many points as the last of `stages`, beginning with the plan for the stages before it."""
    axes, rng = region.coding.axes, np.random.default_rng([seed, len(stages), 2])
    before = _balanced_plan(region, stages[:-1], seed) if len(stages) > 1 else np.empty((0, len(region.low)))
    kept, sizes = len(before), region.sizes
    amounts = region.amounts(np.vstack([before, _spread_hypercube(region, stages[-1] - kept, rng)]))
    # Ordered levels that outnumber the points, or are on a log scale, stay where the hypercube has them.
    factors = _factors(region) & (axes.categorical | (sizes <= stages[-1]) & ~axes.log)
    levels = np.rint((amounts - region.least) / np.where(factors, axes.step, np.inf)).astype(int)
    for column in np.flatnonzero(factors):
        levels[kept:, column] = least_used(levels[:kept, column], int(sizes[column]), len(levels) - kept, rng)
    plan = region.points(np.where(factors, region.least + levels * axes.step, amounts))
    # The hypercube knows nothing of earlier stages, so other columns are then fitted in, as low or high.
    for columns, loose in ((factors, factors), (region.free, region.free & ~factors & (kept > 0))):
        if loose.any():
            levels = np.where(factors, plan, plan > np.median(plan, axis=0))[:, columns]
            sources = balanced(
                levels, np.where(factors, sizes, 2)[columns], kept, np.flatnonzero(loose[columns]), rng
            )
            plan[:, columns] = np.take_along_axis(plan[:, columns], sources, axis=0)
    return plan


def _sequence(region: Region, kind: str, length: int, seed: int) -> Array:
    from scipy.stats import qmc

    engine = (qmc.Sobol if kind == "sobol" else qmc.Halton)(region.space.dimension, seed=seed)
    # Sobol points come in powers of two.
    return region.sampler.place(engine.random(1 << length.bit_length()))


def _from_plan(tried: _Tried, plan: Array, seed: int) -> Iterator[Array]:
    for point in tried.left_of(plan):
        if tried.gaps(point[None, :])[0] > SAME:
            yield tried.add(point)
    yield from _from_pools(tried, seed)


def _from_stages(tried: _Tried, size: int, seed: int) -> Iterator[Array]:
    room = math.prod(tried.region.sizes.tolist())
    stages = sorted({int(min(each, room)) for each in (size, *PLATES) if each >= size})
    for index, end in enumerate(stages):
        if len(tried) < end:
            plan = _balanced_plan(tried.region, tuple(stages[: index + 1]), seed)
            yield from islice(_from_plan(tried, plan, seed), end - len(tried))
    yield from _from_pools(tried, seed)


def _from_sequence(tried: _Tried, sequence: Array, seed: int) -> Iterator[Array]:
    while True:
        ahead = sequence[len(tried) : len(tried) + LOOK_AHEAD]
        if len(new := ahead[tried.gaps(ahead) > SAME]):
            yield tried.add(new[0])
        elif (point := next(_from_pools(tried, seed), None)) is not None:
            yield point
        else:
            return


def _from_pools(tried: _Tried, seed: int, *, evenly: bool = True) -> Iterator[Array]:
    """Points from samples of the region: each the one that brings most of the sample nearer to a point.

    Unlike the point furthest from the rest, that is seldom in a corner.
    """
    region = tried.region
    factors = _factors(region).sum() if evenly else 0
    larger = factors > 1 and len(region.space.features.groups) <= FEW_FEATURES
    for epoch in counting(len(tried) // POINTS_PER_POOL):
        rng = np.random.default_rng([seed, epoch])
        pool = region.sample(BALANCING_POOL if larger else POOL_SIZE, rng)
        features, tilt = tried.seen(pool), 1 + TIE_BREAK * rng.random(len(pool))
        gaps = tried.gaps(pool)
        while len(tried) // POINTS_PER_POOL == epoch:
            if not len(new := np.flatnonzero(gaps > SAME)):
                if (point := _last_untried(tried, seed)) is None:
                    return
                yield tried.add(point)
                continue
            if factors:
                repeats = tried.repeats(pool[new])
                # Of the best balanced points, gaps decide only if some column has many values.
                kept = 1 if (region.sizes <= FEW_LEVELS).all() else POOL_SIZE
                new = new[repeats == repeats.min()][:kept]
            best = new[0]
            if evenly and len(tried):
                nearer = gaps[:POOL_SIZE] - squared_distances(features[new], features[:POOL_SIZE])
                best = new[(np.maximum(nearer, 0).sum(axis=1) * tilt[new]).argmax()]
            gaps = np.minimum(gaps, squared_distances(features[best, None], features)[0])
            yield tried.add(pool[best])


def _last_untried(tried: _Tried, seed: int) -> Array | None:
    """A new point of a region that is nearly used up, if there is one."""
    rng = np.random.default_rng([seed, len(tried), 1])
    listed = tried.region.listing(LISTING_ROOM * (1 + len(tried) // LISTING_ROOM))
    if listed is None:
        points = tried.region.sample(8 * POOL_SIZE, rng)
    else:
        # One more than has been tried is sure to hold a new one.
        points = listed[rng.choice(len(listed), min(len(listed), len(tried) + 1), replace=False)]
    new = points[tried.gaps(points) > SAME]
    return new[0] if len(new) else None


def overlaps(first: Array, second: Array, sizes: Array) -> Array:
    """(m, n) for runs (m, factors) and (n, factors): the sum of the `sizes` of the factors that agree."""
    total = np.zeros((len(first), len(second)))
    for ours, theirs, size in zip(first.T, second.T, sizes, strict=True):
        total += size * (ours[:, None] == theirs)
    return total


def least_used(used: Array, size: int, count: int, rng: Rng) -> Array:
    """`count` more levels of one factor, in random order, that even out those `used`."""
    turns = np.bincount(used, minlength=size) + rng.random(size) + np.arange(count)[:, None]
    return rng.permutation(np.argsort(turns, axis=None)[:count] % size)


def balanced(levels: Array, sizes: Array, kept: int, loose: Array, rng: Rng) -> Array:
    """(runs, factors) the row that each level should come from. The first `kept` runs stay as they are.

    Levels are swapped within each factor that `loose` lists. The new runs are then put in an order that is
    even wherever it is cut short.

    The aim is that every two factors meet at all pairs of their levels about equally often. So it minimises
    the sum of the squared `overlaps`, which is least for an orthogonal array (Xu's J2, 2002).
    """
    levels = np.column_stack([np.unique(column, return_inverse=True)[1] for column in levels.T])
    sources = np.indices(levels.shape)[0]
    overlap, new = overlaps(levels, levels, sizes), len(levels) - kept
    for step in range(min(SWAPS * new * len(loose), SWAP_WORK // overlap.size)):
        size, column = sizes[factor := loose[step % len(loose)]], levels[:, factor]
        same = column[:, None] == column
        overlap -= size * same
        # What agreeing in this factor costs two runs: more if that would make them the same run.
        costs = (overlap + sizes.sum() * (overlap == sizes.sum() - size))[kept:]
        np.fill_diagonal(costs[:, kept:], 0)
        taking = (costs @ (column[:, None] == np.arange(size)))[:, column[kept:]]
        changes = taking - taking.diagonal()[:, None] - costs[:, kept:]
        changes = np.where(same[kept:, kept:], np.inf, changes + changes.T)
        # Costs are whole numbers. Swaps that change nothing are taken too, since they lead off a plateau.
        best = (changes + rng.random(changes.shape)).argmin()
        if changes.flat[best] <= 0:
            pair = kept + np.array(divmod(best, new))
            column[pair], sources[pair, factor] = column[pair[::-1]], sources[pair[::-1], factor]
        overlap += size * (column[:, None] == column)
    return np.asarray(sources[_in_turn(np.square(overlap), kept)])


def _in_turn(costs: Array, kept: int) -> list[int]:
    """After the first `kept` runs, each is the one that costs least beside those before it."""
    order, totals = list(range(kept)), costs[:kept].sum(axis=0)
    while len(order) < len(costs):
        totals[order] = np.inf
        order.append(int(totals.argmin()))
        totals += costs[order[-1]]
    return order
