"""Rules for stopping a trial that reports its steps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.costs import step_share
from nextbest.history.state import from_json
from nextbest.history.trials import leaders
from nextbest.numerics.arrays import Array
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count, finite
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.datasets import rungs_of
from nextbest.surrogates.models import Models

# A trial with its curve so far, and a history that has every trial that has ended → whether to stop it.
Stopping: TypeAlias = Callable[[Trial, History], bool]

# Curves are compared with this many of the latest, which keeps a report quick.
MOST_RIVALS = 200


@dataclass(frozen=True)
class CurveForecast:
    """Stops a trial whose chance of ending best is below `price` times the share of its steps still to run.

    That is the default model's chance that it ends feasible and a new best, or on the front. It is judged at
    about six of the steps. It goes on if it leads there, or if curves that led there have mostly lost.
    """

    price: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= finite(self.price, "price") <= 1:
            raise InvalidInput(f"price is a chance, from 0 to 1, not {self.price}.")

    def __call__(self, trial: Trial, history: History) -> bool:
        rungs, step = rungs_of(history.goal.steps or 2), trial.curve.last_step
        is_due = ((trial.curve.latest_by(step - 1) < rungs) & (rungs <= step)).any()
        if not (is_due and history.done and all(len(history.measured(each).ids) for each in history.needed)):
            return False
        if _leads(trial, history) or _curves_cross(history, step):
            return False
        return _chance_of_best(trial, history) < self.price * (1 - step_share(history.goal, trial))


def _leads(trial: Trial, history: History) -> bool:
    """Whether it is within the limits so far, and ahead of each best trial at its step in some objective."""
    step, rivals = trial.curve.last_step, leaders(history.goal, history.done)
    own, *others = _objectives_at(history, [trial, *(each for each in rivals if each.curve)], step)
    return bool(others) and is_within_limits(trial, history) and all((own > each).any() for each in others)


def is_within_limits(trial: Trial, history: History) -> bool:
    """Whether its last report breaks no constraint."""
    margins = trial.curve.report(trial.curve.last_step).others[len(history.goal.objectives) - 1 :]
    return not any(margin < 0 for margin in margins)


def _curves_cross(history: History, step: int) -> bool:
    """Whether most pairs of finished curves changed their order after `step`, in some objective.

    The model learns that only slowly, and stopping the slow starters would keep it from ever finding out.
    """
    finished = [each for each in history.done[-MOST_RIVALS:] if each.curve.last_step > step]
    then = _objectives_at(history, finished, step)
    ends = [
        [each.sign * trial.outcomes.get(each.name, math.nan) for each in history.goal.objectives]
        for trial in finished
    ]
    first, second = (np.sign(each[:, None] - each) for each in (then, np.reshape(ends, then.shape)))
    return bool((np.nansum(first * second, axis=(0, 1)) < 0).any())


def _chance_of_best(trial: Trial, history: History) -> float:
    """Within the trial's own context and fidelity. `history` may be older than it, so it gets a new id."""
    space, point = history.space, history.space.encode([trial.params])
    trials = (*history.trials, replace(trial, id=len(history.trials), state="stopped"))
    history = replace(history, trials=trials, points=np.vstack([history.points, point]))
    choice, warm = ModelChoice.of(None, history.goal, None), from_json(history.memory.get("models"))
    held = {
        name: each for name, each in trial.params.items() if name in (*history.context, *space.full_fidelity)
    }
    with threads_for(len(trials)):
        return float(
            Models(history, choice, history.context, warm).chances_of_best(space.region(held), point)[0]
        )


@dataclass(frozen=True)
class SuccessiveHalving:
    """A stopping rule that lets only the best 1 / `factor` of trials go on from each checkpoint.

    The checkpoints are at step `first`, and at each time that the steps have grown by `factor`. A trial
    ranks behind those that are as good there in every objective, and better in one.
    """

    first: int = 3
    factor: int = 3

    def __post_init__(self) -> None:
        checked_count("first", self.first)
        checked_count("factor", self.factor, least=2)

    def __call__(self, trial: Trial, history: History) -> bool:
        step = trial.curve.last_step
        rung = self.first * self.factor ** math.floor(math.log(step / self.first, self.factor) + 1e-9)
        if rung < self.first or rung <= trial.curve.latest_by(step - 1):
            return False
        ended = (history.trials[number] for number in history.ids("done", "stopped")[-MOST_RIVALS:])
        values = _objectives_at(history, (each for each in (trial, *ended) if each.curve), rung)
        ahead = (values >= values[0]).all(axis=1) & (values > values[0]).any(axis=1)
        return bool(ahead.sum() >= max(np.isfinite(values[:, 0]).sum() // self.factor, 1))


def _objectives_at(history: History, trials: Iterable[Trial], step: int) -> Array:
    """(n, M) with the higher the better, and NaN for those that have not got so far."""
    signs = np.array([each.sign for each in history.goal.objectives])
    rows = [each.curve.at((step,))[0, : len(signs)] for each in trials]
    return np.asarray(signs * np.reshape(rows, (-1, len(signs))))
