"""What a callback is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from nextbest.errors import NotReady
from nextbest.history import Trial
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.strategy import Suggestion
from nextbest.strategy.failures import SUCCESS
from nextbest.study.rows import encoded

if TYPE_CHECKING:
    from nextbest.study.study import Study


@dataclass(frozen=True)
class Event:
    """An "ask" or a "tell" (failures included) has just happened to `trial`."""

    kind: Literal["ask", "tell"]
    trial: Trial
    _space: Space = field(repr=False)
    _suggestion: Suggestion | None = field(default=None, repr=False)

    @property
    def posteriors(self) -> Mapping[str, Any]:
        """The fitted models behind a suggestion, by outcome; empty if no model chose it.

        A model of your own works in your units. The default one does not, so use `study.predict`.
        """
        belief = self._suggestion and self._suggestion.belief
        return (
            {name: each.posterior for name, each in belief.outcomes.items() if name != SUCCESS}
            if belief
            else {}
        )

    @property
    def posterior(self) -> Any:
        """The first of `posteriors`, or None."""
        return next(iter(self.posteriors.values()), None)

    def acquisition(self, rows: Any) -> Array:
        """The score that the suggestion maximised, at settings given as for `study.predict`."""
        if self._suggestion is None or self._suggestion.score is None:
            raise NotReady("No acquisition chose this trial. Check that event.posterior is not None first.")
        return self._suggestion.score(encoded(self._space, rows))


# A callback stops a run by returning True, or by calling `study.stop()`.
Callback: TypeAlias = Callable[["Study", Event], object]
