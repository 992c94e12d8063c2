"""JSON replies, and errors as replies that a person can act on."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from nextbest.errors import InvalidInput, NextbestError, StorageError
from nextbest.front.messages import TrialChanged, json_text, record
from nextbest.studyfile.keys import describe_faults
from nextbest.web.views import page_words


class Refusal(BaseModel):
    """What is wrong, and how to fix it. If a trial was not as the request expected, it is given as it is."""

    error: str
    trial: dict[str, Any] | None = None


def reply(data: Any, status: int = 200) -> Response:
    return Response(json_text(data), status, media_type="application/json")


def refusal(status: int, message: str) -> Response:
    return reply({"error": message}, status)


def explain_errors(app: FastAPI) -> None:
    """Make `app` answer every error that it expects with a `Refusal`."""

    @app.exception_handler(NextbestError)
    def from_study(request: Request, error: NextbestError) -> Response:
        words = page_words(error) if request.headers.get("Wording") == "page" else str(error)
        if isinstance(error, TrialChanged):
            return reply({"error": words, "trial": record(error.trial)}, 409)
        status = 422 if isinstance(error, InvalidInput) else 503 if isinstance(error, StorageError) else 409
        return refusal(status, words)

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
