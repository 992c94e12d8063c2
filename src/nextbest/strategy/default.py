"""The default strategy, and random search to compare it with."""

from dataclasses import dataclass

from nextbest.acquisition import EI
from nextbest.space import Design
from nextbest.strategy.first_design import designed, designing
from nextbest.strategy.questions import question
from nextbest.strategy.request import Request, Suggestion


@dataclass(frozen=True)
class Default:
    """A first design, and then the point that the acquisition scores highest."""

    def __call__(self, request: Request) -> list[Suggestion]:
        return question(request) if request.history.goal.subjective else request.one_at_a_time(self.choose)

    def choose(self, request: Request) -> Suggestion:
        """One point."""
        if designing(request):
            return designed(request)
        return request.best_by(request.settings.acquisition or EI(), request.models.belief(request.region))


@dataclass(frozen=True)
class RandomSearch:
    """Feasible points at random, with no model."""

    def __call__(self, request: Request) -> list[Suggestion]:
        return request.one_at_a_time(lambda each: designed(each, Design(kind="random"), "random search"))
