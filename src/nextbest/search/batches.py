"""Optimising the points of a batch together."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import FIRST_STEP, WORST_LOSS, Search, ascend, best_point
from nextbest.search.nearby import around
from nextbest.search.score import Score, values_and_slopes
from nextbest.space import Region
from nextbest.support.errors import SpaceExhausted

# Batches (m, q, P) → values (m,).
BatchScore = Callable[[Array], Array]
# From the other points of a batch (b, P) to the score of one more.
Given = Callable[[Array], Score]

# How often each point of a greedy batch is searched again. The first sweep gains by far the most.
SWEEPS = 2
# A gain of this share of the spread among random batches is not worth more search.
BATCH_TOLERANCE = 1e-4
# A score of batches is taken to need this many array entries for each point of a batch.
BATCH_WIDTH = 64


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
    evaluate = partial(values_and_slopes, joint, moving=moving, high=np.tile(region.high, size))
    optima = ascend(evaluate, starts, low, high, FIRST_STEP, tolerance, 2 * search.steps)
    anchors = starts.reshape(-1, len(region.low))
    repaired, feasible = region.repair(optima.points.reshape(anchors.shape), anchors)
    finalists = np.concatenate([np.where(feasible[:, None], repaired, anchors).reshape(starts.shape), starts])
    batch = finalists[joint(finalists).argmax()].reshape(size, -1)

    def given(others: Array) -> Score:
        return replace(of_one_more(score, others), tolerance=tolerance)

    return _swept(given, batch, region, rng, search.scaled(0.25), near[:0], exclusion)


def best_by_sweeps(
    given: Given, size: int, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion
) -> Array:
    """Up to `size` new points (size, P), by block coordinate ascent from a greedy batch.

    Where a point's score `given` the others is what it adds to the worth of the batch, each move raises that.
    """
    batch = near[:0]
    for _ in range(size):
        rule = replace(exclusion, pending=np.concatenate([exclusion.pending, batch]))
        try:
            batch = np.concatenate([batch, best_point(given(batch), region, rng, search, near, rule)[None]])
        except SpaceExhausted:
            if not len(batch):
                raise
            break
    for _ in range(SWEEPS if len(batch) > 1 else 0):
        batch = _swept(given, batch, region, rng, search.scaled(0.5), near, exclusion)
    return batch


def _swept(
    given: Given, batch: Array, region: Region, rng: Rng, search: Search, near: Array, exclusion: Exclusion
) -> Array:
    """Each point in turn gives way to any that is better `given` the others, and goes to the back."""
    for _ in range(len(batch)):
        point, others = batch[:1], batch[1:]
        rule, single = replace(exclusion, pending=np.concatenate([exclusion.pending, others])), given(others)
        try:
            replacement = best_point(single, region, rng, search, np.concatenate([point, near]), rule)[None]
        except SpaceExhausted:
            if not len(others) and rule.first_allowed(point) is None:
                raise
            replacement = point[:0]
        options = np.concatenate([point[:0] if rule.first_allowed(point) is None else point, replacement])
        batch = np.concatenate([others, options[[single(options).argmax()]] if len(options) else options])
    return np.asarray(batch)
