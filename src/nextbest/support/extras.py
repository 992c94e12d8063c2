"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from nextbest.support.errors import MissingExtra


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {error.name!r}, which is not installed. "
            f'In a clone of nextbest, run: pip install ".[{extra}]"'
        ) from error
