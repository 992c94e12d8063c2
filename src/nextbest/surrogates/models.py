"""The models of one history, fitted when first needed, and the belief that they add up to."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nextbest.acquisition import PI
from nextbest.acquisition.belief import Belief, Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.acquisition.robust import InUse, RobustBelief
from nextbest.history import History
from nextbest.history.formulas import Formula
from nextbest.history.state import State
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.threads import threads_for
from nextbest.search.nearby import around
from nextbest.space import Region
from nextbest.space.parameters import RETIRED
from nextbest.space.scenarios import Scenarios
from nextbest.support.errors import InvalidInput, NotReady, did_you_mean
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset, Derived, Model
from nextbest.surrogates.campaigns import CampaignMeans, forecasts_of
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.datasets import dataset, replicate_differences
from nextbest.surrogates.derived import LogCost, as_risk, log_cost, log_costs, soft_chance, successes
from nextbest.surrogates.estimators import Fitted
from nextbest.surrogates.joint import Joint
from nextbest.surrogates.refitting import Hyperparameters
from nextbest.surrogates.target import block_offsets, of_target
from nextbest.surrogates.transforms import Frame

WarmStarts = dict[str, State | None]


class Models:
    """Fits are a pure function of the history, the `context` names and the `warm` starts, which they renew.

    An `rng` is for suggestions. A utility over outcomes is then one random draw of it, so that they explore
    it too. Their few hyperparameter samples follow the study's seed, or else every study would share the luck
    of one draw.
    """

    def __init__(
        self,
        history: History,
        choice: ModelChoice,
        context: tuple[str, ...],
        warm: WarmStarts | None = None,
        rng: "Rng | None" = None,
    ) -> None:
        self.history, self.choice, self.context, self._rng = history, choice, context, rng
        self.warm = dict(warm or {})
        self._joint = Joint.of(history, choice)
        self._outcomes: dict[str | Derived, Outcome] = {}
        self._beliefs: dict[Region, Belief] = {}
        self._datasets: dict[str, Dataset] = {}
        self._inside: dict[Region, Array] = {}

    def of(self, history: History) -> Self:
        """The same models of another version of the history. They renew the same warm starts."""
        other = type(self)(history, self.choice, self.context, rng=self._rng)
        other.warm = self.warm
        return other

    def threads(self) -> AbstractContextManager[None]:
        """The limit on BLAS for work with these. The default model turns sparse before threads would pay."""
        is_default = not (self.choice.own or self.history.goal.preference)
        return threads_for(0 if is_default else len(self.history.trials))

    @cached_property
    def across(self) -> tuple[str, ...]:
        """The names of the cases, but for any that the context holds."""
        return tuple(name for name in self.history.goal.across if name not in self.context)

    @cached_property
    def scenarios(self) -> Scenarios | None:
        """Those in which a setting will be used, if it is not used exactly as it is run."""
        return Scenarios.of(self.history.space, self.across, self.history.goal.tolerances)

    def settings(self, points: Array) -> Array:
        """`points` (m, P), of which those that differ only in their cases are made equal."""
        return self.scenarios.settings(points) if self.scenarios else points

    def settings_region(self, region: Region) -> Region:
        """The part of `region` in which to search for a setting."""
        return self.scenarios.without_cases(region) if self.scenarios else region

    @property
    def needed(self) -> tuple[str | Derived, ...]:
        """The outcomes that the goal reads, as they are modelled."""
        return tuple(dict.fromkeys(map(self._joint.key, self.history.needed)))

    def dataset(self, name: str) -> Dataset:
        """All the evidence on one measured outcome."""
        if name not in self._datasets:
            sign, warpable = self.direction(name)
            known = {"warpable": warpable, "context": self.context, "forecasts": self.forecasts(name)}
            self._datasets[name] = dataset(self.history, name, sign, **known)
        return self._datasets[name]

    @property
    def is_direct(self) -> bool:
        """Whether all the evidence that the goal reads is of the target, and can be compared as it is."""
        return all(self.dataset(name).is_direct for name in self.history.needed)

    @cached_property
    def log_cost(self) -> LogCost | None:
        """The expected log cost of points, or None if there is none to heed."""
        return log_cost(self.history, self.outcome)

    def outcome(self, name: str | Derived) -> Outcome:
        """The model of one outcome."""
        if isinstance(name, str) and name in self._joint.names:
            return self._joint.entry(self.outcome(Derived.JOINT), name)
        if name not in self._outcomes:
            self._outcomes[name] = self.fit(name, self.warm)
        return self._outcomes[name]

    def fit(
        self, name: str | Derived, warm: WarmStarts, among: Array | None = None, frame: Frame | None = None
    ) -> Outcome:
        """A new fit that renews `warm`: to all results, or to those `among` some ids in a `frame`."""
        model: Model
        if name is Derived.SUCCESS:
            data, model = self._successes, self.choice.of_failures
        elif name is Derived.COST:
            data, model = log_costs(self.history), self.choice.automatic
        else:
            data, model = self._evidence_for(name)
        if among is not None:
            # Close to a peak results are nearly quadratic, which a warp would hide.
            data = replace(data.rows(np.isin(data.ids, among)), frame=frame, warpable=False)
        if self._rng:
            data = replace(data, seed=self.history.seed)
        outcome, warm[repr(name)] = model.fit(data, warm.get(repr(name)))
        return outcome

    def inside(self, region: Region, ids: Array) -> Array:
        """(n,) whether each of these trials lies in `region`."""
        if region not in self._inside:
            points = self.history.points
            if self.scenarios:  # A run in any case tells of its setting.
                points = np.where(self.scenarios.is_case & ~region.free, region.low, points)
            self._inside[region] = region.contains(points)
        return np.asarray(self._inside[region][ids])

    def belief(self, region: Region) -> Belief:
        """The models and the goal, with the points to improve on taken within `region`."""
        if region not in self._beliefs:
            self._beliefs[region] = self.belief_with({}, self._within(region, self.succeeded), region)
        return self._beliefs[region]

    def chances_of_best(self, region: Region, points: Array) -> Array:
        """(m,) that the real experiment at each of `points` would be feasible, and the best yet measured.

        This decides when a step, a fidelity or a stand-in is not enough.
        """
        measured = self._successes.ids[self._successes.values == 1]
        belief = replace(self.belief(region), tried=self._within(region, measured))
        score = PI(margin=0.0).score(belief, points[:0], np.random.default_rng(self.history.seed))
        return np.asarray(np.exp(score(points)))

    def belief_with(self, given: Mapping[Any, Outcome], tried: Array, region: Region) -> Belief:
        """A belief in which the `given` models stand in for ours, to improve on the `tried` points."""
        space = self.history.space
        outcomes = {name: given.get(name) or self.outcome(name) for name in self.needed}
        risks = []
        if self.has_failures:
            outcomes[Derived.SUCCESS], margin = self._risk
            risks.append(margin)
        # Beliefs are kept here, so one that led back here would keep every fit until a garbage collection.
        other = self.of(self.history)
        other._outcomes, other._datasets = self._outcomes, self._datasets
        belief = Belief(
            outcomes,
            self.objectives,
            tried,
            region.sample,
            () if self.history.goal.is_limits_only else self.limits,
            tuple(risks),
            space.columns,
            around=partial(around, region),
            unread=other.outcome,
        )
        if not self.scenarios:
            return belief
        robust = RobustBelief.over(belief, self.scenarios)
        return robust.shortlisted() if self._rng else robust

    @property
    def outliers(self) -> list[int]:
        """The trials with a reading that the latest fit discounted, in this ask or an earlier one."""
        starts = (self.warm.get(repr(name)) for name in self.needed)
        return [number for start in starts if isinstance(start, Hyperparameters) for number in start.outliers]

    def noise_is_measured(self, name: str) -> bool:
        """Whether an outcome has told error bars or replicates."""
        return not np.isnan(self.history.measured(name).noise).all() or bool(
            len(self.replicate_differences(name))
        )

    def seems_noisy(self, name: str | Derived) -> bool:
        """Among choices alone every interaction looks like noise, so there it must have been measured."""
        has_numbers = bool(self.history.space.features.numeric.any())
        return self.outcome(name).noisy and (
            has_numbers or (isinstance(name, str) and self.noise_is_measured(name))
        )

    def replicate_differences(self, name: str) -> Array:
        """How much an outcome differs between replicates within a block."""
        history = self.history
        ids, values = history.measured(name)[:2]
        places = np.column_stack([history.space.features(history.points[ids]), history.blocks[ids]])
        return replicate_differences(places, values)

    def offsets(self, name: str, ids: Array) -> Array:
        """(n, ...) what their blocks added to an outcome in these trials."""
        if (data := self.dataset(name)).blocks is None or data.binary:
            return np.zeros((len(ids), *data.values.shape[1:]))
        return block_offsets(data, self.outcome(name), self.history.blocks[ids])

    def is_safe(self, runs: Array) -> Array:
        """(m,) whether each single run is expected to succeed about as often as trials usually do."""
        if not self.has_failures:
            return np.ones(len(runs), dtype=bool)
        outcome, margin = as_risk(self.outcome(Derived.SUCCESS), self.history.points[self.succeeded])
        return np.asarray(margin.function({margin.reads[0]: outcome.means(runs).mean(axis=0)}) >= 0)

    @property
    def has_failures(self) -> bool:
        """Whether any trial gave nothing that the goal reads."""
        return not self._successes.values.all()

    @cached_property
    def objectives(self) -> tuple[Quantity, ...]:
        """The objectives as quantities to maximise. This is where their signs are applied."""
        goal = self.history.goal
        if goal.is_limits_only:
            return (soft_chance(self.history, self.limits),)
        return tuple(
            replace(self.quantity(formula, each.sign, each.threshold), worst=each.share)
            for each, formula in zip(goal.objectives, goal.formulas, strict=True)
        )

    @cached_property
    def limits(self) -> tuple[Quantity, ...]:
        """The margins of the constraints on outcomes, which are to hold in every scenario."""
        margins = self.history.goal.measured_margins(self.history.space.names)
        return tuple(replace(self.quantity(margin), worst=0.0) for margin in margins)

    def reading(self, name: str) -> Quantity:
        """One measured number."""
        return self._joint.reading(Quantity.straight(name))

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
    def _successes(self) -> Dataset:
        """A trial that waits for its expensive outcome has neither failed nor succeeded yet."""
        data, waiting = successes(self.history), self.history.waiting
        return data.rows((data.values == 1) | ~np.isin(data.ids, waiting)) if len(waiting) else data

    @cached_property
    def succeeded(self) -> Array:
        """The ids of the trials that gave a result, or a reading from another source."""
        marks = np.zeros(len(self.history.trials), dtype=bool)
        marks[self._successes.ids] = self._successes.values == 1
        for name in self.history.needed:
            marks[self.dataset(name).ids] = True
        return marks.nonzero()[0]

    @cached_property
    def _risk(self) -> tuple[Outcome, Quantity]:
        success, points = self.outcome(Derived.SUCCESS), self.history.points[self.succeeded]
        outcome, margin = as_risk(success, points)
        if self.scenarios:
            # A case that always fails lowers every setting's mean, so the margin is from the means.
            _, margin = as_risk(InUse.of(success, self.scenarios).mean, points)
        return outcome, margin

    def _within(self, region: Region, ids: Array) -> Array:
        """The points of these trials that lie in the region; or, if none does, the nearest that do."""
        if (inside := self.inside(region, ids)).any():
            return np.asarray(self.history.points[ids[inside]])
        # A choice that has been dropped gives way to any other, not to the first.
        points = self.history.points[ids[-256:]]
        retired = region.space.coding.axes.categorical & (points == RETIRED)
        others = region.sample(len(points), np.random.default_rng(self.history.seed))
        moved, feasible = region.repair(np.where(retired, others, points))
        return np.asarray(moved[feasible] if feasible.any() else points)

    def _evidence_for(self, name: str | Derived) -> tuple[Dataset, Model]:
        """The model of a measured outcome, and the evidence in the form that it can take."""
        history = self.history
        for modelled in self.choice.own.keys() - {None, *history.outcome_names}:
            raise InvalidInput(
                f"model= names {modelled!r}, which is no outcome. "
                + did_you_mean(modelled, history.outcome_names)
            )
        if not isinstance(name, str):
            data = self._joint.dataset(
                [of_target(self.dataset(each), limits=False) for each in self._joint.names]
            )
            return data, self.choice.model_of(name, data)
        if not len((data := self.dataset(name)).ids):
            raise NotReady(f"There is no result for {name!r} yet. Tell one first.")
        if isinstance(model := self.choice.model_of(name, data), Automatic):
            return data, model
        return of_target(data, limits=not isinstance(model, Fitted) or model.takes_limits(data)), model

    def forecasts(self, name: str) -> CampaignMeans | None:
        """What related campaigns expect of an outcome, with the higher the better."""
        return forecasts_of(self.history, name, self.direction(name)[0])

    def direction(self, name: str | Derived) -> tuple[float, bool]:
        """Which end of an outcome is good, and whether it may be warped: not if sums or volumes use it."""
        goal = self.history.goal
        for objective, formula in zip(goal.objectives, goal.formulas, strict=True):
            if formula.line and formula.names == (name,):
                return math.copysign(1, objective.sign * formula.line[0]), len(goal.objectives) == 1
        for margin in goal.margins:
            if margin.line and margin.names == (name,):
                return math.copysign(1, margin.line[0]), True
        return 1.0, False
