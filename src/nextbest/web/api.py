"""The JSON API. Trials, results and answers have the shapes of `nextbest ask`, `tell` and `best`."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, create_model

from nextbest import Study, Trial
from nextbest.front.briefing import Briefing
from nextbest.front.messages import Message, answer_record
from nextbest.history.trials import EXPORTED, State, record
from nextbest.web.changes import Edit, Editor, Payload, Telling
from nextbest.web.desk import Desk, Once, Source, question_tag
from nextbest.web.replies import Refusal, Refused, reply

CLOSED_QUESTION = "That question is no longer open. What it got before stands, and this changed nothing."
REPEATED_ANSWER = "That answer was just recorded. To give it again, send a new Idempotency-Key."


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


class Retraction(Payload):
    """An answer, by its place in the list of all, from 0."""

    answer: int


def _trial_schema() -> type[BaseModel]:
    """A model of what `record` gives, which serves only to describe the API."""
    types = get_type_hints(Trial) | {"curve": dict[str, float | str | None]}
    fields: dict[str, Any] = {
        name: (types[name], ... if name in ("id", "params", "state") else None) for name in EXPORTED
    }
    about = "A trial, without the fields that it does not have. A missing number is null."
    return create_model("TrialRecord", __doc__=about, **fields, key=(str, ""))


TrialRecord: Any = _trial_schema()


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
    # The page sends this with a first press, to have what looks like a typo refused.
    wary: Annotated[bool, Header(alias="Wary", include_in_schema=False)] = False

    def once(self, body: Payload | None) -> Once | None:
        """The key, with what was asked under it. The server's address is no part of that."""
        asked = repr((self.request.url.path, self.question, body and body.model_dump(exclude_defaults=True)))
        return Once(self.key, hashlib.sha256(asked.encode()).hexdigest()) if self.key else None


Change = Annotated[Conditions, Depends()]


def api_routes(desk: Desk) -> APIRouter:
    router = APIRouter(
        prefix="/api",
        # This only describes the token: the guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Refusal}},
        generate_unique_id_function=lambda route: route.name,
    )

    def change(conditions: Conditions, body: Payload | None, action: Callable[[Editor], Any]) -> Response:
        def checked(source: Source) -> Any:
            editor, study = Editor(source), source.study
            # Without conditions no lock is needed, so others can write while a batch is being chosen.
            with study.transaction() if conditions.question or conditions.wary else nullcontext():
                if conditions.question not in (None, question_tag(study, study.question)):
                    raise HTTPException(409, CLOSED_QUESTION)
                answer = action(editor)
                if conditions.wary and editor.doubts:
                    sentences = " ".join(dict.fromkeys(editor.doubts))
                    raise Refused(f"{sentences} If that is right, press again.", doubtful=True)
                return _as_records(answer, source)

        return reply(desk.change(checked, conditions.once(body)))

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
        source = desk.source
        return reply([source.record(trial) for trial in source.study.trials if state in (None, trial.state)])

    @router.post("/ask", response_model=list[TrialRecord])
    def ask(conditions: Change, asking: Annotated[Asking, Body(default_factory=Asking)]) -> Response:
        """New trials. They are pending until told."""
        count, fixed = asking.count, desk.context(asking.fixed)
        shared = desk.shared if asking.shared is None else asking.shared
        return change(conditions, asking, lambda editor: editor.study.ask(count, fixed=fixed, shared=shared))

    @router.post("/tell", response_model=TrialRecord)
    def tell(conditions: Change, message: Telling) -> Response:
        """Record a result, a failure, a cancellation or an answer. Returns the trial as it now stands."""

        def told(editor: Editor) -> Trial:
            if conditions.key is None and _repeats_last_answer(editor.study, message):
                raise HTTPException(409, REPEATED_ANSWER)
            return editor.tell(message)

        return change(conditions, message, told)

    @router.post("/tell-all", response_model=list[TrialRecord])
    def tell_all(conditions: Change, batch: Batch) -> Response:
        """Record all of the `messages` or none. A refusal lists the `faults`, each with its `index`."""
        return change(conditions, batch, lambda editor: editor.tell_all(batch.messages))

    @router.post("/edit", response_model=TrialRecord)
    def edit(conditions: Change, edit: Edit) -> Response:
        """Correct a trial, or restore a cancelled one. In a storage, other settings make a new trial."""
        return change(conditions, edit, lambda editor: editor.edit(edit))

    @router.post("/add", response_model=TrialRecord)
    def add(conditions: Change, setting: Setting) -> Response:
        """Add a pending trial of your own."""
        return change(conditions, setting, lambda editor: editor.add(setting.params))

    @router.get("/best")
    def best() -> Response:
        """The `params` to use, the `reason`, what is `predicted`, the `best` trials and the `model`."""
        return briefed({})

    @router.post("/best")
    def best_in_context(context: Context) -> Response:
        """The same as GET, in another context."""
        return briefed(context.fixed)

    @router.post("/context", response_model=Context)
    def set_context(context: Context) -> Response:
        """Replace the context of the page and of later requests, until the server stops."""
        # It is not stored, so a retry must set it again: the server may have restarted without it.
        desk.fixed = desk.study.space.check(context.fixed, partial=True)
        return reply({"fixed": desk.fixed})

    @router.post("/question", response_model=Question)
    def question() -> Response:
        """The open question. A new one is asked only if there is none."""
        options, tag = desk.question()
        return reply({"question": tag, "options": list(map(record, options))})

    @router.post("/skip")
    def skip(conditions: Change) -> Response:
        """Leave the open question unanswered. Returns the ids of the options `skipped`."""
        return change(conditions, None, lambda editor: _skip(editor.study))

    @router.post("/undo")
    def undo(conditions: Change) -> Response:
        """Take back the last answer or skip, and return it. Its options are the open question again."""
        return change(conditions, None, lambda editor: _undo(editor.study))

    @router.post("/retract")
    def retract(conditions: Change, which: Retraction) -> Response:
        """Take back any answer, and return it. The open question stays."""
        return change(conditions, which, lambda editor: answer_record(editor.study.retract(which.answer)))

    @router.get("/answers")
    def answers() -> Response:
        """Every answer, oldest first, as it would be told."""
        return reply(list(map(answer_record, desk.study.comparisons)))

    @router.get("/ranking")
    def ranking() -> Response:
        """Each compared `trial` with the `mean` and `std` of its utility, best first."""
        return reply([{**each._asdict(), "trial": record(each.trial)} for each in desk.study.ranking()])

    return router


def _as_records(answer: Any, source: Source) -> Any:
    if isinstance(answer, list):
        return list(map(source.record, answer))
    return source.record(answer) if isinstance(answer, Trial) else answer


def _skip(study: Study) -> dict[str, Any]:
    if not (options := study.question):
        raise HTTPException(409, "There is no open question to skip.")
    study.skip(*options)
    return {"skipped": [trial.id for trial in options]}


def _undo(study: Study) -> dict[str, Any]:
    if answer := study.undo():
        return answer_record(answer)
    return {"skipped": [trial.id for trial in study.question or ()]}


def _repeats_last_answer(study: Study, message: Message) -> bool:
    """Whether `message` is the last answer over again, although its options have not been offered again."""
    options = (message.tie or []) if message.prefer is None else [message.prefer, *message.over]
    if not study.comparisons or set(options) == {trial.id for trial in study.question or ()}:
        return False
    last = study.comparisons[-1]
    return (options, message.tie is not None) == ([last.winner, *last.losers], last.tie)
