"""Asking: a strategy searches outside any lock, and its suggestions are stored unless others were quicker."""

import math
import pickle
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.events import Added, Asked, LogEvent, NewTrial, Offered, Resumed, json_copy
from nextbest.history.goals import DURATION
from nextbest.history.ledger import Ledger
from nextbest.history.state import from_json, to_json
from nextbest.history.trials import YOUR_OWN, require_room
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, nearest
from nextbest.space import Region
from nextbest.space.features import SAME_POINT
from nextbest.strategy.request import Request, Settings, Strategy, Suggestion
from nextbest.study.session import Session
from nextbest.support.errors import InvalidInput, SpaceExhausted
from nextbest.support.scalars import checked_count, ordered, shown
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.preferences import models_class

# The most trials that one ask can give.
MAX_BATCH = 1_000

# The ids that an ask is about to give → events to store with it. It may raise to stop the ask.
Claim: TypeAlias = Callable[[Sequence[int]], Iterable[LogEvent]]


# Processes that share a history find the same point, so the quickest could take it every time. After two
# such losses a process searches for spare points too, and in the end it accepts any point that is new.
# Each attempt has its number of spares, and the distance to keep from trials that others have just added.
ATTEMPTS = [(spares, MATERIALLY_DIFFERENT) for spares in (0, 0, 1, 2, 4, 8, 16, 16, 16, 16)]
ATTEMPTS += [(16, SAME_POINT)] * 70


@dataclass(frozen=True)
class Asker:
    """Turns a `strategy`'s suggestions into a `session`'s trials."""

    session: Session
    strategy: Strategy
    settings: Settings
    choice: ModelChoice

    def ask(
        self,
        count: int,
        fixed: Mapping[str, Any] | None,
        shared: tuple[str, ...],
        claim: Claim = lambda ids: (),
        affords: float = math.inf,
        ends_by_cost: bool = False,
    ) -> list[Trial]:
        """Up to `count` new pending trials.

        A run says how many whole trials it still `affords`, and whether its cost is all that ends it.
        """
        for spares, min_distance in ATTEMPTS:
            history = self.session.history
            if spares:  # A new seed also leaves the first design that the other processes follow.
                history = replace(history, seed=secrets.randbits(48))
            run = {"affords": affords, "ends_by_cost": ends_by_cost}
            request, found = self._search(history, count + spares, fixed, shared, **run)
            if made := self.session.change(_record, request, found, count, min_distance, claim):
                for trial, suggestion in made:
                    self.session.notify(trial, suggestion)
                return [trial for trial, _ in made]
        raise SpaceExhausted("Other workers took every point that was found, time after time.")

    def preview(
        self, count: int, fixed: Mapping[str, Any] | None, shared: tuple[str, ...]
    ) -> list[Suggestion]:
        """What `ask` would suggest now. Nothing is stored."""
        return self._search(self.session.history, count, fixed, shared)[1]

    def _search(
        self,
        history: History,
        count: int,
        fixed: Mapping[str, Any] | None,
        shared: tuple[str, ...],
        **run: Any,
    ) -> tuple[Request, list[Suggestion]]:
        if not set(shared) <= set(history.shared):
            history = replace(history, shared=(*history.shared, *shared))
        request = self._request(history, count, real_region(history, fixed), shared)
        free = tuple(name for name in history.space.full_fidelity if name not in (fixed or {}))
        request = replace(request, fidelities=free, **run)
        with request.models.threads():
            return request, _checked(self.strategy(request), request)

    def repeat(self, count: int, fixed: Mapping[str, Any], claim: Claim) -> list[Trial]:
        """`count` replicates of the setting `fixed`, which leaves nothing to choose.

        They are added as the user's own, since an ask would make every parameter the study's context.
        """
        history = self.session.history
        region = real_region(history, fixed)
        (point,) = region.sample(1, np.random.default_rng(history.seed))  # It refuses a forbidden setting.
        suggestion = Suggestion(region.decode(point), YOUR_OWN, steps=history.goal.steps)

        def add(ledger: Ledger) -> list[Trial]:
            first = len(ledger.trials)
            require_room(first + count)
            ledger.record(Added([_entry(suggestion)] * count), *claim(range(first, first + count)))
            return ledger.trials[first:]

        trials = self.session.change(add)
        for trial in trials:
            self.session.notify(trial, suggestion)
        return trials

    def _request(self, history: History, count: int, region: Region, shared: tuple[str, ...]) -> Request:
        """The request's randomness depends on the history alone, so that a resumed study goes on exactly."""
        for name in shared:
            history.space.coding.column(name, "shared")
        require_room(len(history.trials) + count)
        progress = len(history.trials), len(history.comparisons), len(history.passed_over)
        rng = np.random.default_rng([history.seed, *progress])
        warm = from_json(history.memory.get("models"))
        # To fix a case is only to say which to run now, so the aim is still the setting that serves them all.
        context = tuple(name for name in region.fixed if name not in history.goal.across)
        models = models_class(history.goal)(history, self.choice, context, warm, rng)
        memory = pickle.loads(pickle.dumps(history.memory.get("strategy", {})))  # a deep copy, but quicker
        pending = history.points[history.ids("pending")]
        return Request(history, count, region, shared, pending, rng, self.settings, models, memory)


def _record(
    ledger: Ledger, request: Request, found: list[Suggestion], count: int, min_distance: float, claim: Claim
) -> list[tuple[Trial, Suggestion]]:
    """Make trials of `count` of the suggestions; or of none, if other processes have taken too many."""
    chosen = _still_free(ledger, request.history, found, min_distance)[:count]
    if len(chosen) < min(count, len(found)):
        return []
    entries: list[NewTrial] = []
    ids, resumed = [], []
    cost = ledger.goal.cost_formula
    now = time.time() if cost and DURATION in (cost.names or ()) else None
    for suggestion in chosen:
        if (number := suggestion.resumes) is not None:
            resumed.append(Resumed(number, _entry(suggestion).get("steps"), now))
        elif (number := ledger.trial_at(suggestion.params).id) == len(ledger.trials):
            number += len(entries)
            entries.append(_entry(suggestion))
        ids.append(number)
    memory = {
        "models": to_json(request.models.warm),
        "strategy": json_copy(request.memory, "A strategy's memory must hold only JSON"),
    }
    context = [name for name in request.models.context if name not in ledger.space.full_fidelity]
    ledger.record(Asked(entries, context, memory, now, request.shared), *resumed, *claim(ids))
    if ledger.goal.subjective:
        ledger.record(Offered(ids))
    return [(ledger.trials[number], suggestion) for number, suggestion in zip(ids, chosen, strict=True)]


def real_region(history: History, fixed: Mapping[str, Any] | None) -> Region:
    """The context `fixed`, with each fidelity that it leaves out at its highest."""
    given = history.space.check({} if fixed is None else fixed, partial=True)
    return history.allowed.region(history.space.full_fidelity | given)


def shared_names(shared: Iterable[str]) -> tuple[str, ...]:
    """The names in `shared=`, which may be just one."""
    return (shared,) if isinstance(shared, str) else ordered(shared, "shared")


def _checked(answers: Any, request: Request) -> list[Suggestion]:
    """A strategy's answers, as suggestions in the space."""
    if not isinstance(answers, Sequence) or len(answers) > request.count:
        raise InvalidInput(
            f"A strategy must return a list of at most request.count = {request.count} settings, "
            f"not {shown(answers)}."
        )
    if not answers:
        raise SpaceExhausted("The strategy has nothing more to suggest.")
    suggestions = [each if isinstance(each, Suggestion) else Suggestion(each) for each in answers]
    resumed, history = [each.resumes for each in suggestions if each.resumes is not None], request.history
    if len({*resumed} & {*history.ids("stopped")}) * history.goal.resumable < len(resumed):
        raise InvalidInput(
            f"Only a resumable study's stopped trials can be resumed, each once; not {resumed}."
        )
    return [replace(each, params=request.history.space.check(each.params)) for each in suggestions]


def _still_free(
    ledger: Ledger, searched: History, found: list[Suggestion], min_distance: float
) -> list[Suggestion]:
    """Those that keep clear of the trials added or resumed since the history that was `searched`."""
    space, overtaking = ledger.space, ledger.trials[len(searched.trials) :]
    if space is not searched.space:
        return []
    found = [each for each in found if each.resumes is None or ledger.trials[each.resumes].state == "stopped"]
    if ledger.goal.subjective or not (overtaking and found):
        return found
    theirs = space.features(space.encode([each.params for each in overtaking]))
    ours = space.features(space.encode([each.params for each in found]))
    pending = theirs[[trial.state == "pending" for trial in overtaking]]
    return [
        suggestion
        for suggestion, row in zip(found, ours, strict=True)
        if nearest(row, theirs) > SAME_POINT and nearest(row, pending) > min_distance
    ]


def _entry(suggestion: Suggestion) -> NewTrial:
    entry: NewTrial = {"params": dict(suggestion.params), "reason": suggestion.reason}
    if suggestion.steps:
        entry["steps"] = checked_count("A suggestion's steps", suggestion.steps)
    return entry
