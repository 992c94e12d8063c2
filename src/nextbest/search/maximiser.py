"""The one maximiser: a score and a feasible region in, the best new point out.

It screens many points, optimises locally from the best few, refines those with discrete moves, and skips
the points that were tried.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array, Rng, Seed, to_numpy
from nextbest.numerics.quasi_newton import Descent, descend
from nextbest.numerics.threads import threads_for
from nextbest.search.exclusion import Exclusion
from nextbest.search.nearby import jitter, scattered
from nextbest.search.score import Score, on_unit_box, values_and_slopes
from nextbest.space import Real, Region, Space
from nextbest.space.coding import clip
from nextbest.support.errors import InvalidInput, ModelError, SpaceExhausted
from nextbest.support.scalars import checked_count

# Scoring every point is quicker than searching, up to this many times the screening sample.
LISTING_FACTOR = 22
# Before a space is called exhausted, it is listed if it has at most this many points.
LARGEST_LISTING = 1_000_000
# The most rounds of discrete moves after the gradient steps.
POLISH_ROUNDS = 12
# Where gradients are lacking or constraints bind, each round also tries this many random steps.
RANDOM_MOVES = 16
# Random steps may gain nothing by chance, so this many such rounds in a row do not end the search.
STALLED_ROUNDS = 2
# A local optimisation is dropped once this many more steps like its next would not reach the best one.
LOOKAHEAD_STEPS = 1.5
# The same for the rounds of discrete moves.
LOOKAHEAD_ROUNDS = 5.0
# The longest first step of a local optimisation, as a share of each range.
FIRST_STEP = 0.2
# The loss that is used where a score is NaN or -inf.
WORST_LOSS = 1e300
# Scores that differ by less than this share of their size count as equal.
ROUNDING = 1e-12
# So do scores that differ by less than this share of the tolerance.
NEGLIGIBLE = 1e-3
# The lengths that are tried along a direction, in positions.
GRADIENT_STEPS = np.geomspace(1e-3, 1.0, 10)


@dataclass(frozen=True)
class Search:
    """How hard to search for the setting that has the highest score.

    `samples` random points are scored, and the best `restarts` of them are improved for up to `steps` steps.
    A `maximiser(score, bounds, rng)` of your own replaces that search. It returns one or more points within
    `bounds` (P, 2). They are made feasible, and the best new one is taken.
    """

    restarts: int = 6
    samples: int = 144
    steps: int = 30
    maximiser: Callable[[Score, Array, Rng], Any] | None = None

    def __post_init__(self) -> None:
        for name in ("restarts", "samples", "steps"):
            checked_count(f"Search's {name}", getattr(self, name))

    @classmethod
    def of(cls, given: Any) -> "Search":
        """What a user gave as `search=`."""
        if isinstance(given, Search | None):
            return given or cls()
        if isinstance(given, type) or not callable(given):
            raise InvalidInput(
                f"search must be a Search(...) or a function (score, bounds, rng), not {given!r}."
            )
        return cls(maximiser=given)

    def scaled(self, share: float) -> "Search":
        """A search with about `share` of these samples and steps."""
        return replace(self, samples=math.ceil(share * self.samples), steps=math.ceil(share * self.steps))


def best_point(
    score: Score, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion | None = None
) -> Array:
    """The feasible point (P,) with the highest score. `near` (k, P) are good points, best first.

    `rng` decides between points whose scores are equal but for rounding.
    """
    pool = _Pool(score, region, rng)
    listing = None
    if search.maximiser:
        pool.offer(search.maximiser(score, np.column_stack([region.low, region.high]), rng))
    elif (listing := region.listing(max(LISTING_FACTOR * search.samples, region.most_choices))) is None:
        pool.search(search, near)
    elif score.rough and len(listing) > 2 * score.finalists:
        pool.add(listing[np.argsort(-pool.with_ties_broken(score.rough(listing)))[: score.finalists]])
    else:
        pool.add(listing)
    point = pool.best(exclusion)
    if point is None:
        listing = region.listing(LARGEST_LISTING) if listing is None else listing
        pool.add(region.sample(20 * search.samples, rng) if listing is None else listing)
        point = pool.best(exclusion)
    if point is None:
        raise SpaceExhausted()
    return point


def maximize(
    score: Score | Callable[[Array], Array], bounds: Any, *, search: Any = None, seed: Seed = None
) -> Array:
    """The point (d,) within `bounds` (d, 2) where `score`, which maps (m, d) to (m,), is highest."""
    region, low, width = box(bounds)
    unit = on_unit_box(score if isinstance(score, Score) else Score(score), low, width)
    with threads_for(0):
        point = best_point(
            unit, region, np.random.default_rng(seed), Search.of(search), np.empty((0, len(low)))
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


class _Pool:
    """Every feasible point scored during one search."""

    def __init__(self, score: Score, region: Region, rng: Rng) -> None:
        self.score, self.region, self.rng = score, region, rng
        self.points: list[Array] = []
        self.values: list[Array] = []

    def with_ties_broken(self, values: Array) -> Array:
        """Scores plus noise that exceeds their rounding error, which would always favour one choice."""
        relative, absolute = self.rng.random((2, len(values)))
        blurred = values * (1 + ROUNDING * relative) + NEGLIGIBLE * self.score.tolerance * absolute
        return np.asarray(np.maximum(blurred, -WORST_LOSS))

    def add(self, points: Array, values: Array | None = None) -> Array:
        if values is None:
            values = self.score(points) if len(points) else np.empty(0)
        self.points.append(points)
        self.values.append(self.with_ties_broken(values))
        return self.values[-1]

    def offer(self, answer: Any) -> None:
        """Add the feasible points nearest to what a user's maximiser returned."""
        size, points = len(self.region.low), np.atleast_2d(to_numpy(answer))
        if points.shape[1:] != (size,) or not points.size or not np.isfinite(points).all():
            raise InvalidInput(
                f"A maximiser must return finite points, ({size},) or (m, {size}), not {answer!r}."
            )
        repaired, feasible = self.region.repair(points)
        self.add(repaired[feasible])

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
        """Screen for starts, follow their gradients, repair the optima, and polish those with moves."""
        starts, values, reach = self._screen(search, near)
        region, tolerance = self.region, self.score.tolerance
        if not (self.score.smooth and region.relaxed.any()):
            self._polish(starts, values, random_steps=True)
            return
        optima = self._optimise_locally(starts, region.relaxed, reach, search.steps)
        points, repaired_values = self._make_feasible(starts, values, optima)
        relaxed_values = -optima.values
        has_choices = (region.free & ~region.relaxed).any()
        if (
            not (has_choices or region.constrained)
            and relaxed_values.max() <= repaired_values.max() + tolerance
        ):
            return  # rounding has cost next to nothing, so no discrete move can gain
        points, values = self._polish(points, repaired_values, random_steps=region.constrained)
        # Optimising again may win back what rounding cost, or gain as much again as the moves did.
        again = np.maximum(relaxed_values, 2 * values - repaired_values) > values.max() + tolerance
        if again.any() and (moving := region.relaxed & ~region.discrete).any():
            points, values = points[again], values[again]
            self._make_feasible(
                points, values, self._optimise_locally(points, moving, reach[again], search.steps)
            )

    def _screen(self, search: Search, near: Array) -> tuple[Array, Array, Array]:
        """The starts, their scores and the length of their first steps: half from afar, half from nearby."""
        region = self.region
        points = region.sample(search.samples // 2 + 1 if len(near) else search.samples, self.rng)
        far = len(points)
        reach = np.full(far, FIRST_STEP)
        if len(near):
            proposals, origins = scattered(near, region, search.samples // 2, self.rng)
            proposals, feasible = region.repair(np.concatenate([proposals, near]))
            moved = np.abs(proposals - np.concatenate([origins, near])).max(axis=1)
            points = np.concatenate([points, proposals[feasible]])
            reach = np.concatenate([reach, clip(moved[feasible], 1e-3 * FIRST_STEP, FIRST_STEP)])
        rough = self.score.rough
        values = self.add(points) if rough is None else self.with_ties_broken(rough(points))
        nearby = far + np.argsort(-values[far:])[: search.restarts // 2]
        starts = np.concatenate([nearby, np.argsort(-values[:far])[: search.restarts - len(nearby)]])
        if rough is not None:
            values[starts] = self.add(points[starts])
        starts = starts[(values[starts] > -WORST_LOSS) | (starts == starts[0])]
        return points[starts], values[starts], reach[starts]

    def _optimise_locally(self, starts: Array, moving: Array, reach: Array, steps: int) -> Descent:
        """Gradient ascent in the `moving` columns, within the bounds but ignoring steps and constraints."""
        score, region = self.score, self.region

        def evaluate(points: Array) -> tuple[Array, Array]:
            return values_and_slopes(score, region.wrapped(points), moving, region.high)

        bounds = np.where(region.wraps, [[-np.inf], [np.inf]], [region.low, region.high])
        low, high = np.where(moving, bounds[:, None, :], starts)
        return ascend(evaluate, starts, low, high, reach[:, None], score.tolerance, steps)

    def _make_feasible(self, starts: Array, values: Array, optima: Descent) -> tuple[Array, Array]:
        """The feasible points near the `optima`, or the `starts` if those are better, and their scores."""
        points, feasible = self.region.repair(optima.points, starts)
        if feasible.all() and np.abs(points - self.region.wrapped(optima.points)).max() <= ROUNDING:
            return points, self.add(points, -optima.values)
        return self._better(starts, values, points[:, None, :], feasible)

    def _polish(self, points: Array, values: Array, *, random_steps: bool) -> tuple[Array, Array]:
        """Take the best of a batch of moves from each point, for as long as that gains."""
        region, rng = self.region, self.rng
        points, values = points.copy(), values.copy()
        earlier, previous = points.copy(), points.copy()
        rows, stalled = np.arange(len(points)), 0
        for round_ in range(POLISH_ROUNDS):
            starts, before = points[rows], values[rows]
            moves = region.neighbours(starts, rng)
            if random_steps:
                sizes = 0.7**round_ * 10 ** rng.uniform(-2, -0.5, (len(starts), RANDOM_MOVES))
                steps = [jitter(region, sizes, rng), _along((starts - earlier) * region.relaxed)]
                if self.score.smooth:
                    gradients = values_and_slopes(self.score, starts, region.relaxed, region.high)[1]
                    steps.append(_along(region.along_equalities(gradients * region.relaxed)))
                moves = np.concatenate([moves, starts[:, None, :] + np.concatenate(steps, axis=1)], axis=1)
                earlier, previous = previous, starts
            anchors = np.repeat(starts, moves.shape[1], axis=0)
            repaired, feasible = region.repair(moves.reshape(anchors.shape), anchors)
            feasible &= (repaired != anchors).any(axis=1)
            points[rows], values[rows] = self._better(starts, before, repaired.reshape(moves.shape), feasible)
            gains = values[rows] - before
            hopeful = gains > np.maximum(
                self.score.tolerance, (values.max() - values[rows]) / LOOKAHEAD_ROUNDS
            )
            stalled = 0 if hopeful.any() else stalled + 1
            if stalled > (STALLED_ROUNDS if random_steps else 0):
                break
            rows = rows if random_steps else rows[hopeful]
        return points, values

    def _better(self, points: Array, values: Array, moves: Array, feasible: Array) -> tuple[Array, Array]:
        """For each of `points` (r, P), the best of itself and its `feasible` `moves` (r, k, P)."""
        options = np.concatenate([points[:, None, :], moves], axis=1)
        scores = np.full(options.shape[:2], -np.inf)
        feasible = feasible.reshape(moves.shape[:2])
        scores[:, 0], scores[:, 1:][feasible] = values, self.add(moves[feasible])
        chosen = np.arange(len(points)), scores.argmax(axis=1)
        return options[chosen], scores[chosen]


def ascend(
    evaluate: Callable[[Array], tuple[Array, Array]],
    starts: Array,
    low: Array,
    high: Array,
    reach: Array | float,
    tolerance: float,
    steps: int,
) -> Descent:
    """BFGS on the negative of the values that `evaluate` gives with their gradients."""

    def loss(points: Array) -> tuple[Array, Array]:
        values, gradients = evaluate(points)
        return np.fmin(-values, WORST_LOSS), -gradients

    return descend(
        loss, starts, low, high, reach=reach, tolerance=tolerance, evaluations=steps, patience=LOOKAHEAD_STEPS
    )


def _along(directions: Array) -> Array:
    """Steps (r, k, P) of many lengths along each of `directions` (r, P)."""
    unit = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300)
    steps: Array = GRADIENT_STEPS[:, None] * unit[:, None, :]
    return steps
