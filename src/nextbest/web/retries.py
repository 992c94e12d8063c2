"""Whether a request whose reply was lost took effect. Only the study is asked, so a restart loses nothing."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from nextbest import Study, Trial
from nextbest.front.messages import Message
from nextbest.front.records import json_text
from nextbest.history.kinds import Binary, reading_in
from nextbest.history.records import same_setting
from nextbest.web.sources import Source

MARK_PATTERN = r"^\d{1,9}-[0-9a-f]+$"


class Mark(NamedTuple):
    """A moment in a study: its `size` in trials, and a bit for each if `pending`, the last one lowest."""

    size: int
    pending: int

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        return cls(len(trials), int("0" + "".join("01"[trial.state == "pending"] for trial in trials), 2))

    @classmethod
    def read(cls, text: str) -> Self:
        size, pending = text.split("-")
        return cls(int(size), int(pending, 16))

    def __str__(self) -> str:
        return f"{self.size}-{self.pending:x}"

    def asked(self, source: Source, fixed: Mapping[str, Any]) -> list[Trial]:
        """The suggestions since, in the context `fixed`. They may be another's, but serve as well."""
        fresh = source.study.trials[self.size :]
        return [each for each in fresh if source.reason(each) != "your own" and each.is_within(fixed)]

    def added(self, study: Study, params: Mapping[str, Any]) -> Trial | None:
        """A trial that has been added since, at this setting."""
        return next(iter(_at(study, params, study.trials[self.size :])), None)

    def told(self, study: Study, message: Message) -> Trial | None:
        """A trial that holds what `message` says: the one that it names, or one that has ended since."""
        trials = study.trials
        if message.id is not None:
            candidates = [trial for trial in trials if trial.id == message.id]
        elif message.params is not None:
            fresh = [
                each
                for each in trials
                if each.id >= self.size or self.pending >> (self.size - 1 - each.id) & 1
            ]
            candidates = _at(study, message.params, fresh)
        else:
            return None
        return next((trial for trial in candidates if _holds(trial, message)), None)

    def edited(
        self, study: Study, number: int, params: Mapping[str, Any], result: Any, block: Any
    ) -> Trial | None:
        """The trial `number`, or a newer one in its place, if it has these settings, result and block."""
        trials = study.trials
        for trial in (*trials[number:][:1], *(trials[self.size :] if params else ())):
            has_result = not result or _holds(trial, Message.model_validate({"id": number, "result": result}))
            has_result &= block is None or str(block) == str(trial.block)
            if trial.state != "cancelled" and params.items() <= trial.params.items() and has_result:
                return trial
        return None


def _at(study: Study, params: Mapping[str, Any], trials: Sequence[Trial]) -> list[Trial]:
    setting = study.space.check(params)
    return [trial for trial in trials if same_setting(study.space, trial.params, setting)]


def _holds(trial: Trial, message: Message) -> bool:
    if not isinstance(message.result, dict):
        return (trial.state, trial.error) in (("failed", message.failed), ("cancelled", message.cancelled))
    readings = {
        name: reading_in(each, Binary()) if isinstance(each, str) else each
        for name, each in message.result.items()
    }
    told, recorded = (json.loads(json_text(each)) for each in (readings, trial.readings))
    # An experiment of one's own that lacks its objective is recorded as failed.
    return (trial.state == "done" or message.id is None) and told.items() <= recorded.items()
