"""When an estimator's hyperparameters are learnt again, and what is kept of them between asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.gp.parts import Fixed, flat
from nextbest.history.state import State
from nextbest.numerics.arrays import Array

# Hyperparameters are learnt again once more than this share of the data is new to them, or once the spread of
# the data has moved by this share, as it does with a surprise or a mended typo.
STALE_SHARE, MOVED_SHARE = 0.08, 0.2


@dataclass(frozen=True, eq=False)
class Hyperparameters(State):
    """A fit's `values`, and the number of results at the last fit from scratch.

    They were last learnt from data of these `sizes`, with ids up to `newest`.
    """

    values: Any
    count: int = 0
    newest: int = -1
    sizes: tuple[float, ...] = ()

    def serve(self, ids: Array, sizes: tuple[float, ...]) -> bool:
        """Whether learning them again from these data would change little."""
        alike = len(sizes) == len(self.sizes) and np.allclose(sizes, self.sizes, rtol=MOVED_SHARE, atol=0)
        return bool(alike and np.sum(ids > self.newest) < STALE_SHARE * len(ids))


def refitted(
    fit: Callable[..., Any], warm: State | None, ids: Array, sizes: tuple[float, ...]
) -> tuple[Any, Hyperparameters]:
    """`fit(start=)` from `warm`, which learns only if the data have changed enough; and the next start."""
    last = warm if isinstance(warm, Hyperparameters) else None
    if last and last.serve(ids, sizes):
        posterior = fit(start=Fixed(last.values))
    else:
        posterior = fit(start=last and last.values)
        last = Hyperparameters(None, last.count if last else len(ids), ids.max(initial=-1), sizes)
    values = getattr(posterior, "warm_start", None) or flat([], *posterior.hyperparameters.values())
    return posterior, replace(last, values=values)
