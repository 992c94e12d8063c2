"""Handling the signals that end a process, so that it leaves its study in order."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

# The exit statuses that mean pre-emption: EX_TEMPFAIL, and SIGTERM as a shell and as Python give it.
PREEMPTED = (75, 128 + signal.SIGTERM, -signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run the handler of a SIGINT or SIGTERM only after the block. A second signal is not held back.

    An exception during a database call leaves a cursor in its traceback, and with it the database's lock.
    """
    numbers = (signal.SIGINT, signal.SIGTERM) if _in_main_thread() else ()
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


@contextmanager
def exiting_on(*names: str) -> Iterator[None]:
    """Make these signals unwind the stack as Ctrl-C does, unless the program has its own handlers."""
    numbers = [each for each in signal.Signals if each.name in names and _in_main_thread()]
    unhandled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        _restore_defaults(unhandled)


def _exit(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)


def _restore_defaults(numbers: Iterable[int] = signal.Signals) -> None:
    for number in numbers:
        if signal.getsignal(number) is _exit:
            signal.signal(number, signal.SIG_DFL)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


if sys.platform != "win32":
    # A process that the function forks must end at once when it is terminated, even within compiled code.
    os.register_at_fork(after_in_child=_restore_defaults)
