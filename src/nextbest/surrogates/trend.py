"""A prior mean that is known beforehand."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.gp.means import Mean
from nextbest.gp.parts import Linearised, ShapeParameter
from nextbest.numerics.arrays import Array, like


@dataclass(frozen=True, eq=False)
class Trend(Mean):
    """x · `slopes` + x² · `squares` − `level`, of which nothing is learnt."""

    slopes: Array
    squares: Array
    level: ShapeParameter

    @classmethod
    def dome(cls, numeric: Array, spread: float) -> Self:
        """Highest in the middle of the `numeric` (D,) inputs. Over their box its sd is `spread`."""
        # From −½ to ½, x² has a mean of 1/12 and a variance of 1/180.
        squares = -spread * math.sqrt(180 / max(numeric.sum(), 1)) * numeric
        return cls(0 * squares, squares, float(squares.sum() / 12))

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        slopes, squares = like(self.slopes, x), like(self.squares, x)
        values = x @ slopes + (x * x) @ squares - self.level
        return Linearised(values, lambda _: np.empty(0), lambda by: by[:, None] * (slopes + 2 * x * squares))
