"""Results and answers as JSON messages, for the command line and the web API alike."""

import json
import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from nextbest import Comparison, InvalidInput, Study, Trial
from nextbest.history.trials import State, in_place_of, json_text, plain_data, same_setting
from nextbest.studyfile.keys import Keys, OneOrMore
from nextbest.support.errors import retried


def answer_record(answer: Comparison) -> dict[str, Any]:
    """A comparison as the message that tells it."""
    if answer.tie:
        return {"tie": [answer.winner, *answer.losers]}
    return {"prefer": answer.winner, "over": list(answer.losers)}


class Replaced(BaseModel):
    """A trial as it was last read. Its whole record will do, since other keys are ignored."""

    key: str | None = None
    params: dict[str, Any] | None = None
    state: State
    outcomes: dict[str, Any] = Field({})
    censored: dict[str, str] = Field({})

    def has_other_params(self, trial: Trial) -> bool:
        """Whether the sender saw another setting than `trial` has."""
        return self.params is not None and _as_doubles(self.params) != _as_doubles(trial.params)


class TrialChanged(InvalidInput):
    """The `trial` no longer holds what a message expected to replace."""

    def __init__(self, trial: Trial) -> None:
        holds = json_text(trial.readings) if trial.state == "done" else trial.error
        super().__init__(
            f"Trial {trial.id} has changed since it was read: it is now {trial.state}"
            f"{f' ({holds})' if holds else ''}, at {json_text(trial.params)}. Nothing was recorded."
        )
        self.trial = trial


class Message(Keys):
    """What became of a trial, or the answer to a comparison."""

    id: int | None = None
    params: dict[str, Any] | None = None
    result: Any = None
    noise: Any = None
    step: int | None = None
    duration: float | None = None
    block: Any = None
    failed: str | None = None
    cancelled: str | None = None
    correct: bool = False
    replaces: Replaced | None = None
    prefer: int | None = None
    over: OneOrMore[int] = Field([])
    tie: list[int] | None = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        kinds = [self.result, self.failed, self.cancelled, self.prefer, self.tie]
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("needs exactly one of `result`, `failed`, `cancelled`, `prefer` and `tie`.")
        if self.prefer is None and self.tie is None and self.id is None and self.params is None:
            raise ValueError("needs the `id` of a trial, or the `params` of an experiment of your own.")
        if self.step is not None and (self.id is None or self.result is None or self.noise is not None):
            raise ValueError("needs an `id` and a `result` with its `step`, and no `noise`.")
        if self.block is not None and (self.result is None or self.step is not None):
            raise ValueError("needs a `result` to go with its `block`, and no `step`.")
        if self.replaces and self.id is None:
            raise ValueError("needs the `id` of the trial that it `replaces`.")
        if self.tie is not None and len(self.tie) != 2:
            raise ValueError("needs two ids in `tie`.")
        return self


@retried
def record_message(study: Study, message: Message) -> Trial:
    """Give `study` what `message` says, and return the trial that it concerns."""
    if message.prefer is not None:
        study.prefer(message.prefer, over=message.over)
        return study.trials[message.prefer]
    if message.tie is not None:
        study.tie(*message.tie)
        return study.trials[message.tie[0]]
    with study.transaction():
        if message.id is not None and message.id in range(len(trials := study.trials)):
            _require_expected(study, in_place_of(trials[message.id], trials), message)
        return _settle(study, message)


def _settle(study: Study, message: Message) -> Trial:
    which = (message.params or {}) if message.id is None else message.id
    if message.failed is not None:
        return study.fail(which, message.failed, correct=message.correct)
    if message.cancelled is not None:
        return study.cancel(which, message.cancelled, correct=message.correct)
    result = message.result
    if isinstance(result, dict):
        result = {name: math.nan if value is None else value for name, value in result.items()}
    if message.step is not None and message.id is not None:
        study.report(which, message.step, result, duration=message.duration, correct=message.correct)
        return in_place_of(study.trials[message.id], study.trials)
    told: Trial = study.tell(
        which,
        result,
        noise=message.noise,
        block=message.block,
        duration=message.duration,
        correct=message.correct,
    )
    return told


def _as_doubles(params: Mapping[str, Any]) -> Any:
    """The values as a program such as JavaScript holds them, which has no larger integers."""
    return json.loads(json_text(params), parse_int=float)


def _filled(outcomes: Mapping[str, Any]) -> dict[str, Any]:
    """A blank is the same as an outcome that was never told."""
    return {name: value for name, value in outcomes.items() if value is not None}


def require_unchanged(trial: Trial, seen: Replaced | None) -> None:
    """Refuse to replace what the sender has not `seen`."""
    held = trial.state, _filled(plain_data(trial.outcomes)), trial.censored
    if seen and ((seen.state, _filled(seen.outcomes), seen.censored) != held or seen.has_other_params(trial)):
        raise TrialChanged(trial)


def _require_expected(study: Study, trial: Trial, message: Message) -> None:
    """Refuse to replace what the sender has not seen, or to file a result under other `params`."""
    require_unchanged(trial, message.replaces)
    for name, value in (message.params or {}).items():
        asked = trial.params.get(name)
        if value != asked and (asked is None or not same_setting(study.space, {name: asked}, {name: value})):
            raise InvalidInput(
                f"Trial {trial.id} has {name!r} = {asked!r}, not {value!r}. If it ran as asked, "
                "leave out `params`. If not, cancel it and tell the `params` without an `id`."
            )
