"""The JSON API. Trials, results and answers have the shapes of `nextbest ask`, `tell` and `best`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from nextbest import InvalidInput, Study, Trial
from nextbest.front.briefing import Briefing
from nextbest.front.messages import Message, Replaced, record_message, require_unchanged
from nextbest.front.records import answer_record, record
from nextbest.history.records import State
from nextbest.retries import retried
from nextbest.studyfile.keys import Keys
from nextbest.web.desk import Desk
from nextbest.web.replies import Doubtful, Faults, Refusal, reply
from nextbest.web.retries import MARK_PATTERN, Mark
from nextbest.web.sources import Source
from nextbest.web.views import far_outside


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


class Batch(Payload):
    """Messages to record together."""

    messages: list[Telling]


class Edit(Payload):
    """The settings, outcomes and block of a trial that are to change. The others stay."""

    id: int
    params: dict[str, Any] = Field({})
    result: dict[str, Any] = Field({})
    block: Any = None
    replaces: Replaced | None = None


class Retraction(Payload):
    """An answer, by its place in the list of all, from 0."""

    answer: int


class TrialRecord(BaseModel):
    """A trial, without the fields that it does not have. A missing number is null."""

    id: int
    params: dict[str, Any]
    state: State
    outcomes: dict[str, Any] = {}
    censored: dict[str, str] = {}
    noise: dict[str, Any] = {}
    block: str | int = ""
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
    # The page sends this with a first press, to have settings far outside their bounds refused.
    wary: Annotated[bool, Header(alias="Wary", include_in_schema=False)] = False


Change = Annotated[Conditions, Depends()]


def api_routes(desk: Desk) -> APIRouter:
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
        action: Callable[[Source], Any],
        done_since: Callable[[Mark, Source], Any] = lambda mark, source: None,
    ) -> Response:
        @retried
        def checked(source: Source) -> Any:
            if conditions.since and (earlier := done_since(Mark.read(conditions.since), source)):
                return earlier
            if conditions.wary and (params := getattr(body, "params", None)):
                space = source.study.space
                if doubts := far_outside(space, space.check(params, partial=True)):
                    raise Doubtful(f"{' '.join(doubts.values())} If that is right, press again.")
            if conditions.question is None:
                return action(source)
            with source.study.transaction():
                desk.require_question(conditions.question)
                return action(source)

        return reply(desk.once(conditions.key, (conditions.request.url, body), lambda: desk.change(checked)))

    def briefed(fixed: dict[str, Any]) -> Response:
        source = desk.source
        return reply(
            Briefing.of(source.study, desk.context(fixed), source.naming, source.worthwhile).record()
        )

    @router.get("/study")
    def describe() -> Response:
        """The `space`, the `goal`, the context `fixed`, and the number of `trials` in each state."""
        study = desk.study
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
        return reply([record(trial) for trial in desk.study.trials if state in (None, trial.state)])

    @router.post("/ask", response_model=list[TrialRecord])
    def ask(conditions: Change, asking: Annotated[Asking, Body(default_factory=Asking)]) -> Response:
        """New trials. They are pending until told."""

        fixed, shared = desk.context(asking.fixed), desk.shared if asking.shared is None else asking.shared
        return change(
            conditions,
            asking,
            lambda source: list(map(record, source.study.ask(asking.count, fixed=fixed, shared=shared))),
            lambda mark, source: list(map(record, mark.asked(source, fixed))),
        )

    @router.post("/tell", response_model=TrialRecord)
    def tell(conditions: Change, message: Telling) -> Response:
        """Record a result, a failure, a cancellation or an answer. Returns the trial as it now stands."""

        def told(source: Source) -> Any:
            if conditions.key is None and _repeats_last_answer(source.study, message):
                raise HTTPException(
                    409, "That answer was just recorded. To give it again, send a new Idempotency-Key."
                )
            return record(record_message(source.study, message))

        return change(
            conditions, message, told, lambda mark, source: _recorded(mark.told(source.study, message))
        )

    @router.post("/tell-all", response_model=list[TrialRecord])
    def tell_all(conditions: Change, batch: Batch) -> Response:
        """Record all of the `messages` or none. A refusal lists the `faults`, each with its `index`."""

        def told_since(mark: Mark, source: Source) -> Any:
            found = [_recorded(mark.told(source.study, message)) for message in batch.messages]
            return all(found) and found

        return change(conditions, batch, lambda source: _record_all(source.study, batch.messages), told_since)

    @router.post("/edit", response_model=TrialRecord)
    def edit(conditions: Change, edit: Edit) -> Response:
        """Correct a trial, or restore a cancelled one. In a storage, other settings make a new trial."""
        return change(
            conditions,
            edit,
            lambda source: record(_edited(source, edit)),
            lambda mark, source: _recorded(
                mark.edited(source.study, edit.id, edit.params, edit.result, edit.block)
            ),
        )

    @router.post("/add", response_model=TrialRecord)
    def add(conditions: Change, setting: Setting) -> Response:
        """Add a pending trial of your own."""
        return change(
            conditions,
            setting,
            lambda source: record(source.study.add(setting.params)),
            lambda mark, source: _recorded(mark.added(source.study, setting.params)),
        )

    @router.get("/best")
    def best() -> Response:
        """The `params` to use, the `reason`, what is `predicted`, the `best` trials and the `model`."""
        return briefed({})

    @router.post("/best")
    def best_in_context(context: Context) -> Response:
        """The same as GET, in another context."""
        return briefed(context.fixed)

    @router.post("/context", response_model=Context)
    def set_context(conditions: Change, context: Context) -> Response:
        """Replace the context of the page and of later requests, until the server stops."""

        def replaced(source: Source) -> Any:
            desk.fixed = source.study.space.check(context.fixed, partial=True)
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

        def skipped(source: Source) -> Any:
            if not (options := source.study.question):
                raise HTTPException(409, "There is no open question to skip.")
            source.study.skip(*options)
            return {"skipped": [trial.id for trial in options]}

        return change(conditions, None, skipped)

    @router.post("/undo")
    def undo(conditions: Change) -> Response:
        """Take back the last answer or skip, and return it. Its options are the open question again."""

        def undone(source: Source) -> Any:
            if answer := source.study.undo():
                return answer_record(answer)
            return {"skipped": [each.id for each in source.study.question or ()]}

        return change(conditions, None, undone)

    @router.post("/retract")
    def retract(conditions: Change, which: Retraction) -> Response:
        """Take back any answer, and return it. The open question stays."""
        return change(conditions, which, lambda source: answer_record(source.study.retract(which.answer)))

    @router.get("/answers")
    def answers() -> Response:
        """Every answer, oldest first, as it would be told."""
        return reply(list(map(answer_record, desk.study.comparisons)))

    @router.get("/ranking")
    def ranking() -> Response:
        """Each compared `trial` with the `mean` and `std` of its utility, best first."""
        return reply([{**each._asdict(), "trial": record(each.trial)} for each in desk.study.ranking()])

    return router


def _record_all(study: Study, messages: Sequence[Message]) -> list[dict[str, Any]]:
    records, errors = [], {}
    with study.transaction():
        for index, message in enumerate(messages):
            try:
                records.append(record(record_message(study, message)))
            except InvalidInput as error:
                errors[index] = error
        if errors:
            raise Faults(errors, len(messages))
    return records


def _edited(source: Source, edit: Edit) -> Trial:
    study = source.study
    with study.transaction():
        trial = study.versions(edit.id)[-1]
        require_unchanged(trial, edit.replaces)
        # A trial that was cancelled keeps its result, which only a new one brings back into force.
        kept = (
            source.result_of(trial) if trial.state == "cancelled" and (edit.result or not edit.params) else {}
        )
        if edit.block is not None and trial.state == "done":
            kept = source.result_of(trial)
        if result := kept | edit.result:
            noise = {name: each for name, each in trial.noise.items() if name in kept} or None
            trial = record_message(
                study,
                Message(id=trial.id, result=result, noise=noise, block=edit.block, correct=True, over=[]),
            )
        elif not edit.params:
            raise InvalidInput("Enter a result or a setting first.")
        if edit.params and (params := study.space.check({**trial.params, **edit.params})) != trial.params:
            return source.move(trial, params)
        return trial


def _recorded(trial: Trial | None) -> dict[str, Any] | None:
    return record(trial) if trial else None


def _repeats_last_answer(study: Study, message: Message) -> bool:
    """Whether `message` is the last answer over again, although its options have not been offered again."""
    options = (message.tie or []) if message.prefer is None else [message.prefer, *message.over]
    if not study.comparisons or set(options) == {trial.id for trial in study.question or ()}:
        return False
    last = study.comparisons[-1]
    return (options, message.tie is not None) == ([last.winner, *last.losers], last.tie)
