"""The strategy of a study that was given none."""

from nextbest.strategy.effort import ChooseEffort
from nextbest.strategy.questions import question
from nextbest.strategy.repeating import Repeating
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.steps import Alternate, DesignThen, GlobalStep, OffPlateau, UnlessNoisy
from nextbest.strategy.trust_region import LocalStep

GLOBAL, LOCAL = Repeating(GlobalStep(margin=0.02)), UnlessNoisy(LocalStep(smallest=0.1, successes=1))
DEFAULT = DesignThen(OffPlateau(Alternate(GLOBAL, LOCAL)))
PLAIN = DesignThen(GlobalStep())


def default(request: Request) -> list[Suggestion]:
    """`DEFAULT`; or the `PLAIN` loop, if the user names an acquisition or a model that the goal uses."""
    if request.history.goal.subjective:
        return question(request)
    own = request.settings.acquisition or any(map(request.models.choice.own_of, request.history.needed))
    return ChooseEffort(PLAIN if own else DEFAULT)(request)
