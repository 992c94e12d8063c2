"""What to expect of one run at a setting, as it is shown to people."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nextbest.advice.estimates import Estimate
from nextbest.history import Goal, Trial
from nextbest.history.kinds import Binary
from nextbest.support.formatting import format_cell, format_chance, format_estimate

LEVEL = 0.9
RANGE_LEGEND = (
    f"In brackets: the range in which a result falls {LEVEL:.0%} of the time, if the model is right."
)
CHANCE_LEGEND = f"After a chance: the range that holds the true rate of passing, with {LEVEL:.0%} certainty."


class Forecast(NamedTuple):
    """The expected result, and the range of a new measurement."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return "unknown" if math.isnan(self.mean) else format_estimate(*self)


class Chance(Forecast):
    """The chance that a pass/fail outcome passes, and the range of that chance."""

    def __str__(self) -> str:
        return "{} chance to pass ({} to {})".format(*map(format_chance, self))


def legend(shown: Iterable[Forecast]) -> str:
    """What the brackets of these forecasts mean."""
    return " ".join(
        dict.fromkeys(CHANCE_LEGEND if isinstance(each, Chance) else RANGE_LEGEND for each in shown)
    )


def format_reading(goal: Goal, trial: Trial, name: str) -> str:
    """What a trial gave for an outcome, with words for a pass or a fail; empty if it has none."""
    cell = format_cell(trial.latest[name]) if name in trial.latest else ""
    return {"1": "pass", "0": "fail"}.get(cell, cell) if isinstance(goal.kinds.get(name), Binary) else cell


def stated_outcomes(goal: Goal, parameters: Sequence[str]) -> list[str]:
    """The measured outcomes that the goal is known to read."""
    return [name for name in goal.stated_names if name not in (*parameters, *goal.computed)]


def forecasts_from(
    estimates: Mapping[str, Estimate], goal: Goal, parameters: Sequence[str]
) -> dict[str, list[Forecast]]:
    """For each setting of `estimates`, by every objective and outcome of the goal that has results so far."""
    needed = stated_outcomes(goal, parameters)
    # A computed objective cannot be estimated until all that it reads has been measured.
    objectives = [each.name for each in goal.objectives] if all(name in estimates for name in needed) else []
    chosen = {name: estimates[name] for name in (*objectives, *needed) if name in estimates}
    return {name: _forecasts(estimate) for name, estimate in chosen.items() if np.ndim(estimate.mean) == 1}


def _forecasts(estimate: Estimate) -> list[Forecast]:
    mean, (low, high) = estimate.mean, estimate.interval(LEVEL)
    # At a ceiling, rare poor results draw the mean out of the central range, which would look like a mistake.
    rows = np.column_stack([mean, np.minimum(low, mean), np.maximum(high, mean)]).tolist()
    return [(Chance if estimate.is_chance else Forecast)(*row) for row in rows]
