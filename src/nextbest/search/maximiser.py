"""Screen many points, climb from the best few, polish with discrete moves, and skip what was tried."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.errors import InvalidInput, ModelError, SpaceExhausted
from nextbest.numerics.arrays import Array, Rng, Seed, to_numpy
from nextbest.numerics.counts import checked_count
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.numerics.quasi_newton import descend
from nextbest.numerics.threads import threads_for
from nextbest.search.exclusion import Exclusion
from nextbest.search.moves import jitter, scattered, uphill
from nextbest.search.score import Score
from nextbest.space import Real, Region, Space

# Scoring every point is quicker than searching, up to this many times the screening sample.
LISTING_FACTOR = 8
# Before a space is called exhausted, it is listed if it has at most this many points.
LARGEST_LISTING = 1_000_000
POLISH_ROUNDS = 12
RANDOM_MOVES = 16
# A climb is dropped once this many more steps like its next would not reach the leader.
RACE = 5.0
# What a climb takes for the loss where a score is NaN or -inf.
WORST_LOSS = 1e300


@dataclass(frozen=True)
class Search:
    """The effort spent on maximising: `samples` points are screened, and the best `restarts` climb."""

    restarts: int = 6
    samples: int = 384
    steps: int = 30

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            checked_count(f"Search's {name}", value)

    def scaled(self, share: float) -> "Search":
        """About `share` of this effort."""
        return Search(self.restarts, math.ceil(share * self.samples), math.ceil(share * self.steps))


def best_point(
    score: Score, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion | None = None
) -> Array:
    """The feasible point (P,) with the highest score. `near` (k, P) are good points, best first."""
    pool = _Pool(score, region, rng)
    if (listing := region.listing(LISTING_FACTOR * search.samples)) is not None:
        pool.add(listing)
    else:
        pool.search(search, near)
    point = pool.best(exclusion)
    if point is None and listing is None:
        listing = region.listing(LARGEST_LISTING)
        pool.add(region.sample(20 * search.samples, rng) if listing is None else listing)
        point = pool.best(exclusion)
    if point is None:
        raise SpaceExhausted()
    return point


def maximize(
    score: Score | Callable[[Array], Array], bounds: Any, *, search: Search | None = None, seed: Seed = None
) -> Array:
    """The point (d,) within `bounds` (d, 2) where `score`, which maps (m, d) to (m,), is highest."""
    region, low, width = box(bounds)
    unit = on_unit_box(score if isinstance(score, Score) else Score(score), low, width)
    with threads_for(0):
        point = best_point(
            unit, region, np.random.default_rng(seed), search or Search(), np.empty((0, len(low)))
        )
    return np.array(list(region.space.decode(point).values()))


def box(bounds: Any) -> tuple[Region, Array, Array]:
    """The region of `bounds`, one (low, high) for each input; and the lows and widths."""
    try:
        low, high = to_numpy(bounds).T
        space = Space({f"x{index}": Real(*ends) for index, ends in enumerate(zip(low, high, strict=True))})
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            f"bounds must hold one (low, high) for each input, not {bounds!r}: {error}"
        ) from error
    return space.region(), low, high - low


def on_unit_box(score: Score, low: Array, width: Array) -> Score:
    """`score` as a function of positions between 0 and 1."""

    def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
        assert score.linearise
        values, gradients = score.linearise(low + width * points)
        return values, lambda: gradients() * width

    return Score(
        lambda points: score.values(low + width * points),
        linearise if score.linearise else None,
        score.smooth,
        score.width,
        score.tolerance,
        score.rough and on_unit_box(score.rough, low, width),
    )


class _Pool:
    """Every feasible point scored during one search."""

    def __init__(self, score: Score, region: Region, rng: Rng) -> None:
        self.score, self.region, self.rng = score, region, rng
        self.points: list[Array] = []
        self.values: list[Array] = []

    def add(self, points: Array) -> Array:
        values = self.score(points) if len(points) else np.empty(0)
        self.points.append(points)
        self.values.append(values)
        return values

    def best(self, exclusion: Exclusion | None) -> Array | None:
        values = np.concatenate(self.values)
        if not len(values):
            return None
        if (values <= -WORST_LOSS).all():
            raise ModelError(
                "The acquisition is NaN or -inf at every point. Check the objective and the model."
            )
        ranked = np.concatenate(self.points)[np.argsort(-values, kind="stable")]
        return ranked[0] if exclusion is None else exclusion.first_allowed(ranked)

    def search(self, search: Search, near: Array) -> None:
        points, values, reach = self._screen(search, near)
        region = self.region
        climbs = self.score.smooth and region.relaxed.any()
        if climbs:
            points, values = self._climb(points, values, reach, search.steps)
        if region.discrete.any() or region.constrained or not climbs:
            polished, values = self._polish(points, values, wander=region.constrained or not climbs)
            if climbs and (region.relaxed & ~region.discrete).any() and not np.array_equal(polished, points):
                self._climb(polished, values, reach, search.steps, hold=region.discrete)

    def _screen(self, search: Search, near: Array) -> tuple[Array, Array, Array]:
        """The starts, their scores and the length of their first steps: half from afar, half from nearby."""
        region = self.region
        points = region.sample(search.samples // 2 + 1 if len(near) else search.samples, self.rng)
        far = len(points)
        reach = np.full(far, 0.1)
        if len(near):
            proposals, origins = scattered(near, region, search.samples // 2, self.rng)
            proposals, feasible = region.repair(np.concatenate([proposals, near]))
            moved = np.abs(proposals - np.concatenate([origins, near])).max(axis=1)
            points = np.concatenate([points, proposals[feasible]])
            reach = np.concatenate([reach, np.clip(0.5 * moved[feasible], 1e-4, 0.1)])
        rough = self.score.rough
        values = self.add(points) if rough is None else rough(points)
        nearby = far + np.argsort(-values[far:])[: search.restarts // 2]
        starts = np.concatenate([nearby, np.argsort(-values[:far])[: search.restarts - len(nearby)]])
        if rough is not None:
            values[starts] = self.add(points[starts])
        starts = starts[np.isfinite(values[starts]) | (starts == starts[0])]
        return points[starts], values[starts], reach[starts]

    def _climb(
        self, starts: Array, values: Array, reach: Array, steps: int, hold: Array | bool = False
    ) -> tuple[Array, Array]:
        region = self.region
        moving = region.relaxed & ~np.asarray(hold)

        def loss(points: Array) -> tuple[Array, Array]:
            scores, gradients = self._linearised(points, moving)
            return np.fmin(-scores, WORST_LOSS), -gradients

        low, high = np.where(moving, region.low, starts), np.where(moving, region.high, starts)
        ends = descend(
            loss,
            starts,
            low,
            high,
            reach=reach[:, None],
            tolerance=self.score.tolerance,
            evaluations=steps,
            race=RACE,
        )
        if not region.constrained and not region.discrete.any():
            self.points.append(ends.points)
            self.values.append(-ends.values)
            return ends.points, -ends.values
        return self._best_moves(starts, values, ends.points[:, None, :])

    def _polish(self, points: Array, values: Array, *, wander: bool) -> tuple[Array, Array]:
        """Take the best of a batch of moves from each point, for as long as that gains."""
        region, rng = self.region, self.rng
        earlier = previous = points
        stalled = 0
        for round_ in range(POLISH_ROUNDS):
            moves = [region.neighbours(points, rng)]
            if wander:
                sizes = 0.7**round_ * 10 ** rng.uniform(-2, -0.5, (len(points), RANDOM_MOVES))
                steps = [jitter(region, sizes, rng), uphill((points - earlier) * region.relaxed)]
                if self.score.smooth:
                    gradients = self._linearised(points, region.relaxed)[1] * region.relaxed
                    steps.append(uphill(region.along_equalities(gradients)))
                moves.append(points[:, None, :] + np.concatenate(steps, axis=1))
            earlier, previous, before = previous, points, values
            points, values = self._best_moves(points, values, np.concatenate(moves, axis=1))
            hopeful = values > np.maximum(
                before + self.score.tolerance, before + (values.max() - values) / RACE
            )
            stalled = 0 if hopeful.any() else stalled + 1
            if stalled > 2 * wander:
                break
        return points, values

    def _best_moves(self, points: Array, values: Array, moves: Array) -> tuple[Array, Array]:
        """For each of `points` (r, P), the best of itself and its repaired `moves` (r, k, P)."""
        count, each, dimension = moves.shape
        repaired, feasible = self.region.repair(moves.reshape(-1, dimension), np.repeat(points, each, axis=0))
        scores = np.full(count * each, -np.inf)
        scores[feasible] = self.add(repaired[feasible])
        options = np.concatenate([points[:, None, :], repaired.reshape(moves.shape)], axis=1)
        scores = np.concatenate([values[:, None], scores.reshape(count, each)], axis=1)
        chosen = np.arange(count), scores.argmax(axis=1)
        return options[chosen], scores[chosen]

    def _linearised(self, points: Array, moving: Array) -> tuple[Array, Array]:
        if self.score.linearise:
            values, gradients = self.score.linearise(points)
            slopes = gradients()
            return values, np.where(np.isfinite(slopes), slopes, 0.0)
        inward = np.where(points + FORWARD_STEP > self.region.high, -FORWARD_STEP, FORWARD_STEP)
        return values_and_gradients(self.score, points, inward * moving)
