"""A trial's reports of its steps: which step each belongs to, and whether the trial goes on after it."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nextbest.history import Trial
from nextbest.history.events import Reported, Stopped
from nextbest.history.ledger import Ledger, stored, stored_values
from nextbest.history.trials import Block, named_values, same_reading, same_values
from nextbest.study import changes
from nextbest.study.results import Result, merged, require_cost, require_fitting
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count, is_number, shown, whole

if TYPE_CHECKING:
    from nextbest.strategy.stopping import Stopping

STEP = "step"


@dataclass(frozen=True)
class Step:
    """The `result` after the step with this `number`, which counts from 1."""

    number: int
    result: Any


@dataclass(frozen=True)
class Refused:
    """What a trial gives in place of a result when a `report` of a step cannot be used."""

    report: Any
    reason: str


class StepNumbers:
    """Numbers the reports of one attempt at a trial: by their own "step", or else by counting.

    If the first report's "step" is none of the study's `steps`, it counts something else, such as batches,
    and is an outcome like any other. So it is if the study's own `names` include it.
    """

    def __init__(self, steps: int, names: Collection[str], first: int = 1) -> None:
        self._steps, self._first = steps, first
        self._heeds_key = STEP not in names
        self._latest: Step | None = None

    def place(self, report: Any) -> Step:
        """The next report as a step, which lies beyond the last if the trial runs on."""
        latest = self._latest
        counted = latest.number + 1 if latest else self._first
        stated = report.get(STEP) if isinstance(report, Mapping) else None
        is_in_range = is_number(stated) and stated in range(1, self._steps + 1)
        if stated is not None and not is_in_range and latest is None:
            self._heeds_key = False
        if stated is None or not self._heeds_key:
            self._latest = Step(counted, report)
            return self._latest
        if not is_in_range and not (is_number(stated) and stated == counted):
            raise InvalidInput(
                f"Steps count from 1 to {self._steps}, so {shown(stated)} is not one of them. "
                f"If {STEP!r} counts something else, give it another name."
            )
        step = Step(int(stated), {name: value for name, value in report.items() if name != STEP})
        if latest and step.number <= latest.number:
            # A closing summary may repeat the latest step, or give the final result after the last.
            is_repeat = step.number == latest.number and repr(step.result) == repr(latest.result)
            if not (is_repeat or step.number == self._steps):
                raise InvalidInput(
                    f"Step {latest.number} gave {shown(latest.result)}, and then step {step.number} gave "
                    f"{shown(step.result)}. Give one result for each step, in order."
                )
            step = step if is_repeat else Step(counted, step.result)
        self._latest = step
        return step


def report(
    ledger: Ledger, stopping: "Stopping", which: changes.Which, step: Any, result: Result, *, correct: bool
) -> bool:
    """Record a step, and end the trial if that is its last. Returns whether it goes on."""
    if not (steps := ledger.goal.steps):
        raise InvalidInput("This study has no steps to report. Create it with Study(..., steps=50).")
    step = checked_count("The step, which counts from 1,", whole(step, "The step"), most=steps)
    trial = changes.trial_for(ledger, which, ledger.pending)
    whole_result = _merged(ledger, trial, step, result, correct=correct)
    if not correct and _is_known(trial, step, whole_result):
        return trial.state == "pending"
    is_amended = step in trial.curve or (correct and trial.state == "done")
    if trial.state == "cancelled" or not (trial.state in ("pending", "stopped") or is_amended):
        raise InvalidInput(f"Trial {trial.id} is {trial.state}, so it takes no report of step {step}.")
    goes_on = record_step(ledger, stopping, trial.id, step, changes.timed(ledger, trial, whole_result))
    trial = ledger.trials[trial.id]
    if trial.state == "done":
        if step == steps:
            changes.tell(ledger, trial, result, correct=correct)
    elif not (goes_on and step < steps) and (trial.state != "failed" or trial.lacks_number):
        _end_as_reported(ledger, trial, step)
    return ledger.trials[trial.id].state == "pending"


def tell(
    ledger: Ledger, which: changes.Which, result: Result, block: Block | None, *, correct: bool
) -> Trial:
    """See `Study.tell`. For a stopped trial, a result that repeats its last step adds to that report."""
    trial = changes.subject(ledger, which, correct=correct)
    step = trial.curve.last_step
    may_repeat = trial.state == "stopped" and not correct and not result.blank
    if may_repeat and objective_in(ledger, trial, result) == trial.curve.report(step).number:
        report(ledger, lambda *_: True, trial, step, result, correct=False)
    else:
        changes.tell(ledger, which, result, correct=correct)
    return changes.place(ledger, ledger.trials[trial.id], block, correct=correct)


def record_step(ledger: Ledger, stopping: "Stopping", number: int, step: int, result: Result) -> bool:
    """Add to a trial's curve. Returns whether it may go on, and leaves it to the caller to end it."""
    value = objective_in(ledger, ledger.trials[number], result)
    require_fitting(ledger, ledger.trials[number], result)
    details = result.duration, stored_values(result.outcomes), result.notes, result.censored, time.time()
    ledger.record(Reported(number, step, stored(value), *details))
    trial = ledger.trials[number]
    if trial.state != "pending" or math.isnan(value):
        return False
    if step == ledger.goal.steps:
        return True
    return step < trial.planned_steps if trial.planned_steps else not stopping(trial, ledger.settled)


def stop(ledger: Ledger, trial: Trial, last: Result) -> Trial:
    """End a trial early. It keeps its `last` report, but for what the goal would take for a final result."""
    require_fitting(ledger, trial, last)
    require_cost(ledger, trial, last)
    kept = last.without(ledger.goal.readers(named_values(ledger.space, trial.params, last.outcomes)))
    return changes.end(ledger, trial, Stopped, None, correct=True, keeping=kept, duration=last.duration)


def objective_in(ledger: Ledger, trial: Trial, result: Result) -> float:
    """The first objective's value in a report; or NaN if the run has diverged, in any objective."""
    formula, values = ledger.goal.formulas[0], named_values(ledger.space, trial.params, result.outcomes)
    for name in formula.reads(values) if result.outcomes or result.notes else ():
        if name not in values:
            raise InvalidInput(
                f"{formula.label} reads {name!r}, which the report lacks. Give it at each step."
            )
    return math.nan if _has_diverged(ledger, trial, result) else formula.value(values)


def as_final(ledger: Ledger, trial: Trial, last: Result) -> Result:
    """A trial's `last` report as its result. If it has diverged, nothing that the goal reads counts."""
    if not _has_diverged(ledger, trial, last):
        return last
    read = ledger.goal.readers(named_values(ledger.space, trial.params, last.outcomes))
    blanks = {name: math.nan * value for name, value in last.outcomes.items() if name in read}
    return replace(last, readings={**last.readings, **blanks})


def _has_diverged(ledger: Ledger, trial: Trial, result: Result) -> bool:
    values = named_values(ledger.space, trial.params, result.outcomes)
    given = (each for each in ledger.goal.formulas if values.keys() >= set(each.reads(values)))
    return any(math.isnan(formula.value(values)) for formula in given)


def record_attempt(ledger: Ledger, stopping: "Stopping", number: int, step: int, result: Result) -> bool:
    """`record_step` for a run. A trial that makes steps again goes on until it has caught up."""
    trial = ledger.trials[number]
    if step > trial.curve.last_step:
        return record_step(ledger, stopping, number, step, result)
    if not _is_known(trial, step, replace(result, duration=None)):
        rule = stopping if step == trial.curve.last_step else lambda *_: False
        return record_step(ledger, rule, number, step, result)
    return trial.state == "pending" and not math.isnan(trial.curve.report(step).number)


def _end_as_reported(ledger: Ledger, trial: Trial, step: int) -> None:
    """End a trial by its last report, or by the one of `step` if the run diverged there."""
    has_diverged = math.isnan(trial.curve.report(step).number)
    step = step if has_diverged else trial.curve.last_step
    last = replace(_result_at(trial, step), duration=trial.duration)
    if step == ledger.goal.steps or math.isnan(trial.curve.report(step).number):
        changes.tell(ledger, trial, as_final(ledger, trial, last), correct=True)
    else:
        stop(ledger, trial, last)


def _result_at(trial: Trial, step: int) -> Result:
    report = trial.curve.report(step)
    return Result(report.readings, notes=report.notes)


def _merged(ledger: Ledger, trial: Trial, step: int, told: Result, *, correct: bool) -> Result:
    """All that is known of a step once `told` has been added, by the rules that `tell` follows."""
    value = objective_in(ledger, trial, told)
    if step not in trial.curve:
        return told
    known = trial.curve.report(step).number
    if not (correct or same_reading(known, value)):
        raise InvalidInput(
            f"Trial {trial.id} already has {shown(trial.curve[step])} at step {step}, not {shown(value)}. "
            "To replace it, pass correct=True."
        )
    if correct and told.blank:
        return told
    return merged(trial, _result_at(trial, step), told, correct=correct)


def _is_known(trial: Trial, step: int, result: Result) -> bool:
    if step not in trial.curve:
        return False
    before = _result_at(trial, step)
    has_same_time = step < trial.curve.last_step or result.duration in (None, trial.duration)
    return same_values(before.readings, result.readings) and before.notes == result.notes and has_same_time
