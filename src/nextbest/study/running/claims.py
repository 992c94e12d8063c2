"""A run's limits, and which trials it may start when other runs share its study and any of them may die."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.history import Trial
from nextbest.history.costs import charges, step_share, whole_cost
from nextbest.history.events import Cancelled, Failed, LogEvent, Queued, Started
from nextbest.history.ledger import Ledger
from nextbest.history.trials import MAX_TRIALS
from nextbest.space import Space
from nextbest.study.asking import MAX_BATCH, Asker
from nextbest.support.errors import InvalidInput, RunError, SpaceExhausted, StorageError
from nextbest.support.scalars import checked_count, is_number

logger = logging.getLogger("nextbest.run")

DIED_TWICE = "its process died twice"
# A trial fails if it is pre-empted this many times in a row without reaching a new step.
MOST_PREEMPTIONS = 8
LEFT_OUTSIDE = "the space no longer holds it"
# A run with a cost budget gives up if this many trials end and none has a cost.
MAX_TRIALS_WITHOUT_COST = 10
# The share of a cost budget that is put down to rounding: fifty steps of 1/50 need not add up to exactly 1.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Plan:
    """See `Study.run`."""

    function: Callable[[Any], Any]
    budget: int | None
    workers: int
    executor: Executor | None
    timeout: float | None
    time_budget: float | None
    cost_budget: float | None
    batch: int
    fixed: Mapping[str, Any]
    shared: tuple[str, ...]
    progress: bool
    pass_trial: bool

    @property
    def in_this_thread(self) -> bool:
        """Whether evaluations need no other thread or process."""
        return self.executor is None and self.workers == 1 and self.timeout is None

    @property
    def dask_client(self) -> Any:
        """The client behind the executor, or None if that is not Dask's."""
        is_dask = type(self.executor).__module__.startswith("distributed.")
        return vars(self.executor)["_client"] if is_dask else None

    @property
    def evaluates_beside_searches(self) -> bool:
        """Whether the function may run in this process while the run searches for the next trial."""
        if self.executor is None or isinstance(self.executor, ProcessPoolExecutor):
            return False
        if self.dask_client and getattr(self.dask_client.cluster, "processes", True):
            return False
        # A trial that has timed out goes on running.
        return self.workers > 1 or self.timeout is not None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InvalidInput(f"run needs a function of the parameters, not {self.function!r}.")
        if self.budget is None and self.time_budget is None and self.cost_budget is None:
            raise InvalidInput(
                "run needs to know when to end. Give budget= trials, time_budget= seconds, or cost_budget=."
            )
        if self.budget is not None:
            checked_count("budget", self.budget, least=0, most=MAX_TRIALS)
        checked_count("workers", self.workers, most=MAX_BATCH)
        checked_count("batch", self.batch, most=MAX_BATCH)
        for name, seconds in (("timeout", self.timeout), ("time_budget", self.time_budget)):
            if seconds is not None and not (is_number(seconds) and seconds > 0):
                raise InvalidInput(f"{name} must be a positive number of seconds, not {seconds!r}.")
        if self.cost_budget is not None and not (is_number(self.cost_budget) and self.cost_budget > 0):
            raise InvalidInput(f"cost_budget must be a positive number, not {self.cost_budget!r}.")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InvalidInput(
                f"executor must be a concurrent.futures.Executor, not {self.executor!r}. "
                "For Dask, pass client.get_executor()."
            )
        if self.shared and self.batch == 1:
            raise InvalidInput(f"{list(self.shared)} can be shared only within a batch. Give batch= as well.")


class _NoRoom(Exception):
    """Other runs used up the budget, or queued trials, during a search."""


class Claims:
    """One run's share of a study. Ended and running trials together never exceed the budget."""

    def __init__(self, asker: Asker, plan: Plan) -> None:
        self._asker, self.session, self._plan = asker, asker.session, plan
        self._budget = math.inf if plan.budget is None else plan.budget
        self._fixed = self.session.ledger.space.check(plan.fixed, partial=True)
        self._replicates = bool(plan.fixed) and _is_whole_setting(self.session.ledger.space, plan.fixed)
        # 53 bits are exact in any JSON reader.
        self._run = secrets.randbits(53)
        self._exhausted = False
        # Trials before this one may have been suggested in another space.
        self._first_new = len(self.session.ledger.trials)

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Show other runs that this one is alive. At any exit, trials under way go back in the queue."""
        try:
            with self.session.lock:
                self.session.log.join(self._run)
            yield
        finally:
            with self.session.lock:
                try:
                    # If the storage has failed, the next run finds this one dead, and does the same.
                    with suppress(StorageError):
                        self.session.change(self._hand_back)
                finally:
                    self.session.log.leave(self._run)

    def take(self, free: int) -> list[Trial]:
        """Start up to `free` trials: those that wait, or else new ones. None if there are none to be had."""
        while not self.session.stopping.is_set():
            with self.session.lock:
                ledger = self.session.ledger
                room, waiting = self._room(ledger), self._waiting(ledger)
            if room <= 0 or (self._exhausted and not waiting):
                break
            with suppress(_NoRoom):
                trials = (
                    self.session.change(self._start_waiting, free) if waiting else self._start_new(free, room)
                )
                if trials:
                    return trials
        return []

    def are_over(self) -> bool:
        """Whether the budget is met or the space used up. Until then, other runs may leave trials to us."""
        with self.session.lock:
            ledger = self.session.ledger
            used_up = self._exhausted and not ledger.running and not self._waiting(ledger)
            return (
                used_up or ledger.ended >= self._budget or (not ledger.running and self._affords(ledger) <= 0)
            )

    def requeue_dead_runs(self) -> set[int]:
        """Queue the trials of runs whose process is gone. Returns those that may just be disconnected."""
        with self.session.lock:
            others = set(self.session.ledger.running.values()) - {self._run}
            alive = {run: self.session.log.is_alive(run) for run in others}
        for run in others:
            if alive[run] is False:
                self.session.change(_requeue, run)
        return {run for run in others if alive[run] is None}

    def requeue(self, trial: Trial, *, preempted: bool = False) -> None:
        """Queue a trial of this run whose worker is gone."""
        self.session.change(_requeue, self._run, trial.id, preempted=preempted)

    def _hand_back(self, ledger: Ledger) -> None:
        ledger.record(*map(Queued, _of(ledger, self._run)))

    def _start_waiting(self, ledger: Ledger, free: int) -> list[Trial]:
        waiting = self._waiting(ledger)[: int(max(0, min(free, self._room(ledger))))]
        if outside := [trial.id for trial in waiting if self._is_outside(trial, ledger)]:
            ledger.record(*(Cancelled(number, LEFT_OUTSIDE) for number in outside))
            return []
        ledger.record(*(Started(trial.id, self._run, time.time()) for trial in waiting))
        return waiting

    def _start_new(self, free: int, room: float) -> list[Trial]:
        """Ask once for all free workers, so that one fit serves them all, or for a batch."""

        def claim(ids: Sequence[int]) -> list[LogEvent]:
            ledger = self.session.ledger
            if self._room(ledger) < len(ids) or self._waiting(ledger):
                raise _NoRoom
            started = (Started(number, self._run, time.time()) for number in ids[:free])
            return [*started, *map(Queued, ids[free:])]

        count = int(min(self._plan.batch if self._plan.batch > 1 else free, room))
        with self.session.lock:
            affords = min(room, self._affords(self.session.ledger))
        ends_by_cost = self._plan.budget is None and self._plan.time_budget is None
        try:
            if self._replicates:
                asked = self._asker.repeat(count, self._fixed, claim)
            else:
                asked = self._asker.ask(count, self._fixed, self._plan.shared, claim, affords, ends_by_cost)
        except SpaceExhausted as error:
            logger.info("The run starts no new trials. %s", error)
            self._exhausted = True
            return []
        # A callback may have ended some already.
        running = self.session.ledger.running
        return [trial for trial in asked if running.get(trial.id) == self._run]

    def _is_outside(self, trial: Trial, ledger: Ledger) -> bool:
        """Whether a trial that an earlier run left behind lies beyond the present bounds or constraints."""
        if trial.id >= self._first_new or trial.id in ledger.own:
            return False
        space = ledger.space
        try:
            params = space.check(trial.params)
        except InvalidInput:
            return True
        return not space.region(self._fixed).contains(space.encode([params]))[0]

    def _room(self, ledger: Ledger) -> float:
        return float(min(self._budget - ledger.ended - len(ledger.running), np.ceil(self._affords(ledger))))

    def _affords(self, ledger: Ledger) -> float:
        """How many usual whole trials the cost budget has left, once those under way have run in full."""
        if self._plan.cost_budget is None:
            return math.inf
        trials, whole = ledger.trials, whole_cost(ledger.goal, ledger.space, ledger.trials)
        if math.isnan(whole):  # Until a cost is known, each worker gets a trial.
            if ledger.ended >= MAX_TRIALS_WITHOUT_COST + self._plan.workers:
                raise RunError(f"No trial has given the cost {ledger.goal.cost!r}, which cost_budget needs.")
            return math.inf
        left = self._plan.cost_budget * (1 - ROUNDING) - math.fsum(charges(trials))
        return left / whole - sum(1 - step_share(ledger.goal, trials[number]) for number in ledger.running)

    def _waiting(self, ledger: Ledger) -> list[Trial]:
        """The queued trials that belong to this run's context, oldest first."""
        trials = (ledger.trials[number] for number in sorted(ledger.waiting))
        return [trial for trial in trials if trial.is_within(self._fixed)]


def _is_whole_setting(space: Space, fixed: Mapping[str, Any]) -> bool:
    try:
        space.check({**space.full_fidelity, **fixed})
    except InvalidInput:
        return False
    return True


def _of(ledger: Ledger, run: int) -> list[int]:
    return [number for number, owner in ledger.running.items() if owner == run]


def _requeue(ledger: Ledger, run: int, only: int | None = None, *, preempted: bool = False) -> None:
    """Queue the trials of a `run` whose process has gone, or `only` one. Those that are stuck fail."""
    most = MOST_PREEMPTIONS if preempted else 2
    reason = f"it was pre-empted {most} times without progress" if preempted else DIED_TWICE
    for number in [number for number in _of(ledger, run) if only in (None, number)]:
        if 1 + sum(each.preempted == preempted for each in ledger.setbacks.get(number, ())) >= most:
            log_failure(number, reason)
            ledger.record(Failed(number, reason))
        else:
            what = "was pre-empted" if preempted else "died"
            logger.warning("The process of trial %d %s. The trial will be run again.", number, what)
            ledger.record(Queued(number, not preempted, preempted))


def log_failure(trial_id: int, reason: str) -> None:
    """The record has a `failed_trial`, so that a front end which shows failures itself can filter it out."""
    logger.warning("Trial %d failed: %s", trial_id, reason, extra={"failed_trial": trial_id})
