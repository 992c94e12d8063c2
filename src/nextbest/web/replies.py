"""JSON replies, and errors as replies that a person can act on."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from nextbest.front.messages import TrialChanged
from nextbest.history.trials import json_text
from nextbest.studyfile.keys import describe_faults
from nextbest.support.errors import InvalidInput, NextbestError, StorageError
from nextbest.support.formatting import count
from nextbest.web.desk import Source
from nextbest.web.views import page_words


class Refusal(BaseModel):
    """What is wrong, and how to fix it. If a trial was not as the request expected, it is given as it is."""

    error: str
    trial: dict[str, Any] | None = None
    outcomes: list[str] = []
    faults: list[dict[str, Any]] = []


class Faults(InvalidInput):
    """The `errors` of the messages of a batch, by their places in it."""

    def __init__(self, errors: Mapping[int, InvalidInput], size: int) -> None:
        super().__init__(f"{len(errors):,} of {count(size, 'result')} cannot be used, so none was saved.")
        self.errors = errors


class Refused(InvalidInput):
    """An error whose reply has further keys, which are its `details`."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


def reply(data: Any, status: int = 200) -> Response:
    return Response(json_text(data), status, media_type="application/json")


def refusal(status: int, message: str) -> Response:
    return reply({"error": message}, status)


def explain_errors(app: FastAPI, source: Callable[[], Source]) -> None:
    """Make `app` answer every error that it expects with a `Refusal`. The page gets its own words."""

    @app.exception_handler(NextbestError)
    def from_study(request: Request, error: NextbestError) -> Response:
        described = _described(error, source(), for_page=request.headers.get("Wording") == "page")
        if isinstance(error, TrialChanged):
            return reply(described, 409)
        status = 422 if isinstance(error, InvalidInput) else 503 if isinstance(error, StorageError) else 409
        return reply(described, status)

    @app.exception_handler(HTTPException)
    def from_routing(_: Request, error: HTTPException) -> Response:
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    def from_parsing(_: Request, error: RequestValidationError) -> Response:
        faults = error.errors()
        if isinstance(error.body, bytes):
            return refusal(415, "Send JSON, with the header `Content-Type: application/json`.")
        if faults[0]["type"] == "json_invalid":
            return refusal(422, f"The request is not JSON: {faults[0]['ctx']['error']}.")
        # A location begins with the part of the request, such as "body", which is not one of its keys.
        keyed = RequestValidationError([{**fault, "loc": fault["loc"][1:]} for fault in faults])
        return refusal(422, " ".join(describe_faults(keyed, "The request")))  # type: ignore[arg-type]


def _described(error: NextbestError, source: Source, *, for_page: bool) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if isinstance(error, TrialChanged):
        details["trial"] = source.record(error.trial)
    elif isinstance(error, Faults):
        details["faults"] = [
            {"index": at, **_described(each, source, for_page=for_page)} for at, each in error.errors.items()
        ]
    elif isinstance(error, Refused):
        details = error.details
    return {"error": page_words(error, source) if for_page else str(error), **details}
