"""What a callback is told."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from nextbest.acquisition.outcome import Outcome
from nextbest.history import Trial
from nextbest.history.rows import encoded
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.strategy import Suggestion
from nextbest.support.errors import NotReady
from nextbest.surrogates.base import Derived
from nextbest.surrogates.models import Models
from nextbest.surrogates.transforms import UserUnits

if TYPE_CHECKING:
    from nextbest.advice.estimates import Estimate


@dataclass(frozen=True, eq=False)
class DefaultPosterior:
    """The default model as a callback sees it, which takes settings and answers in your units."""

    _outcome: Outcome = field(repr=False)
    _space: Space = field(repr=False)

    def predict(self, rows: Any) -> "Estimate":
        """The estimate (m,) at settings given as for `study.predict`."""
        from nextbest.advice.estimates import estimate_outcome

        return estimate_outcome(self._outcome, encoded(self._space, rows))


@dataclass(frozen=True)
class Event:
    """What a callback is given: the `kind`, "ask", "step" or "tell", and its `trial`. A failure is a tell.

    After a step, `step` is its number and `readings` are what it reported.
    """

    kind: Literal["ask", "step", "tell"]
    trial: Trial
    _space: Space = field(repr=False)
    _suggestion: Suggestion | None = field(default=None, repr=False)
    _models: Callable[[], Models] | None = field(default=None, repr=False)
    step: int | None = None

    @property
    def readings(self) -> Mapping[str, Any]:
        """Those of the step by name, or else the trial's latest."""
        return self.trial.latest if self.step is None else self.trial.curve.report(self.step).by_name

    @property
    def posteriors(self) -> Mapping[str, Any]:
        """The fitted models by outcome: those behind a suggestion, or those that include a told result.

        It is empty if no model chose the suggestion, or if there is no result yet. After a tell, the models
        are fitted when you first read this. A model of your own gives its own posterior, under "joint" if it
        is one of several outcomes. A default one gives a `DefaultPosterior`.
        """
        outcomes: Mapping[Any, Outcome] = {}
        if self._suggestion and self._suggestion.belief:
            outcomes = self._suggestion.belief.outcomes
        elif self.kind == "tell" and self._models:
            with suppress(NotReady):
                models = self._models()
                outcomes = {name: models.outcome(name) for name in models.needed}
        return {
            "joint" if name is Derived.JOINT else name: self._posterior_of(outcome.as_run)
            for name, outcome in outcomes.items()
            if name is not Derived.SUCCESS
        }

    @property
    def posterior(self) -> Any:
        """The first of `posteriors`, or None."""
        return next(iter(self.posteriors.values()), None)

    def acquisition(self, rows: Any) -> Array:
        """The score (m,) that the suggestion maximised, at settings given as for `study.predict`."""
        if self._suggestion is None or self._suggestion.score is None:
            raise NotReady(
                "No acquisition is behind this event. It must be an ask whose posterior is not None."
            )
        return self._suggestion.score(encoded(self._space, rows))

    def _posterior_of(self, outcome: Outcome) -> Any:
        is_own = isinstance(outcome.transform, UserUnits)
        return outcome.posterior if is_own else DefaultPosterior(outcome, self._space)
