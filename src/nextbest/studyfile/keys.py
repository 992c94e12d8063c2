"""Strictly checked keys, in TOML or in JSON, and messages that name the one at fault."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from nextbest.support.errors import did_you_mean
from nextbest.support.files import is_address


def _listed(given: object) -> object:
    return given if isinstance(given, list) else [given]


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]


class Keys(BaseModel):
    """Converts no value, and refuses a key that it does not know."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)
    KIND: ClassVar[str] = "an object"

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must be {cls.KIND}, with keys among {', '.join(cls.model_fields)}.")
        if unknown := [key for key in given if key not in cls.model_fields]:
            raise ValueError(" ".join(f"has no key {key!r}. {cls._advice(key)}" for key in unknown))
        return given

    @classmethod
    def _advice(cls, key: str) -> str:
        return did_you_mean(key, cls.model_fields)


def describe_faults(error: ValidationError, whole: str) -> list[str]:
    """A sentence for each fault, which begins with its key, or with `whole` if it has none."""
    sentences = []
    for fault in error.errors():
        if fault["type"] == "value_error":
            complaint = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            complaint = "is missing."
        else:
            given = repr(fault["input"])
            ending = "." if is_address(given) else f", not {given[:60]}."
            complaint = fault["msg"].removeprefix("Input ") + ending
        sentences.append(f"{key_path(fault['loc']) or whole} {complaint}")
    return sentences


def key_path(keys: Sequence[str | int]) -> str:
    """Nested keys as TOML spells them, such as parameters."Temp /°C".low or maximize[1].of."""
    return "".join(map(_step, keys)).removeprefix(".")


def _step(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    is_bare = re.fullmatch(r"[\w-]+", key, re.ASCII)
    return f".{key if is_bare else json.dumps(key, ensure_ascii=False)}"
