"""Ready-made uses of a study: a whole search in one call, and a callback that ends a run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.history import Minimize
from nextbest.history.trials import ENDED
from nextbest.numerics.arrays import Array
from nextbest.search.maximiser import box
from nextbest.study.callbacks import Event
from nextbest.study.study import Study
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count, finite, whole

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def minimize(
    function: Callable[[Array], Any],
    bounds: Any,
    *,
    budget: int = 60,
    seed: int | None = None,
    **options: Any,
) -> "OptimizeResult":
    """Minimise `function(x)` for x: (d,) within `bounds`, one (low, high) for each input.

    `options` go to `Study`. The result has SciPy's `x`, `fun`, `nfev`, `success` and `message`, and the
    `study` itself.
    """
    from scipy.optimize import Bounds, OptimizeResult

    if not callable(function):
        raise InvalidInput(f"minimize needs a function from an array to a number, not {function!r}.")
    space = box(np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds)[0].space
    study = Study(space, Minimize("y"), seed=seed, **options)
    study.run(lambda params: function(np.array(list(params.values()))), budget)
    count = sum(trial.state in ENDED for trial in study.trials)
    if best := study.best:
        x, value = np.array(list(best.params.values())), best.outcomes["y"]
        message = f"The best of {count} evaluations."
    else:
        x, value = np.full(space.dimension, np.nan), np.nan
        message = f"None of {count} evaluations gave a feasible result."
    counts = {"nfev": count, "nit": count}
    return OptimizeResult(x=x, fun=value, success=best is not None, message=message, study=study, **counts)


@dataclass(frozen=True)
class StopWhenUnlikely:
    """Stops a run once the chance of gaining more than `gain` is below `chance`.

    A model that has seen little is often sure and wrong, so it first waits for `patience` results in a
    row that gained no more than `gain` (by default 10, and 2 more for each parameter). In a run
    with `fixed`, only results and gains within that context count.
    """

    gain: float
    chance: float = 0.1
    patience: int | None = None

    def __post_init__(self) -> None:
        if not (finite(self.gain, "gain") > 0 and 0 < finite(self.chance, "chance") < 1):
            raise InvalidInput(f"{self} needs a positive gain, and a chance between 0 and 1.")
        if self.patience is not None:
            checked_count("patience", whole(self.patience, "patience"), least=0)

    def __call__(self, study: Study, event: Event) -> bool:
        if len(study.goal.objectives) != 1:
            raise InvalidInput(
                "StopWhenUnlikely measures a gain in one objective, so the study needs just one."
            )
        if event.kind != "tell":
            return False
        (objective,), context = study.goal.objectives, study.context
        fixed = {name: value for name, value in event.trial.params.items() if name in context}
        done = [
            each for each in study.trials if each.state == "done" and not each.cheap and each.is_within(fixed)
        ]
        values = np.array(
            [each.outcomes.get(objective.name, math.nan) if each.feasible else math.nan for each in done]
        )
        if np.isnan(values).all():
            return False
        if len({trial.block for trial in done}) > 1:  # A block's offset must not pass for a gain.
            expected = study.predict([trial.params for trial in done])[objective.name].mean
            values = np.where(np.isnan(values), np.nan, expected)
        values *= objective.sign
        since = len(values) - 1 - np.argmax(values >= np.nanmax(values) - self.gain)
        patience = 10 + 2 * study.space.dimension if self.patience is None else self.patience
        return bool(since >= patience) and study.chance_of_gain(self.gain, fixed) < self.chance
