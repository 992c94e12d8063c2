"""The models of one history, fitted when first needed, and the belief that they add up to."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nextbest.acquisition.belief import Belief, Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.history import History
from nextbest.history.formulas import Formula
from nextbest.history.kinds import Binary
from nextbest.history.records import Measurements
from nextbest.history.state import State
from nextbest.numerics.arrays import Array, Rng
from nextbest.search.moves import around
from nextbest.space import Region
from nextbest.space.parameters import RETIRED
from nextbest.support.errors import InvalidInput, NotReady, did_you_mean
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset, Derived, is_vector
from nextbest.surrogates.blocks import block_offsets, levelled
from nextbest.surrogates.campaigns import forecasts_of
from nextbest.surrogates.choice import ModelChoice
from nextbest.surrogates.costs import LogCost, log_cost, log_costs
from nextbest.surrogates.failures import as_risk, successes
from nextbest.surrogates.forecasts import Forecasts
from nextbest.surrogates.gradients import told_gradients
from nextbest.surrogates.joint import Joint
from nextbest.surrogates.members import Members
from nextbest.surrogates.replicates import TWIN, twin_differences
from nextbest.surrogates.short_runs import with_short_runs
from nextbest.surrogates.transforms import Frame
from nextbest.surrogates.unfinished import with_forecasts

WarmStarts = dict[str, State | None]
# Fewer results than this may all be 0 or 1 by chance.
FEWEST_BINARY = 4


class Models:
    """Fits are a pure function of the history, the `context` names and the `warm` starts, which they renew.

    With `rng`, a utility over outcomes is one random draw of it, so that suggestions explore it too.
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
        self._known: dict[str, Measurements] = {}
        self._inside: dict[Region, Array] = {}

    def of(self, history: History) -> Self:
        """The same models of another version of the history. They renew the same warm starts."""
        other = type(self)(history, self.choice, self.context, rng=self._rng)
        other.warm = self.warm
        return other

    @property
    def needed(self) -> tuple[str | Derived, ...]:
        """The outcomes that the goal reads, as they are modelled."""
        return tuple(dict.fromkeys(map(self._joint.key, self.history.needed)))

    def known(self, name: str) -> Measurements:
        """An outcome's measurements, and forecasts for trials that were stopped or have only a stand-in."""
        if name not in self._known:
            self._known[name] = with_forecasts(self.history, name, hopeful=self.choice.hopeful)
        return self._known[name]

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
        goal, model = self.history.goal, self.choice.own_of(name)
        if name is Derived.SUCCESS:
            data, model = self._successes, self.choice.of_failures
        elif name is Derived.COST:
            data, model = log_costs(self.history), self.choice.automatic
        else:
            data = self._dataset(name)
        if among is not None:
            # Close to a peak results are nearly quadratic, which a warp would hide.
            data = replace(data.rows(np.isin(data.ids, among)), frame=frame, warpable=False)
        elif goal.steps and name in goal.plain_names and not (model or data.binary or data.forecasts):
            data = with_short_runs(data, self.history)
        if data.blocks is not None and (is_vector(data) or not isinstance(model, Automatic | None)):
            data = levelled(data, Automatic())
        outcome, warm[repr(name)] = (model or self.choice.default(data)).fit(data, warm.get(repr(name)))
        return outcome

    def inside(self, region: Region, ids: Array) -> Array:
        """(n,) whether each of these trials lies in `region`."""
        if region not in self._inside:
            self._inside[region] = region.contains(self.history.points)
        return np.asarray(self._inside[region][ids])

    def belief(self, region: Region) -> Belief:
        """The models and the goal, with the points to improve on taken within `region`."""
        if region not in self._beliefs:
            self._beliefs[region] = self.belief_with({}, self._within(region, self._succeeded), region)
        return self._beliefs[region]

    def measured_belief(self, region: Region) -> Belief:
        """The same, to improve only on what was measured, and not on forecasts."""
        measured = self._successes.ids[self._successes.values == 1]
        return replace(self.belief(region), tried=self._within(region, measured))

    def belief_with(self, given: Mapping[Any, Outcome], tried: Array, region: Region) -> Belief:
        """A belief in which the `given` models stand in for ours, to improve on the `tried` points."""
        space = self.history.space
        outcomes = {name: given.get(name) or self.outcome(name) for name in self.needed}
        risks = []
        if self.has_failures:
            outcomes[Derived.SUCCESS], margin = self._risk
            risks.append(margin)
        constraints = tuple(map(self.quantity, self.history.goal.measured_margins(space.names)))
        # Beliefs are kept here, so one that led back here would keep every fit until a garbage collection.
        twin = self.of(self.history)
        twin._outcomes, twin._known = self._outcomes, self._known
        return Belief(
            outcomes,
            self.objectives,
            tried,
            region.sample,
            constraints,
            tuple(risks),
            space.columns,
            around=partial(around, region),
            unread=twin.outcome,
        )

    @property
    def outliers(self) -> list[int]:
        """The trials with a reading that the latest fit discounted, in this ask or an earlier one."""
        starts = (self.warm.get(repr(name)) for name in self.needed)
        return [number for start in starts if isinstance(start, Members) for number in start.outliers]

    def noise_is_measured(self, name: str) -> bool:
        """Whether an outcome has told error bars or replicates."""
        return not np.isnan(self.history.measured(name).noise).all() or bool(len(self.twin_differences(name)))

    def twin_differences(self, name: str, within: float = TWIN) -> Array:
        """How much an outcome differs between replicates within a block."""
        history = self.history
        ids, values = history.measured(name)[:2]
        places = np.column_stack([history.space.features(history.points[ids]), history.blocks[ids]])
        return twin_differences(places, values, within)

    def offsets(self, name: str, ids: Array) -> Array:
        """(n, ...) what their blocks added to an outcome in these trials."""
        return block_offsets(self.outcome(name), self._dataset(name), self.history.blocks[ids])

    @property
    def has_failures(self) -> bool:
        """Whether any trial gave nothing that the goal reads."""
        return not self._successes.values.all()

    @cached_property
    def objectives(self) -> tuple[Quantity, ...]:
        """The objectives as quantities to maximise. This is where their signs are applied."""
        goal = self.history.goal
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
    def _successes(self) -> Dataset:
        """A trial that waits for its dear outcome has neither failed nor succeeded yet."""
        data, waiting = successes(self.history), self.history.waiting
        return data.rows((data.values == 1) | ~np.isin(data.ids, waiting)) if len(waiting) else data

    @cached_property
    def _succeeded(self) -> Array:
        """The ids of the trials that gave a result, or that have a forecast of one."""
        marks = np.zeros(len(self.history.trials), dtype=bool)
        marks[self._successes.ids] = self._successes.values == 1
        for name in self.history.needed:
            marks[self.known(name).ids] = True
        return marks.nonzero()[0]

    @cached_property
    def _risk(self) -> tuple[Outcome, Quantity]:
        return as_risk(self.outcome(Derived.SUCCESS), self.history.points[self._succeeded])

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

    def _dataset(self, name: str | Derived) -> Dataset:
        history = self.history
        for modelled in self.choice.own.keys() - {None, *history.outcome_names}:
            raise InvalidInput(
                f"model= names {modelled!r}, which is no outcome. "
                + did_you_mean(modelled, history.outcome_names)
            )
        measured = self.known(name) if isinstance(name, str) else self._joint.measured(history)
        ids, values = measured.ids, measured.values
        if not len(ids):
            raise NotReady(f"There is no result for {name!r} yet. Tell one first.")
        kind, (sign, warpable) = history.goal.kinds.get(str(name)), self.direction(name)
        if (
            kind is None
            and len(ids) >= FEWEST_BINARY
            and ((values == 0) | (values == 1)).all()
            and values.ndim == 1
            and not measured.censoring.any()
        ):
            kind = Binary()
        return Dataset(
            str(name),
            history.space,
            ids,
            history.points[ids],
            *measured[1:],
            limits=kind.limits if kind else (-math.inf, math.inf),
            binary=isinstance(kind, Binary),
            sign=sign,
            warpable=warpable,
            context=self.context,
            blocks=history.blocks_of(ids),
            gradients=told_gradients(history, str(name), ids),
            forecasts=self.forecasts(name) if isinstance(name, str) else None,
        )

    def forecasts(self, name: str) -> Forecasts | None:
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
