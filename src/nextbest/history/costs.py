"""What a trial has cost, and what share it was of a whole trial at full fidelity."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from nextbest.history.goals import DURATION, Goal
from nextbest.history.trials import Trial, named_values
from nextbest.space import Space
from nextbest.space.parameters import Options
from nextbest.support.scalars import is_number

# Without a `cost`, a level of fidelity that is not a number costs this share of the next higher level.
LEVEL_SHARE = 0.1
# A numeric fidelity costs at least this share of its highest value, so that no trial is free.
LEAST_SHARE = 0.01


def fidelity_share(space: Space, params: Mapping[str, Any]) -> float:
    """The product of each fidelity's share of its highest value."""
    share = 1.0
    for name, full in space.full_fidelity.items():
        parameter, value = space.parameters[name], params.get(name, full)
        if (
            is_number(value)
            and is_number(full)
            and full > 0
            and (value <= full or not isinstance(parameter, Options))
        ):
            share *= max(value / full, LEAST_SHARE)
        elif value != full:
            lower = isinstance(parameter, Options) and value in parameter.options
            share *= LEVEL_SHARE ** (parameter.options[::-1].index(value) if lower else 1)
    return share


def step_share(goal: Goal, trial: Trial) -> float:
    """The share of its steps that a trial has run. One with a result and no reports has run them all."""
    if goal.steps and trial.curve:
        return trial.curve.last_step / goal.steps
    return float(trial.state != "pending")


def is_known(goal: Goal, space: Space) -> bool:
    """Whether a whole trial's cost follows from its parameters."""
    return goal.cost_formula is None or set(goal.cost_formula.names or ()) <= set(space.names)


def measured_cost(goal: Goal, space: Space, trial: Trial) -> float:
    """What the goal's cost gives for the trial as it stands, or NaN."""
    assert goal.cost_formula
    clock = {} if trial.duration is None else {DURATION: trial.duration}
    return goal.cost_formula.value(clock | named_values(space, trial.params, trial.outcomes))


def cost_of(goal: Goal, space: Space, trial: Trial) -> float | None:
    """What a trial has cost so far, or None if that is not known."""
    if goal.cost_formula is None:
        cost = fidelity_share(space, trial.params) * step_share(goal, trial)
    elif is_known(goal, space):
        cost = measured_cost(goal, space, trial) * step_share(goal, trial)
    else:  # An outcome or the duration is the cost so far.
        cost = measured_cost(goal, space, trial)
    return cost if cost > 0 else None


def whole_cost(goal: Goal, space: Space, trials: Sequence[Trial]) -> float:
    """The usual cost of a whole trial at full fidelity, or NaN while no cost is known."""
    if goal.cost is None:
        return 1.0
    priced = [trial for trial in trials if trial.cost and step_share(goal, trial)]
    priced = [trial for trial in priced if not trial.cheap] or priced
    costs = [
        (each.cost or 0) / step_share(goal, each) / fidelity_share(space, each.params) for each in priced
    ]
    return statistics.median(costs) if costs else math.nan


def charges(trials: Sequence[Trial]) -> list[float]:
    """What each counts against a budget. One that ended with no known cost is charged the usual one."""
    usual = statistics.median([trial.cost for trial in trials if trial.cost] or [0.0])
    return [
        0.0 if trial.state == "cancelled" else trial.cost or usual * (trial.state != "pending")
        for trial in trials
    ]
