"""Keep BLAS to one thread while we work on matrices too small to gain from more."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# NumPy and SciPy each bring a pool whose idle threads spin, so they pay only on large matrices.
THREADED_FROM = 2500

_lock = threading.Lock()
_callers = 0
_settings: list[tuple[Any, int]] = []


@cache
def _pools() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Limit BLAS for matrices of `size` rows. The last caller to leave restores the user's setting."""
    global _callers
    if size >= THREADED_FROM:
        yield
        return
    with _lock:
        if _callers == 0:
            _settings[:] = [(pool, count) for pool in _pools() if (count := pool.get_num_threads()) != 1]
            for pool, _ in _settings:
                pool.set_num_threads(1)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if _callers == 0:
                for pool, count in _settings:
                    pool.set_num_threads(count)
