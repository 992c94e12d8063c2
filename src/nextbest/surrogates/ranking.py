"""The results in a region, each with one number that says how good it is."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextbest.gp.warps import is_plateau
from nextbest.numerics.arrays import Array
from nextbest.space import Region
from nextbest.surrogates.models import Models

# Ties at the top are a plateau, and not just coarse readings, if they are this share of the results.
PLATEAU_SHARE = 0.25
# A cliff is this many times as high as the range of the results below it, and of those above it.
CLIFF = 20.0, 2.0
# Fewer good results than this allows are a peak, to which the bad ones show the way.
MOST_BAD_PER_GOOD = 3


class Ranking(NamedTuple):
    """Trial `ids` (n,) and their `values`: the higher the better, and −inf for one that is infeasible."""

    ids: Array
    values: Array

    def without(self, ids: list[int]) -> "Ranking":
        """Those of the other trials."""
        kept = ~np.isin(self.ids, ids) if ids else slice(None)
        return Ranking(self.ids[kept], self.values[kept])

    @property
    def best(self) -> float | None:
        """The highest, if any trial is feasible."""
        best = float(self.values.max(initial=-np.inf))
        return best if math.isfinite(best) else None

    @property
    def leader(self) -> int | None:
        """The id of the first trial that has the highest."""
        return None if self.best is None else int(self.ids[self.values.argmax()])

    def tied_at_the_top(self, points: Array) -> Array:
        """The ids of the best results, if their `points` are a plateau. Passes and fails tie by nature."""
        top = self.ids[self.values == self.best]
        is_wide = len(top) >= PLATEAU_SHARE * len(self.ids) and is_plateau(points[top])
        return np.asarray(top if is_wide and len(np.unique(self.values)) > 2 else top[:0])

    def beyond_a_cliff(self) -> Array:
        """The ids of two or more bad results, if a gap that dwarfs all other differences sets them apart."""
        is_feasible = np.isfinite(self.values)
        ids, values = self.ids[is_feasible], self.values[is_feasible] / 2  # Halves differ without overflow.
        if len(values) > 1:
            ordered = np.sort(values)
            edge = int(np.diff(ordered).argmax())
            bad, good = ordered[: edge + 1], ordered[edge + 1 :]
            is_cliff = (np.divide(good[0] - bad[-1], CLIFF) > [np.ptp(bad), np.ptp(good)]).all()
            # Good results that are all equal are passes.
            if is_cliff and 1 < len(bad) <= MOST_BAD_PER_GOOD * len(good) and np.ptp(good):
                return np.asarray(ids[values <= bad[-1]])
        return ids[:0]


def ranking_of(models: Models, region: Region) -> Ranking:
    """By the measured objective if the results can be compared as they are, and otherwise by the models."""
    measured = measured_ranking(models, region) if models.is_direct and not models.scenarios else None
    return measured or _modelled_ranking(models, region)


def measured_ranking(models: Models, region: Region) -> Ranking | None:
    """By the measured objective, if there is just one and no block shifts its readings."""
    history = models.history
    if len(history.goal.objectives) != 1 or history.has_blocks:
        return None
    (objective,) = history.goal.objectives
    ids, values = history.measured(objective.name)[:2]
    values = objective.sign * values
    if history.goal.constraints:
        values[[not history.trials[number].feasible for number in ids]] = -np.inf
    inside = models.inside(region, ids)
    return Ranking(ids[inside], values[inside])


def _modelled_ranking(models: Models, region: Region) -> Ranking:
    ids = models.succeeded
    if not len(ids := ids[models.inside(region, ids)]):
        return Ranking(ids, np.empty(0))
    order = replace(models.belief(region), tried=models.history.points[ids]).standing.order
    return Ranking(ids, -1.0 * np.argsort(order))
