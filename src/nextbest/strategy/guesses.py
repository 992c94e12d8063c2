"""Favouring the user's guess, less and less as results come in (πBO: Hvarfner et al. 2022)."""

from collections.abc import Callable

import numpy as np

from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.search.score import Score

# A guess is meant to within about this share of a range. Its density is Cauchy's, so nothing is ruled out.
WIDTH = 0.25
# The density is raised to the power of this over the number of results.
STRENGTH = 5.0


def guess_weight(history: History) -> Score | None:
    """The log of the weight of points by their nearness to the guess, if there is one that still counts."""
    space = history.space
    if not (guess := space.guess):
        return None
    axes, wanted = space.coding.axes, space.encode([guess])[0]
    guessed = np.array([name in guess for name in space.names])

    def log_density(points: Array) -> tuple[Array, Array]:
        """(m,) and its gradient. A parameter that is inactive misses by as much as is usual."""
        misses, active = points - wanted, space.coding.active_at(points)
        misses = np.where(axes.periodic, (misses + 0.5) % 1 - 0.5, misses)
        misses = np.where(active, np.where(axes.categorical, np.rint(misses) != 0, misses) / WIDTH, 1.0)
        slopes = -2 / WIDTH * misses / (1 + misses**2) * (guessed & active & ~axes.categorical)
        return -np.log1p(misses**2) @ guessed, slopes

    ids = history.ids("done", "failed")
    nearest = int(ids[log_density(history.points[ids])[0].argmax()]) if len(ids) else None
    power = STRENGTH / max(len(ids), 1) * _standing(history, nearest) ** 2

    def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
        values, slopes = log_density(points)
        return power * values, lambda: power * slopes

    return Score.with_gradient(linearise) if power else None


def _standing(history: History, number: int | None) -> float:
    """The share of the results that this trial has or beats, in its best objective. A tie may be a floor."""
    if number is None or history.trials[number].state == "failed":
        return float(number is None)
    shares = []
    for objective in history.goal.objectives:
        ids, values = history.measured(objective.name)[:2]
        shares += [
            (1 + int(np.sum(objective.sign * (own - values) > 0))) / len(ids) for own in values[ids == number]
        ]
    return max(shares, default=1.0)
