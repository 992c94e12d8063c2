"""Keep BLAS to one thread while we work on matrices too small to gain from more."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# NumPy and SciPy each bring a pool whose idle threads spin, so they pay only on large matrices.
THREADED_FROM = 2500

# Held by the caller whose limit is in force. Only the thread that set a limit is able to lift it.
_limiting = threading.Lock()
# One entry for each `threads_left_alone` that is open.
_objections: list[None] = []


@cache
def _pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Limit BLAS for matrices of `size` rows, and then restore the user's setting."""
    if size >= THREADED_FROM or _objections or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _limiting.release()


@contextmanager
def threads_left_alone() -> Iterator[None]:
    """Set no limit meanwhile, since it would hold for the user's code in other threads too."""
    _objections.append(None)
    try:
        yield
    finally:
        _objections.pop()
