"""When hyperparameters are learnt again, and what is kept of them between asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nextbest.gp.parts import Fixed, flat
from nextbest.history.state import State
from nextbest.numerics.arrays import Array

# A warm start can hold a model in an optimum that suited only its first few results. So fitting restarts
# each time that the trials have grown by this factor.
RESTART_AFTER = 1.5
# The default models of vectors and of preferences wait until this share of the data is new.
NEW_SHARE = 0.08
# They also learn again if the spread of the data has moved by this share, as with a surprise or a mended
# typo.
MOVED_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Hyperparameters(State):
    """A fit's `values`, and the numbers of trials at which they were last `updated` and `restarted`.

    The next fit tells from `checks` whether the data have changed much. `outliers` are the ids that this one
    set aside.
    """

    values: Any
    updated: int
    restarted: int
    checks: tuple[float, ...]
    outliers: tuple[int, ...] = ()

    @classmethod
    def of(cls, warm: State | None) -> Self | None:
        """`warm`, if it is of this kind."""
        return warm if isinstance(warm, cls) else None

    def must_restart(self, trials: int) -> bool:
        """Whether a restart is due, now that there are so many `trials`."""
        return trials >= RESTART_AFTER * self.restarted

    def new_trials(self, trials: int) -> int:
        """How many came since the last update."""
        return abs(trials - self.updated)


def refitted(
    fit: Callable[..., Any], warm: State | None, ids: Array, sizes: tuple[float, ...], *, always: bool
) -> tuple[Any, Hyperparameters]:
    """`fit(start=)` from `warm`, and the next warm start. Data with these `ids` have these `sizes`.

    Unless it must learn `always`, it keeps the hyperparameters while the data have changed little.
    """
    last, trials = Hyperparameters.of(warm), int(ids.max(initial=-1)) + 1
    if last is None or last.must_restart(trials):
        posterior, last = fit(start=None), Hyperparameters(None, trials, trials, sizes)
    elif always or last.new_trials(trials) >= NEW_SHARE * len(ids) or not _are_alike(sizes, last.checks):
        posterior, last = fit(start=last.values), replace(last, updated=trials, checks=sizes)
    else:
        posterior = fit(start=Fixed(last.values))
    start = getattr(posterior, "warm_start", None)
    return posterior, replace(
        last, values=start if isinstance(start, dict) else flat([], *posterior.hyperparameters.values())
    )


def _are_alike(sizes: tuple[float, ...], earlier: tuple[float, ...]) -> bool:
    return len(sizes) == len(earlier) and np.allclose(sizes, earlier, rtol=MOVED_SHARE, atol=0)
