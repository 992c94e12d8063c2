"""The points that a search must not return, because they are tried or under way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.numerics.arrays import CHUNK_ENTRIES, Array
from nextbest.space.features import SAME_POINT

# Points whose features are closer than this are near-duplicates.
MATERIALLY_DIFFERENT = 0.02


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
