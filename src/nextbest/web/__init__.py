"""A study in a browser, and as a JSON API."""

from nextbest.support.errors import needs_extra

with needs_extra("web"):
    from nextbest.front.media import Media
    from nextbest.web.server import create_app
    from nextbest.web.server import serve

__all__ = ["Media", "create_app", "serve"]
