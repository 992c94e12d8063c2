"""Telling a study how evaluations ended, and telling a bug from a region where the function fails."""

import logging
import re

from nextbest.errors import InvalidInput, NextbestError, RunError, StorageError
from nextbest.history import Trial
from nextbest.history.events import Cancelled, Failed
from nextbest.study.changes import end, tell
from nextbest.study.results import Result
from nextbest.study.running.claims import Claims
from nextbest.study.running.endings import MAX_REASON, Died, Ending, Raised, Returned, TimedOut
from nextbest.study.session import Session

logger = logging.getLogger("nextbest.run")

# This many trials that all raise the same exception, at the start of a run, show a bug.
BUG_TRIALS = 5

_NUMBER = re.compile(r"0x[0-9a-f]+|-?\d[\d.]*(e[-+]?\d+)?")


class Recorder:
    """Records the endings of one run's trials."""

    def __init__(self, session: Session, claims: Claims, timeout: float | None) -> None:
        self._session, self._claims, self._timeout = session, claims, timeout
        # Those that are in, and not yet stored.
        self._results: dict[Trial, Returned] = {}
        # The first to start, not to end: with workers, failures often end long before results do.
        self._first: list[int] = []
        # Every ending so far, while they are all the same exception; otherwise None.
        self._alike: dict[int, Raised] | None = {}

    def expect(self, trial: Trial) -> None:
        """Note that `trial` starts."""
        if len(self._first) < BUG_TRIALS and trial.id not in self._first:
            self._first.append(trial.id)

    def record(self, endings: list[tuple[Trial, Ending]]) -> None:
        """Tell, fail or queue each trial. Raises if the function has shown a bug."""
        self._results |= {trial: ending for trial, ending in endings if isinstance(ending, Returned)}
        if len(self._results) > 1:
            self._tell_together()
        for trial, ending in endings:
            if isinstance(ending, Died):
                self._claims.bury(trial)
            elif not isinstance(ending, Returned):
                self._record(trial, ending)
            elif trial in self._results:
                self._record(trial, self._results.pop(trial))

    def salvage(self, results: list[tuple[Trial, Returned]]) -> None:
        """Record these and any other results that are in, as another exception ends the run."""
        for trial, returned in [*self._results.items(), *results]:
            try:
                self._record(trial, returned)
            except NextbestError as error:
                logger.error("%s", error)

    def _tell_together(self) -> None:
        """Wait for the disk once for all results. If any is refused, they are left to go one by one."""
        ledger = self._session.ledger
        space, goal = ledger.space, ledger.goal
        try:
            with self._session.transaction() as ledger:
                told = [
                    tell(self._session, trial, Result.of(each.result, None, space, goal))
                    for trial, each in self._results.items()
                    if trial.id in ledger.pending
                ]
        except (InvalidInput, StorageError):
            return
        self._alike, ids = None, {trial.id for trial in told}
        self._results = {trial: each for trial, each in self._results.items() if trial.id not in ids}

    def _record(self, trial: Trial, ending: Returned | Raised | TimedOut) -> None:
        state = self._state(trial)
        if state != "pending":
            logger.warning("Trial %d was %s meanwhile, so this is left out: %s", trial.id, state, ending)
            self._alike = None
        elif isinstance(ending, Returned):
            self._alike = None
            self._tell(trial, ending.result)
        elif isinstance(ending, Raised):
            self._fail(trial, ending.reason)
            self._suspect(trial, ending)
        else:
            self._alike = None
            self._fail(trial, f"timed out after {self._timeout:g} s")

    def _tell(self, trial: Trial, result: object) -> None:
        try:
            ledger = self._session.ledger
            tell(self._session, trial, Result.of(result, None, ledger.space, ledger.goal))
        except (InvalidInput, StorageError) as error:
            if not self._untold(trial):
                raise
            self._keep_refused(trial, result, error)

    def _untold(self, trial: Trial) -> bool:
        """Whether an error of `tell` came before the result was stored, and not from a check or callback."""
        try:
            return self._state(trial) == "pending"
        except StorageError:
            return True

    def _keep_refused(self, trial: Trial, result: object, error: InvalidInput | StorageError) -> None:
        """A result that is not stored goes in the trial's notes, or in the exception."""
        returned, kept = f"it returned {repr(result)[:MAX_REASON]}", Result.refused(result)
        if isinstance(error, StorageError):
            raise StorageError(f"{error} Trial {trial.id} is still pending; {returned}.") from None
        reason = f"{returned}, which cannot be used. {error}"
        if self._session.ledger.shapes:
            self._fail(trial, reason, kept)
            return
        # No result has ever been usable, so every further evaluation would be wasted too.
        end(self._session, trial, Cancelled, reason, keeping=kept)
        raise InvalidInput(f"The run stopped at trial {trial.id}, which is cancelled: {reason}") from None

    def _fail(self, trial: Trial, reason: str, kept: Result | None = None) -> None:
        logger.warning("Trial %d failed: %s", trial.id, reason)
        end(self._session, trial, Failed, reason, keeping=kept)

    def _suspect(self, trial: Trial, raised: Raised) -> None:
        if self._alike is None:
            return
        first = next(iter(self._alike.values()), raised)
        if _NUMBER.sub("", raised.reason) != _NUMBER.sub("", first.reason):
            self._alike = None
            return
        self._alike[trial.id] = raised
        if len(self._first) == BUG_TRIALS and all(number in self._alike for number in self._first):
            for number, each in self._alike.items():
                end(self._session, number, Cancelled, each.reason, correct=True)
            raise RunError(
                f"The first {len(self._alike)} trials all raised the same exception, which looks like a bug. "
                f"They are cancelled and cost no budget; fix it and run again.\n{first.reason}"
            ) from first.error

    def _state(self, trial: Trial) -> str:
        return self._session.ledger.trials[trial.id].state
