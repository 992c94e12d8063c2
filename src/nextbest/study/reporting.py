"""A trial's reports of its steps, and whether it goes on after each."""

import math
from dataclasses import replace
from typing import Any

from nextbest.errors import InvalidInput
from nextbest.history import Trial
from nextbest.history.events import Reported, Stopped
from nextbest.history.ledger import Ledger, stored
from nextbest.history.records import named_values
from nextbest.numerics.counts import checked_count
from nextbest.space.scalars import shown, whole
from nextbest.strategy.stopping import Stopping
from nextbest.study import changes
from nextbest.study.result_checks import require_cost
from nextbest.study.results import Result
from nextbest.study.session import Session


def report(
    session: Session, stopping: Stopping, which: changes.Which, step: Any, result: Result, *, correct: bool
) -> bool:
    """Record a step, and end the trial if that is its last. Returns whether it goes on."""
    with session.transaction() as ledger:
        if not (steps := ledger.goal.steps):
            raise InvalidInput("This study has no steps to report. Create it with Study(..., steps=50).")
        step = checked_count("The step, which counts from 1,", whole(step, "The step"), most=steps)
        trial = changes.trial_for(session, which, ledger.pending)
        value, before = objective_in(ledger, trial, result), trial.curve.get(step)
        if before is not None and (before == value or (math.isnan(before) and math.isnan(value))):
            return trial.state == "pending"
        if trial.state not in ("pending", "stopped") and not (correct and trial.state == "done"):
            raise InvalidInput(f"Trial {trial.id} is {trial.state}, so it takes no report of step {step}.")
        if before is not None and not correct:
            raise InvalidInput(
                f"Trial {trial.id} already has {shown(before)} at step {step}, not {shown(value)}. "
                "To replace it, pass correct=True."
            )
        result = changes.timed(ledger, trial, result)
        goes_on = record_step(session, stopping, trial.id, step, result)
        if step == steps or math.isnan(value):
            changes.tell(session, trial, result, correct=True)
        elif not goes_on and trial.state != "done":
            stop(session, trial, result)
        return goes_on and step < steps


def record_step(session: Session, stopping: Stopping, number: int, step: int, result: Result) -> bool:
    """Add to a trial's curve. Returns whether it may go on, and leaves it to the caller to end it."""
    with session.transaction() as ledger:
        value = objective_in(ledger, ledger.trials[number], result)
        session.record(Reported(number, step, stored(value), result.duration))
        trial = ledger.trials[number]
        if trial.state != "pending" or math.isnan(value):
            return False
        if step == ledger.goal.steps or trial.planned_steps:
            return step == ledger.goal.steps or step < (trial.planned_steps or 0)
        return not stopping(trial, ledger.settled)


def stop(session: Session, trial: Trial, last: Result) -> Trial:
    """End a trial early. It keeps its `last` report, but for what the goal would take for a final result."""
    with session.transaction() as ledger:
        read = ledger.goal.readers(named_values(ledger.space, trial.params, last.outcomes))
        kept = replace(
            last,
            outcomes={name: each for name, each in last.outcomes.items() if name not in read},
            censored={},
        )
        require_cost(ledger, trial, last)
        return changes.end(session, trial, Stopped, None, correct=True, keeping=kept, duration=last.duration)


def objective_in(ledger: Ledger, trial: Trial, result: Result) -> float:
    """The objective's value in a report, which is NaN if the run has diverged."""
    (formula,), values = ledger.goal.formulas, named_values(ledger.space, trial.params, result.outcomes)
    for name in formula.reads(values) if result.outcomes or result.notes else ():
        if name not in values:
            raise InvalidInput(
                f"{formula.label} reads {name!r}, which the report lacks. Give it at each step."
            )
    return formula.value(values)
