"""The parts of the page, drawn as HTML when the script asks for them."""

import json
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Body, Response
from fastapi.responses import HTMLResponse

from nextbest import Trial
from nextbest.errors import InvalidInput, NextbestError
from nextbest.front.briefing import Briefing, chances, forecasts, leaders, ranked_within
from nextbest.front.messages import record
from nextbest.plot import figures
from nextbest.web.desk import Desk
from nextbest.web.media import Media, Render, presentable
from nextbest.web.replies import reply
from nextbest.web.retries import Mark
from nextbest.web.shell import SHELL
from nextbest.web.views import (
    RANKED_SHOWN,
    TEMPLATES,
    Row,
    cards_of,
    holding,
    outcomes_of,
    page_words,
    side_by_side,
)

logger = logging.getLogger(__name__)

# Enough for the open question, a few undos, and a favourite that keeps coming back.
RENDERINGS_KEPT = 16
# A `render` that failed is tried again after this long, even if the study has not changed.
RETRY_SECONDS = 3


class Attempt(NamedTuple):
    """A value, or the message that is shown in its place."""

    value: Any = None
    problem: str = ""


class Option(NamedTuple):
    """One side of a question."""

    trial: Trial
    rendered: Attempt
    outcomes: list[Row]
    settings: list[Row]


class Drawing(NamedTuple):
    """Part of the page at a `revision` of the study. It has no `html` if the browser shows it already."""

    revision: str
    html: str | None


class Page:
    """Draws the study on a `desk`."""

    def __init__(self, desk: Desk, title: str, render: Render | None) -> None:
        self.desk, self.study, self._title, self._render = desk, desk.study, title, render
        self._rendering = threading.Lock()
        self._cached_render = lru_cache(RENDERINGS_KEPT)(self._run_render)
        self._retries, self._retry_at = 0, math.inf

    def whole(self, seen: str | None, cards: Sequence[int]) -> Drawing:
        """All that is quick to draw, with the `cards` that the browser has, unless it has `seen` all that."""
        if seen == self._revision():
            return Drawing(seen, None)
        # Asking a question changes the study, so it comes before the revision is read.
        if self.study.goal.preference:
            _attempt(self.desk.question)
        return self._draw("study.html", lambda: self._overview(cards))

    def advice(self) -> Drawing:
        """The recommendation, what `render` makes of it, and how far to trust it."""

        def values() -> dict[str, Any]:
            advice = _attempt(lambda: Briefing.of(self.study, self.desk.fixed).record())
            return {"advice": advice, "drawn": advice.value and self._rendered(advice.value["params"])}

        return self._draw("advice.html", values)

    def plot(self, key: str) -> Drawing:
        """One of `figures`, or nothing if it no longer applies."""

        def values() -> dict[str, Any]:
            if (plot := figures(self.study, self.desk.fixed).get(key)) is None:
                return {"drawn": Attempt()}
            return {"drawn": _attempt(lambda: Media(plot.svg(), "image/svg+xml")), "label": plot.title}

        return self._draw("exhibit.html", values)

    def _draw(self, template: str, values: Callable[[], dict[str, Any]]) -> Drawing:
        # The revision is read first: if the study changes meanwhile, the browser then asks again.
        return Drawing(self._revision(), TEMPLATES.get_template(template).render(values()))

    def _revision(self) -> str:
        if time.monotonic() >= self._retry_at:
            self._retries, self._retry_at = self._retries + 1, math.inf
        return f"{self.desk.revision()}-{self._retries}"

    def _overview(self, shown: Sequence[int]) -> dict[str, Any]:
        study, fixed = self.study, self.desk.fixed
        goal, trials, outcomes = study.goal, study.trials, outcomes_of(study)
        cards = [] if goal.subjective else cards_of(trials, outcomes, shown)
        return {
            "title": self._title,
            "goal": goal,
            "parameters": study.space.parameters,
            "names": list(study.space.names),
            "fixed": fixed,
            "outcomes": outcomes,
            "mark": Mark.of(trials),
            "trials": trials,
            "states": Counter(trial.state for trial in trials),
            "cards": cards,
            "expected": _attempt(lambda: cards and forecasts(study, [trial.params for trial in cards])),
            "leaders": goal.objectives and leaders(study, fixed),
            "answers": len(study.comparisons),
            "skipped": study.skipped,
            "question": goal.preference and _attempt(self._question),
            "ranking": goal.preference and _attempt(self._ranking),
            "plots": figures(study, fixed),
        }

    def _ranking(self) -> list[tuple[Trial, str]]:
        return chances(self.study, ranked_within(self.study, self.desk.fixed)[:RANKED_SHOWN])

    def _question(self) -> tuple[list[Option], str]:
        trials, tag = self.desk.question()
        outcomes = side_by_side([trial.readings for trial in trials])
        settings = side_by_side([trial.params for trial in trials])
        rendered = [self._rendered(trial.params) for trial in trials]
        return list(map(Option, trials, rendered, outcomes, settings)), tag

    def _rendered(self, params: Mapping[str, Any]) -> Attempt:
        with self._rendering:
            rendered = _attempt(lambda: self._cached_render(json.dumps(params)))
        if rendered.problem:
            self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECONDS)
        return rendered

    def _run_render(self, setting: str) -> str | Media | None:
        return presentable(self._render(json.loads(setting))) if self._render else None


def page_routes(page: Page) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def shell() -> Response:
        return HTMLResponse(SHELL)

    @router.post("/page/study")
    def study(
        revision: Annotated[str | None, Body()] = None, cards: Annotated[tuple[int, ...], Body()] = ()
    ) -> Response:
        return reply(page.whole(revision, cards)._asdict())

    @router.post("/page/trial")
    def trial(text: Annotated[str, Body(embed=True)]) -> Response:
        for found in page.study.trials:
            if str(found.id) == text:
                return reply({"trial": record(found), "holds": holding(found)})
        raise InvalidInput(f"There is no trial {text}. Its number is in the first column of the table.")

    @router.post("/page/plots/{key}")
    def plot(key: str) -> Response:
        return reply(page.plot(key)._asdict())

    @router.post("/page/advice")
    def advice() -> Response:
        return reply(page.advice()._asdict())

    return router


def _attempt(compute: Callable[[], Any]) -> Attempt:
    try:
        return Attempt(compute())
    except NextbestError as error:
        return Attempt(problem=page_words(error))
    except Exception as error:  # a user's function or model must not take the forms down with it
        _log_once(repr(error))
        return Attempt(problem=f"This failed with {type(error).__name__}: {error}")


@lru_cache
def _log_once(error: str) -> None:
    logger.warning("Part of the page failed: %s", error, exc_info=True)
