"""Keeping off a plateau at the top, such as a branch of the space that always gives one decent result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.gp.warps import is_plateau
from nextbest.history.trials import NOTHING
from nextbest.strategy.ranking import measured_merits
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.steps import Step, require_steps

# Ties at the top are a plateau, and not just coarse readings, if they are this share of the results.
PLATEAU_SHARE = 0.25


@dataclass(frozen=True)
class OffPlateau(Step[Any]):
    """Steers `step` away from a plateau of equal best results, by showing it all but one as failures.

    Nothing can be gained there, and the equal results would teach a model that nothing matters anywhere.
    """

    step: Step[Any]

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Any) -> tuple[Suggestion | None, Any]:
        history, merits = request.history, measured_merits(request)
        if merits is not None and merits.best is not None:
            top = merits.ids[merits.values == merits.best]
            wide = len(top) >= PLATEAU_SHARE * len(merits.ids) and is_plateau(history.points[top])
            if wide and len(np.unique(merits.values)) > 2:  # passes and fails are ties by nature
                trials = list(history.trials)
                for number in top[1:]:
                    trials[number] = replace(trials[number], state="failed", outcomes=NOTHING, feasible=False)
                history = replace(history, trials=tuple(trials))
                request = replace(request, history=history, models=request.models.of(history))
        return self.step.resume(request, state)
