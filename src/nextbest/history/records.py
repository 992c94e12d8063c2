"""Trials, comparisons, and the snapshot of them that a suggestion is computed from."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from nextbest.history.campaigns import Campaign
from nextbest.history.curve import Curve
from nextbest.history.goals import Goal
from nextbest.history.kinds import SIDES, Censored, readings_of
from nextbest.numerics.arrays import Array
from nextbest.space import Real, Space

State: TypeAlias = Literal["pending", "done", "stopped", "failed", "cancelled"]
Block: TypeAlias = str | int

ENDED: tuple[State, ...] = ("done", "stopped", "failed")

NO_NUMBER = "the result was NaN or infinite"

# Neither a spreadsheet nor pandas' default reader of CSV files keeps a number's last digits.
FILE_ROUNDING = 1e-9
# In a range that is narrow for its size, such as 1e9 to 1e9 + 1, values further apart than this share differ.
RANGE_RESOLUTION = 1e-5


class Frozen(dict[Any, Any]):
    """A dict that cannot be changed."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A trial's values cannot be changed. Copy them first, with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (dict(self),)


NOTHING = Frozen()


@dataclass(frozen=True, eq=False)
class Trial:
    """A snapshot of one experiment. Read `study.trials` again to see later changes.

    - `state`: "pending", "done", "failed", "cancelled" or "stopped".
    - `outcomes`: what was measured, with NaN where it is missing, and the objectives computed from that.
    - `reason`, `error`: why it was suggested, and why it failed or was cancelled.
    - `noise`, `notes`: the standard deviations that were told, and any text in its result, by name.
    - `feasible`: whether it is done and meets every constraint on outcomes.
    - `censored`: "above" or "below" for each outcome that is known only to lie beyond a limit.
    - `curve`: the objective's reading at each step that was reported.
    - `duration`, `cost`: its seconds, and its cost in the study's units; None if not known.
    - `cheap`: whether a fidelity is below its highest value.
    - `planned_steps`: if it is set, the trial runs just that many steps, whatever they show.
    - `block`: the day, plate or operator whose results share an offset.
    - `replaced_by`: the id of the trial that took its place when its setting was corrected.
    - `last_heard`: the Unix time at which a run started it, or it last reported a step.
    """

    id: int
    params: Mapping[str, Any]
    state: State = "pending"
    outcomes: Mapping[str, Any] = field(default_factory=lambda: NOTHING)
    reason: str = ""
    error: str | None = None
    noise: Mapping[str, Any] = field(default_factory=lambda: NOTHING)
    feasible: bool = False
    notes: Mapping[str, str] = field(default_factory=lambda: NOTHING)
    censored: Mapping[str, str] = field(default_factory=lambda: NOTHING)
    curve: Curve = field(default_factory=Curve)
    duration: float | None = None
    cost: float | None = None
    cheap: bool = False
    planned_steps: int | None = None
    block: Block | None = None
    replaced_by: int | None = None
    last_heard: float | None = None

    @property
    def counts(self) -> bool:
        """Whether it is allowed to be the best trial: it is done, feasible and at full fidelity."""
        return self.feasible and not self.cheap

    def curve_at(self, steps: tuple[float, ...]) -> Array:
        """The curve at `steps`, by straight lines between its reports, and NaN beyond the last."""
        known = vars(self).setdefault("_curve_at", {})
        if steps not in known:
            known[steps] = self.curve.at(steps)
        return np.asarray(known[steps])

    @property
    def readings(self) -> dict[str, Any]:
        """The `outcomes`, with `Above` or `Below` in place of each that is only a limit."""
        return readings_of(self.outcomes, self.censored)

    def is_within(self, fixed: Mapping[str, Any] | None) -> bool:
        """Whether it has the values in `fixed`. An inactive parameter matches any value."""
        return all(self.params.get(name, value) == value for name, value in (fixed or {}).items())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Trial)
            and (self.id, self.params, self.state) == (other.id, other.params, other.state)
            and self.block == other.block
            and same_values(self.readings, other.readings)
        )

    def __repr__(self) -> str:
        return (
            f"Trial(id={self.id}, params={self.params}, state={self.state!r}, outcomes={self.readings}, "
            f"reason={self.reason!r})"
        )

    def __hash__(self) -> int:
        return self.id


def is_blank(value: Any) -> bool:
    """Whether a number, or every number of an array, is missing."""
    if isinstance(value, float):
        return math.isnan(value)
    return not isinstance(value, Censored) and bool(np.isnan(value).all())


def outcome_names(trials: Iterable[Trial], goal: Goal) -> tuple[str, ...]:
    """The measured outcomes that have one shape throughout `trials`."""
    shapes: dict[str, set[tuple[int, ...]]] = {}
    for trial in trials:
        for name, value in trial.outcomes.items():
            seen = shapes.setdefault(name, set())
            if not is_blank(value):
                seen.add(getattr(value, "shape", ()))
    return tuple(name for name, seen in shapes.items() if len(seen) < 2 and name not in goal.computed)


def named_values(space: Space, params: Mapping[str, Any], outcomes: Mapping[str, Any]) -> dict[str, Any]:
    """What a formula can read of one trial. An inactive parameter is NaN."""
    return {**dict.fromkeys(space.names, math.nan), **params, **outcomes}


def same_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two mappings hold the same numbers and arrays, with NaN equal to NaN."""
    return first.keys() == second.keys() and all(
        _same_reading(value, second[name]) for name, value in first.items()
    )


def _same_reading(first: Any, second: Any) -> bool:
    if isinstance(first, Censored) or isinstance(second, Censored):
        return type(first) is type(second) and bool(first == second)
    return np.array_equal(first, second, equal_nan=True)


def same_setting(space: Space, first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two settings differ by no more than the way through a file explains."""
    return first.keys() == second.keys() and all(
        _same_value(space.parameters.get(name), value, second[name]) for name, value in first.items()
    )


def _same_value(parameter: object, first: Any, second: Any) -> bool:
    # Python holds True equal to 1, but they are different choices.
    if isinstance(first, bool) != isinstance(second, bool):
        return False
    if isinstance(parameter, Real) and isinstance(second, int | float):
        resolution = RANGE_RESOLUTION * (parameter.high - parameter.low)
        return bool(abs(first - second) <= min(FILE_ROUNDING * abs(first), resolution))
    return bool(first == second)


@dataclass(frozen=True)
class Comparison:
    """One answer, as trial ids: `winner` was preferred to each of `losers`, or was as good in a `tie`."""

    winner: int
    losers: tuple[int, ...]
    tie: bool = False


@dataclass(frozen=True)
class FileSpace:
    """The `space` in the study file at `path`. An edit of it takes effect when trials are next asked for.

    `earlier` are the values that trials had of the parameters that an edit adds.
    """

    space: Space
    path: str
    earlier: Mapping[str, Any] = field(default_factory=dict)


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

    def ids(self, *states: State) -> Array:
        """The ids of the trials in any of these states."""
        if states not in self._ids:
            self._ids[states] = np.array([each.id for each in self.trials if each.state in states], dtype=int)
            self._ids[states].flags.writeable = False
        return self._ids[states]

    @cached_property
    def waiting(self) -> Array:
        """The ids of the trials that have a stand-in, and not yet the outcome that it stands for."""
        pairs = self.goal.stand_ins.items()
        lacking = [np.setdiff1d(self.measured(cheap).ids, self.measured(dear).ids) for dear, cheap in pairs]
        return np.unique(np.concatenate(lacking)) if lacking else np.empty(0, dtype=int)

    def runs(self, *states: State) -> Array:
        """The ids of those in these states that count as a run of their setting: all but the `waiting`."""
        return np.setdiff1d(self.ids(*states), self.waiting)

    def ids_at(self, point: Array) -> Array:
        """The ids of the trials at `point` (P,), but for rounding and inactive parameters."""
        offsets = self._features - self.space.features(point[None])
        return np.flatnonzero(np.abs(offsets).max(axis=1) <= FILE_ROUNDING)

    def blocks_of(self, ids: Array) -> Array | None:
        """(n,) a number for the block of each of these trials; or None, if all are in the same one."""
        return self.blocks[ids] if self.blocks.any() and len(set(self.blocks[ids])) > 1 else None

    def batches_of(self, ids: Array) -> Array | None:
        """The same for batches, which are runs of trials with equal values of the `shared` parameters."""
        if not (
            columns := [self.space.names.index(name) for name in self.shared if name in self.space.names]
        ):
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
    def _ids(self) -> dict[tuple[State, ...], Array]:
        return {}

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
        """The trials whose outcomes count: also those that failed only for want of what the goal reads."""
        return [
            trial
            for trial in self.trials
            if trial.state == "done" or (trial.state == "failed" and trial.error == NO_NUMBER)
        ]

    @cached_property
    def _measured(self) -> dict[str, Measurements]:
        return {}
