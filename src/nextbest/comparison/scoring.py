"""What a run's points are truly worth: the best of them, or their hypervolume."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from nextbest.comparison.tasks import Function
from nextbest.history import Goal, Trial
from nextbest.history.trials import named_values
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import shown

Scored: TypeAlias = Literal["best", "recommendation"]


@dataclass
class Judge:
    """Scores points by the `truth`, or else as they were measured.

    Its `gains` (M,) are a point's objectives, signed so that higher is better, and NaN if it does not count.
    """

    goal: Goal
    space: Space
    truth: Function | None
    reference: Array | None
    _has_checked_names: bool = False

    @property
    def signs(self) -> Array:
        return np.array([each.sign for each in self.goal.objectives], dtype=float)

    def gains_of(self, trial: Trial) -> Array:
        """(M,) for a trial that has ended."""
        if trial.state != "done" or trial.cheap:
            return self.signs * np.nan
        if self.truth:
            return self.gains_at(trial.params, trial.feasible)
        measured = [trial.outcomes.get(each.name, np.nan) for each in self.goal.objectives]
        return np.where(trial.feasible, self.signs * measured, np.nan)

    def gains_at(self, params: Mapping[str, Any], seems_feasible: bool | None = None) -> Array:
        """(M,) by the truth. If that gives only the objectives, a measurement has to say what is feasible."""
        assert self.truth
        given, verdicts = self.truth(params), self.goal.measured_verdicts(self.space.names)
        if isinstance(given, Mapping):
            values = self._checked_names(named_values(self.space, params, given))
            objectives = np.array([formula.value(values) for formula in self.goal.formulas])
            feasible = all(verdict.value(values) == 1 for verdict in verdicts)
        elif verdicts and seems_feasible is None:
            raise InvalidInput(
                "To tell whether a recommendation meets the constraints, truth must give the outcomes "
                f"by name, not {shown(given)}."
            )
        else:
            objectives = self._checked_numbers(given)
            feasible = seems_feasible is None or seems_feasible
        return np.where(feasible, self.signs * objectives, np.nan)

    def score(self, gains: Iterable[Array]) -> float:
        """The best value among some points, in the user's direction; or their hypervolume."""
        rows = np.reshape(list(gains), (-1, len(self.signs)))
        if self.reference is None:
            return float(self.signs[0] * np.fmax.reduce(rows[:, 0], initial=-np.inf))
        import moocore

        corner = self.signs * self.reference
        inside = rows[(rows > corner).all(axis=1)]
        return float(moocore.hypervolume(-inside, ref=-corner)) if len(inside) else 0.0

    def best_so_far(self, trials: Iterable[Trial]) -> list[float]:
        """The score of no trials, of the first, of the first two, and so on."""
        front = np.empty((0, len(self.signs)))
        scores = [self.score(front)]
        for gains in map(self.gains_of, trials):
            if np.isnan(gains).any() or (front >= gains).all(axis=1).any():
                scores.append(scores[-1])
            else:
                front = np.vstack([front[(front > gains).any(axis=1)], gains])
                scores.append(self.score(front))
        return scores

    def _checked_names(self, values: dict[str, Any]) -> dict[str, Any]:
        # A formula that lacks an outcome gives NaN, which would pass for a run that found nothing.
        if not self._has_checked_names:
            try:
                for formula in self.goal.all_formulas:
                    formula.check(values, self.space)
            except InvalidInput as error:
                raise InvalidInput(f"What truth gives cannot be scored. {error}") from error
            self._has_checked_names = True
        return values

    def _checked_numbers(self, given: Any) -> Array:
        numbers = np.ravel(given)
        if numbers.dtype.kind not in "biuf" or numbers.shape != self.signs.shape:
            raise InvalidInput(
                f"truth must give a number for each of {[each.name for each in self.goal.objectives]}, "
                f"or the outcomes by name; not {shown(given)}."
            )
        return numbers
