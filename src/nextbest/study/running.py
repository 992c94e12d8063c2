"""Running a function on one suggestion after another."""

from collections.abc import Callable, Mapping
from typing import Any

from nextbest.errors import SpaceExhausted
from nextbest.study.loop import Loop


def run(
    study: Loop, function: Callable[[Mapping[str, Any]], Any], budget: int, batch: int, fixed: Any
) -> None:
    study._stopping = False
    while (
        not study._stopping
        and (left := budget - sum(t.state in ("done", "failed") for t in study.trials)) > 0
    ):
        try:
            trials = study.ask(min(batch, left), fixed=fixed)
        except SpaceExhausted:
            return
        for trial in trials:
            try:
                result = function(dict(trial.params))
            except Exception as error:
                study.fail(trial, f"{type(error).__name__}: {error}")
            else:
                study.tell(trial, result)
