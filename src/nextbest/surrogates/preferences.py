"""A person's utility, learnt from their comparisons of settings or of outcomes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from nextbest import gp
from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import InputTransform, Outcome
from nextbest.history import Goal, History, Trial
from nextbest.numerics.arrays import Array
from nextbest.support.errors import NotReady
from nextbest.surrogates.base import Derived
from nextbest.surrogates.choice import UTILITY
from nextbest.surrogates.models import Models
from nextbest.surrogates.refitting import refitted
from nextbest.surrogates.transforms import UnitScale, UserUnits

# A drawn utility over outcomes is exact at this many of the measured ones, and interpolated between them.
MOST_KNOTS = 64
# A careful person is this many times less noisy than the fit says. With more, arbitrary answers look careful.
CARE = 3.0
# The other answers contradict one if they make its opposite twice as likely.
DISAGREES_BELOW = 1 / 3


def answers(history: History) -> tuple[Array, Array, Array]:
    """The compared ids (n,); and as rows of that, the pairs (k, 2), winner first, and ties (t, 2)."""
    both = [(each.winner, loser, each.tie) for each in history.comparisons for loser in each.losers]
    table = np.array(both, dtype=int).reshape(-1, 3)
    ids, rows = np.unique(table[:, :2], return_inverse=True)
    rows, tied = rows.reshape(-1, 2), table[:, 2] == 1
    return ids, rows[~tied], rows[tied]


class PreferenceModels(Models, ABC):
    """Models of a study whose goal is a person's utility."""

    @property
    @abstractmethod
    def utility(self) -> Any:
        """The posterior of the utility."""

    @abstractmethod
    def utility_inputs(self, trials: Sequence[Trial]) -> Array:
        """What the utility is a function of, with a row for each trial."""

    @property
    @abstractmethod
    def pairs_and_ties(self) -> tuple[Array, Array]:
        """The answers, as rows of the utility's inputs: pairs (k, 2), winner first, and ties (t, 2)."""

    @cached_property
    def agreement(self) -> Array:
        """(k,) the chance of each choice of a winner over a loser, given all the other answers.

        Questions are close calls by design, and a few consistent answers cannot show how little noise there
        is, so the fit gives each about even odds. The chances are those of a careful person if that predicts
        the answers better.
        """
        from nextbest.gp.preference.comparisons import Comparisons
        from nextbest.gp.preference.model import LaplaceEvidence

        fitted, x = np.asarray(self.utility.agreement()), self.utility.x
        if not len(fitted):
            return fitted
        evidence = LaplaceEvidence(x, Comparisons.of(*self.pairs_and_ties, x.shape[0]))
        careful = evidence.agreement(self.utility.model, sharpness=CARE)
        return max(fitted, careful, key=lambda chances: np.log(chances).sum())

    def _fitted_utility(self, default: "gp.PreferenceGP", x: Array, bounds: Any = None) -> Any:
        pairs, ties = self.pairs_and_ties
        fit = partial((self.choice.utility or default).fit, x, pairs, ties, bounds=bounds)
        answered, sizes = np.arange(len(pairs) + len(ties)), (np.ptp(x, axis=0).mean(), len(ties))
        posterior, self.warm[UTILITY] = refitted(
            fit, self.warm.get(UTILITY), answered, sizes, always=bool(self.choice.utility)
        )
        return posterior


class SettingPreferences(PreferenceModels):
    """The person compares settings, so their utility is the only outcome."""

    needed = (UTILITY,)
    objectives = (Quantity.straight(UTILITY),)
    has_failures = False

    def outcome(self, name: str | Derived) -> Outcome:
        return Outcome(self.utility, self._transform, noisy=True)

    @cached_property
    def utility(self) -> Any:
        history, features = self.history, self.history.space.features
        if not history.comparisons:
            raise NotReady("Nothing has been compared yet. Answer a question first, with prefer or tie.")
        ends = (
            np.column_stack([features.offset, features.offset + features.unit])
            if self.choice.utility
            else (0.0, 1.0)
        )
        ids = answers(history)[0]
        from nextbest.surrogates.utilities import utility_model  # which no other kind of study need load

        default = utility_model(tuple(features.groups.tolist()), len(ids), self.choice.automatic.device)
        return self._fitted_utility(default, self._transform(history.points[ids]), bounds=ends)

    @property
    def pairs_and_ties(self) -> tuple[Array, Array]:
        return answers(self.history)[1:]

    def utility_inputs(self, trials: Sequence[Trial]) -> Array:
        return self._transform(self.history.space.encode([trial.params for trial in trials]))

    @property
    def _transform(self) -> InputTransform:
        return (UserUnits if self.choice.utility else UnitScale)(self.history.space.features)


class OutcomePreferences(PreferenceModels):
    """The person compares measured outcomes, so their utility is an objective that is computed from those."""

    @cached_property
    def comparable(self) -> list[Trial]:
        """The trials that have every one of the outcomes."""
        return [trial for trial in self.history.done if complete(trial.outcomes, self._shapes)]

    @property
    def pairs_and_ties(self) -> tuple[Array, Array]:
        ids = np.array([trial.id for trial in self.comparable])
        compared, pairs, ties = answers(self.history)
        rows = np.searchsorted(ids, compared)
        usable = np.isin(compared, ids)
        pairs, ties = (rows[some[usable[some].all(axis=1)]] for some in (pairs, ties))
        return pairs, ties

    @cached_property
    def utility(self) -> Any:
        """Fitted to the answers so far, or the prior if there are none."""
        default = gp.PreferenceGP(optimizer=gp.BFGS(tolerance=0.1), device=self.choice.automatic.device)
        return self._fitted_utility(default, self.utility_inputs(self.comparable))

    def utility_inputs(self, trials: Sequence[Trial]) -> Array:
        return np.array([stacked(trial.outcomes, self._shapes) for trial in trials])

    @cached_property
    def objectives(self) -> tuple[Quantity, ...]:
        """One draw of the utility; or, without `rng`, its mean."""
        latent = self.utility.latent
        if self._rng is not None:
            knots = self.utility_inputs(self.comparable[-MOST_KNOTS:])
            _, latent = latent.fantasise(knots, self._rng.standard_normal((1, len(knots))))

        def utility(values: Mapping[str, Array]) -> Array:
            rows = stacked(values, self._shapes)
            return np.reshape(latent.means(rows.reshape(-1, rows.shape[-1])), rows.shape[:-1])

        return (self._joint.reading(Quantity(tuple(self._shapes), utility)),)

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        preference = self.history.goal.preference
        assert preference and preference.outcomes
        return {name: np.shape(self.history.example[name]) for name in preference.outcomes}


def models_class(goal: Goal) -> type[Models]:
    """The kind of models that a goal needs."""
    return (
        Models if goal.preference is None else SettingPreferences if goal.subjective else OutcomePreferences
    )


def complete(outcomes: Mapping[str, Any], names: Any) -> bool:
    """Whether every one of `names` was measured in full."""
    return all(np.isfinite(outcomes.get(name, np.nan)).all() for name in names)


def stacked(values: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Array:
    """Outcomes, each (..., *shape), side by side as (..., D)."""
    columns = []
    for name, shape in shapes.items():
        array = np.asarray(values[name])
        columns.append(array.reshape(*array.shape[: array.ndim - len(shape)], math.prod(shape)))
    return np.concatenate(columns, axis=-1)
