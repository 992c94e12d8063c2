"""The state that a log of events adds up to. The events' format is in docs/storage.md."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from nextbest.history import events
from nextbest.history.costs import cost_of, fidelity_share
from nextbest.history.formulas import computed, is_proved
from nextbest.history.goals import Goal
from nextbest.history.kinds import Kind, kinds_from_json, limits_only, readings_of, sides_of
from nextbest.history.records import Campaign, Comparison, History
from nextbest.history.rows import with_dropped_choices
from nextbest.history.trials import (
    ENDED,
    NOTHING,
    Frozen,
    Report,
    State,
    Trial,
    is_blank,
    named_values,
    same_setting,
)
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.support.scalars import tupled

_NO_RESULT: dict[str, Any] = dict.fromkeys(("outcomes", "censored", "noise", "notes"), NOTHING)


class Ledger:
    """Folds events into trials and comparisons. Applying one costs the same however many came before."""

    def __init__(
        self, space: Space, goal: Goal, seed: int, callables: Mapping[str, Any], shared: tuple[str, ...] = ()
    ) -> None:
        self.goal, self.seed, self.callables = goal, seed, dict(callables)
        # The events that the open transaction is yet to store; None if there is no transaction.
        self.unsaved: list[events.LogEvent] | None = None
        self.trials: list[Trial] = []
        # The endings that each trial had before its present one.
        self.earlier: dict[int, list[Trial]] = {}
        # The trials that were added, and not suggested.
        self.own: set[int] = set()
        self.pending: dict[int, None] = {}
        # The number of the run that is evaluating each of these pending trials.
        self.running: dict[int, int] = {}
        # The pending trials that wait for any run to start them.
        self.waiting: dict[int, None] = {}
        # For each trial that was ever interrupted, the interruptions since it last reached a new step.
        self.setbacks: dict[int, list[events.Queued]] = {}
        # The Unix time at which each trial was suggested, if durations are the cost.
        self.asked_at: dict[int, float] = {}
        # How many trials are in one of the states `ENDED`.
        self.ended = 0
        # What the goal's functions gave for each result when it was told.
        self.scores: dict[int, Mapping[str, float | None]] = {}
        # For each measured outcome, how many done trials have it in each shape.
        self.shapes: dict[str, Counter[tuple[int, ...]]] = {}
        self.campaigns: dict[str, Campaign] = {}
        self.receipts: dict[str, events.Receipt] = {}
        self.comparisons: list[Comparison] = []
        self.question: tuple[int, ...] | None = None
        # The questions skipped before the first answer, and after each.
        self.skipped: list[list[tuple[int, ...]]] = [[]]
        self._answered: list[tuple[int, ...]] = []
        self._passed_over: tuple[tuple[int, ...], ...] = ()
        self._context: tuple[str, ...] = ()
        # The parameters that a study file says each batch shares. Those that asks have shared join them.
        self.always_shared = self._shared = shared
        self._memory: Mapping[str, Any] = {}
        self._points: Array
        self._history: History | None = None
        self._settled: History | None = None
        self._followed = [*goal.formulas[1:], *goal.measured_margins(space.names)]
        self._verdicts = goal.measured_verdicts(space.names)
        self._use(space)

    @property
    def history(self) -> History:
        """A snapshot, which stays the same object until the next event."""
        if self._history is None:
            if fresh := [trial.params for trial in self.trials[len(self._points) :]]:
                self._points = np.concatenate([self._points, self.space.encode(fresh)])
            self._history = History(
                self.space,
                self._allowed,
                self.goal,
                self.seed,
                tuple(self.trials),
                self._points,
                tuple(self.comparisons),
                self._passed_over,
                self._context,
                self._memory,
                campaigns=tuple(self.campaigns.values()),
                shared=self._shared,
            )
        return self._history

    @property
    def settled(self) -> History:
        """A snapshot that is renewed only when a trial ends. Its pending trials may be out of date."""
        self._settled = self._settled or self.history
        return self._settled

    def trial_at(self, params: Mapping[str, Any], among: Iterable[int] = ()) -> Trial:
        """The trial with this setting among these ids; or else a new one, which has the next id.

        Where a person compares settings, each setting is one option, so every trial is a candidate.
        """
        trials = self.trials if self.goal.subjective else (self.trials[number] for number in among)
        matches = [trial for trial in trials if same_setting(self.space, trial.params, params)]
        exact = (trial for trial in matches if trial.params == params)
        return next(exact, matches[0] if matches else Trial(len(self.trials), params))

    def record(self, *changes: events.LogEvent) -> None:
        """Apply new events, which the open transaction will store."""
        assert self.unsaved is not None
        for event in changes:
            self.unsaved.append(event)
            self.apply(event)

    def apply(self, event: events.LogEvent) -> None:
        """Take one more event into account."""
        self._history = None
        match event:
            case events.Asked(trials, context, memory, time, shared):
                self._shared = tuple(dict.fromkeys([*self._shared, *shared]))
                ids = self._add(trials)
                if time:
                    self.asked_at |= dict.fromkeys(ids, time)
                self._memory, self._context = memory, tuple(context)
            case events.Added(trials):
                self.own.update(self._add(trials))
            case events.Started(number, run, time):
                self.waiting.pop(number, None)
                self.running[number] = run
                self.trials[number] = replace(self.trials[number], last_heard=time)
            case events.Queued(number, died, preempted):
                self.running.pop(number, None)
                self.waiting[number] = None
                if died or preempted:
                    self.setbacks.setdefault(number, []).append(event)
            case events.Resumed():
                self._resume(event)
            case events.StepsRaised():
                self._raise_steps(event)
            case events.Told():
                self._tell(event)
            case events.Reported():
                self._report(event)
            case events.Failed(_, error):
                self._end(event, lacks_number=error == events.NO_NUMBER)
            case events.Stopped():
                # The `Told` that may come just before only carries its other outcomes.
                self._end(event, corrects=False)
            case events.Cancelled(number, error):
                self._end(event)
                # Format 2 has no `Replaced`, but cancels the old trial just after adding the new one.
                if number < (newest := len(self.trials) - 1) and error == events.REPLACED.format(newest):
                    self.apply(events.Replaced(number, newest))
            case events.Blocked(number, block):
                self.trials[number] = replace(self.trials[number], block=block)
            case events.Replaced(number, by):
                self.trials[number] = replace(self.trials[number], replaced_by=by)
            case events.Receipt(key):
                self.receipts[key] = event
            case events.Offered(options):
                # A skip is taken back by offering its options in place of an open question.
                if self.question and self.skipped[-1][-1:] == [tuple(options)]:
                    self.skipped[-1].pop()
                self.question = tuple(options)
                self._passed_over += (self.question,)
            case events.Skipped(options):
                self.skipped[-1].append(tuple(options))
                self.question = None
                self._passed_over += (tuple(options),)
            case events.Compared(winner, losers, tie):
                self._compare(Comparison(winner, tuple(losers), tie))
            case events.Undone():
                self.skipped.pop()
                self.question = self._retract(-1)
                self._passed_over = (self.question,)
            case events.Retracted(answer):
                self.skipped[answer] += self.skipped.pop(answer + 1)
                self._retract(answer)
            case events.ParameterAdded(name, value, numbers):
                for number in numbers:
                    self._extend(number, {name: tupled(value)})
            case events.CampaignAdded(title, columns):
                cells = {name: list(map(tupled, column)) for name, column in columns.items()}
                self.campaigns[title] = Campaign(title, cells)
            case events.KindsChanged(kinds):
                self._declare(kinds_from_json(kinds))
            case events.SpaceChanged(space):
                self._use(space if isinstance(space, Space) else Space.from_json(space, self.callables))

    def _use(self, space: Space) -> None:
        """Encode the trials afresh, in another space."""
        self.space, self._settled = space, None
        for trial in self.trials:
            self._update(trial.id, cheap=fidelity_share(space, trial.params) < 1)
        self._points = np.empty((0, space.dimension))
        known = self.goal.known_constraints(space.names)
        self._known = Space(space.parameters, known) if known else None
        self._allowed = (
            Space(space.parameters, [*space.constraints, *known], space.candidates) if known else space
        )

    def _add(self, entries: Sequence[events.NewTrial]) -> range:
        """Add pending trials, and return their ids."""
        ids = range(len(self.trials), len(self.trials) + len(entries))
        for number, entry in zip(ids, entries, strict=True):
            params = Frozen({name: tupled(value) for name, value in entry["params"].items()})
            cheap, steps = fidelity_share(self.space, params) < 1, entry.get("steps")
            self.trials.append(
                Trial(number, params, reason=entry["reason"], cheap=cheap, planned_steps=steps)
            )
            self.pending[number] = None
        return ids

    def _extend(self, number: int, values: Mapping[str, Any]) -> None:
        """Give a trial, in all its versions, the values of further parameters."""
        versions = [*self.earlier.get(number, ()), self.trials[number]]
        *before, self.trials[number] = (
            replace(each, params=Frozen({**each.params, **values})) for each in versions
        )
        if before:
            self.earlier[number] = before

    def _tell(self, told: events.Told) -> None:
        if told.scores:
            self.scores[told.trial] = told.scores
        readings = readings_of(_revived_values(told.outcomes), told.censored)
        noise, notes = _frozen(_revived_values(told.noise)), _frozen(told.notes)
        self._judge(told.trial, readings, noise=noise, notes=notes, duration=told.duration)

    def _report(self, event: events.Reported) -> None:
        trial, value = self.trials[event.trial], _revived(event.value)
        # Format 2 kept only the objective.
        readings = readings_of(_revived_values(event.outcomes), event.censored)
        readings = readings or dict.fromkeys(self.goal.plain_names[:1], value)
        if event.step > trial.curve.last_step and trial.id in self.setbacks:
            self.setbacks[trial.id] = []
        curve = trial.curve.with_report(event.step, self._as_report(trial, value, readings, event.notes))
        # The seconds up to an earlier step are only a part of the trial's duration.
        duration = event.duration if event.step == curve.last_step else None
        self._update(trial.id, curve=curve, duration=duration, last_heard=event.time)

    def _as_report(
        self, trial: Trial, value: Any, readings: Mapping[str, Any], notes: Mapping[str, str]
    ) -> Report:
        goal, values = self.goal, named_values(self.space, trial.params, readings)
        if sides_of(readings) and not is_blank(value):
            value = computed(goal.formulas[0], values, goal.kinds)
        derived = {name: computed(formula, values, goal.kinds) for name, formula in goal.computed.items()}
        others = tuple(formula.value(limits_only(values)) for formula in self._followed)
        return Report(value, readings, _frozen(notes), _frozen(derived), others)

    def _resume(self, event: events.Resumed) -> None:
        """Its last step stays in its curve. A pause is no correction, so no version is kept."""
        trial = self.trials[event.trial]
        self._update(trial.id, state="pending", planned_steps=event.steps, **_NO_RESULT)
        self.pending[trial.id], self.ended, self._settled = None, self.ended - 1, None
        if event.time:
            self.asked_at[trial.id] = event.time - (trial.duration or 0)

    def _raise_steps(self, event: events.StepsRaised) -> None:
        """A result becomes its trial's last report. A trial that ended by itself before that stays done."""
        self.goal, self._settled = replace(self.goal, steps=event.steps), None
        for trial in self.trials:
            if trial.state == "done" and trial.curve.last_step in (0, event.before):
                value = trial.outcomes.get(self.goal.objectives[0].name, math.nan)
                report = self._as_report(trial, value, self.measured_in(trial), trial.notes)
                curve = trial.curve.with_report(event.before, report)
                self._settle(trial.id, "stopped", curve=curve, planned_steps=event.before, **_NO_RESULT)
            else:
                self._update(trial.id)

    def _judge(self, number: int, readings: dict[str, Any], **changes: Any) -> None:
        """Mark a trial done, with these `readings` and all that the goal makes of them."""
        goal, params = self.goal, self.trials[number].params
        values = named_values(self.space, params, readings)
        readings |= {name: computed(formula, values, goal.kinds) for name, formula in goal.computed.items()}
        outcomes, censored = Frozen(limits_only(readings)), _frozen(sides_of(readings))
        # A test such as ~(x > 2) is true of a missing reading, so those are left out.
        known = {name: value for name, value in values.items() if not is_blank(outcomes.get(name, 0.0))}
        feasible = self._obeys(params) and all(is_proved(each, known, goal.kinds) for each in self._verdicts)
        self._settle(number, "done", outcomes=outcomes, censored=censored, feasible=feasible, **changes)

    def _declare(self, kinds: Mapping[str, Kind]) -> None:
        """An outcome's bounds decide what its limits prove, so those are judged again."""
        self.goal = replace(self.goal, kinds=kinds)
        for trial in self.trials:
            if trial.state == "done" and trial.censored:
                self._judge(trial.id, self.measured_in(trial))

    def measured_in(self, trial: Trial) -> dict[str, Any]:
        """The trial's readings, without the objectives that are computed from them."""
        return {name: each for name, each in trial.readings.items() if name not in self.goal.computed}

    def _obeys(self, params: Mapping[str, Any]) -> bool:
        """Whether the goal's constraints on parameters hold, by the rule that suggestions are held to."""
        if (known := self._known) is None:
            return True
        # A choice that the space has since dropped is judged by its own value, not by its encoding.
        known = with_dropped_choices(known, [params], known.constraints)
        return bool(known.rules.hold(known.coding.amounts([params]))[0])

    def _end(self, event: events.Failed | events.Cancelled | events.Stopped, **changes: Any) -> None:
        state = cast(State, event.name)
        self._settle(event.trial, state, error=event.error, duration=event.duration, **changes)
        if event.trial in (self.question or ()):
            self.question = None

    def _settle(self, number: int, state: State, *, corrects: bool = True, **changes: Any) -> None:
        for unsettled in (self.pending, self.running, self.waiting):
            unsettled.pop(number, None)
        self.ended += (state in ENDED) - (self.trials[number].state in ENDED)
        changes = {"error": None, "feasible": False, "lacks_number": False} | changes
        before = self.trials[number]
        after, self._settled = self._update(number, state=state, **changes), None
        self._count_shapes(before, -1)
        self._count_shapes(after, 1)
        if corrects and before.state != "pending" and before != after:
            self.earlier.setdefault(number, []).append(before)

    def _update(self, number: int, duration: float | None = None, **changes: Any) -> Trial:
        """Change a trial, which keeps its duration unless there is a new one, and price it again."""
        trial = self.trials[number]
        trial = replace(trial, duration=trial.duration if duration is None else duration, **changes)
        vars(trial)["cost"] = cost_of(self.goal, self.space, trial)
        self.trials[number] = trial
        return trial

    def _count_shapes(self, trial: Trial, change: int) -> None:
        for name, value in trial.outcomes.items() if trial.state == "done" else ():
            if name not in self.goal.computed and not is_blank(value):
                counts, shape = self.shapes.setdefault(name, Counter()), getattr(value, "shape", ())
                counts[shape] += change
                if not counts[shape]:
                    del counts[shape]
                if not counts:
                    del self.shapes[name]

    def _compare(self, comparison: Comparison) -> None:
        options = sorted((comparison.winner, *comparison.losers))
        as_offered = self.question if self.question and sorted(self.question) == options else tuple(options)
        self._answered.append(as_offered)
        self.comparisons.append(comparison)
        self.skipped.append([])
        self.question, self._passed_over = None, ()
        if self.goal.subjective:
            for number in options:
                self._settle(number, "done", feasible=True)

    def _retract(self, answer: int) -> tuple[int, ...]:
        """Forget an answer, and give its options as they were offered."""
        self.comparisons.pop(answer)
        offered = self._answered.pop(answer)
        compared = {number for options in self._answered for number in options}
        for number in offered if self.goal.subjective else ():
            if number not in compared and self.trials[number].state == "done":
                self._settle(number, "pending")
                self.pending[number] = None
        return offered


def _frozen(values: Mapping[str, Any]) -> Frozen:
    return Frozen(values) if values else NOTHING


def stored(value: Any) -> Any:
    """A number or an array as JSON, in which NaN is null."""
    if np.ndim(value):
        return np.where(np.isnan(value), np.array(None), value).tolist()
    return None if math.isnan(value) else float(value)


def stored_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: stored(value) for name, value in values.items()}


def _revived_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _revived(value) for name, value in values.items()}


def _revived(value: Any) -> Any:
    """The number or the read-only array that `stored` wrote."""
    if not isinstance(value, list):
        return math.nan if value is None else value
    array = np.array(value, dtype=float)
    array.flags.writeable = False
    return array
