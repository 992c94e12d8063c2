"""Search for the points of a batch together, under a score of whole batches."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nextbest.numerics.arrays import Array, Rng, in_chunks
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.numerics.quasi_newton import descend
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import FIRST_STEP, LOOKAHEAD_STEPS, WORST_LOSS, Score, Search, best_point
from nextbest.search.moves import around
from nextbest.space import Region
from nextbest.support.errors import InvalidInput, SpaceExhausted

# Batches (m, q, P) → values (m,).
BatchScore = Callable[[Array], Array]

# A gain of this share of the spread among random batches is not worth more search.
TOLERANCE = 1e-4


def beside(score: BatchScore, others: Array) -> BatchScore:
    """`score` with the points `others` (b, P) at the front of every batch."""
    return lambda batches: score(np.concatenate([np.tile(others, (len(batches), 1, 1)), batches], axis=1))


def of_one_more(score: BatchScore, others: Array) -> Score:
    """The score of a batch, as that of the one point which joins the `others` (b, P)."""
    return Score(lambda points: beside(score, others)(points[:, None]), width=64 * (len(others) + 1))


def best_batch(
    score: BatchScore, size: int, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion
) -> Array:
    """Up to `size` new points (size, P). They are optimised jointly, and then each given the others."""
    pool = region.sample(search.samples, rng)
    if len(near):
        pool = np.concatenate([pool, around(region, near[rng.integers(len(near), size=len(pool))], rng)])

    def values(rows: Array) -> Array:
        found = np.asarray(score(rows.reshape(len(rows), size, -1)), dtype=float)
        if found.shape != (len(rows),):
            raise InvalidInput(
                f"A score must give one value for each batch, ({len(rows)},), not {found.shape}."
            )
        return np.asarray(np.fmax(found, -WORST_LOSS))

    starts = pool[rng.integers(len(pool), size=(search.samples, size))].reshape(search.samples, -1)
    screened = in_chunks(values, starts, 64 * size)
    tolerance = TOLERANCE * float(screened.max() - np.median(screened)) + 1e-300
    starts = starts[np.argsort(-screened)[: search.restarts]]
    moving, low, high = (np.tile(each, size) for each in (region.relaxed, region.low, region.high))

    def loss(rows: Array) -> tuple[Array, Array]:
        steps = np.where(rows + FORWARD_STEP > high, -FORWARD_STEP, FORWARD_STEP) * moving
        found, gradients = values_and_gradients(lambda some: in_chunks(values, some, 64 * size), rows, steps)
        return -found, -gradients

    ends = (np.where(moving, end, starts) for end in (low, high))
    optima = descend(
        loss,
        starts,
        *ends,
        reach=FIRST_STEP,
        tolerance=tolerance,
        evaluations=2 * search.steps,
        patience=LOOKAHEAD_STEPS,
    )
    anchors = starts.reshape(-1, len(region.low))
    repaired, feasible = region.repair(optima.points.reshape(anchors.shape), anchors)
    finalists = np.concatenate([np.where(feasible[:, None], repaired, anchors).reshape(starts.shape), starts])
    batch = finalists[values(finalists).argmax()].reshape(size, -1)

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
