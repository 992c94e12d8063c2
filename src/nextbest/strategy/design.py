"""Suggestions before there is a model, and the test of whether there can be one."""

import numpy as np

from nextbest.errors import InvalidInput, SpaceExhausted
from nextbest.history import History
from nextbest.space import Design
from nextbest.strategy.reasons import FIRST_DESIGN
from nextbest.strategy.request import Request, Suggestion

# A model with good priors chooses better than a design does, almost at once.
SMALLEST, LARGEST = 5, 5


def design_size(request: Request) -> int:
    """The user's size, or about one point for each parameter."""
    size = request.settings.design.size
    return min(max(request.history.space.dimension + 1, SMALLEST), LARGEST) if size is None else size


def designing(request: Request) -> bool:
    """Whether the first design goes on: until it is all handed out, and its results differ."""
    history = request.history
    if len(history.ids("done", "failed")) + len(request.pending) < design_size(request) or not history.done:
        return True
    return not _informative(history) or (history.goal.preference is not None and not history.comparisons)


def designed(request: Request, design: Design | None = None, reason: str = FIRST_DESIGN) -> Suggestion:
    """The next point of a design: by default, the first design."""
    history, region = request.history, request.region
    design, size = design or request.settings.design, max(design_size(request), 1)
    taken = np.concatenate([history.points[history.ids("done", "failed")], request.pending])
    points = design.points(region, size, taken, 1, history.seed)
    if not len(points) and (request.settings.repeats or history.goal.subjective):
        points = design.points(region, size, request.pending, 1, history.seed + len(history.trials))
        points = points if len(points) or history.goal.subjective else region.sample(1, request.rng)
    if not len(points):
        raise SpaceExhausted()
    return Suggestion(region.decode(points[0]), reason)


def _informative(history: History) -> bool:
    """Whether every outcome that the goal reads has been measured, and some measurements differ."""
    if unknown := [name for name in history.needed if name not in history.example]:
        raise InvalidInput(
            f"No result holds {unknown[0]!r}, which the goal needs. "
            f"They hold {list(history.outcome_names)}. Tell the same trials again with the goal's name."
        )
    measured = [history.measured(name).values for name in history.needed]
    if not all(len(values) for values in measured):
        return False
    return not measured or any((np.fmax.reduce(values) > np.fmin.reduce(values)).any() for values in measured)
