"""The one maximiser: a score and a feasible region in, the best new point out.

It screens many points, optimises locally from the best few, refines those with discrete moves, and skips
the points that were tried. Under a score of whole batches, it optimises the points of a batch together.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from nextbest.numerics.arrays import CHUNK_ENTRIES, Array, Rng, Seed, in_chunks, to_numpy
from nextbest.support.scalars import checked_count
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.numerics.quasi_newton import Descent, descend
from nextbest.numerics.threads import threads_for
from nextbest.space import Real, Region, Space
from nextbest.space.coding import clip
from nextbest.support.errors import InvalidInput, ModelError, SpaceExhausted

# points (m, d) → values (m,), and a function that gives their gradients (m, d) if they are wanted.
Linearisation = Callable[[Array], tuple[Array, Callable[[], Array]]]
# Batches (m, q, P) → values (m,).
BatchScore = Callable[[Array], Array]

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
# Of a long listing, the rough score picks this many points to get the full score.
SHORTLIST = 256
# Scores that differ by less than this share of their size count as equal.
ROUNDING = 1e-12
# So do scores that differ by less than this share of the tolerance.
NEGLIGIBLE = 1e-3

# Points whose features are this close are the same point. Each numeric range is 1 long.
SAME_POINT = 1e-9
# Points whose features are closer than this are near-duplicates.
MATERIALLY_DIFFERENT = 0.02

# In many dimensions a good move changes few coordinates (Regis and Shoemaker 2013).
COORDINATES_MOVED = 8
# A nearby point is moved by a share of each range that lies between these powers of ten.
NEARBY = (-2.3, -0.6)
# The lengths that are tried along a direction, in positions.
GRADIENT_STEPS = np.geomspace(1e-3, 1.0, 10)

# A gain of this share of the spread among random batches is not worth more search.
BATCH_TOLERANCE = 1e-4
# A score of batches is taken to need this many array entries for each point of a batch.
BATCH_WIDTH = 64


@dataclass(frozen=True)
class Score:
    """Maps points (m, d) to values (m,), each row on its own. Higher is better.

    Without `linearise`, a `smooth` score is differentiated by finite differences, and any other is
    searched without gradients. `width` is the number of array entries that one point needs, and
    `tolerance` a gain too small to search for. A `rough` version, if there is one, screens for starts
    and shortens long listings.
    """

    values: Callable[[Array], Array]
    linearise: Linearisation | None = None
    smooth: bool = True
    width: int = 1
    tolerance: float = 1e-9
    rough: "Score | None" = None

    @classmethod
    def with_gradient(cls, linearise: Linearisation, **options: Any) -> Self:
        """The score that `linearise` defines."""
        return cls(lambda points: linearise(points)[0], linearise, **options)

    def __add__(self, other: "Score") -> "Score":
        """The sum, searched to this score's tolerance. Among logarithms, `other` is a weight."""

        def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
            assert self.linearise
            assert other.linearise
            (first, by_first), (second, by_second) = self.linearise(points), other.linearise(points)
            return first + second, lambda: by_first() + by_second()

        return Score(
            lambda points: self.values(points) + other.values(points),
            linearise if self.linearise and other.linearise else None,
            self.smooth and other.smooth,
            max(self.width, other.width),
            self.tolerance,
            self.rough and self.rough + (other.rough or other),
        )

    def __call__(self, points: Any) -> Array:
        points = to_numpy(points)
        if points.ndim != 2:
            raise InvalidInput(f"A score takes points of shape (m, d), not {points.shape}.")
        values = np.asarray(in_chunks(self.values, points, self.width), dtype=float)
        if values.shape != (len(points),):
            raise InvalidInput(
                f"A score must give one value for each point or batch, ({len(points)},), not {values.shape}."
            )
        comparable: Array = np.fmax(values, -np.inf)  # NaN is worse than anything
        return comparable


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


@dataclass(frozen=True)
class Exclusion:
    """`tried` points (n, P) are never repeated, and a `min_distance` from `pending` ones is kept.

    If no point is that far from them, a nearer one is taken: with `repeat_pending`, even a pending point.
    """

    features: Callable[[Array], Array]
    tried: Array
    pending: Array
    repeat_pending: bool = False
    min_distance: float = MATERIALLY_DIFFERENT

    def first_allowed(self, points: Array) -> Array | None:
        """The first of `points` (m, P) that is allowed, or None."""
        tried, pending = self.features(self.tried), self.features(self.pending)
        fallback, start, size = None, 0, 1
        most = max(CHUNK_ENTRIES // (tried.size + pending.size + 1), 1)
        while len(chunk := points[start : start + size]):  # the first usually is, so chunks start small
            rows = self.features(chunk)
            distance = _distances(rows, pending)
            wanted = distance > self.min_distance
            if fallback is None:
                wanted |= (distance > SAME_POINT) | self.repeat_pending
            wanted[wanted] = _distances(rows[wanted], tried) > SAME_POINT
            if (distant := wanted & (distance > self.min_distance)).any():
                return np.array(chunk[distant.argmax()])
            if wanted.any():
                fallback = chunk[wanted.argmax()]
            start, size = start + size, min(4 * size, most)
        return fallback


def nearest(row: Array, others: Array) -> float:
    """The distance from `row` (D,) to the nearest of `others` (n, D), with every digit."""
    return float(_distances(row[None], others)[0])


def _distances(rows: Array, others: Array) -> Array:
    differences = others - rows[:, None]
    least: Array = np.einsum("mnd,mnd->mn", differences, differences).min(axis=1, initial=np.inf)
    return np.sqrt(least)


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
    elif score.rough and len(listing) > 2 * SHORTLIST:
        pool.add(listing[np.argsort(-pool.with_ties_broken(score.rough(listing)))[:SHORTLIST]])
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


def on_unit_box(score: Score, low: Array, width: Array) -> Score:
    """`score` as a function of positions between 0 and 1."""

    def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
        assert score.linearise
        values, gradients = score.linearise(low + width * points)
        return values, lambda: gradients() * width

    return replace(
        score,
        values=lambda points: score.values(low + width * points),
        linearise=linearise if score.linearise else None,
        rough=score.rough and on_unit_box(score.rough, low, width),
    )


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
            return _linearised(score, region.wrapped(points), moving, region.high)

        bounds = np.where(region.wraps, [[-np.inf], [np.inf]], [region.low, region.high])
        low, high = np.where(moving, bounds[:, None, :], starts)
        return _ascend(evaluate, starts, low, high, reach[:, None], score.tolerance, steps)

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
                steps = [_jitter(region, sizes, rng), _along((starts - earlier) * region.relaxed)]
                if self.score.smooth:
                    gradients = _linearised(self.score, starts, region.relaxed, region.high)[1]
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


def _linearised(score: Score, points: Array, moving: Array, high: Array) -> tuple[Array, Array]:
    """Values and gradients. Finite differences are taken in the `moving` columns, and stay below `high`."""
    if score.linearise:
        values, gradients = score.linearise(points)
        slopes = gradients()
        return values, np.where(np.isfinite(slopes), slopes, 0.0)
    inward = np.where(points + FORWARD_STEP > high, -FORWARD_STEP, FORWARD_STEP)
    return values_and_gradients(score, points, inward * moving)


def _ascend(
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


def scattered(near: Array, region: Region, count: int, rng: Rng) -> tuple[Array, Array]:
    """`count` points around `near` (k, P), best first, at every scale; and the point that each came from."""
    origins = near[(len(near) * rng.random(count) ** 3).astype(int)]
    steps = _jitter(region, 10 ** rng.uniform(-3.5, -0.4, count), rng)
    # Differences between good points follow the valley that they lie in, however narrow.
    along = rng.standard_normal((count // 2, len(near))) @ ((near - near[0]) * region.relaxed)
    steps[: count // 2] = 0.1 * steps[: count // 2] + along * 10 ** rng.uniform(-1.5, 0, (count // 2, 1))
    return origins + steps, origins


def around(region: Region, points: Array, rng: Rng) -> Array:
    """A feasible point near each of `points` (m, P), where one is found."""
    moved, feasible = region.repair(points + _jitter(region, 10 ** rng.uniform(*NEARBY, len(points)), rng))
    return np.asarray(moved[feasible])


def around_in_box(low: Array, high: Array, points: Array, rng: Rng) -> Array:
    """The same within a box, whose sides may have no length."""
    steps = 10 ** rng.uniform(*NEARBY, (len(points), 1)) * rng.standard_normal(points.shape)
    return np.asarray(np.clip(points + steps * (high - low), low, high))


def _jitter(region: Region, sizes: Array, rng: Rng) -> Array:
    """Random steps (*sizes.shape, P) along the relaxed columns, as shares `sizes` of the region's width."""
    shape = (*sizes.shape, len(region.low))
    steps: Array = (
        rng.standard_normal(shape) * sizes[..., None] * ((region.high - region.low) * region.relaxed)
    )
    if (relaxed := region.relaxed.sum()) > COORDINATES_MOVED:
        steps *= rng.random(shape) < COORDINATES_MOVED / relaxed
    return steps


def _along(directions: Array) -> Array:
    """Steps (r, k, P) of many lengths along each of `directions` (r, P)."""
    unit = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300)
    steps: Array = GRADIENT_STEPS[:, None] * unit[:, None, :]
    return steps


def beside(score: BatchScore, others: Array) -> BatchScore:
    """`score` with the points `others` (b, P) at the front of every batch."""
    return lambda batches: score(np.concatenate([np.tile(others, (len(batches), 1, 1)), batches], axis=1))


def of_one_more(score: BatchScore, others: Array) -> Score:
    """The score of a batch, as that of the one point which joins the `others` (b, P)."""
    return Score(lambda points: beside(score, others)(points[:, None]), width=BATCH_WIDTH * (len(others) + 1))


def best_batch(
    score: BatchScore, size: int, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion
) -> Array:
    """Up to `size` new points (size, P). They are optimised jointly, and then each given the others."""
    pool = region.sample(search.samples, rng)
    if len(near):
        pool = np.concatenate([pool, around(region, near[rng.integers(len(near), size=len(pool))], rng)])

    # A batch is searched as one long point, (size * P,).
    joint = Score(
        lambda rows: np.fmax(score(rows.reshape(len(rows), size, -1)), -WORST_LOSS), width=BATCH_WIDTH * size
    )
    starts = pool[rng.integers(len(pool), size=(search.samples, size))].reshape(search.samples, -1)
    screened = joint(starts)
    tolerance = BATCH_TOLERANCE * float(screened.max() - np.median(screened)) + 1e-300
    starts = starts[np.argsort(-screened)[: search.restarts]]
    moving = np.tile(region.relaxed, size)
    low, high = (np.where(moving, np.tile(bound, size), starts) for bound in (region.low, region.high))
    evaluate = partial(_linearised, joint, moving=moving, high=np.tile(region.high, size))
    optima = _ascend(evaluate, starts, low, high, FIRST_STEP, tolerance, 2 * search.steps)
    anchors = starts.reshape(-1, len(region.low))
    repaired, feasible = region.repair(optima.points.reshape(anchors.shape), anchors)
    finalists = np.concatenate([np.where(feasible[:, None], repaired, anchors).reshape(starts.shape), starts])
    batch = finalists[joint(finalists).argmax()].reshape(size, -1)

    for _ in range(size):  # the first point is reconsidered and goes to the back, so each has its turn
        point, others = batch[:1], batch[1:]
        rule = replace(exclusion, pending=np.concatenate([exclusion.pending, others]))
        single = replace(of_one_more(score, others), tolerance=tolerance)
        try:
            replacement = best_point(single, region, rng, search.scaled(0.25), point, rule)[None]
        except SpaceExhausted:
            if not len(others) and rule.first_allowed(point) is None:
                raise
            replacement = point[:0]
        options = np.concatenate([point[:0] if rule.first_allowed(point) is None else point, replacement])
        batch = np.concatenate([others, options[[single(options).argmax()]] if len(options) else options])
    return np.asarray(batch)
