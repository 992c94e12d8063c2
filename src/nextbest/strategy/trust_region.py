"""Trust regions (TuRBO; Eriksson et al. 2019): searching a box that grows and shrinks with success."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.errors import InvalidInput, NoFeasiblePoint, SpaceExhausted
from nextbest.numerics.arrays import Array
from nextbest.search.exclusion import nearest
from nextbest.strategy.default import Default
from nextbest.strategy.first_design import design_size, designed, designing
from nextbest.strategy.request import Request, Suggestion

# A model that calls an input idle must not stretch the box's other sides to nothing.
LARGEST_STRETCH = 4.0
# A new leader is a gain if it differs from the last by this share of the results' spread.
SMALLEST_GAIN = 1e-2


@dataclass(frozen=True)
class TrustRegion(Default):
    """Suggests within a box about the best point, whose sides are `length` of each range to begin with.

    The box doubles after `successes` gains in a row, and halves after `failures` results without one (by
    default one for each parameter, and at least 4). Below `smallest`, it restarts from a fresh design.
    Its sides follow the model's lengthscales.
    """

    length: float = 0.8
    smallest: float = 2**-7
    successes: int = 3
    failures: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.smallest < self.length or min(self.successes, self.failures or 1) < 1:
            raise InvalidInput(f"{self} needs 0 < smallest < length, and counts of at least 1.")

    def choose(self, request: Request) -> Suggestion:
        history = request.history
        if designing(request):
            return designed(request)
        state = request.memory.setdefault("trust region", self._fresh(0, len(history.done)))
        ours = history.ids("done")
        ours = ours[(ours >= state["start"]) & request.region.contains(history.points[ours])]
        if state["start"] and len(history.trials) + request.position < state["start"] + design_size(request):
            return designed(request, reason="exploring, after a restart")
        belief = request.models.belief(request.region)
        if len(ours):
            belief = replace(belief, tried=history.points[ours])
            self._resize(state, belief, ours, request)
        if state["length"] >= self.smallest:
            centre, half = good_points(belief)[0], 0.5 * state["length"] * _proportions(belief, request)
            with suppress(SpaceExhausted, NoFeasiblePoint):
                box = request.region.within(centre - half, centre + half)
                return request.best_by(
                    request.settings.acquisition or EI(), replace(belief, cover=box.sample), box
                )
        state.update(self._fresh(len(history.trials) + request.position, len(history.done)))
        return designed(request, reason="exploring, after a restart")

    def _fresh(self, start: int, seen: int) -> dict[str, Any]:
        return {"start": start, "seen": seen, "length": self.length, "leaders": [], "gains": 0, "misses": 0}

    def _resize(self, state: dict[str, Any], belief: Belief, ids: Array, request: Request) -> None:
        """Count the results that are new as a gain if they put a trial in the lead, and else as misses."""
        fresh = len(request.history.done) - state["seen"]
        if fresh <= 0:
            return
        standing = belief.standing
        rows, before = standing.order[: standing.front], np.isin(ids, state["leaders"])
        scaled = standing.objectives / standing.spreads[: len(belief.objectives)]
        leaders = ids[rows].tolist()
        gained = any(nearest(row, scaled[before]) > SMALLEST_GAIN for row in scaled[rows])
        gains, misses = (state["gains"] + 1, 0) if gained else (0, state["misses"] + fresh)
        if gains >= self.successes:
            state["length"], gains = min(2 * state["length"], 2 * self.length), 0
        if misses >= (self.failures or max(4, request.history.space.dimension)):
            state["length"], misses = state["length"] / 2, 0
        state.update(seen=state["seen"] + fresh, leaders=leaders, gains=gains, misses=misses)


def _proportions(belief: Belief, request: Request) -> Array:
    """The relative sides (P,) of the box: the default model's lengthscales, or equal for any other."""
    features, sides = request.history.space.features, np.ones(request.history.space.dimension)
    named = next(iter(belief.outcomes.values())).posterior.hyperparameters if belief.outcomes else {}
    lengths = next((value for path, value in named.items() if path.endswith("lengthscales")), ())
    if (
        not request.settings.models
        and features.numeric.any()
        and np.shape(lengths) == (features.groups.max() + 1,)
    ):
        logs = np.log(lengths)[features.groups[features.numeric]]
        sides[features.owners[features.numeric]] = np.exp(logs - logs.mean())
    return np.clip(sides, 1 / LARGEST_STRETCH, LARGEST_STRETCH)
