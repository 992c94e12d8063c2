"""Thompson sampling: optimise one random function from the posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.fantasies import Scored
from nextbest.acquisition.outcome import Outcome
from nextbest.acquisition.pointwise import TOLERANCE, survey_points
from nextbest.gp import NoSpectrum
from nextbest.gp.parts import linearised
from nextbest.gp.posterior import Paths
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.score import Score
from nextbest.support.scalars import checked_count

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
        spreads, knots = belief.standing.spreads, cache(partial(survey_points, belief, KNOTS, rng))
        members = {name: each.member(rng) for name, each in belief.outcomes.items()}
        drawn = replace(belief, outcomes=members)
        paths = {name: self._path(outcome, knots, rng) for name, outcome in members.items()}

        def linearise(points: Array) -> Scored:
            found = {name: linearised(paths[name], each.transform(points)) for name, each in members.items()}
            draws = {name: members[name].measured(found[name][0]) for name in drawn.sampled}
            levels = np.concatenate(
                [
                    direct.sign * found[each.reads[0]][0] - direct.offset
                    if (direct := drawn.direct.get(each))
                    else each.compute(draws, points, drawn.parameters)
                    for each in drawn.quantities
                ]
            )
            slopes = (PENALTY * spreads[0] / spreads)[:, None] * (levels < 0)
            slopes[0] = 1.0

            def gradient() -> Array:
                total = np.zeros_like(points)
                for each, slope in zip(drawn.quantities, slopes, strict=True):
                    outcome, sign, _ = drawn.direct[each]
                    total += outcome.transform.pullback(points, found[each.reads[0]][1](sign * slope[None]))
                return total

            return np.sum(slopes * np.where(slopes, levels, 0.0), axis=0), gradient

        exact = len(drawn.direct) == len(drawn.quantities)
        exact = exact and all(isinstance(path, Paths) for path in paths.values())
        score = Score.with_gradient(linearise, width=self.features, tolerance=TOLERANCE * spreads[0])
        return replace(score, linearise=linearise if exact else None, smooth=belief.smooth)

    def _path(self, outcome: Outcome, knots: Callable[[], Array], rng: Rng) -> Callable[[Array], Array]:
        """One random function of the model's inputs, in its units."""
        posterior = outcome.posterior
        try:
            return posterior.paths(1, seed=rng, features=self.features)
        except NoSpectrum:
            normals = rng.standard_normal((1, len(knots()) + 1, posterior.channels))
            normals[:, -1] = 0.0
            return posterior.worlds(outcome.transform(knots()), outcome.exploration * normals)[1]
