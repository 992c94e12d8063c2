"""The empty page. It holds the style and the script, and nothing of any study."""

import base64
import hashlib
from importlib.resources import files


def _source(name: str) -> str:
    return (files("nextbest.web") / name).read_text(encoding="utf-8")


def _allowance(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_STYLE = _source("templates/page.css")
_SCRIPT = _source("vendor/idiomorph-0.8.0.min.js") + "\n" + _source("templates/page.js")

SHELL = _source("templates/shell.html").format(style=_STYLE, script=_SCRIPT)
CONTENT_POLICY = (
    f"default-src 'none'; script-src {_allowance(_SCRIPT)}; style-src {_allowance(_STYLE)}; "
    "connect-src 'self'; img-src data:; media-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
