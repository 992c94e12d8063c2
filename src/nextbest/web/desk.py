"""The study that a server has open, and the lock under which requests change it one at a time."""

import re
import secrets
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from nextbest import Study, Trial
from nextbest.advice.decision import Worthwhile
from nextbest.advice.naming import BY_ID
from nextbest.front.briefing import open_question
from nextbest.front.messages import Replaced
from nextbest.history.trials import Block, in_place_of, json_text, plain_data, record
from nextbest.sheets import Sheet
from nextbest.support.errors import ATTEMPTS, InvalidInput, retried


class Once(NamedTuple):
    """An idempotency `key`, and a digest of the `request` that it came with."""

    key: str
    request: str


class Source:
    """A `study` that keeps its own data, with the `naming` of its trials."""

    sheet: Sheet | None = None

    def __init__(self, study: Study, worthwhile: Worthwhile = None) -> None:
        self.study, self.naming, self.worthwhile = study, BY_ID, worthwhile

    def latest(self) -> "Source":
        """This source, or a new one if its data have changed behind the study's back."""
        return self

    @retried
    def change(self, action: Callable[[], Any], once: Once | None) -> Any:
        """What `action()` returns, once all that it did to the study is stored."""
        if once is None:
            return action()
        return self.study.once(once.key, lambda: plain_data(action()), once.request)

    def key(self, trial: Trial) -> str:
        """What tells a trial from the others, in this source and in later ones."""
        return str(trial.id)

    def find(self, key: str) -> Trial | None:
        """The trial that has this `key`, or the one that has taken its place, if there still is one."""
        trials = self.study.trials
        is_known = re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(trials)
        return in_place_of(trials[int(key)], trials) if is_known else None

    def located(self, number: int, seen: Replaced | None) -> Trial:
        """The trial that a request means, which gave this id and had `seen` it so."""
        return in_place_of(self.study.versions(number)[-1], self.study.trials)

    def record(self, trial: Trial) -> dict[str, Any]:
        """A trial as the API gives it."""
        return record(trial)

    def versions(self, trial: Trial) -> Sequence[Trial]:
        """What the trial has held, oldest first. That includes what it held at an earlier setting."""
        replaced = next((each for each in self.study.trials if each.replaced_by == trial.id), None)
        return [*(self.versions(replaced)[:-1] if replaced else ()), *self.study.versions(trial)]

    def block(self, trial: Trial) -> Block | None:
        """The block that the trial is in."""
        return trial.block

    def move(self, trial: Trial, params: Mapping[str, Any]) -> Trial:
        """Correct a trial's settings. A stored trial's never change, so a new one takes its place."""
        return self.study.replace(trial, params)


class Desk:
    """The `source` of a study, and its present context `fixed`."""

    def __init__(self, source: Source, fixed: Mapping[str, Any], shared: tuple[str, ...]) -> None:
        self.last_source, self.shared = source, shared
        self.fixed = source.study.space.check(fixed, partial=True)
        self._lock = threading.RLock()
        self._revisions: dict[bool, tuple[object, str]] = {}

    @property
    def source(self) -> Source:
        """The source as it is now. Its trials have their ids and names only within it."""
        with self._lock:
            self.last_source = self.last_source.latest()
            return self.last_source

    @property
    def study(self) -> Study:
        return self.source.study

    def change(self, action: Callable[[Source], Any], once: Once | None = None) -> Any:
        """What `action` returns, once it is stored. If a sheet is saved meanwhile, it starts again.

        A request that is made `once` gets its first answer whenever it comes again, and changes nothing.
        """
        with self._lock:
            for _ in range(ATTEMPTS - 1):
                source = self.source
                try:
                    return source.change(partial(action, source), once)
                except InvalidInput:
                    if self.source is source:
                        raise
            return self.last_source.change(partial(action, self.last_source), once)

    def context(self, fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The present context, overridden by one request's."""
        return {**self.fixed, **fixed}

    def question(self) -> tuple[list[Trial], str]:
        """The options of the open question, which is asked now if there is none, and its tag."""
        with self._lock:
            study = self.study
            options = open_question(study, self.fixed or None, self.shared)
            return options, question_tag(study, options)

    def revision(self, *, settled: bool = False) -> str:
        """A text that changes whenever the study or the context does, whoever changed it.

        If `settled`, pending trials and the open question do not count, as they do not for advice.
        """
        with self._lock:
            study = self.study
            trials = [trial for trial in study.trials if not (settled and trial.state == "pending")]
            # A change makes a new Trial, which may be equal to the old one, as after a step.
            versions = list(map(id, trials)), trials
            tag = None if settled else question_tag(study, study.question)
            state = study, study.space, versions, tag, study.comparisons, self.fixed
            if state != self._revisions.get(settled, (None,))[0]:
                self._revisions[settled] = state, secrets.token_hex(8)
            return self._revisions[settled][1]


def question_tag(study: Study, options: Sequence[Trial] | None) -> str:
    """Names the question that has these `options`. It comes from the study, so it outlasts a restart."""
    shown = json_text([[trial.id, trial.outcomes] for trial in options or ()])
    return f"{len(study.comparisons)}-{len(study.skipped)}-{zlib.crc32(shown.encode()):x}"
