"""How a setting fares in each of its cases, and what each tolerance costs it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.advice.estimates import ByName, estimable_names, estimate
from nextbest.advice.feasibility import FINE_QUADRATURE, chances_feasible
from nextbest.advice.forecasts import Forecast, forecasts_from
from nextbest.numerics.arrays import Array
from nextbest.space import Region
from nextbest.space.scenarios import Scenarios
from nextbest.support.formatting import format_chance, format_list, format_roughly, format_setting
from nextbest.surrogates.models import Models

# A numeric range of cases is shown at about this many places.
PLACES_SHOWN = 5
# A case is served badly if its objective falls short by this share of the range of the results: short of the
# median case, or of what another setting would give in that case.
SHORTFALL = 0.25
# So it is if a run there is more likely than this to miss a limit or to fail.
RISKY = 0.5


@dataclass(frozen=True)
class Case:
    """The recommended setting in the case that has these `values`.

    `forecasts` are by outcome, and `chance_feasible` is as for the recommendation. If the setting serves the
    case badly, `fault` says how.
    """

    values: Mapping[str, Any]
    forecasts: Mapping[str, Forecast]
    chance_feasible: float
    fault: str = ""

    @property
    def label(self) -> str:
        """As in "substrate = indole"."""
        return format_setting(self.values)


@dataclass(frozen=True)
class ToleranceCost:
    """What would be gained if the parameter `name` were set exactly.

    `gains` are by objective, and `chance` is the gain in that of meeting every limit without failing.
    """

    name: str
    gains: Mapping[str, float]
    chance: float

    def __str__(self) -> str:
        gains = [f"{format_roughly(gain)} in {name}" for name, gain in self.gains.items() if gain > 0]
        gains += [f"{format_chance(self.chance)} of runs"] * (self.chance >= 0.01)
        if not gains:
            return "No tolerance is expected to cost anything at this setting."
        return f"The tolerance of {self.name} costs most: about {format_list(gains)}."


def cases_at(models: Models, region: Region, point: Array) -> tuple[Case, ...]:
    """Each case of the setting at `point` (P,), allowing for the tolerances."""
    history, goal = models.history, models.history.goal
    if not (cases := Scenarios.of(history.space, models.across, {}, PLACES_SHOWN)):
        return ()
    errors, rows = Scenarios.of(history.space, (), goal.tolerances), np.lexsort(cases.cases.T[::-1])
    points = cases(point[None])[rows]
    with models.threads():
        estimates = ByName(estimable_names(models), lambda name: estimate(models, name, points, errors))
        forecasts = forecasts_from(estimates, goal, history.space.names)
        chances = chances_feasible(models, points, errors)
        faults = [
            f"only {format_chance(each)} of runs are good" * (each < RISKY) for each in chances.tolist()
        ]
        ended = [history.trials[number] for number in history.ids("done", "failed")]
        for place, row in enumerate(rows):
            if {each.state for each in ended if each.is_within(cases.case(row))} == {"failed"}:
                faults[place] = "every run of it has failed"
        rivals = cases(models.belief(region).tried)
        for objective in goal.objectives:
            name, sign = objective.name, objective.sign
            own, results = sign * estimates[name].mean, history.measured(name).values
            others = estimate(models, name, rivals)
            best = (sign * others.mean - others.std).reshape(-1, len(cases)).max(axis=0)[rows]
            bar = SHORTFALL * np.ptp(results if len(results) else others.mean)
            for row in np.flatnonzero(np.maximum(best, np.median(own)) - own > bar):
                rival = f", where another setting would give {format_roughly(sign * best[row])}"
                shortfall = f"{name} about {format_roughly(sign * own[row])}"
                faults[row] = faults[row] or shortfall + rival * bool(best[row] - own[row] > bar)
    return tuple(
        Case(cases.case(row), {name: each[place] for name, each in forecasts.items()}, chance, faults[place])
        for place, (row, chance) in enumerate(zip(rows, chances.tolist(), strict=True))
    )


def badly_served(cases: Sequence[Case]) -> Iterator[str]:
    """A sentence that names them, if there are any."""
    if named := [f"{each.label} ({each.fault})" for each in cases if each.fault]:
        yield f"It serves {'these cases' if len(named) > 1 else 'this case'} badly: {format_list(named)}."


def tolerance_costs_at(models: Models, point: Array) -> tuple[ToleranceCost, ...]:
    """At `point` (P,), in the order of their shares of the runs and of the spread of the results."""
    history, goal = models.history, models.history.goal
    if not goal.tolerances:
        return ()

    def expected(exact: Sequence[str]) -> Array:
        fine = Scenarios.of(history.space, models.across, goal.tolerances, FINE_QUADRATURE)
        assert fine and models.scenarios
        scenarios = models.scenarios.without_errors(exact)
        means = [
            each.sign * estimate(models, each.name, point[None], scenarios).mean for each in goal.objectives
        ]
        return np.concatenate([*means, chances_feasible(models, point[None], fine.without_errors(exact))])

    with models.threads():
        gains = np.array([expected([name]) for name in goal.tolerances]) - expected([])
    names = [each.name for each in goal.objectives]
    spreads = [
        np.nanstd([trial.outcomes.get(name, np.nan) for trial in history.done]) or 1.0 for name in names
    ]
    costs = [
        ToleranceCost(name, dict(zip(names, row, strict=False)), row[-1])
        for name, row in zip(goal.tolerances, gains.tolist(), strict=True)
    ]
    return tuple(costs[row] for row in np.argsort(-(gains / [*spreads, 1.0]).sum(axis=1)))
