"""The JSON API. Trials, results and answers have the shapes of `nextbest ask`, `tell` and `best`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from nextbest import Study, Trial
from nextbest.front.briefing import Briefing
from nextbest.front.messages import Message, answer_record, record, record_message
from nextbest.history.records import State
from nextbest.retries import retried
from nextbest.studyfile.keys import Keys
from nextbest.web.desk import Desk
from nextbest.web.replies import Refusal, reply
from nextbest.web.retries import MARK_PATTERN, Mark


class Payload(Keys):
    """A request's body. FastAPI warns at the first use of a model whose building was put off."""

    model_config = ConfigDict(defer_build=False)


class Telling(Message, Payload):
    """What became of a trial, or the answer to a comparison."""


class Context(Payload):
    """Settings that are not ours to choose."""

    fixed: dict[str, Any] = Field({})


class Asking(Context):
    """How many trials, in which context, and which parameters take one value across them."""

    count: int = 1
    shared: list[str] | None = None


class Setting(Payload):
    """An experiment of your own."""

    params: dict[str, Any]


class TrialRecord(BaseModel):
    """A trial, without the fields that it does not have. A missing number is null."""

    id: int
    params: dict[str, Any]
    state: State
    outcomes: dict[str, Any] = {}
    censored: dict[str, str] = {}
    noise: dict[str, Any] = {}
    reason: str = ""
    error: str = ""


class Question(BaseModel):
    """The options to compare. Pass the tag `question` along with the answer."""

    question: str
    options: list[TrialRecord]


@dataclass(frozen=True)
class Conditions:
    """What keeps a change from being made twice, or too late."""

    request: Request
    key: Annotated[
        str | None,
        Header(alias="Idempotency-Key", max_length=200, description="A retry with this key changes nothing."),
    ] = None
    question: Annotated[str | None, Query(description="Refuse unless this question is still open.")] = None
    # The page sends this with a request whose reply was lost, since a restart forgets the keys.
    since: Annotated[
        str | None, Header(alias="Retry-Since", pattern=MARK_PATTERN, include_in_schema=False)
    ] = None


Change = Annotated[Conditions, Depends()]


def api_routes(desk: Desk) -> APIRouter:
    study = desk.study
    router = APIRouter(
        prefix="/api",
        # This only describes the token: the guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Refusal}},
        generate_unique_id_function=lambda route: route.name,
    )

    def change(
        conditions: Conditions,
        body: Payload | None,
        action: Callable[[], Any],
        done_since: Callable[[Mark], Any] = lambda mark: None,
    ) -> Response:
        @retried
        def checked() -> Any:
            if conditions.since and (earlier := done_since(Mark.read(conditions.since))):
                return earlier
            if conditions.question is None:
                return action()
            with study.transaction():
                desk.require_question(conditions.question)
                return action()

        return reply(desk.once(conditions.key, (conditions.request.url, body), checked))

    @router.get("/study")
    def describe() -> Response:
        """The `space`, the `goal`, the context `fixed`, and the number of `trials` in each state."""
        return reply(
            {
                "space": study.space.to_json(),
                "goal": study.goal.to_json(),
                "fixed": desk.fixed,
                "trials": Counter(trial.state for trial in study.trials),
            }
        )

    @router.get("/trials", response_model=list[TrialRecord])
    def trials(state: State | None = None) -> Response:
        """Every trial, or those in one state, in the order of their ids."""
        return reply([record(trial) for trial in study.trials if state in (None, trial.state)])

    @router.post("/ask", response_model=list[TrialRecord])
    def ask(conditions: Change, asking: Annotated[Asking, Body(default_factory=Asking)]) -> Response:
        """New trials. They are pending until told."""

        fixed, shared = desk.context(asking.fixed), desk.shared if asking.shared is None else asking.shared
        return change(
            conditions,
            asking,
            lambda: list(map(record, study.ask(asking.count, fixed=fixed, shared=shared))),
            lambda mark: list(map(record, mark.asked(study, fixed))),
        )

    @router.post("/tell", response_model=TrialRecord)
    def tell(conditions: Change, message: Telling) -> Response:
        """Record a result, a failure, a cancellation or an answer. Returns the trial as it now stands."""

        def told() -> Any:
            if conditions.key is None and _repeats_last_answer(study, message):
                raise HTTPException(
                    409, "That answer was just recorded. To give it again, send a new Idempotency-Key."
                )
            return record(record_message(study, message))

        return change(conditions, message, told, lambda mark: _recorded(mark.told(study, message)))

    @router.post("/add", response_model=TrialRecord)
    def add(conditions: Change, setting: Setting) -> Response:
        """Add a pending trial of your own."""
        return change(
            conditions,
            setting,
            lambda: record(study.add(setting.params)),
            lambda mark: _recorded(mark.added(study, setting.params)),
        )

    @router.get("/best")
    def best() -> Response:
        """The `params` to use, the `reason`, what is `predicted`, the `best` trials and the `model`."""
        return reply(Briefing.of(study, desk.fixed).record())

    @router.post("/best")
    def best_in_context(context: Context) -> Response:
        """The same as GET, in another context."""
        return reply(Briefing.of(study, desk.context(context.fixed)).record())

    @router.post("/context", response_model=Context)
    def set_context(conditions: Change, context: Context) -> Response:
        """Replace the context of the page and of later requests, until the server stops."""

        def replaced() -> Any:
            desk.fixed = study.space.check(context.fixed, partial=True)
            return {"fixed": desk.fixed}

        return change(conditions, context, replaced)

    @router.post("/question", response_model=Question)
    def question() -> Response:
        """The open question. A new one is asked only if there is none."""
        options, tag = desk.question()
        return reply({"question": tag, "options": list(map(record, options))})

    @router.post("/skip")
    def skip(conditions: Change) -> Response:
        """Leave the open question unanswered. Returns the ids of the options `skipped`."""

        def skipped() -> Any:
            if not (options := study.question):
                raise HTTPException(409, "There is no open question to skip.")
            study.skip(*options)
            return {"skipped": [trial.id for trial in options]}

        return change(conditions, None, skipped)

    @router.post("/undo")
    def undo(conditions: Change) -> Response:
        """Take back the last answer or skip, and return it. Its options are the open question again."""

        def undone() -> Any:
            answer = study.undo()
            return (
                answer_record(answer) if answer else {"skipped": [each.id for each in study.question or ()]}
            )

        return change(conditions, None, undone)

    @router.get("/answers")
    def answers() -> Response:
        """Every answer, oldest first, as it would be told."""
        return reply(list(map(answer_record, study.comparisons)))

    @router.get("/ranking")
    def ranking() -> Response:
        """Each compared `trial` with the `mean` and `std` of its utility, best first."""
        return reply([{**ranked._asdict(), "trial": record(ranked.trial)} for ranked in study.ranking()])

    return router


def _recorded(trial: Trial | None) -> dict[str, Any] | None:
    return record(trial) if trial else None


def _repeats_last_answer(study: Study, message: Message) -> bool:
    """Whether `message` is the last answer over again, although its options have not been offered again."""
    options = (message.tie or []) if message.prefer is None else [message.prefer, *message.over]
    if not study.comparisons or set(options) == {trial.id for trial in study.question or ()}:
        return False
    last = study.comparisons[-1]
    return (options, message.tie is not None) == ([last.winner, *last.losers], last.tie)
