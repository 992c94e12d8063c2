"""Points that a search must not return again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.numerics.arrays import CHUNK_ENTRIES, Array

# Distances between features, where each numeric range is 1 long.
SAME_POINT = 1e-9
MATERIALLY_DIFFERENT = 0.02


@dataclass(frozen=True)
class Exclusion:
    """`tried` points (n, P) are never repeated, and `pending` ones are given a `berth` if there is room.

    If there is none, a pending point itself is allowed only with `repeat_pending`.
    """

    features: Callable[[Array], Array]
    tried: Array
    pending: Array
    repeat_pending: bool = False
    berth: float = MATERIALLY_DIFFERENT

    def first_allowed(self, points: Array) -> Array | None:
        """The first of `points` (m, P) that is allowed, or None."""
        tried, pending = self.features(self.tried), self.features(self.pending)
        crowded, start, size = None, 0, 1
        most = max(CHUNK_ENTRIES // (tried.size + pending.size + 1), 1)
        while len(chunk := points[start : start + size]):  # the first usually is, so chunks start small
            rows = self.features(chunk)
            room = _distances(rows, pending)
            wanted = room > self.berth
            if crowded is None:
                wanted |= (room > SAME_POINT) | self.repeat_pending
            wanted[wanted] = _distances(rows[wanted], tried) > SAME_POINT
            if (roomy := wanted & (room > self.berth)).any():
                return np.array(chunk[roomy.argmax()])
            if wanted.any():
                crowded = chunk[wanted.argmax()]
            start, size = start + size, min(4 * size, most)
        return crowded


def nearest(row: Array, others: Array) -> float:
    """The distance from `row` (D,) to the nearest of `others` (n, D), with every digit."""
    return float(_distances(row[None], others)[0])


def _distances(rows: Array, others: Array) -> Array:
    differences = others - rows[:, None]
    least: Array = np.einsum("mnd,mnd->mn", differences, differences).min(axis=1, initial=np.inf)
    return np.sqrt(least)
