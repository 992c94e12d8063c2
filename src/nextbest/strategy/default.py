"""The default strategy, and random search to compare it with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.acquisition import EI
from nextbest.numerics.arrays import Array
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, nearest
from nextbest.space import Design
from nextbest.strategy.first_design import designed, designing
from nextbest.strategy.local import Neighbourhood, local_step
from nextbest.strategy.questions import question
from nextbest.strategy.request import Request, Suggestion

# Local and global steps take turns. Each kind goes on until it has missed this many times in a row.
LOCAL_PATIENCE, GLOBAL_PATIENCE = 2, 1
# A gain counts if it is this share of the gap between the best result and the median one.
MATERIAL_GAIN = 1e-9
# A peak is spent after this many local steps without a gain, and as many more as there are parameters.
SPENT_AFTER = 6
# Peaks closer than this, times √d, are taken to be one.
PEAK_SEPARATION = 0.12
# Only this many of the best results are looked through for another peak.
PEAK_CANDIDATES = 400


@dataclass(frozen=True)
class Default:
    """A first design, then steps over the whole space in turn with steps in a trust region.

    When the trust region has converged, it starts again about the next best peak. With an acquisition
    or a model of the user's own, every step is over the whole space.
    """

    def __call__(self, request: Request) -> list[Suggestion]:
        return question(request) if request.history.goal.subjective else request.one_at_a_time(self.choose)

    def choose(self, request: Request) -> Suggestion:
        """One point."""
        if designing(request):
            return designed(request)
        acquisition = request.settings.acquisition
        if acquisition is None and (suggestion := _check_doubt(request) or _local_turn(request)):
            return suggestion
        return request.best_by(acquisition or EI(), request.models.belief(request.region))


@dataclass(frozen=True)
class RandomSearch:
    """Feasible points at random, with no model."""

    def __call__(self, request: Request) -> list[Suggestion]:
        return request.one_at_a_time(lambda each: designed(each, Design(kind="random"), "random search"))


def _local_turn(request: Request) -> Suggestion | None:
    """A local step, if it is their turn and the last one has ended."""
    history, state = request.history, request.memory.setdefault("local", {})
    last = state.get("trial", -1)
    if last >= len(history.trials) or (last >= 0 and history.trials[last].state == "pending"):
        return None
    around = Neighbourhood.of(request)
    centre = None if around is None else _peak(around, state.get("spent", []))
    if around is None or centre is None or not _is_local_turn(request, around, centre, state):
        return None
    if state["stalled"] >= SPENT_AFTER + history.space.dimension:
        spent = [*state.get("spent", []), int(around.ids[centre])]
        state.clear()
        state["spent"] = spent
        return None
    if suggestion := local_step(request, around, centre, state):
        state.update(trial=len(history.trials) + request.position, stalled=state["stalled"] + 1)
    return suggestion


def _is_local_turn(request: Request, around: Neighbourhood, centre: int, state: dict[str, Any]) -> bool:
    """Take the news into `state`, and say whose turn it is. A batch has room for both kinds."""
    merit = float(around.merits[centre])
    gap = merit - np.median(around.sign * around.values)
    if merit > state.get("merit", -np.inf) + MATERIAL_GAIN * abs(gap):
        state.update(merit=merit, misses=0, stalled=0)
    else:
        state["misses"] += 1
    local = bool(state.get("active"))
    if state["misses"] >= (LOCAL_PATIENCE if local else GLOBAL_PATIENCE):
        state.update(active=(local := not local), misses=0)
    return local or request.count > 1 or bool(len(request.pending))


def _peak(around: Neighbourhood, spent: list[int]) -> int | None:
    """The row of the best feasible result that is apart from every better one, and is not `spent`."""
    order = np.argsort(-around.merits, kind="stable")[:PEAK_CANDIDATES]
    apart = PEAK_SEPARATION * np.sqrt(around.x.shape[1])
    for rank, row in enumerate(order[np.isfinite(around.merits[order])]):
        if around.ids[row] not in spent and nearest(around.x[row], around.x[order[:rank]]) > apart:
            return int(row)
    return None


def _check_doubt(request: Request) -> Suggestion | None:
    """A point right beside a best result that the model doubts: it may be a narrow peak, and true."""
    history, objectives = request.history, request.history.goal.objectives
    if len(objectives) != 1 or not (doubted := request.models.doubted(objectives[0].name)):
        return None
    ids, values, _ = history.measured(objectives[0].name)
    best = ids[(objectives[0].sign * values).argmax()]
    features, region = history.space.features, request.region
    others: Array = np.concatenate(
        [history.points[np.setdiff1d(history.ids("done", "failed"), best)], request.pending]
    )
    if (
        best not in doubted
        or nearest(features(history.points[[best]])[0], features(others)) < MATERIALLY_DIFFERENT
    ):
        return None
    step = request.rng.standard_normal(history.space.dimension) * region.relaxed
    step *= 0.25 * MATERIALLY_DIFFERENT / (np.linalg.norm(step) or 1.0)
    beside, feasible = region.repair(history.points[[best]] + step)
    close = np.linalg.norm(features(beside) - features(history.points[[best]])) < MATERIALLY_DIFFERENT
    point = request.exclusion.first_allowed(beside[feasible & close])
    return None if point is None else Suggestion(region.decode(point), "exploring, to check a doubted result")
