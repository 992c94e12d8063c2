"""`minimize`: a whole study in one call, on arrays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.history import Minimize
from nextbest.numerics.arrays import Array
from nextbest.search import box
from nextbest.study import Study
from nextbest.support.errors import InvalidInput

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
    count = sum(trial.state in ("done", "stopped", "failed") for trial in study.trials)
    if best := study.best:
        x, value = np.array(list(best.params.values())), best.outcomes["y"]
        message = f"The best of {count} evaluations."
    else:
        x, value = np.full(space.dimension, np.nan), np.nan
        message = f"None of {count} evaluations gave a feasible result."
    counts = {"nfev": count, "nit": count}
    return OptimizeResult(x=x, fun=value, success=best is not None, message=message, study=study, **counts)
