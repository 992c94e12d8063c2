"""Monotone maps that bring results nearer to what a Gaussian process expects."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import Warp
from nextbest.numerics.arrays import Array


@dataclass(frozen=True)
class Bend(Warp):
    """Scales `worst`…`best` to u = 0…1, bends that, and standardises it by `centre` and `spread`.

    The bend is −log(1 − u + 1/`bend`) for a positive `bend`, which spreads the good results out, and
    log(u − 1/`bend`) for a negative one, which spreads the bad. Beyond 0 and 1 it goes on straight.
    """

    worst: float
    best: float
    bend: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def spanning(cls, values: Array, sign: float, bend: float = 0.0) -> Self:
        """The warp that standardises `values`, of which the highest are best if `sign` is 1."""
        worst, best = (float(values.min()), float(values.max()))[:: int(sign)]
        best = best if best != worst else worst + sign * (abs(worst) or 1.0)
        bent = cls(worst, best, bend).forward(values)
        centre = float(bent.sum()) / len(bent)
        bent -= centre
        return cls(worst, best, bend, centre, math.sqrt(bent @ bent / len(bent)) or 0.1)

    @property
    def orientation(self) -> float:
        return 1.0 if self.best > self.worst else -1.0

    def forward(self, values: Array) -> Array:
        depth = self._depth(values)
        if self.bend:
            size, inside = abs(self.bend), np.minimum(np.maximum(depth, 0), 1)
            depth = np.log1p(size * inside) + (depth - inside) * self._slope_beyond(depth)
        warped: Array = (self._side * depth - self.centre) / self.spread
        return warped

    def inverse(self, values: Array) -> Array:
        depth = self._side * (self.centre + self.spread * values)
        if self.bend:
            size = abs(self.bend)
            inside = np.minimum(np.maximum(depth, 0), np.log1p(size))
            depth = np.expm1(inside) / size + (depth - inside) / self._slope_beyond(depth)
        start, end = self._ends
        measured: Array = start + depth * (end - start)
        return measured

    def log_slopes(self, values: Array) -> Array:
        """The log of the warp's slope at `values` within its range, less a constant of that range."""
        size = abs(self.bend)
        slopes: Array = np.log((size or 1.0) / self.spread) - np.log1p(size * self._depth(values))
        return slopes

    @property
    def _side(self) -> float:
        return 1.0 if self.bend < 0 else -1.0

    @property
    def _ends(self) -> tuple[float, float]:
        """The end that the logarithm spreads out, from which depth is measured so that no digit is lost."""
        return (self.worst, self.best) if self.bend < 0 else (self.best, self.worst)

    def _slope_beyond(self, depth: Array) -> Array:
        """The slope past the nearer end: the tangent's, but the chord's past a best that is squeezed.

        Suggestions are picked for their optimism, and the tangent there would promise yields of 200%.
        """
        size = abs(self.bend)
        return np.where(depth < 0, size, math.log1p(size) if self.bend < 0 else size / (1 + size))

    def _depth(self, values: Array) -> Array:
        start, end = self._ends
        return (values - start) / (end - start)
