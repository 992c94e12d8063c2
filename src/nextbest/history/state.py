"""What models and steps keep from one ask to the next, and its one form in JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_KINDS: dict[str, type["State"]] = {}


@dataclass(frozen=True, eq=False)
class State:
    """The base class for what a step remembers between asks.

    A subclass is a frozen dataclass of numbers, text, None, arrays, tuples, dicts and other states.
    """

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__qualname__] = cls


def to_json(value: Any) -> Any:
    """A state, or any part of one, as plain data."""
    match value:
        case State():
            return {type(value).__qualname__: {name: to_json(each) for name, each in vars(value).items()}}
        case dict():
            return {"dict": {name: to_json(each) for name, each in value.items()}}
        case np.ndarray():
            return {"array": value.tolist()}
        case tuple():
            return [to_json(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def from_json(data: Any) -> Any:
    """What `to_json` wrote. A state only saves work, so one that this release cannot read is None."""
    try:
        return _decoded(data)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None


def _decoded(data: Any) -> Any:
    if not isinstance(data, dict):
        return tuple(map(_decoded, data)) if isinstance(data, list) else data
    ((kind, content),) = data.items()
    if kind == "array":
        return np.array(content, dtype=float)
    fields = {name: _decoded(each) for name, each in content.items()}
    return fields if kind == "dict" else _KINDS[kind](**fields)
