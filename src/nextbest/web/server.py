"""The page and the API as one application, and listening on a port."""

import secrets
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from ipaddress import ip_address
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from nextbest import Study
from nextbest.front.media import Render
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput
from nextbest.web.api import api_routes
from nextbest.web.desk import Desk, Source
from nextbest.web.guard import Guard
from nextbest.web.page import Renderer, page_routes
from nextbest.web.replies import explain_errors
from nextbest.web.sheets import SheetSource

# The longest vector outcome, with its noise and every digit, takes half a megabyte.
MAX_REQUEST_BYTES = 4 * 2**20

# Requests are not rate-limited, so a token that other machines can try must be too long to guess.
SHORTEST_EXPOSED_TOKEN = 16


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
    app.include_router(page_routes(desk, title, Renderer(render)))
    explain_errors(app, lambda: desk.last_source)
    return Guard(app, token, tuple(hosts), any_address)


def serve(
    study: Study | StudyFile,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    **options: Any,
) -> None:
    """Serve `study` until interrupted, after printing the link to it. Port 0 takes any free one.

    Without a `token`, a new one is made and is part of the link. One of your own is never printed.
    `options` are those of `create_app`.
    """
    secret = secrets.token_urlsafe(24) if token is None else token
    with _explained(host, port):
        address = ip_address(host if ":" in host else socket.gethostbyname(host))
    name = socket.gethostname() if address.is_unspecified else host
    hosts = [name, *options.pop("hosts", ())]
    app = create_app(study, secret, hosts=hosts, any_address=not address.is_loopback, **options)
    if not address.is_loopback:
        _warn_of_exposure(host, secret)
    with _explained(host, port):
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((str(address), port), family=family)
    # Connections inherit this. Without it, each reply's body waits 40 ms for the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, suppress(KeyboardInterrupt):
        link = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
        opening = f"{link}#token={secret}" if token is None else f"{link} and enter your token"
        print(f"Open {opening}\nCtrl+C stops the server.", file=sys.stderr, flush=True)
        config = uvicorn.Config(app, access_log=False, log_config=None, ws="none", server_header=False)
        uvicorn.Server(config).run([listener])


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError, ValueError) as error:
        raise InvalidInput(
            f"Cannot listen on {host!r}, port {port}: {error}. "
            "Give an address of this machine and another port; 0 takes any free one."
        ) from error


def _warn_of_exposure(host: str, token: str) -> None:
    if len(token) < SHORTEST_EXPOSED_TOKEN:
        raise InvalidInput(
            f"Other machines can reach {host!r}, so the token needs at least {SHORTEST_EXPOSED_TOKEN} "
            f"characters, not {len(token)}. Leave it out to get a random one."
        )
    print("Other machines can connect, and nothing is encrypted. Use a network you trust.", file=sys.stderr)


def source_of(study: Study | StudyFile) -> Source:
    if isinstance(study, Study):
        return Source(study)
    return SheetSource(study.path) if study.keys.sheet else Source(study.open(), study.keys.worthwhile)
