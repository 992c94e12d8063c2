"""Which trials a run may start, when other runs share its study and any of them may die."""

import logging
import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nextbest.errors import InvalidInput, SpaceExhausted, StorageError
from nextbest.history import Trial
from nextbest.history.ledger import Event, Ledger
from nextbest.study.loop import Loop
from nextbest.study.running.plan import Plan

logger = logging.getLogger("nextbest.run")

DIED_TWICE = "its process died twice"
LEFT_OUTSIDE = "the space no longer holds it"


class _NoRoom(Exception):
    """Other runs used up the budget, or queued trials, during a search."""


class Claims:
    """One run's share of a study. Ended and running trials together never exceed the budget."""

    def __init__(self, study: Loop, plan: Plan) -> None:
        self._study, self._journal, self._plan = study, study._journal, plan
        self._budget = math.inf if plan.budget is None else plan.budget
        self._fixed = study.space.check(plan.fixed, partial=True)
        # Exact in any JSON reader.
        self._run = secrets.randbits(53)
        self._exhausted = False
        # Trials before this one may have been suggested in another space.
        self._first_new = len(study.trials)

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Be alive to other runs. However this ends, trials still under way go back in the queue."""
        try:
            with self._journal.lock:
                self._journal.log.join(self._run)
            yield
        finally:
            with self._journal.lock:
                try:
                    # If the storage has failed, the next run finds this one dead, and does the same.
                    with suppress(StorageError):
                        self._journal.commit(lambda ledger: list(map(_queued, _of(ledger, self._run))))
                finally:
                    self._journal.log.leave(self._run)

    def take(self, free: int) -> list[Trial]:
        """Start up to `free` trials: those that wait, or else new ones. None if there are none to be had."""
        while not self._study._stopping:
            with self._journal.lock:
                ledger = self._journal.ledger
                room, waiting = self._room(ledger), self._waiting(ledger)
            if room <= 0 or (self._exhausted and not waiting):
                break
            with suppress(_NoRoom):
                if trials := self._start_waiting(free) if waiting else self._start_new(free, room):
                    return trials
        return []

    def are_over(self) -> bool:
        """Whether the budget is met or the space used up. Until then, other runs may leave trials to us."""
        with self._journal.lock:
            ledger = self._journal.ledger
            used_up = self._exhausted and not ledger.running and not self._waiting(ledger)
            return used_up or ledger.ended >= self._budget

    def bury_dead_runs(self) -> None:
        """Queue the trials of runs whose process is gone."""
        with self._journal.lock:
            others = set(self._journal.ledger.running.values()) - {self._run}
            dead = [run for run in others if not self._journal.log.is_alive(run)]
        for run in dead:
            self._bury(run)

    def bury(self, trial: Trial) -> None:
        """Queue a trial of this run whose worker is gone."""
        self._bury(self._run, trial.id)

    def _bury(self, run: int, only: int | None = None) -> None:
        events: list[Event] = []

        def decide(ledger: Ledger) -> list[Event]:
            events.extend(_died(ledger, number) for number in _of(ledger, run) if only in (None, number))
            return events

        ledger = self._journal.commit(decide)
        for event in events:
            if event["type"] == "queued":
                logger.warning("The process of trial %d died. The trial will be run again.", event["trial"])
            else:
                logger.warning("Trial %d failed: %s", event["trial"], DIED_TWICE)
                self._study._notify("tell", ledger.trials[event["trial"]])

    def _start_waiting(self, free: int) -> list[Trial]:
        trials: list[Trial] = []

        def decide(ledger: Ledger) -> list[Event]:
            waiting = self._waiting(ledger)[: int(max(0, min(free, self._room(ledger))))]
            if outside := [trial.id for trial in waiting if self._is_outside(trial, ledger)]:
                return [{"type": "cancelled", "trial": number, "error": LEFT_OUTSIDE} for number in outside]
            trials.extend(waiting)
            return [self._started(trial.id) for trial in trials]

        self._journal.commit(decide)
        return trials

    def _start_new(self, free: int, room: float) -> list[Trial]:
        """Ask once for all free workers, so that one fit serves them all, or for a batch."""

        def claim(ledger: Ledger, ids: list[int]) -> list[Event]:
            if self._room(ledger) < len(ids) or self._waiting(ledger):
                raise _NoRoom
            return [*map(self._started, ids[:free]), *map(_queued, ids[free:])]

        count = int(min(self._plan.batch if self._plan.batch > 1 else free, room))
        try:
            asked = self._study._ask(count, self._fixed, self._plan.shared, claim)
        except SpaceExhausted as error:
            logger.info("The run starts no new trials. %s", error)
            self._exhausted = True
            return []
        # A callback may have ended some already.
        running = self._journal.ledger.running
        return [trial for trial in asked if running.get(trial.id) == self._run]

    def _is_outside(self, trial: Trial, ledger: Ledger) -> bool:
        """Whether a trial that an earlier run left behind lies beyond the present bounds or constraints."""
        if trial.id >= self._first_new:
            return False
        space = ledger.space
        try:
            params = space.check(trial.params)
        except InvalidInput:
            return True
        return not space.region(self._fixed).contains(space.encode([params]))[0]

    def _room(self, ledger: Ledger) -> float:
        return self._budget - ledger.ended - len(ledger.running)

    def _waiting(self, ledger: Ledger) -> list[Trial]:
        """The queued trials that belong to this run's context, oldest first."""
        trials = (ledger.trials[number] for number in sorted(ledger.waiting))
        fixed = self._fixed.items()
        return [each for each in trials if all(each.params.get(name, held) == held for name, held in fixed)]

    def _started(self, number: int) -> Event:
        return {"type": "started", "trial": number, "run": self._run}


def _of(ledger: Ledger, run: int) -> list[int]:
    return [number for number, owner in ledger.running.items() if owner == run]


def _queued(number: int, *, died: bool = False) -> Event:
    return {"type": "queued", "trial": number, "died": died}


def _died(ledger: Ledger, number: int) -> Event:
    if ledger.deaths[number]:
        return {"type": "failed", "trial": number, "error": DIED_TWICE}
    return _queued(number, died=True)
