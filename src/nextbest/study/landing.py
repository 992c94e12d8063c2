"""Committing an ask, which other processes may have overtaken while it searched."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from nextbest.errors import InvalidInput
from nextbest.history import History, Trial
from nextbest.history.ledger import Event, Ledger
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, SAME_POINT, nearest
from nextbest.strategy import Request, Suggestion
from nextbest.study.changes import find
from nextbest.study.journal import Journal

# The ledger and the ids that an ask is about to give → events to commit with it. It may raise to stop it.
Claim: TypeAlias = Callable[[Ledger, list[int]], list[Event]]


def unclaimed(ledger: Ledger, ids: list[int]) -> list[Event]:
    """A plain ask belongs to no run."""
    return []


@dataclass(frozen=True)
class Attempt:
    """One search: for `spares` more points than are needed, which must keep `berth` from new pending ones."""

    spares: int = 0
    berth: float = MATERIALLY_DIFFERENT

    def varied(self, history: History) -> History:
        """The history to search from. A search with spares also leaves the design that the others follow."""
        return replace(history, seed=secrets.randbits(48)) if self.spares else history

    def land(
        self, journal: Journal, request: Request, suggestions: list[Suggestion], claim: Claim
    ) -> list[tuple[Trial, Suggestion]]:
        """Commit the first of the `suggestions` that are still free; or none, if too few are."""
        needed = min(request.count - self.spares, len(suggestions)) if self.spares else len(suggestions)
        chosen: list[Suggestion] = []
        ids: list[int] = []

        def decide(ledger: Ledger) -> list[Event]:
            if len(free := self._free(ledger, request.history, suggestions)) < needed:
                return []
            chosen.extend(free[:needed])
            return _asked(ledger, request, chosen, ids) + claim(ledger, ids)

        ledger = journal.commit(decide)
        return [(ledger.trials[number], suggestion) for number, suggestion in zip(ids, chosen, strict=True)]

    def _free(self, ledger: Ledger, searched: History, suggestions: list[Suggestion]) -> list[Suggestion]:
        """Those that keep clear of the trials added since the history that was `searched`."""
        space, overtaking = ledger.space, ledger.trials[len(searched.trials) :]
        if space is not searched.space:
            return []
        if ledger.goal.subjective or not overtaking:
            return suggestions
        theirs = space.features(space.encode([each.params for each in overtaking]))
        ours = space.features(space.encode([each.params for each in suggestions]))
        pending = theirs[[trial.state == "pending" for trial in overtaking]]
        return [
            suggestion
            for suggestion, row in zip(suggestions, ours, strict=True)
            if nearest(row, theirs) > SAME_POINT and nearest(row, pending) > self.berth
        ]


# Processes that share a history find the same point, so the quickest could win every time. One that has
# lost twice therefore brings spares, and in the end, where there seems no room, settles for any new point.
ATTEMPTS = (
    *[Attempt()] * 2,
    *(Attempt(spares) for spares in (1, 2, 4, 8, 16, 16, 16, 16)),
    *[Attempt(16, SAME_POINT)] * 70,
)


def _asked(ledger: Ledger, request: Request, suggestions: list[Suggestion], ids: list[int]) -> list[Event]:
    """The events of an ask, whose trial numbers go in `ids`."""
    subjective = ledger.goal.subjective
    entries: list[dict[str, Any]] = []
    for suggestion in suggestions:
        # An option that a person has met before is the same trial again.
        known = find(ledger, suggestion.params, among=range(len(ledger.trials))) if subjective else None
        ids.append(known.id if isinstance(known, Trial) else len(ledger.trials) + len(entries))
        if not isinstance(known, Trial):
            entries.append({"params": dict(suggestion.params), "reason": suggestion.reason})
    memory = {"models": request.models.memory, "strategy": _as_json(request.memory)}
    events = [{"type": "asked", "trials": entries, "context": list(request.region.fixed), "memory": memory}]
    return [*events, {"type": "offered", "options": list(ids)}] if subjective else events


def _as_json(memory: Mapping[str, Any]) -> Any:
    try:
        return json.loads(json.dumps(memory, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A strategy's memory must hold only JSON: {error}.") from error
