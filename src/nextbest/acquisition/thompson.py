"""Thompson sampling: optimise one random function from the posterior."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.pointwise import TOLERANCE, survey_points
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.counts import checked_count
from nextbest.search import Score

# A kernel with no spectrum is sampled jointly on this many points, and interpolated between them.
KNOTS = 400
# Breaking a drawn constraint by its usual size costs this many times the objective's usual size.
PENALTY = 100.0


@dataclass(frozen=True)
class Thompson(Acquisition):
    """Thompson sampling: the objective under one random function, made of `features` random features.

    Each point of a batch has a function of its own, and only keeps its distance from pending points.
    """

    features: int = 512

    def __post_init__(self) -> None:
        checked_count("features", self.features)

    def score(self, belief: Belief, pending: Array, rng: Rng) -> Score:
        belief = belief.scalarised(rng)
        knots = cache(lambda: survey_points(belief, KNOTS, rng))
        paths = {name: outcome.path(rng, self.features, knots) for name, outcome in belief.outcomes.items()}
        spreads = belief.standing.spreads

        def values(points: Array) -> Array:
            draws = {name: path(points) for name, path in paths.items()}
            drawn = [
                belief.level(each, each.compute(draws, points, belief.parameters)[0])
                for each in belief.quantities
            ]
            broken = sum(
                np.maximum(-margin, 0) / spread for margin, spread in zip(drawn[1:], spreads[1:], strict=True)
            )
            penalised: Array = drawn[0] - PENALTY * spreads[0] * broken
            return penalised

        return Score(values, smooth=belief.smooth, width=self.features, tolerance=TOLERANCE * spreads[0])
