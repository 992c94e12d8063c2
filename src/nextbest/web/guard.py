"""Who may ask anything of the server: only requests to its own name, from its own page, with the token."""

import base64
import hashlib
import re
import secrets
from dataclasses import dataclass
from importlib.resources import files
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextbest.support.errors import InvalidInput
from nextbest.web.replies import refusal

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
HOST = re.compile(r"\[([0-9a-f:.]+)\](?::\d+)?|([^:]+)(?::\d+)?")


def _source(name: str) -> str:
    return (files("nextbest.web") / name).read_text(encoding="utf-8")


def _allowance(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_STYLE = _source("templates/page.css")
_SCRIPT = _source("vendor/idiomorph-0.8.0.min.js") + "\n" + _source("templates/page.js")

# The empty page. It holds the style and the script, and nothing of any study.
SHELL = _source("templates/shell.html").format(style=_STYLE, script=_SCRIPT)
CONTENT_POLICY = (
    f"default-src 'none'; script-src {_allowance(_SCRIPT)}; style-src {_allowance(_STYLE)}; "
    "connect-src 'self'; img-src data:; media-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

EVERY_REPLY = {
    "Content-Security-Policy": CONTENT_POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True, repr=False)
class Guard:
    """Middleware that refuses a request before its body is read, and adds the protective headers.

    A request needs the `token`. It may call the server loopback, one of `hosts`, or perhaps `any_address`.
    Names are checked because another site can point its own at this machine. It cannot do so with an address.
    """

    app: ASGIApp
    token: str
    hosts: tuple[str, ...]
    any_address: bool

    def __post_init__(self) -> None:
        if not isinstance(self.token, str) or not re.fullmatch(r"[!-~]+", self.token):
            raise InvalidInput("The token must be ASCII letters, digits and signs, without spaces.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(EVERY_REPLY)
            await send(message)

        refused = None
        if scope["type"] != "lifespan":
            refused = self._refusal(scope["path"], Headers(scope=scope))
        await (refused or self.app)(scope, receive, send_protected)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        """The reply to a request that may not pass."""
        host = headers.get("host", "").lower()
        if not self._answers_to(host):
            return refusal(403, f"This server is not called {host!r}. Use the link that it printed.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(403, f"Requests from the pages of {origin!r} are refused.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self.token.encode()):
            return None
        # A browser cannot send the header until it has the script, so the 401 carries the empty page.
        reply = (
            HTMLResponse(SHELL, 401)
            if path == "/"
            else refusal(401, "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`.")
        )
        reply.headers["WWW-Authenticate"] = "Bearer"
        return reply

    def _answers_to(self, host: str) -> bool:
        if not (parts := HOST.fullmatch(host)):
            return False
        name = parts[1] or parts[2]
        if name in (*LOOPBACK_NAMES, *map(str.lower, self.hosts)):
            return True
        try:
            ip_address(name)
        except ValueError:
            return False
        return self.any_address
