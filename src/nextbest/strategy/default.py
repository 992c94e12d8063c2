"""The default strategy, and random search to compare it with."""

from dataclasses import dataclass

import numpy as np

from nextbest.acquisition import EI, PI
from nextbest.numerics.arrays import Array
from nextbest.search.exclusion import MATERIALLY_DIFFERENT, nearest
from nextbest.space import Design
from nextbest.strategy.first_design import designed, designing
from nextbest.strategy.questions import question
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.turns import SAME_PEAK, has_converged, local_turn

# Once a run has converged, a step that only polishes the optimum gives way to the best chance of one that
# is better by a tenth of the results' spread.
ELSEWHERE = PI(margin=0.1)
# With its full doubt, EI spends too much of a small budget far from the good results.
GLOBAL_DOUBT = 0.7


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
        if acquisition := request.settings.acquisition:
            return request.best_by(acquisition, request.models.belief(request.region))
        state = request.memory.setdefault("local", {})
        if suggestion := _check_doubt(request) or local_turn(request, state):
            return suggestion
        belief = request.models.belief(request.region)
        suggestion = request.best_by(
            EI(), belief if request.settings.models else belief.greedier(GLOBAL_DOUBT)
        )
        if has_converged(state) and not belief.noisy and _polishes(suggestion, request):
            return request.best_by(ELSEWHERE, belief)
        return suggestion


@dataclass(frozen=True)
class RandomSearch:
    """Feasible points at random, with no model."""

    def __call__(self, request: Request) -> list[Suggestion]:
        return request.one_at_a_time(lambda each: designed(each, Design(kind="random"), "random search"))


def _polishes(suggestion: Suggestion, request: Request) -> bool:
    history = request.history
    features, point = history.space.features, history.space.encode([suggestion.params])
    return nearest(features(point)[0], features(history.points[history.ids("done")])) < SAME_PEAK


def _check_doubt(request: Request) -> Suggestion | None:
    """A point right beside a best result that the model doubts: it may be a narrow peak, and true."""
    history, objectives = request.history, request.history.goal.objectives
    if len(objectives) != 1 or not (doubted := request.models.doubted(objectives[0].name)):
        return None
    ids, values, *_ = history.measured(objectives[0].name)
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
