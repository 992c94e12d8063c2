"""The models of one history, fitted when first needed, and the belief that they add up to."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from nextbest.acquisition.belief import Belief, Quantity, is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.errors import InvalidInput, NotReady, did_you_mean
from nextbest.gp import Independent, MultiTaskGP, PreferenceGP
from nextbest.gp.parts import flat
from nextbest.history import History
from nextbest.history.formulas import Formula
from nextbest.numerics.arrays import Array, Rng
from nextbest.space import Categorical, Region
from nextbest.strategy.failures import SUCCESS, outcomes_of, success_model
from nextbest.strategy.joint import JOINT, Joint
from nextbest.strategy.recipe import Recipe
from nextbest.strategy.settings import Settings
from nextbest.strategy.utility import UTILITY, OutcomeUtility, utility_of_settings
from nextbest.strategy.views import Frame, UnitView, UserView

# A held category with more choices than this has too many correlations to learn one by one.
MOST_TASKS = 12
# A warm start can hold a model in an optimum that suited only its first few results. So it is fitted
# from scratch each time that they have grown by this factor.
AFRESH_AFTER = 1.5


class Models:
    """Fits are a pure function of the history and the `context` names. `memory` gathers their warm starts.

    With `rng`, a utility over outcomes is one random draw of it, so that suggestions explore it too.
    """

    def __init__(
        self, history: History, settings: Settings, context: tuple[str, ...], rng: "Rng | None" = None
    ) -> None:
        self.history, self.settings, self.context, self._rng = history, settings, context, rng
        self._starts: Mapping[str, Any] = history.memory.get("models", {})
        self.memory = dict(self._starts)
        self._joint = Joint.of(history, settings)
        self._outcomes: dict[str, Outcome] = {}
        self._beliefs: dict[Region, Belief] = {}

    def outcome(self, name: str) -> Outcome:
        """The model of one outcome."""
        if name in self._joint.names:
            return self._joint.entry(self.outcome(JOINT), name)
        if name not in self._outcomes:
            self._outcomes[name] = self._fitted(name)
        return self._outcomes[name]

    def doubted(self, name: str) -> list[int]:
        """The trials whose `name` the default model doubted when it was last fitted."""
        memory = self.memory.get(name)
        return memory.get("doubted", []) if isinstance(memory, dict) else []

    def belief(self, region: Region) -> Belief:
        """The models and the goal, with the points to improve on taken within `region`."""
        if region not in self._beliefs:
            tried = _within(region, self.history.points[self._ended[0]])
            self._beliefs[region] = self.belief_with({}, tried, region)
        return self._beliefs[region]

    def belief_with(self, given: Mapping[str, Outcome], tried: Array, region: Region) -> Belief:
        """A belief in which the `given` models stand in for ours, to improve on the `tried` points."""
        history, goal = self.history, self.history.goal
        names = (UTILITY,) if goal.subjective else map(self._joint.key, history.needed)
        outcomes = {name: given.get(name) or self.outcome(name) for name in names}
        risks = []
        if len(self._ended[1]) and not goal.subjective:
            outcomes[SUCCESS], margin = self._success
            risks.append(margin)
        constraints = tuple(self.quantity(margin) for margin in goal.measured_margins(history.space.names))
        return Belief(
            outcomes, self.objectives, tried, region.sample, constraints, tuple(risks), history.space.columns
        )

    @cached_property
    def objectives(self) -> tuple[Quantity, ...]:
        """The objectives as quantities to maximise. This is where their signs are applied."""
        goal = self.history.goal
        if goal.subjective:
            return (Quantity.straight(UTILITY),)
        if goal.preference:
            return (
                self._joint.reading(Quantity(tuple(self.utility.shapes), self.utility.function(self._rng))),
            )
        pairs = zip(goal.objectives, goal.formulas, strict=True)
        return tuple(
            self.quantity(formula, objective.sign, objective.threshold) for objective, formula in pairs
        )

    def quantity(self, formula: Formula, sign: int = 1, threshold: float | None = None) -> Quantity:
        """`sign` times a formula."""
        formula.check(self.history.example, self.history.space)
        function: Callable[[Mapping[str, Array]], Any] = formula.function
        quantity = Quantity(
            formula.reads(self.history.example),
            lambda values: sign * np.asarray(function(values), dtype=float),
            formula.line and (sign * formula.line[0], sign * formula.line[1]),
            None if threshold is None else sign * threshold,
        )
        return self._joint.reading(quantity)

    @cached_property
    def utility(self) -> OutcomeUtility:
        """A person's utility of the outcomes."""
        model = self.settings.model_of(UTILITY)
        model = model if isinstance(model, PreferenceGP) or UTILITY in self.settings.models else None
        utility = OutcomeUtility.of(self.history, model, self._starts.get(UTILITY), self.settings.device)
        self._remember(UTILITY, utility.posterior)
        return utility

    @cached_property
    def _ended(self) -> tuple[Array, Array]:
        return outcomes_of(self.history)

    @cached_property
    def _success(self) -> tuple[Outcome, Quantity]:
        outcome, margin, self.memory[SUCCESS] = success_model(
            self.history, *self._ended, self._starts.get(SUCCESS)
        )
        return outcome, margin

    def _fitted(self, name: str) -> Outcome:
        history, model, start = self.history, self.settings.model_of(name), self._starts.get(name)
        if history.goal.subjective:
            if not history.comparisons:
                raise NotReady("Nothing has been compared yet. Answer a question first, with prefer or tie.")
            outcome = utility_of_settings(history, model, start, self.settings.device)
            self._remember(name, outcome.posterior)
            return outcome
        for modelled in self.settings.models.keys() - {None, UTILITY, *history.outcome_names}:
            raise InvalidInput(
                f"model= names {modelled!r}, which is no outcome. "
                + did_you_mean(modelled, history.outcome_names)
            )
        ids, values, noise, _ = self._joint.measured(history) if name == JOINT else history.measured(name)
        if not len(ids):
            raise NotReady(f"There is no result for {name!r} yet. Tell one first.")
        points, shape = history.points[ids], values.shape[1:]
        if isinstance(model, PreferenceGP) and history.goal.preference:
            model = None
        if model is None and not shape:
            recipe = Recipe(self._frame, *self._treatment(name), self.settings.device)
            outcome, self.memory[name] = recipe.fit(points, history.measured(name), start)
            return outcome

        if shape and (empty := np.argwhere(np.isnan(values).all(axis=0))).size:
            raise InvalidInput(
                f"{name}{empty[0].tolist()} is NaN in every result, so it cannot be modelled. "
                "Tell a result that holds it, or tell the trials again without it."
            )
        view = UnitView(history.space.features) if model is None else UserView(history.space.features)
        if model is None:
            model = MultiTaskGP(device=self.settings.device)
        several = isinstance(model, MultiTaskGP | Independent)
        if shape or several:
            model = model if several else Independent(model)
            values, noise = values.reshape(len(ids), -1), noise.reshape(len(ids), -1)
        # What is remembered is the number of results at the last fit from scratch, then the hyperparameters.
        warm = start if isinstance(start, list) and start and len(ids) < AFRESH_AFTER * start[0] else None
        posterior = model.fit(view(points), values, noise, start=warm and warm[1:])
        self._remember(name, posterior)
        self.memory[name].insert(0, warm[0] if warm else len(ids))
        return Outcome(
            posterior, view, shape=shape, noisy=is_noisy(posterior.noise_variance, np.nanvar(values, axis=0))
        )

    def _treatment(self, name: str) -> tuple[float, bool]:
        """Which end of an outcome is good, and whether it may be bent: not if sums or volumes use it."""
        goal = self.history.goal
        for objective, formula in zip(goal.objectives, goal.formulas, strict=True):
            if formula.line and formula.names == (name,):
                return math.copysign(1, objective.sign * formula.line[0]), len(goal.objectives) == 1
        for margin in goal.margins:
            if margin.line and margin.names == (name,):
                return math.copysign(1, margin.line[0]), True
        return 1.0, False

    @cached_property
    def _frame(self) -> Frame:
        space = self.history.space
        for name in self.context:
            parameter = space.parameters.get(name)
            if (
                isinstance(parameter, Categorical)
                and len(parameter.choices) <= MOST_TASKS
                and space.dimension > 1
            ):
                return Frame.with_tasks(space.features, space.names.index(name), len(parameter.choices))
        axes = space.coding.axes
        screen = axes.categorical.any() and (axes.stepped | axes.listed).all()
        return Frame.centred(space.features, screen=bool(screen))

    def _remember(self, name: str, posterior: Any) -> None:
        self.memory[name] = flat([], *posterior.hyperparameters.values()).tolist()


def _within(region: Region, points: Array) -> Array:
    """Those of `points` that lie in the region; or, if none does, the nearest points that do."""
    inside = region.contains(points)
    if inside.any():
        return points[inside]
    moved, feasible = region.repair(points[-256:])
    return moved[feasible] if feasible.any() else points
