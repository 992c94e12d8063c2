"""The snapshot that a suggestion is computed from: trials, comparisons and related campaigns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nextbest.history.goals import Goal
from nextbest.history.kinds import SIDES
from nextbest.history.trials import (
    ENDED,
    FILE_ROUNDING,
    NOTHING,
    RANGE_RESOLUTION,
    State,
    Trial,
    is_blank,
    named_values,
    outcome_names,
)
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.space.parameters import Range
from nextbest.support.scalars import is_number

# Only the ranks of results are used, which need at least this many different values.
FEWEST_RESULTS = 2
# A setting counts as at most this many ranges beyond the bounds, so that one typo cannot spoil the fit.
FARTHEST = 10


@dataclass(frozen=True, eq=False)
class Campaign:
    """The `columns` of its settings and results by name, with None for a blank. Models keep `fits` here."""

    name: str
    columns: Mapping[str, Sequence[Any]]
    fits: dict[Any, Any] = field(default_factory=dict, repr=False)

    def results(self, outcome: str) -> Array:
        """(n,) with NaN for a blank, or empty if it has none that differ."""
        values = np.array([each if is_number(each) else np.nan for each in self.columns.get(outcome, ())])
        return values if len(np.unique(values[~np.isnan(values)])) >= FEWEST_RESULTS else np.empty(0)

    def shares(self, space: Space) -> Array:
        """(P,) whether it varied each parameter, and had a value that means something in `space`."""

        def is_shared(name: str) -> bool:
            parameter, cells = space.parameters[name], list(self.columns.get(name, ()))
            amounts = parameter.amounts(cells)
            if isinstance(parameter, Range) and name not in space.coding.conditions:
                amounts = amounts[~np.isnan(amounts)]
            return len(np.unique(amounts)) > 1  # all that are unknown count as one

        return np.array([is_shared(name) for name in space.names])

    def points(self, space: Space) -> Array:
        """(n, P) its settings, with a substitute for any value that `space` cannot hold."""
        names = [name for name in space.names if name in self.columns]
        rows = zip(*(self.columns[name] for name in names), strict=True)
        points = space.encode([dict(zip(names, row, strict=True)) for row in rows])
        return np.where(space.coding.axes.categorical, points, points.clip(-FARTHEST, 1 + FARTHEST))

    def __reduce__(self) -> tuple[Any, ...]:
        return Campaign, (self.name, self.columns)


@dataclass(frozen=True)
class Comparison:
    """One answer, as trial ids: `winner` was preferred to each of `losers`, or was as good in a `tie`."""

    winner: int
    losers: tuple[int, ...]
    tie: bool = False


@dataclass(frozen=True)
class FileSpace:
    """The `space` in the study file at `path`. An edit of it takes effect when trials are next asked for.

    `earlier` are the values that trials had of the parameters that an edit adds. `shared` are the parameters
    that each batch shares, which a sheet has no other record of.
    """

    space: Space
    path: str
    earlier: Mapping[str, Any] = field(default_factory=dict)
    shared: tuple[str, ...] = ()


class Measurements(NamedTuple):
    """One outcome: the ids (n,) of the trials that have it, its values (n, ...), and known sds or NaN.

    `censoring` (n,) is 1 where the truth is above the value, -1 where it is below, and otherwise 0.
    """

    ids: Array
    values: Array
    noise: Array
    censoring: Array


@dataclass(frozen=True, eq=False)
class History:
    """Everything that a suggestion depends on.

    `allowed` is the space under those of the goal's constraints that read only parameters.
    `points` (n, P) encodes the trials. `passed_over` are the questions, as ids, offered since the last
    answer, and `context` the names last held by `ask(fixed=...)`. `memory` is what the last ask left for
    the next, such as hyperparameters to start from. `campaigns` are the related ones. `shared` are the
    parameters that some batch has shared.
    """

    space: Space
    allowed: Space
    goal: Goal
    seed: int
    trials: tuple[Trial, ...]
    points: Array
    comparisons: tuple[Comparison, ...] = ()
    passed_over: tuple[tuple[int, ...], ...] = ()
    context: tuple[str, ...] = ()
    memory: Mapping[str, Any] = field(default_factory=dict)
    campaigns: tuple[Campaign, ...] = field(default=(), kw_only=True)
    shared: tuple[str, ...] = field(default=(), kw_only=True)
    # What `ids` and `measured` have answered, since one suggestion asks them many times.
    _ids: dict[tuple[State, ...], Array] = field(default_factory=dict, init=False, repr=False)
    _measured: dict[str, Measurements] = field(default_factory=dict, init=False, repr=False)

    def ids(self, *states: State) -> Array:
        """The ids of the trials in any of these states."""
        if states not in self._ids:
            self._ids[states] = np.array([each.id for each in self.trials if each.state in states], dtype=int)
            self._ids[states].flags.writeable = False
        return self._ids[states]

    @cached_property
    def waiting(self) -> Array:
        """The ids of the trials that have a stand-in, and not yet the outcome that it stands for."""
        lacking = [
            np.setdiff1d(self.measured(cheap).ids, self.measured(expensive).ids)
            for expensive, cheap in self.goal.stand_ins.items()
        ]
        return np.unique(np.concatenate(lacking)) if lacking else np.empty(0, dtype=int)

    def runs(self, *states: State) -> Array:
        """The ids of those in these states that count as a run of their setting: all but the `waiting`."""
        return np.setdiff1d(self.ids(*states), self.waiting)

    def ids_at(self, point: Array) -> Array:
        """The ids of the trials at `point` (P,), but for rounding and inactive parameters."""
        offsets = self._features - self.space.features(point[None])
        return np.flatnonzero(np.abs(offsets).max(axis=1) <= FILE_ROUNDING)

    def with_failed(self, ids: Iterable[int]) -> Self:
        """As if these trials had failed."""
        trials = list(self.trials)
        for number in ids:
            trials[number] = replace(trials[number], state="failed", outcomes=NOTHING, feasible=False)
        return replace(self, trials=tuple(trials))

    def blocks_of(self, ids: Array) -> Array | None:
        """(n,) a number for the block of each of these trials; or None, if all are in the same one."""
        return self.blocks[ids] if self.blocks.any() and len(set(self.blocks[ids])) > 1 else None

    def batches_of(self, ids: Array) -> Array | None:
        """The same for batches, which are runs of trials with equal values of the `shared` parameters."""
        columns = [self.space.names.index(name) for name in self.shared if name in self.space.names]
        if not columns:
            return None
        changes = np.diff(self.points[:, columns], axis=0).any(axis=1)
        batches = np.cumsum(np.append(0, changes))[ids]
        return batches if len(set(batches)) > 1 else None

    @cached_property
    def blocks(self) -> Array:
        """(n,) a number for each trial's block. Those with no block form one of their own."""
        labels = ["" if each.block is None else str(each.block) for each in self.trials]
        numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
        return np.fromiter(map(numbers.get, labels), int, len(labels))

    @cached_property
    def has_blocks(self) -> bool:
        """Whether results come from several blocks, so that their readings cannot be compared as they are."""
        return self.blocks_of(self.ids("done")) is not None

    def beyond_tried(self, point: Array) -> list[str]:
        """The parameters in which `point` (P,) goes beyond every trial that has ended."""
        features = self.space.features
        tried, row = self._features[self.ids(*ENDED)], features(point[None])[0]
        beyond = (row < tried.min(axis=0) - RANGE_RESOLUTION) | (row > tried.max(axis=0) + RANGE_RESOLUTION)
        return [self.space.names[column] for column in dict.fromkeys(features.owners[beyond].tolist())]

    @cached_property
    def _features(self) -> Array:
        return self.space.features(self.points)

    @cached_property
    def done(self) -> tuple[Trial, ...]:
        """The trials that have a result."""
        return tuple([trial for trial in self.trials if trial.state == "done"])

    @cached_property
    def example(self) -> dict[str, Any]:
        """A value for every parameter, and for every outcome that was ever given."""

        def latest(name: str) -> Any:
            values = (trial.outcomes.get(name, math.nan) for trial in reversed(self._reporting))
            return next((value for value in values if not is_blank(value)), math.nan)

        params = self.done[-1].params if self.done else {}
        return named_values(self.space, params, {name: latest(name) for name in self.outcome_names})

    @cached_property
    def outcome_names(self) -> tuple[str, ...]:
        """Every outcome that can be modelled: all that were given, but for those whose shape varies."""
        return outcome_names(self._reporting, self.goal)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The outcomes that the goal reads."""
        read = (name for formula in self.goal.all_formulas for name in formula.reads(self.example))
        return tuple(name for name in dict.fromkeys(read) if name not in self.space.parameters)

    def measured(self, name: str) -> Measurements:
        """The outcome `name`, from every trial that has any of it."""
        if name not in self._measured:
            trials = [trial for trial in self._reporting if not is_blank(trial.outcomes.get(name, math.nan))]
            values = np.array([trial.outcomes[name] for trial in trials], dtype=float)
            noise = np.full(values.shape, np.nan)
            for row, trial in enumerate(trials):
                if name in trial.noise:
                    noise[row] = trial.noise[name]
            ids = np.array([trial.id for trial in trials], dtype=int)
            signs = [SIDES[trial.censored[name]].sign if name in trial.censored else 0 for trial in trials]
            self._measured[name] = Measurements(ids, values, noise, np.array(signs, dtype=int))
        return self._measured[name]

    @cached_property
    def _reporting(self) -> list[Trial]:
        """The trials whose outcomes count: also those that failed only because what the goal reads is NaN."""
        return [trial for trial in self.trials if trial.state == "done" or trial.lacks_number]
