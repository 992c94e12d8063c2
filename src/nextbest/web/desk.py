"""What a server keeps beside its study, so that many requests change it as one careful person would."""

import secrets
import threading
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fastapi import HTTPException

from nextbest import Study, Trial
from nextbest.front.briefing import open_question
from nextbest.front.records import json_text
from nextbest.support.errors import ATTEMPTS, InvalidInput
from nextbest.web.receipts import Once
from nextbest.web.sources import Source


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
            options = open_question(self.study, self.fixed or None, self.shared)
            return options, self._tag(options)

    def require_question(self, tag: str | None) -> None:
        """Refuse a request that was meant for an earlier question, or for other answers."""
        if tag not in (None, self.tag()):
            raise HTTPException(
                409, "That question is no longer open. What it got before stands, and this changed nothing."
            )

    def revision(self, *, settled: bool = False) -> str:
        """A text that changes whenever the study or the context does, whoever changed it.

        If `settled`, pending trials and the open question do not count, as they do not for advice.
        """
        with self._lock:
            study = self.study
            trials = [trial for trial in study.trials if not (settled and trial.state == "pending")]
            # A change makes a new Trial, which may be equal to the old one, as after a step.
            versions = list(map(id, trials)), trials
            state = study, study.space, versions, settled or self.tag(), study.comparisons, self.fixed
            if state != self._revisions.get(settled, (None,))[0]:
                self._revisions[settled] = state, secrets.token_hex(8)
            return self._revisions[settled][1]

    def tag(self) -> str:
        """Names the open question. It is made from the study alone, so that it holds across a restart."""
        return self._tag(self.last_source.study.question)

    def _tag(self, options: list[Trial] | None) -> str:
        study = self.last_source.study
        shown = json_text([[trial.id, trial.outcomes] for trial in options or ()])
        return f"{len(study.comparisons)}-{len(study.skipped)}-{zlib.crc32(shown.encode()):x}"
