"""A trial, its curve of reports, its forms in JSON and in tables, and which trials lead."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from nextbest.history.goals import Goal, Objective
from nextbest.history.kinds import Censored, limits_of, readings_of
from nextbest.numerics.arrays import Array
from nextbest.space import Real, Space
from nextbest.support.errors import InvalidInput

State: TypeAlias = Literal["pending", "done", "stopped", "failed", "cancelled"]
Block: TypeAlias = str | int

# The states of the trials that have run, and so count against a budget.
ENDED: tuple[State, ...] = ("done", "stopped", "failed")
# The reason that is shown for a trial which was not suggested.
YOUR_OWN = "your own"
# Every trial is held in memory, and read again whenever a stored study is opened.
MAX_TRIALS = 100_000
# The relative error of a number that has been through a spreadsheet, or pandas' default reader of CSV files.
FILE_ROUNDING = 1e-9
# In a range that is narrow for its size, such as 1e9 to 1e9 + 1, values further apart than this share differ.
RANGE_RESOLUTION = 1e-5


class Report(NamedTuple):
    """What was told after one step: the first objective's `value`, and all `readings` and `notes` by name.

    `computed` are the objectives that follow from those. `others` has a number for each further objective,
    and then each constraint's margin, with NaN for what the report does not give.
    """

    value: float | Censored
    readings: Mapping[str, Any]
    notes: Mapping[str, str]
    computed: Mapping[str, Any]
    others: tuple[float, ...]

    @property
    def by_name(self) -> dict[str, Any]:
        """The `readings` and the `computed` objectives."""
        return {**self.readings, **self.computed}

    @property
    def number(self) -> float:
        """The first objective's value, or its limit."""
        return self.value.limit if isinstance(self.value, Censored) else self.value


class Curve(Mapping[int, Any]):
    """The first objective's readings by step, in order.

    It is immutable. Later curves share its lists and append to them, so a report copies nothing.
    """

    def __init__(self, steps: list[int] | None = None, reports: list[Report] | None = None) -> None:
        self._steps, self._reports = steps or [], reports or []
        self._size = len(self._steps)
        self._at: dict[tuple[float, ...], Array] = {}

    @property
    def last_step(self) -> int:
        """The highest step that was reported, or 0."""
        return self._steps[self._size - 1] if self._size else 0

    def latest_by(self, step: float) -> int:
        """The highest step that was reported, of those up to `step`; or 0."""
        row = bisect_right(self._steps, step, hi=self._size)
        return self._steps[row - 1] if row else 0

    def report(self, step: int) -> Report:
        """All that was told at `step`."""
        if (row := self._row(step)) == self._size or self._steps[row] != step:
            raise KeyError(step)
        return self._reports[row]

    def numbers(self) -> dict[int, float]:
        """The curve as it is drawn, with its limit in place of each `Above` and `Below`."""
        return {step: report.number for step, report in zip(self, self._reports, strict=False)}

    def with_report(self, step: int, report: Report) -> "Curve":
        """With `report` at `step`, in place of any that was there."""
        steps, reports, row = self._steps, self._reports, self._row(step)
        if not row == self._size == len(steps):
            steps, reports = steps[: self._size], reports[: self._size]
        end = row + (step in self)
        steps[row:end], reports[row:end] = [step], [report]
        return Curve(steps, reports)

    def at(self, steps: tuple[float, ...]) -> Array:
        """(s, Q) each report's `number` and `others` at `steps`, by straight lines; NaN beyond the last."""
        if steps not in self._at:
            ends = {row - back for row in map(self._row, steps) for back in (0, 1)}
            rows = [row for row in sorted(ends) if 0 <= row < self._size]
            near = [(self._steps[row], self._reports[row].number, *self._reports[row].others) for row in rows]
            known, *columns = zip(*(near or [(0, 0.0)]), strict=True)
            self._at[steps] = np.transpose([np.interp(steps, known, each, right=np.nan) for each in columns])
        return self._at[steps]

    def __getitem__(self, step: int) -> Any:
        return self.report(step).value

    def __iter__(self) -> Iterator[int]:
        return islice(self._steps, self._size)

    def __reversed__(self) -> Iterator[int]:
        return (self._steps[row] for row in reversed(range(self._size)))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Curve, (self._steps[: self._size], self._reports[: self._size])

    def _row(self, step: float) -> int:
        return bisect_left(self._steps, step, hi=self._size)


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
    - `curve`: the first objective's reading at each step that was reported. `curves` has those of all.
    - `duration`, `cost`: its seconds, and its cost in the study's units; None if not known.
    - `cheap`: whether a fidelity is below its highest value.
    - `planned_steps`: if it is set, the trial runs just that many steps, whatever they show.
    - `block`: the day, plate or operator whose results share an offset.
    - `replaced_by`: the id of the trial that took its place when its setting was corrected.
    - `last_heard`: the Unix time at which a run started it, or it last reported a step.
    - `lacks_number`: whether it failed only because its result was NaN or infinite.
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
    lacks_number: bool = False

    @property
    def counts(self) -> bool:
        """Whether it is allowed to be the best trial: it is done, feasible and at full fidelity."""
        return self.feasible and not self.cheap

    def curve_at(self, steps: tuple[float, ...]) -> Array:
        """The curve at `steps`, by straight lines between its reports, and NaN beyond the last."""
        return self.curve.at(steps)[:, 0].copy()

    @property
    def readings(self) -> dict[str, Any]:
        """The `outcomes`, with `Above` or `Below` in place of each that is only a limit."""
        return readings_of(self.outcomes, self.censored)

    @property
    def curves(self) -> dict[str, dict[int, Any]]:
        """By name, each outcome's and each objective's readings at the steps that reported it."""
        curves: dict[str, dict[int, Any]] = {}
        for step in self.curve:
            for name, reading in self.curve.report(step).by_name.items():
                curves.setdefault(name, {})[step] = reading
        return curves

    @property
    def latest(self) -> dict[str, Any]:
        """The `readings`; or for a stopped trial, those of its last step."""
        if self.state != "stopped" or not self.curve:
            return self.readings
        return self.readings | self.curve.report(self.curve.last_step).by_name

    def is_within(self, fixed: Mapping[str, Any] | None) -> bool:
        """Whether it has the values in `fixed`. An inactive parameter matches any value."""
        return not fixed or all(self.params.get(name, value) == value for name, value in fixed.items())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Trial)
            and (self.id, self.params, self.state) == (other.id, other.params, other.state)
            and self.block == other.block
            and same_values(self.readings, other.readings)
        )

    def __repr__(self) -> str:
        step = f"step={self.curve.last_step}, " * bool(self.curve)
        return (
            f"Trial(id={self.id}, params={self.params}, state={self.state!r}, {step}outcomes={self.latest}, "
            f"reason={self.reason!r})"
        )

    def __hash__(self) -> int:
        return self.id


# Every other field is part of a trial's JSON record.
_NOT_EXPORTED = ("feasible", "cheap", "planned_steps", "last_heard", "lacks_number")
EXPORTED = tuple(each.name for each in fields(Trial) if each.name not in _NOT_EXPORTED)
# Values that go without saying, as empty ones do.
_USUAL = {"duration": 0, "cost": 1}


def record(trial: Trial) -> dict[str, Any]:
    """A trial for JSON, without the fields that it does not have."""
    values = {name: getattr(trial, name) for name in EXPORTED}
    return {name: each for name, each in values.items() if each not in (None, "", NOTHING, _USUAL.get(name))}


def json_text(data: Any) -> str:
    """One line of strict JSON, with null for what is missing."""
    return json.dumps(plain_data(data), allow_nan=False)


def plain_data(value: Any) -> Any:
    """`value` in the types of JSON. A limit becomes text such as '<0.05', and NaN becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist())
    if isinstance(value, Censored):
        return str(value)
    if isinstance(value, Mapping):
        return {key: plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def own_columns(trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """By heading, the columns that follow the parameters and outcomes in a table."""
    optional: dict[str, list[Any]] = {
        "steps": [trial.curve.last_step or None for trial in trials],
        "duration": [trial.duration for trial in trials],
        "block": [trial.block for trial in trials],
    }
    used = {heading: cells for heading, cells in optional.items() if any(cell is not None for cell in cells)}
    return used | {name: [getattr(trial, name) for trial in trials] for name in ("state", "reason", "error")}


def in_place_of(trial: Trial, trials: Sequence[Trial]) -> Trial:
    """The trial that stands for the same run now. It is another if the setting has been corrected."""
    while trial.replaced_by is not None:
        trial = trials[trial.replaced_by]
    return trial


def require_room(count: int) -> None:
    """Refuse a study of `count` trials if that is too many."""
    if count > MAX_TRIALS:
        raise InvalidInput(
            f"That makes {count:,} trials, but a study holds at most {MAX_TRIALS:,}. "
            "Start another from the results that matter most."
        )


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
            seen, shape = shapes.setdefault(name, set()), getattr(value, "shape", ())
            if shape not in seen and not is_blank(value):
                seen.add(shape)
    return tuple(name for name, seen in shapes.items() if len(seen) < 2 and name not in goal.computed)


def named_values(space: Space, params: Mapping[str, Any], outcomes: Mapping[str, Any]) -> dict[str, Any]:
    """What a formula can read of one trial. An inactive parameter is NaN."""
    return {**dict.fromkeys(space.names, math.nan), **params, **outcomes}


def same_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two mappings hold the same numbers and arrays, with NaN equal to NaN."""
    return first.keys() == second.keys() and all(
        same_reading(value, second[name]) for name, value in first.items()
    )


def same_reading(first: Any, second: Any) -> bool:
    """The same for two numbers, arrays or limits."""
    if isinstance(first, Censored) or isinstance(second, Censored):
        return type(first) is type(second) and bool(first == second)
    return np.array_equal(first, second, equal_nan=True)


def same_setting(space: Space, first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two settings are equal, but for the rounding of a file."""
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


def leaders(goal: Goal, trials: Iterable[Trial]) -> list[Trial]:
    """The feasible `trials` that no other matches in every objective and beats in one, best first."""
    objectives, feasible = goal.objectives, [trial for trial in trials if trial.counts]
    values = np.array(
        [[each.sign * credited(goal, each, trial) for each in objectives] for trial in feasible]
    ).reshape(len(feasible), len(objectives))
    rows = np.flatnonzero(~np.isnan(values).any(axis=1))
    if not len(rows):
        return []
    if not objectives:
        return feasible
    if len(objectives) == 1:
        rows = rows[values[rows, 0] == values[rows, 0].max()]
    else:
        import moocore

        # Ranks are finite, which a credit need not be.
        ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values[rows].T])
        rows = rows[moocore.is_nondominated(ranks, maximise=True, keep_weakly=True)]
    return [feasible[row] for row in rows[np.argsort(-values[rows, 0], kind="stable")]]


def credited(goal: Goal, objective: Objective, trial: Trial) -> float:
    """The worst value of `objective` that the trial's reading leaves possible, or NaN if it has none."""
    if objective.name not in trial.censored:
        return float(trial.outcomes.get(objective.name, math.nan))
    ends = trial.readings[objective.name].span(limits_of(goal.kinds, objective.name))
    return float(min(ends) if objective.sign > 0 else max(ends))
