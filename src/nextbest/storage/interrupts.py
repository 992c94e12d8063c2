"""Holding back Ctrl-C for the moment that a database call takes.

An exception in the middle of one leaves a cursor in its traceback, and with it the database's lock.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run the handler of a SIGINT or SIGTERM only afterwards. A second signal is not held back."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    handlers: dict[int, Any] = {each: found for each in numbers if callable(found := signal.getsignal(each))}
    held: list[tuple[int, FrameType | None]] = []
    holding = True

    def hold(number: int, frame: FrameType | None) -> None:
        if holding and not held:
            held.append((number, frame))
        else:
            held.clear()
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        holding = False
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in held:
            handlers[number](number, frame)
