"""Choosing a trial for a setting that must hold up: which case to run it on, or where within tolerance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextbest.acquisition.base import good_points
from nextbest.acquisition.pointwise import UCB
from nextbest.acquisition.robust import RobustBelief
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import Search, best_point
from nextbest.search.score import Score
from nextbest.space import Region
from nextbest.space.features import SAME_POINT
from nextbest.space.scenarios import Scenarios
from nextbest.surrogates.models import Models

# A setting that has been run in some cases is taken further if its log score is within this of the best.
FAMILIARITY = 1.0


@dataclass(frozen=True, kw_only=True)
class Runs(Exclusion):
    """Excludes a setting only when none of its runs is left. Those are its `scenarios`, within `region`."""

    scenarios: Scenarios
    region: Region

    @classmethod
    def within(cls, region: Region, exclusion: Exclusion, models: Models) -> Self:
        """Under noise, a run that has ended well may come again."""
        history, scenarios = models.history, models.scenarios
        assert scenarios
        if any(map(models.seems_noisy, models.needed)):
            exclusion = replace(exclusion, tried=history.points[history.ids("failed")], repeat_pending=True)
        return cls(**vars(exclusion), scenarios=scenarios, region=region)

    def of(self, point: Array) -> Array:
        """(r, P) the runs that could be suggested for the setting at `point` (P,)."""
        runs, feasible = self.region.repair(np.vstack([point, self.scenarios(point[None])]))
        if not self.scenarios.errors.any():  # The nearest candidate in some case may be another setting.
            offsets = self.scenarios.settings(runs) - self.scenarios.settings(point[None])
            feasible &= np.abs(offsets).max(axis=1) < SAME_POINT
        return np.unique(runs[feasible], axis=0)

    def first_allowed(self, points: Array) -> Array | None:
        is_left = (Exclusion.first_allowed(self, self.of(point)) is not None for point in points)
        return next((point for point, left in zip(points, is_left, strict=True) if left), None)

    def or_begun(self, point: Array, score: Score, belief: RobustBelief) -> Array:
        """`point` (P,), or a tried setting that is nearly as promising.

        Among numbers, some new setting always promises a little more, so none would ever get all its cases.
        """
        if self.scenarios.errors.any() or not (self.region.relaxed & ~self.scenarios.is_case).any():
            return point
        points = np.vstack([point, good_points(belief)])
        scores = score(points) + FAMILIARITY * (np.arange(len(points)) > 0)
        found = self.first_allowed(points[np.argsort(-scores)])
        return point if found is None else found

    def most_informative(self, point: Array, belief: RobustBelief, models: Models, rng: Rng) -> Array:
        """The run (P,) that tells most about the setting at `point` for its cost, and is likely to work."""
        runs = self.of(point)
        worth = belief.information(point, runs, rng) / np.exp(models.log_cost(runs) if models.log_cost else 0)
        run = super().first_allowed(runs[np.lexsort((-worth, ~models.is_safe(runs)))])
        assert run is not None
        return run


def with_best_expected(belief: RobustBelief, region: Region, rng: Rng, search: Search) -> RobustBelief:
    """With the setting that is expected to be best among the tried ones, if tolerances keep runs off it.

    Otherwise it would promise a sure gain for ever.
    """
    if not belief.scenarios.errors.any():
        return belief
    score = UCB(beta=0.0).score(belief, belief.tried[:0], rng)
    best = best_point(score, region, rng, search.scaled(0.25), good_points(belief))
    return replace(belief, tried=np.vstack([belief.tried, best]))
