"""Steps: small rules that each propose one point, and that compose into strategies."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from nextbest.acquisition import EI
from nextbest.history.state import State, from_json, to_json
from nextbest.space import Design
from nextbest.strategy.design import designed, designing
from nextbest.strategy.request import Request, Suggestion, as_acquisition, log_weights
from nextbest.support.errors import InvalidInput, SpaceExhausted
from nextbest.surrogates.ranking import measured_ranking, ranking_of

S = TypeVar("S", bound=State)

# A look at the noise costs a fit to all results, so a calm verdict stands until they have grown by this
# factor.
RECHECK_AFTER = 1.2
# An expected improvement below this share of the results' spread is no better a hope than a gap is.
NEGLIGIBLE_GAIN = 1e-4


class Step(ABC, Generic[S]):
    """Proposes one point at a time. Any step is a strategy, which builds a batch point by point.

    What it remembers is a frozen `State`, which is stored with each ask. It begins as `start`.
    """

    start: Any = None

    @abstractmethod
    def propose(self, request: Request, state: S) -> tuple[Suggestion | None, S]:
        """A point, or None if it has none to offer now; and its next state."""

    def resume(self, request: Request, stored: State | None) -> tuple[Suggestion | None, S]:
        """`propose` from a stored state, or from the start if that was another kind of step's."""
        fits = self.start is None or type(stored) is type(self.start)
        return self.propose(request, cast(S, stored) if fits else self.start)

    def __call__(self, request: Request) -> list[Suggestion]:
        state = from_json(request.memory.get("state"))

        def choose(each: Request) -> Suggestion:
            nonlocal state
            suggestion, state = self.resume(each, state)
            if suggestion is None:
                raise SpaceExhausted(f"{self} has nothing to suggest. Let it alternate with a GlobalStep().")
            return suggestion

        batch = request.one_at_a_time(choose)
        request.memory["state"] = to_json(state)
        return batch


@dataclass(frozen=True)
class RandomSearch(Step[Any]):
    """A strategy that suggests feasible settings at random, with no model."""

    def propose(self, request: Request, state: Any) -> tuple[Suggestion, None]:
        return designed(request, Design(kind="random"), "random search"), None


@dataclass(frozen=True)
class DesignThen(Step[Any]):
    """The study's first design, and then `step`."""

    step: Step[Any]

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Any) -> tuple[Suggestion | None, Any]:
        return (designed(request), state) if designing(request) else self.step.resume(request, state)


@dataclass(frozen=True)
class GlobalStep(Step[Any]):
    """The best point of the whole region by `acquisition`: by default the study's, or else `EI()`.

    `EI` counts a gain in one objective only from `margin` standard deviations of the results, which leaves
    the last digits to local steps. If the model then sees no hope anywhere, the step fills the largest gap,
    where a narrow peak may hide.
    """

    acquisition: Any = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "acquisition", as_acquisition(self.acquisition))

    def propose(self, request: Request, state: Any) -> tuple[Suggestion, None]:
        if self in request.fruitless:  # More pending points only lower the gain.
            return designed(request, Design(0), "exploring"), None
        history, belief = request.history, request.models.belief(request.region)
        # Until something has been measured in the region, its expected best is itself worth a trial.
        if request.models.inside(request.region, history.ids("done")).any():
            belief = belief.with_margin(self.margin)
        acquisition = self.acquisition or request.settings.acquisition or EI()
        suggestion = request.best_by(acquisition, belief)
        if belief.margin and isinstance(acquisition, EI) and len(belief.quantities) == 1:
            assert suggestion.score
            point = history.space.encode([suggestion.params]) if suggestion._aim is None else suggestion._aim
            weight = sum(each(point) for each in log_weights(acquisition, request.models))
            (log_gain,) = suggestion.score(point) - weight
            if log_gain < math.log(NEGLIGIBLE_GAIN * belief.standing.spreads[0]):
                request.fruitless.append(self)
                return self.propose(request, state)
        return suggestion, None


@dataclass(frozen=True, eq=False)
class Turn(State):
    """Whether it is the second step's turn, the `misses` in this turn, and the `leader` when last seen.

    `trial` is the second step's latest, and `states` are those of the two.
    """

    second: bool = True
    misses: int = 0
    leader: int | None = None
    trial: int | None = None
    states: tuple[State | None, State | None] = (None, None)


@dataclass(frozen=True)
class Alternate(Step[Turn]):
    """Takes turns between two steps. A turn ends after its `patience` of results in a row with no new best.

    While several trials are under way, `second` chooses one of them and `first` the rest. `first` also takes
    over whenever `second` has nothing to offer, or no single result of one objective can be judged.
    """

    first: Step[Any]
    second: Step[Any]
    patience: tuple[int, int] = (2, 1)

    start = Turn()

    def __post_init__(self) -> None:
        require_steps(self.first, self.second)

    def propose(self, request: Request, state: Turn) -> tuple[Suggestion | None, Turn]:
        waiting = state.trial is not None and not request.has_ended(state.trial)
        if not waiting and len(request.history.goal.objectives) == 1 and not request.models.scenarios:
            ranking = ranking_of(request.models, request.region)
            state = self._judged(state, ranking.without(request.models.outliers).leader)
            if state.second or request.count > 1 or len(request.pending):
                suggestion, own = self.second.resume(request, state.states[1])
                state = replace(state, states=(state.states[0], own))
                if suggestion:
                    return suggestion, replace(state, trial=request.next_id)
        suggestion, own = self.first.resume(request, state.states[0])
        return suggestion, replace(state, states=(own, state.states[1]))

    def _judged(self, state: Turn, leader: int | None) -> Turn:
        gained = leader is not None and (state.leader is None or leader > state.leader)
        misses = 0 if gained else state.misses + 1
        if misses >= self.patience[state.second]:
            return replace(state, second=not state.second, misses=0, leader=leader)
        return replace(state, misses=misses, leader=leader)


@dataclass(frozen=True, eq=False)
class Calm(State):
    """Whether the `results` at the last look seemed free of noise; and the inner step's state."""

    is_calm: bool = False
    results: int = 0
    inner: State | None = None


@dataclass(frozen=True)
class UnlessNoisy(Step[Calm]):
    """Lets `step` propose points only while the noise in the objective seems too small to mislead it."""

    step: Step[Any]

    start = Calm()

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Calm) -> tuple[Suggestion | None, Calm]:
        results = len(request.history.done)
        if not state.is_calm or results > RECHECK_AFTER * state.results:
            belief = request.models.belief(request.region)
            read = (belief.outcomes.get(name) for each in belief.objectives for name in each.reads)
            state = replace(state, is_calm=not any(each.noisy for each in read if each), results=results)
        if not state.is_calm:
            return None, state
        suggestion, inner = self.step.resume(request, state.inner)
        return suggestion, replace(state, inner=inner)


def require_steps(*steps: object) -> None:
    """Refuse what is not a step."""
    for step in steps:
        if not isinstance(step, Step):
            raise InvalidInput(f"Expected a step, such as GlobalStep() or LocalStep(); not {step!r}.")


@dataclass(frozen=True)
class OffPlateau(Step[Any]):
    """Steers `step` away from a plateau, by showing it the trials there as failures.

    Nothing can be gained on a plateau of equal best results, which would also teach a model that nothing
    matters. One of bad results beyond a cliff, as of diverged runs, would hide the slope at the cliff's edge.
    """

    step: Step[Any]

    def __post_init__(self) -> None:
        require_steps(self.step)

    def propose(self, request: Request, state: Any) -> tuple[Suggestion | None, Any]:
        # Over scenarios, a plateau is a good place to be, and a hard case would pass for a cliff.
        history, models = request.history, request.models
        ranking = None if models.scenarios else measured_ranking(models, request.region)
        if ranking and (flat := [*ranking.tied_at_the_top(history.points)[1:], *ranking.beyond_a_cliff()]):
            history = history.with_failed(flat)
            request = replace(request, history=history, models=models.of(history))
        return self.step.resume(request, state)
