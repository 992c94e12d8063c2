"""A run whose `fixed` values leave nothing to choose, and which therefore repeats that setting."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.history import Trial
from nextbest.history.events import Added, NewTrial
from nextbest.strategy.request import Suggestion
from nextbest.study.asking import Asker, Claim, real_region
from nextbest.study.changes import YOUR_OWN, require_room
from nextbest.support.errors import InvalidInput, retried


def asker_for(asker: Asker, fixed: Mapping[str, Any]) -> Asker:
    """`asker`, or one that repeats `fixed` if that is a whole setting."""
    space = asker.session.ledger.space
    try:
        space.check({**space.full_fidelity, **fixed})
    except InvalidInput:
        return asker
    return _Repeater(**vars(asker)) if fixed else asker


class _Repeater(Asker):
    """Adds its trials as the user's own, since an ask would make every parameter the study's context."""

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
        history = self.session.history
        region = real_region(history, fixed)
        (point,) = region.sample(1, np.random.default_rng(history.seed))  # It refuses a forbidden setting.
        suggestion = Suggestion(region.decode(point), YOUR_OWN, steps=history.goal.steps)
        entry: NewTrial = {"params": suggestion.params, "reason": suggestion.reason}
        if suggestion.steps:
            entry["steps"] = suggestion.steps
        with self.session.transaction() as ledger:
            ids = list(range(len(ledger.trials), len(ledger.trials) + count))
            require_room(ids[-1] + 1)
            self.session.record(Added([entry] * count), *claim(ids))
            trials = [ledger.trials[number] for number in ids]
        for trial in trials:
            self.on_ask(trial, suggestion)
        return trials
