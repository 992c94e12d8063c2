"""What a study has learnt: its best trials, its recommendation and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.errors import InvalidInput, NotReady
from nextbest.history import History, Trial
from nextbest.numerics.threads import threads_for
from nextbest.space.scalars import finite
from nextbest.strategy.models import Models
from nextbest.strategy.recommending import recommended
from nextbest.strategy.stopping import chance_of_gain
from nextbest.study.estimates import ByName, Estimate
from nextbest.study.frames import frame_of
from nextbest.study.loop import Loop
from nextbest.study.predicting import estimable_names, estimate, measured_names
from nextbest.study.rows import encoded, is_setting
from nextbest.study.validation import Validation, validation

if TYPE_CHECKING:
    import pandas as pd

# What going from a value to a point and back can change, as a share of a parameter's range.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Recommendation:
    """The setting to use, its `mean` and `std` by outcome name, and the rule that chose it."""

    params: Mapping[str, Any]
    mean: Mapping[str, Any]
    std: Mapping[str, Any]
    reason: str


class Insight(Loop):
    """The part of `Study` that answers questions. None of them changes what is suggested next."""

    _fitted: Models | None = None

    @property
    def best(self) -> Trial | None:
        """The feasible trial with the best observed objective, or None if there is none."""
        goal = self.goal
        if len(goal.objectives) != 1:
            call = "study.ranking()" if goal.preference else "study.pareto"
            raise InvalidInput(f"This goal has no single best trial. Use study.recommend() or {call}.")
        trials, values = _scored(self._journal.history)
        return trials[values[:, 0].argmax()] if trials else None

    @property
    def pareto(self) -> list[Trial]:
        """The feasible trials that no other matches in every objective and beats in one, best first."""
        import moocore

        if self.goal.preference:
            raise InvalidInput("A preference study has no objectives to trade. Use study.ranking().")
        trials, values = _scored(self._journal.history)
        if not trials:
            return []
        if values.shape[1] == 1:
            leads = values[:, 0] == values.max()
        else:
            leads = moocore.is_nondominated(values, maximise=True, keep_weakly=True)
        return [trials[row] for row in np.argsort(-values[:, 0], kind="stable") if leads[row]]

    def recommend(self, fixed: Mapping[str, Any] | None = None) -> Recommendation:
        """What the model believes is best, which need not have been tried. Noise does not fool it.

        If suggestions were asked for in a context, give `fixed`; `fixed={}` leaves everything free.
        """
        history = self._journal.history
        if fixed is None and history.context:
            example = ", ".join(f"{name!r}: ..." for name in history.context)
            raise InvalidInput(f"This study has a context, so say which: recommend(fixed={{{example}}}).")
        region = self._region(history, fixed)
        models = self._models(history, tuple(region.fixed))
        with threads_for(len(history.trials)):
            rng = np.random.default_rng(history.seed)
            point, reason = recommended(models, region, self._settings.search, rng)
        params = _as_tried(region.decode(point), history)
        estimates = self._estimates(models, params)
        names = tuple(estimates)
        return Recommendation(
            params,
            ByName(names, lambda name: estimates[name].mean),
            ByName(names, lambda name: estimates[name].std),
            reason,
        )

    def predict(self, rows: Any) -> Mapping[str, Estimate]:
        """Estimates by name, at a list of mappings, a DataFrame's rows, an array (m, P), or one mapping."""
        return self._estimates(self._models(self._journal.history), rows)

    def cross_validate(self) -> Mapping[str, Validation]:
        """By measured outcome: how well each result is predicted by a model that has not seen it."""
        models = self._models(self._journal.history)
        return ByName(measured_names(models), partial(validation, models))

    def chance_of_gain(self, amount: float, fixed: Mapping[str, Any] | None = None) -> float:
        """The probability, by the model, that some setting beats the best so far by more than `amount`."""
        history = self._journal.history
        if finite(amount, "The gain") <= 0:
            raise InvalidInput(f"The gain must be a positive number in the objective's units, not {amount}.")
        if len(history.goal.objectives) > 1:
            raise InvalidInput("A gain is measured in one objective, but this study has several.")
        region = self._region(history, fixed)
        with threads_for(len(history.trials)):
            belief = self._models(history, tuple(region.fixed)).belief(region)
            return chance_of_gain(belief, region, float(amount), np.random.default_rng(history.seed))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each trial, indexed by id: parameters, outcomes, state, reason and error."""
        return frame_of(self._journal.history)

    def _models(self, history: History, context: tuple[str, ...] = ()) -> Models:
        """The models of this history, kept until it changes."""
        if not history.done:
            raise NotReady("There is no result yet. Tell one, or answer a question, first.")
        context, fitted = context or history.context, self._fitted
        if fitted is None or fitted.history is not history or fitted.context != context:
            fitted = self._fitted = Models(history, self._settings, context)
        return fitted

    def _estimates(self, models: Models, rows: Any) -> Mapping[str, Estimate]:
        points = encoded(models.history.space, rows)
        index = 0 if is_setting(rows) else slice(None)
        return ByName(estimable_names(models), lambda name: estimate(models, name, points)[index])

    def __getstate__(self) -> dict[str, Any]:
        # Fitted models hold closures, which do not pickle.
        return vars(self) | {"_fitted": None}


def _as_tried(params: dict[str, Any], history: History) -> dict[str, Any]:
    """The parameters of a trial that differs from these by rounding error only, or else these."""
    same = (np.abs(history.points - history.space.encode([params])) < ROUNDING).all(axis=1)
    return dict(history.trials[same.argmax()].params) if same.any() else params


def _scored(history: History) -> tuple[list[Trial], Any]:
    """The feasible trials that have every objective, and those objectives (n, M), maximised."""
    objectives = history.goal.objectives
    trials = [trial for trial in history.done if trial.feasible]
    values = np.array(
        [[each.sign * trial.outcomes.get(each.name, np.nan) for each in objectives] for trial in trials]
    )
    whole = ~np.isnan(values.reshape(len(trials), len(objectives))).any(axis=1)
    return [trial for trial, kept in zip(trials, whole, strict=True) if kept], values[whole]
