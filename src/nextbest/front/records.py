"""Trials and answers as JSON, for the command line and the web API alike."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.history import Comparison, Trial
from nextbest.history.kinds import Censored


def record(trial: Trial) -> dict[str, Any]:
    """A trial as plain data, without the fields that it does not have."""
    details = ("outcomes", "censored", "noise", "notes", "reason", "error", "curve", "duration")
    filled = {key: value for key in details if (value := getattr(trial, key))}
    filled |= {} if trial.cost in (None, 1) else {"cost": trial.cost}
    filled |= {} if trial.block is None else {"block": trial.block}
    filled |= {} if trial.replaced_by is None else {"replaced_by": trial.replaced_by}
    return {"id": trial.id, "params": trial.params, "state": trial.state, **filled}


def answer_record(answer: Comparison) -> dict[str, Any]:
    """A comparison as the message that tells it."""
    if answer.tie:
        return {"tie": [answer.winner, *answer.losers]}
    return {"prefer": answer.winner, "over": list(answer.losers)}


def json_text(data: Any) -> str:
    """One line of strict JSON, with null for what is missing."""
    return json.dumps(plain_data(data), allow_nan=False)


def plain_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist())
    if isinstance(value, Censored):
        return str(value)
    if isinstance(value, Mapping):
        return {key: plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
