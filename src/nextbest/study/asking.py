"""The way from a history to a strategy's suggestions."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nextbest.errors import InvalidInput, SpaceExhausted
from nextbest.history import History
from nextbest.numerics.threads import threads_for
from nextbest.space import Region
from nextbest.space.scalars import ordered, shown
from nextbest.strategy import Request, Strategy, Suggestion
from nextbest.strategy.models import Models
from nextbest.strategy.settings import Settings
from nextbest.study.changes import require_room


def shared_names(shared: Iterable[str]) -> tuple[str, ...]:
    """The names in `shared=`, which may be just one."""
    return (shared,) if isinstance(shared, str) else ordered(shared, "shared")


def request_for(
    history: History, count: int, region: Region, shared: tuple[str, ...], settings: Settings
) -> Request:
    """The request for `count` points. Its randomness depends on the history alone, so resuming is exact."""
    for name in shared:
        history.space.coding.column(name, "shared")
    require_room(len(history.trials) + count)
    progress = len(history.trials), len(history.comparisons), len(history.passed_over)
    rng = np.random.default_rng([history.seed, *progress])
    pending = history.points[:0] if history.goal.subjective else history.points[history.ids("pending")]
    models = Models(history, settings, tuple(region.fixed), rng)
    memory = copy.deepcopy(history.memory.get("strategy", {}))
    return Request(history, count, region, shared, pending, rng, settings, models, memory)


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
