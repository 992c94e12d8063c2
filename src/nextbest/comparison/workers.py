"""Whole runs side by side, in the processes that `Study.run` evaluates functions in."""

import pickle
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from nextbest.history import Minimize
from nextbest.space import Integer
from nextbest.study import Study
from nextbest.study.callbacks import Event
from nextbest.support.errors import InvalidInput, NextbestError, RunError

Answer = TypeVar("Answer")


def call_all(calls: Sequence[Callable[[], Answer]], workers: int) -> list[Answer]:
    """The answers in order, from up to `workers` calls at once. After an error, no further call starts.

    A study whose trials are the calls serves as the queue. Its workers need no `__main__` guard, survive a
    crash and end with Ctrl-C. A trial's result holds only numbers, so each answer comes back in a file.
    """
    if min(workers, len(calls)) == 1:
        return [call() for call in calls]
    import cloudpickle

    try:
        cloudpickle.dumps(calls)
    except Exception as error:
        raise InvalidInput(
            f"The function or a method cannot be sent to a process ({error}). "
            "Open files, connections and devices inside the function, or leave workers= out."
        ) from error
    queue = Study({"call": Integer(0, len(calls))}, Minimize("errors"), callbacks=_has_gone_wrong, seed=0)
    for number in range(len(calls)):
        queue.add({"call": number})
    with TemporaryDirectory(prefix="nextbest-") as folder:
        files = [Path(folder, str(number)) for number in range(len(calls))]
        queue.run(
            partial(_answer, calls, files), len(calls), workers=min(workers, len(calls)), progress=False
        )
        for trial, file in zip(queue.trials, files, strict=True):
            if trial.error:
                raise RunError(f"A run failed on its worker: {trial.error}")
            if trial.outcomes.get("errors"):
                raise pickle.loads(file.read_bytes())
        return [pickle.loads(file.read_bytes()) for file in files]


def _has_gone_wrong(queue: Study, event: Event) -> bool:
    return bool(event.trial.error or event.trial.outcomes.get("errors"))


def _answer(calls: Sequence[Callable[[], Any]], files: Sequence[Path], params: Mapping[str, Any]) -> int:
    """Write one call's answer, or its error, and return the number of errors."""
    import cloudpickle

    file = files[params["call"]]
    try:
        file.write_bytes(cloudpickle.dumps(calls[params["call"]]()))
    except Exception as error:
        # Other exceptions may not survive pickling, and no traceback does.
        is_ours = isinstance(error, NextbestError)
        sent = error if is_ours else RunError(f"A run failed on its worker: {type(error).__name__}: {error}")
        sent.add_note(traceback.format_exc())
        file.write_bytes(cloudpickle.dumps(sent))
        return 1
    return 0
