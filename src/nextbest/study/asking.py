"""Asking: a strategy searches outside any lock, and its suggestions are stored unless others were quicker."""

import json
import math
import pickle
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.events import Asked, LogEvent, NewTrial, Offered
from nextbest.history.goals import DURATION
from nextbest.history.ledger import Ledger
from nextbest.history.state import from_json, to_json
from nextbest.numerics.counts import checked_count
from nextbest.numerics.threads import threads_for
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, SAME_POINT, nearest
from nextbest.space import Region
from nextbest.space.scalars import ordered, shown
from nextbest.strategy.request import Request, Strategy, Suggestion
from nextbest.strategy.settings import Settings
from nextbest.study.changes import find, require_room
from nextbest.study.session import Session
from nextbest.support.errors import InvalidInput, SpaceExhausted, retried
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.preferences import models_class

MAX_BATCH = 1_000

# The ids that an ask is about to give → events to store with it. It may raise to stop the ask.
Claim: TypeAlias = Callable[[list[int]], Iterable[LogEvent]]


class Attempt(NamedTuple):
    """One search: for `spares` more points than are needed, which must keep `berth` from new pending ones."""

    spares: int = 0
    berth: float = MATERIALLY_DIFFERENT


# Processes that share a history find the same point, so the quickest could win every time. One that has
# lost twice therefore brings spares, and in the end, where there seems no room, settles for any new point.
ATTEMPTS = (
    *[Attempt()] * 2,
    *(Attempt(spares) for spares in (1, 2, 4, 8, 16, 16, 16, 16)),
    *[Attempt(16, SAME_POINT)] * 70,
)


@dataclass(frozen=True)
class Asker:
    """Turns a `strategy`'s suggestions into a `session`'s trials. `on_ask` hears of each, once stored."""

    session: Session
    strategy: Strategy
    settings: Settings
    choice: ModelChoice
    on_ask: Callable[[Trial, Suggestion], None]

    @retried
    def ask(
        self,
        count: int,
        fixed: Mapping[str, Any] | None,
        shared: tuple[str, ...],
        claim: Claim = lambda ids: (),
        affords: float = math.inf,
        ends_by_cost: bool = False,
    ) -> list[Trial]:
        """Up to `count` new pending trials."""
        for spares, berth in ATTEMPTS:
            history = self.session.history
            if not set(shared) <= set(history.shared):
                history = replace(history, shared=(*history.shared, *shared))
            if spares:  # It also leaves the design that the others follow.
                history = replace(history, seed=secrets.randbits(48))
            request = self._request(history, count + spares, real_region(history, fixed), shared)
            free = tuple(name for name in history.space.full_fidelity if name not in (fixed or {}))
            request = replace(request, fidelities=free, affords=affords, ends_by_cost=ends_by_cost)
            found = suggestions_of(self.strategy, request)
            needed = min(count, len(found))
            with self.session.transaction() as ledger:
                if len(chosen := _still_free(ledger, history, found, berth)[:needed]) < needed:
                    continue
                trials = [ledger.trials[number] for number in self._record(ledger, request, chosen, claim)]
            for trial, suggestion in zip(trials, chosen, strict=True):
                self.on_ask(trial, suggestion)
            return trials
        raise SpaceExhausted("Other workers took every point that was found, time after time.")

    def _request(self, history: History, count: int, region: Region, shared: tuple[str, ...]) -> Request:
        """Its randomness depends on the history alone, so resuming is exact."""
        for name in shared:
            history.space.coding.column(name, "shared")
        require_room(len(history.trials) + count)
        progress = len(history.trials), len(history.comparisons), len(history.passed_over)
        rng = np.random.default_rng([history.seed, *progress])
        warm = from_json(history.memory.get("models"))
        models = models_class(history.goal)(history, self.choice, tuple(region.fixed), warm, rng)
        memory = pickle.loads(pickle.dumps(history.memory.get("strategy", {})))  # a deep copy, but quicker
        pending = history.points[history.ids("pending")]
        return Request(history, count, region, shared, pending, rng, self.settings, models, memory)

    def _record(self, ledger: Ledger, request: Request, chosen: list[Suggestion], claim: Claim) -> list[int]:
        subjective = ledger.goal.subjective
        entries: list[NewTrial] = []
        ids = []
        # An option that a person has met before is the same trial again.
        among = range(len(ledger.trials) if subjective else 0)
        for suggestion in chosen:
            if (number := find(ledger, suggestion.params, among).id) == len(ledger.trials):
                number += len(entries)
                entries.append({"params": dict(suggestion.params), "reason": suggestion.reason})
                if suggestion.steps:
                    entries[-1]["steps"] = checked_count("A suggestion's steps", suggestion.steps)
            ids.append(number)
        memory = {"models": to_json(request.models.warm), "strategy": _as_json(request.memory)}
        context = [name for name in request.region.fixed if name not in ledger.space.full_fidelity]
        cost = ledger.goal.cost_formula
        now = time.time() if cost and DURATION in (cost.names or ()) else None
        self.session.record(Asked(entries, context, memory, now, request.shared), *claim(ids))
        if subjective:
            self.session.record(Offered(list(ids)))
        return ids


def real_region(history: History, fixed: Mapping[str, Any] | None) -> Region:
    """The context `fixed`, with each fidelity that it leaves out at its highest."""
    given = history.space.check({} if fixed is None else fixed, partial=True)
    return history.allowed.region(history.space.full_fidelity | given)


def shared_names(shared: Iterable[str]) -> tuple[str, ...]:
    """The names in `shared=`, which may be just one."""
    return (shared,) if isinstance(shared, str) else ordered(shared, "shared")


def suggestions_of(strategy: Strategy, request: Request) -> list[Suggestion]:
    """What `strategy` answers, checked."""
    with threads_for(len(request.history.trials)):
        answers = strategy(request)
    if not isinstance(answers, Sequence) or len(answers) > request.count:
        raise InvalidInput(
            f"A strategy must return a list of at most request.count = {request.count} settings, "
            f"not {shown(answers)}."
        )
    if not answers:
        raise SpaceExhausted("The strategy has nothing more to suggest.")
    suggestions = [each if isinstance(each, Suggestion) else Suggestion(each) for each in answers]
    return [replace(each, params=request.history.space.check(each.params)) for each in suggestions]


def _still_free(ledger: Ledger, searched: History, found: list[Suggestion], berth: float) -> list[Suggestion]:
    """Those that keep clear of the trials added since the history that was `searched`."""
    space, overtaking = ledger.space, ledger.trials[len(searched.trials) :]
    if space is not searched.space:
        return []
    if ledger.goal.subjective or not overtaking:
        return found
    theirs = space.features(space.encode([each.params for each in overtaking]))
    ours = space.features(space.encode([each.params for each in found]))
    pending = theirs[[trial.state == "pending" for trial in overtaking]]
    return [
        suggestion
        for suggestion, row in zip(found, ours, strict=True)
        if nearest(row, theirs) > SAME_POINT and nearest(row, pending) > berth
    ]


def _as_json(memory: Mapping[str, Any]) -> Any:
    try:
        return json.loads(json.dumps(memory, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A strategy's memory must hold only JSON: {error}.") from error
