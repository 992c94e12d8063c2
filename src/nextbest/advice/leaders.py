"""The trials that lead by their measured results."""

from collections.abc import Iterable

import numpy as np

from nextbest.history import Goal, Trial


def leaders(goal: Goal, trials: Iterable[Trial]) -> list[Trial]:
    """The feasible `trials` that no other matches in every objective and beats in one, best first."""
    objectives, feasible = goal.objectives, [trial for trial in trials if trial.feasible]
    values = np.array(
        [[each.sign * trial.outcomes.get(each.name, np.nan) for each in objectives] for trial in feasible]
    ).reshape(len(feasible), len(objectives))
    rows = np.flatnonzero(~np.isnan(values).any(axis=1))
    if not len(rows):
        return []
    if len(objectives) == 1:
        rows = rows[values[rows, 0] == values[rows, 0].max()]
    else:
        import moocore

        rows = rows[moocore.is_nondominated(values[rows], maximise=True, keep_weakly=True)]
    return [feasible[row] for row in rows[np.argsort(-values[rows, 0], kind="stable")]]
