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
from nextbest.plot.slices import unconditional
from nextbest.sheets.writing import table_bytes
from nextbest.support.errors import InvalidInput, NextbestError, NoFeasiblePoint
from nextbest.support.formatting import format_value
from nextbest.support.scalars import shown
from nextbest.web import charts
from nextbest.web.desk import Desk, question_tag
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
        complete, point = unconditional(space), np.full(space.dimension, 0.5)
        params, problem = complete.decode(point), ""
        for name, value in [*start.items(), *self.params.items(), *self.typed.items()]:
            try:
                if name in params:
                    params[name] = space.parameters[name].admit(value, shown(name))
            except InvalidInput as error:
                problem = str(error)
        if self.moved not in params:
            return space.check(params | dict(fixed)), problem
        if self.position is not None:
            point[space.names.index(self.moved)] = self.position
            params[self.moved] = complete.decode(point)[self.moved]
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


class Request(BaseModel):
    """What the browser shows: a `revision`, its `cards` by key, and its views of the table and the model."""

    revision: str | None = None
    cards: list[str] = []
    table: View = View()
    probe: Probe = Probe()


Shown = Annotated[Request, Body(default_factory=Request)]


class Renderer:
    """Calls the user's `render`, one call at a time, and keeps its latest renderings."""

    def __init__(self, render: Render | None) -> None:
        self.render, self._lock = render, threading.Lock()
        self._cached = lru_cache(RENDERINGS_KEPT)(self._rendering)
        self._retries, self._retry_at = 0, math.inf

    def __call__(self, params: Mapping[str, Any]) -> str | Media | None:
        with self._lock:
            try:
                return self._cached(json.dumps(params))
            except Exception:
                self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECONDS)
                raise

    def retries(self) -> int:
        """A number that rises whenever it is time to try a failed rendering again."""
        if time.monotonic() >= self._retry_at:
            self._retries, self._retry_at = self._retries + 1, math.inf
        return self._retries

    def _rendering(self, setting: str) -> str | Media | None:
        return presentable(self.render(json.loads(setting))) if self.render else None


class Page:
    """The parts of the page as HTML, for the study on a `desk` as it is when one request comes.

    What needs a model of the results is a part of its own, which is asked for once it is in view.
    """

    def __init__(self, desk: Desk, renderer: Renderer) -> None:
        self.desk, self.renderer, self.source = desk, renderer, desk.source
        self.study, self.fixed, self.naming = self.source.study, desk.fixed, self.source.naming

    def overview(self, title: str, settled: str, shown: Request) -> str:
        """All that is quick to draw. The other parts are drawn again when the revision `settled` changes."""
        study, source, fixed = self.study, self.source, self.fixed
        goal, trials, outcomes = study.goal, study.trials, outcomes_of(study)
        has_experiments = not goal.subjective
        has_costs = goal.objectives and (goal.steps or goal.cost or study.space.full_fidelity)
        best = leaders(study, fixed) if goal.objectives else []
        # The tag is read before the answers that it guards.
        tag, answers = question_tag(study, study.question), study.comparisons
        return self._html(
            "study.html",
            title=title,
            settled=settled,
            names=list(study.space.names),
            outcomes=outcomes,
            states=Counter(map(outcomes.standing, trials)),
            cards=cards_of(source, trials, outcomes, shown.cards) if has_experiments else None,
            has_results=any(trial.state == "done" for trial in trials),
            leaders=best,
            live=has_costs and _live(study, fixed, best),
            view=shown.table,
            table=listing(source, trials, outcomes, shown.table) if has_experiments else None,
            tag=tag,
            answers=answers,
            renders=self.renderer.render is not None,
            trials=study.trials,
            skipped=study.skipped,
            question=goal.preference and self.attempt(self._question),
            ranking=goal.preference and self.attempt(self._ranking),
        )

    def advice(self) -> str:
        """The briefing, and what `render` makes of its setting."""
        advice = self.attempt(Briefing.of, self.study, self.fixed, self.naming, self.source.worthwhile)
        drawn = advice.value and self.attempt(self.renderer, advice.value.params)
        return self._html("advice.html", advice=advice, drawn=drawn)

    def forecast(self, key: str) -> str:
        """What to expect of a card's trial."""
        trial = self.source.find(key)
        expected = self.attempt(forecasts, self.study, [trial.params], self.fixed) if trial else Attempt()
        return self._html("forecast.html", expected=expected)

    def rendering(self, key: str) -> str:
        """What `render` makes of an option."""
        trial = self.source.find(key)
        drawn = self.attempt(self.renderer, trial.params) if trial else Attempt()
        return self._html("exhibit.html", drawn=drawn, label=f"Option {key}")

    def probe(self, probe: Probe) -> str:
        """Fields for a setting, and what the model expects there."""
        space, fixed = self.study.space, self.fixed
        best = [] if probe.params or probe.trial else leaders(self.study, fixed)
        trial = self.source.find(probe.trial) or next(iter(best), None)
        start = trial.params if trial else {}
        setting = self.attempt(probe.setting, space, start, fixed)
        params, problem = setting.value or (Probe().setting(space, start, fixed)[0], setting.problem)
        return self._html(
            "probe.html",
            trial=trial,
            params=params,
            positions=positions_of(space, params),
            answer=Attempt(problem=problem) if problem else self.attempt(self._answer, params),
            drawn=self.attempt(self.renderer, params),
        )

    def trade_offs(self) -> str:
        """The results in the first two objectives, as points to pick."""
        return self._html("trade-offs.html", **charts.trade_offs(self.study, self.fixed))

    def gallery(self) -> str:
        """A place for each plot that applies."""
        return self._html("gallery.html", plots=figures(self.study, self.fixed, self.naming))

    def plot(self, key: str) -> str:
        """One of `figures`, or nothing if it no longer applies."""
        if (plot := figures(self.study, self.fixed, self.naming, self.source.worthwhile).get(key)) is None:
            return ""
        drawn = self.attempt(lambda: Media(plot.svg(), "image/svg+xml"))
        return self._html("exhibit.html", drawn=drawn, label=plot.title)

    def attempt(self, function: Callable[..., Any], *arguments: object) -> Attempt:
        """What the function returns, or why it failed."""
        try:
            return Attempt(function(*arguments))
        except NextbestError as error:
            return Attempt(problem=page_words(error, self.source))
        except Exception as error:  # a user's function or model must not take the forms down with it
            _log_once(repr(error))
            return Attempt(problem=f"This failed with {type(error).__name__}: {error}")

    def _html(self, template: str, **values: Any) -> str:
        return TEMPLATES.get_template(template).render(
            source=self.source,
            noun=self.naming.noun.capitalize(),
            number=self.naming.number,
            goal=self.study.goal,
            space=self.study.space,
            fixed=self.fixed,
            **values,
        )

    def _answer(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The forecasts at a setting, and its chances of meeting the limits and of beating the favourite."""
        study, fixed = self.study, self.fixed
        favourites = leaders(study, fixed) if study.goal.subjective else []
        has_risks = study.goal.constraints or any(trial.state == "failed" for trial in study.trials)
        return {
            "forecasts": {name: each[0] for name, each in forecasts(study, [params], fixed).items()},
            "feasible": study.chance_feasible(params, fixed) if has_risks else None,
            "preferred": study.probability(params, over=favourites[0]) if favourites else None,
        }

    def _question(self) -> tuple[list[Option], str]:
        trials, tag = self.desk.question()
        outcomes = side_by_side([results_of(trial, self.source) for trial in trials])
        settings = side_by_side([trial.params for trial in trials])
        rendered = [self.attempt(self.renderer, trial.params) for trial in trials]
        return list(map(Option, trials, rendered, outcomes, settings)), tag

    def _ranking(self) -> list[tuple[Trial, str]]:
        return chances(self.study, ranked_within(self.study, self.fixed)[:RANKED_SHOWN])


def _live(study: Study, fixed: Mapping[str, Any], best: Sequence[Trial]) -> dict[str, Any]:
    """What is under way in this context, and what it has cost."""
    trials = [trial for trial in study.trials if trial.is_within(fixed)]
    return {
        "running": [each for each in trials if each.state == "pending" and (each.curve or each.last_heard)],
        "spent": f"{charts.cost_name(study.goal)}: {format_value(math.fsum(charges(trials)))}",
        "curves": charts.curves(study, trials, best),
        "progress": charts.progress(study, trials),
    }


def page_routes(desk: Desk, title: str, renderer: Renderer) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def revision(*, settled: bool = False) -> str:
        return f"{desk.revision(settled=settled)}-{renderer.retries()}"

    def drawn(part: Callable[..., str], *arguments: object) -> Response:
        # The revision is read first: if the study changes meanwhile, the browser then asks again.
        return reply({"revision": revision(), "html": part(Page(desk, renderer), *arguments)})

    @router.get("/")
    def shell() -> Response:
        return HTMLResponse(SHELL)

    @router.post("/page/study")
    def study(shown: Shown) -> Response:
        if shown.revision == revision():
            return reply({"revision": shown.revision, "html": None})
        # Asking a question changes the study, so it comes before the revision is read.
        if desk.study.goal.preference:
            Page(desk, renderer).attempt(desk.question)
        return drawn(lambda page: page.overview(title, revision(settled=True), shown))

    @router.post("/page/advice")
    def advice() -> Response:
        return drawn(Page.advice)

    @router.post("/page/forecast/{key}")
    def forecast(key: str) -> Response:
        return drawn(Page.forecast, key)

    @router.post("/page/renderings/{key}")
    def rendering(key: str) -> Response:
        return drawn(Page.rendering, key)

    @router.post("/page/probe")
    def probe(shown: Shown) -> Response:
        return drawn(Page.probe, shown.probe)

    @router.post("/page/trade-offs")
    def trade_offs() -> Response:
        return drawn(Page.trade_offs)

    @router.post("/page/gallery")
    def gallery() -> Response:
        return drawn(Page.gallery)

    @router.post("/page/plots/{key}")
    def plot(key: str) -> Response:
        return drawn(Page.plot, key)

    @router.post("/page/trial")
    def trial(text: Annotated[str, Body()] = "", key: Annotated[str | None, Body()] = None) -> Response:
        """The trial that has this `key`, or else the number in `text`."""
        source = desk.source
        numbered = (each for each in source.study.trials if str(source.naming.number(each)) == text)
        if found := source.find(key or next(map(source.key, numbered), "")):
            number = str(source.naming.number(found))
            return reply({"trial": source.record(found), "number": number, "holds": story(found, source)})
        if key:
            raise HTTPException(422, f"That {source.naming.noun} is no longer there.")
        raise HTTPException(422, f"There is no {source.naming.noun} {text}. Its number is in the table.")

    @router.post("/page/batch/{kind}")
    def batch(kind: Literal["csv", "xlsx"], shown: Shown) -> Response:
        """A table to download, with a row for each card and room for its results."""
        source = desk.source
        names, outcomes = source.study.space.names, outcomes_of(source.study).measured
        rows: list[list[object]] = [[source.naming.noun.capitalize(), *names, *outcomes]]
        for trial in filter(None, map(source.find, shown.cards)):
            rows.append([source.naming.number(trial), *map(trial.params.get, names)])
        content = table_bytes(f".{kind}", rows, source.sheet.table if source.sheet else None)
        address = f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
        return reply({"name": f"{title}-batch.{kind}", "address": address})

    return router


@lru_cache
def _log_once(error: str) -> None:
    logger.warning("Part of the page failed: %s", error, exc_info=True)
