"""A ledger kept in step with its log, which other processes may be writing to as well."""

import json
import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from nextbest.errors import StorageError
from nextbest.history import Goal, History
from nextbest.history.ledger import Event, Ledger
from nextbest.space import Space
from nextbest.storage import Log
from nextbest.study.edits import require_same_goal, require_same_parameters


class Journal:
    """Every change to a study goes through `commit`, and every read through `ledger`."""

    def __init__(self, log: Log, ledger: Ledger, events: list[Event]) -> None:
        """`ledger` is empty but has the latest space, and `events` are the log's from its first on."""
        self.log, self._ledger, self._position = log, ledger, 0
        self.lock = threading.RLock()
        # Spaces before this position are passed over: they may need functions long gone.
        self._superseded = len(events)
        self._absorb(events)

    @classmethod
    def start(cls, log: Log, space: Space, goal: Goal, seed: int | None) -> Self:
        """Create the study in `log`, or resume the one there, which may have had other bounds."""
        created = {
            "type": "created",
            "goal": goal.to_json(),
            "seed": secrets.randbits(48) if seed is None else seed,
            "space": space,
        }
        events = log.read(0) or log.append(0, lambda found: [] if found else [created]) or log.read(0)
        require_same_goal(events[0]["goal"], goal.to_json())
        ledger = Ledger(space, goal, events[0]["seed"] if seed is None else seed, space.callables)
        journal = cls(log, ledger, events)
        stored = _latest_space(events)
        # As text, since True == 1 and the order of parameters counts.
        if stored is not space and json.dumps(stored) != json.dumps(space.to_json()):
            before = Space.from_json({**stored, "constraints": [], "candidates": None})
            require_same_parameters(before, space, ledger.trials)
            journal.commit(lambda _: [{"type": "space", "space": space}])
        return journal

    @classmethod
    def load(cls, log: Log, callables: Mapping[str, Any]) -> Self:
        """The study in `log`, as it describes itself."""
        events = log.read(0)
        space = Space.from_json(_latest_space(events), callables)
        goal = Goal.from_json(events[0]["goal"], callables)
        return cls(log, Ledger(space, goal, events[0]["seed"], callables), events)

    @property
    def ledger(self) -> Ledger:
        """The present state, with whatever others have written."""
        with self.lock:
            self._absorb(self.log.read(self._position))
            return self._ledger

    @property
    def history(self) -> History:
        """The present history."""
        with self.lock:
            return self.ledger.history

    def commit(self, decide: Callable[[Ledger], list[Event]]) -> Ledger:
        """Append the events that `decide` makes of the very latest state. If it raises, nothing changes."""

        def caught_up(missed: list[Event]) -> list[Event]:
            self._absorb(missed)
            return decide(self._ledger)

        with self.lock:
            # Catching up first keeps the lock short, and finds a dropped connection while that is harmless.
            self._absorb(self.log.read(self._position))
            self._absorb(self.log.append(self._position, caught_up))
            return self._ledger

    def close(self) -> None:
        """Let go of the log's connections."""
        with self.lock:
            self.log.close()

    def _absorb(self, events: list[Event]) -> None:
        try:
            for event in events:
                if event["type"] != "space" or self._position >= self._superseded:
                    self._ledger.apply(event)
                self._position += 1
        except BaseException as error:
            # Ctrl-C can land halfway through an event, so the next read starts over.
            torn, number = self._ledger, self._position
            self._superseded = max(self._superseded, number)
            self._ledger, self._position = Ledger(torn.space, torn.goal, torn.seed, torn.callables), 0
            if isinstance(error, LookupError | TypeError):
                raise StorageError(
                    f"The study is damaged: its event {number} makes no sense. Restore it from a copy."
                ) from error
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the log and what it cannot hold. `replace` leaves the goal's cached closures behind."""
        with self.lock:
            ledger = self.ledger
            return _replayed, (self.log, ledger.space, replace(ledger.goal), ledger.seed, ledger.callables)


def _replayed(log: Log, space: Space, goal: Goal, seed: int, callables: Mapping[str, Any]) -> Journal:
    events = log.read(0)
    # Another process may have edited a stored space since.
    if not isinstance(latest := _latest_space(events), Space):
        space = Space.from_json(latest, callables)
    return Journal(log, Ledger(space, goal, seed, callables), events)


def _latest_space(events: list[Event]) -> Any:
    return next(event["space"] for event in reversed(events) if "space" in event)
