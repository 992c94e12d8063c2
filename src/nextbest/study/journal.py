"""A ledger kept in step with its log, which other processes may be writing to as well."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from nextbest.errors import InvalidInput, StorageError
from nextbest.history import Goal, History, Trial
from nextbest.history.ledger import Event, Ledger
from nextbest.space import Space
from nextbest.storage import Log


class Journal:
    """Every change to a study goes through `commit`, and every read through `ledger`."""

    def __init__(self, log: Log, ledger: Ledger, events: list[Event]) -> None:
        """`ledger` is empty, and `events` are the log's from its first on."""
        self.log, self._ledger, self._position = log, ledger, 0
        self.lock = threading.RLock()
        # Only the latest space matters, and the ledger has it; earlier ones may need functions long gone.
        self._absorb([{"type": "created"} if event["type"] == "space" else event for event in events])

    @classmethod
    def start(cls, log: Log, space: Space, goal: Goal, seed: int | None) -> Self:
        """Create the study in `log`, or resume the one there. It may have had other bounds, but no other goal."""
        created = {
            "type": "created",
            "goal": goal.to_json(),
            "seed": secrets.randbits(48) if seed is None else seed,
        }
        events, described = log.read(0), space.to_json()
        if not events:
            log.append(0, lambda found: [] if found else [{**created, "space": described}])
            events = log.read(0)
        _require_same_goal(events[0]["goal"], created["goal"])
        journal = cls(
            log, Ledger(space, goal, events[0]["seed"] if seed is None else seed, space.callables), events
        )
        if (stored := _latest_space(events)) != described:
            require_same_parameters(stored, space, journal.ledger.trials)
            journal.commit(lambda _: [{"type": "space", "space": described}])
        return journal

    @classmethod
    def load(cls, log: Log, callables: Mapping[str, Any]) -> Self:
        """The study in `log`, as it describes itself."""
        events = log.read(0)
        if not events:
            raise StorageError("There is no study in that storage. Create one with Study(..., storage=...).")
        space = Space.from_json(_latest_space(events), callables)
        return cls(
            log,
            Ledger(space, Goal.from_json(events[0]["goal"], callables), events[0]["seed"], callables),
            events,
        )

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
            self._absorb(self.log.append(self._position, caught_up))
            return self._ledger

    def _absorb(self, events: list[Event]) -> None:
        for event in events:
            self._ledger.apply(event)
            self._position += 1

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())


def require_same_parameters(stored: Mapping[str, Any], space: Space, trials: Sequence[Trial]) -> None:
    """Refuse a `space` in which trials of the `stored` one would lose their meaning."""
    before = Space.from_json({**stored, "constraints": [], "candidates": None}).parameters
    if before.keys() != space.parameters.keys():
        raise InvalidInput(
            f"The study's parameters are {list(before)}, not {list(space.names)}. "
            "Bounds, steps, choices and constraints can change; for other parameters, start another study."
        )
    for name, parameter in space.parameters.items():
        if hasattr(before[name], "choices") != hasattr(parameter, "choices"):
            raise InvalidInput(f"{name!r} was {before[name]}, and cannot become {parameter}.")
        if getattr(parameter, "log", False) and any(trial.params.get(name, 1) <= 0 for trial in trials):
            raise InvalidInput(f"{name!r} cannot take a log scale: a trial has a value of 0 or less.")


def _latest_space(events: list[Event]) -> Any:
    return next(event["space"] for event in reversed(events) if event["type"] in ("created", "space"))


def _require_same_goal(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    def said(goal: Mapping[str, Any]) -> str:
        aims = [
            f"{one['direction']} {one['name']!r}" + (f" of {one['of']!r}" if one["of"] else "")
            for one in goal["objectives"]
        ]
        aims = aims or [f"learn preferences over {goal['preference']['outcomes'] or 'settings'}"]
        return " and ".join(aims) + (f" subject to {goal['constraints']}" if goal["constraints"] else "")

    if said(stored) != said(given):
        raise InvalidInput(
            f"The stored study is to {said(stored)}, not to {said(given)}. "
            "Open it with Study.load, or use another storage or name."
        )
