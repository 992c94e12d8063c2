"""When the default takes a local step, and about which peak. `state` is kept in the strategy's memory."""

from typing import Any

import numpy as np

from nextbest.search.exclusion import nearest
from nextbest.strategy.local import Neighbourhood, local_step
from nextbest.strategy.request import Request, Suggestion

# Local and global steps take turns. Each kind goes on until it has missed this many times in a row.
LOCAL_PATIENCE, GLOBAL_PATIENCE = 2, 1
# A gain counts if it is this share of the gap between the best result and the median of the first few.
MATERIAL_GAIN, FIRST_FEW = 1e-11, 10
# A peak is spent after this many local steps without a gain, and as many more as there are parameters.
SPENT_AFTER = 6
# Peaks closer than this, times √d, are taken to be one.
PEAK_SEPARATION = 0.1
# A new best result this close to a spent peak does not revive it.
SAME_PEAK = 1e-3
# Only this many of the best results are looked through for another peak.
PEAK_CANDIDATES = 400


def local_turn(request: Request, state: dict[str, Any]) -> Suggestion | None:
    """A local step, if it is their turn and the last one has ended."""
    history, last = request.history, state.get("trial", -1)
    if last >= len(history.trials) or (last >= 0 and history.trials[last].state == "pending"):
        return None
    around = Neighbourhood.of(request)
    centre = None if around is None else _peak(request, around, state.get("spent", []))
    if around is None or centre is None or not _is_local_turn(request, around, centre, state):
        return None
    if state["stalled"] >= SPENT_AFTER + history.space.dimension:
        spent = [*state.get("spent", []), int(around.ids[centre])]
        state.clear()
        state["spent"] = spent
        return None
    if suggestion := local_step(request, around, centre, state):
        state["trial"] = len(history.trials) + request.position
    state["stalled"] += "trial" in state
    return suggestion


def has_converged(state: dict[str, Any]) -> bool:
    """Whether local steps have stopped gaining at the best peak."""
    return "spent" in state or state.get("stalled", 0) >= LOCAL_PATIENCE


def _is_local_turn(request: Request, around: Neighbourhood, centre: int, state: dict[str, Any]) -> bool:
    """Take the news into `state`, and say whose turn it is. A batch has room for both kinds."""
    merit = float(around.merits[centre])
    gap = merit - np.median(around.sign * around.values[:FIRST_FEW])
    if merit > state.get("merit", -np.inf) + MATERIAL_GAIN * abs(gap):
        state.update(merit=merit, misses=0, stalled=0)
    else:
        state["misses"] += 1
    local = bool(state.get("active"))
    if state["misses"] >= (LOCAL_PATIENCE if local else GLOBAL_PATIENCE):
        state.update(active=(local := not local), misses=0)
    return local or request.count > 1 or bool(len(request.pending))


def _peak(request: Request, around: Neighbourhood, spent: list[int]) -> int | None:
    """The row of the best feasible result that is not `spent`, and has a valley before any better one."""
    order = np.argsort(-around.merits, kind="stable")[:PEAK_CANDIDATES]
    order = order[np.isfinite(around.merits[order])]
    apart = PEAK_SEPARATION * np.sqrt(around.x.shape[1])
    finished = around.x[np.isin(around.ids, spent)]
    if len(order) and nearest(around.x[order[0]], finished) > SAME_PEAK:
        return int(order[0])
    for rank, row in enumerate(order[1:], start=1):
        distances = np.linalg.norm(around.x[order[:rank]] - around.x[row], axis=1)
        alone = min(distances.min(), nearest(around.x[row], finished)) > apart
        if alone and _dips(request, around, row, order[distances.argmin()]):
            return int(row)
    return None


def _dips(request: Request, around: Neighbourhood, row: int, better: int) -> bool:
    """Whether the global model expects worse results on the way from one row to a `better` one."""
    start, end = request.history.points[around.ids[[row, better]]]
    way = start + np.linspace(0, 0.75, 4)[:, None] * (end - start) * request.region.relaxed
    outcome = request.models.outcome(around.name)
    expected = around.sign * outcome.warp.orientation * outcome.typical(way)
    return bool(expected[1:].min() < expected[0])
