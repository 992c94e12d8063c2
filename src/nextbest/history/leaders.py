"""The trials that lead by their measured results."""

import math
from collections.abc import Iterable

import numpy as np

from nextbest.history.goals import Goal, Objective
from nextbest.history.kinds import Censored, limits_of
from nextbest.history.records import Trial


def leaders(goal: Goal, trials: Iterable[Trial]) -> list[Trial]:
    """The feasible `trials` that no other matches in every objective and beats in one, best first."""
    objectives, feasible = goal.objectives, [trial for trial in trials if trial.counts]
    values = np.array(
        [[each.sign * credited(goal, each, trial) for each in objectives] for trial in feasible]
    ).reshape(len(feasible), len(objectives))
    rows = np.flatnonzero(~np.isnan(values).any(axis=1))
    if not len(rows):
        return []
    if len(objectives) == 1:
        rows = rows[values[rows, 0] == values[rows, 0].max()]
    else:
        import moocore

        # Ranks are finite, which a credit need not be.
        ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values[rows].T])
        rows = rows[moocore.is_nondominated(ranks, maximise=True, keep_weakly=True)]
    return [feasible[row] for row in rows[np.argsort(-values[rows, 0], kind="stable")]]


def credited(goal: Goal, objective: Objective, trial: Trial) -> float:
    """The worst value of `objective` that the trial's reading leaves possible, or NaN if it has none."""
    reading = trial.readings.get(objective.name, math.nan)
    if not isinstance(reading, Censored):
        return float(reading)
    ends = reading.span(limits_of(goal.kinds, objective.name))
    return min(ends) if objective.sign > 0 else max(ends)
