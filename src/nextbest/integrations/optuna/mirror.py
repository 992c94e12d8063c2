"""A nextbest study that is kept in step with the trials of an Optuna study.

A model needs finite numbers, so some are imputed for what was not measured. Those change as more trials
finish.
"""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from nextbest import InvalidInput, Maximize, Minimize, SpaceExhausted, Study, Trial
from nextbest.integrations.optuna.outline import Outline
from nextbest.support.scalars import shown

logger = logging.getLogger(__name__)


class Related(NamedTuple):
    """The `settings` of a study's completed trials, and their values as `gains`, by objective."""

    name: str
    settings: Sequence[Mapping[str, Any]]
    gains: Sequence[Sequence[float]]

    @classmethod
    def of(cls, study: object) -> "Related":
        if not isinstance(study, optuna.Study):
            raise InvalidInput(f"learn_from takes an Optuna study or a list of them, not {shown(study)}.")
        trials = list(filter(is_complete, study.get_trials(deepcopy=False)))
        if not trials:
            raise InvalidInput(f"The study {study.study_name!r} has no completed trial to learn from.")
        signs = [1 if each == StudyDirection.MAXIMIZE else -1 for each in study.directions]
        gains = [[sign * each.values[index] for each in trials] for index, sign in enumerate(signs)]
        return cls(study.study_name, [each.params for each in trials], gains)

    def teach(self, study: Study, outline: Outline) -> None:
        """Objectives are matched in order. Optuna shows a space by degrees, so no overlap is only logged."""
        import pandas as pd

        columns = {}
        for name, distribution in outline.distributions.items():
            cells = [setting.get(name) for setting in self.settings]
            if isinstance(distribution, CategoricalDistribution):
                cells = [
                    distribution.choices.index(each) if each in distribution.choices else None
                    for each in cells
                ]
            columns[outline.aliases[name]] = cells
        for objective, gains in zip(study.goal.objectives, self.gains, strict=False):
            columns[objective.name] = [objective.sign * gain for gain in gains]
        try:
            study.learn_from(pd.DataFrame(columns, dtype=object))
        except InvalidInput:
            message = (
                "Nothing is learnt from the study %r: it varies none of %s, or its values are all equal."
            )
            logger.warning(message, self.name, list(outline.distributions))


class Mirror:
    """Tells its study only what has changed, and starts afresh only if the outline changes.

    `options` are keywords of `Study`, which learns from the `related` studies.
    """

    def __init__(
        self,
        directions: Sequence[StudyDirection],
        options: Mapping[str, Any],
        related: Sequence[Related] = (),
    ) -> None:
        self.outline = Outline.of([])
        self._objectives = [
            (Maximize if direction == StudyDirection.MAXIMIZE else Minimize)(f"value{index}")
            for index, direction in enumerate(directions)
        ]
        self._directions = directions
        self._options, self._related = options, related
        self._study: Study | None = None
        self._completed: list[FrozenTrial] = []
        self._seen = 0
        # The rest are by Optuna's trial numbers.
        self._unfinished: list[int] = []
        self._suggested: dict[int, dict[str, Any]] = {}
        self._mirrored: dict[int, Trial] = {}
        self._told: dict[int, dict[str, float] | None] = {}

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        """Catch up with all the `trials` of the Optuna study, in the order of their numbers."""
        changed = [*(trials[number] for number in self._unfinished), *trials[self._seen :]]
        completed = [trial for trial in changed if is_complete(trial)]
        self._completed += completed
        if not all(map(self.outline.explains, completed)):
            before, self.outline = self.outline, Outline.of(self._completed)
            if self._study and self.outline.differs_only_in_ranges(before):
                self._study.change_space(self.outline.space())
            else:
                self._study, self._mirrored, self._told, changed = self._new_study(), {}, {}, list(trials)
        self._seen = len(trials)
        self._unfinished = [trial.number for trial in changed if not trial.state.is_finished()]
        if self._study:
            for trial in changed:
                self._reflect(self._study, trial)
            if len(self._unfinished) < len(changed):
                self._tell(self._study, [trial for trial in trials if trial.state.is_finished()])

    def suggest(self, trial: FrozenTrial, free: Collection[str]) -> dict[str, Any] | None:
        """Optuna's parameters for a running `trial`, or None if it has ended or every point is tried.

        Enqueued values are held. So are parameters that are not `free`, at their latest values.
        """
        if not self._study or trial.state.is_finished():
            return None
        held = {name: value for name, value in self._completed[-1].params.items() if name not in free}
        try:
            asked = self._study.ask(fixed=self.outline.inward(held | _decided(trial), trial.number))
        except SpaceExhausted:
            return None
        if earlier := self._mirrored.get(trial.number):
            self._study.cancel(earlier)
        self._mirrored[trial.number] = asked
        self._suggested[trial.number] = params = self.outline.outward(asked.params)
        return params

    def has_stopped(self, number: int) -> bool:
        """Whether the reports of Optuna's trial `number` have ended the trial that mirrors it."""
        mirrored = self._mirrored.get(number)
        return bool(
            self._study and mirrored and self._study.trials[mirrored.id].state in ("stopped", "failed")
        )

    def _new_study(self) -> Study | None:
        if not self.outline.distributions:
            return None
        limits = [f"excess{index} <= 0" for index in range(len(self.outline.constraints))]
        study = Study(self.outline.space(), self._objectives, constraints=limits, **self._options)
        for each in self._related:
            each.teach(study, self.outline)
        return study

    def _reflect(self, study: Study, trial: FrozenTrial) -> None:
        """Record what a trial really runs, which may not be what was suggested."""
        params = self._suggested.get(trial.number, {}) | _decided(trial)
        try:
            setting = study.space.check(self.outline.inward(params, trial.number))
        except ValueError:  # it has not asked for all of its parameters, or never got that far
            setting = None
        mirrored = self._mirrored.pop(trial.number, None)
        if mirrored and mirrored.params != setting:
            study.cancel(mirrored, correct=True)
            mirrored = None
        if setting is not None:
            self._mirrored[trial.number] = mirrored = mirrored or study.add(setting)
            if study.goal.steps:
                _report(study, study.trials[mirrored.id], trial)

    def _tell(self, study: Study, finished: Sequence[FrozenTrial]) -> None:
        """Tell the new results, and correct the earlier ones that they change."""
        names = [objective.name for objective in self._objectives]
        results = {
            number: dict(zip(names, values, strict=True))
            for number, values in final_values(finished, self._directions[0]).items()
        }
        for index, constraint in enumerate(self.outline.constraints):
            known = excesses(finished, constraint)
            for number, result in results.items():
                result[f"excess{index}"] = known.get(number, math.nan)
        states = [each.state for each in study.trials]
        for trial in finished:
            mirrored, outcomes = self._mirrored.get(trial.number), results.get(trial.number)
            if mirrored and trial.state == TrialState.PRUNED and states[mirrored.id] == "stopped":
                continue  # Its curve tells of it.
            # Dicts that hold the same object `math.nan` are equal.
            if mirrored and self._told.get(trial.number, {}) != outcomes:
                self._told[trial.number] = outcomes
                if outcomes:
                    study.tell(mirrored, outcomes, correct=True)
                else:
                    study.fail(mirrored, correct=True)


def _report(study: Study, mirrored: Trial, trial: FrozenTrial) -> None:
    """Pass on the new reports, counted from 1. The last step is left to the trial's final value."""
    reported = sorted(trial.intermediate_values)
    for step in range(len(mirrored.curve) + 1, min(len(reported) + 1, study.goal.steps or 0)):
        if study.trials[mirrored.id].state in ("pending", "stopped"):
            study.report(mirrored, step, trial.intermediate_values[reported[step - 1]])


def _decided(trial: FrozenTrial) -> dict[str, Any]:
    """The values that a trial has taken, and those that were enqueued for it."""
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}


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
