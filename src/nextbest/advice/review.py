"""What to bear in mind about a recommendation, in the sentences that every front end shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextbest.advice.agreement import agreement, in_words
from nextbest.advice.estimates import estimates_in_use
from nextbest.advice.forecasts import Forecast, forecasts_from, format_reading
from nextbest.advice.gains import SURVEYED
from nextbest.advice.naming import Naming
from nextbest.advice.robustness import Case, ToleranceCost, badly_served, cases_at, tolerance_costs_at
from nextbest.advice.validation import FEWEST_RESULTS, Verdict, judge, judge_answers, validation
from nextbest.history import Trial
from nextbest.history.trials import leaders
from nextbest.numerics.arrays import Array
from nextbest.space import Mixture, Region
from nextbest.support.formatting import format_cell, format_chance, format_list
from nextbest.surrogates.models import Models
from nextbest.surrogates.preferences import PreferenceModels

# A chance of meeting the limits below this is worth a warning.
SAFE = 0.9


@dataclass(frozen=True, eq=False)
class Review:
    """A second look at `params`, or the `point` (P,), which `models` recommend in `region`.

    `trials` were run there. The models take the trials `beyond_a_cliff` for failures.
    """

    models: Models
    region: Region
    params: Mapping[str, Any]
    point: Array
    trials: Sequence[Trial]
    chance_feasible: float
    beyond_a_cliff: Sequence[Trial]
    naming: Naming

    @cached_property
    def forecasts(self) -> dict[str, Forecast]:
        """What to expect of one new run."""
        return self._forecasts_at(self.point)

    @property
    def settings_region(self) -> Region:
        """Where other settings lie."""
        return self.models.settings_region(self.region)

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """What to expect in each case."""
        return cases_at(self.models, self.region, self.point)

    @cached_property
    def tolerance_costs(self) -> tuple[ToleranceCost, ...]:
        """What each tolerance costs, the most first."""
        return tolerance_costs_at(self.models, self.point)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """How far to trust the model of each outcome that the goal reads, and of a person's preferences."""
        judged = {name: judge(validation(self.models, name)) for name in self._measured}
        if isinstance(self.models, PreferenceModels):
            judged["preferences"] = judge_answers(self.models.agreement)
        return judged

    @property
    def cautions(self) -> tuple[str, ...]:
        """Reasons to hesitate, the gravest first."""
        return (
            *self._distrust(),
            *self._risks(),
            *badly_served(self.cases),
            *self._discounted(),
            *self._isolated(),
        )

    @property
    def remarks(self) -> tuple[str, ...]:
        """What helps to understand the choice, and is no reason to hesitate."""
        safe = self.aim and self.chance_feasible >= SAFE
        chance = [f"The chance that a new run there {self.aim} is {format_chance(self.chance_feasible)}."]
        related = in_words(agreement(self.models), len(self.models.history.done))
        return (
            *(chance if safe else ()),
            *self._in_use(),
            *self._cliff(),
            *self._passed_over(),
            *related,
            *self._blocks(),
            *self._unmeasured_noise(),
            *self._islands(),
        )

    @property
    def next_step(self) -> str:
        """The one thing to do now, where there is no objective to base a decision on."""
        remedies = [each.remedy for each in self.verdicts.values() if not each.is_useful]
        if remedies:
            return remedies[0]
        if not any(trial.state == "done" for trial in self.trials):
            return "Try the recommended setting once, to confirm it, before you rely on it."
        if self.cautions:
            return "Read the cautions, and repeat the recommended setting before you rely on it."
        return "Use the recommended setting. If it is not good enough, ask for further suggestions."

    @property
    def aim(self) -> str:
        """What `chance_feasible` is the chance of; empty if there are no limits, and nothing has failed."""
        history = self.models.history
        limited = history.goal.measured_margins(history.space.names)
        return " and ".join(
            ["meets every limit"] * bool(limited) + ["does not fail"] * self.models.has_failures
        )

    @cached_property
    def _measured(self) -> list[str]:
        history = self.models.history
        return [name for name in history.needed if len(history.measured(name).ids)]

    @cached_property
    def _outliers(self) -> list[tuple[str, Trial]]:
        trials, outcome = self.models.history.trials, self.models.outcome
        return [
            (name, trials[number]) for name in self._measured for number in sorted(outcome(name).outliers)
        ]

    def _forecasts_at(self, point: Array) -> dict[str, Forecast]:
        history = self.models.history
        found = forecasts_from(estimates_in_use(self.models, point[None]), history.goal, history.space.names)
        return {name: forecast for name, (forecast,) in found.items()}

    def _distrust(self) -> Iterator[str]:
        for name, verdict in self.verdicts.items():
            if not verdict.is_useful:
                yield f"{name}: {verdict.finding}"
            elif verdict.is_overconfident:
                yield f"{name}: The model's ranges have been too narrow, so allow for wider ones."

    def _risks(self) -> Iterator[str]:
        history = self.models.history
        if self.chance_feasible < SAFE:
            yield f"The chance that a new run there {self.aim} is only {format_chance(self.chance_feasible)}."
        if failed := [trial for trial in self.trials if trial.state == "failed"]:
            yield f"This setting failed in {self.naming(*failed)}."
        beyond = [name for name in history.beyond_tried(self.point) if name not in self.models.across]
        if beyond and not self.trials:
            yield f"It lies outside all that was tried in {format_list(beyond)}, so confirm it with a run."

    def _discounted(self) -> Iterator[str]:
        for name in dict(self._outliers):
            trials = [trial for each, trial in self._outliers if each == name]
            readings = format_list([format_cell(trial.readings[name]) for trial in trials])
            them = "them" if len(trials) > 1 else "it"
            yield (
                f"The {name} of {self.naming(*trials)}, {readings}, is discounted, because the results "
                f"nearby disagree. Check or repeat {them}."
            )

    def _isolated(self) -> Iterator[str]:
        """A result there that stands off from the rest by more than their whole range may be a slip."""
        for name in self._measured if len(self.trials) == 1 else ():
            (trial,), (ids, values) = self.trials, self.models.history.measured(name)[:2]
            others = values[ids != trial.id]
            if values.ndim == 1 and len(others) >= FEWEST_RESULTS and np.ptp(values) > 2 * np.ptp(others) > 0:
                reading = f"The {name} of {self.naming(trial)}, {format_cell(trial.readings[name])},"
                yield f"{reading} is far beyond all other results. Check or repeat it."

    def _passed_over(self) -> Iterator[str]:
        """Why the setting is not that of a trial that leads by its measured results."""
        history = self.models.history
        within = (trial for trial in history.done if trial.is_within(self.region.fixed))
        front = leaders(history.goal, within) if history.goal.objectives and not self.models.scenarios else []
        if not front or {trial.id for trial in front} & {trial.id for trial in self.trials}:
            return
        if len(history.goal.objectives) > 1:
            yield "It is no measured trade-off, since the model discounts or doubts each of those."
            return
        best, (objective,) = front[0], history.goal.objectives
        name, point = objective.name, history.points[[best.id]]
        there, here = self._forecasts_at(point[0]).get(name), self.forecasts.get(name)
        if not self.region.contains(point)[0]:
            blends = [each for each in history.space.constraints if isinstance(each, Mixture)]
            is_near = blends and all(each.is_as_weighed(best.params) for each in blends)
            why = "no allowed blend near it is expected to do better"
            why = why if is_near else "its setting is outside what is now allowed"
        elif any(trial.id == best.id for _, trial in self._outliers):
            why = "its result is discounted"
        elif there and here and objective.sign * (here.mean - there.mean) > 0:
            why = f"all the results together suggest {there} for a repeat of it, and {here} here"
            why = f"once the offsets of blocks are taken out, {why}" if history.has_blocks else why
        elif self.aim:
            why = f"it is less sure that a repeat of it {self.aim}"
        else:
            why = "its setting is off the parameters' steps, or is expected to do no better"
        reading = format_reading(history.goal, best, name)
        yield f"The best measured {name} is {reading}, in {self.naming(best)}, but {why}."

    def _in_use(self) -> Iterator[str]:
        goal, across = self.models.history.goal, self.models.across
        if self.models.scenarios:
            over = format_list(
                [*(f"each {name}" for name in across), *["the tolerances"] * bool(goal.tolerances)]
            )
            worst = format_list([each.name for each in goal.objectives if each.share < 1])
            means = f"Forecasts are means over {over}" + (
                worst and f", and that of {worst} is over the worst of them"
            )
            yield f"{means}. Their ranges are for a single run."
        if goal.tolerances and self.aim:
            faults = " or ".join(
                ["outside the limits"] * bool(self.models.limits) + ["to fail"] * self.models.has_failures
            )
            yield f"In use, expect {format_chance(1 - self.chance_feasible)} of runs {faults}."
        if self.tolerance_costs:
            yield str(self.tolerance_costs[0])

    def _cliff(self) -> Iterator[str]:
        if self.beyond_a_cliff:
            yield (
                f"The results of {self.naming(*self.beyond_a_cliff)} are far worse than all the others, so "
                "they count as failures here. The forecast is for a run that does not fail."
            )

    def _blocks(self) -> Iterator[str]:
        history = self.models.history
        if history.has_blocks:
            yield (
                f"The results come from {len(set(history.blocks[history.ids('done')]))} blocks, each with "
                "its own offset. Forecasts and chances are for an average block."
            )

    def _unmeasured_noise(self) -> Iterator[str]:
        # A pass or a fail has no noise beside its chance.
        numbers = [name for name in self._measured if not validation(self.models, name).predicted.is_chance]
        if names := [name for name in numbers if not self.models.noise_is_measured(name)]:
            yield (
                f"No setting was run twice{' in one block' * self.models.history.has_blocks}, "
                f"so the noise in {format_list(names)} is inferred, not measured. "
                "If results can vary from run to run, a few repeats will make the ranges surer."
            )

    def _islands(self) -> Iterator[str]:
        if self.region.space.callables and self.region.listing(SURVEYED) is None:
            yield (
                "What a function allows is found by trial and error, so a small, separate region may have "
                "been missed. If you know of one, add a setting in it."
            )
