"""Ready-made callbacks."""

import math
from dataclasses import dataclass

from nextbest.errors import InvalidInput
from nextbest.space.scalars import finite
from nextbest.study.events import Event
from nextbest.study.study import Study


@dataclass(frozen=True)
class StopWhenUnlikely:
    """Stops a run once the chance of gaining more than `gain` is below `chance`.

    A model that has seen little is often sure and wrong, so it first waits for `patience` results in a
    row that gained no more than `gain` (by default 10, and 2 more for each parameter).
    """

    gain: float
    chance: float = 0.05
    patience: int | None = None

    def __post_init__(self) -> None:
        if not (finite(self.gain, "gain") > 0 and 0 < finite(self.chance, "chance") < 1):
            raise InvalidInput(f"{self} needs a positive gain, and a chance between 0 and 1.")

    def __call__(self, study: Study, event: Event) -> bool:
        if len(study.goal.objectives) != 1:
            raise InvalidInput(
                "StopWhenUnlikely measures a gain in one objective, so the study needs just one."
            )
        if event.kind != "tell" or (best := study.best) is None:
            return False
        (objective,) = study.goal.objectives
        patience = 10 + 2 * study.space.dimension if self.patience is None else self.patience
        enough = objective.sign * best.outcomes[objective.name] - self.gain
        good = [
            trial.feasible and objective.sign * trial.outcomes.get(objective.name, math.nan) >= enough
            for trial in study.trials
            if trial.state == "done"
        ]
        since = len(good) - 1 - good.index(True)
        return since >= patience and study.chance_of_gain(self.gain) < self.chance
