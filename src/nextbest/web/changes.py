"""What a person's request does to a trial. It changes what the request names, and nothing else."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from nextbest import InvalidInput, Trial
from nextbest.front.messages import Message, Replaced, TrialChanged, record_message, require_unchanged
from nextbest.history.kinds import Kind, reading_in
from nextbest.history.trials import Block
from nextbest.space.scalars import is_number
from nextbest.studyfile.keys import Keys
from nextbest.web.desk import Source
from nextbest.web.replies import Faults, Refused
from nextbest.web.views import far_outside, outcomes_of


class Payload(Keys):
    """A request's body. FastAPI warns at the first use of a model whose building was put off."""

    model_config = ConfigDict(defer_build=False)


class Telling(Message, Payload):
    """What became of a trial, or the answer to a comparison.

    `default_block` is the block for a trial that has neither a block nor a result so far.
    """

    default_block: Block | None = None


class Edit(Payload):
    """The settings, outcomes and block of a trial that are to change, or its new end. The others stay."""

    id: int
    params: dict[str, Any] = Field({})
    result: dict[str, Any] = Field({})
    block: Any = None
    failed: str | None = None
    cancelled: str | None = None
    replaces: Replaced | None = None

    @model_validator(mode="after")
    def _ends_in_one_way(self) -> Self:
        if bool(self.result) + (self.failed is not None) + (self.cancelled is not None) > 1:
            raise ValueError("needs at most one of `result`, `failed` and `cancelled`.")
        return self


def tell(source: Source, message: Telling, doubts: list[str]) -> Trial:
    """Record a message. What looks like a typo in it is added to `doubts`."""
    study = source.study
    if message.prefer is not None or message.tie is not None:
        return record_message(study, message)
    with study.transaction():
        if message.id is not None:
            message = message.model_copy(update={"id": source.located(message.id, message.replaces).id})
        before = study.trials
        trial = _record(source, message)
        doubts += far_outside(study.space, trial.params).values() if message.id is None else ()
        if message.result is None:
            return trial
        return _with_block(source, trial, before, message.default_block, doubts)


def tell_all(source: Source, messages: Sequence[Telling], doubts: list[str]) -> list[Trial]:
    """Record all of the messages, or none."""
    trials, errors = [], {}
    with source.study.transaction():
        for index, message in enumerate(messages):
            try:
                trials.append(tell(source, message, doubts))
            except InvalidInput as error:
                errors[index] = error
        if errors:
            raise Faults(errors, len(messages))
    return trials


def edit(source: Source, asked: Edit, doubts: list[str]) -> Trial:
    """Correct a trial. A withdrawn one counts again, unless only its setting is corrected."""
    study = source.study
    with study.transaction():
        trial = source.located(asked.id, asked.replaces)
        require_unchanged(trial, asked.replaces)
        before = study.trials
        if asked.failed is not None or asked.cancelled is not None:
            trial = _record(source, _correction(trial, failed=asked.failed, cancelled=asked.cancelled))
        elif trial.state == "cancelled" and (asked.result or not asked.params):
            trial = _restored(source, trial, asked.result)
        elif asked.result:
            # The first result of a study must name every outcome that the goal reads.
            blanks = dict.fromkeys(outcomes_of(study).needed if trial.state == "pending" else ())
            trial = _record(source, _correction(trial, result=blanks | asked.result))
        elif not asked.params and asked.block is None:
            raise InvalidInput("Enter a result or a setting first.")
        if asked.block is not None:
            if trial.state != "done":
                raise InvalidInput(
                    "Only a trial that has a result can be put in a block. Enter its result too."
                )
            trial = study.tell(trial, source.result_of(trial), block=asked.block, correct=True)
        elif asked.result:
            trial = _with_block(source, trial, before, None, doubts)
        if asked.params and (params := study.space.check({**trial.params, **asked.params})) != trial.params:
            doubts += [
                doubt for name, doubt in far_outside(study.space, params).items() if name in asked.params
            ]
            return source.move(trial, params)
        return trial


def _with_block(
    source: Source, trial: Trial, before: Sequence[Trial], block: Block | None, doubts: list[str]
) -> Trial:
    """A trial that has just had its first result goes into `block`, unless it is in one already."""
    had_result = trial.id < len(before) and before[trial.id].outcomes
    if had_result or not trial.outcomes or source.block(trial) is not None:
        return trial
    if block is not None:
        trial = source.study.tell(trial, source.result_of(trial), block=block)
    elif any(each.block is not None for each in before):
        doubts.append("Other results have a block, but none is typed under Block.")
    return trial


def _restored(source: Source, trial: Trial, result: Mapping[str, Any]) -> Trial:
    """A withdrawn trial as it was before, with `result` in place of what it had."""
    earlier = next((each for each in reversed(source.versions(trial)) if each.state != "cancelled"), None)
    if earlier and earlier.state == "done":
        noise = {name: each for name, each in earlier.noise.items() if name not in result} or None
        return _record(
            source, _correction(trial, result={**source.result_of(earlier), **result}, noise=noise)
        )
    if result:
        return _record(source, _correction(trial, result=dict(result)))
    if earlier and earlier.state == "failed":
        return _record(source, _correction(trial, failed=earlier.error))
    raise InvalidInput("This has no result or failure to bring back. Enter a result first.")


def _correction(trial: Trial, **said: Any) -> Message:
    return Message(id=trial.id, correct=True, **said)


def _record(source: Source, message: Message) -> Trial:
    """As `record_message`. A refusal lists the outcomes whose readings do not fit their kinds."""
    try:
        return record_message(source.study, message)
    except InvalidInput as error:
        told = message.result if isinstance(message.result, dict) else {}
        kinds = source.study.goal.kinds
        misfits = [name for name in kinds if name in told and _is_misfit(kinds[name], told[name])]
        if misfits and not isinstance(error, TrialChanged):
            raise Refused(str(error), outcomes=misfits) from error
        raise


def _is_misfit(kind: Kind, told: Any) -> bool:
    if isinstance(told, str):
        return (reading := reading_in(told, kind)) is None or bool(kind.misfit(reading))
    return is_number(told) and abs(told) <= sys.float_info.max and bool(kind.misfit(float(told)))
