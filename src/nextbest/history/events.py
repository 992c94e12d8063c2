"""The events that a study is the sum of. Their stored form is in docs/storage.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NotRequired, TypedDict, dataclass_transform

from nextbest.history.goals import OPTIONS
from nextbest.support.errors import InvalidInput, StorageError

# The newest format that this release reads.
FORMAT = 3
# The error of a trial whose result had no usable number. It is part of the format, so it must not be changed.
NO_NUMBER = "the result was NaN or infinite"
# The error of a trial that another has replaced. Format 2 has no other record of that, so this is fixed too.
REPLACED = "trial {} has its corrected settings"

_KINDS: dict[str, type["LogEvent"]] = {}


class NewTrial(TypedDict):
    """A pending trial, which takes the next id. It may be planned to run just so many `steps`."""

    params: Mapping[str, Any]
    reason: str
    steps: NotRequired[int]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class LogEvent:
    """One change to a study. Each subclass is a frozen dataclass of plain data, stored beside its `type`."""

    name: ClassVar[str]
    _first_format: ClassVar[int]

    def __init_subclass__(cls, type: str, format: int = 1) -> None:
        cls.name, cls._first_format = type, format
        _KINDS[type] = dataclass(frozen=True)(cls)

    @property
    def format(self) -> int:
        """The oldest format whose readers understand it. A storage that takes it is raised to that."""
        return self._first_format

    def to_record(self) -> dict[str, Any]:
        """The event as a storage takes it."""
        return {"type": self.name, **vars(self)} | ({"format": self.format} if self.format > 1 else {})

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "LogEvent":
        """The event that `to_record` wrote. Keys that a later release has added are ignored."""
        if record.get("format", 1) > FORMAT:
            raise StorageError("A newer nextbest has written to this study. Upgrade nextbest to go on.")
        kind = _KINDS[record["type"]]
        return kind(**{each.name: record[each.name] for each in fields(kind) if each.name in record})


class Created(LogEvent, type="created"):
    """Always the first. A `space`, here and below, is a `Space` until a database stores it as JSON."""

    goal: Mapping[str, Any]
    seed: int
    space: Any

    @property
    def format(self) -> int:
        if self.goal.keys() & {"across", "tolerances", "resumable"} or not (
            self.goal["objectives"] or self.goal["preference"]
        ):
            return 3
        if "steps" in self.goal and len(self.goal["objectives"]) > 1:
            return 3
        return 2 if self.goal.keys() & {"outcomes", *OPTIONS} else 1


class KindsChanged(LogEvent, type="kinds", format=2):
    """The kinds of all outcomes, in place of those before."""

    kinds: Mapping[str, Any]


class SpaceChanged(LogEvent, type="space"):
    """It is `declared` if a program or a study file opened the study with it, and not by `change_space`."""

    space: Any
    declared: bool = False


class ParameterAdded(LogEvent, type="parameter", format=2):
    """These `trials` had this `value` of a `parameter`, which the next event adds to the space."""

    parameter: str
    value: Any
    trials: Sequence[int]


class CampaignAdded(LogEvent, type="campaign", format=2):
    """The settings and results of a related campaign, which replaces any other with its `title`."""

    title: str
    columns: Mapping[str, Sequence[Any]]


class Asked(LogEvent, type="asked"):
    """Suggested trials, the names that were held fixed, and the state left for the next ask.

    Where durations are the cost, it has its Unix `time`. The `shared` parameters have one value in all.
    """

    trials: Sequence[NewTrial]
    context: Sequence[str]
    memory: Mapping[str, Any]
    time: float | None = None
    shared: Sequence[str] = ()


class Added(LogEvent, type="added"):
    """Trials of the user's own."""

    trials: Sequence[NewTrial]


class Started(LogEvent, type="started"):
    """A `run` took the trial at this Unix `time`."""

    trial: int
    run: int
    time: float | None = None


class Queued(LogEvent, type="queued"):
    """The trial waits for any run to start it, perhaps because its process `died` or was `preempted`."""

    trial: int
    died: bool = False
    preempted: bool = False


class Told(LogEvent, type="told"):
    """The trial's whole result, which replaces any earlier one. `scores` are the goal's functions of it."""

    trial: int
    outcomes: Mapping[str, Any]
    noise: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    scores: Mapping[str, float | None] = field(default_factory=dict)
    censored: Mapping[str, str] = field(default_factory=dict)
    duration: float | None = None

    @property
    def format(self) -> int:
        return 2 if self.censored else 1


class Blocked(LogEvent, type="block", format=2):
    """The trial belongs to this `block`, in place of any other."""

    trial: int
    block: str | int


class Failed(LogEvent, type="failed"):
    trial: int
    error: str | None
    duration: float | None = None


class Reported(LogEvent, type="reported"):
    """The whole result after a `step`, which replaces any earlier one there.

    `value` is the first objective's, `duration` the seconds so far, and `time` the Unix time of the report.
    """

    trial: int
    step: int
    value: float | None
    duration: float | None = None
    outcomes: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    censored: Mapping[str, str] = field(default_factory=dict)
    time: float | None = None

    @property
    def format(self) -> int:
        return 3 if self.censored else 2


class Stopped(LogEvent, type="stopped", format=2):
    """The trial ended before its last step, since it was not worth the rest."""

    trial: int
    error: str | None = None
    duration: float | None = None


class Resumed(LogEvent, type="resumed", format=3):
    """The stopped trial is pending again, perhaps just up to so many `steps`. `time` is as in `Asked`."""

    trial: int
    steps: int | None
    time: float | None = None


class StepsRaised(LogEvent, type="steps", format=3):
    """A whole trial has these `steps` from now on. Those that had run all the steps `before` are stopped."""

    steps: int
    before: int


class Cancelled(LogEvent, type="cancelled"):
    trial: int
    error: str | None
    duration: float | None = None


class Replaced(LogEvent, type="replaced", format=3):
    """The trial's setting was recorded wrongly, and the trial `by` stands for the same run from now on."""

    trial: int
    by: int


class Receipt(LogEvent, type="receipt", format=3):
    """The change with this idempotency `key` was made, and gave this `answer`. `request` is a digest."""

    key: str
    request: str
    answer: Any


class Offered(LogEvent, type="offered"):
    """These trials were put to a person."""

    options: Sequence[int]


class Skipped(LogEvent, type="skipped"):
    options: Sequence[int]


class Compared(LogEvent, type="compared"):
    winner: int
    losers: Sequence[int]
    tie: bool


class Undone(LogEvent, type="undone"):
    """The last answer was taken back."""


class Retracted(LogEvent, type="retracted", format=2):
    """The `answer` at this place among those that stand was taken back. The open question stays."""

    answer: int


def json_copy(value: Any, refusal: str) -> Any:
    """`value` as it comes back from a storage. What is not plain data gets the `refusal`."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{refusal}: {error}.") from error
