"""Making a change again when a lost connection has cut its transaction off."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from nextbest.support.errors import Disconnected

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A transaction lasts milliseconds, so one that is cut off this often is itself the cause.
ATTEMPTS = 10


def retried(change: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that stores nothing before its last transaction."""

    @wraps(change)
    def attempts(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for _ in range(ATTEMPTS - 1):
            with suppress(Disconnected):
                return change(*arguments, **keywords)
        return change(*arguments, **keywords)

    return attempts
