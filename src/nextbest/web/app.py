"""The page and the API as one application."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from nextbest import Study
from nextbest.front.media import Render
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput
from nextbest.web.api import api_routes
from nextbest.web.desk import Desk
from nextbest.web.guard import Access, Guard
from nextbest.web.page import Page, page_routes
from nextbest.web.replies import explain_errors
from nextbest.web.sources import source_of

# The longest vector outcome, with its noise and every digit, takes half a megabyte.
MAX_REQUEST_BYTES = 4 * 2**20


def create_app(
    study: Study | StudyFile,
    token: str,
    *,
    render: Render | None = None,
    title: str = "Study",
    fixed: Mapping[str, Any] | None = None,
    shared: Iterable[str] = (),
    hosts: Iterable[str] = (),
    any_address: bool = False,
) -> ASGIApp:
    """An ASGI application for `study`, to run in one process. Every request needs `token`.

    A `StudyFile` that has a sheet is read again whenever either changes, and changes go into the sheet.
    `render(params)` gives the image, sound or text that stands for an option in a comparison. `fixed` is
    the context to begin with, and `shared` is as in `Study.ask`. The server answers to loopback, to the
    names in `hosts` and, with `any_address`, to any IP address.
    """
    if render is not None and not callable(render):
        raise InvalidInput(f"render must be a function of one mapping of parameters, not {render!r}.")
    desk = Desk(source_of(study), fixed or {}, tuple(shared))
    app = FastAPI(
        title="nextbest",
        summary="Ask a study what to try next, and tell it what happened.",
        version=version("nextbest"),
        docs_url=None,
        redoc_url=None,
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.include_router(api_routes(desk))
    app.include_router(page_routes(Page(desk, title, render)))
    explain_errors(app, lambda: desk.last_source)
    return Guard(app, Access(token, tuple(hosts), any_address))
