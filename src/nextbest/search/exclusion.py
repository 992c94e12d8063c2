"""Points that a search must not return again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextbest.numerics.arrays import Array

# Distances between features, where each numeric range is 1 long.
SAME_POINT = 1e-9
MATERIALLY_DIFFERENT = 0.02


@dataclass(frozen=True)
class Exclusion:
    """`tried` points (n, P) are never repeated, and `pending` ones are given a berth if there is room.

    If there is none, a pending point itself is allowed only with `repeat_pending`.
    """

    features: Callable[[Array], Array]
    tried: Array
    pending: Array
    repeat_pending: bool = False

    def first_allowed(self, points: Array) -> Array | None:
        """The first of `points` (m, P) that is allowed, or None."""
        tried, pending = self.features(self.tried), self.features(self.pending)
        crowded = None
        for start in range(0, len(points), 64):
            chunk = points[start : start + 64]
            for point, row in zip(chunk, self.features(chunk), strict=True):
                room = nearest(row, pending)
                wanted = room > MATERIALLY_DIFFERENT or (
                    crowded is None and (room > SAME_POINT or self.repeat_pending)
                )
                if wanted and nearest(row, tried) > SAME_POINT:
                    if room > MATERIALLY_DIFFERENT:
                        return np.array(point)
                    crowded = point
        return crowded


def nearest(row: Array, others: Array) -> float:
    """The distance from `row` (D,) to the nearest of `others` (n, D), with every digit."""
    differences = others - row
    return float(np.vecdot(differences, differences).min(initial=np.inf) ** 0.5)
