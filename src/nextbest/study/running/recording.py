"""Telling a study how evaluations ended, and telling a bug from a region where the function fails."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextbest.history import Goal, Trial
from nextbest.history.events import Added, Cancelled, Failed
from nextbest.history.ledger import Ledger
from nextbest.history.trials import json_text, same_values
from nextbest.space import Space
from nextbest.study.changes import end, tell
from nextbest.study.reporting import Refused, as_final, objective_in, stop
from nextbest.study.results import Result
from nextbest.study.running.claims import Claims, log_failure
from nextbest.study.running.stepping import Halted, earlier_seconds
from nextbest.study.running.workers import Broken, Died, Ending, Raised, Returned, TimedOut
from nextbest.support.errors import InvalidInput, NextbestError, RunError, StorageError, retried
from nextbest.support.scalars import shown

logger = logging.getLogger("nextbest.run")

# This many trials that all raise the same exception, at the start of a run, show a bug.
BUG_TRIALS = 5

_LEFT_OUT = "Trial %d was %s meanwhile, so this is left out: %s"
_NUMBER = re.compile(r"0x[0-9a-f]+|-?\d[\d.]*(e[-+]?\d+)?", re.IGNORECASE)


class Recorder:
    """Records the endings of one run's trials."""

    def __init__(self, claims: Claims, timeout: float | None) -> None:
        self._session, self._claims, self._timeout = claims.session, claims, timeout
        # The results that have arrived and are not yet stored.
        self._results: dict[Trial, Returned] = {}
        # Their trials as the last attempt to store them left them. That attempt may have been committed.
        self._attempted: dict[int, Trial] = {}
        self._timed_out: set[int] = set()
        # Kept here, since results are written to a file when the study cannot be read.
        self._space, self._goal = self._session.ledger.space, self._session.ledger.goal
        # The first trials to start. The first to end would mislead, since failures often end soonest.
        self._first: list[int] = []
        # Every ending so far, while they are all the same exception; otherwise None.
        self._same_errors: dict[int, Raised] | None = {}

    def expect(self, trial: Trial) -> None:
        """Note that `trial` starts."""
        if len(self._first) < BUG_TRIALS and trial.id not in self._first:
            self._first.append(trial.id)

    def record(self, endings: list[tuple[Trial, Ending]]) -> None:
        """Tell, fail or queue each trial. Raises if the function has a bug or the workers have broken."""
        self._results |= {trial: ending for trial, ending in endings if isinstance(ending, Returned)}
        self._store_results()
        for trial, ending in endings:
            match ending:
                case Died(preempted):
                    self._claims.requeue(trial, preempted=preempted)
                case Broken(died=True):
                    self._claims.requeue(trial)
                case Raised() | TimedOut():
                    self._fail(trial, ending)
        for _, ending in endings:
            if isinstance(ending, Broken):
                raise ending.error

    def salvage(self, endings: list[tuple[Trial, Ending]]) -> None:
        """As the run ends, store the results among these and earlier endings; or write them to a file."""
        self._results |= {trial: ending for trial, ending in endings if isinstance(ending, Returned)}
        try:
            self._store_results()
        except (StorageError, KeyboardInterrupt, SystemExit) as error:
            cause = error if isinstance(error, StorageError) else "The run was stopped."
            whereabouts = _write_unsaved(self._results, self._timed_out, self._space, self._goal)
            raise StorageError(f"{cause}\n{whereabouts}") from None
        except NextbestError as error:
            logger.error("%s", error)

    @retried
    def _store_results(self) -> None:
        """In one transaction, which waits for the disk once."""
        if not self._results:
            return
        self._same_errors = None
        with self._session.transaction() as ledger:
            stored = {number for number, trial in self._attempted.items() if _holds(ledger, trial)}
            told = {
                trial.id: self._tell(ledger, trial, returned)
                for trial, returned in self._results.items()
                if trial.id not in stored
            }
            self._attempted |= told
            unusable = [trial for trial in told.values() if trial.state == "cancelled" and trial.notes]
        self._results, self._attempted = {}, {}
        for trial in unusable:
            raise RunError(f"The run stopped at trial {trial.id}, which is cancelled: {trial.error}")

    def _tell(self, ledger: Ledger, trial: Trial, returned: Returned) -> Trial:
        """A result replaces a presumed crash or a timeout, but not what a person has said of its trial."""
        if returned.seconds is not None:
            returned = replace(returned, seconds=earlier_seconds(trial) + returned.seconds)
        trial = ledger.trials[trial.id]
        was_given_up = trial.id in ledger.setbacks or trial.id in self._timed_out
        halted = isinstance(returned.result, Halted)
        refusal = returned.result.reason if isinstance(returned.result, Refused) else None
        if isinstance(returned.result, Halted | Refused):
            returned = replace(returned, result=returned.result.report)
        if trial.state != "pending" and (trial.state == "cancelled" or halted or not was_given_up):
            # A function that calls `study.report` ends its own trial.
            level = logging.DEBUG if trial.curve else logging.WARNING
            logger.log(level, _LEFT_OUT, trial.id, trial.state, returned)
            return trial
        if refusal:
            return _refuse(ledger, trial, returned, f"reported {shown(returned.result)}", refusal)
        try:
            result = Result.of(returned.result, None, ledger.space, ledger.goal, returned.seconds)
            if halted and not math.isnan(objective_in(ledger, trial, result)):
                return stop(ledger, trial, result)
            result = as_final(ledger, trial, result) if trial.curve else result
            if trial.state == "done":
                # Another run has repeated it meanwhile, so ours is a replicate.
                theirs = {name: trial.readings.get(name, math.nan) for name in result.readings}
                if same_values(result.readings, theirs):
                    return trial
                ledger.record(Added([{"params": trial.params, "reason": trial.reason}]))
                trial = ledger.trials[-1]
            return tell(ledger, trial, result, correct=True)
        except InvalidInput as error:
            return _refuse(ledger, trial, returned, str(returned), str(error))

    @retried
    def _fail(self, trial: Trial, ending: Raised | TimedOut) -> None:
        reason = ending.reason if isinstance(ending, Raised) else f"timed out after {self._timeout:g} s"
        with self._session.transaction() as ledger:
            if (state := ledger.trials[trial.id].state) == "pending":
                log_failure(trial.id, reason)
                seconds = ending.seconds if isinstance(ending, Raised) else self._timeout
                seconds = seconds and earlier_seconds(trial) + seconds
                end(ledger, trial, Failed, reason, duration=seconds)
            else:
                logger.warning(_LEFT_OUT, trial.id, state, reason)
        if isinstance(ending, TimedOut):
            self._timed_out.add(trial.id)
        if isinstance(ending, Raised) and state == "pending":
            self._check_for_bug(trial, ending)
        else:
            self._same_errors = None

    def _check_for_bug(self, trial: Trial, raised: Raised) -> None:
        if self._same_errors is None:
            return
        first = next(iter(self._same_errors.values()), raised)
        if _NUMBER.sub("", raised.reason) != _NUMBER.sub("", first.reason):
            self._same_errors = None
            return
        self._same_errors[trial.id] = raised
        if len(self._first) == BUG_TRIALS and all(number in self._same_errors for number in self._first):
            for number, each in self._same_errors.items():
                self._session.change(end, number, Cancelled, each.reason, correct=True)
            raise RunError(
                f"The first {len(self._same_errors)} trials all raised the same exception, which looks like "
                f"a bug. They are cancelled and cost no budget; fix it and run again.\n{first.reason}"
            ) from first.error


def _refuse(ledger: Ledger, trial: Trial, returned: Returned, what_it_did: str, why: str) -> Trial:
    """End a trial whose result cannot be used, and keep that as text."""
    reason = f"it {what_it_did}, which cannot be used. {why}"
    if ledger.shapes:
        log_failure(trial.id, reason)
    if trial.state == "done":
        return trial
    # If no result has ever been usable, further evaluations would be wasted. Cancelling stops the run.
    ending, kept = Failed if ledger.shapes else Cancelled, Result.refused(returned.result)
    return end(ledger, trial, ending, reason, correct=True, keeping=kept, duration=returned.seconds)


def _holds(ledger: Ledger, trial: Trial) -> bool:
    return trial.id < len(ledger.trials) and ledger.trials[trial.id] == trial


def _write_unsaved(results: Mapping[Trial, Returned], timed_out: Set[int], space: Space, goal: Goal) -> str:
    """Write the results to a file in the working folder, or else the temporary one, and say where."""
    messages = (
        {
            "id": trial.id,
            "params": trial.params,
            **_told(returned, space, goal),
            "correct": trial.id in timed_out,
        }
        for trial, returned in results.items()
    )
    lines = "".join(f"{json_text(message)}\n" for message in messages)
    listed = "".join(f"\nTrial {trial.id} {returned}." for trial, returned in results.items())
    for folder in (os.curdir, None):
        with suppress(OSError):
            descriptor, name = tempfile.mkstemp(".jsonl", "nextbest-unsaved-", folder)
            os.close(descriptor)
            Path(name).write_text(lines)
            return (
                f"These results are not stored, but are in {name}. Before you run again, give that file to "
                f"`nextbest tell STUDY.toml` as its standard input.{listed}"
            )
    return f"These results are not stored, and no file could be written. Tell them by hand.{listed}"


def _told(returned: Returned, space: Space, goal: Goal) -> dict[str, Any]:
    if isinstance(returned.result, Halted):
        return {"cancelled": "it was stopped early"}
    if isinstance(returned.result, Refused):
        return {"failed": returned.result.reason}
    with suppress(InvalidInput):
        if not (result := Result.of(returned.result, None, space, goal)).blank:
            return {"result": {**result.readings, **result.notes}}
    return {"failed": f"it {returned}"}
