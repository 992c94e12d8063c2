"""Results that the storage cannot take, as lines for `nextbest tell`."""

import json
import os
import tempfile
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from nextbest.history import Goal, Trial
from nextbest.history.ledger import stored
from nextbest.space import Space
from nextbest.study.results import Result
from nextbest.study.running.endings import Returned
from nextbest.study.running.stepping import Halted
from nextbest.study.step_numbers import Refused
from nextbest.support.errors import InvalidInput


def set_aside(results: Mapping[Trial, Returned], timed_out: Set[int], space: Space, goal: Goal) -> str:
    """Write the results to a file in the working folder, or else the temporary one, and say where."""
    messages = (
        {
            "id": trial.id,
            "params": trial.params,
            **_told(returned, space, goal),
            "correct": trial.id in timed_out,
        }
        for trial, returned in results.items()
    )
    lines = "".join(f"{json.dumps(message)}\n" for message in messages)
    listed = "".join(f"\nTrial {trial.id} {returned}." for trial, returned in results.items())
    for folder in (os.curdir, None):
        with suppress(OSError):
            descriptor, name = tempfile.mkstemp(".jsonl", "nextbest-unsaved-", folder)
            os.close(descriptor)
            Path(name).write_text(lines)
            return (
                f"These results are not stored, but are in {name}. Before you run again, give that file to "
                f"`nextbest tell STUDY.toml` as its standard input.{listed}"
            )
    return f"These results are not stored, and no file could be written. Tell them by hand.{listed}"


def _told(returned: Returned, space: Space, goal: Goal) -> dict[str, Any]:
    if isinstance(returned.result, Halted):
        return {"cancelled": "it was stopped early"}
    if isinstance(returned.result, Refused):
        return {"failed": returned.result.reason}
    with suppress(InvalidInput):
        if not (result := Result.of(returned.result, None, space, goal)).blank:
            numbers = {name: stored(value) for name, value in result.outcomes.items()}
            limits = {name: str(result.readings[name]) for name in result.censored}
            return {"result": numbers | limits | result.notes}
    return {"failed": f"it {returned}"}
