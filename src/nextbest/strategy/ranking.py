"""The results in a request's region, each with one number that says how good it is."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.strategy.request import Request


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


def ranking_of(request: Request) -> Ranking:
    """By the measured objective if the results can be compared as they are, and otherwise by the models."""
    return (measured_ranking(request) if request.models.is_direct else None) or modelled_ranking(request)


def measured_ranking(request: Request) -> Ranking | None:
    """By the measured objective, if there is just one and no block shifts its readings."""
    history = request.history
    if len(history.goal.objectives) != 1 or history.has_blocks:
        return None
    (objective,) = history.goal.objectives
    ids, values = history.measured(objective.name)[:2]
    values = objective.sign * values
    if history.goal.constraints:
        values[[not history.trials[number].feasible for number in ids]] = -np.inf
    inside = request.models.inside(request.region, ids)
    return Ranking(ids[inside], values[inside])


def modelled_ranking(request: Request) -> Ranking:
    """By the models' order of the results, for any goal and any sources."""
    history = request.history
    ids = request.models.succeeded
    if not len(ids := ids[request.models.inside(request.region, ids)]):
        return Ranking(ids, np.empty(0))
    order = replace(request.models.belief(request.region), tried=history.points[ids]).standing.order
    return Ranking(ids, -1.0 * np.argsort(order))
