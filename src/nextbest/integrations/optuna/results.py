"""Optuna's finished trials as finite numbers that a model can learn from.

Some of these numbers stand in for what was not measured, and so change as more trials finish.
"""

import math
from collections.abc import Sequence

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState


def is_complete(trial: FrozenTrial) -> bool:
    """Whether a trial ran to its end and gave finite values."""
    return trial.state == TrialState.COMPLETE and all(map(math.isfinite, trial.values))


def final_values(trials: Sequence[FrozenTrial], direction: StudyDirection) -> dict[int, list[float]]:
    """Values by trial number, estimated for pruned trials. A trial that is left out counts as failed.

    A report need not be on the scale of the final values, so it is only compared with others at its step.
    """
    completed = [trial for trial in trials if is_complete(trial)]
    pruned = [trial for trial in trials if trial.state == TrialState.PRUNED]
    values = {trial.number: trial.values for trial in completed}
    sign = -1 if direction == StudyDirection.MAXIMIZE else 1
    # Latest first, so that the trials that went further already have their values.
    for step in sorted({trial.last_step for trial in pruned if trial.last_step is not None}, reverse=True):
        stopped = _reports([trial for trial in pruned if trial.last_step == step], step, sign)
        finishers = _reports(completed, step, sign)
        if not finishers:
            continue
        finals = [sign * values[number][0] for number in finishers]
        estimates = _match_ranks(list(stopped.values()), list(finishers.values()), finals)
        losses = dict(zip(stopped, estimates, strict=True))
        reports = _reports([trial for trial in trials if trial.number in values], step, sign) | stopped
        # From the best report down, a stopped trial is no better than the worst that ended ahead of it.
        # With none ahead, it was stopped for some other reason than its rank, such as a limit on time.
        ahead = -math.inf
        for number in sorted(reports, key=reports.__getitem__):
            if number not in stopped:
                ahead = max(ahead, sign * values[number][0])
            elif ahead > -math.inf:
                values[number] = [sign * max(ahead, losses[number])]
    return values


def excesses(trials: Sequence[FrozenTrial], constraint: str) -> dict[int, float]:
    """A constraint's values by trial number, with infinities drawn in to the largest finite size.

    As in Optuna, NaN violates it, and a completed trial that does not set it meets it. Nothing is known of
    the trials from before it was first set.
    """
    given: dict[int, float] = {}
    for trial in trials:
        if (value := trial.constraints.get(constraint)) is not None:
            given[trial.number] = value
        elif given and trial.state == TrialState.COMPLETE:
            given[trial.number] = -math.inf
    size = max((abs(value) for value in given.values() if math.isfinite(value)), default=0) or 1.0
    return {number: max(value, -size) if value <= size else size for number, value in given.items()}


def _reports(trials: Sequence[FrozenTrial], step: int, sign: int) -> dict[int, float]:
    """The finite reports at a `step` by trial number, signed so that less is better."""
    reports = {trial.number: trial.intermediate_values.get(step, math.nan) for trial in trials}
    return {number: sign * report for number, report in reports.items() if math.isfinite(report)}


def _match_ranks(at: list[float], reports: list[float], finals: list[float]) -> list[float]:
    """Interpolate from the k-th best of `reports` to the k-th best of `finals`; past the worst, go on."""
    slope = np.ptp(finals) / np.ptp(reports) if np.ptp(reports) else 1.0
    beyond = np.maximum(np.subtract(at, max(reports)), 0)
    return list(map(float, np.interp(at, sorted(reports), sorted(finals)) + slope * beyond))
