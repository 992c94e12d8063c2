"""What a request does to the study. It changes what the request names, and nothing else."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from nextbest import InvalidInput, Trial
from nextbest.front.messages import Message, Replaced, TrialChanged, record_message, require_unchanged
from nextbest.history.kinds import Kind, reading_in
from nextbest.history.trials import Block
from nextbest.studyfile.keys import Keys
from nextbest.support.scalars import is_number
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


class Editor:
    """Changes the study of a `source` for one request. Its `doubts` say what looked like a typo."""

    def __init__(self, source: Source) -> None:
        self.source, self.study = source, source.study
        self.doubts: list[str] = []

    def add(self, params: Mapping[str, Any]) -> Trial:
        """Add a pending trial."""
        trial = self.study.add(params)
        self.doubts += far_outside(self.study.space, trial.params).values()
        return trial

    def tell(self, message: Telling) -> Trial:
        """Record a message."""
        if message.prefer is not None or message.tie is not None:
            return record_message(self.study, message)
        with self.study.transaction():
            before = self.study.trials
            if message.id is None:
                trial = self._record(message)
                self.doubts += far_outside(self.study.space, trial.params).values()
            else:
                meant = self.source.located(message.id, message.replaces)
                trial = self._record(message.model_copy(update={"id": meant.id}))
            return trial if message.result is None else self._with_block(trial, before, message.default_block)

    def tell_all(self, messages: Sequence[Telling]) -> list[Trial]:
        """Record all of the messages, or none."""
        trials, errors = [], {}
        with self.study.transaction():
            for index, message in enumerate(messages):
                try:
                    trials.append(self.tell(message))
                except InvalidInput as error:
                    errors[index] = error
            if errors:
                raise Faults(errors, len(messages))
        return trials

    def edit(self, asked: Edit) -> Trial:
        """Correct a trial. A withdrawn one counts again, unless only its setting is corrected."""
        with self.study.transaction():
            trial, before = self.source.located(asked.id, asked.replaces), self.study.trials
            require_unchanged(trial, asked.replaces)
            if asked.failed is not None or asked.cancelled is not None:
                trial = self._correct(trial, failed=asked.failed, cancelled=asked.cancelled)
            elif trial.state == "cancelled" and (asked.result or not asked.params):
                trial = self._restore(trial, asked.result)
            elif asked.result:
                # The first result of a study must name every outcome that the goal reads.
                blanks = dict.fromkeys(outcomes_of(self.study).needed if trial.state == "pending" else ())
                trial = self._correct(trial, result=blanks | asked.result)
            elif not asked.params and asked.block is None:
                raise InvalidInput("Enter a result or a setting first.")

            if asked.block is not None:
                trial = self._put_in_block(trial, asked.block)
            elif asked.result:
                trial = self._with_block(trial, before, None)
            return self._move(trial, asked.params) if asked.params else trial

    def _move(self, trial: Trial, changed: Mapping[str, Any]) -> Trial:
        params = self.study.space.check({**trial.params, **changed})
        if params == trial.params:
            return trial
        doubts = far_outside(self.study.space, params)
        self.doubts += [doubts[name] for name in doubts if name in changed]
        return self.source.move(trial, params)

    def _put_in_block(self, trial: Trial, block: Block) -> Trial:
        if trial.state != "done":
            raise InvalidInput("Only a trial that has a result can be put in a block. Enter its result too.")
        return self._correct(trial, result=self._result_of(trial), block=block)

    def _with_block(self, trial: Trial, before: Sequence[Trial], block: Block | None) -> Trial:
        """A trial that has just had its first result goes into `block`, unless it is in one already."""
        had_result = trial.id < len(before) and before[trial.id].outcomes
        if had_result or not trial.outcomes or self.source.block(trial) is not None:
            return trial
        if block is not None:
            trial = self.study.tell(trial, self._result_of(trial), block=block)
        elif any(each.block is not None for each in before):
            self.doubts.append("Other results have a block, but none is typed under Block.")
        return trial

    def _restore(self, trial: Trial, result: dict[str, Any]) -> Trial:
        """A withdrawn trial as it was before, with `result` in place of what it had."""
        versions = reversed(self.source.versions(trial))
        earlier = next((each for each in versions if each.state != "cancelled"), None)
        if earlier and earlier.state == "done":
            noise = {name: each for name, each in earlier.noise.items() if name not in result} or None
            return self._correct(trial, result=self._result_of(earlier) | result, noise=noise)
        if result:
            return self._correct(trial, result=result)
        if earlier and earlier.state == "failed":
            return self._correct(trial, failed=earlier.error)
        raise InvalidInput("This has no result or failure to bring back. Enter a result first.")

    def _result_of(self, trial: Trial) -> dict[str, Any]:
        """What the trial was last told."""
        told = {**trial.readings, **trial.notes}
        return {name: value for name, value in told.items() if name not in self.study.goal.computed}

    def _correct(self, trial: Trial, **said: Any) -> Trial:
        return self._record(Message(id=trial.id, correct=True, **said))

    def _record(self, message: Message) -> Trial:
        """As `record_message`. A refusal lists the outcomes whose readings do not fit their kinds."""
        try:
            return record_message(self.study, message)
        except InvalidInput as error:
            told = message.result if isinstance(message.result, dict) else {}
            kinds = self.study.goal.kinds
            misfits = [name for name in kinds if name in told and _is_misfit(kinds[name], told[name])]
            if misfits and not isinstance(error, TrialChanged):
                raise Refused(str(error), outcomes=misfits) from error
            raise


def _is_misfit(kind: Kind, told: Any) -> bool:
    if isinstance(told, str):
        return (reading := reading_in(told, kind)) is None or bool(kind.misfit(reading))
    return is_number(told) and abs(told) <= sys.float_info.max and bool(kind.misfit(float(told)))
