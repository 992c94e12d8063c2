"""Ready-made callbacks."""

from dataclasses import dataclass

from nextbest.errors import InvalidInput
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
        if not (self.gain > 0 and 0 < self.chance < 1):
            raise InvalidInput(f"{self} needs a positive gain, and a chance between 0 and 1.")

    def __call__(self, study: Study, event: Event) -> bool:
        if event.kind != "tell" or study.best is None:
            return False
        objective = study.goal.objectives[0]
        patience = 10 + 2 * study.space.dimension if self.patience is None else self.patience
        enough = objective.sign * study.best.outcomes[objective.name] - self.gain
        done = [trial for trial in study.trials if trial.state == "done"]
        reached = next(
            index
            for index, trial in enumerate(done)
            if trial.feasible and objective.sign * trial.outcomes.get(objective.name, float("nan")) >= enough
        )
        return len(done) - 1 - reached >= patience and study.chance_of_gain(self.gain) < self.chance
