"""The prior mean of the model of failures."""

import math
from dataclasses import dataclass

import numpy as np

from nextbest.gp.means import Mean
from nextbest.gp.parts import Linearised
from nextbest.numerics.arrays import Array, like

# In the latent values. A higher dome holds a search back from a best setting at a bound, if failures strike
# at random.
SPREAD = 0.7


@dataclass(frozen=True, eq=False)
class Dome(Mean):
    """Highest in the middle of the `numeric` (D,) inputs, with a mean of 0 and an sd of `SPREAD`."""

    numeric: Array

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        # From −½ to ½, x² has a mean of 1/12 and a variance of 1/180.
        squares = like(-SPREAD * math.sqrt(180 / max(self.numeric.sum(), 1)) * self.numeric, x)
        values = (x * x - 1 / 12) @ squares
        return Linearised(values, lambda _: np.empty(0), lambda by: by[:, None] * (2 * x * squares))
