"""The parts of the page, drawn as HTML when the script asks for them."""

import base64
import json
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from nextbest import Space, Study, Trial
from nextbest.front.briefing import Briefing, chances, forecasts, leaders, ranked_within
from nextbest.front.media import Media, Render, presentable
from nextbest.history.costs import charges
from nextbest.plot import figures
from nextbest.sheets.writing import table_bytes
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput, NextbestError, NoFeasiblePoint
from nextbest.support.formatting import format_value
from nextbest.web import charts
from nextbest.web.desk import Desk, Source
from nextbest.web.guard import SHELL
from nextbest.web.replies import reply
from nextbest.web.views import (
    RANKED_SHOWN,
    TEMPLATES,
    Row,
    View,
    cards_of,
    listing,
    outcomes_of,
    page_words,
    results_of,
    side_by_side,
    story,
)

logger = logging.getLogger(__name__)

# Enough for the open question, a few undos, and a favourite that keeps coming back.
RENDERINGS_KEPT = 16
# A `render` that failed is tried again after this long, even if the study has not changed.
RETRY_SECONDS = 3


class Probe(BaseModel):
    """The key of a `trial`, or else the `params` last shown and what has been `typed` over them.

    One parameter may have been `moved`: by a menu, or to a slider's `position`.
    """

    trial: str = ""
    params: dict[str, Any] = {}
    typed: dict[str, Any] = {}
    moved: str = ""
    position: float | None = Field(default=None, ge=0, le=1)

    def setting(
        self, space: Space, start: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> tuple[dict[str, Any], str]:
        """The setting meant, from `start`; and what is wrong with a typed value, which is then left out.

        Typing changes nothing else, since a number or a recipe may be half typed. After a move, the other
        parameters are adjusted to meet the space's constraints.
        """
        if start and not (self.params or self.typed or self.moved):
            return dict(start), ""
        params = {name: _alone(space, name).decode(np.array([0.5]))[name] for name in space.names}
        problem = ""
        for name, value in [*start.items(), *self.params.items(), *self.typed.items()]:
            try:
                if name in params:
                    params[name] = space.parameters[name].admit(value, shown(name))
            except InvalidInput as error:
                problem = str(error)
        if self.moved not in params:
            return space.check(params | dict(fixed)), problem
        if self.position is not None:
            params |= _alone(space, self.moved).decode(np.array([self.position]))
        moved, params = {self.moved: params[self.moved]}, space.check(params | dict(fixed))
        # A slider stops where the constraints allow no more, but a menu must show what was chosen.
        for held in [moved | dict(fixed), *([] if self.position is None else [fixed])]:
            with suppress(NoFeasiblePoint):
                region = space.region(held)
                (point,), feasible = region.repair(space.encode([params]))
                if feasible[0]:
                    point = np.where(abs(point) < 1e-12, 0, point)  # A mixture leaves 5e-17 for 0.
                    return region.decode(point), ""
        return params, ""


def positions_of(space: Space, params: Mapping[str, Any]) -> dict[str, float]:
    """Where each number of a setting lies on its slider, from 0 to 1."""
    return dict(zip(space.names, np.nan_to_num(space.encode([params])[0]).clip(0, 1).tolist(), strict=True))


def _alone(space: Space, name: str) -> Space:
    return Space({name: replace(space.parameters[name], when=None)})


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


class Request(BaseModel):
    """What the browser shows: a `revision`, its `cards` by key, and its views of the table and the model."""

    revision: str | None = None
    cards: list[str] = []
    table: View = View()
    probe: Probe = Probe()


Shown = Annotated[Request, Body(default_factory=Request)]


class Page:
    """Draws the study on a `desk`. What needs a model of the results is drawn apart from the whole."""

    def __init__(self, desk: Desk, title: str, render: Render | None) -> None:
        self.desk, self._title, self._render = desk, title, render
        self._rendering = threading.Lock()
        self._cached_render = lru_cache(RENDERINGS_KEPT)(self._run_render)
        self._retries, self._retry_at = 0, math.inf

    def whole(self, shown: Request) -> Drawing:
        """All that is quick to draw, unless the browser has it."""
        if shown.revision == self._revision():
            return Drawing(shown.revision, None)
        # Asking a question changes the study, so it comes before the revision is read.
        if self.desk.study.goal.preference:
            self._attempt(self.desk.question)
        return self._draw("study.html", lambda source: self._overview(source, shown))

    def advice(self) -> Drawing:
        """The briefing, and what `render` makes of its setting."""

        def values(source: Source) -> dict[str, Any]:
            advice = self._attempt(
                lambda: Briefing.of(source.study, self.desk.fixed, source.naming, source.worthwhile)
            )
            return {"advice": advice, "drawn": advice.value and self._rendered(advice.value.params)}

        return self._draw("advice.html", values)

    def forecast(self, key: str) -> Drawing:
        """What to expect of a card's trial."""

        def values(source: Source) -> dict[str, Any]:
            trial = source.find(key)
            return {
                "expected": self._attempt(
                    lambda: trial and forecasts(source.study, [trial.params], self.desk.fixed)
                )
            }

        return self._draw("forecast.html", values)

    def probe(self, probe: Probe) -> Drawing:
        """Fields for a setting, and what the model expects there."""

        def values(source: Source) -> dict[str, Any]:
            study, fixed = source.study, self.desk.fixed
            best = [] if probe.params or probe.trial else leaders(study, fixed)
            trial = source.find(probe.trial) or next(iter(best), None)
            start = trial.params if trial else {}
            setting = self._attempt(lambda: probe.setting(study.space, start, fixed))
            params, problem = setting.value or (
                Probe().setting(study.space, start, fixed)[0],
                setting.problem,
            )
            return {
                "trial": trial,
                "params": params,
                "positions": positions_of(study.space, params),
                "answer": Attempt(problem=problem)
                if problem
                else self._attempt(lambda: self._answer(study, params)),
                "drawn": self._rendered(params),
            }

        return self._draw("probe.html", values)

    def trade_offs(self) -> Drawing:
        """The results in the first two objectives, as points to pick."""
        return self._draw("trade-offs.html", lambda source: charts.trade_offs(source.study, self.desk.fixed))

    def gallery(self) -> Drawing:
        """A place for each plot that applies."""
        return self._draw(
            "gallery.html", lambda source: {"plots": figures(source.study, self.desk.fixed, source.naming)}
        )

    def plot(self, key: str) -> Drawing:
        """One of `figures`, or nothing if it no longer applies."""

        def values(source: Source) -> dict[str, Any]:
            if (plot := figures(source.study, self.desk.fixed, source.naming).get(key)) is None:
                return {"drawn": Attempt()}
            return {"drawn": self._attempt(lambda: Media(plot.svg(), "image/svg+xml")), "label": plot.title}

        return self._draw("exhibit.html", values)

    def batch(self, cards: Sequence[str], suffix: str) -> dict[str, str]:
        """The `name` and the `address` of a table that has a row for each card, and room for its results."""
        source = self.desk.source
        names, outcomes = source.study.space.names, outcomes_of(source.study).measured
        rows: list[list[object]] = [[source.naming.noun.capitalize(), *names, *outcomes]]
        for trial in filter(None, map(source.find, cards)):
            rows.append([source.naming.number(trial), *map(trial.params.get, names)])
        content = base64.b64encode(
            table_bytes(suffix, rows, source.sheet.table if source.sheet else None)
        ).decode()
        return {
            "name": f"{self._title}-batch{suffix}",
            "address": f"data:application/octet-stream;base64,{content}",
        }

    def _draw(self, template: str, values: Callable[[Source], dict[str, Any]]) -> Drawing:
        # The revision is read first: if the study changes meanwhile, the browser then asks again.
        revision, source = self._revision(), self.desk.source
        common = {
            "source": source,
            "noun": source.naming.noun.capitalize(),
            "number": source.naming.number,
            "goal": source.study.goal,
            "space": source.study.space,
            "fixed": self.desk.fixed,
        }
        return Drawing(revision, TEMPLATES.get_template(template).render(common | values(source)))

    def _revision(self, *, settled: bool = False) -> str:
        if time.monotonic() >= self._retry_at:
            self._retries, self._retry_at = self._retries + 1, math.inf
        return f"{self.desk.revision(settled=settled)}-{self._retries}"

    def _overview(self, source: Source, shown: Request) -> dict[str, Any]:
        study, fixed = source.study, self.desk.fixed
        goal, trials, outcomes = study.goal, study.trials, outcomes_of(study)
        has_experiments = not goal.subjective
        # The tag is read before the answers that it guards.
        tag, answers = self.desk.tag(), study.comparisons
        return {
            "title": self._title,
            "settled": self._revision(settled=True),
            "names": list(study.space.names),
            "outcomes": outcomes,
            "trials": study.trials,
            "states": Counter(map(outcomes.standing, trials)),
            "cards": cards_of(source, trials, outcomes, shown.cards) if has_experiments else None,
            "has_results": any(trial.state == "done" for trial in trials),
            "leaders": (best := leaders(study, fixed) if goal.objectives else []),
            "live": goal.objectives
            and (goal.steps or goal.cost or study.space.full_fidelity)
            and _live(study, fixed, best),
            "view": shown.table,
            "table": listing(source, trials, outcomes, shown.table) if has_experiments else None,
            "tag": tag,
            "answers": answers,
            "skipped": study.skipped,
            "question": goal.preference and self._attempt(lambda: self._question(source)),
            "ranking": goal.preference
            and self._attempt(lambda: chances(study, ranked_within(study, fixed)[:RANKED_SHOWN])),
        }

    def _answer(self, study: Study, params: Mapping[str, Any]) -> dict[str, Any]:
        """The forecasts at a setting, and its chances of meeting the limits and of beating the favourite."""
        goal, trials, fixed = study.goal, study.trials, self.desk.fixed
        favourites = leaders(study, fixed) if goal.subjective else []
        has_risks = goal.constraints or any(trial.state == "failed" for trial in trials)
        return {
            "forecasts": {name: each[0] for name, each in forecasts(study, [params], fixed).items()},
            "feasible": study.chance_feasible(params, fixed) if has_risks else None,
            "preferred": study.probability(params, over=favourites[0]) if favourites else None,
        }

    def _question(self, source: Source) -> tuple[list[Option], str]:
        trials, tag = self.desk.question()
        outcomes = side_by_side([results_of(trial, source) for trial in trials])
        settings = side_by_side([trial.params for trial in trials])
        rendered = [self._rendered(trial.params) for trial in trials]
        return list(map(Option, trials, rendered, outcomes, settings)), tag

    def _attempt(self, compute: Callable[[], Any]) -> Attempt:
        try:
            return Attempt(compute())
        except NextbestError as error:
            return Attempt(problem=page_words(error, self.desk.last_source))
        except Exception as error:  # a user's function or model must not take the forms down with it
            _log_once(repr(error))
            return Attempt(problem=f"This failed with {type(error).__name__}: {error}")

    def _rendered(self, params: Mapping[str, Any]) -> Attempt:
        with self._rendering:
            rendered = self._attempt(lambda: self._cached_render(json.dumps(params)))
        if rendered.problem:
            self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECONDS)
        return rendered

    def _run_render(self, setting: str) -> str | Media | None:
        return presentable(self._render(json.loads(setting))) if self._render else None


def _live(study: Study, fixed: Mapping[str, Any], best: Sequence[Trial]) -> dict[str, Any]:
    """What is under way in this context, and what it has cost."""
    trials = [trial for trial in study.trials if trial.is_within(fixed)]
    return {
        "running": [each for each in trials if each.state == "pending" and (each.curve or each.last_heard)],
        "spent": f"{charts.cost_name(study.goal)}: {format_value(math.fsum(charges(trials)))}",
        "curves": charts.curves(study, trials, best),
        "progress": charts.progress(study, trials),
    }


def page_routes(page: Page) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def shell() -> Response:
        return HTMLResponse(SHELL)

    @router.post("/page/study")
    def study(shown: Shown) -> Response:
        return reply(page.whole(shown)._asdict())

    @router.post("/page/trial")
    def trial(text: Annotated[str, Body()] = "", key: Annotated[str | None, Body()] = None) -> Response:
        """The trial that has this `key`, or else the number in `text`."""
        source = page.desk.source
        numbered = (each for each in source.study.trials if str(source.naming.number(each)) == text)
        if found := source.find(key or next(map(source.key, numbered), "")):
            number = str(source.naming.number(found))
            return reply({"trial": source.record(found), "number": number, "holds": story(found, source)})
        if key:
            raise HTTPException(422, f"That {source.naming.noun} is no longer there.")
        raise HTTPException(422, f"There is no {source.naming.noun} {text}. Its number is in the table.")

    @router.post("/page/batch/{kind}")
    def batch(kind: Literal["csv", "xlsx"], shown: Shown) -> Response:
        return reply(page.batch(shown.cards, f".{kind}"))

    @router.post("/page/forecast/{key}")
    def forecast(key: str) -> Response:
        return reply(page.forecast(key)._asdict())

    @router.post("/page/probe")
    def probe(shown: Shown) -> Response:
        return reply(page.probe(shown.probe)._asdict())

    @router.post("/page/plots/{key}")
    def plot(key: str) -> Response:
        return reply(page.plot(key)._asdict())

    parts = {"advice": page.advice, "gallery": page.gallery, "trade-offs": page.trade_offs}

    @router.post("/page/{part}")
    def part(part: Literal["advice", "gallery", "trade-offs"]) -> Response:
        return reply(parts[part]()._asdict())

    return router


@lru_cache
def _log_once(error: str) -> None:
    logger.warning("Part of the page failed: %s", error, exc_info=True)
