"""A ledger kept in step with its log, which other processes may be writing to as well."""

import json
import logging
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Self

from nextbest.history import Goal, History, Trial, events
from nextbest.history.kinds import Kind, kinds_from_json, kinds_to_json
from nextbest.history.ledger import Ledger
from nextbest.history.records import FileSpace
from nextbest.space import Space
from nextbest.storage.log import Log, Record
from nextbest.study.compatibility import (
    additions,
    differences,
    require_fitting_results,
    require_same_functions,
    require_same_goal,
)
from nextbest.support.errors import Arguments, InvalidInput, Result, StorageError, retried

logger = logging.getLogger("nextbest")


@dataclass(frozen=True)
class Edit:
    """What a study was opened with, and is yet to store: other `kinds`, more `steps`, or an edited `file`.

    The file's space is to replace the one `before`, unless somebody else changes that first.
    """

    kinds: events.KindsChanged | None
    steps: int | None
    file: FileSpace | None
    before: Space

    def record(self, ledger: Ledger, fixed: Mapping[str, Any]) -> None:
        if self.kinds:
            ledger.record(self.kinds)
            require_fitting_results(ledger)
        if self.steps and ledger.goal.steps and self.steps > ledger.goal.steps:
            ledger.record(events.StepsRaised(self.steps, ledger.goal.steps))
        if self.file and ledger.space is self.before:
            space = self.file.space
            added = additions(self.before, space, ledger.trials, self.file.earlier)
            space.check(fixed, partial=True)
            ledger.record(*added, events.SpaceChanged(space, declared=True))
            _warn("The space in %s replaces the stored one: %s.", self.file, self.before, space)


class Session:
    """Every read of a study goes through `ledger`, and every change is recorded in a `transaction`.

    `notify` hears of each trial that was suggested, told, failed or preferred, and of each step, once that is
    stored. While a run has set its thread as the `listener`, steps wait for that.
    Setting `stopping` ends a run.
    """

    def __init__(self, log: Log, ledger: Ledger, records: list[Record]) -> None:
        """`ledger` is empty but has the latest space and kinds, and `records` are the whole log."""
        self.log, self._ledger, self._position = log, ledger, 0
        self.lock, self.stopping = threading.RLock(), threading.Event()
        self.notify: Callable[..., None] = lambda trial, suggestion=None, step=None: None
        self.listener: threading.Thread | None = None
        self._steps: deque[tuple[Trial, int]] = deque()
        # Whether a transaction within the open one has raised after recording events.
        self._part_failed = False
        self._edit: Edit | None = None
        # Kinds and spaces before this position are skipped, since old spaces may need functions we lack.
        self._superseded = len(records)
        self._absorb(records)

    @classmethod
    @retried
    def start(
        cls, log: Log, given: Space | FileSpace, goal: Goal, seed: int | None, *, keep_kinds: bool = False
    ) -> Self:
        """Create the study in `log`, or resume the one there, which may have had other bounds.

        With `keep_kinds`, the stored kinds of outcome take the place of the goal's.
        """
        file = given if isinstance(given, FileSpace) else None
        space = given.space if isinstance(given, FileSpace) else given
        records = log.read(0) or _create(log, space, goal, seed)
        require_same_goal(stored_goal := _latest_goal(records), goal.to_json())
        steps = goal.steps if goal.steps != stored_goal.get("steps") else None
        goal = replace(goal, steps=stored_goal.get("steps"))
        seed = records[0]["seed"] if seed is None else seed
        stored_kinds, stored = _latest_kinds(records), _latest_space(records)
        goal = replace(goal, kinds=stored_kinds) if keep_kinds else goal

        before = space
        if not _is_stored_as(space, stored):
            # Constraints may be functions that we no longer have, so rebuild them only if they stay in force.
            bare: dict[str, Any] = {**stored, "constraints": [], "candidates": None}
            before = Space.from_json(stored if file else bare)
        ledger = Ledger(before if file else space, goal, seed, space.callables, file.shared if file else ())
        session = cls(log, ledger, records)

        # What cannot be stored is refused now, even if it would be stored only later.
        require_same_functions(ledger)
        if before is not space:
            additions(before, space, ledger.trials, file.earlier if file else {})
        kinds = None
        if kinds_to_json(goal.kinds) != kinds_to_json(stored_kinds):
            require_fitting_results(ledger)
            kinds = events.KindsChanged(kinds_to_json(goal.kinds))

        # The space that the study was last opened with, whatever `change_space` has done since.
        declared = _latest_space([records[0], *(record for record in records if record.get("declared"))])
        edited = file if file and not _is_stored_as(space, declared) else None
        session._edit = Edit(kinds, steps, edited, before) if kinds or steps or edited else None
        if edited:
            message = "The space in %s was edited, which takes effect when trials are next asked for: %s."
            _warn(message, edited, before, space)
        elif file:
            _warn(
                "The stored space is used, as it was changed after %s was written: %s.", file, space, before
            )
        else:
            session.apply_edit(None)
            if before is not space:
                session.record(events.SpaceChanged(space, declared=True))
                if stored is not declared:
                    logger.warning("The given space undoes change_space. Study.load would have kept that.")
        return session

    @classmethod
    def load(cls, log: Log, callables: Mapping[str, Any]) -> Self:
        """The study in `log`, as it describes itself."""
        records = log.read(0)
        space = Space.from_json(_latest_space(records), callables)
        goal = replace(Goal.from_json(_latest_goal(records), callables), kinds=_latest_kinds(records))
        return cls(log, Ledger(space, goal, records[0]["seed"], callables), records)

    @property
    def ledger(self) -> Ledger:
        """The present state, with whatever others have written."""
        with self.lock:
            if self._ledger.unsaved is None:
                self._absorb(self.log.read(self._position))
            return self._ledger

    @property
    def history(self) -> History:
        """The present history."""
        with self.lock:
            return self.ledger.history

    def apply_edit(self, fixed: Mapping[str, Any] | None) -> None:
        """Before an ask for the context `fixed`: store the edit of the study file, if one is waiting."""
        if self._edit:
            self.change(self._edit.record, fixed or {})
            self._edit = None

    @contextmanager
    def transaction(self) -> Iterator[Ledger]:
        """Hold other writers off, and give the very latest ledger, which shows each recorded event at once.

        The events are stored as the block ends: all of them, or none if it raises. A transaction that is
        opened within another is a part of that one.
        """
        with self.lock:
            if (unsaved := self._ledger.unsaved) is not None:
                before = len(unsaved)
                try:
                    yield self._ledger
                except BaseException:
                    self._part_failed |= len(unsaved) > before
                    raise
                return
            with self._outermost_transaction() as recorded:
                yield self._ledger
            numbers = dict.fromkeys(number for event in recorded if (number := _result_of(event)) is not None)
            results = [self._ledger.trials[number] for number in numbers]
            steps = (event for event in recorded if isinstance(event, events.Reported))
            self._steps.extend((self._ledger.trials[event.trial], event.step) for event in steps)
        if self.listener in (None, threading.current_thread()):
            self.announce_steps()
        for trial in results:
            self.notify(trial)

    def announce_steps(self) -> None:
        """`notify` the steps that are stored, and not yet announced."""
        while True:
            try:
                trial, step = self._steps.popleft()
            except IndexError:
                return
            self.notify(trial, step=step)

    @retried
    def change(
        self,
        function: Callable[Concatenate[Ledger, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call `function(ledger, ...)` in a transaction, and again if a lost connection cuts that off."""
        with self.transaction() as ledger:
            return function(ledger, *arguments, **keywords)

    def record(self, *changes: events.LogEvent) -> None:
        """Store events that depend on nothing in the ledger."""
        self.change(Ledger.record, *changes)

    def close(self) -> None:
        """Let go of the log's connections."""
        with self.lock:
            self.log.close()

    @contextmanager
    def _outermost_transaction(self) -> Iterator[list[events.LogEvent]]:
        recorded: list[events.LogEvent] = []
        # Catching up first keeps the lock short, and finds a dropped connection while that is harmless.
        space, edit = self.ledger.space, self._edit
        try:
            with self.log.transaction(self._position) as missed:
                self._absorb(missed)
                space = self._ledger.space
                self._ledger.unsaved, self._part_failed = recorded, False
                yield recorded
                if self._part_failed:
                    raise InvalidInput("A change failed within this transaction, so none of it was stored.")
                self.log.append(self._position, [event.to_record() for event in recorded])
            self._position += len(recorded)
        except BaseException:
            if recorded:
                self._rewind(space)
                self._edit = edit
            raise
        finally:
            self._ledger.unsaved = None

    def _absorb(self, records: list[Record]) -> None:
        try:
            for event in map(events.LogEvent.from_record, records):
                if self._position >= self._superseded or not isinstance(
                    event, events.SpaceChanged | events.KindsChanged
                ):
                    self._ledger.apply(event)
                self._position += 1
        except BaseException as error:  # Ctrl-C can land halfway through an event.
            number = self._position
            self._rewind(self._ledger.space)
            if isinstance(error, LookupError | TypeError):
                raise StorageError(
                    f"The study is damaged: its event {number} makes no sense. Restore it from a copy."
                ) from error
            raise

    def _rewind(self, space: Space) -> None:
        """Make the next read start over. `space` is the one in force at the present position."""
        old = self._ledger
        self._superseded = max(self._superseded, self._position)
        self._ledger, self._position = Ledger(space, old.goal, old.seed, old.callables, old.always_shared), 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the log and what it cannot hold. `replace` drops the goal's cached closures."""
        with self.lock:
            ledger = self.ledger
            given = replace(ledger.goal), ledger.seed, ledger.callables, ledger.always_shared
            return _replayed, (self.log, ledger.space, *given), {"notify": self.notify}


def _create(log: Log, space: Space, goal: Goal, seed: int | None) -> list[Record]:
    """The first record of a new study; or the records of another process that was quicker."""
    with log.transaction(0) as records:
        if not records:
            seed = secrets.randbits(48) if seed is None else seed
            records = [events.Created(goal.to_json(), seed, space).to_record()]
            log.append(0, records)
    return records


def _warn(message: str, file: FileSpace, first: Space, second: Space) -> None:
    """Log a `message` with the file's path and what differs between two spaces, unless they are one."""
    if first is not second:
        logger.warning(message, file.path, differences(first, second))


def _result_of(event: events.LogEvent) -> int | None:
    match event:
        case events.Told(number) | events.Failed(number) | events.Stopped(number) | events.Compared(number):
            return number
    return None


def _replayed(
    log: Log, space: Space, goal: Goal, seed: int, callables: Mapping[str, Any], shared: tuple[str, ...]
) -> Session:
    records = log.read(0)
    # Another process may have edited a stored space since.
    if not isinstance(latest := _latest_space(records), Space):
        space = Space.from_json(latest, callables)
    return Session(log, Ledger(space, goal, seed, callables, shared), records)


def _is_stored_as(space: Space, stored: Any) -> bool:
    """events.Compared as text, since True == 1 and the order of parameters counts."""
    return stored is space or json.dumps(stored) == json.dumps(space.to_json())


def _latest_goal(records: list[Record]) -> dict[str, Any]:
    raised = (record for record in reversed(records) if record["type"] == events.StepsRaised.name)
    return {**records[0]["goal"], **next(({"steps": record["steps"]} for record in raised), {})}


def _latest_kinds(records: list[Record]) -> dict[str, Kind]:
    changes = (record["kinds"] for record in reversed(records) if "kinds" in record)
    return kinds_from_json(next(changes, records[0]["goal"].get("outcomes", {})))


def _latest_space(records: list[Record]) -> Any:
    return next(record["space"] for record in reversed(records) if "space" in record)
