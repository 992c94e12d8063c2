"""Rules for stopping a trial that reports its steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.costs import step_share
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count, finite
from nextbest.surrogates.curves import Curves

# A trial with its curve so far, and a history that has every trial that has ended → whether to stop it.
Stopping: TypeAlias = Callable[[Trial, History], bool]

# Halving ranks a trial among this many of the latest, which keeps a report quick.
MOST_RIVALS = 200


@dataclass(frozen=True)
class CurveForecast:
    """Stops a trial whose chance of ending best is below `price` times the share of its steps still to run.

    That is the chance of being feasible and, with several objectives, on the front. It is learnt from how the
    curves so far went on. Until finished curves show that a step tells of the end, only a trial that is far
    worse than all others is stopped there.
    """

    price: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= finite(self.price, "price") <= 1:
            raise InvalidInput(f"price is a chance, from 0 to 1, not {self.price}.")

    def __call__(self, trial: Trial, history: History) -> bool:
        curves, left = Curves.of(history), 1 - step_share(history.goal, trial)
        return curves is not None and curves.chance(trial) < self.price * left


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
        step, before, *_ = *islice(reversed(trial.curve), 2), 0
        rung = self.first * self.factor ** math.floor(math.log(step / self.first, self.factor) + 1e-9)
        if rung < self.first or rung <= before:
            return False
        ended = (history.trials[number] for number in history.ids("done", "stopped")[-MOST_RIVALS:])
        signs = np.array([each.sign for each in history.goal.objectives])
        curves = (each.curve for each in (trial, *ended) if each.curve)
        values = signs * np.array([curve.at((rung,))[0, : len(signs)] for curve in curves])
        ahead = (values >= values[0]).all(axis=1) & (values > values[0]).any(axis=1)
        return bool(ahead.sum() >= max(np.isfinite(values[:, 0]).sum() // self.factor, 1))
