"""The charts that the page draws itself, since their points are picked or they change every second."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from nextbest import Study, Trial
from nextbest.advice.validation import is_extreme
from nextbest.front.briefing import leaders
from nextbest.history import Goal
from nextbest.history.costs import charges
from nextbest.plot.outcomes import best_so_far
from nextbest.support.formatting import format_value

# More points than this could not be told apart in a chart, and would slow every redrawing.
MOST_POINTS = 200
# The same limit for the curves of ended trials, and for those of running ones.
MOST_CURVES = 60
# A longer curve is thinned to about this many steps.
MOST_STEPS = 50

Point = tuple[float, float]


class Scale(NamedTuple):
    """An axis called `name`, from its first tick to its last."""

    name: str
    ticks: list[float]

    @classmethod
    def of(cls, name: str, values: Iterable[float]) -> Self:
        finite = [each for each in values if np.isfinite(each)] or [0.0]
        locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        ticks = locator.tick_values(*locator.nonsingular(min(finite), max(finite)))
        return cls(name, list(map(float, ticks)))

    def __call__(self, value: float) -> float:
        """Where `value` lies, as a percentage of the axis. A browser draws no line that goes much further."""
        return round(min(max(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), -1e4), 1e4), 2)

    @property
    def marks(self) -> list[tuple[float, str]]:
        """Each tick's place and text."""
        return [(self(tick), format_value(tick + 0.0)) for tick in self.ticks]


class Lines(NamedTuple):
    """`lines` of points, each with the class that gives its look, between the scales `x` and `y`."""

    x: Scale
    y: Scale
    lines: Sequence[tuple[str, Sequence[Point]]]


def trade_offs(study: Study, fixed: Mapping[str, Any]) -> dict[str, Any]:
    """The `front`, the latest `others` that fit on its chart, and the `scales` of two objectives."""
    front, names = leaders(study, fixed), [each.name for each in study.goal.objectives[:2]]
    leading = set(front)
    others = [each for each in study.trials if each.state == "done" and each.is_within(fixed)]
    others = [each for each in others if each not in leading][-MOST_POINTS:]
    shown = [_fits_scale([each.outcomes.get(name, np.nan) for each in others]) for name in names]
    others = list(compress(others, np.all(shown, axis=0)))
    scales = [Scale.of(name, [each.outcomes[name] for each in (*front, *others)]) for name in names]
    return {"front": front[:: len(front) // MOST_POINTS + 1], "others": others, "scales": scales}


def curves(study: Study, trials: Sequence[Trial], best: Sequence[Trial]) -> Lines | None:
    """The curves of the latest `trials`. The `best` one's is drawn over those, and running ones on top."""
    reporting = [trial for trial in trials if trial.curve and trial.state != "cancelled"]
    ended = [(trial.state, trial) for trial in reporting if trial.state != "pending"]
    running = [("running", trial) for trial in reporting if trial.state == "pending"]
    lines = []
    for look, trial in (*ended[-MOST_CURVES:], *(("best", each) for each in best), *running[-MOST_CURVES:]):
        points = [point for point in trial.curve.numbers().items() if np.isfinite(point[1])]
        if points:
            lines.append((look, [*points[:: len(points) // MOST_STEPS + 1], points[-1]]))
    if not lines:
        return None
    values = [value for _, points in lines for _, value in points]
    y = Scale.of(study.goal.objectives[0].name, compress(values, _fits_scale(values)))
    return Lines(Scale.of("Step", [0, study.goal.steps or 1]), y, lines)


def progress(study: Study, trials: Sequence[Trial]) -> Lines | None:
    """The best result so far against what `trials` have cost, in the order of their ids."""
    goal, objective = study.goal, study.goal.objectives[0]
    spent, best = np.cumsum(charges(trials)), best_so_far(goal, objective, trials)
    gains = np.isfinite(best) & (np.diff(best, prepend=np.nan) != 0)
    if not gains.any() or len(goal.objectives) > 1:
        return None
    # Each best value is a level line, from its own cost to that of the next.
    costs, values = [*spent[gains].repeat(2)[1:], spent[-1]], list(best[gains].repeat(2))
    x = Scale.of(cost_name(goal), [0, spent[-1]])
    y = Scale.of(f"Best {objective.name} so far", [*compress(values, _fits_scale(values)), values[-1]])
    return Lines(x, y, [("best", list(zip(costs, values, strict=True)))])


def cost_name(goal: Goal) -> str:
    return f"Total {goal.cost}" if goal.cost else "Cost in whole trials"


def _fits_scale(values: Sequence[float]) -> Any:
    """(n,) bool: neither missing nor an outlier, for which a scale would hide the other values."""
    numbers = np.array(values, dtype=float)
    return np.isfinite(numbers) & ~is_extreme(numbers)
